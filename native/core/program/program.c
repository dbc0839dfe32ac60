/* Checks a program, so that running it needs no checks. */
#include "program/program.h"

static bool within(int32_t value, int32_t low, int32_t end) {
    return value >= low && value < end;
}

static bool has_valid_options(const mt_program_desc *desc, const mt_instruction *instruction) {
    const int32_t *options = instruction->options;
    switch (instruction->operation) {
    case MT_OP_POINT:
        return within(options[0], 0, MT_POINT_VALUES);
    case MT_OP_INPUT:
    case MT_OP_SLOPE:
        return within(options[0], 0, MT_OWN_INPUTS + desc->input_count) && within(options[1], 0, 3);
    case MT_OP_TABLE:
        return within(options[0], 0, desc->table_size) &&
               within(options[1], 2, desc->table_size - options[0] + 1);
    case MT_OP_IMAGE:
        return within(options[0], 0, desc->image_count);
    case MT_OP_WHITE_NOISE:
    case MT_OP_PERLIN:
        return within(options[0], 1, 5);
    case MT_OP_VORONOI:
        return within(options[0], 1, 5) && within(options[1], 0, MT_SPHERE_RADIUS + 1) &&
               within(options[2], 0, MT_MINKOWSKI + 1);
    case MT_OP_GABOR:
        return within(options[0], 2, 4);
    default:
        return within((int32_t)instruction->operation, 0, MT_OP_GABOR);
    }
}

/* Whether an operand names a constant, or a register that has been written. */
static bool is_readable(const mt_program_desc *desc, const bool *written, int32_t operand) {
    return operand < 0 ? ~operand < desc->constant_count
                       : operand < desc->register_count && written[operand];
}

static bool check_instruction(const mt_program_desc *desc, const mt_instruction *instruction,
                              bool *written) {
    if (!has_valid_options(desc, instruction))
        return false;
    int arguments = argument_count(instruction->operation);
    int results = result_count(instruction->operation);
    for (int k = 0; k < arguments; k++)
        if (!is_readable(desc, written, instruction->arguments[k]))
            return false;
    for (int k = 0; k < results; k++) {
        int32_t target = instruction->targets[k];
        if (!within(target, results > 1 ? -1 : 0, desc->register_count))
            return false;
        for (int i = 0; target >= 0 && i < arguments; i++)
            if (instruction->arguments[i] == target)
                return false;
    }
    for (int k = 0; k < results; k++)
        if (instruction->targets[k] >= 0)
            written[instruction->targets[k]] = true;
    return true;
}

static mt_status check_program(const mt_program_desc *desc) {
    enum { MOST_ITEMS = 1 << 26 };
    if (!within(desc->register_count, 0, MT_MAX_REGISTERS + 1) ||
        !within(desc->instruction_count, 0, MOST_ITEMS) ||
        !within(desc->offset_instruction_count, 0, desc->instruction_count + 1) ||
        !within(desc->constant_count, 0, MOST_ITEMS) || !within(desc->table_size, 0, MOST_ITEMS) ||
        !within(desc->input_count, 0, MOST_ITEMS) || !within(desc->image_count, 0, MOST_ITEMS))
        return MT_BAD_ARGUMENT;
    for (int32_t i = 0; i < desc->input_count; i++)
        TRY(desc->inputs[i].element == MT_ON_EDGES ? MT_BAD_ARGUMENT : MT_OK);
    TRY(all_finite(desc->low, 4) && all_finite(desc->high, 4) ? MT_OK : MT_NOT_FINITE);
    bool written[MT_MAX_REGISTERS] = {0};
    for (int32_t i = 0; i <= desc->instruction_count; i++) {
        for (int k = 0; i == desc->offset_instruction_count && k < 4; k++)
            TRY(is_readable(desc, written, desc->outputs[k]) ? MT_OK : MT_BAD_INDEX);
        if (i < desc->instruction_count)
            TRY(check_instruction(desc, &desc->instructions[i], written) ? MT_OK : MT_BAD_INDEX);
    }
    return is_readable(desc, written, desc->detail) ? MT_OK : MT_BAD_INDEX;
}

static void note_what_is_read(mt_program *program) {
    for (int32_t i = 0; i < program->desc.instruction_count; i++) {
        const mt_instruction *instruction = &program->desc.instructions[i];
        int32_t read = instruction->options[0];
        if (instruction->operation == MT_OP_POINT) {
            program->reads_position |= within(read, MT_POSITION, MT_POSITION + 3);
            program->reads_normal |= within(read, MT_NORMAL, MT_NORMAL + 3);
        }
        if (instruction->operation == MT_OP_INPUT || instruction->operation == MT_OP_SLOPE)
            program->reads_tangent |= within(read, MT_TANGENT, MT_OWN_INPUTS);
    }
}

mt_status mt_program_create(const mt_program_desc *desc, mt_program **result) {
    *result = NULL;
    TRY(check_program(desc));
    Arena memory = {0};
    mt_program *program = NEW(&memory, mt_program, 1);
    float *constants = NEW(&memory, float, WIDEST_LANES * desc->constant_count);
    if (memory.failed) {
        arena_free(&memory);
        return MT_NO_MEMORY;
    }
    for (int32_t i = 0; i < WIDEST_LANES * desc->constant_count; i++)
        constants[i] = desc->constants[i / WIDEST_LANES];
    int batch = MT_MAX_REGISTERS / maxi(desc->register_count, 1) * WIDEST_LANES;
    *program = (mt_program){.memory = memory,
                            .desc = *desc,
                            .constants = constants,
                            .batch = (size_t)mini(batch, LARGEST_BATCH)};
    note_what_is_read(program);
    *result = program;
    return MT_OK;
}

void mt_program_free(mt_program *program) {
    Arena memory = program ? program->memory : (Arena){0};
    arena_free(&memory);
}
