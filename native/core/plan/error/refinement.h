/* Turns a finished triangulation into the points and faces that a plan keeps. */
#pragma once

#include "plan/error/delaunay.h"
#include "plan/plan.h"

/* Gives a subpatch its refinement and its counts. If it fails, the subpatch may still own one. */
mt_status write_refinement(const Delaunay *mesh, mt_job *job, Subpatch *subpatch);
