/* A height field is a flat patch that bilinear maps move along one direction, as on a terrain or
 * within a machined part's face. Its enclosure is a weighted sum of scans, so it needs no models.
 */
#pragma once

#include "enclosure/scan.h"

/* It has one view under UVs, and up to three under a triplanar projection. */
typedef struct {
    const PatchCoefficients *coefficients;
    int view_count; /* 0 if the patch is no height field */
    int axes[3];    /* of triplanar views */
    float gains[3]; /* how far a value of 1 moves the surface, in the world */
} HeightField;

/* What scans leave out, which is rounding for the most part, must be within `slack` in the world.
 */
HeightField as_height_field(const PatchCoefficients *coefficients, const float *to_world,
                            float slack);

/* A triangle in a patch's domain. The last corner repeats the first. */
typedef struct {
    float u[4], v[4];
} DomainTriangle;

/* Whether the field holds over a triangle, which it does not where a band or a limit acts. */
bool is_field_over(const HeightField *field, const DomainTriangle *triangle);

/* What a field is found to be over some triangles. */
typedef struct {
    Deviations views[3][MOST_SCANS];
    float bounds[MOST_SCANS]; /* on the sum of the views, in the world; may be infinite */
} FieldScans;

/* Scans up to MOST_SCANS triangles. `negligible` and `decisive` are as in a MapTriangle, but in the
 * world. */
void scan_field(const HeightField *field, ScanKernel *scan, const DomainTriangle *triangles,
                int count, float negligible, float decisive, FieldScans *scans);
