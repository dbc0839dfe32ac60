/* Bounds on a map's texels, as a pyramid of square blocks, and windows on the texels themselves.
 *
 * Positions are in texels, whose centres are whole numbers. They may lie anywhere: beyond its
 * border a map repeats, mirrors or keeps its last texels. */
#pragma once

#include "texture/map.h"

enum { BLOCK_SHIFT = 4, WIDEST_WINDOW = 40, WINDOW_SLACK = 8 };

/* The texels from one corner to another, both included. */
typedef struct {
    int32_t left, bottom, right, top;
} TexelBox;

/* The largest differences between neighbouring texels. */
typedef struct {
    Vec2 slopes; /* the first ones, along each axis */
    float bend;  /* the second ones, summed over both axes */
} Roughness;

/* The texels of a block lie within `radius` of a plane, and between `low` and `high`. */
typedef struct {
    float origin; /* the plane's value at the block's first texel */
    Vec2 rise;
    float radius, low, high;
    Roughness roughness; /* of the block and one texel around it */
} Block;

struct Blocks {
    /* The cells between texels that they cover. For a map that goes on, these are its period. */
    int32_t columns, rows;
    int level_count;
    struct {
        int32_t first, width, height;
    } levels[MAX_LEVELS];
    /* A small map as floats, from position 0 to a window beyond `columns` and `rows`; or null. */
    float *copy;
    ptrdiff_t copy_stride;
    Block items[];
};

/* Gives a map its blocks, unless it has them. Threads may call this at the same time. */
mt_status require_blocks(const mt_map *map, mt_job *job);

static inline const Blocks *blocks_of(const mt_map *map) {
    return __atomic_load_n(&map->blocks, __ATOMIC_ACQUIRE);
}

static inline const Block *block_at(const Blocks *blocks, int level, int32_t x, int32_t y) {
    return &blocks->items[blocks->levels[level].first + y * blocks->levels[level].width + x];
}

static inline TexelBox block_box(const Blocks *blocks, int level, int32_t x, int32_t y) {
    int shift = BLOCK_SHIFT + level;
    return (TexelBox){x << shift, y << shift, mini((x + 1) << shift, blocks->columns),
                      mini((y + 1) << shift, blocks->rows)};
}

static inline TexelBox grown(TexelBox box, int32_t by) {
    return (TexelBox){box.left - by, box.bottom - by, box.right + by, box.top + by};
}

static inline int32_t longer_side(TexelBox box) {
    return maxi(box.right - box.left, box.top - box.bottom);
}

/* Some texels as floats. WINDOW_SLACK more floats may be read after the end of any row. */
typedef struct {
    TexelBox box;
    const float *texels;
    ptrdiff_t stride;
    float room[WIDEST_WINDOW * WIDEST_WINDOW + WINDOW_SLACK];
} Window;

/* The box has at most WIDEST_WINDOW texels a side. With `continues`, a map that ends goes on with
 * its slope, as map_texel has it. */
void open_window(Window *window, const mt_map *map, TexelBox box, bool continues);

static inline const float *window_texel(const Window *window, int32_t x, int32_t y) {
    return window->texels + (y - window->box.bottom) * window->stride + (x - window->box.left);
}

/* Bounds the roughness within a box of any size, and one texel around it. */
Roughness roughness_within(const mt_map *map, TexelBox box);
