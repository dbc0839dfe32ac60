/* Rounding and transcendental functions of LANES values. C libraries differ in their last bits, so
 * these are series in exactly rounded operations. They are right to about 3e-7. */
#pragma once

#include "base/lanes.h"
#include <float.h>

typedef double Doubles __attribute__((vector_size(8 * LANES)));

static const float HALF_TURN = 3.14159265358979f;
/* Adding this to a double and taking it away again rounds it to a whole number. */
static const double ROUNDER = 6755399441055744.0;

INLINE Floats magnitude(Floats x) {
    return (Floats)((Ints)x & INT32_MAX);
}
/* `x` with its sign bit set wherever that of `sign` is. */
INLINE Floats with_sign(Floats x, Floats sign) {
    return (Floats)((Ints)x | ((Ints)sign & INT32_MIN));
}
INLINE Floats only_where(Ints mask, Floats x) {
    return (Floats)(mask & (Ints)x);
}

/* floorf, for values of any size. */
INLINE Floats round_down(Floats x) {
    Ints has_fraction = magnitude(x) < 8388608.0f;
    Floats whole = to_floats(floor_to_ints(only_where(has_fraction, x)));
    return choose(has_fraction, with_sign(whole, x), x);
}

/* A whole number as an integer. Those that do not fit are clamped. */
INLINE Ints whole_to_ints(Floats x) {
    return __builtin_convertvector(clamp(x, -2e9f, 2e9f), Ints);
}

/* fmodf, but 0 for a divisor of 0, and for a NaN, whose sign differs between CPUs. */
INLINE Floats modulo(Floats a, Floats b) {
    Floats size = magnitude(b);
    Doubles dividend = __builtin_convertvector(magnitude(a), Doubles);
    Doubles divisor = __builtin_convertvector(size, Doubles);
    Doubles quotient = (dividend / divisor + ROUNDER) - ROUNDER;
    Floats rest = __builtin_convertvector(dividend - quotient * divisor, Floats);
    rest = lesser(at_least(rest + only_where(rest < 0, size), 0), size);
    return only_where((size > 0) & (magnitude(a) >= 0), with_sign(rest, a));
}

/* The sine of an angle plus a number of turns. */
INLINE Floats shifted_sine(Floats angle, double shift) {
    Doubles turns = __builtin_convertvector(angle, Doubles) * 0.15915494309189535 + shift;
    Floats part = __builtin_convertvector(turns - ((turns + ROUNDER) - ROUNDER), Floats);
    Floats x = at_least(lesser(magnitude(part), 0.5f - magnitude(part)), 0) * (2 * HALF_TURN);
    Floats square = x * x;
    Floats series = splat(1);
#pragma GCC unroll 6
    for (int n = 12; n > 0; n -= 2)
        series = 1 - square * (1.0f / (float)(n * (n + 1))) * series;
    return choose(part < 0, splat(-1), splat(1)) * at_most(x * series, 1);
}
INLINE Floats sine(Floats angle) {
    return shifted_sine(angle, 0);
}
INLINE Floats cosine(Floats angle) {
    return shifted_sine(angle, 0.25);
}

/* 2 to the power of x. It is 0 below the least normal float, and stays finite. */
INLINE Floats power_of_two(Floats x) {
    Floats limited = clamp(x, -126, 127);
    Ints whole = floor_to_ints(limited + 0.5f);
    Floats rest = (limited - to_floats(whole)) * 0.69314718056f;
    Floats series = splat(1);
#pragma GCC unroll 7
    for (int n = 7; n > 0; n--)
        series = 1 + rest * (1.0f / (float)n) * series;
    return only_where(x > -126, series * (Floats)((whole + 127) << 23));
}

/* The logarithm to base 2. Values below the least normal float count as that. */
INLINE Floats binary_logarithm(Floats x) {
    enum { BITS_OF_ROOT_OF_HALF = 0x3F3504F3 };
    Ints bits = (Ints)clamp(x, FLT_MIN, FLT_MAX) - BITS_OF_ROOT_OF_HALF;
    Floats mantissa = (Floats)((bits & 0x7FFFFF) + BITS_OF_ROOT_OF_HALF);
    Floats ratio = (mantissa - 1) / (mantissa + 1);
    Floats series = {0};
#pragma GCC unroll 5
    for (int n = 9; n > 0; n -= 2)
        series = 1.0f / (float)n + ratio * ratio * series;
    return to_floats(bits >> 23) + 2.88539008178f * ratio * series;
}

/* powf for a base that is not negative. */
INLINE Floats power(Floats base, Floats exponent) {
    return only_where((base > 0) | (exponent == 0),
                      power_of_two(exponent * binary_logarithm(base)));
}

/* atan2f, but 0 at the origin. */
INLINE Floats arctangent(Floats y, Floats x) {
    Floats longer = greater(magnitude(x), magnitude(y));
    Floats slope = clamp(lesser(magnitude(x), magnitude(y)) / longer, 0, 1);
    /* Past 22.5 degrees the angle is measured from the diagonal, which keeps the series short. */
    Ints is_steep = slope > 0.41421356f;
    slope = choose(is_steep, (slope - 1) / (slope + 1), slope);
    Floats series = {0};
#pragma GCC unroll 8
    for (int n = 15; n > 0; n -= 2)
        series = 1.0f / (float)n - slope * slope * series;
    Floats angle = slope * series + only_where(is_steep, splat(HALF_TURN / 4));
    angle = choose(magnitude(y) > magnitude(x), HALF_TURN / 2 - angle, angle);
    return only_where(longer > 0, with_sign(choose(x < 0, HALF_TURN - angle, angle), y));
}
