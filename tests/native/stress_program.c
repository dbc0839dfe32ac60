/* Random programs, with wild constants and now and then a broken instruction. */
#include "stress.h"

enum { STEPS = 12, TABLE = 5 };

static const float CONSTANTS[] = {0, 1, -0.3f, 2.5f, 40, -3e5f, 1e20f, INFINITY, NAN};
enum { CONSTANT_COUNT = sizeof CONSTANTS / sizeof *CONSTANTS };

/* An instruction that writes the register of its own number, and reads only earlier ones. */
static mt_instruction random_instruction(int32_t number) {
    mt_instruction made = {.operation = below(number < 3 ? MT_OP_SLOPE + 1 : MT_OP_GABOR)};
    if (number == STEPS - 1 && below(40) == 0)
        made.operation = MT_OP_GABOR;
    for (int k = 0; k < MT_MAX_OPERANDS; k++) {
        made.arguments[k] = number && below(3) ? below(number) : -1 - below(CONSTANT_COUNT);
        made.targets[k] = k ? -1 : number;
    }
    if (made.operation == MT_OP_POINT) {
        made.options[0] = below(MT_POINT_VALUES);
    } else if (made.operation <= MT_OP_SLOPE) {
        made.options[0] = below(2) ? below(3) : MT_OWN_INPUTS + below(3);
        made.options[1] = below(3);
    } else if (made.operation == MT_OP_TABLE) {
        made.options[1] = TABLE;
    } else if (made.operation == MT_OP_GABOR) {
        made.options[0] = 2;
    } else if (made.operation > MT_OP_IMAGE) {
        made.options[0] = 1 + below(made.operation == MT_OP_VORONOI ? 3 : 4);
        for (int k = 1; k < 4; k++)
            made.options[k] = below(k == 1 ? 5 : k == 2 ? 4 : 2);
    }
    if (made.operation == MT_OP_VORONOI) {
        made.targets[0] = -1;
        made.targets[below(MT_MAX_OPERANDS)] = number;
    }
    return made;
}

mt_program_desc random_program(const mt_map *map, const Model *model) {
    static mt_instruction instructions[STEPS];
    static mt_input inputs[3];
    static mt_image image;
    for (int32_t i = 0; i < STEPS; i++)
        instructions[i] = random_instruction(i);
    inputs[0] = (mt_input){MT_ON_POINTS, model->mask};
    inputs[1] = (mt_input){MT_ON_CORNERS, model->uvs};
    inputs[2] = (mt_input){MT_ON_FACES, model->positions};
    image = (mt_image){map, {0.5f, 0}, below(2)};
    return (mt_program_desc){.instructions = instructions,
                             .constants = CONSTANTS,
                             .tables = model->mask,
                             .inputs = inputs,
                             .images = &image,
                             .instruction_count = STEPS,
                             .constant_count = CONSTANT_COUNT,
                             .table_size = TABLE,
                             .input_count = 3,
                             .image_count = 1,
                             .register_count = below(2) ? STEPS : MT_MAX_REGISTERS,
                             .offset_instruction_count = STEPS,
                             .outputs = {STEPS - 1, STEPS - 2, STEPS - 3, -1},
                             .low = {-1, -1, -1, -1},
                             .high = {1, 1, 1, 1},
                             .detail = below(STEPS)};
}

/* Runs the program without its inputs, after a change that it may be refused for. */
static mt_status run_damaged(mt_program_desc desc, const Model *model) {
    mt_instruction instructions[STEPS];
    memcpy(instructions, desc.instructions, sizeof instructions);
    for (int i = 0; i < STEPS; i++)
        if (instructions[i].operation <= MT_OP_SLOPE)
            instructions[i].options[0] %= 3;
    mt_instruction *damaged = &instructions[below(STEPS)];
    int32_t *fields[] = {damaged->options, damaged->arguments, damaged->targets};
    int32_t *field = fields[below(3)];
    field += below(4);
    *field = below(40) - 20;
    desc.instructions = instructions;
    desc.input_count = 0;
    mt_program *program = NULL;
    float outputs[4 * VERTICES];
    mt_status status = mt_program_create(&desc, &program);
    THEN(mt_program_run(program, model->positions, VERTICES, &job, outputs));
    for (int i = 0; status == MT_OK && i < 4 * VERTICES; i++)
        REQUIRE(fabsf(outputs[i]) <= 1);
    mt_program_free(program);
    return status == MT_BAD_INDEX ? MT_OK : status;
}

mt_status stress_program(const mt_program_desc *desc, const Model *model, mt_program **program) {
    mt_status status = run_damaged(*desc, model);
    return THEN(mt_program_create(desc, program));
}
