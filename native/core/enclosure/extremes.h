/* Finds a bilinear map's extremes over the part of a triangle that lies in one window, LANES points
 * at once. Between four texels the map is a saddle, so those lie at the texels within the triangle
 * or on its sides. Along a side it is a parabola in each cell. */
#pragma once

#include "enclosure/scan.h"
#include "program/functions.h"

/* Lane k has corner k, or the side that leaves it. The last repeats the first. */
typedef float Corners __attribute__((vector_size(16)));
typedef int32_t CornerInts __attribute__((vector_size(16)));

INLINE Corners along_sides(Corners at) {
    return __builtin_shufflevector(at, at, 1, 2, 0, 1) - at;
}

INLINE Floats in_lanes(Corners a) {
#if LANES == 8
    return __builtin_shufflevector(a, a, 0, 1, 2, 3, 0, 1, 2, 3);
#else
    return a;
#endif
}

/* The scan of one triangle. */
typedef struct {
    const mt_map *map;
    const MapTriangle *triangle;
    TexelBox box;
    Corners x, y, z, dx, dy;
    double area; /* doubled, with a sign; 0 if the triangle is as good as a line */
    double inverse_area, slope_x, slope_y;
    Deviations *deviations; /* `found` and `places` hold the extremes so far */
    Range skipped;
} Scan;

/* A place is a point of a window as one number, which rises in the order of visits. A texel's is
 * negative, and holds its column and row. A side's holds the side, the cell along it and the share.
 */
enum { ROW_BITS = 6, FIRST_TEXEL = -(1 << 2 * ROW_BITS), SHARE_BITS = 22, CELL_BITS = 7 };
static const float WHOLE_SHARE = 1 << (SHARE_BITS - 1);

/* Each lane's farthest points, below and above the plane. Of equal ones it keeps the first. */
typedef struct {
    Floats deviations[2];
    Ints places[2];
} Records;

INLINE Ints lane_numbers(void) {
    Ints numbers = {0};
    EACH_LANE numbers[lane] = lane;
    return numbers;
}

INLINE Ints choose_ints(Ints mask, Ints yes, Ints no) {
    return (mask & yes) | (~mask & no);
}

/* Swaps each lane with the one at a distance, which is a constant power of two. */
#if LANES == 8
#define SWAPPED(a, by)                                                                             \
    __builtin_shufflevector(a, a, 0 ^ by, 1 ^ by, 2 ^ by, 3 ^ by, 4 ^ by, 5 ^ by, 6 ^ by, 7 ^ by)
#else
#define SWAPPED(a, by) __builtin_shufflevector(a, a, 0 ^ by % 4, 1 ^ by % 4, 2 ^ by % 4, 3 ^ by % 4)
#endif

/* The greatest of all lanes, in each. */
INLINE Floats greatest(Floats a) {
    a = greater(a, SWAPPED(a, 4));
    a = greater(a, SWAPPED(a, 2));
    return greater(a, SWAPPED(a, 1));
}

INLINE int32_t lowest(Ints a) {
    a = choose_ints(a < SWAPPED(a, 4), a, SWAPPED(a, 4));
    a = choose_ints(a < SWAPPED(a, 2), a, SWAPPED(a, 2));
    return mini(a[0], a[1]);
}

INLINE void note(Records *records, Floats deviations, Ints places) {
    for (int k = 0; k < 2; k++) {
        Floats away = k == ABOVE_PLANE ? deviations : -deviations;
        records->places[k] = choose_ints(away > records->deviations[k], places, records->places[k]);
        records->deviations[k] = greater(away, records->deviations[k]);
    }
}

INLINE double plane_at(const Scan *scan, double x, double y) {
    return scan->z[0] + scan->slope_x * (x - scan->x[0]) + scan->slope_y * (y - scan->y[0]);
}

/* Goes up one strip of columns after another. */
INLINE Records scan_texels(const Scan *scan, const Window *window) {
    Records records = {0};
    if (!scan->area)
        return records;
    /* The outermost lines of the triangle's box hold no texel within it. */
    TexelBox box = {
        maxi(window->box.left, scan->box.left + 1), maxi(window->box.bottom, scan->box.bottom + 1),
        mini(window->box.right, scan->box.right - 1), mini(window->box.top, scan->box.top - 1)};
    /* For each side, a linear function that is positive within the triangle. */
    float sign = (float)copysign(1, scan->area);
    Corners across = -sign * scan->dy;
    Corners up = sign * scan->dx;
    Corners origins = up * ((float)box.bottom - scan->y) + across * ((float)box.left - scan->x);
    float start = (float)plane_at(scan, box.left, box.bottom);
    int32_t first_place = FIRST_TEXEL + ((box.left - window->box.left) << ROW_BITS) +
                          (box.bottom - window->box.bottom);
    for (int32_t left = 0; left <= box.right - box.left; left += LANES) {
        Ints columns = lane_numbers() + left;
        Floats x = to_floats(columns);
        Floats insets[3];
        for (int k = 0; k < 3; k++)
            insets[k] = origins[k] + x * across[k];
        insets[0] = choose(columns > box.right - box.left, splat(-INFINITY), insets[0]);
        Floats tilt = x * (float)scan->slope_x;
        Ints places = (columns << ROW_BITS) + first_place;
        const float *texels = window_texel(window, box.left + left, box.bottom);
        for (int32_t y = box.bottom; y <= box.top; y++, texels += window->stride) {
            Ints is_within = lesser(lesser(insets[0], insets[1]), insets[2]) > 0;
            note(&records, only_where(is_within, (load(texels) - start) - tilt), places);
            for (int k = 0; k < 3; k++)
                insets[k] += up[k];
            tilt += (float)scan->slope_y;
            places += 1;
        }
    }
    return records;
}

/* One axis of the stretches of the sides that lie in a window, a side in each lane. It is in the
 * window's texels. `t` runs from 0 to 1 along each. */
typedef struct {
    Floats start, change, inverse;
    Floats ahead;     /* a little way onward, so that a point on a line counts to the next cell */
    Floats exit;      /* the side by which it leaves a cell, as 0 or 1 */
    Floats first;     /* the t of the first line that it crosses */
    Floats crossings; /* how many lines that is */
    float last_cell;
} Course;

typedef struct {
    Floats from, share; /* of each side */
    Course across, up;
    Floats chord, climb;
    /* The cells of all sides make one row. Each side's first is at one of `starts`. */
    Floats starts;
    float cell_count;
} Stretches;

/* The reciprocal, of a size that stays finite. */
INLINE Floats inverse_of(Floats change) {
    return clamp(1 / change, -1e30f, 1e30f);
}

INLINE Floats cell_at(const float last_cell, Floats at) {
    return to_floats(__builtin_convertvector(clamp(at, 0, last_cell), Ints));
}

INLINE Course course_along(Floats start, Floats change, int32_t cells) {
    const float AHEAD = 5e-5f;
    Course course = {start, change, inverse_of(change), .last_cell = (float)(cells - 1)};
    course.ahead = with_sign(splat(AHEAD), change);
    course.exit = only_where(course.ahead > 0, splat(1));
    Floats first = cell_at(course.last_cell, start + course.ahead);
    Floats cells_on = cell_at(course.last_cell, (start + change) - course.ahead) - first;
    course.crossings = at_least(cells_on * with_sign(splat(1), change), 0);
    course.first = (first + course.exit - start) * course.inverse;
    return course;
}

/* For each lane, the value that belongs to its side. */
INLINE Floats of_sides(Floats values, Ints sides) {
#if LANES == 8
    return __builtin_ia32_permvarsf256(values, sides);
#else
    return choose(sides == 0, splat(values[0]),
                  choose(sides == 1, splat(values[1]), splat(values[2])));
#endif
}

/* The t at which sides cross their lines, which count from 1. */
INLINE Floats crossing_at(const Course *course, Ints sides, Floats line) {
    return of_sides(course->first, sides) +
           (line - 1) * magnitude(of_sides(course->inverse, sides));
}

/* Finds the cells that sides enter at `t`, and returns where in those they are. It lowers `left` to
 * the t that remains until they leave along this axis. */
INLINE Floats enter_cell(const Course *course, Ints sides, Floats t, Floats *cell, Floats *left) {
    Floats at = of_sides(course->start, sides) + t * of_sides(course->change, sides);
    *cell = cell_at(course->last_cell, at + of_sides(course->ahead, sides));
    at -= *cell;
    *left = lesser((of_sides(course->exit, sides) - at) * of_sides(course->inverse, sides), *left);
    return at;
}

/* Each lane takes one cell of a side. Its `order` is 0 for the first, and then counts those that
 * are entered across a column and across a row. */
INLINE void scan_cells(const Window *window, const Stretches *stretches, Ints sides, Floats order,
                       Records *records) {
    const Course *across = &stretches->across;
    const Course *up = &stretches->up;
    Floats chord = of_sides(stretches->chord, sides);
    Floats climb = of_sides(stretches->climb, sides);
    Floats dx = of_sides(across->change, sides);
    Floats dy = of_sides(up->change, sides);
    Floats columns = of_sides(across->crossings, sides);
    Floats t = choose(order > columns, crossing_at(up, sides, order - columns),
                      crossing_at(across, sides, order));
    t = only_where(order > 0, clamp(t, 0, 1));
    Floats column, row, left = 1 - t;
    Floats a = enter_cell(across, sides, t, &column, &left);
    Floats b = enter_cell(up, sides, t, &row, &left);
    Ints indices = __builtin_convertvector(row * (float)window->stride + column, Ints);
    Floats corners[4];
    gather_pairs(window->texels, indices, &corners[0], &corners[1]);
    gather_pairs(window->texels + window->stride, indices, &corners[2], &corners[3]);
    Floats along_x = corners[1] - corners[0];
    Floats twist = (corners[3] - corners[2]) - along_x;
    Floats along_y = (corners[2] - corners[0]) + a * twist;
    Floats deviation = ((corners[0] - chord) - t * climb) + (a * along_x + b * along_y);
    Floats slope = dx * (along_x + b * twist) + (dy * along_y - climb);
    Floats bend = twist * (dx * dy);
    Floats to_apex = lesser(at_least(-0.5f * slope / bend, 0), at_least(left, 0));
    Ints cell = (__builtin_convertvector(order, Ints) + (sides << CELL_BITS)) << SHARE_BITS;
    note(records, deviation, cell + __builtin_convertvector(t * WHOLE_SHARE, Ints));
    note(records, deviation + to_apex * (slope + to_apex * bend),
         cell + __builtin_convertvector((t + to_apex) * WHOLE_SHARE, Ints));
}

/* Limits the stretches to where one coordinate lies between 0 and `cells`. */
INLINE void clip_stretches(Floats start, Floats change, int32_t cells, Floats *from, Floats *to) {
    Floats inverse = inverse_of(change);
    /* The margin keeps a side that runs along the window's border. */
    Floats first = (-1e-5f - start) * inverse;
    Floats last = ((float)cells + 1e-5f - start) * inverse;
    *from = greater(lesser(first, last), *from);
    *to = lesser(greater(first, last), *to);
}

/* `is_whole` says that the window holds all of the triangle. */
INLINE void find_stretches(const Scan *scan, const Window *window, bool is_whole,
                           Stretches *stretches) {
    TexelBox box = window->box;
    Floats x = in_lanes(scan->x) - (float)box.left;
    Floats y = in_lanes(scan->y) - (float)box.bottom;
    Floats z = in_lanes(scan->z);
    Floats dx = in_lanes(scan->dx);
    Floats dy = in_lanes(scan->dy);
    Floats dz = in_lanes(along_sides(scan->z));
    Floats from = {0};
    Floats share = splat(1);
    if (!is_whole) {
        clip_stretches(x, dx, box.right - box.left, &from, &share);
        clip_stretches(y, dy, box.top - box.bottom, &from, &share);
        share -= from;
        x += from * dx;
        y += from * dy;
        z += from * dz;
        dx *= share;
        dy *= share;
        dz *= share;
    }
    stretches->from = from;
    stretches->share = share;
    stretches->across = course_along(x, dx, box.right - box.left);
    stretches->up = course_along(y, dy, box.top - box.bottom);
    stretches->chord = z;
    stretches->climb = dz;
    Floats counts =
        only_where(share > 0, stretches->across.crossings + stretches->up.crossings + 1);
    stretches->starts = (Floats){0, counts[0], counts[0] + counts[1]};
    /* A segment's last side is its first, and is left out. */
    stretches->cell_count =
        scan->dx[1] || scan->dy[1] ? stretches->starts[2] + counts[2] : counts[0];
}

/* Adds the sides to the records of the texels, unless one of those fails by far. Short of that, a
 * side often has the better vertex. */
INLINE Records scan_sides(const Scan *scan, const Window *window, bool is_whole,
                          const Stretches *stretches, Records records) {
    float by_far = (is_whole ? 4 : 1.5f) * scan->triangle->decisive;
    if (any(greater(records.deviations[0], records.deviations[1]) > by_far))
        return records;
    for (float first = 0; first < stretches->cell_count; first += LANES) {
        Floats cells = at_most(to_floats(lane_numbers()) + first, stretches->cell_count - 1);
        Ints sides = -(cells >= stretches->starts[1]) - (cells >= stretches->starts[2]);
        scan_cells(window, stretches, sides, cells - of_sides(stretches->starts, sides), &records);
    }
    return records;
}

/* Where a place lies, as shares of the way to corners 1 and 2. It works out both kinds, since a CPU
 * could not guess which one it is. */
INLINE Vec2 point_at(const Scan *scan, const Window *window, const Stretches *stretches,
                     int32_t place) {
    static const Vec2 STARTS[3] = {{0, 0}, {1, 0}, {0, 1}}, WAYS[3] = {{1, 0}, {-1, 1}, {0, -1}};
    int side = maxi(place, 0) >> (CELL_BITS + SHARE_BITS);
    float t = (float)(place & ((1 << SHARE_BITS) - 1)) / WHOLE_SHARE;
    t = minf(stretches->from[side] + t * stretches->share[side], 1);
    int32_t texel = place & (-FIRST_TEXEL - 1);
    double x = (double)(window->box.left + (texel >> ROW_BITS)) - scan->x[0];
    double y = (double)(window->box.bottom + texel % (1 << ROW_BITS)) - scan->y[0];
    Vec2 points[2] = {{STARTS[side].u + t * WAYS[side].u, STARTS[side].v + t * WAYS[side].v},
                      {(float)((y * scan->dx[2] - x * scan->dy[2]) * scan->inverse_area),
                       (float)((y * scan->dx[0] - x * scan->dy[0]) * scan->inverse_area)}};
    return points[place < 0];
}

/* Raises the scan's extremes to the records of a window. */
INLINE void take_records(const Scan *scan, const Window *window, bool is_whole,
                         const Stretches *stretches, Records records) {
    for (int k = 0; k < 2; k++) {
        Floats farthest = greatest(records.deviations[k]);
        if (!is_whole && !(farthest[0] > scan->deviations->found[k]))
            continue;
        int32_t place = lowest(choose_ints(records.deviations[k] == farthest, records.places[k],
                                           (Ints){0} + INT32_MAX));
        scan->deviations->found[k] = farthest[0];
        scan->deviations->places[k] = point_at(scan, window, stretches, place);
    }
}
