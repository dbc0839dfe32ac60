/* Plans one factor for all edges, within a single pattern. Every diced edge is then alike, and so
 * is every subpatch of one kind, so they are copied. That saves most of the planning on a dense
 * cage. */
#include "plan/planner.h"

enum { KINDS = 4 };

typedef struct {
    mt_plan *plan;
    Row row;
    EdgeSample edge_samples[MAX_FACTOR + 1];
    Subpatch subpatches[KINDS];
} Templates;

static Row row_of(const Planner *planner) {
    return mesh_row(fixed_factor(planner), planner->desc->partition);
}

bool is_uniform(const Planner *planner) {
    return planner->desc->mode == MT_FIXED && !planner->desc->density &&
           !planner->surface->desc.spared_faces && row_of(planner).segments <= MAX_FACTOR;
}

/* A patch's kind, by whether it is a quad and whether it is crowded. */
static int kind_of(const mt_cage *cage, int32_t patch) {
    return 2 * (patch_sides(cage, patch) == 4) + cage->patch_crowded[patch];
}

static mt_status copy_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Templates *templates = context;
    const mt_cage *cage = templates->plan->surface->cage;
    int32_t segments = templates->row.segments;
    for (size_t edge = begin; edge < end; edge++) {
        DicedEdge diced = templates->plan->diced_edges[edge] =
            (DicedEdge){(int32_t)edge * (segments + 1), segments};
        EdgeSample *edge_samples = templates->plan->layout.edge_samples.items + diced.first;
        for (int32_t i = 0; i <= segments; i++)
            edge_samples[i] = templates->edge_samples[i];
        edge_samples[0].spacing = edge_samples[segments].spacing =
            edge_length(cage, (int32_t)edge) / row_factor(templates->row);
    }
    return MT_OK;
}

static mt_status copy_subpatches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Templates *templates = context;
    mt_plan *plan = templates->plan;
    for (int32_t patch = (int32_t)begin; patch < (int32_t)end; patch++) {
        plan->layout.subpatches.items[patch] =
            templates->subpatches[kind_of(plan->surface->cage, patch)];
        plan->layout.subpatches.items[patch].region = whole_patch(plan, patch);
    }
    return MT_OK;
}

/* Plans the first patch of each kind in the usual way, as the template for the others. */
static mt_status plan_each_kind(Planner *planner, Subpatch subpatches[KINDS]) {
    const mt_cage *cage = planner->surface->cage;
    Layout layout = {0};
    Worker worker = {.planner = planner, .layout = &layout};
    mt_status status = MT_OK;
    for (int32_t patch = 0; status == MT_OK && patch < cage->patch_count; patch++) {
        Subpatch *subpatch = &subpatches[kind_of(cage, patch)];
        if (subpatch->faces)
            continue;
        Region region = whole_patch(planner->plan, patch);
        worker_enter(&worker, 4 * patch);
        if ((status = split_region(&worker, &region, 0)) == MT_OK)
            *subpatch = layout.subpatches.items[layout.subpatches.count - 1];
    }
    layout_free(&layout);
    worker_free(&worker);
    return status;
}

mt_status lay_out_uniform(Planner *planner) {
    const mt_cage *cage = planner->surface->cage;
    Layout *layout = &planner->plan->layout;
    Templates templates = {.plan = planner->plan, .row = row_of(planner)};
    size_t segments = (size_t)templates.row.segments;
    size_t patches = (size_t)cage->patch_count;
    size_t edges = (size_t)cage->surface_edge_count;
    size_t edge_samples = edges * (segments + 1);
    /* No pattern has fewer triangles. */
    TRY(edge_samples > INT32_MAX ? MT_OVER_BUDGET
                                 : spend(planner, (int64_t)(patches * segments * segments)));
    float points[MAX_FACTOR + 1];
    float factor = maxf(fixed_factor(planner), 1);
    row_points(templates.row, points);
    for (size_t i = 0; i <= segments; i++)
        templates.edge_samples[i] = new_edge_sample(points[i], points[i] * factor, -1);

    TRY(RESERVE(layout->edge_samples, edge_samples));
    TRY(parallel_for(planner->job, edges, EDGE_SAMPLES_PER_RUN / segments, copy_edges, &templates));
    layout->edge_samples.count = edge_samples;
    TRY(finish_edges(planner));
    TRY(plan_each_kind(planner, templates.subpatches));
    TRY(RESERVE(layout->subpatches, patches));
    TRY(parallel_for(planner->job, patches, 8192, copy_subpatches, &templates));
    layout->subpatches.count = patches;
    planner->plan->uniform = true;
    return MT_OK;
}
