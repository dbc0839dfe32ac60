/* Finds how high relief may be where it meets other relief. Crossing triangles show only the
 * outline of such a place, so this follows each point's line of displacement through the result.
 * It also finds where neighbouring lines meet, which would fold the surface. */
#include "solid/trial.h"
#include "surface/grid.h"

#define LANES 1
#include "surface/rule.h"

enum { BATCH = 3 * 128 };
/* A triangle faces a point if the cosine between its normal and that point's direction is less. */
static const float FACING = -0.1f;
/* Relief that goes the first share of the way to where its lines meet is lowered to the second. */
static const float NEAR_FOCUS = 0.95f, SAFE_FROM_FOCUS = 0.9f;

/* One point's line. Along it, lengths count in heights. */
typedef struct {
    int32_t patch;
    Vec3 base, step;
    Vec3 direction;   /* the unit vector of outward relief */
    Vec3 height_axis; /* its product with a vector is that vector's height */
} Line;

/* The height up to which a line is clear of one triangle, or infinity if that is not in its way.
 * Relief yields to what is lower than half the space between them, and else takes that half. */
static float clear_height(const Trial *trial, const Line *line, int32_t triangle) {
    Vec3 origin = triangle_corner(&trial->mesh, triangle, 0);
    Vec3 along_u = sub(triangle_corner(&trial->mesh, triangle, 1), origin);
    Vec3 along_v = sub(triangle_corner(&trial->mesh, triangle, 2), origin);
    Vec3 normal = cross(along_u, along_v);
    if (!(dot(normal, line->direction) < FACING * length(normal)))
        return INFINITY;
    Vec3 offset = sub(line->base, origin);
    Vec3 turned = cross(line->step, offset);
    float slope = dot(normal, line->step);
    Vec2 at = {dot(turned, along_v) / slope, -dot(turned, along_u) / slope};
    if (!(at.u >= 0 && at.v >= 0 && at.u + at.v <= 1) ||
        !can_be_parted(trial, line->patch, trial->patches[triangle]))
        return INFINITY;
    /* A fold is no obstacle, since it goes when its own relief is lowered. */
    if (dot(normal, rise_of(trial, triangle)) < 0)
        return INFINITY;
    /* What rises from behind is the other side of a wall, and what rises from beside is our own. */
    float space = dot(sub(base_under(trial, triangle, at), line->base), line->height_axis);
    return space > 0.02f * trial->highest ? maxf(space / 2, -dot(offset, normal) / slope)
                                          : INFINITY;
}

/* The height to which a sample's relief must be lowered for what lies in its way, or infinity. */
static float limit_by_obstacles(const Trial *trial, const Samples *samples, size_t i, int32_t patch,
                                float reach, float gap) {
    Vec3 offset = sample3(samples->offset, i);
    Vec3 normal = sample3(samples->normal, i);
    if (!(fabsf(dot(offset, normal)) > 0))
        return INFINITY;
    Line line = {patch, sample3(samples->base, i), scale(offset, 1 / reach),
                 normalize(sample3(samples->direction, i)),
                 scale(normal, reach / dot(offset, normal))};
    BoxSearch search =
        search_along(&trial->mesh.tree, add_scaled(line.base, line.step, -trial->highest),
                     add_scaled(line.base, line.step, reach + gap));
    float clear = INFINITY;
    for (int32_t triangle; (triangle = next_found(&search)) >= 0;)
        clear = minf(clear, clear_height(trial, &line, triangle));
    return clear < reach + gap / 2 ? maxf(clear - gap, 0) : INFINITY;
}

/* The height to which a sample's relief must be lowered so as not to fold, or infinity. The two
 * samples after it lie close by. The lines meet where the gradient of the directions, times the
 * height, has an eigenvalue of -1. */
static float limit_by_focus(const Samples *samples, size_t i) {
    Vec3 direction = sample3(samples->direction, i);
    Vec3 steps[2], turns[2];
    for (size_t k = 0; k < 2; k++) {
        steps[k] = sub(sample3(samples->base, i + 1 + k), sample3(samples->base, i));
        turns[k] = sub(sample3(samples->direction, i + 1 + k), direction);
    }
    float height = samples->height[i];
    float unit = height / dot(cross(steps[0], steps[1]), direction);
    float mean =
        dot(add(cross(turns[0], steps[1]), cross(steps[0], turns[1])), direction) * unit / 2;
    float product = dot(cross(turns[0], turns[1]), direction) * unit * height;
    float share = sqrtf(mean * mean - product) - mean;
    return share > NEAR_FOCUS && share < INFINITY ? fabsf(height) * SAFE_FROM_FOCUS / share
                                                  : INFINITY;
}

/* Writes two short steps in a patch's domain that are at right angles on the patch. */
static void find_steps(const PatchCoefficients *coefficients, float size, Vec2 steps[2]) {
    Vec3 along_u = mul(central_u_tangent(&coefficients->flat), coefficients->unit_scale);
    Vec3 along_v = mul(central_v_tangent(&coefficients->flat), coefficients->unit_scale);
    float slant = clampf(dot(along_u, along_v) / dot(along_u, along_u), -1e6f, 1e6f);
    float across = minf(size / length(add_scaled(along_v, along_u, -slant)), 0.25f);
    steps[0] = (Vec2){minf(size / length(along_u), 0.25f), 0};
    steps[1] = (Vec2){-slant * across, across};
}

static mt_status check_sample(const Trial *trial, const PatchCoefficients *coefficients,
                              int32_t patch, size_t i, float gap, Findings *findings) {
    const Samples *samples = &findings->samples;
    float reach = relief_reach(splat3(sample3(samples->offset, i)), samples->height[i],
                               coefficients->unit_scale);
    float limit =
        minf(limit_by_obstacles(trial, samples, i, patch, reach, gap), limit_by_focus(samples, i));
    if (limit == INFINITY)
        return MT_OK;
    TRY(RESERVE(findings->lowerings, 1));
    PUSH(findings->lowerings) =
        (Lowering){bilinear3_at(&coefficients->flat, samples->u[i], samples->v[i]), limit,
                   samples->height[i] < 0, patch};
    return MT_OK;
}

mt_status check_clearance(const Trial *trial, int32_t patch, float gap, EvaluateKernel *evaluate,
                          const mt_job *job, Findings *findings) {
    PatchCoefficients coefficients;
    gather_coefficients(trial->surface, 4 * patch, &coefficients);
    Samples *samples = &findings->samples;
    TRY(samples_reserve(samples, BATCH));
    PatchGrid grid = patch_grid(&coefficients, trial->surface->ceilings.cell_size / 2);
    Vec2 steps[3] = {0};
    find_steps(&coefficients, trial->surface->ceilings.cell_size / 8, steps + 1);
    for (size_t count = BATCH; coefficients.layer && count == BATCH;) {
        TRY(check_cancel(job));
        Vec2 at;
        for (count = 0; count < BATCH && next_grid_point(&grid, &at);) {
            for (int k = 0; k < 3; k++, count++) {
                samples->u[count] = at.u + steps[k].u;
                samples->v[count] = at.v + steps[k].v;
            }
        }
        evaluate(&coefficients, samples, 0, count);
        for (size_t i = 0; i < count; i += 3)
            TRY(check_sample(trial, &coefficients, patch, i, gap, findings));
    }
    return MT_OK;
}
