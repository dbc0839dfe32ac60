/* What planning, filling and the preview ask of a plan. */
#include "plan/plan.h"

Region whole_patch(const mt_plan *plan, int32_t patch) {
    const mt_cage *cage = plan->surface->cage;
    Region region = {.patch = patch, .sides = patch_sides(cage, patch)};
    for (int k = 0; k < region.sides; k++) {
        DicedEdge diced = plan->diced_edges[cage->half_edge_edges[4 * patch + k]];
        int32_t last = diced.first + diced.segments;
        region.side[k] = half_edge_rises(cage, 4 * patch + k) ? (Side){diced.first, last}
                                                              : (Side){last, diced.first};
        region.corner[k] = domain_corner(k, region.sides);
    }
    return region;
}

int32_t region_boundary(const mt_plan *plan, const Region *region, float *u, float *v) {
    const EdgeSample *edge_samples = plan->layout.edge_samples.items;
    int32_t count = 0;
    for (int k = 0; k < region->sides; k++) {
        Side side = region->side[k];
        SideWalk walk = walk_side(plan, region, k);
        for (int32_t sample = side.from; sample != side.to; sample += walk.step, count++) {
            Vec2 patch_uv = patch_uv_on_side(&walk, &edge_samples[sample]);
            u[count] = patch_uv.u;
            v[count] = patch_uv.v;
        }
    }
    return count;
}

void layout_free(Layout *layout) {
    for (size_t i = 0; !layout->lacks_refinements && i < layout->subpatches.count; i++) {
        Refinement *refinement = layout->subpatches.items[i].refinement;
        if (refinement)
            pattern_free(&refinement->pattern);
        free(refinement);
    }
    free(layout->edge_samples.items);
    free(layout->split_edges.items);
    free(layout->subpatches.items);
    free(layout->deferred.items);
    *layout = (Layout){0};
}

const uint8_t *mt_plan_get_levels(const mt_plan *plan) {
    return plan->levels;
}

void lowered_surface_free(mt_surface *lowered) {
    if (lowered)
        free(lowered->ceilings.cells);
    free(lowered);
}

void mt_plan_free(mt_plan *plan) {
    if (plan) {
        lowered_surface_free(plan->lowered);
        free(plan->nudges);
        layout_free(&plan->layout);
        arena_free(&plan->memory);
    }
    free(plan);
}
