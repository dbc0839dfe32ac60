/* Shared vertices of many patches at once. A dense cage has only one or two on each edge, too few
 * to be worth a patch's form and a vector of their own. This is evaluate.h along v = 0. */
#include "fill/fill.h"

#define LANES 1
#include "surface/rule.h"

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
            height = scaled_displacement(layer, splat(height - layer->midlevel),
                                         splat(batch->masks[i]))[0];
        write_vertex(out, vertex, add_scaled(batch->bases[i], batch->directions[i], height),
                     batch->patches[i], (Vec3){batch->u[i], batch->v[i], height});
    }
    for (int32_t i = 0; filler->carries_to_points && i < count; i++)
        TRY(carry_to_points(
            filler, bench,
            (Points){batch->patches[i], 1, batch->u + i, batch->v + i, batch->vertices + i}));
    return MT_OK;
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
    Bend bend = {surface->desc.phong ? surface->edge_bulges[edge] : (Vec3){0},
                 surface->edge_spreads[edge]};
    float mitres[2] = {mitre_length(surface, a), mitre_length(surface, b)};
    for (int32_t i = 0; i < count; i++) {
        float u = us[i];
        Floats weight = edge_bend_weight(splat(u));
        Floats3 flat = splat3(lerp3(from, to, u));
        Floats3 blended = splat3(lerp3(near, far, u));
        Floats mitre = splat(lerpf(mitres[0], mitres[1], u));
        bases[i] = first_lane(smoothed_position(flat, true, &bend, &weight, 1));
        directions[i] = first_lane(offset_direction(blended, mitre, unit, &bend, &weight, 1));
    }
}

static void add_mapping(const mt_surface *surface, Batch *batch, int32_t slot, int32_t next,
                        const SidePoints *points) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->slot_vertices[slot], b = cage->slot_vertices[next];
    Vec2 from = transformed_uv(batch->layer, cage->slot_corners[slot]),
         to = transformed_uv(batch->layer, cage->slot_corners[next]);
    float scales[2] = {uv_scale(surface, slot / 4, a), uv_scale(surface, slot / 4, b)};
    float masks[2] = {vertex_mask(surface, a), vertex_mask(surface, b)};
    for (int32_t k = 0, i = batch->count; k < points->count; k++, i++) {
        float u = points->u[k];
        batch->s[i] = lerpf(from.u, to.u, u), batch->t[i] = lerpf(from.v, to.v, u);
        batch->widths[i] = filter_width(batch->layer, splat(points->spacings[k]),
                                        splat(lerpf(scales[0], scales[1], u)))[0];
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
                ? micro_side_height(desc, 3 * desc->patch_triangles[patch] + slot % 4, points->u[k])
                : 0;
    }
    return MT_OK;
}
