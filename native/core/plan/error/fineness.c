/* It refines small windows at random spots of the cage, as the planner would, and counts their
 * triangles. It takes more spots until their mean is surely over the budget, or likely within. */
#include "plan/error/fineness.h"
#include "enclosure/cell.h"
#include "plan/error/refine.h"

enum { LEAST_TO_REFUSE = 16, LEAST_TO_PASS = 64, MOST_SPOTS = 1024 };
/* A window is this many times as wide as an edge of an even mesh that uses up the budget. */
static const float EDGES_PER_WINDOW = 6;
/* Its mesh spans a frame that is this much wider, within limits that are shares of the patch. */
static const float FRAME = 1.5f, NARROWEST_FRAME = 0x1p-19f, WIDEST_FRAME = 0.125f;
/* A budget counts as at least this, since a small one is a wish for a rough result. */
static const double LEAST_BUDGET = 2e7;
/* Likewise a tolerance counts as at least this share of the relief's range. */
static const float LEAST_TOLERANCE = 1.0f / 16;
/* No spot counts for more than this many budgets, which limits the work on it. */
static const double MOST_AT_SPOT = 32;
/* The mean must exceed this many budgets, by so many standard errors. */
static const double MARGIN = 1.2, CERTAINTY = 3.5;

typedef struct {
    Planner planner;
    Worker worker;
    double *areas; /* for each patch, the displaced area up to and with it */
    double area, budget;
    int64_t spent;
} Survey;

static float world_length(const Planner *planner, Vec3 a) {
    return length(transform_direction(planner->desc->to_world, a));
}

/* The area in the world of a patch that is displaced, or else 0. */
static float displaced_area(const Planner *planner, int32_t patch) {
    const mt_surface *surface = planner->surface;
    if (!patch_layer(surface, patch))
        return 0;
    int last = patch_sides(surface->cage, patch) - 1;
    Vec3 p[4];
    for (int k = 0; k < 4; k++)
        p[k] = transform_direction(
            planner->desc->to_world,
            load3(surface->desc.positions,
                  (size_t)surface->cage->half_edge_vertices[4 * patch + mini(k, last)]));
    return length(cross(sub(p[2], p[0]), sub(p[3], p[1]))) / 2;
}

/* One of a spot's random numbers, from 0 up to 1. */
static double random_share(int32_t spot, int which) {
    return (double)(hash_step(hash_step(hash_step(1, (uint64_t)spot), (uint64_t)which), 0) >> 11) *
           0x1p-53;
}

static int32_t patch_of_spot(const Survey *survey, int32_t spot) {
    double before = random_share(spot, 0) * survey->area;
    int32_t low = 0, high = survey->planner.surface->cage->patch_count - 1;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (survey->areas[middle] > before)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static Tile tile_around(Vec2 centre, Vec2 size, float share) {
    Vec2 half = {size.u * share / 2, size.v * share / 2};
    return (Tile){
        (int32_t)((centre.u - half.u) * DOMAIN_SIZE), (int32_t)((centre.v - half.v) * DOMAIN_SIZE),
        (int32_t)((centre.u + half.u) * DOMAIN_SIZE), (int32_t)((centre.v + half.v) * DOMAIN_SIZE)};
}

/* The side of a frame along a tangent, as a share of the domain. */
static float frame_side(const Survey *survey, Vec3 tangent) {
    float edge = (float)sqrt(2 * survey->area / survey->budget);
    return minf(FRAME * EDGES_PER_WINDOW * edge / world_length(&survey->planner, tangent),
                WIDEST_FRAME);
}

/* How many budgets the cage would need if it were all like one spot of the worker's patch. The rim
 * of a patch, where no frame of this size has room, counts as needing nothing. */
static mt_status budgets_in_frame(Survey *survey, int32_t spot, Vec2 size, double *budgets) {
    bool is_quad = worker_coefficients(&survey->worker)->quad;
    Vec2 at = {(float)random_share(spot, 1), (float)random_share(spot, 2)};
    /* How far the frame can move within the patch. */
    Vec2 room = {1 - size.u, 1 - size.v};
    if (!is_quad) {
        at = at.u + at.v > 1 ? (Vec2){1 - at.u, 1 - at.v} : at;
        room.u = room.v = 1 - size.u - size.v;
    }
    at = (Vec2){at.u * room.u + size.u / 2, at.v * room.v + size.v / 2};
    double in_patch = room.u * room.v * (is_quad ? 1 : 0.5) * FRAME * FRAME / (size.u * size.v);
    double patches = survey->area / displaced_area(&survey->planner, survey->worker.half_edge / 4);
    double per_vertex = 2 * in_patch * patches / survey->budget;
    survey->spent = 0;
    survey->planner.allowance = (int64_t)(2 * FRAME * FRAME * MOST_AT_SPOT / per_vertex) + 16;
    int32_t vertices;
    TRY(count_in_window(&survey->worker, tile_around(at, size, 1 / FRAME), tile_around(at, size, 1),
                        &vertices));
    *budgets = fmin(vertices * per_vertex, MOST_AT_SPOT);
    return MT_OK;
}

/* budgets_in_frame, with ever smaller frames while their sides are too rough. */
static mt_status budgets_at(Survey *survey, int32_t spot, double *budgets) {
    worker_enter(&survey->worker, 4 * patch_of_spot(survey, spot));
    const Bilinear3 *flat = &worker_coefficients(&survey->worker)->flat;
    Vec2 size = {frame_side(survey, central_u_tangent(flat)),
                 frame_side(survey, central_v_tangent(flat))};
    *budgets = 0;
    for (; minf(size.u, size.v) > NARROWEST_FRAME; size = (Vec2){size.u / 8, size.v / 8}) {
        mt_status status = budgets_in_frame(survey, spot, size, budgets);
        if (status != MT_OVER_BUDGET)
            return status;
        *budgets = MOST_AT_SPOT;
    }
    return MT_OK;
}

static mt_status run_survey(Survey *survey) {
    double sum = 0, squares = 0;
    for (int32_t count = 1; count <= MOST_SPOTS; count++) {
        double budgets;
        TRY(budgets_at(survey, count, &budgets));
        sum += budgets;
        squares += budgets * budgets;
        /* Each look is a chance of a wrong verdict, so they come only at powers of two. */
        if (count < LEAST_TO_REFUSE || count & (count - 1))
            continue;
        double mean = sum / count;
        double doubt = CERTAINTY * sqrt(fmax(squares / count - mean * mean, 0) / (count - 1));
        if (mean - doubt > MARGIN)
            return MT_TOO_FINE;
        if (count >= LEAST_TO_PASS && mean + doubt < MARGIN)
            break;
    }
    return MT_OK;
}

mt_status check_fineness(const Planner *planner) {
    const mt_surface *surface = planner->surface;
    const mt_plan_desc *desc = planner->desc;
    TRY(prepare_enclosures(surface, planner->job));
    Survey survey = {*planner, .budget = fmax((double)desc->max_triangles, LEAST_BUDGET)};
    survey.worker.planner = &survey.planner;
    survey.planner.spent = &survey.spent;
    float range = (surface->relief.high - surface->relief.low + 2 * surface->relief.sideways) *
                  world_length(planner, surface->inverse_scale) / sqrtf(3);
    survey.planner.scale = sqrtf(desc->tolerance / maxf(desc->tolerance, LEAST_TOLERANCE * range));
    survey.areas = malloc(((size_t)surface->cage->patch_count + 1) * sizeof *survey.areas);
    TRY(survey.areas ? MT_OK : MT_NO_MEMORY);
    for (int32_t patch = 0; patch < surface->cage->patch_count; patch++)
        survey.areas[patch] = survey.area += displaced_area(planner, patch);
    mt_status status = survey.area > 0 && survey.area < INFINITY ? run_survey(&survey) : MT_OK;
    worker_free(&survey.worker);
    free(survey.areas);
    return status;
}
