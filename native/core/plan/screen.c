/* Screen mode's measure, for four spans at once. */
#include "plan/screen.h"

/* Outside the view, edges lengthen by this share of their distance from it, up to a limit. */
static const float OUTSIDE_GROWTH = 1.0f / 16;
static const float OUTSIDE_LIMIT = 16;
static const float BACK_LIMIT = 4;
/* The growth starts this many edges outside. A subpatch has one density, so those across the
 * frame's border must not feel it. */
static const float OUTSIDE_MARGIN = 6;

Frustum frustum_of(const mt_view *view) {
    Frustum frustum = {.view = view,
                       .bounds = {-view->left, view->right, -view->bottom, view->top}};
    const float *bounds = frustum.bounds;
    for (int plane = 0; plane < 4; plane++)
        frustum.slants[plane] =
            view->projection == MT_PERSPECTIVE ? sqrtf(1 + bounds[plane] * bounds[plane]) : 1;
    float x = maxf(bounds[0], bounds[1]);
    float y = maxf(bounds[2], bounds[3]);
    frustum.corner = sqrtf(1 + x * x + y * y);
    return frustum;
}

/* outside_distance for each lane. */
INLINE Floats outside(const Frustum *frustum, const Floats3 *points, int count) {
    Floats farthest = {0};
    Floats least[5];
    if (frustum->view->projection == MT_PANORAMIC)
        return farthest;
    for (int plane = 0; plane < 5; plane++)
        least[plane] = splat(INFINITY);
    for (int i = 0; i < count; i++) {
        Floats3 p = points[i];
        Floats across[4] = {-p.x, p.x, -p.y, p.y};
        Floats depth = frustum->view->projection == MT_PERSPECTIVE ? -p.z : splat(1);
        for (int plane = 0; plane < 4; plane++)
            least[plane] = lesser(least[plane], across[plane] - frustum->bounds[plane] * depth);
        least[4] = lesser(least[4], p.z);
    }
    for (int plane = 0; plane < 4; plane++)
        farthest = greater(farthest, least[plane] / frustum->slants[plane]);
    return greater(farthest, least[4]);
}

float outside_distance(const Frustum *frustum, const Vec3 *points, int count) {
    Floats3 lanes[4];
    for (int i = 0; i < count; i++)
        lanes[i] = splat3(points[i]);
    return outside(frustum, lanes, count)[0];
}

/* What divides a length on screen, at the point of a stretch nearest to the camera. */
INLINE Floats view_depth(const Frustum *frustum, Floats3 a, Floats3 b) {
    const mt_view *view = frustum->view;
    if (view->projection == MT_ORTHOGRAPHIC)
        return splat(1);
    Floats3 along = sub3(b, a);
    Floats3 nearest = add3(a, scale3(along, clamp(-dot3(a, along) / dot3(along, along), 0, 1)));
    Floats depth = root(dot3(nearest, nearest));
    /* Beyond the frame's corner, depth would fall to zero beside the camera. */
    if (view->projection == MT_PERSPECTIVE)
        depth = greater(-nearest.z, depth / frustum->corner);
    return at_least(depth, maxf(view->clip_start, 1e-9f));
}

/* How much longer the edges of a span that faces away may be. The silhouette keeps its full
 * density. */
static Floats back_coarsening(const mt_view *view, Floats3 middle, Floats3 direction) {
    Floats3 view_direction =
        view->projection == MT_ORTHOGRAPHIC ? splat3((Vec3){0, 0, -1}) : normalize3(middle);
    Floats away = dot3(view_direction, normalize3(turned(view->to_camera, direction)));
    return mix(splat(1), splat(BACK_LIMIT), clamp((away - 0.25f) * 2.5f, 0, 1));
}

INLINE Floats view_factors(const mt_plan_desc *desc, const Frustum *frustum, const ProbeLanes *a,
                           const ProbeLanes *b) {
    const mt_view *view = frustum->view;
    Floats3 ends[2] = {moved(view->to_camera, a->position), moved(view->to_camera, b->position)};
    Floats size = length3(turned(view->to_camera, sub3(b->position, a->position)));
    Floats target = desc->pixels * view_depth(frustum, ends[0], ends[1]) / view->focal;
    if (desc->outside != MT_KEEP) {
        /* The stretch's own length allows for relief between its ends. */
        Floats beyond = at_least(outside(frustum, ends, 2) - size - OUTSIDE_MARGIN * target, 0);
        target = lesser(target + OUTSIDE_GROWTH * beyond, OUTSIDE_LIMIT * target);
    }
    if (desc->coarsen_back)
        target *= back_coarsening(view, add3(ends[0], ends[1]), add3(a->direction, b->direction));
    return (a->density + b->density) / 2 * (size / target);
}

Floats screen_factors(const Planner *planner, const ProbeLanes *a, const ProbeLanes *b) {
    Floats factors = {0};
    for (int32_t i = 0; i < planner->desc->view_count; i++)
        factors = greater(factors, view_factors(planner->desc, &planner->frustums[i], a, b));
    return factors;
}
