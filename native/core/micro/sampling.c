/* Evaluates a surface at the samples of a lattice, without making a mesh of it. */
#include "kernels/kernels.h"
#include "micro/slabs.h"
#include "plan/plan.h"

enum { STRETCH = 256 };

typedef struct {
    const mt_sample_desc *desc;
    EvaluateKernel *evaluate;
} Sampling;

static int32_t sample_number(const mt_sample_desc *desc, size_t i) {
    return desc->samples ? desc->samples[i] : (int32_t)i;
}

/* The plan's spacing of vertices over a patch, which sets the filter's width. */
static Bilinear spacings_of(const mt_sample_desc *desc, int32_t patch) {
    float corners[4] = {0};
    for (int k = 0; desc->plan && k < 3; k++)
        corners[k] =
            desc->plan->vertex_spacings[desc->surface->cage->half_edge_vertices[4 * patch + k]];
    return bilinear(corners, 3);
}

/* Writes the patch UVs of the wanted samples from `begin` on, as long as they lie in the run, or
 * else inside its triangle. Returns how many do. */
static int32_t place_samples(const mt_sample_desc *desc, SampleRun run, size_t begin, size_t end,
                             const Samples *samples) {
    int32_t count = 0;
    for (size_t i = begin; i < end && count < STRETCH; i++, count++) {
        int32_t sample = sample_number(desc, i);
        if (sample < run.first || sample >= run.first + run.count) {
            SampleRun next = run.side < 0 ? run_from(desc->lattice, sample) : run;
            if (next.side >= 0 || next.triangle != run.triangle)
                break;
            run = next;
        }
        Vec2 at = run_patch_uv(&run, sample - run.first);
        samples->u[count] = at.u;
        samples->v[count] = at.v;
    }
    return count;
}

/* Evaluates samples on a side as a fill does, from the edge or vertex that has them. */
static void evaluate_side(Sampler sampler, const SampleRun *run, int32_t count) {
    const mt_cage *cage = sampler.surface->cage;
    const Samples *samples = sampler.samples;
    int32_t side = run->side % 3, half_edge = 4 * run->triangle + side;
    int32_t edge = cage->half_edge_edges[half_edge];
    bool is_reversed =
        half_edge_rises(cage, half_edge) != half_edge_rises(cage, cage->first_of_edge[edge]);
    for (int32_t i = 0; i < count; i++) {
        float along = side == 0 ? samples->u[i] : side == 1 ? samples->v[i] : 1 - samples->v[i];
        samples->u[i] = is_reversed ? 1 - along : along;
        samples->v[i] = 0;
    }
    if (!run->is_point)
        evaluate_edge(sampler, edge, count);
    else
        evaluate_vertex(sampler, cage->half_edge_vertices[half_edge], *samples->spacing);
}

static void sample_into(const mt_sample_desc *desc, Sampler sampler, size_t begin, size_t end) {
    const Samples *samples = sampler.samples;
    for (int32_t count; begin < end; begin += (size_t)count) {
        SampleRun run = run_from(desc->lattice, sample_number(desc, begin));
        count = place_samples(desc, run, begin, run.is_point ? begin + 1 : end, samples);
        Bilinear spacings = spacings_of(desc, run.triangle);
        for (int32_t i = 0; i < count; i++)
            samples->spacing[i] = bilinear_at(spacings, samples->u[i], samples->v[i]);
        if (run.side < 0)
            evaluate_patch(sampler, 4 * run.triangle, count);
        else
            evaluate_side(sampler, &run, count);
        for (size_t i = 0; desc->positions && i < (size_t)count; i++)
            store3(desc->positions, begin + i, sample_position(samples, i));
        for (size_t i = 0; desc->directions && i < (size_t)count; i++)
            store3(desc->directions, begin + i, sample3(samples->direction, i));
        for (size_t i = 0; desc->triangles && i < (size_t)count; i++)
            desc->triangles[begin + i] = run.triangle;
        if (desc->heights)
            memcpy(desc->heights + begin, samples->height, (size_t)count * sizeof(float));
    }
}

static mt_status sample_some(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Sampling *sampling = context;
    const mt_sample_desc *desc = sampling->desc;
    for (size_t i = begin; i < end; i++)
        if ((uint32_t)sample_number(desc, i) >= (uint32_t)sample_count(desc->lattice))
            return MT_BAD_INDEX;
    Samples samples = {0}, other_side = {0};
    mt_status status = samples_reserve(&samples, STRETCH);
    if (status == MT_OK)
        status = samples_reserve(&other_side, STRETCH);
    if (status == MT_OK)
        sample_into(desc, (Sampler){desc->surface, sampling->evaluate, &samples, &other_side},
                    begin, end);
    samples_free(&samples);
    samples_free(&other_side);
    return status;
}

mt_status mt_surface_sample(const mt_sample_desc *desc, mt_job *job) {
    if (!has_patches_of(desc->surface, desc->lattice) || desc->count > MT_MAX_TRIANGLES ||
        (desc->plan && desc->plan->surface != desc->surface))
        return MT_BAD_ARGUMENT;
    return parallel_for(job, desc->count, 8192, sample_some,
                        &(Sampling){desc, choose_kernels(job).evaluate});
}
