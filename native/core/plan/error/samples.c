#include "plan/error/samples.h"

enum { MARGIN = DOMAIN_SIZE >> 16 };
static const double MOST_SAMPLES_IN_PATCH = 7e7, MOST_SAMPLES = 1e9, SMALL_MAP = 1 << 20;

/* A patch's charts, in texels whose centres are whole numbers. */
typedef struct {
    Chart items[MOST_CHARTS];
    int count, sides;
    Vec2 size;
} Charts;

static Vec2 map_size(const mt_layer *layer) {
    Vec2 size = {1, 1};
    for (int32_t i = 0; i < layer->tile_count * layer_channels(layer); i++)
        size = (Vec2){maxf(size.u, (float)layer->maps[i]->levels[0].width),
                      maxf(size.v, (float)layer->maps[i]->levels[0].height)};
    return size;
}

static Charts charts_of(const PatchCoefficients *coefficients) {
    Charts charts = {.sides = coefficients->quad ? 4 : 3};
    if (!coefficients->layer)
        return charts;
    charts.size = map_size(coefficients->layer);
    charts.count = patch_charts(coefficients, charts.items);
    for (Chart *chart = charts.items; chart < charts.items + charts.count; chart++) {
        for (int k = 0; k < 4; k++) {
            chart->x[k] = chart->x[k] * charts.size.u - 0.5;
            chart->y[k] = chart->y[k] * charts.size.v - 0.5;
        }
    }
    return charts;
}

static double texels_along(const Charts *charts, int side) {
    double most = 0;
    for (int i = 0, next = (side + 1) % charts->sides; i < charts->count; i++) {
        const double *x = charts->items[i].x;
        const double *y = charts->items[i].y;
        most = fmax(most, fmax(fabs(x[next] - x[side]), fabs(y[next] - y[side])));
    }
    return most;
}

double texels_along_side(const PatchCoefficients *coefficients) {
    Charts charts = charts_of(coefficients);
    return texels_along(&charts, 0);
}

/* The area of the charts' hulls. The four triangles of any four points cover their hull twice. */
static double covered_texels(const Charts *charts) {
    double sum = 0;
    for (int i = 0; i < charts->count; i++) {
        const double *x = charts->items[i].x;
        const double *y = charts->items[i].y;
        for (int a = 0, b = 1, c = 2; a < 4; a++, b = c, c = (c + 1) % 4)
            sum += fabs((x[b] - x[a]) * (y[c] - y[a]) - (y[b] - y[a]) * (x[c] - x[a]));
    }
    return sum / 4;
}

mt_status check_texel_count(const mt_surface *surface) {
    double total = 0;
    for (int32_t patch = 0; patch < surface->cage->patch_count; patch++) {
        PatchCoefficients coefficients;
        gather_coefficients(surface, 4 * patch, &coefficients);
        Charts charts = charts_of(&coefficients);
        /* A thin face costs its length, however little it covers. */
        double texels =
            covered_texels(&charts) + texels_along(&charts, 0) + texels_along(&charts, 1);
        if (!(texels <= MOST_SAMPLES_IN_PATCH) || (total += texels) > MOST_SAMPLES)
            return MT_TOO_MANY_TEXELS;
    }
    return MT_OK;
}

mt_status add_sample(SampleList *samples, int sides, double u, double v) {
    double x = u * DOMAIN_SIZE + 0.5;
    double y = v * DOMAIN_SIZE + 0.5;
    if (!(x >= MARGIN && y >= MARGIN &&
          (sides == 4 ? x > y ? x : y : x + y) < DOMAIN_SIZE - MARGIN + 1))
        return MT_OK;
    TRY(RESERVE(*samples, 1));
    PUSH(*samples) = (Sample){(int32_t)x, (int32_t)y, {0, 0, 0}};
    return MT_OK;
}

/* Appends the sample at a point of a chart. Newton's method finds its (u, v), starting from the
 * middle. */
static mt_status add_sample_at(SampleList *samples, const Chart *chart, int sides, double x,
                               double y) {
    const double *xs = chart->x;
    const double *ys = chart->y;
    double x_twist = sides == 4 ? xs[2] - xs[3] - xs[1] + xs[0] : 0;
    double y_twist = sides == 4 ? ys[2] - ys[3] - ys[1] + ys[0] : 0;
    double u = 0.5;
    double v = 0.5;
    double step = 1;
    for (int i = 0; i < 12 && step > 1e-9; i++) {
        double xu = xs[1] - xs[0] + v * x_twist;
        double xv = xs[3] - xs[0] + u * x_twist;
        double yu = ys[1] - ys[0] + v * y_twist;
        double yv = ys[3] - ys[0] + u * y_twist;
        double dx = x - (xs[0] + u * (xs[1] - xs[0]) + v * xv);
        double dy = y - (ys[0] + u * (ys[1] - ys[0]) + v * yv);
        double unit = 1 / (xu * yv - xv * yu);
        double du = (dx * yv - dy * xv) * unit;
        double dv = (dy * xu - dx * yu) * unit;
        u += du;
        v += dv;
        step = x_twist || y_twist ? fabs(du) + fabs(dv) : 0;
    }
    return step > 1e-6 ? MT_OK : add_sample(samples, sides, u, v);
}

/* Appends samples within the chart's hull, `steps` to a texel in each direction. */
static mt_status add_texel_samples(Chart chart, int sides, double steps, mt_job *job,
                                   SampleList *samples) {
    const double *xs = chart.x;
    const double *ys = chart.y;
    double bottom = ceil(steps * fmin(fmin(ys[0], ys[1]), fmin(ys[2], ys[3])));
    double rows = steps * fmax(fmax(ys[0], ys[1]), fmax(ys[2], ys[3])) - bottom;
    for (double row = 0; row <= rows; row++) {
        TRY(check_cancel(job));
        double y = (bottom + row) / steps;
        double left = INFINITY;
        double right = -INFINITY;
        for (int a = 0; a < 4; a++) {
            for (int b = 0; b < 4; b++) {
                if (ys[a] <= y && y < ys[b]) {
                    double x = xs[a] + (xs[b] - xs[a]) * (y - ys[a]) / (ys[b] - ys[a]);
                    left = fmin(left, x);
                    right = fmax(right, x);
                }
            }
        }
        double first = ceil(left * steps);
        double columns = right * steps - first;
        for (double column = 0; column <= columns; column++)
            TRY(add_sample_at(samples, &chart, sides, (first + column) / steps, y));
    }
    return MT_OK;
}

/* Appends a grid of samples, with at least `density` to a texel. Rows run along the longest side,
 * so that a sliver has few. */
static mt_status add_grid(const Charts *charts, int32_t cells, double density,
                          SampleList *samples) {
    int sides = charts->sides;
    int base = 0;
    double lengths[4];
    for (int k = 0; k < sides; k++) {
        lengths[k] = density * texels_along(charts, k);
        base = lengths[k] > lengths[base] ? k : base;
    }
    double across = sides == 4 ? fmax(lengths[(base + 1) % 4], lengths[(base + 3) % 4]) : 0;
    double columns = fmax(cells, ceil(lengths[base]));
    double rows = fmax(cells, ceil(across));
    TRY(columns * rows > 2 * MOST_SAMPLES_IN_PATCH ? MT_TOO_MANY_TEXELS : MT_OK);
    Vec2 from = domain_corner(base, sides);
    Vec2 to = domain_corner((base + 1) % sides, sides);
    Vec2 up = domain_corner((base + sides - 1) % sides, sides);
    for (double row = 1; row < rows; row++) {
        double y = row / rows;
        double end = sides == 4 ? columns : columns * (1 - y);
        for (double column = 1; column < end; column++) {
            double x = column / columns;
            TRY(add_sample(samples, sides, from.u + x * (to.u - from.u) + y * (up.u - from.u),
                           from.v + x * (to.v - from.v) + y * (up.v - from.v)));
        }
    }
    return MT_OK;
}

mt_status add_samples(const mt_surface *surface, const PatchCoefficients *coefficients,
                      int32_t cells, mt_job *job, SampleList *samples) {
    Charts charts = charts_of(coefficients);
    /* A small map is checked between its texels too, where the surface twists. */
    double texels = fmax(covered_texels(&charts) * surface->cage->patch_count / 2,
                         (double)charts.size.u * charts.size.v);
    double steps = fmin(fmax(floor(sqrt(SMALL_MAP / fmax(texels, 1))), 1), 8);
    for (int i = 0; i < charts.count; i++)
        TRY(add_texel_samples(charts.items[i], charts.sides, steps, job, samples));
    /* Without texels inside, as under a flattened UV map, the grid stands in. */
    return add_grid(&charts, cells, samples->count ? 0 : 1.5, samples);
}
