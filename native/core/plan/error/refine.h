/* Error mode's planner. */
#pragma once

#include "plan/planner.h"

/* Gives each patch a triangulation of its own, which holds the tolerance. */
mt_status lay_out_to_tolerance(Planner *planner);
