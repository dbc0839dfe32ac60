#include "plan/error/greedy.h"

static int64_t orientation(const Sample *a, const Sample *b, const Sample *c) {
    return (int64_t)(b->x - a->x) * (c->y - a->y) - (int64_t)(b->y - a->y) * (c->x - a->x);
}

static const Sample *vertex_of(const Greedy *mesh, int32_t triangle, int corner) {
    return &mesh->vertices.items[mesh->triangles.items[triangle].vertices[corner % 3]];
}

/* Whether p lies clearly within the circle through a, b and c, in the patch's metric. */
static bool in_circle(const Greedy *mesh, const Sample *a, const Sample *b, const Sample *c,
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

static mt_status rank(Greedy *mesh, Ranking entry) {
    TRY(RESERVE(mesh->heap, 1));
    Ranking *heap = mesh->heap.items;
    size_t i = mesh->heap.count++;
    for (; i && heap[(i - 1) / 2].squared_error < entry.squared_error; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = entry;
    return MT_OK;
}

int32_t greedy_worst(Greedy *mesh) {
    Ranking *heap = mesh->heap.items;
    while (mesh->heap.count && heap->stamp != mesh->triangles.items[heap->triangle].stamp) {
        Ranking moved = heap[--mesh->heap.count];
        size_t i = 0;
        for (size_t child; (child = 2 * i + 1) < mesh->heap.count; i = child) {
            child += child + 1 < mesh->heap.count &&
                     heap[child + 1].squared_error > heap[child].squared_error;
            if (heap[child].squared_error <= moved.squared_error)
                break;
            heap[i] = heap[child];
        }
        heap[i] = moved;
    }
    return mesh->heap.count ? heap->triangle : -1;
}

/* Takes a triangle's samples away before it changes. An index of -1 makes a new triangle. */
static mt_status take_back_samples(Greedy *mesh, int32_t *index) {
    if (*index < 0) {
        TRY(RESERVE(mesh->triangles, 1));
        *index = (int32_t)mesh->triangles.count;
        PUSH(mesh->triangles) = (Triangle){.stamp = -1};
    }
    Triangle *triangle = &mesh->triangles.items[*index];
    if (triangle->stamp == mesh->stamp)
        return MT_OK;
    TRY(RESERVE(mesh->changed, 1));
    TRY(RESERVE(mesh->unassigned, triangle->sample_count));
    if (triangle->sample_count)
        memcpy(mesh->unassigned.items + mesh->unassigned.count, triangle->samples,
               (size_t)triangle->sample_count * sizeof(Sample));
    mesh->unassigned.count += (size_t)triangle->sample_count;
    free(triangle->samples);
    triangle->samples = NULL;
    triangle->sample_count = 0;
    triangle->squared_error = 0;
    triangle->stamp = mesh->stamp;
    PUSH(mesh->changed) = *index;
    return MT_OK;
}

static void link_sides(Greedy *mesh, int32_t side, int32_t twin) {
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

static Rim rim_of(const Greedy *mesh, int32_t triangle, int side) {
    const Triangle *f = &mesh->triangles.items[triangle];
    return (Rim){f->vertices[side % 3], f->vertices[(side + 1) % 3], f->twins[side % 3]};
}

/* Connects a vertex to each rim. Every changed triangle has the new vertex first, so its side 1 is
 * the one to check. */
static mt_status fan_out(Greedy *mesh, int32_t vertex, const Rim *rims, int32_t *triangles,
                         int count) {
    TRY(RESERVE(mesh->unchecked, count));
    for (int i = 0; i < count; i++) {
        TRY(take_back_samples(mesh, &triangles[i]));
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

static mt_status flip_if_needed(Greedy *mesh, int32_t triangle) {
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

static Plane plane_of(const Greedy *mesh, int32_t triangle) {
    const Sample *a = vertex_of(mesh, triangle, 0);
    const Sample *b = vertex_of(mesh, triangle, 1);
    const Sample *c = vertex_of(mesh, triangle, 2);
    int64_t area = orientation(a, b, c);
    float unit = 1 / (float)area;
    return (Plane){triangle,
                   *a,
                   *b,
                   *c,
                   area,
                   scale(sub(b->position, a->position), unit),
                   scale(sub(c->position, a->position), unit)};
}

/* Whether a sample lies in a triangle. It writes the sample's areas towards b and c. */
static inline bool holds(const Plane *plane, const Sample *sample, int64_t *to_b, int64_t *to_c) {
    *to_b = orientation(&plane->a, sample, &plane->c);
    *to_c = orientation(&plane->a, &plane->b, sample);
    return (*to_b | *to_c | (plane->area - *to_b - *to_c)) >= 0;
}

/* Gives a triangle the samples from `next` on for as long as they lie in it, and measures them. */
static inline mt_status claim(Greedy *mesh, const Plane *plane, const SampleList *samples,
                              size_t *next) {
    Triangle *triangle = &mesh->triangles.items[plane->triangle];
    size_t first = *next;
    size_t i = first;
    for (int64_t to_b, to_c; i < samples->count && holds(plane, &samples->items[i], &to_b, &to_c);
         i++) {
        Vec3 planar =
            add(scale(plane->towards_b, (float)to_b), scale(plane->towards_c, (float)to_c));
        Vec3 miss = sub(sub(samples->items[i].position, plane->a.position), planar);
        /* A corner's own sample misses by rounding, and must not go in again. */
        if (dot(miss, miss) > triangle->squared_error && to_b < plane->area && to_c < plane->area &&
            to_b + to_c > 0) {
            triangle->squared_error = dot(miss, miss);

            triangle->worst = triangle->sample_count + (int32_t)(i - first);
        }
    }
    if (i == first)
        return MT_OK;
    TRY(RESERVE(mesh->runs, 1));
    PUSH(mesh->runs) = (Run){plane->triangle, (int32_t)(i - first)};
    triangle->sample_count += (int32_t)(i - first);
    *next = i;
    return MT_OK;
}

/* Moves the samples into the triangles that have claimed them. */
static mt_status store_claimed(Greedy *mesh, const Sample *samples) {
    for (size_t i = 0; i < mesh->changed.count; i++) {
        Triangle *triangle = &mesh->triangles.items[mesh->changed.items[i]];
        if (triangle->sample_count &&
            !(triangle->samples = malloc((size_t)triangle->sample_count * sizeof(Sample))))
            return MT_NO_MEMORY;
        if (triangle->squared_error > 0)
            TRY(rank(mesh,
                     (Ranking){triangle->squared_error, mesh->changed.items[i], mesh->stamp}));
        triangle->sample_count = 0;
    }
    for (size_t i = 0; i < mesh->runs.count; i++) {
        Run run = mesh->runs.items[i];
        Triangle *triangle = &mesh->triangles.items[run.triangle];
        memcpy(triangle->samples + triangle->sample_count, samples,
               (size_t)run.count * sizeof(Sample));
        triangle->sample_count += run.count;
        samples += run.count;
    }
    mesh->unassigned.count = mesh->changed.count = mesh->runs.count = 0;
    mesh->stamp++;
    return MT_OK;
}

/* Hands the unassigned samples to the changed triangles. Those cover just what they covered before,
 * so each sample finds one. */
static mt_status redistribute(Greedy *mesh) {
    size_t count = mesh->changed.count;
    TRY(RESERVE(mesh->planes, count));
    for (size_t i = 0; i < count; i++)
        mesh->planes.items[i] = plane_of(mesh, mesh->changed.items[i]);
    for (size_t next = 0, i = 0; next < mesh->unassigned.count; i = i + 1 < count ? i + 1 : 0)
        TRY(claim(mesh, &mesh->planes.items[i], &mesh->unassigned, &next));
    return store_claimed(mesh, mesh->unassigned.items);
}

/* The next triangle on the way to a sample. The order of the sides varies, so that no walk
 * circles. */
static int32_t step_towards(const Greedy *mesh, int32_t triangle, const Sample *sample,
                            uint64_t step) {
    int side = (int)(hash_step(0, step) % 3);
    while (orientation(vertex_of(mesh, triangle, side), vertex_of(mesh, triangle, side + 1),
                       sample) >= 0)
        side = (side + 1) % 3;
    return mesh->triangles.items[triangle].twins[side] / 3;
}

mt_status greedy_take_samples(Greedy *mesh, const SampleList *samples) {
    for (int32_t triangle = 0; triangle < (int32_t)mesh->triangles.count; triangle++)
        TRY(take_back_samples(mesh, &triangle));
    int32_t triangle = 0;
    for (size_t next = 0, step = 0;;
         triangle = step_towards(mesh, triangle, &samples->items[next], step++)) {
        Plane plane = plane_of(mesh, triangle);
        TRY(claim(mesh, &plane, samples, &next));
        if (next == samples->count)
            return store_claimed(mesh, samples->items);
    }
}

/* Inserts a vertex into a triangle, and restores the Delaunay property. `side` is the one that the
 * vertex lies on, or -1. */
static mt_status connect(Greedy *mesh, int32_t vertex, int32_t triangle, int side) {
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
    return redistribute(mesh);
}

mt_status greedy_insert(Greedy *mesh, int32_t triangle, Sample sample) {
    int on_side = -1;
    for (int side = 0; side < 3; side++)
        if (!orientation(vertex_of(mesh, triangle, side), vertex_of(mesh, triangle, side + 1),
                         &sample))
            on_side = side;
    TRY(RESERVE(mesh->vertices, 1));
    PUSH(mesh->vertices) = sample;
    return connect(mesh, (int32_t)mesh->vertices.count - 1, triangle, on_side);
}

mt_status greedy_begin(Greedy *mesh, const int32_t *corners, int sides, Vec3 along_u,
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
    TRY(redistribute(mesh));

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

void greedy_free(Greedy *mesh) {
    for (size_t i = 0; i < mesh->triangles.count; i++)
        free(mesh->triangles.items[i].samples);
    free(mesh->vertices.items);
    free(mesh->triangles.items);
    free(mesh->hull.items);

    free(mesh->changed.items);
    free(mesh->unchecked.items);
    free(mesh->runs.items);
    free(mesh->planes.items);

    free(mesh->heap.items);
    free(mesh->unassigned.items);
}
