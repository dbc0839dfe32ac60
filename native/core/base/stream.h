/* Writes that bypass the cache. An ordinary one first reads its line from memory, which doubles the
 * traffic of a result that is far larger than the cache. */
#pragma once

#include <stddef.h>
#include <stdint.h>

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

/* Makes this thread's streamed writes visible. Call it before another thread may read them. */
static inline void finish_streaming(void) {
#if __has_builtin(__builtin_nontemporal_store)
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
