/* Carries the cage's attributes over to the result. */
#include "base/srgb.h"
#include "fill/fill.h"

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

/* Interpolates the corners' floats. With these weights, an edge's points get the same bits from
 * both sides. */
static void blend_floats(const char *const sources[4], int sides, size_t components, Points points,
                         float *values) {
    float quad = sides == 4;
    for (size_t c = 0; c < components; c++) {
        float corners[4];
        for (int k = 0; k < 4; k++)
            memcpy(&corners[k], sources[mini(k, sides - 1)] + 4 * c, 4);
        for (size_t i = 0; i < (size_t)points.count; i++) {
            float u = points.u[i];
            float v = points.v[i];
            float w2 = quad * u * v;
            float w3 = v - w2;
            values[i * components + c] = (1 - u - w3) * corners[0] + (u - w2) * corners[1] +
                                         w2 * corners[2] + w3 * corners[3];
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

/* Writes the attribute's value at each point to the scratch's `values`. */
static mt_status interpolate(const FillContext *fill, Scratch *scratch,
                             const mt_attribute *attribute, Points points) {
    const mt_cage *cage = fill->cage;
    size_t size = (size_t)attribute->size;
    int sides = patch_sides(cage, points.patch);
    const char *sources[4] = {0};
    TRY(RESERVE(scratch->values, (size_t)points.count * size / 4 + 1));
    for (int k = 0; k < sides; k++) {
        int32_t corner = cage->half_edge_corners[4 * points.patch + k];
        size_t index =
            (size_t)(attribute->element == MT_ON_POINTS ? cage->desc.corner_vertices[corner]
                                                        : corner);
        sources[k] = (const char *)attribute->source + index * size;
    }
    if (attribute->carry == MT_BLEND_FLOATS)
        blend_floats(sources, sides, size / 4, points, scratch->values.items);
    else if (attribute->carry == MT_BLEND_SRGB_BYTES)
        blend_bytes(fill, sources, sides, points, (uint8_t *)scratch->values.items);
    else
        copy_nearest(attribute, sources, sides, points, (char *)scratch->values.items);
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
    default: {                                                                                     \
        size_t SIZE = (size_t)(size);                                                              \
        statement;                                                                                 \
    }                                                                                              \
    }

/* Copies one source value to a range of targets. A source of -1 gives zeros. */
static void repeat(const mt_attribute *attribute, int32_t source, int32_t first, int32_t count) {
    char value[MAX_ATTRIBUTE_SIZE] = {0};
    char *target = (char *)attribute->target + (size_t)first * (size_t)attribute->size;
    if (source >= 0)
        memcpy(value, (const char *)attribute->source + (size_t)source * (size_t)attribute->size,
               (size_t)attribute->size);
    WITH_CONSTANT(attribute->size,
                  for (size_t i = 0; i < (size_t)count; i++) memcpy(target + i * SIZE, value, SIZE))
}

#define EACH_ATTRIBUTE(fill, kind)                                                                 \
    for (int32_t index_ = 0; index_ < (fill)->out->attribute_count; index_++)                      \
        if ((attribute = &(fill)->out->attributes[index_])->element == (kind))

mt_status carry_to_points(const FillContext *fill, Scratch *scratch, Points points) {
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_POINTS) {
        TRY(interpolate(fill, scratch, attribute, points));
        const char *values = (const char *)scratch->values.items;
        char *target = attribute->target;
        WITH_CONSTANT(
            attribute->size,
            for (size_t i = 0; i < (size_t)points.count; i++) if (points.vertices[i] >= 0)
                memcpy(target + (size_t)points.vertices[i] * SIZE, values + i * SIZE, SIZE))
    }
    return MT_OK;
}

mt_status carry_to_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                            const Pattern *pattern, Points points) {
    const mt_attribute *attribute;
    EACH_ATTRIBUTE(fill, MT_ON_CORNERS) {
        TRY(interpolate(fill, scratch, attribute, points));
        const char *values = (const char *)scratch->values.items;
        const int32_t *corners = pattern->corner_points;
        char *target =
            (char *)attribute->target + (size_t)subpatch->corners * (size_t)attribute->size;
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
        repeat(attribute, fill->cage->patch_faces[points.patch], subpatch->faces,
               pattern->face_count);
    }
    carry_to_edges(fill, -1, subpatch->edges, pattern->inner_edge_count);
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
