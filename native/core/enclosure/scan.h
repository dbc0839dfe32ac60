/* How far a bilinear map lies from a plane, over a triangle. */
#pragma once

#include "enclosure/cell.h"
#include "texture/blocks.h"

/* A triangle in a map. Positions are in texels, as texture/blocks.h has them. */
typedef struct {
    double x[3], y[3];
    float negligible, decisive; /* as in Cell, but in the map's values */
} MapTriangle;

/* Encloses the map, and adds hints where it lies farthest above and below the corners' plane. */
Model scan_triangle(Cell *cell, const mt_map *map, const MapTriangle *triangle);

/* floor(), which is a call on some CPUs, for a value that fits. */
static inline int32_t whole_below(double x) {
    return (int32_t)x - (x < (int32_t)x);
}
