/* Builds a map's pyramid, each level from the one before. */
#include "texture/map.h"

/* Whether a map ends at its border, rather than going on. */
static bool ends(mt_wrap wrap) {
    return wrap == MT_EXTEND || wrap == MT_CLIP;
}

/* The next level's size along one axis. A map that ends keeps two texels, the least that still
 * holds its slope. */
static int32_t halved(int32_t size, mt_wrap wrap) {
    return maxi((size + 1) / 2, mini(size, ends(wrap) ? 2 : 1));
}

/* Fills in the levels' sizes, and returns the number of all texels. */
static size_t lay_out_pyramid(mt_map *map, int32_t width, int32_t height) {
    size_t total = 0;
    for (;;) {
        int32_t stride = width + 2 * MAP_PADDING;
        map->levels[map->level_count++] =
            (Level){(int32_t)total + MAP_PADDING * (stride + 1), stride, width, height};
        total += (size_t)stride * (size_t)(height + 2 * MAP_PADDING);
        if (halved(width, map->wrap_u) == width && halved(height, map->wrap_v) == height)
            return total;
        width = halved(width, map->wrap_u);
        height = halved(height, map->wrap_v);
    }
}

/* Fills the padding of one row or column. A map that ends continues its slope, so that filtering
 * keeps the border's height. */
static void pad_line(float *line, ptrdiff_t step, int32_t size, mt_wrap wrap) {
    float *last = line + (size - 1) * step;
    for (int32_t i = 1; i <= MAP_PADDING; i++) {
        ptrdiff_t inward = (i - 1) % size * step;
        ptrdiff_t neighbour = size > 1 ? step : 0;
        if (ends(wrap)) {
            line[-i * step] = *line + (float)i * (*line - line[neighbour]);
            last[i * step] = *last + (float)i * (*last - last[-neighbour]);
        } else {
            line[-i * step] = wrap == MT_REPEAT ? last[-inward] : line[inward];
            last[i * step] = wrap == MT_REPEAT ? line[inward] : last[-inward];
        }
    }
}

static void pad_level(mt_map *map, int level) {
    Level size = map->levels[level];
    for (int32_t y = 0; y < size.height; y++)
        pad_line(level_row(map, level, y), 1, size.width, map->wrap_u);
    for (int32_t x = -MAP_PADDING; x < size.width + MAP_PADDING; x++)
        pad_line(level_row(map, level, 0) + x, size.stride, size.height, map->wrap_v);
}

/* The three texels that make one of the next level, along one axis. They give the mean of two
 * linear samples, which is a box for even sizes and true to a slope for odd ones. */
typedef struct {
    int32_t first;
    float weights[3];
} Taps;

static Taps taps_for(int32_t i, int32_t from, int32_t to) {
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
static float weigh(const Taps *taps, float a, float b, float c) {
    return a + taps->weights[1] * (b - a) + taps->weights[2] * (c - a);
}

typedef struct {
    mt_map *map;
    const mt_map_desc *desc;
    int level;
    Taps *columns;
    float lows[MAX_WORKERS], highs[MAX_WORKERS];
} Builder;

static mt_status reduce_rows(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Builder *builder = context;
    const mt_map *map = builder->map;
    Level from = map->levels[builder->level - 1];
    Level to = map->levels[builder->level];
    for (int32_t y = (int32_t)begin; y < (int32_t)end; y++) {
        Taps rows = taps_for(y, from.height, to.height);
        const float *source = level_row(map, builder->level - 1, rows.first);
        float *target = level_row(map, builder->level, y);
        if (from.width == 2 * to.width && from.height == 2 * to.height) {
            const float *above = source + from.stride;
            for (int32_t x = 0; x < to.width; x++)
                target[x] =
                    ((source[2 * x] + source[2 * x + 1]) + (above[2 * x] + above[2 * x + 1])) / 4;
            continue;
        }
        for (int32_t x = 0; x < to.width; x++) {
            const Taps *columns = &builder->columns[x];
            float across[3];
            for (int k = 0; k < 3; k++) {
                const float *texel = source + k * from.stride + columns->first;
                across[k] = weigh(columns, texel[0], texel[1], texel[2]);
            }
            target[x] = weigh(&rows, across[0], across[1], across[2]);
        }
    }
    return MT_OK;
}

static mt_status copy_rows(void *context, size_t begin, size_t end, int worker) {
    Builder *builder = context;
    size_t width = (size_t)builder->desc->width;
    float low = builder->lows[worker];
    float high = builder->highs[worker];
    for (size_t y = begin; y < end; y++) {
        const float *source = builder->desc->values + y * width;
        if (!all_finite(source, width))
            return MT_NOT_FINITE;
        memcpy(level_row(builder->map, 0, (int32_t)y), source, width * sizeof *source);
        for (size_t x = 0; x < width; x++) {
            low = minf(low, source[x]);
            high = maxf(high, source[x]);
        }
    }
    builder->lows[worker] = low;
    builder->highs[worker] = high;
    return MT_OK;
}

static mt_status build(mt_map *map, const mt_map_desc *desc, mt_job *job, Arena *scratch) {
    map->wrap_u = desc->wrap_u;
    map->wrap_v = desc->wrap_v;
    size_t bytes = lay_out_pyramid(map, desc->width, desc->height) * sizeof *map->texels;
    map->texels = with_huge_pages(malloc(bytes), bytes);
    Builder builder = {.map = map, .desc = desc, .columns = NEW(scratch, Taps, desc->width)};
    TRY(map->texels && !scratch->failed ? MT_OK : MT_NO_MEMORY);
    map->low = map->high = desc->values[0];
    for (int i = 0; i < MAX_WORKERS; i++)
        builder.lows[i] = builder.highs[i] = map->low;
    TRY(parallel_for(job, (size_t)desc->height, 64, copy_rows, &builder));
    for (int i = 0; i < MAX_WORKERS; i++) {
        map->low = minf(map->low, builder.lows[i]);
        map->high = maxf(map->high, builder.highs[i]);
    }

    if (desc->island_triangle_count > 0)
        TRY(replace_background(map, desc, scratch));
    if (desc->terrace_step > 0)
        TRY(smooth_terraces(map, desc->terrace_step, job, scratch));
    pad_level(map, 0);
    for (builder.level = 1; builder.level < map->level_count; builder.level++) {
        Level from = map->levels[builder.level - 1];
        Level to = map->levels[builder.level];
        for (int32_t x = 0; x < to.width; x++)
            builder.columns[x] = taps_for(x, from.width, to.width);
        TRY(parallel_for(job, (size_t)to.height, 128, reduce_rows, &builder));
        pad_level(map, builder.level);
    }
    return MT_OK;
}

mt_status mt_map_create(const mt_map_desc *desc, mt_job *job, mt_map **result) {
    *result = NULL;
    if (mini(desc->width, desc->height) < 1 || maxi(desc->width, desc->height) > MT_MAX_MAP_SIDE)
        return MT_BAD_ARGUMENT;
    mt_map *map = calloc(1, sizeof *map);
    if (!map)
        return MT_NO_MEMORY;
    Arena scratch = {0};
    mt_status status = build(map, desc, job, &scratch);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = map;
    else
        mt_map_free(map);
    return status;
}

void mt_map_free(mt_map *map) {
    if (map)
        free(map->texels);
    free(map);
}
