/* Builds a map's pyramid, each level from the one before. */
#include "texture/map.h"

/* A stored level has no padding, so samples at its border are slow. A narrower map would have many
 * of those, and takes little memory as floats. */
enum { NARROWEST_STORED = 128 };

/* The next level's size along one axis. A map that ends keeps two texels, the least that still
 * holds its slope. */
static int32_t halved(int32_t size, mt_wrap wrap) {
    return maxi((size + 1) / 2, mini(size, map_ends(wrap) ? 2 : 1));
}

static size_t padded_size(Level level) {
    return (size_t)level.stride * (size_t)(level.height + 2 * MAP_PADDING);
}

static void lay_out_pyramid(mt_map *map, int32_t width, int32_t height) {
    for (;;) {
        map->levels[map->level_count++] = (Level){0, width + 2 * MAP_PADDING, width, height};
        if (halved(width, map->wrap_u) == width && halved(height, map->wrap_v) == height)
            break;
        width = halved(width, map->wrap_u);
        height = halved(height, map->wrap_v);
    }
    for (int i = map->level_count - 1; i >= 0; i--) {
        Level *level = &map->levels[i];
        level->origin = (int32_t)map->texel_count + MAP_PADDING * (level->stride + 1);
        map->texel_count += padded_size(*level);
    }
}

typedef struct {
    mt_map *map;
    int level;
    Taps *columns;
    float *rooms; /* for each worker, three padded rows of level 0 */
    float lows[MAX_WORKERS], highs[MAX_WORKERS];
} Builder;

static float *room_for_row(const Builder *builder, int worker, int row) {
    return builder->rooms + (size_t)(3 * worker + row) * (size_t)builder->map->levels[0].stride;
}

static mt_status reduce_rows(void *context, size_t begin, size_t end, int worker) {
    Builder *builder = context;
    const mt_map *map = builder->map;
    Level from = map->levels[builder->level - 1];
    Level to = map->levels[builder->level];
    bool even = from.width == 2 * to.width && from.height == 2 * to.height;
    for (int32_t y = (int32_t)begin; y < (int32_t)end; y++) {
        Taps taps = taps_for(y, from.height, to.height);
        const float *rows[3] = {0};
        for (int k = 0; k < (even ? 2 : 3); k++)
            rows[k] =
                map_row(map, builder->level - 1, taps.first + k, room_for_row(builder, worker, k));
        float *target = level_row(map, builder->level, y);
        if (even) {
            const float *below = rows[0];
            const float *above = rows[1];
            for (int32_t x = 0; x < to.width; x++)
                target[x] =
                    ((below[2 * x] + below[2 * x + 1]) + (above[2 * x] + above[2 * x + 1])) / 4;
            continue;
        }
        for (int32_t x = 0; x < to.width; x++) {
            const Taps *columns = &builder->columns[x];
            float across[3];
            for (int k = 0; k < 3; k++) {
                const float *texel = rows[k] + columns->first;
                across[k] = weigh(columns, texel[0], texel[1], texel[2]);
            }
            target[x] = weigh(&taps, across[0], across[1], across[2]);
        }
    }
    return MT_OK;
}

/* Turns a float's bits into an integer that sorts as the float does, and back. Compilers vectorise
 * the least and greatest of integers, but not of floats. */
static int32_t flip_order(int32_t bits) {
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

static mt_status measure_rows(void *context, size_t begin, size_t end, int worker) {
    Builder *builder = context;
    const mt_map *map = builder->map;
    size_t width = (size_t)map->levels[0].width;
    float *row = room_for_row(builder, worker, 0);
    int32_t least = INT32_MAX;
    int32_t most = INT32_MIN;
    for (size_t y = begin; y < end; y++) {
        read_stored(map->stored, map->type, map->unit, y * width, width, row);
        for (size_t x = 0; x < width; x++) {
            int32_t bits;
            memcpy(&bits, row + x, sizeof bits);
            least = mini(least, flip_order(bits));
            most = maxi(most, flip_order(bits));
        }
    }
    float range[2];
    memcpy(range, (int32_t[]){flip_order(least), flip_order(most)}, sizeof range);
    /* Infinities and NaNs sort outside all numbers. Adding 0 gives both zeros one sign. */
    TRY(all_finite(range, 2) ? MT_OK : MT_NOT_FINITE);
    builder->lows[worker] = minf(builder->lows[worker], range[0] + 0.0f);
    builder->highs[worker] = maxf(builder->highs[worker], range[1] + 0.0f);
    return MT_OK;
}

static mt_status measure_range(Builder *builder, mt_job *job) {
    mt_map *map = builder->map;
    map->low = INFINITY;
    map->high = -INFINITY;
    for (int i = 0; i < MAX_WORKERS; i++) {
        builder->lows[i] = map->low;
        builder->highs[i] = map->high;
    }
    TRY(parallel_for(job, (size_t)map->levels[0].height, 64, measure_rows, builder));
    for (int i = 0; i < MAX_WORKERS; i++) {
        map->low = minf(map->low, builder->lows[i]);
        map->high = maxf(map->high, builder->highs[i]);
    }
    return MT_OK;
}

static mt_status copy_rows(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const mt_map *map = context;
    size_t width = (size_t)map->levels[0].width;
    for (size_t y = begin; y < end; y++)
        read_stored(map->stored, map->type, map->unit, y * width, width,
                    level_row(map, 0, (int32_t)y));
    return MT_OK;
}

/* Makes room for the levels, and gives the map a level 0 of its own if that is to be changed. */
static mt_status prepare_first_level(mt_map *map, const mt_map_desc *desc, mt_job *job,
                                     Arena *scratch) {
    TRY(find_background(map, desc, scratch, &map->had_background));
    bool copies = map->had_background || desc->terrace_step > 0 ||
                  mini(desc->width, desc->height) < NARROWEST_STORED;
    size_t bytes = (map->texel_count - (copies ? 0 : padded_size(map->levels[0]))) * sizeof(float);
    map->texels = with_huge_pages(malloc(bytes), bytes);
    TRY(map->texels ? MT_OK : MT_NO_MEMORY);
    if (!copies)
        return MT_OK;
    TRY(parallel_for(job, (size_t)desc->height, 64, copy_rows, map));
    map->stored = NULL;
    if (map->had_background)
        TRY(replace_background(map, desc, job, scratch));
    return desc->terrace_step > 0 ? smooth_terraces(map, desc->terrace_step, job, scratch) : MT_OK;
}

static mt_status build(mt_map *map, const mt_map_desc *desc, mt_job *job, Arena *scratch) {
    map->stored = desc->values;
    map->type = desc->type;
    map->unit = desc->unit ? desc->unit : 1;
    map->wrap_u = desc->wrap_u;
    map->wrap_v = desc->wrap_v;
    lay_out_pyramid(map, desc->width, desc->height);
    size_t room = 3 * (size_t)worker_count(job) * (size_t)map->levels[0].stride;
    Builder builder = {
        .map = map, .columns = NEW(scratch, Taps, desc->width), .rooms = NEW(scratch, float, room)};
    TRY_ARENA(scratch);
    TRY(measure_range(&builder, job));
    TRY(prepare_first_level(map, desc, job, scratch));
    Borders borders;
    TRY(pad_first_level(map, &borders, scratch));
    for (builder.level = 1; builder.level < map->level_count; builder.level++) {
        Level from = map->levels[builder.level - 1];
        Level to = map->levels[builder.level];
        for (int32_t x = 0; x < to.width; x++)
            builder.columns[x] = taps_for(x, from.width, to.width);
        TRY(parallel_for(job, (size_t)to.height, 128, reduce_rows, &builder));
        pad_level(map, builder.level, &borders);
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
    if (map) {
        free(map->texels);
        free(map->blocks);
    }
    free(map);
}
