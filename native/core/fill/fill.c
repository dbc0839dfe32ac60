/* Writes a plan into the caller's arrays, one kind of part after another. */
#include "fill/fill.h"

/* Runs of about this many vertices are worth a thread's while. */
static size_t grain_for(size_t items, int64_t vertices) {
    return items * 8192 / (size_t)(vertices + items + 1) + 1;
}

static mt_status fill_cage(Filler *filler, mt_job *job) {
    size_t edges = (size_t)filler->cage->surface_edge_count;
    fill_loose(filler);
    TRY(parallel_for(job, (size_t)filler->cage->desc.vertex_count, 1024, fill_cage_vertices,
                     filler));
    return parallel_for(job, edges, grain_for(edges, filler->plan->shared_vertex_count),
                        fill_cage_edges, filler);
}

static mt_status fill(Filler *filler, mt_job *job, Arena *scratch) {
    const mt_plan *plan = filler->plan;
    const mt_cage *cage = filler->cage;
    size_t cuts = plan->layout.cuts.count;
    size_t leaves = plan->layout.leaves.count,
           leaf_grain = grain_for(leaves, plan->counts.vertices);
    TRY(prepare_attributes(filler));
    if (filler->out->normals)
        TRY(prepare_normals(filler, scratch));
    TRY(fill_cage(filler, job));
    TRY(parallel_for(job, cuts, grain_for(cuts, plan->shared_vertex_count), fill_cuts, filler));
    TRY(parallel_for(job, leaves, leaf_grain, fill_leaves, filler));
    if (!filler->out->normals)
        return MT_OK;
    if (cage->shading == MT_SHADE_PER_CORNER)
        return parallel_for(job, leaves, leaf_grain, fill_corner_normals, filler);
    return parallel_for(job, (size_t)plan->shared_vertex_count, 65536, finish_vertex_normals,
                        filler);
}

static mt_status run_filler(const mt_plan *plan, const mt_surface *pose, const mt_output *out,
                            mt_job *job, bool cage_only) {
    Arena scratch = {0};
    int workers = worker_count(job);
    Filler filler = {.plan = plan,
                     .surface = pose,
                     .cage = pose->cage,
                     .out = out,
                     .kernels = choose_kernels(job),
                     .benches = NEW(&scratch, Workbench, workers)};
    TRY_ARENA(&scratch);
    mt_status status = cage_only ? fill_cage(&filler, job) : fill(&filler, job, &scratch);
    for (Workbench *bench = filler.benches; workers--; bench++) {
        samples_free(&bench->samples), samples_free(&bench->other_side);
        pattern_cache_free(&bench->patterns);
        free(bench->vertices.items), free(bench->edges.items), free(bench->slots.items),
            free(bench->values.items);
    }
    arena_free(&scratch);
    return status;
}

mt_status fill_cage_positions(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                              float *positions) {
    return run_filler(plan, pose, &(mt_output){.positions = positions}, job, true);
}

mt_status mt_fill(const mt_plan *plan, const mt_output *out, mt_job *job) {
    if (!out->positions || (out->normals && plan->surface->cage->shading == MT_SHADE_FLAT) ||
        !out->face_patches != !out->corner_patch_uvs ||
        (out->vertex_tangent_offsets && !out->vertex_patch_uvs))
        return MT_BAD_ARGUMENT;
    return run_filler(plan, plan->surface, out, job, false);
}
