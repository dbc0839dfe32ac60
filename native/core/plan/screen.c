/* Screen mode's measure, for four spans at once. */
#include "plan/screen.h"

#define LANES 4
#include "base/lanes.h"

/* Outside the view, edges lengthen by this share of their distance from it, up to a limit. */
static const float OUTSIDE_GROWTH = 1.0f / 16;
static const float OUTSIDE_LIMIT = 16;
static const float BACK_LIMIT = 4;
/* The growth starts this many edges outside. A subpatch has one density, so those across the
 * frame's border must not feel it. */
static const float OUTSIDE_MARGIN = 6;

INLINE Floats lesser(Floats a, Floats b) {
    return choose(a < b, a, b);
}
INLINE Floats greater(Floats a, Floats b) {
    return choose(a > b, a, b);
}
INLINE Floats3 sub3(Floats3 a, Floats3 b) {
    return (Floats3){a.x - b.x, a.y - b.y, a.z - b.z};
}
INLINE Floats3 turned(const float m[12], Floats3 a) {
    return (Floats3){m[0] * a.x + m[1] * a.y + m[2] * a.z, m[4] * a.x + m[5] * a.y + m[6] * a.z,
                     m[8] * a.x + m[9] * a.y + m[10] * a.z};
}
INLINE Floats3 moved(const float m[12], Floats3 a) {
    a = turned(m, a);
    return (Floats3){a.x + m[3], a.y + m[7], a.z + m[11]};
}

/* The parts of a view that are the same for all points. */
typedef struct {
    const mt_view *view;
    float bounds[4], slants[4], corner;
} Frustum;

static Frustum frustum_of(const mt_view *view) {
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

float outside_distance(const mt_view *view, const Vec3 *points, int count) {
    Frustum frustum = frustum_of(view);
    Floats3 lanes[4];
    for (int i = 0; i < count; i++)
        lanes[i] = splat3(points[i]);
    return outside(&frustum, lanes, count)[0];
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
static float back_coarsening(const mt_view *view, Span span) {
    Vec3 middle = add(transform_point(view->to_camera, span.a->position),
                      transform_point(view->to_camera, span.b->position));
    Vec3 view_direction =
        view->projection == MT_ORTHOGRAPHIC ? (Vec3){0, 0, -1} : normalize(middle);
    Vec3 facing = transform_direction(view->to_camera, add(span.a->direction, span.b->direction));
    return lerpf(1, BACK_LIMIT,
                 clampf((dot(view_direction, normalize(facing)) - 0.25f) * 2.5f, 0, 1));
}

INLINE Floats view_factors(const mt_plan_desc *desc, const Frustum *frustum, const Span *spans) {
    const mt_view *view = frustum->view;
    Floats3 a = {0};
    Floats3 b = {0};
    Floats density = {0};
    EACH_LANE {
        Vec3 from = spans[lane].a->position;
        Vec3 to = spans[lane].b->position;
        a.x[lane] = from.x;
        a.y[lane] = from.y;
        a.z[lane] = from.z;
        b.x[lane] = to.x;
        b.y[lane] = to.y;
        b.z[lane] = to.z;
        density[lane] = spans[lane].a->density + spans[lane].b->density;
    }
    Floats3 ends[2] = {moved(view->to_camera, a), moved(view->to_camera, b)};
    Floats3 chord = turned(view->to_camera, sub3(b, a));
    Floats size = root(dot3(chord, chord));
    Floats target = desc->pixels * view_depth(frustum, ends[0], ends[1]) / view->focal;
    if (desc->outside != MT_KEEP) {
        /* The stretch's own length allows for relief between its ends. */
        Floats beyond = at_least(outside(frustum, ends, 2) - size - OUTSIDE_MARGIN * target, 0);
        target = lesser(target + OUTSIDE_GROWTH * beyond, OUTSIDE_LIMIT * target);
    }
    if (desc->coarsen_back)
        EACH_LANE target[lane] *= back_coarsening(view, spans[lane]);
    return density / 2 * (size / target);
}

void screen_factors(const mt_plan_desc *desc, const Span *spans, int count, float *factors) {
    memset(factors, 0, (size_t)count * sizeof *factors);
    for (const mt_view *view = desc->views; view < desc->views + desc->view_count; view++) {
        Frustum frustum = frustum_of(view);
        for (int first = 0; first < count; first += LANES) {
            Span group[LANES];
            EACH_LANE group[lane] = spans[mini(first + lane, count - 1)];
            Floats asked = view_factors(desc, &frustum, group);
            for (int lane = 0; lane < mini(LANES, count - first); lane++)
                factors[first + lane] = maxf(factors[first + lane], asked[lane]);
        }
    }
}
