/* A height map as a pyramid of levels. Level 0 is usually the caller's array, in its stored type;
 * the other levels are padded floats. */
#pragma once

#include "base/parallel.h"
#include "base/vec.h"
#include "texture/stored.h"

/* The padding holds what the wrap mode puts beyond the border, so sampling never branches. */
enum { MAP_PADDING = 2, MAX_LEVELS = 16 };

typedef struct {
    int32_t origin; /* index of texel (0, 0) */
    int32_t stride, width, height;
} Level;

typedef struct Blocks Blocks;

struct mt_map {
    /* The padded levels. Level 0 comes last, and is left out if it is `stored`. */
    float *texels;
    size_t texel_count; /* with level 0 */
    /* Level 0 without padding, or null if the map has its own copy in `texels`. */
    const void *stored;
    mt_value_type type;
    float unit;
    Level levels[MAX_LEVELS];
    int32_t level_count;
    mt_wrap wrap_u, wrap_v;
    float low, high;     /* the least and the greatest value */
    bool had_background; /* which it has replaced */
    Blocks *blocks;      /* see blocks.h; null until Error mode needs them */
};

/* MT_CLIP begins this far beyond the border, so that rounding clips nothing on it. */
static const float CLIP_SLACK = 1e-5f;

/* Whether a map ends at its border, rather than going on. */
static inline bool map_ends(mt_wrap wrap) {
    return wrap == MT_EXTEND || wrap == MT_CLIP;
}

/* A row of a level that is held as floats. */
static inline float *level_row(const mt_map *map, int level, int32_t y) {
    return map->texels + map->levels[level].origin + (ptrdiff_t)y * map->levels[level].stride;
}

/* padding.c: returns texel 0 of a row of any level, with its padding on both sides. A row that is
 * not held as floats is written to `room`, which has the level's stride. */
const float *map_row(const mt_map *map, int level, int32_t y, float *room);
/* padding.c: writes `texel_count` floats, which are all levels where their origins say. */
void copy_map(const mt_map *map, float *texels);

/* The three texels that make one of the next level, along one axis. They give the mean of two
 * linear samples, which is a box for even sizes and true to a slope for odd ones. */
typedef struct {
    int32_t first;
    float weights[3];
} Taps;

static inline Taps taps_for(int32_t i, int32_t from, int32_t to) {
    if (from == to)
        return (Taps){i, {1, 0, 0}};
    double ratio = (double)from / to;
    double left = (i + 0.25) * ratio - 0.5;
    Taps taps = {(int32_t)floor(left), {0}};
    for (int sample = 0; sample < 2; sample++)
        for (int k = 0; k < 3; k++)
            taps.weights[k] +=
                (float)fmax(0, 1 - fabs(left + sample * ratio / 2 - taps.first - k)) / 2;
    return taps;
}

/* The weighted sum of three texels. It is taken relative to the first, so that a constant stays
 * exact. */
static inline float weigh(const Taps *taps, float a, float b, float c) {
    return a + taps->weights[1] * (b - a) + taps->weights[2] * (c - a);
}

/* The map's four outermost lines of texels, each filtered along itself alone: left, right, bottom
 * and top. Each points at its texel 0, and has padding. */
typedef struct {
    float *lines[4], *spare;
} Borders;

/* padding.c: pads level 0 if it is held as floats, and takes the borders from it. */
mt_status pad_first_level(mt_map *map, Borders *borders, Arena *scratch);
/* padding.c: halves the borders of the level before, and pads this level to meet them. */
void pad_level(mt_map *map, int level, Borders *borders);

/* background.c: finds whether the values have a plain background around the islands. */
mt_status find_background(const mt_map *map, const mt_map_desc *desc, Arena *scratch, bool *found);
/* background.c: replaces all of level 0 outside the islands by the nearest island's values. */
mt_status replace_background(mt_map *map, const mt_map_desc *desc, mt_job *job, Arena *scratch);
/* terraces.c: smooths the steps that quantising left in level 0. */
mt_status smooth_terraces(mt_map *map, float step, mt_job *job, Arena *scratch);
