/* Gathers one patch's controls into polynomials. */
#include "surface/surface.h"

/* Facets this close to their vertex's direction belong to a curved surface: about 25 degrees. */
static const float FACETED_CURVE = 0.9f;

typedef struct {
    int sides;
    int32_t patch, corners[4], vertices[4], edges[4];
} Ring;

static void add_bends(const mt_surface *surface, const Ring *ring, const Vec3 *p, const Vec3 *n,
                      Form *form) {
    static const int TRIANGLE_BENDS[3] = {0, ACROSS, 3};
    memset(form->bulges, 0, sizeof form->bulges);
    memset(form->spreads, 0, sizeof form->spreads);
    for (int k = 0; k < ring->sides; k++) {
        int bend = ring->sides == 3 ? TRIANGLE_BENDS[k] : k;
        if (form->curved)
            form->bulges[bend] = surface->edge_bulges[ring->edges[k]];
        form->spreads[bend] = surface->edge_spreads[ring->edges[k]];
    }
    for (int a = 0, b = 2; ring->sides == 4 && a < 2; a++, b++) {
        form->spreads[ACROSS] +=
            spread_between(scaled_normal(surface, n[a]), scaled_normal(surface, n[b]));
        if (!form->curved)
            continue;
        Vec3 chord = sub(p[b], p[a]);
        Vec3 bulge = sub(scale(n[b], dot(chord, n[b])), scale(n[a], dot(chord, n[a])));
        form->bulges[ACROSS] =
            add_scaled(form->bulges[ACROSS], bulge, phong_strength(surface, ring->vertices, 4));
    }
}

/* At scale 1 the map spans the cage's longest side once. */
static void add_box_mapping(const mt_surface *surface, const Ring *ring, Form *form) {
    const mt_cage *cage = surface->cage;
    const mt_surface *reference = surface->desc.reference ? surface->desc.reference : surface;
    const float *m = form->layer->transform;
    float unit = 1 / maxf(maxf(cage->extent.x, cage->extent.y), maxf(cage->extent.z, 1e-20f));
    Vec3 places[4] = {0}, normals[4] = {0};
    for (int k = 0; k < ring->sides; k++) {
        places[k] =
            scale(sub(load3(cage->desc.positions, (size_t)ring->vertices[k]), cage->centre), unit);
        Vec3 own = corner_normal(reference, ring->corners[k]);
        Vec3 shared = normalize(reference->directions[ring->vertices[k]]);
        normals[k] = dot(own, shared) > FACETED_CURVE ? shared : own;
    }
    form->box = bilinear3(places, ring->sides);
    form->box_normal = bilinear3(normals, ring->sides);
    form->uv_per_length = (Bilinear){.origin = unit * sqrtf(fabsf(m[0] * m[4] - m[1] * m[3]))};
}

static void add_uv_mapping(const mt_surface *surface, const Ring *ring, Form *form) {
    float s[4] = {0}, t[4] = {0}, scales[4] = {0};
    form->low = (Vec2){INFINITY, INFINITY}, form->high = (Vec2){-INFINITY, -INFINITY};
    for (int k = 0; k < ring->sides; k++) {
        Vec2 uv = transformed_uv(form->layer, ring->corners[k]);
        s[k] = uv.u, t[k] = uv.v, scales[k] = uv_scale(surface, ring->patch, ring->vertices[k]);
        form->low = (Vec2){minf(form->low.u, uv.u), minf(form->low.v, uv.v)};
        form->high = (Vec2){maxf(form->high.u, uv.u), maxf(form->high.v, uv.v)};
    }
    form->s = bilinear(s, ring->sides), form->t = bilinear(t, ring->sides);
    form->uv_per_length = bilinear(scales, ring->sides);
}

void make_form(const mt_surface *surface, int32_t slot, Form *form) {
    const mt_cage *cage = surface->cage;
    int32_t patch = slot / 4;
    Ring ring = {.sides = patch_sides(cage, patch), .patch = patch};
    Vec3 p[4] = {0}, n[4] = {0}, d[4] = {0};
    float mask[4] = {1, 1, 1, 1}, mitres[4] = {0};
    form->unit_scale = load3(surface->desc.unit_scale, 0);
    for (int k = 0; k < ring.sides; k++, slot = next_slot(cage, slot)) {
        ring.corners[k] = cage->slot_corners[slot], ring.vertices[k] = cage->slot_vertices[slot];
        ring.edges[k] = cage->slot_edges[slot];
        p[k] = load3(surface->desc.positions, (size_t)ring.vertices[k]);
        n[k] = corner_normal(surface, ring.corners[k]);
        d[k] = surface->directions[ring.vertices[k]];
        mitres[k] = length(mul(d[k], form->unit_scale));
        if (surface->mask)
            mask[k] = surface->mask[ring.vertices[k]];
    }
    form->quad = ring.sides == 4, form->curved = surface->desc.phong != 0;
    form->flat = bilinear3(p, ring.sides);
    form->normal = bilinear3(n, ring.sides);
    form->direction = bilinear3(d, ring.sides), form->mitre = bilinear(mitres, ring.sides);
    add_bends(surface, &ring, p, n, form);

    form->micro = surface->desc.lattice ? &surface->desc : NULL;
    if (form->micro)
        form->triangle = form->micro->patch_triangles[patch], form->turn = slot % 4;
    form->height_cache = NULL, form->has_readings = form->undisplaced = false;
    form->layer = patch_layer(surface, patch);
    if (!form->layer)
        return;
    form->mask = bilinear(mask, ring.sides), form->inverse_scale = surface->inverse_scale;
    if (form->layer->uvs)
        add_uv_mapping(surface, &ring, form);
    else
        add_box_mapping(surface, &ring, form);
    if (form->layer->kind == MT_TANGENT_VECTOR) {
        for (int k = 0; k < ring.sides; k++)
            d[k] = surface->tangents[ring.corners[k]];
        form->tangent = bilinear3(d, ring.sides);
        form->handedness = patch_uv_area(surface, patch) < 0 ? -1 : 1;
    }
}

float form_reach(const Form *form) {
    const mt_layer *layer = form->layer;
    float bulge = 0, spread = 0, value = 0, direction = 0, mask = 0;
    for (int i = 0; i < BENDS; i++)
        bulge = maxf(bulge, length(form->bulges[i])), spread = maxf(spread, form->spreads[i]);
    /* Products of pairs of weights sum to less than a half. */
    if (!layer)
        return bulge / 2 + (form->micro ? LONGEST_MITRE * form->micro->height_bound : 0);
    for (int32_t i = 0; i < layer->tile_count * layer_channels(layer); i++) {
        const mt_map *map = layer->maps[i];
        value = maxf(value, maxf(map->high - layer->midlevel, layer->midlevel - map->low));
        if (map->wrap_u == MT_CLIP)
            value = maxf(value, fabsf(layer->midlevel));
    }
    for (int k = 0, sides = form->quad ? 4 : 3; k < sides; k++) {
        Vec2 at = domain_corner(k, sides);
        direction = maxf(direction, length(bilinear3_at(&form->direction, at.u, at.v)));
        mask = maxf(mask, fabsf(bilinear_at(form->mask, at.u, at.v)));
    }
    direction /= sqrtf(maxf(1 - spread / 2, 0.01f));
    if (layer->kind != MT_HEIGHT)
        direction += length(form->inverse_scale);
    return bulge / 2 + value * fabsf(layer->strength) * mask * direction;
}

mt_status samples_reserve(Samples *samples, size_t count) {
    enum { ARRAYS = 16, WIDEST_VECTOR = 8 };
    /* An odd number of cache lines keeps the arrays from sharing cache sets. */
    size_t stride = ((count + WIDEST_VECTOR) / 32 * 2 + 3) * 16;
    if (ARRAYS * stride <= samples->storage.capacity)
        return MT_OK;
    TRY(RESERVE(samples->storage, ARRAYS * stride));
    stride = samples->storage.capacity / ARRAYS;
    float *next = memset(samples->storage.items, 0, samples->storage.capacity * sizeof(float));
    samples->u = next, samples->v = next += stride, samples->spacing = next += stride;
    samples->height = next += stride;
    for (int axis = 0; axis < 3; axis++) {
        samples->base[axis] = next += stride, samples->offset[axis] = next += stride;
        samples->direction[axis] = next += stride, samples->normal[axis] = next += stride;
    }
    return MT_OK;
}
