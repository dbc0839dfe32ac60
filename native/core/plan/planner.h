/* What the parts of planning share. */
#pragma once

#include "plan/plan.h"

/* Float coordinates cannot tell finer vertices apart within one patch. */
static const float FINEST_FACTOR = 1 << 18;

/* Splitting leaves a part for the next pass once it is so many cuts deep, if that is not 0, and has
 * no more than so many segments around it. */
typedef struct {
    int cuts;
    int32_t outline;
} Pause;

/* One attempt, at one scale of density. */
typedef struct {
    mt_plan *plan;
    const mt_surface *surface;
    const mt_plan_desc *desc;
    mt_job *job;
    Evaluate *evaluate;
    float scale;
    Pause pause;
    bool adaptive;             /* factors are measured along the surface, and vary within a patch */
    int64_t *spent, allowance; /* an attempt that runs far over the budget is abandoned */
} Planner;

/* One thread's part of it. Its stops are numbered after those of the cage's edges. */
typedef struct {
    Planner *planner;
    Layout *layout;
    Samples samples, other_side;
    PatternCache patterns;
    int first_depth; /* of the part that it is splitting */
    int64_t unreported;
    LIST(float) row;
    Row last_row; /* whose points those are */
    Form form;
    int32_t slot;    /* the one the form was made from */
    bool form_ready; /* most patches of a dense cage never need theirs */
    Bilinear density;
} Worker;

static inline bool is_fractional(mt_partition partition) {
    return partition == MT_FRACTIONAL_ODD || partition == MT_FRACTIONAL_EVEN;
}

/* Fixed mode's, at this attempt's scale. */
static inline float fixed_factor(const Planner *planner) {
    return minf(planner->desc->factor * planner->scale, FINEST_FACTOR);
}

static inline bool deletes_unseen(const mt_plan_desc *desc) {
    return desc->mode == MT_SCREEN && desc->outside == MT_DELETE;
}

static inline mt_status spend(Planner *planner, int64_t triangles) {
    return __atomic_add_fetch(planner->spent, triangles, __ATOMIC_RELAXED) > planner->allowance
               ? MT_OVER_BUDGET
               : check_cancel(planner->job);
}

/* Threads that reported every little would wait on one another. */
static inline mt_status worker_spend(Worker *worker, int64_t triangles) {
    enum { WORTH_REPORTING = 16384 };
    if ((worker->unreported += triangles) < WORTH_REPORTING)
        return MT_OK;
    triangles = worker->unreported, worker->unreported = 0;
    return spend(worker->planner, triangles);
}

static inline const Stop *worker_stop(const Worker *worker, int32_t index) {
    const Stops *shared = &worker->planner->plan->layout.stops;
    return (size_t)index < shared->count
               ? &shared->items[index]
               : &worker->layout->stops.items[(size_t)index - shared->count];
}

/* plan.c. An even edge's filter is as wide as for `factor` segments. */
mt_status add_even_edge(Planner *planner, int32_t edge, int32_t segments, float factor);
mt_status finish_edges(Planner *planner);

/* passes.c: plans so many edges, patches or deferred parts on all cores, and appends the outcome.
 */
typedef enum { EDGE_PASS, PATCH_PASS, DEFERRED_PASS } PassKind;
mt_status run_pass(Planner *planner, PassKind kind, size_t count, size_t grain);

/* uniform_plan.c, dyadic_plan.c and isolines.c: the other kinds of layout. */
bool is_uniform(const Planner *planner);
mt_status lay_out_uniform(Planner *planner);
mt_status lay_out_levels(Planner *planner);
mt_status lay_out_isolines(Planner *planner);

/* density.c: how many segments a stretch of surface should get. */
typedef struct {
    Vec2 place;
    Vec3 position, direction;
    float density;
} Probe;

void worker_enter(Worker *worker, int32_t slot);
const Form *worker_form(Worker *worker);
/* Evaluates the worker's samples at their places. */
void probe_surface(Worker *worker, int count, float spacing, Probe *probes);
Probe probe_cage_vertex(const Planner *planner, int32_t vertex, Vec2 place);
float span_factor(const Planner *planner, bool quad, const Probe *a, const Probe *b);
/* Distance mode is flat beyond `far`, so probes alone could miss the peak around the camera. Says
 * whether it lies within `reach` times the probes' extent, and they are too far apart to see it. */
bool may_hide_peak(const Planner *planner, bool quad, const Probe *probes, int count, float reach);
bool region_is_unseen(Worker *worker, const Region *region);

/* lines.c: appends a line's stops to the worker's layout. */
mt_status divide_cage_edge(Worker *worker, int32_t edge, Line *line);
mt_status divide_cut(Worker *worker, Vec2 from, Vec2 to, Line *line);
void spread_spacing(Stop *stops, int32_t segments, float first, float last);

/* split.c: appends a patch's cuts and leaves. */
mt_status split_region(Worker *worker, const Region *region, int depth);

/* refine.c: the same for error mode. */
mt_status refine_edge(Worker *worker, int32_t edge, Line *line);
mt_status refine_patch(Worker *worker, const Region *region);
