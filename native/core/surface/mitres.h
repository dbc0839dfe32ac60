/* Finds a vector from its dot products with the normals that meet at a vertex or an edge. */
#pragma once

#include "surface/surface.h"

/* Least squares over conditions x . normal = value. */
typedef struct {
    Vec3 rows[3], target;
} Conditions;

static inline void add_condition(Conditions *c, Vec3 normal, float value, float weight) {
    Vec3 weighted = scale(normal, weight);
    c->rows[0] = add_scaled(c->rows[0], weighted, normal.x);
    c->rows[1] = add_scaled(c->rows[1], weighted, normal.y);
    c->rows[2] = add_scaled(c->rows[2], weighted, normal.z);
    c->target = add_scaled(c->target, weighted, value);
}

/* Solves the conditions by iterated damping. That is exact where the normals span a direction well,
 * and gives zero where they hardly do. */
static inline Vec3 solve(const Conditions *c) {
    const float DAMPING = 0.01f;
    enum { REFINEMENTS = 4 };
    float trace = c->rows[0].x + c->rows[1].y + c->rows[2].z;
    float unit = trace > 1e-20f ? 1 / trace : 0;
    Vec3 a = scale(c->rows[0], unit);
    Vec3 b = scale(c->rows[1], unit);
    Vec3 d = scale(c->rows[2], unit);
    Vec3 damped_a = add(a, (Vec3){DAMPING, 0, 0});
    Vec3 damped_b = add(b, (Vec3){0, DAMPING, 0});
    Vec3 damped_d = add(d, (Vec3){0, 0, DAMPING});
    Vec3 x = {0};
    Vec3 bd = cross(damped_b, damped_d);
    Vec3 da = cross(damped_d, damped_a);
    Vec3 ab = cross(damped_a, damped_b);
    for (int i = 0; i < REFINEMENTS; i++) {
        Vec3 rest = sub(scale(c->target, unit), (Vec3){dot(a, x), dot(b, x), dot(d, x)});
        x = add_scaled(x, (Vec3){dot(bd, rest), dot(da, rest), dot(ab, rest)},
                       1 / dot(damped_a, bd));
    }
    return x;
}

/* The solution as a mitre, which is never longer than LONGEST_MITRE. */
static inline Vec3 solve_mitre(const Conditions *c) {
    Vec3 mitre = solve(c);
    return scale(mitre, LONGEST_MITRE / maxf(length(mitre), LONGEST_MITRE));
}
