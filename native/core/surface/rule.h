/* The surface rule at LANES points: Phong's formula, the direction of displacement and its size.
 * docs/architecture.md derives it.
 *
 * This is its one home in C. kernels/evaluate.h applies it to whole patches, for every planner and
 * for the fill. fill/batch.c applies it to single points on edges. */
#pragma once

#include "base/lanes.h"
#include "surface/surface.h"

/* For each bend of a patch, the product of its two corners' weights. */
INLINE void bend_weights(float quad, Floats u, Floats v, Floats weights[BENDS]) {
    Floats w2 = quad * u * v;
    Floats w1 = u - w2;
    Floats w3 = v - w2;
    Floats w0 = (1 - u) - w3;
    weights[0] = w0 * w1;
    weights[1] = w1 * w2;
    weights[2] = w2 * w3;
    weights[3] = w3 * w0;
    weights[ACROSS] = w1 * w3;
}

/* The weight of an edge's own bend at a share `u` along it, where all others are 0. */
INLINE Floats edge_bend_weight(Floats u) {
    return (1 - u) * u;
}

/* Phong's formula: the flat position plus the weighted bulges, if the surface is `curved`. */
INLINE Floats3 smoothed_position(Floats3 flat, bool curved, const Bend *bends,
                                 const Floats *weights, int count) {
    Floats3 bulge = {0};
    for (int k = 0; curved && k < count; k++)
        bulge = add3(bulge, times(bends[k].bulge, weights[k]));
    return add3(flat, bulge);
}

/* The offset for a height of 1: the corners' `blended` directions, divided by the length of their
 * blended normals. `mitre` is the blend of the directions' lengths. */
INLINE Floats3 offset_direction(Floats3 blended, Floats mitre, Vec3 unit_scale, const Bend *bends,
                                const Floats *weights, int count) {
    Floats squared_length = splat(1);
    for (int k = 0; k < count; k++)
        squared_length -= weights[k] * bends[k].spread;
    /* Where normals disagree wildly, this keeps the result no longer than at the corners. */
    Floats3 scaled = mul3(blended, unit_scale);
    Floats least = at_least(dot3(scaled, scaled) / (mitre * mitre), LEAST_SQUARED_NORMAL);
    return scale3(blended, 1 / root(choose(squared_length > least, squared_length, least)));
}

/* The width of the height filter in UV units, for vertices that lie `spacing` apart. */
INLINE Floats filter_width(const mt_layer *layer, Floats spacing, Floats uv_per_length) {
    return spacing * uv_per_length * layer->filter;
}

/* The displacement for a map's value, from which the midlevel is already taken. */
INLINE Floats scaled_displacement(const mt_layer *layer, Floats above_midlevel, Floats mask) {
    return above_midlevel * layer->strength * mask;
}

/* The offset for a vector layer's three displacements. In tangent space, red is along u, green
 * along the normal and blue along v, as in Cycles. */
INLINE Floats3 vector_offset(const PatchCoefficients *coefficients, Floats u, Floats v,
                             const Floats values[3], Floats3 direction, Floats3 normal) {
    Floats3 offset = {values[0], values[1], values[2]};
    Floats3 lift = {0};
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        Floats3 bitangent = normalize3(cross3(normal, blend3(&coefficients->tangent, u, v)));
        offset = add3(scale3(cross3(bitangent, normal), values[0]),
                      scale3(bitangent, values[2] * coefficients->handedness));
        lift = scale3(direction, values[1]);
    }
    return add3(lift, mul3(offset, coefficients->inverse_scale));
}
