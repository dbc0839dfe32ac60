/* Fills the voids of an elevation model in place. Its largest scratch level is half the model's
 * size, since a model may take most of the memory itself. */
#include "base/vec.h"
#include "texture/holes.h"
#include "texture/stored.h"

enum { SWEEPS = 4 };
/* Files mark voids with the least float, in many spellings. */
static const float BEYOND_ANY_HEIGHT = 1e37f;

typedef struct {
    void *values;
    mt_value_type type;
    int32_t width, height;
    float no_data;
    float *rooms; /* two rows for each worker */
    Canvas half;
    int64_t count;
} Voids;

static bool is_void(const Voids *voids, float value) {
    return !(fabsf(value) < BEYOND_ANY_HEIGHT) | (value == voids->no_data);
}

static void put(const Voids *voids, size_t index, float value) {
    if (voids->type == MT_FLOAT32)
        ((float *)voids->values)[index] = value;
    else if (voids->type == MT_INT16)
        ((int16_t *)voids->values)[index] = (int16_t)rintf(value);
    else if (voids->type == MT_UINT16)
        ((uint16_t *)voids->values)[index] = (uint16_t)rintf(value);
    else
        ((uint8_t *)voids->values)[index] = (uint8_t)rintf(value);
}

/* Reads a row into one of the worker's two rooms. */
static const float *read_row(const Voids *voids, size_t y, int worker) {
    size_t width = (size_t)voids->width;
    float *row = voids->rooms + (2 * (size_t)worker + y % 2) * width;
    read_stored(voids->values, voids->type, 1, y * width, width, row);
    return row;
}

static mt_status count_rows(void *context, size_t begin, size_t end, int worker) {
    Voids *voids = context;
    int32_t count = 0;
    for (size_t y = begin; y < end; y++) {
        const float *row = read_row(voids, y, worker);
        for (int32_t x = 0; x < voids->width; x++)
            count += is_void(voids, row[x]);
    }
    __atomic_fetch_add(&voids->count, count, __ATOMIC_RELAXED);
    return MT_OK;
}

/* Bridges the gaps within one border from that border alone, so that a neighbouring tile which
 * shares it gets the same heights. */
static void bridge_border(const Voids *voids, size_t first, size_t step, int32_t count) {
    float before = 0;
    for (int32_t i = 0, known = -1; i < count; i++) {
        float value = stored_at(voids->values, voids->type, first + (size_t)i * step);
        if (is_void(voids, value))
            continue;
        for (int32_t k = known + 1; known >= 0 && k < i; k++)
            put(voids, first + (size_t)k * step,
                lerpf(before, value, (float)(k - known) / (float)(i - known)));
        known = i;
        before = value;
    }
}

static mt_status halve_rows(void *context, size_t begin, size_t end, int worker) {
    const Voids *voids = context;
    for (size_t y = begin; y < end; y++) {
        size_t second = (size_t)mini(2 * (int32_t)y + 1, voids->height - 1);
        const float *rows[] = {read_row(voids, 2 * y, worker), read_row(voids, second, worker)};
        for (int32_t x = 0; x < voids->half.width; x++) {
            float sum = 0;
            float count = 0;
            for (int k = 0; k < 4; k++) {
                float value = rows[k / 2][mini(2 * x + k % 2, voids->width - 1)];
                sum += is_void(voids, value) ? 0 : value;
                count += !is_void(voids, value);
            }
            size_t index = y * (size_t)voids->half.width + (size_t)x;
            voids->half.values[index] = sum / maxf(count, 1);
            voids->half.known[index] = count > 0;
        }
    }
    return MT_OK;
}

static mt_status fill_rows(void *context, size_t begin, size_t end, int worker) {
    const Voids *voids = context;
    for (size_t y = begin; y < end; y++) {
        const float *row = read_row(voids, y, worker);
        for (int32_t x = 0; x < voids->width; x++)
            if (is_void(voids, row[x]))
                put(voids, y * (size_t)voids->width + (size_t)x,
                    enlarged(&voids->half, x, (int32_t)y));
    }
    return MT_OK;
}

static mt_status fill_voids(Voids *voids, mt_job *job, Arena *scratch) {
    size_t width = (size_t)voids->width;
    size_t height = (size_t)voids->height;
    voids->rooms = NEW(scratch, float, 2 * (size_t)worker_count(job) * width);
    TRY_ARENA(scratch);
    TRY(parallel_for(job, height, 64, count_rows, voids));
    if (!voids->count || (size_t)voids->count == width * height)
        return MT_OK;
    bridge_border(voids, 0, 1, voids->width);
    bridge_border(voids, (height - 1) * width, 1, voids->width);
    bridge_border(voids, 0, width, voids->height);
    bridge_border(voids, width - 1, width, voids->height);
    TRY(new_half_canvas(voids->width, voids->height, scratch, &voids->half));
    TRY(parallel_for(job, (size_t)voids->half.height, 32, halve_rows, voids));
    TRY(fill_holes(&voids->half, SWEEPS, job, scratch));
    return parallel_for(job, height, 64, fill_rows, voids);
}

mt_status mt_fill_voids(void *values, mt_value_type type, int32_t width, int32_t height,
                        float no_data, mt_job *job, int64_t *count) {
    if (mini(width, height) < 1 || maxi(width, height) > MT_MAX_MAP_SIDE || type == MT_FLOAT16)
        return MT_BAD_ARGUMENT;
    Voids voids = {
        .values = values, .type = type, .width = width, .height = height, .no_data = no_data};
    Arena scratch = {0};
    mt_status status = fill_voids(&voids, job, &scratch);
    arena_free(&scratch);
    *count = voids.count;
    return status;
}
