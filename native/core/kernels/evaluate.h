/* The surface at LANES points at once. Compiled once per instruction set, as EVALUATE. */
#include "kernels/kernels.h"
#include "surface/projection.h"
#include "surface/rule.h"
#include "texture/sampling.h"

/* A UDIM layer's value. A tile that is missing gives the midlevel. */
static Floats sample_tiles(const Form *form, int channel, Floats s, Floats t, Floats width) {
    const mt_layer *layer = form->layer;
    MapPoint point = {s, t};
    Ints tiles = enter_tile(form, &point);
    Floats value = splat(layer->midlevel);
    for (int32_t i = 0; i < layer->tile_count; i++) {
        const mt_map *map = layer->maps[i * layer_channels(layer) + channel];
        Ints here = tiles == layer->tiles[i];
        if (any(here))
            value = choose(here, sample_map(map, point.s, point.t, width, layer->bicubic), value);
    }
    return value;
}

/* The weighted mean of a layer's three triplanar views, less the midlevel. */
static Floats sample_box(const Form *form, int channel, Floats u, Floats v, Floats width) {
    const mt_layer *layer = form->layer;
    Floats3 position = blend3(&form->box, u, v),
            normal = normalize3(blend3(&form->box_normal, u, v));
    Floats sum = {0}, total = {0};
    for (int axis = 0; axis < 3; axis++) {
        BoxView view = box_view(position, normal, axis);
        Floats weight = box_weight(view);
        if (!any(weight > 0))
            continue;
        MapPoint point = project_by_box(layer, view);
        Floats value = sample_map(layer->maps[channel], point.s, point.t, width, layer->bicubic);
        sum += weight * (value - layer->midlevel);
        total += weight;
    }
    return sum / at_least(total, 1e-20f);
}

/* One channel of any layer's displacement. */
INLINE Floats displacement(const Form *form, int channel, Floats u, Floats v, Floats spacing) {
    const mt_layer *layer = form->layer;
    Floats width = filter_width(layer, spacing, blend(form->uv_per_length, u, v)), value;
    if (layer->uvs) {
        MapPoint point = project_by_uvs(form, u, v);
        value = layer->tiles
                    ? sample_tiles(form, channel, point.s, point.t, width)
                    : sample_map(layer->maps[channel], point.s, point.t, width, layer->bicubic);
        value -= layer->midlevel;
    } else {
        value = sample_box(form, channel, u, v, width);
    }
    return scaled_displacement(layer, value, blend(form->mask, u, v));
}

static Floats3 sample_vectors(const Form *form, Floats u, Floats v, Floats spacing,
                              Floats3 direction, Floats3 normal) {
    Floats values[3];
    for (int channel = 0; channel < 3; channel++)
        values[channel] = displacement(form, channel, u, v, spacing);
    return vector_offset(form, u, v, values, direction, normal);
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
        MapPoint point = project_by_uvs(form, u, v);
        store(s + i, point.s), store(t + i, point.t);
        store(widths + i, filter_width(form->layer, load(samples->spacing + i),
                                       blend(form->uv_per_length, u, v)));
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
        Floats weights[BENDS];
        bend_weights(form->quad, u, v, weights);
        Floats3 base =
            smoothed_position(blend3(&form->flat, u, v), form->curved, form->bends, weights, BENDS);
        Floats3 normal = normalize3(blend3(&form->normal, u, v));
        store_components(samples->base, i, base);
        store_components(samples->normal, i, normal);
        if (form->undisplaced)
            continue;
        Floats3 direction =
            offset_direction(blend3(&form->direction, u, v), blend(form->mitre, u, v),
                             form->unit_scale, form->bends, weights, BENDS);
        Floats3 offset = {0};
        Floats height = {0}, spacing = load(samples->spacing + i);
        if (sampled) {
            height = scaled_displacement(layer, load(samples->height + i) - layer->midlevel,
                                         blend(form->mask, u, v));
            offset = scale3(direction, height);
        } else if (form->micro || (layer && layer->kind == MT_HEIGHT)) {
            height = form->micro ? micro_heights(form, u, v) : displacement(form, 0, u, v, spacing);
            offset = scale3(direction, height);
        } else if (layer) {
            offset = sample_vectors(form, u, v, spacing, direction, normal);
        }
        store_components(samples->offset, i, offset);
        store_components(samples->direction, i, direction);
        store(samples->height + i, height);
    }
}
