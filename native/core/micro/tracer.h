/* Nearest points, for the core's own use. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

typedef struct {
    Vec3 origin, along_u, along_v;
    int32_t index;
} Triangle;

static inline Triangle triangle_of(const float *positions, const int32_t *triangles,
                                   int32_t index) {
    const int32_t *corners = triangles + 3 * (size_t)index;
    Vec3 origin = load3(positions, (size_t)corners[0]);
    return (Triangle){origin, sub(load3(positions, (size_t)corners[1]), origin),
                      sub(load3(positions, (size_t)corners[2]), origin), index};
}

static inline Vec3 triangle_point(const Triangle *triangle, Vec2 at) {
    return add_scaled(add_scaled(triangle->origin, triangle->along_u, at.u), triangle->along_v,
                      at.v);
}

/* The way from a point to the nearest point of a mesh, and the triangle that this lies on. */
typedef struct {
    Vec3 way;
    int32_t leaf;             /* of the tree, at or near the triangle */
    const Triangle *triangle; /* null if the point is not finite */
} Gap;

Gap gap_to_triangle(const Triangle *triangle, Vec3 point);
/* The search ends early at a triangle that the point lies right over, within `reach`. It starts
 * from the best of `count` gaps nearby. */
Gap gap_to_mesh(const mt_tracer *tracer, Vec3 point, float reach, const Gap *nearby, int count);
