/* The budget search: plans at lower scales of density until the result fits. It stands above all
 * the planners, and chooses among them. */
#include "plan/error/fineness.h"
#include "plan/error/refine.h"
#include "plan/error/revision.h"
#include "plan/screen.h"

enum { MOST_ATTEMPTS = 24 };

/* Hands the attempt to the planner that suits its settings. */
static mt_status run_planner(Planner *planner) {
    const mt_plan_desc *desc = planner->desc;
    if (desc->levels)
        return lay_out_levels(planner);
    if (desc->line_density)
        return lay_out_isolines(planner);
    if (desc->mode == MT_ERROR)
        return lay_out_to_tolerance(planner);
    if (is_uniform(planner))
        return lay_out_uniform(planner);
    return lay_out_in_passes(planner, (Method){dice_cage_edge, split_region});
}

static mt_status lay_out(Planner *planner) {
    mt_plan *plan = planner->plan;
    const mt_plan_desc *desc = planner->desc;
    const mt_cage *cage = planner->surface->cage;
    plan->surface = planner->surface;
    plan->quads = desc->quads;
    /* Fractional rows need the ruler order to change smoothly. */
    plan->even_bands = planner->adaptive && !is_fractional(desc->partition);
    plan->diced_edges = NEW(&plan->memory, DicedEdge, cage->surface_edge_count);
    plan->vertex_numbers = NEW(&plan->memory, int32_t, cage->desc.vertex_count);
    plan->vertex_spacings = NEW(&plan->memory, float, cage->desc.vertex_count);
    TRY_ARENA(&plan->memory);
    TRY(run_planner(planner));
    return number_plan(plan, !deletes_unseen(desc) && !desc->line_density, planner->job);
}

/* What counts against the budget: triangles, or the segments of isolines. */
static int64_t plan_cost(const mt_plan *plan) {
    return plan->counts.triangles ? plan->counts.triangles : plan->first_loose_edge;
}

/* Whether this attempt measures the density along the surface, rather than at the cage's
 * vertices. */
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

/* Makes a plan at one scale. An attempt that is abandoned as too large succeeds, with no plan. */
static mt_status attempt(Planner planner, double scale, mt_plan **result) {
    _Alignas(64) int64_t spent[8] = {0}; /* in a cache line of its own */
    planner.spent = spent;
    planner.scale = (float)scale;
    planner.adaptive = is_adaptive(&planner);
    planner.plan = calloc(1, sizeof *planner.plan);
    mt_status status = planner.plan ? lay_out(&planner) : MT_NO_MEMORY;
    *result = status == MT_OK ? planner.plan : NULL;
    if (status == MT_OK)
        planner.plan->counts.density_scale = scale;
    else
        mt_plan_free(planner.plan);
    return status == MT_OVER_BUDGET ? MT_OK : status;
}

/* About how many triangles the mode asks of the flat cage, by up to so many of its patches. Near a
 * camera it is too high. */
static double estimate_triangles(Planner planner, int32_t most_patches) {
    const mt_cage *cage = planner.surface->cage;
    const float SMALL = 0x1p-40f;
    planner.scale = SMALL;
    int32_t step = cage->patch_count / most_patches + 1;
    double triangles = 0;
    for (int32_t patch = 0; patch < cage->patch_count; patch += step) {
        Probe a = probe_cage_vertex(&planner, cage->half_edge_vertices[4 * patch], (Vec2){0, 0});
        Probe b =
            probe_cage_vertex(&planner, cage->half_edge_vertices[4 * patch + 1], (Vec2){1, 0});
        Probe c =
            probe_cage_vertex(&planner, cage->half_edge_vertices[4 * patch + 2], (Vec2){1, 1});
        triangles +=
            2.0 * step * span_factor(&planner, true, &a, &b) * span_factor(&planner, true, &b, &c);
    }
    return triangles / ((double)SMALL * SMALL);
}

/* The scale to try first, so that absurd settings cost no time. */
static double first_scale(Planner planner) {
    if (planner.desc->levels || planner.desc->line_density)
        return 1;
    double budget = (double)planner.desc->max_triangles;
    double triangles =
        estimate_triangles(planner, mini(planner.surface->cage->patch_count / 16 + 64, 4096));
    return triangles > 16 * budget ? sqrt(budget / triangles) : 1;
}

/* Makes the plan at a scale of 0. It fails if even that is over the budget. */
static mt_status plan_coarsest(Planner planner, mt_plan **plan, mt_counts *counts) {
    planner.allowance = INT64_MAX;
    TRY(attempt(planner, 0, plan));
    counts->triangles = *plan ? plan_cost(*plan) : INT64_MAX;
    return counts->triangles > planner.desc->max_triangles ? MT_OVER_BUDGET : MT_OK;
}

/* Searches for the largest scale that fits. Triangles grow roughly with the square of the scale;
 * bisection takes over where they do not. */
static mt_status fit_budget(Planner planner, mt_plan **best, mt_counts *counts) {
    double budget = (double)planner.desc->max_triangles;
    double fits = 0;
    double exceeds = INFINITY;
    double scale = first_scale(planner);
    for (int tries = 0; tries < MOST_ATTEMPTS; tries++) {
        mt_plan *plan;
        TRY(attempt(planner, scale, &plan));
        double triangles = plan ? (double)plan_cost(plan) : 4 * (double)planner.allowance;
        if (triangles <= budget) {
            mt_plan_free(*best);
            *best = plan;
            fits = scale;
            if (scale == 1 || triangles > 0.9 * budget)
                break;
        } else {
            mt_plan_free(plan);
            exceeds = scale;
        }
        if (!*best)
            TRY(plan_coarsest(planner, best, counts));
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

/* fit_budget for Error mode, whose attempts are dear, and whose triangles grow at no known rate. It
 * comes from below, along secants in the reciprocal of the tolerance, which is the squared scale.
 */
static mt_status fit_tolerance(Planner planner, mt_plan **best, mt_counts *counts) {
    const double FULL = 0.98, AIM = 0.992, LONGEST_STEP = 8;
    double budget = (double)planner.desc->max_triangles;
    TRY(check_fineness(&planner));
    planner.allowance = planner.desc->max_triangles * 5 / 4 + 1000;
    double fits = 0, exceeds = INFINITY, fineness = 1;
    double known[2] = {0, 0}, costs[2] = {0, 0}; /* the last two attempts that were finished */
    for (int tries = 0; tries < MOST_ATTEMPTS; tries++) {
        mt_plan *plan;
        TRY(attempt(planner, sqrt(fineness), &plan));
        double cost = plan ? (double)plan_cost(plan) : INFINITY;
        if (cost <= budget) {
            mt_plan_free(*best);
            *best = plan;
            fits = fineness;
        } else {
            mt_plan_free(plan);
            exceeds = fineness;
        }
        if (!*best) {
            TRY(plan_coarsest(planner, best, counts));
            costs[1] = (double)plan_cost(*best);
        }
        if (fits == 1 || (cost <= budget && cost > FULL * budget) || exceeds < 1.005 * fits)
            break;
        if (cost < INFINITY) {
            known[0] = known[1];
            costs[0] = costs[1];
            known[1] = fineness;
            costs[1] = cost;
        }
        fineness =
            known[1] + (AIM * budget - costs[1]) * (known[1] - known[0]) / (costs[1] - costs[0]);
        /* A hundredth of the coarsest plan's error is soon tried. */
        double coarse = 100 * planner.desc->tolerance / (*best)->counts.error;
        if (!(fineness > fits && fineness < exceeds))
            fineness = fits ? sqrt(fits * exceeds) : fmin(exceeds / LONGEST_STEP, coarse);
        if (fits)
            fineness = fmin(fineness, LONGEST_STEP * fits);
    }
    *counts = (*best)->counts;
    return MT_OK;
}

mt_status revise_plan(const mt_surface *surface, const mt_plan_desc *desc, const Revision *revision,
                      mt_job *job, mt_plan **plan) {
    Planner planner = {.surface = surface,
                       .desc = desc,
                       .job = job,
                       .kernels = choose_kernels(job),
                       .allowance = desc->max_triangles,
                       .revision = revision};
    TRY(attempt(planner, revision->previous->counts.density_scale, plan));
    if (*plan && plan_cost(*plan) > desc->max_triangles) {
        mt_plan_free(*plan);
        *plan = NULL;
    }
    return MT_OK;
}

static bool needs_view(const mt_plan_desc *desc) {
    return !desc->line_density && (desc->mode == MT_DISTANCE || desc->mode == MT_SCREEN);
}

/* Sets up what all attempts share. */
static mt_status prepare_planner(Planner *planner, Arena *scratch) {
    const mt_plan_desc *desc = planner->desc;
    const float *unit = planner->surface->desc.unit_scale;
    const float of_heights[12] = {[0] = unit[0], [5] = unit[1], [10] = unit[2]};
    const float *metric = desc->mode == MT_EDGE_LENGTH ? desc->to_world
                          : desc->view_count           ? desc->views->to_camera
                                                       : of_heights;
    memcpy(planner->metric, metric, sizeof planner->metric);
    int32_t views = needs_view(desc) ? maxi(desc->view_count, 0) : 0;
    Frustum *frustums = NEW(scratch, Frustum, views);
    TRY_ARENA(scratch);
    for (int32_t i = 0; i < views; i++)
        frustums[i] = frustum_of(&desc->views[i]);
    planner->frustums = frustums;
    return MT_OK;
}

mt_status estimate_plan(const mt_surface *surface, const mt_plan_desc *desc, double *triangles) {
    Arena scratch = {0};
    Planner planner = {.surface = surface, .desc = desc};
    TRY(prepare_planner(&planner, &scratch));
    *triangles = estimate_triangles(planner, 32);
    arena_free(&scratch);
    return MT_OK;
}

mt_status plan_within_budget(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                             mt_plan **plan, mt_counts *counts) {
    *plan = NULL;
    *counts = (mt_counts){0};
    for (int32_t patch = 0; desc->levels && patch < surface->cage->patch_count; patch++)
        if (patch_sides(surface->cage, patch) != 3 || desc->mode == MT_ERROR || desc->line_density)
            return MT_BAD_ARGUMENT;
    if ((needs_view(desc) && desc->view_count < 1) || desc->max_triangles < 1 ||
        desc->max_triangles > MT_MAX_TRIANGLES || desc->line_density < 0 ||
        desc->line_density > FINEST_FACTOR || (surface->desc.lattice && !desc->levels))
        return MT_BAD_ARGUMENT;
    Planner planner = {.surface = surface,
                       .desc = desc,
                       .job = job,
                       .kernels = choose_kernels(job),
                       .allowance = 3 * desc->max_triangles + 1000};
    Arena scratch = {0};
    TRY(prepare_planner(&planner, &scratch));
    mt_status status = desc->mode == MT_ERROR && !desc->line_density
                           ? fit_tolerance(planner, plan, counts)
                           : fit_budget(planner, plan, counts);
    arena_free(&scratch);
    if (status != MT_OK) {
        mt_plan_free(*plan);
        *plan = NULL;
    }
    return status;
}
