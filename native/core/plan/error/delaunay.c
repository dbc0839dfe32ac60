/* A new vertex takes out the triangles whose circles hold it, and is connected to the rim of that
 * hole (Bowyer, Computing Dirichlet Tessellations, 1981). The hole is found before anything
 * changes.
 */
#include "plan/error/delaunay.h"

static const Sample *vertex_of(const Delaunay *mesh, int32_t triangle, int corner) {
    return &mesh->vertices.items[mesh->triangles.items[triangle].vertices[corner % 3]];
}

static void set_counts(Delaunay *mesh, int32_t vertices) {
    mesh->vertices.count = (size_t)vertices;
    mesh->triangles.count = (size_t)slots_of(mesh, vertices);
}

mt_status allot_slots(Editor *editor, size_t count) {
    Delaunay *mesh = editor->mesh;
    TRY(mesh->vertices.count + count < INT32_MAX / 6 ? MT_OK : MT_OVER_BUDGET);
    TRY(RESERVE(mesh->vertices, count));
    TRY(RESERVE(mesh->triangles, 2 * count));
    editor->next = (int32_t)mesh->vertices.count;
    editor->end = editor->next + (int32_t)count;
    set_counts(mesh, editor->end);
    return MT_OK;
}

void release_slots(Editor *editor) {
    Delaunay *mesh = editor->mesh;
    if ((size_t)editor->end == mesh->vertices.count)
        set_counts(mesh, editor->end = editor->next);
    for (; editor->next < editor->end; editor->next++) {
        Triangle *slots = &mesh->triangles.items[slots_of(mesh, editor->next)];
        slots[0] = slots[1] = (Triangle){.vertices = {UNUSED}};
        mesh->vertices.items[editor->next].x = UNUSED;
    }
}

bool may_edit(const Editor *editor, int32_t triangle) {
    bool may = true;
    for (int k = 0; k < 3; k++)
        may &= is_in_tile(&editor->tile, vertex_of(editor->mesh, triangle, k));
    return may;
}

static Spoke spoke_to(const Delaunay *mesh, const Sample *centre, int32_t vertex) {
    double x = mesh->vertices.items[vertex].x - centre->x;
    double y = mesh->vertices.items[vertex].y - centre->y;
    double along = x + mesh->metric[0] * y;
    double across = mesh->metric[1] * y;
    return (Spoke){vertex, x, y, along * along + across * across};
}

/* Twice the signed area between two spokes. It is exact. */
static double area_between(const Spoke *a, const Spoke *b) {
    return a->x * b->y - a->y * b->x;
}

/* Whether `middle` lies between the other spokes, and ends clearly within the circle through their
 * ends and the centre. */
static bool is_in_circle(const Spoke *first, const Spoke *middle, const Spoke *last) {
    double before = area_between(first, middle);
    double after = area_between(middle, last);
    return (before > 0) & (after > 0) &
           (first->square * after + last->square * before >
            (1 + 2e-9) * middle->square * area_between(first, last));
}

/* Widens the hole beyond the unchecked rims, of which the last begins at `start`. Those that stay
 * go to `rims`, in order. Says whether the hole lies within the tile. */
static mt_status widen_hole(Editor *editor, const Sample *centre, Spoke start, bool *fits) {
    const Delaunay *mesh = editor->mesh;
    *fits = false;
    while (editor->unchecked.count) {
        Rim *rim = &editor->unchecked.items[editor->unchecked.count - 1];
        int32_t twin = rim->twin;
        const Triangle *beyond = &mesh->triangles.items[maxi(twin, 0) / 3];
        Spoke apex = twin < 0 ? start : spoke_to(mesh, centre, beyond->vertices[(twin + 2) % 3]);
        if (!is_in_circle(&start, &apex, &rim->end)) {
            TRY(RESERVE(editor->rims, 1));
            PUSH(editor->rims) = *rim;
            start = rim->end;
            editor->unchecked.count--;
            continue;
        }
        if (!is_in_tile(&editor->tile, &mesh->vertices.items[apex.vertex]))
            return MT_OK;
        rim->twin = beyond->twins[(twin + 2) % 3];
        TRY(RESERVE(editor->unchecked, 1));
        TRY(RESERVE(editor->hole, 3));
        PUSH(editor->unchecked) = (Rim){apex, beyond->twins[(twin + 1) % 3]};
        PUSH(editor->hole) = twin / 3;
    }
    *fits = true;
    return MT_OK;
}

static void link_sides(Delaunay *mesh, int32_t triangle, int side, int32_t twin) {
    mesh->triangles.items[triangle].twins[side] = twin;
    if (twin >= 0)
        mesh->triangles.items[twin / 3].twins[twin % 3] = 3 * triangle + side;
    else
        mesh->hull.items[mesh->triangles.items[triangle].vertices[side]] = 3 * triangle + side;
}

/* Connects a vertex to each rim, with the hole's triangles and new ones from `slot` on. The rims
 * begin at the vertex `start`, and end there unless the new one lies on the boundary. */
static mt_status fill_hole(Editor *editor, int32_t vertex, int32_t start, int32_t slot) {
    Delaunay *mesh = editor->mesh;
    size_t count = editor->rims.count;
    TRY(RESERVE(editor->changed, count));
    for (; editor->hole.count < count; slot++) {
        mesh->triangles.items[slot].stamp = editor->stamp - 1;
        PUSH(editor->hole) = slot;
    }
    const int32_t *slots = editor->hole.items;
    bool is_closed = editor->rims.items[count - 1].end.vertex == start;
    for (size_t i = 0; i < count; i++) {
        const Rim *rim = &editor->rims.items[i];
        Triangle *triangle = &mesh->triangles.items[slots[i]];
        editor->changed.items[editor->changed.count] = slots[i];
        editor->changed.count += triangle->stamp != editor->stamp;
        *triangle = (Triangle){
            {vertex, start, rim->end.vertex},
            {3 * slots[i ? i - 1 : count - 1] + 2, 0, 3 * slots[i + 1 < count ? i + 1 : 0]},
            .stamp = editor->stamp};
        link_sides(mesh, slots[i], 1, rim->twin);
        start = rim->end.vertex;
    }
    if (!is_closed) {
        link_sides(mesh, slots[0], 0, -1);
        link_sides(mesh, slots[count - 1], 2, -1);
    }
    return MT_OK;
}

static mt_status clear_hole(Editor *editor) {
    editor->hole.count = editor->rims.count = editor->unchecked.count = 0;
    TRY(RESERVE(editor->hole, 8));
    TRY(RESERVE(editor->rims, 8));
    return RESERVE(editor->unchecked, 8);
}

/* Connects a vertex that lies in a triangle to the rim that grows from `sides` of its sides, which
 * begin at a corner. */
static mt_status connect(Editor *editor, int32_t vertex, int32_t triangle, int corner, int sides,
                         int32_t slot, bool *fits) {
    const Delaunay *mesh = editor->mesh;
    const Sample *centre = &mesh->vertices.items[vertex];
    const Triangle *first = &mesh->triangles.items[triangle];
    int32_t start = first->vertices[corner % 3];
    TRY(clear_hole(editor));
    PUSH(editor->hole) = triangle;
    for (int k = corner + sides; k > corner; k--)
        PUSH(editor->unchecked) =
            (Rim){spoke_to(mesh, centre, first->vertices[k % 3]), first->twins[(k - 1) % 3]};
    TRY(widen_hole(editor, centre, spoke_to(mesh, centre, start), fits));
    return *fits ? fill_hole(editor, vertex, start, slot) : MT_OK;
}

mt_status delaunay_insert(Editor *editor, int32_t triangle, Sample sample, bool *is_inserted) {
    int32_t vertex = editor->next;
    editor->mesh->vertices.items[vertex] = sample;
    TRY(connect(editor, vertex, triangle, 0, 3, slots_of(editor->mesh, vertex), is_inserted));
    editor->next += *is_inserted;
    return MT_OK;
}

mt_status delaunay_open(Delaunay *mesh, Vec3 along_u, Vec3 along_v) {
    double width = fmax(length(along_u), 1e-6 * length(along_v) + 1e-20);
    mesh->metric[0] = dot(along_u, along_v) / (width * width);
    mesh->metric[1] = fmax(length(cross(along_u, along_v)) / (width * width), 1e-6);
    mesh->boundary_count = (int32_t)mesh->vertices.count;
    return RESERVE(mesh->hull, mesh->boundary_count);
}

/* Inserts a vertex of the boundary into the side that leaves an earlier one. */
static mt_status split_boundary(Editor *editor, int32_t from, int32_t vertex, int32_t slot) {
    int32_t side = editor->mesh->hull.items[from];
    return connect(editor, vertex, side / 3, side % 3 + 1, 2, slot, &(bool){0});
}

mt_status delaunay_begin(Editor *editor, const int32_t *corners, int sides) {
    Delaunay *mesh = editor->mesh;
    mesh->triangles.count = 0;
    TRY(RESERVE(mesh->triangles, mesh->boundary_count - 2));
    set_counts(mesh, mesh->boundary_count);
    TRY(clear_hole(editor));
    for (int k = 2; k < sides; k++)
        PUSH(editor->rims) = (Rim){{.vertex = corners[k]}, -1};
    TRY(fill_hole(editor, corners[0], corners[1], 0));

    /* Insert the boundary from coarse to fine, so that each insertion changes few triangles. */
    int32_t slot = sides - 2;
    for (int32_t stride = 1 << (31 - __builtin_clz((unsigned)mesh->boundary_count)); stride;
         stride /= 2) {
        for (int k = 0; k < sides; k++) {
            int32_t end = k + 1 < sides ? corners[k + 1] : mesh->boundary_count;
            for (int32_t vertex = corners[k] + stride; vertex < end; vertex += 2 * stride)
                TRY(split_boundary(editor, vertex - stride, vertex, slot++));
        }
    }
    return MT_OK;
}

mt_status delaunay_resume(Editor *editor, const Pattern *pattern, const int32_t *numbers) {
    Delaunay *mesh = editor->mesh;
    TRY(RESERVE(mesh->triangles, slots_of(mesh, (int32_t)mesh->vertices.count)));
    set_counts(mesh, (int32_t)mesh->vertices.count);
    /* For each of the pattern's edges, the last half-edge on it. */
    size_t bytes = (size_t)(pattern->boundary_count + pattern->inner_edge_count) * sizeof(int32_t);
    int32_t *seen = malloc(bytes);
    TRY(seen ? MT_OK : MT_NO_MEMORY);
    memset(seen, -1, bytes);
    for (int32_t face = 0; face < pattern->face_count; face++) {
        Triangle *triangle = &mesh->triangles.items[face];
        *triangle = (Triangle){.stamp = editor->stamp - 1};
        for (int k = 0; k < 3; k++) {
            int32_t edge = pattern->corner_edges[3 * face + k];
            triangle->vertices[k] = numbers[pattern->corner_points[3 * face + k]];
            if (edge < pattern->boundary_count || seen[edge] >= 0)
                link_sides(mesh, face, k, seen[edge]);
            seen[edge] = 3 * face + k;
        }
    }
    free(seen);
    for (int32_t vertex = 0, old = 0, slot = pattern->face_count; vertex < mesh->boundary_count;
         vertex++) {
        if (old < pattern->boundary_count && numbers[old] == vertex)
            old++;
        else
            TRY(split_boundary(editor, vertex - 1, vertex, slot++));
    }
    return MT_OK;
}

mt_status mark_changed(Editor *editor, int32_t triangle) {
    int32_t *stamp = &editor->mesh->triangles.items[triangle].stamp;
    TRY(RESERVE(editor->changed, 1));
    if (*stamp != editor->stamp)
        PUSH(editor->changed) = triangle;
    *stamp = editor->stamp;
    return MT_OK;
}

/* The square of a side's length, in the patch's metric. */
static double squared_side(const Delaunay *mesh, int32_t triangle, int side) {
    int32_t to = mesh->triangles.items[triangle].vertices[(side + 1) % 3];
    return spoke_to(mesh, vertex_of(mesh, triangle, side), to).square;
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
    double area = mesh->metric[1] * (double)orientation(vertex_of(mesh, triangle, 0),
                                                        vertex_of(mesh, triangle, 1),
                                                        vertex_of(mesh, triangle, 2));
    return area < FLATNESS * squares[side] && mesh->triangles.items[triangle].twins[side] >= 0 &&
           100 * fmin(squares[(side + 1) % 3], squares[(side + 2) % 3]) > squares[side];
}

/* Walks to the triangle that holds a sample, or returns NO_ROOM at the boundary or BEYOND_TILE. The
 * order of the sides varies, so that no walk circles. */
static int32_t walk_to(const Editor *editor, int32_t triangle, const Sample *sample) {
    const Delaunay *mesh = editor->mesh;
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
            return NO_ROOM;
        triangle = twin / 3;
        if (!may_edit(editor, triangle))
            return BEYOND_TILE;
    }
}

int32_t find_off_centre(const Editor *editor, int32_t triangle, Sample *sample) {
    enum { MARGIN = 32 };
    const Delaunay *mesh = editor->mesh;
    int side = longest_side(mesh, triangle, (double[3]){0});
    const Sample *from = vertex_of(mesh, triangle, side);
    const Sample *to = vertex_of(mesh, triangle, side + 1);
    /* The side, turned to the right in the metric's plane. */
    double y = -((to->x - from->x) + mesh->metric[0] * (to->y - from->y)) / mesh->metric[1];
    double x = mesh->metric[1] * (to->y - from->y) - mesh->metric[0] * y;
    for (double share = 0.5; share * (fabs(x) + fabs(y)) > 2 * MARGIN; share /= 2) {
        if (share * (fabs(x) + fabs(y)) > DOMAIN_SIZE)
            continue;
        *sample = (Sample){.x = (int32_t)((from->x + to->x) / 2 + share * x),
                           .y = (int32_t)((from->y + to->y) / 2 + share * y)};
        int32_t home = walk_to(editor, triangle, sample);
        bool has_room = home >= 0;
        for (int k = 0; has_room && k < 3; k++) {
            const Sample *a = vertex_of(mesh, home, k);
            const Sample *b = vertex_of(mesh, home, k + 1);
            int64_t size = maxi(abs(b->x - a->x), abs(b->y - a->y));
            has_room = maxi(abs(sample->x - a->x), abs(sample->y - a->y)) > MARGIN &&
                       (mesh->triangles.items[home].twins[k] >= 0 ||
                        orientation(a, b, sample) > MARGIN * size);
        }
        if (has_room || home == BEYOND_TILE)
            return home;
    }
    return NO_ROOM;
}

void editor_free(Editor *editor) {
    free(editor->changed.items);
    free(editor->hole.items);
    free(editor->rims.items);
    free(editor->unchecked.items);
}

void delaunay_free(Delaunay *mesh) {
    free(mesh->vertices.items);
    free(mesh->triangles.items);
    free(mesh->hull.items);
}
