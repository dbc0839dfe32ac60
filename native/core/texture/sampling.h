/* Reads a map at LANES points at once. Any coordinate, NaN too, stays within the map. */
#pragma once

#include "base/lanes.h"
#include "texture/texel.h"

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

INLINE Floats wrap(Floats x, mt_wrap mode, int32_t size) {
    if (map_ends(mode))
        return clamp(x, 0.5f / (float)size, 1 - 0.5f / (float)size);
    x = clamp(x, -1e9f, 1e9f);
    if (mode == MT_REPEAT)
        return x - to_floats(floor_to_ints(x));
    x -= 2 * to_floats(floor_to_ints(x * 0.5f));
    return choose(x > 1, 2 - x, x);
}

/* Catmull-Rom, which passes through the stored values. */
INLINE Floats cubic(const Floats p[4], Floats t) {
    Floats a = p[0] - p[1];
    Floats c = p[2] - p[1];
    Floats d = p[3] - p[1];
    return p[1] + 0.5f * t * (c - a + t * (2 * a + 4 * c - d + t * (d - a - 3 * c)));
}

/* half_to_float for the low 16 bits of each lane, which must be finite. */
INLINE Floats halves_to_floats(Words halves) {
    Ints size = (Ints)(halves & 0x7FFF);
    Floats value =
        choose(size < 0x400, to_floats(size) * 0x1p-24f, (Floats)((size << 13) + (112 << 23)));
    return (Floats)((Words)value | (halves & 0x8000) << 16);
}

/* Loads `count` stored numbers, 2 or 4, from each index on. All supported CPUs are little-endian,
 * so the first number is a word's lowest. */
INLINE void gather(const void *values, mt_value_type type, Ints indices, int count, Floats *row) {
    if (type == MT_FLOAT32) {
        for (int i = 0; i < count; i += 2)
            gather_pairs((const float *)values + i, indices, &row[i], &row[i + 1]);
        return;
    }
    Words words = {0};
    if (type == MT_UINT8) {
        EACH_LANE {
            uint32_t word = 0;
            memcpy(&word, (const uint8_t *)values + indices[lane], (size_t)count);
            words[lane] = word;
        }
        for (int i = 0; i < count; i++)
            row[i] = to_floats((Ints)(words >> 8 * i & 0xFF));
        return;
    }
    for (int i = 0; i < count; i += 2) {
        EACH_LANE {
            uint32_t word;
            memcpy(&word, (const uint16_t *)values + i + indices[lane], sizeof word);
            words[lane] = word;
        }
        if (type == MT_FLOAT16) {
            row[i] = halves_to_floats(words);
            row[i + 1] = halves_to_floats(words >> 16);
        } else if (type == MT_INT16) {
            row[i] = to_floats((Ints)(words << 16) >> 16);
            row[i + 1] = to_floats((Ints)words >> 16);
        } else {
            row[i] = to_floats((Ints)(words & 0xFFFF));
            row[i + 1] = to_floats((Ints)(words >> 16));
        }
    }
}

/* Interpolates a grid at a share `x` and `y` of a texel beyond each index. */
INLINE Floats interpolate(const void *values, mt_value_type type, Ints indices, Ints stride,
                          Floats x, Floats y, bool bicubic) {
    Floats rows[4], across[4];
    if (!bicubic) {
        gather(values, type, indices, 2, across);
        gather(values, type, indices + stride, 2, across + 2);
        return mix(mix(across[0], across[1], x), mix(across[2], across[3], x), y);
    }
    for (int j = 0; j < 4; j++) {
        gather(values, type, indices + (j - 1) * stride - 1, 4, across);
        rows[j] = cubic(across, x);
    }
    return cubic(rows, y);
}

/* Samples levels that are held as floats. */
INLINE Floats sample_padded(const mt_map *map, Ints levels, Floats s, Floats t, bool bicubic) {
    Level first = map->levels[levels[0]];
    Ints zero = {0};
    Ints origin = zero + first.origin;
    Ints width = zero + first.width;
    Ints height = zero + first.height;
    if (any(levels != levels[0])) {
        EACH_LANE {
            const Level *level = &map->levels[levels[lane]];
            origin[lane] = level->origin;
            width[lane] = level->width;
            height[lane] = level->height;
        }
    }
    Floats x = s * to_floats(width) - 0.5f;
    Floats y = t * to_floats(height) - 0.5f;
    Ints column = floor_to_ints(x);
    Ints row = floor_to_ints(y);
    Ints stride = width + 2 * MAP_PADDING;
    return interpolate(map->texels, MT_FLOAT32, origin + row * stride + column, stride,
                       x - to_floats(column), y - to_floats(row), bicubic);
}

/* Samples a stored level 0 in the marked lanes, whose texels include some of its padding. */
static __attribute__((noinline)) Floats sample_border(const mt_map *map, Ints marked, Ints column,
                                                      Ints row, Floats x, Floats y, bool bicubic) {
    float blocks[LANES * 16] = {0};
    Ints indices = {0};
    EACH_LANE {
        indices[lane] = 16 * lane + 5;
        for (int j = -bicubic; marked[lane] && j < 2 + bicubic; j++)
            for (int i = -bicubic; i < 2 + bicubic; i++)
                blocks[indices[lane] + 4 * j + i] =
                    map_texel(map, 0, column[lane] + i, row[lane] + j);
    }
    return interpolate(blocks, MT_FLOAT32, indices, (Ints){0} + 4, x, y, bicubic);
}

/* Samples a stored level 0, whose type is `type`. */
INLINE Floats sample_stored_as(const mt_map *map, mt_value_type type, Floats s, Floats t,
                               bool bicubic) {
    Level size = map->levels[0];
    Floats x = s * (float)size.width - 0.5f;
    Floats y = t * (float)size.height - 0.5f;
    Ints column = floor_to_ints(x);
    Ints row = floor_to_ints(y);
    x -= to_floats(column);
    y -= to_floats(row);
    int32_t reach = bicubic;
    Ints inside = (column >= reach) & (column < size.width - 1 - reach) & (row >= reach) &
                  (row < size.height - 1 - reach);
    /* Lanes at the border read texel (1, 1) meanwhile. */
    Ints indices = (inside & (row * size.width + column)) | (~inside & (size.width + 1));
    Floats value = interpolate(map->stored, type, indices, (Ints){0} + size.width, x, y, bicubic);
    if (map->unit != 1)
        value /= map->unit;
    if (any(~inside))
        value = choose(inside, value, sample_border(map, ~inside, column, row, x, y, bicubic));
    return value;
}

INLINE Floats sample_stored(const mt_map *map, Floats s, Floats t, bool bicubic) {
    switch (map->type) {
    case MT_UINT8:
        return sample_stored_as(map, MT_UINT8, s, t, bicubic);
    case MT_UINT16:
        return sample_stored_as(map, MT_UINT16, s, t, bicubic);
    case MT_INT16:
        return sample_stored_as(map, MT_INT16, s, t, bicubic);
    case MT_FLOAT16:
        return sample_stored_as(map, MT_FLOAT16, s, t, bicubic);
    default:
        return sample_stored_as(map, MT_FLOAT32, s, t, bicubic);
    }
}

/* Samples a stored level 0 in some lanes and other levels in the rest, which is rare. */
static __attribute__((noinline)) Floats sample_mixed(const mt_map *map, Ints levels, Floats s,
                                                     Floats t, bool bicubic) {
    Ints stored = levels == 0;
    /* A mask is -1, so the stored lanes read level 1 meanwhile. */
    return choose(stored, sample_stored(map, s, t, bicubic),
                  sample_padded(map, levels - stored, s, t, bicubic));
}

/* Samples a level of each lane's choice. */
INLINE Floats sample_level(const mt_map *map, Ints levels, Floats s, Floats t, bool bicubic) {
    bool mixed = any(levels != levels[0]);
    if (map->stored && !mixed && !levels[0])
        return sample_stored(map, s, t, bicubic);
    if (map->stored && mixed && any(levels == 0))
        return sample_mixed(map, levels, s, t, bicubic);
    return sample_padded(map, levels, s, t, bicubic);
}

/* The map's filtered value. `width` is the filter's, in UV units. */
INLINE Floats sample_inlined(const mt_map *map, Floats s, Floats t, Floats width, bool bicubic) {
    Level full = map->levels[0];
    Ints outside = {0};
    if (map->wrap_u == MT_CLIP)
        outside =
            (s < -CLIP_SLACK) | (s > 1 + CLIP_SLACK) | (t < -CLIP_SLACK) | (t > 1 + CLIP_SLACK);
    s = wrap(s, map->wrap_u, full.width);
    t = wrap(t, map->wrap_v, full.height);
    /* The exponent of the width in texels is the level, and its mantissa the next one's share. */
    Ints bits = (Ints)clamp(width * sqrtf((float)full.width * (float)full.height), 1,
                            (float)(1 << (map->level_count - 1)));
    Ints levels = (bits >> 23) - 127;
    Ints fraction = bits & 0x7FFFFF;
    Floats value = sample_level(map, levels, s, t, bicubic);
    if (any(fraction))
        value = mix(value, sample_level(map, levels - (fraction != 0), s, t, bicubic),
                    to_floats(fraction) * (1.0f / 0x800000));
    return choose(outside, splat(0), clamp(value, map->low, map->high));
}

/* sample_inlined as a call, which keeps the code of the rarer layers small. */
static Floats sample_map(const mt_map *map, Floats s, Floats t, Floats width, bool bicubic) {
    return sample_inlined(map, s, t, width, bicubic);
}

/* Prefetches all texels under these points, if they are not many more than will be read. A map's
 * rows lie too far apart for the CPU to guess them. */
static void prefetch_texels(const mt_map *map, const float *s, const float *t, float width,
                            size_t count) {
    enum { LINE_BYTES = 64, STEP = 13 };
    Vec2 low = {s[count - 1], t[count - 1]};
    Vec2 high = low;
    for (size_t i = 0; i < count; i += STEP) {
        low = (Vec2){minf(s[i], low.u), minf(t[i], low.v)};
        high = (Vec2){maxf(s[i], high.u), maxf(t[i], high.v)};
    }
    Vec2 size = {high.u - low.u, high.v - low.v};
    low = (Vec2){clampf(low.u - floorf(low.u), 0, 1), clampf(low.v - floorf(low.v), 0, 1)};
    high = (Vec2){clampf(low.u + size.u, low.u, 1), clampf(low.v + size.v, low.v, 1)};
    float texels = width * sqrtf((float)map->levels[0].width * (float)map->levels[0].height);
    int level = 31 - __builtin_clz((unsigned)clampf(texels, 1, 1 << 20));
    for (int last = mini(level + (texels > 1), map->level_count - 1); level <= last; level++) {
        Vec2 side = {(float)map->levels[level].width, (float)map->levels[level].height};
        int32_t left = (int32_t)(low.u * side.u);
        int32_t right = (int32_t)(high.u * side.u);
        int32_t bottom = (int32_t)(low.v * side.v);
        int32_t top = (int32_t)(high.v * side.v);
        right = mini(right, map->levels[level].width - 1);
        top = mini(top, map->levels[level].height - 1);
        bool stored = !level && map->stored;
        const char *origin = stored ? map->stored : (const void *)level_row(map, level, 0);
        ptrdiff_t stride = stored ? map->levels[0].width : map->levels[level].stride;
        int32_t bytes = (int32_t)stored_size(stored ? map->type : MT_FLOAT32);
        int32_t line = LINE_BYTES / bytes;
        if ((size_t)((right - left) / line + 1) * (size_t)(top - bottom + 1) > count)
            return;
        for (int32_t y = bottom; y <= top; y++)
            for (int32_t x = left; x < right + line; x += line)
                __builtin_prefetch(origin + (y * stride + mini(x, right)) * bytes, 0, 2);
    }
}

void SAMPLE(const mt_map *restrict map, const float *s, const float *t, const float *widths,
            bool bicubic, size_t count, float *values) {
    enum { WORTH_PREFETCHING = 256 };
    if (count >= WORTH_PREFETCHING)
        prefetch_texels(map, s, t, widths[0], count);
    for (size_t i = 0; i < count; i += LANES)
        store(values + i, sample_inlined(map, load(s + i), load(t + i), load(widths + i), bicubic));
}
