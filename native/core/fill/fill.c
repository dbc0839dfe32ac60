/* Writes a plan into the caller's arrays, one kind of part after another. */
#include "fill/fill.h"

/* How many items make a run with enough vertices to be worth a thread. */
static size_t grain_for(size_t items, int64_t vertices) {
    return items * 8192 / (size_t)(vertices + items + 1) + 1;
}

static mt_status fill_cage(FillContext *fill, mt_job *job) {
    size_t edges = (size_t)fill->cage->surface_edge_count;
    fill_loose(fill);
    if (fill->out->positions)
        TRY(parallel_for(job, (size_t)fill->cage->desc.vertex_count, 4096, fill_cage_vertices,
                         fill));
    return parallel_for(job, edges, grain_for(edges, fill->plan->edge_vertex_end), fill_cage_edges,
                        fill);
}

static mt_status fill_all(FillContext *fill, mt_job *job, Arena *arena) {
    const mt_plan *plan = fill->plan;
    const mt_cage *cage = fill->cage;
    size_t split_edges = plan->layout.split_edges.count;
    size_t subpatches = plan->layout.subpatches.count;
    size_t subpatch_grain = grain_for(subpatches, plan->counts.vertices);
    /* Long runs have most of their normals' sums to themselves. The result does not depend on it.
     */
    size_t long_run = subpatches / (8 * (size_t)worker_count(job));
    if (long_run > subpatch_grain)
        subpatch_grain = long_run < 32 * subpatch_grain ? long_run : 32 * subpatch_grain;
    TRY(prepare_attributes(fill));
    if (fill->out->normals)
        TRY(prepare_normals(fill, arena));
    TRY(fill_cage(fill, job));
    TRY(parallel_for(job, split_edges, grain_for(split_edges, plan->shared_vertex_count),
                     fill_split_edges, fill));
    TRY(parallel_for(job, subpatches, subpatch_grain, fill_subpatches, fill));
    if (!fill->out->normals)
        return MT_OK;
    if (cage->shading == MT_SHADE_PER_CORNER) {
        TRY(parallel_for(job, subpatches, subpatch_grain, fill_corner_normals, fill));
        if (!fill->out->vertex_normals)
            return MT_OK;
    }
    return parallel_for(job, (size_t)plan->shared_vertex_count, 65536, finish_vertex_normals, fill);
}

static bool needs_faces(const mt_output *out) {
    bool needs = out->normals || out->edge_vertices || out->face_offsets || out->corner_vertices ||
                 out->corner_edges || out->face_patches || out->corner_patch_uvs;
    for (int32_t i = 0; i < out->attribute_count; i++)
        needs |= out->attributes[i].element != MT_ON_POINTS;
    return needs;
}

static mt_status run_fill(const mt_plan *plan, const mt_surface *pose, const mt_output *out,
                          mt_job *job, bool cage_only) {
    Arena arena = {0};
    int workers = worker_count(job);
    FillContext fill = {.plan = plan,
                        .surface = pose,
                        .cage = pose->cage,
                        .out = out,
                        .kernels = choose_kernels(job),
                        .scratches = NEW(&arena, Scratch, workers)};
    TRY_ARENA(&arena);
    fill.all_suit_batch = all_suit_batch(&fill);
    fill.needs_faces = needs_faces(out);
    mt_status status = cage_only ? fill_cage(&fill, job) : fill_all(&fill, job, &arena);
    for (Scratch *scratch = fill.scratches; workers--; scratch++) {
        samples_free(&scratch->samples);
        samples_free(&scratch->other_side);
        samples_free(&scratch->queued);
        pattern_free(&scratch->joined);
        pattern_cache_free(&scratch->patterns);
        free(scratch->vertices.items);
        free(scratch->edges.items);
        free(scratch->sum_indices.items);
        free(scratch->values.items);
    }
    arena_free(&arena);
    return status;
}

mt_status fill_cage_positions(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                              float *positions) {
    return run_fill(plan, pose, &(mt_output){.positions = positions}, job, true);
}

static bool needs_positions(const mt_output *out) {
    bool needs = out->normals || out->vertex_patches || out->vertex_patch_uvs ||
                 out->vertex_bases || out->vertex_base_normals || out->vertex_spared_shares ||
                 out->height_cache;
    for (int32_t i = 0; i < out->attribute_count; i++)
        needs |= out->attributes[i].element == MT_ON_POINTS;
    return needs;
}

mt_status mt_fill(const mt_plan *plan, const mt_output *out, mt_job *job) {
    if ((!out->positions && needs_positions(out)) ||
        (out->normals && plan->surface->cage->shading == MT_SHADE_FLAT) ||
        (out->vertex_normals &&
         !(out->normals && plan->surface->cage->shading == MT_SHADE_PER_CORNER)) ||
        (out->vertex_tangent_offsets && !out->vertex_patch_uvs) ||
        (out->vertex_band_terms && !out->vertex_tangent_offsets))
        return MT_BAD_ARGUMENT;
    return run_fill(plan, plan->surface, out, job, false);
}
