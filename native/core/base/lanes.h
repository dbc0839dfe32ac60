/* Vectors of LANES floats, in the compiler's portable form. Define LANES as 1, 4 or 8 before
 * including this. Only exactly rounded operations are used, so every width gives the same bits. */
#pragma once

#include "base/vec.h"
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

#if LANES == 1
/* One lane is a plain float, so that scalar code can call the same functions. */
typedef float Floats;
typedef int32_t Ints;

INLINE Floats choose(Ints mask, Floats yes, Floats no) {
    return mask ? yes : no;
}
INLINE bool any(Ints mask) {
    return mask;
}
INLINE Floats to_floats(Ints i) {
    return (float)i;
}
INLINE Ints floor_to_ints(Floats x) {
    return (Ints)floorf(x);
}
INLINE Floats root(Floats x) {
    return sqrtf(x);
}
#else
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

/* `yes` in the lanes where a comparison's mask is set, and `no` in the others. */
INLINE Floats choose(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}
INLINE bool any(Ints mask) {
    uint64_t words[LANES / 2];
    uint64_t all = 0;
    memcpy(words, &mask, sizeof mask);
    for (int i = 0; i < LANES / 2; i++)
        all |= words[i];
    return all != 0;
}
INLINE Floats to_floats(Ints i) {
    return __builtin_convertvector(i, Floats);
}
INLINE Ints floor_to_ints(Floats x) {
    Ints truncated = __builtin_convertvector(x, Ints);
    return truncated + (to_floats(truncated) > x);
}
INLINE Floats root(Floats x) {
    EACH_LANE x[lane] = __builtin_sqrtf(x[lane]);
    return x;
}

/* Loads each indexed float and the one after it, with one load for both. */
INLINE void gather_pairs(const float *texels, Ints indices, Floats *first, Floats *second) {
    typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));
    Pairs halves[2] = {{0}, {0}};
    /* This order makes the shuffles below stay within 128 bits. */
    EACH_LANE {
        uint64_t pair;
        memcpy(&pair, texels + indices[lane], sizeof pair);
        halves[lane / 2 % 2][lane / 4 * 2 + lane % 2] = pair;
    }
    Floats a = (Floats)halves[0];
    Floats b = (Floats)halves[1];
#if LANES == 8
    *first = __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
    *second = __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
#else
    *first = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    *second = __builtin_shufflevector(a, b, 1, 3, 5, 7);
#endif
}
#endif

typedef struct {
    Floats x, y, z;
} Floats3;

INLINE Floats splat(float x) {
    return x - (Floats){0};
}
INLINE Floats load(const float *source) {
    Floats x;
    memcpy(&x, source, sizeof x);
    return x;
}
INLINE void store(float *target, Floats x) {
    memcpy(target, &x, sizeof x);
}
INLINE Floats at_least(Floats x, float low) {
    return choose(x > low, x, splat(low));
}
INLINE Floats at_most(Floats x, float high) {
    return choose(x < high, x, splat(high));
}
INLINE Floats lesser(Floats a, Floats b) {
    return choose(a < b, a, b);
}
INLINE Floats greater(Floats a, Floats b) {
    return choose(a > b, a, b);
}
/* Limits each lane to a range. A NaN gives the low end. */
INLINE Floats clamp(Floats x, float low, float high) {
    return at_most(at_least(x, low), high);
}
INLINE Floats mix(Floats a, Floats b, Floats t) {
    return a + t * (b - a);
}

INLINE Floats3 splat3(Vec3 a) {
    return (Floats3){splat(a.x), splat(a.y), splat(a.z)};
}
#if LANES == 1
INLINE Vec3 as_vec3(Floats3 a) {
    return (Vec3){a.x, a.y, a.z};
}
#endif
INLINE Floats3 mul3(Floats3 a, Vec3 b) {
    return (Floats3){a.x * b.x, a.y * b.y, a.z * b.z};
}
INLINE Floats3 add3(Floats3 a, Floats3 b) {
    return (Floats3){a.x + b.x, a.y + b.y, a.z + b.z};
}
INLINE Floats3 sub3(Floats3 a, Floats3 b) {
    return (Floats3){a.x - b.x, a.y - b.y, a.z - b.z};
}
INLINE Floats3 mix3(Floats3 a, Floats3 b, Floats t) {
    return (Floats3){mix(a.x, b.x, t), mix(a.y, b.y, t), mix(a.z, b.z, t)};
}
INLINE Floats3 scale3(Floats3 a, Floats s) {
    return (Floats3){a.x * s, a.y * s, a.z * s};
}
INLINE Floats3 times(Vec3 a, Floats s) {
    return (Floats3){a.x * s, a.y * s, a.z * s};
}
INLINE Floats dot3(Floats3 a, Floats3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
INLINE Floats3 cross3(Floats3 a, Floats3 b) {
    return (Floats3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
INLINE Floats length3(Floats3 a) {
    return root(dot3(a, a));
}
/* `normalize` for each lane, which gives zero for a vector without length. */
INLINE Floats3 unit_or_zero(Floats3 a) {
    Floats size = length3(a);
    return scale3(a, choose(size > 1e-20f, 1 / size, splat(0)));
}
INLINE Floats3 normalize3(Floats3 a) {
    return scale3(a, 1 / root(at_least(dot3(a, a), 1e-37f)));
}
INLINE Floats3 load_components(float *const sources[3], size_t i) {
    return (Floats3){load(sources[0] + i), load(sources[1] + i), load(sources[2] + i)};
}
INLINE void store_components(float *const targets[3], size_t i, Floats3 a) {
    store(targets[0] + i, a.x);
    store(targets[1] + i, a.y);
    store(targets[2] + i, a.z);
}

#if LANES > 1
/* Reads one of each `width` floats, from the row that each lane names. */
INLINE Floats load_rows(const float *array, size_t width, const int32_t rows[LANES]) {
    Floats values = {0};
    EACH_LANE values[lane] = array[width * (size_t)rows[lane]];
    return values;
}
INLINE Floats3 load_rows3(const void *array, const int32_t rows[LANES]) {
    const float *floats = array;
    return (Floats3){load_rows(floats, 3, rows), load_rows(floats + 1, 3, rows),
                     load_rows(floats + 2, 3, rows)};
}
#endif

/* bilinear_at for each lane. */
INLINE Floats blend(Bilinear b, Floats u, Floats v) {
    return b.origin + u * b.du + v * (b.dv + u * b.duv);
}
INLINE Floats3 blend3(const Bilinear3 *b, Floats u, Floats v) {
    return (Floats3){blend(b->x, u, v), blend(b->y, u, v), blend(b->z, u, v)};
}
