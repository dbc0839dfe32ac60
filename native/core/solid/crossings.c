/* Two triangles cross if each has corners on both sides of the other's plane, and they share a
 * stretch of the line where those planes meet (Moller, A Fast Triangle-Triangle Intersection Test,
 * 1997). They also do if they overlap in one plane, as a fold makes them. It works in doubles, in
 * which the differences of float coordinates are exact. */
#include "solid/crossings.h"

typedef struct {
    double x, y, z;
} Point;

static Point minus(Point a, Point b) {
    return (Point){a.x - b.x, a.y - b.y, a.z - b.z};
}
static double inner(Point a, Point b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
static Point outer(Point a, Point b) {
    return (Point){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
static Point between(Point a, Point b, double t) {
    return (Point){a.x + t * (b.x - a.x), a.y + t * (b.y - a.y), a.z + t * (b.z - a.z)};
}

typedef struct {
    Point corners[3], normal; /* the normal has a length of 1, or of 0 without area */
    double area;
} Triangle;

static Triangle load_triangle(const TriangleMesh *mesh, int32_t index) {
    Triangle t;
    for (int k = 0; k < 3; k++) {
        Vec3 p = triangle_corner(mesh, index, k);
        t.corners[k] = (Point){p.x, p.y, p.z};
    }
    Point area = outer(minus(t.corners[1], t.corners[0]), minus(t.corners[2], t.corners[0]));
    t.area = sqrt(inner(area, area));
    t.normal = between((Point){0}, area, t.area > 0 ? 1 / t.area : 0);
    return t;
}

enum { ABOVE = 1, BELOW = 2 };

/* Writes the heights of a triangle's corners over another's plane, and returns on which sides they
 * clearly lie. */
static int sides_of_plane(const Triangle *t, const Triangle *plane, double rounding,
                          double heights[3]) {
    int sides = 0;
    for (int k = 0; k < 3; k++) {
        heights[k] = inner(minus(t->corners[k], plane->corners[0]), plane->normal);
        sides |= (heights[k] > rounding ? ABOVE : 0) | (heights[k] < -rounding ? BELOW : 0);
    }
    return sides;
}

/* Writes the ends of the stretch in which a triangle passes through a plane, rising along `line`.
 */
static void cut_by_plane(const Triangle *t, const double heights[3], Point line, Point ends[2]) {
    int count = 0;
    for (int k = 0, before = 2; k < 3; before = k++)
        if ((heights[k] > 0) != (heights[before] > 0))
            ends[count++] = between(t->corners[k], t->corners[before],
                                    heights[k] / (heights[k] - heights[before]));
    if (inner(minus(ends[1], ends[0]), line) < 0) {
        Point first = ends[1];
        ends[1] = ends[0];
        ends[0] = first;
    }
}

/* Whether another triangle in the same plane lies wholly beyond one of this one's sides. */
static bool has_parting_side(const Triangle *t, const Triangle *other, double rounding) {
    for (int k = 0, before = 2; k < 3; before = k++) {
        Point inward = outer(t->normal, minus(t->corners[k], t->corners[before]));
        bool reaches_in = false;
        for (int i = 0; i < 3; i++) {
            double depth = inner(minus(other->corners[i], t->corners[k]), inward);
            reaches_in |= depth > 0 && depth * depth > rounding * rounding * inner(inward, inward);
        }
        if (!reaches_in)
            return true;
    }
    return false;
}

static bool is_same(Point a, Point b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

/* Whether another triangle shares a side of this one, and lies back on it within 45 degrees.
 * Shared corners are exact, so this finds a fold that is narrower than the rounding too. */
static bool is_folded_onto(const Triangle *t, const Triangle *other) {
    for (int k = 0, before = 2; k < 3; before = k++) {
        for (int i = 0; i < 3; i++) {
            Point a = other->corners[(i + 1) % 3];
            Point b = other->corners[(i + 2) % 3];
            if (!(is_same(a, t->corners[k]) && is_same(b, t->corners[before])))
                continue;
            Point inward = outer(t->normal, minus(a, b));
            Point apex = minus(other->corners[i], a);
            return inner(apex, inward) > fabs(inner(apex, t->normal)) * sqrt(inner(inward, inward));
        }
    }
    return false;
}

/* `large` has at least the area of `small`, and so the surer plane. */
static bool triangles_cross(const Triangle *large, const Triangle *small, double rounding,
                            Point *point) {
    double small_heights[3], large_heights[3];
    int sides = sides_of_plane(small, large, rounding, small_heights);
    if (!sides) {
        *point =
            between(between(small->corners[0], small->corners[1], 0.5), small->corners[2], 1.0 / 3);
        return (!has_parting_side(large, small, rounding) &&
                !has_parting_side(small, large, rounding)) ||
               is_folded_onto(large, small);
    }
    if (sides != (ABOVE | BELOW) ||
        sides_of_plane(large, small, rounding, large_heights) != (ABOVE | BELOW))
        return false;
    Point line = outer(large->normal, small->normal);
    Point a[2] = {0};
    Point b[2] = {0};
    cut_by_plane(large, large_heights, line, a);
    cut_by_plane(small, small_heights, line, b);
    Point start = inner(minus(a[0], b[0]), line) > 0 ? a[0] : b[0];
    Point end = inner(minus(a[1], b[1]), line) < 0 ? a[1] : b[1];
    *point = between(start, end, 0.5);
    return inner(minus(end, start), line) > rounding * sqrt(inner(line, line));
}

mt_status triangle_mesh_build(TriangleMesh *mesh) {
    mesh->boxes = malloc(((size_t)mesh->count + 1) * sizeof *mesh->boxes);
    TRY(mesh->boxes ? MT_OK : MT_NO_MEMORY);
    Box all = {0};
    for (int32_t i = 0; i < mesh->count; i++) {
        Vec3 last = triangle_corner(mesh, i, 2);
        mesh->boxes[i] =
            box_union(box_between(triangle_corner(mesh, i, 0), triangle_corner(mesh, i, 1)),
                      (Box){last, last});
        all = box_union(all, mesh->boxes[i]);
    }
    mesh->rounding = 2e-7f * length(max3(all.high, scale(all.low, -1)));
    for (int32_t i = 0; i < mesh->count; i++)
        mesh->boxes[i] = box_widened(mesh->boxes[i], mesh->rounding);
    return box_tree_build(&mesh->tree, mesh->boxes, mesh->count);
}

void triangle_mesh_free(TriangleMesh *mesh) {
    free(mesh->boxes);
    box_tree_free(&mesh->tree);
    *mesh = (TriangleMesh){0};
}

typedef struct {
    const TriangleMesh *mesh;
    CrossingTask task;
    void *context;
    uint8_t *crossed; /* per triangle */
} Search;

/* Tests the triangles at these places of the tree against those at later ones. */
static mt_status test_places(void *context, size_t begin, size_t end, int worker) {
    const Search *search = context;
    const TriangleMesh *mesh = search->mesh;
    for (int32_t place = (int32_t)begin; place < (int32_t)end; place++) {
        int32_t a = mesh->tree.order[place];
        Triangle one = load_triangle(mesh, a);
        BoxSearch near = {.tree = &mesh->tree, .box = mesh->boxes[a], .least = place + 1};
        for (int32_t b; (b = next_found(&near)) >= 0;) {
            Triangle other = load_triangle(mesh, b);
            bool is_larger = other.area > one.area;
            Point p;
            if (!triangles_cross(is_larger ? &other : &one, is_larger ? &one : &other,
                                 mesh->rounding, &p))
                continue;
            __atomic_store_n(&search->crossed[a], 1, __ATOMIC_RELAXED);
            __atomic_store_n(&search->crossed[b], 1, __ATOMIC_RELAXED);
            Vec3 point = {(float)p.x, (float)p.y, (float)p.z};
            TRY(search->task ? search->task(search->context, a, b, point, worker) : MT_OK);
        }
    }
    return MT_OK;
}

mt_status find_crossings(const TriangleMesh *mesh, mt_job *job, CrossingTask task, void *context,
                         int32_t *count) {
    Search search = {mesh, task, context, calloc((size_t)mesh->count + 1, 1)};
    TRY(search.crossed ? MT_OK : MT_NO_MEMORY);
    mt_status status = parallel_for(job, (size_t)mesh->count, 1024, test_places, &search);
    *count = 0;
    for (int32_t i = 0; i < mesh->count; i++)
        *count += search.crossed[i];
    free(search.crossed);
    return status;
}
