/* Finds whether one pattern suits a region, and how fine its inside must be. */
#include "plan/queue.h"

enum { MOST_CELLS = 11, SMALLEST_SPLIT = 8 };
static const float LARGEST_DRIFT = 1.3f;
static const float TOO_COARSE = 1.3f;
static const float TOO_FINE = 0.4f;
static const float INSIDE_ALLOWANCE = 1.01f;
static const float THIN_TRIANGLE = 0.3f;

int32_t sample_at_length(const Worker *worker, Side side, float share) {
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

/* The factors of spans that run along one side's direction, as if each crossed the whole region. */
typedef struct {
    float sum, count, most, least;
} Tally;

static const Tally NO_SPANS = {.least = INFINITY};

static void tally_span(Tally *tally, float factor) {
    tally->sum += factor;
    tally->count++;
    tally->most = maxf(tally->most, factor);
    tally->least = minf(tally->least, factor);
}

/* The factor that the sides give the inside, along a quad's axis or a triangle's side. */
static float expected_factor(const RegionSurvey *survey, int sides, int axis) {
    const float *measures = survey->measures;
    return maxf(sides == 4 ? (measures[axis] + measures[axis + 2]) / 2 : measures[axis], 1);
}

/* Compares the spans along a quad's two axes, or a triangle's three sides, with the sides. */
static inline __attribute__((always_inline)) void judge_inside(int sides, const Tally *tallies,
                                                               RegionSurvey *survey) {
    float sums[2] = {0};
    float expectations[2] = {0};
    for (int axis = 0; axis < (sides == 4 ? 2 : 3); axis++) {
        float expected = expected_factor(survey, sides, axis);
        Tally tally = tallies[axis];
        sums[sides == 4 ? axis : 0] += tally.sum;
        expectations[sides == 4 ? axis : 0] += tally.count * expected;
        survey->uneven |= (tally.most > TOO_COARSE * expected + 1) |
                          ((tally.least < TOO_FINE * expected) & (expected >= SMALLEST_SPLIT));
        survey->finest = maxf(survey->finest, tally.most);
    }
    for (int axis = 0; axis < sides - 2; axis++)
        survey->boost[axis] = maxf(sums[axis] / expectations[axis] / INSIDE_ALLOWANCE, 1);
}

/* Tallies the spans of a lattice of probes that run along one side's direction. */
static Tally tally_lattice(const Planner *planner, const Probes *probes, int sides, int cells,
                           int axis) {
    int pitch = cells + 1;
    bool slanted = sides == 3 && axis == 1;
    bool upward = axis && !slanted;
    Tally tally = NO_SPANS;
    for (int j = 0; j < (axis ? cells : pitch); j++) {
        float factors[MOST_CELLS + 1];
        int count = sides == 3 ? cells - j : cells + upward;
        span_factors(planner, probes, j * pitch + slanted, axis ? cells + upward : 1, count,
                     factors, NULL);
        for (int i = 0; i < count; i++)
            tally_span(&tally, (float)cells * factors[i]);
    }
    return tally;
}

/* Compares the density on a lattice inside the region with that of its sides. */
static __attribute__((noinline)) void survey_inside(Worker *worker, const Region *region,
                                                    RegionSurvey *survey) {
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
    /* A first look finds the target length. As in dicing, detail below half of it is ignored. */
    Vec2 from = region->corner[survey->longest];
    Vec2 to = region->corner[(survey->longest + 1) % sides];
    float side_length = flat_distance(coefficients, from, to);
    Probes probes = probe_surface(worker, 2, side_length);
    float factors[4], lengths[4];
    span_factors(worker->planner, &probes, 0, 1, 1, factors, lengths);
    float target =
        lengths[0] / metric_unit(worker->planner, flat_chord(coefficients, from, to)) / factors[0];
    float widest = maxf(minf(target, side_length), side_length / (float)cells);
    probe_surface(worker, count, maxf(spacing / (float)sides, widest / 2));

    Probe corners[4] = {probe_at(&probes, 0), probe_at(&probes, (size_t)cells),
                        probe_at(&probes, (size_t)(count - 1)),
                        probe_at(&probes, (size_t)(count - pitch))};
    if (may_hide_peak(worker->planner, probes.quad, corners, 4, 0.71f)) {
        survey->uneven = true;
        survey->finest = MAX_FACTOR;
    }
    Tally tallies[3];
    for (int axis = 0; axis < (sides == 4 ? 2 : 3); axis++)
        tallies[axis] = tally_lattice(worker->planner, &probes, sides, cells, axis);
    judge_inside(sides, tallies, survey);
}

/* Whether a whole patch with this many segments on its longest side needs a lattice of only two
 * cells. Its sides are measured already, which leaves the spans between their middles. */
static bool is_small(const Planner *planner, int32_t size) {
    return size >= 2 && size < SMALLEST_SPLIT && planner->desc->mode != MT_DISTANCE;
}

/* The probes for those spans. A triangle's run along its sides 0, 1 and 2. A quad's meet in its
 * centre, and run along u, v, u and v. */
typedef struct {
    float u[8], v[8];
    int count, step;
} Middles;

static const Middles MIDDLES[2] = {
    {{0.5f, 0, 0.5f, 0.5f}, {0.5f, 0.5f, 0, 0.5f}, 4, 1},
    {{0, 0.5f, 0.5f, 0.5f, 1, 0.5f}, {0.5f, 0, 0.5f, 0.5f, 0.5f, 1}, 6, 2}};

/* The spacing at which to probe a patch between its middles, or -1 if it is not small. */
static float small_patch_spacing(const Planner *planner, int32_t patch, int sides) {
    const mt_plan *plan = planner->plan;
    int32_t size = 0;
    float sum = 0;
    float widest = 0;
    for (int k = 0; k < sides; k++) {
        DicedEdge diced = plan->diced_edges[planner->surface->cage->half_edge_edges[4 * patch + k]];
        float spacing = plan->layout.edge_samples.items[diced.first + diced.segments / 2].spacing;
        size = maxi(size, diced.segments);
        sum += spacing;
        widest = maxf(widest, spacing);
    }
    return is_small(planner, size) ? maxf(sum / (float)sides, widest / 2) : -1;
}

/* Measures the spans between the middles of a small patch, and of those among the next few. */
static __attribute__((noinline)) void probe_ahead(Worker *worker, int32_t first) {
    const Planner *planner = worker->planner;
    const Samples *samples = &worker->samples;
    Probes probes[BUNDLE_PATCHES];
    int32_t patches[BUNDLE_PATCHES];
    ProbeQueue queue;
    clear_queue(&queue);
    int32_t patch = first;
    for (; patch < mini(worker->run_end, first + MOST_AHEAD) && has_room(&queue, 8); patch++) {
        int sides = patch_sides(planner->surface->cage, patch);
        float spacing = small_patch_spacing(planner, patch, sides);
        if (spacing < 0)
            continue;
        const Middles *middles = &MIDDLES[sides - 3];
        int i = queue.count;
        patches[i] = patch;
        probes[i] = queue_probes(worker, &queue, patch, middles->count);
        memcpy(samples->u + probes[i].first, middles->u, sizeof middles->u);
        memcpy(samples->v + probes[i].first, middles->v, sizeof middles->v);
        for (size_t k = 0; k < 8; k++)
            samples->spacing[probes[i].first + k] = spacing;
    }
    evaluate_queue(worker, &queue);
    for (int i = 0; i < queue.count; i++)
        span_factors(planner, &probes[i], 0, MIDDLES[probes[i].quad].step, 3 + probes[i].quad,
                     worker->ahead.middles[patches[i] - first], NULL);
    /* The next bundle's edge samples are seldom in the cache. */
    for (int32_t half_edge = 4 * patch;
         half_edge < 4 * mini(worker->run_end, patch + BUNDLE_PATCHES); half_edge++) {
        DicedEdge diced =
            planner->plan->diced_edges[maxi(planner->surface->cage->half_edge_edges[half_edge], 0)];
        __builtin_prefetch(&planner->plan->layout.edge_samples.items[diced.first]);
        __builtin_prefetch(&planner->plan->layout.edge_samples.items[diced.first + diced.segments]);
    }
    worker->ahead.first = first;
    worker->ahead.end = patch;
}

/* survey_inside for a small patch. Each side stands for two spans of the lattice. */
static inline __attribute__((always_inline)) void survey_middles(Worker *worker, int32_t patch,
                                                                 int sides, RegionSurvey *survey) {
    if (patch >= worker->ahead.end)
        probe_ahead(worker, patch);
    const float *middles = worker->ahead.middles[patch - worker->ahead.first];
    Tally tallies[3] = {NO_SPANS, NO_SPANS, NO_SPANS};
    for (int k = 0; k < sides; k++) {
        Tally *tally = &tallies[sides == 4 ? k % 2 : k];
        tally->sum += 2 * survey->measures[k];
        tally->count += 2;
        tally_span(tally, 2 * middles[k]);
    }
    judge_inside(sides, tallies, survey);
}

bool triangle_is_thin(const RegionSurvey *survey) {
    float a = survey->measures[0];
    float b = survey->measures[1];
    float c = survey->measures[2];
    float longest = maxf(maxf(a, b), c);
    float limit = 2 * THIN_TRIANGLE * longest * longest;
    return (a + b + c) * (b + c - a) * (a + c - b) * (a + b - c) < limit * limit;
}

RegionSurvey survey_region(Worker *worker, const Region *region, bool whole_patch) {
    RegionSurvey survey = {.boost = {1, 1}};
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
    for (int k = 0; k < region->sides && size >= SMALLEST_SPLIT; k++)
        survey.uneven =
            survey.uneven || side_is_uneven(worker, region->side[k], survey.measures[k]);
    /* With the number of sides as a constant, the compiler unrolls the loops. */
    if (whole_patch && is_small(worker->planner, size) && region->sides == 4)
        survey_middles(worker, region->patch, 4, &survey);
    else if (whole_patch && is_small(worker->planner, size))
        survey_middles(worker, region->patch, 3, &survey);
    else if (!survey.uneven || size < SMALLEST_SPLIT)
        survey_inside(worker, region, &survey);
    survey.uneven &= size >= SMALLEST_SPLIT || survey.finest >= 1.5f * SMALLEST_SPLIT;
    return survey;
}
