#include "texture/holes.h"
#include "base/vec.h"

mt_status new_half_canvas(int32_t width, int32_t height, Arena *arena, Canvas *half) {
    *half = (Canvas){.width = (width + 1) / 2, .height = (height + 1) / 2};
    half->stride = half->width;
    size_t count = (size_t)half->width * (size_t)half->height;
    half->values = NEW(arena, float, count);
    half->known = NEW(arena, uint8_t, count);
    TRY_ARENA(arena);
    return MT_OK;
}

float enlarged(const Canvas *half, int32_t x, int32_t y) {
    int32_t column = maxi(mini(x / 2 + (x % 2 ? 1 : -1), half->width - 1), 0);
    int32_t row = maxi(mini(y / 2 + (y % 2 ? 1 : -1), half->height - 1), 0);
    const float *own = half->values + y / 2 * half->stride;
    const float *other = half->values + row * half->stride;
    return lerpf(lerpf(own[x / 2], own[column], 0.25f), lerpf(other[x / 2], other[column], 0.25f),
                 0.25f);
}

static bool known_mean(const Canvas *canvas, int32_t x0, int32_t y0, int32_t size, float *mean) {
    float sum = 0;
    float count = 0;
    for (int32_t y = maxi(y0, 0); y < mini(y0 + size, canvas->height); y++) {
        for (int32_t x = maxi(x0, 0); x < mini(x0 + size, canvas->width); x++) {
            if (canvas->known[(ptrdiff_t)y * canvas->width + x]) {
                sum += canvas->values[y * canvas->stride + x];
                count++;
            }
        }
    }
    if (count)
        *mean = sum / count;
    return count;
}

/* One Gauss-Seidel sweep of Laplace's equation over the unknown texels. */
static void relax(const Canvas *canvas) {
    for (int32_t y = 0; y < canvas->height; y++) {
        float *row = canvas->values + y * canvas->stride;
        const float *below = y ? row - canvas->stride : row;
        const float *above = y + 1 < canvas->height ? row + canvas->stride : row;
        const uint8_t *known = canvas->known + (ptrdiff_t)y * canvas->width;
        for (int32_t parity = 0; parity < 2; parity++) {
            for (int32_t x = parity; x < canvas->width; x += 2) {
                if (!known[x])
                    row[x] = ((row[maxi(x - 1, 0)] + row[mini(x + 1, canvas->width - 1)]) +
                              (below[x] + above[x])) /
                             4;
            }
        }
    }
}

mt_status fill_holes(const Canvas *canvas, int sweeps, mt_job *job, Arena *scratch) {
    if (canvas->width == 1 && canvas->height == 1)
        return MT_OK;
    Canvas half;
    TRY(new_half_canvas(canvas->width, canvas->height, scratch, &half));
    for (int32_t y = 0; y < half.height; y++)
        for (int32_t x = 0; x < half.width; x++)
            half.known[y * half.stride + x] =
                known_mean(canvas, 2 * x, 2 * y, 2, &half.values[y * half.stride + x]);
    /* A smaller level can afford more sweeps, and they reach further there. */
    TRY(fill_holes(&half, mini(2 * sweeps, 64), job, scratch));
    for (int32_t y = 0; y < canvas->height; y++) {
        TRY(check_cancel(job));
        for (int32_t x = 0; x < canvas->width; x++) {
            float *value = &canvas->values[y * canvas->stride + x];
            if (!canvas->known[(ptrdiff_t)y * canvas->width + x] &&
                !known_mean(canvas, x - 1, y - 1, 3, value))
                *value = enlarged(&half, x, y);
        }
    }
    for (int i = 0; i < sweeps; i++)
        relax(canvas);
    return MT_OK;
}
