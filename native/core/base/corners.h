/* A value at each corner of a patch, as one vector. A triangle's fourth repeats its third. */
#pragma once

#include "base/vec.h"
#include <stdint.h>
#include <string.h>

typedef float Corners __attribute__((vector_size(16)));
typedef int32_t CornerMask __attribute__((vector_size(16)));

typedef struct {
    Corners x, y, z;
} Corners3;

/* Reads one of each `width` floats, from the rows that `rows` names. */
static inline Corners corners_at(const float *array, size_t width, const int32_t rows[4]) {
    return (Corners){array[width * (size_t)rows[0]], array[width * (size_t)rows[1]],
                     array[width * (size_t)rows[2]], array[width * (size_t)rows[3]]};
}

static inline Corners3 corners3_at(const void *array, const int32_t rows[4]) {
    const float *floats = array;
    return (Corners3){corners_at(floats, 3, rows), corners_at(floats + 1, 3, rows),
                      corners_at(floats + 2, 3, rows)};
}

/* Reads the vector of each member's group, such as a corner's fan. */
static inline Corners3 corners3_of_groups(const Vec3 *vectors, const int32_t *groups,
                                          const int32_t members[4]) {
    return corners3_at(vectors, (int32_t[]){groups[members[0]], groups[members[1]],
                                            groups[members[2]], groups[members[3]]});
}

static inline Corners3 corners_splat(Vec3 a) {
    return (Corners3){{a.x, a.x, a.x, a.x}, {a.y, a.y, a.y, a.y}, {a.z, a.z, a.z, a.z}};
}

static inline Corners corners_dot(Corners3 a, Corners3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline Corners corners_where(CornerMask mask, Corners yes, Corners no) {
    return (Corners)((mask & (CornerMask)yes) | (~mask & (CornerMask)no));
}

static inline Vec3 at_corner(Corners3 a, int k) {
    return (Vec3){a.x[k], a.y[k], a.z[k]};
}

static inline Corners corners_root(Corners a) {
    for (int k = 0; k < 4; k++)
        a[k] = __builtin_sqrtf(a[k]);
    return a;
}

/* `bilinear` of vec.h, with the same bits. */
static inline Bilinear corners_bilinear(Corners c, int sides) {
    Corners steps = __builtin_shufflevector(c, c, 0, 1, 3, 2) -
                    (Corners)((CornerMask)__builtin_shufflevector(c, c, 0, 0, 0, 3) &
                              (CornerMask){0, -1, -1, -1});
    steps -= (Corners)((CornerMask)__builtin_shufflevector(steps, steps, 1, 1, 1, 1) &
                       (sides == 4 ? (CornerMask){0, 0, 0, -1} : (CornerMask){0}));
    Bilinear polynomial;
    memcpy(&polynomial, &steps, sizeof polynomial);
    return polynomial;
}

static inline Bilinear3 corners_bilinear3(Corners3 c, int sides) {
    return (Bilinear3){corners_bilinear(c.x, sides), corners_bilinear(c.y, sides),
                       corners_bilinear(c.z, sides)};
}
