/* A checked program. microtess.h says what its instructions mean, and kernels/interpret.h runs
 * them. */
#pragma once

#include "texture/map.h"

/* The registers of one batch of points share REGISTER_FLOATS, which fit a CPU's first cache. */
enum { WIDEST_LANES = 8, REGISTER_FLOATS = WIDEST_LANES * MT_MAX_REGISTERS, LARGEST_BATCH = 256 };

struct mt_program {
    Arena memory;
    mt_program_desc desc;
    float *constants; /* each of the description's, WIDEST_LANES times over */
    size_t batch;     /* the points that each instruction runs over at a time */
    bool reads_position, reads_normal, reads_tangent;
};

/* Where a patch's corners are in the arrays of a program's inputs. A triangle's fourth repeats its
 * third. */
typedef struct {
    int32_t corners[4], vertices[4], face;
} Elements;

/* An input's value at corner `k` of a patch. */
static inline float input_at(const mt_input *input, const Elements *elements, int k) {
    return input->values[input->element == MT_ON_POINTS    ? elements->vertices[k]
                         : input->element == MT_ON_CORNERS ? elements->corners[k]
                                                           : elements->face];
}

/* How many arguments an operation reads. */
static inline int argument_count(mt_operation operation) {
    return operation <= MT_OP_SLOPE         ? 0
           : operation <= MT_OP_TABLE       ? 1
           : operation <= MT_OP_BRICK_HASH  ? 2
           : operation <= MT_OP_MIX         ? 3
           : operation <= MT_OP_WHITE_NOISE ? 4
           : operation == MT_OP_PERLIN      ? 5
                                            : MT_MAX_OPERANDS;
}

/* How many results an operation has. */
static inline int result_count(mt_operation operation) {
    return operation == MT_OP_VORONOI       ? MT_MAX_OPERANDS
           : operation == MT_OP_WHITE_NOISE ? 3
           : operation == MT_OP_GABOR       ? 2
                                            : 1;
}
