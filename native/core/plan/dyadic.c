/* Plans a micro-mesh: a level for each triangle, and for each edge the finer of its sides'. */
#include "plan/planner.h"

static Probe displaced_corner(const Planner *planner, int32_t half_edge) {
    const mt_surface *surface = planner->surface;
    Vec2 patch_uv = domain_corner(half_edge % 4, 3);
    Probe probe =
        probe_cage_vertex(planner, surface->cage->half_edge_vertices[half_edge], patch_uv);
    const mt_lattice *lattice = surface->desc.lattice;
    if (lattice) {
        int32_t corner = 3 * surface->desc.patch_triangles[half_edge / 4] + half_edge % 4;
        probe.position = add_scaled(probe.position, probe.direction,
                                    surface->desc.heights[lattice->points[corner]]);
    }
    return probe;
}

/* A triangle's factor: the side of an equilateral triangle of the same area, so that vertices are
 * as dense as asked. A sliver gets more, and so does a middle that is much nearer to the camera
 * than the sides. */
static float triangle_factor(const Planner *planner, int32_t patch) {
    Probe corners[3];
    for (int k = 0; k < 3; k++)
        corners[k] = displaced_corner(planner, 4 * patch + k);
    float squares = 0;
    float fourths = 0;
    float longest = 0;
    float across = 0;
    for (int k = 0; k < 3; k++) {
        const Probe *a = &corners[k];
        const Probe *b = &corners[(k + 1) % 3];
        Probe middle = {lerp2(a->patch_uv, b->patch_uv, 0.5f),
                        lerp3(a->position, b->position, 0.5f), add(a->direction, b->direction),
                        (a->density + b->density) / 2};
        float factor = span_factor(planner, false, a, b);
        float square = factor * factor;
        squares += square;
        fourths += square * square;
        longest = maxf(longest, factor);
        across = maxf(across, span_factor(planner, false, &middle, &corners[(k + 2) % 3]));
    }
    float even = sqrtf(sqrtf(maxf(squares * squares - 2 * fourths, 0) / 3));
    return maxf(even, maxf(longest, across) / 2);
}

static mt_status choose_levels(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Planner *planner = context;
    const mt_plan_desc *desc = planner->desc;
    bool even = desc->mode == MT_FIXED && !desc->density;
    for (int32_t patch = (int32_t)begin; patch < (int32_t)end; patch++) {
        float factor = even ? desc->factor * planner->scale : triangle_factor(planner, patch);
        int level = 0;
        int most = mini(desc->levels[patch], MT_MAX_LEVEL);
        while (level < most && factor > 1.4142135f * (float)(1 << level))
            level++;
        planner->plan->levels[patch] = (uint8_t)level;
    }
    return MT_OK;
}

static mt_status add_edges(Planner *planner) {
    mt_plan *plan = planner->plan;
    const mt_cage *cage = planner->surface->cage;
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int level = 0;
        for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
             half_edge = cage->next_of_edge[half_edge])
            level = maxi(level, plan->levels[half_edge / 4]);
        TRY(add_even_edge(planner, edge, 1 << level, (float)(1 << level)));
    }
    return finish_edges(planner);
}

mt_status lay_out_levels(Planner *planner) {
    mt_plan *plan = planner->plan;
    const mt_cage *cage = planner->surface->cage;
    plan->quads = plan->even_bands = false;
    plan->levels = NEW(&plan->memory, uint8_t, cage->patch_count);
    TRY_ARENA(&plan->memory);
    TRY(parallel_for(planner->job, (size_t)cage->patch_count, 4096, choose_levels, planner));
    int64_t least = 0;
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        least += 1 << 2 * plan->levels[patch];
    TRY(spend(planner, least));
    TRY(add_edges(planner));
    TRY(RESERVE(plan->layout.subpatches, cage->patch_count));
    Worker worker = {.planner = planner};
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        Row inside = uniform_row(1 << plan->levels[patch]);
        Subpatch subpatch = {.region = whole_patch(plan, patch), .inside = {inside, inside}};
        worker_enter(&worker, 4 * patch);
        if (region_is_unseen(&worker, &subpatch.region))
            continue;
        Shape shape = subpatch_shape(plan, &subpatch);
        count_triangulation(&subpatch, shape_boundary_count(&shape), shape_interior_count(&shape));
        PUSH(plan->layout.subpatches) = subpatch;
    }
    return MT_OK;
}
