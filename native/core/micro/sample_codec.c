/* Rounds the samples of a .mtess file, rebuilds them from their differences to their parents, and
 * finds the palette entries of their keys. */
#include "base/support.h"
#include <math.h>

mt_status mt_samples_round(const int32_t *parents, int32_t count, const float *wanted,
                           int32_t stride, double scale, int32_t unit, float threshold,
                           int32_t *values) {
    TRY(unit > 0 && stride > 0 && threshold >= 0.5f && threshold <= 1 ? MT_OK : MT_BAD_ARGUMENT);
    for (int32_t i = 0; i < count; i++) {
        int32_t a = parents[2 * (size_t)i];
        int32_t b = parents[2 * (size_t)i + 1];
        double own = wanted[(size_t)i * (size_t)stride] * scale;
        TRY(fabs(own) < 1 << 28 ? MT_OK : MT_OVER_BUDGET);
        TRY(a == i || ((uint32_t)a < (uint32_t)i && (uint32_t)b < (uint32_t)i) ? MT_OK
                                                                               : MT_BAD_INDEX);
        int64_t mean = a == i ? 0 : ((int64_t)values[a] + values[b]) >> 1;
        double steps = a == b && a != i && unit > 1 ? 0 : (own - (double)mean) / unit;
        int64_t whole = (int64_t)(steps + copysign(a == i ? 0.5 : 1 - threshold, steps));
        values[i] = (int32_t)(mean + whole * unit);
    }
    return MT_OK;
}

mt_status mt_samples_restore(const int32_t *parents, int32_t begin, int32_t end,
                             const int32_t *residuals, int32_t residual_count, int32_t unit,
                             int32_t skip_copies, int32_t *values) {
    int32_t used = 0;
    for (int32_t i = begin; i < end; i++) {
        int32_t a = parents[2 * (size_t)i];
        int32_t b = parents[2 * (size_t)i + 1];
        bool coded = !skip_copies || a != b;
        if ((uint32_t)a >= (uint32_t)begin || (uint32_t)b >= (uint32_t)begin ||
            used + coded > residual_count)
            return MT_BAD_INDEX;
        int64_t residual = coded ? (int64_t)residuals[used++] * unit : 0;
        values[i] = (int32_t)(uint32_t)((((int64_t)values[a] + values[b]) >> 1) + residual);
    }
    return used == residual_count ? MT_OK : MT_BAD_INDEX;
}

/* Planes of `count` values, one for each part of the key. */
typedef struct {
    const int32_t *planes;
    size_t count;
} Keys;

/* The bucket that holds this key's entry, or the free one where it would go. It gives up and
 * returns null after many collisions. */
static int32_t *find_bucket(int32_t *buckets, size_t mask, Keys entries, Keys keys, size_t index,
                            size_t width) {
    uint64_t hash = 0;
    for (size_t k = 0; k < width; k++)
        hash = hash_step(hash, (uint32_t)keys.planes[k * keys.count + index]);
    for (size_t tries = 0; tries < 1024; tries++, hash++) {
        int32_t *bucket = &buckets[hash & mask];
        size_t k = 0;
        while (*bucket && k < width &&
               entries.planes[k * entries.count + (size_t)*bucket - 1] ==
                   keys.planes[k * keys.count + index])
            k++;
        if (!*bucket || k == width)
            return bucket;
    }
    return NULL;
}

mt_status mt_keys_find(const int32_t *entry_keys, int32_t entry_count, const int32_t *keys,
                       int32_t count, int32_t width, int32_t *entries) {
    TRY((entry_count | count | width) < 0 ? MT_BAD_ARGUMENT : MT_OK);
    Keys known = {entry_keys, (size_t)entry_count};
    Keys wanted = {keys, (size_t)count};
    size_t mask = 15;
    while (mask < 4 * known.count)
        mask = 2 * mask + 1;
    int32_t *buckets = calloc(mask + 1, sizeof *buckets);
    TRY(buckets ? MT_OK : MT_NO_MEMORY);
    bool sound = true;
    for (int32_t i = 0; sound && i < entry_count; i++) {
        int32_t *bucket = find_bucket(buckets, mask, known, known, (size_t)i, (size_t)width);
        if ((sound = bucket && !*bucket))
            *bucket = i + 1;
    }
    for (int32_t i = 0; sound && i < count; i++) {
        const int32_t *bucket = find_bucket(buckets, mask, known, wanted, (size_t)i, (size_t)width);
        if ((sound = bucket && *bucket))
            entries[i] = *bucket - 1;
    }
    free(buckets);
    return sound ? MT_OK : MT_BAD_INDEX;
}
