/* Splits a patch until one pattern suits each part: no side is too long, the density is even, and
 * there are no slivers. */
#include "plan/planner.h"

enum { DEEPEST = 48 };
static const float SHORT_BASE = 0.4f;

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
static inline mt_status add_subpatch(Worker *worker, const Region *region, RegionSurvey *survey,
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

static mt_status split_triangle(Worker *worker, const Region *region, const RegionSurvey *survey,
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
    RegionSurvey survey = survey_region(worker, region, depth == 0);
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
