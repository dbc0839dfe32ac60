/* The size, volume, open edges and crossings of any mesh. */
#include "base/pairs.h"
#include "solid/crossings.h"

static void measure_extent(const TriangleMesh *mesh, mt_solid_measures *measures) {
    Vec3 origin = triangle_corner(mesh, 0, 0);
    Box all = {origin, origin};
    for (int32_t i = 0; i < mesh->count; i++) {
        Vec3 a = triangle_corner(mesh, i, 0);
        Vec3 b = triangle_corner(mesh, i, 1);
        Vec3 c = triangle_corner(mesh, i, 2);
        all = box_union(all, box_union(box_between(a, b), (Box){c, c}));
        Vec3 area = cross(sub(b, a), sub(c, a));
        Vec3 arm = sub(a, origin);
        measures->volume +=
            ((double)arm.x * area.x + (double)arm.y * area.y + (double)arm.z * area.z) / 6;
    }
    store3(measures->low, 0, all.low);
    store3(measures->high, 0, all.high);
}

static mt_status count_open_edges(const TriangleMesh *mesh, int32_t vertex_count, Arena *scratch,
                                  int64_t *count) {
    int32_t sides = 3 * mesh->count;
    int32_t distinct;
    Pair *pairs = NEW(scratch, Pair, sides);
    int32_t *numbers = NEW(scratch, int32_t, sides);
    uint8_t *uses = NEW(scratch, uint8_t, sides);
    TRY_ARENA(scratch);
    for (int32_t i = 0; i < sides; i++)
        pairs[i] = unordered_pair(mesh->triangles[i], mesh->triangles[i % 3 == 2 ? i - 2 : i + 1]);
    TRY(number_pairs(pairs, sides, vertex_count, numbers, &distinct));
    for (int32_t i = 0; i < sides; i++)
        uses[numbers[i]] = uses[numbers[i]] || pairs[i].low == pairs[i].high ? 2 : 1;
    for (int32_t edge = 0; edge < distinct; edge++)
        *count += uses[edge] == 1;
    return MT_OK;
}

mt_status mt_measure_solid(const float *positions, int32_t vertex_count, const int32_t *triangles,
                           int32_t triangle_count, mt_job *job, mt_solid_measures *measures) {
    *measures = (mt_solid_measures){0};
    TRY(check_triangles(positions, vertex_count, triangles, triangle_count));
    if (!triangle_count)
        return MT_OK;
    TriangleMesh mesh = {positions, triangles, .count = triangle_count};
    measure_extent(&mesh, measures);
    Arena scratch = {0};
    mt_status status = count_open_edges(&mesh, vertex_count, &scratch, &measures->open_edges);
    arena_free(&scratch);
    int32_t crossings = 0;
    if (status == MT_OK)
        status = triangle_mesh_build(&mesh);
    if (status == MT_OK)
        status = find_crossings(&mesh, NULL, job, NULL, NULL, &crossings);
    measures->crossings = crossings;
    triangle_mesh_free(&mesh);
    return status;
}
