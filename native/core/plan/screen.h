/* Screen mode's measure, which is most of what planning for a view costs. */
#pragma once

#include "plan/planner.h"

/* The stretch between two probes. */
typedef struct {
    const Probe *a, *b;
} Span;

/* span_factor for many at once, which in Screen mode is much quicker. */
void span_factors(const Planner *planner, bool quad, const Span *spans, int count, float *factors);

/* The segments that the most demanding view asks for. */
void screen_factors(const mt_plan_desc *desc, const Span *spans, int count, float *factors);

/* How far all the points lie beyond one plane of the view; 0 if there is no such plane. */
float outside_distance(const mt_view *view, const Vec3 *points, int count);
