/* How far a bilinear map lies from a plane, over a triangle. */
#pragma once

#include "kernels/kernels.h"
#include "surface/bounds.h"
#include "texture/blocks.h"

/* Coordinates in texels beyond this are not told apart. */
static const float FARTHEST_TEXEL = 5e8f;

/* A triangle in a map. Positions are in texels, as texture/blocks.h has them. */
typedef struct {
    float x[4], y[4]; /* the last repeats the first */
    /* A deviation need not be found exactly below the first of these, or bounded above the second.
     */
    float negligible, decisive;
} MapTriangle;

enum { BELOW_PLANE, ABOVE_PLANE };

/* How a map deviates from the plane through a triangle's corners. */
typedef struct {
    float corners[4]; /* the map's values */
    bool is_bounded;  /* not if it is beyond `decisive`, or if the triangle covers too much */
    Range bounds;
    float found[2]; /* the farthest that was seen on either side of the plane, from 0 up */
    Vec2 places[2]; /* of those that are not 0, as shares of the way to corners 1 and 2 */
} Deviations;

enum { MOST_SCANS = 8 };

/* Scans up to MOST_SCANS triangles. The map must have its blocks. */
typedef void ScanKernel(const mt_map *map, const MapTriangle *triangles, int count,
                        Deviations *deviations);
ScanKernel scan_baseline, scan_avx2;

/* The scan for the same instruction set as a kernel. */
static inline ScanKernel *scan_to_suit(EvaluateKernel *evaluate) {
#ifdef __x86_64__
    if (evaluate == evaluate_avx2)
        return scan_avx2;
#endif
    (void)evaluate;
    return scan_baseline;
}

static inline float largest_in(Range range) {
    return maxf(range.high, -range.low);
}

/* floorf(), which is a call on some CPUs, for a value that fits. */
static inline int32_t whole_below(float x) {
    return (int32_t)x - (x < (float)(int32_t)x);
}
