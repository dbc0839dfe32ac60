/* The parts of its maps that a patch covers, under any projection. */
#define LANES 1
#include "surface/projection.h"

static Vec2 chart_corner(const PatchCoefficients *coefficients, int k) {
    int sides = coefficients->quad ? 4 : 3;
    return domain_corner(mini(k, sides - 1), sides);
}

/* Writes the chart of one side of the box, and says whether that side shows at any corner. */
static bool chart_box_side(const PatchCoefficients *coefficients, int axis, float sign,
                           Chart *chart) {
    const float *m = coefficients->layer->transform;
    bool shows = false;
    for (int k = 0; k < 4; k++) {
        Vec2 at = chart_corner(coefficients, k);
        BoxView view = box_view(splat3(bilinear3_at(&coefficients->box, at.u, at.v)),
                                splat3(bilinear3_at(&coefficients->box_normal, at.u, at.v)), axis);
        double across = sign * view.across;
        double up = view.up;
        shows |= sign * view.facing > 0 && box_weight(view) > 0;
        chart->x[k] = BOX_TO_MAP(m, across, up);
        chart->y[k] = BOX_TO_MAP(m + 3, across, up);
    }
    return shows;
}

int patch_charts(const PatchCoefficients *coefficients, Chart charts[MOST_CHARTS]) {
    if (has_program(coefficients))
        return 0;
    if (!coefficients->layer->uvs) {
        int count = 0;
        for (int side = 0; side < MOST_CHARTS; side++)
            count += chart_box_side(coefficients, side / 2, side % 2 ? -1 : 1, &charts[count]);
        return count;
    }
    for (int k = 0; k < 4; k++) {
        Vec2 at = chart_corner(coefficients, k);
        MapPoint point = project_by_uvs(coefficients, at.u, at.v);
        charts->x[k] = point.s;
        charts->y[k] = point.t;
    }
    return 1;
}
