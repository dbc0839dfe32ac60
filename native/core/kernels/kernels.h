/* The loops that exist once for each instruction set. */
#pragma once

#include "pattern/pattern.h"
#include "surface/surface.h"

/* The interior's offsets are its positions by now. `scratch` has room for TILT_FLOATS for each
 * point, and for 8 points more. */
enum { PERTURB_FLOATS = 16 };
typedef void PerturbKernel(const Pattern *pattern, const Samples *samples, const float *positions,
                           const int32_t *vertices, bool own_normals, float *scratch);

/* The arrays have room for `count` values, rounded up to a multiple of 8. */
typedef void SampleKernel(const mt_map *map, const float *s, const float *t, const float *widths,
                          bool bicubic, size_t count, float *values);

typedef struct {
    const char *name;
    EvaluateKernel *evaluate;
    PerturbKernel *perturb;
    SampleKernel *sample;
} Kernels;

EvaluateKernel evaluate_baseline, evaluate_avx2;
PerturbKernel perturb_baseline, perturb_avx2;
SampleKernel sample_baseline, sample_avx2;
Kernels choose_kernels(const mt_job *job);
