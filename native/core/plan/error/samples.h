/* The points within a patch at which Error mode checks its mesh. */
#pragma once

#include "plan/error/greedy.h"
#include "surface/surface.h"

/* The number of texels that the patch's first side crosses. */
double texels_along_side(const PatchCoefficients *coefficients);
/* Fails with MT_TOO_MANY_TEXELS if checking the surface would take too much time or memory. */
mt_status check_texel_count(const mt_surface *surface);
/* Appends a patch's samples row by row, without positions: one for every texel, and a grid of at
 * least `cells` across. */
mt_status add_samples(const mt_surface *surface, const PatchCoefficients *coefficients,
                      int32_t cells, mt_job *job, SampleList *samples);
/* Appends a sample at (u, v), unless it is on or beyond the boundary, which has its own. */
mt_status add_sample(SampleList *samples, int sides, double u, double v);
