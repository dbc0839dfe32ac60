/* Projections: where in its layer's maps a point of a patch lies, for LANES points at once.
 *
 * With projection.c, this is their one home in C. kernels/evaluate.h reads the maps at these
 * coordinates, and Error mode finds its texels through patch_charts. */
#pragma once

#include "base/lanes.h"
#include "surface/surface.h"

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

/* How much a view counts. The cutoff spares sampling those that hardly show. */
INLINE Floats box_weight(BoxView view) {
    const float CUTOFF = 0.02f;
    Floats squared = view.facing * view.facing;
    return at_least(squared * squared - CUTOFF, 0);
}

/* One coordinate in the map, whose middle lies at the box's. It is a macro, so that it serves
 * doubles too. */
#define BOX_TO_MAP(row, across, up) TRANSFORMED(row, 0.5f + (across), 0.5f + (up))

INLINE MapPoint project_by_box(const mt_layer *layer, BoxView view) {
    Floats across = choose(view.facing < 0, -view.across, view.across);
    return (MapPoint){BOX_TO_MAP(layer->transform, across, view.up),
                      BOX_TO_MAP(layer->transform + 3, across, view.up)};
}
