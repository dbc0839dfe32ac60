/* Smooths the steps of a quantised map. It blurs from wide to narrow, but keeps each texel within
 * half a step of its stored value, so real detail survives. */
#include "texture/map.h"

typedef struct {
    mt_map *map;
    float *stored, *across;
    float largest_change;
    int32_t radius;
} Smoothing;

/* The blur's radius at texel i. It shrinks at a border and so stays centred, which keeps a slope
 * there. */
static int32_t window(int32_t i, int32_t size, int32_t radius) {
    return mini(radius, mini(i, size - 1 - i));
}

static mt_status blur_across(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Smoothing *job = context;
    int32_t width = job->map->levels[0].width;
    for (size_t y = begin; y < end; y++) {
        const float *row = level_row(job->map, 0, (int32_t)y);
        double sum = 0;
        for (int32_t x = 0, first = 0, last = -1; x < width; x++) {
            int32_t radius = window(x, width, job->radius);
            while (last < x + radius)
                sum += row[++last];
            while (first < x - radius)
                sum -= row[first++];
            job->across[y * (size_t)width + (size_t)x] = (float)(sum / (2 * radius + 1));
        }
    }
    return MT_OK;
}

static mt_status blur_down(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Smoothing *job = context;
    size_t width = (size_t)job->map->levels[0].width;
    for (size_t y = begin; y < end; y++) {
        size_t radius = (size_t)window((int32_t)y, job->map->levels[0].height, job->radius);
        float *row = level_row(job->map, 0, (int32_t)y);
        const float *stored = job->stored + y * width;
        memset(row, 0, width * sizeof *row);
        for (size_t other = y - radius; other <= y + radius; other++)
            for (size_t x = 0; x < width; x++)
                row[x] += job->across[other * width + x] - stored[x];
        for (size_t x = 0; x < width; x++)
            row[x] = stored[x] + clampf(row[x] / (float)(2 * radius + 1), -job->largest_change,
                                        job->largest_change);
    }
    return MT_OK;
}

mt_status smooth_terraces(mt_map *map, float step, mt_job *job, Arena *scratch) {
    size_t width = (size_t)map->levels[0].width;
    size_t height = (size_t)map->levels[0].height;
    Smoothing smoothing = {map, NEW(scratch, float, width *height),
                           NEW(scratch, float, width *height), step / 2, 0};
    TRY_ARENA(scratch);
    for (size_t y = 0; y < height; y++)
        memcpy(smoothing.stored + y * width, level_row(map, 0, (int32_t)y), width * sizeof(float));
    for (smoothing.radius = 32; smoothing.radius; smoothing.radius /= 2) {
        TRY(parallel_for(job, height, 32, blur_across, &smoothing));
        TRY(parallel_for(job, height, 32, blur_down, &smoothing));
    }
    return MT_OK;
}
