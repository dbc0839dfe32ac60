/* The spacing of vertices along the diced edges, which sets the width of the height filter. */
#include "plan/planner.h"

void spread_spacing(EdgeSample *edge_samples, int32_t segments, float first, float last) {
    edge_samples[0].spacing = first;
    edge_samples[segments].spacing = last;
    for (int32_t known = 0, next = 1; known < segments; known = next++) {
        while (edge_samples[next].spacing < 0)
            next++;
        for (int32_t i = known + 1; i < next; i++)
            edge_samples[i].spacing = lerpf(edge_samples[known].spacing, edge_samples[next].spacing,
                                            (edge_samples[i].t - edge_samples[known].t) /
                                                (edge_samples[next].t - edge_samples[known].t));
    }
}

void reverse_edge(EdgeSample *edge_samples, int32_t segments) {
    float total = edge_samples[segments].measure;
    for (int32_t i = 0, j = segments; i <= j; i++, j--) {
        EdgeSample a = edge_samples[i];
        EdgeSample b = edge_samples[j];
        edge_samples[i] = new_edge_sample(1 - b.t, total - b.measure, b.spacing);
        edge_samples[j] = new_edge_sample(1 - a.t, total - a.measure, a.spacing);
    }
}

mt_status add_even_edge(Planner *planner, int32_t edge, int32_t segments, float factor) {
    EdgeSamples *edge_samples = &planner->plan->layout.edge_samples;
    float spacing = edge_length(planner->surface->cage, edge) / factor;
    TRY(edge_samples->count + (size_t)segments >= INT32_MAX ? MT_OVER_BUDGET
                                                            : RESERVE(*edge_samples, segments + 1));
    planner->plan->diced_edges[edge] = (DicedEdge){(int32_t)edge_samples->count, segments};
    for (int32_t i = 0; i <= segments; i++)
        PUSH(*edge_samples) =
            new_edge_sample((float)i / (float)segments, (float)i, i % segments ? -1 : spacing);
    return MT_OK;
}

/* A sum of floats' bits, which are nearly their logarithms, and the same on every machine. */
typedef struct {
    int64_t bits;
    int32_t count;
    bool of_border;
} GeometricMean;

static inline void add_to_mean(GeometricMean *mean, float value, bool of_border) {
    if (of_border && !mean->of_border)
        *mean = (GeometricMean){.of_border = true};
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (value > 0 && of_border == mean->of_border) {
        mean->bits += bits;
        mean->count++;
    }
}

static mt_status spread_along_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const mt_plan *plan = context;
    for (size_t edge = begin; edge < end; edge++) {
        Pair ends = plan->surface->cage->edge_vertices[edge];
        spread_spacing(plan->layout.edge_samples.items + plan->diced_edges[edge].first,
                       plan->diced_edges[edge].segments, plan->vertex_spacings[ends.low],
                       plan->vertex_spacings[ends.high]);
    }
    return MT_OK;
}

typedef struct {
    const Planner *planner;
    GeometricMean *means; /* per vertex */
} Averaging;

/* Gives each vertex the mean spacing of its edges, so that filter widths are continuous. Where
 * factors are measured, only the open edges count on a border: another tile has no others in common
 * with this one. Each run looks through all edges, which is quicker than walking round its
 * vertices.
 */
static mt_status space_vertices(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Averaging *averaging = context;
    const mt_plan *plan = averaging->planner->plan;
    const mt_cage *cage = plan->surface->cage;
    GeometricMean *means = averaging->means;
    memset(means + begin, 0, (end - begin) * sizeof *means);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        size_t low = (size_t)cage->edge_vertices[edge].low;
        size_t high = (size_t)cage->edge_vertices[edge].high;
        if (high < begin || low >= end)
            continue;
        DicedEdge diced = plan->diced_edges[edge];
        const EdgeSample *edge_samples = plan->layout.edge_samples.items + diced.first;
        bool of_border = averaging->planner->adaptive && edge_is_open(cage, edge);
        if (low >= begin)
            add_to_mean(&means[low], edge_samples[0].spacing, of_border);
        if (high < end)
            add_to_mean(&means[high], edge_samples[diced.segments].spacing, of_border);
    }
    for (size_t vertex = begin; vertex < end; vertex++) {
        GeometricMean mean = means[vertex];
        int32_t bits = mean.count ? (int32_t)(mean.bits / mean.count) : 0;
        memcpy(&plan->vertex_spacings[vertex], &bits, sizeof bits);
    }
    return MT_OK;
}

mt_status finish_edges(Planner *planner) {
    mt_plan *plan = planner->plan;
    const mt_cage *cage = plan->surface->cage;
    size_t vertices = (size_t)cage->desc.vertex_count;
    plan->cage_sample_count = (int32_t)plan->layout.edge_samples.count;
    Arena scratch = {0};
    Averaging averaging = {planner, NEW_UNSET(&scratch, GeometricMean, vertices)};
    TRY_ARENA(&scratch);
    size_t share = vertices / (size_t)worker_count(planner->job) + 1;
    mt_status status = parallel_for(planner->job, vertices, share < 16384 ? 16384 : share,
                                    space_vertices, &averaging);
    arena_free(&scratch);
    TRY(status);
    return parallel_for(planner->job, (size_t)cage->surface_edge_count, edges_per_run(plan),
                        spread_along_edges, plan);
}
