/* A baked map has a plain background around its UV islands. Filtering would mix it into their
 * borders and dig a trench along each seam, so it is replaced by the nearest island's heights. */
#include "texture/holes.h"
#include "texture/texel.h"

#define LANES 4
#include "base/lanes.h"

enum { SMALLEST_ATLAS = 32, BINS = 256 };

/* Marks the texels of a triangle, whose corners are in texels, in `covered`, which has every
 * step-th row of the level. */
static void cover_triangle(Level size, int32_t step, const float x[3], const float y[3],
                           uint8_t *covered) {
    int32_t bottom = maxi(ceil_to_int(minf(minf(y[0], y[1]), y[2])), 0);
    int32_t top = mini(floor_to_int(maxf(maxf(y[0], y[1]), y[2])), size.height - 1);
    for (int32_t row = (bottom + step - 1) / step; row * step <= top; row++) {
        float left = (float)size.width;
        float right = -1;
        float at = (float)(row * step);
        for (int a = 0, b = 2; a < 3; b = a++) {
            if (y[a] == y[b] || at < minf(y[a], y[b]) || at > maxf(y[a], y[b]))
                continue;
            float crossing = lerpf(x[a], x[b], (at - y[a]) / (y[b] - y[a]));
            left = minf(left, crossing);
            right = maxf(right, crossing);
        }
        int32_t first = maxi(ceil_to_int(left - 0.01f), 0);
        int32_t last = mini(floor_to_int(right + 0.01f), size.width - 1);
        if (first <= last)
            memset(covered + (size_t)row * (size_t)size.width + first, 1,
                   (size_t)(last - first + 1));
    }
}

/* Returns which texels of every step-th row the islands cover, or null without the memory. */
static uint8_t *cover_islands(Level size, int32_t step, const mt_map_desc *desc, Arena *scratch) {
    size_t rows = (size_t)((size.height + step - 1) / step);
    uint8_t *covered = NEW(scratch, uint8_t, (size_t)size.width *rows);
    const float *m = desc->island_transform;
    for (int32_t i = 0; covered && i < desc->island_patch_count; i++) {
        const int32_t *corners = desc->island_patches + 4 * (size_t)i;
        int sides = corners[3] < 0 ? 3 : 4;
        float x[4], y[4];
        for (int k = 0; k < 4; k++) {
            Vec2 uv = load2(desc->island_uvs, (size_t)corners[mini(k, sides - 1)]);
            x[k] = clampf(uv.u * m[0] + uv.v * m[1] + m[2], -4, 5) * (float)size.width - 0.5f;
            y[k] = clampf(uv.u * m[3] + uv.v * m[4] + m[5], -4, 5) * (float)size.height - 0.5f;
        }
        for (int k = 2; k < sides; k++)
            cover_triangle(size, step, (float[]){x[0], x[k - 1], x[k]},
                           (float[]){y[0], y[k - 1], y[k]}, covered);
    }
    return covered;
}

/* There is a background if over a quarter of the texels outside the islands have one value. A
 * tiling map or a gradient just carries on there, and must be left alone. */
mt_status find_background(const mt_map *map, const mt_map_desc *desc, Arena *scratch, bool *found) {
    Level size = map->levels[0];
    *found = false;
    if (desc->island_patch_count <= 0 || mini(size.width, size.height) < SMALLEST_ATLAS ||
        map->low == map->high)
        return MT_OK;
    int32_t step = maxi(mini(size.width, size.height) / 256, 1);
    const uint8_t *covered = cover_islands(size, step, desc, scratch);
    TRY_ARENA(scratch);
    size_t bins[BINS + 3] = {0};
    size_t outside = 0;
    size_t inside = 0;
    size_t peak = 0;
    for (int32_t y = 0; y < size.height; y += step) {
        for (int32_t x = 0; x < size.width; x += step) {
            if (covered[(ptrdiff_t)(y / step) * size.width + x]) {
                inside++;
                continue;
            }
            float share = (map_texel(map, 0, x, y) - map->low) / (map->high - map->low);
            bins[(int)(clampf(share, 0, 1) * BINS)]++;
            outside++;
        }
    }
    for (int i = 0; i <= BINS; i++)
        if (bins[i] + bins[i + 1] + bins[i + 2] > peak)
            peak = bins[i] + bins[i + 1] + bins[i + 2];
    *found = inside && 4 * peak > outside;
    return MT_OK;
}

mt_status replace_background(mt_map *map, const mt_map_desc *desc, mt_job *job, Arena *scratch) {
    Level size = map->levels[0];
    Canvas canvas = {level_row(map, 0, 0), cover_islands(size, 1, desc, scratch), size.width,
                     size.height, size.stride};
    TRY_ARENA(scratch);
    return fill_holes(&canvas, 0, job, scratch);
}

mt_status mt_map_suits(const mt_map *map, const mt_map_desc *desc, int32_t *suits) {
    /* The map's own level 0 may have had its terraces smoothed. */
    mt_map given = {.stored = desc->values,
                    .type = map->type,
                    .unit = map->unit,
                    .levels = {map->levels[0]},
                    .low = map->low,
                    .high = map->high};
    Arena scratch = {0};
    bool found = map->had_background;
    mt_status status = found ? MT_OK : find_background(&given, desc, &scratch, &found);
    arena_free(&scratch);
    *suits = !found;
    return status;
}

void mt_uv_bounds(const float *uvs, size_t count, const float *transform, float *bounds) {
    const float *m = transform;
    Floats along_u = {m[0], m[3], m[0], m[3]};
    Floats along_v = {m[1], m[4], m[1], m[4]};
    Floats shift = {m[2], m[5], m[2], m[5]};
    Floats low = splat(count ? INFINITY : 0);
    Floats high = splat(count ? -INFINITY : 0);
    /* Two pairs at a time; the last may come twice. */
    for (size_t i = 0; i < count; i += 2) {
        Floats two = i + 1 < count
                         ? load(uvs + 2 * i)
                         : (Floats){uvs[2 * i], uvs[2 * i + 1], uvs[2 * i], uvs[2 * i + 1]};
        Floats mapped = __builtin_shufflevector(two, two, 0, 0, 2, 2) * along_u +
                        __builtin_shufflevector(two, two, 1, 1, 3, 3) * along_v + shift;
        low = choose(mapped < low, mapped, low);
        high = choose(mapped > high, mapped, high);
    }
    for (int axis = 0; axis < 2; axis++) {
        bounds[axis] = minf(low[axis], low[axis + 2]);
        bounds[axis + 2] = maxf(high[axis], high[axis + 2]);
    }
}
