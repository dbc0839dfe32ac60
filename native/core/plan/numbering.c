/* Gives every element of a plan its index in the result.
 *
 * The vertices are the cage's, then those on diced edges, then those inside subpatches. The edges
 * are the segments of diced edges, then the loose ones, then those inside subpatches. */
#include "plan/plan.h"

/* Marks what the subpatches use. Deleting those outside the view can leave any edge sample
 * unused. */
static void mark_used(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    EdgeSample *edge_samples = plan->layout.edge_samples.items;
    for (size_t i = 0; i < plan->layout.subpatches.count; i++) {
        const Region *region = &plan->layout.subpatches.items[i].region;
        for (int k = 0; k < region->sides; k++) {
            Side side = region->side[k];
            int32_t last = maxi(side.from, side.to);
            for (int32_t sample = mini(side.from, side.to); sample < last; sample++)
                edge_samples[sample].vertex = edge_samples[sample].edge = USED;
            edge_samples[last].vertex = USED;
        }
    }
    for (size_t i = plan->layout.split_edges.count; i--;) {
        const SplitEdge *split = &plan->layout.split_edges.items[i];
        if (edge_samples[split->diced.first].vertex == USED)
            edge_samples[split->start].vertex = USED;
        if (edge_samples[split->diced.first + split->diced.segments].vertex == USED)
            edge_samples[split->end].vertex = USED;
    }
    int32_t *numbers = plan->vertex_numbers;
    memset(numbers, -1, (size_t)cage->desc.vertex_count * sizeof *numbers);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        DicedEdge diced = plan->diced_edges[edge];
        if (edge_samples[diced.first].vertex == USED)
            numbers[cage->edge_vertices[edge].low] = USED;
        if (edge_samples[diced.first + diced.segments].vertex == USED)
            numbers[cage->edge_vertices[edge].high] = USED;
    }
}

static void mark_all(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    for (size_t i = (size_t)plan->cage_sample_count; i < plan->layout.edge_samples.count; i++)
        plan->layout.edge_samples.items[i].vertex = plan->layout.edge_samples.items[i].edge = USED;
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        plan->vertex_numbers[vertex] = cage->first_of_vertex[vertex] >= 0 ? USED : -1;
}

static void mark_loose(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    int32_t *numbers = plan->vertex_numbers;
    for (int32_t edge = cage->surface_edge_count; edge < cage->edge_count; edge++)
        numbers[cage->edge_vertices[edge].low] = numbers[cage->edge_vertices[edge].high] = USED;
    for (int32_t i = 0; i < cage->loose_vertex_count; i++)
        numbers[cage->loose_vertices[i]] = USED;
}

static uint64_t hash_sample(uint64_t hash, const EdgeSample *sample) {
    uint32_t bits;
    memcpy(&bits, &sample->t, sizeof bits);
    return hash_step(hash, bits);
}

/* Numbers the cage's edges when all their samples are in use. The numbers then follow from where
 * each edge's samples begin, so threads can share the work. */
static mt_status number_whole_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_plan *plan = context;
    uint64_t digest = begin;
    for (int32_t edge = (int32_t)begin; edge < (int32_t)end; edge++) {
        DicedEdge diced = plan->diced_edges[edge];
        Pair ends = plan->surface->cage->edge_vertices[edge];
        EdgeSample *edge_samples = plan->layout.edge_samples.items + diced.first;
        for (int32_t i = 0; i < diced.segments; i++) {
            edge_samples[i].vertex = plan->cage_vertex_count - 2 * edge + diced.first + i - 1;
            edge_samples[i].edge = diced.first - edge + i;
            digest = hash_sample(digest, &edge_samples[i]);
        }
        edge_samples[0].vertex = plan->vertex_numbers[ends.low];
        edge_samples[diced.segments].vertex = plan->vertex_numbers[ends.high];
    }
    __atomic_fetch_add(&plan->counts.digest, digest, __ATOMIC_RELAXED);
    return MT_OK;
}

/* Numbers the used samples and segments of one edge, whose ends are the vertices `start` and
 * `end`. */
static void number_edge(mt_plan *plan, DicedEdge diced, int32_t start, int32_t end) {
    EdgeSample *edge_samples = plan->layout.edge_samples.items + diced.first;
    mt_counts *counts = &plan->counts;
    uint64_t digest = counts->digest;
    for (int32_t i = 0; i < diced.segments; i++) {
        if (i && edge_samples[i].vertex == USED)
            edge_samples[i].vertex = (int32_t)counts->vertices++;
        if (edge_samples[i].edge == USED)
            edge_samples[i].edge = (int32_t)counts->edges++;
        digest = hash_sample(digest, &edge_samples[i]);
    }
    counts->digest = digest;
    edge_samples[0].vertex = start;
    edge_samples[diced.segments].vertex = end;
}

enum { SUBPATCHES_PER_RUN = 8192 };

/* The elements inside a run of subpatches, or in all before it. */
typedef struct {
    int64_t vertices, edges, faces, corners;
    uint64_t digest;
    bool has_refinements;
} Totals;

typedef struct {
    Subpatch *subpatches;
    Totals *runs;
} Numbering;

static mt_status count_subpatches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Numbering *numbering = context;
    Totals totals = {0};
    for (size_t i = begin; i < end; i++) {
        const Subpatch *subpatch = &numbering->subpatches[i];
        uint64_t digest = hash_words(0, subpatch->region.side, sizeof subpatch->region.side);
        digest = hash_words(digest, subpatch->inside, sizeof subpatch->inside);
        if (subpatch->refinement)
            digest = hash_words(digest, subpatch->refinement->u,
                                2 * (size_t)subpatch->vertices * sizeof(float));
        totals.has_refinements |= subpatch->refinement != NULL;
        totals.digest = hash_step(totals.digest, digest);
        totals.vertices += subpatch->vertices;
        totals.edges += subpatch->edges;
        totals.faces += subpatch->faces;
        totals.corners += subpatch->corners;
    }
    numbering->runs[begin / SUBPATCHES_PER_RUN] = totals;
    return MT_OK;
}

/* Adds to a total, and returns the first of the numbers added. */
static int32_t take(int64_t *total, int64_t count) {
    *total += count;
    return (int32_t)(*total - count);
}

static mt_status place_subpatches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Numbering *numbering = context;
    Totals before = numbering->runs[begin / SUBPATCHES_PER_RUN];
    for (Subpatch *subpatch = numbering->subpatches + begin; begin < end; begin++, subpatch++) {
        subpatch->vertices = take(&before.vertices, subpatch->vertices);
        subpatch->edges = take(&before.edges, subpatch->edges);
        subpatch->faces = take(&before.faces, subpatch->faces);
        subpatch->corners = take(&before.corners, subpatch->corners);
    }
    return MT_OK;
}

/* Turns each subpatch's counts into the first numbers of its own elements. */
static mt_status number_subpatches(mt_plan *plan, mt_job *job) {
    mt_counts *counts = &plan->counts;
    size_t count = plan->layout.subpatches.count;
    size_t runs = (count + SUBPATCHES_PER_RUN - 1) / SUBPATCHES_PER_RUN;
    Numbering numbering = {plan->layout.subpatches.items, NEW(&plan->memory, Totals, runs)};
    TRY_ARENA(&plan->memory);
    TRY(parallel_for(job, count, SUBPATCHES_PER_RUN, count_subpatches, &numbering));
    plan->layout.lacks_refinements = true;
    for (Totals *run = numbering.runs; run < numbering.runs + runs; run++) {
        plan->layout.lacks_refinements &= !run->has_refinements;
        counts->digest = hash_step(counts->digest, run->digest);
        run->vertices = take(&counts->vertices, run->vertices);
        run->edges = take(&counts->edges, run->edges);
        run->faces = take(&counts->faces, run->faces);
        run->corners = take(&counts->corners, run->corners);
    }
    counts->triangles = counts->corners - 2 * counts->faces;
    return parallel_for(job, count, SUBPATCHES_PER_RUN, place_subpatches, &numbering);
}

mt_status number_plan(mt_plan *plan, bool whole, mt_job *job) {
    const mt_cage *cage = plan->surface->cage;
    const Layout *layout = &plan->layout;
    mt_counts *counts = &plan->counts;
    int32_t *numbers = plan->vertex_numbers;
    if (whole)
        mark_all(plan);
    else
        mark_used(plan);
    mark_loose(plan);
    counts->digest = plan->quads + 2u * plan->even_bands;
    counts->error = layout->error;
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        if (numbers[vertex] == USED)
            numbers[vertex] = (int32_t)counts->vertices++;
    plan->cage_vertex_count = (int32_t)counts->vertices;
    if (whole) {
        TRY(parallel_for(job, (size_t)cage->surface_edge_count, edges_per_run(plan),
                         number_whole_edges, plan));
        counts->edges = plan->cage_sample_count - cage->surface_edge_count;
        counts->vertices += counts->edges - cage->surface_edge_count;
    } else {
        for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
            number_edge(plan, plan->diced_edges[edge], numbers[cage->edge_vertices[edge].low],
                        numbers[cage->edge_vertices[edge].high]);
    }
    plan->edge_vertex_end = (int32_t)counts->vertices;
    for (size_t i = 0; i < layout->split_edges.count; i++) {
        const SplitEdge *split = &layout->split_edges.items[i];
        number_edge(plan, split->diced, layout->edge_samples.items[split->start].vertex,
                    layout->edge_samples.items[split->end].vertex);
    }
    plan->shared_vertex_count = (int32_t)counts->vertices;
    plan->first_loose_edge = take(&counts->edges, cage->edge_count - cage->surface_edge_count);
    return number_subpatches(plan, job);
}
