#define _DEFAULT_SOURCE
#include "base/support.h"
#include <math.h>

#ifdef __GLIBC__
#include <sys/mman.h>
#endif

void *with_huge_pages(void *block, size_t bytes) {
#ifdef __GLIBC__
    enum { PAGE = 4096, LARGE = 4 << 20 };
    size_t before = (uintptr_t)block % PAGE;
    if (block && bytes >= LARGE)
        madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
#else
    (void)bytes;
#endif
    return block;
}

enum { BLOCK_HEADER = 16 };

void *arena_allocate(Arena *arena, size_t count, size_t size, bool zeroed) {
    char *block = NULL;
    size_t bytes = BLOCK_HEADER + count * size;
    if (count <= (SIZE_MAX / 2) / size)
        block = with_huge_pages(zeroed ? calloc(1, bytes) : malloc(bytes), bytes);
    if (!block) {
        __atomic_store_n(&arena->failed, true, __ATOMIC_RELAXED);
        return NULL;
    }
    void *before = __atomic_exchange_n(&arena->last, block, __ATOMIC_RELAXED);
    memcpy(block, &before, sizeof before);
    return block + BLOCK_HEADER;
}

void arena_free(Arena *arena) {
    while (arena->last) {
        void *block = arena->last;
        memcpy(&arena->last, block, sizeof arena->last);
        free(block);
    }
}

mt_status list_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    size_t grown = needed > 2 * *capacity ? needed : 2 * *capacity;
    void *block;
    memcpy(&block, items, sizeof block);
    block = with_huge_pages(realloc(block, grown * size), grown * size);
    if (!block)
        return MT_NO_MEMORY;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return MT_OK;
}

bool all_finite(const float *values, size_t count) {
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= fabsf(values[i]) < INFINITY;
    return finite;
}

mt_status check_triangles(const float *positions, int32_t vertex_count, const int32_t *triangles,
                          int32_t triangle_count) {
    if (triangle_count < 0 || triangle_count > MT_MAX_TRIANGLES || vertex_count < 0)
        return MT_BAD_ARGUMENT;
    for (size_t i = 0; i < 3 * (size_t)triangle_count; i++)
        if ((uint32_t)triangles[i] >= (uint32_t)vertex_count)
            return MT_BAD_INDEX;
    return all_finite(positions, 3 * (size_t)vertex_count) ? MT_OK : MT_NOT_FINITE;
}

void sets_reset(int32_t *parent, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        parent[i] = i;
}

void sets_flatten(int32_t *parent, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        parent[i] = parent[parent[i]];
}
