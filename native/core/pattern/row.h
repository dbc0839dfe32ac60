/* One row of the Direct3D 11 tessellator (Functional Specification 11.3, section 11.7): the points
 * that a factor puts on an edge. */
#pragma once

#include "base/support.h"

enum { ONE = 65536, MAX_FACTOR = 64 };

/* A blend between uniform rows of `coarse` and `segments` segments. */
typedef struct {
    int32_t segments, coarse;
    int32_t blend; /* in 1/ONE */
} Row;

/* Limits a factor to the range that the hardware has for this partition. */
float clamp_factor(float factor, mt_partition partition);
/* The row that a GPU makes from this factor. */
Row hardware_row(float factor, mt_partition partition);
/* A row with no upper limit, and no segment so short that its triangles would be flat. */
Row mesh_row(float factor, mt_partition partition);
static inline Row uniform_row(int32_t segments) {
    return (Row){segments, segments, 0};
}

/* The factor that gives this row. */
static inline float row_factor(Row row) {
    return (float)row.coarse + 2.0f * (float)row.blend / ONE;
}

/* Writes the row's segments + 1 points, in units of 1 / ONE. It has at most MAX_FACTOR segments. */
void row_fixed_points(Row row, int32_t *points);
/* Writes the row's segments + 1 points, from 0 to 1. It may have any length. */
void row_points(Row row, float *points);

/* Inside factors for a mesh from the factors of 3 or 4 sides, in order round the patch. */
void derive_inside(int sides, const float *edges, mt_partition partition, mt_reduction reduction,
                   float inside[2]);
