/* Between four texels a bilinear map is a saddle, so it has its extremes at the texels within a
 * triangle or on the triangle's sides. Along a side it is a parabola in each cell. Blocks whose
 * bounds show that they hold nothing new are skipped. */
#include "enclosure/scan.h"

/* A box of up to this many cells a side is read whole. Beyond so many copies of a map, its range is
 * all that is used. */
enum { SMALL_BOX = 32, MOST_COPIES = 1024 };

typedef struct {
    float deviation;
    double x, y;
    int side; /* that it lies on, or -1; `x` is then the share along that side */
} Extreme;

typedef struct {
    const mt_map *map;
    const MapTriangle *triangle;
    TexelBox box;
    double dx[3], dy[3]; /* along each side */
    double area;         /* doubled, with a sign; 0 if the triangle is as good as a line */
    float z[3];
    double slope_x, slope_y;
    Extreme low, high;
    Range skipped;
} Scan;

static float largest_found(const Scan *scan) {
    return maxf(scan->high.deviation, -scan->low.deviation);
}

static bool is_decided(const Scan *scan) {
    return largest_found(scan) > scan->triangle->decisive;
}

INLINE void note(Scan *scan, float deviation, double x, double y, int side) {
    if (deviation > scan->high.deviation)
        scan->high = (Extreme){deviation, x, y, side};
    if (deviation < scan->low.deviation)
        scan->low = (Extreme){deviation, x, y, side};
}

INLINE double plane_at(const Scan *scan, double x, double y) {
    return scan->z[0] + scan->slope_x * (x - scan->triangle->x[0]) +
           scan->slope_y * (y - scan->triangle->y[0]);
}

INLINE void scan_row(Scan *scan, const Window *window, int32_t first, int32_t last, int32_t y) {
    const float *texels = window_texel(window, first, y);
    float start = (float)plane_at(scan, first, y);
    float slope = (float)scan->slope_x;
    int32_t count = last - first + 1;
    Floats steps = {0, 1, 2, 3};
    Ints is_new = {0};
    for (int32_t i = 0; i < count; i += LANES, steps += LANES) {
        Floats deviations = (load(texels + i) - start) - steps * slope;
        is_new |= (steps < (float)count) &
                  ((deviations > scan->high.deviation) | (deviations < scan->low.deviation));
    }
    for (int32_t i = 0; i < count && any(is_new); i++)
        note(scan, (texels[i] - start) - (float)i * slope, first + i, y, -1);
}

static void scan_texels(Scan *scan, const Window *window) {
    const double *xs = scan->triangle->x;
    const double *ys = scan->triangle->y;
    TexelBox box = window->box;
    /* Each side limits the rows from the left or the right, unless it is level. */
    double starts[2][3], runs[2][3];
    for (int k = 0; k < 3; k++) {
        double turn = scan->dy[k] * scan->area;
        double run = turn ? scan->dx[k] / scan->dy[k] : 0;
        starts[0][k] = turn < 0 ? xs[k] : box.left;
        starts[1][k] = turn > 0 ? xs[k] : box.right;
        runs[0][k] = turn < 0 ? run : 0;
        runs[1][k] = turn > 0 ? run : 0;
    }
    /* The outermost rows of the triangle's box hold no texel within it. */
    int32_t top = mini(box.top, scan->box.top - 1);
    for (int32_t y = maxi(box.bottom, scan->box.bottom + 1); y <= top; y++) {
        double left = box.left;
        double right = box.right;
        for (int k = 0; k < 3; k++) {
            double from = starts[0][k] + runs[0][k] * (y - ys[k]);
            double to = starts[1][k] + runs[1][k] * (y - ys[k]);
            left = from > left ? from : left;
            right = to < right ? to : right;
        }
        if (left <= right)
            scan_row(scan, window, -whole_below(-left), whole_below(right), y);
    }
}

/* Limits a stretch of a side to where one coordinate lies between two lines. */
INLINE void clip_stretch(double start, double change, int32_t low, int32_t high, double *from,
                         double *to) {
    if (!change) {
        *to = start < low || start > high ? -1 : *to;
        return;
    }
    double enters = ((change > 0 ? low : high) - start) / change;
    double leaves = ((change > 0 ? high : low) - start) / change;
    *from = enters > *from ? enters : *from;
    *to = leaves < *to ? leaves : *to;
}

/* One axis of a walk from cell to cell, in shares of the stretch that is walked. */
typedef struct {
    float start, change, interval, next;
    int32_t cell, step, last;
} Course;

INLINE Course course_along(double start, double change, int32_t cells) {
    Course course = {(float)start, (float)change, .step = change < 0 ? -1 : 1};
    course.cell = mini(maxi((int32_t)start, 0), cells - 1);
    course.last = change < 0 ? 0 : cells - 1;
    course.interval = minf(1 / fabsf(course.change), 1e30f);
    course.next = course.cell == course.last || !course.change
                      ? 2
                      : fabsf((float)(course.cell + (change > 0)) - course.start) * course.interval;
    return course;
}

INLINE void advance(Course *course, bool does) {
    course->cell += does ? course->step : 0;
    float next = course->cell == course->last ? 2 : course->next + course->interval;
    course->next = does ? next : course->next;
}

static void scan_side(Scan *scan, const Window *window, int side) {
    TexelBox box = window->box;
    double x = scan->triangle->x[side];
    double y = scan->triangle->y[side];
    double from = 0;
    double to = 1;
    if (memcmp(&box, &scan->box, sizeof box)) {
        clip_stretch(x, scan->dx[side], box.left, box.right, &from, &to);
        clip_stretch(y, scan->dy[side], box.bottom, box.top, &from, &to);
    }
    if (!(from < to) || !(scan->dx[side] || scan->dy[side]))
        return;
    double share = to - from;
    Course across = course_along(x + from * scan->dx[side] - box.left, share * scan->dx[side],
                                 box.right - box.left);
    Course up = course_along(y + from * scan->dy[side] - box.bottom, share * scan->dy[side],
                             box.top - box.bottom);
    double rise = (double)scan->z[(side + 1) % 3] - scan->z[side];
    float chord = (float)(scan->z[side] + from * rise);
    float climb = (float)(share * rise);
    for (float t = 0, end; t < 1; t = end) {
        end = minf(minf(across.next, up.next), 1);
        const float *texel = window->texels + up.cell * window->stride + across.cell;
        float along_x = texel[1] - texel[0];
        float along_y = texel[window->stride] - texel[0];
        float twist = (texel[window->stride + 1] - texel[window->stride]) - along_x;
        float a = across.start + end * across.change - (float)across.cell;
        float b = up.start + end * up.change - (float)up.cell;
        float deviation =
            (texel[0] - chord) - end * climb + a * along_x + b * (along_y + a * twist);
        note(scan, deviation, from + end * share, 0, side);
        /* The parabola's apex lies `back` from the end of the cell. */
        float slope =
            across.change * (along_x + b * twist) + up.change * (along_y + a * twist) - climb;
        float curvature = 2 * twist * across.change * up.change;
        if ((slope * curvature > 0) & (fabsf(slope) < fabsf(curvature) * (end - t))) {
            float back = slope / curvature;
            note(scan, deviation - slope * back / 2, from + (end - back) * share, 0, side);
        }
        bool goes_across = across.next <= up.next;
        advance(&across, goes_across);
        advance(&up, !goes_across);
    }
}

static void scan_window(Scan *scan, const Window *window) {
    if (scan->area)
        scan_texels(scan, window);
    for (int side = 0; side < 3 && !is_decided(scan); side++)
        scan_side(scan, window, side);
}

/* Whether a box lies wholly beyond one of the triangle's sides. */
static bool misses(const Scan *scan, TexelBox box) {
    for (int k = 0; k < 3; k++) {
        double x = (box.left + box.right) / 2.0 - scan->triangle->x[k];
        double y = (box.bottom + box.top) / 2.0 - scan->triangle->y[k];
        double leftward = scan->dx[k] * y - scan->dy[k] * x;
        double reach = fabs(scan->dx[k]) * (box.top - box.bottom + 0.01) +
                       fabs(scan->dy[k]) * (box.right - box.left + 0.01);
        double outward = scan->area > 0 ? -leftward : scan->area < 0 ? leftward : fabs(leftward);
        if (outward > reach / 2)
            return true;
    }
    return false;
}

/* One block of one copy of the map, as far as it lies in the triangle's box. */
typedef struct {
    int32_t shift_x, shift_y, x, y;
    int level;
    TexelBox box;
    Range deviations;
} Part;

/* Finds a part's box and bounds, and says whether it meets the triangle. */
static bool bound_part(const Scan *scan, Part *part) {
    const Blocks *blocks = blocks_of(scan->map);
    TexelBox own = block_box(blocks, part->level, part->x, part->y);
    bool ends[2] = {map_ends(scan->map->wrap_u), map_ends(scan->map->wrap_v)};
    TexelBox box = scan->box;
    /* The blocks at the end of a map also serve what lies beyond, where their plane does not hold.
     */
    if (!ends[0] || own.left)
        box.left = maxi(box.left, own.left + part->shift_x);
    if (!ends[0] || own.right < blocks->columns)
        box.right = mini(box.right, own.right + part->shift_x);
    if (!ends[1] || own.bottom)
        box.bottom = maxi(box.bottom, own.bottom + part->shift_y);
    if (!ends[1] || own.top < blocks->rows)
        box.top = mini(box.top, own.top + part->shift_y);
    if (box.left >= box.right || box.bottom >= box.top || misses(scan, box))
        return false;
    part->box = box;

    const Block *block = block_at(blocks, part->level, part->x, part->y);
    double x = (box.left + box.right) / 2.0;
    double y = (box.bottom + box.top) / 2.0;
    double width = (box.right - box.left) / 2.0;
    double height = (box.top - box.bottom) / 2.0;
    Range plane = {minf(minf(scan->z[0], scan->z[1]), scan->z[2]),
                   maxf(maxf(scan->z[0], scan->z[1]), scan->z[2])};
    Range gap = {-INFINITY, INFINITY};
    if (scan->area) {
        double middle = plane_at(scan, x, y);
        double tilt = fabs(scan->slope_x) * width + fabs(scan->slope_y) * height;
        plane = (Range){maxf(plane.low, (float)(middle - tilt)),
                        minf(plane.high, (float)(middle + tilt))};
        middle = block->origin + block->rise.u * (x - part->shift_x - own.left) +
                 block->rise.v * (y - part->shift_y - own.bottom) - middle;
        int32_t beyond_x = ends[0] ? maxi(maxi(-box.left, box.right - blocks->columns), 0) : 0;
        int32_t beyond_y = ends[1] ? maxi(maxi(-box.bottom, box.top - blocks->rows), 0) : 0;
        tilt = fabs(block->rise.u - scan->slope_x) * width +
               fabs(block->rise.v - scan->slope_y) * height + block->radius +
               fabs(block->rise.u) * beyond_x + fabs(block->rise.v) * beyond_y;
        gap = (Range){(float)(middle - tilt), (float)(middle + tilt)};
    }
    part->deviations =
        (Range){maxf(gap.low, block->low - plane.high), minf(gap.high, block->high - plane.low)};
    return true;
}

static void scan_part(Scan *scan, const Part *part) {
    const Blocks *blocks = blocks_of(scan->map);
    float rounding = 2e-7f * (fabsf(scan->z[0]) + fabsf(scan->z[1]) + fabsf(scan->z[2]));
    float known = largest_found(scan) * (is_decided(scan) ? 1.1f : 1.01f) + rounding;
    if (largest_in(part->deviations) <= maxf(known, scan->triangle->negligible)) {
        scan->skipped = (Range){minf(scan->skipped.low, part->deviations.low),
                                maxf(scan->skipped.high, part->deviations.high)};
        return;
    }
    if (longer_side(part->box) <= SMALL_BOX) {
        Window window;
        open_window(&window, scan->map, part->box, false);
        scan_window(scan, &window);
        return;
    }
    Part quarters[4];
    int count = 0;
    for (int k = 0; k < 4; k++) {
        Part quarter = {part->shift_x, part->shift_y, 2 * part->x + k % 2, 2 * part->y + k / 2,
                        .level = part->level - 1};
        if (quarter.x >= blocks->levels[quarter.level].width ||
            quarter.y >= blocks->levels[quarter.level].height || !bound_part(scan, &quarter))
            continue;
        int i = count++;
        for (; i && largest_in(quarters[i - 1].deviations) < largest_in(quarter.deviations); i--)
            quarters[i] = quarters[i - 1];
        quarters[i] = quarter;
    }
    for (int i = 0; i < count; i++)
        scan_part(scan, &quarters[i]);
}

/* Scans each copy of the map under the triangle, unless they are too many. Where a map ends, the
 * triangle must stay within a few texels of it. */
static bool scan_copies(Scan *scan) {
    enum { FARTHEST_BEYOND = (SMALL_BOX - (1 << BLOCK_SHIFT)) / 2 };
    const Blocks *blocks = blocks_of(scan->map);
    int32_t periods[2] = {blocks->columns, blocks->rows};
    int32_t first[2] = {scan->box.left, scan->box.bottom};
    int32_t last[2] = {scan->box.right - 1, scan->box.top - 1};
    for (int axis = 0; axis < 2; axis++) {
        bool ends = map_ends(axis ? scan->map->wrap_v : scan->map->wrap_u);
        if (ends && maxi(-first[axis], last[axis] + 1 - periods[axis]) > FARTHEST_BEYOND)
            return false;
        first[axis] = ends ? 0 : whole_below((double)first[axis] / periods[axis]);
        last[axis] = ends ? 0 : whole_below((double)last[axis] / periods[axis]);
    }
    if ((last[0] - first[0] + 1.0) * (last[1] - first[1] + 1.0) > MOST_COPIES)
        return false;
    for (int32_t row = first[1]; row <= last[1]; row++) {
        for (int32_t column = first[0]; column <= last[0]; column++) {
            Part whole = {column * periods[0], row * periods[1], .level = blocks->level_count - 1};
            if (bound_part(scan, &whole))
                scan_part(scan, &whole);
        }
    }
    return true;
}

static TexelBox cell_around(double x, double y) {
    return (TexelBox){whole_below(x), whole_below(y), whole_below(x) + 1, whole_below(y) + 1};
}

static float value_at(const Window *window, double x, double y) {
    TexelBox cell = cell_around(x, y);
    const float *below = window_texel(window, cell.left, cell.bottom);
    const float *above = below + window->stride;
    float across = (float)(x - cell.left);
    return lerpf(lerpf(below[0], below[1], across), lerpf(above[0], above[1], across),
                 (float)(y - cell.bottom));
}

static void find_plane(Scan *scan) {
    double size = 0;
    for (int k = 0; k < 3; k++) {
        scan->dx[k] = scan->triangle->x[(k + 1) % 3] - scan->triangle->x[k];
        scan->dy[k] = scan->triangle->y[(k + 1) % 3] - scan->triangle->y[k];
        size += fabs(scan->dx[k]) + fabs(scan->dy[k]);
    }
    double area = scan->dy[0] * scan->dx[2] - scan->dx[0] * scan->dy[2];
    if (!(fabs(area) > 1e-5 * size))
        return;
    double to_second = (double)scan->z[1] - scan->z[0];
    double to_third = (double)scan->z[2] - scan->z[0];
    scan->area = area;
    scan->slope_x = -(to_second * scan->dy[2] + to_third * scan->dy[0]) / area;
    scan->slope_y = (to_second * scan->dx[2] + to_third * scan->dx[0]) / area;
}

static void hint_at(Cell *cell, const Scan *scan, Extreme extreme) {
    if (extreme.side >= 0) {
        add_hint(cell, lerp2(domain_corner(extreme.side, 3),
                             domain_corner((extreme.side + 1) % 3, 3), (float)extreme.x));
    } else if (extreme.deviation) {
        double x = extreme.x - scan->triangle->x[0];
        double y = extreme.y - scan->triangle->y[0];
        add_hint(cell, (Vec2){(float)((y * scan->dx[2] - x * scan->dy[2]) / scan->area),
                              (float)((y * scan->dx[0] - x * scan->dy[0]) / scan->area)});
    }
}

Model scan_triangle(Cell *cell, const mt_map *map, const MapTriangle *triangle) {
    Scan scan = {map, triangle, cell_around(triangle->x[0], triangle->y[0]), .low.side = -1,
                 .high.side = -1};
    for (int k = 1; k < 3; k++) {
        TexelBox own = cell_around(triangle->x[k], triangle->y[k]);
        scan.box = (TexelBox){mini(scan.box.left, own.left), mini(scan.box.bottom, own.bottom),
                              maxi(scan.box.right, own.right), maxi(scan.box.top, own.top)};
    }
    Window window;
    bool is_small = longer_side(scan.box) <= SMALL_BOX;
    for (int k = 0; k < 3; k++) {
        if (!k || !is_small)
            open_window(&window, map,
                        is_small ? scan.box : cell_around(triangle->x[k], triangle->y[k]), false);
        scan.z[k] = value_at(&window, triangle->x[k], triangle->y[k]);
    }
    find_plane(&scan);
    Range all = {map->low, map->high};
    if (is_small)
        scan_window(&scan, &window);
    else if (!scan_copies(&scan))
        return anywhere_in(all);
    hint_at(cell, &scan, scan.low);
    hint_at(cell, &scan, scan.high);
    if (is_decided(&scan))
        return anywhere_in(all);
    Range deviations = {minf(scan.low.deviation, scan.skipped.low),
                        maxf(scan.high.deviation, scan.skipped.high)};
    return plus(linear((Floats){scan.z[0], scan.z[1], scan.z[2], scan.z[0]}, 0),
                anywhere_in(deviations));
}
