/* One row of the Direct3D 11 tessellator (Functional Specification 11.3, section 11.7): the points
 * that a factor puts on an edge. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

enum { ONE = 65536, MAX_FACTOR = 64 };

/* A blend between uniform rows of `coarse` and `segments` segments. */
typedef struct {
    int32_t segments, coarse;
    int32_t blend; /* in 1/ONE */
} Row;

/* Limits a factor to the range that the hardware has for this partition. */
static inline float clamp_factor(float factor, mt_partition partition) {
    return clampf(factor, partition == MT_FRACTIONAL_EVEN ? 2 : 1,
                  partition == MT_FRACTIONAL_ODD ? MAX_FACTOR - 1 : MAX_FACTOR);
}
/* The row that a GPU makes from this factor. */
Row hardware_row(float factor, mt_partition partition);
static inline Row uniform_row(int32_t segments) {
    return (Row){segments, segments, 0};
}

/* mesh_row of mesh_row.h, for the fractional partitions. */
Row fractional_mesh_row(float factor, mt_partition partition);

/* The factor that gives this row. */
static inline float row_factor(Row row) {
    return (float)row.coarse + 2.0f * (float)row.blend / ONE;
}

/* Writes the row's segments + 1 points, in units of 1 / ONE. It has at most MAX_FACTOR segments. */
void row_fixed_points(Row row, int32_t *points);
/* row_points of mesh_row.h, without its table. */
void any_row_points(Row row, float *points);

/* Inside factors for a mesh from the factors of 3 or 4 sides, in order round the patch. */
void derive_inside(int sides, const float *edges, mt_partition partition, mt_reduction reduction,
                   float inside[2]);
