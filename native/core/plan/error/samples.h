/* The places within a patch at which error mode checks its mesh. */
#pragma once

#include "plan/error/greedy.h"
#include "surface/surface.h"

/* Texels that the patch's first side crosses. */
double texels_along_side(const PatchCoefficients *coefficients);
mt_status check_texel_count(const mt_surface *surface);
/* Appends them row by row, without positions: every texel, and a grid of so many cells or more. */
mt_status add_samples(const mt_surface *surface, const PatchCoefficients *coefficients,
                      int32_t cells, mt_job *job, SampleList *samples);
