/* Edge collapses. A quadric of the present triangles guesses which edge to try (after Lindstrom and
 * Turk, Fast and Memory Efficient Polygonal Simplification, 1998), and the true error decides. */
#include "game/outcome.h"

/* The most triangles around a locked vertex that takes in another. It bounds the work at a pole. */
enum { MOST_AT_POLE = 256 };
/* So many of a vertex's edges are measured in one visit. If it has values of its own, which
 * guesses know nothing of, all are. */
enum { MOST_TRIES = 2 };
/* An edge counts as an error of this share of its length, so that flat parts thin out evenly. The
 * triangles of a cage are to be more alike, and an edge that leads off a seam makes UVs slide. */
static const float LENGTH_SHARE = 5e-5f, LENGTH_SHARE_IN_CAGE = 0.06f, SEAM_SHARE = 0.1f;
/* The shares of the quadric and of the present error in a guess. */
static const float QUADRIC_SHARE = 0.3f, PRESENT_SHARE = 0.5f;
/* A vertex is fitted if it leaves an error of over so many tolerances. */
static const float FIT_FROM = 0.5f;
/* After a failure, a vertex waits until the threshold has grown by at least this factor. */
static const float WAIT = 1.5f;

/* The corner opposite the edge to a fan's `nexts[i]`, in the triangle beyond it, or -1. */
static int32_t corner_beyond(const Fan *fan, int32_t i) {
    int32_t other = place_of(fan->lasts, fan->count, fan->nexts[i]);
    return other < 0 ? -1 : corner_after(fan->corners[other]);
}

/* The vertices that one may collapse onto, with a guess at the error of each. */
typedef struct {
    int32_t count, ontos[MOST_FAN];
    float keys[MOST_FAN];
    float border_error; /* of the edge that would join its neighbours on the border */
} Candidates;

static void list_along_border(const Simplifier *mesh, const Fan *fan, Candidates *found) {
    int32_t *ends = found->ontos;
    ends[0] = fan->nexts[0];
    ends[1] = fan->lasts[0];
    for (int32_t i = 0; i < fan->count; i++) {
        ends[0] = place_of(fan->lasts, fan->count, fan->nexts[i]) < 0 ? fan->nexts[i] : ends[0];
        ends[1] = place_of(fan->nexts, fan->count, fan->lasts[i]) < 0 ? fan->lasts[i] : ends[1];
    }
    found->count = 2;
    Vec3 start = position_of(mesh, ends[0]), end = position_of(mesh, ends[1]);
    found->border_error =
        maxf(border_error(mesh, mesh->ahead, fan->vertex, ends[0], start, end, NULL),
             border_error(mesh, mesh->behind, fan->vertex, ends[1], start, end, NULL));
}

static void list_candidates(const Simplifier *mesh, const Fan *fan, Candidates *found) {
    Vec3 origin = position_of(mesh, fan->vertex), squares = {0}, products = {0};
    float area = 1e-30f, present = 0;
    for (int32_t i = 0; i < fan->count; i++) {
        Vec3 n = cross(sub(position_of(mesh, fan->nexts[i]), origin),
                       sub(position_of(mesh, fan->lasts[i]), origin));
        float size = length(n);
        Vec3 unit = scale(n, 1 / (size + 1e-30f));
        squares = add(squares, mul(unit, n));
        products = add(products, mul(unit, (Vec3){n.y, n.z, n.x}));
        area += size;
        present = maxf(present, mesh->errors[fan->corners[i] / 3].all);
        found->ontos[i] = fan->nexts[i];
    }
    found->count = fan->count;
    found->border_error = 0;
    bool on_border = mesh->vertices[fan->vertex].kind == ON_BORDER;
    bool on_seam = !on_border && sole_wedge(mesh, fan) < 0;
    if (on_border)
        list_along_border(mesh, fan, found);
    for (int32_t i = 0; i < found->count; i++) {
        Vec3 d = sub(position_of(mesh, found->ontos[i]), origin);
        float quadric = dot(squares, mul(d, d)) + 2 * dot(products, mul(d, (Vec3){d.y, d.z, d.x}));
        float share = mesh->desc.makes_cage ? LENGTH_SHARE_IN_CAGE : LENGTH_SHARE;
        if (on_seam && !is_seam(mesh, corner_before(fan->corners[i]), corner_beyond(fan, i)))
            share = SEAM_SHARE;
        float key = QUADRIC_SHARE * maxf(quadric, 0) / area + PRESENT_SHARE * present;
        found->keys[i] = maxf(key + share * share * dot(d, d), found->border_error);
    }
}

static int32_t cheapest(const Candidates *candidates) {
    int32_t best = 0;
    for (int32_t i = 1; i < candidates->count; i++)
        best = candidates->keys[i] < candidates->keys[best] ? i : best;
    return best;
}

float removal_key(const Simplifier *mesh, int32_t vertex) {
    Fan fan;
    Candidates candidates;
    if (mesh->vertices[vertex].kind == LOCKED || !gather_fan(mesh, vertex, &fan) || fan.count < 2)
        return INFINITY;
    list_candidates(mesh, &fan, &candidates);
    return candidates.keys[cheapest(&candidates)];
}

/* Whether the two vertices have no neighbours in common but those of their edge. A collapse would
 * otherwise pinch the mesh. Nor may it crowd too many triangles round one vertex. */
static bool keeps_topology(const Simplifier *mesh, const Fan *fan, int32_t onto) {
    int32_t tips[2] = {-1, -1};
    for (int32_t i = 0; i < fan->count; i++) {
        tips[0] = fan->nexts[i] == onto ? fan->lasts[i] : tips[0];
        tips[1] = fan->lasts[i] == onto ? fan->nexts[i] : tips[1];
    }
    bool on_border = mesh->vertices[fan->vertex].kind == ON_BORDER;
    int32_t valence = 0;
    EACH_CORNER(at, onto) {
        int32_t others[2] = {mesh->corner_vertices[corner_after(at)],
                             mesh->corner_vertices[corner_before(at)]};
        if (others[0] == fan->vertex || others[1] == fan->vertex)
            continue;
        int shared = 0;
        for (int k = 0; k < 2; k++) {
            if (place_of(tips, 2, others[k]) >= 0)
                shared++;
            else if (place_of(fan->nexts, fan->count, others[k]) >= 0 ||
                     (on_border && place_of(fan->lasts, fan->count, others[k]) >= 0))
                return false;
        }
        if (++valence > MOST_AT_POLE || (shared == 2 && fan->count == 3))
            return false;
    }
    return tips[0] != tips[1] && (mesh->vertices[onto].kind == LOCKED || fan->count <= 4 ||
                                  valence + fan->count - 2 <= MOST_VALENCE);
}

/* The wedge of `onto` that continues one of the fan's. Where a seam lies between, none does, and
 * the corner takes its own values along. */
static int32_t continued_wedge(const Simplifier *mesh, const Fan *fan, int32_t onto,
                               int32_t wedge) {
    int32_t found = -1;
    for (int32_t i = 0; i < fan->count; i++) {
        int32_t corner = fan->corners[i];
        if ((fan->nexts[i] != onto && fan->lasts[i] != onto) ||
            mesh->corner_wedges[corner] != wedge)
            continue;
        int32_t other = mesh->corner_wedges[fan->nexts[i] == onto ? corner_after(corner)
                                                                  : corner_before(corner)];
        if (found >= 0 && found != other)
            return wedge;
        found = other;
    }
    return found >= 0 ? found : wedge;
}

/* Adds the faces that stay of a fan, when its edge to `other` collapses. */
static bool add_fan(const Simplifier *mesh, const Fan *fan, int32_t other, Outcome *outcome) {
    bool goes_itself = other == outcome->centre;
    for (int32_t i = 0, from = -1, to = -1; i < fan->count; i++) {
        int32_t corner = fan->corners[i];
        bool goes = fan->nexts[i] == other || fan->lasts[i] == other;
        if (goes_itself || !goes)
            replace_triangle(outcome, corner / 3);
        if (goes)
            continue;
        if (mesh->corner_wedges[corner] != from) {
            from = mesh->corner_wedges[corner];
            to = goes_itself ? continued_wedge(mesh, fan, other, from) : from;
        }
        if (!add_face(mesh, outcome, corner, to))
            return false;
    }
    return true;
}

/* Collapses a fan's vertex onto a neighbour that stays where it is. Returns the error. */
static float collapse_onto(Simplifier *mesh, const Fan *fan, int32_t onto, float border,
                           float tolerance) {
    Outcome outcome;
    begin_outcome(mesh, onto, &outcome);
    outcome.border_error = border;
    /* Its own foot may lie on another of the sheets that meet there. */
    if (mesh->vertices[onto].kind == LOCKED)
        outcome.foot = find_foot(mesh->given, mesh->feet[fan->vertex].triangle, outcome.position);
    if (!add_fan(mesh, fan, onto, &outcome))
        return INFINITY;
    close_outcome(mesh, &outcome);
    float error = measure_outcome(mesh, &outcome, tolerance, NULL);
    if (maxf(error, border) <= tolerance)
        apply_outcome(mesh, &outcome);
    return maxf(error, border);
}

/* Collapses the edge between two inner vertices into one that is moved to fit. Returns the error.
 */
static float collapse_and_fit(Simplifier *mesh, const Fan *fan, const Fan *onto, float tolerance) {
    Outcome outcome;
    Pulls pulls;
    begin_outcome(mesh, onto->vertex, &outcome);
    if (!add_fan(mesh, fan, onto->vertex, &outcome) || !add_fan(mesh, onto, fan->vertex, &outcome))
        return INFINITY;
    close_outcome(mesh, &outcome);
    float error = measure_outcome(mesh, &outcome, FIT_REACH * tolerance, &pulls);
    if (error > FIT_REACH * tolerance)
        return error / FIT_REACH;
    if (error > FIT_FROM * tolerance && fit_centre(mesh, &outcome, &pulls))
        error = measure_outcome(mesh, &outcome, tolerance, NULL);
    if (error <= tolerance)
        apply_outcome(mesh, &outcome);
    return error;
}

/* Keeps what a split, or a cage's history, needs to undo a collapse. */
static void note_removal(Simplifier *mesh, const Fan *fan, int32_t onto) {
    for (int32_t i = 0, count = 0; i < fan->count; i++)
        if (fan->nexts[i] == onto || fan->lasts[i] == onto)
            mesh->freed[2 * fan->vertex + count++] = fan->corners[i] / 3;
    if (!mesh->parents)
        return;
    mesh->parents[fan->vertex] = onto;
    for (int32_t i = 0; i < 2 * fan->count; i++) {
        int32_t *time = &mesh->times[(i % 2 ? fan->nexts : fan->lasts)[i / 2]];
        *time = maxi(*time, mesh->times[fan->vertex] + 1);
    }
}

static bool remove_within(Simplifier *mesh, int32_t vertex, float threshold, float tolerance) {
    Fan fan, other;
    if (!gather_fan(mesh, vertex, &fan) || fan.count < 2) {
        mesh->vertices[vertex].bound = INFINITY;
        return true;
    }
    if (!may_change(mesh, &fan))
        return false;
    Candidates candidates;
    list_candidates(mesh, &fan, &candidates);
    float needed = INFINITY;
    for (int tries = 0; tries < MOST_TRIES || mesh->desc.vertex_width;) {
        int32_t best = cheapest(&candidates), onto = candidates.ontos[best];
        if (!(candidates.keys[best] <= threshold)) {
            needed = minf(needed, candidates.keys[best]);
            break;
        }
        candidates.keys[best] = INFINITY;
        if (!keeps_topology(mesh, &fan, onto))
            continue;
        bool refits = mesh->refits && mesh->vertices[onto].kind == INNER &&
                      gather_fan(mesh, onto, &other) && fan.count + other.count <= MOST_FAN;
        if (refits && !may_change(mesh, &other))
            return false;
        float error = refits ? collapse_and_fit(mesh, &fan, &other, tolerance)
                             : collapse_onto(mesh, &fan, onto, candidates.border_error, tolerance);
        if (mesh->vertices[vertex].first_corner < 0) {
            note_removal(mesh, &fan, onto);
            return true;
        }
        tries += error < INFINITY;
        needed = minf(needed, error * (mesh->threshold / mesh->tolerance));
    }
    mesh->vertices[vertex].bound = maxf(needed, WAIT * mesh->threshold);
    return true;
}

bool remove_vertex(Simplifier *mesh, int32_t vertex) {
    return remove_within(mesh, vertex, mesh->threshold, mesh->tolerance);
}

void force_removal(Simplifier *mesh, int32_t vertex, float tolerance) {
    if (mesh->vertices[vertex].kind != LOCKED)
        remove_within(mesh, vertex, 1e30f, tolerance);
}
