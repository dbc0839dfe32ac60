/* A height map as a pyramid of padded levels. */
#pragma once

#include "base/parallel.h"
#include "base/vec.h"

/* The padding holds what the wrap mode puts beyond the border, so sampling never branches. */
enum { MAP_PADDING = 2, MAX_LEVELS = 16 };

typedef struct {
    int32_t origin; /* index of texel (0, 0) */
    int32_t stride, width, height;
} Level;

struct mt_map {
    float *texels;
    Level levels[MAX_LEVELS];
    int32_t level_count;
    mt_wrap wrap_u, wrap_v;
    float low, high; /* the least and the greatest value */
};

static inline float *level_row(const mt_map *map, int level, int32_t y) {
    return map->texels + map->levels[level].origin + (ptrdiff_t)y * map->levels[level].stride;
}

/* background.c: replaces a plain background in level 0 by the nearest island's values. */
mt_status replace_background(mt_map *map, const mt_map_desc *desc, Arena *scratch);
/* terraces.c: smooths the steps that quantising left in level 0. */
mt_status smooth_terraces(mt_map *map, float step, mt_job *job, Arena *scratch);
