/* Writes what lets the node tree pose a surface with bands; see surface/carrying.h. */
#include "fill/fill.h"

#define LANES 4
#include "surface/carrying.h"

void write_slides(const mt_output *out, const PatchCoefficients *coefficients,
                  const Directions *blended, const Samples *samples, Points points, size_t begin) {
    for (size_t i = begin; i < (size_t)points.count; i += LANES) {
        Floats u = load(points.u + i);
        Floats v = load(points.v + i);
        Sides sides = sides_at(&coefficients->flat, coefficients->quad, u, v);
        Floats share = splat(0);
        if (coefficients->carried)
            share = 1 - load(samples->closeness + i);
        else if (coefficients->bands.count || coefficients->borders.count)
            share =
                upright_share(&sides, blend3(&blended->corners, u, v),
                              coefficients->bands.count ? load(samples->closeness + i) : splat(0));
        Floats3 direction =
            followed_direction(coefficients, blended, &coefficients->direction, u, v, share);
        SplitOffset split = split_offset(&sides, direction, load_components(samples->offset, i));
        Floats3 along = {split.along[0], split.along[1], splat(0)};
        Floats3 across = {split.across[0], split.across[1], splat(0)};
        Floats factor =
            split.length / at_least(root(dot3(along, along) + dot3(across, across)), 1e-18f);
        along = scale3(along, factor);
        across = scale3(across, factor);
        for (size_t lane = 0; lane < LANES && i + lane < (size_t)points.count; lane++) {
            if (points.vertices[i + lane] < 0)
                continue;
            size_t vertex = (size_t)points.vertices[i + lane];
            out->vertex_patch_uvs[3 * vertex + 2] = split.height[lane];
            out->vertex_tangent_offsets[2 * vertex] = along.x[lane];
            out->vertex_tangent_offsets[2 * vertex + 1] = along.y[lane];
            store3(out->vertex_band_terms, vertex,
                   (Vec3){across.x[lane], across.y[lane], share[lane]});
        }
    }
}
