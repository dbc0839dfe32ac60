/* Gives every element of a plan its index in the result.
 *
 * Vertices: the cage's, those on lines, those inside leaves. Edges: on lines, loose, inside. */
#include "plan/plan.h"

/* Deleting leaves outside the view can leave any stop unused. */
static void mark_used(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    Stop *stops = plan->layout.stops.items;
    for (size_t i = 0; i < plan->layout.leaves.count; i++) {
        const Region *region = &plan->layout.leaves.items[i].region;
        for (int k = 0; k < region->sides; k++) {
            Side side = region->side[k];
            int32_t last = maxi(side.from, side.to);
            for (int32_t stop = mini(side.from, side.to); stop < last; stop++)
                stops[stop].vertex = stops[stop].edge = USED;
            stops[last].vertex = USED;
        }
    }
    for (size_t i = plan->layout.cuts.count; i--;) {
        const Cut *cut = &plan->layout.cuts.items[i];
        if (stops[cut->line.first].vertex == USED)
            stops[cut->start].vertex = USED;
        if (stops[cut->line.first + cut->line.segments].vertex == USED)
            stops[cut->end].vertex = USED;
    }
    int32_t *numbers = plan->vertex_numbers;
    memset(numbers, -1, (size_t)cage->desc.vertex_count * sizeof *numbers);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        Line line = plan->edge_lines[edge];
        if (stops[line.first].vertex == USED)
            numbers[cage->edge_vertices[edge].low] = USED;
        if (stops[line.first + line.segments].vertex == USED)
            numbers[cage->edge_vertices[edge].high] = USED;
    }
}

static void mark_all(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    for (size_t i = (size_t)plan->edge_stop_count; i < plan->layout.stops.count; i++)
        plan->layout.stops.items[i].vertex = plan->layout.stops.items[i].edge = USED;
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        plan->vertex_numbers[vertex] = cage->vertex_slots[vertex] >= 0 ? USED : -1;
}

static void mark_loose(mt_plan *plan) {
    const mt_cage *cage = plan->surface->cage;
    int32_t *numbers = plan->vertex_numbers;
    for (int32_t edge = cage->surface_edge_count; edge < cage->edge_count; edge++)
        numbers[cage->edge_vertices[edge].low] = numbers[cage->edge_vertices[edge].high] = USED;
    for (int32_t i = 0; i < cage->loose_vertex_count; i++)
        numbers[cage->loose_vertices[i]] = USED;
}

static uint64_t hash_stop(uint64_t hash, const Stop *stop) {
    uint32_t bits;
    memcpy(&bits, &stop->t, sizeof bits);
    return hash_step(hash, bits);
}

/* With all stops in use, a line's numbers follow from where its stops begin. */
static mt_status number_whole_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_plan *plan = context;
    uint64_t digest = begin;
    for (int32_t edge = (int32_t)begin; edge < (int32_t)end; edge++) {
        Line line = plan->edge_lines[edge];
        Pair ends = plan->surface->cage->edge_vertices[edge];
        Stop *stops = plan->layout.stops.items + line.first;
        for (int32_t i = 0; i < line.segments; i++) {
            stops[i].vertex = plan->cage_vertex_count - 2 * edge + line.first + i - 1;
            stops[i].edge = line.first - edge + i;
            digest = hash_stop(digest, &stops[i]);
        }
        stops[0].vertex = plan->vertex_numbers[ends.low];
        stops[line.segments].vertex = plan->vertex_numbers[ends.high];
    }
    __atomic_fetch_add(&plan->counts.digest, digest, __ATOMIC_RELAXED);
    return MT_OK;
}

static void number_line(mt_plan *plan, Line line, int32_t start, int32_t end) {
    Stop *stops = plan->layout.stops.items + line.first;
    mt_counts *counts = &plan->counts;
    uint64_t digest = counts->digest;
    for (int32_t i = 0; i < line.segments; i++) {
        if (i && stops[i].vertex == USED)
            stops[i].vertex = (int32_t)counts->vertices++;
        if (stops[i].edge == USED)
            stops[i].edge = (int32_t)counts->edges++;
        digest = hash_stop(digest, &stops[i]);
    }
    counts->digest = digest;
    stops[0].vertex = start, stops[line.segments].vertex = end;
}

static int32_t take(int64_t *total, int32_t count) {
    *total += count;
    return (int32_t)(*total - count);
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
    counts->digest = plan->quads + 2u * plan->even_bands, counts->error = layout->error;
    for (int32_t vertex = 0; vertex < cage->desc.vertex_count; vertex++)
        if (numbers[vertex] == USED)
            numbers[vertex] = (int32_t)counts->vertices++;
    plan->cage_vertex_count = (int32_t)counts->vertices;
    if (whole) {
        TRY(parallel_for(job, (size_t)cage->surface_edge_count, edges_per_run(plan),
                         number_whole_edges, plan));
        counts->edges = plan->edge_stop_count - cage->surface_edge_count;
        counts->vertices += counts->edges - cage->surface_edge_count;
    } else {
        for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
            number_line(plan, plan->edge_lines[edge], numbers[cage->edge_vertices[edge].low],
                        numbers[cage->edge_vertices[edge].high]);
    }
    plan->edge_vertex_end = (int32_t)counts->vertices;
    for (size_t i = 0; i < layout->cuts.count; i++) {
        const Cut *cut = &layout->cuts.items[i];
        number_line(plan, cut->line, layout->stops.items[cut->start].vertex,
                    layout->stops.items[cut->end].vertex);
    }
    plan->shared_vertex_count = (int32_t)counts->vertices;
    plan->first_loose_edge = take(&counts->edges, cage->edge_count - cage->surface_edge_count);

    for (size_t i = 0; i < layout->leaves.count; i++) {
        Leaf *leaf = &layout->leaves.items[i];
        __builtin_prefetch(&layout->leaves.items[i + 16 < layout->leaves.count ? i + 16 : i], 1);
        uint64_t digest = hash_words(0, leaf->region.side, sizeof leaf->region.side);
        digest = hash_words(digest, leaf->inside, sizeof leaf->inside);
        if (leaf->refinement)
            digest =
                hash_words(digest, leaf->refinement->u, 2 * (size_t)leaf->vertices * sizeof(float));
        counts->digest = hash_step(counts->digest, digest);
        counts->triangles += leaf->corners - 2 * leaf->faces;
        leaf->vertices = take(&counts->vertices, leaf->vertices);
        leaf->edges = take(&counts->edges, leaf->edges);
        leaf->faces = take(&counts->faces, leaf->faces);
        leaf->corners = take(&counts->corners, leaf->corners);
    }
    return MT_OK;
}
