/* Error mode's planner. */
#pragma once

#include "plan/error/delaunay.h"
#include "plan/planner.h"

/* Gives each patch a triangulation of its own, which holds the tolerance. */
mt_status lay_out_to_tolerance(Planner *planner);

enum { MOST_ON_FRAME = 256 };

/* Refines a window of the worker's patch for a trial, and counts the vertices that it gets until
 * the planner's allowance is used up. The mesh spans `frame`, which lies around the window and
 * within the patch. It fails with MT_OVER_BUDGET if the frame's sides need over MOST_ON_FRAME
 * vertices. The surface's enclosures must be prepared. */
mt_status count_in_window(Worker *worker, Tile window, Tile frame, int32_t *count);
