/* Programs on four lanes, which every CPU has. */
#define LANES 4
#define INTERPRET interpret_baseline
#define SAMPLE sample_baseline
#include "kernels/interpret.h"

void interpret_one(const PatchCoefficients *coefficients, const Samples *samples, int32_t index,
                   float *registers) {
    const mt_program *program = coefficients->layer->program;
    Run run = {program,     ONE_PATCH(coefficients, 0, 8), samples, .count = 8,
               .points = 8, .registers = registers};
    if (program->desc.instructions[index].operation == MT_OP_SLOPE)
        find_steps(&run);
    run_instructions(&run, index, index + 1);
}
