/* Encloses the parts of the surface rule that go by distances: bands, borders, ceilings and the
 * floor. */
#include "enclosure/cell.h"
#include "surface/rule.h"

/* The flat cage over a cell, in the space where heights are measured. */
typedef struct {
    Model3 points;
    Vec3 centre;
    float unevenness;
} Footing;

/* Strips lie in the pose that they were found in, and ceilings in the present one. */
static Footing footing_of(const Cell *cell, const PatchCoefficients *coefficients, bool of_strips) {
    const Bilinear3 *flat =
        of_strips && coefficients->carried ? &coefficients->carrier.rest_flat : &coefficients->flat;
    Model3 p = scaled3(blended3(cell, flat), coefficients->unit_scale);
    Vec3 sum = {0};
    for (int k = 0; k < 3; k++)
        sum = add(sum, (Vec3){p.x.corners[k], p.y.corners[k], p.z.corners[k]});
    Vec3 twist = mul(twist_of(flat), coefficients->unit_scale);
    return (Footing){p, scale(sum, 1.0f / 3),
                     length(twist) * largest_rise(cell->u) * largest_rise(cell->v) / 3};
}

/* Writes strip_distance, unless that is at least 1 all over. A distance is convex, so it lies
 * between its chords and a tangent plane. */
static bool enclose_distance(const Footing *footing, const Strip *strip, Model *distance) {
    Vec3 from_start = sub(footing->centre, strip->start);
    float t = clampf(dot(from_start, strip->along) * strip->inverse_square, 0, 1);
    Vec3 away = add_scaled(from_start, strip->along, -t);
    /* Close to a long edge, rounding would tilt the plane by much. */
    if (t > 0 && t < 1)
        away = add_scaled(away, strip->along, -dot(away, strip->along) * strip->inverse_square);
    Vec3 outward = scale(normalize(away), strip->inverse_width);
    Floats3 corners = corners_of(footing->points);
    /* The edge lies behind this plane, also where rounding has turned it. */
    Floats tangent = dot3(add3(corners, splat3(scale(strip->start, -1))), splat3(outward)) -
                     maxf(dot(strip->along, outward), 0);
    float slack = footing->unevenness * strip->inverse_width;
    if (least(tangent) - slack >= 1)
        return false;
    Floats chords = strip_distance(strip, corners, &(Floats){0});
    *distance = plus(linear(chords, slack), anywhere_in((Range){-most(chords - tangent), 0}));
    *distance = narrowed(*distance, (Range){maxf(least(tangent) - slack, 0), most(chords) + slack});
    return true;
}

static Model not_negative(Model a) {
    return maximum(a, constant(0));
}

/* The mitre that a band turns towards, at distances `x` from it. */
static Model3 enclose_mitre(const Footing *footing, const Band *band, Model x, Model3 upright,
                            const Model3 *gauge) {
    const Strip *strip = &band->strip;
    Model t = clamped(component(minus3(footing->points, constant3(strip->start)),
                                scale(strip->along, strip->inverse_square)),
                      0, 1);
    Model3 mitre = plus3(constant3(band->ends[0].mitre),
                         along(sub(band->ends[1].mitre, band->ends[0].mitre), t));
    mitre = plus3(mitre, along(band->arch, product(t, complement(t))));
    for (int k = 0; k < 2; k++) {
        Model away = scaled(k ? complement(t) : t, band->ends[k].steepness);
        mitre = plus3(mitre, along(band->ends[k].turn, not_negative(complement(away))));
    }
    Model shortfall = product(complement(dot_product(mitre, *gauge)),
                              minimum(scaled(x, 4 + 4 / band->length), constant(1)));
    return plus3(mitre, product3(upright, shortfall));
}

/* A band's weight times its distance, which has no pole. */
static Model tempered_weight(const Band *band, Model x) {
    return quotient(not_negative(complement(x)),
                    shifted(scaled(not_negative(x), 1.5f / band->length), 1));
}

Model3 enclose_bands(Cell *cell, const PatchCoefficients *coefficients, Model3 upright) {
    const Band *bands = coefficients->surface->bands;
    Footing footing = footing_of(cell, coefficients, true);
    const Band *nearest = NULL;
    Model x, nearest_x = constant(1), least_x = constant(1);
    for (int32_t i = 0; i < coefficients->bands.count; i++) {
        const Band *band = &bands[coefficients->bands.items[i]];
        if (!enclose_distance(&footing, &band->strip, &x))
            continue;
        least_x = minimum(least_x, x);
        if (!nearest || least(x.middles) < least(nearest_x.middles)) {
            nearest = band;
            nearest_x = x;
        }
    }
    if (!nearest)
        return upright;
    hint_at_zero(cell, complement(nearest_x));

    Vec3 unit = coefficients->unit_scale;
    Model3 gauge = scaled3(upright, mul(unit, unit));
    gauge = product3(gauge, reciprocal(maximum(dot_product(gauge, upright), constant(1e-12f))));
    /* The weighted mean grows by one band at a time, so that it never leaves their mitres' hull.
     * Weights count in units of the nearest band's pole. */
    Model3 mean = enclose_mitre(&footing, nearest, nearest_x, upright, &gauge);
    Model total = tempered_weight(nearest, nearest_x);
    for (int32_t i = 0; i < coefficients->bands.count; i++) {
        const Band *band = &bands[coefficients->bands.items[i]];
        if (band == nearest || !enclose_distance(&footing, &band->strip, &x))
            continue;
        Model weight = product(tempered_weight(band, x),
                               quotient(shifted(nearest_x, 1e-7f), shifted(x, 1e-7f)));
        total = plus(total, weight);
        Model share = narrowed(quotient(weight, total), (Range){0, 1});
        Model3 mitre = enclose_mitre(&footing, band, x, upright, &gauge);
        mean = (Model3){mixed(mean.x, mitre.x, share), mixed(mean.y, mitre.y, share),
                        mixed(mean.z, mitre.z, share)};
    }
    Model3 direction = {mixed(mean.x, upright.x, least_x), mixed(mean.y, upright.y, least_x),
                        mixed(mean.z, upright.z, least_x)};
    Model3 measured = scaled3(direction, unit);
    if (longest(measured) <= LONGEST_MITRE)
        return direction;
    Model size = maximum(square_root(dot_product(measured, measured)), constant(LONGEST_MITRE));
    return product3(direction, scaled(reciprocal(size), LONGEST_MITRE));
}

static Model enclose_fade(Cell *cell, const PatchCoefficients *coefficients,
                          const Footing *footing) {
    const mt_surface *surface = coefficients->surface;
    Model x, nearest = constant(1);
    for (int32_t i = 0; i < coefficients->borders.count; i++) {
        if (!enclose_distance(footing, &surface->borders[coefficients->borders.items[i]], &x))
            continue;
        hint_at_zero(cell, shifted(x, -1.001f));
        nearest = minimum(nearest, x);
    }
    return not_negative(complement(scaled(complement(nearest), 1 / (1 - surface->border_slack))));
}

static float ceiling_at_corner(const Ceilings *ceilings, const int32_t at[3], bool inward) {
    Vec3 point = add_scaled(ceilings->origin, (Vec3){(float)at[0], (float)at[1], (float)at[2]},
                            ceilings->cell_size);
    return minf(ceiling_at(ceilings, point, inward), ceilings->top);
}

/* The trilinear polynomial of the grid's cell that begins at `first`. */
static Model ceiling_in_cell(const Ceilings *ceilings, const Model at[3], const int32_t first[3],
                             bool inward) {
    Model values[8];
    for (int k = 0; k < 8; k++) {
        int32_t corner[3] = {first[0] + k % 2, first[1] + k / 2 % 2, first[2] + k / 4};
        values[k] = constant(ceiling_at_corner(ceilings, corner, inward));
    }
    for (int axis = 0; axis < 3; axis++)
        for (int k = 0; k < 4 >> axis; k++)
            values[k] =
                mixed(values[2 * k], values[2 * k + 1], shifted(at[axis], (float)-first[axis]));
    return values[0];
}

/* Writes the ceiling for one side, unless relief of this height stays below it. */
static bool enclose_ceiling(const Ceilings *ceilings, const Footing *footing, bool inward,
                            float height, Model *ceiling) {
    enum { MOST_CORNERS = 512 };
    if (!ceilings->cells || height <= 0)
        return false;
    Model3 from_origin = minus3(footing->points, constant3(ceilings->origin));
    Model at[3] = {from_origin.x, from_origin.y, from_origin.z};
    int32_t first[3], counts[3];
    for (int axis = 0; axis < 3; axis++) {
        Range range = range_of(at[axis] = scaled(at[axis], 1 / ceilings->cell_size));
        first[axis] = (int32_t)floorf(clampf(range.low, -1e6f, 1e6f));
        counts[axis] =
            mini((int32_t)floorf(clampf(range.high, -1e6f, 1e6f)) - first[axis] + 2, MOST_CORNERS);
    }
    int32_t count = counts[0] * counts[1] * counts[2];
    Range range = count > MOST_CORNERS ? (Range){0, ceilings->top} : (Range){ceilings->top, 0};
    for (int32_t k = 0; count <= MOST_CORNERS && k < count; k++) {
        int32_t corner[3] = {first[0] + k % counts[0], first[1] + k / counts[0] % counts[1],
                             first[2] + k / counts[0] / counts[1]};
        float value = ceiling_at_corner(ceilings, corner, inward);
        range = (Range){minf(range.low, value), maxf(range.high, value)};
    }
    if (range.low >= minf(height, ceilings->top))
        return false;
    *ceiling = anywhere_in(range);
    if (maxi(maxi(counts[0], counts[1]), counts[2]) > 3 || range.low == range.high)
        return true;
    Model all = ceiling_in_cell(ceilings, at, first, inward);
    for (int k = 1; k < 8; k++) {
        int32_t cell[3] = {first[0] + k % 2, first[1] + k / 2 % 2, first[2] + k / 4};
        if (k % 2 + 1 < counts[0] && k / 2 % 2 + 1 < counts[1] && k / 4 + 1 < counts[2])
            all = either(all, ceiling_in_cell(ceilings, at, cell, inward));
    }
    *ceiling = narrowed(all, range);
    return true;
}

/* The share of a length that fits into some room: 1, or less. */
static Model fitting_share(Model size, Model room) {
    if (range_of(minus(size, room)).high <= 0)
        return constant(1);
    float low = maxf(range_of(room).low, 0) / maxf(range_of(size).high, 1e-30f);
    return narrowed(quotient(room, maximum(size, room)), (Range){minf(low, 1), 1});
}

/* The share of an offset with a vector that fits under the ceilings. */
static Model share_under_ceilings(const PatchCoefficients *coefficients, const Footing *footing,
                                  Model3 offset, Model height) {
    const Ceilings *ceilings = &coefficients->surface->ceilings;
    Model3 measured = scaled3(offset, coefficients->unit_scale);
    Model reach = is_zero(height) ? square_root(dot_product(measured, measured)) : absolute(height);
    Range range = range_of(height);
    Model ceiling, shares[2];
    for (int inward = 0; inward < 2; inward++)
        shares[inward] = enclose_ceiling(ceilings, footing, inward, range_of(reach).high, &ceiling)
                             ? fitting_share(reach, ceiling)
                             : constant(1);
    return range.low >= 0 ? shares[0] : range.high < 0 ? shares[1] : either(shares[0], shares[1]);
}

Model3 enclose_limited(Cell *cell, const PatchCoefficients *coefficients, Model3 base,
                       Model3 direction, Model height, const Model3 *vector) {
    const mt_surface *surface = coefficients->surface;
    Footing footing = footing_of(cell, coefficients, true);
    Model ceiling, fade = enclose_fade(cell, coefficients, &footing);
    height = product(height, fade);
    if (coefficients->carried)
        footing = footing_of(cell, coefficients, false);
    Range range = range_of(height);
    if (!vector && enclose_ceiling(&surface->ceilings, &footing, false, range.high, &ceiling))
        height = minimum(height, ceiling);
    if (!vector && enclose_ceiling(&surface->ceilings, &footing, true, -range.low, &ceiling))
        height = maximum(height, scaled(ceiling, -1));
    Model3 offset = product3(direction, height);
    if (vector)
        offset = plus3(offset, product3(*vector, fade));
    if (vector && surface->ceilings.cells)
        offset = product3(offset, share_under_ceilings(coefficients, &footing, offset, height));
    if (!surface->has_floor)
        return offset;
    Vec3 up = load3(surface->desc.up, 0);
    Model room =
        maximum(shifted(component(base, up), -surface->floor), constant(floor_slack(surface)));
    Model fall = component(direction, scale(up, -1));
    Model descent = vector ? component(offset, scale(up, -1)) : product(fall, height);
    if (range_of(minus(descent, room)).high <= 0)
        return offset;
    /* A limit on the height is tighter than a share of it, where both fall to 0 together. */
    Range falls = range_of(fall);
    if (!vector && (falls.low > 0 || falls.high < 0)) {
        Model limit = quotient(room, fall);
        return product3(direction, falls.low > 0 ? minimum(height, limit) : maximum(height, limit));
    }
    return product3(offset, fitting_share(descent, room));
}
