/* The spacing of vertices along the diced edges, which sets the width of the height filter. */
#include "plan/planner.h"

void spread_spacing(Stop *stops, int32_t segments, float first, float last) {
    stops[0].spacing = first, stops[segments].spacing = last;
    for (int32_t known = 0, next = 1; known < segments; known = next++) {
        while (stops[next].spacing < 0)
            next++;
        for (int32_t i = known + 1; i < next; i++)
            stops[i].spacing =
                lerpf(stops[known].spacing, stops[next].spacing,
                      (stops[i].t - stops[known].t) / (stops[next].t - stops[known].t));
    }
}

mt_status add_even_edge(Planner *planner, int32_t edge, int32_t segments, float factor) {
    Stops *stops = &planner->plan->layout.stops;
    float spacing = edge_length(planner->surface->cage, edge) / factor;
    TRY(stops->count + (size_t)segments >= INT32_MAX ? MT_OVER_BUDGET
                                                     : RESERVE(*stops, segments + 1));
    planner->plan->edge_lines[edge] = (Line){(int32_t)stops->count, segments};
    for (int32_t i = 0; i <= segments; i++)
        PUSH(*stops) = new_stop((float)i / (float)segments, (float)i, i % segments ? -1 : spacing);
    return MT_OK;
}

/* A float's bits are nearly its logarithm, and the same on every machine. */
typedef struct {
    int64_t bits, count;
} GeometricMean;

static void add_to_mean(GeometricMean *mean, float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (value > 0)
        mean->bits += bits, mean->count++;
}

static mt_status spread_along_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const mt_plan *plan = context;
    for (size_t edge = begin; edge < end; edge++) {
        Pair ends = plan->surface->cage->edge_vertices[edge];
        spread_spacing(plan->layout.stops.items + plan->edge_lines[edge].first,
                       plan->edge_lines[edge].segments, plan->vertex_spacings[ends.low],
                       plan->vertex_spacings[ends.high]);
    }
    return MT_OK;
}

/* A vertex takes the mean spacing of its edges, so that filter widths are continuous. */
mt_status finish_edges(Planner *planner) {
    mt_plan *plan = planner->plan;
    plan->edge_stop_count = (int32_t)plan->layout.stops.count;
    const mt_cage *cage = plan->surface->cage;
    float *spacings = plan->vertex_spacings;
    Arena scratch = {0};
    GeometricMean *means = NEW(&scratch, GeometricMean, cage->desc.vertex_count);
    TRY_ARENA(&scratch);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        const Stop *stops = plan->layout.stops.items + plan->edge_lines[edge].first;
        add_to_mean(&means[cage->edge_vertices[edge].low], stops[0].spacing);
        add_to_mean(&means[cage->edge_vertices[edge].high],
                    stops[plan->edge_lines[edge].segments].spacing);
    }
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++) {
        int32_t bits =
            means[vertex].count ? (int32_t)(means[vertex].bits / means[vertex].count) : 0;
        memcpy(&spacings[vertex], &bits, sizeof bits);
    }
    arena_free(&scratch);
    return parallel_for(planner->job, (size_t)cage->surface_edge_count, edges_per_run(plan),
                        spread_along_edges, plan);
}
