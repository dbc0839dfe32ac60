/* One thread's view of the surface while it plans: the current patch, and probes of it. */
#include "plan/planner.h"

static float vertex_density(const Planner *planner, int32_t vertex) {
    return planner->desc->density ? maxf(planner->desc->density[vertex], 0) : 1;
}

void worker_enter(Worker *worker, int32_t half_edge) {
    worker->half_edge = half_edge;
    worker->has_coefficients = false;
}

const PatchCoefficients *worker_coefficients(Worker *worker) {
    if (!worker->has_coefficients) {
        const mt_cage *cage = worker->planner->surface->cage;
        int sides = patch_sides(cage, worker->half_edge / 4);
        float densities[4] = {0};
        for (int32_t k = 0, half_edge = worker->half_edge; k < sides;
             k++, half_edge = next_half_edge(cage, half_edge))
            densities[k] = vertex_density(worker->planner, cage->half_edge_vertices[half_edge]);
        worker->density = bilinear(densities, sides);
        gather_coefficients(worker->planner->surface, worker->half_edge, &worker->coefficients);
        worker->has_coefficients = true;
    }
    return &worker->coefficients;
}

void probe_surface(Worker *worker, int count, float spacing, Probe *probes) {
    const Samples *samples = &worker->samples;
    for (int i = 0; i < count; i++)
        samples->spacing[i] = spacing;
    worker->planner->kernels.evaluate(worker_coefficients(worker), samples, 0, (size_t)count);
    for (int i = 0; i < count; i++)
        probes[i] = (Probe){{samples->u[i], samples->v[i]},
                            sample_position(samples, (size_t)i),
                            sample3(samples->direction, (size_t)i),
                            bilinear_at(worker->density, samples->u[i], samples->v[i])};
}

Probe probe_cage_vertex(const Planner *planner, int32_t vertex, Vec2 patch_uv) {
    return (Probe){patch_uv, load3(planner->surface->desc.positions, (size_t)vertex),
                   planner->surface->directions[vertex], vertex_density(planner, vertex)};
}

void worker_free(Worker *worker) {
    samples_free(&worker->samples);
    samples_free(&worker->other_side);
    pattern_cache_free(&worker->patterns);
    free(worker->row.items);
}
