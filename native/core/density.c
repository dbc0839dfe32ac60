/* The modes: how many segments a stretch of surface should get. */
#include "planner.h"

/* Outside the view, edges lengthen by this share of their distance from it, up to a limit. */
static const float OUTSIDE_GROWTH = 1.0f / 16, OUTSIDE_LIMIT = 16, BACK_LIMIT = 4;
/* In edges. A leaf has one density, so those across the frame's border must not feel the fall. */
static const float OUTSIDE_MARGIN = 6;

static float vertex_density(const Planner *planner, int32_t vertex) {
    return planner->desc->density ? maxf(planner->desc->density[vertex], 0) : 1;
}

void worker_enter(Worker *worker, int32_t slot) {
    worker->slot = slot, worker->form_ready = false;
}

const Form *worker_form(Worker *worker) {
    if (!worker->form_ready) {
        const mt_cage *cage = worker->planner->surface->cage;
        int sides = patch_sides(cage, worker->slot / 4);
        float densities[4] = {0};
        for (int32_t k = 0, slot = worker->slot; k < sides; k++, slot = next_slot(cage, slot))
            densities[k] = vertex_density(worker->planner, cage->slot_vertices[slot]);
        worker->density = bilinear(densities, sides);
        make_form(worker->planner->surface, worker->slot, &worker->form);
        worker->form_ready = true;
    }
    return &worker->form;
}

void probe_surface(Worker *worker, int count, float spacing, Probe *probes) {
    const Samples *samples = &worker->samples;
    for (int i = 0; i < count; i++)
        samples->spacing[i] = spacing;
    worker->planner->evaluate(worker_form(worker), samples, 0, (size_t)count);
    for (int i = 0; i < count; i++)
        probes[i] = (Probe){{samples->u[i], samples->v[i]},
                            sample_position(samples, (size_t)i),
                            sample3(samples->direction, (size_t)i),
                            bilinear_at(worker->density, samples->u[i], samples->v[i])};
}

Probe probe_cage_vertex(const Planner *planner, int32_t vertex, Vec2 place) {
    return (Probe){place, load3(planner->surface->desc.positions, (size_t)vertex),
                   planner->surface->directions[vertex], vertex_density(planner, vertex)};
}

/* A triangle's domain counts as equilateral. */
static float domain_length(bool quad, Vec2 a, Vec2 b) {
    float du = b.u - a.u, dv = b.v - a.v;
    return sqrtf(du * du + dv * dv + (quad ? 0 : du * dv));
}

static float camera_distance(const mt_plan_desc *desc, Vec3 position) {
    float nearest = INFINITY;
    for (int32_t i = 0; i < desc->view_count; i++)
        nearest = minf(nearest, length(transform_point(desc->views[i].to_camera, position)));
    return nearest;
}

bool may_hide_peak(const Planner *planner, bool quad, const Probe *probes, int count, float reach) {
    const mt_plan_desc *desc = planner->desc;
    if (desc->mode != MT_DISTANCE)
        return false;
    float share = 0, extent = 0, nearest = INFINITY;
    for (int i = 0; i < count; i++) {
        const Probe *next = &probes[(i + 1) % count];
        share = maxf(share, domain_length(quad, probes[i].place, next->place));
        extent = maxf(extent, length(transform_direction(desc->views[0].to_camera,
                                                         sub(next->position, probes[i].position))));
        nearest = minf(nearest, camera_distance(desc, probes[i].position));
    }
    return share * desc->factor * planner->scale > MAX_FACTOR / 2 &&
           2 * extent > desc->far_distance && nearest < desc->far_distance + reach * extent;
}

static float falloff(const mt_plan_desc *desc, Vec3 position) {
    if (desc->mode == MT_FIXED)
        return 1;
    return clampf(1 - (camera_distance(desc, position) - desc->near_distance) /
                          (desc->far_distance - desc->near_distance),
                  0.01f, 1);
}

/* How far all the points lie beyond one plane of the view; 0 if there is no such plane. */
static float outside_distance(const mt_view *view, const Vec3 *points, int count) {
    if (view->projection == MT_PANORAMIC)
        return 0;
    bool perspective = view->projection == MT_PERSPECTIVE;
    float bounds[4] = {-view->left, view->right, -view->bottom, view->top}, farthest = 0;
    for (int plane = 0; plane < 5; plane++) {
        float least = INFINITY;
        for (int i = 0; i < count; i++) {
            Vec3 p = points[i];
            float across[5] = {-p.x, p.x, -p.y, p.y, p.z};
            least = minf(least, across[plane] -
                                    (plane < 4 ? bounds[plane] * (perspective ? -p.z : 1) : 0));
        }
        if (least > 0 && perspective && plane < 4)
            least /= sqrtf(1 + bounds[plane] * bounds[plane]);
        farthest = maxf(farthest, least);
    }
    return farthest;
}

/* What divides a length on screen, at the point of a stretch nearest to the camera. */
static float view_depth(const mt_view *view, Vec3 a, Vec3 b) {
    if (view->projection == MT_ORTHOGRAPHIC)
        return 1;
    Vec3 along = sub(b, a);
    Vec3 nearest = lerp3(a, b, clampf(-dot(a, along) / dot(along, along), 0, 1));
    float depth = length(nearest);
    if (view->projection == MT_PERSPECTIVE) {
        /* Beyond the frame's corner, depth would fall to zero beside the camera. */
        float x = maxf(-view->left, view->right), y = maxf(-view->bottom, view->top);
        depth = maxf(-nearest.z, depth / sqrtf(1 + x * x + y * y));
    }
    return maxf(depth, maxf(view->clip_start, 1e-9f));
}

static float screen_factor(const mt_plan_desc *desc, const mt_view *view, const Probe *a,
                           const Probe *b) {
    Vec3 ends[2] = {transform_point(view->to_camera, a->position),
                    transform_point(view->to_camera, b->position)};
    float size = length(transform_direction(view->to_camera, sub(b->position, a->position)));
    float target = desc->pixels * view_depth(view, ends[0], ends[1]) / view->focal;
    if (desc->outside != MT_KEEP) {
        /* The stretch's own length allows for relief between its ends. */
        float outside = maxf(outside_distance(view, ends, 2) - size - OUTSIDE_MARGIN * target, 0);
        target = minf(target + OUTSIDE_GROWTH * outside, OUTSIDE_LIMIT * target);
    }
    if (desc->coarsen_back) {
        Vec3 sight = view->projection == MT_ORTHOGRAPHIC ? (Vec3){0, 0, -1}
                                                         : normalize(add(ends[0], ends[1]));
        float away =
            dot(sight,
                normalize(transform_direction(view->to_camera, add(a->direction, b->direction))));
        /* The silhouette keeps its full density. */
        target *= lerpf(1, BACK_LIMIT, clampf((away - 0.25f) * 2.5f, 0, 1));
    }
    return size / target;
}

float span_factor(const Planner *planner, bool quad, const Probe *a, const Probe *b) {
    const mt_plan_desc *desc = planner->desc;
    float share = domain_length(quad, a->place, b->place), density = (a->density + b->density) / 2;
    float factor = 0;
    if (desc->mode == MT_EDGE_LENGTH) {
        Vec3 chord = transform_direction(desc->to_world, sub(b->position, a->position));
        factor = density * length(chord) / desc->edge_length;
    } else if (desc->mode == MT_SCREEN) {
        for (int32_t i = 0; i < desc->view_count; i++)
            factor = maxf(factor, density * screen_factor(desc, &desc->views[i], a, b));
    } else {
        factor =
            share * desc->factor *
            (a->density * falloff(desc, a->position) + b->density * falloff(desc, b->position)) / 2;
    }
    return minf(clampf(factor, 0, 1e30f) * planner->scale, share * FINEST_FACTOR);
}

bool region_is_unseen(Worker *worker, const Region *region) {
    const mt_plan_desc *desc = worker->planner->desc;
    if (desc->mode != MT_SCREEN || desc->outside != MT_DELETE)
        return false;
    const Form *form = worker_form(worker);
    float reach = form_reach(form);
    for (int32_t i = 0; i < desc->view_count; i++) {
        const float *m = desc->views[i].to_camera;
        Vec3 corners[4];
        float stretch = 0;
        for (int k = 0; k < region->sides; k++)
            corners[k] = transform_point(
                m, bilinear3_at(&form->flat, region->corner[k].u, region->corner[k].v));
        for (int axis = 0; axis < 3; axis++)
            stretch = maxf(stretch, length((Vec3){m[axis], m[4 + axis], m[8 + axis]}));
        if (outside_distance(&desc->views[i], corners, region->sides) <= reach * stretch)
            return false;
    }
    return true;
}
