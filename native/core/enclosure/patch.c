/* Encloses the surface rule, step by step as kernels/evaluate.h applies it. */
#include "enclosure/cell.h"
#include "surface/carrying.h"
#include "texture/blocks.h"

mt_status prepare_enclosures(const mt_surface *surface, mt_job *job) {
    for (int32_t i = 0; i < surface->desc.layer_count; i++) {
        const mt_layer *layer = &surface->desc.layers[i];
        for (int32_t k = 0; k < layer->tile_count * layer_channels(layer); k++)
            TRY(require_blocks(layer->maps[k], job));
        for (int32_t k = 0; layer->program && k < layer->program->desc.image_count; k++)
            TRY(require_blocks(layer->program->desc.images[k].map, job));
    }
    return MT_OK;
}

bool may_have_steps(const PatchCoefficients *coefficients) {
    const mt_layer *layer = coefficients->layer;
    return layer && (layer->program || layer->tiles || layer->maps[0]->wrap_u == MT_CLIP ||
                     (!layer->uvs && layer->mapping != MT_TRIPLANAR));
}

/* The weights of the bends, which are quadratic on a triangle and products of two such on a quad.
 */
static void enclose_weights(const Cell *cell, float quad, Model weights[BENDS]) {
    Floats corners[BENDS], middles[BENDS];
    bend_weights(quad, cell->u.corners, cell->v.corners, corners);
    bend_weights(quad, cell->u.middles, cell->v.middles, middles);
    float rise = largest_rise(cell->u) + largest_rise(cell->v);
    float sag = quad * largest_rise(cell->u) * largest_rise(cell->v) / 4;
    for (int k = 0; k < BENDS; k++)
        weights[k] = (Model){corners[k], middles[k], beyond_quadratic(rise, sag, rise, sag)};
}

bool has_one_direction(const PatchCoefficients *coefficients, float noise) {
    const Bilinear3 *d = &coefficients->direction;
    float spread = 0;
    for (int k = 0; k < BENDS; k++)
        spread += coefficients->bends[k].spread;
    Vec3 change = {variation(d->x), variation(d->y), variation(d->z)};
    return spread < noise / 10 && length(mul(change, coefficients->unit_scale)) < noise &&
           coefficients->mitre.origin > 0;
}

/* Whether the directions are unit vectors with the bends' own spreads, as on a smooth surface.
 * Their blend then has the very length that it is divided by. */
static bool blends_normals(const PatchCoefficients *coefficients) {
    const Floats U = {0, 1, 1, 0}, V = {0, 0, 1, 1};
    Floats3 d = mul3(blend3(&coefficients->direction, U, V), coefficients->unit_scale);
    Floats3 sides = {d.x - (Floats){d.x[1], d.x[2], d.x[3], d.x[0]},
                     d.y - (Floats){d.y[1], d.y[2], d.y[3], d.y[0]},
                     d.z - (Floats){d.z[1], d.z[2], d.z[3], d.z[0]}};
    Floats3 across = {d.x - (Floats){d.x[2], d.x[3]}, d.y - (Floats){d.y[2], d.y[3]},
                      d.z - (Floats){d.z[2], d.z[3]}};
    Floats spreads = dot3(sides, sides);
    Floats diagonals = dot3(across, across);
    const Bend *bends = coefficients->bends;
    float quad = coefficients->quad;
    float misses =
        fabsf(spreads[0] - bends[0].spread) + fabsf(spreads[3] - bends[3].spread) +
        quad * (fabsf(spreads[1] - bends[1].spread) + fabsf(spreads[2] - bends[2].spread)) +
        fabsf(quad * diagonals[0] + diagonals[1] - bends[ACROSS].spread);
    return misses + fabsf(coefficients->mitre.origin - 1) + variation(coefficients->mitre) < 4e-6f;
}

static Model3 enclose_direction(const Cell *cell, const PatchCoefficients *coefficients,
                                const Model weights[BENDS]) {
    Model squared_length = constant(1);
    for (int k = 0; k < BENDS; k++)
        squared_length = minus(squared_length, scaled(weights[k], coefficients->bends[k].spread));
    Model3 direction = blended3(cell, &coefficients->direction);
    if (!blends_normals(coefficients)) {
        Model3 measured = scaled3(direction, coefficients->unit_scale);
        Model mitre = blended(cell, coefficients->mitre);
        Model floor = quotient(dot_product(measured, measured), product(mitre, mitre));
        squared_length = maximum(squared_length, narrowed(floor, (Range){0, 1}));
    }
    squared_length = maximum(squared_length, constant(LEAST_SQUARED_NORMAL));
    return product3(direction, inverse_root(squared_length, LEAST_SQUARED_NORMAL));
}

static Floats3 carried_at(const PatchCoefficients *coefficients, Floats u, Floats v) {
    return carried_direction(coefficients, u, v, (float[LANES]){0});
}

/* The carried direction's radius is an estimate, and no bound. It is twice what the bands have in
 * the reference pose, which finds their kinks, plus twice what six more points show. */
static Model3 estimate_carried(Cell *cell, const PatchCoefficients *coefficients) {
    Model u = cell->u;
    Model v = cell->v;
    Model3 found = through(carried_at(coefficients, u.corners, v.corners),
                           carried_at(coefficients, u.middles, v.middles));
    Model3 at_rest = blended3(cell, &coefficients->carrier.rest_upright.corners);
    at_rest = enclose_bands(cell, coefficients, at_rest);
    float radius = length((Vec3){at_rest.x.radius, at_rest.y.radius, at_rest.z.radius});
    float strayed = 0;
    for (float share = 0.25f; share < 1; share += 0.5f) {
        Floats3 truth = carried_at(coefficients, along_sides(u, share), along_sides(v, share));
        Floats3 gap = {truth.x - along_sides(found.x, share), truth.y - along_sides(found.y, share),
                       truth.z - along_sides(found.z, share)};
        strayed = maxf(strayed, sqrtf(most(dot3(gap, gap))));
    }
    found.x.radius = found.y.radius = found.z.radius = 2 * (radius + strayed);
    return found;
}

/* vector_offset of surface/rule.h, but for the part along the direction. */
static Model3 enclose_vector(const Cell *cell, const PatchCoefficients *coefficients,
                             const Model values[3]) {
    Model3 offset = {values[0], values[1], values[2]};
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        Model3 normal = normalized(blended3(cell, &coefficients->normal));
        Model3 bitangent =
            normalized(cross_product(normal, blended3(cell, &coefficients->tangent)));
        offset = plus3(product3(cross_product(bitangent, normal), values[0]),
                       product3(bitangent, scaled(values[2], coefficients->handedness)));
    }
    return scaled3(offset, coefficients->inverse_scale);
}

void enclose_patch(Cell *cell, const PatchCoefficients *coefficients, Model3 *base,
                   Model3 *offset) {
    const mt_layer *layer = coefficients->layer;
    bool is_straight = !layer || has_one_direction(coefficients, cell->noise);
    Model weights[BENDS];
    if (coefficients->curved || !is_straight)
        enclose_weights(cell, coefficients->quad, weights);
    *base = blended3(cell, &coefficients->flat);
    for (int k = 0; coefficients->curved && k < BENDS; k++)
        *base = plus3(*base, along(coefficients->bends[k].bulge, weights[k]));
    if (!layer) {
        *offset = constant3((Vec3){0});
        return;
    }
    Vec3 first = bilinear3_at(&coefficients->direction, 0, 0);
    Model3 direction =
        is_straight ? constant3(first) : enclose_direction(cell, coefficients, weights);
    if (coefficients->carried)
        direction = estimate_carried(cell, coefficients);
    else if (coefficients->bands.count)
        direction = enclose_bands(cell, coefficients, direction);

    Model strength = scaled(blended(cell, coefficients->mask), layer->strength);
    float gain = most(magnitude(strength.corners)) *
                 sqrtf(most(dot3(corners_of(direction), corners_of(direction))));
    Model values[4];
    Model3 vector;
    if (is_zero(strength)) {
        *offset = constant3((Vec3){0});
        return;
    } else if (layer->program) {
        enclose_program(cell, coefficients, *base, values);
        values[0] = product(shifted(values[0], -layer->midlevel), strength);
        if (layer->kind != MT_HEIGHT)
            vector = product3((Model3){values[1], values[2], values[3]}, strength);
    } else if (layer->kind == MT_HEIGHT) {
        values[0] = product(enclose_maps(cell, coefficients, 0, gain), strength);
    } else {
        for (int k = 0; k < 3; k++)
            values[k] = product(enclose_maps(cell, coefficients, k, 0), strength);
        vector = enclose_vector(cell, coefficients, values);
        if (layer->kind == MT_TANGENT_VECTOR)
            vector = plus3(vector, product3(direction, values[1]));
        values[0] = constant(0);
    }
    if (coefficients->limited) {
        *offset = enclose_limited(cell, coefficients, *base, direction, values[0],
                                  layer->kind == MT_HEIGHT ? NULL : &vector);
        return;
    }
    *offset = product3(direction, values[0]);
    if (layer->kind != MT_HEIGHT)
        *offset = plus3(*offset, vector);
}
