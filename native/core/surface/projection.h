/* Projections: where in its layer's maps a point of a patch lies.
 *
 * This is their one home in C. kernels/evaluate.h reads the maps at these coordinates, and
 * enclosure/layer.c bounds them. */
#pragma once

#include "base/corners.h"
#include "base/lanes.h"
#if LANES > 1
#include "program/functions.h"
#endif
#include "surface/surface.h"

/* ---- Once for each patch ---- */

/* Faces this close to their vertex's direction belong to a curved surface: about 25 degrees. */
static const float FACETED_CURVE = 0.9f;

/* Gathers the points and normals that a layer without UVs is projected by. They stick to the
 * reference pose. */
INLINE void add_box_mapping(const mt_surface *surface, const Ring *ring,
                            PatchCoefficients *coefficients) {
    const mt_cage *cage = surface->cage;
    const mt_surface *reference = surface->desc.reference ? surface->desc.reference : surface;
    const float *m = coefficients->layer->transform;
    float unit = 1 / maxf(maxf(cage->extent.x, cage->extent.y), maxf(cage->extent.z, 1e-20f));
    Vec3 rows[3] = {{unit, 0, 0}, {0, unit, 0}, {0, 0, unit}};
    const float *frame = coefficients->layer->frame;
    if (frame[0] || frame[1] || frame[2]) {
        memcpy(rows, frame, sizeof rows);
        unit = length(rows[0]) / 3 + length(rows[1]) / 3 + length(rows[2]) / 3;
    }
    Corners3 p = corners3_at(cage->desc.positions, ring->vertices);
    p = (Corners3){p.x - cage->centre.x, p.y - cage->centre.y, p.z - cage->centre.z};
    Corners3 placed = {corners_dot(corners_splat(rows[0]), p),
                       corners_dot(corners_splat(rows[1]), p),
                       corners_dot(corners_splat(rows[2]), p)};
    Corners3 own = corners3_of_groups(reference->fan_normals, cage->corner_fans, ring->corners);
    Corners3 shared = corners3_at(reference->directions, ring->vertices);
    Corners size = corners_root(corners_dot(shared, shared));
    Corners inverse = corners_where(size > 1e-20f, 1 / size, (Corners){0});
    shared = (Corners3){shared.x * inverse, shared.y * inverse, shared.z * inverse};
    CornerMask curves = (corners_dot(own, shared) > FACETED_CURVE) | (corners_dot(own, own) == 0);
    Corners3 normals = {corners_where(curves, shared.x, own.x),
                        corners_where(curves, shared.y, own.y),
                        corners_where(curves, shared.z, own.z)};
    coefficients->box = corners_bilinear3(placed, ring->sides);
    coefficients->box_normal = corners_bilinear3(normals, ring->sides);
    coefficients->uv_per_length =
        (Bilinear){.origin = unit * sqrtf(fabsf(m[0] * m[4] - m[1] * m[3]))};
}

INLINE void add_uv_mapping(const mt_surface *surface, const Ring *ring,
                           PatchCoefficients *coefficients) {
    const mt_layer *layer = coefficients->layer;
    Corners u = corners_at(layer->uvs, 2, ring->corners);
    Corners v = corners_at(layer->uvs + 1, 2, ring->corners);
    Corners s = TRANSFORMED(layer->transform, u, v);
    Corners t = TRANSFORMED(layer->transform + 3, u, v);
    Corners scales;
    for (int k = 0; k < 4; k++)
        scales[k] = uv_scale(surface, ring->patch, ring->vertices[k]);
    coefficients->s = corners_bilinear(s, ring->sides);
    coefficients->t = corners_bilinear(t, ring->sides);
    coefficients->uv_per_length = corners_bilinear(scales, ring->sides);
    coefficients->low = (Vec2){INFINITY, INFINITY};
    coefficients->high = (Vec2){-INFINITY, -INFINITY};
    for (int k = 0; layer->tiles && k < 4; k++) {
        coefficients->low =
            (Vec2){minf(coefficients->low.u, s[k]), minf(coefficients->low.v, t[k])};
        coefficients->high =
            (Vec2){maxf(coefficients->high.u, s[k]), maxf(coefficients->high.v, t[k])};
    }
}

static inline void add_elements(const mt_cage *cage, const Ring *ring, Elements *elements) {
    elements->face = cage->patch_faces[ring->patch];
    for (int k = 0; k < 4; k++) {
        elements->corners[k] = ring->corners[k];
        elements->vertices[k] = cage->desc.corner_vertices[ring->corners[k]];
    }
}

/* Adds the coefficients that say where a patch lies in its layer's maps, or its program's inputs.
 */
INLINE void gather_projection(const mt_surface *surface, const Ring *ring,
                              PatchCoefficients *coefficients) {
    if (coefficients->layer->program)
        add_elements(surface->cage, ring, &coefficients->elements);
    else if (coefficients->layer->uvs)
        add_uv_mapping(surface, ring, coefficients);
    else
        add_box_mapping(surface, ring, coefficients);
}

/* ---- For LANES points of it ---- */

/* Coordinates in a map, after the layer's transform. */
typedef struct {
    Floats s, t;
} MapPoint;

INLINE MapPoint project_by_uvs(const PatchCoefficients *coefficients, Floats u, Floats v) {
    return (MapPoint){blend(coefficients->s, u, v), blend(coefficients->t, u, v)};
}

/* Returns the UDIM number of each point, and moves the point into that tile's own square. A patch
 * that ends on a tile's border belongs to the tile that it lies in. */
INLINE Ints enter_tile(const PatchCoefficients *coefficients, MapPoint *point) {
    Vec2 low = {floorf(coefficients->low.u + 1e-4f), floorf(coefficients->low.v + 1e-4f)};
    Vec2 high = {maxf(ceilf(coefficients->high.u - 1e-4f) - 1, low.u),
                 maxf(ceilf(coefficients->high.v - 1e-4f) - 1, low.v)};
    Ints column = floor_to_ints(clamp(clamp(point->s, low.u, high.u), 0, 9));
    Ints row = floor_to_ints(clamp(clamp(point->t, low.v, high.v), 0, 99));
    point->s -= to_floats(column);
    point->t -= to_floats(row);
    return 1001 + column + 10 * row;
}

/* A point in one of the three triplanar views. Each is seen from outside, upright and unmirrored,
 * so `across` changes its sign on the side of the box where `facing` is negative. */
typedef struct {
    Floats facing, across, up;
} BoxView;

INLINE BoxView box_view(Floats3 position, Floats3 normal, int axis) {
    return axis == 0   ? (BoxView){normal.x, position.y, position.z}
           : axis == 1 ? (BoxView){-normal.y, position.x, position.z}
                       : (BoxView){normal.z, position.x, position.y};
}

/* This spares sampling the views that hardly show. */
static const float BOX_CUTOFF = 0.02f;

/* How much a view counts. */
INLINE Floats box_weight(BoxView view) {
    Floats squared = view.facing * view.facing;
    return at_least(squared * squared - BOX_CUTOFF, 0);
}

/* The map's middle lies at the box's. */
INLINE MapPoint project_by_box(const mt_layer *layer, BoxView view) {
    Floats across = 0.5f + choose(view.facing < 0, -view.across, view.across);
    return (MapPoint){TRANSFORMED(layer->transform, across, 0.5f + view.up),
                      TRANSFORMED(layer->transform + 3, across, 0.5f + view.up)};
}

#if LANES > 1
/* Projects from the frame's z axis or its origin. A turn is the shorter the nearer a point is to
 * those, so this also scales the filter's width. */
INLINE MapPoint project_around(const mt_layer *layer, Floats3 p, Floats *width) {
    Floats around = arctangent(p.x, -p.y) * (0.5f / HALF_TURN);
    Floats radius = root(p.x * p.x + p.y * p.y);
    bool is_sphere = layer->mapping == MT_SPHERE;
    Floats up = is_sphere ? arctangent(p.z, radius) * (1 / HALF_TURN) : p.z;
    Floats area = 2 * HALF_TURN * (is_sphere ? HALF_TURN * dot3(p, p) : radius);
    *width /= root(at_least(area, 1e-12f));
    return (MapPoint){TRANSFORMED(layer->transform, around, up),
                      TRANSFORMED(layer->transform + 3, around, up)};
}
#endif
