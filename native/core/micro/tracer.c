/* Rays and nearest points against a dense mesh, through a tree of bounding boxes. */
#include "micro/tracer.h"
#include "base/parallel.h"

enum { LEAF_SIZE = 4, DEEPEST_BY_POSITION = 40, STACK = 96 };
/* A ray through an edge must not slip between its two triangles. */
static const float OVERLAP = 1e-4f;

typedef struct {
    Vec3 low, high;
    int32_t first, count; /* its triangles; or with no count, its two children */
} Node;

struct mt_tracer {
    Arena memory;
    Triangle *triangles;
    Node *nodes;
    int32_t *parents; /* per pair of children, which are nodes 2i + 1 and 2i + 2 */
    int32_t node_count;
};

static Vec3 triangle_centre(const Triangle *triangle) {
    return triangle_point(triangle, (Vec2){1.0f / 3, 1.0f / 3});
}

/* Moves to the front the triangles whose centres lie in the lower half of the longest side, and
 * returns how many they are. */
static int32_t partition(Triangle *triangles, int32_t count) {
    Vec3 low = triangle_centre(triangles);
    Vec3 high = low;
    for (int32_t i = 1; i < count; i++) {
        low = min3(low, triangle_centre(&triangles[i]));

        high = max3(high, triangle_centre(&triangles[i]));
    }
    Vec3 size = sub(high, low);
    Vec3 axis = size.x > maxf(size.y, size.z) ? (Vec3){1, 0, 0}
                : size.y > size.z             ? (Vec3){0, 1, 0}
                                              : (Vec3){0, 0, 1};
    float middle = dot(lerp3(low, high, 0.5f), axis);
    int32_t first = 0;
    for (int32_t i = 0; i < count; i++) {
        if (dot(triangle_centre(&triangles[i]), axis) < middle) {
            Triangle moved = triangles[i];
            triangles[i] = triangles[first];
            triangles[first++] = moved;
        }
    }
    return first;
}

static void build_node(mt_tracer *tracer, Node *node, int32_t first, int32_t count, int depth) {
    Triangle *triangles = tracer->triangles + first;
    if (count > LEAF_SIZE) {
        int32_t half = depth < DEEPEST_BY_POSITION ? partition(triangles, count) : 0;
        half = half > 0 && half < count ? half : count / 2;
        Node *children = &tracer->nodes[node->first = tracer->node_count];
        tracer->parents[tracer->node_count / 2] = (int32_t)(node - tracer->nodes);
        tracer->node_count += 2;
        build_node(tracer, &children[0], first, half, depth + 1);
        build_node(tracer, &children[1], first + half, count - half, depth + 1);
        node->low = min3(children[0].low, children[1].low);
        node->high = max3(children[0].high, children[1].high);
        return;
    }
    Vec3 low = triangles->origin;
    Vec3 high = low;
    for (int32_t i = 0; i < 3 * count; i++) {
        Vec3 corner = triangle_point(&triangles[i / 3], domain_corner(i % 3, 3));
        low = min3(low, corner);
        high = max3(high, corner);
    }
    float margin = OVERLAP * distance(low, high) + 3e-7f * length(high);
    Vec3 margins = {margin, margin, margin};
    *node = (Node){sub(low, margins), add(high, margins), first, count};
}

mt_status mt_tracer_create(const float *positions, int32_t vertex_count, const int32_t *triangles,
                           int32_t triangle_count, mt_tracer **result) {
    *result = NULL;
    if (triangle_count < 1 || triangle_count > MT_MAX_TRIANGLES || vertex_count < 0)
        return MT_BAD_ARGUMENT;
    for (size_t i = 0; i < 3 * (size_t)triangle_count; i++)
        if ((uint32_t)triangles[i] >= (uint32_t)vertex_count)
            return MT_BAD_INDEX;
    TRY(all_finite(positions, 3 * (size_t)vertex_count) ? MT_OK : MT_NOT_FINITE);
    mt_tracer *tracer = calloc(1, sizeof *tracer);
    TRY(tracer ? MT_OK : MT_NO_MEMORY);
    tracer->triangles = NEW(&tracer->memory, Triangle, triangle_count);
    tracer->nodes = NEW(&tracer->memory, Node, 2 * triangle_count);
    tracer->parents = NEW(&tracer->memory, int32_t, triangle_count);
    if (tracer->memory.failed) {
        mt_tracer_free(tracer);
        return MT_NO_MEMORY;
    }
    for (int32_t i = 0; i < triangle_count; i++)
        tracer->triangles[i] = triangle_of(positions, triangles, i);
    tracer->node_count = 1;
    build_node(tracer, tracer->nodes, 0, triangle_count, 0);
    *result = tracer;
    return MT_OK;
}

void mt_tracer_free(mt_tracer *tracer) {
    if (tracer)
        arena_free(&tracer->memory);
    free(tracer);
}

/* One search and its best answer so far. `bound` is that answer's distance, squared for nearest
 * points. */
typedef struct {
    Vec3 origin, direction, inverse;
    float facing, bound, distance;
    float enough; /* the search ends once the bound is below this */
    const Triangle *triangle;
    int32_t leaf;
    Vec2 uv;
    Vec3 gap;          /* to a nearest point */
    float enough_over; /* in place of `enough`, for a triangle that the point lies right over */
} Query;

static inline bool goes_on(const Query *query) {
    return !(query->bound < query->enough);
}

static float ray_to_box(const Query *query, const Node *node) {
    Vec3 a = mul(sub(node->low, query->origin), query->inverse);
    Vec3 b = mul(sub(node->high, query->origin), query->inverse);
    Vec3 entries = min3(a, b);
    Vec3 exits = max3(a, b);
    float entry = maxf(maxf(entries.x, entries.y), entries.z);
    float exit = minf(minf(exits.x, exits.y), exits.z);
    return entry > exit ? INFINITY : maxf(entry, -exit);
}

static void ray_to_triangle(Query *query, const Triangle *triangle) {
    Vec3 normal = cross(triangle->along_u, triangle->along_v);
    Vec3 offset = sub(query->origin, triangle->origin);
    float slope = dot(normal, query->direction);
    float t = -dot(offset, normal) / slope;
    if (!(fabsf(t) <= query->bound) || slope * query->facing < 0)
        return;
    Vec3 turned = cross(query->direction, offset);
    float u = dot(turned, triangle->along_v) / slope;
    float v = -dot(turned, triangle->along_u) / slope;
    if (u >= -OVERLAP && v >= -OVERLAP && u + v <= 1 + OVERLAP) {
        query->bound = fabsf(t);
        query->distance = t;
        query->triangle = triangle;
        query->uv = (Vec2){u, v};
    }
}

static float point_to_box(const Query *query, const Node *node) {
    Vec3 gap = sub(query->origin, min3(max3(query->origin, node->low), node->high));
    return dot(gap, gap);
}

static void consider(Query *query, const Triangle *triangle, Vec2 uv) {
    Vec3 gap = sub(triangle_point(triangle, uv), query->origin);
    if (dot(gap, gap) < query->bound) {
        query->bound = dot(gap, gap);
        query->gap = gap;
        query->triangle = triangle;
        query->uv = uv;
    }
}

static void point_to_triangle(Query *query, const Triangle *triangle) {
    Vec3 a = triangle->along_u;
    Vec3 b = triangle->along_v;
    Vec3 offset = sub(query->origin, triangle->origin);
    Vec3 normal = cross(a, b);
    Vec3 turned = cross(normal, offset);
    Vec3 across = sub(b, a);
    float area = dot(normal, normal);
    float u = dot(turned, b) / area;
    float v = -dot(turned, a) / area;
    if (u >= 0 && v >= 0 && u + v <= 1) {
        consider(query, triangle, (Vec2){u, v});
        if (query->triangle == triangle && query->bound < query->enough_over)
            query->enough = query->enough_over;
        return;
    }
    float share = clampf(dot(sub(offset, a), across) / dot(across, across), 0, 1);
    consider(query, triangle, (Vec2){clampf(dot(offset, a) / dot(a, a), 0, 1), 0});
    consider(query, triangle, (Vec2){0, clampf(dot(offset, b) / dot(b, b), 0, 1)});
    consider(query, triangle, (Vec2){1 - share, share});
}

/* Walks the tree below a node, nearer child first, and skips the boxes that lie beyond the bound.
 */
static inline void search(const mt_tracer *tracer, int32_t top, Query *query,
                          float (*to_box)(const Query *, const Node *),
                          void (*to_triangle)(Query *, const Triangle *)) {
    struct {
        const Node *node;
        float distance;
    } stack[STACK];
    stack[0].node = tracer->nodes + top;
    stack[0].distance = 0;
    for (int size = 1; size && goes_on(query);) {
        const Node *node = stack[--size].node;
        if (!(stack[size].distance <= query->bound))
            continue;
        if (node->count) {
            const Triangle *before = query->triangle;
            for (int32_t i = 0; i < node->count && goes_on(query); i++)
                to_triangle(query, &tracer->triangles[node->first + i]);
            if (query->triangle != before)
                query->leaf = (int32_t)(node - tracer->nodes);
            continue;
        }
        const Node *children = &tracer->nodes[node->first];
        float distances[2] = {to_box(query, children), to_box(query, children + 1)};
        for (int k = 0, child = distances[0] < distances[1]; k < 2; k++, child = !child, size++) {
            stack[size].node = &children[child];
            stack[size].distance = distances[child];
        }
    }
}

Gap gap_to_triangle(const Triangle *triangle, Vec3 point) {
    Query query = {.origin = point, .bound = 1e30f};
    point_to_triangle(&query, triangle);
    return (Gap){query.gap, 0, query.triangle};
}

Gap gap_to_mesh(const mt_tracer *tracer, Vec3 point, float reach, const Gap *nearby, int count) {
    Query query = {.origin = point, .bound = 1e30f, .enough_over = reach * reach};
    for (int i = 0; i < count && goes_on(&query); i++) {
        if (!nearby[i].triangle || nearby[i].triangle == query.triangle)
            continue;
        point_to_triangle(&query, nearby[i].triangle);
        if (query.triangle == nearby[i].triangle)
            query.leaf = nearby[i].leaf;
    }
    /* From that leaf, or else the root, it climbs and searches each sibling on the way. */
    int32_t node = query.leaf;
    search(tracer, node, &query, point_to_box, point_to_triangle);
    for (; node && goes_on(&query); node = tracer->parents[(node - 1) / 2]) {
        int32_t sibling = node % 2 ? node + 1 : node - 1;
        if (point_to_box(&query, &tracer->nodes[sibling]) <= query.bound)
            search(tracer, sibling, &query, point_to_box, point_to_triangle);
    }
    return (Gap){query.gap, query.leaf, query.triangle};
}

float squared_gap_or(const mt_tracer *tracer, Vec3 point, float least) {
    Query query = {.origin = point, .bound = 1e30f, .enough = least};
    search(tracer, 0, &query, point_to_box, point_to_triangle);
    return maxf(query.bound, least);
}

typedef struct {
    const mt_tracer *tracer;
    const mt_trace_desc *desc;
} Batch;

static float inverse_of(float x) {
    return fabsf(x) > 1e-20f ? 1 / x : 1e20f;
}

static mt_status trace_some(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Batch *batch = context;
    const mt_trace_desc *desc = batch->desc;
    for (size_t i = begin; i < end; i++) {
        Query query = {.origin = load3(desc->origins, i), .bound = 1e30f};
        if (desc->directions) {
            Vec3 d = query.direction = load3(desc->directions, i);
            query.inverse = (Vec3){inverse_of(d.x), inverse_of(d.y), inverse_of(d.z)};
            query.bound = minf(desc->max_distances[i], 1e30f);
            query.facing = (float)desc->facing;
            search(batch->tracer, 0, &query, ray_to_box, ray_to_triangle);
        } else {
            search(batch->tracer, 0, &query, point_to_box, point_to_triangle);
            query.distance = length(query.gap);
        }
        desc->triangles[i] = query.triangle ? query.triangle->index : -1;
        desc->distances[i] = query.distance;
        desc->patch_uvs[2 * i] = query.uv.u;
        desc->patch_uvs[2 * i + 1] = query.uv.v;
    }
    return MT_OK;
}

mt_status mt_trace(const mt_tracer *tracer, const mt_trace_desc *desc, mt_job *job) {
    if (desc->directions && !desc->max_distances)
        return MT_BAD_ARGUMENT;
    return parallel_for(job, desc->count, 2048, trace_some, &(Batch){tracer, desc});
}
