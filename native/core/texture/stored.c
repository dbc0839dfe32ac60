#include "texture/stored.h"
#include "base/parallel.h"

enum { DIGEST_RUN = 1 << 18 };

/* It is inlined for each type, so that the loop has no branch and is vectorised. */
static inline __attribute__((always_inline)) void read_as(const void *values, mt_value_type type,
                                                          float unit, size_t first, size_t count,
                                                          float *restrict target) {
    for (size_t i = 0; i < count; i++)
        target[i] = stored_at(values, type, first + i) / unit;
}

void read_stored(const void *values, mt_value_type type, float unit, size_t first, size_t count,
                 float *target) {
    if (type == MT_UINT8)
        read_as(values, MT_UINT8, unit, first, count, target);
    else if (type == MT_UINT16)
        read_as(values, MT_UINT16, unit, first, count, target);
    else if (type == MT_INT16)
        read_as(values, MT_INT16, unit, first, count, target);
    else if (type == MT_FLOAT16)
        read_as(values, MT_FLOAT16, unit, first, count, target);
    else if (unit != 1)
        read_as(values, MT_FLOAT32, unit, first, count, target);
    else
        memcpy(target, (const float *)values + first, count * sizeof *target);
}

typedef struct {
    const char *bytes;
    uint64_t sum;
} Digest;

static mt_status digest_run(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Digest *digest = context;
    uint64_t part = hash_words(begin, digest->bytes + begin, end - begin);
    __atomic_fetch_add(&digest->sum, part, __ATOMIC_RELAXED);
    return MT_OK;
}

mt_status mt_digest(const void *bytes, size_t count, mt_job *job, uint64_t *result) {
    Digest digest = {bytes, 0};
    TRY(parallel_for(job, count, DIGEST_RUN, digest_run, &digest));
    *result = digest.sum;
    return MT_OK;
}
