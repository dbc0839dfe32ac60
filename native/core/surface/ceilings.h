/* Limits on the height of relief, as a continuous function of the position on the flat cage. It is
 * trilinear on a grid, of which only the cells with a lowered corner are stored. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

typedef struct {
    uint64_t key;        /* 0 in an empty place */
    float heights[2][8]; /* at its corners, for outward and for inward relief */
} CeilingCell;

typedef struct {
    CeilingCell *cells; /* a hash table; null while nothing is lowered */
    size_t capacity, count;
    Vec3 origin; /* every point lies within 2^19 cells of it */
    float cell_size;
    float top; /* no relief is higher */
} Ceilings;

/* The limit at a point, or infinity far from all that was lowered. */
float ceiling_at(const Ceilings *ceilings, Vec3 point, bool inward);
/* The limits at the corners of the cell that lies so many cells from the origin, each within 2^20.
 * It returns null if they are all at the top. */
const float *ceilings_of_cell(const Ceilings *ceilings, const int32_t cell[3], bool inward);
/* Says whether the cell at a place of the table is lowered all over, and writes its low corner. */
bool is_lowered_cell(const Ceilings *ceilings, size_t place, Vec3 *corner);
/* Lowers the limit all over the cell around a point. Sets `changed` if it was higher. */
mt_status lower_ceiling(Ceilings *ceilings, Vec3 point, bool inward, float height, bool *changed);
