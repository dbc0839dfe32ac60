/* Writes the faces of each subpatch, and the vertices and edges that are its own. */
#include "fill/fill.h"

static mt_status find_pattern(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                              const Pattern **pattern) {
    if (subpatch->refinement) {
        *pattern = &subpatch->refinement->pattern;
        return MT_OK;
    }
    Shape shape = subpatch_shape(fill->plan, subpatch);
    return pattern_cached(&scratch->patterns, &shape, pattern);
}

/* Finds the result's index for each of the subpatch's points and boundary edges. */
static mt_status open_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                               const Pattern *pattern) {
    const EdgeSample *edge_samples = fill->plan->layout.edge_samples.items;
    TRY(RESERVE(scratch->vertices, pattern->point_count));
    TRY(RESERVE(scratch->edges, pattern->boundary_count + pattern->inner_edge_count));
    int32_t count = 0;
    for (int k = 0; k < subpatch->region.sides; k++) {
        Side side = subpatch->region.side[k];
        for (int32_t sample = side.from, step = side_step(side); sample != side.to;
             sample += step, count++) {
            scratch->vertices.items[count] = edge_samples[sample].vertex;
            scratch->edges.items[count] = edge_samples[mini(sample, sample + step)].edge;
        }
    }
    int32_t *restrict inner = scratch->vertices.items + count;
    for (int32_t i = 0, first = subpatch->vertices, total = pattern->point_count - count; i < total;
         i++)
        inner[i] = first + i;
    return MT_OK;
}

static Bilinear corner_spacings(const mt_plan *plan, const Region *region) {
    float spacings[4] = {0};
    for (int k = 0; k < region->sides; k++)
        spacings[k] = plan->layout.edge_samples.items[region->side[k].from].spacing;
    return bilinear(spacings, region->sides);
}

/* Writes the patch UV of each of the pattern's points, and the spacing of those inside. */
static void locate_points(const FillContext *fill, const Subpatch *subpatch, const Pattern *pattern,
                          const Samples *samples) {
    const Region *region = &subpatch->region;
    size_t boundary = (size_t)region_boundary(fill->plan, region, samples->u, samples->v);
    size_t count = (size_t)pattern->point_count - boundary;
    float *restrict u = samples->u + boundary;
    float *restrict v = samples->v + boundary;
    float *restrict spacing = samples->spacing + boundary;
    if (subpatch->refinement) {
        memcpy(u, subpatch->refinement->u, count * sizeof *u);
        memcpy(v, subpatch->refinement->v, count * sizeof *v);
        memset(spacing, 0, count * sizeof *spacing);
        return;
    }
    if (!count)
        return;
    RegionMap map = region_map(region);
    Bilinear map_spacing = corner_spacings(fill->plan, region);
    if (fill->plan->levels)
        dyadic_interior_points(subpatch->inside[0].segments, u, v);
    else
        pattern_interior_points(region->sides, subpatch->inside, u, v);
    for (size_t i = 0; i < count; i++) {
        float x = u[i];
        float y = v[i];
        u[i] = bilinear_at(map.u, x, y);
        v[i] = bilinear_at(map.v, x, y);

        spacing[i] = bilinear_at(map_spacing, x, y);
    }
}

/* Whether a subpatch has the pattern and the patch UVs of the one before it. */
static bool repeats(const mt_plan *plan, const Subpatch *subpatch) {
    return plan->uniform && subpatch->region.sides == subpatch[-1].region.sides &&
           subpatch->inside[0].segments == subpatch[-1].inside[0].segments;
}

static void respace_points(const FillContext *fill, const Subpatch *subpatch,
                           const Pattern *pattern, const Samples *samples) {
    Bilinear spacings = corner_spacings(fill->plan, &subpatch->region);
    const float *restrict u = samples->u;
    const float *restrict v = samples->v;
    float *restrict spacing = samples->spacing;
    for (int32_t i = pattern->boundary_count, count = pattern->point_count; i < count; i++)
        spacing[i] = bilinear_at(spacings, u[i], v[i]);
}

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

static void write_corner_binding(const mt_output *out, const Subpatch *subpatch,
                                 const Pattern *pattern, Points points) {
    float *patch_uvs = out->corner_patch_uvs + 2 * (size_t)subpatch->corners;
    for (int32_t i = 0; i < pattern->face_count; i++)
        out->face_patches[subpatch->faces + i] = points.patch;
    for (int32_t i = 0; i < pattern->corner_count; i++) {
        *patch_uvs++ = points.u[pattern->corner_points[i]];

        *patch_uvs++ = points.v[pattern->corner_points[i]];
    }
}

/* Writes a subpatch's own vertices. They follow one another, so these loops can use vectors. */
static void write_interior(const mt_output *out, const Samples *samples, Points points,
                           size_t first) {
    size_t count = (size_t)points.count - first;
    size_t vertex = (size_t)points.vertices[first];
    interleave(out->positions + 3 * vertex, samples->offset[0] + first, samples->offset[1] + first,
               samples->offset[2] + first, count);
    if (out->vertex_patch_uvs)
        interleave(out->vertex_patch_uvs + 3 * vertex, points.u + first, points.v + first,
                   samples->height + first, count);
    if (out->vertex_bases)
        interleave(out->vertex_bases + 3 * vertex, samples->base[0] + first,
                   samples->base[1] + first, samples->base[2] + first, count);
    if (out->vertex_base_normals)
        interleave(out->vertex_base_normals + 3 * vertex, samples->normal[0] + first,
                   samples->normal[1] + first, samples->normal[2] + first, count);
    clear_tangent_offsets(out, vertex, count);
    for (int32_t *patch = out->vertex_patches; patch && count; count--)
        patch[vertex++] = points.patch;
}

static mt_status evaluate_subpatch(const FillContext *fill, Scratch *scratch, Points points,
                                   int32_t boundary) {
    PatchCoefficients coefficients;
    gather_coefficients(fill->surface, 4 * points.patch, &coefficients);
    /* Shading needs the boundary too, but not displaced. */
    coefficients.undisplaced = true;
    fill->kernels.evaluate(&coefficients, &scratch->samples, 0,
                           fill->out->normals ? (size_t)boundary : 0);
    coefficients.undisplaced = false;
    if (fill->out->height_cache && boundary < points.count) {
        coefficients.height_cache = fill->out->height_cache + points.vertices[boundary];
        coefficients.reuses_height_cache = fill->out->reuse_height_cache;
    }
    fill->kernels.evaluate(&coefficients, &scratch->samples, (size_t)boundary,
                           (size_t)points.count);
    bool plain = !has_tangent_offsets(fill, points.patch) && !fill->carries_to_points &&
                 !fill->plan->nudges && !fill->out->vertex_spared_shares;
    TRY(plain ? MT_OK : write_vertices(fill, scratch, points, boundary));
    for (int axis = 0; axis < 3; axis++) {
        float *restrict offsets = scratch->samples.offset[axis];
        const float *restrict bases = scratch->samples.base[axis];
        for (int32_t i = boundary; i < points.count; i++)
            offsets[i] += bases[i];
    }
    if (plain && boundary < points.count)
        write_interior(fill->out, &scratch->samples, points, (size_t)boundary);
    return MT_OK;
}

/* Prefetches the cage's scattered data for three later subpatches, since a small one would spend
 * most of its time waiting. It takes three steps, because each one's addresses come from the one
 * before. */
static void prefetch_subpatches(const FillContext *fill, const Subpatch *soon,
                                const Subpatch *later, const Subpatch *last) {
    const mt_surface *surface = fill->surface;
    const mt_cage *cage = fill->cage;
    const EdgeSample *edge_samples = fill->plan->layout.edge_samples.items;
    __builtin_prefetch(last);
    __builtin_prefetch(&last->corners);
    for (int32_t k = 0, half_edge = 4 * later->region.patch;
         k < mini(patch_sides(cage, later->region.patch), later->region.sides); k++, half_edge++) {
        size_t vertex = (size_t)cage->half_edge_vertices[half_edge];
        __builtin_prefetch(&edge_samples[later->region.side[k].from]);
        __builtin_prefetch(&edge_samples[later->region.side[k].to]);
        __builtin_prefetch(&surface->desc.positions[3 * vertex]);
        __builtin_prefetch(&surface->directions[vertex]);
        __builtin_prefetch(
            &surface->fan_normals[cage->corner_fans[cage->half_edge_corners[half_edge]]]);
        __builtin_prefetch(&surface->edge_spreads[cage->half_edge_edges[half_edge]]);
        if (surface->uv_per_length)
            __builtin_prefetch(&surface->uv_per_length[vertex]);
    }
    for (int k = 0; fill->out->normals && k < 2 * soon->region.sides; k++) {
        Side side = soon->region.side[k / 2];
        size_t vertex = (size_t)edge_samples[side.from + k % 2 * side_step(side)].vertex;
        __builtin_prefetch(&fill->out->positions[3 * vertex]);
        __builtin_prefetch(&fill->normal_sums[2 * vertex], 1);
    }
}

mt_status fill_subpatches(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    const mt_output *out = fill->out;
    Scratch *scratch = &fill->scratches[worker];
    const Pattern *pattern = NULL;
    for (const Subpatch *subpatch = fill->plan->layout.subpatches.items + begin; begin < end;
         begin++, subpatch++) {
        if (begin + 4 < end)
            prefetch_subpatches(fill, subpatch + 2, subpatch + 4,
                                subpatch + mini(12, (int)(end - begin - 1)));
        if (pattern && repeats(fill->plan, subpatch)) {
            respace_points(fill, subpatch, pattern, &scratch->samples);
        } else {
            TRY(find_pattern(fill, scratch, subpatch, &pattern));
            TRY(samples_reserve(&scratch->samples, (size_t)pattern->point_count));
            locate_points(fill, subpatch, pattern, &scratch->samples);
        }
        TRY(open_subpatch(fill, scratch, subpatch, pattern));
        Points points = {subpatch->region.patch, pattern->point_count, scratch->samples.u,
                         scratch->samples.v, scratch->vertices.items};
        if (out->normals || pattern->boundary_count < points.count)
            TRY(evaluate_subpatch(fill, scratch, points, pattern->boundary_count));
        if (out->normals)
            TRY(shade_subpatch(fill, scratch, subpatch, pattern));
        write_topology(out, scratch, subpatch, pattern);
        if (out->face_patches)
            write_corner_binding(out, subpatch, pattern, points);
        TRY(carry_to_subpatch(fill, scratch, subpatch, pattern, points));
    }
    finish_streaming();
    return MT_OK;
}

mt_status fill_corner_normals(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    for (const Subpatch *subpatch = fill->plan->layout.subpatches.items + begin; begin < end;
         begin++, subpatch++) {
        const Pattern *pattern;
        TRY(find_pattern(fill, &fill->scratches[worker], subpatch, &pattern));
        TRY(open_subpatch(fill, &fill->scratches[worker], subpatch, pattern));
        TRY(finish_corner_normals(fill, &fill->scratches[worker], subpatch, pattern));
    }
    return MT_OK;
}
