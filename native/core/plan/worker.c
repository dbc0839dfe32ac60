/* One thread's view of the surface while it plans: the current patch, and probes of it. */
#include "plan/planner.h"

void worker_enter(Worker *worker, int32_t half_edge) {
    worker->half_edge = half_edge;
    worker->has_coefficients = false;
}

const PatchCoefficients *worker_coefficients(Worker *worker) {
    if (!worker->has_coefficients) {
        worker->density = patch_density(worker->planner, worker->half_edge);
        gather_coefficients(worker->planner->surface, worker->half_edge, &worker->coefficients);
        worker->has_coefficients = true;
    }
    return &worker->coefficients;
}

Probes probe_surface(Worker *worker, int count, float spacing) {
    const Samples *samples = &worker->samples;
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    for (int i = 0; i < count; i++)
        samples->spacing[i] = spacing;
    worker->planner->kernels.evaluate(coefficients, samples, 0, (size_t)count);
    return (Probes){samples, 0, coefficients->quad != 0, worker->density};
}

void worker_free(Worker *worker) {
    samples_free(&worker->samples);
    samples_free(&worker->other_side);
    pattern_cache_free(&worker->patterns);
    free(worker->row.items);
}
