/* Dices an edge: one Direct3D row where the density is even, or else a row on each half. Halving
 * keeps a change of view from shifting vertices far from where it matters. */
#include "plan/screen.h"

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
    float flat_length;
    int32_t least_segments;
    bool spared; /* it lies within spared faces, and so gets no more segments than it must */
} Walk;

/* A part of that edge, from `start` to `end` of 0 to 1, and the factor that it asks for. */
typedef struct {
    float start, end, factor;
    float length; /* on the displaced surface, once measured */
} Stretch;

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
    TRY(RESERVE(worker->row, row.segments + 1));
    TRY(RESERVE(*edge_samples, row.segments));
    if (memcmp(&row, &worker->last_row, sizeof row))
        row_points(worker->last_row = row, worker->row.items);
    /* A spacing of 0 does not widen the filter at the vertices that raised faces share. */
    float spacing = walk->spared ? 0 : filtered_length(walk, stretch) / row_factor(row);
    EdgeSample *previous = &edge_samples->items[edge_samples->count - 1];
    previous->spacing = stretch.start > 0 ? (previous->spacing + spacing) / 2 : spacing;
    for (int32_t i = 1; i <= row.segments; i++) {
        float x = worker->row.items[i];
        /* spread_spacing fills in the negative ones. */
        PUSH(*edge_samples) = new_edge_sample(lerpf(stretch.start, stretch.end, x),
                                              previous->measure + x * maxf(stretch.factor, 1),
                                              i == row.segments ? spacing : -1);
    }
    return MT_OK;
}

/* Whether vertices must glide as the view moves, rather than jump. */
static bool moves_smoothly(const mt_plan_desc *desc) {
    return (desc->mode == MT_SCREEN || desc->mode == MT_DISTANCE) && is_fractional(desc->partition);
}

/* Replaces the stretch's expected factor and length, and says whether one row would be too uneven
 * for it. */
static bool measure(Walk *walk, Stretch *stretch) {
    Worker *worker = walk->worker;
    float expected = stretch->factor;
    const Planner *planner = worker->planner;
    int count = expected > 7 || moves_smoothly(planner->desc) ? MOST_PROBES : expected > 2 ? 8 : 4;
    float spans = (float)(count - 1);
    float most = 0;
    float least = INFINITY;
    Probe probes[MOST_PROBES];
    for (int i = 0; i < count; i++) {
        Vec2 patch_uv =
            lerp2(walk->from, walk->to, lerpf(stretch->start, stretch->end, (float)i / spans));
        worker->samples.u[i] = patch_uv.u;
        worker->samples.v[i] = patch_uv.v;
    }
    probe_surface(worker, count, filtered_length(walk, *stretch) / clampf(expected, 1, spans),
                  probes);
    Span between[MOST_PROBES - 1];
    float factors[MOST_PROBES - 1];
    for (int i = 1; i < count; i++)
        between[i - 1] = (Span){&probes[i - 1], &probes[i]};
    span_factors(planner, walk->quad, between, count - 1, factors);
    stretch->factor = stretch->length = 0;
    Vec3 chord = flat_chord(worker_coefficients(worker), walk->from, walk->to);
    for (int i = 1; i < count; i++) {
        float factor = factors[i - 1];
        stretch->length +=
            sloped_length(planner, chord, sub(probes[i].position, probes[i - 1].position));
        stretch->factor += factor;
        most = maxf(most, factor);
        least = minf(least, factor);
    }
    if (may_hide_peak(planner, walk->quad, (Probe[]){probes[0], probes[count - 1]}, 2, 1.5f))
        return true;
    return stretch->factor > LONGEST_MEASURED_ROW ||
           (stretch->factor > SHORTEST_HALVED_ROW && (most * spans > TOO_COARSE * stretch->factor ||
                                                      least * spans < TOO_FINE * stretch->factor));
}

/* Halves a stretch until one row suits each part. `pending` is the last part, which is held back in
 * case the next can share its row. */
static mt_status halve(Walk *walk, Stretch stretch, int depth, Stretch *pending) {
    if (measure(walk, &stretch) && depth < DEEPEST) {
        float middle = (stretch.start + stretch.end) / 2;
        TRY(halve(walk, (Stretch){stretch.start, middle, stretch.factor / 2, stretch.length / 2},
                  depth + 1, pending));
        return halve(walk, (Stretch){middle, stretch.end, stretch.factor / 2, stretch.length / 2},
                     depth + 1, pending);
    }
    stretch.factor = maxf(stretch.factor, depth > 0);
    if (pending->end > 0) {
        float ratio = stretch.factor * (pending->end - pending->start) /
                      (pending->factor * (stretch.end - stretch.start));
        if (!moves_smoothly(walk->worker->planner->desc) && ratio < SAME_DENSITY &&
            ratio * SAME_DENSITY > 1)
            stretch = (Stretch){pending->start, stretch.end, pending->factor + stretch.factor,
                                pending->length + stretch.length};
        else
            TRY(add_row(walk, *pending));
    }
    *pending = stretch;
    return MT_OK;
}

static mt_status dice(Walk *walk, float chord_factor, DicedEdge *diced) {
    EdgeSamples *edge_samples = &walk->worker->layout->edge_samples;
    Stretch last = {0, 1, walk->spared ? 1 : chord_factor, 0};
    TRY(RESERVE(*edge_samples, 1));
    diced->first = (int32_t)edge_samples->count;
    PUSH(*edge_samples) = new_edge_sample(0, 0, 0);
    if (walk->worker->planner->adaptive && !walk->spared) {
        last = (Stretch){0};
        TRY(halve(walk, (Stretch){0, 1, chord_factor, 0}, 0, &last));
    }
    TRY(add_row(walk, last));
    diced->segments = (int32_t)edge_samples->count - diced->first - 1;
    return MT_OK;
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

mt_status dice_cage_edge(Worker *worker, int32_t edge, DicedEdge *diced) {
    const Planner *planner = worker->planner;
    const mt_cage *cage = planner->surface->cage;
    int32_t half_edge = cage->first_of_edge[edge];

    int32_t start = cage->half_edge_vertices[half_edge];
    int32_t end = cage->half_edge_vertices[next_half_edge(cage, half_edge)];
    float factor = fixed_factor(planner);
    if (planner->desc->mode != MT_FIXED || planner->desc->density) {
        Probe a = probe_cage_vertex(planner, start, (Vec2){0, 0});
        Probe b = probe_cage_vertex(planner, end, (Vec2){1, 0});
        factor = span_factor(planner, true, &a, &b);
    }
    /* Filter widths come from the reference pose. */
    bool spared = find_side(planner->surface, edge, false) < 0;
    Walk walk = {worker, {0, 0}, {1, 0}, true, edge_length(cage, edge), 1, spared};
    if (planner->adaptive && !spared && edge_is_open(cage, edge))
        return dice_border(&walk, half_edge_direction(cage, half_edge), factor, diced);
    return dice(&walk, factor, diced);
}

mt_status dice_split_edge(Worker *worker, Vec2 from, Vec2 to, DicedEdge *diced) {
    const Planner *planner = worker->planner;
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    float flat_length = flat_distance(coefficients, from, to);
    /* A split edge of one segment could repeat an edge of a neighbour. */
    Walk walk = {worker,
                 from,
                 to,
                 coefficients->quad != 0,
                 flat_length,
                 2,
                 is_spared(planner->surface, worker->half_edge / 4)};
    Probe ends[2];
    worker->samples.u[0] = from.u;
    worker->samples.v[0] = from.v;
    worker->samples.u[1] = to.u;
    worker->samples.v[1] = to.v;
    probe_surface(worker, 2, flat_length, ends);
    float factor = span_factor(planner, walk.quad, &ends[0], &ends[1]);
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
