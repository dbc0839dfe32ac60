#include "plan/error/outlines.h"
#include "plan/error/samples.h"
#include "surface/grid.h"

enum { MOST_CELLS = 1 << 15, MOST_STEPS = 1 << 13, AROUND_END = 8 };
/* The distances of the rows of samples from a strip's edge, in widths. The last is surely beyond
 * the strip. */
static const float ROWS[] = {0.5f, 1.05f};

int32_t outline_cells(const PatchCoefficients *coefficients) {
    const mt_surface *surface = coefficients->surface;
    float finest = surface->ceilings.cells ? 1 / surface->ceilings.cell_size : 0;
    for (int32_t i = 0; i < coefficients->bands.count; i++)
        finest = maxf(finest, surface->bands[coefficients->bands.items[i]].strip.inverse_width);
    if (coefficients->borders.count)
        finest = maxf(finest, surface->borders->inverse_width);
    float side = distance(scaled_corner(coefficients, 0), scaled_corner(coefficients, 1));
    return (int32_t)clampf(4 * finest * side, 0, MOST_CELLS);
}

/* A flat patch in the space where heights are measured, and the list that takes its samples. */
typedef struct {
    Bilinear3 flat;
    int sides;
    Vec3 normal;
    SampleList *samples;
} Target;

/* Appends the sample at the patch's nearest point, which Gauss-Newton steps find. */
static mt_status add_sample_near(const Target *target, Vec3 point) {
    const Bilinear3 *flat = &target->flat;
    float u = 0.5f;
    float v = 0.5f;
    for (int i = 0; i < (target->sides == 4 ? 5 : 1); i++) {
        Vec3 along_u = add_scaled(central_u_tangent(flat), twist_of(flat), v - 0.5f);
        Vec3 along_v = add_scaled(central_v_tangent(flat), twist_of(flat), u - 0.5f);
        Vec3 area = cross(along_u, along_v);
        Vec3 turned = cross(area, sub(point, bilinear3_at(flat, u, v)));
        u += dot(turned, along_v) / dot(area, area);
        v -= dot(turned, along_u) / dot(area, area);
    }
    /* Rows meet, and samples that differ by rounding alone would make triangles without area. */
    const float STEPS = 1 << 17;
    return add_sample(target->samples, target->sides, rintf(u * STEPS) / STEPS,
                      rintf(v * STEPS) / STEPS);
}

/* Appends a row on either side of a strip's edge, at most `spacing` apart, and a ring round each
 * end. Near the ends, where the row meets another, the samples come closer together. */
static mt_status add_rows(const Target *target, const Strip *strip, float radius, float spacing) {
    float size = length(strip->along);
    Vec3 heading = normalize(size > 0 ? strip->along : central_u_tangent(&target->flat));
    Vec3 aside = scale(normalize(cross(target->normal, heading)), radius);
    spacing = maxf(spacing, size / MOST_STEPS);
    for (int k = 0; k < 4; k++) {
        Vec3 end = add_scaled(strip->start, strip->along, (float)(k / 2));
        Vec3 onward = scale(heading, k / 2 ? -1 : 1);
        Vec3 outward = scale(aside, k % 2 ? -1 : 1);
        Vec3 start = add(end, outward);
        for (float along = 0; along < size / 2; along += minf(maxf(along, radius), spacing))
            TRY(add_sample_near(target, add_scaled(start, onward, along)));
        TRY(k < 2 ? add_sample_near(target, add_scaled(start, onward, size / 2)) : MT_OK);
        for (int i = k % 2; i < AROUND_END / 2; i++) {
            Vec3 spoke = lerp3(scale(onward, -radius), outward, (float)i / (AROUND_END / 2));
            TRY(add_sample_near(target, add_scaled(end, normalize(spoke), radius)));
        }
    }
    return MT_OK;
}

static mt_status add_ceiling_samples(const PatchCoefficients *coefficients, const Target *target) {
    const Ceilings *ceilings = &coefficients->surface->ceilings;
    PatchGrid grid = patch_grid(coefficients, ceilings->cell_size / 3);
    for (Vec2 at; next_grid_point(&grid, &at);)
        if (ceiling_at(ceilings, bilinear3_at(&target->flat, at.u, at.v), false) < INFINITY)
            TRY(add_sample(target->samples, target->sides, at.u, at.v));
    return MT_OK;
}

mt_status add_outline_samples(const PatchCoefficients *coefficients, SampleList *samples) {
    const mt_surface *surface = coefficients->surface;
    if (!coefficients->layer || !(coefficients->bands.count || coefficients->limited))
        return MT_OK;
    Target target = {.sides = coefficients->quad ? 4 : 3, .samples = samples};
    Vec3 corners[4];
    for (int k = 0; k < 4; k++)
        corners[k] = scaled_corner(coefficients, k);
    target.flat = bilinear3(corners, target.sides);
    target.normal =
        normalize(cross(central_u_tangent(&target.flat), central_v_tangent(&target.flat)));
    float texel = distance(corners[0], corners[1]) / (float)texels_along_side(coefficients);
    for (size_t row = 0; row < sizeof ROWS / sizeof *ROWS; row++) {
        for (int32_t i = 0; i < coefficients->bands.count; i++) {
            const Strip *strip = &surface->bands[coefficients->bands.items[i]].strip;
            float width = 1 / strip->inverse_width;
            TRY(add_rows(&target, strip, ROWS[row] * width, width));
        }
        for (int32_t i = 0; i < coefficients->borders.count; i++) {
            const Strip *strip = &surface->borders[coefficients->borders.items[i]];
            float width = 1 / strip->inverse_width;
            TRY(add_rows(&target, strip, ROWS[row] * width, minf(texel, 8 * width)));
        }
    }
    return surface->ceilings.cells ? add_ceiling_samples(coefficients, &target) : MT_OK;
}

bool is_foot_of_wall(const mt_surface *surface, int32_t edge) {
    return surface->border_index.strip_count && is_border(surface, edge) &&
           relief_height(surface) * surface->borders->inverse_width > 2;
}

void evaluate_top_of_wall(Sampler sampler, int32_t edge, int32_t count) {
    const mt_cage *cage = sampler.surface->cage;
    int32_t side = find_side(sampler.surface, edge, false);
    bool reversed = half_edge_rises(cage, side) != half_edge_rises(cage, cage->first_of_edge[edge]);
    PatchCoefficients coefficients;
    gather_coefficients(sampler.surface, side, &coefficients);
    coefficients.borders.count = 0;
    Samples samples = *sampler.samples;
    samples.u = sampler.other_side->u;
    for (int32_t i = 0; i < count; i++)
        samples.u[i] = reversed ? 1 - sampler.samples->u[i] : sampler.samples->u[i];
    sampler.evaluate(&coefficients, &samples, 0, (size_t)count);
}
