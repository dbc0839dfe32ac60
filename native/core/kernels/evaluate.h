/* The surface at LANES points at once. Compiled once per instruction set, as EVALUATE. */
#include "kernels/kernels.h"
#include "texture/sampling.h"

/* A patch that ends on a tile's border belongs to the tile it lies in. */
static Floats sample_tiles(const Form *form, int channel, Floats s, Floats t, Floats width) {
    const mt_layer *layer = form->layer;
    Vec2 low = {floorf(form->low.u + 1e-4f), floorf(form->low.v + 1e-4f)};
    Vec2 high = {maxf(ceilf(form->high.u - 1e-4f) - 1, low.u),
                 maxf(ceilf(form->high.v - 1e-4f) - 1, low.v)};
    Ints column = floor_to_ints(clamp(clamp(s, low.u, high.u), 0, 9));
    Ints row = floor_to_ints(clamp(clamp(t, low.v, high.v), 0, 99));
    Floats value = splat(layer->midlevel);
    for (int32_t i = 0; i < layer->tile_count; i++) {
        Ints here = 1001 + column + 10 * row == layer->tiles[i];
        if (any(here))
            value =
                choose(here,
                       sample_map(layer->maps[i * layer_channels(layer) + channel],
                                  s - to_floats(column), t - to_floats(row), width, layer->bicubic),
                       value);
    }
    return value;
}

/* Each of the three views is seen from outside, upright and unmirrored. */
static Floats sample_box(const Form *form, int channel, Floats u, Floats v, Floats width) {
    const float *m = form->layer->transform;
    Floats3 p = blend3(&form->box, u, v), n = normalize3(blend3(&form->box_normal, u, v));
    Floats facing[3] = {n.x, -n.y, n.z}, across[3] = {p.y, p.x, p.x}, up[3] = {p.z, p.z, p.y};
    Floats sum = {0}, total = {0};
    for (int axis = 0; axis < 3; axis++) {
        Floats squared = facing[axis] * facing[axis],
               weight = at_least(squared * squared - BOX_CUTOFF, 0);
        if (!any(weight > 0))
            continue;
        Floats s = 0.5f + choose(facing[axis] < 0, -across[axis], across[axis]),
               t = 0.5f + up[axis];
        sum += weight * (sample_map(form->layer->maps[channel], m[0] * s + m[1] * t + m[2],
                                    m[3] * s + m[4] * t + m[5], width, form->layer->bicubic) -
                         form->layer->midlevel);
        total += weight;
    }
    return sum / at_least(total, 1e-20f);
}

INLINE Floats displacement(const Form *form, int channel, Floats u, Floats v, Floats spacing) {
    const mt_layer *layer = form->layer;
    Floats width = spacing * blend(form->uv_per_length, u, v) * layer->filter, value;
    if (layer->uvs) {
        Floats s = blend(form->s, u, v), t = blend(form->t, u, v);
        value = (layer->tiles ? sample_tiles(form, channel, s, t, width)
                              : sample_map(layer->maps[channel], s, t, width, layer->bicubic)) -
                layer->midlevel;
    } else {
        value = sample_box(form, channel, u, v, width);
    }
    return value * layer->strength * blend(form->mask, u, v);
}

/* In tangent space, red is along u, green along the normal and blue along v, as in Cycles. */
static Floats3 vector_offset(const Form *form, Floats u, Floats v, Floats spacing,
                             Floats3 direction, Floats3 normal) {
    Floats values[3];
    for (int channel = 0; channel < 3; channel++)
        values[channel] = displacement(form, channel, u, v, spacing);
    Floats3 offset = {values[0], values[1], values[2]}, lift = {0};
    if (form->layer->kind == MT_TANGENT_VECTOR) {
        Floats3 bitangent = normalize3(cross3(normal, blend3(&form->tangent, u, v)));
        offset = add3(scale3(cross3(bitangent, normal), values[0]),
                      scale3(bitangent, values[2] * form->handedness));
        lift = scale3(direction, values[1]);
    }
    Vec3 unit = form->inverse_scale;
    return add3(lift, (Floats3){offset.x * unit.x, offset.y * unit.y, offset.z * unit.z});
}

static Floats micro_heights(const Form *form, Floats u, Floats v) {
    Floats weights[3] = {1 - u - v, u, v}, heights = {0};
    u = weights[(4 - form->turn) % 3], v = weights[(5 - form->turn) % 3];
    const mt_lattice *lattice = form->micro->lattice;
    int level = lattice->levels[form->triangle], n = 1 << level;
    Ints i = __builtin_convertvector(clamp(u, 0, 1) * (float)n + 0.5f, Ints);
    Ints j = __builtin_convertvector(clamp(v, 0, 1) * (float)n + 0.5f, Ints);
    Ints inside = (i > 0) & (j > 0) & (i + j < n);
    Ints samples = first_interior(lattice, form->triangle, level) + INTERIOR_INDEX(n, i, j);
    EACH_LANE heights[lane] = inside[lane]
                                  ? form->micro->heights[samples[lane]]
                                  : micro_height(form->micro, form->triangle, u[lane], v[lane]);
    return heights;
}

/* The usual case, in loops of its own that are short enough for their reads to overlap. */
static void sample_heights(const Form *form, const Samples *samples, size_t begin, size_t end) {
    float *s = samples->offset[0], *t = samples->offset[1], *widths = samples->offset[2];
    if (form->has_readings) {
        memcpy(samples->height + begin, form->height_cache, (end - begin) * sizeof(float));
        return;
    }
    for (size_t i = begin; i < end; i += LANES) {
        Floats u = load(samples->u + i), v = load(samples->v + i);
        store(s + i, blend(form->s, u, v)), store(t + i, blend(form->t, u, v));
        store(widths + i,
              load(samples->spacing + i) * blend(form->uv_per_length, u, v) * form->layer->filter);
    }
    SAMPLE(form->layer->maps[0], s + begin, t + begin, widths + begin, form->layer->bicubic,
           end - begin, samples->height + begin);
    if (form->height_cache)
        memcpy(form->height_cache, samples->height + begin, (end - begin) * sizeof(float));
}

void EVALUATE(const Form *restrict form, const Samples *restrict samples, size_t begin,
              size_t end) {
    const mt_layer *layer = form->layer;
    bool sampled = layer && !form->undisplaced && is_plain_height(layer) && begin < end;
    if (sampled)
        sample_heights(form, samples, begin, end);
    for (size_t i = begin; i < end; i += LANES) {
        Floats u = load(samples->u + i), v = load(samples->v + i);
        Floats w2 = form->quad * u * v, w1 = u - w2, w3 = v - w2, w0 = (1 - u) - w3;
        Floats pairs[BENDS] = {w0 * w1, w1 * w2, w2 * w3, w3 * w0, w1 * w3},
               squared_length = splat(1);
        Floats3 base = blend3(&form->flat, u, v), bulge = {0}, offset = {0};
        for (int k = 0; form->curved && k < BENDS; k++)
            bulge = add3(bulge, times(form->bulges[k], pairs[k]));
        Floats3 normal = normalize3(blend3(&form->normal, u, v));
        store_components(samples->base, i, add3(base, bulge));
        store_components(samples->normal, i, normal);
        if (form->undisplaced)
            continue;
        for (int k = 0; k < BENDS; k++)
            squared_length -= pairs[k] * form->spreads[k];
        Floats3 direction = blend3(&form->direction, u, v);
        /* Where normals disagree wildly, this keeps it no longer than at the corners. */
        Floats3 scaled = {direction.x * form->unit_scale.x, direction.y * form->unit_scale.y,
                          direction.z * form->unit_scale.z};
        Floats mitre = blend(form->mitre, u, v),
               least = at_least(dot3(scaled, scaled) / (mitre * mitre), 0.01f);
        direction =
            scale3(direction, 1 / root(choose(squared_length > least, squared_length, least)));
        Floats height = {0}, spacing = load(samples->spacing + i);
        if (sampled) {
            height = (load(samples->height + i) - layer->midlevel) * layer->strength *
                     blend(form->mask, u, v);
            offset = scale3(direction, height);
        } else if (form->micro || (layer && layer->kind == MT_HEIGHT)) {
            height = form->micro ? micro_heights(form, u, v) : displacement(form, 0, u, v, spacing);
            offset = scale3(direction, height);
        } else if (layer) {
            offset = vector_offset(form, u, v, spacing, direction, normal);
        }
        store_components(samples->offset, i, offset);
        store_components(samples->direction, i, direction);
        store(samples->height + i, height);
    }
}
