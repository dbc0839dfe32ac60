/* Averages and rounds the samples of a .mtess file, rebuilds them from their differences to their
 * parents, and finds the palette entries of their keys. */
#include "lattice/lattice.h"

enum { STRETCH = 2048 };

/* The parents of a few samples at a time, since a table of all would be larger than the values. */
typedef struct {
    const mt_lattice *lattice;
    int32_t first, count, end;
    int32_t pairs[STRETCH][2];
} Parents;

static bool next_parents(Parents *parents) {
    parents->first += parents->count;
    parents->count = mini(parents->end - parents->first, STRETCH);
    mt_lattice_parents(parents->lattice, parents->first, parents->first + parents->count,
                       *parents->pairs);
    return parents->count > 0;
}

static Parents parents_in_level(const mt_lattice *lattice, int32_t level) {
    return (Parents){lattice, lattice->tiers[level].start, .end = lattice->tiers[level + 1].start};
}

mt_status mt_samples_average(const mt_lattice *lattice, int32_t level, const float *areas,
                             int32_t width, float *values) {
    TRY(level > 0 && level <= MT_MAX_LEVEL && width > 0 ? MT_OK : MT_BAD_ARGUMENT);
    size_t size = (size_t)width, first = (size_t)lattice->tiers[level - 1].start;
    size_t end = (size_t)lattice->tiers[level].start;
    /* For each parent, its children's weighted differences from it, and the area that they cover.
     */
    Arena scratch = {0};
    float *sums = NEW(&scratch, float, (end - first) * (size + 1));
    TRY_ARENA(&scratch);
    for (Parents parents = parents_in_level(lattice, level); next_parents(&parents);) {
        for (int32_t i = 0; i < 2 * parents.count; i++) {
            size_t child = (size_t)(parents.first + i / 2);
            size_t parent = (size_t)parents.pairs[i / 2][i % 2];
            float half = areas[child] / 2, *sum = sums + (parent - first) * (size + 1);
            for (size_t k = 0; k < size; k++)
                sum[k] += half * (values[child * size + k] - values[parent * size + k]);
            sum[size] += half;
        }
    }
    for (size_t parent = first; parent < end; parent++) {
        const float *sum = sums + (parent - first) * (size + 1);
        float total = maxf(maxf(sum[size], areas[parent]), 1e-30f);
        for (size_t k = 0; k < size; k++)
            values[parent * size + k] += sum[k] / total;
    }
    arena_free(&scratch);
    return MT_OK;
}

static mt_status round_samples(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const mt_round_desc *desc = context;
    const mt_lattice *lattice = desc->lattice;
    int32_t unit = desc->unit;
    float threshold = desc->threshold;
    size_t width = (size_t)desc->width;
    Parents parents = {lattice, desc->begin + (int32_t)begin, .end = desc->begin + (int32_t)end};
    while (next_parents(&parents)) {
        for (size_t part = 0; part < width; part++) {
            const float *wanted =
                desc->wanted + width * (size_t)(parents.first - desc->begin) + part;
            int32_t *values = desc->values + part * (size_t)sample_count(lattice);
            for (int32_t k = 0, i = parents.first; k < parents.count; k++, i++) {
                int32_t a = parents.pairs[k][0], b = parents.pairs[k][1];
                double own = wanted[(size_t)k * width] * desc->scale;
                TRY(fabs(own) < 1 << 28 ? MT_OK : MT_OVER_BUDGET);
                int64_t mean = a == i ? 0 : ((int64_t)values[a] + values[b]) >> 1;
                double steps = a == b && a != i && unit > 1 ? 0 : (own - (double)mean) / unit;
                int64_t whole = (int64_t)(steps + copysign(a == i ? 0.5 : 1 - threshold, steps));
                values[i] = (int32_t)(mean + whole * unit);
            }
        }
    }
    return MT_OK;
}

mt_status mt_samples_round(const mt_round_desc *desc, mt_job *job) {
    if (desc->unit < 1 || desc->width < 1 || !(desc->threshold >= 0.5f && desc->threshold <= 1))
        return MT_BAD_ARGUMENT;
    if (desc->begin < 0 || desc->begin >= desc->end || desc->end > sample_count(desc->lattice) ||
        run_from(desc->lattice, desc->begin).level != run_from(desc->lattice, desc->end - 1).level)
        return MT_BAD_INDEX;
    mt_round_desc copy = *desc;
    return parallel_for(job, (size_t)(desc->end - desc->begin), 32768, round_samples, &copy);
}

mt_status mt_samples_restore(const mt_lattice *lattice, int32_t level, const int32_t *residuals,
                             int32_t residual_count, int32_t unit, int32_t width, int32_t *values) {
    TRY(level > 0 && level <= MT_MAX_LEVEL && width > 0 ? MT_OK : MT_BAD_ARGUMENT);
    int32_t used = 0;
    for (Parents parents = parents_in_level(lattice, level); next_parents(&parents);) {
        for (int32_t part = 0, before = used; part < width; part++) {
            const int32_t *own = residuals + (size_t)part * (size_t)residual_count;
            int32_t *plane = values + (size_t)part * (size_t)sample_count(lattice);
            used = before;
            for (int32_t k = 0; k < parents.count; k++) {
                int32_t a = parents.pairs[k][0], b = parents.pairs[k][1];
                bool coded = unit <= 1 || a != b;
                if (used + coded > residual_count)
                    return MT_BAD_INDEX;
                int64_t residual = coded ? (int64_t)own[used++] * unit : 0;
                plane[parents.first + k] =
                    (int32_t)(uint32_t)((((int64_t)plane[a] + plane[b]) >> 1) + residual);
            }
        }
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
