/* Gathers one patch's controls into polynomials. */
#define LANES 1
#include "surface/projection.h"

/* Takes each side's bend from its edge, so that neighbours agree, and derives that of a quad's
 * diagonals. */
static void add_bends(const mt_surface *surface, const Ring *ring, const Vec3 *p, const Vec3 *n,
                      PatchCoefficients *coefficients) {
    static const int TRIANGLE_BENDS[3] = {0, ACROSS, 3};
    memset(coefficients->bends, 0, sizeof coefficients->bends);
    for (int k = 0; k < ring->sides; k++) {
        int bend = ring->sides == 3 ? TRIANGLE_BENDS[k] : k;
        if (coefficients->curved)
            coefficients->bends[bend].bulge = surface->edge_bulges[ring->edges[k]];
        coefficients->bends[bend].spread = surface->edge_spreads[ring->edges[k]];
    }
    for (int a = 0, b = 2; ring->sides == 4 && a < 2; a++, b++) {
        coefficients->bends[ACROSS].spread +=
            spread_between(scaled_normal(surface, n[a]), scaled_normal(surface, n[b]));
        if (!coefficients->curved)
            continue;
        Vec3 chord = sub(p[b], p[a]);
        Vec3 bulge = sub(scale(n[b], dot(chord, n[b])), scale(n[a], dot(chord, n[a])));
        coefficients->bends[ACROSS].bulge = add_scaled(coefficients->bends[ACROSS].bulge, bulge,
                                                       phong_strength(surface, ring->vertices, 4));
    }
}

void gather_coefficients(const mt_surface *surface, int32_t half_edge,
                         PatchCoefficients *coefficients) {
    const mt_cage *cage = surface->cage;
    int32_t patch = half_edge / 4;
    Ring ring = {.sides = patch_sides(cage, patch), .patch = patch};
    Vec3 p[4] = {0};
    Vec3 n[4] = {0};
    Vec3 d[4] = {0};
    float mask[4] = {1, 1, 1, 1};
    float mitres[4] = {0};
    coefficients->unit_scale = load3(surface->desc.unit_scale, 0);
    for (int k = 0; k < ring.sides; k++, half_edge = next_half_edge(cage, half_edge)) {
        ring.corners[k] = cage->half_edge_corners[half_edge];

        ring.vertices[k] = cage->half_edge_vertices[half_edge];
        ring.edges[k] = cage->half_edge_edges[half_edge];
        p[k] = load3(surface->desc.positions, (size_t)ring.vertices[k]);
        n[k] = corner_normal(surface, ring.corners[k]);
        d[k] = surface->directions[ring.vertices[k]];
        mitres[k] = mitre_length(surface, ring.vertices[k]);
        mask[k] = vertex_mask(surface, ring.vertices[k]);
    }
    coefficients->quad = ring.sides == 4;
    coefficients->curved = surface->desc.phong != 0;
    coefficients->flat = bilinear3(p, ring.sides);
    coefficients->normal = bilinear3(n, ring.sides);
    coefficients->direction = bilinear3(d, ring.sides);

    coefficients->mitre = bilinear(mitres, ring.sides);
    add_bends(surface, &ring, p, n, coefficients);

    coefficients->micro = surface->desc.lattice ? &surface->desc : NULL;
    if (coefficients->micro) {
        coefficients->triangle = coefficients->micro->patch_triangles[patch];

        coefficients->turn = half_edge % 4;
    }
    coefficients->height_cache = NULL;

    coefficients->reuses_height_cache = coefficients->undisplaced = false;
    coefficients->layer = patch_layer(surface, patch);
    if (!coefficients->layer)
        return;
    coefficients->mask = bilinear(mask, ring.sides);

    coefficients->inverse_scale = surface->inverse_scale;
    gather_projection(surface, &ring, coefficients);
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        for (int k = 0; k < ring.sides; k++)
            d[k] = surface->tangents[ring.corners[k]];
        coefficients->tangent = bilinear3(d, ring.sides);
        coefficients->handedness = patch_uv_area(surface, patch) < 0 ? -1 : 1;
    }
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
    samples->u = next;
    samples->v = next += stride;
    samples->spacing = next += stride;
    samples->height = next += stride;
    for (int axis = 0; axis < 3; axis++) {
        samples->base[axis] = next += stride;
        samples->offset[axis] = next += stride;
        samples->direction[axis] = next += stride;
        samples->normal[axis] = next += stride;
    }
    return MT_OK;
}
