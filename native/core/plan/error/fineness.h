/* Tells beforehand whether relief is too fine for any mesh within the budget. */
#pragma once

#include "plan/planner.h"

/* Fails with MT_TOO_FINE if so. Planning would take many minutes, and leave only noise. */
mt_status check_fineness(const Planner *planner);
