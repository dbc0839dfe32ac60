/* Plans every edge and then every patch, on all cores. Each run of them fills a layout of its own.
 * Those are appended in order, so the outcome does not depend on which thread took which. */
#include "plan/planner.h"

enum { EDGES_PER_RUN = 512, MOST_RUNS = 512, LONGEST_RUN = 1024, WAVE_PER_WORKER = 16384 };

typedef enum { EDGE_PASS, PATCH_PASS, DEFERRED_PASS } PassKind;

/* Where a run's lists go in the whole. */
typedef struct {
    size_t edge_samples, split_edges, subpatches, deferred;
} Offsets;

typedef struct {
    Planner *planner;
    PassKind kind;
    size_t first, count, grain; /* of the wave */
    Worker *workers;
    Layout *runs;
    Offsets *offsets;
    int32_t shared; /* edge samples from here on were numbered within their run */
} Pass;

/* An edge is diced along its first half-edge, but stored from its low vertex to its high one. */
static mt_status plan_edge(Worker *worker, int32_t edge, DicedEdge *diced) {
    const mt_cage *cage = worker->planner->surface->cage;
    worker_enter(worker, cage->first_of_edge[edge]);
    TRY(worker->planner->method.dice_edge(worker, edge, diced));
    if (!half_edge_rises(cage, cage->first_of_edge[edge]))
        reverse_edge(worker->layout->edge_samples.items + diced->first, diced->segments);
    return MT_OK;
}

static mt_status plan_item(const Pass *pass, Worker *worker, int32_t item) {
    mt_plan *plan = pass->planner->plan;
    if (pass->kind == EDGE_PASS)
        return plan_edge(worker, item, &plan->diced_edges[item]);
    Deferred part = pass->kind == DEFERRED_PASS ? plan->layout.deferred.items[item]
                                                : (Deferred){whole_patch(plan, item), 0};
    worker->first_depth = part.depth;
    worker_enter(worker, 4 * part.region.patch);
    return pass->planner->method.cover_region(worker, &part.region, part.depth);
}

static mt_status plan_run(void *context, size_t begin, size_t end, int index) {
    const Pass *pass = context;
    Worker *worker = &pass->workers[index];
    /* Neighbouring runs share cache lines, so this one's counts are kept here meanwhile. */
    Layout layout = pass->runs[begin / pass->grain];
    worker->planner = pass->planner;
    worker->layout = &layout;
    worker->run_end = (int32_t)(pass->first + end);
    worker->ahead.end = 0;
    mt_status status = samples_reserve(&worker->samples, BUNDLE_POINTS);
    if (status == MT_OK)
        status = pass->kind == EDGE_PASS ? RESERVE(layout.edge_samples, 4 * (end - begin))
                                         : RESERVE(layout.subpatches, end - begin);
    for (size_t item = begin; status == MT_OK && item < end; item++)
        status = plan_item(pass, worker, (int32_t)(pass->first + item));
    pass->runs[begin / pass->grain] = layout;
    TRY(status);
    int64_t unreported = worker->unreported;
    worker->unreported = 0;
    return spend(pass->planner, unreported);
}

static int32_t moved_sample(int32_t sample, int32_t shared, int32_t shift) {
    return sample >= shared ? sample + shift : sample;
}

static void move_region(Region *region, int32_t shared, int32_t shift) {
    for (int k = 0; k < region->sides; k++)
        region->side[k] = (Side){moved_sample(region->side[k].from, shared, shift),
                                 moved_sample(region->side[k].to, shared, shift)};
}

/* Copies one run's layout into the plan's, and renumbers its edge samples. */
static void copy_run(const Pass *pass, size_t index) {
    mt_plan *plan = pass->planner->plan;
    const Layout *whole = &plan->layout;
    const Layout *run = &pass->runs[index];
    Offsets at = pass->offsets[index];
    int32_t shared = pass->shared;
    int32_t shift = (int32_t)at.edge_samples - shared;
    for (size_t edge = index * pass->grain;
         pass->kind == EDGE_PASS && edge < pass->count && edge < (index + 1) * pass->grain; edge++)
        plan->diced_edges[pass->first + edge].first += (int32_t)at.edge_samples;
    for (size_t i = 0; i < run->split_edges.count; i++) {
        SplitEdge split = run->split_edges.items[i];
        split.diced.first += shift;
        split.start = moved_sample(split.start, shared, shift);
        split.end = moved_sample(split.end, shared, shift);
        whole->split_edges.items[at.split_edges + i] = split;
    }
    for (size_t i = 0; i < run->subpatches.count; i++) {
        whole->subpatches.items[at.subpatches + i] = run->subpatches.items[i];
        move_region(&whole->subpatches.items[at.subpatches + i].region, shared, shift);
    }
    for (size_t i = 0; i < run->deferred.count; i++) {
        whole->deferred.items[at.deferred + i] = run->deferred.items[i];
        move_region(&whole->deferred.items[at.deferred + i].region, shared, shift);
    }
    if (run->edge_samples.count)
        memcpy(whole->edge_samples.items + at.edge_samples, run->edge_samples.items,
               run->edge_samples.count * sizeof(EdgeSample));
}

static mt_status copy_runs(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    while (begin < end)
        copy_run(context, begin++);
    return MT_OK;
}

/* Moves all runs to the plan's layout. The runs own their subpatches' refinements until all are
 * copied, so that a failure frees each once. */
static mt_status append_runs(Pass *pass, size_t runs) {
    Layout *whole = &pass->planner->plan->layout;
    Offsets at = {whole->edge_samples.count, whole->split_edges.count, whole->subpatches.count,
                  whole->deferred.count};
    for (size_t i = 0; i < runs; i++) {
        const Layout *run = &pass->runs[i];
        pass->offsets[i] = at;
        at.edge_samples += run->edge_samples.count;
        at.split_edges += run->split_edges.count;
        at.subpatches += run->subpatches.count;
        at.deferred += run->deferred.count;
        whole->error = maxf(whole->error, run->error);
    }
    TRY(at.edge_samples > INT32_MAX ? MT_OVER_BUDGET : MT_OK);
    size_t added =
        at.edge_samples - whole->edge_samples.count + 4 * (at.subpatches - whole->subpatches.count);
    TRY(RESERVE(whole->edge_samples, at.edge_samples - whole->edge_samples.count));
    TRY(RESERVE(whole->split_edges, at.split_edges - whole->split_edges.count));
    TRY(RESERVE(whole->subpatches, at.subpatches - whole->subpatches.count));
    TRY(RESERVE(whole->deferred, at.deferred - whole->deferred.count));
    TRY(parallel_for(pass->planner->job, runs, runs * 16384 / (added + 1) + 1, copy_runs, pass));
    whole->edge_samples.count = at.edge_samples;
    whole->split_edges.count = at.split_edges;
    whole->subpatches.count = at.subpatches;
    whole->deferred.count = at.deferred;
    for (Layout *run = pass->runs; run < pass->runs + runs; run++)
        run->edge_samples.count = run->split_edges.count = run->subpatches.count =
            run->deferred.count = 0;
    return MT_OK;
}

/* Plans `count` items in waves of `wave`. */
static mt_status run_waves(Pass *pass, size_t count, size_t wave) {
    Layout *whole = &pass->planner->plan->layout;
    if (wave < count)
        TRY(pass->kind == EDGE_PASS ? RESERVE(whole->edge_samples, 5 * count)
                                    : RESERVE(whole->subpatches, count + count / 8));
    for (; pass->first < count; pass->first += wave) {
        pass->count = count - pass->first < wave ? count - pass->first : wave;
        pass->shared = (int32_t)whole->edge_samples.count;
        TRY(parallel_for(pass->planner->job, pass->count, pass->grain, plan_run, pass));
        TRY(append_runs(pass, (pass->count + pass->grain - 1) / pass->grain));
    }
    return MT_OK;
}

/* Plans `count` edges, patches or deferred regions on all cores, and appends the outcome. Very many
 * go in waves, whose runs use the same memory again while it is in the cache. */
static mt_status run_pass(Planner *planner, PassKind kind, size_t count, size_t grain) {
    if (!count)
        return MT_OK;
    Arena scratch = {0};
    int workers = worker_count(planner->job);
    size_t wave = kind == DEFERRED_PASS ? count : (size_t)maxi(workers, 2) * WAVE_PER_WORKER;
    wave = count < 2 * wave ? count : wave;
    if (workers == 1 || grain > LONGEST_RUN)
        grain = LONGEST_RUN;
    size_t runs = (wave + grain - 1) / grain;
    Pass pass = {planner,
                 kind,
                 .grain = grain,
                 .workers = NEW(&scratch, Worker, workers),
                 .runs = NEW(&scratch, Layout, runs),
                 .offsets = NEW(&scratch, Offsets, runs)};
    mt_status status = scratch.failed ? MT_NO_MEMORY : run_waves(&pass, count, wave);
    for (size_t i = 0; pass.runs && i < runs; i++)
        layout_free(&pass.runs[i]);
    for (int i = 0; pass.workers && i < workers; i++)
        worker_free(&pass.workers[i]);
    arena_free(&scratch);
    return status;
}

static mt_status run_deferred(Planner *planner) {
    Layout *layout = &planner->plan->layout;
    size_t count = layout->deferred.count;
    planner->plan->mixes_patches = true;
    TRY(run_pass(planner, DEFERRED_PASS, count, 1));
    if (layout->deferred.count -= count)
        memmove(layout->deferred.items, layout->deferred.items + count,
                layout->deferred.count * sizeof(Deferred));
    return MT_OK;
}

mt_status lay_out_in_passes(Planner *planner, Method method) {
    planner->method = method;
    const mt_cage *cage = planner->surface->cage;
    size_t edges = (size_t)cage->surface_edge_count;
    /* In Error mode, one edge may be as much work as a run of others. */
    size_t least = planner->desc->mode == MT_ERROR ? 1 : EDGES_PER_RUN;
    TRY(run_pass(planner, EDGE_PASS, edges, least + edges / MOST_RUNS));
    TRY(finish_edges(planner));
    size_t patches = (size_t)cage->patch_count;
    /* A few large faces are split in stages, so that they occupy all cores. Depth alone would leave
     * nearly all the work to the one part that lies before the camera. */
    static const Pause STAGES[] = {{3, INT32_MAX}, {1, 1024}, {5, INT32_MAX}, {0, 0}};
    const Pause *stage = STAGES + (patches < 16 ? 0 : patches < 256 ? 1 : 3);
    planner->pause = *stage;
    /* Patches with few segments are light work, and are probed in bundles. */
    bool are_small = planner->desc->mode != MT_ERROR && patches >= 256 &&
                     (size_t)planner->plan->cage_sample_count < 8 * edges;
    TRY(run_pass(planner, PATCH_PASS, patches,
                 patches / MOST_RUNS + (are_small ? BUNDLE_PATCHES : 1)));
    while (planner->pause.splits) {
        planner->pause = *++stage;
        TRY(run_deferred(planner));
    }
    return MT_OK;
}
