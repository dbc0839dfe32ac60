/* Taylor models of second order (Makino and Berz, Taylor Models and Other Validated Functional
 * Inclusion Methods, 2003). A model encloses a function over a triangle: the function lies within
 * `radius` of a quadratic, which is given by its values at the corners and the sides' middles.
 *
 * Rounding is left out. It is as large as in the kernels, whose results are the truth. */
#pragma once

#include "enclosure/scan.h"

#define LANES 4
#include "program/functions.h"

/* Lane k has corner k, and the middle of the side that leaves it. The last repeats the first. */
typedef struct {
    Floats corners, middles;
    float radius;
} Model;

typedef struct {
    Model x, y, z;
} Model3;

/* The radius of a model that knows nothing. It is finite, so that 0 times it is 0. */
static const float UNKNOWN = 1e18f;

INLINE float most(Floats a) {
    return maxf(maxf(a[0], a[1]), a[2]);
}
INLINE float least(Floats a) {
    return minf(minf(a[0], a[1]), a[2]);
}
/* Each corner's successor. */
INLINE Floats following(Floats a) {
    return __builtin_shufflevector(a, a, 1, 2, 0, 1);
}
INLINE Floats between(Floats corners) {
    return (corners + following(corners)) * 0.5f;
}
/* How far each side's middle lies above its chord. */
INLINE Floats sags(Model a) {
    return a.middles - between(a.corners);
}
/* The quadratic at a share of the way along each side. */
INLINE Floats along_sides(Model a, float share) {
    return mix(a.corners, following(a.corners), splat(share)) + 4 * share * (1 - share) * sags(a);
}
INLINE float largest_sag(Model a) {
    return most(magnitude(sags(a)));
}
INLINE float largest_rise(Model a) {
    return most(magnitude(following(a.corners) - a.corners));
}
/* How far the function can lie from the plane through the corners. */
INLINE float unevenness(Model a) {
    return largest_sag(a) * (4.0f / 3) + a.radius;
}

INLINE Model constant(float value) {
    return (Model){splat(value), splat(value), 0};
}
INLINE Model linear(Floats corners, float radius) {
    return (Model){corners, between(corners), radius};
}
INLINE Model anywhere_in(Range range) {
    /* In a vast range, rounding would lose the end that is near 0. */
    float half = range.high / 2 - range.low / 2;
    return linear(splat(range.low / 2 + range.high / 2),
                  half > 1e3f ? minf(1.00001f * half, UNKNOWN) : half);
}
INLINE Model widened(Model a, float more) {
    return (Model){a.corners, a.middles, minf(a.radius + more, UNKNOWN)};
}
INLINE bool is_constant(Model a) {
    return a.radius == 0 && !any((a.corners != a.corners[0]) | (a.middles != a.corners[0]));
}
INLINE bool is_constant3(const Model3 *a) {
    return is_constant(a->x) && is_constant(a->y) && is_constant(a->z);
}
INLINE bool is_zero(Model a) {
    return a.corners[0] == 0 && is_constant(a);
}

/* A quadratic stays among its Bezier control points, and within 4/3 of its sags from a plane. */
INLINE Range range_of(Model a) {
    Floats sag = sags(a);
    Floats controls = a.middles + sag;
    return (Range){maxf(least(lesser(a.corners, controls)),
                        least(a.corners) + minf(least(sag), 0) * (4.0f / 3)) -
                       a.radius,
                   minf(most(greater(a.corners, controls)),
                        most(a.corners) + maxf(most(sag), 0) * (4.0f / 3)) +
                       a.radius};
}

/* The model, or else a range that is known to hold the function, if that says more. */
INLINE Model narrowed(Model a, Range known) {
    return a.radius < known.high / 2 - known.low / 2 ? a : anywhere_in(known);
}

INLINE Model plus(Model a, Model b) {
    return (Model){a.corners + b.corners, a.middles + b.middles, a.radius + b.radius};
}
INLINE Model minus(Model a, Model b) {
    return (Model){a.corners - b.corners, a.middles - b.middles, a.radius + b.radius};
}
INLINE Model shifted(Model a, float by) {
    return (Model){a.corners + by, a.middles + by, a.radius};
}
INLINE Model scaled(Model a, float by) {
    return (Model){a.corners * by, a.middles * by, a.radius * fabsf(by)};
}
/* 1 - a. */
INLINE Model complement(Model a) {
    return shifted(scaled(a, -1), 1);
}

/* What a product of two quadratics has beyond the quadratic through its six values. */
INLINE float beyond_quadratic(float rise_a, float sag_a, float rise_b, float sag_b) {
    return (rise_a * sag_b + rise_b * sag_a) * (1.0f / 3) + 2 * sag_a * sag_b;
}

/* It is quick if b is constant. */
static inline Model product(Model a, Model b) {
    if (is_constant(b))
        return widened(scaled(a, b.corners[0]), 0);
    Floats sag_a = sags(a);
    Floats sag_b = sags(b);
    float size_a = most(greater(magnitude(a.corners), magnitude(a.middles + sag_a)));
    float size_b = most(greater(magnitude(b.corners), magnitude(b.middles + sag_b)));
    float radius = beyond_quadratic(largest_rise(a), most(magnitude(sag_a)), largest_rise(b),
                                    most(magnitude(sag_b))) +
                   size_a * b.radius + (size_b + b.radius) * a.radius;
    return (Model){a.corners * b.corners, a.middles * b.middles, minf(radius, UNKNOWN)};
}

/* From a to b by a share. Where that lies between 0 and 1, their radii do not add up. */
static inline Model mixed(Model a, Model b, Model share) {
    if (is_constant(a) && is_constant(b))
        return widened(shifted(scaled(share, b.corners[0] - a.corners[0]), a.corners[0]), 0);
    Range range = range_of(share);
    float radius = maxf(fabsf(1 - range.low) * a.radius + fabsf(range.low) * b.radius,
                        fabsf(1 - range.high) * a.radius + fabsf(range.high) * b.radius);
    a.radius = b.radius = 0;
    return widened(plus(a, product(minus(b, a), share)), radius);
}

/* Encloses all that either of two models does. */
static inline Model either(Model a, Model b) {
    Range gap = range_of((Model){b.corners - a.corners, b.middles - a.middles, 0});
    Range both = {minf(-a.radius, gap.low - b.radius), maxf(a.radius, gap.high + b.radius)};
    return plus((Model){a.corners, a.middles, 0}, anywhere_in(both));
}

/* Where neither is the greater all over, it lies between a mix of both and a parallel to that.
 * `lead` is the range of a - b. */
static inline Model crossing_maximum(Model a, Model b, Range lead) {
    float share = lead.high / (lead.high - lead.low);
    Model mix = plus(scaled(a, share), scaled(b, 1 - share));
    mix = plus(mix, anywhere_in((Range){0, -lead.low * share}));
    Range of_a = range_of(a);
    Range of_b = range_of(b);
    Model level = anywhere_in((Range){maxf(of_a.low, of_b.low), maxf(of_a.high, of_b.high)});
    return mix.radius < 0.9f * level.radius ? mix : level;
}
INLINE Model maximum(Model a, Model b) {
    Range lead = range_of(minus(a, b));
    return lead.low >= 0 ? a : lead.high <= 0 ? b : crossing_maximum(a, b, lead);
}
INLINE Model minimum(Model a, Model b) {
    return scaled(maximum(scaled(a, -1), scaled(b, -1)), -1);
}
static inline Model clamped(Model a, float low, float high) {
    Range range = range_of(a);
    if (range.low >= low && range.high <= high)
        return a;
    return narrowed(minimum(maximum(a, constant(low)), constant(high)),
                    (Range){clampf(range.low, low, high), clampf(range.high, low, high)});
}
INLINE Model absolute(Model a) {
    return maximum(a, scaled(a, -1));
}

/* How the arguments of a function move over the triangle, as lengths in their own space. */
typedef struct {
    float rise, sag, radius;
} Path;

static inline Path path_of(const Model *arguments, int count) {
    Floats rises = {0};
    Floats sag = {0};
    float radius = 0;
    for (const Model *a = arguments; a < arguments + count; a++) {
        rises += (following(a->corners) - a->corners) * (following(a->corners) - a->corners);
        sag += sags(*a) * sags(*a);
        radius += a->radius * a->radius;
    }
    return (Path){sqrtf(most(rises)), sqrtf(most(sag)), sqrtf(radius)};
}

/* Bounds of a function's first three derivatives, in any direction. */
typedef struct {
    float first, second, third;
} Derivatives;

/* The radius of a smooth function's model, if that has its values at the arguments' six points. */
INLINE float smooth_radius(Path path, Derivatives bounds) {
    /* A sixth of the largest sum of a Lagrange weight times the cubed distance to its point. */
    const float THIRD_ORDER = 0.027f;
    float span = path.rise + 4 * path.sag;
    return minf(bounds.first * path.radius +
                    bounds.second / 2 * beyond_quadratic(path.rise, path.sag, path.rise, path.sag) +
                    THIRD_ORDER * bounds.third * span * span * span,
                UNKNOWN);
}

/* The model of a function of one argument, whose values are known to lie in a range. */
INLINE Model composed(Floats corners, Floats middles, Model a, Derivatives bounds, Range known) {
    Path path = {largest_rise(a), largest_sag(a), a.radius};
    return narrowed((Model){corners, middles, smooth_radius(path, bounds)}, known);
}

static inline Model reciprocal(Model a) {
    Range range = range_of(a);
    float steepest = 1 / maxf(range.low, -range.high);
    if (!(steepest > 0 && steepest < UNKNOWN))
        return widened(constant(0), UNKNOWN);
    float square = steepest * steepest;
    return composed(1 / a.corners, 1 / a.middles, a,
                    (Derivatives){square, 2 * square * steepest, 6 * square * square},
                    (Range){1 / range.high, 1 / range.low});
}
INLINE Model quotient(Model a, Model b) {
    return product(a, reciprocal(b));
}

/* It is 0 for a negative value. */
static inline Model square_root(Model a) {
    Range range = range_of(a);
    Range known = {sqrtf(maxf(range.low, 0)), sqrtf(maxf(range.high, 0))};
    if (!(range.low > 0))
        return anywhere_in(known);
    float first = 0.5f / known.low;
    float second = first * 0.5f / range.low;
    return composed(root(a.corners), root(a.middles), a,
                    (Derivatives){first, second, second * 1.5f / range.low}, known);
}

/* The reciprocal of the square root, for a value that is known to be at least `least_value`. */
static inline Model inverse_root(Model a, float least_value) {
    Range range = range_of(a);
    Range known = {1 / sqrtf(maxf(range.high, least_value)),
                   1 / sqrtf(maxf(range.low, least_value))};
    if (!(range.low > 0.5f * least_value))
        return anywhere_in(known);
    float inverse = 1 / range.low;
    float first = 0.5f * inverse * sqrtf(inverse);
    return composed(1 / root(a.corners), 1 / root(a.middles), a,
                    (Derivatives){first, 1.5f * first * inverse, 3.75f * first * inverse * inverse},
                    known);
}

/* 2 to the power of a. */
static inline Model exponential(Model a) {
    const float LN_2 = 0.69314718f;
    Range range = range_of(a);
    Floats ends = power_of_two((Floats){range.low, range.high});
    float first = ends[1] * LN_2;
    return composed(power_of_two(a.corners), power_of_two(a.middles), a,
                    (Derivatives){first, first * LN_2, first * LN_2 * LN_2},
                    (Range){ends[0], ends[1]});
}

/* To base 2. */
static inline Model logarithm(Model a) {
    Range range = range_of(a);
    Floats ends = binary_logarithm((Floats){range.low, range.high});
    if (!(range.low > 1e-12f))
        return anywhere_in((Range){ends[0], ends[1]});
    float first = 1.442696f / range.low;
    return composed(binary_logarithm(a.corners), binary_logarithm(a.middles), a,
                    (Derivatives){first, first / range.low, 2 * first / range.low / range.low},
                    (Range){ends[0], ends[1]});
}

INLINE Model3 constant3(Vec3 a) {
    return (Model3){constant(a.x), constant(a.y), constant(a.z)};
}
INLINE Model3 plus3(Model3 a, Model3 b) {
    return (Model3){plus(a.x, b.x), plus(a.y, b.y), plus(a.z, b.z)};
}
INLINE Model3 minus3(Model3 a, Model3 b) {
    return (Model3){minus(a.x, b.x), minus(a.y, b.y), minus(a.z, b.z)};
}
/* Each component times its own factor. */
INLINE Model3 scaled3(Model3 a, Vec3 by) {
    return (Model3){scaled(a.x, by.x), scaled(a.y, by.y), scaled(a.z, by.z)};
}
/* A multiple of a fixed vector. */
INLINE Model3 along(Vec3 a, Model by) {
    return (Model3){scaled(by, a.x), scaled(by, a.y), scaled(by, a.z)};
}
/* Flattening lets the three products share what they need to know of `by`. */
static inline __attribute__((flatten)) Model3 product3(Model3 a, Model by) {
    if (is_constant3(&a))
        return (Model3){product(by, a.x), product(by, a.y), product(by, a.z)};
    return (Model3){product(a.x, by), product(a.y, by), product(a.z, by)};
}
static inline __attribute__((flatten)) Model3 mixed3(Model3 a, Model3 b, Model share) {
    return (Model3){mixed(a.x, b.x, share), mixed(a.y, b.y, share), mixed(a.z, b.z, share)};
}
INLINE Model component(Model3 a, Vec3 direction) {
    return plus(plus(scaled(a.x, direction.x), scaled(a.y, direction.y)), scaled(a.z, direction.z));
}
static inline __attribute__((flatten)) Model dot_product(Model3 a, Model3 b) {
    return plus(plus(product(a.x, b.x), product(a.y, b.y)), product(a.z, b.z));
}
static inline Model3 cross_product(Model3 a, Model3 b) {
    return (Model3){minus(product(a.y, b.z), product(a.z, b.y)),
                    minus(product(a.z, b.x), product(a.x, b.z)),
                    minus(product(a.x, b.y), product(a.y, b.x))};
}
static inline Model3 normalized(Model3 a) {
    const Range UNIT = {-1, 1};
    a = product3(a, reciprocal(square_root(maximum(dot_product(a, a), constant(1e-30f)))));
    return (Model3){narrowed(a.x, UNIT), narrowed(a.y, UNIT), narrowed(a.z, UNIT)};
}

INLINE Floats3 corners_of(Model3 a) {
    return (Floats3){a.x.corners, a.y.corners, a.z.corners};
}
/* The model of a quadratic. */
INLINE Model3 through(Floats3 corners, Floats3 middles) {
    return (Model3){
        {corners.x, middles.x, 0}, {corners.y, middles.y, 0}, {corners.z, middles.z, 0}};
}

/* The most that a vector measures, from the control points of its triangle's four quarters. */
static inline float longest(Model3 a) {
    Floats squares[4] = {0};
    const Model parts[3] = {a.x, a.y, a.z};
    for (const Model *part = parts; part < parts + 3; part++) {
        Floats controls = part->middles + sags(*part);
        Floats points[4] = {part->corners, (part->corners + controls) * 0.5f,
                            (following(part->corners) + controls) * 0.5f,
                            (part->corners + (controls[0] + controls[1] + controls[2])) * 0.25f};
        for (int k = 0; k < 4; k++)
            squares[k] +=
                (magnitude(points[k]) + part->radius) * (magnitude(points[k]) + part->radius);
    }
    return sqrtf(most(greater(greater(squares[0], squares[1]), greater(squares[2], squares[3]))));
}
