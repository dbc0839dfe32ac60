/* Reads one texel of a map, whatever its level and its stored type. */
#pragma once

#include "texture/map.h"

/* The texel that a map which goes on shows at position i beyond a line. */
static inline int32_t wrapped(int32_t i, int32_t size, mt_wrap wrap) {
    int32_t inward = (i < 0 ? -i - 1 : i - size) % size;
    return (i < 0) == (wrap == MT_REPEAT) ? size - 1 - inward : inward;
}

/* Continues the slope from `inner` to `outer` for some texels more. */
static inline float continued(float outer, float inner, int32_t distance) {
    return outer + (float)distance * (outer - inner);
}

static inline float stored_texel(const mt_map *map, int32_t x, int32_t y) {
    size_t index = (size_t)y * (size_t)map->levels[0].width + (size_t)x;
    return stored_at(map->stored, map->type, index) / map->unit;
}

/* A texel of a stored row, or of the padding at either end of it. */
static inline float texel_of_row(const mt_map *map, int32_t x, int32_t y) {
    int32_t width = map->levels[0].width;
    if (x >= 0 && x < width)
        return stored_texel(map, x, y);
    if (!map_ends(map->wrap_u))
        return stored_texel(map, wrapped(x, width, map->wrap_u), y);
    int32_t end = x < 0 ? 0 : width - 1;
    return continued(stored_texel(map, end, y), stored_texel(map, x < 0 ? 1 : end - 1, y),
                     abs(x - end));
}

/* The value of a texel. `x` and `y` may lie up to MAP_PADDING outside the level. */
static inline float map_texel(const mt_map *map, int level, int32_t x, int32_t y) {
    if (level || !map->stored)
        return level_row(map, level, y)[x];
    int32_t height = map->levels[0].height;
    if (y >= 0 && y < height)
        return texel_of_row(map, x, y);
    if (!map_ends(map->wrap_v))
        return texel_of_row(map, x, wrapped(y, height, map->wrap_v));
    int32_t end = y < 0 ? 0 : height - 1;
    return continued(texel_of_row(map, x, end), texel_of_row(map, x, y < 0 ? 1 : end - 1),
                     abs(y - end));
}
