/* Gabor noise as a phasor (Lagae and others, Procedural Noise Using Sparse Gabor Convolution, 2009;
 * Tricard and others, Procedural Phasor Noise, 2019), with Cycles' impulses and window. */
#pragma once

#include "program/hashes.h"
#include "program/operands.h"

enum { IMPULSES_PER_CELL = 8 };

/* LANES points with their arguments, and the sum of the impulses so far. */
typedef struct {
    int dimensions;
    Floats frequency, isotropy, azimuth, inclination;
    Floats real, imaginary;
} Phasor;

/* The first or second random number of a `seed`, which is a cell and then a counter. */
INLINE Floats impulse_random(const Floats seed[4], int dimensions, int which) {
    return which ? random_value(dimensions + 1, seed[2], seed[0],
                                dimensions == 2 ? seed[1] : seed[3], seed[1])
                 : random_value(dimensions + 1, seed[0], seed[1], seed[2], seed[3]);
}

static Floats3 wave_direction(const Phasor *phasor, const Floats seed[4]) {
    Floats most = HALF_TURN * phasor->isotropy;
    if (phasor->dimensions == 2) {
        Floats angle = phasor->azimuth + (impulse_random(seed, 2, 0) - 0.5f) * most;
        return (Floats3){cosine(angle), sine(angle), splat(0)};
    }
    Floats inclination = phasor->inclination + impulse_random(seed, 3, 0) * most;
    Floats azimuth = phasor->azimuth + impulse_random(seed, 3, 1) * most;
    Floats radius = sine(inclination);
    return (Floats3){radius * cosine(azimuth), radius * sine(azimuth), cosine(inclination)};
}

/* Adds one impulse of a cell, within which the points lie at `local`. */
static void add_impulse(Phasor *phasor, Floats3 cell, Floats3 local, int number) {
    int dimensions = phasor->dimensions;
    Floats seed[4] = {cell.x, cell.y, cell.z, splat(0)};
    seed[dimensions] = splat((float)(3 * number + 1));
    Floats3 way = {local.x - impulse_random(seed, dimensions, 0),
                   local.y - impulse_random(seed, dimensions, 1),
                   dimensions == 3 ? local.z - random_channel(seed, 4, 2) : splat(0)};
    Floats squared = dot3(way, way);
    if (!any(squared < 1))
        return;
    seed[dimensions] = splat((float)(3 * number + 2));
    Floats envelope =
        choose(impulse_random(seed, dimensions, 0) < 0.5f, splat(-0.5f), splat(0.5f)) *
        (1 + cosine(HALF_TURN * squared)) * power_of_two(squared * (-HALF_TURN * 1.44269504089f));
    seed[dimensions] = splat((float)(3 * number));
    Floats phase = 2 * HALF_TURN * phasor->frequency * dot3(way, wave_direction(phasor, seed));
    phasor->real += only_where(squared < 1, envelope * cosine(phase));
    phasor->imaginary += only_where(squared < 1, envelope * sine(phase));
}

static void add_nearby_impulses(Phasor *phasor, Floats3 p) {
    Floats3 middle = {round_down(p.x), round_down(p.y), round_down(p.z)};
    Floats3 local = {p.x - middle.x, p.y - middle.y, p.z - middle.z};
    for (int n = 0; n < (phasor->dimensions == 2 ? 9 : 27); n++) {
        Vec3 step = {(float)(n % 3 - 1), (float)(n / 3 % 3 - 1), (float)(n / 9 - 1)};
        for (int number = 0; number < IMPULSES_PER_CELL; number++)
            add_impulse(phasor, add3(middle, splat3(step)), add3(local, times(step, splat(-1))),
                        number);
    }
}

static void run_gabor(const Operands *operands) {
    EACH_VECTOR(operands) {
        Phasor phasor = {.dimensions = operands->options[0],
                         .frequency = argument(operands, 3, i),
                         .isotropy = argument(operands, 4, i),
                         .azimuth = argument(operands, 5, i),
                         .inclination = argument(operands, 6, i)};
        Ints wanted = argument(operands, 7, i) > 0;
        if (any(wanted))
            add_nearby_impulses(&phasor,
                                (Floats3){argument(operands, 0, i), argument(operands, 1, i),
                                          argument(operands, 2, i)});
        if (operands->results[0])
            store(operands->results[0] + i, only_where(wanted, phasor.real));
        if (operands->results[1])
            store(operands->results[1] + i, only_where(wanted, phasor.imaginary));
    }
}
