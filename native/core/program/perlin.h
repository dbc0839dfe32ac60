/* One octave of gradient noise (Perlin, Improving Noise, 2002), with Cycles' gradients and scales.
 */
#pragma once

#include "program/hashes.h"
#include "program/operands.h"

/* `x`, negated where that bit of the hash is set. */
INLINE Floats flipped(Floats x, Words hash, int bit) {
    return (Floats)((Words)x ^ (hash >> bit << 31));
}

/* The slope that a hash picks for a corner of a cell, times the way `d` from that corner. */
INLINE Floats gradient_at(Words hash, const Floats d[4], int dimensions) {
    if (dimensions == 1)
        return flipped(to_floats((Ints)(hash & 7u) + 1), hash, 3) * d[0];
    Ints pick = (Ints)hash & ((2 << dimensions) - 1);
    if (dimensions == 2)
        return flipped(choose(pick < 4, d[0], d[1]), hash, 0) +
               flipped(2 * choose(pick < 4, d[1], d[0]), hash, 1);
    if (dimensions == 3)
        return flipped(choose(pick < 8, d[0], d[1]), hash, 0) +
               flipped(choose(pick < 4, d[1], choose((pick & 13) == 12, d[0], d[2])), hash, 1);
    return flipped(choose(pick < 24, d[0], d[1]), hash, 0) +
           flipped(choose(pick < 16, d[1], d[2]), hash, 1) +
           flipped(choose(pick < 8, d[2], d[3]), hash, 2);
}

/* Far from the origin the noise repeats, where floats would otherwise be too coarse for it. */
static Floats brought_near(Floats x) {
    return modulo(x, splat(100000)) + only_where(magnitude(x) >= 1000000, splat(0.5f));
}

INLINE Floats perlin(const Operands *operands, size_t i, int dimensions) {
    static const float SCALES[4] = {0.25f, 0.6616f, 0.982f, 0.8344f};
    Words cell[4] = {0};
    Floats local[4] = {0};
#pragma GCC unroll 4
    for (int axis = 0; axis < dimensions; axis++) {
        Floats x = argument(operands, axis, i);
        Ints is_near = magnitude(x) < 100000;
        if (any(~is_near))
            x = choose(is_near, x, brought_near(x));
        Ints whole = floor_to_ints(x);
        cell[axis] = (Words)whole;
        local[axis] = x - to_floats(whole);
    }
    Floats values[16];
    int corners = 1 << dimensions;
#pragma GCC unroll 16
    for (int corner = 0; corner < corners; corner++) {
        Words keys[4];
        Floats way[4];
#pragma GCC unroll 4
        for (int axis = 0; axis < 4; axis++) {
            keys[axis] = cell[axis] + (uint32_t)(corner >> axis & 1);
            way[axis] = local[axis] - (float)(corner >> axis & 1);
        }
        values[corner] = gradient_at(hash_keys(keys, dimensions), way, dimensions);
    }
#pragma GCC unroll 4
    for (int axis = 0; axis < dimensions; axis++) {
        Floats t = local[axis];
        Floats eased = t * t * t * (t * (t * 6 - 15) + 10);
        for (int k = 0; k < corners >> (axis + 1); k++)
            values[k] = mix(values[2 * k], values[2 * k + 1], eased);
    }
    return SCALES[dimensions - 1] * values[0];
}

static void run_perlin(const Operands *operands) {
    int dimensions = operands->options[0];
    EACH_VECTOR(operands) {
        Floats weight = argument(operands, 4, i);
        Floats value = !any(weight > 0)  ? splat(0)
                       : dimensions == 1 ? perlin(operands, i, 1)
                       : dimensions == 2 ? perlin(operands, i, 2)
                       : dimensions == 3 ? perlin(operands, i, 3)
                                         : perlin(operands, i, 4);
        store(operands->results[0] + i, only_where(weight > 0, weight * value));
    }
}

static void run_white_noise(const Operands *operands) {
    EACH_VECTOR(operands) {
        Floats p[4];
        /* CPUs differ in the bits of a NaN. */
        for (int axis = 0; axis < 4; axis++)
            p[axis] = only_where(magnitude(argument(operands, axis, i)) >= 0,
                                 argument(operands, axis, i));
        for (int channel = 0; channel < 3; channel++)
            if (operands->results[channel])
                store(operands->results[channel] + i,
                      random_channel(p, operands->options[0], channel));
    }
}
