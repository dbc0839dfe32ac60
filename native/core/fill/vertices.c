/* Writes evaluated samples to the arrays that have a row for each vertex. */
#include "fill/fill.h"

/* Splits a vector offset along the patch's tangents and its direction, for the node tree. */
static void write_tangent_offset(const FillContext *fill, const PatchCoefficients *coefficients,
                                 const Samples *samples, size_t i, size_t vertex) {
    Vec3 along_u = central_u_tangent(&coefficients->flat);
    Vec3 along_v = central_v_tangent(&coefficients->flat);
    Vec3 offset = sample3(samples->offset, i);
    Vec3 direction = sample3(samples->direction, i);
    Vec3 across = cross(along_u, along_v);
    float volume = dot(across, direction);
    float *tangent_offset = fill->out->vertex_tangent_offsets + 2 * vertex;
    float unit = fabsf(volume) > 1e-4f * length(along_u) * length(along_v) * length(direction)
                     ? 1 / volume
                     : 0;
    tangent_offset[0] = dot(offset, cross(along_v, direction)) * unit;
    tangent_offset[1] = dot(offset, cross(direction, along_u)) * unit;
    fill->out->vertex_patch_uvs[3 * vertex + 2] =
        unit ? dot(offset, across) * unit
             : dot(offset, direction) / maxf(dot(direction, direction), 1e-20f);
}

mt_status write_vertices(const FillContext *fill, Scratch *scratch, Points points, int32_t begin) {
    const mt_output *out = fill->out;
    const Samples *samples = &scratch->samples;
    PatchCoefficients coefficients;
    if (out->vertex_tangent_offsets)
        gather_coefficients(fill->surface, 4 * points.patch, &coefficients);
    for (size_t i = (size_t)begin; i < (size_t)points.count; i++) {
        if (points.vertices[i] < 0)
            continue;
        size_t vertex = (size_t)points.vertices[i];
        write_vertex(out, vertex, sample_position(samples, i), points.patch,
                     (Vec3){points.u[i], points.v[i], samples->height[i]});
        if (out->vertex_tangent_offsets)
            write_tangent_offset(fill, &coefficients, samples, i, vertex);
    }
    return carry_to_points(fill, scratch,
                           (Points){points.patch, points.count - begin, points.u + begin,
                                    points.v + begin, points.vertices + begin});
}
