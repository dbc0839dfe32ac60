#include "game/given.h"

/* A walk to a foot ends after so many steps that bring it no nearer. */
enum { PATIENCE = 5 };
/* Where a cut fails, an edge is sampled so many times. */
enum { SAMPLES = 12 };
/* A cut starts this far inside its first triangle, and leaves out this much of each end. */
static const float INSET = 1e-3f, ENDS = 5e-3f;

Foot find_foot(const GivenCorner *given, int32_t triangle, Vec3 point) {
    Foot best = foot_at_corner(given, 3 * triangle);
    float least = INFINITY;
    for (int32_t entry = -1, patience = PATIENCE; patience--;) {
        const GivenCorner *corners = given + 3 * triangle;
        Vec3 u = sub(corners[1].position, corners->position);
        Vec3 v = sub(corners[2].position, corners->position);
        Vec3 offset = sub(point, corners->position);
        Vec2 at = nearest_on(u, v, offset);
        Vec3 on = add_scaled(scale(u, at.u), v, at.v);
        float gap = dot(sub(offset, on), sub(offset, on));
        if (gap < least) {
            best = (Foot){add(corners->position, on), triangle, at};
            least = gap;
            patience = PATIENCE;
        }
        /* It goes on across the side that the point lies farthest beyond. */
        Vec3 normal = cross(u, v);
        Vec3 turned = cross(normal, offset);
        float weights[3] = {dot(normal, normal), dot(turned, v), -dot(turned, u)};
        weights[0] -= weights[1] + weights[2];
        int32_t next = -1;
        float lowest = 1e-37f;
        for (int k = 0; k < 3 && gap > 0; k++) {
            if (weights[k] < lowest && corners[k].across >= 0 && 3 * triangle + k != entry) {
                lowest = weights[k];
                next = corners[k].across;
            }
        }
        if (next < 0)
            break;
        triangle = (entry = next) / 3;
    }
    return best;
}

/* The squared distance of a point from an edge, which is `span` long. */
static inline float gap_to_edge(const Edge *edge, Vec3 span, Vec3 per_share, Vec3 point,
                                Pulls *pulls) {
    Vec3 offset = sub(point, edge->start);
    float share = clampf(dot(offset, per_share), 0, 1);
    Vec3 miss = add_scaled(offset, span, -share);
    float error = dot(miss, miss);
    if (pulls)
        add_pull(pulls, point, error, scale(edge->up, 1 - share), dot(miss, edge->up));
    return error;
}

static Vec3 inverted(Vec3 a) {
    return scale(a, 1 / (dot(a, a) + 1e-30f));
}

/* Stands in for a cut that has met a border. */
static float sampled_error(const GivenCorner *given, const Edge *edge, float limit, Pulls *pulls) {
    Vec3 span = sub(edge->end, edge->start);
    Foot foot = *edge->from;
    float error = 0;
    for (int i = 1; i <= SAMPLES && error <= limit; i++) {
        Vec3 point = add_scaled(edge->start, span, (float)i / (SAMPLES + 1));
        foot = find_foot(given, foot.triangle, point);
        error = maxf(error, gap_to_edge(edge, span, inverted(span), foot.point, pulls));
    }
    return error;
}

/* The squared difference in the vertices' values, between a share of the edge and a share of the
 * way between two given corners. */
static float mismatch(const mt_simplify_desc *desc, const Edge *edge, float share,
                      const int32_t corners[2], float between) {
    size_t width = (size_t)desc->vertex_width;
    const float *start = desc->vertex_values + width * (size_t)edge->vertices[0];
    const float *end = desc->vertex_values + width * (size_t)edge->vertices[1];
    const float *right = desc->vertex_values + width * (size_t)desc->triangles[corners[0]];
    const float *left = desc->vertex_values + width * (size_t)desc->triangles[corners[1]];
    float sum = 0;
    for (size_t i = 0; i < width; i++) {
        float gap = lerpf(start[i], end[i], share) - lerpf(right[i], left[i], between);
        sum += gap * gap;
    }
    return sum;
}

float cut_error(const mt_simplify_desc *desc, const GivenCorner *given, const Edge *edge,
                float limit, Pulls *pulls) {
    const Foot *from = edge->from;
    const GivenCorner *first = given + 3 * from->triangle;
    Vec3 span = sub(edge->end, edge->start), per_share = inverted(span);
    Vec3 way = sub(edge->to->point, from->point), per_way = inverted(way);
    Vec3 leftward = cross(edge->up, way), origin = first->position;
    /* Each corner's distance to the left of the cut. */
    float sides[3] = {0, dot(leftward, sub(first[1].position, origin)),
                      dot(leftward, sub(first[2].position, origin))};
    float shift = lerpf(from->at.u, 1.0f / 3, INSET) * sides[1] +
                  lerpf(from->at.v, 1.0f / 3, INSET) * sides[2];
    int k = 0;
    while (k < 3 && !(sides[k] - shift < 0 && sides[(k + 1) % 3] - shift >= 0))
        k++;
    if (k == 3)
        return sampled_error(given, edge, limit, pulls);
    /* The ends of the given edge that it crosses: the right one and the left. */
    Vec3 ends[2] = {first[k].position, first[(k + 1) % 3].position};
    float gaps[2] = {sides[k] - shift, sides[(k + 1) % 3] - shift};
    int32_t corners[2] = {3 * from->triangle + k, 3 * from->triangle + (k + 1) % 3};
    Vec3 before = from->point;
    float error = 0, done = 0;
    for (int32_t at = first[(k + 2) % 3].across; error <= limit;) {
        float between = gaps[0] / (gaps[0] - gaps[1]);
        Vec3 point = lerp3(ends[0], ends[1], between);
        float share = dot(sub(point, from->point), per_way);
        if (share >= 1 - ENDS) {
            point = lerp3(before, point, minf((1 - done) / (share - done), 1));
            return maxf(error, gap_to_edge(edge, span, per_share, point, pulls));
        }
        Vec3 gone = sub(point, from->point);
        if (dot(gone, gone) > ENDS * ENDS * dot(way, way))
            error = maxf(error, gap_to_edge(edge, span, per_share, point, pulls));
        if (desc->vertex_width) {
            float along = clampf(dot(sub(point, edge->start), per_share), 0, 1);
            error = maxf(error, mismatch(desc, edge, along, corners, between));
        }
        if (at < 0 || at / 3 == from->triangle)
            return sampled_error(given, edge, limit, pulls);
        if (at / 3 == edge->to->triangle)
            break;
        before = point;
        done = share;
        float gap = dot(leftward, sub(given[at].position, origin)) - shift;
        bool is_left = gap >= 0;
        ends[is_left] = given[at].position;
        gaps[is_left] = gap;
        corners[is_left] = at;
        at = given[is_left ? corner_after(at) : corner_before(at)].across;
    }
    return error;
}
