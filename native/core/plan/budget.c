/* Plans every edge, then every patch, and repeats that until the result fits the budget. */
#include "plan/error/samples.h"
#include "plan/planner.h"

enum { EDGES_PER_RUN = 512, MOST_RUNS = 512, MOST_ATTEMPTS = 24 };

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

static mt_status run_deferred(Planner *planner) {
    Layout *layout = &planner->plan->layout;
    size_t count = layout->deferred.count;
    TRY(run_pass(planner, DEFERRED_PASS, count, 1));
    if (layout->deferred.count -= count)
        memmove(layout->deferred.items, layout->deferred.items + count,
                layout->deferred.count * sizeof(Deferred));
    return MT_OK;
}

static mt_status lay_out_patterns(Planner *planner) {
    const mt_cage *cage = planner->surface->cage;
    size_t edges = (size_t)cage->surface_edge_count;
    TRY(run_pass(planner, EDGE_PASS, edges, EDGES_PER_RUN + edges / MOST_RUNS));
    TRY(finish_edges(planner));
    size_t patches = (size_t)cage->patch_count;
    /* A few large faces are split in stages, so that they occupy all cores. Depth alone would leave
     * nearly all the work to the one part that lies before the camera. */
    static const Pause STAGES[] = {{3, INT32_MAX}, {1, 1024}, {5, INT32_MAX}, {0, 0}};
    const Pause *stage = STAGES + (patches < 16 ? 0 : patches < 256 ? 1 : 3);
    planner->pause = *stage;
    TRY(run_pass(planner, PATCH_PASS, patches, patches / MOST_RUNS + 1));
    while (planner->pause.cuts) {
        planner->pause = *++stage;
        TRY(run_deferred(planner));
    }
    return MT_OK;
}

static mt_status lay_out(Planner *planner) {
    mt_plan *plan = planner->plan;
    const mt_plan_desc *desc = planner->desc;
    const mt_cage *cage = planner->surface->cage;
    plan->surface = planner->surface, plan->quads = desc->quads;
    /* Fractional rows need the ruler order to change smoothly. */
    plan->even_bands = planner->adaptive && !is_fractional(desc->partition);
    plan->edge_lines = NEW(&plan->memory, Line, cage->surface_edge_count);
    plan->vertex_numbers = NEW(&plan->memory, int32_t, cage->desc.vertex_count);
    plan->vertex_spacings = NEW(&plan->memory, float, cage->desc.vertex_count);
    TRY_ARENA(&plan->memory);
    TRY(desc->levels          ? lay_out_levels(planner)
        : desc->line_density  ? lay_out_isolines(planner)
        : is_uniform(planner) ? lay_out_uniform(planner)
                              : lay_out_patterns(planner));
    return number_plan(plan, !deletes_unseen(desc) && !desc->line_density, planner->job);
}

/* What counts against the budget. */
static int64_t plan_cost(const mt_plan *plan) {
    return plan->counts.triangles ? plan->counts.triangles : plan->first_loose_edge;
}

static bool is_adaptive(const Planner *planner) {
    const mt_plan_desc *desc = planner->desc;
    if (desc->mode != MT_FIXED && desc->mode != MT_DISTANCE)
        return true;
    float densest = desc->density ? 0 : 1;
    for (int32_t i = 0; desc->density && i < planner->surface->cage->desc.vertex_count; i++)
        densest = maxf(densest, desc->density[i]);
    return (desc->mode == MT_DISTANCE || desc->density) &&
           desc->factor * planner->scale * densest > MAX_FACTOR;
}

/* An abandoned attempt succeeds with no plan. */
static mt_status attempt(Planner planner, double scale, mt_plan **result) {
    _Alignas(64) int64_t spent[8] = {0}; /* in a cache line of its own */
    planner.spent = spent;
    planner.scale = (float)scale, planner.adaptive = is_adaptive(&planner);
    planner.plan = calloc(1, sizeof *planner.plan);
    mt_status status = planner.plan ? lay_out(&planner) : MT_NO_MEMORY;
    *result = status == MT_OK ? planner.plan : NULL;
    if (status == MT_OK)
        planner.plan->counts.density_scale = scale;
    else
        mt_plan_free(planner.plan);
    return status == MT_OVER_BUDGET ? MT_OK : status;
}

/* From the flat cage alone, so that absurd settings cost no time. Near a camera it overestimates,
 * hence the margin. */
static double first_scale(Planner planner) {
    const mt_cage *cage = planner.surface->cage;
    const float SMALL = 0x1p-40f;
    if (planner.desc->mode == MT_ERROR || planner.desc->levels || planner.desc->line_density)
        return 1;
    planner.scale = SMALL;
    int32_t step = cage->patch_count / 4096 + 1;
    double triangles = 0, budget = (double)planner.desc->max_triangles;
    for (int32_t patch = 0; patch < cage->patch_count; patch += step) {
        Probe a = probe_cage_vertex(&planner, cage->slot_vertices[4 * patch], (Vec2){0, 0});
        Probe b = probe_cage_vertex(&planner, cage->slot_vertices[4 * patch + 1], (Vec2){1, 0});
        Probe c = probe_cage_vertex(&planner, cage->slot_vertices[4 * patch + 2], (Vec2){1, 1});
        triangles +=
            2.0 * step * span_factor(&planner, true, &a, &b) * span_factor(&planner, true, &b, &c);
    }
    triangles /= (double)SMALL * SMALL;
    return triangles > 16 * budget ? sqrt(budget / triangles) : 1;
}

/* Triangles grow roughly with the square of the scale; bisection takes over where they do not. */
static mt_status fit_budget(Planner planner, mt_plan **best, mt_counts *counts) {
    double budget = (double)planner.desc->max_triangles, fits = 0, exceeds = INFINITY;
    double scale = first_scale(planner);
    for (int tries = 0; tries < MOST_ATTEMPTS; tries++) {
        mt_plan *plan;
        TRY(attempt(planner, scale, &plan));
        double triangles = plan ? (double)plan_cost(plan) : 4 * (double)planner.allowance;
        if (triangles <= budget) {
            mt_plan_free(*best);
            *best = plan, fits = scale;
            if (scale == 1 || triangles > 0.9 * budget)
                break;
        } else {
            mt_plan_free(plan);
            exceeds = scale;
        }
        if (!*best) {
            Planner unbounded = planner;
            unbounded.allowance = INT64_MAX;
            TRY(attempt(unbounded, 0, best));
            counts->triangles = *best ? plan_cost(*best) : INT64_MAX;
            TRY((double)counts->triangles > budget ? MT_OVER_BUDGET : MT_OK);
        }
        if (exceeds < 1.02 * fits)
            break;
        double step = 0.98 * sqrt(budget / fmax(triangles, 1));
        scale = fmin(scale * (fits == 0 && tries > 1 ? fmin(step, 0.7) : fmin(step, 16)), 1);
        if (fits > 0 && exceeds < INFINITY && (tries > 3 || scale <= fits || scale >= exceeds))
            scale = sqrt(fits * exceeds);
    }
    *counts = (*best)->counts;
    return MT_OK;
}

mt_status mt_plan_create(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                         mt_plan **plan, mt_counts *counts) {
    *plan = NULL, *counts = (mt_counts){0};
    bool needs_view = !desc->line_density && (desc->mode == MT_DISTANCE || desc->mode == MT_SCREEN);
    for (int32_t patch = 0; desc->levels && patch < surface->cage->patch_count; patch++)
        if (patch_sides(surface->cage, patch) != 3 || desc->mode == MT_ERROR || desc->line_density)
            return MT_BAD_ARGUMENT;
    if ((needs_view && desc->view_count < 1) || desc->max_triangles < 1 ||
        desc->max_triangles > MT_MAX_TRIANGLES || desc->line_density < 0 ||
        desc->line_density > FINEST_FACTOR || (surface->desc.lattice && !desc->levels))
        return MT_BAD_ARGUMENT;
    if (desc->mode == MT_ERROR && !desc->line_density)
        TRY(check_texel_count(surface));
    Planner planner = {.surface = surface,
                       .desc = desc,
                       .job = job,
                       .evaluate = choose_kernels(job).evaluate,
                       .allowance = 3 * desc->max_triangles + 1000};
    mt_status status = fit_budget(planner, plan, counts);
    if (status != MT_OK) {
        mt_plan_free(*plan);
        *plan = NULL;
    }
    return status;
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
