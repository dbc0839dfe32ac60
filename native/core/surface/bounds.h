/* Bounds on how far the surface lies from its flat patches, for culling and for Error mode. */
#pragma once

#include "surface/surface.h"

/* What a patch's bends can do at most. */
typedef struct {
    float bulge;           /* the distance that Phong smoothing moves a point */
    float shortest_normal; /* the length that a direction is divided by */
} BendBounds;

static inline BendBounds bend_bounds(const Bend bends[BENDS]) {
    float squared_bulge = 0;
    float spread = 0;
    for (int k = 0; k < BENDS; k++) {
        squared_bulge = maxf(squared_bulge, dot(bends[k].bulge, bends[k].bulge));

        spread = maxf(spread, bends[k].spread);
    }
    /* Products of pairs of weights sum to less than a half. */
    return (BendBounds){sqrtf(squared_bulge) / 2,
                        sqrtf(maxf(1 - spread / 2, LEAST_SQUARED_NORMAL))};
}

typedef struct {
    float low, high;
} Range;

/* The values that a layer's maps or its program can give, less its midlevel. */
Range layer_range(const mt_layer *layer);

/* How far the surface can lie from the flat patch, in object units. */
float displacement_bound(const PatchCoefficients *coefficients);
