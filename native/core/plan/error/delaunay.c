#include "plan/error/delaunay.h"

static const Sample *vertex_of(const Delaunay *mesh, int32_t triangle, int corner) {
    return &mesh->vertices.items[mesh->triangles.items[triangle].vertices[corner % 3]];
}

/* Whether p lies clearly within the circle through a, b and c, in the patch's metric. */
static bool in_circle(const Delaunay *mesh, const Sample *a, const Sample *b, const Sample *c,
                      const Sample *p) {
    const Sample *samples[3] = {a, b, c};
    double x[3];
    double y[3];
    double sum = 0;
    double size = 0;
    for (int k = 0; k < 3; k++) {
        double du = samples[k]->x - p->x;
        double dv = samples[k]->y - p->y;
        x[k] = mesh->metric[0] * du + mesh->metric[1] * dv;
        y[k] = mesh->metric[2] * dv;
    }
    for (int k = 0; k < 3; k++) {
        int i = (k + 1) % 3;
        int j = (k + 2) % 3;
        double term = (x[k] * x[k] + y[k] * y[k]) * (x[i] * y[j] - x[j] * y[i]);
        sum += term;
        size += fabs(term);
    }
    return sum > 1e-9 * size;
}

/* Notes that a triangle changes. An index of -1 makes a new triangle. */
static mt_status mark_changed(Delaunay *mesh, int32_t *index) {
    if (*index < 0) {
        TRY(RESERVE(mesh->triangles, 1));
        *index = (int32_t)mesh->triangles.count;
        PUSH(mesh->triangles) = (Triangle){.stamp = -1};
    }
    Triangle *triangle = &mesh->triangles.items[*index];
    if (triangle->stamp == mesh->stamp)
        return MT_OK;
    TRY(RESERVE(mesh->changed, 1));
    triangle->stamp = mesh->stamp;
    PUSH(mesh->changed) = *index;
    return MT_OK;
}

static void link_sides(Delaunay *mesh, int32_t side, int32_t twin) {
    Triangle *triangle = &mesh->triangles.items[side / 3];
    triangle->twins[side % 3] = twin;
    if (twin >= 0)
        mesh->triangles.items[twin / 3].twins[twin % 3] = side;
    else
        mesh->hull.items[triangle->vertices[side % 3]] = side;
}

/* A side of the hole around a new vertex. */
typedef struct {
    int32_t from, to, twin;
} Rim;

static Rim rim_of(const Delaunay *mesh, int32_t triangle, int side) {
    const Triangle *f = &mesh->triangles.items[triangle];
    return (Rim){f->vertices[side % 3], f->vertices[(side + 1) % 3], f->twins[side % 3]};
}

/* Connects a vertex to each rim. Every changed triangle has the new vertex first, so its side 1 is
 * the one to check. */
static mt_status fan_out(Delaunay *mesh, int32_t vertex, const Rim *rims, int32_t *triangles,
                         int count) {
    TRY(RESERVE(mesh->unchecked, count));
    for (int i = 0; i < count; i++) {
        TRY(mark_changed(mesh, &triangles[i]));
        int32_t *vertices = mesh->triangles.items[triangles[i]].vertices;
        vertices[0] = vertex;
        vertices[1] = rims[i].from;
        vertices[2] = rims[i].to;
        PUSH(mesh->unchecked) = triangles[i];
    }
    for (int i = 0; i < count; i++) {
        link_sides(mesh, 3 * triangles[i] + 1, rims[i].twin);
        if (i)
            link_sides(mesh, 3 * triangles[i], 3 * triangles[i - 1] + 2);
    }
    return MT_OK;
}

static mt_status flip_if_needed(Delaunay *mesh, int32_t triangle) {
    Triangle old = mesh->triangles.items[triangle];
    int32_t twin = old.twins[1];
    if (twin < 0)
        return MT_OK;
    const Sample *p = vertex_of(mesh, triangle, 0);
    const Sample *a = vertex_of(mesh, triangle, 1);
    const Sample *b = vertex_of(mesh, triangle, 2);
    const Sample *across = vertex_of(mesh, twin / 3, twin % 3 + 2);
    if (orientation(p, a, across) <= 0 || orientation(p, across, b) <= 0 ||
        !in_circle(mesh, p, a, b, across))
        return MT_OK;
    Rim rims[2] = {rim_of(mesh, twin / 3, twin % 3 + 1), rim_of(mesh, twin / 3, twin % 3 + 2)};
    TRY(fan_out(mesh, old.vertices[0], rims, (int32_t[]){triangle, twin / 3}, 2));
    link_sides(mesh, twin / 3 * 3 + 2, old.twins[2]);
    return MT_OK;
}

/* Inserts a vertex into a triangle, and restores the Delaunay property. `side` is the one that the
 * vertex lies on, or -1. */
static mt_status connect(Delaunay *mesh, int32_t vertex, int32_t triangle, int side) {
    Rim rims[4] = {rim_of(mesh, triangle, side + 1), rim_of(mesh, triangle, side + 2),
                   rim_of(mesh, triangle, side + 3)};
    int32_t triangles[4] = {triangle, -1, -1, -1};
    int32_t twin = rims[2].twin;
    int count = side < 0 ? 3 : twin < 0 ? 2 : 4;
    if (count == 4) {
        triangles[2] = twin / 3;
        rims[2] = rim_of(mesh, twin / 3, twin % 3 + 1);

        rims[3] = rim_of(mesh, twin / 3, twin % 3 + 2);
    }
    TRY(fan_out(mesh, vertex, rims, triangles, count));
    link_sides(mesh, 3 * triangles[0], count == 2 ? -1 : 3 * triangles[count - 1] + 2);
    if (count == 2)
        link_sides(mesh, 3 * triangles[1] + 2, -1);
    while (mesh->unchecked.count)
        TRY(flip_if_needed(mesh, mesh->unchecked.items[--mesh->unchecked.count]));
    return MT_OK;
}

mt_status delaunay_insert(Delaunay *mesh, int32_t triangle, Sample sample) {
    int on_side = -1;
    for (int side = 0; side < 3; side++)
        if (!orientation(vertex_of(mesh, triangle, side), vertex_of(mesh, triangle, side + 1),
                         &sample))
            on_side = side;
    TRY(RESERVE(mesh->vertices, 1));
    PUSH(mesh->vertices) = sample;
    return connect(mesh, (int32_t)mesh->vertices.count - 1, triangle, on_side);
}

mt_status delaunay_begin(Delaunay *mesh, const int32_t *corners, int sides, Vec3 along_u,
                         Vec3 along_v) {
    double width = fmax(length(along_u), 1e-6 * length(along_v) + 1e-20);
    mesh->metric[0] = 1;
    mesh->metric[1] = dot(along_u, along_v) / (width * width);
    mesh->metric[2] = fmax(length(cross(along_u, along_v)) / (width * width), 1e-6);
    mesh->boundary_count = (int32_t)mesh->vertices.count;
    TRY(RESERVE(mesh->hull, mesh->boundary_count));
    Rim rims[2] = {{corners[1], corners[2], -1}, {corners[2], corners[sides - 1], -1}};
    int32_t triangles[2] = {-1, -1};
    TRY(fan_out(mesh, corners[0], rims, triangles, sides - 2));
    link_sides(mesh, 3 * triangles[0], -1);
    link_sides(mesh, 3 * triangles[sides - 3] + 2, -1);
    mesh->unchecked.count = 0;

    /* Insert the boundary from coarse to fine, so that each insertion flips few edges. */
    for (int32_t stride = DOMAIN_SIZE; stride; stride /= 2) {
        for (int k = 0; k < sides; k++) {
            int32_t end = k + 1 < sides ? corners[k + 1] : mesh->boundary_count;
            for (int32_t vertex = corners[k] + stride; vertex < end; vertex += 2 * stride) {
                int32_t side = mesh->hull.items[vertex - stride];
                TRY(connect(mesh, vertex, side / 3, side % 3));
            }
        }
    }
    return MT_OK;
}

/* The square of a side's length, in the patch's metric. */
static double squared_side(const Delaunay *mesh, int32_t triangle, int side) {
    const Sample *from = vertex_of(mesh, triangle, side);
    const Sample *to = vertex_of(mesh, triangle, side + 1);
    double x = mesh->metric[0] * (to->x - from->x) + mesh->metric[1] * (to->y - from->y);
    double y = mesh->metric[2] * (to->y - from->y);
    return x * x + y * y;
}

/* Writes the squares of the sides' lengths. */
static int longest_side(const Delaunay *mesh, int32_t triangle, double squares[3]) {
    int longest = 0;
    for (int side = 0; side < 3; side++) {
        squares[side] = squared_side(mesh, triangle, side);
        longest = squares[side] > squares[longest] ? side : longest;
    }
    return longest;
}

bool is_cap(const Delaunay *mesh, int32_t triangle) {
    const double FLATNESS = 1.0 / 512;
    double squares[3];
    int side = longest_side(mesh, triangle, squares);
    double area = mesh->metric[2] * (double)orientation(vertex_of(mesh, triangle, 0),
                                                        vertex_of(mesh, triangle, 1),
                                                        vertex_of(mesh, triangle, 2));
    return area < FLATNESS * squares[side] && mesh->triangles.items[triangle].twins[side] >= 0 &&
           100 * fmin(squares[(side + 1) % 3], squares[(side + 2) % 3]) > squares[side];
}

/* Walks to the triangle that holds a sample, or returns -1 at the boundary. The order of the sides
 * varies, so that no walk circles. */
static int32_t walk_to(const Delaunay *mesh, int32_t triangle, const Sample *sample) {
    for (uint64_t step = 0;; step++) {
        int first = (int)(hash_step(0, step) % 3);
        int side = first;
        while (side < first + 3 && orientation(vertex_of(mesh, triangle, side),
                                               vertex_of(mesh, triangle, side + 1), sample) >= 0)
            side++;
        if (side == first + 3)
            return triangle;
        int32_t twin = mesh->triangles.items[triangle].twins[side % 3];
        if (twin < 0)
            return -1;
        triangle = twin / 3;
    }
}

int32_t find_off_centre(const Delaunay *mesh, int32_t triangle, Sample *sample) {
    enum { MARGIN = 32 };
    int side = longest_side(mesh, triangle, (double[3]){0});
    const Sample *from = vertex_of(mesh, triangle, side);
    const Sample *to = vertex_of(mesh, triangle, side + 1);
    /* The side, turned to the right in the metric's plane. */
    double y = -((to->x - from->x) + mesh->metric[1] * (to->y - from->y)) / mesh->metric[2];
    double x = mesh->metric[2] * (to->y - from->y) - mesh->metric[1] * y;
    for (double share = 0.5; share * (fabs(x) + fabs(y)) > 2 * MARGIN; share /= 2) {
        if (share * (fabs(x) + fabs(y)) > DOMAIN_SIZE)
            continue;
        *sample = (Sample){.x = (int32_t)((from->x + to->x) / 2 + share * x),
                           .y = (int32_t)((from->y + to->y) / 2 + share * y)};
        int32_t home = walk_to(mesh, triangle, sample);
        bool has_room = home >= 0;
        for (int k = 0; has_room && k < 3; k++) {
            const Sample *a = vertex_of(mesh, home, k);
            const Sample *b = vertex_of(mesh, home, k + 1);
            int64_t size = maxi(abs(b->x - a->x), abs(b->y - a->y));
            has_room = maxi(abs(sample->x - a->x), abs(sample->y - a->y)) > MARGIN &&
                       (mesh->triangles.items[home].twins[k] >= 0 ||
                        orientation(a, b, sample) > MARGIN * size);
        }
        if (has_room)
            return home;
    }
    return -1;
}

void delaunay_free(Delaunay *mesh) {
    free(mesh->vertices.items);
    free(mesh->triangles.items);
    free(mesh->hull.items);
    free(mesh->changed.items);
    free(mesh->unchecked.items);
}
