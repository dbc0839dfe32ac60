/* Finds the move of one vertex that brings its triangles nearest to some points. */
#pragma once

#include "base/vec.h"
#include <stdint.h>

enum { MOST_PULLS = 384 };

/* A pull is a point's signed distance, which falls by the product of its lever and the move. Start
 * with `clear_pulls`. */
typedef struct {
    int32_t count;
    float worst; /* the largest squared error of any point */
    Vec3 worst_point;
    float x[MOST_PULLS], y[MOST_PULLS], z[MOST_PULLS], distances[MOST_PULLS];
} Pulls;

static inline void clear_pulls(Pulls *pulls, Vec3 centre) {
    pulls->count = 0;
    pulls->worst = 0;
    pulls->worst_point = centre;
}

/* Of too many pulls, the stronger ones are kept. */
static inline void add_pull(Pulls *pulls, Vec3 point, float error, Vec3 lever, float distance) {
    if (error > pulls->worst) {
        pulls->worst = error;
        pulls->worst_point = point;
    }
    int32_t i = pulls->count++;
    if (i >= MOST_PULLS && fabsf(distance) <= fabsf(pulls->distances[i %= MOST_PULLS]))
        return;
    pulls->x[i] = lever.x;
    pulls->y[i] = lever.y;
    pulls->z[i] = lever.z;
    pulls->distances[i] = distance;
}

/* Uses the pulls up, and returns the move that lowers the sum of their distances' eighth powers the
 * most. `gain` takes the share of that sum that is left. */
Vec3 best_move(Pulls *pulls, float *gain);
