#include "pattern/row.h"
#include "base/vec.h"

/* Below this excess over a whole row, the specification's rounding flattens or flips triangles. */
enum { LEAST_EXCESS = ONE / 32 };

static Row fractional_row(float factor, int odd) {
    int64_t half = (llrint((double)factor * ONE) + 1) / 2 + odd * (ONE / 2);
    int32_t coarse = (int32_t)(2 * (half / ONE) - odd);
    int32_t blend = (int32_t)(half % ONE);
    return (Row){blend ? coarse + 2 : coarse, coarse, blend};
}

Row hardware_row(float factor, mt_partition partition) {
    factor = clamp_factor(factor, partition);
    if (partition == MT_INTEGER || partition == MT_POW2)
        return uniform_row((int32_t)ceilf(factor));
    return fractional_row(factor, partition == MT_FRACTIONAL_ODD);
}

Row fractional_mesh_row(float factor, mt_partition partition) {
    factor = maxf(factor, partition == MT_FRACTIONAL_EVEN ? 2 : 1);
    Row row = fractional_row(factor, partition == MT_FRACTIONAL_ODD);
    return 2 * row.blend < LEAST_EXCESS ? uniform_row(row.coarse) : row;
}

/* The segment that grows from nothing as the factor rises. */
static int32_t growing_segment(Row row) {
    int32_t half = row.coarse / 2;
    if (!row.blend)
        return row.segments;
    return half ? 2 * (half - (1 << (31 - __builtin_clz((unsigned)half)))) + 1 : 0;
}

void row_fixed_points(Row row, int32_t *points) {
    int32_t n = row.segments;
    int32_t growing = growing_segment(row);
    int64_t coarse_step = (ONE + row.coarse / 2) / row.coarse;
    int64_t fine_step = (ONE + n / 2) / n;
    points[n / 2] = ONE / 2;
    for (int32_t i = 0; 2 * i < n; i++) {
        int64_t coarse = (i - (i > growing)) * coarse_step;
        int64_t fine = i * fine_step;
        points[i] = (int32_t)(((ONE - row.blend) * coarse + row.blend * fine + ONE / 2) / ONE);
        points[n - i] = ONE - points[i];
    }
}

void any_row_points(Row row, float *points) {
    int32_t n = row.segments;
    int32_t growing = growing_segment(row);
    if (n <= MAX_FACTOR) {
        int32_t fixed[MAX_FACTOR + 1];
        row_fixed_points(row, fixed);
        for (int32_t i = 0; i <= n; i++)
            points[i] = (float)fixed[i] / ONE;
        return;
    }
    double blend = (double)row.blend / ONE;
    points[n / 2] = 0.5f;
    for (int32_t i = 0; 2 * i < n; i++) {
        double x = (1 - blend) * (i - (i > growing)) / row.coarse + blend * i / n;
        points[i] = (float)x;
        points[n - i] = (float)(1 - x);
    }
}
