/* The operations that work on each value by itself. */
#pragma once

#include "program/hashes.h"
#include "program/operands.h"

/* The value at a fractional index. Indices beyond the table give its ends. */
INLINE Floats from_table(const float *table, int32_t size, Floats index) {
    index = clamp(index, 0, (float)(size - 1));
    Ints whole = __builtin_convertvector(at_most(index, (float)(size - 2)), Ints);
    Floats below = {0};
    Floats above = {0};
    EACH_LANE {
        below[lane] = table[whole[lane]];
        above[lane] = table[whole[lane] + 1];
    }
    Floats share = index - to_floats(whole);
    return below * (1 - share) + above * share;
}

/* Runs an instruction over `count` points if it is one of these, and says whether it was. */
INLINE bool run_arithmetic(const mt_program *program, const mt_instruction *instruction,
                           float *registers, size_t count) {
    const int32_t *options = instruction->options;
#define ARGUMENT(k) operand_of(program, registers, count, instruction->arguments[k])
#define A read_operand(a, i)
#define B read_operand(b, i)
#define C read_operand(c, i)
#define OPERATION(name, value)                                                                     \
    case MT_OP_##name: {                                                                           \
        int last = argument_count(MT_OP_##name) - 1;                                               \
        Operand a = ARGUMENT(0), b = ARGUMENT(mini(1, last)), c = ARGUMENT(last);                  \
        float *result = registers + (size_t)instruction->targets[0] * count;                       \
        for (size_t i = 0; i < count; i += LANES)                                                  \
            store(result + i, value);                                                              \
        (void)b, (void)c;                                                                          \
        return true;                                                                               \
    }
    switch (instruction->operation) {
        OPERATION(ABSOLUTE, magnitude(A));
        OPERATION(FLOOR, round_down(A));
        OPERATION(ROOT, root(at_least(A, 0)));
        OPERATION(SINE, sine(A));
        OPERATION(COSINE, cosine(A));
        OPERATION(EXP2, power_of_two(A));
        OPERATION(LOG2, binary_logarithm(A));
        OPERATION(TABLE, from_table(program->desc.tables + options[0], options[1], A));
        OPERATION(ADD, A + B);
        OPERATION(SUBTRACT, A - B);
        OPERATION(MULTIPLY, A * B);
        OPERATION(DIVIDE, only_where(B != 0, A / B));
        OPERATION(MODULO, modulo(A, B));
        OPERATION(MINIMUM, lesser(A, B));
        OPERATION(MAXIMUM, greater(A, B));
        OPERATION(LESS, only_where(A < B, splat(1)));
        OPERATION(EQUAL, only_where(A == B, splat(1)));
        OPERATION(ARCTANGENT, arctangent(A, B));
        OPERATION(WORD_HASH, hash_share(hash_keys((Words[]){joined_word(A, B), {0}}, 2)));
        OPERATION(BRICK_HASH, brick_hash(joined_word(A, B)));
        OPERATION(SELECT, choose(A != 0, B, C));
        OPERATION(MIX, A * (1 - C) + B * C);
    default:
        return false;
    }
#undef ARGUMENT
#undef A
#undef B
#undef C
#undef OPERATION
}
