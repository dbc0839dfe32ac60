/* Writes that bypass the cache. An ordinary one first reads its line from memory, which doubles the
 * traffic of a result that is far larger than the cache. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { CACHE_LINE = 64, WORTH_STREAMING = 16 * CACHE_LINE };

typedef int32_t FourWords __attribute__((vector_size(16), may_alias));
typedef int32_t UnalignedWords __attribute__((vector_size(16), may_alias, aligned(4)));
typedef uint64_t TwoPairs __attribute__((vector_size(16)));
typedef uint64_t WordPair __attribute__((may_alias, aligned(1)));

static inline void stream(void *target, FourWords words) {
#if __has_builtin(__builtin_nontemporal_store)
    __builtin_nontemporal_store(words, (FourWords *)target);
#else
    *(FourWords *)target = words;
#endif
}

/* The items that fill whole cache lines, if there are enough of them. */
typedef struct {
    size_t begin, end;
} WholeLines;

static inline WholeLines whole_lines(const void *target, size_t count, size_t size) {
    if (count * size < WORTH_STREAMING || (uintptr_t)target % size)
        return (WholeLines){0, 0};
    size_t begin = -(uintptr_t)target % CACHE_LINE / size;
    return (WholeLines){begin, count - (count - begin) % (CACHE_LINE / size)};
}

/* Sets each target to its source plus `shift`. */
static inline void stream_sums(int32_t *restrict target, const int32_t *restrict source,
                               int32_t count, int32_t shift) {
    WholeLines lines = whole_lines(target, (size_t)count, sizeof *target);
    size_t i = 0;
    for (; i < lines.begin; i++)
        target[i] = source[i] + shift;
    for (; i < lines.end; i += 4)
        stream(target + i, *(const UnalignedWords *)(source + i) + shift);
    for (; i < (size_t)count; i++)
        target[i] = source[i] + shift;
}

/* Sets target i to the source that indices[i] names, for items of 8 bytes such as UVs. */
static inline void stream_pairs(void *restrict target, const void *restrict source,
                                const int32_t *indices, size_t count) {
    WordPair *to = target;
    const WordPair *from = source;
    WholeLines lines = whole_lines(target, count, sizeof *to);
    size_t i = 0;
    for (; i < lines.begin; i++)
        to[i] = from[indices[i]];
    for (; i < lines.end; i += 2)
        stream(to + i, (FourWords)(TwoPairs){from[indices[i]], from[indices[i + 1]]});
    for (; i < count; i++)
        to[i] = from[indices[i]];
}

/* Writes three arrays of components as rows of xyz. */
static inline void stream_rows(float *restrict target, float *const components[3], size_t first,
                               size_t count) {
    enum { ROWS_PER_LINES = CACHE_LINE / 4 };
    const float *x = components[0] + first;
    const float *y = components[1] + first;
    const float *z = components[2] + first;
    /* Three lines hold 16 rows. A row is 3 floats, and 3 times 11 is 1 more than twice 16. */
    WholeLines lines = {count, count};
    if (12 * count >= 2 * WORTH_STREAMING && (uintptr_t)target % 4 == 0) {
        lines.begin = -(uintptr_t)target / 4 * 11 % ROWS_PER_LINES;
        lines.end = count - (count - lines.begin) % ROWS_PER_LINES;
    }
    for (size_t i = lines.begin; i < lines.end; i += 4) {
        FourWords a, b, c;
        memcpy(&a, x + i, sizeof a);
        memcpy(&b, y + i, sizeof b);
        memcpy(&c, z + i, sizeof c);
        FourWords low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
        FourWords high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
        FourWords middle = __builtin_shufflevector(b, c, 1, 5, 1, 5);
        stream(target + 3 * i, __builtin_shufflevector(low, c, 0, 1, 4, 2));
        stream(target + 3 * i + 4, __builtin_shufflevector(middle, high, 0, 1, 4, 5));
        stream(target + 3 * i + 8, __builtin_shufflevector(high, c, 6, 2, 3, 7));
    }
    for (int part = 0; part < 2; part++) {
        for (size_t i = part ? lines.end : 0; i < (part ? count : lines.begin); i++) {
            target[3 * i] = x[i];
            target[3 * i + 1] = y[i];
            target[3 * i + 2] = z[i];
        }
    }
}

/* Makes this thread's streamed writes visible. Call it before another thread may read them. */
static inline void finish_streaming(void) {
#if __has_builtin(__builtin_nontemporal_store)
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
