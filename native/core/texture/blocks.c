#include "texture/blocks.h"
#include "texture/texel.h"

#define LANES 4
#include "base/lanes.h"

static int32_t period_of(int32_t size, mt_wrap wrap) {
    return map_ends(wrap) ? size - 1 : wrap == MT_MIRROR ? 2 * size : size;
}

static int32_t within_period(int32_t i, int32_t period) {
    if (i >= 0 && i < period)
        return i;
    return (i %= period) < 0 ? i + period : i;
}

/* The texel that shows at a position, or one of the padding if that is not farther than `reach`. */
static int32_t shown_texel(int32_t i, int32_t size, mt_wrap wrap, int32_t reach) {
    if (i >= 0 && i < size)
        return i;
    if (map_ends(wrap))
        return mini(maxi(i, -reach), size - 1 + reach);
    i = within_period(i, period_of(size, wrap));
    return i < size ? i : 2 * size - 1 - i;
}

/* Reads the texels of a box as floats. Rows lie `stride` apart. */
static void read_box(const mt_map *map, TexelBox box, int32_t reach, float *target,
                     ptrdiff_t stride) {
    Level size = map->levels[0];
    for (int32_t x = box.left, count; x <= box.right; x += count, target += count) {
        int32_t column = shown_texel(x, size.width, map->wrap_u, reach);
        /* Columns that lie side by side in the map are read together. */
        bool goes_on = column >= 0 && column < size.width - 1 &&
                       shown_texel(x + 1, size.width, map->wrap_u, reach) == column + 1;
        count = goes_on ? mini(size.width - column, box.right - x + 1) : 1;
        for (int32_t y = box.bottom; y <= box.top; y++) {
            int32_t row = shown_texel(y, size.height, map->wrap_v, reach);
            float *line = target + (y - box.bottom) * stride;
            if (map->stored && goes_on && row >= 0 && row < size.height)
                read_stored(map->stored, map->type, map->unit,
                            (size_t)row * (size_t)size.width + (size_t)column, (size_t)count, line);
            else
                for (int32_t i = 0; i < count; i++)
                    line[i] = map_texel(map, 0, column + i, row);
        }
    }
}

void open_window(Window *window, const mt_map *map, TexelBox box, bool continues) {
    Level size = map->levels[0];
    const Blocks *blocks = blocks_of(map);
    int32_t width = box.right - box.left + 1;
    int32_t height = box.top - box.bottom + 1;
    bool ends[2] = {map_ends(map->wrap_u), map_ends(map->wrap_v)};
    int32_t left = ends[0] ? box.left : within_period(box.left, period_of(size.width, map->wrap_u));
    int32_t bottom =
        ends[1] ? box.bottom : within_period(box.bottom, period_of(size.height, map->wrap_v));
    bool fits[2] = {left >= 0 && left + width <= size.width,
                    bottom >= 0 && bottom + height <= size.height};
    bool are_floats = !map->stored || (map->type == MT_FLOAT32 && map->unit == 1);
    window->box = box;
    if (are_floats && fits[0] && fits[1] && left + width + WINDOW_SLACK <= size.width) {
        window->stride = map->stored ? size.width : size.stride;
        window->texels = (map->stored ? (const float *)map->stored : level_row(map, 0, 0)) +
                         bottom * window->stride + left;
    } else if (blocks && blocks->copy && (fits[0] || !ends[0]) && (fits[1] || !ends[1])) {
        window->stride = blocks->copy_stride;
        window->texels = blocks->copy + bottom * window->stride + left;
    } else {
        window->stride = width;
        window->texels = window->room;
        read_box(map, box, continues ? MAP_PADDING : 0, window->room, width);
        memset(window->room + width * height, 0, WINDOW_SLACK * sizeof(float));
    }
}

/* The least and the greatest of many values, in each lane. */
typedef struct {
    Floats low, high;
} Extremes;

static const Extremes NO_VALUES = {{INFINITY, INFINITY, INFINITY, INFINITY},
                                   {-INFINITY, -INFINITY, -INFINITY, -INFINITY}};

INLINE void include(Extremes *extremes, Floats values) {
    extremes->low = choose(extremes->low < values, extremes->low, values);
    extremes->high = choose(extremes->high > values, extremes->high, values);
}

INLINE float lowest(Extremes of) {
    return minf(minf(of.low[0], of.low[1]), minf(of.low[2], of.low[3]));
}

INLINE float highest(Extremes of) {
    return maxf(maxf(of.high[0], of.high[1]), maxf(of.high[2], of.high[3]));
}

INLINE float largest(Extremes of) {
    return maxf(highest(of), -lowest(of));
}

/* The same box, or one that has a vector's width. */
static TexelBox at_least_a_vector(TexelBox box) {
    box.right = maxi(box.right, box.left + LANES - 1);
    return box;
}

/* A row's last vector overlaps the one before it. */
#define EACH_VECTOR_OF(box, x)                                                                     \
    for (int32_t x = (box).left, last_ = (box).right + 1 - LANES, next_ = x; next_ <= (box).right; \
         next_ += LANES, x = mini(next_, last_))

/* The window holds one more texel all round than the box does. */
static Roughness measure_roughness(const Window *window, TexelBox box) {
    Extremes slopes[2] = {NO_VALUES, NO_VALUES};
    Extremes bends[2] = {NO_VALUES, NO_VALUES};
    for (int32_t y = box.bottom - 1; y <= box.top + 1; y++) {
        EACH_VECTOR_OF(box, x) {
            const float *at = window_texel(window, x, y);
            Floats across = load(at + 1) - load(at);
            include(&bends[0], across - (load(at) - load(at - 1)));
            include(&slopes[0], across);
            if (y < box.bottom || y > box.top)
                continue;
            Floats up = load(at + window->stride) - load(at);
            include(&bends[1], up - (load(at) - load(at - window->stride)));
            include(&slopes[1], up);
        }
    }
    return (Roughness){{largest(slopes[0]), largest(slopes[1])},
                       largest(bends[0]) + largest(bends[1])};
}

static Roughness rougher(Roughness a, Roughness b) {
    return (Roughness){{maxf(a.slopes.u, b.slopes.u), maxf(a.slopes.v, b.slopes.v)},
                       maxf(a.bend, b.bend)};
}

/* A block with only its plane's rise, from the values at its corners. */
static Block tilted_block(TexelBox box, const float corners[4]) {
    float across = (corners[1] - corners[0]) + (corners[3] - corners[2]);
    float up = (corners[2] - corners[0]) + (corners[3] - corners[1]);
    return (Block){.rise = {across / (float)(2 * maxi(box.right - box.left, 1)),
                            up / (float)(2 * maxi(box.top - box.bottom, 1))}};
}

static void centre_plane(Block *block, Extremes residuals) {
    block->origin = lowest(residuals) / 2 + highest(residuals) / 2;
    block->radius = highest(residuals) / 2 - lowest(residuals) / 2;
}

static Block measure_block(const mt_map *map, TexelBox box) {
    Window window;
    box = at_least_a_vector(box);
    open_window(&window, map, grown(box, 1), false);
    float corners[4];
    for (int k = 0; k < 4; k++)
        corners[k] =
            *window_texel(&window, k % 2 ? box.right : box.left, k / 2 ? box.top : box.bottom);
    Block block = tilted_block(box, corners);
    Extremes values = NO_VALUES;
    Extremes residuals = NO_VALUES;
    for (int32_t y = box.bottom; y <= box.top; y++) {
        EACH_VECTOR_OF(box, x) {
            Floats texels = load(window_texel(&window, x, y));
            Floats across = (Floats){0, 1, 2, 3} + (float)(x - box.left);
            include(&values, texels);
            include(&residuals,
                    texels - (across * block.rise.u + (float)(y - box.bottom) * block.rise.v));
        }
    }
    centre_plane(&block, residuals);
    block.low = lowest(values);
    block.high = highest(values);
    block.roughness = measure_roughness(&window, box);
    return block;
}

/* A block's plane at the corners of a part of its box. */
static Floats plane_at_corners(const Block *block, TexelBox box, TexelBox part) {
    Ints x = (Ints){part.left, part.right, part.left, part.right} - box.left;
    Ints y = (Ints){part.bottom, part.bottom, part.top, part.top} - box.bottom;
    return block->origin + to_floats(x) * block->rise.u + to_floats(y) * block->rise.v;
}

static Block join_blocks(const Blocks *blocks, int level, int32_t x, int32_t y) {
    const Block *parts[4];
    TexelBox boxes[4];
    float corners[4];
    for (int k = 0; k < 4; k++) {
        int32_t column = mini(2 * x + k % 2, blocks->levels[level - 1].width - 1);
        int32_t row = mini(2 * y + k / 2, blocks->levels[level - 1].height - 1);
        parts[k] = block_at(blocks, level - 1, column, row);
        boxes[k] = block_box(blocks, level - 1, column, row);
        corners[k] = plane_at_corners(parts[k], boxes[k], boxes[k])[k];
    }
    TexelBox box = block_box(blocks, level, x, y);
    Block block = tilted_block(box, corners);
    Extremes values = NO_VALUES;
    Extremes residuals = NO_VALUES;
    for (int k = 0; k < 4; k++) {
        Floats gaps = plane_at_corners(parts[k], boxes[k], boxes[k]) -
                      plane_at_corners(&block, box, boxes[k]);
        include(&residuals, gaps - parts[k]->radius);
        include(&residuals, gaps + parts[k]->radius);
        include(&values, splat(parts[k]->low));
        include(&values, splat(parts[k]->high));
        block.roughness = rougher(block.roughness, parts[k]->roughness);
    }
    centre_plane(&block, residuals);
    block.low = lowest(values);
    block.high = highest(values);
    return block;
}

typedef struct {
    const mt_map *map;
    Blocks *blocks;
    int level;
} Builder;

static mt_status build_rows(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Builder *builder = context;
    Blocks *blocks = builder->blocks;
    int level = builder->level;
    for (int32_t y = (int32_t)begin; y < (int32_t)end; y++)
        for (int32_t x = 0; x < blocks->levels[level].width; x++)
            *(Block *)block_at(blocks, level, x, y) =
                level ? join_blocks(blocks, level, x, y)
                      : measure_block(builder->map, block_box(blocks, 0, x, y));
    return MT_OK;
}

mt_status require_blocks(const mt_map *map, mt_job *job) {
    /* Many windows of a small map cross its border, so a copy that goes on beyond that pays. */
    enum { MOST_COPIED = 600 * 600 };
    if (blocks_of(map))
        return MT_OK;
    Blocks layout = {.columns = period_of(map->levels[0].width, map->wrap_u),
                     .rows = period_of(map->levels[0].height, map->wrap_v)};
    int32_t count = 0;
    for (int32_t size = 0; size != 1; layout.level_count++) {
        int level = layout.level_count;
        layout.levels[level].first = count;
        layout.levels[level].width = (maxi(layout.columns - 1, 0) >> (BLOCK_SHIFT + level)) + 1;
        layout.levels[level].height = (maxi(layout.rows - 1, 0) >> (BLOCK_SHIFT + level)) + 1;
        count += size = layout.levels[level].width * layout.levels[level].height;
    }
    TexelBox copied = {0, 0, layout.columns + WIDEST_WINDOW + WINDOW_SLACK,
                       layout.rows + WIDEST_WINDOW};
    size_t floats = (size_t)(copied.right + 1) * (size_t)(copied.top + 1);
    floats = floats <= MOST_COPIED ? floats : 0;
    Builder builder = {
        map, malloc(sizeof layout + (size_t)count * sizeof(Block) + floats * sizeof(float)), 0};
    TRY(builder.blocks ? MT_OK : MT_NO_MEMORY);
    layout.copy = floats ? (float *)(builder.blocks->items + count) : NULL;
    layout.copy_stride = copied.right + 1;
    if (layout.copy)
        read_box(map, copied, 0, layout.copy, layout.copy_stride);
    *builder.blocks = layout;
    mt_status status = MT_OK;
    for (; status == MT_OK && builder.level < layout.level_count; builder.level++)
        status = parallel_for(job, (size_t)layout.levels[builder.level].height,
                              builder.level ? 128 : 8, build_rows, &builder);
    if (status != MT_OK ||
        !__atomic_compare_exchange_n(&((mt_map *)map)->blocks, &(Blocks *){NULL}, builder.blocks,
                                     false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        free(builder.blocks);
    return status;
}

/* Lists the blocks of one level that an axis meets between two positions, and counts them. A block
 * is at least as long as that stretch, or is the only one. */
static int blocks_along(int32_t from, int32_t to, int32_t period, mt_wrap wrap, int shift,
                        int32_t found[3]) {
    int32_t last = maxi(period - 1, 0);
    from = map_ends(wrap) ? mini(maxi(from, 0), last) : within_period(from, period);
    to = map_ends(wrap) ? mini(maxi(to, 0), last) : within_period(to, period);
    found[0] = from >> shift;
    found[1] = to >> shift;
    /* The last block may be short enough to lie between those. */
    found[2] = last >> shift;
    return from > to ? 3 : 2;
}

Roughness roughness_within(const mt_map *map, TexelBox box) {
    enum { WIDEST_MEASURED = 12 };
    if (longer_side(box) <= WIDEST_MEASURED) {
        Window window;
        box = at_least_a_vector(box);
        open_window(&window, map, grown(box, 1), false);
        return measure_roughness(&window, box);
    }
    const Blocks *blocks = blocks_of(map);
    int level = 0;
    while (level + 1 < blocks->level_count && longer_side(box) > 1 << (BLOCK_SHIFT + level))
        level++;
    /* A stretch that is longer than its period could come back to where it began. */
    if (box.right - box.left >= blocks->columns || box.top - box.bottom >= blocks->rows)
        level = blocks->level_count - 1;
    int32_t xs[3], ys[3];
    int shift = BLOCK_SHIFT + level;
    int columns = blocks_along(box.left, box.right, blocks->columns, map->wrap_u, shift, xs);
    int rows = blocks_along(box.bottom, box.top, blocks->rows, map->wrap_v, shift, ys);
    Roughness most = {0};
    for (int j = 0; j < rows; j++)
        for (int i = 0; i < columns; i++)
            most = rougher(most, block_at(blocks, level, xs[i], ys[j])->roughness);
    return most;
}
