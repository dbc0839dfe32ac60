/* Points all over a patch, evenly spaced however thin it is. None lies on its boundary. */
#pragma once

#include "surface/surface.h"

/* Columns stand across the longest side. */
typedef struct {
    Vec2 origin, along, up; /* in the domain */
    bool quad;
    float foot;   /* of a triangle's apex, as a share of the longest side */
    float height; /* in spacings */
    int32_t columns, column, row;
} PatchGrid;

/* A corner of the flat patch, in the space where heights are measured. */
static inline Vec3 scaled_corner(const PatchCoefficients *coefficients, int corner) {
    int sides = coefficients->quad ? 4 : 3;
    Vec2 at = domain_corner(corner % sides, sides);
    return mul(bilinear3_at(&coefficients->flat, at.u, at.v), coefficients->unit_scale);
}

/* `spacing` is in the space where heights are measured. */
static inline PatchGrid patch_grid(const PatchCoefficients *coefficients, float spacing) {
    const float MOST_ACROSS = 1 << 15;
    int sides = coefficients->quad ? 4 : 3;
    Vec3 edges[4] = {0};
    int base = 0;
    for (int k = 0; k < sides; k++) {
        edges[k] = sub(scaled_corner(coefficients, k + 1), scaled_corner(coefficients, k));
        base = length(edges[k]) > length(edges[base]) ? k : base;
    }
    int before = (base + sides - 1) % sides;
    Vec2 from = domain_corner(base, sides);
    Vec2 to = domain_corner((base + 1) % sides, sides);
    Vec2 top = domain_corner(before, sides);
    Vec3 heading = normalize(edges[base]);
    float width = length(edges[base]);
    float height = sides == 4 ? maxf(length(edges[before]), length(edges[(base + 1) % 4]))
                              : length(cross(edges[before], heading));
    return (PatchGrid){
        from,
        {to.u - from.u, to.v - from.v},
        {top.u - from.u, top.v - from.v},
        sides == 4,
        sides == 4 ? 0 : clampf(-dot(edges[before], heading) / width, 0, 1),
        clampf(height / spacing, 0, MOST_ACROSS),
        .columns = (int32_t)clampf(width / spacing, 0, MOST_ACROSS) + 1,
    };
}

/* Writes the next point's (u, v), or returns false at the end. */
static inline bool next_grid_point(PatchGrid *grid, Vec2 *point) {
    if (grid->column == grid->columns)
        return false;
    float x = ((float)grid->column + 0.5f) / (float)grid->columns;
    float top = grid->quad ? 1 : x < grid->foot ? x / grid->foot : (1 - x) / (1 - grid->foot);
    int32_t rows = (int32_t)(top * grid->height) + 1;
    float y = top * ((float)grid->row + 0.5f) / (float)rows;
    x -= y * grid->foot;
    *point = (Vec2){grid->origin.u + x * grid->along.u + y * grid->up.u,
                    grid->origin.v + x * grid->along.v + y * grid->up.v};
    if (++grid->row == rows) {
        grid->row = 0;
        grid->column++;
    }
    return true;
}
