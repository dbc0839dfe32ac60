/* The tracer's tree of boxes, and nearest points for the core's own use. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

/* A node has up to so many children, and a leaf as many triangles. They are tested as lanes. */
enum { WIDTH = 4 };
/* The most nodes from the root to a leaf. */
enum { TALLEST = 72 };
/* A ray through an edge must not slip between its two triangles. */
static const float OVERLAP = 1e-4f;

typedef struct {
    float x[WIDTH], y[WIDTH], z[WIDTH];
} Lanes3;

static inline Vec3 get_lane(const Lanes3 *lanes, int32_t lane) {
    return (Vec3){lanes->x[lane], lanes->y[lane], lanes->z[lane]};
}

/* Where a node or leaf hangs. */
typedef struct {
    int32_t node, lane;
} Hook;

typedef struct {
    Lanes3 low, high;
    int32_t children[WIDTH]; /* a node, or ~leaf, or 0 for none, since that is the root */
    Hook parent;
} Node;

typedef struct {
    Lanes3 origin, along_u, along_v;
    int32_t triangles[WIDTH]; /* -1 for none */
    Hook parent;
} Leaf;

struct mt_tracer {
    Arena memory;
    Node *nodes;
    Leaf *leaves;
};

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
    int32_t triangle;   /* -1 if the point is not finite */
    int32_t leaf, lane; /* the triangle's place in the tree */
} Gap;

#define NO_GAP ((Gap){.triangle = -1, .leaf = -1})

/* These write to `gap`, since a returned struct would be read back sooner than the CPU can. */
void gap_to_triangle(const Triangle *triangle, Vec3 point, Gap *gap);
/* The same for the triangle that another gap of this tracer leads to. */
void gap_to_same(const mt_tracer *tracer, const Gap *other, Vec3 point, Gap *gap);
/* Any triangle will do that the point lies right over, within `reach`. The search starts at a gap
 * nearby, which may be NO_GAP. */
void gap_to_mesh(const mt_tracer *tracer, Vec3 point, float reach, const Gap *nearby, Gap *gap);
/* The square of the largest distance of three points from the triangle that a gap leads to. */
float farthest_square(const mt_tracer *tracer, const Gap *gap, const Vec3 points[3]);
