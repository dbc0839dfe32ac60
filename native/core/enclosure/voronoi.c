/* Encloses the features of program/voronoi.h. Each cell of the texture's grid has its own list of
 * sites, so each that the arguments meet is enclosed by itself. Values at the six points rule out
 * most sites, and only the rest get models. */
#include "enclosure/cell.h"

#include "program/voronoi.h"

enum { COLOUR = 1, SITE = 4 };

/* The arguments, as seen from one cell of the grid. */
typedef struct {
    const Cell *cell;
    Neighbours near;
    Query queries[2]; /* at the corners, and at the middles */
    Model local[4], randomness, smoothness, exponent;
    float slack;                      /* between any distance and one at the six points */
    Range distances[MOST_NEIGHBOURS]; /* bounds of the distance to each site */
    int32_t order;
    Step step;
} View;

static Model site_coordinate(const View *view, int n, int axis) {
    return shifted(scaled(view->randomness, view->near.jitters[axis][n]),
                   view->near.steps[axis][n]);
}

static Model way_to_site(const View *view, int n, int axis) {
    return minus(site_coordinate(view, n, axis), view->local[axis]);
}

static Model raised(Model base, Model exponent) {
    return exponential(product(logarithm(base), exponent));
}

/* raw_distance, which is quadratic for the Euclidean metric. */
static Model enclose_raw(const View *view, int n) {
    mt_metric metric = view->near.metric;
    Model total = constant(0);
    for (int axis = 0; axis < view->near.dimensions; axis++) {
        Model way = way_to_site(view, n, axis);
        total = metric == MT_EUCLIDEAN   ? plus(total, product(way, way))
                : metric == MT_MANHATTAN ? plus(total, absolute(way))
                : metric == MT_CHEBYSHEV ? maximum(total, absolute(way))
                                         : plus(total, raised(absolute(way), view->exponent));
    }
    return total;
}

static Model enclose_true(const View *view, Model raw) {
    return view->near.metric == MT_EUCLIDEAN   ? square_root(raw)
           : view->near.metric == MT_MINKOWSKI ? raised(raw, reciprocal(view->exponent))
                                               : raw;
}

static Model enclose_distance(const View *view, int n) {
    return narrowed(enclose_true(view, enclose_raw(view, n)), view->distances[n]);
}

static void bound_distances(View *view, bool only_adjacent) {
    const Neighbours *near = &view->near;
    for (int n = 0; n < near->count; n++) {
        Floats at[2];
        for (int k = 0; k < 2; k++)
            at[k] = true_distance(
                near, &view->queries[k],
                raw_distance(near, &view->queries[k], site_of(near, &view->queries[k], n)));
        view->distances[n] = (Range){maxf(least(lesser(at[0], at[1])) - view->slack, 0),
                                     most(greater(at[0], at[1])) + view->slack};
        if (only_adjacent && steps_apart(near, n, &(Place){0})[0] > 1)
            view->distances[n] = (Range){INFINITY, INFINITY};
    }
}

/* No site beyond this is the nearest anywhere, or the second nearest. */
static float farthest_candidate(const View *view, bool second) {
    float highs[2] = {INFINITY, INFINITY};
    for (int n = 0; n < view->near.count; n++) {
        highs[1] = minf(highs[1], maxf(highs[0], view->distances[n].high));
        highs[0] = minf(highs[0], view->distances[n].high);
    }
    return highs[second];
}

static Model enclose_nearest(const View *view, bool second) {
    float limit = farthest_candidate(view, second);
    Model ranked[2] = {constant(0), constant(0)};
    for (int n = 0, seen = 0; n < view->near.count; n++) {
        if (view->distances[n].low > limit)
            continue;
        Model raw = enclose_raw(view, n);
        if (second && seen) {
            Model farther = maximum(ranked[0], raw);
            ranked[1] = seen > 1 ? minimum(ranked[1], farther) : farther;
        }
        ranked[0] = seen++ ? minimum(ranked[0], raw) : raw;
    }
    return narrowed(enclose_true(view, ranked[second]), (Range){0, limit});
}

/* The site that is the nearest or second nearest all over, or -1. Notes where another takes over.
 */
static int find_owner(View *view, bool second) {
    const Neighbours *near = &view->near;
    Place step = {0};
    nearest_site(near, &view->queries[0], second, &step);
    int owner = 0;
    while (owner + 1 < near->count && steps_apart(near, owner, &step)[0] > 0)
        owner++;
    Model own = enclose_raw(view, owner);
    Path path = path_of(view->local, near->dimensions);
    /* A border counts as near from outside the cell too. */
    float size = maxf(length(view->cell->sides[0]), length(view->cell->sides[1]));
    float limit = farthest_candidate(view, second) + 8 * path.rise * view->cell->reach / size;
    bool is_sure = true;
    for (int n = 0; n < near->count; n++) {
        if (n == owner || view->distances[n].low > limit || view->distances[n].low == INFINITY)
            continue;
        Model lead = minus(enclose_raw(view, n), own);
        Range range = range_of(lead);
        is_sure &= range.low > 0 || range.high < 0;
        view->step = earlier(view->step, step_at_zero(view->cell, lead, view->order));
    }
    return is_sure ? owner : -1;
}

/* How far a point lies on its own side of the border between two sites. */
static bool enclose_border(const View *view, int own, int other, Model *distance) {
    Model squared = constant(0);
    Model towards = constant(0);
    for (int axis = 0; axis < view->near.dimensions; axis++) {
        Model across = minus(site_coordinate(view, other, axis), site_coordinate(view, own, axis));
        squared = plus(squared, product(across, across));
        towards = plus(towards, product(way_to_site(view, own, axis), across));
    }
    *distance = quotient(plus(towards, scaled(squared, 0.5f)), square_root(squared));
    return range_of(squared).high > 0.0001f;
}

/* A site's distance to its borders is negative outside its region, so the greatest is the true one.
 */
static Model enclose_edge_distance(const View *view) {
    if (view->near.dimensions == 1) {
        Model own = way_to_site(view, 1, 0);
        return scaled(minimum(absolute(plus(own, way_to_site(view, 0, 0))),
                              absolute(plus(own, way_to_site(view, 2, 0)))),
                      0.5f);
    }
    float limit = farthest_candidate(view, false);
    Model greatest = constant(0);
    for (int own = 0; own < view->near.count; own++) {
        if (view->distances[own].low > limit)
            continue;
        Model border, nearest = constant(8);
        float high = 8;
        /* Near sites come first, since they rule the others out. */
        float near_enough = view->distances[own].high + 0.5f;
        for (int k = 0; k < 2 * view->near.count; k++) {
            int other = k % view->near.count;
            float low = view->distances[other].low;
            if ((low <= near_enough) != (k == other) || other == own ||
                (low - view->distances[own].high) / 2 > high ||
                !enclose_border(view, own, other, &border))
                continue;
            nearest = minimum(nearest, border);
            high = minf(high, range_of(border).high);
        }
        greatest = maximum(greatest, nearest);
    }
    return greatest;
}

static void enclose_smooth(const View *view, const bool *wanted, Model *results) {
    Model smoothness = maximum(view->smoothness, constant(1e-9f));
    Model rate = scaled(reciprocal(smoothness), 0.5f);
    Model damping = reciprocal(shifted(scaled(smoothness, 3), 1));
    float widest = range_of(smoothness).high;
    float high = INFINITY;
    for (int n = 0; n < view->near.count; n++) {
        if (view->distances[n].low >= high + widest)
            continue;
        Model distance = enclose_distance(view, n);
        Model lead = n ? minus(results[0], distance) : constant(UNKNOWN);
        Model t = clamped(shifted(product(lead, rate), 0.5f), 0, 1);
        Model share = narrowed(product(shifted(scaled(t, -2), 3), product(t, t)), (Range){0, 1});
        bool replaces = !n || (is_constant(t) && t.corners[0] == 1);
        Model dip =
            product(smoothness, narrowed(product(share, complement(share)), (Range){0, 0.25f}));
        for (int k = COLOUR; k < SITE + view->near.dimensions; k++) {
            if (!wanted[k])
                continue;
            Model own = k < SITE ? constant(view->near.colours[k - COLOUR][n])
                                 : site_coordinate(view, n, k - SITE);
            results[k] =
                replaces ? own : minus(mixed(results[k], own, share), product(dip, damping));
        }
        if (replaces) {
            results[0] = distance;
        } else {
            /* The smooth minimum moves by no more than its arguments, and lies just below both. */
            float radius = maxf(results[0].radius, distance.radius);
            results[0].radius = distance.radius = 0;
            t = clamped(shifted(product(minus(results[0], distance), rate), 0.5f), 0, 1);
            share = product(shifted(scaled(t, -2), 3), product(t, t));
            Model smooth = minus(mixed(results[0], distance, share),
                                 product(smoothness, product(share, complement(share))));
            Model sharp = plus(minimum(results[0], distance), anywhere_in((Range){-widest / 4, 0}));
            results[0] = widened(smooth.radius < sharp.radius ? smooth : sharp, radius);
        }
        high = minf(minf(high, view->distances[n].high), range_of(results[0]).high);
    }
}

/* What the results can be at all, with sites as seen from the grid's cell at 0. */
static Range widest_range(const View *view, mt_feature feature, int result) {
    float dimensions = (float)view->near.dimensions;
    float below = feature == MT_SMOOTH_NEAREST ? range_of(view->smoothness).high * dimensions : 0;
    float diagonal = view->near.metric == MT_EUCLIDEAN   ? sqrtf(dimensions)
                     : view->near.metric == MT_MINKOWSKI ? UNKNOWN
                                                         : dimensions;
    if (result >= SITE)
        return (Range){-2 - below, 3};
    if (result >= COLOUR)
        return (Range){-below, 1};
    return (Range){-below, feature == MT_SECOND_NEAREST ? 2 * diagonal : diagonal};
}

static void enclose_in_cell(View *view, mt_feature feature, const bool *wanted, Model *results) {
    bound_distances(view, feature == MT_SPHERE_RADIUS);
    bool needs_owner = feature == MT_SPHERE_RADIUS;
    for (int k = 0; k < MT_MAX_OPERANDS; k++) {
        results[k] = constant(0);
        needs_owner |= k && wanted[k];
    }
    if (feature == MT_SMOOTH_NEAREST) {
        enclose_smooth(view, wanted, results);
        return;
    }
    if (feature == MT_EDGE_DISTANCE) {
        results[0] = enclose_edge_distance(view);
        return;
    }
    int owner = needs_owner ? find_owner(view, feature == MT_SECOND_NEAREST) : -1;
    if (feature == MT_SPHERE_RADIUS) {
        /* Sites move by at most twice the change in randomness. */
        Range randomness = range_of(view->randomness);
        results[0] = owner < 0 ? anywhere_in(widest_range(view, feature, 0))
                               : widened(constant(sphere_radius(&view->near, view->queries)[0]),
                                         randomness.high - randomness.low);
        return;
    }
    if (wanted[0])
        results[0] = enclose_nearest(view, feature == MT_SECOND_NEAREST);
    for (int k = COLOUR; k < SITE + view->near.dimensions; k++)
        if (wanted[k])
            results[k] = owner < 0  ? anywhere_in(widest_range(view, feature, k))
                         : k < SITE ? constant(view->near.colours[k - COLOUR][owner])
                                    : site_coordinate(view, owner, k - SITE);
}

static void enter_cell(View *view, const Model *arguments, const float middle[4]) {
    hash_neighbours(&view->near, middle);
    for (int axis = 0; axis < 4; axis++) {
        view->local[axis] =
            axis < view->near.dimensions ? shifted(arguments[axis], -middle[axis]) : constant(0);
        view->queries[0].local.at[axis] = view->local[axis].corners;
        view->queries[1].local.at[axis] = view->local[axis].middles;
    }
}

static void open_view(View *view, const int32_t *options, const Model *arguments,
                      const bool *wanted) {
    choose_neighbours(&view->near, options, wanted[1] || wanted[2] || wanted[3]);
    view->randomness = arguments[4];
    view->smoothness = arguments[5];
    view->exponent = arguments[6];
    view->queries[0] =
        (Query){.randomness = arguments[4].corners, .exponent = arguments[6].corners};
    view->queries[1] =
        (Query){.randomness = arguments[4].middles, .exponent = arguments[6].middles};
    Path place = path_of(arguments, view->near.dimensions);
    Path sites = path_of(&view->randomness, 1);
    /* No point of a triangle is farther from all six than 0.29 of its longest side. */
    view->slack = 0.29f * (place.rise + 4 * place.sag) + place.radius +
                  2 * (0.29f * (sites.rise + 4 * sites.sag) + sites.radius);
    if (view->near.metric == MT_MANHATTAN || view->near.metric == MT_MINKOWSKI)
        view->slack *= 2;
    if (view->near.metric == MT_MINKOWSKI &&
        !(is_constant(view->exponent) && view->exponent.corners[0] >= 1))
        view->slack = UNKNOWN;
}

Step enclose_voronoi(const Cell *cell, const int32_t *options, const Model *arguments,
                     const bool *wanted, int32_t order, Model *results) {
    mt_feature feature = (mt_feature)options[1];
    View view;
    view.cell = cell;
    view.order = order;
    view.step = (Step){0};
    open_view(&view, options, arguments, wanted);
    Range cells[4] = {0};
    bool is_small = is_constant(arguments[7]) && arguments[7].corners[0] > 0;
    for (int axis = 0; axis < view.near.dimensions; axis++) {
        Range range = range_of(arguments[axis]);
        is_small &= range.high - range.low < 1;
        cells[axis] = (Range){floorf(range.low), floorf(range.high)};
    }
    for (int k = 0; !is_small && k < MT_MAX_OPERANDS; k++) {
        results[k] = anywhere_in(widest_range(&view, feature, k));
        if (k >= SITE)
            results[k] = widened(plus(results[k], arguments[k - SITE]), 1);
        if (is_zero(arguments[7]))
            results[k] = constant(0);
    }
    if (!is_small)
        return (Step){.blur = UNKNOWN, .order = order};

    for (int corner = 0; corner < 1 << view.near.dimensions; corner++) {
        float middle[4];
        bool is_new = true;
        for (int axis = 0; axis < 4; axis++) {
            middle[axis] = corner >> axis & 1 ? cells[axis].high : cells[axis].low;
            is_new &= !(corner >> axis & 1) || cells[axis].high > cells[axis].low;
        }
        if (!is_new)
            continue;
        Model own[MT_MAX_OPERANDS];
        enter_cell(&view, arguments, middle);
        enclose_in_cell(&view, feature, wanted, own);
        bool differ = false;
        for (int k = 0; k < MT_MAX_OPERANDS; k++) {
            if (!wanted[k])
                continue;
            own[k] = shifted(own[k], k >= SITE ? middle[k - SITE] : 0);
            if (corner) {
                Range gap = range_of(minus(own[k], results[k]));
                differ |= gap.low > 1e-4f || gap.high < -1e-4f;
            }
            results[k] = corner ? either(results[k], own[k]) : own[k];
        }
        /* Rarely a site counts in one cell and is too far for the next, so the texture jumps. */
        for (int axis = 0; differ && axis < view.near.dimensions; axis++)
            if (corner >> axis & 1)
                view.step = earlier(view.step, step_at_whole(cell, arguments[axis], order));
    }
    return view.step;
}
