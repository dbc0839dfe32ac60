/* Blends random vertex groups at random points. */
#include "stress.h"

mt_status stress_weights(uint32_t *hash) {
    enum { PATCHES = 3, POINTS = 50 };
    int32_t groups = 1 + below(6), *corners = room(4 * PATCHES, 4), *patches = room(POINTS, 4);
    int64_t *starts = room(VERTICES + 1, 8);
    mt_vertex_weights *cage = room(VERTICES, sizeof *cage), *out = room(POINTS, sizeof *out);
    for (int v = 0; v < VERTICES; v++) {
        cage[v].count = below(5);
        cage[v].weights = room(cage[v].count, sizeof(mt_weight));
        for (int i = 0; i < cage[v].count; i++) {
            cage[v].weights[i].group = below(groups);
            cage[v].weights[i].weight = between(0, 1);
        }
        starts[v + 1] = starts[v] + cage[v].count;
    }
    mt_weight *packed = room(starts[VERTICES], sizeof *packed);
    mt_weights_pack(cage, VERTICES, packed);
    float *uvs = room(POINTS, 12);
    for (int i = 0; i < 4 * PATCHES; i++)
        corners[i] = below(VERTICES);
    for (int i = 0; i < 3 * POINTS; i++) {
        patches[i / 3] = below(PATCHES);
        uvs[i] = between(0, 0.5f);
    }
    mt_weights_desc desc = {groups, starts, packed, corners, POINTS, patches, uvs};
    mt_weights *weights;
    mt_status status = mt_weights_create(&desc, &job, out, &weights);
    for (int v = 0; !status && v < POINTS; v++)
        for (int i = 0; i < out[v].count; i++) {
            mt_weight each = out[v].weights[i];
            REQUIRE(each.weight > 0 && each.weight <= 1 && each.group < groups);
            REQUIRE(!i || each.group > out[v].weights[i - 1].group);
            *hash = *hash * 31 + (uint32_t)each.group;
        }
    mt_weights_free(weights);
    return status;
}
