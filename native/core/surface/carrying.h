/* Carries an offset from one pose of a patch to another, at LANES points.
 *
 * The node tree cannot search for creases. So an offset is split into a height along a direction
 * that the patch's corners give, and a slide. Another pose has the same height and a slide of the
 * same length. The core and the shaders pose bands that way too, so all three agree.
 *
 * A slide is measured along the patch's sides and across them. On an edge only that edge counts,
 * so both patches there agree in any pose. */
#pragma once

#include "surface/rule.h"

/* Squared sines between a direction and the sides. Below the first, a blended direction would make
 * the slide long. Below the second, rounding would swamp it. */
static const float LEAST_BLENDED_CLEARANCE = 1e-3f;
static const float LEAST_CLEARANCE = 1e-9f;
/* How readily a slide goes across the sides, in place of along them. */
static const float ACROSS_WEIGHT = 0.03f;
/* Gives the sides a weight at the corners. */
static const float LEAST_SIDE_WEIGHT = 1e-9f;

/* A patch's tangents along u and v at a point, and their difference, which is a triangle's third
 * side. Each weighs most on its own sides, and nothing on the others. */
typedef struct {
    Floats3 along[3];
    Floats weights[3];
} Sides;

INLINE Sides sides_at(const Bilinear3 *flat, float quad, Floats u, Floats v) {
    Floats bends[BENDS];
    bend_weights(quad, u, v, bends);
    Floats3 along_u = add3(splat3(central_u_tangent(flat)), times(twist_of(flat), v - 0.5f));
    Floats3 along_v = add3(splat3(central_v_tangent(flat)), times(twist_of(flat), u - 0.5f));
    return (Sides){{along_u, along_v, add3(along_v, scale3(along_u, splat(-1)))},
                   {at_least(bends[0] + bends[2], LEAST_SIDE_WEIGHT),
                    at_least(bends[1] + bends[3], LEAST_SIDE_WEIGHT),
                    at_least(bends[ACROSS], LEAST_SIDE_WEIGHT) * (1 - quad)}};
}

/* The weighted sums of the sides' squared lengths: across a unit direction, and in all. */
typedef struct {
    Floats across, whole;
} Clearance;

INLINE Clearance clearance_of(const Sides *sides, Floats3 unit) {
    Clearance sums = {splat(0), splat(0)};
    for (int k = 0; k < 3; k++) {
        Floats3 across = cross3(unit, sides->along[k]);
        sums.across += sides->weights[k] * dot3(across, across);
        sums.whole += sides->weights[k] * dot3(sides->along[k], sides->along[k]);
    }
    return sums;
}

/* The share by which the `blended` directions are mixed with the upright ones. Where they run along
 * the sides, as on a needle or at a joint, only upright will do. */
INLINE Floats upright_share(const Sides *sides, Floats3 blended, Floats closeness) {
    Clearance sums = clearance_of(sides, normalize3(blended));
    return choose(sums.across > LEAST_BLENDED_CLEARANCE * sums.whole, 1 - closeness, splat(1));
}

/* The direction as the node tree finds it, which knows a point's upright share but no bands. */
INLINE Floats3 followed_direction(const PatchCoefficients *coefficients, const Directions *blended,
                                  const Bilinear3 *upright, Floats u, Floats v, Floats share) {
    Floats weights[BENDS];
    bend_weights(coefficients->quad, u, v, weights);
    Floats3 mixed = add3(scale3(blend3(&blended->corners, u, v), 1 - share),
                         scale3(blend3(upright, u, v), share));
    /* The mix is never shortened, so on flat faces it stays as it is. */
    Floats3 scaled = mul3(mixed, coefficients->unit_scale);
    Floats size = root(dot3(scaled, scaled));
    Floats mitre = blend(blended->mitre, u, v);
    return offset_direction(mixed, choose(mitre > size, mitre, size), coefficients->unit_scale,
                            blended->bends, weights, BENDS);
}

/* An offset as a multiple of a direction, and a slide. `along` and `across` are multiples of the
 * two tangents, which give the slide's heading. */
typedef struct {
    Floats height, length, along[2], across[2];
} SplitOffset;

INLINE Floats3 slide_heading(const Sides *sides, Floats3 direction, const SplitOffset *split) {
    const Floats3 *t = sides->along;
    Floats3 along = add3(scale3(t[0], split->along[0]), scale3(t[1], split->along[1]));
    Floats3 across = add3(scale3(t[0], split->across[0]), scale3(t[1], split->across[1]));
    return add3(along, cross3(normalize3(direction), across));
}

/* Of all slides that lead to the offset, this is the weighted least, with parts across the sides
 * counting for more. So it lies nearly in the patch, except on an edge that it crosses. */
INLINE SplitOffset split_offset(const Sides *sides, Floats3 direction, Floats3 offset) {
    Floats3 unit = normalize3(direction);
    Clearance sums = clearance_of(sides, unit);
    Floats3 turned = cross3(unit, offset);
    Floats3 beside[3], solution = turned;
    Floats w[3];
    for (int k = 0; k < 3; k++) {
        w[k] = choose(sums.across > LEAST_CLEARANCE * sums.whole, sides->weights[k] / sums.across,
                      splat(0));
        beside[k] = cross3(unit, sides->along[k]);
        solution =
            add3(solution, scale3(beside[k], (ACROSS_WEIGHT - 1) * w[k] * dot3(turned, beside[k])));
    }
    Floats area = (1 - ACROSS_WEIGHT) * dot3(beside[0], sides->along[1]);
    Floats pairs = (w[0] * area) * ((w[1] + w[2]) * area) + (w[1] * area) * (w[2] * area);
    solution = scale3(solution, 1 / (ACROSS_WEIGHT + pairs));
    Floats3 turned_back = cross3(solution, unit);
    Floats along[3], across[3];
    for (int k = 0; k < 3; k++) {
        along[k] = w[k] * dot3(solution, beside[k]);
        across[k] = ACROSS_WEIGHT * w[k] * dot3(turned_back, beside[k]);
    }
    SplitOffset split = {.along = {along[0] - along[2], along[1] + along[2]},
                         .across = {across[0] - across[2], across[1] + across[2]}};
    Floats3 slide = slide_heading(sides, direction, &split);
    split.length = root(dot3(slide, slide));
    split.height = (dot3(offset, direction) - dot3(slide, direction)) /
                   at_least(dot3(direction, direction), 1e-20f);
    return split;
}

/* The direction of a carried patch. Stores 1 less each point's upright share. */
INLINE Floats3 carried_direction(const PatchCoefficients *coefficients, Floats u, Floats v,
                                 float *stored_closeness) {
    const Carrier *carrier = &coefficients->carrier;
    const Bilinear3 *rest_upright = &carrier->rest_upright.corners;
    Floats3 direction =
        followed_direction(coefficients, &carrier->rest_upright, rest_upright, u, v, splat(1));
    store(stored_closeness, splat(0));
    if (coefficients->bands.count)
        direction = banded_direction(coefficients, u, v, direction, stored_closeness);
    Sides sides = sides_at(&carrier->rest_flat, coefficients->quad, u, v);
    Floats share =
        upright_share(&sides, blend3(&carrier->rest_blended.corners, u, v), load(stored_closeness));
    store(stored_closeness, 1 - share);
    Floats3 followed =
        followed_direction(coefficients, &carrier->rest_blended, rest_upright, u, v, share);
    SplitOffset split = split_offset(&sides, followed, direction);

    sides = sides_at(&coefficients->flat, coefficients->quad, u, v);
    followed =
        followed_direction(coefficients, &carrier->blended, &coefficients->direction, u, v, share);
    return add3(scale3(followed, split.height),
                scale3(normalize3(slide_heading(&sides, followed, &split)), split.length));
}
