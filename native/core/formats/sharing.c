/* Joins the corners of a vertex that have equal values, for formats that have no corners. */
#include "base/support.h"

/* A corner is compared with this many others at most, so that a pole stays quick. */
enum { MOST_TRIES = 16 };

static bool are_equal(const mt_column *columns, int32_t count, size_t a, size_t b) {
    for (const mt_column *column = columns; column < columns + count; column++) {
        const char *values = column->values;
        size_t size = (size_t)column->size;
        /* UVs and normals have 8 bytes, and a constant size compiles to one comparison. */
        if (size == 8 ? memcmp(values + 8 * a, values + 8 * b, 8)
                      : memcmp(values + size * a, values + size * b, size))
            return false;
    }
    return true;
}

mt_status mt_share_corners(const int32_t *corner_vertices, int32_t corner_count,
                           int32_t vertex_count, const mt_column *columns, int32_t column_count,
                           int32_t *models, int32_t *model_count, int32_t *corner_models) {
    if (corner_count < 0 || vertex_count < 0)
        return MT_BAD_ARGUMENT;
    /* A list of models for each vertex, the newest first. Links count from 1, and 0 ends a list. */
    Arena arena = {0};
    int32_t *newest = NEW(&arena, int32_t, vertex_count), count = 0;
    int32_t *older = NEW(&arena, int32_t, corner_count);
    mt_status status = arena.failed ? MT_NO_MEMORY : MT_OK;
    for (int32_t corner = 0; !status && corner < corner_count; corner++) {
        int32_t vertex = corner_vertices[corner];
        if (vertex < 0 || vertex >= vertex_count) {
            status = MT_BAD_INDEX;
            break;
        }
        int32_t link = newest[vertex], tries = 1;
        while (link && !are_equal(columns, column_count, (size_t)models[link - 1], (size_t)corner))
            link = tries++ < MOST_TRIES ? older[link - 1] : 0;
        if (!link) {
            models[count] = corner;
            older[count] = newest[vertex];
            link = newest[vertex] = ++count;
        }
        corner_models[corner] = link - 1;
    }
    arena_free(&arena);
    *model_count = count;
    return status;
}
