/* Levels of detail and normal maps. */
#include "stress.h"

enum { GRID = 17, TRIANGLES = 2 * (GRID - 1) * (GRID - 1), CORNERS = 3 * TRIANGLES, SIZE = 13 };

static float *random_floats(int count, float low, float high) {
    float *values = room(count, 4);
    for (int i = 0; i < count; i++)
        values[i] = between(low, high);
    return values;
}

/* A rough grid, in which some corners name any vertex and some have a seam. */
mt_status stress_levels(uint32_t *hash) {
    float *positions = random_floats(3 * GRID * GRID, 0, 0.03f * (float)below(3));
    int32_t *triangles = room(CORNERS, 4);
    float *values = room(CORNERS, 12);
    for (int i = 0; i < GRID * GRID; i++) {
        positions[3 * i] += (float)(i % GRID) / GRID;
        positions[3 * i + 1] += (float)(i / GRID) / GRID;
    }
    for (int i = 0, mess = below(3) * 4; i < CORNERS; i++) {
        int first = i / 6 + i / 6 / (GRID - 1);
        int vertex = first + (int[]){0, 1, GRID + 1, 0, GRID + 1, GRID}[i % 6];
        triangles[i] = below(100) < mess ? below(GRID * GRID) : vertex;
        memcpy(values + 3 * i, positions + 3 * vertex, 8);
        values[3 * i + 2] = below(100) < mess;
    }
    mt_simplify_desc desc = {GRID * GRID, TRIANGLES, positions, triangles, values,       3,
                             2,           1e-6f,     NULL,      0,         below(3) == 0};
    desc.vertex_width = below(3);
    desc.vertex_values = random_floats(GRID * GRID * desc.vertex_width, 0, 0.01f);
    mt_simplifier *simplifier;
    mt_status status = mt_simplifier_create(&desc, &job, &simplifier);
    for (int32_t step = 0, count; !status && step < 3; step++) {
        int32_t target = (int32_t[]){TRIANGLES / 3, 14, 0}[step];
        for (int32_t is_done = 0; !status && !is_done;)
            THEN(mt_simplifier_sweep(simplifier, target, 10, &job, &count, &is_done));
        if (status)
            break;
        mt_simplifier_write_history(simplifier, room(GRID * GRID, 4), room(GRID * GRID, 4));
        mt_lod level = {room(count, 4), room(count, 12), room(count, 12), room(count, 36)};
        mt_simplifier_write(simplifier, &level);
        for (int i = 0; i < 3 * count; i++) {
            REQUIRE(level.vertices[i] != level.vertices[i - i % 3 + (i + 1) % 3]);
            REQUIRE(level.vertices[i] >= 0 && isfinite(level.positions[3 * i]));
            *hash = *hash * 31 + (uint32_t)level.vertices[i];
        }
    }
    mt_simplifier_free(simplifier);
    return status;
}

mt_status stress_normal_map(const mt_surface *surface, int32_t patch_count, const Model *model) {
    enum { FEW = 4, POINTS = 300 };
    mt_frames frames = {FEW, NULL, NULL, NULL};
    frames.uvs = random_floats(6 * FEW, below(2) ? -40 : 0, 0.7f);
    frames.normals = random_floats(9 * FEW, -1, 1);
    frames.tangents = random_floats(12 * FEW, -1, 1);
    int32_t *owners = room(SIZE * SIZE, 4), *patches = room(POINTS, 4);
    float *uvs = random_floats(2 * POINTS, -1, 2), *normals = room(POINTS, 12);
    uint8_t *pixels = room(SIZE * SIZE, 4);
    for (int i = 0; i < POINTS; i++)
        patches[i] = i * patch_count / POINTS;
    mt_status status = mt_rasterise(frames.uvs, FEW, SIZE, &job, owners, room(SIZE * SIZE, 4));
    for (int i = 0; i < SIZE * SIZE; i++)
        pixels[4 * i + 3] = owners[i] < 0 ? 0 : 255;
    THEN(mt_fill_margins(pixels, SIZE));
    THEN(mt_surface_normals(surface, model->uvs, 0.01f, patches, uvs, patch_count ? POINTS : 0,
                            &job, normals));
    return THEN(mt_to_tangent_space(&frames, room(POINTS, 4), uvs, POINTS, &job, normals));
}
