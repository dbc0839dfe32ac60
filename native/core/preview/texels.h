/* The records of the preview's tables, which the shaders in microtess/preview/glsl read. */
#pragma once

#include "microtess.h"
#include "pattern/row.h"
#include "surface/surface.h"

typedef struct {
    float x, y, z, w;
} Texel;

/* One patch's coefficients, in the order that patch.glsl names. */
typedef struct {
    Bilinear3 flat, direction, normal;
    Bilinear mitre;
    Bend bends[BENDS];
    Bilinear mask, uv_per_length;
    union {
        struct {
            Bilinear s, t;
            Vec2 low, high;
            Bilinear3 tangent;
        };
        struct {
            Bilinear3 box, box_normal;
        };
    };
    Bilinear shading_u, shading_v;
    float quad, layer, handedness, shades_flat;
    /* A list is a run of texels, each of which has a strip's first texel as its x. If the
     * patch is carried, its first such texel has that of its Carrier as y, and 1 as z. */
    float band_list, band_count, border_list, border_count;
} PatchRecord;

_Static_assert(sizeof(PatchRecord) == MT_PATCH_TEXELS * sizeof(Texel), "patch record");

enum { CARRIER_TEXELS = 30 };
_Static_assert(sizeof(Carrier) == CARRIER_TEXELS * sizeof(Texel), "carrier, as in bands.glsl");

/* The floats of one band. A subpatch is drawn as one triangle strip, made of rungs of two points. A
 * band holds its number of rungs, and then for each its outer point times BAND_FLOATS plus its
 * inner one. */
enum { BAND_FLOATS = 2 * MAX_FACTOR };
_Static_assert(MT_BAND_FLOATS == 2 * MAX_FACTOR * MAX_FACTOR * BAND_FLOATS, "band table");

static inline int32_t band_start(int even, int32_t outer, int32_t row) {
    return ((even * MAX_FACTOR + outer - 1) * MAX_FACTOR + row - 1) * BAND_FLOATS;
}

/* The depth of a subpatch that cannot be seen. */
static const float UNSEEN = -1;

/* An index as the float that the shaders' as_index reads. */
static inline float stored_index(int64_t index) {
    uint32_t bits = (uint32_t)(index + MT_INDEX_BIAS);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
