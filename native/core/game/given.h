/* Walks on the mesh that is being simplified, which find what lies under a vertex or an edge. */
#pragma once

#include "base/support.h"
#include "game/pulls.h"

typedef struct {
    Vec3 position;
    int32_t across; /* the corner beyond the opposite side, or -1 */
} GivenCorner;

/* The point of the given mesh under a vertex. */
typedef struct {
    Vec3 point;
    int32_t triangle;
    Vec2 at;
} Foot;

static inline int32_t corner_after(int32_t corner) {
    return (uint32_t)corner % 3 == 2 ? corner - 2 : corner + 1;
}
static inline int32_t corner_before(int32_t corner) {
    return (uint32_t)corner % 3 ? corner - 1 : corner + 2;
}

static inline Foot foot_at_corner(const GivenCorner *given, int32_t corner) {
    return (Foot){given[corner].position, corner / 3, domain_corner(corner % 3, 3)};
}

/* The (u, v) of the point nearest to `offset`, on the triangle that two sides span. */
static inline Vec2 nearest_on(Vec3 side_u, Vec3 side_v, Vec3 offset) {
    float along_u = dot(offset, side_u), along_v = dot(offset, side_v);
    float uu = dot(side_u, side_u), uv = dot(side_u, side_v), vv = dot(side_v, side_v);
    float whole = uu * vv - uv * uv;
    float u = vv * along_u - uv * along_v;
    float v = uu * along_v - uv * along_u;
    if (u >= 0 && v >= 0 && u + v < whole)
        return (Vec2){u / whole, v / whole};
    /* The nearest point of each side, and by how much it beats the first corner. */
    float far_square = uu + vv - 2 * uv;
    float along_far = along_v - along_u + uu - uv;
    float s = clampf(along_u / (uu + 1e-30f), 0, 1);
    float t = clampf(along_v / (vv + 1e-30f), 0, 1);
    float r = clampf(along_far / (far_square + 1e-30f), 0, 1);
    float on_u = s * (2 * along_u - s * uu);
    float on_v = t * (2 * along_v - t * vv);
    float on_far = 2 * along_u - uu + r * (2 * along_far - r * far_square);
    return on_far > maxf(on_u, on_v) ? (Vec2){1 - r, r} : on_u > on_v ? (Vec2){s, 0} : (Vec2){0, t};
}

/* The foot of a point, as far as a walk from a triangle near it finds. */
Foot find_foot(const GivenCorner *given, int32_t triangle, Vec3 point);

/* An edge, with the feet of its ends and a unit vector that stands upright on it. */
typedef struct {
    Vec3 start, end, up;
    const Foot *from, *to;
    int32_t vertices[2];
} Edge;

/* Cuts the given mesh under an edge, and returns the cut's largest squared distance from it, or
 * difference in the vertices' values. A result above `limit` is only a lower bound. `pulls` is
 * optional, and takes those on the start. */
float cut_error(const mt_simplify_desc *desc, const GivenCorner *given, const Edge *edge,
                float limit, Pulls *pulls);
