/* Where relief ends: beside spared faces, and at the floor. */
#include "surface/surface.h"

enum { SPARED = 1, RAISED = 2, ON_BORDER = 4 };

/* Without a fade, relief ends in a wall whose width is this share of its height. It is then between
 * these shares of the cage's diagonal, so that floats can place vertices on it. */
static const float WALL_SLOPE = 1.0f / 32;
static const float THINNEST_WALL = 1e-4f;
static const float THICKEST_WALL = 1e-3f;

static void find_floor(mt_surface *surface) {
    const mt_cage *cage = surface->cage;
    Vec3 up = load3(surface->desc.up, 0);
    surface->has_floor = dot(up, up) > 0;
    surface->floor = surface->has_floor ? INFINITY : 0;
    for (int32_t vertex = 0; surface->has_floor && vertex < cage->desc.vertex_count; vertex++)
        if (cage->first_of_vertex[vertex] >= 0)
            surface->floor =
                minf(surface->floor, dot(load3(surface->desc.positions, (size_t)vertex), up));
}

/* Lists the edges between a spared patch and another, and then as ~vertex the points where two such
 * only touch. Returns their number. */
static int32_t list_seeds(const mt_surface *surface, uint8_t *vertex_flags, int32_t *seeds) {
    const mt_cage *cage = surface->cage;
    int32_t count = 0;
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int flags = (find_side(surface, edge, true) >= 0 ? SPARED : 0) |
                    (find_side(surface, edge, false) >= 0 ? RAISED : 0);
        if (flags == (SPARED | RAISED)) {
            seeds[count++] = edge;
            flags |= ON_BORDER;
        }
        vertex_flags[cage->edge_vertices[edge].low] |= flags;
        vertex_flags[cage->edge_vertices[edge].high] |= flags;
    }
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        if (vertex_flags[vertex] == (SPARED | RAISED))
            seeds[count++] = ~vertex;
    return count;
}

mt_status find_borders(mt_surface *surface, mt_job *job, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    find_floor(surface);
    if (surface->rest) {
        surface->borders = surface->rest->borders;
        surface->border_index = surface->rest->border_index;
        surface->border_slack = surface->rest->border_slack;
    }
    if (surface->rest || !surface->desc.spared_faces)
        return MT_OK;
    uint8_t *vertex_flags = NEW(scratch, uint8_t, cage->desc.vertex_count);
    int32_t *seeds = NEW(scratch, int32_t, cage->surface_edge_count + cage->desc.vertex_count);
    TRY_ARENA(scratch);
    int32_t count = list_seeds(surface, vertex_flags, seeds);
    surface->borders = NEW(&surface->memory, Strip, count);
    TRY_ARENA(&surface->memory);

    Vec3 unit = load3(surface->desc.unit_scale, 0);
    float diagonal = length(mul(cage->extent, unit));
    float slack = 2 * cage->weld_tolerance * maxf(maxf(unit.x, unit.y), unit.z);
    float wall = clampf(WALL_SLOPE * relief_height(surface), THINNEST_WALL * diagonal,
                        THICKEST_WALL * diagonal);
    float width = maxf(maxf(surface->desc.fade, wall), maxf(4 * slack, 1e-30f));
    surface->border_slack = slack / width;
    for (int32_t i = 0; i < count; i++) {
        Pair ends = seeds[i] < 0 ? (Pair){~seeds[i], ~seeds[i]} : cage->edge_vertices[seeds[i]];
        surface->borders[i] = make_strip(surface, ends, width);
    }
    return index_strips(surface, surface->borders, sizeof(Strip), seeds, count, NULL, job,
                        &surface->border_index);
}
