/* Dices an edge: one Direct3D row where the density is even, or else a row on each half. Halving
 * keeps a change of view from shifting vertices far from where it matters. */
#include "plan/queue.h"

#define LANES 4
#include "base/lanes.h"

enum { MOST_PROBES = 16, DEEPEST = 18 };
/* A row must be short enough for the probes to see the relief that its vertices will. */
static const float LONGEST_MEASURED_ROW = 40;
static const float SHORTEST_HALVED_ROW = 6;
static const float TOO_COARSE = 1.25f;
static const float TOO_FINE = 0.6f;
static const float SAME_DENSITY = 1.02f;

/* The edge being diced, between two patch UVs. */
typedef struct {
    Worker *worker;
    Vec2 from, to;
    bool quad;
    float flat_length, metric_unit;
    int32_t least_segments;
    bool spared; /* it lies within spared faces, and so gets no more segments than it must */
} Walk;

/* The length that the filter's width is a share of. On a steep slope, the flat length alone would
 * let finer vertices reveal steeper detail, which would ask for finer vertices without end. */
static float filtered_length(const Walk *walk, Stretch stretch) {
    return maxf(walk->flat_length * (stretch.end - stretch.start), stretch.length / 2);
}

/* Appends one row's edge samples for a stretch. */
static mt_status add_row(Walk *walk, Stretch stretch) {
    Worker *worker = walk->worker;
    EdgeSamples *edge_samples = &worker->layout->edge_samples;
    mt_partition partition = worker->planner->desc->partition;
    Row row = mesh_row(stretch.factor, partition);
    if (row.segments < walk->least_segments)
        row = uniform_row(walk->least_segments);
    TRY(worker_spend(worker, row.segments - 1));
    TRY(RESERVE(worker->row, row.segments + 4));
    TRY(RESERVE(*edge_samples, row.segments));
    const float *points = worker->row.items;
    row_points(row, worker->row.items);
    /* A spacing of 0 does not widen the filter at the vertices that raised faces share. */
    float spacing = walk->spared ? 0 : filtered_length(walk, stretch) / row_factor(row);
    EdgeSample *previous = &edge_samples->items[edge_samples->count - 1];
    previous->spacing = stretch.start > 0 ? (previous->spacing + spacing) / 2 : spacing;
    float measure = previous->measure;
    edge_samples->count += (size_t)row.segments;
    /* spread_spacing fills in the negative spacings. */
    for (int32_t i = 1; i <= row.segments; i++)
        previous[i] = new_edge_sample(lerpf(stretch.start, stretch.end, points[i]),
                                      measure + points[i] * maxf(stretch.factor, 1), -1);
    previous[row.segments].spacing = spacing;
    return MT_OK;
}

/* Whether vertices must glide as the view moves, rather than jump. */
static bool moves_smoothly(const mt_plan_desc *desc) {
    return (desc->mode == MT_SCREEN || desc->mode == MT_DISTANCE) && is_fractional(desc->partition);
}

/* How many probes a stretch gets, by the factor that is expected of it. It is a multiple of 4. */
static int probe_count(const Planner *planner, float expected) {
    return expected > 7 || moves_smoothly(planner->desc) ? MOST_PROBES : expected > 2 ? 8 : 4;
}

/* Spreads `count` probes over a stretch, as the samples from `first` on. Returns their spacing. */
INLINE float place_probes(const Walk *walk, Stretch stretch, size_t first, int count) {
    const Samples *samples = &walk->worker->samples;
    float spans = (float)(count - 1);
    float spacing = filtered_length(walk, stretch) / clampf(stretch.factor, 1, spans);
    for (int i = 0; i < count; i += LANES, first += LANES) {
        Floats t = mix(splat(stretch.start), splat(stretch.end),
                       ((float)i + (Floats){0, 1, 2, 3}) / spans);
        store(samples->u + first, mix(splat(walk->from.u), splat(walk->to.u), t));
        store(samples->v + first, mix(splat(walk->from.v), splat(walk->to.v), t));
        store(samples->spacing + first, splat(spacing));
    }
    return spacing;
}

/* Replaces the stretch's expected factor and length by those of its probes. */
INLINE void read_probes(const Planner *planner, const Probes *probes, int count, float unit,
                        Stretch *stretch) {
    float spans = (float)(count - 1);
    float factors[MOST_PROBES], lengths[MOST_PROBES];
    float sum = 0, total = 0, most = 0, least = INFINITY;
    span_factors(planner, probes, 0, 1, count - 1, factors, lengths);
    for (int i = 0; i < count - 1; i++) {
        sum += factors[i];
        total += lengths[i];
        most = maxf(most, factors[i]);
        least = minf(least, factors[i]);
    }
    stretch->factor = sum;
    stretch->length = total / unit;
    stretch->uneven = sum > LONGEST_MEASURED_ROW ||
                      (sum > SHORTEST_HALVED_ROW &&
                       (most * spans > TOO_COARSE * sum || least * spans < TOO_FINE * sum));
    if (planner->desc->mode == MT_DISTANCE) {
        Probe ends[2] = {probe_at(probes, 0), probe_at(probes, (size_t)count - 1)};
        stretch->uneven |= may_hide_peak(planner, probes->quad, ends, 2, 1.5f);
    }
}

static Stretch measured(const Walk *walk, Stretch stretch) {
    int count = probe_count(walk->worker->planner, stretch.factor);
    Probes probes = probe_surface(walk->worker, count, place_probes(walk, stretch, 0, count));
    probes.quad = walk->quad;
    read_probes(walk->worker->planner, &probes, count, walk->metric_unit, &stretch);
    return stretch;
}

/* Halves a measured stretch until one row suits each part. `pending` is the last part, which is
 * held back in case the next can share its row. */
static mt_status halve(Walk *walk, Stretch stretch, int depth, Stretch *pending) {
    if (stretch.uneven && depth < DEEPEST) {
        float middle = (stretch.start + stretch.end) / 2;
        Stretch first = {stretch.start, middle, stretch.factor / 2, stretch.length / 2, false};
        Stretch second = {middle, stretch.end, first.factor, first.length, false};
        TRY(halve(walk, measured(walk, first), depth + 1, pending));
        return halve(walk, measured(walk, second), depth + 1, pending);
    }
    stretch.factor = maxf(stretch.factor, depth > 0);
    if (pending->end > 0) {
        float ratio = stretch.factor * (pending->end - pending->start) /
                      (pending->factor * (stretch.end - stretch.start));
        if (!moves_smoothly(walk->worker->planner->desc) && ratio < SAME_DENSITY &&
            ratio * SAME_DENSITY > 1)
            stretch = (Stretch){pending->start, stretch.end, pending->factor + stretch.factor,
                                pending->length + stretch.length, false};
        else
            TRY(add_row(walk, *pending));
    }
    *pending = stretch;
    return MT_OK;
}

static Stretch whole_edge(float factor) {
    return (Stretch){.end = 1, .factor = factor};
}

/* Dices an edge, given all of it as a stretch. */
static mt_status dice_whole(Walk *walk, Stretch whole, DicedEdge *diced) {
    EdgeSamples *edge_samples = &walk->worker->layout->edge_samples;
    TRY(RESERVE(*edge_samples, 1));
    diced->first = (int32_t)edge_samples->count;
    PUSH(*edge_samples) = new_edge_sample(0, 0, 0);
    Stretch last = whole.uneven ? (Stretch){0} : whole;
    TRY(whole.uneven ? halve(walk, whole, 0, &last) : MT_OK);
    TRY(add_row(walk, last));
    diced->segments = (int32_t)edge_samples->count - diced->first - 1;
    return MT_OK;
}

/* Dices an edge on its own, and measures it first if the mode asks for that. */
static mt_status dice(Walk *walk, float chord_factor, DicedEdge *diced) {
    Stretch whole = whole_edge(walk->spared ? 1 : chord_factor);
    bool measures = walk->worker->planner->adaptive && !walk->spared;
    return dice_whole(walk, measures ? measured(walk, whole) : whole, diced);
}

/* Dices an open edge so that a neighbouring tile, which runs along it the other way and has other
 * edges at its ends, gets the same vertices and filter widths. */
static mt_status dice_border(Walk *walk, Vec3 direction, float chord_factor, DicedEdge *diced) {
    /* No usual edge is square to this. */
    bool backward = dot(direction, (Vec3){1, 0.618f, 0.271f}) < 0;
    if (backward) {
        walk->from = (Vec2){1, 0};
        walk->to = (Vec2){0, 0};
    }
    TRY(dice(walk, chord_factor, diced));
    EdgeSample *samples = walk->worker->layout->edge_samples.items + diced->first;
    EdgeSample *last = samples + diced->segments;
    spread_spacing(samples, diced->segments, samples->spacing, last->spacing);
    /* Tiles also agree at their corners if the spacing there does not depend on the relief. */
    if (walk->worker->planner->desc->mode == MT_EDGE_LENGTH)
        samples->spacing = last->spacing = walk->flat_length / maxf(chord_factor, 1);
    if (backward)
        reverse_edge(samples, diced->segments);
    return MT_OK;
}

/* Measures a cage edge and the next few. Those of one patch follow one another, and share its
 * coefficients. */
static __attribute__((noinline)) void measure_ahead(Worker *worker, int32_t first) {
    const Planner *planner = worker->planner;
    const mt_cage *cage = planner->surface->cage;
    Ahead *ahead = &worker->ahead;
    Probes probes[MOST_AHEAD];
    ProbeQueue queue;
    clear_queue(&queue);
    int count = mini(worker->run_end - first, MOST_AHEAD);
    int queued = 0;
    for (int i = 0; i < count; i += LANES) {
        Chords chords = measure_chords(planner, first + i, mini(count - i, LANES));
        EACH_LANE {
            ahead->edges[i + lane].flat_length = chords.lengths[lane];
            ahead->edges[i + lane].metric_unit = chords.metric_units[lane];
            ahead->edges[i + lane].whole = whole_edge(chords.factors[lane]);
        }
    }
    for (; queued < count && has_room(&queue, MOST_PROBES); queued++) {
        int32_t half_edge = cage->first_of_edge[first + queued];
        int sides = patch_sides(cage, half_edge / 4);
        Stretch whole = ahead->edges[queued].whole;
        int points = probe_count(planner, whole.factor);
        Walk walk = {worker, domain_corner(half_edge % 4, sides),
                     domain_corner(next_half_edge(cage, half_edge) % 4, sides),
                     .flat_length = ahead->edges[queued].flat_length};
        probes[queued] = queue_probes(worker, &queue, half_edge / 4, points);
        place_probes(&walk, whole, probes[queued].first, points);
    }
    evaluate_queue(worker, &queue);
    for (int i = 0; i < queued; i++) {
        Stretch *whole = &ahead->edges[i].whole;
        read_probes(planner, &probes[i], probe_count(planner, whole->factor),
                    ahead->edges[i].metric_unit, whole);
    }
    ahead->first = first;
    ahead->end = first + queued;
}

mt_status dice_cage_edge(Worker *worker, int32_t edge, DicedEdge *diced) {
    const Planner *planner = worker->planner;
    const mt_cage *cage = planner->surface->cage;
    int32_t half_edge = cage->first_of_edge[edge];
    bool spared =
        planner->surface->desc.spared_faces && find_side(planner->surface, edge, false) < 0;
    bool measures = planner->adaptive && !spared;
    Walk walk = {worker, {0, 0}, {1, 0}, true, .least_segments = 1, .spared = spared};
    if (measures && !edge_is_open(cage, edge)) {
        const Ahead *ahead = &worker->ahead;
        if (edge >= ahead->end)
            measure_ahead(worker, edge);
        Stretch whole = ahead->edges[edge - ahead->first].whole;
        walk.flat_length = ahead->edges[edge - ahead->first].flat_length;
        walk.metric_unit = ahead->edges[edge - ahead->first].metric_unit;
        return dice_whole(&walk, whole, diced);
    }
    Chords chord = measure_chords(planner, edge, 1);
    walk.flat_length = chord.lengths[0];
    walk.metric_unit = chord.metric_units[0];
    if (measures)
        return dice_border(&walk, half_edge_direction(cage, half_edge), chord.factors[0], diced);
    return dice(&walk, chord.factors[0], diced);
}

mt_status dice_split_edge(Worker *worker, Vec2 from, Vec2 to, DicedEdge *diced) {
    const Planner *planner = worker->planner;
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    float flat_length = flat_distance(coefficients, from, to);
    /* A split edge of one segment could repeat an edge of a neighbour. */
    Walk walk = {worker,      from,
                 to,          coefficients->quad != 0,
                 flat_length, metric_unit(planner, flat_chord(coefficients, from, to)),
                 2,           is_spared(planner->surface, worker->half_edge / 4)};
    worker->samples.u[0] = from.u;
    worker->samples.v[0] = from.v;
    worker->samples.u[1] = to.u;
    worker->samples.v[1] = to.v;
    Probes ends = probe_surface(worker, 2, flat_length);
    float factors[LANES];
    span_factors(planner, &ends, 0, 1, 1, factors, NULL);
    float factor = factors[0];
    if (planner->adaptive || walk.spared)
        return dice(&walk, factor, diced);

    /* With one factor all over, a split edge continues the grid that the cage's edges began. */
    mt_partition partition = planner->desc->partition;
    EdgeSamples *edge_samples = &worker->layout->edge_samples;
    float whole = fixed_factor(planner);
    int32_t segments =
        maxi((int32_t)(factor / whole * (float)mesh_row(whole, partition).segments + 0.5f), 2);
    TRY(worker_spend(worker, segments - 1));
    TRY(RESERVE(*edge_samples, segments + 1));
    *diced = (DicedEdge){(int32_t)edge_samples->count, segments};
    for (int32_t i = 0; i <= segments; i++)
        PUSH(*edge_samples) = new_edge_sample((float)i / (float)segments, (float)i, -1);
    return MT_OK;
}
