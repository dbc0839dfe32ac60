/* Applies the surface rule and the projections to the points of a patch, LANES at once. It is
 * compiled once per instruction set, as EVALUATE and EVALUATE_BUNDLE. */
#include "kernels/kernels.h"
#include "surface/carrying.h"
#include "surface/projection.h"
#include "texture/sampling.h"

/* A UDIM layer's value. A tile that is missing gives the midlevel. */
static Floats sample_tiles(const PatchCoefficients *coefficients, int channel, Floats s, Floats t,
                           Floats width) {
    const mt_layer *layer = coefficients->layer;
    MapPoint point = {s, t};
    Ints tiles = enter_tile(coefficients, &point);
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
INLINE Floats sample_box(const mt_layer *layer, int channel, Floats3 position, Floats3 normal,
                         Floats width) {
    normal = normalize3(normal);
    Floats sum = {0};
    Floats total = {0};
#pragma GCC unroll 3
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

/* The value of a layer without UVs, less the midlevel. The point and its normal are those that the
 * layer is projected by. */
static Floats sample_projected(const mt_layer *layer, int channel, const Floats3 *position,
                               const Floats3 *normal, Floats width) {
    if (layer->mapping == MT_TRIPLANAR)
        return sample_box(layer, channel, *position, *normal, width);
    MapPoint point = project_around(layer, *position, &width);
    return sample_map(layer->maps[channel], point.s, point.t, width, layer->bicubic) -
           layer->midlevel;
}

/* One channel of any layer's displacement. */
INLINE Floats displacement(const PatchCoefficients *coefficients, int channel, Floats u, Floats v,
                           Floats spacing) {
    const mt_layer *layer = coefficients->layer;
    Floats width = filter_width(layer, spacing, blend(coefficients->uv_per_length, u, v));
    Floats value;
    if (layer->uvs) {
        MapPoint point = project_by_uvs(coefficients, u, v);
        value = layer->tiles
                    ? sample_tiles(coefficients, channel, point.s, point.t, width)
                    : sample_map(layer->maps[channel], point.s, point.t, width, layer->bicubic);
        value -= layer->midlevel;
    } else {
        Floats3 position = blend3(&coefficients->box, u, v);
        Floats3 normal = blend3(&coefficients->box_normal, u, v);
        value = sample_projected(layer, channel, &position, &normal, width);
    }
    return scaled_displacement(layer, value, blend(coefficients->mask, u, v));
}

static Floats3 sample_vectors(const PatchCoefficients *coefficients, Floats u, Floats v,
                              Floats spacing, Floats3 direction, Floats3 normal) {
    Floats values[3];
    for (int channel = 0; channel < 3; channel++)
        values[channel] = displacement(coefficients, channel, u, v, spacing);
    return vector_offset(coefficients, u, v, values, direction, normal);
}

/* A micro-mesh's stored height at each point. */
static Floats micro_heights(const PatchCoefficients *coefficients, Floats u, Floats v) {
    Floats weights[3] = {1 - u - v, u, v};
    Floats heights = {0};
    u = weights[(4 - coefficients->turn) % 3];
    v = weights[(5 - coefficients->turn) % 3];
    const mt_lattice *lattice = coefficients->micro->lattice;
    int level = lattice->levels[coefficients->triangle];
    int n = 1 << level;
    Ints i = __builtin_convertvector(clamp(u, 0, 1) * (float)n + 0.5f, Ints);
    Ints j = __builtin_convertvector(clamp(v, 0, 1) * (float)n + 0.5f, Ints);
    Ints inside = (i > 0) & (j > 0) & (i + j < n);
    Ints samples = first_interior(lattice, coefficients->triangle, level) + INTERIOR_INDEX(n, i, j);
    EACH_LANE heights[lane] =
        inside[lane] ? coefficients->micro->heights[samples[lane]]
                     : micro_height(coefficients->micro, coefficients->triangle, u[lane], v[lane]);
    return heights;
}

INLINE bool is_projected_height(const mt_layer *layer) {
    return layer->kind == MT_HEIGHT && !layer->uvs && !layer->program;
}

/* Whether a layer's values are found for a whole bundle beforehand. */
INLINE bool has_own_pass(const mt_layer *layer) {
    return layer && (layer->program || is_plain_height(layer) || is_projected_height(layer));
}

/* Writes the base and the normal of the samples from i on. */
INLINE void place_lanes(const PatchCoefficients *coefficients, const Samples *samples, size_t i,
                        Floats u, Floats v, const Floats *weights, Floats3 *base, Floats3 *normal) {
    *base = smoothed_position(blend3(&coefficients->flat, u, v), coefficients->curved,
                              coefficients->bends, weights, BENDS);
    *normal = normalize3(blend3(&coefficients->normal, u, v));
    store_components(samples->base, i, *base);
    store_components(samples->normal, i, *normal);
}

static void place_points(const Bundle *bundle, const Samples *restrict samples) {
    for (int k = 0; k < bundle->count; k++) {
        const PatchCoefficients *restrict coefficients = &bundle->patches[k];
        for (size_t i = bundle->starts[k], end = bundle->starts[k + 1]; i < end; i += LANES) {
            Floats u = load(samples->u + i);
            Floats v = load(samples->v + i);
            Floats weights[BENDS];
            Floats3 base, normal;
            bend_weights(coefficients->quad, u, v, weights);
            place_lanes(coefficients, samples, i, u, v, weights, &base, &normal);
        }
    }
}

/* Writes what a plain height map gives to the samples' values. This usual case has loops of its
 * own, which are short enough for their reads to overlap. */
static void sample_heights(const Bundle *bundle, const Samples *samples) {
    const mt_layer *layer = bundle->patches->layer;
    float *s = samples->offset[0];
    float *t = samples->offset[1];
    float *widths = samples->offset[2];
    for (int k = 0; k < bundle->count; k++) {
        const PatchCoefficients *coefficients = &bundle->patches[k];
        for (size_t i = bundle->starts[k], end = bundle->starts[k + 1]; i < end; i += LANES) {
            Floats u = load(samples->u + i);
            Floats v = load(samples->v + i);
            MapPoint point = project_by_uvs(coefficients, u, v);
            store(s + i, point.s);
            store(t + i, point.t);
            store(widths + i, filter_width(layer, load(samples->spacing + i),
                                           blend(coefficients->uv_per_length, u, v)));
        }
    }
    size_t begin = bundle->starts[0];
    SAMPLE(layer->maps[0], s + begin, t + begin, widths + begin, layer->bicubic,
           bundle->starts[bundle->count] - begin, samples->values[0] + begin);
}

/* Writes what a projected height map gives to the samples' values, less the midlevel. */
static void project_heights(const Bundle *bundle, const Samples *samples) {
    const mt_layer *layer = bundle->patches->layer;
    float *widths = samples->height;
    for (int k = 0; k < bundle->count; k++) {
        const PatchCoefficients *coefficients = &bundle->patches[k];
        for (size_t i = bundle->starts[k], end = bundle->starts[k + 1]; i < end; i += LANES) {
            Floats u = load(samples->u + i);
            Floats v = load(samples->v + i);
            store_components(samples->offset, i, blend3(&coefficients->box, u, v));
            store_components(samples->direction, i, blend3(&coefficients->box_normal, u, v));
            store(widths + i, filter_width(layer, load(samples->spacing + i),
                                           blend(coefficients->uv_per_length, u, v)));
        }
    }
    for (size_t i = bundle->starts[0], end = bundle->starts[bundle->count]; i < end; i += LANES) {
        Floats3 position = load_components(samples->offset, i);
        Floats3 normal = load_components(samples->direction, i);
        store(samples->values[0] + i,
              sample_projected(layer, 0, &position, &normal, load(widths + i)));
    }
}

/* Writes the values of a program or a plain height map to the samples, through the height cache. */
static void find_values(const Bundle *bundle, const Samples *samples) {
    const mt_layer *layer = bundle->patches->layer;
    float *cache = layer->kind == MT_HEIGHT ? bundle->height_cache : NULL;
    float *values = samples->values[0] + bundle->starts[0];
    size_t bytes = (bundle->starts[bundle->count] - bundle->starts[0]) * sizeof(float);
    if (cache && bundle->reuses_height_cache) {
        memcpy(values, cache, bytes);
        return;
    }
    if (layer->program) {
        if (layer->program->reads_position || layer->program->reads_normal)
            place_points(bundle, samples);
        INTERPRET(bundle, samples, NULL);
    } else {
        sample_heights(bundle, samples);
    }
    if (cache)
        memcpy(cache, values, bytes);
}

/* The vector that a program left in the samples' values, at the layer's strength. */
INLINE Floats3 program_vector(const mt_layer *layer, const Samples *samples, size_t i,
                              Floats mask) {
    Floats3 vector = {load(samples->values[1] + i), load(samples->values[2] + i),
                      load(samples->values[3] + i)};
    return scale3(vector, layer->strength * mask);
}

/* Evaluates the samples from i on. With `is_usual`, the patch has heights from a pass of their own
 * and nothing else, so the compiler can leave the rest out. */
INLINE void displace_lanes(const PatchCoefficients *restrict coefficients,
                           const Samples *restrict samples, size_t i, bool is_usual) {
    const mt_layer *layer = coefficients->layer;
    Floats u = load(samples->u + i);
    Floats v = load(samples->v + i);
    Floats weights[BENDS];
    Floats3 base, normal;
    bend_weights(coefficients->quad, u, v, weights);
    place_lanes(coefficients, samples, i, u, v, weights, &base, &normal);
    Floats3 direction =
        offset_direction(blend3(&coefficients->direction, u, v), blend(coefficients->mitre, u, v),
                         coefficients->unit_scale, coefficients->bends, weights, BENDS);
    if (!is_usual && coefficients->carried)
        direction = carried_direction(coefficients, u, v, samples->closeness + i);
    else if (!is_usual && coefficients->bands.count)
        direction = banded_direction(coefficients, u, v, direction, samples->closeness + i);
    Floats3 offset = {0};
    Floats height = {0};
    Floats spacing = load(samples->spacing + i);
    if (is_usual || has_own_pass(layer)) {
        Floats mask = blend(coefficients->mask, u, v);
        float midlevel = is_projected_height(layer) ? 0 : layer->midlevel;
        height = scaled_displacement(layer, load(samples->values[0] + i) - midlevel, mask);
        offset = scale3(direction, height);
        if (!is_usual && layer->kind != MT_HEIGHT)
            offset = add3(offset, program_vector(layer, samples, i, mask));
    } else if (coefficients->micro || (layer && layer->kind == MT_HEIGHT)) {
        height = coefficients->micro ? micro_heights(coefficients, u, v)
                                     : displacement(coefficients, 0, u, v, spacing);
        offset = scale3(direction, height);
    } else if (layer) {
        offset = sample_vectors(coefficients, u, v, spacing, direction, normal);
    }
    if (!is_usual && coefficients->limited)
        limit_relief(coefficients, u, v, base, &offset, &height);
    store_components(samples->offset, i, offset);
    store_components(samples->direction, i, direction);
    store(samples->height + i, height);
}

static __attribute__((noinline)) void displace_any(const PatchCoefficients *coefficients,
                                                   const Samples *samples, size_t begin,
                                                   size_t end) {
    for (size_t i = begin; i < end; i += LANES)
        displace_lanes(coefficients, samples, i, false);
}

/* Evaluates a bundle whose patches have one layer. */
static void displace_points(const Bundle *bundle, const Samples *restrict samples) {
    const mt_layer *layer = bundle->patches->layer;
    if (layer && is_projected_height(layer))
        project_heights(bundle, samples);
    else if (has_own_pass(layer))
        find_values(bundle, samples);
    bool has_heights = has_own_pass(layer) && layer->kind == MT_HEIGHT;
    for (int k = 0; k < bundle->count; k++) {
        const PatchCoefficients *coefficients = &bundle->patches[k];
        size_t begin = bundle->starts[k];
        size_t end = bundle->starts[k + 1];
        if (!has_heights || coefficients->carried || coefficients->bands.count ||
            coefficients->limited)
            displace_any(coefficients, samples, begin, end);
        else
            for (size_t i = begin; i < end; i += LANES)
                displace_lanes(coefficients, samples, i, true);
    }
}

void EVALUATE_BUNDLE(const Bundle *bundle, const Samples *samples) {
    if (bundle->undisplaced) {
        place_points(bundle, samples);
        return;
    }
    for (int first = 0, end = 0; first < bundle->count; first = end) {
        while (end < bundle->count && bundle->patches[end].layer == bundle->patches[first].layer)
            end++;
        Bundle part = *bundle;
        part.patches += first;
        part.starts += first;
        part.count = end - first;
        if (part.height_cache)
            part.height_cache += bundle->starts[first] - bundle->starts[0];
        if (bundle->starts[first] < bundle->starts[end])
            displace_points(&part, samples);
    }
}

void EVALUATE(const PatchCoefficients *coefficients, const Samples *samples, size_t begin,
              size_t end) {
    EVALUATE_BUNDLE(ONE_PATCH(coefficients, begin, end), samples);
}
