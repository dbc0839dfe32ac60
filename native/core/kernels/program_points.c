/* Runs a program at scattered points, apart from any surface. */
#include "kernels/kernels.h"

static mt_status run_at_points(const mt_program *program, const float *positions, size_t count,
                               mt_job *job, float *outputs, Samples *samples) {
    TRY(samples_reserve(samples, count));
    for (size_t i = 0; i < 3 * count; i++)
        samples->base[i % 3][i / 3] = positions[i];
    mt_layer layer = {.kind = MT_OBJECT_VECTOR, .program = program};
    PatchCoefficients patch = {.layer = &layer};
    choose_kernels(job).interpret(ONE_PATCH(&patch, 0, count), samples, NULL);
    for (size_t i = 0; i < 4 * count; i++)
        outputs[i] = samples->values[i % 4][i / 4];
    return MT_OK;
}

mt_status mt_program_run(const mt_program *program, const float *positions, size_t count,
                         mt_job *job, float *outputs) {
    TRY(program->desc.input_count ? MT_BAD_ARGUMENT : MT_OK);
    Samples samples = {0};
    mt_status status = run_at_points(program, positions, count, job, outputs, &samples);
    samples_free(&samples);
    return status;
}
