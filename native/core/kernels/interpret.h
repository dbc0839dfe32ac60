/* Runs a program, each instruction over a whole batch of points. It is compiled once per
 * instruction set, as INTERPRET, and reads maps through that set's SAMPLE. */
#include "kernels/kernels.h"
#include "program/arithmetic.h"
#include "program/gabor.h"
#include "program/perlin.h"
#include "program/voronoi.h"

/* One batch of a bundle's points. */
typedef struct {
    const mt_program *program;
    const Bundle *bundle;
    const Samples *samples;
    size_t first, count; /* the count is rounded up to whole vectors */
    size_t points;       /* the count without that rounding */
    float *registers;
    /* For each patch, the steps in (u, v) for a unit of length along two axes at right angles. */
    Vec2 steps[BUNDLE_PATCHES][2];
} Run;

/* Finds the steps at each patch's middle. They are 0 on a patch without area. */
static void find_steps(Run *run) {
    for (int k = 0; k < run->bundle->count; k++) {
        Vec3 along_u = central_u_tangent(&run->bundle->patches[k].flat);
        Vec3 along_v = central_v_tangent(&run->bundle->patches[k].flat);
        float width = length(along_u);
        float area = length(cross(along_u, along_v));
        run->steps[k][0] = run->steps[k][1] = (Vec2){0, 0};
        if (area > 1e-30f) {
            run->steps[k][0] = (Vec2){1 / width, 0};
            run->steps[k][1] = (Vec2){-dot(along_u, along_v) / width / area, width / area};
        }
    }
}

INLINE Bilinear input_on_patch(const Run *run, const PatchCoefficients *patch, int32_t number) {
    if (number == MT_HANDEDNESS)
        return (Bilinear){.origin = patch->handedness};
    if (number < MT_OWN_INPUTS) {
        const Bilinear3 *vector = number < MT_TANGENT ? &patch->flat : &patch->tangent;
        return number % 3 == 0 ? vector->x : number % 3 == 1 ? vector->y : vector->z;
    }
    float values[4];
    for (int k = 0; k < 4; k++)
        values[k] =
            input_at(&run->program->desc.inputs[number - MT_OWN_INPUTS], &patch->elements, k);
    return bilinear(values, patch->quad ? 4 : 3);
}

INLINE float *target_of(const Run *run, const mt_instruction *instruction, int k) {
    return run->registers + (size_t)instruction->targets[k] * run->count;
}

/* Some of the values of the batch's points. Lanes past the last point repeat it, since whatever
 * they held would send textures to other cells and texels. */
INLINE Floats of_points(const Run *run, const float *values, size_t i) {
    Floats found = load(values + i);
    if (i + LANES <= run->points)
        return found;
    Ints lanes = {0};
    EACH_LANE lanes[lane] = lane;
    return choose(lanes < (int32_t)(run->points - i), found, splat(values[run->points - 1]));
}

static void run_point(const Run *run, const mt_instruction *instruction) {
    const Samples *samples = run->samples;
    int32_t value = instruction->options[0];
    const float *source = value == MT_SPACING  ? samples->spacing
                          : value >= MT_NORMAL ? samples->normal[value - MT_NORMAL]
                                               : samples->base[value - MT_POSITION];
    float factor = value == MT_SPACING ? run->bundle->patches->layer->filter : 1;
    float *result = target_of(run, instruction, 0);
    EACH_VECTOR(run) store(result + i, of_points(run, source + run->first, i) * factor);
}

/* What MT_OP_INPUT or MT_OP_SLOPE gives on the bundle's patch k. */
INLINE Bilinear input_or_slope(const Run *run, const mt_instruction *instruction, int k) {
    const PatchCoefficients *patch = &run->bundle->patches[k];
    Bilinear input = input_on_patch(run, patch, instruction->options[0]);
    int32_t axis = instruction->options[1];
    if (instruction->operation != MT_OP_SLOPE)
        return input;
    if (axis != MT_INWARD)
        return (Bilinear){.origin = (input.du + input.duv / 2) * run->steps[k][axis].u +
                                    (input.dv + input.duv / 2) * run->steps[k][axis].v};
    float middle = patch->quad ? 0.5f : 1.0f / 3;
    return (Bilinear){bilinear_at(input, middle, middle) - input.origin, -input.du, -input.dv,
                      -input.duv};
}

static void run_input(const Run *run, const mt_instruction *instruction) {
    const size_t *starts = run->bundle->starts;
    size_t last = run->first + run->points;
    float values[LARGEST_BATCH + LANES];
    for (int k = 0; k < run->bundle->count; k++) {
        size_t begin = starts[k] > run->first ? starts[k] : run->first;
        size_t end = starts[k + 1] < last ? starts[k + 1] : last;
        if (begin >= end)
            continue;
        Bilinear input = input_or_slope(run, instruction, k);
        for (size_t i = begin; i < end; i += LANES)
            store(values + (i - run->first),
                  blend(input, load(run->samples->u + i), load(run->samples->v + i)));
    }
    float *result = target_of(run, instruction, 0);
    EACH_VECTOR(run) store(result + i, of_points(run, values, i));
}

/* The two coordinates whose linear samples make a cubic B-spline, and the second one's share (Sigg
 * and Hadwiger, Fast Third-Order Texture Filtering, 2005). Returns one of them, and scales the
 * weight by its share. */
INLINE Floats spline_tap(Floats x, float size, bool second, Floats *weight) {
    Floats texel = round_down(x * size - 0.5f);
    Floats f = clamp(x * size - 0.5f - texel, 0, 1);
    Floats share = ((f * (-1.0f / 3) + 0.5f) * f + 0.5f) * f + 1.0f / 6;
    *weight *= second ? share : 1 - share;
    return (second ? texel + 1.5f + f * f * f / (6 * share)
                   : texel + 0.5f - (1 - f) * (1 - f) * (1 - f) / (6 * (1 - share))) /
           size;
}

/* How much of the filter lies on the image, along one axis. */
INLINE Floats covered(Floats x, Floats width, float size) {
    return clamp(lesser(x, 1 - x) / at_least(width, 1 / size) + 0.5f, 0, 1);
}

static void run_image(const Run *run, const Operands *operands) {
    const mt_image *image = &run->program->desc.images[operands->options[0]];
    bool is_spline = operands->options[1];
    Vec2 size = {(float)image->map->levels[0].width, (float)image->map->levels[0].height};
    float *result = operands->results[0];
    float s[LARGEST_BATCH], t[LARGEST_BATCH], widths[LARGEST_BATCH];
    float weights[LARGEST_BATCH], values[LARGEST_BATCH];
    memset(result, 0, operands->count * sizeof *result);
    Ints wanted = {0};
    EACH_VECTOR(operands) wanted |= argument(operands, 3, i) != 0;
    for (int tap = 0; any(wanted) && tap < (is_spline ? 4 : 1); tap++) {
        EACH_VECTOR(operands) {
            Floats x = argument(operands, 0, i) + image->shift[0];
            Floats y = argument(operands, 1, i) + image->shift[1];
            Floats width = argument(operands, 2, i);
            Floats weight = argument(operands, 3, i);
            if (is_spline) {
                x = spline_tap(x, size.u, tap % 2, &weight);
                y = spline_tap(y, size.v, tap / 2, &weight);
            }
            if (operands->options[2])
                weight *= covered(x, width, size.u) * covered(y, width, size.v);
            store(s + i, x);
            store(t + i, y);
            store(widths + i, width);
            store(weights + i, weight);
        }
        SAMPLE(image->map, s, t, widths, image->bicubic && !is_spline, operands->count, values);
        EACH_VECTOR(operands) {
            Floats weight = load(weights + i);
            store(result + i,
                  load(result + i) + only_where(weight != 0, weight * load(values + i)));
        }
    }
}

static __attribute__((noinline)) void run_texture(const Run *run,
                                                  const mt_instruction *instruction) {
    mt_operation operation = instruction->operation;
    Operands operands;
    operands.options = instruction->options;
    operands.count = run->count;
    for (int k = 0; k < argument_count(operation); k++)
        operands.arguments[k] =
            operand_of(run->program, run->registers, run->count, instruction->arguments[k]);
    for (int k = 0; k < result_count(operation); k++)
        operands.results[k] = instruction->targets[k] < 0 ? NULL : target_of(run, instruction, k);
    if (operation == MT_OP_IMAGE)
        run_image(run, &operands);
    else if (operation == MT_OP_WHITE_NOISE)
        run_white_noise(&operands);
    else if (operation == MT_OP_PERLIN)
        run_perlin(&operands);
    else if (operation == MT_OP_VORONOI)
        run_voronoi(&operands);
    else
        run_gabor(&operands);
}

INLINE void run_over(const Run *run, int32_t begin, int32_t end, size_t count) {
    const mt_program *program = run->program;
    const mt_instruction *instruction = program->desc.instructions + begin;
    for (float *registers = run->registers; begin < end; begin++, instruction++) {
        if (run_arithmetic(program, instruction, registers, count))
            continue;
        if (instruction->operation == MT_OP_POINT)
            run_point(run, instruction);
        else if (instruction->operation <= MT_OP_SLOPE)
            run_input(run, instruction);
        else
            run_texture(run, instruction);
    }
}

/* Probes come a few at a time. Their single vector gets code without loops. */
static void run_instructions(const Run *run, int32_t begin, int32_t end) {
    if (run->count == LANES)
        run_over(run, begin, end, LANES);
    else
        run_over(run, begin, end, run->count);
}

/* Copies an operand, within a range. What is not finite counts as 0, as in Cycles. */
static void write_output(const Run *run, int32_t number, float low, float high, float *target) {
    Operand operand = operand_of(run->program, run->registers, run->count, number);
    EACH_VECTOR(run) {
        Floats value = read_operand(operand, i);
        store(target + run->first + i,
              clamp(only_where(magnitude(value) <= FLT_MAX, value), low, high));
    }
}

void INTERPRET(const Bundle *bundle, const Samples *samples, float *details) {
    _Alignas(64) float registers[REGISTER_FLOATS];
    const mt_layer *layer = bundle->patches->layer;
    const mt_program *program = layer->program;
    const mt_program_desc *desc = &program->desc;
    size_t end = bundle->starts[bundle->count];
    Run run = {.program = program, .bundle = bundle, .samples = samples};
    run.registers = registers;
    find_steps(&run);
    for (run.first = bundle->starts[0]; run.first < end; run.first += program->batch) {
        run.points = end - run.first < program->batch ? end - run.first : program->batch;
        run.count = (run.points + LANES - 1) / LANES * LANES;
        run_instructions(&run, 0, desc->offset_instruction_count);
        for (int k = 0; k < (layer->kind == MT_HEIGHT ? 1 : 4); k++)
            write_output(&run, desc->outputs[k], desc->low[k], desc->high[k], samples->values[k]);
        if (details) {
            run_instructions(&run, desc->offset_instruction_count, desc->instruction_count);
            write_output(&run, desc->detail, 0, FLT_MAX, details);
        }
    }
}
