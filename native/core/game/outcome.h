/* A change to a few triangles, and the errors that it would leave. */
#pragma once

#include "game/simplifier.h"

/* No triangle gets thinner than this share of its length. */
static const float THINNEST = 0.004f;

/* A triangle, with its two sides from the first corner and their products. */
typedef struct {
    int32_t number, vertices[3], wedges[3];
    Vec3 origin, u, v;
    float uu, uv, vv;
} Face;

/* The triangles that would take over the witnesses of some others. The first `moved` are new in
 * shape, and so is the side that leaves their first corner. */
typedef struct {
    int32_t count, moved, replaced_count;
    int32_t homeless; /* the first so many replaced ones have no likeness among the new */
    Face triangles[MOST_FAN + 2];
    int32_t replaced[MOST_FAN];
    int32_t homes[MOST_FAN]; /* for each that is replaced, which one to try first */
} Outcome;

/* Fills in the shape of a triangle that has its vertices. */
static inline void shape_triangle(const Simplifier *mesh, Face *triangle) {
    triangle->origin = position_of(mesh, triangle->vertices[0]);
    triangle->u = sub(position_of(mesh, triangle->vertices[1]), triangle->origin);
    triangle->v = sub(position_of(mesh, triangle->vertices[2]), triangle->origin);
    triangle->uu = dot(triangle->u, triangle->u);
    triangle->uv = dot(triangle->u, triangle->v);
    triangle->vv = dot(triangle->v, triangle->v);
}

/* A triangle as it is, starting at one of its corners. Its shape is not filled in. */
static inline void read_triangle(const Simplifier *mesh, int32_t corner, Face *triangle) {
    triangle->number = corner / 3;
    for (int k = 0; k < 3; k++, corner = corner_after(corner)) {
        triangle->vertices[k] = mesh->vertices[corner];
        triangle->wedges[k] = mesh->wedges[corner];
    }
}

static inline float longest_squared(const Face *triangle) {
    return maxf(maxf(triangle->uu, triangle->vv), triangle->uu + triangle->vv - 2 * triangle->uv);
}

/* Twice the signed area of a triangle's UVs, over the square of their extent. */
static inline float uv_fullness(const Simplifier *mesh, const Face *triangle) {
    const float *a = values_of(mesh, triangle->wedges[0]);
    const float *b = values_of(mesh, triangle->wedges[1]);
    const float *c = values_of(mesh, triangle->wedges[2]);
    Vec2 u = {b[0] - a[0], b[1] - a[1]};
    Vec2 v = {c[0] - a[0], c[1] - a[1]};
    return (u.u * v.v - u.v * v.u) / (u.u * u.u + u.v * u.v + v.u * v.u + v.v * v.v + 1e-30f);
}

/* Whether one triangle may take another's place, in space and in its UVs. */
static inline bool stays_fit(const Simplifier *mesh, const Face *before, const Face *after) {
    Vec3 old_normal = cross(before->u, before->v);
    Vec3 normal = cross(after->u, after->v);
    float old_area = length(old_normal);
    float area = length(normal);
    float old_fullness = old_area / (longest_squared(before) + 1e-30f);
    if (!(area >= minf(THINNEST, old_fullness) * longest_squared(after)) ||
        (old_fullness > 1e-4f && dot(old_normal, normal) <= 0))
        return false;
    float was = uv_fullness(mesh, before);
    float is = uv_fullness(mesh, after);
    return fabsf(was) < 1e-5f || (was < 0 ? -is : is) >= minf(0.25f * THINNEST, fabsf(was));
}

static inline Vec3 point_on(const Face *triangle, Vec2 at) {
    return add_scaled(add_scaled(triangle->origin, triangle->u, at.u), triangle->v, at.v);
}

/* The squared distance from a triangle, and the (u, v) of its nearest point. */
static inline float nearest(const Face *triangle, Vec3 point, Vec2 *at) {
    Vec3 offset = sub(point, triangle->origin);
    float along_u = dot(offset, triangle->u);
    float along_v = dot(offset, triangle->v);
    float uu = triangle->uu, uv = triangle->uv, vv = triangle->vv;
    float whole = uu * vv - uv * uv;
    float u = vv * along_u - uv * along_v;
    float v = uu * along_v - uv * along_u;
    if (u >= 0 && v >= 0 && u + v < whole) {
        *at = (Vec2){u / whole, v / whole};
    } else {
        /* The nearest point of each side, and by how much it beats the first corner. */
        float far_square = uu + vv - 2 * uv;
        float along_far = along_v - along_u + uu - uv;
        float s = clampf(along_u / (uu + 1e-30f), 0, 1);
        float t = clampf(along_v / (vv + 1e-30f), 0, 1);
        float r = clampf(along_far / (far_square + 1e-30f), 0, 1);
        float on_u = s * (2 * along_u - s * uu);
        float on_v = t * (2 * along_v - t * vv);
        float on_far = 2 * along_u - uu + r * (2 * along_far - r * far_square);
        *at = on_far > maxf(on_u, on_v) ? (Vec2){1 - r, r}
              : on_u > on_v             ? (Vec2){s, 0}
                                        : (Vec2){0, t};
    }
    Vec3 miss = sub(offset, add_scaled(scale(triangle->u, at->u), triangle->v, at->v));
    return dot(miss, miss);
}

/* The squared difference between one row of a table and a blend of three others. */
static inline float mismatch(const float *table, int32_t stride, int32_t width, int32_t row,
                             const int32_t *rows, Vec2 at) {
    const float *own = table + (size_t)row * (size_t)stride;
    const float *a = table + (size_t)rows[0] * (size_t)stride;
    const float *b = table + (size_t)rows[1] * (size_t)stride;
    const float *c = table + (size_t)rows[2] * (size_t)stride;
    float sum = 0;
    for (int32_t i = 0; i < width; i++) {
        float miss = a[i] - own[i] + at.u * (b[i] - a[i]) + at.v * (c[i] - a[i]);
        sum += miss * miss;
    }
    return sum;
}

/* Returns a witness's least squared error on any triangle, and writes which that is. The search
 * starts at that triangle, and ends at one that is `enough`. */
static inline float settle(const Simplifier *mesh, const Outcome *outcome, const Witness *witness,
                           float enough, int32_t *home) {
    const mt_simplify_desc *desc = mesh->desc;
    float least = INFINITY;
    for (int32_t left = outcome->count, i = *home; left-- && least > enough;
         i = i + 1 == outcome->count ? 0 : i + 1) {
        const Face *triangle = &outcome->triangles[i];
        Vec2 at;
        float error = nearest(triangle, witness->position, &at);
        if (error < least && witness->wedge >= 0) {
            float slide = mismatch(desc->corner_values, desc->corner_width, desc->measured_width,
                                   witness->wedge, triangle->wedges, at);
            error = maxf(error, minf(slide, witness->island));
            if (desc->vertex_width)
                error = maxf(error,
                             mismatch(desc->vertex_values, desc->vertex_width, desc->vertex_width,
                                      desc->triangles[witness->wedge], triangle->vertices, at));
        }
        if (error < least) {
            least = error;
            *home = i;
        }
    }
    return least;
}

/* An error's eighth power stands in for the largest error. Unlike that, it lets a vertex make room
 * for a neighbour. */
static inline float cost_of(float squared_error) {
    return squared_error * squared_error * squared_error * squared_error;
}

/* outcome.c: returns a squared distance above `limit` if a few points of the moved triangles find
 * one to the given mesh, or else `limit`. Witnesses would not notice a hollow that is bridged. */
float hovering(const Simplifier *mesh, const Outcome *outcome, float limit);
/* The move of the triangles' common first vertex that lowers the cost the most. */
Vec3 best_move(const Simplifier *mesh, const Outcome *outcome, float tolerance);
/* Moves the witnesses of the replaced triangles to their new ones. */
void reassign_witnesses(Simplifier *mesh, const Outcome *outcome);
