/* Gathers one patch's controls into polynomials. */
#define LANES 1
#include "surface/projection.h"

/* Takes each side's bend from its edge, so that neighbours agree, and derives that of a quad's
 * diagonals. */
static void add_bends(const mt_surface *surface, const Ring *ring, const Vec3 *p, const Vec3 *n,
                      bool upright, PatchCoefficients *coefficients) {
    static const int TRIANGLE_BENDS[3] = {0, ACROSS, 3};
    memset(coefficients->bends, 0, sizeof coefficients->bends);
    float stiffness = surface->edge_stiffness ? 1 : 0;
    for (int k = 0; k < ring->sides; k++) {
        int bend = ring->sides == 3 ? TRIANGLE_BENDS[k] : k;
        if (coefficients->curved)
            coefficients->bends[bend].bulge = surface->edge_bulges[ring->edges[k]];
        coefficients->bends[bend].spread = surface->edge_spreads[ring->edges[k]];
        /* On a banded crease the band makes the sides agree, so each has its own spread. */
        if (upright && surface->edge_banded[ring->edges[k]])
            coefficients->bends[bend].spread = spread_between(
                scaled_normal(surface, n[k]), scaled_normal(surface, n[(k + 1) % ring->sides]));
        if (stiffness)
            stiffness = minf(stiffness, surface->edge_stiffness[ring->edges[k]]);
    }
    for (int a = 0, b = 2; ring->sides == 4 && a < 2; a++, b++) {
        coefficients->bends[ACROSS].spread +=
            spread_between(scaled_normal(surface, n[a]), scaled_normal(surface, n[b]));
        if (!coefficients->curved)
            continue;
        Vec3 chord = sub(p[b], p[a]);
        Vec3 bulge = sub(scale(n[b], dot(chord, n[b])), scale(n[a], dot(chord, n[a])));
        coefficients->bends[ACROSS].bulge =
            add_scaled(coefficients->bends[ACROSS].bulge, bulge,
                       phong_strength(surface, ring->vertices, 4) * (1 - stiffness));
    }
}

/* Gathers what needs no layer: the flat patch, its normals, directions and bends. */
static inline Ring gather_shape(const mt_surface *surface, int32_t half_edge, bool upright,
                                PatchCoefficients *coefficients) {
    const mt_cage *cage = surface->cage;
    int32_t patch = half_edge / 4;
    Ring ring = {.sides = patch_sides(cage, patch), .patch = patch};
    Vec3 p[4] = {0};
    Vec3 n[4] = {0};
    Vec3 d[4] = {0};
    float mitres[4] = {0};
    coefficients->unit_scale = load3(surface->desc.unit_scale, 0);
    for (int k = 0; k < ring.sides; k++, half_edge = next_half_edge(cage, half_edge)) {
        ring.corners[k] = cage->half_edge_corners[half_edge];

        ring.vertices[k] = cage->half_edge_vertices[half_edge];
        ring.edges[k] = cage->half_edge_edges[half_edge];
        p[k] = load3(surface->desc.positions, (size_t)ring.vertices[k]);
        n[k] = corner_normal(surface, ring.corners[k]);
        d[k] = upright ? surface->uprights[surface->corner_sectors[ring.corners[k]]]
                       : surface->directions[ring.vertices[k]];
        mitres[k] = length(mul(d[k], coefficients->unit_scale));
    }
    coefficients->quad = ring.sides == 4;
    coefficients->curved = surface->desc.phong != 0;
    coefficients->flat = bilinear3(p, ring.sides);
    coefficients->normal = bilinear3(n, ring.sides);
    coefficients->direction = bilinear3(d, ring.sides);

    coefficients->mitre = bilinear(mitres, ring.sides);
    add_bends(surface, &ring, p, n, upright, coefficients);
    return ring;
}

static Directions directions_of(const PatchCoefficients *shape) {
    Directions directions = {.corners = shape->direction, .mitre = shape->mitre};
    memcpy(directions.bends, shape->bends, sizeof directions.bends);
    return directions;
}

Directions gather_blended(const mt_surface *surface, int32_t half_edge) {
    PatchCoefficients shape;
    gather_shape(surface, half_edge, false, &shape);
    return directions_of(&shape);
}

static void gather_carrier(const mt_surface *surface, int32_t half_edge, Carrier *carrier) {
    PatchCoefficients rest;
    gather_shape(surface->rest, half_edge, true, &rest);
    carrier->rest_flat = rest.flat;
    carrier->rest_upright = directions_of(&rest);
    carrier->rest_blended = gather_blended(surface->rest, half_edge);
    carrier->blended = gather_blended(surface, half_edge);
}

void gather_coefficients(const mt_surface *surface, int32_t half_edge,
                         PatchCoefficients *coefficients) {
    int32_t patch = half_edge / 4;
    bool upright = is_upright(surface, patch);
    Ring ring = gather_shape(surface, half_edge, upright, coefficients);
    coefficients->surface = surface;
    coefficients->bands = strips_of(&surface->band_index, patch);
    coefficients->borders = strips_of(&surface->border_index, patch);
    coefficients->limited = is_limited(surface, patch);
    coefficients->carried = upright && surface->rest;
    if (coefficients->carried)
        gather_carrier(surface, half_edge, &coefficients->carrier);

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
    float mask[4] = {1, 1, 1, 1};
    for (int k = 0; k < ring.sides; k++)
        mask[k] = vertex_mask(surface, ring.vertices[k]);
    for (int k = 0; k < 4 && is_inverted(surface, patch); k++)
        mask[k] *= coefficients->layer->kind == MT_HEIGHT ? -1 : 1;
    coefficients->mask = bilinear(mask, ring.sides);

    coefficients->inverse_scale = surface->inverse_scale;
    gather_projection(surface, &ring, coefficients);
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        Vec3 tangents[4] = {0};
        for (int k = 0; k < ring.sides; k++)
            tangents[k] = surface->tangents[ring.corners[k]];
        coefficients->tangent = bilinear3(tangents, ring.sides);
        coefficients->handedness = patch_uv_area(surface, patch) < 0 ? -1 : 1;
    }
}

mt_status samples_reserve(Samples *samples, size_t count) {
    enum { ARRAYS = 17, WIDEST_VECTOR = 8 };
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
    samples->closeness = next += stride;
    for (int axis = 0; axis < 3; axis++) {
        samples->base[axis] = next += stride;
        samples->offset[axis] = next += stride;
        samples->direction[axis] = next += stride;
        samples->normal[axis] = next += stride;
    }
    return MT_OK;
}
