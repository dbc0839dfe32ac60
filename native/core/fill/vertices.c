/* Writes evaluated samples to the arrays that have a row for each vertex. */
#include "fill/fill.h"

#define LANES 1
#include "surface/carrying.h"

/* With a direction that leans less, rounding would swamp the tangent offsets. */
static const float LEAST_LEAN = 2e-5f;

/* Splits an offset along the patch's tangents and a direction, for the node tree. */
static void write_tangent_offset(const mt_output *out, const PatchCoefficients *coefficients,
                                 Vec3 offset, Vec3 direction, size_t vertex) {
    Vec3 along_u = central_u_tangent(&coefficients->flat);
    Vec3 along_v = central_v_tangent(&coefficients->flat);
    Vec3 across = cross(along_u, along_v);
    float volume = dot(across, direction);
    float lean = fabsf(volume) / (length(along_u) * length(along_v) * length(direction));
    float *tangent_offset = out->vertex_tangent_offsets + 2 * vertex;
    float unit = lean > LEAST_LEAN ? 1 / volume : 0;
    tangent_offset[0] = dot(offset, cross(along_v, direction)) * unit;
    tangent_offset[1] = dot(offset, cross(direction, along_u)) * unit;
    out->vertex_patch_uvs[3 * vertex + 2] =
        unit ? dot(offset, across) * unit
             : dot(offset, direction) / maxf(dot(direction, direction), 1e-20f);
}

static float spared_share(const PatchCoefficients *coefficients, int32_t patch, float u, float v) {
    if (!coefficients->layer)
        return is_spared(coefficients->surface, patch);
    return 1 - bilinear_at(coefficients->mask, u, v) *
                   faded_share(coefficients, strip_point(coefficients, u, v));
}

mt_status write_vertices(const FillContext *fill, Scratch *scratch, const Samples *samples,
                         Points points, size_t begin) {
    const mt_output *out = fill->out;
    bool splits = has_tangent_offsets(fill, points.patch);
    PatchCoefficients coefficients;
    Directions blended;
    if (splits || out->vertex_spared_shares)
        gather_coefficients(fill->surface, 4 * points.patch, &coefficients);
    if (splits)
        blended = gather_blended(fill->surface, 4 * points.patch);
    for (size_t i = begin; i < (size_t)points.count; i++) {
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
        Vec2 at = {points.u[i], points.v[i]};
        if (splits && !out->vertex_band_terms)
            write_tangent_offset(out, &coefficients, sample3(samples->offset, i),
                                 as_vec3(followed_direction(&coefficients, &blended,
                                                            &blended.corners, at.u, at.v, 0)),
                                 vertex);
    }
    if (splits && out->vertex_band_terms)
        write_slides(out, &coefficients, &blended, samples, points, begin);
    return carry_to_points(fill, scratch, points_from(points, begin));
}
