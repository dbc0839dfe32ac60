/* Maps of every stored type, wide enough to be sampled in place. */
#include "stress.h"

enum { POINTS = 64 };

mt_status stress_map(uint32_t *hash) {
    mt_value_type type = below(5);
    size_t size = type == MT_FLOAT32 ? 4 : type == MT_UINT8 ? 1 : 2;
    int32_t width = below(4) ? 128 + below(4) : 1 + below(4);
    int32_t height = below(4) ? 128 + below(4) : 1 + below(4);
    int32_t count = width * height;
    uint8_t *bytes = room(count, size);
    /* These are small and finite in every type, and a seventh are 0. */
    for (size_t i = 0; i < (size_t)count * size; i++)
        bytes[i] = (uint8_t)(i / size % 7 ? 40 + below(20) : 0);
    float uvs[2 * POINTS];
    float widths[POINTS];
    for (int i = 0; i < POINTS; i++) {
        for (int axis = 0; axis < 2; axis++)
            uvs[2 * i + axis] = below(20) ? (float)below(2) + between(-0.03f, 0.03f) : NAN;
        widths[i] = below(2) ? 0 : between(0, 0.05f);
    }
    int64_t voids;
    uint64_t digest = 0;
    mt_status status = MT_OK;
    if (type != MT_FLOAT16)
        THEN(mt_fill_voids(bytes, type, width, height, 0, &job, &voids));
    THEN(mt_extract_channel(bytes, type, 255, (size_t)count / 4, 4, below(8), below(2), &job,
                            room(count / 4, 4)));
    mt_map_desc desc = {bytes,
                        width,
                        height,
                        below(4),
                        below(4),
                        0,
                        (int32_t[]){0, 1, 2, 3},
                        below(2),
                        uvs,
                        {1, 0, 0, 0, 1, 0},
                        type,
                        255};
    mt_map *map = NULL;
    float *values = room(POINTS, 4);
    THEN(mt_map_create(&desc, &job, &map));
    THEN(mt_map_suits(map, &desc, &(int32_t){0}));
    mt_uv_bounds(uvs, (size_t)below(POINTS + 1), desc.island_transform, room(4, 4));
    THEN(mt_map_sample(map, uvs, widths, POINTS, below(2), &job, values));
    THEN(mt_digest(values, POINTS * sizeof *values, &job, &digest));
    *hash ^= (uint32_t)digest;
    mt_map_free(map);
    return status;
}
