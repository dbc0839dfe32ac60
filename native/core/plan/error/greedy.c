#include "plan/error/greedy.h"

static int64_t orientation(const Site *a, const Site *b, const Site *c) {
    return (int64_t)(b->x - a->x) * (c->y - a->y) - (int64_t)(b->y - a->y) * (c->x - a->x);
}

static const Site *vertex_of(const Greedy *mesh, int32_t facet, int corner) {
    return &mesh->vertices.items[mesh->facets.items[facet].vertices[corner % 3]];
}

static bool in_circle(const Greedy *mesh, const Site *a, const Site *b, const Site *c,
                      const Site *p) {
    const Site *sites[3] = {a, b, c};
    double x[3], y[3], sum = 0, size = 0;
    for (int k = 0; k < 3; k++) {
        double du = sites[k]->x - p->x, dv = sites[k]->y - p->y;
        x[k] = mesh->metric[0] * du + mesh->metric[1] * dv, y[k] = mesh->metric[2] * dv;
    }
    for (int k = 0; k < 3; k++) {
        int i = (k + 1) % 3, j = (k + 2) % 3;
        double term = (x[k] * x[k] + y[k] * y[k]) * (x[i] * y[j] - x[j] * y[i]);
        sum += term, size += fabs(term);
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
    while (mesh->heap.count && heap->stamp != mesh->facets.items[heap->facet].stamp) {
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
    return mesh->heap.count ? heap->facet : -1;
}

/* Takes a facet's samples away before it changes; -1 makes a new facet. */
static mt_status vacate(Greedy *mesh, int32_t *index) {
    if (*index < 0) {
        TRY(RESERVE(mesh->facets, 1));
        *index = (int32_t)mesh->facets.count;
        PUSH(mesh->facets) = (Facet){.stamp = -1};
    }
    Facet *facet = &mesh->facets.items[*index];
    if (facet->stamp == mesh->stamp)
        return MT_OK;
    TRY(RESERVE(mesh->changed, 1));
    TRY(RESERVE(mesh->homeless, facet->site_count));
    if (facet->site_count)
        memcpy(mesh->homeless.items + mesh->homeless.count, facet->sites,
               (size_t)facet->site_count * sizeof(Site));
    mesh->homeless.count += (size_t)facet->site_count;
    free(facet->sites);
    facet->sites = NULL, facet->site_count = 0, facet->squared_error = 0;
    facet->stamp = mesh->stamp;
    PUSH(mesh->changed) = *index;
    return MT_OK;
}

static void link_sides(Greedy *mesh, int32_t side, int32_t twin) {
    Facet *facet = &mesh->facets.items[side / 3];
    facet->twins[side % 3] = twin;
    if (twin >= 0)
        mesh->facets.items[twin / 3].twins[twin % 3] = side;
    else
        mesh->hull.items[facet->vertices[side % 3]] = side;
}

/* A side of the hole around a new vertex. */
typedef struct {
    int32_t from, to, twin;
} Rim;

static Rim rim_of(const Greedy *mesh, int32_t facet, int side) {
    const Facet *f = &mesh->facets.items[facet];
    return (Rim){f->vertices[side % 3], f->vertices[(side + 1) % 3], f->twins[side % 3]};
}

/* Every changed facet has the new vertex first, so its side 1 is the one to check. */
static mt_status fan_out(Greedy *mesh, int32_t vertex, const Rim *rims, int32_t *facets,
                         int count) {
    TRY(RESERVE(mesh->unchecked, count));
    for (int i = 0; i < count; i++) {
        TRY(vacate(mesh, &facets[i]));
        int32_t *vertices = mesh->facets.items[facets[i]].vertices;
        vertices[0] = vertex, vertices[1] = rims[i].from, vertices[2] = rims[i].to;
        PUSH(mesh->unchecked) = facets[i];
    }
    for (int i = 0; i < count; i++) {
        link_sides(mesh, 3 * facets[i] + 1, rims[i].twin);
        if (i)
            link_sides(mesh, 3 * facets[i], 3 * facets[i - 1] + 2);
    }
    return MT_OK;
}

static mt_status flip_if_needed(Greedy *mesh, int32_t facet) {
    Facet old = mesh->facets.items[facet];
    int32_t twin = old.twins[1];
    if (twin < 0)
        return MT_OK;
    const Site *p = vertex_of(mesh, facet, 0), *a = vertex_of(mesh, facet, 1),
               *b = vertex_of(mesh, facet, 2);
    const Site *across = vertex_of(mesh, twin / 3, twin % 3 + 2);
    if (orientation(p, a, across) <= 0 || orientation(p, across, b) <= 0 ||
        !in_circle(mesh, p, a, b, across))
        return MT_OK;
    Rim rims[2] = {rim_of(mesh, twin / 3, twin % 3 + 1), rim_of(mesh, twin / 3, twin % 3 + 2)};
    TRY(fan_out(mesh, old.vertices[0], rims, (int32_t[]){facet, twin / 3}, 2));
    link_sides(mesh, twin / 3 * 3 + 2, old.twins[2]);
    return MT_OK;
}

static Plane plane_of(const Greedy *mesh, int32_t facet) {
    const Site *a = vertex_of(mesh, facet, 0), *b = vertex_of(mesh, facet, 1),
               *c = vertex_of(mesh, facet, 2);
    int64_t area = orientation(a, b, c);
    float unit = 1 / (float)area;
    return (Plane){facet,
                   *a,
                   *b,
                   *c,
                   area,
                   scale(sub(b->position, a->position), unit),
                   scale(sub(c->position, a->position), unit)};
}

static inline bool holds(const Plane *plane, const Site *site, int64_t *to_b, int64_t *to_c) {
    *to_b = orientation(&plane->a, site, &plane->c);
    *to_c = orientation(&plane->a, &plane->b, site);
    return (*to_b | *to_c | (plane->area - *to_b - *to_c)) >= 0;
}

/* Gives a facet the samples from `next` on for as long as they lie in it, and measures them. */
static inline mt_status claim(Greedy *mesh, const Plane *plane, const Sites *sites, size_t *next) {
    Facet *facet = &mesh->facets.items[plane->facet];
    size_t first = *next, i = first;
    for (int64_t to_b, to_c; i < sites->count && holds(plane, &sites->items[i], &to_b, &to_c);
         i++) {
        Vec3 planar =
            add(scale(plane->towards_b, (float)to_b), scale(plane->towards_c, (float)to_c));
        Vec3 miss = sub(sub(sites->items[i].position, plane->a.position), planar);
        /* A corner's own sample misses by rounding, and must not go in again. */
        if (dot(miss, miss) > facet->squared_error && to_b < plane->area && to_c < plane->area &&
            to_b + to_c > 0)
            facet->squared_error = dot(miss, miss),
            facet->worst = facet->site_count + (int32_t)(i - first);
    }
    if (i == first)
        return MT_OK;
    TRY(RESERVE(mesh->runs, 1));
    PUSH(mesh->runs) = (Run){plane->facet, (int32_t)(i - first)};
    facet->site_count += (int32_t)(i - first), *next = i;
    return MT_OK;
}

/* Moves the samples into the facets that have claimed them. */
static mt_status settle(Greedy *mesh, const Site *sites) {
    for (size_t i = 0; i < mesh->changed.count; i++) {
        Facet *facet = &mesh->facets.items[mesh->changed.items[i]];
        if (facet->site_count && !(facet->sites = malloc((size_t)facet->site_count * sizeof(Site))))
            return MT_NO_MEMORY;
        if (facet->squared_error > 0)
            TRY(rank(mesh, (Ranking){facet->squared_error, mesh->changed.items[i], mesh->stamp}));
        facet->site_count = 0;
    }
    for (size_t i = 0; i < mesh->runs.count; i++) {
        Run run = mesh->runs.items[i];
        Facet *facet = &mesh->facets.items[run.facet];
        memcpy(facet->sites + facet->site_count, sites, (size_t)run.count * sizeof(Site));
        facet->site_count += run.count, sites += run.count;
    }
    mesh->homeless.count = mesh->changed.count = mesh->runs.count = 0, mesh->stamp++;
    return MT_OK;
}

/* The changed facets cover just what they covered before, so each sample finds one. */
static mt_status rehouse(Greedy *mesh) {
    size_t count = mesh->changed.count;
    TRY(RESERVE(mesh->planes, count));
    for (size_t i = 0; i < count; i++)
        mesh->planes.items[i] = plane_of(mesh, mesh->changed.items[i]);
    for (size_t next = 0, i = 0; next < mesh->homeless.count; i = i + 1 < count ? i + 1 : 0)
        TRY(claim(mesh, &mesh->planes.items[i], &mesh->homeless, &next));
    return settle(mesh, mesh->homeless.items);
}

/* The next facet on the way to a sample. The order of the sides varies, so that no walk circles. */
static int32_t step_towards(const Greedy *mesh, int32_t facet, const Site *site, uint64_t step) {
    int side = (int)(hash_step(0, step) % 3);
    while (orientation(vertex_of(mesh, facet, side), vertex_of(mesh, facet, side + 1), site) >= 0)
        side = (side + 1) % 3;
    return mesh->facets.items[facet].twins[side] / 3;
}

mt_status greedy_take_sites(Greedy *mesh, const Sites *sites) {
    for (int32_t facet = 0; facet < (int32_t)mesh->facets.count; facet++)
        TRY(vacate(mesh, &facet));
    int32_t facet = 0;
    for (size_t next = 0, step = 0;;
         facet = step_towards(mesh, facet, &sites->items[next], step++)) {
        Plane plane = plane_of(mesh, facet);
        TRY(claim(mesh, &plane, sites, &next));
        if (next == sites->count)
            return settle(mesh, sites->items);
    }
}

/* `side` is the one that the vertex lies on, or -1. */
static mt_status connect(Greedy *mesh, int32_t vertex, int32_t facet, int side) {
    Rim rims[4] = {rim_of(mesh, facet, side + 1), rim_of(mesh, facet, side + 2),
                   rim_of(mesh, facet, side + 3)};
    int32_t facets[4] = {facet, -1, -1, -1}, twin = rims[2].twin;
    int count = side < 0 ? 3 : twin < 0 ? 2 : 4;
    if (count == 4) {
        facets[2] = twin / 3;
        rims[2] = rim_of(mesh, twin / 3, twin % 3 + 1),
        rims[3] = rim_of(mesh, twin / 3, twin % 3 + 2);
    }
    TRY(fan_out(mesh, vertex, rims, facets, count));
    link_sides(mesh, 3 * facets[0], count == 2 ? -1 : 3 * facets[count - 1] + 2);
    if (count == 2)
        link_sides(mesh, 3 * facets[1] + 2, -1);
    while (mesh->unchecked.count)
        TRY(flip_if_needed(mesh, mesh->unchecked.items[--mesh->unchecked.count]));
    return rehouse(mesh);
}

mt_status greedy_insert(Greedy *mesh, int32_t facet, Site site) {
    int on_side = -1;
    for (int side = 0; side < 3; side++)
        if (!orientation(vertex_of(mesh, facet, side), vertex_of(mesh, facet, side + 1), &site))
            on_side = side;
    TRY(RESERVE(mesh->vertices, 1));
    PUSH(mesh->vertices) = site;
    return connect(mesh, (int32_t)mesh->vertices.count - 1, facet, on_side);
}

mt_status greedy_begin(Greedy *mesh, const int32_t *corners, int sides, Vec3 along_u,
                       Vec3 along_v) {
    double width = fmax(length(along_u), 1e-6 * length(along_v) + 1e-20);
    mesh->metric[0] = 1, mesh->metric[1] = dot(along_u, along_v) / (width * width);
    mesh->metric[2] = fmax(length(cross(along_u, along_v)) / (width * width), 1e-6);
    mesh->boundary_count = (int32_t)mesh->vertices.count;
    TRY(RESERVE(mesh->hull, mesh->boundary_count));
    Rim rims[2] = {{corners[1], corners[2], -1}, {corners[2], corners[sides - 1], -1}};
    int32_t facets[2] = {-1, -1};
    TRY(fan_out(mesh, corners[0], rims, facets, sides - 2));
    link_sides(mesh, 3 * facets[0], -1);
    link_sides(mesh, 3 * facets[sides - 3] + 2, -1);
    mesh->unchecked.count = 0;
    TRY(rehouse(mesh));

    /* Coarse to fine, so that each insertion flips few edges. */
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
    for (size_t i = 0; i < mesh->facets.count; i++)
        free(mesh->facets.items[i].sites);
    free(mesh->vertices.items), free(mesh->facets.items), free(mesh->hull.items),
        free(mesh->changed.items);
    free(mesh->unchecked.items), free(mesh->runs.items), free(mesh->planes.items),
        free(mesh->heap.items), free(mesh->homeless.items);
}
