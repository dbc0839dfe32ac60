/* What the parts of planning share. Each section below uses only those before it. */
#pragma once

#include "plan/plan.h"

/* The largest factor. Float coordinates cannot tell finer vertices apart within one patch. */
static const float FINEST_FACTOR = MT_MAX_SEGMENTS;

/* When splitting defers a region to the next pass: once it is `splits` deeper and has at most
 * `outline` segments around it. With no `splits`, it never does. */
typedef struct {
    int splits;
    int32_t outline;
} Pause;

typedef struct Worker Worker;
typedef struct Frustum Frustum;

/* A part of an edge, from `start` to `end` of 0 to 1, and the factor that it asks for. */
typedef struct {
    float start, end, factor;
    float length; /* on the displaced surface, once measured */
    bool uneven;  /* once measured: one row would not suit it */
} Stretch;

/* What has been probed of the next few edges or patches of a run, as one bundle. */
enum { MOST_AHEAD = 32 };
typedef struct {
    int32_t first, end;
    union {
        struct {
            float flat_length, metric_unit;
            Stretch whole;
        } edges[MOST_AHEAD];
        float middles[MOST_AHEAD][4]; /* see survey.c */
    };
} Ahead;

/* How a mode plans one edge of the cage, and one region of a patch that is `depth` splits deep.
 * Both append to the worker's layout. */
typedef struct {
    mt_status (*dice_edge)(Worker *worker, int32_t edge, DicedEdge *diced);
    mt_status (*cover_region)(Worker *worker, const Region *region, int depth);
} Method;

/* One attempt at a plan, at one scale of density. */
typedef struct {
    mt_plan *plan;
    const mt_surface *surface;
    const mt_plan_desc *desc;
    mt_job *job;
    Kernels kernels;
    const Frustum *frustums; /* of the views */
    /* What turns a way in the object into one whose length has the slopes of the world. An object
     * that is scaled unevenly has other slopes in its own space. */
    float metric[12];
    float scale;
    Method method;
    Pause pause;
    bool adaptive;             /* factors are measured along the surface, and vary within a patch */
    int64_t *spent, allowance; /* an attempt that runs far over the budget is abandoned */
    int32_t busy_patches;      /* that Error mode is refining, and that share the threads */
    const Revision *revision;  /* optional, for Error mode */
} Planner;

/* One thread's part of an attempt. Its edge samples are numbered after those that the plan has
 * already. */
struct Worker {
    Planner *planner;
    Layout *layout;
    Samples samples, other_side;
    PatternCache patterns;
    int first_depth;    /* of the part that it is splitting */
    int64_t unreported; /* triangles that `spend` has not been told of */
    LIST(float) row;    /* scratch, for the points of a row */
    PatchCoefficients coefficients;
    int32_t half_edge;     /* the one that worker_enter was given */
    bool has_coefficients; /* most patches of a dense cage never need theirs */
    Bilinear density;
    int32_t run_end; /* the end of the run of edges or patches that it has taken */
    Ahead ahead;
};

static inline bool is_fractional(mt_partition partition) {
    return partition == MT_FRACTIONAL_ODD || partition == MT_FRACTIONAL_EVEN;
}

/* Fixed mode's factor, at this attempt's scale. */
static inline float fixed_factor(const Planner *planner) {
    return minf(planner->desc->factor * planner->scale, FINEST_FACTOR);
}

/* The way between two points of a patch, without smoothing or displacement. */
static inline Vec3 flat_chord(const PatchCoefficients *coefficients, Vec2 from, Vec2 to) {
    return sub(bilinear3_at(&coefficients->flat, to.u, to.v),
               bilinear3_at(&coefficients->flat, from.u, from.v));
}

static inline float flat_distance(const PatchCoefficients *coefficients, Vec2 from, Vec2 to) {
    return length(flat_chord(coefficients, from, to));
}

/* What divides a length in the metric, to give it in the units of the flat chord below it. */
static inline float metric_unit(const Planner *planner, Vec3 chord) {
    float unit = length(transform_direction(planner->metric, chord)) / length(chord);
    return unit > 0 ? unit : maxf(largest_scale(planner->metric), 1e-30f);
}

static inline bool deletes_unseen(const mt_plan_desc *desc) {
    return desc->mode == MT_SCREEN && desc->outside == MT_DELETE;
}

/* Counts triangles against the allowance. It fails if that is used up, or if the job is
 * cancelled. */
static inline mt_status spend(Planner *planner, int64_t triangles) {
    return __atomic_add_fetch(planner->spent, triangles, __ATOMIC_RELAXED) > planner->allowance
               ? MT_OVER_BUDGET
               : check_cancel(planner->job);
}

/* Calls `spend` for many triangles at once. Threads that reported every few would wait on one
 * another. */
static inline mt_status worker_spend(Worker *worker, int64_t triangles) {
    enum { WORTH_REPORTING = 16384 };
    if ((worker->unreported += triangles) < WORTH_REPORTING)
        return MT_OK;
    triangles = worker->unreported;
    worker->unreported = 0;
    return spend(worker->planner, triangles);
}

/* An edge sample of the plan, or one that this worker has appended since. */
static inline const EdgeSample *edge_sample_at(const Worker *worker, int32_t index) {
    const EdgeSamples *shared = &worker->planner->plan->layout.edge_samples;
    return (size_t)index < shared->count
               ? &shared->items[index]
               : &worker->layout->edge_samples.items[(size_t)index - shared->count];
}

/* ---- worker.c ---- */

/* A point of the displaced surface, at which the density is measured. */
typedef struct {
    Vec2 patch_uv;
    Vec3 position, direction;
    float density; /* the Density weight there */
} Probe;

/* Makes this half-edge's patch the current one, with the half-edge along v = 0. */
void worker_enter(Worker *worker, int32_t half_edge);
/* The current patch's coefficients, which are gathered on first use. */
const PatchCoefficients *worker_coefficients(Worker *worker);
/* Evaluated points of one patch, from `first` on in the samples. */
typedef struct {
    const Samples *samples;
    size_t first;
    bool quad;
    Bilinear density;
} Probes;

/* Evaluates the current patch at the first `count` (u, v) of the worker's samples. */
Probes probe_surface(Worker *worker, int count, float spacing);

static inline Probe probe_at(const Probes *probes, size_t i) {
    const Samples *samples = probes->samples;
    i += probes->first;
    return (Probe){{samples->u[i], samples->v[i]},
                   sample_position(samples, i),
                   sample3(samples->direction, i),
                   bilinear_at(probes->density, samples->u[i], samples->v[i])};
}

/* The Density weight at a vertex of the cage. */
static inline float vertex_density(const Planner *planner, int32_t vertex) {
    return planner->desc->density ? maxf(planner->desc->density[vertex], 0) : 1;
}

/* The Density weights over a half-edge's patch. */
static inline Bilinear patch_density(const Planner *planner, int32_t half_edge) {
    if (!planner->desc->density)
        return (Bilinear){.origin = 1};
    const mt_cage *cage = planner->surface->cage;
    int sides = patch_sides(cage, half_edge / 4);
    float densities[4] = {0};
    for (int k = 0; k < sides; k++, half_edge = next_half_edge(cage, half_edge))
        densities[k] = vertex_density(planner, cage->half_edge_vertices[half_edge]);
    return bilinear(densities, sides);
}

/* A probe at a vertex of the cage, without displacement. */
static inline Probe probe_cage_vertex(const Planner *planner, int32_t vertex, Vec2 patch_uv) {
    return (Probe){patch_uv, load3(planner->surface->desc.positions, (size_t)vertex),
                   planner->surface->directions[vertex], vertex_density(planner, vertex)};
}

void worker_free(Worker *worker);

/* ---- spacing.c ---- */

/* Gives the ends of a diced edge these spacings, and interpolates those that are negative. */
void spread_spacing(EdgeSample *edge_samples, int32_t segments, float first, float last);
/* Makes an edge's samples run from its other end. */
void reverse_edge(EdgeSample *edge_samples, int32_t segments);
/* Dices a cage edge into equal segments. Its filter is as wide as for `factor` segments. */
mt_status add_even_edge(Planner *planner, int32_t edge, int32_t segments, float factor);
/* Settles the spacings, once all the cage's edges are diced. */
mt_status finish_edges(Planner *planner);

/* ---- density.c ---- */

/* How many segments the mode asks for between two probes. */
float span_factor(const Planner *planner, bool quad, const Probe *a, const Probe *b);
/* span_factor from each of `count` probes, the first of which is `from`, to the one `step` later.
 * The optional `lengths` takes their distances in the metric. Both arrays have room for a multiple
 * of 4. */
void span_factors(const Planner *planner, const Probes *probes, int from, int step, int count,
                  float *factors, float *lengths);
/* Four edges of the cage, without displacement. */
typedef struct {
    float factors[4], metric_units[4];
    float lengths[4]; /* in the reference pose, from which filter widths come */
} Chords;
/* Measures `count` edges from `first` on, up to four. */
Chords measure_chords(const Planner *planner, int32_t first, int count);
/* Whether Distance mode's peak around the camera lies within `margin` times the probes' extent,
 * while they are too far apart to see it. The density is flat beyond `far`, so probes alone could
 * miss the peak. */
bool may_hide_peak(const Planner *planner, bool quad, const Probe *probes, int count, float margin);
/* Whether the region is to be deleted, because no displacement could bring it into any view. */
bool region_is_unseen(Worker *worker, const Region *region);

/* ---- survey.c ---- */

/* What is known of a region before deciding to split it. `measures` are its sides' factors. */
typedef struct {
    float measures[4];
    int32_t segments[4];
    int longest;
    float boost[2]; /* how much finer the inside must be than the sides suggest; 0 if spared */
    float finest;   /* the largest factor that any part of the inside asks for */
    bool uneven;
} RegionSurvey;

RegionSurvey survey_region(Worker *worker, const Region *region, bool whole_patch);
/* Whether a triangle's height is small beside its longest side, taking the measures as lengths. */
bool triangle_is_thin(const RegionSurvey *survey);
/* The inner edge sample nearest to a share of a side's length. Halving by length keeps split edges
 * still while the view moves, since edges are diced the same way. */
int32_t sample_at_length(const Worker *worker, Side side, float share);

/* How far along a side one of its samples lies, from 0 to 1. */
static inline float share_of_length(const Worker *worker, Side side, int32_t sample) {
    float start = edge_sample_at(worker, side.from)->t;
    return (edge_sample_at(worker, sample)->t - start) /
           (edge_sample_at(worker, side.to)->t - start);
}

/* ---- dice.c and split.c: the Method of all modes but Error ---- */

/* Appends the samples of a cage edge. The worker has entered its first half-edge. */
mt_status dice_cage_edge(Worker *worker, int32_t edge, DicedEdge *diced);
/* Appends the samples of an edge between two points of the current patch. */
mt_status dice_split_edge(Worker *worker, Vec2 from, Vec2 to, DicedEdge *diced);
/* Appends the split edges and subpatches that cover a region of the current patch. */
mt_status split_region(Worker *worker, const Region *region, int depth);

/* ---- The planners, of which budget.c chooses one. Each fills the plan's layout. ---- */

/* passes.c: every edge and then every patch, by that method. */
mt_status lay_out_in_passes(Planner *planner, Method method);
/* uniform.c: one factor all over, which needs is_uniform. */
bool is_uniform(const Planner *planner);
mt_status lay_out_uniform(Planner *planner);
/* dyadic.c: a level of 1-to-4 division for each triangle. */
mt_status lay_out_levels(Planner *planner);
/* isolines.c: split edges without subpatches. */
mt_status lay_out_isolines(Planner *planner);
