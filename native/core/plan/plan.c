/* What planning, filling and the preview ask of a plan. */
#include "plan/plan.h"

Shape leaf_shape(const mt_plan *plan, const Leaf *leaf) {
    Shape shape = {leaf->region.sides, plan->quads, plan->even_bands,
                   .inside = {leaf->inside[0].segments, leaf->inside[1].segments},
                   .dyadic = plan->levels != NULL};
    for (int k = 0; k < shape.sides; k++)
        shape.edge[k] = side_segments(leaf->region.side[k]);
    return shape;
}

Region whole_patch(const mt_plan *plan, int32_t patch) {
    const mt_cage *cage = plan->surface->cage;
    Region region = {.patch = patch, .sides = patch_sides(cage, patch)};
    for (int k = 0; k < region.sides; k++) {
        Line line = plan->edge_lines[cage->slot_edges[4 * patch + k]];
        int32_t last = line.first + line.segments;
        region.side[k] =
            slot_rises(cage, 4 * patch + k) ? (Side){line.first, last} : (Side){last, line.first};
        region.corner[k] = domain_corner(k, region.sides);
    }
    return region;
}

int32_t region_boundary(const mt_plan *plan, const Region *region, float *u, float *v) {
    const Stop *stops = plan->layout.stops.items;
    int32_t count = 0;
    for (int k = 0; k < region->sides; k++) {
        Side side = region->side[k];
        Vec2 from = region->corner[k], to = region->corner[k + 1 < region->sides ? k + 1 : 0];
        for (int32_t stop = side.from; stop != side.to; stop += side_step(side), count++) {
            Vec2 place = stop < plan->edge_stop_count
                             ? place_on_edge(from, to, fabsf(stops[stop].t - stops[side.from].t))
                             : stops[stop].place;
            u[count] = place.u, v[count] = place.v;
        }
    }
    return count;
}

void layout_free(Layout *layout) {
    for (size_t i = 0; i < layout->leaves.count; i++) {
        Refinement *refinement = layout->leaves.items[i].refinement;
        if (refinement)
            pattern_free(&refinement->pattern);
        free(refinement);
    }
    free(layout->stops.items), free(layout->cuts.items), free(layout->leaves.items);
    free(layout->deferred.items);
    *layout = (Layout){0};
}

const uint8_t *mt_plan_get_levels(const mt_plan *plan) {
    return plan->levels;
}

void mt_plan_free(mt_plan *plan) {
    if (plan) {
        layout_free(&plan->layout);
        arena_free(&plan->memory);
    }
    free(plan);
}
