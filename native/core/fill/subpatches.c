/* Writes the faces of each subpatch, and the vertices and edges that are its own. */
#include "fill/fill.h"

/* Turns a pattern's indices into the result's. Past the rim, a pattern names only the subpatch's
 * own elements, whose numbers follow one another. */
static void renumber(int32_t *restrict target, const int32_t *restrict points, int32_t rim,
                     int32_t count, const int32_t *restrict numbers, int32_t shift) {
    for (int32_t i = 0; i < rim; i++)
        target[i] = numbers[points[i]];
    stream_sums(target + rim, points + rim, count - rim, shift);
}

static void write_topology(const mt_output *out, const Scratch *scratch, const Subpatch *subpatch,
                           const Pattern *pattern) {
    const int32_t *vertices = scratch->vertices.items;
    if (out->corner_vertices)
        renumber(out->corner_vertices + subpatch->corners, pattern->corner_points,
                 pattern->rim_corner_count, pattern->corner_count, vertices,
                 subpatch->vertices - pattern->boundary_count);
    if (out->edge_vertices)
        renumber(out->edge_vertices + 2 * (size_t)subpatch->edges, pattern->inner_edges,
                 2 * pattern->rim_edge_count, 2 * pattern->inner_edge_count, vertices,
                 subpatch->vertices - pattern->boundary_count);
    if (out->corner_edges) {
        int32_t *restrict edges = scratch->edges.items + pattern->boundary_count;
        for (int32_t i = 0, count = pattern->rim_edge_count, first = subpatch->edges; i < count;
             i++)
            edges[i] = first + i;
        renumber(out->corner_edges + subpatch->corners, pattern->corner_edges,
                 pattern->rim_corner_count, pattern->corner_count, scratch->edges.items,
                 subpatch->edges - pattern->boundary_count);
    }
    if (out->face_offsets)
        stream_sums(out->face_offsets + subpatch->faces, pattern->face_offsets, pattern->face_count,
                    subpatch->corners);
}

static mt_status write_corner_patch_uvs(const mt_output *out, Scratch *scratch,
                                        const Group *group) {
    const Pattern *pattern = group->pattern;
    TRY(RESERVE(scratch->values, 2 * pattern->point_count));
    Vec2 *restrict patch_uvs = (Vec2 *)scratch->values.items;
    const float *restrict u = scratch->samples.u;
    const float *restrict v = scratch->samples.v;
    for (int32_t i = 0, count = pattern->point_count; i < count; i++)
        patch_uvs[i] = (Vec2){u[i], v[i]};
    stream_pairs(out->corner_patch_uvs + 2 * (size_t)group->subpatches->corners, patch_uvs,
                 pattern->corner_points, (size_t)pattern->corner_count);
    return MT_OK;
}

static void write_face_patches(const mt_output *out, const Group *group) {
    for (int k = 0; k < group->count; k++) {
        int32_t *patches = out->face_patches + group->subpatches[k].faces;
        for (int32_t i = 0, count = faces_of(group, k), patch = group->subpatches[k].region.patch;
             i < count; i++)
            patches[i] = patch;
    }
}

/* Writes a group's own vertices. They follow one another, so these loops can use vectors. */
static void write_interiors(const mt_output *out, const Samples *samples, const Group *group) {
    size_t first = group->interiors[0];
    size_t count = group->interiors[group->count] - first;
    size_t vertex = (size_t)group->subpatches->vertices;
    stream_rows(out->positions + 3 * vertex, samples->offset, first, count);
    if (out->vertex_patch_uvs)
        stream_rows(out->vertex_patch_uvs + 3 * vertex,
                    (float *[]){samples->u, samples->v, samples->height}, first, count);
    if (out->vertex_bases)
        stream_rows(out->vertex_bases + 3 * vertex, samples->base, first, count);
    if (out->vertex_base_normals)
        stream_rows(out->vertex_base_normals + 3 * vertex, samples->normal, first, count);
    clear_tangent_offsets(out, vertex, count);
    for (int k = 0; out->vertex_patches && k < group->count; k++) {
        int32_t patch = group->subpatches[k].region.patch;
        for (size_t left = group->interiors[k + 1] - group->interiors[k]; left; left--)
            out->vertex_patches[vertex++] = patch;
    }
}

/* Evaluates a group's interiors and writes them. Their offsets are left holding their positions. */
static mt_status evaluate_group(const FillContext *fill, Scratch *scratch, const Group *group) {
    const mt_output *out = fill->out;
    const Samples *samples = &scratch->samples;
    PatchCoefficients patches[BUNDLE_PATCHES];
    bool plain = !fill->plan->nudges && !out->vertex_spared_shares;
    for (int k = 0; k < group->count; k++) {
        int32_t patch = group->subpatches[k].region.patch;
        gather_coefficients(fill->surface, 4 * patch, &patches[k]);
        plain &= !has_tangent_offsets(fill, patch);
    }
    /* Shading needs the boundaries too, but not displaced. */
    Bundle boundaries = {patches, group->boundaries, group->count, .undisplaced = true};
    if (out->normals)
        fill->kernels.evaluate_bundle(&boundaries, samples);
    Bundle interiors = {patches, group->interiors, group->count,
                        .reuses_height_cache = out->reuse_height_cache};
    if (out->height_cache)
        interiors.height_cache = out->height_cache + group->subpatches->vertices;
    fill->kernels.evaluate_bundle(&interiors, samples);

    for (int k = 0; (!plain || fill->carries_to_points) && k < group->count; k++) {
        Points points = group_points(scratch, group, k, group->interiors[k + 1]);
        TRY(plain ? carry_to_points(fill, scratch, points_from(points, group->interiors[k]))
                  : write_vertices(fill, scratch, samples, points, group->interiors[k]));
    }
    for (int axis = 0; axis < 3; axis++) {
        float *restrict offsets = samples->offset[axis];
        const float *restrict bases = samples->base[axis];
        for (size_t i = group->interiors[0], end = group->interiors[group->count]; i < end; i++)
            offsets[i] += bases[i];
    }
    if (plain)
        write_interiors(out, samples, group);
    return MT_OK;
}

/* The patches before and after a run of subpatches. Those between are the run's alone. */
static Pair neighbouring_patches(const mt_plan *plan, size_t begin, size_t end) {
    const Subpatch *subpatches = plan->layout.subpatches.items;
    Pair others = {begin ? subpatches[begin - 1].region.patch : -1,
                   end < plan->layout.subpatches.count ? subpatches[end].region.patch : INT32_MAX};
    return plan->mixes_patches ? (Pair){0, 0} : others;
}

mt_status fill_subpatches(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    const mt_output *out = fill->out;
    const Subpatch *subpatches = fill->plan->layout.subpatches.items;
    Scratch *scratch = &fill->scratches[worker];
    Pair others = neighbouring_patches(fill->plan, begin, end);
    for (Group group = {0}; begin < end; begin += (size_t)group.count) {
        TRY(open_group(fill, scratch, subpatches + begin, subpatches + end, &group));
        bool has_interior = group.pattern->boundary_count < group.pattern->point_count;
        if (out->normals || (out->positions && has_interior))
            TRY(evaluate_group(fill, scratch, &group));
        if (out->normals)
            TRY(shade_group(fill, scratch, &group, others));
        write_topology(out, scratch, group.subpatches, group.pattern);
        if (out->face_patches)
            write_face_patches(out, &group);
        if (out->corner_patch_uvs)
            TRY(write_corner_patch_uvs(out, scratch, &group));
        TRY(carry_to_group(fill, scratch, &group));
    }
    finish_streaming();
    return MT_OK;
}

mt_status fill_corner_normals(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    const Subpatch *subpatches = fill->plan->layout.subpatches.items;
    Scratch *scratch = &fill->scratches[worker];
    for (Group group = {0}; begin < end; begin += (size_t)group.count) {
        TRY(open_group(fill, scratch, subpatches + begin, subpatches + end, &group));
        TRY(finish_corner_normals(fill, scratch, &group));
    }
    return MT_OK;
}
