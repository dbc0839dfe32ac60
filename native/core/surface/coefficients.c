/* Gathers one patch's controls into polynomials. */
#define LANES 1
#include "surface/projection.h"

/* The bend of one side, which it takes from its edge so that neighbours agree. */
INLINE Bend side_bend(const mt_surface *surface, const Ring *ring, int side, bool upright) {
    int32_t edge = ring->edges[side];
    Bend bend = {.spread = surface->edge_spreads[edge]};
    if (surface->desc.phong)
        bend.bulge = surface->edge_bulges[edge];
    /* On a banded crease the band makes the sides agree, so each has its own spread. */
    if (upright && surface->edge_banded[edge]) {
        int32_t next = ring->corners[side + 1 < ring->sides ? side + 1 : 0];
        bend.spread =
            spread_between(scaled_normal(surface, corner_normal(surface, ring->corners[side])),
                           scaled_normal(surface, corner_normal(surface, next)));
    }
    return bend;
}

/* The bend that stands for both diagonals of a quad, whose corners have these normals. */
INLINE Bend diagonal_bend(const mt_surface *surface, const Ring *ring, Corners3 p, Corners3 n) {
    Bend bend = {0};
#pragma GCC unroll 2
    for (int a = 0; a < 2; a++)
        bend.spread += spread_between(scaled_normal(surface, at_corner(n, a)),
                                      scaled_normal(surface, at_corner(n, a + 2)));
    if (!surface->desc.phong)
        return bend;
    float stiffness = surface->edge_stiffness ? 1 : 0;
    for (int k = 0; k < 4 && stiffness; k++)
        stiffness = minf(stiffness, surface->edge_stiffness[ring->edges[k]]);
    float strength = phong_strength(surface, ring->vertices, 4) * (1 - stiffness);
#pragma GCC unroll 2
    for (int a = 0; a < 2; a++) {
        Vec3 chord = sub(at_corner(p, a + 2), at_corner(p, a));
        Vec3 near = at_corner(n, a);
        Vec3 far = at_corner(n, a + 2);
        Vec3 bulge = sub(scale(far, dot(chord, far)), scale(near, dot(chord, near)));
        bend.bulge = add_scaled(bend.bulge, bulge, strength);
    }
    return bend;
}

INLINE Ring ring_from(const mt_cage *cage, int32_t half_edge) {
    Ring ring = {.sides = patch_sides(cage, half_edge / 4), .patch = half_edge / 4};
    /* Two bits for each corner of the ring, by the corner that it starts at. */
    static const uint8_t ORDERS[2][4] = {{0xA4, 0x09, 0x52}, {0xE4, 0x39, 0x4E, 0x93}};
    int order = ORDERS[ring.sides - 3][half_edge & 3];
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) {
        int32_t at = (half_edge & ~3) + (order >> 2 * k & 3);
        ring.corners[k] = cage->half_edge_corners[at];
        ring.vertices[k] = cage->half_edge_vertices[at];
        ring.edges[k] = cage->half_edge_edges[at];
    }
    return ring;
}

/* Gathers what needs no layer: the flat patch, its normals, directions and bends. */
INLINE Ring gather_shape(const mt_surface *restrict surface, int32_t half_edge, bool upright,
                         PatchCoefficients *restrict coefficients) {
    Ring ring = ring_from(surface->cage, half_edge);
    Corners3 p = corners3_at(surface->desc.positions, ring.vertices);
    Corners3 n = corners3_of_groups(surface->fan_normals, surface->cage->corner_fans, ring.corners);
    Corners3 d = upright
                     ? corners3_of_groups(surface->uprights, surface->corner_sectors, ring.corners)
                     : corners3_at(surface->directions, ring.vertices);
    Vec3 unit = coefficients->unit_scale = load3(surface->desc.unit_scale, 0);
    Corners3 scaled = {d.x * unit.x, d.y * unit.y, d.z * unit.z};
    coefficients->quad = ring.sides == 4;
    coefficients->curved = surface->desc.phong != 0;
    coefficients->flat = corners_bilinear3(p, ring.sides);
    coefficients->normal = corners_bilinear3(n, ring.sides);
    coefficients->direction = corners_bilinear3(d, ring.sides);
    coefficients->mitre = corners_bilinear(corners_root(corners_dot(scaled, scaled)), ring.sides);

    Bend *bends = coefficients->bends;
    bends[0] = side_bend(surface, &ring, 0, upright);
    if (ring.sides == 4) {
        bends[1] = side_bend(surface, &ring, 1, upright);
        bends[2] = side_bend(surface, &ring, 2, upright);
        bends[3] = side_bend(surface, &ring, 3, upright);
        bends[ACROSS] = diagonal_bend(surface, &ring, p, n);
    } else {
        bends[1] = bends[2] = (Bend){0};
        bends[3] = side_bend(surface, &ring, 2, upright);
        bends[ACROSS] = side_bend(surface, &ring, 1, upright);
    }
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

static __attribute__((noinline)) void gather_carrier(const mt_surface *surface, int32_t half_edge,
                                                     Carrier *carrier) {
    PatchCoefficients rest;
    gather_shape(surface->rest, half_edge, true, &rest);
    carrier->rest_flat = rest.flat;
    carrier->rest_upright = directions_of(&rest);
    carrier->rest_blended = gather_blended(surface->rest, half_edge);
    carrier->blended = gather_blended(surface, half_edge);
}

void gather_coefficients(const mt_surface *restrict surface, int32_t half_edge,
                         PatchCoefficients *restrict coefficients) {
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
    coefficients->layer = patch_layer(surface, patch);
    if (!coefficients->layer)
        return;
    Corners mask = {1, 1, 1, 1};
    if (surface->mask)
        mask = corners_at(surface->mask, 1, ring.vertices);
    if (is_inverted(surface, patch) && coefficients->layer->kind == MT_HEIGHT)
        mask = -mask;
    coefficients->mask = corners_bilinear(mask, ring.sides);
    coefficients->inverse_scale = surface->inverse_scale;
    gather_projection(surface, &ring, coefficients);
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        coefficients->tangent =
            corners_bilinear3(corners3_at(surface->tangents, ring.corners), ring.sides);
        coefficients->handedness = patch_uv_area(surface, patch) < 0 ? -1 : 1;
    }
}

mt_status samples_reserve(Samples *samples, size_t count) {
    enum { ARRAYS = 21, WIDEST_VECTOR = 8 };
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
    for (int k = 0; k < 4; k++)
        samples->values[k] = next += stride;
    for (int axis = 0; axis < 3; axis++) {
        samples->base[axis] = next += stride;
        samples->offset[axis] = next += stride;
        samples->direction[axis] = next += stride;
        samples->normal[axis] = next += stride;
    }
    return MT_OK;
}
