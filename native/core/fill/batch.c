/* Evaluates the shared vertices of many patches at once, since a dense cage has only one or two on
 * each edge. For a plain height map they are not even worth a patch's coefficients: a batch applies
 * the surface rule along one half-edge, where only that edge's bend has any weight. */
#include "fill/fill.h"

#define LANES 4
#include "surface/rule.h"

/* Whether a batch can evaluate this patch's layer and write the wanted outputs. */
static bool suits_batch(const FillContext *fill, int32_t patch) {
    const mt_layer *layer = patch_layer(fill->surface, patch);
    return !has_tangent_offsets(fill, patch) && !fill->plan->nudges &&
           !fill->out->vertex_spared_shares && !is_upright(fill->surface, patch) &&
           (!layer || (is_plain_height(layer) && !is_limited(fill->surface, patch) &&
                       !is_inverted(fill->surface, patch)));
}

bool all_suit_batch(const FillContext *fill) {
    const mt_surface *surface = fill->surface;
    return surface->cage->patch_count && !surface->desc.face_layers &&
           !surface->desc.spared_faces && !surface->band_index.starts &&
           !surface->border_index.starts && !surface->cage->inverted_faces && suits_batch(fill, 0);
}

/* The patch UV at a share `u` along a half-edge. */
INLINE Vec2 along_side(const mt_cage *cage, int32_t half_edge, float u) {
    /* For triangles and then for quads, each side's start and its way to the next corner. */
    static const Vec2 SIDES[2][4][2] = {
        {{{0, 0}, {1, 0}}, {{1, 0}, {-1, 1}}, {{0, 1}, {0, -1}}},
        {{{0, 0}, {1, 0}}, {{1, 0}, {0, 1}}, {{1, 1}, {-1, 0}}, {{0, 1}, {0, -1}}}};
    const Vec2 *side = SIDES[patch_sides(cage, half_edge >> 2) - 3][half_edge & 3];
    return stepped(side[0], side[1], u);
}

/* What a batch needs of a point on a half-edge, in each lane. */
typedef struct {
    Floats3 base, direction, normal;
    Floats s, t, uv_scale, mask;
} SideLanes;

/* The corners that half-edges leave. */
INLINE SideLanes load_corners(const FillContext *fill, const mt_layer *layer,
                              const int32_t half_edges[LANES]) {
    const mt_surface *surface = fill->surface;
    int32_t vertices[LANES], corners[LANES], others[LANES];
    EACH_LANE {
        vertices[lane] = fill->cage->half_edge_vertices[half_edges[lane]];
        corners[lane] = fill->cage->half_edge_corners[half_edges[lane]];
    }
    SideLanes at = {load_rows3(surface->desc.positions, vertices),
                    load_rows3(surface->directions, vertices),
                    .mask = surface->mask ? load_rows(surface->mask, 1, vertices) : splat(1)};
    if (fill->out->vertex_base_normals) {
        EACH_LANE others[lane] = fill->cage->corner_fans[corners[lane]];
        at.normal = load_rows3(surface->fan_normals, others);
    }
    if (layer) {
        Floats u = load_rows(layer->uvs, 2, corners);
        Floats v = load_rows(layer->uvs + 1, 2, corners);
        at.s = TRANSFORMED(layer->transform, u, v);
        at.t = TRANSFORMED(layer->transform + 3, u, v);
        EACH_LANE at.uv_scale[lane] = uv_scale(surface, half_edges[lane] >> 2, vertices[lane]);
    }
    return at;
}

/* Applies the surface rule at a share `u` along half-edges. A batch holds only vertices of the
 * cage, whose `u` is 0, or only points within its edges. */
INLINE SideLanes load_points(const FillContext *fill, const mt_layer *layer,
                             const int32_t half_edges[LANES], Floats u) {
    const mt_surface *surface = fill->surface;
    SideLanes a = load_corners(fill, layer, half_edges);
    if (!any(u != 0))
        return a;
    int32_t next[LANES], edges[LANES];
    EACH_LANE {
        next[lane] = next_half_edge(fill->cage, half_edges[lane]);
        edges[lane] = fill->cage->half_edge_edges[half_edges[lane]];
    }
    SideLanes b = load_corners(fill, layer, next);
    Vec3 unit = load3(surface->desc.unit_scale, 0);
    Floats weight = edge_bend_weight(u);
    /* Each lane has a bend of its own, so its weight takes that in. */
    Floats spread = weight * load_rows(surface->edge_spreads, 1, edges);
    Floats3 bulge = {0};
    if (surface->desc.phong)
        bulge = scale3(load_rows3(surface->edge_bulges, edges), weight);
    Floats mitre = mix(length3(mul3(a.direction, unit)), length3(mul3(b.direction, unit)), u);
    return (SideLanes){add3(mix3(a.base, b.base, u), bulge),
                       offset_direction(mix3(a.direction, b.direction, u), mitre, unit,
                                        &(Bend){.spread = 1}, &spread, 1),
                       mix3(a.normal, b.normal, u),
                       mix(a.s, b.s, u),
                       mix(a.t, b.t, u),
                       mix(a.uv_scale, b.uv_scale, u),
                       mix(a.mask, b.mask, u)};
}

INLINE Vec3 stored_lane(const Floats3 *vectors, size_t lane) {
    const float *floats = (const float *)vectors + lane;
    return (Vec3){floats[0], floats[LANES], floats[2 * LANES]};
}

static float stored_height(const mt_surface_desc *desc, int32_t half_edge, float u) {
    return desc->lattice ? micro_side_height(
                               desc, 3 * desc->patch_triangles[half_edge / 4] + half_edge % 4, u)
                         : 0;
}

static mt_status write_batch(const FillContext *fill, Scratch *scratch) {
    Batch *batch = &scratch->batch;
    const mt_layer *layer = batch->layer;
    const mt_output out = *fill->out;
    int32_t count = batch->count;
    batch->count = 0;
    for (int32_t i = count; i % 8; i++) {
        batch->half_edges[i] = batch->half_edges[i - 1];
        batch->shares[i] = batch->shares[i - 1];
    }
    SideLanes points[BATCH_SIZE / LANES];
    float s[BATCH_SIZE], t[BATCH_SIZE], widths[BATCH_SIZE], values[BATCH_SIZE];
    for (int32_t i = 0; i < (count + 7) / 8 * 8; i += LANES) {
        SideLanes at = load_points(fill, layer, batch->half_edges + i, load(batch->shares + i));
        at.normal = unit_or_zero(at.normal);
        points[i / LANES] = at;
        store(s + i, at.s);
        store(t + i, at.t);
        if (layer)
            store(widths + i, filter_width(layer, load(batch->spacings + i), at.uv_scale));
    }
    if (layer)
        fill->kernels.sample(layer->maps[0], s, t, widths, layer->bicubic, (size_t)count, values);
    for (int32_t i = 0; layer && i < count; i += LANES)
        store(values + i, scaled_displacement(layer, load(values + i) - layer->midlevel,
                                              points[i / LANES].mask));
    for (size_t i = 0; i < (size_t)count; i++) {
        const SideLanes *at = &points[i / LANES];
        int32_t half_edge = batch->half_edges[i];
        size_t vertex = (size_t)batch->vertices[i];
        float height =
            layer ? values[i] : stored_height(&fill->surface->desc, half_edge, batch->shares[i]);
        Vec2 patch_uv = along_side(fill->cage, half_edge, batch->shares[i]);
        Vec3 base = stored_lane(&at->base, i % LANES);
        write_vertex(&out, vertex, add_scaled(base, stored_lane(&at->direction, i % LANES), height),
                     half_edge >> 2, (Vec3){patch_uv.u, patch_uv.v, height});
        write_base(&out, vertex, base, stored_lane(&at->normal, i % LANES));
    }
    for (int32_t i = 0; fill->carries_to_points && i < count; i++) {
        Vec2 patch_uv = along_side(fill->cage, batch->half_edges[i], batch->shares[i]);
        TRY(carry_to_points(fill, scratch,
                            (Points){batch->half_edges[i] / 4, 1, (float[LANES]){patch_uv.u},
                                     (float[LANES]){patch_uv.v}, batch->vertices + i}));
    }
    return MT_OK;
}

static mt_status write_queue(const FillContext *fill, Scratch *scratch) {
    SideQueue *queue = &scratch->queue;
    const Samples *samples = &scratch->queued;
    PatchCoefficients patches[BUNDLE_PATCHES];
    Bundle bundle = {.patches = patches, .starts = queue->starts, .count = queue->count};
    queue->count = 0;
    for (int k = 0; k < bundle.count; k++)
        gather_coefficients(fill->surface, queue->half_edges[k], &patches[k]);
    fill->kernels.evaluate_bundle(&bundle, samples);
    for (int k = 0; k < bundle.count; k++) {
        for (size_t i = queue->starts[k]; i < queue->starts[k + 1]; i++) {
            Vec2 patch_uv = along_side(fill->cage, queue->half_edges[k], samples->u[i]);
            samples->u[i] = patch_uv.u;
            samples->v[i] = patch_uv.v;
        }
        Points points = {queue->half_edges[k] / 4, (int32_t)queue->starts[k + 1], samples->u,
                         samples->v, queue->vertices};
        TRY(write_vertices(fill, scratch, samples, points, queue->starts[k]));
    }
    return MT_OK;
}

static mt_status add_to_queue(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                              const SidePoints *points) {
    SideQueue *queue = &scratch->queue;
    _Static_assert(BUNDLE_PATCHES * MOST_BATCHED_SEGMENTS <= BUNDLE_POINTS, "room for the points");
    TRY(queue->count == BUNDLE_PATCHES ? write_queue(fill, scratch) : MT_OK);
    size_t i = queue->starts[queue->count];
    for (int32_t k = 0; k < points->count; k++, i++) {
        scratch->queued.u[i] = points->u[k];
        scratch->queued.v[i] = 0;
        scratch->queued.spacing[i] = points->spacings[k];
        queue->vertices[i] = points->vertices[k];
    }
    queue->half_edges[queue->count++] = half_edge;
    queue->starts[queue->count] = i;
    return MT_OK;
}

mt_status flush_batch(const FillContext *fill, Scratch *scratch) {
    TRY(write_batch(fill, scratch));
    return write_queue(fill, scratch);
}

mt_status add_to_batch(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                       const SidePoints *points) {
    if (!fill->all_suit_batch && !suits_batch(fill, half_edge / 4))
        return add_to_queue(fill, scratch, half_edge, points);
    Batch *batch = &scratch->batch;
    const mt_layer *layer = patch_layer(fill->surface, half_edge / 4);
    if (batch->count + points->count > BATCH_SIZE || layer != batch->layer)
        TRY(write_batch(fill, scratch));
    int32_t first = batch->count;
    int32_t count = points->count;
    batch->layer = layer;
    batch->count += count;
    for (int32_t k = 0; k < count; k++) {
        batch->vertices[first + k] = points->vertices[k];
        batch->half_edges[first + k] = half_edge;
        batch->shares[first + k] = points->u[k];
        batch->spacings[first + k] = points->spacings[k];
    }
    return MT_OK;
}
