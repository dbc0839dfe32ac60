/* The modes: how many segments a stretch of surface should get. */
#include "plan/screen.h"
#include "surface/bounds.h"

/* The length of a way between patch UVs. A triangle's domain counts as equilateral. */
INLINE Floats domain_length(bool quad, Floats du, Floats dv) {
    return root(du * du + dv * dv + (quad ? splat(0) : du * dv));
}

static Floats camera_distance(const mt_plan_desc *desc, Floats3 position) {
    Floats nearest = splat(INFINITY);
    for (int32_t i = 0; i < desc->view_count; i++)
        nearest = lesser(nearest, length3(moved(desc->views[i].to_camera, position)));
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
        share = maxf(share, domain_length(quad, splat(next->patch_uv.u - probes[i].patch_uv.u),
                                          splat(next->patch_uv.v - probes[i].patch_uv.v))[0]);
        extent = maxf(extent, length(transform_direction(desc->views[0].to_camera,
                                                         sub(next->position, probes[i].position))));
        nearest = minf(nearest, camera_distance(desc, splat3(probes[i].position))[0]);
    }
    return share * desc->factor * planner->scale > MAX_FACTOR / 2 &&
           2 * extent > desc->far_distance && nearest < desc->far_distance + margin * extent;
}

/* The share of the full factor that Distance mode gives at a position. */
INLINE Floats falloff(const mt_plan_desc *desc, Floats3 position) {
    if (desc->mode == MT_FIXED)
        return splat(1);
    return clamp(1 - (camera_distance(desc, position) - desc->near_distance) /
                         (desc->far_distance - desc->near_distance),
                 0.01f, 1);
}

/* The length of each span in the metric. */
INLINE Floats span_lengths(const Planner *planner, const ProbeLanes *a, const ProbeLanes *b) {
    return length3(turned(planner->metric, sub3(b->position, a->position)));
}

/* span_factor for each lane. Only the `wanted` lanes hold real spans. */
INLINE Floats lane_factors(const Planner *planner, bool quad, ProbeLanes a, ProbeLanes b,
                           Floats lengths, Ints wanted) {
    const mt_plan_desc *desc = planner->desc;
    Floats share = domain_length(quad, b.u - a.u, b.v - a.v);
    Floats asked;
    if (desc->mode == MT_EDGE_LENGTH) {
        asked = (a.density + b.density) / 2 * lengths / desc->edge_length;
    } else if (desc->mode == MT_SCREEN) {
        ProbeLanes ends[2] = {a, b};
        asked = screen_factors(planner, &ends[0], &ends[1]);
    } else {
        asked = share * desc->factor *
                (a.density * falloff(desc, a.position) + b.density * falloff(desc, b.position)) / 2;
    }
    asked = clamp(asked, 0, 1e30f) * planner->scale;
    Floats factors = lesser(asked, share * FINEST_FACTOR);
    if (any(wanted & (asked > 1.01f * factors) & (share > 0)) && planner->plan)
        __atomic_store_n(&planner->plan->counts.capped, 1, __ATOMIC_RELAXED);
    return factors;
}

INLINE ProbeLanes load_probes(const Probes *probes, size_t i) {
    const Samples *samples = probes->samples;
    Floats u = load(samples->u + i);
    Floats v = load(samples->v + i);
    return (ProbeLanes){
        u, v, add3(load_components(samples->base, i), load_components(samples->offset, i)),
        load_components(samples->direction, i), blend(probes->density, u, v)};
}

void span_factors(const Planner *planner, const Probes *probes, int from, int step, int count,
                  float *factors, float *lengths) {
    for (int done = 0; done < count; done += LANES) {
        size_t i = probes->first + (size_t)(from + done);
        ProbeLanes a = load_probes(probes, i);
        ProbeLanes b = load_probes(probes, i + (size_t)step);
        Floats sizes = span_lengths(planner, &a, &b);
        store(factors + done,
              lane_factors(planner, probes->quad, a, b, sizes, (Ints){0, 1, 2, 3} < count - done));
        if (lengths)
            store(lengths + done, sizes);
    }
}

INLINE ProbeLanes splat_probe(const Probe *probe) {
    return (ProbeLanes){splat(probe->patch_uv.u), splat(probe->patch_uv.v), splat3(probe->position),
                        splat3(probe->direction), splat(probe->density)};
}

float span_factor(const Planner *planner, bool quad, const Probe *from, const Probe *to) {
    ProbeLanes a = splat_probe(from);
    ProbeLanes b = splat_probe(to);
    return lane_factors(planner, quad, a, b, span_lengths(planner, &a, &b), (Ints){-1})[0];
}

INLINE ProbeLanes probe_cage_vertices(const Planner *planner, const int32_t vertices[LANES],
                                      float u) {
    const float *density = planner->desc->density;
    return (ProbeLanes){splat(u), splat(0), load_rows3(planner->surface->desc.positions, vertices),
                        load_rows3(planner->surface->directions, vertices),
                        density ? at_least(load_rows(density, 1, vertices), 0) : splat(1)};
}

Chords measure_chords(const Planner *planner, int32_t first, int count) {
    const mt_cage *cage = planner->surface->cage;
    int32_t starts[LANES], ends[LANES];
    EACH_LANE {
        int32_t edge = first + mini(lane, count - 1);
        starts[lane] = cage->half_edge_vertices[cage->first_of_edge[edge]];
        ends[lane] = cage->edge_vertices[edge].low + cage->edge_vertices[edge].high - starts[lane];
    }
    ProbeLanes a = probe_cage_vertices(planner, starts, 0);
    ProbeLanes b = probe_cage_vertices(planner, ends, 1);
    Floats lengths = span_lengths(planner, &a, &b);
    Floats units = lengths / length3(sub3(b.position, a.position));
    if (any(~(units > 0)))
        units = choose(units > 0, units, splat(metric_unit(planner, (Vec3){0})));
    bool is_even = planner->desc->mode == MT_FIXED && !planner->desc->density;
    Chords chords;
    store(chords.factors, is_even ? splat(fixed_factor(planner))
                                  : lane_factors(planner, true, a, b, lengths, (Ints){0} == 0));
    store(chords.metric_units, units);
    store(chords.lengths, length3(sub3(load_rows3(cage->desc.positions, ends),
                                       load_rows3(cage->desc.positions, starts))));
    return chords;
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

        if (outside_distance(&worker->planner->frustums[i], corners, region->sides) <=
            bound * largest_scale(m))
            return false;
    }
    return true;
}
