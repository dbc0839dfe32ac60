/* Scans a triangle of any size, window by window. Blocks whose bounds show that they hold nothing
 * new are skipped. It is compiled once per instruction set, as SCAN. */
#include "enclosure/extremes.h"

/* A box of up to this many cells a side is read whole. Beyond so many copies of a map, its range is
 * all that is used. */
enum { SMALL_BOX = 32, MOST_COPIES = 1024 };

static float largest_found(const Scan *scan) {
    return maxf(scan->deviations->found[0], scan->deviations->found[1]);
}

static bool is_decided(const Scan *scan) {
    return largest_found(scan) > scan->triangle->decisive;
}

/* Whether a box lies wholly beyond one of the triangle's sides. */
static bool misses(const Scan *scan, TexelBox box) {
    for (int k = 0; k < 3; k++) {
        double x = (box.left + box.right) / 2.0 - scan->x[k];
        double y = (box.bottom + box.top) / 2.0 - scan->y[k];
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
        Stretches stretches;
        find_stretches(scan, &window, false, &stretches);
        take_records(scan, &window, false, &stretches,
                     scan_sides(scan, &window, false, &stretches, scan_texels(scan, &window)));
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

/* The number of the copy of a map that a position lies in. */
static int32_t copy_of(int32_t position, int32_t period) {
    return position / period - (position % period < 0);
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
        first[axis] = ends ? 0 : copy_of(first[axis], periods[axis]);
        last[axis] = ends ? 0 : copy_of(last[axis], periods[axis]);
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

INLINE CornerInts cells_of(Corners at) {
    CornerInts truncated = __builtin_convertvector(at, CornerInts);
    return truncated + (__builtin_convertvector(truncated, Corners) > at);
}

INLINE void find_plane(Scan *scan) {
    scan->dx = along_sides(scan->x);
    scan->dy = along_sides(scan->y);
    double area = (double)scan->dy[0] * scan->dx[2] - (double)scan->dx[0] * scan->dy[2];
    if (!(fabs(area) > 2e-4 * longer_side(scan->box)))
        return;
    double to_second = (double)scan->z[1] - scan->z[0];
    double to_third = (double)scan->z[2] - scan->z[0];
    scan->area = area;
    scan->inverse_area = 1 / area;
    scan->slope_x = -(to_second * scan->dy[2] + to_third * scan->dy[0]) * scan->inverse_area;
    scan->slope_y = (to_second * scan->dx[2] + to_third * scan->dx[0]) * scan->inverse_area;
}

/* Finds the triangle's box and plane. It leaves the window on that box, if it is small. */
INLINE void open_scan(Scan *scan, Window *window) {
    memcpy(&scan->x, scan->triangle->x, sizeof scan->x);
    memcpy(&scan->y, scan->triangle->y, sizeof scan->y);
    CornerInts x = cells_of(scan->x);
    CornerInts y = cells_of(scan->y);
    scan->box = (TexelBox){mini(mini(x[0], x[1]), x[2]), mini(mini(y[0], y[1]), y[2]),
                           maxi(maxi(x[0], x[1]), x[2]) + 1, maxi(maxi(y[0], y[1]), y[2]) + 1};
    bool is_small = longer_side(scan->box) <= SMALL_BOX;
    if (is_small)
        open_window(window, scan->map, scan->box, false);
    Corners texels[4] = {0};
#pragma GCC unroll 3
    for (int k = 0; k < 3; k++) {
        if (!is_small)
            open_window(window, scan->map, (TexelBox){x[k], y[k], x[k] + 1, y[k] + 1}, false);
        const float *first = window_texel(window, x[k], y[k]);
        for (int i = 0; i < 4; i++)
            texels[i][k] = first[i / 2 * window->stride + i % 2];
    }
    Corners across = scan->x - __builtin_convertvector(x, Corners);
    Corners below = texels[0] + across * (texels[1] - texels[0]);
    Corners above = texels[2] + across * (texels[3] - texels[2]);
    Corners z = below + (scan->y - __builtin_convertvector(y, Corners)) * (above - below);
    scan->z = __builtin_shufflevector(z, z, 0, 1, 2, 0);
    find_plane(scan);
}

static void close_scan(const Scan *scan, bool is_covered) {
    Deviations *deviations = scan->deviations;
    memcpy(deviations->corners, &scan->z, sizeof deviations->corners);
    deviations->is_bounded = is_covered && !is_decided(scan);
    deviations->bounds = (Range){minf(-deviations->found[BELOW_PLANE], scan->skipped.low),
                                 maxf(deviations->found[ABOVE_PLANE], scan->skipped.high)};
}

/* A small triangle's scan is one long chain of results that wait for one another. So each step is
 * done for all triangles in turn, which lets the CPU overlap them. */
void SCAN(const mt_map *map, const MapTriangle *triangles, int count, Deviations *deviations) {
    Scan scans[MOST_SCANS];
    Window windows[MOST_SCANS];
    Stretches stretches[MOST_SCANS];
    Records records[MOST_SCANS];
    int small = 0;
    for (int i = 0; i < count; i++) {
        Scan *scan = &scans[small];
        *scan = (Scan){map, &triangles[i], .deviations = &deviations[i]};
        open_scan(scan, &windows[small]);
        if (longer_side(scan->box) <= SMALL_BOX) {
            small++;
        } else {
            deviations[i] = (Deviations){0};
            close_scan(scan, scan_copies(scan));
        }
    }
    for (int i = 0; i < small; i++)
        find_stretches(&scans[i], &windows[i], true, &stretches[i]);
    for (int i = 0; i < small; i++)
        records[i] = scan_texels(&scans[i], &windows[i]);
    for (int i = 0; i < small; i++)
        records[i] = scan_sides(&scans[i], &windows[i], true, &stretches[i], records[i]);
    for (int i = 0; i < small; i++) {
        take_records(&scans[i], &windows[i], true, &stretches[i], records[i]);
        close_scan(&scans[i], true);
    }
}
