/* The faces of each leaf, and the vertices and edges that are its own. */
#include "fill/fill.h"

static mt_status find_pattern(const Filler *filler, Workbench *bench, const Leaf *leaf,
                              const Pattern **pattern) {
    if (leaf->refinement) {
        *pattern = &leaf->refinement->pattern;
        return MT_OK;
    }
    Shape shape = leaf_shape(filler->plan, leaf);
    return pattern_cached(&bench->patterns, &shape, pattern);
}

/* Finds the result's index for each of the leaf's points and edges. */
static mt_status open_leaf(const Filler *filler, Workbench *bench, const Leaf *leaf,
                           const Pattern *pattern) {
    const Stop *stops = filler->plan->layout.stops.items;
    TRY(RESERVE(bench->vertices, pattern->point_count));
    TRY(RESERVE(bench->edges, pattern->boundary_count + pattern->inner_edge_count));
    int32_t count = 0;
    for (int k = 0; k < leaf->region.sides; k++) {
        Side side = leaf->region.side[k];
        for (int32_t stop = side.from, step = side_step(side); stop != side.to;
             stop += step, count++) {
            bench->vertices.items[count] = stops[stop].vertex;
            bench->edges.items[count] = stops[mini(stop, stop + step)].edge;
        }
    }
    int32_t *restrict inner = bench->vertices.items + count;
    for (int32_t i = 0, first = leaf->vertices, total = pattern->point_count - count; i < total;
         i++)
        inner[i] = first + i;
    return MT_OK;
}

static Bilinear corner_spacings(const mt_plan *plan, const Region *region) {
    float spacings[4] = {0};
    for (int k = 0; k < region->sides; k++)
        spacings[k] = plan->layout.stops.items[region->side[k].from].spacing;
    return bilinear(spacings, region->sides);
}

static void place_points(const Filler *filler, const Leaf *leaf, const Pattern *pattern,
                         const Samples *samples) {
    const Region *region = &leaf->region;
    size_t boundary = (size_t)region_boundary(filler->plan, region, samples->u, samples->v);
    size_t count = (size_t)pattern->point_count - boundary;
    float *restrict u = samples->u + boundary, *restrict v = samples->v + boundary;
    float *restrict spacing = samples->spacing + boundary;
    if (leaf->refinement) {
        memcpy(u, leaf->refinement->u, count * sizeof *u);
        memcpy(v, leaf->refinement->v, count * sizeof *v);
        memset(spacing, 0, count * sizeof *spacing);
        return;
    }
    if (!count)
        return;
    RegionMap map = region_map(region);
    Bilinear map_spacing = corner_spacings(filler->plan, region);
    if (filler->plan->levels)
        dyadic_interior_points(leaf->inside[0].segments, u, v);
    else
        pattern_interior_points(region->sides, leaf->inside, u, v);
    for (size_t i = 0; i < count; i++) {
        float x = u[i], y = v[i];
        u[i] = bilinear_at(map.u, x, y), v[i] = bilinear_at(map.v, x, y),
        spacing[i] = bilinear_at(map_spacing, x, y);
    }
}

/* Whether a leaf has the pattern and the places of the one before it. */
static bool repeats(const mt_plan *plan, const Leaf *leaf) {
    return plan->uniform && leaf->region.sides == leaf[-1].region.sides &&
           leaf->inside[0].segments == leaf[-1].inside[0].segments;
}

static void respace_points(const Filler *filler, const Leaf *leaf, const Pattern *pattern,
                           const Samples *samples) {
    Bilinear spacings = corner_spacings(filler->plan, &leaf->region);
    const float *restrict u = samples->u, *restrict v = samples->v;
    float *restrict spacing = samples->spacing;
    for (int32_t i = pattern->boundary_count, count = pattern->point_count; i < count; i++)
        spacing[i] = bilinear_at(spacings, u[i], v[i]);
}

/* Past the rim, a pattern names only the leaf's own elements, whose numbers follow one another. */
static void renumber(int32_t *restrict target, const int32_t *restrict points, int32_t rim,
                     int32_t count, const int32_t *restrict numbers, int32_t shift) {
    for (int32_t i = 0; i < rim; i++)
        target[i] = numbers[points[i]];
    stream_sums(target + rim, points + rim, count - rim, shift);
}

static void write_topology(const mt_output *out, const Workbench *bench, const Leaf *leaf,
                           const Pattern *pattern) {
    const int32_t *vertices = bench->vertices.items;
    if (out->corner_vertices)
        renumber(out->corner_vertices + leaf->corners, pattern->corner_points,
                 pattern->rim_corner_count, pattern->corner_count, vertices,
                 leaf->vertices - pattern->boundary_count);
    if (out->edge_vertices)
        renumber(out->edge_vertices + 2 * (size_t)leaf->edges, pattern->inner_edges,
                 2 * pattern->rim_edge_count, 2 * pattern->inner_edge_count, vertices,
                 leaf->vertices - pattern->boundary_count);
    if (out->corner_edges) {
        int32_t *restrict edges = bench->edges.items + pattern->boundary_count;
        for (int32_t i = 0, count = pattern->rim_edge_count, first = leaf->edges; i < count; i++)
            edges[i] = first + i;
        renumber(out->corner_edges + leaf->corners, pattern->corner_edges,
                 pattern->rim_corner_count, pattern->corner_count, bench->edges.items,
                 leaf->edges - pattern->boundary_count);
    }
    if (out->face_offsets)
        stream_sums(out->face_offsets + leaf->faces, pattern->face_offsets, pattern->face_count,
                    leaf->corners);
}

static void write_corner_binding(const mt_output *out, const Leaf *leaf, const Pattern *pattern,
                                 Points points) {
    float *places = out->corner_patch_uvs + 2 * (size_t)leaf->corners;
    for (int32_t i = 0; i < pattern->face_count; i++)
        out->face_patches[leaf->faces + i] = points.patch;
    for (int32_t i = 0; i < pattern->corner_count; i++)
        *places++ = points.u[pattern->corner_points[i]],
        *places++ = points.v[pattern->corner_points[i]];
}

/* A leaf's own vertices follow one another, so that these loops can use vectors. */
static void write_interior(const mt_output *out, const Samples *samples, Points points,
                           size_t first) {
    size_t count = (size_t)points.count - first, vertex = (size_t)points.vertices[first];
    interleave(out->positions + 3 * vertex, samples->offset[0] + first, samples->offset[1] + first,
               samples->offset[2] + first, count);
    if (out->vertex_patch_uvs)
        interleave(out->vertex_patch_uvs + 3 * vertex, points.u + first, points.v + first,
                   samples->height + first, count);
    for (int32_t *patch = out->vertex_patches; patch && count; count--)
        patch[vertex++] = points.patch;
}

static mt_status evaluate_leaf(const Filler *filler, Workbench *bench, Points points,
                               int32_t boundary) {
    Form form;
    make_form(filler->surface, 4 * points.patch, &form);
    /* Shading needs the boundary too, but not displaced. */
    form.undisplaced = true;
    filler->kernels.evaluate(&form, &bench->samples, 0,
                             filler->out->normals ? (size_t)boundary : 0);
    form.undisplaced = false;
    if (filler->out->height_cache && boundary < points.count) {
        form.height_cache = filler->out->height_cache + points.vertices[boundary];
        form.has_readings = filler->out->reuse_height_cache;
    }
    filler->kernels.evaluate(&form, &bench->samples, (size_t)boundary, (size_t)points.count);
    bool plain = !filler->out->vertex_tangent_offsets && !filler->carries_to_points;
    TRY(plain ? MT_OK : write_vertices(filler, bench, points, boundary));
    for (int axis = 0; axis < 3; axis++) {
        float *restrict offsets = bench->samples.offset[axis];
        const float *restrict bases = bench->samples.base[axis];
        for (int32_t i = boundary; i < points.count; i++)
            offsets[i] += bases[i];
    }
    if (plain && boundary < points.count)
        write_interior(filler->out, &bench->samples, points, (size_t)boundary);
    return MT_OK;
}

/* A small leaf would spend most of its time waiting for its cage's scattered data. This goes in
 * three steps, since each one's addresses come from the one before. */
static void foresee_leaves(const Filler *filler, const Leaf *soon, const Leaf *later,
                           const Leaf *last) {
    const mt_surface *surface = filler->surface;
    const mt_cage *cage = filler->cage;
    const Stop *stops = filler->plan->layout.stops.items;
    __builtin_prefetch(last), __builtin_prefetch(&last->corners);
    for (int32_t k = 0, slot = 4 * later->region.patch;
         k < mini(patch_sides(cage, later->region.patch), later->region.sides); k++, slot++) {
        size_t vertex = (size_t)cage->slot_vertices[slot];
        __builtin_prefetch(&stops[later->region.side[k].from]);
        __builtin_prefetch(&stops[later->region.side[k].to]);
        __builtin_prefetch(&surface->desc.positions[3 * vertex]);
        __builtin_prefetch(&surface->directions[vertex]);
        __builtin_prefetch(&surface->fan_normals[cage->corner_fans[cage->slot_corners[slot]]]);
        __builtin_prefetch(&surface->edge_spreads[cage->slot_edges[slot]]);
        if (surface->uv_per_length)
            __builtin_prefetch(&surface->uv_per_length[vertex]);
    }
    for (int k = 0; filler->out->normals && k < 2 * soon->region.sides; k++) {
        Side side = soon->region.side[k / 2];
        size_t vertex = (size_t)stops[side.from + k % 2 * side_step(side)].vertex;
        __builtin_prefetch(&filler->out->positions[3 * vertex]);
        __builtin_prefetch(&filler->normal_sums[2 * vertex], 1);
    }
}

mt_status fill_leaves(void *context, size_t begin, size_t end, int worker) {
    const Filler *filler = context;
    const mt_output *out = filler->out;
    Workbench *bench = &filler->benches[worker];
    const Pattern *pattern = NULL;
    for (const Leaf *leaf = filler->plan->layout.leaves.items + begin; begin < end;
         begin++, leaf++) {
        if (begin + 4 < end)
            foresee_leaves(filler, leaf + 2, leaf + 4, leaf + mini(12, (int)(end - begin - 1)));
        if (pattern && repeats(filler->plan, leaf)) {
            respace_points(filler, leaf, pattern, &bench->samples);
        } else {
            TRY(find_pattern(filler, bench, leaf, &pattern));
            TRY(samples_reserve(&bench->samples, (size_t)pattern->point_count));
            place_points(filler, leaf, pattern, &bench->samples);
        }
        TRY(open_leaf(filler, bench, leaf, pattern));
        Points points = {leaf->region.patch, pattern->point_count, bench->samples.u,
                         bench->samples.v, bench->vertices.items};
        if (out->normals || pattern->boundary_count < points.count)
            TRY(evaluate_leaf(filler, bench, points, pattern->boundary_count));
        if (out->normals)
            TRY(shade_leaf(filler, bench, leaf, pattern));
        write_topology(out, bench, leaf, pattern);
        if (out->face_patches)
            write_corner_binding(out, leaf, pattern, points);
        TRY(carry_to_leaf(filler, bench, leaf, pattern, points));
    }
    finish_streaming();
    return MT_OK;
}

mt_status fill_corner_normals(void *context, size_t begin, size_t end, int worker) {
    const Filler *filler = context;
    for (const Leaf *leaf = filler->plan->layout.leaves.items + begin; begin < end;
         begin++, leaf++) {
        const Pattern *pattern;
        TRY(find_pattern(filler, &filler->benches[worker], leaf, &pattern));
        TRY(open_leaf(filler, &filler->benches[worker], leaf, pattern));
        TRY(finish_corner_normals(filler, &filler->benches[worker], leaf, pattern));
    }
    return MT_OK;
}
