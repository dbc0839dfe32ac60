/* Rays and nearest points against a dense mesh, through a tree of bounding boxes. */
#include "micro/tracer.h"
#include "base/parallel.h"
#define LANES WIDTH
#include "base/lanes.h"

/* One search and its best answer so far. `bound` is that answer's distance, squared for nearest
 * points. A negative one ends the search. */
typedef struct {
    Floats3 origin, direction, inverse;
    float facing, bound, distance;
    Vec2 uv;
    Gap gap; /* until there is an answer, its leaf and lane say where to start */
} Query;

typedef Floats BoxTest(const Query *query, const Node *node);
typedef void LeafTest(Query *query, const Leaf *leaves, int32_t leaf);

INLINE Floats3 load_lanes(const Lanes3 *lanes) {
    return (Floats3){load(lanes->x), load(lanes->y), load(lanes->z)};
}
INLINE Ints load_ints(const int32_t values[WIDTH]) {
    Ints lanes;
    memcpy(&lanes, values, sizeof lanes);
    return lanes;
}
INLINE Vec3 in_lane(Floats3 a, int lane) {
    return (Vec3){a.x[lane], a.y[lane], a.z[lane]};
}
/* Bit k is set if lane k of the mask is. */
INLINE unsigned bits_of(Ints mask) {
    uint64_t words[2];
    mask &= (Ints){1, 2, 4, 8};
    memcpy(words, &mask, sizeof words);
    return (unsigned)(words[0] | words[1] | (words[0] | words[1]) >> 32);
}
/* The lane with the least value, among those whose bits are set. */
INLINE int least_lane(unsigned bits, Floats values) {
    int best = __builtin_ctz(bits);
    while (bits &= bits - 1)
        best = values[__builtin_ctz(bits)] < values[best] ? __builtin_ctz(bits) : best;
    return best;
}

INLINE Floats ray_to_boxes(const Query *query, const Node *node) {
    Floats3 a = sub3(load_lanes(&node->low), query->origin);
    Floats3 b = sub3(load_lanes(&node->high), query->origin);
    a = (Floats3){a.x * query->inverse.x, a.y * query->inverse.y, a.z * query->inverse.z};
    b = (Floats3){b.x * query->inverse.x, b.y * query->inverse.y, b.z * query->inverse.z};
    Floats entry = greater(greater(lesser(a.x, b.x), lesser(a.y, b.y)), lesser(a.z, b.z));
    Floats exit = lesser(lesser(greater(a.x, b.x), greater(a.y, b.y)), greater(a.z, b.z));
    return choose(entry > exit, splat(INFINITY), greater(entry, -exit));
}

INLINE void ray_to_leaf(Query *query, const Leaf *leaves, int32_t leaf) {
    Floats3 a = load_lanes(&leaves[leaf].along_u), b = load_lanes(&leaves[leaf].along_v);
    Floats3 offset = sub3(query->origin, load_lanes(&leaves[leaf].origin));
    Floats3 normal = cross3(a, b), turned = cross3(query->direction, offset);
    Floats slope = dot3(normal, query->direction);
    Floats t = -dot3(offset, normal) / slope, size = greater(t, -t);
    Floats u = dot3(turned, b) / slope, v = -dot3(turned, a) / slope;
    /* An empty lane has no slope, so all of its values are NaN. */
    unsigned hits = bits_of((size <= query->bound) & (slope * query->facing >= 0) &
                            (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1 + OVERLAP));
    if (!hits)
        return;
    int lane = least_lane(hits, size);
    query->bound = size[lane];
    query->distance = t[lane];
    query->uv = (Vec2){u[lane], v[lane]};
    query->gap = (Gap){.triangle = leaves[leaf].triangles[lane], leaf, lane};
}

INLINE Floats beyond(Floats x, const float low[WIDTH], const float high[WIDTH]) {
    return x - lesser(greater(x, load(low)), load(high));
}

INLINE Floats point_to_boxes(const Query *query, const Node *node) {
    Floats3 gap = {beyond(query->origin.x, node->low.x, node->high.x),
                   beyond(query->origin.y, node->low.y, node->high.y),
                   beyond(query->origin.z, node->low.z, node->high.z)};
    return dot3(gap, gap);
}

/* A point beside a triangle in each lane, and its foot on that triangle's plane. */
typedef struct {
    Floats3 a, b, offset, normal;
    Floats area, height; /* the normal's square, and the point's height times its length */
    Floats u, v;         /* the foot's, times that area */
    Ints is_sliver;      /* the normal is mostly rounding, and the foot would land far along it */
    Ints is_over;        /* the foot is in the triangle, which is no sliver */
} Feet;

INLINE Feet feet_of(Floats3 offset, Floats3 a, Floats3 b) {
    Floats3 normal = cross3(a, b), turned = cross3(normal, offset);
    Floats area = dot3(normal, normal), u = dot3(turned, b), v = -dot3(turned, a);
    Ints is_sliver = ~(area > 1e-3f * dot3(a, a) * dot3(b, b));
    Ints is_over = ~is_sliver & (u >= 0) & (v >= 0) & (u + v <= area);
    return (Feet){a, b, offset, normal, area, dot3(normal, offset), u, v, is_sliver, is_over};
}

INLINE Feet feet_in_leaf(const Leaf *leaf, Floats3 point) {
    return feet_of(sub3(point, load_lanes(&leaf->origin)), load_lanes(&leaf->along_u),
                   load_lanes(&leaf->along_v));
}

INLINE Vec3 way_to_foot(const Feet *feet, int lane) {
    return scale(in_lane(feet->normal, lane), -feet->height[lane] / feet->area[lane]);
}

/* The nearest point of each lane's triangle so far. */
typedef struct {
    Floats u, v, square;
} Nearest;

INLINE Floats3 way_to(const Feet *feet, Floats u, Floats v) {
    return sub3(add3(scale3(feet->a, u), scale3(feet->b, v)), feet->offset);
}

INLINE void consider(const Feet *feet, Floats u, Floats v, Nearest *best) {
    Floats3 way = way_to(feet, u, v);
    Floats square = dot3(way, way);
    Ints is_nearer = square < best->square;
    *best = (Nearest){choose(is_nearer, u, best->u), choose(is_nearer, v, best->v),
                      choose(is_nearer, square, best->square)};
}

static double exact_dot(Vec3 a, Vec3 b) {
    return (double)a.x * b.x + (double)a.y * b.y + (double)a.z * b.z;
}

/* The foot on a sliver, which needs doubles, or its first corner if the foot is outside. */
static Vec2 foot_on_sliver(Vec3 offset, Vec3 a, Vec3 b) {
    double aa = exact_dot(a, a), ab = exact_dot(a, b), bb = exact_dot(b, b);
    double u = bb * exact_dot(offset, a) - ab * exact_dot(offset, b);
    double v = aa * exact_dot(offset, b) - ab * exact_dot(offset, a);
    double area = aa * bb - ab * ab;
    bool is_inside = u >= 0 && v >= 0 && u + v < area;
    return is_inside ? (Vec2){(float)(u / area), (float)(v / area)} : (Vec2){0};
}

/* The nearest points, in the lanes whose bits are set. */
INLINE Nearest nearest_points(const Feet *feet, unsigned lanes) {
    Floats3 a = feet->a, b = feet->b, offset = feet->offset, across = sub3(b, a);
    Floats zero = {0}, share = clamp(dot3(sub3(offset, a), across) / dot3(across, across), 0, 1);
    Floats u = choose(feet->is_over, feet->u / feet->area, zero);
    Floats v = choose(feet->is_over, feet->v / feet->area, zero);
    for (unsigned left = lanes & bits_of(feet->is_sliver); left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        Vec2 foot = foot_on_sliver(in_lane(offset, lane), in_lane(a, lane), in_lane(b, lane));
        u[lane] = foot.u;
        v[lane] = foot.v;
    }
    Nearest best = {.square = splat(INFINITY)};
    consider(feet, u, v, &best);
    consider(feet, 1 - share, share, &best);
    consider(feet, clamp(dot3(offset, a) / dot3(a, a), 0, 1), zero, &best);
    consider(feet, zero, clamp(dot3(offset, b) / dot3(b, b), 0, 1), &best);
    return best;
}

INLINE void point_to_leaf(Query *query, const Leaf *leaves, int32_t leaf) {
    Feet feet = feet_in_leaf(&leaves[leaf], query->origin);
    unsigned lanes = bits_of(load_ints(leaves[leaf].triangles) >= 0);
    Nearest nearest = nearest_points(&feet, lanes);
    lanes &= bits_of(nearest.square < query->bound);
    if (!lanes)
        return;
    int lane = least_lane(lanes, nearest.square);
    query->bound = nearest.square[lane];
    query->uv = (Vec2){nearest.u[lane], nearest.v[lane]};
    query->gap = (Gap){in_lane(way_to(&feet, nearest.u, nearest.v), lane),
                       leaves[leaf].triangles[lane], leaf, lane};
}

/* Ends the search at a triangle that the point lies right over, within the bound. It prefers the
 * one at which the search started. */
INLINE void point_over_leaf(Query *query, const Leaf *leaves, int32_t leaf) {
    Feet feet = feet_in_leaf(&leaves[leaf], query->origin);
    Floats squares = feet.height / feet.area * feet.height;
    unsigned lanes = bits_of(feet.is_over & (squares < query->bound));
    if (!lanes)
        return;
    bool stays = leaf == query->gap.leaf && lanes >> query->gap.lane & 1;
    int lane = stays ? query->gap.lane : least_lane(lanes, squares);
    query->gap = (Gap){way_to_foot(&feet, lane), leaves[leaf].triangles[lane], leaf, lane};
    query->bound = -1;
}

/* Walks the tree below all but one of a node's children, the nearest first, and skips the boxes
 * that lie beyond the bound. */
INLINE void search(const mt_tracer *tracer, Hook skipped, Query *query, BoxTest *to_boxes,
                   LeafTest *to_leaf) {
    struct {
        int32_t child;
        float distance;
    } stack[TALLEST * WIDTH];
    unsigned allowed = ~(1u << skipped.lane);
    for (int32_t child = skipped.node, size = 0;; allowed = ~0u) {
        if (child < 0) {
            to_leaf(query, tracer->leaves, ~child);
        } else {
            const Node *node = &tracer->nodes[child];
            Floats distances = to_boxes(query, node);
            unsigned lanes =
                allowed & bits_of((distances <= query->bound) & (load_ints(node->children) != 0));
            for (int32_t first = size; lanes; lanes &= lanes - 1) {
                int lane = __builtin_ctz(lanes), at = size++;
                for (; at > first && stack[at - 1].distance < distances[lane]; at--)
                    stack[at] = stack[at - 1];
                stack[at].child = node->children[lane];
                stack[at].distance = distances[lane];
            }
        }
        do {
            if (!size-- || query->bound < 0)
                return;
        } while (!(stack[size].distance <= query->bound));
        child = stack[size].child;
    }
}

/* Searches the whole tree. From the query's leaf it climbs and searches the siblings on the way,
 * which is quick if the answer is near that leaf. Without a triangle there it starts at the root.
 */
INLINE void climb(const mt_tracer *tracer, Query *query, BoxTest *to_boxes, LeafTest *to_leaf) {
    Hook hook = {0, WIDTH};
    if (query->gap.triangle >= 0) {
        hook = tracer->leaves[query->gap.leaf].parent;
        query->gap.triangle = -1;
        to_leaf(query, tracer->leaves, query->gap.leaf);
    }
    for (; query->bound >= 0; hook = tracer->nodes[hook.node].parent) {
        search(tracer, hook, query, to_boxes, to_leaf);
        if (!hook.node)
            return;
    }
}

static void find_nearest(const mt_tracer *tracer, Query *query) {
    climb(tracer, query, point_to_boxes, point_to_leaf);
}

/* Finds the way to the triangle in the gap's lane. */
INLINE void find_way(const Feet *feet, int lane, Gap *gap) {
    if (feet->is_over[lane]) {
        gap->way = way_to_foot(feet, lane);
        return;
    }
    Nearest nearest = nearest_points(feet, 1u << lane);
    gap->way = in_lane(way_to(feet, nearest.u, nearest.v), lane);
    if (!(nearest.square[lane] < INFINITY))
        *gap = NO_GAP;
}

void gap_to_triangle(const Triangle *triangle, Vec3 point, Gap *gap) {
    Feet feet = feet_of(splat3(sub(point, triangle->origin)), splat3(triangle->along_u),
                        splat3(triangle->along_v));
    *gap = (Gap){.triangle = triangle->index};
    find_way(&feet, 0, gap);
}

void gap_to_same(const mt_tracer *tracer, const Gap *other, Vec3 point, Gap *gap) {
    Feet feet = feet_in_leaf(&tracer->leaves[other->leaf], splat3(point));
    *gap = (Gap){.triangle = other->triangle, other->leaf, other->lane};
    find_way(&feet, other->lane, gap);
}

float farthest_square(const mt_tracer *tracer, const Gap *gap, const Vec3 points[3]) {
    const Leaf *leaf = &tracer->leaves[gap->leaf];
    Floats3 lanes = {{points[0].x, points[1].x, points[2].x},
                     {points[0].y, points[1].y, points[2].y},
                     {points[0].z, points[1].z, points[2].z}};
    Feet feet = feet_of(sub3(lanes, splat3(get_lane(&leaf->origin, gap->lane))),
                        splat3(get_lane(&leaf->along_u, gap->lane)),
                        splat3(get_lane(&leaf->along_v, gap->lane)));
    Floats squares = nearest_points(&feet, 7).square;
    return maxf(maxf(squares[0], squares[1]), squares[2]);
}

void gap_to_mesh(const mt_tracer *tracer, Vec3 point, float reach, const Gap *nearby, Gap *gap) {
    Query query = {.origin = splat3(point), .bound = reach * reach, .gap = *nearby};
    climb(tracer, &query, point_to_boxes, point_over_leaf);
    if (query.gap.triangle >= 0) {
        *gap = query.gap;
        return;
    }
    Query full = {.origin = query.origin, .bound = 1e30f, .gap = *nearby};
    find_nearest(tracer, &full);
    *gap = full.gap.triangle < 0 ? NO_GAP : full.gap;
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
    Gap last = NO_GAP;
    Query query = {.facing = (float)desc->facing};
    for (size_t i = begin; i < end; i++) {
        float most = desc->max_distances ? minf(desc->max_distances[i], 1e30f) : 1e15f;
        query.origin = splat3(load3(desc->origins, i));
        query.gap = last;
        if (desc->directions) {
            Vec3 d = load3(desc->directions, i);
            query.direction = splat3(d);
            query.inverse = splat3((Vec3){inverse_of(d.x), inverse_of(d.y), inverse_of(d.z)});
            query.bound = most;
            climb(batch->tracer, &query, ray_to_boxes, ray_to_leaf);
        } else {
            query.bound = most * fabsf(most);
            find_nearest(batch->tracer, &query);
            query.distance = length(query.gap.way);
        }
        bool is_found = query.gap.triangle >= 0;
        last = is_found ? query.gap : last;
        desc->triangles[i] = query.gap.triangle;
        desc->distances[i] = is_found ? query.distance : 0;
        desc->patch_uvs[2 * i] = is_found ? query.uv.u : 0;
        desc->patch_uvs[2 * i + 1] = is_found ? query.uv.v : 0;
    }
    return MT_OK;
}

mt_status mt_trace(const mt_tracer *tracer, const mt_trace_desc *desc, mt_job *job) {
    if (desc->directions && !desc->max_distances)
        return MT_BAD_ARGUMENT;
    return parallel_for(job, desc->count, 2048, trace_some, &(Batch){tracer, desc});
}
