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

/* How far points lie from a strip's edge, in its widths. Writes the share along the edge that is
 * nearest to each. */
INLINE Floats strip_distance(const Strip *strip, Floats3 point, Floats *t) {
    Floats3 away = add3(point, splat3(scale(strip->start, -1)));
    *t = clamp(dot3(away, splat3(strip->along)) * strip->inverse_square, 0, 1);
    away = add3(away, times(strip->along, -*t));
    return root(dot3(away, away)) * strip->inverse_width;
}

/* Points of the flat patch, in the space where heights are measured. */
INLINE Floats3 scaled_point(const PatchCoefficients *coefficients, Floats u, Floats v) {
    return mul3(blend3(&coefficients->flat, u, v), coefficients->unit_scale);
}

/* scaled_point in the pose that the patch's strips were found in. */
INLINE Floats3 strip_point(const PatchCoefficients *coefficients, Floats u, Floats v) {
    const Bilinear3 *flat =
        coefficients->carried ? &coefficients->carrier.rest_flat : &coefficients->flat;
    return mul3(blend3(flat, u, v), coefficients->unit_scale);
}

/* The mitre at a share `t` along a crease. */
INLINE Floats3 band_mitre(const Band *band, Floats t) {
    Floats3 mitre = times(band->arch, t * (1 - t));
    for (int k = 0; k < 2; k++) {
        Floats away = k ? 1 - t : t;
        mitre = add3(mitre, times(band->ends[k].mitre, 1 - away));
        mitre =
            add3(mitre, times(band->ends[k].turn, at_least(1 - away * band->ends[k].steepness, 0)));
    }
    return mitre;
}

/* Turns the `upright` direction towards the mitres of the patch's bands, and stores by what share.
 * The weights fall with the distance, which interpolates linearly across a narrow face. Those of a
 * short crease fall with its square, so that a row of them counts like one long one. */
INLINE Floats3 banded_direction(const PatchCoefficients *coefficients, Floats u, Floats v,
                                Floats3 upright, float *stored_closeness) {
    Vec3 unit = coefficients->unit_scale;
    Floats3 point = strip_point(coefficients, u, v);
    Floats3 gauge = mul3(mul3(upright, unit), unit);
    gauge = scale3(gauge, 1 / at_least(dot3(gauge, upright), 1e-30f));
    Floats3 sum = {0};
    Floats total = {0};
    Floats closeness = {0};
    for (int32_t i = 0; i < coefficients->bands.count; i++) {
        const Band *band = &coefficients->surface->bands[coefficients->bands.items[i]];
        Floats t;
        Floats x = strip_distance(&band->strip, point, &t);
        if (!any(x < 1))
            continue;
        Floats near = at_least(1 - x, 0);
        Floats weight = near * band->length / ((x + 1e-7f) * (band->length + 1.5f * x));
        Floats3 mitre = band_mitre(band, t);
        /* Where the surface has curved away from the crease, its mitre would change the height. */
        Floats shortfall = (1 - dot3(mitre, gauge)) * at_most(x * (4 + 4 / band->length), 1);
        sum = add3(sum, scale3(add3(mitre, scale3(upright, shortfall)), weight));
        total += weight;
        closeness = choose(near > closeness, near, closeness);
    }
    store(stored_closeness, closeness);
    Floats3 direction =
        add3(scale3(upright, 1 - closeness), scale3(sum, closeness / at_least(total, 1e-30f)));
    Floats3 scaled = mul3(direction, unit);
    return scale3(direction, LONGEST_MITRE / at_least(root(dot3(scaled, scaled)), LONGEST_MITRE));
}

/* The share of the relief that the borders of spared faces leave. */
INLINE Floats faded_share(const PatchCoefficients *coefficients, Floats3 point) {
    const mt_surface *surface = coefficients->surface;
    Floats nearest = splat(1);
    for (int32_t i = 0; i < coefficients->borders.count; i++) {
        Floats t;
        Floats x = strip_distance(&surface->borders[coefficients->borders.items[i]], point, &t);
        nearest = choose(x < nearest, x, nearest);
    }
    return at_least(1 - (1 - nearest) / (1 - surface->border_slack), 0);
}

/* How far a point is displaced, as ceilings measure it. A vector has a `height` of 0. */
INLINE Floats relief_reach(Floats3 offset, Floats height, Vec3 unit_scale) {
    Floats3 scaled = mul3(offset, unit_scale);
    return root(choose(height != 0, height * height, dot3(scaled, scaled)));
}

/* Lowers relief beside spared faces, under the ceilings and above the floor. */
INLINE void limit_relief(const PatchCoefficients *coefficients, Floats u, Floats v, Floats3 base,
                         Floats3 *offset, Floats *height) {
    const mt_surface *surface = coefficients->surface;
    Floats share = faded_share(coefficients, strip_point(coefficients, u, v));
    if (surface->ceilings.cells) {
        Floats3 point = scaled_point(coefficients, u, v);
        float x[LANES], y[LANES], z[LANES], heights[LANES], ceilings[LANES];
        store_components((float *[]){x, y, z}, 0, point);
        store(heights, *height);
        EACH_LANE ceilings[lane] =
            ceiling_at(&surface->ceilings, (Vec3){x[lane], y[lane], z[lane]}, heights[lane] < 0);
        Floats reach = relief_reach(*offset, *height, coefficients->unit_scale);
        share = choose(share * reach > load(ceilings), load(ceilings) / reach, share);
    }
    if (surface->has_floor) {
        Floats3 up = splat3(load3(surface->desc.up, 0));
        Floats descent = -dot3(*offset, up);
        Floats room = at_least(dot3(base, up) - surface->floor, floor_slack(surface));
        share = choose(share * descent > room, room / descent, share);
    }
    *offset = scale3(*offset, share);
    *height *= share;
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
