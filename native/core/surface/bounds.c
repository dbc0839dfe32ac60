#include "surface/bounds.h"

Range layer_range(const mt_layer *layer) {
    Range range = {INFINITY, -INFINITY};
    for (int32_t i = 0; i < layer->tile_count * layer_channels(layer); i++) {
        const mt_map *map = layer->maps[i];
        /* A clipped map gives 0 beyond its border. */
        bool clips = map->wrap_u == MT_CLIP;
        range.low = minf(range.low, clips ? minf(map->low, 0) : map->low);
        range.high = maxf(range.high, clips ? maxf(map->high, 0) : map->high);
    }
    return (Range){range.low - layer->midlevel, range.high - layer->midlevel};
}

float form_reach(const Form *form) {
    const mt_layer *layer = form->layer;
    BendBounds bent = bend_bounds(form->bends);
    if (!layer)
        return bent.bulge + (form->micro ? LONGEST_MITRE * form->micro->height_bound : 0);
    float direction = 0, mask = 0;
    for (int k = 0, sides = form->quad ? 4 : 3; k < sides; k++) {
        Vec2 at = domain_corner(k, sides);
        direction = maxf(direction, length(bilinear3_at(&form->direction, at.u, at.v)));
        mask = maxf(mask, fabsf(bilinear_at(form->mask, at.u, at.v)));
    }
    direction /= bent.shortest_normal;
    if (layer->kind != MT_HEIGHT)
        direction += length(form->inverse_scale);
    Range range = layer_range(layer);
    return bent.bulge + maxf(range.high, -range.low) * fabsf(layer->strength) * mask * direction;
}
