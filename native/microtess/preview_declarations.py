"""Makes the declarations of native/core/preview.h known to cffi."""

import functools
from typing import Any

from . import core

DECLARATIONS = """
enum {
    MT_INDEX_BIAS = 16777216,
    MT_PATCH_TEXELS = 26,
    MT_LEAF_TEXELS = 7,
    MT_BAND_FLOATS = 1048576
};
mt_status mt_preview_bands(float *bands);
typedef struct {
    int64_t texels, heights;
    uint64_t maps_digest;
} mt_layer_sizes;
mt_layer_sizes mt_preview_layers(const mt_surface *surface, float *texels, float *heights);
mt_status mt_preview_patches(const mt_surface *surface, const float *uvs, mt_job *job,
                                    float *patches);
typedef struct {
    int32_t leaves, stops, edge_stops, pins, even_bands;
} mt_plan_sizes;
mt_plan_sizes mt_preview_sizes(const mt_plan *plan);
mt_status mt_preview_lines(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                                  float *stops, float *pins);
typedef struct {
    const float *bands, *patches;
    const float *planes;
    int32_t plane_count;
    const int32_t *face_groups;
    int32_t group_count;
} mt_sight_desc;
typedef struct {
    int32_t leaves, points, triangles;
    uint64_t digest;
} mt_seen;
mt_status mt_preview_leaves(const mt_plan *plan, const mt_surface *pose,
                                   const mt_sight_desc *desc, mt_job *job, float *leaves,
                                   int32_t *group_starts, mt_seen *seen);
"""


@functools.cache
def library() -> Any:
    loaded = core.library()
    core.ffi.cdef(DECLARATIONS)
    return loaded
