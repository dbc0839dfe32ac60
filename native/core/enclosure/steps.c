/* Finds the lines in a cell where the surface jumps or has a kink. */
#include "enclosure/cell.h"

/* A step is near if some point of the cell is within this share of the reach. */
static const float NEAR = 0.7f;

/* The gradient's length in the world, for a linear function with these values at the corners. On an
 * edge, only the part along that is known. */
static float steepness(const Cell *cell, Floats corners) {
    float rises[2] = {corners[1] - corners[0], corners[2] - corners[0]};
    float lengths[2] = {length(cell->sides[0]), length(cell->sides[1])};
    int longer = lengths[1] > lengths[0];
    float area = maxf(length(cross(cell->sides[0], cell->sides[1])),
                      1e-7f * lengths[longer] * lengths[longer]);
    if (!(area > 0))
        return 0;
    Vec3 turned = sub(scale(cell->sides[1], rises[0]), scale(cell->sides[0], rises[1]));
    return maxf(length(turned) / area, fabsf(rises[longer]) / lengths[longer]);
}

Step step_at_zero(const Cell *cell, Model function, int32_t order) {
    if (!(cell->reach > 0) || is_constant(function))
        return (Step){0};
    Range range = range_of(function);
    float rise = steepness(cell, function.corners) * cell->reach;
    if (range.low > NEAR * rise || range.high < -NEAR * rise)
        return (Step){0};
    if (!(rise > 0))
        return (Step){.blur = UNKNOWN, .order = order};
    return (Step){function.corners / rise, unevenness(function) / rise, order};
}

Step step_at_whole(const Cell *cell, Model function, int32_t order) {
    Range range = range_of(function);
    return step_at_zero(cell, shifted(function, -floorf((range.low + range.high + 1) / 2)), order);
}

void hint_at_zero(Cell *cell, Model function) {
    Vec2 found[3];
    int count = 0;
    for (int k = 0; k < 3; k++) {
        float from = function.corners[k];
        float to = function.corners[k + 1];
        if ((from < 0) != (to < 0))
            found[count++] =
                lerp2(domain_corner(k, 3), domain_corner((k + 1) % 3, 3), from / (from - to));
    }
    for (int k = 0; count == 2 && k < 3; k++)
        add_hint(cell, lerp2(found[0], found[1], (float)k / 2));
}

/* A lower bound on the distance from the origin, which may be negative. */
static float least_radius(Model y, Model x) {
    Vec3 heading = normalize((Vec3){x.middles[0] + x.middles[1] + x.middles[2],
                                    y.middles[0] + y.middles[1] + y.middles[2], 0});
    return range_of(plus(scaled(x, heading.x), scaled(y, heading.y))).low;
}

Model enclose_angle(Model y, Model x) {
    float nearest = least_radius(y, x);
    if (!(nearest > 1e-9f))
        return widened(constant(0), UNKNOWN);
    Floats angles[2] = {arctangent(y.corners, x.corners), arctangent(y.middles, x.middles)};
    float first = angles[0][0];
    for (int k = 0; k < 2; k++)
        angles[k] += only_where(magnitude(angles[k] - first) > HALF_TURN,
                                splat(first < 0 ? -2 * HALF_TURN : 2 * HALF_TURN));
    float unit = 1 / nearest;
    Derivatives bounds = {unit, unit * unit, 2 * unit * unit * unit};
    return (Model){angles[0], angles[1], smooth_radius(path_of((Model[]){x, y}, 2), bounds)};
}

Step step_at_origin(const Cell *cell, Model y, Model x, int32_t order) {
    float size = maxf(length(cell->sides[0]), length(cell->sides[1]));
    bool is_near =
        least_radius(y, x) * size < NEAR * cell->reach * path_of((Model[]){x, y}, 2).rise;
    return (Step){.blur = UNKNOWN, .order = is_near ? order : 0};
}

bool angle_may_jump(Model y, Model x) {
    return range_of(x).low <= 0 && !is_zero(y) && range_of(y).low <= 0 && range_of(y).high >= 0;
}

Step step_of_angle(const Cell *cell, Model y, Model x, int32_t order) {
    return range_of(x).low > 0 ? (Step){0} : step_at_zero(cell, y, order);
}
