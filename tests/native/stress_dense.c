/* A cage with enough faces for every stage to use its threads, and to plan in waves. */
#include "stress.h"

enum { CELLS = 224, ROW = CELLS + 1, QUADS = CELLS * CELLS, TEXELS = 64 };

static mt_status fill_mesh(const mt_plan *plan, mt_counts counts, const float *uvs,
                           uint32_t *hash) {
    mt_attribute carried = {MT_ON_CORNERS, MT_BLEND_FLOATS, 8, uvs, room(counts.corners, 8)};
    mt_output output = {.positions = room(counts.vertices, 12),
                        .normals = room(counts.corners, 12),
                        .edge_vertices = room(counts.edges, 8),
                        .face_offsets = room(counts.faces, 4),
                        .corner_vertices = room(counts.corners, 4),
                        .corner_edges = room(counts.corners, 4),
                        .attributes = &carried,
                        .attribute_count = 1};
    uint64_t digest = 0;
    mt_status status = mt_fill(plan, &output, &job);
    THEN(mt_digest(output.corner_vertices, 4 * (size_t)counts.corners, &job, &digest));
    *hash ^= (uint32_t)digest;
    return status;
}

mt_status stress_dense_cage(uint32_t *hash) {
    float *positions = room(ROW * ROW, 12);
    float *uvs = room(4 * QUADS, 8);
    float *values = room(TEXELS * TEXELS, 4);
    int32_t *offsets = room(QUADS + 1, 4);
    int32_t *corners = room(4 * QUADS, 4);
    uint8_t *sharp = room(4 * QUADS, 1);
    for (int i = 0; i < ROW * ROW; i++) {
        positions[3 * i] = (float)(i % ROW);
        positions[3 * i + 1] = (float)(i / ROW);
        positions[3 * i + 2] = between(0, 0.3f);
    }
    for (int i = 0; i < 4 * QUADS; i++) {
        static const int RING[4] = {0, 1, ROW + 1, ROW};
        corners[i] = i / 4 / CELLS * ROW + i / 4 % CELLS + RING[i % 4];
        uvs[2 * i] = (float)(corners[i] % ROW) / CELLS;
        uvs[2 * i + 1] = (float)(corners[i] / ROW) / CELLS;
        sharp[i] = below(50) == 0;
        offsets[i / 4 + 1] = i + 1;
    }
    for (int i = 0; i < TEXELS * TEXELS; i++)
        values[i] = between(0, 1);
    mt_cage_desc cage_desc = {ROW * ROW,
                              QUADS,
                              4 * QUADS,
                              .positions = positions,
                              .face_offsets = offsets,
                              .corner_vertices = corners,
                              .sharp_corners = sharp,
                              .find_joints = 1};
    mt_plan_desc plan_desc = {MT_EDGE_LENGTH, .edge_length = 0.6f, .max_triangles = 10000000,
                              .to_world = {[0] = 1, [5] = 1, [10] = 1}};
    mt_cage *cage = NULL;
    mt_map *map = NULL;
    mt_surface *surface = NULL;
    mt_plan *plan = NULL;
    mt_counts counts = {0};
    mt_status status = mt_cage_create(&cage_desc, &job, &cage);
    THEN(mt_map_create(&(mt_map_desc){values, .width = TEXELS, .height = TEXELS}, &job, &map));
    mt_layer layer = {MT_HEIGHT,     (const mt_map *[]){map},         .tile_count = 1,
                      .uvs = uvs,    .transform = {1, 0, 0, 0, 1, 0}, .strength = 4,
                      .filter = 0.6f};
    mt_surface_desc surface_desc = {positions, .layers = &layer, .layer_count = 1, .phong = 0.5f,
                                    .unit_scale = {1, 1, 1}};
    THEN(mt_surface_create(cage, &surface_desc, &job, &surface));
    THEN(mt_plan_create(surface, &plan_desc, &job, &plan, &counts));
    THEN(fill_mesh(plan, counts, uvs, hash));
    mt_plan_free(plan);
    mt_surface_free(surface);
    mt_map_free(map);
    mt_cage_free(cage);
    return status;
}
