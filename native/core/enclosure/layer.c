/* Encloses a layer's maps under each projection of surface/projection.h. */
#include "enclosure/cell.h"
#include "surface/projection.h"

/* Seams are of the first order. */
enum { ORDER = 2 };

static void add_step(Cell *cell, Step step) {
    cell->step = earlier(cell->step, step);
}

static Model transformed(const float *row, Model s, Model t) {
    return shifted(plus(scaled(s, row[0]), scaled(t, row[1])), row[2]);
}

/* A map's value less the midlevel. */
static Model read_map(Cell *cell, const mt_layer *layer, const mt_map *map, Model s, Model t,
                      float gain) {
    bool may_be_outside = false;
    if (map->wrap_u == MT_CLIP) {
        Model insets[4] = {s, complement(s), t, complement(t)};
        for (int k = 0; k < 4; k++)
            insets[k] = shifted(insets[k], CLIP_SLACK);
        for (int k = 0; k < 4; k++) {
            if (range_of(insets[k]).high < 0) {
                add_step(cell, step_at_zero(cell, insets[k], ORDER));
                return constant(-layer->midlevel);
            }
        }
        for (int k = 0; k < 4; k++) {
            may_be_outside |= range_of(insets[k]).low < 0;
            add_step(cell, step_at_zero(cell, insets[k], ORDER));
        }
    }
    Lookup lookup = {map, layer->bicubic ? CATMULL_ROM : BILINEAR, false, gain};
    Model value = may_be_outside ? anywhere_in((Range){minf(map->low, 0), maxf(map->high, 0)})
                                 : enclose_lookup(cell, lookup, s, t);
    return shifted(value, -layer->midlevel);
}

static Model any_value(const mt_layer *layer) {
    Range range = layer_range(layer);
    return anywhere_in((Range){minf(range.low, 0), maxf(range.high, 0)});
}

static Model read_tiles(Cell *cell, const PatchCoefficients *coefficients, int channel, Model s,
                        Model t, float gain) {
    const mt_layer *layer = coefficients->layer;
    Range across = range_of(s);
    Range up = range_of(t);
    /* The cell's corners come first, and then those of the patch. */
    MapPoint corners = {{across.low, across.high, coefficients->low.u, coefficients->high.u},
                        {up.low, up.high, coefficients->low.v, coefficients->high.v}};
    Ints tiles = enter_tile(coefficients, &corners) - 1001;
    Ints columns = tiles % 10;
    Ints rows = tiles / 10;
    for (int32_t k = maxi(columns[0], columns[2] + 1); k <= mini(columns[1] + 1, columns[3]); k++)
        add_step(cell, step_at_zero(cell, shifted(s, (float)-k), ORDER));
    for (int32_t k = maxi(rows[0], rows[2] + 1); k <= mini(rows[1] + 1, rows[3]); k++)
        add_step(cell, step_at_zero(cell, shifted(t, (float)-k), ORDER));
    if (tiles[0] != tiles[1])
        return any_value(layer);
    for (int32_t i = 0; i < layer->tile_count; i++)
        if (layer->tiles[i] == tiles[0] + 1001)
            return read_map(cell, layer, layer->maps[i * layer_channels(layer) + channel],
                            shifted(s, (float)-columns[0]), shifted(t, (float)-rows[0]), gain);
    return constant(0);
}

/* Writes the share of each triplanar view, given how far the normal faces it. */
static void enclose_shares(const Model facings[3], bool is_flat, Model shares[3]) {
    /* The ranges alone often settle it: on a flat face, and where only one view shows. */
    Floats low = {0}, high = {0};
    for (int axis = 0; axis < 3; axis++) {
        Range range = range_of(facings[axis]);
        low[axis] = maxf(maxf(range.low, -range.high), 0);
        high[axis] = largest_in(range);
    }
    float shortest = sqrtf(low[0] * low[0] + low[1] * low[1] + low[2] * low[2]);
    Floats most_weights = box_weight((BoxView){.facing = high / maxf(shortest, 1e-6f)});
    int views = (most_weights[0] > 0) + (most_weights[1] > 0) + (most_weights[2] > 0);
    if (shortest > 1e-6f && (is_flat || views == 1)) {
        for (int axis = 0; axis < 3; axis++)
            shares[axis] = constant(most_weights[axis] /
                                    (most_weights[0] + most_weights[1] + most_weights[2]));
        return;
    }
    Model squares[3];
    for (int axis = 0; axis < 3; axis++)
        squares[axis] = product(facings[axis], facings[axis]);
    Model unit =
        reciprocal(maximum(plus(plus(squares[0], squares[1]), squares[2]), constant(1e-12f)));
    Model total = constant(0);
    for (int axis = 0; axis < 3; axis++) {
        shares[axis] = constant(0);
        if (!(most_weights[axis] > 0))
            continue;
        Model squared = narrowed(product(squares[axis], unit), (Range){0, 1});
        shares[axis] = maximum(shifted(product(squared, squared), -BOX_CUTOFF), constant(0));
        total = plus(total, shares[axis]);
    }
    bool is_alone = is_zero(shares[0]) + is_zero(shares[1]) + is_zero(shares[2]) == 2;
    unit = reciprocal(total);
    for (int axis = 0; axis < 3; axis++)
        if (!is_zero(shares[axis]))
            shares[axis] =
                is_alone ? constant(1) : narrowed(product(shares[axis], unit), (Range){0, 1});
}

static Model read_box(Cell *cell, const PatchCoefficients *coefficients, int channel, float gain) {
    const mt_layer *layer = coefficients->layer;
    Model3 p = blended3(cell, &coefficients->box);
    Model3 n = blended3(cell, &coefficients->box_normal);
    Model facings[3] = {n.x, scaled(n.y, -1), n.z};
    Model shares[3];
    enclose_shares(facings, has_one_box_normal(coefficients), shares);
    bool is_alone = is_zero(shares[0]) + is_zero(shares[1]) + is_zero(shares[2]) == 2;
    Model sum = constant(0);
    for (int axis = 0; axis < 3; axis++) {
        if (is_zero(shares[axis]))
            continue;
        Range facing = range_of(facings[axis]);
        Model across = shifted(scaled(axis ? p.x : p.y, facing.high < 0 ? -1 : 1), 0.5f);
        Model up = shifted(axis == 2 ? p.y : p.z, 0.5f);
        Model value =
            facing.low < 0 && facing.high >= 0
                ? any_value(layer)
                : read_map(cell, layer, layer->maps[channel],
                           transformed(layer->transform, across, up),
                           transformed(layer->transform + 3, across, up), is_alone ? gain : 0);
        sum = plus(sum, product(value, shares[axis]));
    }
    return sum;
}

static Model read_around(Cell *cell, const PatchCoefficients *coefficients, int channel,
                         float gain) {
    /* All turns meet on the axis, so a cell that spans this angle or more has no finest detail. */
    const float NEAR_AXIS = 1.0f / 16;
    const mt_layer *layer = coefficients->layer;
    const mt_map *map = layer->maps[channel];
    Model3 p = blended3(cell, &coefficients->box);
    Model front = scaled(p.y, -1);
    Model angle = enclose_angle(p.x, front);
    Range range = range_of(angle);
    cell->is_singular |= range.high - range.low > NEAR_AXIS;
    add_step(cell, step_at_origin(cell, p.x, front, ORDER));
    /* A map that goes on has whole repeats in a turn, so that any branch serves. */
    if (map_ends(map->wrap_u)) {
        add_step(cell, step_of_angle(cell, p.x, front, ORDER));
        angle.radius = angle_may_jump(p.x, front) ? UNKNOWN : angle.radius;
    }
    if (angle.radius > HALF_TURN)
        return any_value(layer);
    Model around = scaled(angle, 0.5f / HALF_TURN);
    Model up = p.z;
    if (layer->mapping == MT_SPHERE) {
        Model radius = square_root(plus(product(p.x, p.x), product(p.y, p.y)));
        up = narrowed(scaled(enclose_angle(p.z, radius), 1 / HALF_TURN), (Range){-0.5f, 0.5f});
    }
    return read_map(cell, layer, map, transformed(layer->transform, around, up),
                    transformed(layer->transform + 3, around, up), gain);
}

Model enclose_maps(Cell *cell, const PatchCoefficients *coefficients, int channel, float gain) {
    const mt_layer *layer = coefficients->layer;
    if (!layer->uvs)
        return layer->mapping == MT_TRIPLANAR ? read_box(cell, coefficients, channel, gain)
                                              : read_around(cell, coefficients, channel, gain);
    Model s = blended(cell, coefficients->s);
    Model t = blended(cell, coefficients->t);
    return layer->tiles ? read_tiles(cell, coefficients, channel, s, t, gain)
                        : read_map(cell, layer, layer->maps[channel], s, t, gain);
}
