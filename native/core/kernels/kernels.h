/* The loops that exist once for each instruction set. */
#pragma once

#include "pattern/pattern.h"
#include "surface/surface.h"

/* Scratch floats that a PerturbKernel needs for each point of a pattern, and for 8 points more. */
enum { PERTURB_FLOATS = 17 };
/* How a displaced surface gets its shading normal from the cage's. */
typedef enum {
    /* Less the height's gradient. An even height then changes nothing, though it rounds a bevel. */
    BY_GRADIENT,
    /* Plus the change in the geometric normal, which also suits offsets along the surface. */
    BY_DIFFERENCE,
    /* The geometric normal alone. */
    BY_GEOMETRY
} Perturbing;
/* Turns the samples' normals into those of the displaced pattern. `vertices` gives each boundary
 * point's row in `positions`. The offsets of the interior samples must already hold their
 * positions. */
typedef void PerturbKernel(const Pattern *pattern, const Samples *samples, const float *positions,
                           const int32_t *vertices, Perturbing by, float *scratch);

/* Reads a map at `count` points. The arrays have room for that many, rounded up to a multiple of
 * 8. */
typedef void SampleKernel(const mt_map *map, const float *s, const float *t, const float *widths,
                          bool bicubic, size_t count, float *values);

/* Runs the program of a bundle, whose patches have one layer. The samples must have their bases and
 * normals if it reads those. Writes its height to their values and, unless the layer is of heights,
 * its vector. The optional `details` takes its detail. It may write up to 7 samples further. */
typedef void InterpretKernel(const Bundle *bundle, const Samples *samples, float *details);

typedef struct {
    const char *name;
    EvaluateKernel *evaluate;
    BundleKernel *evaluate_bundle;
    PerturbKernel *perturb;
    SampleKernel *sample;
    InterpretKernel *interpret;
} Kernels;

EvaluateKernel evaluate_baseline, evaluate_avx2;
BundleKernel evaluate_bundle_baseline, evaluate_bundle_avx2;
PerturbKernel perturb_baseline, perturb_avx2;
SampleKernel sample_baseline, sample_avx2;
InterpretKernel interpret_baseline, interpret_avx2;
/* The fastest kernels that this CPU and job allow. */
Kernels choose_kernels(const mt_job *job);

/* Runs one instruction of the patch's program on 8 samples, of which it reads only (u, v). Each
 * register has 8 floats. The instruction must not be MT_OP_POINT. */
void interpret_one(const PatchCoefficients *coefficients, const Samples *samples, int32_t index,
                   float *registers);
