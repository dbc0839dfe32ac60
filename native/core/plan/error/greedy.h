/* Inserts the worst point of the worst triangles, again and again (Garland and Heckbert, Fast
 * Polygonal Approximation of Terrains and Height Fields, 1995). */
#pragma once

#include "plan/error/gauge.h"
#include "plan/planner.h"

/* Refines a begun mesh until it holds the tolerance, and raises `error` to what is left. */
mt_status refine_mesh(Planner *planner, const Gauge *gauge, const Probing *probing, Delaunay *mesh,
                      float tolerance, float *error);
