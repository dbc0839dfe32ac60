/* Half-edge collapses, and the error that each would leave. */
#include "game/outcome.h"

/* The most triangles around a vertex that takes in another. It bounds the work at a pole. */
enum { MOST_VALENCE = 256 };
/* An edge counts as an error of this share of its length, so that flat parts thin out evenly. */
static const float LENGTH_SHARE = 5e-5f;
/* A refit is tried for squared errors of up to this many tolerances. */
static const float REFIT_REACH = 3;

static int32_t count_of(const int32_t *items, int32_t count, int32_t wanted) {
    int32_t found = 0;
    for (int32_t i = 0; i < count; i++)
        found += items[i] == wanted;
    return found;
}

bool gather_fan(const Simplifier *mesh, int32_t vertex, Fan *fan) {
    fan->vertex = vertex;
    fan->count = 0;
    fan->ahead = fan->behind = -1;
    for (int32_t at = mesh->first_corner[vertex]; at >= 0; at = mesh->next_corner[at]) {
        if (fan->count == MOST_FAN)
            return false;
        fan->corners[fan->count] = at;
        fan->nexts[fan->count] = mesh->vertices[corner_after(at)];
        fan->lasts[fan->count++] = mesh->vertices[corner_before(at)];
    }
    int32_t gaps = 0;
    for (int32_t i = 0; i < fan->count; i++) {
        if (count_of(fan->nexts, i, fan->nexts[i]) || count_of(fan->lasts, i, fan->lasts[i]))
            return false;
        if (!count_of(fan->lasts, fan->count, fan->nexts[i])) {
            fan->ahead = fan->nexts[i];
            gaps++;
        }
        if (!count_of(fan->nexts, fan->count, fan->lasts[i]))
            fan->behind = fan->lasts[i];
    }
    return fan->count && gaps <= 1;
}

/* The wedge of `onto` that continues one of the fan's. Where a seam lies between, none does, and
 * the corner takes its own values along. */
static int32_t continued_wedge(const Simplifier *mesh, const Fan *fan, int32_t onto,
                               int32_t wedge) {
    int32_t found = -1;
    for (int32_t i = 0; i < fan->count; i++) {
        int32_t corner = fan->corners[i];
        if ((fan->nexts[i] != onto && fan->lasts[i] != onto) || mesh->wedges[corner] != wedge)
            continue;
        int32_t other =
            mesh->wedges[fan->nexts[i] == onto ? corner_after(corner) : corner_before(corner)];
        if (found >= 0 && found != other)
            return wedge;
        found = other;
    }
    return found >= 0 ? found : wedge;
}

/* Adds the triangles of `onto` that border the ones that go. Returns false if the two vertices
 * have any other neighbour in common, since the collapse would then pinch the mesh. */
static bool add_bordering(const Simplifier *mesh, const Fan *fan, int32_t onto, Outcome *outcome) {
    int32_t tips[2] = {-1, -1};
    for (int32_t i = 0; i < fan->count; i++) {
        tips[0] = fan->nexts[i] == onto ? fan->lasts[i] : tips[0];
        tips[1] = fan->lasts[i] == onto ? fan->nexts[i] : tips[1];
    }
    int32_t valence = 0;
    for (int32_t at = mesh->first_corner[onto]; at >= 0; at = mesh->next_corner[at]) {
        int32_t others[2] = {mesh->vertices[corner_after(at)], mesh->vertices[corner_before(at)]};
        if (others[0] == fan->vertex || others[1] == fan->vertex)
            continue;
        int shared = 0;
        for (int k = 0; k < 2; k++) {
            if (count_of(tips, 2, others[k]))
                shared++;
            else if (others[k] == fan->behind || count_of(fan->nexts, fan->count, others[k]))
                return false;
        }
        if (++valence > MOST_VALENCE || (shared == 2 && fan->count == 3))
            return false;
        if (shared && outcome->count < outcome->moved + 2) {
            read_triangle(mesh, at, &outcome->triangles[outcome->count]);
            shape_triangle(mesh, &outcome->triangles[outcome->count++]);
        }
    }
    return tips[0] != tips[1] && outcome->count;
}

static bool foresee(const Simplifier *mesh, const Fan *fan, int32_t onto, Outcome *outcome) {
    outcome->count = 0;
    outcome->replaced_count = outcome->homeless = fan->count;
    for (int32_t i = 0, from = -1, to = -1; i < fan->count; i++) {
        outcome->replaced[i] = fan->corners[i] / 3;
        outcome->homes[i] = 0;
        if (fan->nexts[i] == onto || fan->lasts[i] == onto)
            continue;
        Face *triangle = &outcome->triangles[outcome->homes[i] = outcome->count++];
        read_triangle(mesh, fan->corners[i], triangle);
        shape_triangle(mesh, triangle);
        Face before = *triangle;
        if (triangle->wedges[0] != from)
            to = continued_wedge(mesh, fan, onto, from = triangle->wedges[0]);
        triangle->vertices[0] = onto;
        triangle->wedges[0] = to;
        shape_triangle(mesh, triangle);
        if (!stays_fit(mesh, &before, triangle))
            return false;
    }
    outcome->moved = outcome->count;
    return add_bordering(mesh, fan, onto, outcome);
}

/* The squared distance of the border's lost vertices from the edge that replaces them. Witnesses
 * would not notice a bay that is closed over. */
static float border_error(const Simplifier *mesh, const Fan *fan) {
    Vec3 start = position_of(mesh, fan->behind);
    Vec3 edge = sub(position_of(mesh, fan->ahead), start);
    float error = 0;
    for (int side = 0; side < 2; side++) {
        const int32_t *links = side ? mesh->ahead : mesh->behind;
        int32_t vertex = fan->vertex;
        int32_t steps = mesh->desc->vertex_count;
        do {
            Vec3 offset = sub(position_of(mesh, vertex), start);
            float share = clampf(dot(offset, edge) / (dot(edge, edge) + 1e-30f), 0, 1);
            Vec3 miss = add_scaled(offset, edge, -share);
            error = maxf(error, dot(miss, miss));
            vertex = links[vertex];
        } while (vertex >= 0 && mesh->first_corner[vertex] < 0 && steps--);
    }
    return error;
}

/* The largest squared error of the witnesses, if that is above `error`. A result above `limit` is
 * only a lower bound. */
static float witness_error(const Simplifier *mesh, const Outcome *outcome, float error,
                           float limit) {
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        int32_t home = outcome->homes[i];
        for (int32_t at = mesh->first_witness[outcome->replaced[i]]; at >= 0 && error <= limit;
             at = mesh->witnesses[at].next)
            error = maxf(error, settle(mesh, outcome, &mesh->witnesses[at], error, &home));
    }
    return error;
}

/* The part of an outcome's squared error that no move can lower. */
static float least_error(const Simplifier *mesh, const Fan *fan, const Outcome *outcome) {
    float error = fan->ahead >= 0 ? border_error(mesh, fan) / POLISHED : 0;
    for (int32_t i = 0; i < outcome->moved; i++)
        error = maxf(error, LENGTH_SHARE * LENGTH_SHARE * longest_squared(&outcome->triangles[i]));
    return error;
}

/* Extends a collapse to all triangles of the vertex that stays, and moves that to fit. Returns the
 * squared error as witness_error does. The caller puts the vertex back if that is too large. */
static float refit(Simplifier *mesh, int32_t gone, int32_t onto, Outcome *outcome,
                   float tolerance) {
    Fan fan;
    if (!gather_fan(mesh, onto, &fan) || fan.ahead >= 0 ||
        outcome->replaced_count + fan.count > MOST_FAN)
        return INFINITY;
    outcome->count = outcome->moved;
    for (int32_t i = 0; i < fan.count; i++) {
        if (fan.nexts[i] == gone || fan.lasts[i] == gone)
            continue;
        outcome->homes[outcome->replaced_count] = outcome->count;
        outcome->replaced[outcome->replaced_count++] = fan.corners[i] / 3;
        read_triangle(mesh, fan.corners[i], &outcome->triangles[outcome->count]);
        shape_triangle(mesh, &outcome->triangles[outcome->count++]);
    }
    outcome->moved = outcome->count;
    mesh->positions[onto] = add(mesh->positions[onto], best_move(mesh, outcome, tolerance));
    for (int32_t i = 0; i < outcome->count; i++) {
        Face before = outcome->triangles[i];
        shape_triangle(mesh, &outcome->triangles[i]);
        if (!stays_fit(mesh, &before, &outcome->triangles[i]))
            return INFINITY;
    }
    return witness_error(mesh, outcome, tolerance, 2 * tolerance);
}

static void collapse(Simplifier *mesh, const Fan *fan, int32_t onto, const Outcome *outcome) {
    for (int32_t i = 0; i < fan->count; i++) {
        int32_t corner = fan->corners[i];
        if (fan->nexts[i] == onto || fan->lasts[i] == onto) {
            unlink_corner(mesh, corner_after(corner));
            unlink_corner(mesh, corner_before(corner));
            mesh->vertices[corner - corner % 3] = -1;
            mesh->triangle_count--;
        } else {
            link_corner(mesh, corner, onto);
            mesh->wedges[corner] = outcome->triangles[outcome->homes[i]].wedges[0];
        }
    }
    mesh->first_corner[fan->vertex] = -1;
    reassign_witnesses(mesh, outcome);
}

/* One way to remove a vertex, with its squared error before any refit. */
typedef struct {
    int32_t onto;
    float error;
} Candidate;

/* Finds the two best candidates. An error above `limit` is only a lower bound. */
static void rank_candidates(const Simplifier *mesh, const Fan *fan, float limit,
                            Candidate best[2]) {
    best[0] = best[1] = (Candidate){-1, INFINITY};
    Witness own = {.position = position_of(mesh, fan->vertex), .wedge = -1};
    bool on_border = fan->ahead >= 0;
    for (int32_t i = 0; i < (on_border ? 2 : fan->count); i++) {
        int32_t onto = !on_border ? fan->nexts[i] : i ? fan->ahead : fan->behind;
        Outcome outcome;
        if (!foresee(mesh, fan, onto, &outcome))
            continue;
        /* The vertex itself is mostly the farthest. */
        float error = settle(mesh, &outcome, &own, 0, &(int32_t){0});
        error = maxf(error, least_error(mesh, fan, &outcome));
        error = witness_error(mesh, &outcome, error, minf(limit, best[1].error));
        if (error < best[1].error) {
            bool is_best = error < best[0].error;
            best[1] = best[0];
            best[!is_best] = (Candidate){onto, error};
        }
    }
}

float remove_vertex(Simplifier *mesh, const Fan *fan, float tolerance, bool refits) {
    float reach = refits ? REFIT_REACH : 1;
    Candidate best[2];
    rank_candidates(mesh, fan, reach * tolerance, best);
    float needed = INFINITY;
    for (int k = 0; k < 2; k++) {
        int32_t onto = best[k].onto;
        float error = best[k].error;
        if (error > reach * tolerance)
            return minf(needed, error / reach);
        Outcome outcome;
        foresee(mesh, fan, onto, &outcome);
        Vec3 place = mesh->positions[onto];
        if (error > tolerance && least_error(mesh, fan, &outcome) <= tolerance)
            error = minf(error, refit(mesh, fan->vertex, onto, &outcome, tolerance));
        if (error <= tolerance) {
            float limit = POLISHED * tolerance;
            error = hovering(mesh, &outcome, limit);
            if (error == limit) {
                collapse(mesh, fan, onto, &outcome);
                return -1;
            }
            error /= POLISHED;
        }
        mesh->positions[onto] = place;
        needed = minf(needed, error);
    }
    return needed;
}
