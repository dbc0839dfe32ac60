/* Encloses a map's value. Within a texel or so that is a polynomial of the coordinates. Over more
 * it is the scanned bilinear map, give or take what the map's roughness allows. */
#include "enclosure/cell.h"

/* A cubic lies within this share of the second differences from the bilinear map. */
static const float CUBIC_SHARE = 0.175f;
/* Its second derivatives are at most 3.75 times those. So it lies within this share of them, over
 * the square of a factor, from a bilinear map that samples it so many times as finely. */
static const float FINE_SHARE = 3.75f / 8;
/* Its slopes are at most this many times the texels' own. */
static const float CUBIC_SLOPE = 1.875f;
enum { FINEST = 8, MOST_FINE_CELLS = 32, FINE_STRIDE = MOST_FINE_CELLS + LANES + WINDOW_SLACK };

/* One coordinate, in texels. */
typedef struct {
    Model at;
    Range range;
    float rounding;
    int32_t first, last; /* the cells that it meets */
} Axis;

INLINE Axis axis_of(Model coordinate, int32_t size, mt_wrap wrap, Interpolation interpolation) {
    Axis axis = {.at = shifted(scaled(coordinate, (float)size), -0.5f)};
    /* Catmull-Rom stops at the last texel. The others are level from a little beyond it. */
    float margin = interpolation == CATMULL_ROM ? 0 : 2;
    if (map_ends(wrap))
        axis.at = clamped(axis.at, -margin, (float)size - 1 + margin);
    axis.range = range_of(axis.at);
    axis.rounding = 4e-7f * largest_in(axis.range);
    axis.first = whole_below(clampf(axis.range.low, -FARTHEST_TEXEL, FARTHEST_TEXEL));
    axis.last = whole_below(clampf(axis.range.high, -FARTHEST_TEXEL, FARTHEST_TEXEL));
    return axis;
}

/* How far the coordinate is from linear, beyond rounding. */
static float straying(const Axis *axis) {
    return maxf(unevenness(axis->at) - axis->rounding, 0);
}

/* For the cubic between the middle two of four values: the weights of those in each coefficient, as
 * a polynomial in the way from `t`. */
static void cubic_weights(Interpolation interpolation, float t, Floats weights[4]) {
    static const Floats FROM_START[2][4] = {
        {{0, 6, 0, 0}, {-3, 0, 3, 0}, {6, -15, 12, -3}, {-3, 9, -9, 3}},
        {{1, 4, 1, 0}, {-3, 0, 3, 0}, {3, -6, 3, 0}, {-1, 3, -3, 1}}};
    for (int power = 0; power < 4; power++)
        weights[power] = FROM_START[interpolation == B_SPLINE][power] * (1.0f / 6);
    for (int pass = 0; pass < 3; pass++)
        for (int power = 2; power >= pass; power--)
            weights[power] += t * weights[power + 1];
}

/* The polynomial of one cell, which goes on beyond that cell. */
static Model within_cell(Lookup lookup, const Axis axes[2], int32_t column, int32_t row) {
    Level size = lookup.map->levels[0];
    Window window;
    open_window(
        &window, lookup.map,
        grown((TexelBox){column, row, column + 1, row + 1}, lookup.interpolation != BILINEAR),
        lookup.interpolation == CATMULL_ROM);
    Model x = shifted(axes[0].at, (float)-column);
    Model y = shifted(axes[1].at, (float)-row);
    const float *first = window_texel(&window, column, row);
    if (lookup.interpolation == BILINEAR) {
        const float *above = first + window.stride;
        return mixed(shifted(scaled(x, first[1] - first[0]), first[0]),
                     shifted(scaled(x, above[1] - above[0]), above[0]), y);
    }
    /* Powers are taken about the triangle, where they are small. */
    Floats across[4], up[4], rows[4];
    cubic_weights(lookup.interpolation, x.middles[0], across);
    cubic_weights(lookup.interpolation, y.middles[0], up);
    x = shifted(x, -x.middles[0]);
    y = shifted(y, -y.middles[0]);
    for (int j = 0; j < 4; j++) {
        Ints columns = (Ints){-1, 0, 1, 2} + column;
        rows[j] = load(first + (j - 1) * window.stride - 1);
        if (lookup.fades)
            rows[j] = only_where((columns >= 0) & (columns < size.width) &
                                     -(row + j >= 1 && row + j <= size.height),
                                 rows[j]);
        rows[j] -= *first;
    }
    Model square = product(x, x);
    Model powers[4] = {constant(1), x, square, product(square, x)};
    Model sum = constant(0);
    for (int j = 3; j >= 0; j--) {
        Floats line =
            rows[0] * up[j][0] + rows[1] * up[j][1] + rows[2] * up[j][2] + rows[3] * up[j][3];
        sum = j < 3 ? product(sum, y) : sum;
        for (int i = 0; i < 4; i++) {
            Floats terms = line * across[i];
            sum = plus(sum, scaled(powers[i], (terms[0] + terms[1]) + (terms[2] + terms[3])));
        }
    }
    return shifted(sum, *first);
}

static Model within_cells(Lookup lookup, const Axis axes[2]) {
    Model all = within_cell(lookup, axes, axes[0].first, axes[1].first);
    for (int32_t row = axes[1].first; row <= axes[1].last; row++)
        for (int32_t column = axes[0].first + (row == axes[1].first); column <= axes[0].last;
             column++)
            all = either(all, within_cell(lookup, axes, column, row));
    return all;
}

/* A cubic within a few cells, as a bilinear map with `factor` times as many along each axis. */
typedef struct {
    mt_map map;
    float texels[(MOST_FINE_CELLS + 1) * FINE_STRIDE];
} FineMap;

/* The factor is a multiple of LANES. */
static void refine_cells(Lookup lookup, TexelBox box, int factor, FineMap *fine) {
    /* The weights of four texels at each fine one, and the same by texel. */
    Floats weights[FINEST][4];
    float by_texel[4][FINEST];
    for (int k = 0; k < factor; k++) {
        cubic_weights(lookup.interpolation, (float)k / (float)factor, weights[k]);
        for (int i = 0; i < 4; i++)
            by_texel[i][k] = weights[k][0][i];
    }
    Window window;
    /* The last line begins a cell of its own, whose last texel has no weight there. */
    open_window(&window, lookup.map,
                (TexelBox){box.left - 1, box.bottom - 1, box.right + 2, box.top + 2},
                lookup.interpolation == CATMULL_ROM);
    int32_t columns = box.right - box.left;
    int32_t rows = box.top - box.bottom;
    float lines[MOST_FINE_CELLS / LANES + 4][FINE_STRIDE];
    for (int32_t y = 0; y < rows + 4; y++) {
        for (int32_t x = 0, column = 0; column <= columns; column++) {
            const float *texels = window.texels + y * window.stride + column;
            for (int k = 0; k < factor; k += LANES, x += LANES)
                store(&lines[y][x],
                      (load(by_texel[0] + k) * texels[0] + load(by_texel[1] + k) * texels[1]) +
                          (load(by_texel[2] + k) * texels[2] + load(by_texel[3] + k) * texels[3]));
        }
    }
    for (int32_t y = 0; y <= rows * factor; y++) {
        Floats w = weights[y % factor][0];
        float (*from)[FINE_STRIDE] = lines + y / factor;
        float *target = fine->texels + y * FINE_STRIDE;
        int32_t x = 0;
        for (; x <= columns * factor; x += LANES)
            store(target + x, (load(from[0] + x) * w[0] + load(from[1] + x) * w[1]) +
                                  (load(from[2] + x) * w[2] + load(from[3] + x) * w[3]));
        memset(target + x, 0, WINDOW_SLACK * sizeof *target);
    }
    fine->map = (mt_map){.stored = fine->texels,
                         .type = MT_FLOAT32,
                         .unit = 1,
                         .levels = {{.width = FINE_STRIDE, .height = MOST_FINE_CELLS + 1}},
                         .wrap_u = MT_EXTEND,
                         .wrap_v = MT_EXTEND};
}

/* A coordinate of the triangle's corners in the fine map. Rounding must not take it beyond that. */
static void move_to_fine(float corners[4], int32_t first, int32_t last, int factor) {
    store(corners, clamp((load(corners) - (float)first) * (float)factor, 0,
                         (float)((last - first) * factor) - 1e-5f));
}

/* Scans a cubic at several points of each cell, and returns how much it may deviate beyond that. */
static float scan_finely(const Cell *cell, Lookup lookup, TexelBox box, MapTriangle triangle,
                         Vec2 strays, Deviations *deviations) {
    int factor = longer_side(box) * FINEST <= MOST_FINE_CELLS ? FINEST : FINEST / 2;
    FineMap fine;
    refine_cells(lookup, box, factor, &fine);
    move_to_fine(triangle.x, box.left, box.right, factor);
    move_to_fine(triangle.y, box.bottom, box.top, factor);
    cell->scan(&fine.map, &triangle, 1, deviations);
    Roughness roughness = roughness_within(lookup.map, grown(box, 1));
    return FINE_SHARE * roughness.bend / (float)(factor * factor) +
           CUBIC_SLOPE * (strays.u * roughness.slopes.u + strays.v * roughness.slopes.v);
}

static Model across_cells(Cell *cell, Lookup lookup, const Axis axes[2]) {
    MapTriangle triangle = {.decisive = INFINITY};
    store(triangle.x, axes[0].at.corners);
    store(triangle.y, axes[1].at.corners);
    TexelBox box = {axes[0].first, axes[1].first, axes[0].last + 1, axes[1].last + 1};
    Vec2 strays = {straying(&axes[0]), straying(&axes[1])};
    Roughness roughness = {0};
    if (lookup.interpolation != BILINEAR || strays.u || strays.v)
        roughness = roughness_within(lookup.map, box);
    float of_strays = strays.u * roughness.slopes.u + strays.v * roughness.slopes.v;
    float of_cubic = lookup.interpolation == BILINEAR ? 0 : CUBIC_SHARE * roughness.bend;
    if (lookup.gain > 0) {
        triangle.negligible = cell->negligible / lookup.gain - (of_strays + of_cubic);
        triangle.decisive = cell->decisive / lookup.gain;
    }
    /* A finer scan pays where the cubic's margin is large, unless the plain one decides. */
    bool may_refine = longer_side(box) * (FINEST / 2) <= MOST_FINE_CELLS && of_cubic > of_strays &&
                      of_cubic > 0.03f * triangle.negligible;
    Deviations deviations;
    if (!may_refine || triangle.decisive < INFINITY) {
        cell->scan(lookup.map, &triangle, 1, &deviations);
        may_refine &= deviations.is_bounded &&
                      largest_in(deviations.bounds) + of_strays + of_cubic > triangle.decisive;
    }
    float margin = may_refine ? scan_finely(cell, lookup, box, triangle, strays, &deviations)
                              : of_strays + of_cubic;
    for (int k = 0; k < 2; k++)
        if (deviations.found[k] > 0)
            add_hint(cell, deviations.places[k]);
    return widened(deviations.is_bounded
                       ? plus(linear(load(deviations.corners), 0), anywhere_in(deviations.bounds))
                       : anywhere_in((Range){lookup.map->low, lookup.map->high}),
                   margin);
}

static bool is_beyond(const Axis *axis, int32_t size, float margin) {
    return axis->range.high <= -margin || axis->range.low >= (float)size - 1 + margin;
}

static bool is_within(const Axis *axis, int32_t size, float margin) {
    return axis->range.low >= margin && axis->range.high <= (float)size - 1 - margin;
}

/* The share of a sample that lies on a map which fades, along one axis. */
static Model coverage(Model coordinate, int32_t size) {
    return clamped(shifted(scaled(minimum(coordinate, complement(coordinate)), (float)size), 0.5f),
                   0, 1);
}

Model enclose_lookup(Cell *cell, Lookup lookup, Model s, Model t) {
    const mt_map *map = lookup.map;
    Level size = map->levels[0];
    if (lookup.fades && lookup.interpolation != B_SPLINE) {
        lookup.fades = false;
        return product(product(coverage(s, size.width), coverage(t, size.height)),
                       enclose_lookup(cell, lookup, s, t));
    }
    Axis axes[2] = {axis_of(s, size.width, map->wrap_u, lookup.interpolation),
                    axis_of(t, size.height, map->wrap_v, lookup.interpolation)};
    if (lookup.fades && (is_beyond(&axes[0], size.width, 2) || is_beyond(&axes[1], size.height, 2)))
        return constant(0);
    lookup.fades &= !is_within(&axes[0], size.width, 1) || !is_within(&axes[1], size.height, 1);
    Range all = {lookup.fades ? minf(map->low, 0) : map->low,
                 lookup.fades ? maxf(map->high, 0) : map->high};
    if (all.low == all.high ||
        !(maxf(largest_in(axes[0].range), largest_in(axes[1].range)) < FARTHEST_TEXEL))
        return anywhere_in(all);

    /* Cubics meet smoothly, so each is nearly right a little way into the next cell. */
    float width =
        maxf(axes[0].range.high - axes[0].range.low, axes[1].range.high - axes[1].range.low);
    bool is_in_one = axes[0].first == axes[0].last && axes[1].first == axes[1].last;
    Model value = is_in_one || (lookup.interpolation != BILINEAR && width <= 0.75f)
                      ? within_cells(lookup, axes)
                  : lookup.fades ? anywhere_in(all)
                                 : across_cells(cell, lookup, axes);
    return lookup.interpolation == CATMULL_ROM ? clamped(value, all.low, all.high)
                                               : narrowed(value, all);
}
