/* Runs a program on models. Where an operation's values are not simple arithmetic, the interpreter
 * finds them at the models' six points, and bounds on its derivatives give the radius.
 *
 * Each register also carries the first step that it depends on, so one that the outputs do not show
 * costs nothing. */
#include "enclosure/cell.h"

/* Orders below this are those of seams. */
enum { FIRST_ORDER = 2 };

typedef struct {
    Model model;
    Step step;
} Value;

typedef struct {
    Cell *cell;
    const PatchCoefficients *patch;
    const mt_program_desc *desc;
    Model3 base;
    Samples samples;
    float points[REGISTER_FLOATS]; /* each register's corners, and then its middles */
    float radii[MT_MAX_REGISTERS];
    Step steps[MT_MAX_REGISTERS];
} Machine;

/* One instruction, with its arguments. */
typedef struct {
    const mt_instruction *instruction;
    int32_t index, order;
    Model arguments[MT_MAX_OPERANDS];
    Step steps[MT_MAX_OPERANDS];
} Call;

static Model model_in(const Machine *machine, int32_t operand) {
    if (operand < 0)
        return constant(machine->desc->constants[~operand]);
    const float *points = machine->points + 2 * LANES * operand;
    return (Model){load(points), load(points + LANES), machine->radii[operand]};
}

static Step step_in(const Machine *machine, int32_t operand) {
    return operand < 0 ? (Step){0} : machine->steps[operand];
}

static bool is_known(Model a) {
    return a.radius < UNKNOWN &&
           !any(~((magnitude(a.corners) < UNKNOWN) & (magnitude(a.middles) < UNKNOWN)));
}

static void write_value(Machine *machine, int32_t target, Model model, Step step) {
    if (!is_known(model) && !is_constant(model))
        model = widened(constant(0), UNKNOWN);
    store(machine->points + 2 * LANES * target, model.corners);
    store(machine->points + 2 * LANES * target + LANES, model.middles);
    machine->radii[target] = model.radius;
    machine->steps[target] = step;
}

/* Runs the instruction at the six points. Each result gets this radius, within a known range. */
static void interpret(Machine *machine, const Call *call, float radius, Range known, Step step) {
    const mt_instruction *instruction = call->instruction;
    bool is_needed = radius < known.high / 2 - known.low / 2;
    if (is_needed)
        interpret_one(machine->patch, &machine->samples, call->index, machine->points);
    for (int k = 0; k < result_count(instruction->operation); k++) {
        int32_t target = instruction->targets[k];
        if (target < 0)
            continue;
        machine->radii[target] = radius;
        write_value(machine, target, is_needed ? model_in(machine, target) : anywhere_in(known),
                    step);
    }
}

/* For each number of dimensions, the derivatives of an octave under the worst choice of gradients,
 * which a numerical search found, plus a twentieth. */
static const Derivatives PERLIN_BOUNDS[4] = {
    {2.9f, 16, 126}, {3.3f, 14, 146}, {3.9f, 15, 156}, {5, 19, 185}};

static Model enclose_perlin(Machine *machine, const Call *call) {
    int dimensions = call->instruction->options[0];
    float largest = dimensions == 4 ? 1.3f : 1.05f;
    Model weight = call->arguments[4];
    if (!is_constant(weight))
        return product(maximum(weight, constant(0)), anywhere_in((Range){-largest, largest}));
    float size = maxf(weight.corners[0], 0);
    float radius =
        smooth_radius(path_of(call->arguments, dimensions), PERLIN_BOUNDS[dimensions - 1]);
    interpret(machine, call, size * radius, (Range){-size * largest, size * largest}, (Step){0});
    return model_in(machine, call->instruction->targets[0]);
}

/* The sum is nearly Gaussian with a deviation of about 1, and so are its derivatives. The true
 * bounds are too wide to be of use, so these are eight deviations. */
static void enclose_gabor(Machine *machine, const Call *call, Step step) {
    const Model *a = call->arguments;
    float frequency = 2 * HALF_TURN * largest_in(range_of(a[3]));
    float rate = frequency + 4;
    Model phases[7] = {scaled(a[0], rate),
                       scaled(a[1], rate),
                       scaled(a[2], rate),
                       scaled(a[3], 2 * HALF_TURN),
                       scaled(a[4], frequency * HALF_TURN),
                       scaled(a[5], frequency),
                       scaled(a[6], frequency)};
    interpret(machine, call, smooth_radius(path_of(phases, 7), (Derivatives){8, 8, 8}),
              (Range){-12, 12}, step);
}

/* A table lies between two parallels to its chord. */
static Model enclose_table(const float *table, int32_t size, Model index) {
    index = clamped(index, 0, (float)(size - 1));
    Range range = range_of(index);
    float ends[2] = {clampf(range.low, 0, (float)(size - 1)),
                     clampf(range.high, 0, (float)(size - 1))};
    float values[2];
    for (int k = 0; k < 2; k++) {
        int32_t whole = mini((int32_t)ends[k], size - 2);
        values[k] = lerpf(table[whole], table[whole + 1], ends[k] - (float)whole);
    }
    float slope = ends[1] > ends[0] ? (values[1] - values[0]) / (ends[1] - ends[0]) : 0;
    Range gaps = {0, 0};
    Range known = {minf(values[0], values[1]), maxf(values[0], values[1])};
    for (int32_t i = (int32_t)ends[0] + 1; (float)i < ends[1]; i++) {
        float gap = table[i] - (values[0] + slope * ((float)i - ends[0]));
        gaps = (Range){minf(gaps.low, gap), maxf(gaps.high, gap)};
        known = (Range){minf(known.low, table[i]), maxf(known.high, table[i])};
    }
    Model chord = shifted(scaled(shifted(index, -ends[0]), slope), values[0]);
    return narrowed(plus(chord, anywhere_in(gaps)), known);
}

static Model enclose_floor(Model a) {
    Range range = range_of(a);
    return narrowed(plus(a, anywhere_in((Range){-1, 0})),
                    (Range){floorf(range.low), floorf(range.high)});
}

static Value enclose_modulo(const Cell *cell, Model a, Model b, int32_t order) {
    if (is_zero(b))
        return (Value){.model = constant(0)};
    Model turns = quotient(a, b);
    Range range = range_of(turns);
    /* The remainder passes through 0 without a jump. */
    Step step = range.low > -1.5f && range.high < 1.5f
                    ? earlier(step_at_zero(cell, shifted(turns, 1), order),
                              step_at_zero(cell, shifted(turns, -1), order))
                    : step_at_whole(cell, turns, order);
    if (truncf(range.low) == truncf(range.high))
        return (Value){minus(a, scaled(b, truncf(range.low))), step};
    float size = largest_in(range_of(b));
    range = range_of(a);
    return (Value){anywhere_in((Range){range.low < 0 ? -size : 0, range.high > 0 ? size : 0}),
                   step};
}

/* 1 where a function is 0, or else where it is negative. */
static Model truth_of(Model a, bool if_zero) {
    Range range = range_of(a);
    if (if_zero)
        return anywhere_in((Range){is_zero(a), range.low <= 0 && range.high >= 0});
    return anywhere_in((Range){range.high < 0, range.low < 0});
}

static Model enclose_image(Machine *machine, const Call *call) {
    const int32_t *options = call->instruction->options;
    const mt_image *image = &machine->desc->images[options[0]];
    const Model *a = call->arguments;
    Lookup lookup = {image->map,
                     options[1]       ? B_SPLINE
                     : image->bicubic ? CATMULL_ROM
                                      : BILINEAR,
                     options[2] != 0, 0};
    Range all = {minf(image->map->low, 0), maxf(image->map->high, 0)};
    /* Only the unfiltered map has bounds, and a program's own widths leave it so. */
    if (!is_zero(a[2]) || image->map->wrap_u == MT_CLIP)
        return product(a[3], anywhere_in(all));
    return product(a[3], enclose_lookup(machine->cell, lookup, shifted(a[0], image->shift[0]),
                                        shifted(a[1], image->shift[1])));
}

static Model enclose_point(const Machine *machine, int32_t which) {
    if (which == MT_SPACING)
        return constant(0);
    Model3 vector = which < MT_NORMAL
                        ? machine->base
                        : normalized(blended3(machine->cell, &machine->patch->normal));
    return which % 3 == 0 ? vector.x : which % 3 == 1 ? vector.y : vector.z;
}

static Model enclose_wave(Model a, bool is_sine) {
    return composed(is_sine ? sine(a.corners) : cosine(a.corners),
                    is_sine ? sine(a.middles) : cosine(a.middles), a, (Derivatives){1, 1, 1},
                    (Range){-1, 1});
}

/* The result of an operation that has only one, with the step that the operation itself makes. */
static Value enclose_operation(Machine *machine, const Call *call) {
    const int32_t *options = call->instruction->options;
    Cell *cell = machine->cell;
    Model a = call->arguments[0];
    Model b = call->arguments[1];
    switch (call->instruction->operation) {
#define SMOOTH(name, value)                                                                        \
    case MT_OP_##name:                                                                             \
        return (Value){.model = value}
        SMOOTH(POINT, enclose_point(machine, options[0]));
        SMOOTH(ABSOLUTE, absolute(a));
        SMOOTH(ROOT, square_root(a));
        SMOOTH(SINE, enclose_wave(a, true));
        SMOOTH(COSINE, enclose_wave(a, false));
        SMOOTH(EXP2, exponential(a));
        SMOOTH(LOG2, logarithm(a));
        SMOOTH(TABLE, enclose_table(machine->desc->tables + options[0], options[1], a));
        SMOOTH(ADD, plus(a, b));
        SMOOTH(SUBTRACT, minus(a, b));
        SMOOTH(MULTIPLY, product(a, b));
        SMOOTH(DIVIDE, is_zero(b) ? b : quotient(a, b));
        SMOOTH(MINIMUM, minimum(a, b));
        SMOOTH(MAXIMUM, maximum(a, b));
        SMOOTH(MIX, mixed(a, b, call->arguments[2]));
        SMOOTH(IMAGE, enclose_image(machine, call));
        SMOOTH(PERLIN, enclose_perlin(machine, call));
#undef SMOOTH
    case MT_OP_FLOOR:
        return (Value){enclose_floor(a), step_at_whole(cell, a, call->order)};
    case MT_OP_MODULO:
        return enclose_modulo(cell, a, b, call->order);
    case MT_OP_LESS:
    case MT_OP_EQUAL:
        return (Value){truth_of(minus(a, b), call->instruction->operation == MT_OP_EQUAL),
                       step_at_zero(cell, minus(a, b), call->order)};
    case MT_OP_SELECT:
        return (Value){either(b, call->arguments[2]), step_at_zero(cell, a, call->order)};
    case MT_OP_ARCTANGENT: {
        Model angle = enclose_angle(a, b);
        Range turn = {-HALF_TURN, HALF_TURN};
        return (Value){angle_may_jump(a, b) ? anywhere_in(turn) : narrowed(angle, turn),
                       step_of_angle(cell, a, b, call->order)};
    }
    default:
        return (Value){.model = anywhere_in((Range){0, 1})};
    }
}

/* The argument whose being 0 makes the result 0, whatever the others are; or -1. */
static int silencing_argument(const Call *call) {
    switch (call->instruction->operation) {
    case MT_OP_MULTIPLY:
        return is_zero(call->arguments[0]) && !call->steps[0].order ? 0 : 1;
    case MT_OP_IMAGE:
        return 3;
    case MT_OP_PERLIN:
        return 4;
    default:
        return -1;
    }
}

/* Writes the result of an instruction that only passes an argument on, and says if it was one. */
static bool pass_on(Machine *machine, const Call *call) {
    int32_t target = call->instruction->targets[0];
    int silencer = silencing_argument(call);
    if (silencer >= 0 && is_zero(call->arguments[silencer])) {
        write_value(machine, target, constant(0), call->steps[silencer]);
        return true;
    }
    if (call->instruction->operation != MT_OP_SELECT)
        return false;
    Model is_false = truth_of(call->arguments[0], true);
    if (is_false.radius)
        return false;
    int chosen = is_false.corners[0] ? 2 : 1;
    Step own = step_at_zero(machine->cell, call->arguments[0], call->order);
    write_value(machine, target, call->arguments[chosen],
                earlier(earlier(call->steps[0], call->steps[chosen]), own));
    return true;
}

static void run_voronoi_models(Machine *machine, const Call *call, Step step) {
    const int32_t *targets = call->instruction->targets;
    bool wanted[MT_MAX_OPERANDS];
    Model results[MT_MAX_OPERANDS];
    for (int k = 0; k < MT_MAX_OPERANDS; k++)
        wanted[k] = targets[k] >= 0;
    step = earlier(step, enclose_voronoi(machine->cell, call->instruction->options, call->arguments,
                                         wanted, call->order, results));
    for (int k = 0; k < MT_MAX_OPERANDS; k++)
        if (wanted[k])
            write_value(machine, targets[k], results[k], step);
}

static void run_instruction(Machine *machine, int32_t index) {
    Call call;
    call.instruction = &machine->desc->instructions[index];
    call.index = index;
    call.order = FIRST_ORDER + index;
    call.arguments[0] = call.arguments[1] = constant(0);
    mt_operation operation = call.instruction->operation;
    bool are_constant = operation != MT_OP_POINT;
    Step step = {0};
    for (int k = 0; k < argument_count(operation); k++) {
        call.arguments[k] = model_in(machine, call.instruction->arguments[k]);
        call.steps[k] = step_in(machine, call.instruction->arguments[k]);
        are_constant = are_constant && is_constant(call.arguments[k]);
        step = earlier(step, call.steps[k]);
    }
    if (pass_on(machine, &call))
        return;
    if (are_constant) {
        /* This includes the inputs, which are exact. */
        interpret(machine, &call, 0, (Range){-1, 1}, step);
    } else if (operation == MT_OP_WHITE_NOISE) {
        interpret(machine, &call, UNKNOWN, (Range){0, 1}, step);
    } else if (operation == MT_OP_GABOR) {
        enclose_gabor(machine, &call, step);
    } else if (operation == MT_OP_VORONOI) {
        run_voronoi_models(machine, &call, step);
    } else {
        Value value = enclose_operation(machine, &call);
        write_value(machine, call.instruction->targets[0], value.model, earlier(step, value.step));
    }
}

void enclose_program(Cell *cell, const PatchCoefficients *coefficients, Model3 base,
                     Model outputs[4]) {
    const mt_program_desc *desc = &coefficients->layer->program->desc;
    float u[2 * LANES], v[2 * LANES];
    store(u, cell->u.corners);
    store(u + LANES, cell->u.middles);
    store(v, cell->v.corners);
    store(v + LANES, cell->v.middles);
    Machine machine;
    machine.cell = cell;
    machine.patch = coefficients;
    machine.desc = desc;
    machine.base = base;
    machine.samples = (Samples){.u = u, .v = v};
    for (int32_t i = 0; i < desc->offset_instruction_count; i++)
        run_instruction(&machine, i);
    for (int k = 0; k < (coefficients->layer->kind == MT_HEIGHT ? 1 : 4); k++) {
        Model output = model_in(&machine, desc->outputs[k]);
        /* What is not finite counts as 0. */
        if (is_constant(output) && !isfinite(output.corners[0]))
            output = constant(0);
        outputs[k] = clamped(output, desc->low[k], desc->high[k]);
        cell->step = earlier(cell->step, step_in(&machine, desc->outputs[k]));
    }
    cell->is_singular = true;
}
