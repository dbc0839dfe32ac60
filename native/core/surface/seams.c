/* Evaluates edges and vertices, where patches may disagree on the displacement. They get the mean,
 * which leaves neither ridge nor trench. */
#include "surface/surface.h"

void evaluate_patch(Sampler sampler, int32_t half_edge, int32_t count) {
    PatchCoefficients coefficients;
    gather_coefficients(sampler.surface, half_edge, &coefficients);
    sampler.evaluate(&coefficients, sampler.samples, 0, (size_t)count);
}

/* Moves the samples' displacement by a share towards that of another side. */
static void mix_in(Sampler sampler, int32_t half_edge, bool reversed, int32_t count, float share) {
    const Samples *samples = sampler.samples;
    const Samples *other = sampler.other_side;
    for (int32_t i = 0; i < count; i++) {
        other->u[i] = reversed ? 1 - samples->u[i] : samples->u[i];
        other->v[i] = 0;
        other->spacing[i] = samples->spacing[i];
    }
    sampler.samples = other;
    evaluate_patch(sampler, half_edge, count);
    /* Carried directions differ a little between sides, and the node tree knows only the first. */
    bool keeps_direction =
        sampler.surface->rest && sampler.surface->corner_sectors && !sampler.surface->has_vectors;
    for (int32_t i = 0; i < count; i++) {
        samples->height[i] = lerpf(samples->height[i], other->height[i], share);
        for (int axis = 0; axis < 3; axis++)
            samples->offset[axis][i] =
                keeps_direction ? samples->direction[axis][i] * samples->height[i]
                                : lerpf(samples->offset[axis][i], other->offset[axis][i], share);
    }
}

void evaluate_edge(Sampler sampler, int32_t edge, int32_t count) {
    const mt_cage *cage = sampler.surface->cage;
    int32_t owner = cage->first_of_edge[edge];
    evaluate_patch(sampler, owner, count);
    if (!sampler.surface->edge_seams || !sampler.surface->edge_seams[edge])
        return;
    for (int32_t half_edge = owner, seen = 2; (half_edge = cage->next_of_edge[half_edge]) >= 0;
         seen++)
        mix_in(sampler, half_edge, half_edge_rises(cage, half_edge) != half_edge_rises(cage, owner),
               count, 1 / (float)seen);
}

/* The angle at the corner that a half-edge leaves, in the reference pose. It is never 0. */
static float half_edge_angle(const mt_cage *cage, int32_t half_edge) {
    Vec3 arriving = half_edge_direction(cage, previous_half_edge(cage, half_edge));
    return maxf(angle_from_cosine(-dot(arriving, half_edge_direction(cage, half_edge))), 1e-6f);
}

void evaluate_vertex(Sampler sampler, int32_t vertex, float spacing) {
    const mt_cage *cage = sampler.surface->cage;
    int32_t half_edge = cage->first_of_vertex[vertex];
    *sampler.samples->u = *sampler.samples->v = 0;
    *sampler.samples->spacing = spacing;
    evaluate_patch(sampler, half_edge, 1);
    if (!sampler.surface->vertex_seams || !sampler.surface->vertex_seams[vertex])
        return;
    /* Weighing by angle gives each side of a straight seam a half, as along the edges. */
    for (float total = half_edge_angle(cage, half_edge);
         (half_edge = cage->next_of_vertex[half_edge]) >= 0;) {
        float angle = half_edge_angle(cage, half_edge);
        total += angle;
        mix_in(sampler, half_edge, false, 1, angle / total);
    }
}
