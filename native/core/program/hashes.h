/* The hashes that Cycles' textures are built on, for LANES keys at once: Jenkins' lookup3 (2006),
 * and the PCG hashes of Jarzynski and Olano, Hash Functions for GPU Rendering, 2020. */
#pragma once

#include "program/functions.h"

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

INLINE Words rotated(Words x, int bits) {
    return x << bits | x >> (32 - bits);
}

/* lookup3 of 1 to 4 words. */
INLINE Words hash_keys(const Words *keys, int count) {
    static const int MIXING[6] = {4, 6, 8, 16, 19, 4};
    static const int FINISHING[7] = {14, 11, 25, 16, 4, 14, 24};
    Words state[3];
#pragma GCC unroll 3
    for (int k = 0; k < 3; k++)
        state[k] = (k < count ? keys[k] : (Words){0}) + (0xDEADBEEFu + 4 * (uint32_t)count + 13);
    if (count == 4) {
#pragma GCC unroll 6
        for (int step = 0; step < 6; step++) {
            Words last = state[(step + 2) % 3];
            state[step % 3] = (state[step % 3] - last) ^ rotated(last, MIXING[step]);
            state[(step + 2) % 3] += state[(step + 1) % 3];
        }
        state[0] += keys[3];
    }
#pragma GCC unroll 7
    for (int step = 0; step < 7; step++) {
        Words last = state[(step + 1) % 3];
        state[(step + 2) % 3] = (state[(step + 2) % 3] ^ last) - rotated(last, FINISHING[step]);
    }
    return state[2];
}

/* A hash as a number from 0 to 1. */
INLINE Floats hash_share(Words hash) {
    return to_floats((Ints)(hash >> 1)) * 0x1p-31f;
}

/* A number from 0 to 1, from the bits of the first `count` of these. */
static Floats random_value(int count, Floats x, Floats y, Floats z, Floats w) {
    Words keys[4] = {(Words)x, (Words)y, (Words)z, (Words)w};
    return hash_share(count == 1   ? hash_keys(keys, 1)
                      : count == 2 ? hash_keys(keys, 2)
                      : count == 3 ? hash_keys(keys, 3)
                                   : hash_keys(keys, 4));
}

/* One channel of a point's random colour. */
static Floats random_channel(const Floats p[4], int dimensions, int channel) {
    if (channel == 0)
        return random_value(dimensions, p[0], p[1], p[2], p[3]);
    if (dimensions == 4)
        return channel == 1 ? random_value(4, p[2], p[0], p[3], p[1])
                            : random_value(4, p[3], p[2], p[1], p[0]);
    Floats keys[4] = {p[0], p[1], p[2], p[3]};
    keys[dimensions] = splat((float)channel);
    return random_value(dimensions + 1, keys[0], keys[1], keys[2], keys[3]);
}

/* Writes 2 to 4 numbers from 0 to 1, from as many whole numbers. */
static void random_by_pcg(const Floats *whole, int count, Floats *values) {
    enum { MULTIPLIER = 1664525, INCREMENT = 1013904223 };
    Words v[4] = {0};
    for (int k = 0; k < count; k++)
        v[k] = (Words)whole_to_ints(whole[k]) * (uint32_t)MULTIPLIER + (uint32_t)INCREMENT;
    for (int round = 0; round < 2; round++) {
        /* Cycles' words are signed, so the shift copies their top bit. */
        for (int k = 0; round && k < count; k++)
            v[k] ^= (Words)((Ints)v[k] >> 16);
        for (int k = 0; k < count; k++) {
            static const int PARTNERS[4] = {1, 2, 0, 1};
            v[k] += count == 2 ? v[1 - k] * (uint32_t)MULTIPLIER
                               : v[PARTNERS[k]] * v[(k + count - 1) % count];
        }
    }
    for (int k = 0; k < count; k++)
        values[k] = to_floats((Ints)v[k] & INT32_MAX) * 0x1p-31f;
}

/* A word from its upper and lower 16 bits, which are given as whole numbers. */
INLINE Words joined_word(Floats upper, Floats lower) {
    return ((Words)whole_to_ints(upper) << 16) + ((Words)whole_to_ints(lower) & 0xFFFFu);
}

/* The tint of a brick, from 0 to 1. */
INLINE Floats brick_hash(Words brick) {
    Words n = (brick + 1013u) & 0x7FFFFFFFu;
    n ^= n >> 13;
    return hash_share((n * (n * n * 60493u + 19990303u) + 1376312589u) << 1);
}
