/* Writes evaluated samples to the arrays that have a row for each vertex. */
#include "fill/fill.h"

#define LANES 1
#include "surface/rule.h"

/* The direction as the node tree finds it, which knows a point's upright share but no bands. */
static Vec3 followed_direction(const PatchCoefficients *blended, const PatchCoefficients *upright,
                               float u, float v, float share) {
    float weights[BENDS];
    bend_weights(blended->quad, u, v, weights);
    Vec3 mixed = lerp3(bilinear3_at(&blended->direction, u, v),
                       bilinear3_at(&upright->direction, u, v), share);
    return as_vec3(offset_direction(splat3(mixed), bilinear_at(blended->mitre, u, v),
                                    blended->unit_scale, blended->bends, weights, BENDS));
}

/* With a direction that leans less, rounding would swamp the tangent offsets. */
static const float LEAST_LEAN = 2e-5f;

/* The volume that a patch's tangents and a direction span, as unit vectors. */
static float lean_from_plane(const PatchCoefficients *coefficients, Vec3 direction) {
    Vec3 along_u = central_u_tangent(&coefficients->flat);
    Vec3 along_v = central_v_tangent(&coefficients->flat);
    return fabsf(dot(cross(along_u, along_v), direction)) /
           (length(along_u) * length(along_v) * length(direction));
}

/* Splits an offset along the patch's tangents and a direction, for the node tree. */
static void write_tangent_offset(const FillContext *fill, const PatchCoefficients *coefficients,
                                 Vec3 offset, Vec3 direction, size_t vertex) {
    Vec3 along_u = central_u_tangent(&coefficients->flat);
    Vec3 along_v = central_v_tangent(&coefficients->flat);
    Vec3 across = cross(along_u, along_v);
    float volume = dot(across, direction);
    float *tangent_offset = fill->out->vertex_tangent_offsets + 2 * vertex;
    float unit = lean_from_plane(coefficients, direction) > LEAST_LEAN ? 1 / volume : 0;
    tangent_offset[0] = dot(offset, cross(along_v, direction)) * unit;
    tangent_offset[1] = dot(offset, cross(direction, along_u)) * unit;
    fill->out->vertex_patch_uvs[3 * vertex + 2] =
        unit ? dot(offset, across) * unit
             : dot(offset, direction) / maxf(dot(direction, direction), 1e-20f);
}

static float spared_share(const PatchCoefficients *coefficients, int32_t patch, float u, float v) {
    if (!coefficients->layer)
        return is_spared(coefficients->surface, patch);
    return 1 - bilinear_at(coefficients->mask, u, v) *
                   faded_share(coefficients, scaled_point(coefficients, u, v));
}

mt_status write_vertices(const FillContext *fill, Scratch *scratch, Points points, int32_t begin) {
    const mt_output *out = fill->out;
    const Samples *samples = &scratch->samples;
    bool splits = has_tangent_offsets(fill, points.patch);
    bool upright = splits && is_upright(fill->surface, points.patch);
    PatchCoefficients coefficients, blended;
    if (splits || out->vertex_spared_shares)
        gather_coefficients(fill->surface, 4 * points.patch, &coefficients);
    if (upright)
        gather_blended(fill->surface, points.patch, &blended);
    for (size_t i = (size_t)begin; i < (size_t)points.count; i++) {
        if (points.vertices[i] < 0)
            continue;
        size_t vertex = (size_t)points.vertices[i];
        for (int axis = 0; fill->plan->nudges && axis < 3; axis++)
            samples->offset[axis][i] += ((const float *)&fill->plan->nudges[vertex])[axis];
        write_vertex(out, vertex, sample_position(samples, i), points.patch,
                     (Vec3){points.u[i], points.v[i], samples->height[i]});
        write_base(out, vertex, sample3(samples->base, i), sample3(samples->normal, i));
        if (out->vertex_spared_shares)
            out->vertex_spared_shares[vertex] =
                spared_share(&coefficients, points.patch, points.u[i], points.v[i]);
        if (!splits)
            continue;
        Vec3 direction = sample3(samples->direction, i);
        if (upright) {
            float share = coefficients.bands.count ? 1 - samples->closeness[i] : 1;
            /* On a needle, or where a joint's direction lies in the patch, only upright will do. */
            Vec3 given = bilinear3_at(&blended.direction, points.u[i], points.v[i]);
            float least = maxf(lean_from_plane(&blended, direction) / 10, LEAST_LEAN);
            share = lean_from_plane(&blended, given) > least ? share : 1;
            if (out->vertex_upright_shares)
                out->vertex_upright_shares[vertex] = share;
            direction = followed_direction(&blended, &coefficients, points.u[i], points.v[i],
                                           out->vertex_upright_shares ? share : 0);
        }
        write_tangent_offset(fill, &coefficients, sample3(samples->offset, i), direction, vertex);
    }
    return carry_to_points(fill, scratch,
                           (Points){points.patch, points.count - begin, points.u + begin,
                                    points.v + begin, points.vertices + begin});
}
