/* How the layers lie on the cage: their seams, their scale and their tangents. */
#include "surface.h"

float patch_uv_area(const mt_surface *surface, int32_t patch) {
    const mt_layer *layer = patch_layer(surface, patch);
    const int32_t *corners = surface->cage->slot_corners + 4 * patch;
    Vec2 a = transformed_uv(layer, corners[0]), b = transformed_uv(layer, corners[1]);
    Vec2 c = transformed_uv(layer, corners[2]);
    Vec2 d = transformed_uv(layer, corners[patch_sides(surface->cage, patch) - 1]);
    return (c.u - a.u) * (d.v - b.v) - (c.v - a.v) * (d.u - b.u);
}

static float patch_area(const mt_cage *cage, int32_t patch) {
    const int32_t *vertices = cage->slot_vertices + 4 * patch;
    const float *positions = cage->desc.positions;
    size_t last = (size_t)vertices[patch_sides(cage, patch) - 1];
    return length(
        cross(sub(load3(positions, (size_t)vertices[2]), load3(positions, (size_t)vertices[0])),
              sub(load3(positions, last), load3(positions, (size_t)vertices[1]))));
}

/* Averaged at the vertices, so that the filter's width never jumps between patches. */
static void measure_uv_scale(mt_surface *surface, float *areas) {
    const mt_cage *cage = surface->cage;
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        const mt_layer *layer = patch_layer(surface, patch);
        if (!layer || !layer->uvs)
            continue;
        float uv_area = fabsf(patch_uv_area(surface, patch)), area = patch_area(cage, patch);
        for (int k = 0; k < patch_sides(cage, patch); k++) {
            surface->uv_per_length[cage->slot_vertices[4 * patch + k]] += uv_area;
            areas[cage->slot_vertices[4 * patch + k]] += area;
        }
    }
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        surface->uv_per_length[vertex] =
            areas[vertex] > 0 ? sqrtf(surface->uv_per_length[vertex] / areas[vertex]) : 0;
}

static bool maps_alike(const mt_surface *surface, int32_t slot_a, int32_t corner_a, int32_t slot_b,
                       int32_t corner_b) {
    const mt_layer *layer = patch_layer(surface, slot_a / 4);
    if (layer != patch_layer(surface, slot_b / 4))
        return false;
    if (!layer)
        return true;
    bool same_fan = surface->cage->corner_fans[corner_a] == surface->cage->corner_fans[corner_b];
    if (!layer->uvs)
        return same_fan;
    Vec2 a = load2(layer->uvs, (size_t)corner_a), b = load2(layer->uvs, (size_t)corner_b);
    if (layer->kind == MT_TANGENT_VECTOR &&
        (!same_fan ||
         (patch_uv_area(surface, slot_a / 4) < 0) != (patch_uv_area(surface, slot_b / 4) < 0)))
        return false;
    /* Neighbours may lie in different tiles. */
    return a.u == b.u && a.v == b.v &&
           !(layer->tiles && (a.u == floorf(a.u) || a.v == floorf(a.v)));
}

static void find_seams(mt_surface *surface) {
    const mt_cage *cage = surface->cage;
    for (int32_t slot = 0; slot < 4 * cage->patch_count; slot++) {
        int32_t vertex = cage->slot_vertices[slot], edge = cage->slot_edges[slot];
        if (vertex < 0)
            continue;
        int32_t first = cage->vertex_slots[vertex];
        if (first != slot)
            surface->vertex_seams[vertex] |= !maps_alike(surface, first, cage->slot_corners[first],
                                                         slot, cage->slot_corners[slot]);
        first = cage->edge_slots[edge];
        if (first == slot)
            continue;
        Pair a = side_corners(cage, first), b = side_corners(cage, slot);
        surface->edge_seams[edge] |= !maps_alike(surface, first, a.low, slot, b.low) ||
                                     !maps_alike(surface, first, a.high, slot, b.high);
    }
}

/* The direction of rising u, shared by the corners that map alike. */
static void find_tangents(mt_surface *surface, int32_t *groups) {
    const mt_cage *cage = surface->cage;
    sets_reset(groups, cage->desc.corner_count);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int32_t first = cage->edge_slots[edge], second = cage->next_slot_of_edge[first];
        if (second >= 0 && !surface->edge_seams[edge]) {
            sets_join(groups, side_corners(cage, first).low, side_corners(cage, second).low);
            sets_join(groups, side_corners(cage, first).high, side_corners(cage, second).high);
        }
    }
    sets_flatten(groups, cage->desc.corner_count);
    for (int32_t slot = 0; slot < 4 * cage->patch_count; slot++) {
        const mt_layer *layer = patch_layer(surface, slot / 4);
        if (cage->slot_corners[slot] < 0 || !layer || layer->kind != MT_TANGENT_VECTOR)
            continue;
        int32_t corners[3] = {cage->slot_corners[slot], cage->slot_corners[next_slot(cage, slot)],
                              cage->slot_corners[previous_slot(cage, slot)]};
        Vec3 p[3];
        Vec2 uv[3];
        for (int k = 0; k < 3; k++) {
            p[k] = corner_position(&cage->desc, surface->desc.positions, corners[k]);
            uv[k] = transformed_uv(layer, corners[k]);
        }
        Vec3 tangent = sub(scale(sub(p[1], p[0]), uv[2].v - uv[0].v),
                           scale(sub(p[2], p[0]), uv[1].v - uv[0].v));
        Vec3 *sum = &surface->tangents[groups[corners[0]]];
        *sum = add_scaled(*sum, normalize(tangent), patch_uv_area(surface, slot / 4) < 0 ? -1 : 1);
    }
    for (int32_t corner = 0; corner < cage->desc.corner_count; corner++)
        surface->tangents[corner] = normalize(surface->tangents[groups[corner]]);
}

mt_status prepare_mapping(mt_surface *surface, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    bool needs_tangents = false;
    for (int32_t i = 0; i < surface->desc.layer_count; i++) {
        surface->has_vectors |= surface->desc.layers[i].kind != MT_HEIGHT;
        needs_tangents |= surface->desc.layers[i].kind == MT_TANGENT_VECTOR;
    }
    int32_t tangent_count = needs_tangents ? cage->desc.corner_count : 0;
    surface->uv_per_length = NEW(&surface->memory, float, cage->desc.vertex_count);
    surface->vertex_seams = NEW(&surface->memory, uint8_t, cage->desc.vertex_count);
    surface->edge_seams = NEW(&surface->memory, uint8_t, cage->edge_count);
    surface->tangents = NEW(&surface->memory, Vec3, tangent_count);
    float *areas = NEW(scratch, float, cage->desc.vertex_count);
    int32_t *groups = NEW(scratch, int32_t, tangent_count);
    TRY_ARENA(&surface->memory);
    TRY_ARENA(scratch);
    measure_uv_scale(surface, areas);
    find_seams(surface);
    if (needs_tangents)
        find_tangents(surface, groups);
    return MT_OK;
}
