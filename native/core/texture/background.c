/* A baked map has a plain background around its UV islands. Filtering would mix it into their
 * borders and dig a trench along each seam, so it is replaced by the nearest island's heights
 * (pull-push; Gortler et al., The Lumigraph, 1996). */
#include "texture/map.h"

enum { SMALLEST_ATLAS = 32, BINS = 256 };

/* One level of values, and which of its texels the islands cover. */
typedef struct {
    float *values;
    uint8_t *covered;
    int32_t width, height;
    ptrdiff_t stride; /* of the values */
} Canvas;

static void cover_triangle(const Canvas *canvas, const float *uv) {
    float x[3], y[3];
    for (int k = 0; k < 3; k++) {
        x[k] = clampf(uv[2 * k], -4, 5) * (float)canvas->width - 0.5f;
        y[k] = clampf(uv[2 * k + 1], -4, 5) * (float)canvas->height - 0.5f;
    }
    int32_t top = mini((int32_t)floorf(maxf(maxf(y[0], y[1]), y[2])), canvas->height - 1);
    for (int32_t row = maxi((int32_t)ceilf(minf(minf(y[0], y[1]), y[2])), 0); row <= top; row++) {
        float left = (float)canvas->width;
        float right = -1;
        float at = (float)row;
        for (int a = 0, b = 2; a < 3; b = a++) {
            if (y[a] == y[b] || at < minf(y[a], y[b]) || at > maxf(y[a], y[b]))
                continue;
            float crossing = lerpf(x[a], x[b], (at - y[a]) / (y[b] - y[a]));
            left = minf(left, crossing);
            right = maxf(right, crossing);
        }
        int32_t first = maxi((int32_t)ceilf(left - 0.01f), 0);
        int32_t last = mini((int32_t)floorf(right + 0.01f), canvas->width - 1);
        if (first <= last)
            memset(canvas->covered + (size_t)row * (size_t)canvas->width + first, 1,
                   (size_t)(last - first + 1));
    }
}

/* Whether over a quarter of the texels outside the islands have one value. A tiling map or a
 * gradient just carries on there, and must be left alone. */
static bool has_background(const mt_map *map, const Canvas *canvas) {
    size_t bins[BINS + 3] = {0};
    size_t outside = 0;
    size_t inside = 0;
    size_t peak = 0;
    int32_t step = maxi(mini(canvas->width, canvas->height) / 256, 1);
    for (int32_t y = 0; y < canvas->height; y += step) {
        for (int32_t x = 0; x < canvas->width; x += step) {
            if (canvas->covered[(ptrdiff_t)y * canvas->width + x]) {
                inside++;
                continue;
            }
            float share =
                (canvas->values[y * canvas->stride + x] - map->low) / (map->high - map->low);
            bins[(int)(clampf(share, 0, 1) * BINS)]++;
            outside++;
        }
    }
    for (int i = 0; i <= BINS; i++)
        if (bins[i] + bins[i + 1] + bins[i + 2] > peak)
            peak = bins[i] + bins[i + 1] + bins[i + 2];
    return inside && 4 * peak > outside;
}

static bool covered_mean(const Canvas *canvas, int32_t x0, int32_t y0, int32_t size, float *mean) {
    float sum = 0;
    float count = 0;
    for (int32_t y = maxi(y0, 0); y < mini(y0 + size, canvas->height); y++) {
        for (int32_t x = maxi(x0, 0); x < mini(x0 + size, canvas->width); x++) {
            if (canvas->covered[(ptrdiff_t)y * canvas->width + x]) {
                sum += canvas->values[y * canvas->stride + x];
                count++;
            }
        }
    }
    if (count)
        *mean = sum / count;
    return count;
}

/* Gives each uncovered texel the mean of its covered neighbours, or else the value of a level half
 * the size. */
static mt_status fill_uncovered(const Canvas *canvas, Arena *scratch) {
    if (canvas->width == 1 && canvas->height == 1)
        return MT_OK;
    int32_t width = (canvas->width + 1) / 2;
    int32_t height = (canvas->height + 1) / 2;
    Canvas half = {NEW(scratch, float, (size_t)width *(size_t)height),
                   NEW(scratch, uint8_t, (size_t)width *(size_t)height), width, height, width};
    TRY_ARENA(scratch);
    for (int32_t y = 0; y < height; y++)
        for (int32_t x = 0; x < width; x++)
            half.covered[y * half.stride + x] =
                covered_mean(canvas, 2 * x, 2 * y, 2, &half.values[y * half.stride + x]);
    TRY(fill_uncovered(&half, scratch));
    for (int32_t y = 0; y < canvas->height; y++) {
        for (int32_t x = 0; x < canvas->width; x++) {
            float *value = &canvas->values[y * canvas->stride + x];
            if (!canvas->covered[(ptrdiff_t)y * canvas->width + x] &&
                !covered_mean(canvas, x - 1, y - 1, 3, value))
                *value = half.values[y / 2 * half.stride + x / 2];
        }
    }
    return MT_OK;
}

mt_status replace_background(mt_map *map, const mt_map_desc *desc, Arena *scratch) {
    Level size = map->levels[0];
    if (mini(size.width, size.height) < SMALLEST_ATLAS || map->low == map->high)
        return MT_OK;
    Canvas canvas = {level_row(map, 0, 0),
                     NEW(scratch, uint8_t, (size_t)size.width *(size_t)size.height), size.width,
                     size.height, size.stride};
    TRY_ARENA(scratch);
    for (int32_t i = 0; i < desc->island_triangle_count; i++)
        cover_triangle(&canvas, desc->islands + 6 * (size_t)i);
    return has_background(map, &canvas) ? fill_uncovered(&canvas, scratch) : MT_OK;
}
