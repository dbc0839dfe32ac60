/* Lowers a level's largest errors without changing its count. A mesh whose vertices lie on the
 * given surface cuts every bulge from one side; moved ones let it err to both. */
#include "game/outcome.h"

/* A change must lower the cost to this share. */
static const float WORTHWHILE = 0.9f;
/* An edge is flipped only if its triangles have this share of the largest error around its vertex,
 * and it has this share of theirs. */
static const float FLIP_FROM = 0.5f;
/* A vertex shifts by about this share of its way to the worst point. */
static const float SHIFT = 0.3f;

/* Makes the outcome in which a centre takes the place of a fan's vertex. */
static bool take_fan(const Simplifier *mesh, const Fan *fan, int32_t centre, Outcome *outcome) {
    begin_outcome(mesh, centre, outcome);
    for (int32_t i = 0; i < fan->count; i++) {
        int32_t corner = fan->corners[i];
        replace_triangle(outcome, corner / 3);
        if (!add_face(mesh, outcome, corner,
                      centre == fan->vertex ? mesh->corner_wedges[corner]
                                            : mesh->first_wedges[centre]))
            return false;
    }
    close_outcome(mesh, outcome);
    return true;
}

/* Makes a change if it lowers the cost, and leaves no error above the limit. */
static bool improve(Simplifier *mesh, Outcome *outcome, float limit) {
    if (measure_outcome(mesh, outcome, limit, NULL) > limit ||
        !(relative_cost(mesh, outcome) < WORTHWHILE))
        return false;
    apply_outcome(mesh, outcome);
    return true;
}

/* Whether a vertex has room for an edge to another, and has none yet. */
static bool may_join(const Simplifier *mesh, int32_t one, int32_t other) {
    Fan fan;
    return gather_fan(mesh, one, &fan) && fan.count < MOST_VALENCE &&
           place_of(fan.nexts, fan.count, other) < 0 && place_of(fan.lasts, fan.count, other) < 0;
}

/* Flips the edge between two opposite corners, so that it joins them. */
static bool flip_edge(Simplifier *mesh, int32_t near, int32_t far, float limit) {
    int32_t centre = mesh->corner_vertices[near];
    if (is_seam(mesh, near, far) || mesh->vertices[centre].kind == LOCKED)
        return false;
    Outcome outcome;
    begin_outcome(mesh, centre, &outcome);
    replace_triangle(&outcome, near / 3);
    replace_triangle(&outcome, far / 3);
    if (!add_face(mesh, &outcome, corner_after(far), mesh->corner_wedges[near]) ||
        !add_face(mesh, &outcome, corner_before(far), mesh->corner_wedges[near]) ||
        !may_join(mesh, centre, mesh->corner_vertices[far]) ||
        !may_join(mesh, mesh->corner_vertices[far], centre))
        return false;
    outcome.faces[0].corner = near;
    close_outcome(mesh, &outcome);
    return improve(mesh, &outcome, limit);
}

/* Flips the first edge where that pays. */
static bool flip_any(Simplifier *mesh, const Fan *fan, float worst) {
    for (int32_t i = 0; i < fan->count; i++) {
        int32_t other = place_of(fan->lasts, fan->count, fan->nexts[i]);
        if (other < 0)
            continue;
        int32_t near = corner_before(fan->corners[i]), far = corner_after(fan->corners[other]);
        const Errors *own = &mesh->errors[near / 3];
        float error = maxf(own->all, mesh->errors[far / 3].all);
        if (error >= FLIP_FROM * worst && own->sides[fan->corners[i] % 3] >= FLIP_FROM * error &&
            flip_edge(mesh, near, far, error))
            return true;
    }
    return false;
}

bool polish_vertex(Simplifier *mesh, int32_t vertex) {
    Fan fan;
    Vertex *own = &mesh->vertices[vertex];
    if (own->kind == LOCKED || !gather_fan(mesh, vertex, &fan))
        return true;
    if (!may_change(mesh, &fan))
        return false;
    float worst = error_around(mesh, vertex);
    if (flip_any(mesh, &fan, worst)) {
        gather_fan(mesh, vertex, &fan);
        worst = error_around(mesh, vertex);
    } else {
        own->known |= IS_POLISHED;
    }
    /* A border stays where it is, for the sake of whatever meets it. */
    if (own->kind != INNER)
        return true;
    Outcome outcome;
    Pulls pulls;
    take_fan(mesh, &fan, vertex, &outcome);
    if (measure_outcome(mesh, &outcome, FIT_REACH * worst, &pulls) > FIT_REACH * worst ||
        !fit_centre(mesh, &outcome, &pulls))
        return true;
    /* The pulls hold only for short moves. */
    if (!improve(mesh, &outcome, worst)) {
        place_centre(mesh, &outcome, lerp3(own->position, outcome.position, 0.4f));
        improve(mesh, &outcome, worst);
    }
    return true;
}

bool shift_vertex(Simplifier *mesh, int32_t vertex) {
    Fan fan;
    Vertex *own = &mesh->vertices[vertex];
    if (own->kind != INNER || !gather_fan(mesh, vertex, &fan) || sole_wedge(mesh, &fan) < 0)
        return true;
    if (!may_change(mesh, &fan))
        return false;
    own->known |= IS_SHIFTED;
    float worst = error_around(mesh, vertex);
    Outcome outcome;
    Pulls pulls;
    take_fan(mesh, &fan, vertex, &outcome);
    if (measure_outcome(mesh, &outcome, FIT_REACH * worst, &pulls) > FIT_REACH * worst)
        return true;
    Vec3 goals[] = {lerp3(own->position, pulls.worst_point, SHIFT), own->position,
                    pulls.worst_point, lerp3(own->position, pulls.worst_point, -SHIFT)};
    int32_t centres[5] = {vertex};
    for (int k = 0; k < 4; k++)
        centres[k + 1] = spare_vertex(mesh, &outcome, goals[k], OFF_SEAM);
    for (int k = 0; k < 5; k++) {
        if (centres[k] < 0 || place_of(centres, k, centres[k]) >= 0 ||
            !take_fan(mesh, &fan, centres[k], &outcome))
            continue;
        place_centre(mesh, &outcome, given_position(mesh, centres[k]));
        if (measure_outcome(mesh, &outcome, 1.5f * FIT_REACH * worst, &pulls) >
            1.5f * FIT_REACH * worst)
            continue;
        fit_centre(mesh, &outcome, &pulls);
        if (improve(mesh, &outcome, worst)) {
            memmove(mesh->freed + 2 * vertex, mesh->freed + 2 * centres[k], 2 * sizeof(int32_t));
            break;
        }
    }
    return true;
}
