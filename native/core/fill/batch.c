/* Shared vertices of many patches at once. A dense cage has only one or two on each edge, too few
 * to be worth a patch's form and a vector of their own. This is evaluate.h along v = 0. */
#include "fill/fill.h"

bool suits_batch(const Filler *filler, int32_t patch) {
    const mt_layer *layer = patch_layer(filler->surface, patch);
    return !filler->out->vertex_tangent_offsets && (!layer || is_plain_height(layer));
}

mt_status flush_batch(const Filler *filler, Workbench *bench) {
    Batch *batch = &bench->batch;
    const mt_layer *layer = batch->layer;
    const mt_output *out = filler->out;
    int32_t count = batch->count;
    batch->count = 0;
    if (layer)
        filler->kernels.sample(layer->maps[0], batch->s, batch->t, batch->widths, layer->bicubic,
                               (size_t)count, batch->heights);
    for (int32_t i = 0; i < count; i++) {
        size_t vertex = (size_t)batch->vertices[i];
        float height = batch->heights[i];
        if (layer)
            height = (height - layer->midlevel) * layer->strength * batch->masks[i];
        store3(out->positions, vertex, add_scaled(batch->bases[i], batch->directions[i], height));
        if (out->vertex_patches)
            out->vertex_patches[vertex] = batch->patches[i];
        if (out->vertex_patch_uvs)
            store3(out->vertex_patch_uvs, vertex, (Vec3){batch->u[i], batch->v[i], height});
    }
    for (int32_t i = 0; filler->carries_to_points && i < count; i++)
        TRY(carry_to_points(
            filler, bench,
            (Points){batch->patches[i], 1, batch->u + i, batch->v + i, batch->vertices + i}));
    return MT_OK;
}

static float side_height(const mt_surface_desc *micro, int32_t side, float u) {
    int level = micro->lattice->edge_levels[micro->lattice->edges[side]];
    return micro->heights[sample_on_side(micro->lattice, side, level,
                                         (int32_t)(u * (float)(1 << level) + 0.5f))];
}

static void add_shapes(const mt_surface *surface, Batch *batch, int32_t slot, int32_t next,
                       const float *us, int32_t count) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->slot_vertices[slot], b = cage->slot_vertices[next],
            edge = cage->slot_edges[slot];
    Vec3 *bases = batch->bases + batch->count, *directions = batch->directions + batch->count;
    Vec3 from = load3(surface->desc.positions, (size_t)a), near = surface->directions[a];
    if (count == 1 && *us == 0) {
        *bases = from, *directions = near;
        return;
    }
    Vec3 to = load3(surface->desc.positions, (size_t)b), far = surface->directions[b];
    Vec3 unit = load3(surface->desc.unit_scale, 0);
    Vec3 bulge = surface->desc.phong ? surface->edge_bulges[edge] : (Vec3){0};
    float mitres[2] = {length(mul(near, unit)), length(mul(far, unit))},
          spread = surface->edge_spreads[edge];
    for (int32_t i = 0; i < count; i++) {
        float u = us[i], pair = (1 - u) * u, mitre = lerpf(mitres[0], mitres[1], u);
        Vec3 direction = lerp3(near, far, u), scaled = mul(direction, unit);
        float least = maxf(dot(scaled, scaled) / (mitre * mitre), 0.01f);
        bases[i] = add_scaled(lerp3(from, to, u), bulge, pair);
        directions[i] = scale(direction, 1 / sqrtf(maxf(1 - pair * spread, least)));
    }
}

static void add_mapping(const mt_surface *surface, Batch *batch, int32_t slot, int32_t next,
                        const SidePoints *points) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->slot_vertices[slot], b = cage->slot_vertices[next];
    Vec2 from = transformed_uv(batch->layer, cage->slot_corners[slot]),
         to = transformed_uv(batch->layer, cage->slot_corners[next]);
    float scales[2] = {uv_scale(surface, slot / 4, a), uv_scale(surface, slot / 4, b)},
          filter = batch->layer->filter;
    float masks[2] = {surface->mask ? surface->mask[a] : 1, surface->mask ? surface->mask[b] : 1};
    for (int32_t k = 0, i = batch->count; k < points->count; k++, i++) {
        float u = points->u[k];
        batch->s[i] = lerpf(from.u, to.u, u), batch->t[i] = lerpf(from.v, to.v, u);
        batch->widths[i] = points->spacings[k] * lerpf(scales[0], scales[1], u) * filter;
        batch->masks[i] = lerpf(masks[0], masks[1], u);
    }
}

mt_status add_to_batch(const Filler *filler, Workbench *bench, int32_t slot,
                       const SidePoints *points) {
    const mt_surface_desc *desc = &filler->surface->desc;
    Batch *batch = &bench->batch;
    int32_t patch = slot / 4, next = next_slot(filler->cage, slot),
            sides = patch_sides(filler->cage, patch);
    const mt_layer *layer = patch_layer(filler->surface, patch);
    if (batch->count + points->count > BATCH_SIZE || layer != batch->layer)
        TRY(flush_batch(filler, bench));
    batch->layer = layer;
    add_shapes(filler->surface, batch, slot, next, points->u, points->count);
    if (layer)
        add_mapping(filler->surface, batch, slot, next, points);
    Vec2 from = domain_corner(slot % 4, sides), to = domain_corner(next % 4, sides);
    for (int32_t k = 0; k < points->count; k++) {
        int32_t i = batch->count++;
        Vec2 place = lerp2(from, to, points->u[k]);
        batch->vertices[i] = points->vertices[k], batch->patches[i] = patch;
        batch->u[i] = place.u, batch->v[i] = place.v;
        batch->heights[i] =
            desc->lattice
                ? side_height(desc, 3 * desc->patch_triangles[patch] + slot % 4, points->u[k])
                : 0;
    }
    return MT_OK;
}
