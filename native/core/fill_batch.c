/* Shared vertices of many patches at once. A dense cage has only one or two on each edge, too few
 * to be worth a patch's form and a vector of their own. This is evaluate.h along v = 0. */
#include "fill.h"

bool suits_batch(const Filler *filler, int32_t patch) {
    const mt_layer *layer = patch_layer(filler->surface, patch);
    return !filler->out->vertex_slides && (!layer || is_plain_height(layer));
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
        if (out->vertex_places)
            store3(out->vertex_places, vertex, (Vec3){batch->u[i], batch->v[i], height});
    }
    for (int32_t i = 0; filler->carries_to_points && i < count; i++)
        TRY(carry_to_points(
            filler, bench,
            (Points){batch->patches[i], 1, batch->u + i, batch->v + i, batch->vertices + i}));
    return MT_OK;
}

static inline void add_shape(const mt_surface *surface, Batch *batch, int32_t slot, int32_t next,
                             float u) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->slot_vertices[slot], b = cage->slot_vertices[next];
    Vec3 base = load3(surface->desc.positions, (size_t)a), direction = surface->directions[a];
    if (u) {
        Vec3 unit = load3(surface->desc.unit_scale, 0), far = surface->directions[b];
        int32_t edge = cage->slot_edges[slot];
        float pair = (1 - u) * u,
              mitre = lerpf(length(mul(direction, unit)), length(mul(far, unit)), u);
        base = lerp3(base, load3(surface->desc.positions, (size_t)b), u);
        if (surface->desc.phong)
            base = add_scaled(base, surface->edge_bulges[edge], pair);
        direction = lerp3(direction, far, u);
        Vec3 scaled = mul(direction, unit);
        float least = maxf(dot(scaled, scaled) / (mitre * mitre), 0.01f);
        direction =
            scale(direction, 1 / sqrtf(maxf(1 - pair * surface->edge_spreads[edge], least)));
    }
    batch->bases[batch->count] = base, batch->directions[batch->count] = direction;
}

mt_status add_to_batch(const Filler *filler, Workbench *bench, int32_t slot, float u, float spacing,
                       int32_t vertex) {
    const mt_surface *surface = filler->surface;
    const mt_cage *cage = filler->cage;
    Batch *batch = &bench->batch;
    int32_t patch = slot / 4, next = next_slot(cage, slot), sides = patch_sides(cage, patch);
    const mt_layer *layer = patch_layer(surface, patch);
    if (batch->count == BATCH_SIZE || layer != batch->layer)
        TRY(flush_batch(filler, bench));
    add_shape(surface, batch, slot, next, u);
    int32_t i = batch->count++, a = cage->slot_vertices[slot], b = cage->slot_vertices[next];
    Vec2 place = lerp2(domain_corner(slot % 4, sides), domain_corner(next % 4, sides), u);
    batch->layer = layer, batch->vertices[i] = vertex, batch->patches[i] = patch;
    batch->u[i] = place.u, batch->v[i] = place.v;
    batch->heights[i] =
        surface->desc.lattice
            ? micro_height(&surface->desc, surface->desc.patch_triangles[patch], place.u, place.v)
            : 0;
    if (!layer)
        return MT_OK;
    Vec2 uv = lerp2(transformed_uv(layer, cage->slot_corners[slot]),
                    transformed_uv(layer, cage->slot_corners[next]), u);
    batch->s[i] = uv.u, batch->t[i] = uv.v;
    batch->widths[i] = spacing *
                       lerpf(uv_scale(surface, patch, a), uv_scale(surface, patch, b), u) *
                       layer->filter;
    batch->masks[i] = surface->mask ? lerpf(surface->mask[a], surface->mask[b], u) : 1;
    return MT_OK;
}
