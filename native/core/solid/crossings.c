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

/* It is more than a leaf of the tree holds. */
enum { GROUP_SIZE = 24 };
enum { KEYS_PER_RUN = 2048 };

typedef struct {
    const TriangleMesh *mesh;
    CrossingTask task;
    void *context;
    const Cleared *cleared;
    uint8_t *crossed;    /* per triangle */
    uint8_t *is_cleared; /* per triangle; null if none is */
} Search;

/* A hash of a triangle's corners, which is never 0. */
static uint64_t key_of(const TriangleMesh *mesh, int32_t triangle) {
    Vec3 corners[3];
    for (int k = 0; k < 3; k++)
        corners[k] = triangle_corner(mesh, triangle, k);
    return hash_step(hash_words(0, corners, sizeof corners), 0) | 1;
}

/* The place that holds a key, or the empty one where it would go. */
static uint64_t *find_key(const Cleared *cleared, uint64_t key) {
    size_t place = (size_t)((key >> 32) * cleared->capacity >> 32);
    while (cleared->keys[place] && cleared->keys[place] != key)
        place = place + 1 < cleared->capacity ? place + 1 : 0;
    return &cleared->keys[place];
}

static mt_status clear_uncrossed(const Search *search, Cleared *cleared) {
    cleared->capacity = 2 * (size_t)search->mesh->count;
    cleared->keys = with_huge_pages(calloc(cleared->capacity, sizeof *cleared->keys),
                                    cleared->capacity * sizeof *cleared->keys);
    TRY(cleared->keys ? MT_OK : MT_NO_MEMORY);
    for (int32_t i = 0; i < search->mesh->count; i++) {
        uint64_t key = key_of(search->mesh, i);
        if (!search->crossed[i])
            *find_key(cleared, key) = key;
    }
    return MT_OK;
}

static mt_status look_up_cleared(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Search *search = context;
    uint64_t keys[KEYS_PER_RUN];
    /* In a loop of their own, the table's cache misses overlap. */
    for (size_t i = begin; i < end; i++)
        keys[i - begin] = key_of(search->mesh, (int32_t)i);
    for (size_t i = begin; i < end; i++)
        search->is_cleared[i] = *find_key(search->cleared, keys[i - begin]) != 0;
    return MT_OK;
}

static mt_status test_pair(const Search *search, int32_t a, const Triangle *one, int32_t b,
                           const Triangle *other, int worker) {
    bool is_larger = other->area > one->area;
    Point p;
    if (!triangles_cross(is_larger ? other : one, is_larger ? one : other, search->mesh->rounding,
                         &p))
        return MT_OK;
    __atomic_store_n(&search->crossed[a], 1, __ATOMIC_RELAXED);
    __atomic_store_n(&search->crossed[b], 1, __ATOMIC_RELAXED);
    Vec3 point = {(float)p.x, (float)p.y, (float)p.z};
    return search->task ? search->task(search->context, a, b, point, worker) : MT_OK;
}

/* Tests the triangles of a small node that are not cleared, with one search for all. Each meets
 * those at later places, and the cleared ones at earlier places. */
static mt_status test_group(const Search *search, const BoxNode *node, int worker) {
    const TriangleMesh *mesh = search->mesh;
    const int32_t *members = mesh->tree.order + node->first;
    int32_t count = node->end - node->first;
    const uint8_t *is_cleared = search->is_cleared;
    uint32_t tested = 0;
    for (int32_t i = 0; i < count; i++)
        tested |= (uint32_t)!(is_cleared && is_cleared[members[i]]) << i;
    if (!tested)
        return MT_OK;
    Triangle triangles[GROUP_SIZE];
    /* The members' boxes, by coordinate, so that one is compared with all at once. */
    float lows[3][GROUP_SIZE] = {0}, highs[3][GROUP_SIZE] = {0};
    for (int32_t i = 0; i < count; i++) {
        triangles[i] = load_triangle(mesh, members[i]);
        Box box = mesh->boxes[members[i]];
        lows[0][i] = box.low.x;
        lows[1][i] = box.low.y;
        lows[2][i] = box.low.z;
        highs[0][i] = box.high.x;
        highs[1][i] = box.high.y;
        highs[2][i] = box.high.z;
    }
    BoxSearch near = {
        .tree = &mesh->tree, .box = node->box, .least = is_cleared ? 0 : node->first + 1};
    for (int32_t b; (b = next_found(&near)) >= 0;) {
        Box box = mesh->boxes[b];
        int32_t offset = near.place - 1 - node->first;
        uint32_t met = 0;
        for (int32_t i = 0; i < GROUP_SIZE; i++)
            met |= (uint32_t)((lows[0][i] <= box.high.x) & (box.low.x <= highs[0][i]) &
                              (lows[1][i] <= box.high.y) & (box.low.y <= highs[1][i]) &
                              (lows[2][i] <= box.high.z) & (box.low.z <= highs[2][i]))
                   << i;
        met &= tested;
        if (!is_cleared || !is_cleared[b])
            met &= (1u << mini(maxi(offset, 0), count)) - 1;
        if (!met)
            continue;
        Triangle other = offset >= 0 && offset < count ? triangles[offset] : load_triangle(mesh, b);
        for (; met; met &= met - 1) {
            int i = __builtin_ctz(met);
            TRY(test_pair(search, members[i], &triangles[i], b, &other, worker));
        }
    }
    return MT_OK;
}

/* Tests the groups that begin at these places of the tree. Each is a largest node that fits. */
static mt_status test_places(void *context, size_t begin, size_t end, int worker) {
    const Search *search = context;
    const BoxTree *tree = &search->mesh->tree;
    for (size_t index = 0; index < tree->nodes.count;) {
        const BoxNode *node = &tree->nodes.items[index];
        if ((size_t)node->first >= end)
            break;
        bool is_group = node->end - node->first <= GROUP_SIZE;
        if (is_group && (size_t)node->first >= begin)
            TRY(test_group(search, node, worker));
        index = is_group || (size_t)node->end <= begin ? (size_t)node->next : index + 1;
    }
    return MT_OK;
}

static mt_status run_search(Search *search, Cleared *cleared, mt_job *job, int32_t *count) {
    size_t triangles = (size_t)search->mesh->count;
    if (search->is_cleared)
        TRY(parallel_for(job, triangles, KEYS_PER_RUN, look_up_cleared, search));
    TRY(parallel_for(job, triangles, 1024, test_places, search));
    for (size_t i = 0; i < triangles; i++)
        *count += search->crossed[i];
    return *count && cleared && !cleared->keys ? clear_uncrossed(search, cleared) : MT_OK;
}

mt_status find_crossings(const TriangleMesh *mesh, Cleared *cleared, mt_job *job, CrossingTask task,
                         void *context, int32_t *count) {
    *count = 0;
    Search search = {mesh, task, context, cleared, .crossed = calloc((size_t)mesh->count + 1, 2)};
    TRY(search.crossed ? MT_OK : MT_NO_MEMORY);
    search.is_cleared = cleared && cleared->keys ? search.crossed + mesh->count : NULL;
    mt_status status = run_search(&search, cleared, job, count);
    free(search.crossed);
    return status;
}
