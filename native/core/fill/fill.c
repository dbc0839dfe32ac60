/* Writes a plan into the caller's arrays, one kind of part after another. */
#include "fill/fill.h"

/* Splits a vector offset along the patch's tangents and its direction, for the node tree. */
static void write_slide(const Filler *filler, const Form *form, const Samples *samples, size_t i,
                        size_t vertex) {
    Vec3 along_u = central_u_tangent(&form->flat), along_v = central_v_tangent(&form->flat);
    Vec3 offset = sample3(samples->offset, i), direction = sample3(samples->direction, i);
    Vec3 across = cross(along_u, along_v);
    float volume = dot(across, direction),
          *slide = filler->out->vertex_tangent_offsets + 2 * vertex;
    float unit = fabsf(volume) > 1e-4f * length(along_u) * length(along_v) * length(direction)
                     ? 1 / volume
                     : 0;
    slide[0] = dot(offset, cross(along_v, direction)) * unit;
    slide[1] = dot(offset, cross(direction, along_u)) * unit;
    filler->out->vertex_patch_uvs[3 * vertex + 2] =
        unit ? dot(offset, across) * unit
             : dot(offset, direction) / maxf(dot(direction, direction), 1e-20f);
}

mt_status write_vertices(const Filler *filler, Workbench *bench, Points points, int32_t begin) {
    const mt_output *out = filler->out;
    const Samples *samples = &bench->samples;
    Form form;
    if (out->vertex_tangent_offsets)
        make_form(filler->surface, 4 * points.patch, &form);
    for (size_t i = (size_t)begin; i < (size_t)points.count; i++) {
        if (points.vertices[i] < 0)
            continue;
        size_t vertex = (size_t)points.vertices[i];
        store3(out->positions, vertex, sample_position(samples, i));
        if (out->vertex_patches)
            out->vertex_patches[vertex] = points.patch;
        if (out->vertex_patch_uvs)
            store3(out->vertex_patch_uvs, vertex,
                   (Vec3){points.u[i], points.v[i], samples->height[i]});
        if (out->vertex_tangent_offsets)
            write_slide(filler, &form, samples, i, vertex);
    }
    return carry_to_points(filler, bench,
                           (Points){points.patch, points.count - begin, points.u + begin,
                                    points.v + begin, points.vertices + begin});
}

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
