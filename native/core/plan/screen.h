/* Screen mode's measure, which is most of what planning for a view costs. */
#pragma once

#include "plan/planner.h"

#define LANES 4
#include "base/lanes.h"

/* A Probe in each lane. */
typedef struct {
    Floats u, v;
    Floats3 position, direction;
    Floats density;
} ProbeLanes;

/* The parts of a view that are the same for all points. */
struct Frustum {
    const mt_view *view;
    float bounds[4], slants[4], corner;
};

Frustum frustum_of(const mt_view *view);

/* The segments that the most demanding view asks for, between each two probes. */
Floats screen_factors(const Planner *planner, const ProbeLanes *a, const ProbeLanes *b);

/* How far all the points lie beyond one plane of the view; 0 if there is no such plane. */
float outside_distance(const Frustum *frustum, const Vec3 *points, int count);

/* transform_direction and transform_point for each lane. */
INLINE Floats3 turned(const float m[12], Floats3 a) {
    return (Floats3){m[0] * a.x + m[1] * a.y + m[2] * a.z, m[4] * a.x + m[5] * a.y + m[6] * a.z,
                     m[8] * a.x + m[9] * a.y + m[10] * a.z};
}
INLINE Floats3 moved(const float m[12], Floats3 a) {
    a = turned(m, a);
    return (Floats3){a.x + m[3], a.y + m[7], a.z + m[11]};
}
