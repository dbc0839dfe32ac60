/* What an instruction reads and writes, for one batch of points. */
#pragma once

#include "base/lanes.h"
#include "program/program.h"

/* A register, or a constant that is the same for every point. */
typedef struct {
    const float *values;
    size_t mask; /* of a point's index: all ones for a register, and 0 for a constant */
} Operand;

typedef struct {
    const int32_t *options;
    Operand arguments[MT_MAX_OPERANDS];
    float *results[MT_MAX_OPERANDS]; /* null for one that is not wanted */
    size_t count;                    /* of points, rounded up to whole vectors */
} Operands;

#define EACH_VECTOR(operands) for (size_t i = 0, end_ = (operands)->count; i < end_; i += LANES)

/* An operand by its number, where each register holds `count` points. */
INLINE Operand operand_of(const mt_program *program, const float *registers, size_t count,
                          int32_t number) {
    return number < 0 ? (Operand){program->constants + WIDEST_LANES * (size_t)~number, 0}
                      : (Operand){registers + (size_t)number * count, SIZE_MAX};
}

/* An operand's values, from point `i` on. */
INLINE Floats read_operand(Operand operand, size_t i) {
    return load(operand.values + (i & operand.mask));
}

INLINE Floats argument(const Operands *operands, int k, size_t i) {
    return read_operand(operands->arguments[k], i);
}
