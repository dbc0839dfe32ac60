/* The preview's public declarations. */
#pragma once

#include "microtess.h"

/* ---- Preview: a surface and a plan as tables for the shaders in microtess/shaders ---- */

/* A texel is 4 floats. An index is stored as the float whose bits are index + MT_INDEX_BIAS, since
 * Blender uploads only floats and GPUs may flush denormal ones. */
enum {
    MT_INDEX_BIAS = 16777216,
    MT_PATCH_TEXELS = 26,
    MT_LEAF_TEXELS = 7,
    MT_BAND_FLOATS = 1048576
};

/* How two rows of a pattern are joined, for all their lengths. Takes MT_BAND_FLOATS. */
MT_API mt_status mt_preview_bands(float *bands);

typedef struct {
    int64_t texels, heights;
    uint64_t maps_digest; /* equal for living surfaces that have the same maps */
} mt_layer_sizes;

/* Describes the layers in `texels`, and copies all their maps to `heights`. Either may be null. */
MT_API mt_layer_sizes mt_preview_layers(const mt_surface *surface, float *texels, float *heights);

/* `uvs`, per corner and optional, are for shading. Takes MT_PATCH_TEXELS for each patch. */
MT_API mt_status mt_preview_patches(const mt_surface *surface, const float *uvs, mt_job *job,
                                    float *patches);

typedef struct {
    int32_t leaves, stops, edge_stops, pins, even_bands;
} mt_plan_sizes;

MT_API mt_plan_sizes mt_preview_sizes(const mt_plan *plan);

/* `stops` takes a texel for each vertex of each line. `pins` takes xyz for each vertex on the
 * cage's edges, so that patches share its very bits. `pose` is any surface of the plan's cage. */
MT_API mt_status mt_preview_lines(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                                  float *stops, float *pins);

typedef struct {
    const float *bands, *patches;
    const float *planes; /* 4 floats each, in object space; what is seen has ax + by + cz + d > 0 */
    int32_t plane_count;
    const int32_t *face_groups; /* optional; the triangles of a group come together */
    int32_t group_count;
} mt_sight_desc;

typedef struct {
    int32_t leaves, points, triangles;
    uint64_t digest; /* equal while the same leaves of a plan are seen */
} mt_seen;

/* Writes MT_LEAF_TEXELS for each leaf that may be seen, and for each group where its triangle
 * strip begins, in pairs of points, followed by where the last ends. */
MT_API mt_status mt_preview_leaves(const mt_plan *plan, const mt_surface *pose,
                                   const mt_sight_desc *desc, mt_job *job, float *leaves,
                                   int32_t *group_starts, mt_seen *seen);
