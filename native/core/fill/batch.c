/* Evaluates the shared vertices of many patches at once. A dense cage has only one or two on each
 * edge, too few to be worth a patch's coefficients and a vector of their own. This applies the
 * surface rule along one half-edge, where only that edge's bend has any weight. */
#include "fill/fill.h"

#define LANES 1
#include "surface/rule.h"

bool suits_batch(const FillContext *fill, int32_t patch) {
    const mt_layer *layer = patch_layer(fill->surface, patch);
    return !has_tangent_offsets(fill, patch) && !fill->plan->nudges &&
           !fill->out->vertex_spared_shares && !is_upright(fill->surface, patch) &&
           (!layer || (is_plain_height(layer) && !is_limited(fill->surface, patch) &&
                       !is_inverted(fill->surface, patch)));
}

mt_status flush_batch(const FillContext *fill, Scratch *scratch) {
    Batch *batch = &scratch->batch;
    const mt_layer *layer = batch->layer;
    const mt_output *out = fill->out;
    int32_t count = batch->count;
    batch->count = 0;
    if (layer)
        fill->kernels.sample(layer->maps[0], batch->s, batch->t, batch->widths, layer->bicubic,
                             (size_t)count, batch->heights);
    for (int32_t i = 0; i < count; i++) {
        size_t vertex = (size_t)batch->vertices[i];
        float height = batch->heights[i];
        if (layer)
            height = scaled_displacement(layer, height - layer->midlevel, batch->masks[i]);
        write_vertex(out, vertex, add_scaled(batch->bases[i], batch->directions[i], height),
                     batch->patches[i], (Vec3){batch->u[i], batch->v[i], height});
        write_base(out, vertex, batch->bases[i], batch->normals[i]);
    }
    for (int32_t i = 0; fill->carries_to_points && i < count; i++)
        TRY(carry_to_points(
            fill, scratch,
            (Points){batch->patches[i], 1, batch->u + i, batch->v + i, batch->vertices + i}));
    return MT_OK;
}

/* Queues the base and direction of each point. */
static void add_shapes(const mt_surface *surface, Batch *batch, int32_t half_edge, int32_t next,
                       const float *us, int32_t count) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->half_edge_vertices[half_edge];
    int32_t b = cage->half_edge_vertices[next];
    int32_t edge = cage->half_edge_edges[half_edge];
    Vec3 *bases = batch->bases + batch->count;
    Vec3 *directions = batch->directions + batch->count;
    Vec3 from = load3(surface->desc.positions, (size_t)a);
    Vec3 near = surface->directions[a];
    if (count == 1 && *us == 0) {
        *bases = from;
        *directions = near;
        return;
    }
    Vec3 to = load3(surface->desc.positions, (size_t)b);
    Vec3 far = surface->directions[b];
    Vec3 unit = load3(surface->desc.unit_scale, 0);
    Bend bend = {surface->desc.phong ? surface->edge_bulges[edge] : (Vec3){0},
                 surface->edge_spreads[edge]};
    float mitres[2] = {mitre_length(surface, a), mitre_length(surface, b)};
    for (int32_t i = 0; i < count; i++) {
        float u = us[i];
        float weight = edge_bend_weight(u);
        Floats3 flat = splat3(lerp3(from, to, u));
        Floats3 blended = splat3(lerp3(near, far, u));
        float mitre = lerpf(mitres[0], mitres[1], u);
        bases[i] = as_vec3(smoothed_position(flat, true, &bend, &weight, 1));
        directions[i] = as_vec3(offset_direction(blended, mitre, unit, &bend, &weight, 1));
    }
}

/* Queues the map coordinates, filter width and mask of each point. */
static void add_mapping(const mt_surface *surface, Batch *batch, int32_t half_edge, int32_t next,
                        const SidePoints *points) {
    const mt_cage *cage = surface->cage;
    int32_t a = cage->half_edge_vertices[half_edge];
    int32_t b = cage->half_edge_vertices[next];
    Vec2 from = transformed_uv(batch->layer, cage->half_edge_corners[half_edge]);
    Vec2 to = transformed_uv(batch->layer, cage->half_edge_corners[next]);
    float scales[2] = {uv_scale(surface, half_edge / 4, a), uv_scale(surface, half_edge / 4, b)};
    float masks[2] = {vertex_mask(surface, a), vertex_mask(surface, b)};
    for (int32_t k = 0, i = batch->count; k < points->count; k++, i++) {
        float u = points->u[k];
        batch->s[i] = lerpf(from.u, to.u, u);
        batch->t[i] = lerpf(from.v, to.v, u);
        batch->widths[i] =
            filter_width(batch->layer, points->spacings[k], lerpf(scales[0], scales[1], u));
        batch->masks[i] = lerpf(masks[0], masks[1], u);
    }
}

mt_status add_to_batch(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                       const SidePoints *points) {
    const mt_surface_desc *desc = &fill->surface->desc;
    Batch *batch = &scratch->batch;
    int32_t patch = half_edge / 4;
    int32_t next = next_half_edge(fill->cage, half_edge);
    int32_t sides = patch_sides(fill->cage, patch);
    const mt_layer *layer = patch_layer(fill->surface, patch);
    if (batch->count + points->count > BATCH_SIZE || layer != batch->layer)
        TRY(flush_batch(fill, scratch));
    batch->layer = layer;
    add_shapes(fill->surface, batch, half_edge, next, points->u, points->count);
    if (layer)
        add_mapping(fill->surface, batch, half_edge, next, points);
    for (int32_t k = 0; fill->out->vertex_base_normals && k < points->count; k++) {
        const int32_t *corners = fill->cage->half_edge_corners;
        batch->normals[batch->count + k] =
            normalize(lerp3(corner_normal(fill->surface, corners[half_edge]),
                            corner_normal(fill->surface, corners[next]), points->u[k]));
    }
    Vec2 from = domain_corner(half_edge % 4, sides);
    Vec2 to = domain_corner(next % 4, sides);
    for (int32_t k = 0; k < points->count; k++) {
        int32_t i = batch->count++;
        Vec2 patch_uv = lerp2(from, to, points->u[k]);
        batch->vertices[i] = points->vertices[k];
        batch->patches[i] = patch;
        batch->u[i] = patch_uv.u;
        batch->v[i] = patch_uv.v;
        batch->heights[i] =
            desc->lattice
                ? micro_side_height(desc, 3 * desc->patch_triangles[patch] + half_edge % 4,
                                    points->u[k])
                : 0;
    }
    return MT_OK;
}
