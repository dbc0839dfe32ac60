/* Carries the cage's attributes over to the result. */
#include "base/srgb.h"
#include "fill/fill.h"

#define LANES 4
#include "base/lanes.h"

mt_status prepare_attributes(FillContext *fill) {
    bool needs_srgb = false;
    for (int32_t i = 0; i < fill->out->attribute_count; i++) {
        const mt_attribute *attribute = &fill->out->attributes[i];
        if (attribute->size < 1 || attribute->size > MAX_ATTRIBUTE_SIZE ||
            (attribute->carry == MT_BLEND_FLOATS && attribute->size % 4) ||
            (attribute->carry == MT_BLEND_SRGB_BYTES && attribute->size != 4))
            return MT_BAD_ARGUMENT;
        needs_srgb |= attribute->carry == MT_BLEND_SRGB_BYTES;
        fill->carries_to_points |= attribute->element == MT_ON_POINTS;
        fill->carries_to_edges |= attribute->element == MT_ON_EDGES;
    }
    for (int byte = 0, step = 0; needs_srgb && byte < 256; byte++) {
        fill->srgb_to_linear[byte] = srgb_to_linear((float)byte / 255);
        float limit = srgb_to_linear(((float)byte + 0.5f) / 255) * SRGB_STEPS;
        while (step <= SRGB_STEPS && (float)step < limit)
            fill->linear_to_srgb[step++] = (uint8_t)byte;
    }
    return MT_OK;
}

/* Interpolates one float of the corners. With these weights, an edge's points get the same bits
 * from both sides. */
INLINE Floats blend_lanes(const char *const sources[4], int sides, size_t component, Floats u,
                          Floats v) {
    float corners[4];
    for (int k = 0; k < 4; k++)
        memcpy(&corners[k], sources[k] + 4 * component, 4);
    Floats w2 = (float)(sides == 4) * u * v;
    Floats w3 = v - w2;
    return (1 - u - w3) * corners[0] + (u - w2) * corners[1] + w2 * corners[2] + w3 * corners[3];
}

INLINE void blend_floats(const char *const sources[4], int sides, size_t components, Points points,
                         float *restrict values) {
    for (size_t i = 0; i < (size_t)points.count; i += LANES) {
        Floats u = load(points.u + i);
        Floats v = load(points.v + i);
        if (components == 2) {
            Floats s = blend_lanes(sources, sides, 0, u, v);
            Floats t = blend_lanes(sources, sides, 1, u, v);
            store(values + 2 * i, __builtin_shufflevector(s, t, 0, 4, 1, 5));
            store(values + 2 * i + LANES, __builtin_shufflevector(s, t, 2, 6, 3, 7));
            continue;
        }
        for (size_t c = 0; c < components; c++) {
            Floats blended = blend_lanes(sources, sides, c, u, v);
            EACH_LANE values[(i + (size_t)lane) * components + c] = blended[lane];
        }
    }
}

/* Interpolates byte colours in linear light, as Blender does. Alpha is linear already. */
static void blend_bytes(const FillContext *fill, const char *const sources[4], int sides,
                        Points points, uint8_t *values) {
    for (size_t c = 0; c < 4; c++) {
        float corners[4] = {0};
        for (int k = 0; k < sides; k++)
            corners[k] = c < 3 ? fill->srgb_to_linear[(uint8_t)sources[k][c]]
                               : (uint8_t)sources[k][c] / 255.0f;
        Bilinear blend = bilinear(corners, sides);
        for (size_t i = 0; i < (size_t)points.count; i++) {
            float value = clampf(bilinear_at(blend, points.u[i], points.v[i]), 0, 1);
            values[4 * i + c] = c < 3 ? fill->linear_to_srgb[(int)(value * SRGB_STEPS + 0.5f)]
                                      : (uint8_t)(value * 255 + 0.5f);
        }
    }
}

static void copy_nearest(const mt_attribute *attribute, const char *const sources[4], int sides,
                         Points points, char *values) {
    size_t size = (size_t)attribute->size;
    for (int32_t i = 0; i < points.count; i++, values += size) {
        float u = points.u[i];
        float v = points.v[i];
        float w = 1 - u - v;
        int nearest = sides == 4        ? (v > 0.5f ? 3 - (u > 0.5f) : u > 0.5f)
                      : w >= maxf(u, v) ? 0
                      : u >= v          ? 1
                                        : 2;
        Vec2 corner = domain_corner(nearest, sides);
        if (attribute->carry == MT_COPY_EXACT && (u != corner.u || v != corner.v))
            memset(values, 0, size);
        else
            memcpy(values, sources[nearest], size);
    }
}

/* Makes room in the scratch's `values` for interpolating at so many points. */
static mt_status reserve_values(Scratch *scratch, const mt_attribute *attribute, int32_t count) {
    return RESERVE(scratch->values, ((size_t)count + LANES) * (size_t)attribute->size / 4);
}

/* Writes the attribute's value at each point. It may read and write up to 3 points further. */
INLINE void interpolate(const FillContext *fill, const mt_attribute *attribute, Points points,
                        void *values) {
    const mt_cage *cage = fill->cage;
    size_t size = (size_t)attribute->size;
    int sides = patch_sides(cage, points.patch);
    const char *sources[4];
    for (int k = 0; k < 4; k++) {
        int32_t corner = cage->half_edge_corners[4 * points.patch + mini(k, sides - 1)];
        size_t index =
            (size_t)(attribute->element == MT_ON_POINTS ? cage->desc.corner_vertices[corner]
                                                        : corner);
        sources[k] = (const char *)attribute->source + index * size;
    }
    if (attribute->carry == MT_BLEND_FLOATS)
        blend_floats(sources, sides, size / 4, points, values);
    else if (attribute->carry == MT_BLEND_SRGB_BYTES)
        blend_bytes(fill, sources, sides, points, values);
    else
        copy_nearest(attribute, sources, sides, points, values);
}

/* Writes the attribute's value at each of a group's points to the scratch's `values`. */
static mt_status interpolate_group(const FillContext *fill, Scratch *scratch,
                                   const mt_attribute *attribute, const Group *group) {
    TRY(reserve_values(scratch, attribute, group->pattern->point_count));
    for (int part = 0; part < 2; part++) {
        const size_t *starts = part ? group->interiors : group->boundaries;
        for (int k = 0; k < group->count; k++)
            interpolate(fill, attribute,
                        points_from(group_points(scratch, group, k, starts[k + 1]), starts[k]),
                        (char *)scratch->values.items + starts[k] * (size_t)attribute->size);
    }
    return MT_OK;
}

/* Runs a statement with SIZE set to `size`. For the usual sizes it is a constant, which lets the
 * compiler turn each copy into one move. */
#define WITH_CONSTANT(size, statement)                                                             \
    switch (size) {                                                                                \
    case 1: {                                                                                      \
        enum { SIZE = 1 };                                                                         \
        statement;                                                                                 \
    } break;                                                                                       \
    case 4: {                                                                                      \
        enum { SIZE = 4 };                                                                         \
        statement;                                                                                 \
    } break;                                                                                       \
    case 8: {                                                                                      \
        enum { SIZE = 8 };                                                                         \
        statement;                                                                                 \
    } break;                                                                                       \
    case 12: {                                                                                     \
        enum { SIZE = 12 };                                                                        \
        statement;                                                                                 \
    } break;                                                                                       \
    default: {                                                                                     \
        size_t SIZE = (size_t)(size);                                                              \
        statement;                                                                                 \
    }                                                                                              \
    }

/* Copies one source value to a range of targets. A source of -1 gives zeros. */
static void repeat(const mt_attribute *attribute, int32_t source, int32_t first, int32_t count) {
    static const char ZEROS[MAX_ATTRIBUTE_SIZE];
    size_t size = (size_t)attribute->size;
    char *restrict target = (char *)attribute->target + (size_t)first * size;
    const char *restrict value =
        source < 0 ? ZEROS : (const char *)attribute->source + (size_t)source * size;
    WITH_CONSTANT(attribute->size,
                  for (size_t i = 0; i < (size_t)count; i++) memcpy(target + i * SIZE, value, SIZE))
}

#define EACH_ATTRIBUTE(fill, kind)                                                                 \
    for (int32_t index_ = 0; index_ < (fill)->out->attribute_count; index_++)                      \
        if ((attribute = &(fill)->out->attributes[index_])->element == (kind))

mt_status carry_to_points(const FillContext *fill, Scratch *scratch, Points points) {
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_POINTS) {
        TRY(reserve_values(scratch, attribute, points.count));
        interpolate(fill, attribute, points, scratch->values.items);
        const char *values = (const char *)scratch->values.items;
        char *target = attribute->target;
        WITH_CONSTANT(
            attribute->size,
            for (size_t i = 0; i < (size_t)points.count; i++) if (points.vertices[i] >= 0)
                memcpy(target + (size_t)points.vertices[i] * SIZE, values + i * SIZE, SIZE))
    }
    return MT_OK;
}

mt_status carry_to_group(const FillContext *fill, Scratch *scratch, const Group *group) {
    const Subpatch *first = group->subpatches;
    const Pattern *pattern = group->pattern;
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_CORNERS) {
        TRY(interpolate_group(fill, scratch, attribute, group));
        const char *values = (const char *)scratch->values.items;
        const int32_t *corners = pattern->corner_points;
        char *target = (char *)attribute->target + (size_t)first->corners * (size_t)attribute->size;
        size_t count = (size_t)pattern->corner_count;
        if (attribute->size == 8) {
            stream_pairs(target, values, corners, count);
            continue;
        }
        WITH_CONSTANT(attribute->size,
                      for (size_t i = 0; i < count; i++)
                          memcpy(target + i * SIZE, values + (size_t)corners[i] * SIZE, SIZE))
    }
    EACH_ATTRIBUTE(fill, MT_ON_FACES) {
        for (int k = 0; k < group->count; k++)
            repeat(attribute, fill->cage->patch_faces[first[k].region.patch], first[k].faces,
                   faces_of(group, k));
    }
    carry_to_edges(fill, -1, first->edges, pattern->inner_edge_count);
    return MT_OK;
}

void carry_to_edges(const FillContext *fill, int32_t cage_edge, int32_t first, int32_t count) {
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_EDGES) {
        repeat(attribute, cage_edge, first, count);
    }
}

void carry_to_loose_vertex(const FillContext *fill, int32_t cage_vertex, int32_t vertex) {
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_POINTS) {
        repeat(attribute, cage_vertex, vertex, 1);
    }
}
