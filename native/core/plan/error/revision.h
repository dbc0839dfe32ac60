/* A revision plans again after the surface has changed in some places. It keeps the vertices of the
 * plan before it, and judges only what lies near those places. */
#pragma once

#include "base/boxes.h"
#include "plan/error/delaunay.h"
#include "plan/plan.h"

/* Boxes are on the flat cage, in object space. */
struct Revision {
    const mt_plan *previous;
    BoxTree changed; /* where the surface is another, or has become strict */
    BoxTree strict;  /* where only STRICT_SHARE of the tolerance is used */
};

/* The rest of the tolerance is left for moving vertices afterwards. */
static const float STRICT_SHARE = 0.5f;

static inline bool meets_any(const BoxTree *tree, Box box) {
    return next_found(&(BoxSearch){.tree = tree, .box = box}) >= 0;
}

/* Whether the flat patch meets any box of a tree, within the triangle between three samples. */
bool triangle_meets_any(const BoxTree *tree, const Bilinear3 *flat, const Sample corners[3]);

/* Triangulates a patch as the previous plan did. The caller has put the boundary in the mesh's
 * `vertices`, with all that it had before. Inner vertices get no positions. The editor's changed
 * triangles are those that must be judged. */
mt_status resume_patch(const Revision *revision, int32_t patch, const Bilinear3 *flat,
                       Editor *editor);
