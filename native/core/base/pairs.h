/* Numbers the distinct pairs among many, in the order in which they first appear. */
#pragma once

#include "base/support.h"

typedef struct {
    int32_t low, high; /* a negative `low` is left out, and numbered -1 */
} Pair;

static inline Pair unordered_pair(int32_t a, int32_t b) {
    return a < b ? (Pair){a, b} : (Pair){b, a};
}

/* Writes each pair's number, and how many distinct pairs there are. Members must be below `limit`.
 * The time is linear, whatever the valence. */
mt_status number_pairs(const Pair *pairs, int32_t count, int32_t limit, int32_t *numbers,
                       int32_t *distinct);
