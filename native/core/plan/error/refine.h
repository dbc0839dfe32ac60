/* Error mode's Method. */
#pragma once

#include "plan/planner.h"

/* Appends the samples of a cage edge that keep it within the tolerance. */
mt_status refine_edge(Worker *worker, int32_t edge, DicedEdge *diced);
/* Appends one subpatch with a triangulation of its own. The region is always a whole patch. */
mt_status refine_patch(Worker *worker, const Region *region, int depth);
