/* Splits a patch until one pattern suits each part: no side is too long, the density is even, and
 * there are no slivers. */
#include "plan/screen.h"

enum { DEEPEST = 48, MOST_CELLS = 11, SMALLEST_SPLIT = 8 };
static const float LARGEST_DRIFT = 1.3f;
static const float TOO_COARSE = 1.3f;
static const float TOO_FINE = 0.4f;
static const float INSIDE_ALLOWANCE = 1.01f;
static const float THIN_TRIANGLE = 0.3f;
static const float SHORT_BASE = 0.4f;

/* What is known of a region before deciding to split it. `measures` are its sides' factors. */
typedef struct {
    float measures[4];
    int32_t segments[4];
    int longest;
    float boost[2]; /* how much finer the inside must be than the sides suggest; 0 if spared */
    float finest;   /* the largest factor that any part of the inside asks for */
    bool uneven;
} Survey;

static float share_of_length(const Worker *worker, Side side, int32_t sample) {
    float start = edge_sample_at(worker, side.from)->t;
    return (edge_sample_at(worker, sample)->t - start) /
           (edge_sample_at(worker, side.to)->t - start);
}

/* The inner edge sample nearest to a share of a side's length. Halving by length keeps split edges
 * still while the view moves, since edges are diced the same way. */
static int32_t sample_at_length(const Worker *worker, Side side, float share) {
    int32_t step = side_step(side);
    int32_t low = 1;
    int32_t high = side_segments(side) - 1;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (lerpf(share_of_length(worker, side, side.from + step * middle),
                  share_of_length(worker, side, side.from + step * (middle + 1)), 0.55f) < share)
            low = middle + 1;
        else
            high = middle;
    }
    return side.from + step * low;
}

/* Whether a side's vertices drift far from even spacing. The inside is even, so they would skew the
 * band between. */
static bool side_is_uneven(const Worker *worker, Side side, float measure) {
    int32_t segments = side_segments(side);
    bool fractional = is_fractional(worker->planner->desc->partition);
    for (int quarter = 1; quarter < 4 && segments >= SMALLEST_SPLIT; quarter++) {
        int32_t sample = sample_at_length(worker, side, (float)quarter / 4);
        float spent = fractional ? fabsf(edge_sample_at(worker, sample)->measure -
                                         edge_sample_at(worker, side.from)->measure) /
                                       measure
                                 : (float)abs(sample - side.from) / (float)segments;
        if (fabsf(share_of_length(worker, side, sample) - spent) * (float)segments > LARGEST_DRIFT)
            return true;
    }
    return false;
}

/* Writes the spans of a lattice of probes that run along one side's direction, and returns how many
 * there are. */
static int lattice_spans(const Probe *probes, int sides, int cells, int axis, Span *spans) {
    int pitch = cells + 1;
    int count = 0;
    for (int j = 0; j <= cells; j++) {
        for (int i = 0; i < (sides == 4 ? cells : cells - j); i++) {
            int from = j * pitch + i;
            int to = from + 1;
            if (sides == 4 && axis == 1) {
                from = i * pitch + j;
                to = from + pitch;
            } else if (axis > 0) {
                to = from + pitch;
                from += axis == 1;
            }
            spans[count++] = (Span){&probes[from], &probes[to]};
        }
    }
    return count;
}

/* Compares the density on a lattice inside the region with that of its sides. */
static void survey_inside(Worker *worker, const Region *region, Survey *survey) {
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    int sides = region->sides;
    int size = survey->segments[survey->longest];
    bool peaked = worker->planner->desc->mode == MT_DISTANCE;
    int cells = peaked ? MOST_CELLS : mini(maxi(size / 3, 2), coefficients->layer ? MOST_CELLS : 4);
    int pitch = cells + 1;
    int count = 0;
    float spacing = 0;
    for (int k = 0; k < sides; k++)
        spacing += edge_sample_at(worker, (region->side[k].from + region->side[k].to) / 2)->spacing;
    RegionMap map = region_map(region);
    for (int j = 0; j <= cells; j++) {
        for (int i = 0; i <= cells; i++, count++) {
            float x = (float)(sides == 4 ? i : mini(i, cells - j)) / (float)cells;
            float y = (float)j / (float)cells;
            worker->samples.u[count] = bilinear_at(map.u, x, y);

            worker->samples.v[count] = bilinear_at(map.v, x, y);
        }
    }
    Probe probes[(MOST_CELLS + 1) * (MOST_CELLS + 1)];
    /* A first look finds the target length. As in dicing, detail below half of it is ignored. */
    Vec2 from = region->corner[survey->longest];
    Vec2 to = region->corner[(survey->longest + 1) % sides];
    float side_length = flat_distance(coefficients, from, to);
    probe_surface(worker, 2, side_length, probes);
    float target = sloped_length(worker->planner, flat_chord(coefficients, from, to),
                                 sub(probes[1].position, probes[0].position)) /
                   span_factor(worker->planner, coefficients->quad != 0, &probes[0], &probes[1]);
    float widest = maxf(minf(target, side_length), side_length / (float)cells);
    probe_surface(worker, count, maxf(spacing / (float)sides, widest / 2), probes);

    Probe corners[4] = {probes[0], probes[cells], probes[count - 1], probes[count - pitch]};
    if (may_hide_peak(worker->planner, coefficients->quad != 0, corners, 4, 0.71f)) {
        survey->uneven = true;
        survey->finest = MAX_FACTOR;
    }

    float sums[2] = {0};
    float expectations[2] = {0};
    for (int axis = 0; axis < (sides == 4 ? 2 : 3); axis++) {
        float expected = sides == 4 ? (survey->measures[axis] + survey->measures[axis + 2]) / 2
                                    : survey->measures[axis];
        expected = maxf(expected, 1);
        Span spans[MOST_CELLS * (MOST_CELLS + 1)];
        float factors[MOST_CELLS * (MOST_CELLS + 1)];
        float sum = sums[sides == 4 ? axis : 0];
        float expectation = expectations[sides == 4 ? axis : 0];
        float most = 0;
        float least = INFINITY;
        int span_count = lattice_spans(probes, sides, cells, axis, spans);
        span_factors(worker->planner, coefficients->quad != 0, spans, span_count, factors);
        for (int i = 0; i < span_count; i++) {
            float factor = (float)cells * factors[i];
            most = maxf(most, factor);
            least = minf(least, factor);
            sum += factor;
            expectation += expected;
        }
        sums[sides == 4 ? axis : 0] = sum;
        expectations[sides == 4 ? axis : 0] = expectation;
        survey->uneven |= most > TOO_COARSE * expected + 1 ||
                          (least < TOO_FINE * expected && expected >= SMALLEST_SPLIT);
        survey->finest = maxf(survey->finest, most);
    }
    for (int axis = 0; axis < sides - 2; axis++)
        survey->boost[axis] = maxf(sums[axis] / expectations[axis] / INSIDE_ALLOWANCE, 1);
}

/* Whether a triangle's height is small beside its longest side, taking the measures as lengths. */
static bool triangle_is_thin(const Survey *survey) {
    float a = survey->measures[0];
    float b = survey->measures[1];
    float c = survey->measures[2];
    float longest = maxf(maxf(a, b), c);
    float limit = 2 * THIN_TRIANGLE * longest * longest;
    return (a + b + c) * (b + c - a) * (a + c - b) * (a + b - c) < limit * limit;
}

static Survey survey_region(Worker *worker, const Region *region) {
    Survey survey = {.boost = {1, 1}};
    for (int k = 0; k < region->sides; k++) {
        Side side = region->side[k];
        survey.segments[k] = side_segments(side);
        survey.measures[k] = fabsf(edge_sample_at(worker, side.to)->measure -
                                   edge_sample_at(worker, side.from)->measure);
        if (survey.segments[k] > survey.segments[survey.longest])
            survey.longest = k;
    }
    int32_t size = survey.segments[survey.longest];
    if (is_spared(worker->planner->surface, region->patch))
        survey.boost[0] = survey.boost[1] = 0;
    if (!worker->planner->adaptive || size > MAX_FACTOR || size < 2 || !survey.boost[0])
        return survey;
    survey.uneven = region->sides == 3 && triangle_is_thin(&survey);
    for (int k = 0; k < region->sides; k++)
        survey.uneven =
            survey.uneven || side_is_uneven(worker, region->side[k], survey.measures[k]);
    if (!survey.uneven || size < SMALLEST_SPLIT)
        survey_inside(worker, region, &survey);
    survey.uneven &= size >= SMALLEST_SPLIT || survey.finest >= 1.5f * SMALLEST_SPLIT;
    return survey;
}

/* The share of a side that lies between one of its ends and the next sample. */
static float end_segment(const Worker *worker, Side side, bool last) {
    Side inward = last ? (Side){side.to, side.from} : side;
    return share_of_length(worker, inward, inward.from + side_step(inward));
}

/* Marks the corners where a quad across the outer ring would not be convex, because the first inner
 * point lies too near, between the neighbours on the two sides. */
static uint8_t find_cut_corners(const Worker *worker, const Subpatch *subpatch) {
    const float LEAST_DEPTH = 1.2f; /* 1 is on the line between those neighbours */
    const Region *region = &subpatch->region;
    float insets[2];
    for (int axis = 0; axis < 2; axis++) {
        float points[MAX_FACTOR + 1];
        row_points(subpatch->inside[axis], points);
        insets[axis] = points[1] * (region->sides == 4 ? 1 : 2.0f / 3);
    }
    uint8_t cut = 0;
    for (int k = 0, before = region->sides - 1; k < region->sides; before = k++) {
        float depth = insets[k % 2] / end_segment(worker, region->side[k], false) +
                      insets[before % 2] / end_segment(worker, region->side[before], true);
        cut |= (depth < LEAST_DEPTH) << k;
    }
    return cut;
}

/* Chooses a region's inside rows, counts its elements and appends it. */
static mt_status add_subpatch(Worker *worker, const Region *region, Survey *survey,
                              bool whole_patch) {
    Planner *planner = worker->planner;
    mt_partition partition = planner->desc->partition;
    bool fractional = is_fractional(partition);
    /* Parts of a patch follow the vertices that their sides really got. */
    if (!whole_patch && !(fractional && planner->adaptive)) {
        partition = MT_INTEGER;
        fractional = false;
        for (int k = 0; k < region->sides; k++)
            survey->measures[k] = (float)survey->segments[k];
    }
    float inside[2];
    derive_inside(region->sides, survey->measures, partition, planner->desc->inside, inside);
    Subpatch subpatch = {.region = *region};
    for (int axis = 0; axis < 2; axis++) {
        float boosted = inside[axis] * survey->boost[region->sides == 4 ? axis : 0];
        subpatch.inside[axis] = mesh_row(clamp_factor(boosted, partition), partition);
    }
    bool bare = whole_patch && !planner->surface->cage->patch_crowded[region->patch] &&
                survey->segments[survey->longest] == 1 && subpatch.inside[0].segments == 1 &&
                subpatch.inside[1].segments == 1;
    for (int axis = 0; axis < 2 && !bare; axis++)
        if (subpatch.inside[axis].segments == 1)
            subpatch.inside[axis] =
                fractional ? mesh_row(1 + 1.0f / 16, partition) : uniform_row(2);

    if (planner->plan->quads)
        subpatch.cut_corners = find_cut_corners(worker, &subpatch);
    Shape shape = subpatch_shape(planner->plan, &subpatch);
    int32_t boundary = shape_boundary_count(&shape);
    count_triangulation(&subpatch, boundary, shape_interior_count(&shape));
    TRY(worker_spend(worker, subpatch.faces));
    if (shape.quads) {
        const Pattern *pattern;
        TRY(pattern_cached(&worker->patterns, &shape, &pattern));
        subpatch.faces = pattern->face_count;
        subpatch.corners = pattern->corner_count;
        subpatch.edges = pattern->inner_edge_count;
    }
    TRY(RESERVE(worker->layout->subpatches, 1));
    PUSH(worker->layout->subpatches) = subpatch;
    return MT_OK;
}

/* A point on a region's outline: an edge sample of one side, which may be the corner that begins
 * it. */
typedef struct {
    int side;
    int32_t sample;
    Vec2 patch_uv;
} Anchor;

static Anchor corner_anchor(const Region *region, int side) {
    side %= region->sides;
    return (Anchor){side, region->side[side].from, region->corner[side]};
}

static Anchor side_anchor(const Worker *worker, const Region *region, int side, float share) {
    side %= region->sides;
    int32_t sample = sample_at_length(worker, region->side[side], share);
    if (sample >= worker->planner->plan->cage_sample_count)
        return (Anchor){side, sample, edge_sample_at(worker, sample)->patch_uv};
    float steps = fabsf(edge_sample_at(worker, sample)->t -
                        edge_sample_at(worker, region->side[side].from)->t);
    return (Anchor){
        side, sample,
        patch_uv_on_edge(region->corner[side], region->corner[(side + 1) % region->sides], steps)};
}

static void append_side(Region *region, Vec2 corner, Side side) {
    if (side.from != side.to) {
        region->corner[region->sides] = corner;
        region->side[region->sides++] = side;
    }
}

/* The part that follows the outline from one anchor to the other, and returns along the split
 * edge. */
static Region part_between(const Region *region, Anchor from, Anchor to, Side split) {
    Region part = {.patch = region->patch};
    for (; from.side != to.side; from = corner_anchor(region, from.side + 1))
        append_side(&part, from.patch_uv, (Side){from.sample, region->side[from.side].to});
    append_side(&part, from.patch_uv, (Side){from.sample, to.sample});
    append_side(&part, to.patch_uv, split);
    return part;
}

static mt_status add_split_edge(Worker *worker, const Region *region, Anchor a, Anchor b,
                                Side *side) {
    Layout *layout = worker->layout;
    DicedEdge diced;
    TRY(dice_split_edge(worker, a.patch_uv, b.patch_uv, &diced));
    EdgeSample *edge_samples = layout->edge_samples.items + diced.first;
    for (int32_t i = 0; i <= diced.segments; i++)
        edge_samples[i].patch_uv =
            i < diced.segments ? lerp2(a.patch_uv, b.patch_uv, edge_samples[i].t) : b.patch_uv;
    spread_spacing(edge_samples, diced.segments, edge_sample_at(worker, a.sample)->spacing,
                   edge_sample_at(worker, b.sample)->spacing);
    diced.first += (int32_t)worker->planner->plan->layout.edge_samples.count;
    TRY(RESERVE(layout->split_edges, 1));
    PUSH(layout->split_edges) = (SplitEdge){diced, region->patch, a.sample, b.sample};
    *side = (Side){diced.first, diced.first + diced.segments};
    return MT_OK;
}

static mt_status split_in_two(Worker *worker, const Region *region, Anchor a, Anchor b, int depth) {
    Side split;
    TRY(add_split_edge(worker, region, a, b, &split));
    Region first = part_between(region, a, b, (Side){split.to, split.from});
    Region second = part_between(region, b, a, split);
    TRY(split_region(worker, &first, depth + 1));
    return split_region(worker, &second, depth + 1);
}

static mt_status split_in_four(Worker *worker, const Region *region, int depth) {
    Anchor middles[3];
    Region centre = {.patch = region->patch};
    for (int k = 0; k < 3; k++)
        middles[k] = side_anchor(worker, region, k, 0.5f);
    for (int k = 0; k < 3; k++) {
        Side split;
        TRY(add_split_edge(worker, region, middles[k], middles[(k + 1) % 3], &split));
        Region tip =
            part_between(region, middles[k], middles[(k + 1) % 3], (Side){split.to, split.from});
        TRY(split_region(worker, &tip, depth + 1));
        append_side(&centre, middles[k].patch_uv, split);
    }
    return split_region(worker, &centre, depth + 1);
}

static mt_status split_triangle(Worker *worker, const Region *region, const Survey *survey,
                                int depth) {
    int longest = survey->longest;
    int after = (longest + 1) % 3;
    int before = (longest + 2) % 3;
    int second = survey->segments[after] > survey->segments[before] ? after : before;
    int base = 3 - longest - second;
    if (!triangle_is_thin(survey) && survey->segments[base] >= 2)
        return split_in_four(worker, region, depth);
    float a = survey->measures[longest];
    float b = survey->measures[after];
    float c = survey->measures[before];
    /* A needle loses its tip, and leaves a quad that can be long and narrow. */
    if (survey->measures[base] < SHORT_BASE * a && survey->segments[second] >= 2)
        return split_in_two(worker, region, side_anchor(worker, region, longest, 0.5f),
                            side_anchor(worker, region, second, 0.5f), depth);
    /* A blunt one becomes two needles, along its altitude. */
    float foot = clampf((a * a + c * c - b * b) / (2 * a * a), 0.2f, 0.8f);
    return split_in_two(worker, region, side_anchor(worker, region, longest, foot),
                        corner_anchor(region, before), depth);
}

/* Whether to leave a region for the next pass. */
static bool pauses(const Worker *worker, const Region *region, int depth) {
    Pause pause = worker->planner->pause;
    int64_t outline = 0;
    for (int k = 0; pause.splits && k < region->sides; k++)
        outline += side_segments(region->side[k]);
    return pause.splits && depth >= worker->first_depth + pause.splits && outline <= pause.outline;
}

mt_status split_region(Worker *worker, const Region *region, int depth) {
    if (pauses(worker, region, depth)) {
        TRY(RESERVE(worker->layout->deferred, 1));
        PUSH(worker->layout->deferred) = (Deferred){*region, depth};
        return MT_OK;
    }
    if (region_is_unseen(worker, region))
        return MT_OK;
    Survey survey = survey_region(worker, region);
    int longest = survey.longest;
    if (depth >= DEEPEST || (survey.segments[longest] <= MAX_FACTOR && !survey.uneven))
        return add_subpatch(worker, region, &survey, depth == 0);
    if (region->sides == 3)
        return split_triangle(worker, region, &survey, depth);
    /* Where the density falls steeply, a split could only end in a corner, and would leave slivers.
     * One the other way gives the dense side a neighbour that it can be split towards. */
    const int32_t *segments = survey.segments;
    int after = (longest + 1) % 4;
    int before = (longest + 3) % 4;
    if (segments[(longest + 2) % 4] < 2 && segments[after] >= 2 && segments[before] >= 2)
        longest = after;
    Anchor start = side_anchor(worker, region, longest, 0.5f);
    float share = share_of_length(worker, region->side[longest], start.sample);
    Anchor end = segments[(longest + 2) % 4] >= 2
                     ? side_anchor(worker, region, longest + 2, 1 - share)
                     : corner_anchor(region, longest + 2);
    return split_in_two(worker, region, start, end, depth);
}
