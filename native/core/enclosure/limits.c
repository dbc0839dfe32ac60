/* Encloses the parts of the surface rule that go by distances: bands, borders, ceilings and the
 * floor. */
#include "enclosure/cell.h"
#include "surface/rule.h"

/* The flat cage over a cell, in the space where heights are measured. */
typedef struct {
    Model3 points;
    Vec3 centre;
    float radius; /* around the centre, which holds all points */
    float unevenness;
} Footing;

/* Strips lie in the pose that they were found in, and ceilings in the present one. */
INLINE Footing footing_of(const Cell *cell, const PatchCoefficients *coefficients, bool of_strips) {
    const Bilinear3 *flat =
        of_strips && coefficients->carried ? &coefficients->carrier.rest_flat : &coefficients->flat;
    Model3 p = scaled3(blended3(cell, flat), coefficients->unit_scale);
    Vec3 sum = {0};
    for (int k = 0; k < 3; k++)
        sum = add(sum, (Vec3){p.x.corners[k], p.y.corners[k], p.z.corners[k]});
    Vec3 twist = mul(twist_of(flat), coefficients->unit_scale);
    float uneven = length(twist) * largest_rise(cell->u) * largest_rise(cell->v) / 3;
    Floats3 arms = add3(corners_of(p), splat3(scale(sum, -1.0f / 3)));
    return (Footing){p, scale(sum, 1.0f / 3), sqrtf(most(dot3(arms, arms))) + uneven, uneven};
}

/* The way to a point from the nearest one of a strip's edge. */
INLINE Vec3 way_from(const Strip *strip, Vec3 point, float *t) {
    Vec3 from_start = sub(point, strip->start);
    *t = clampf(dot(from_start, strip->along) * strip->inverse_square, 0, 1);
    return add_scaled(from_start, strip->along, -*t);
}

/* The gradient of strip_distance at a point. */
static Vec3 outward_from(const Strip *strip, Vec3 point) {
    float t;
    Vec3 away = way_from(strip, point, &t);
    /* Close to a long edge, rounding would tilt it by much. */
    if (t > 0 && t < 1)
        away = add_scaled(away, strip->along, -dot(away, strip->along) * strip->inverse_square);
    return scale(normalize(away), strip->inverse_width);
}

/* enclose_distance without its quick test. A distance is convex, so it lies between its chords and
 * the tangent plane at the centre. */
static bool enclose_near(const Footing *footing, const Strip *strip, Model *distance) {
    Vec3 outward = outward_from(strip, footing->centre);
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

/* Writes strip_distance, unless that is at least 1 all over. */
INLINE bool enclose_distance(const Footing *footing, const Strip *strip, Model *distance) {
    float away = length(way_from(strip, footing->centre, &(float){0}));
    return (0.999f * away - footing->radius) * strip->inverse_width < 1 &&
           enclose_near(footing, strip, distance);
}

static Model not_negative(Model a) {
    return maximum(a, constant(0));
}

/* The mitre that a band turns towards, at distances `x` from it. Beside flat faces most of its
 * terms are 0. */
static Model3 enclose_mitre(const Footing *footing, const Band *band, Model x,
                            const Model3 *upright, const Model3 *gauge, float noise) {
    const Strip *strip = &band->strip;
    Model t = clamped(component(minus3(footing->points, constant3(strip->start)),
                                scale(strip->along, strip->inverse_square)),
                      0, 1);
    Vec3 change = sub(band->ends[1].mitre, band->ends[0].mitre);
    Model3 mitre = constant3(band->ends[0].mitre);
    if (length(change) + length(band->arch) > noise * length(band->ends[0].mitre))
        mitre = plus3(plus3(mitre, along(change, t)), along(band->arch, product(t, complement(t))));
    Range range = range_of(t);
    for (int k = 0; k < 2; k++) {
        if ((k ? 1 - range.high : range.low) * band->ends[k].steepness >= 1)
            continue;
        Model away = scaled(k ? complement(t) : t, band->ends[k].steepness);
        mitre = plus3(mitre, along(band->ends[k].turn, not_negative(complement(away))));
    }
    Model shortfall = complement(dot_product(mitre, *gauge));
    if (is_constant(shortfall) && fabsf(shortfall.corners[0]) < noise)
        return mitre;
    shortfall = product(minimum(scaled(x, 4 + 4 / band->length), constant(1)), shortfall);
    return plus3(mitre, product3(*upright, shortfall));
}

/* The vector whose product with a direction is its height, in units of the upright one's. */
static Model3 enclose_gauge(const Model3 *upright, Vec3 unit) {
    Model3 gauge = scaled3(*upright, mul(unit, unit));
    Model square = dot_product(gauge, *upright);
    return product3(gauge, is_constant(square) ? constant(1 / maxf(square.corners[0], 1e-12f))
                                               : reciprocal(maximum(square, constant(1e-12f))));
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
    int32_t first = INT32_MAX, last = 0; /* of those that reach the cell */
    Model x, nearest_x = constant(1), least_x = constant(1);
    for (int32_t i = 0; i < coefficients->bands.count; i++) {
        const Band *band = &bands[coefficients->bands.items[i]];
        if (!enclose_distance(&footing, &band->strip, &x))
            continue;
        first = mini(first, i);
        last = i;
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
    Model3 gauge = enclose_gauge(&upright, unit);
    /* The weighted mean grows by one band at a time, so that it never leaves their mitres' hull.
     * Weights count in units of the nearest band's pole. */
    Model3 mean = enclose_mitre(&footing, nearest, nearest_x, &upright, &gauge, cell->noise);
    Model total = first < last ? tempered_weight(nearest, nearest_x) : constant(0);
    for (int32_t i = first; i <= last; i++) {
        const Band *band = &bands[coefficients->bands.items[i]];
        if (band == nearest || !enclose_distance(&footing, &band->strip, &x))
            continue;
        Model weight = product(tempered_weight(band, x),
                               quotient(shifted(nearest_x, 1e-7f), shifted(x, 1e-7f)));
        total = plus(total, weight);
        Model share = narrowed(quotient(weight, total), (Range){0, 1});
        mean = mixed3(mean, enclose_mitre(&footing, band, x, &upright, &gauge, cell->noise), share);
    }
    Model3 direction = mixed3(mean, upright, least_x);
    Model3 measured = scaled3(direction, unit);
    if (longest(measured) <= LONGEST_MITRE)
        return direction;
    Model size = maximum(square_root(dot_product(measured, measured)), constant(LONGEST_MITRE));
    return product3(direction, scaled(reciprocal(size), LONGEST_MITRE));
}

/* How far one strip's edge reaches beyond another's, along a gradient. */
static float lead_over(const Strip *strip, const Strip *other, Vec3 outward) {
    return dot(sub(strip->start, other->start), outward) + maxf(dot(strip->along, outward), 0) -
           maxf(dot(other->along, outward), 0);
}

static Model enclose_fade(Cell *cell, const PatchCoefficients *coefficients,
                          const Footing *footing) {
    const float LEVEL_WITH = 0.01f;
    const mt_surface *surface = coefficients->surface;
    const Strip *nearest = NULL;
    Model x, least_x = constant(1);
    for (int32_t i = 0; i < coefficients->borders.count; i++) {
        const Strip *strip = &surface->borders[coefficients->borders.items[i]];
        if (!enclose_distance(footing, strip, &x))
            continue;
        hint_at_zero(cell, shifted(x, -1.001f));
        if (!nearest || most(x.corners) < most(least_x.corners)) {
            nearest = strip;
            least_x = x;
        }
    }
    if (!nearest)
        return constant(1);
    /* The nearest's tangent plane also bounds the distance of all that lie behind it, such as its
     * neighbours along a rim. Beside a long cell, their own bounds are far looser. */
    Vec3 outward = outward_from(nearest, footing->centre);
    Model others = constant(1);
    float most_lead = 0;
    for (int32_t i = 0; i < coefficients->borders.count; i++) {
        const Strip *strip = &surface->borders[coefficients->borders.items[i]];
        float lead = lead_over(strip, nearest, outward);
        if (lead < LEVEL_WITH)
            most_lead = maxf(most_lead, lead);
        else if (enclose_distance(footing, strip, &x))
            others = minimum(others, x);
    }
    least_x = minimum(others, plus(least_x, anywhere_in((Range){-most_lead, 0})));
    return not_negative(complement(scaled(complement(least_x), 1 / (1 - surface->border_slack))));
}

/* The trilinear polynomial of the grid's cell that begins at `first`. */
static Model ceiling_in_cell(const Ceilings *ceilings, const Model at[3], const int32_t first[3],
                             bool inward) {
    const float *heights = ceilings_of_cell(ceilings, first, inward);
    if (!heights)
        return constant(ceilings->top);
    Model values[8];
    for (int k = 0; k < 8; k++)
        values[k] = constant(heights[k]);
    for (int axis = 0; axis < 3; axis++)
        for (int k = 0; k < 4 >> axis; k++)
            values[k] =
                mixed(values[2 * k], values[2 * k + 1], shifted(at[axis], (float)-first[axis]));
    return values[0];
}

/* Writes the ceiling for one side, unless relief of this height stays below it. */
static bool enclose_ceiling(const Ceilings *ceilings, const Footing *footing, bool inward,
                            float height, Model *ceiling) {
    enum { MOST_CELLS = 343 };
    if (!ceilings->cells || height <= 0)
        return false;
    Model3 from_origin = minus3(footing->points, constant3(ceilings->origin));
    Model at[3] = {from_origin.x, from_origin.y, from_origin.z};
    int32_t first[3], counts[3];
    for (int axis = 0; axis < 3; axis++) {
        Range range = range_of(at[axis] = scaled(at[axis], 1 / ceilings->cell_size));
        first[axis] = whole_below(clampf(range.low, -1e6f, 1e6f));
        counts[axis] =
            mini(whole_below(clampf(range.high, -1e6f, 1e6f)) - first[axis] + 1, MOST_CELLS + 1);
    }
    int32_t count = counts[0] * counts[1] * counts[2];
    Range range = count > MOST_CELLS ? (Range){0, ceilings->top} : (Range){ceilings->top, 0};
    for (int32_t k = 0; count <= MOST_CELLS && k < count; k++) {
        int32_t cell[3] = {first[0] + k % counts[0], first[1] + k / counts[0] % counts[1],
                           first[2] + k / counts[0] / counts[1]};
        const float *heights = ceilings_of_cell(ceilings, cell, inward);
        range.high = heights ? range.high : ceilings->top;
        for (int corner = 0; heights && corner < 8; corner++)
            range = (Range){minf(heights[corner], range.low), maxf(heights[corner], range.high)};
    }
    if (range.low >= minf(height, ceilings->top))
        return false;
    *ceiling = anywhere_in(range);
    if (maxi(maxi(counts[0], counts[1]), counts[2]) > 2 || range.low == range.high)
        return true;
    Model all = ceiling_in_cell(ceilings, at, first, inward);
    for (int k = 1; k < 8; k++) {
        int32_t cell[3] = {first[0] + k % 2, first[1] + k / 2 % 2, first[2] + k / 4};
        if (k % 2 < counts[0] && k / 2 % 2 < counts[1] && k / 4 < counts[2])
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

bool is_unhindered(const PatchCoefficients *coefficients, Floats u, Floats v) {
    const mt_surface *surface = coefficients->surface;
    Cell cell;
    cell.u = linear(u, 0);
    cell.v = linear(v, 0);
    Footing footing = footing_of(&cell, coefficients, true);
    Model unused;
    for (int32_t i = 0; i < coefficients->bands.count; i++)
        if (enclose_distance(&footing, &surface->bands[coefficients->bands.items[i]].strip,
                             &unused))
            return false;
    for (int32_t i = 0; i < coefficients->borders.count; i++)
        if (enclose_distance(&footing, &surface->borders[coefficients->borders.items[i]], &unused))
            return false;
    float height = relief_height(surface);
    for (int inward = 0; surface->ceilings.cells && inward < 2; inward++)
        if (enclose_ceiling(&surface->ceilings, &footing, inward, height, &unused))
            return false;
    Vec3 up = load3(surface->desc.up, 0);
    float room = least(dot3(blend3(&coefficients->flat, u, v), splat3(up))) - surface->floor;
    return !surface->has_floor ||
           height * fabsf(dot(bilinear3_at(&coefficients->direction, 0, 0), up)) <= room;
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
    Model room = shifted(component(base, up), -surface->floor);
    Model descent = component(offset, scale(up, -1));
    if (range_of(minus(descent, room)).high <= 0)
        return offset;
    room = maximum(room, constant(floor_slack(surface)));
    Model fall = component(direction, scale(up, -1));
    descent = vector ? descent : product(fall, height);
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
