/* Fills the unknown parts of a grid from the known ones (pull-push; Gortler et al., The Lumigraph,
 * 1996). */
#pragma once

#include "base/parallel.h"

/* A grid of values, and which of them are known. */
typedef struct {
    float *values;
    uint8_t *known;
    int32_t width, height;
    ptrdiff_t stride; /* of the values */
} Canvas;

/* Makes a canvas of half this size, rounded up, in which nothing is known. */
mt_status new_half_canvas(int32_t width, int32_t height, Arena *arena, Canvas *half);
/* The bilinear value of such a canvas at a texel of the full size. */
float enlarged(const Canvas *half, int32_t x, int32_t y);
/* Gives each unknown texel the mean of its known neighbours, or else the value of a level half the
 * size. Each level is then relaxed `sweeps` times, towards a membrane that spans the hole. */
mt_status fill_holes(const Canvas *canvas, int sweeps, mt_job *job, Arena *scratch);
