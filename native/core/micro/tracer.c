/* Rays and nearest points against a dense mesh, through a tree of bounding boxes. */
#include "micro/tracer.h"
#include "base/parallel.h"
#define LANES 4
#include "base/lanes.h"

enum { LEAF_SIZE = 4, DEEPEST_BY_POSITION = 40, STACK = 96 };
enum { TOP_DEPTH = 5, SMALL_BRANCH = 4096 };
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
};

/* A triangle's centre, times 3, and its number. */
typedef struct {
    float centre[3];
    int32_t index;
} Item;

/* A node, and the places of the triangles below it. */
typedef struct {
    int32_t node, first, count, depth;
} Branch;

/* The top of the tree is divided first, and threads then grow the branches below it. A branch takes
 * its pairs of children from the number of its first place on, so none is taken twice. */
typedef struct {
    mt_tracer *tracer;
    const float *positions;
    const int32_t *triangles;
    Item *items;
    Branch branches[1 << TOP_DEPTH];
    size_t branch_count;
} Builder;

/* Moves to the front the items in the lower half of the longest side, and returns how many. */
static int32_t partition(Item *items, int32_t count) {
    Floats low = load((const float *)items), high = low;
    for (int32_t i = 1; i < count; i++) {
        Floats centre = load((const float *)(items + i));
        low = choose(centre < low, centre, low);
        high = choose(centre > high, centre, high);
    }
    Vec3 size = {high[0] - low[0], high[1] - low[1], high[2] - low[2]};
    int axis = size.x > maxf(size.y, size.z) ? 0 : size.y > size.z ? 1 : 2;
    float middle = lerpf(low[axis], high[axis], 0.5f);
    int32_t first = 0;
    for (int32_t i = 0; i < count; i++) {
        bool is_low = items[i].centre[axis] < middle;
        Item moved = items[i];
        items[i] = items[first];
        items[first] = moved;
        first += is_low;
    }
    return first;
}

/* Divides a branch in two, and returns the size of the first part. */
static int32_t divide(Builder *builder, Branch branch) {
    int32_t half = branch.depth < DEEPEST_BY_POSITION
                       ? partition(builder->items + branch.first, branch.count)
                       : 0;
    return half > 0 && half < branch.count ? half : branch.count / 2;
}

static void add_children(mt_tracer *tracer, Branch branch, int32_t half, int32_t pair,
                         Branch children[2]) {
    tracer->nodes[branch.node] = (Node){.first = 2 * pair + 1};
    tracer->parents[pair] = branch.node;
    children[0] = (Branch){2 * pair + 1, branch.first, half, branch.depth + 1};
    children[1] =
        (Branch){2 * pair + 2, branch.first + half, branch.count - half, branch.depth + 1};
}

static void enclose_children(mt_tracer *tracer, Node *node) {
    const Node *children = tracer->nodes + node->first;
    node->low = min3(children[0].low, children[1].low);
    node->high = max3(children[0].high, children[1].high);
}

static void grow(Builder *builder, Branch branch, int32_t *next_pair) {
    mt_tracer *tracer = builder->tracer;
    if (branch.count > LEAF_SIZE) {
        Branch children[2];
        add_children(tracer, branch, divide(builder, branch), (*next_pair)++, children);
        grow(builder, children[0], next_pair);
        grow(builder, children[1], next_pair);
        enclose_children(tracer, &tracer->nodes[branch.node]);
        return;
    }
    Vec3 low = {INFINITY, INFINITY, INFINITY}, high = scale(low, -1);
    for (int32_t i = branch.first; i < branch.first + branch.count; i++) {
        Triangle own = tracer->triangles[i] =
            triangle_of(builder->positions, builder->triangles, builder->items[i].index);
        Vec3 b = add(own.origin, own.along_u), c = add(own.origin, own.along_v);
        low = min3(min3(low, own.origin), min3(b, c));
        high = max3(max3(high, own.origin), max3(b, c));
    }
    float margin = OVERLAP * distance(low, high) + 3e-7f * length(high);
    Vec3 margins = {margin, margin, margin};
    tracer->nodes[branch.node] =
        (Node){sub(low, margins), add(high, margins), branch.first, branch.count};
}

static mt_status grow_branches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Builder *builder = context;
    for (size_t i = begin; i < end; i++)
        grow(builder, builder->branches[i], &(int32_t){builder->branches[i].first});
    return MT_OK;
}

static void divide_top(Builder *builder, Branch branch) {
    if (branch.depth == TOP_DEPTH || branch.count <= SMALL_BRANCH) {
        builder->branches[builder->branch_count++] = branch;
        return;
    }
    Branch children[2];
    int32_t half = divide(builder, branch);
    add_children(builder->tracer, branch, half, branch.first + half - 1, children);
    divide_top(builder, children[0]);
    divide_top(builder, children[1]);
}

static void enclose_top(mt_tracer *tracer, Node *node, int depth) {
    if (depth == TOP_DEPTH || node->count)
        return;
    enclose_top(tracer, tracer->nodes + node->first, depth + 1);
    enclose_top(tracer, tracer->nodes + node->first + 1, depth + 1);
    enclose_children(tracer, node);
}

static mt_status build(Builder *builder, int32_t count, Arena *scratch, mt_job *job) {
    mt_tracer *tracer = builder->tracer;
    tracer->triangles = NEW_UNSET(&tracer->memory, Triangle, count);
    tracer->nodes = NEW_UNSET(&tracer->memory, Node, 2 * count);
    tracer->parents = NEW_UNSET(&tracer->memory, int32_t, count);
    builder->items = NEW_UNSET(scratch, Item, count);
    TRY_ARENA(&tracer->memory);
    TRY_ARENA(scratch);
    for (int32_t i = 0; i < count; i++) {
        Vec3 sum = {0};
        for (size_t k = 0; k < 3; k++)
            sum =
                add(sum, load3(builder->positions, (size_t)builder->triangles[3 * (size_t)i + k]));
        builder->items[i] = (Item){{sum.x, sum.y, sum.z}, i};
    }
    divide_top(builder, (Branch){.count = count});
    TRY(parallel_for(job, builder->branch_count, 1, grow_branches, builder));
    enclose_top(tracer, tracer->nodes, 0);
    return MT_OK;
}

mt_status mt_tracer_create(const float *positions, int32_t vertex_count, const int32_t *triangles,
                           int32_t triangle_count, mt_job *job, mt_tracer **result) {
    *result = NULL;
    if (triangle_count < 1 || triangle_count > MT_MAX_TRIANGLES || vertex_count < 0)
        return MT_BAD_ARGUMENT;
    for (size_t i = 0; i < 3 * (size_t)triangle_count; i++)
        if ((uint32_t)triangles[i] >= (uint32_t)vertex_count)
            return MT_BAD_INDEX;
    TRY(all_finite(positions, 3 * (size_t)vertex_count) ? MT_OK : MT_NOT_FINITE);
    Builder builder = {calloc(1, sizeof(mt_tracer)), positions, .triangles = triangles};
    TRY(builder.tracer ? MT_OK : MT_NO_MEMORY);
    Arena scratch = {0};
    mt_status status = build(&builder, triangle_count, &scratch, job);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = builder.tracer;
    else
        mt_tracer_free(builder.tracer);
    return status;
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

INLINE float ray_to_box(const Query *query, const Node *node) {
    Vec3 a = mul(sub(node->low, query->origin), query->inverse);
    Vec3 b = mul(sub(node->high, query->origin), query->inverse);
    Vec3 entries = min3(a, b);
    Vec3 exits = max3(a, b);
    float entry = maxf(maxf(entries.x, entries.y), entries.z);
    float exit = minf(minf(exits.x, exits.y), exits.z);
    return entry > exit ? INFINITY : maxf(entry, -exit);
}

INLINE void ray_to_triangle(Query *query, const Triangle *triangle) {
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

INLINE float point_to_box(const Query *query, const Node *node) {
    Vec3 gap = sub(query->origin, min3(max3(query->origin, node->low), node->high));
    return dot(gap, gap);
}

INLINE void consider(Query *query, const Triangle *triangle, Vec2 uv) {
    Vec3 gap = sub(triangle_point(triangle, uv), query->origin);
    if (dot(gap, gap) < query->bound) {
        query->bound = dot(gap, gap);
        query->gap = gap;
        query->triangle = triangle;
        query->uv = uv;
    }
}

/* Tries the side opposite a corner. */
INLINE void consider_side(Query *query, const Triangle *triangle, int corner) {
    Vec3 start = corner ? (Vec3){0} : triangle->along_u;
    Vec3 side = sub(corner == 2 ? triangle->along_u : triangle->along_v, start);
    Vec3 offset = sub(sub(query->origin, triangle->origin), start);
    float share = clampf(dot(offset, side) / dot(side, side), 0, 1);
    consider(query, triangle,
             (Vec2){corner == 2 ? share
                    : corner    ? 0
                                : 1 - share,
                    corner == 2 ? 0 : share});
}

static double exact_dot(Vec3 a, Vec3 b) {
    return (double)a.x * b.x + (double)a.y * b.y + (double)a.z * b.z;
}

/* In floats, a sliver's normal is mostly rounding, and a point would land far along it. */
static void point_to_sliver(Query *query, const Triangle *triangle) {
    Vec3 a = triangle->along_u, b = triangle->along_v;
    Vec3 offset = sub(query->origin, triangle->origin);
    double aa = exact_dot(a, a), ab = exact_dot(a, b), bb = exact_dot(b, b);
    double u = bb * exact_dot(offset, a) - ab * exact_dot(offset, b);
    double v = aa * exact_dot(offset, b) - ab * exact_dot(offset, a);
    double area = aa * bb - ab * ab;
    if (u >= 0 && v >= 0 && u + v < area)
        consider(query, triangle, (Vec2){(float)(u / area), (float)(v / area)});
    for (int corner = 0; corner < 3; corner++)
        consider_side(query, triangle, corner);
}

INLINE void point_to_triangle(Query *query, const Triangle *triangle) {
    Vec3 a = triangle->along_u;
    Vec3 b = triangle->along_v;
    Vec3 offset = sub(query->origin, triangle->origin);
    Vec3 normal = cross(a, b);
    Vec3 turned = cross(normal, offset);
    float area = dot(normal, normal), height = dot(normal, offset);
    if (!(area > 1e-3f * dot(a, a) * dot(b, b))) {
        point_to_sliver(query, triangle);
        return;
    }
    /* The corners' weights, times the area. */
    float u = dot(turned, b), v = -dot(turned, a), w = area - u - v;
    if (minf(minf(u, v), w) >= 0) {
        consider(query, triangle, (Vec2){u / area, v / area});
        if (query->triangle == triangle && query->bound < query->enough_over)
            query->enough = query->enough_over;
        return;
    }
    /* Most are ruled out by their distance from the plane and from one side. */
    Vec3 across = sub(b, a);
    float beyond = minf(minf(u, v), w);
    float side = u == beyond ? dot(b, b) : v == beyond ? dot(a, a) : dot(across, across);
    if (height * height + beyond / side * beyond > 1.01f * query->bound * area)
        return;
    if (!(w > 0))
        consider_side(query, triangle, 0);
    if (!(u > 0))
        consider_side(query, triangle, 1);
    if (!(v > 0))
        consider_side(query, triangle, 2);
}

/* Walks the tree below a node, nearer child first, and skips the boxes that lie beyond the bound.
 */
INLINE void search(const mt_tracer *tracer, int32_t top, Query *query,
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

/* Searches the whole tree. From the query's leaf, or else the root, it climbs and searches each
 * sibling on the way, which is quick if the answer is near that leaf. */
INLINE void climb(const mt_tracer *tracer, Query *query,
                  float (*to_box)(const Query *, const Node *),
                  void (*to_triangle)(Query *, const Triangle *)) {
    for (int32_t node = query->leaf, top = node;;) {
        search(tracer, top, query, to_box, to_triangle);
        do {
            if (!node || !goes_on(query))
                return;
            top = node % 2 ? node + 1 : node - 1;
            node = tracer->parents[(node - 1) / 2];
        } while (!(to_box(query, &tracer->nodes[top]) <= query->bound));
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
    climb(tracer, &query, point_to_box, point_to_triangle);
    return (Gap){query.gap, query.leaf, query.triangle};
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
    /* Queries in a row tend to be near one another, so each starts where the last one ended. */
    int32_t leaf = 0;
    for (size_t i = begin; i < end; i++) {
        Query query = {.origin = load3(desc->origins, i), .bound = 1e30f, .leaf = leaf};
        if (desc->directions) {
            Vec3 d = query.direction = load3(desc->directions, i);
            query.inverse = (Vec3){inverse_of(d.x), inverse_of(d.y), inverse_of(d.z)};
            query.bound = minf(desc->max_distances[i], 1e30f);
            query.facing = (float)desc->facing;
            climb(batch->tracer, &query, ray_to_box, ray_to_triangle);
        } else {
            climb(batch->tracer, &query, point_to_box, point_to_triangle);
            query.distance = length(query.gap);
        }
        leaf = query.leaf;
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
