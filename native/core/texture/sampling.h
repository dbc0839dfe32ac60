/* Reads a map at LANES points at once. Any coordinate, NaN too, stays within the map. */
#pragma once

#include "base/lanes.h"
#include "texture/map.h"

INLINE Floats wrap(Floats x, mt_wrap mode, int32_t size) {
    if (mode == MT_EXTEND || mode == MT_CLIP)
        return clamp(x, 0.5f / (float)size, 1 - 0.5f / (float)size);
    x = clamp(x, -1e9f, 1e9f);
    if (mode == MT_REPEAT)
        return x - to_floats(floor_to_ints(x));
    x -= 2 * to_floats(floor_to_ints(x * 0.5f));
    return choose(x > 1, 2 - x, x);
}

/* Loads each indexed texel and the one after it, with one load for both. */
INLINE void gather_pairs(const float *texels, Ints indices, Floats *first, Floats *second) {
    typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));
    Pairs halves[2] = {{0}, {0}};
    /* This order makes the shuffles below stay within 128 bits. */
    EACH_LANE {
        uint64_t pair;
        memcpy(&pair, texels + indices[lane], sizeof pair);
        halves[lane / 2 % 2][lane / 4 * 2 + lane % 2] = pair;
    }
    Floats a = (Floats)halves[0];
    Floats b = (Floats)halves[1];
#if LANES == 8
    *first = __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
    *second = __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
#else
    *first = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    *second = __builtin_shufflevector(a, b, 1, 3, 5, 7);
#endif
}

/* Catmull-Rom, which passes through the stored values. */
INLINE Floats cubic(const Floats p[4], Floats t) {
    Floats a = p[0] - p[1];
    Floats c = p[2] - p[1];
    Floats d = p[3] - p[1];
    return p[1] + 0.5f * t * (c - a + t * (2 * a + 4 * c - d + t * (d - a - 3 * c)));
}

INLINE Floats sample_level(const mt_map *map, Ints levels, Floats s, Floats t, bool bicubic) {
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
    Ints index = origin + row * stride + column;
    const float *texels = map->texels;
    x -= to_floats(column);
    y -= to_floats(row);
    Floats rows[4], across[4];
    if (!bicubic) {
        gather_pairs(texels, index, &across[0], &across[1]);
        gather_pairs(texels, index + stride, &across[2], &across[3]);
        return mix(mix(across[0], across[1], x), mix(across[2], across[3], x), y);
    }
    for (int j = 0; j < 4; j++) {
        gather_pairs(texels - 1, index + (j - 1) * stride, &across[0], &across[1]);
        gather_pairs(texels + 1, index + (j - 1) * stride, &across[2], &across[3]);
        rows[j] = cubic(across, x);
    }
    return cubic(rows, y);
}

/* The map's filtered value. `width` is the filter's, in UV units. */
INLINE Floats sample_inlined(const mt_map *map, Floats s, Floats t, Floats width, bool bicubic) {
    Level full = map->levels[0];
    Ints outside = {0};
    if (map->wrap_u == MT_CLIP)
        outside = (s < -1e-5f) | (s > 1.00001f) | (t < -1e-5f) | (t > 1.00001f);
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
    enum { LINE = 16, STEP = 13 };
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
        if ((size_t)((right - left) / LINE + 1) * (size_t)(top - bottom + 1) > count)
            return;
        for (int32_t y = bottom; y <= top; y++)
            for (int32_t x = left; x < right + LINE; x += LINE)
                __builtin_prefetch(level_row(map, level, y) + mini(x, right), 0, 2);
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
