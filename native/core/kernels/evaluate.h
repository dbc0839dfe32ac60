/* Applies the surface rule and the projections to the points of a patch, LANES at once. It is
 * compiled once per instruction set, as EVALUATE. */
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
static Floats sample_box(const PatchCoefficients *coefficients, int channel, Floats u, Floats v,
                         Floats width) {
    const mt_layer *layer = coefficients->layer;
    Floats3 position = blend3(&coefficients->box, u, v);
    Floats3 normal = normalize3(blend3(&coefficients->box_normal, u, v));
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

/* The value under a cylindrical or spherical projection, less the midlevel. */
static Floats sample_around(const PatchCoefficients *coefficients, int channel, Floats u, Floats v,
                            Floats width) {
    const mt_layer *layer = coefficients->layer;
    MapPoint point = project_around(layer, blend3(&coefficients->box, u, v), &width);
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
    } else if (layer->mapping == MT_TRIPLANAR) {
        value = sample_box(coefficients, channel, u, v, width);
    } else {
        value = sample_around(coefficients, channel, u, v, width);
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

/* Writes the values of a plain height map to the samples' heights, using their offsets as scratch.
 * This usual case has loops of its own, which are short enough for their reads to overlap. */
static void sample_heights(const PatchCoefficients *coefficients, const Samples *samples,
                           size_t begin, size_t end) {
    float *s = samples->offset[0];
    float *t = samples->offset[1];
    float *widths = samples->offset[2];
    for (size_t i = begin; i < end; i += LANES) {
        Floats u = load(samples->u + i);
        Floats v = load(samples->v + i);
        MapPoint point = project_by_uvs(coefficients, u, v);
        store(s + i, point.s);
        store(t + i, point.t);
        store(widths + i, filter_width(coefficients->layer, load(samples->spacing + i),
                                       blend(coefficients->uv_per_length, u, v)));
    }
    SAMPLE(coefficients->layer->maps[0], s + begin, t + begin, widths + begin,
           coefficients->layer->bicubic, end - begin, samples->height + begin);
}

/* Writes a program's height and vector to the samples' heights and offsets. */
static void run_program(const PatchCoefficients *coefficients, const Samples *samples, size_t begin,
                        size_t end) {
    const mt_program *program = coefficients->layer->program;
    if (program->reads_position || program->reads_normal) {
        PatchCoefficients plain = *coefficients;
        plain.undisplaced = true;
        EVALUATE(&plain, samples, begin, end);
    }
    INTERPRET(coefficients, samples, begin, end, NULL);
}

/* Writes the values of a program or a plain height map to the samples, through the height cache. */
static void find_values(const PatchCoefficients *coefficients, const Samples *samples, size_t begin,
                        size_t end) {
    float *cache = coefficients->layer->kind == MT_HEIGHT ? coefficients->height_cache : NULL;
    size_t bytes = (end - begin) * sizeof(float);
    if (cache && coefficients->reuses_height_cache) {
        memcpy(samples->height + begin, cache, bytes);
        return;
    }
    if (coefficients->layer->program)
        run_program(coefficients, samples, begin, end);
    else
        sample_heights(coefficients, samples, begin, end);
    if (cache)
        memcpy(cache, samples->height + begin, bytes);
}

/* The vector that a program left in the samples' offsets, at the layer's strength. */
INLINE Floats3 program_vector(const mt_layer *layer, const Samples *samples, size_t i,
                              Floats mask) {
    Floats3 vector = {load(samples->offset[0] + i), load(samples->offset[1] + i),
                      load(samples->offset[2] + i)};
    return scale3(vector, layer->strength * mask);
}

void EVALUATE(const PatchCoefficients *restrict coefficients, const Samples *restrict samples,
              size_t begin, size_t end) {
    const mt_layer *layer = coefficients->layer;
    bool sampled = layer && !coefficients->undisplaced &&
                   (layer->program || is_plain_height(layer)) && begin < end;
    if (sampled)
        find_values(coefficients, samples, begin, end);
    for (size_t i = begin; i < end; i += LANES) {
        Floats u = load(samples->u + i);
        Floats v = load(samples->v + i);
        Floats weights[BENDS];
        bend_weights(coefficients->quad, u, v, weights);
        Floats3 base = smoothed_position(blend3(&coefficients->flat, u, v), coefficients->curved,
                                         coefficients->bends, weights, BENDS);
        Floats3 normal = normalize3(blend3(&coefficients->normal, u, v));
        store_components(samples->base, i, base);
        store_components(samples->normal, i, normal);
        if (coefficients->undisplaced)
            continue;
        Floats3 direction = offset_direction(
            blend3(&coefficients->direction, u, v), blend(coefficients->mitre, u, v),
            coefficients->unit_scale, coefficients->bends, weights, BENDS);
        if (coefficients->carried)
            direction = carried_direction(coefficients, u, v, samples->closeness + i);
        else if (coefficients->bands.count)
            direction = banded_direction(coefficients, u, v, direction, samples->closeness + i);
        Floats3 offset = {0};
        Floats height = {0};
        Floats spacing = load(samples->spacing + i);
        if (sampled) {
            height = scaled_displacement(layer, load(samples->height + i) - layer->midlevel,
                                         blend(coefficients->mask, u, v));
            offset = scale3(direction, height);
            if (layer->kind != MT_HEIGHT)
                offset = add3(offset,
                              program_vector(layer, samples, i, blend(coefficients->mask, u, v)));
        } else if (coefficients->micro || (layer && layer->kind == MT_HEIGHT)) {
            height = coefficients->micro ? micro_heights(coefficients, u, v)
                                         : displacement(coefficients, 0, u, v, spacing);
            offset = scale3(direction, height);
        } else if (layer) {
            offset = sample_vectors(coefficients, u, v, spacing, direction, normal);
        }
        if (coefficients->limited)
            limit_relief(coefficients, u, v, base, &offset, &height);
        store_components(samples->offset, i, offset);
        store_components(samples->direction, i, direction);
        store(samples->height + i, height);
    }
}
