/* Memory, error propagation, hashing and disjoint sets. */
#pragma once

#include "microtess.h"
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        mt_status status_ = (call);                                                                \
        if (status_ != MT_OK)                                                                      \
            return status_;                                                                        \
    } while (0)

/* Hints that a large new block of ours should get huge pages, and returns it. That saves a page
 * fault every 4 KiB on Linux. It leaves the allocator as it is, and does nothing elsewhere. */
void *with_huge_pages(void *block, size_t bytes);

/* Blocks that are freed together. Allocate several, then test `failed` once. Threads may allocate
 * at the same time. */
typedef struct {
    void *last;
    bool failed;
} Arena;

/* Returns a block, or returns null and sets `failed`. */
void *arena_allocate(Arena *arena, size_t count, size_t size, bool zeroed);
void arena_free(Arena *arena);
#define NEW(arena, type, count) ((type *)arena_allocate(arena, (size_t)(count), sizeof(type), true))
/* NEW without the zeros, which some allocators write on the calling thread. */
#define NEW_UNSET(arena, type, count)                                                              \
    ((type *)arena_allocate(arena, (size_t)(count), sizeof(type), false))
/* Returns MT_NO_MEMORY from the calling function if any allocation has failed. */
#define TRY_ARENA(arena)                                                                           \
    TRY(__atomic_load_n(&(arena)->failed, __ATOMIC_RELAXED) ? MT_NO_MEMORY : MT_OK)

/* A growing array. It starts zeroed, and its owner frees `items`. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

mt_status list_grow(void *items, size_t *capacity, size_t needed, size_t size);
/* Makes room for `extra` more items. */
#define RESERVE(list, extra)                                                                       \
    ((list).count + (size_t)(extra) <= (list).capacity                                             \
         ? MT_OK                                                                                   \
         : list_grow(&(list).items, &(list).capacity, (list).count + (size_t)(extra),              \
                     sizeof *(list).items))
/* The next item, to assign to. RESERVE must have made room for it. */
#define PUSH(list) ((list).items[(list).count++])

/* Mixes one value into a hash. This serves tables and digests; it is not cryptographic. */
static inline uint64_t hash_step(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 32;
}
static inline uint64_t hash_words(uint64_t hash, const void *data, size_t bytes) {
    const char *cursor = data;
    for (; bytes >= 8; bytes -= 8, cursor += 8) {
        uint64_t word;
        memcpy(&word, cursor, 8);
        hash = hash_step(hash, word);
    }
    uint64_t tail = 0;
    if (bytes)
        memcpy(&tail, cursor, bytes);
    return hash_step(hash, tail);
}

bool all_finite(const float *values, size_t count);
/* Checks the counts, indices and positions of a caller's triangle mesh, which may be empty. */
mt_status check_triangles(const float *positions, int32_t vertex_count, const int32_t *triangles,
                          int32_t triangle_count);

/* Disjoint sets whose root is the lowest member. Reset them, join pairs, and then flatten them so
 * that `parent` gives each member's root. */
void sets_reset(int32_t *parent, int32_t count);
void sets_flatten(int32_t *parent, int32_t count);

static inline int32_t sets_root(int32_t *parent, int32_t i) {
    while (parent[i] != parent[parent[i]])
        i = parent[i] = parent[parent[i]];
    return parent[i];
}

static inline void sets_join(int32_t *parent, int32_t a, int32_t b) {
    a = sets_root(parent, a);
    b = sets_root(parent, b);
    if (a < b)
        parent[b] = a;
    else if (b < a)
        parent[a] = b;
}
