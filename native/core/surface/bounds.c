#include "surface/bounds.h"

Range layer_range(const mt_layer *layer) {
    Range range = {INFINITY, -INFINITY};
    const mt_program *program = layer->program;
    for (int k = 0; program && k < (layer->kind == MT_HEIGHT ? 1 : 4); k++) {
        /* The midlevel is not taken from a program's vector. */
        float shift = k ? layer->midlevel : 0;
        range.low = minf(range.low, program->desc.low[k] + shift);
        range.high = maxf(range.high, program->desc.high[k] + shift);
    }
    for (int32_t i = 0; i < layer->tile_count * layer_channels(layer); i++) {
        const mt_map *map = layer->maps[i];
        /* A clipped map gives 0 beyond its border. */
        bool clips = map->wrap_u == MT_CLIP;
        range.low = minf(range.low, clips ? minf(map->low, 0) : map->low);
        range.high = maxf(range.high, clips ? maxf(map->high, 0) : map->high);
    }
    return (Range){range.low - layer->midlevel, range.high - layer->midlevel};
}

float displacement_bound(const PatchCoefficients *coefficients) {
    const mt_layer *layer = coefficients->layer;
    BendBounds bent = bend_bounds(coefficients->bends);
    if (!layer)
        return bent.bulge +
               (coefficients->micro ? LONGEST_MITRE * coefficients->micro->height_bound : 0);
    float direction = 0;
    float mask = 0;
    for (int k = 0, sides = coefficients->quad ? 4 : 3; k < sides; k++) {
        Vec2 at = domain_corner(k, sides);
        direction = maxf(direction, length(bilinear3_at(&coefficients->direction, at.u, at.v)));
        mask = maxf(mask, fabsf(bilinear_at(coefficients->mask, at.u, at.v)));
    }
    direction /= bent.shortest_normal;
    if (coefficients->bands.count)
        direction = maxf(direction, longest_mitre(coefficients->surface));
    if (layer->kind != MT_HEIGHT)
        direction += length(layer->program ? (Vec3){1, 1, 1} : coefficients->inverse_scale);
    Range range = layer_range(layer);
    return bent.bulge + maxf(range.high, -range.low) * fabsf(layer->strength) * mask * direction;
}
