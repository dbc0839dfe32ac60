/* Samples where the surface turns although its maps do not: along bands, along the borders of
 * spared faces, and under ceilings. */
#pragma once

#include "plan/error/greedy.h"
#include "surface/surface.h"

/* How many equal steps the patch's side along v = 0 needs to see those turns. */
int32_t outline_cells(const PatchCoefficients *coefficients);
/* Appends samples for those within a patch. */
mt_status add_outline_samples(const PatchCoefficients *coefficients, SampleList *samples);

/* Whether relief rises steeply beside an edge that itself stays in place. That edge needs vertices
 * below those on top of the wall, or the wall's triangles would stand out like fins. */
bool is_foot_of_wall(const mt_surface *surface, int32_t edge);
/* evaluate_edge for such an edge, as if the relief did not fade. */
void evaluate_top_of_wall(Sampler sampler, int32_t edge, int32_t count);
