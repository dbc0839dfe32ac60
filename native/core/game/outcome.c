#include "game/outcome.h"

/* No triangle gets thinner than this share of its length. A cage needs fuller ones than a level. */
static const float THINNEST = 0.004f;
static const float THINNEST_IN_CAGE = 0.15f;
/* A vertex stays within this many tolerances of where it was given, as it takes its UVs along. */
static const float LEASH = 4;
/* A witness stays on the face that it lies over, if its error is within so many tolerances. */
static const float SETTLED = 0.35f;
/* A fit must promise to leave no more than this share of the cost. */
static const float PROMISING = 0.85f;

void begin_outcome(const Simplifier *mesh, int32_t centre, Outcome *outcome) {
    bool is_gone = mesh->vertices[centre].first_corner < 0;
    const Wedge *given = &mesh->wedges[mesh->first_wedges[centre]];
    outcome->centre = centre;
    outcome->position = is_gone ? given->position : position_of(mesh, centre);
    outcome->foot = is_gone ? foot_at_corner(mesh->given, given->corner) : mesh->feet[centre];
    outcome->border_error = 0;
    outcome->count = outcome->replaced_count = 0;
}

/* Twice the signed area of a triangle's UVs, over the square of their extent. */
static float uv_fullness(const float *a, const float *b, const float *c) {
    Vec2 u = {b[0] - a[0], b[1] - a[1]};
    Vec2 v = {c[0] - a[0], c[1] - a[1]};
    return (u.u * v.v - u.v * v.u) / (u.u * u.u + u.v * u.v + v.u * v.u + v.v * v.v + 1e-30f);
}

/* The square of twice a triangle's area over the square of its longest side. */
static inline float fullness(Vec3 u, Vec3 v, Vec3 normal) {
    float longest = maxf(maxf(dot(u, u), dot(v, v)), dot(sub(u, v), sub(u, v)));
    return dot(normal, normal) / (longest * longest + 1e-37f);
}

bool add_face(const Simplifier *mesh, Outcome *outcome, int32_t corner, int32_t wedge) {
    int32_t after = corner_after(corner), before = corner_before(corner);
    Face *face = &outcome->faces[outcome->count++];
    face->corner = corner;
    face->next = mesh->corner_vertices[after];
    face->last = mesh->corner_vertices[before];
    face->wedges[0] = wedge;
    face->wedges[1] = mesh->corner_wedges[after];
    face->wedges[2] = mesh->corner_wedges[before];
    face->errors.sides[1] = mesh->errors[corner / 3].sides[after % 3];

    Vec3 origin = position_of(mesh, mesh->corner_vertices[corner]);
    Vec3 u = sub(position_of(mesh, face->next), origin);
    Vec3 v = sub(position_of(mesh, face->last), origin);
    float full = fullness(u, v, cross(u, v));
    float thinnest = mesh->desc.makes_cage ? THINNEST_IN_CAGE : THINNEST;
    face->old_normal = full > 1e-8f ? cross(u, v) : (Vec3){0};
    face->thinnest = minf(thinnest * thinnest, full);
    if (wedge == mesh->corner_wedges[corner])
        return true;
    const float *next = values_of(mesh, face->wedges[1]), *last = values_of(mesh, face->wedges[2]);
    float was = uv_fullness(values_of(mesh, mesh->corner_wedges[corner]), next, last);
    float is = uv_fullness(values_of(mesh, wedge), next, last);
    return fabsf(was) < 1e-5f || (was < 0 ? -is : is) >= minf(0.25f * THINNEST, fabsf(was));
}

/* The error of a side that no other face shares: one that stays, or else a new one on the border.
 */
static float outer_side_error(const Simplifier *mesh, const Outcome *outcome, int32_t from,
                              int32_t to) {
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        const int32_t *own = mesh->corner_vertices + 3 * outcome->replaced[i];
        int32_t k = place_of(own, 3, from);
        if (k >= 0 && own[corner_after(k)] == to)
            return mesh->errors[outcome->replaced[i]].sides[k];
    }
    return outcome->border_error;
}

void close_outcome(const Simplifier *mesh, Outcome *outcome) {
    int32_t lasts[MOST_FAN];
    uint32_t followed = 0;
    for (int32_t i = 0; i < outcome->count; i++)
        lasts[i] = outcome->faces[i].last;
    for (int32_t i = 0; i < outcome->count; i++) {
        Face *face = &outcome->faces[i];
        face->before = place_of(lasts, outcome->count, face->next);
        if (face->before < 0)
            face->errors.sides[0] = outer_side_error(mesh, outcome, outcome->centre, face->next);
        else
            followed |= 1u << face->before;
    }
    for (int32_t i = 0; i < outcome->count; i++)
        if (!(followed >> i & 1))
            outcome->faces[i].errors.sides[2] =
                outer_side_error(mesh, outcome, lasts[i], outcome->centre);
}

static bool shape_face(const Simplifier *mesh, Vec3 centre, Face *face) {
    Vec3 u = face->u = sub(position_of(mesh, face->next), centre);
    Vec3 v = face->v = sub(position_of(mesh, face->last), centre);
    Vec3 normal = cross(u, v);
    if (!(fullness(u, v, normal) >= face->thinnest) || dot(face->old_normal, normal) < 0)
        return false;
    float per_area = 1 / sqrtf(dot(normal, normal) + 1e-37f);
    face->normal = scale(normal, per_area);
    face->to_u = scale(cross(v, face->normal), per_area);
    face->to_v = scale(cross(face->normal, u), per_area);
    face->errors.all = 0;
    return true;
}

/* Where a witness lies on a face. */
typedef struct {
    int32_t face;
    Vec2 at;
    Vec3 miss;
    float error;
} Place;

static inline Place place_at(const Simplifier *mesh, const Outcome *outcome, int32_t witness,
                             Vec3 offset, int32_t number, Vec2 at) {
    const Face *face = &outcome->faces[number];
    Vec3 miss = add_scaled(add_scaled(offset, face->u, -at.u), face->v, -at.v);
    const float *own = values_of(mesh, witness), *a = values_of(mesh, face->wedges[0]);
    const float *b = values_of(mesh, face->wedges[1]), *c = values_of(mesh, face->wedges[2]);
    float slide = 0, motion = 0;
    for (int32_t i = 0; i < mesh->width; i++) {
        float gap = a[i] - own[i] + at.u * (b[i] - a[i]) + at.v * (c[i] - a[i]);
        if (i < mesh->desc.measured_width)
            slide += gap * gap;
        else
            motion += gap * gap;
    }
    slide = minf(slide, mesh->wedges[witness].island);
    return (Place){number, at, miss, maxf(dot(miss, miss), maxf(slide, motion))};
}

/* Finds the face that a witness lies over, starting at `home`. If its error there is not `enough`,
 * as beside a seam or a fold, all faces are compared. */
static inline Place settle(const Simplifier *mesh, const Outcome *outcome, int32_t witness,
                           int32_t home, float enough) {
    Vec3 offset = sub(mesh->wedges[witness].position, outcome->position);
    float deepest = -INFINITY;
    Vec2 at = {0};
    for (int32_t left = outcome->count, i = home; left-- && deepest < 0;
         i = i + 1 == outcome->count ? 0 : i + 1) {
        Vec2 here = {dot(offset, outcome->faces[i].to_u), dot(offset, outcome->faces[i].to_v)};
        float depth = minf(minf(here.u, here.v), 1 - here.u - here.v);
        if (depth > deepest) {
            deepest = depth;
            home = i;
            at = here;
        }
    }
    if (deepest < 0)
        at = nearest_on(outcome->faces[home].u, outcome->faces[home].v, offset);
    Place best = place_at(mesh, outcome, witness, offset, home, at);
    for (int32_t i = 0; i < outcome->count && best.error > enough; i++) {
        const Face *face = &outcome->faces[i];
        float height = dot(offset, face->normal);
        if (i == home || height * height >= best.error)
            continue;
        at = nearest_on(face->u, face->v, offset);
        Vec3 miss = add_scaled(add_scaled(offset, face->u, -at.u), face->v, -at.v);
        if (dot(miss, miss) >= best.error)
            continue;
        Place other = place_at(mesh, outcome, witness, offset, i, at);
        best = other.error < best.error ? other : best;
    }
    return best;
}

static float measure_witnesses(Simplifier *mesh, Outcome *outcome, float limit, Pulls *pulls) {
    float error = 0;
    float enough = minf(limit, SETTLED * mesh->tolerance);
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        int32_t home = mini(outcome->homes[i], outcome->count - 1);
        EACH_WITNESS(at, outcome->replaced[i]) {
            Place place = settle(mesh, outcome, at, home, enough);
            if (place.error > limit)
                return place.error;
            Face *face = &outcome->faces[mesh->wedges[at].home = home = place.face];
            face->errors.all = maxf(face->errors.all, place.error);
            error = maxf(error, place.error);
            if (!pulls)
                continue;
            Vec3 way = face->normal;
            float distance = dot(place.miss, way), whole = dot(place.miss, place.miss);
            if (whole > 1.1f * distance * distance + LEAST_ERROR)
                way = scale(place.miss, 1 / (distance = sqrtf(whole)));
            add_pull(pulls, mesh->wedges[at].position, place.error,
                     scale(way, 1 - place.at.u - place.at.v), distance);
        }
    }
    return error;
}

float measure_outcome(Simplifier *mesh, Outcome *outcome, float limit, Pulls *pulls) {
    for (int32_t i = 0; i < outcome->count; i++)
        if (!shape_face(mesh, outcome->position, &outcome->faces[i]))
            return INFINITY;
    Vec3 drop = sub(outcome->foot.point, outcome->position);
    float hover = dot(drop, drop);
    if (pulls) {
        clear_pulls(pulls, outcome->position);
        add_pull(pulls, outcome->foot.point, hover, normalize(drop), sqrtf(hover));
    }
    float error = maxf(hover, measure_witnesses(mesh, outcome, limit, pulls));
    for (int32_t i = 0; i < outcome->count && error <= limit; i++) {
        Face *face = &outcome->faces[i];
        if (face->before < 0)
            continue;
        Face *before = &outcome->faces[face->before];
        Edge edge = {outcome->position,
                     position_of(mesh, face->next),
                     normalize(add(face->normal, before->normal)),
                     &outcome->foot,
                     &mesh->feet[face->next],
                     {outcome->centre, face->next}};
        Vec3 far_drop = sub(edge.to->point, edge.end);
        float cut = maxf(maxf(hover, dot(far_drop, far_drop)),
                         cut_error(&mesh->desc, mesh->given, &edge, limit, pulls));
        face->errors.sides[0] = before->errors.sides[2] = cut;
        error = maxf(error, cut);
    }
    for (int32_t i = 0; i < outcome->count && error <= limit; i++) {
        Errors *own = &outcome->faces[i].errors;
        own->all = maxf(maxf(own->all, own->sides[0]), maxf(own->sides[1], own->sides[2]));
    }
    return error;
}

bool fit_centre(const Simplifier *mesh, Outcome *outcome, Pulls *pulls) {
    float gain;
    Vec3 move = best_move(pulls, &gain);
    if (!(gain < PROMISING))
        return false;
    Vec3 given = given_position(mesh, outcome->centre);
    Vec3 so_far = sub(outcome->position, given), whole = add(so_far, move);
    float leash = maxf(LEASH * sqrtf(mesh->tolerance), length(so_far));
    place_centre(mesh, outcome, add_scaled(given, whole, leash / maxf(length(whole), leash)));
    return true;
}

static float cost_of(float error) {
    error += 1e-4f;
    return error * error * error * error;
}

float relative_cost(const Simplifier *mesh, const Outcome *outcome) {
    float worst = LEAST_ERROR, before = 0, after = 0;
    for (int32_t i = 0; i < outcome->replaced_count; i++)
        worst = maxf(worst, mesh->errors[outcome->replaced[i]].all);
    for (int32_t i = 0; i < outcome->replaced_count; i++)
        before += cost_of(mesh->errors[outcome->replaced[i]].all / worst);
    for (int32_t i = 0; i < outcome->count; i++)
        after += cost_of(outcome->faces[i].errors.all / worst);
    return after / before;
}

/* Whether a vertex is gone, and no other thread can bring it back or be at work on it. */
static bool is_spare(const Simplifier *mesh, int32_t vertex, int32_t own) {
    return (mesh->vertices[vertex].rank < 0 || share_block(mesh, vertex, own)) &&
           mesh->vertices[vertex].first_corner < 0;
}

int32_t spare_vertex(const Simplifier *mesh, const Outcome *outcome, Vec3 point, Seams seams) {
    int32_t best = -1, own = mesh->corner_vertices[3 * outcome->replaced[0]];
    float least = INFINITY;
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        EACH_WITNESS(at, outcome->replaced[i]) {
            int32_t vertex = mesh->wedges[at].vertex;
            Vec3 gap = sub(mesh->wedges[at].position, point);
            if (dot(gap, gap) < least &&
                seams & (wedge_count(mesh, vertex) > 1 ? ON_SEAM : OFF_SEAM) &&
                mesh->vertices[vertex].kind == INNER && is_spare(mesh, vertex, own)) {
                least = dot(gap, gap);
                best = vertex;
            }
        }
    }
    return best;
}

float border_error(const Simplifier *mesh, const int32_t *links, int32_t from, int32_t to,
                   Vec3 start, Vec3 end, int32_t *farthest) {
    Vec3 span = sub(end, start);
    float error = 0;
    for (int32_t vertex = from, steps = mesh->desc.vertex_count;
         vertex >= 0 && vertex != to && steps--; vertex = links[vertex]) {
        Vec3 offset = sub(given_position(mesh, vertex), start);
        float share = clampf(dot(offset, span) / (dot(span, span) + 1e-30f), 0, 1);
        Vec3 miss = add_scaled(offset, span, -share);
        if (farthest && dot(miss, miss) >= error)
            *farthest = vertex;
        error = maxf(error, dot(miss, miss));
    }
    return error;
}

static void unlink_corner(Simplifier *mesh, int32_t corner) {
    int32_t *link = &mesh->vertices[mesh->corner_vertices[corner]].first_corner;
    while (*link != corner)
        link = &mesh->next_corners[*link];
    *link = mesh->next_corners[corner];
}

static void write_face(Simplifier *mesh, int32_t centre, const Face *face) {
    int32_t vertices[3] = {centre, face->next, face->last}, triangle = face->corner / 3;
    bool is_new = mesh->corner_vertices[3 * triangle] < 0;
    for (int32_t k = 0, corner = face->corner; k < 3; k++, corner = corner_after(corner)) {
        if (is_new || mesh->corner_vertices[corner] != vertices[k]) {
            if (!is_new)
                unlink_corner(mesh, corner);
            link_corner(mesh, corner, vertices[k]);
        }
        mesh->corner_wedges[corner] = face->wedges[k];
        mesh->errors[triangle].sides[corner % 3] = face->errors.sides[k];
        mesh->vertices[vertices[k]].known = 0;
    }
    mesh->errors[triangle].all = face->errors.all;
}

void apply_outcome(Simplifier *mesh, const Outcome *outcome) {
    Vertex *centre = &mesh->vertices[outcome->centre];
    if (centre->first_corner < 0) {
        centre->rank = mesh->vertices[outcome->faces[0].next].rank;
        centre->bound = 0;
    }
    /* A centre that stays may have triangles in other blocks, whose threads read its place. */
    if (memcmp(&centre->position, &outcome->position, sizeof(Vec3)) || centre->first_corner < 0) {
        centre->position = outcome->position;
        mesh->feet[outcome->centre] = outcome->foot;
    }
    int32_t firsts[MOST_FAN], kept[MOST_FAN];
    for (int32_t i = 0; i < outcome->count; i++)
        kept[i] = outcome->faces[i].corner / 3;
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        int32_t triangle = outcome->replaced[i];
        firsts[i] = mesh->first_witnesses[triangle];
        mesh->first_witnesses[triangle] = -1;
        if (place_of(kept, outcome->count, triangle) >= 0)
            continue;
        for (int32_t corner = 3 * triangle; corner < 3 * triangle + 3; corner++) {
            mesh->vertices[mesh->corner_vertices[corner]].known = 0;
            unlink_corner(mesh, corner);
        }
        mesh->corner_vertices[3 * triangle] = -1;
    }
    for (int32_t i = 0; i < outcome->count; i++)
        write_face(mesh, outcome->centre, &outcome->faces[i]);
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        for (int32_t at = firsts[i], next; at >= 0; at = next) {
            int32_t *first = &mesh->first_witnesses[kept[mesh->wedges[at].home]];
            next = mesh->wedges[at].next;
            mesh->wedges[at].next = *first;
            *first = at;
        }
    }
    if (outcome->count != outcome->replaced_count)
        __atomic_fetch_add(&mesh->triangle_count, outcome->count - outcome->replaced_count,
                           __ATOMIC_RELAXED);
}
