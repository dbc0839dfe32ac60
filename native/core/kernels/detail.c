/* Finds how finely a micro-mesh must sample a program's surface. Its textures say how large their
 * features are. Probes then find what those do not tell: finer octaves, steep ramps and creases. */
#include "kernels/kernels.h"

enum { MOST_PROBES = 512, FEWEST_CELLS = 3, MOST_PROBED_CELLS = 2048, SURVEYED_POINTS = 16 };

/* Point `i` of a sequence that covers a patch evenly, however many of them are taken (R2). */
static Vec2 scattered_point(const PatchCoefficients *coefficients, int i) {
    uint32_t number = (uint32_t)i + 1;
    Vec2 point = {(float)(number * 0xC13FA9A9u >> 8) * 0x1p-24f,
                  (float)(number * 0x91E10DA5u >> 8) * 0x1p-24f};
    return coefficients->quad || point.u + point.v <= 1 ? point : (Vec2){1 - point.u, 1 - point.v};
}

static void place_sample(const Samples *samples, int i, Vec2 at) {
    samples->u[i] = at.u;
    samples->v[i] = at.v;
    samples->spacing[i] = 0;
}

/* The most samples for a unit of length that the program asks for at a few points. */
static float declared_detail(Kernels kernels, const PatchCoefficients *coefficients,
                             const Samples *samples) {
    float details[SURVEYED_POINTS];
    for (int i = 0; i < SURVEYED_POINTS; i++)
        place_sample(samples, i, scattered_point(coefficients, i));
    kernels.evaluate(coefficients, samples, 0, SURVEYED_POINTS);
    kernels.interpret(ONE_PATCH(coefficients, 0, SURVEYED_POINTS), samples, details);
    float most = 0;
    for (int i = 0; i < SURVEYED_POINTS; i++)
        most = maxf(details[i], most);
    return most;
}

/* How far the surface lies from the middles of chords that cross one cell. */
static float largest_sag(Kernels kernels, const PatchCoefficients *coefficients,
                         const Samples *samples, float cells) {
    int probes = (int)clampf(cells * cells, 8, MOST_PROBES);
    for (int i = 0; i < probes; i++) {
        /* Each chord runs along u, v or a diagonal, in a cell that lies within the patch. */
        static const Vec2 ENDS[3][2] = {{{0, 0}, {1, 0}}, {{0, 0}, {0, 1}}, {{1, 0}, {0, 1}}};
        Vec2 corner = scattered_point(coefficients, i);
        for (int k = 0; k < 3; k++) {
            Vec2 in_cell = lerp2(ENDS[i % 3][0], ENDS[i % 3][1], (float)k / 2);
            place_sample(samples, 3 * i + k,
                         (Vec2){lerpf(corner.u, in_cell.u, 1 / cells),
                                lerpf(corner.v, in_cell.v, 1 / cells)});
        }
    }
    kernels.evaluate(coefficients, samples, 0, 3 * (size_t)probes);
    float sag = 0;
    for (size_t i = 0; i < 3 * (size_t)probes; i += 3) {
        Vec3 middle = lerp3(sample_position(samples, i), sample_position(samples, i + 2), 0.5f);
        sag = maxf(distance(sample_position(samples, i + 1), middle), sag);
    }
    return sag;
}

static mt_status program_cells(Kernels kernels, const PatchCoefficients *coefficients,
                               float tolerance, Samples *scratch, float *cells) {
    TRY(samples_reserve(scratch, 3 * MOST_PROBES));
    float size = maxf(length(central_u_tangent(&coefficients->flat)),
                      length(central_v_tangent(&coefficients->flat)));
    /* No chord fits a cliff, but a cell as small as the tolerance lies near enough to it. */
    float most = clampf(size / tolerance, FEWEST_CELLS, 1e9f);
    float found =
        clampf(size * declared_detail(kernels, coefficients, scratch), FEWEST_CELLS, most);
    most = minf(most, MOST_PROBED_CELLS);
    while (found < most && largest_sag(kernels, coefficients, scratch, found) > tolerance)
        found = minf(1.5f * found, most);
    *cells = ceilf(found);
    return MT_OK;
}

typedef struct {
    const mt_surface *surface;
    Kernels kernels;
    float tolerance, *cells;
} Survey;

static mt_status survey_patches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Survey *survey = context;
    Samples scratch = {0};
    mt_status status = MT_OK;
    for (size_t patch = begin; patch < end && status == MT_OK; patch++) {
        PatchCoefficients coefficients;
        gather_coefficients(survey->surface, 4 * (int32_t)patch, &coefficients);
        survey->cells[patch] = 0;
        if (has_program(&coefficients))
            status = program_cells(survey->kernels, &coefficients, survey->tolerance, &scratch,
                                   &survey->cells[patch]);
    }
    samples_free(&scratch);
    return status;
}

mt_status mt_surface_measure_detail(const mt_surface *surface, float tolerance, mt_job *job,
                                    float *cells) {
    return parallel_for(job, (size_t)surface->cage->patch_count, 64, survey_patches,
                        &(Survey){surface, choose_kernels(job), tolerance, cells});
}
