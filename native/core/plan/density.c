/* The modes: how many segments a stretch of surface should get. */
#include "plan/screen.h"
#include "surface/bounds.h"

/* The distance between two patch UVs. A triangle's domain counts as equilateral. */
static float domain_length(bool quad, Vec2 a, Vec2 b) {
    float du = b.u - a.u;
    float dv = b.v - a.v;
    return sqrtf(du * du + dv * dv + (quad ? 0 : du * dv));
}

static float camera_distance(const mt_plan_desc *desc, Vec3 position) {
    float nearest = INFINITY;
    for (int32_t i = 0; i < desc->view_count; i++)
        nearest = minf(nearest, length(transform_point(desc->views[i].to_camera, position)));
    return nearest;
}

bool may_hide_peak(const Planner *planner, bool quad, const Probe *probes, int count,
                   float margin) {
    const mt_plan_desc *desc = planner->desc;
    if (desc->mode != MT_DISTANCE)
        return false;
    float share = 0;
    float extent = 0;
    float nearest = INFINITY;
    for (int i = 0; i < count; i++) {
        const Probe *next = &probes[(i + 1) % count];
        share = maxf(share, domain_length(quad, probes[i].patch_uv, next->patch_uv));
        extent = maxf(extent, length(transform_direction(desc->views[0].to_camera,
                                                         sub(next->position, probes[i].position))));
        nearest = minf(nearest, camera_distance(desc, probes[i].position));
    }
    return share * desc->factor * planner->scale > MAX_FACTOR / 2 &&
           2 * extent > desc->far_distance && nearest < desc->far_distance + margin * extent;
}

/* The share of the full factor that Distance mode gives at a position. */
static float falloff(const mt_plan_desc *desc, Vec3 position) {
    if (desc->mode == MT_FIXED)
        return 1;
    return clampf(1 - (camera_distance(desc, position) - desc->near_distance) /
                          (desc->far_distance - desc->near_distance),
                  0.01f, 1);
}

static float unscaled_factor(const mt_plan_desc *desc, float share, const Probe *a,
                             const Probe *b) {
    if (desc->mode == MT_EDGE_LENGTH) {
        Vec3 chord = transform_direction(desc->to_world, sub(b->position, a->position));
        return (a->density + b->density) / 2 * length(chord) / desc->edge_length;
    }
    return share * desc->factor *
           (a->density * falloff(desc, a->position) + b->density * falloff(desc, b->position)) / 2;
}

void span_factors(const Planner *planner, bool quad, const Span *spans, int count, float *factors) {
    const mt_plan_desc *desc = planner->desc;
    if (desc->mode == MT_SCREEN)
        screen_factors(desc, spans, count, factors);
    for (int i = 0; i < count; i++) {
        float share = domain_length(quad, spans[i].a->patch_uv, spans[i].b->patch_uv);
        float factor = desc->mode == MT_SCREEN
                           ? factors[i]
                           : unscaled_factor(desc, share, spans[i].a, spans[i].b);
        factor = clampf(factor, 0, 1e30f) * planner->scale;
        factors[i] = minf(factor, share * FINEST_FACTOR);
        if (factor > 1.01f * factors[i] && share > 0 && planner->plan)
            __atomic_store_n(&planner->plan->counts.capped, 1, __ATOMIC_RELAXED);
    }
}

float span_factor(const Planner *planner, bool quad, const Probe *a, const Probe *b) {
    float factor;
    span_factors(planner, quad, &(Span){a, b}, 1, &factor);
    return factor;
}

bool region_is_unseen(Worker *worker, const Region *region) {
    const mt_plan_desc *desc = worker->planner->desc;
    if (!deletes_unseen(desc))
        return false;
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    float bound = displacement_bound(coefficients);
    for (int32_t i = 0; i < desc->view_count; i++) {
        const float *m = desc->views[i].to_camera;
        Vec3 corners[4];

        for (int k = 0; k < region->sides; k++)
            corners[k] = transform_point(
                m, bilinear3_at(&coefficients->flat, region->corner[k].u, region->corner[k].v));

        if (outside_distance(&desc->views[i], corners, region->sides) <= bound * largest_scale(m))
            return false;
    }
    return true;
}
