/* Which triangle each texel of a map belongs to, and what fills the texels that have none. */
#include "base/parallel.h"
#include "base/vec.h"

static const float FARTHEST_UV = 30000;
/* A triangle that spans more repeats than this has covered its texels by then. */
enum { MOST_REPEATS = 64 };

typedef struct {
    int32_t size, *owners;
    int16_t *tiles;
    size_t free; /* texels without an owner */
} Raster;

static int32_t repeat_of(int32_t texel, int32_t size) {
    return (texel < 0 ? texel - size + 1 : texel) / size;
}

static void claim_span(Raster *raster, int32_t triangle, int32_t y, int32_t first, int32_t last) {
    int32_t size = raster->size;
    int32_t tile_u = repeat_of(first, size);
    int32_t tile_v = repeat_of(y, size);
    size_t row = (size_t)(y - tile_v * size) * (size_t)size;
    for (int32_t left = mini(last - first + 1, size), x = first - tile_u * size; left > 0;
         left--, x++) {
        if (x == size) {
            x = 0;
            tile_u++;
        }
        size_t texel = row + (size_t)x;
        if (raster->owners[texel] < 0) {
            raster->owners[texel] = triangle;
            raster->tiles[2 * texel] = (int16_t)tile_u;
            raster->tiles[2 * texel + 1] = (int16_t)tile_v;
            raster->free--;
        }
    }
}

static void claim_triangle(Raster *raster, int32_t triangle, const float *uvs) {
    /* Neighbours round their shared edge differently, and must leave no texel between them. */
    const double SLACK = 1e-3;
    double x[3], y[3];
    for (int k = 0; k < 3; k++) {
        if (!(fabsf(uvs[2 * k]) < FARTHEST_UV && fabsf(uvs[2 * k + 1]) < FARTHEST_UV))
            return;
        x[k] = (double)uvs[2 * k] * raster->size - 0.5;
        y[k] = (double)uvs[2 * k + 1] * raster->size - 0.5;
    }
    if ((x[1] - x[0]) * (y[2] - y[0]) == (x[2] - x[0]) * (y[1] - y[0]))
        return;
    int32_t bottom = (int32_t)ceil(fmin(y[0], fmin(y[1], y[2])) - SLACK);
    int32_t top = (int32_t)floor(fmax(y[0], fmax(y[1], y[2])) + SLACK);
    top = mini(top, bottom + MOST_REPEATS * raster->size);
    for (int32_t row = bottom; row <= top && raster->free; row++) {
        double left = INFINITY, right = -INFINITY;
        for (int k = 0, next = 1; k < 3; k++, next = (k + 1) % 3) {
            if (y[k] == y[next] || row < fmin(y[k], y[next]) - SLACK ||
                row > fmax(y[k], y[next]) + SLACK)
                continue;
            double share = fmin(fmax((row - y[k]) / (y[next] - y[k]), 0), 1);
            left = fmin(left, x[k] + share * (x[next] - x[k]));
            right = fmax(right, x[k] + share * (x[next] - x[k]));
        }
        if (left <= right)
            claim_span(raster, triangle, row, (int32_t)ceil(left - SLACK),
                       (int32_t)floor(right + SLACK));
    }
}

mt_status mt_rasterise(const float *uvs, int32_t triangle_count, int32_t size, mt_job *job,
                       int32_t *owners, int16_t *tiles) {
    TRY(size >= 1 && size <= MT_MAX_MAP_SIDE ? MT_OK : MT_BAD_ARGUMENT);
    Raster raster = {size, owners, tiles, (size_t)size * (size_t)size};
    memset(owners, -1, raster.free * sizeof *owners);
    memset(tiles, 0, 2 * raster.free * sizeof *tiles);
    for (int32_t triangle = 0; triangle < triangle_count && raster.free; triangle++) {
        TRY(check_cancel(job));
        claim_triangle(&raster, triangle, uvs + 6 * (size_t)triangle);
    }
    return MT_OK;
}

/* What a texel's alpha says while the margins grow. */
enum { EMPTY = 0, QUEUED = 1, FILLED = 255 };

/* Writes a texel's neighbours across its sides, and returns how many it has. */
static int neighbours_of(int32_t texel, int32_t size, int32_t neighbours[4]) {
    int32_t x = texel % size;
    int count = 0;
    if (x > 0)
        neighbours[count++] = texel - 1;
    if (x + 1 < size)
        neighbours[count++] = texel + 1;
    if (texel >= size)
        neighbours[count++] = texel - size;
    if (texel < size * (size - 1))
        neighbours[count++] = texel + size;
    return count;
}

/* Queues a texel's empty neighbours. */
static void queue_around(uint8_t (*texels)[4], int32_t size, int32_t texel, int32_t *queue,
                         size_t *end) {
    int32_t neighbours[4];
    for (int k = neighbours_of(texel, size, neighbours); k--;) {
        if (texels[neighbours[k]][3] == EMPTY) {
            texels[neighbours[k]][3] = QUEUED;
            queue[(*end)++] = neighbours[k];
        }
    }
}

/* Gives a queued texel the mean of its filled neighbours, of which it has at least one. */
static void blend_neighbours(uint8_t (*texels)[4], int32_t size, int32_t texel) {
    int32_t neighbours[4];
    int sums[3] = {0};
    int count = 0;
    for (int k = neighbours_of(texel, size, neighbours); k--;) {
        bool is_filled = texels[neighbours[k]][3] == FILLED;
        for (int channel = 0; channel < 3; channel++)
            sums[channel] += is_filled * texels[neighbours[k]][channel];
        count += is_filled;
    }
    for (int channel = 0; channel < 3; channel++)
        texels[texel][channel] = (uint8_t)((sums[channel] + (count - 1) / 2) / count);
}

mt_status mt_fill_margins(uint8_t *pixels, int32_t size) {
    TRY(size >= 1 && size <= MT_MAX_MAP_SIDE ? MT_OK : MT_BAD_ARGUMENT);
    uint8_t (*texels)[4] = (uint8_t (*)[4])pixels;
    int32_t *queue = malloc((size_t)size * (size_t)size * sizeof *queue);
    TRY(queue ? MT_OK : MT_NO_MEMORY);
    size_t end = 0;
    for (int32_t texel = 0; texel < size * size; texel++)
        if (texels[texel][3] == FILLED)
            queue_around(texels, size, texel, queue, &end);
    /* One ring at a time, so that each island reaches equally far into a gap. */
    for (size_t begin = 0, ring_end; (ring_end = end) > begin; begin = ring_end) {
        for (size_t i = begin; i < ring_end; i++)
            blend_neighbours(texels, size, queue[i]);
        for (size_t i = begin; i < ring_end; i++) {
            texels[queue[i]][3] = FILLED;
            queue_around(texels, size, queue[i], queue, &end);
        }
    }
    free(queue);
    return MT_OK;
}
