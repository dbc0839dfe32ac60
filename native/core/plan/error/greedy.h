/* Inserts the worst point of the worst triangles, again and again (Garland and Heckbert, Fast
 * Polygonal Approximation of Terrains and Height Fields, 1995). */
#pragma once

#include "plan/error/gauge.h"
#include "plan/planner.h"

/* A job with one patch's share of the threads, among those that are being refined. */
static inline mt_job share_of_threads(const Planner *planner) {
    int32_t patches = __atomic_load_n(&planner->busy_patches, __ATOMIC_RELAXED);
    return (mt_job){.threads = worker_count(planner->job) / maxi(patches, 1)};
}

/* Refines a mesh until its changed triangles, and all that come of them, hold the tolerance. It
 * raises `error` to what they leave, and says whether any falls short. The editor is that of the
 * whole domain. */
mt_status refine_mesh(Planner *planner, const Gauge *gauge, const Probing *probing, Editor *editor,
                      float tolerance, float *error, bool *falls_short);
/* Refines only the triangles that may reach into a window of the domain. */
mt_status refine_window(Planner *planner, const Gauge *gauge, const Probing *probing,
                        Editor *editor, float tolerance, Tile window);
