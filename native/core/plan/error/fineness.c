/* At spots all over the cage, it counts the vertices that a short line needs along u and along v.
 * Their product is about the least density that a mesh can have there; real maps need two to eight
 * times as much. */
#include "plan/error/fineness.h"

enum { SPOTS = 32, PROBES = 128 };
/* A line is this many times as long as an edge of an even mesh that uses up the budget. */
static const float EDGES_PER_LINE = 12;
/* A budget counts as at least this, since a small one is a wish for a rough result. */
static const double LEAST_BUDGET = 2e7;
/* Likewise a tolerance counts as at least this share of the relief's range. */
static const float LEAST_TOLERANCE = 1.0f / 16;
/* No spot counts for more than this many budgets, so that a few do not decide. */
static const float MOST_AT_SPOT = 8;

typedef struct {
    const Planner *planner;
    Samples samples;
    PatchCoefficients coefficients;
    float spacing, tolerance; /* in the world */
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

/* How many vertices a line needs between two of its probes, by the rule for the cage's edges. */
static int count_between(const Vec3 *offsets, int first, int last, float tolerance) {
    int worst = 0;
    float most = tolerance * tolerance;
    Vec3 step = scale(sub(offsets[last], offsets[first]), 1 / (float)(last - first));
    for (int i = first + 1; i < last; i++) {
        Vec3 error = sub(offsets[i], add_scaled(offsets[first], step, (float)(i - first)));
        worst = dot(error, error) > most ? i : worst;
        most = maxf(dot(error, error), most);
    }
    return worst ? 1 + count_between(offsets, first, worst, tolerance) +
                       count_between(offsets, worst, last, tolerance)
                 : 0;
}

static int count_along(const Survey *survey, Vec2 from, Vec2 way) {
    const Samples *samples = &survey->samples;
    for (int i = 0; i < PROBES; i++) {
        samples->u[i] = from.u + way.u * (float)i / (PROBES - 1);
        samples->v[i] = from.v + way.v * (float)i / (PROBES - 1);
    }
    survey->planner->kernels.evaluate(&survey->coefficients, samples, 0, PROBES);
    Vec3 offsets[PROBES];
    for (size_t i = 0; i < PROBES; i++)
        offsets[i] =
            transform_direction(survey->planner->desc->to_world, sample3(samples->offset, i));
    return count_between(offsets, 0, PROBES - 1, survey->tolerance);
}

/* About how many budgets a cage would need, if it were all like one spot of the present patch. */
static float budgets_at(const Survey *survey, int32_t spot) {
    const float LONGEST = 0.25f;
    const Bilinear3 *flat = &survey->coefficients.flat;
    uint64_t hash = hash_step(hash_step(1, (uint64_t)spot), 0);
    Vec2 at = {(float)(hash & 0xFFFF) / 0x10000, (float)(hash >> 48) / 0x10000};
    if (!survey->coefficients.quad && at.u + at.v > 1)
        at = (Vec2){1 - at.u, 1 - at.v};
    at = (Vec2){at.u * (1 - LONGEST), at.v * (1 - LONGEST)};
    float budgets = 1;
    for (int axis = 0; axis < 2; axis++) {
        Vec3 tangent = axis ? central_v_tangent(flat) : central_u_tangent(flat);
        float edges = world_length(survey->planner, tangent) / survey->spacing;
        float share = minf(EDGES_PER_LINE / edges, LONGEST);
        int count = count_along(survey, at, axis ? (Vec2){0, share} : (Vec2){share, 0});
        budgets *= (float)count / maxf(share * edges, 1);
    }
    return minf(budgets, MOST_AT_SPOT);
}

mt_status check_fineness(const Planner *planner) {
    const mt_surface *surface = planner->surface;
    const mt_plan_desc *desc = planner->desc;
    double area = 0;
    for (int32_t patch = 0; patch < surface->cage->patch_count; patch++)
        area += displaced_area(planner, patch);
    if (!(area > 0 && area < INFINITY))
        return MT_OK;
    float range = (surface->relief.high - surface->relief.low + 2 * surface->relief.sideways) *
                  world_length(planner, surface->inverse_scale) / sqrtf(3);
    Survey survey = {
        planner, .spacing = (float)sqrt(2 * area / fmax((double)desc->max_triangles, LEAST_BUDGET)),
        .tolerance = maxf(desc->tolerance, LEAST_TOLERANCE * range)};
    TRY(samples_reserve(&survey.samples, PROBES));
    float budgets = 0;
    double passed = 0;
    for (int32_t patch = 0, spot = 0; patch < surface->cage->patch_count; patch++) {
        passed += displaced_area(planner, patch);
        for (; spot < SPOTS && (spot + 0.5) * area < passed * SPOTS; spot++) {
            gather_coefficients(surface, 4 * patch, &survey.coefficients);
            budgets += budgets_at(&survey, spot) / SPOTS;
        }
    }
    samples_free(&survey.samples);
    return budgets > 1 ? MT_TOO_FINE : MT_OK;
}
