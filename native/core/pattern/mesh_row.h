/* The rows of a mesh. These are inline, since a dense cage has millions. */
#pragma once

#include "pattern/row.h"

/* A row with no upper limit, and no segment so short that its triangles would be flat. */
static inline Row mesh_row(float factor, mt_partition partition) {
    if (partition != MT_INTEGER && partition != MT_POW2)
        return fractional_mesh_row(factor, partition);
    factor = maxf(factor, 1);
    /* The allowance keeps a measured 20.000002 from becoming 21. */
    int32_t segments = ceil_to_int(factor - minf(factor * 2e-5f, 0.01f));
    while (partition == MT_POW2 && segments & (segments - 1))
        segments += segments & -segments;
    return uniform_row(segments);
}

/* Writes the row's segments + 1 points, from 0 to 1, to room for at least 4. It may have any
 * length. The shortest rows, which are most of a dense cage's, come from a table. */
static inline void row_points(Row row, float *points) {
    static const float SHORTEST[3][4] = {
        {0, 1}, {0, 0.5f, 1}, {0, (float)(ONE / 3) / ONE, 1 - (float)(ONE / 3) / ONE, 1}};
    if (row.segments <= 3 && !row.blend)
        memcpy(points, SHORTEST[row.segments - 1], sizeof *SHORTEST);
    else
        any_row_points(row, points);
}
