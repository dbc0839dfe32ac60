/* Lowers a level's largest errors without changing its count. A mesh whose vertices lie on the
 * given surface cuts every bulge from one side; moved ones let it err to both. */
#include "game/outcome.h"

/* A change must lower the cost to this share. */
static const float WORTHWHILE = 0.9f;
/* Squared errors under this share of the tolerance are left alone. */
static const float HARMLESS = 0.5f;

/* The present cost of the replaced triangles, in units of the tolerance. Writes the largest squared
 * error in those units too. */
static float cost_before(const Simplifier *mesh, const Outcome *outcome, float tolerance,
                         float *worst) {
    float cost = *worst = 0;
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        for (int32_t at = mesh->first_witness[outcome->replaced[i]]; at >= 0;
             at = mesh->witnesses[at].next) {
            cost += cost_of(mesh->witnesses[at].error / tolerance);
            *worst = maxf(*worst, mesh->witnesses[at].error / tolerance);
        }
    }
    return cost;
}

/* Whether an outcome costs clearly less than `before`, and lies on the given surface. */
static bool is_better(const Simplifier *mesh, const Outcome *outcome, float tolerance,
                      float before) {
    float cost = 0;
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        int32_t home = outcome->homes[i];
        for (int32_t at = mesh->first_witness[outcome->replaced[i]]; at >= 0;
             at = mesh->witnesses[at].next) {
            float error = settle(mesh, outcome, &mesh->witnesses[at], tolerance / 16, &home);
            if (!((cost += cost_of(error / tolerance)) < WORTHWHILE * before))
                return false;
        }
    }
    return hovering(mesh, outcome, POLISHED * tolerance) <= POLISHED * tolerance;
}

static void read_fan(const Simplifier *mesh, const Fan *fan, Outcome *outcome) {
    outcome->count = outcome->moved = outcome->replaced_count = fan->count;
    outcome->homeless = 0;
    for (int32_t i = 0; i < fan->count; i++) {
        outcome->replaced[i] = fan->corners[i] / 3;
        outcome->homes[i] = i;
        read_triangle(mesh, fan->corners[i], &outcome->triangles[i]);
        shape_triangle(mesh, &outcome->triangles[i]);
    }
}

static bool move_vertex(Simplifier *mesh, const Fan *fan, const Outcome *now, float tolerance,
                        float cost) {
    Vec3 move = best_move(mesh, now, tolerance);
    Vec3 start = mesh->positions[fan->vertex];
    for (float share = 1; share > 0.3f && dot(move, move) > 1e-4f * tolerance; share /= 2) {
        mesh->positions[fan->vertex] = add_scaled(start, move, share);
        Outcome moved;
        read_fan(mesh, fan, &moved);
        bool is_fit = true;
        for (int32_t i = 0; i < fan->count; i++)
            is_fit = is_fit && stays_fit(mesh, &now->triangles[i], &moved.triangles[i]);
        if (is_fit && is_better(mesh, &moved, tolerance, cost)) {
            reassign_witnesses(mesh, &moved);
            return true;
        }
    }
    mesh->positions[fan->vertex] = start;
    return false;
}

static bool are_neighbours(const Simplifier *mesh, int32_t one, int32_t other) {
    Fan fan;
    if (!gather_fan(mesh, one, &fan))
        return true;
    for (int32_t i = 0; i < fan.count; i++)
        if (fan.nexts[i] == other || fan.lasts[i] == other)
            return true;
    return false;
}

/* Flips the edge between two of a fan's triangles, a b c and a d b, to run from c to d. */
static bool flip_edge(Simplifier *mesh, const Fan *fan, const Outcome *now, int32_t i, int32_t j,
                      float tolerance) {
    const Face *left = &now->triangles[i], *right = &now->triangles[j];
    Outcome flipped;
    flipped.count = flipped.moved = flipped.replaced_count = 2;
    for (int32_t k = 0; k < 2; k++) {
        flipped.replaced[k] = (k ? right : left)->number;
        flipped.homes[k] = k;
    }
    float worst;
    float cost = cost_before(mesh, &flipped, tolerance, &worst);
    if (worst < HARMLESS || left->wedges[0] != right->wedges[0] ||
        left->wedges[1] != right->wedges[2])
        return false;
    int32_t a = fan->corners[i], b = corner_after(a), c = corner_before(a);
    int32_t d = corner_after(fan->corners[j]);
    int32_t corners[2][3] = {{d, c, a}, {c, d, b}};
    for (int side = 0; side < 2; side++) {
        Face *triangle = &flipped.triangles[side];
        triangle->number = flipped.replaced[side];
        for (int k = 0; k < 3; k++) {
            triangle->vertices[k] = mesh->vertices[corners[side][k]];
            triangle->wedges[k] = mesh->wedges[corners[side][k]];
        }
        shape_triangle(mesh, triangle);
        if (!stays_fit(mesh, left, triangle) || !stays_fit(mesh, right, triangle))
            return false;
    }
    if (are_neighbours(mesh, mesh->vertices[c], mesh->vertices[d]) ||
        !is_better(mesh, &flipped, tolerance, cost))
        return false;
    for (int k = 0; k < 6; k++) {
        const Face *triangle = &flipped.triangles[k / 3];
        int32_t corner = 3 * triangle->number + k % 3;
        unlink_corner(mesh, corner);
        link_corner(mesh, corner, triangle->vertices[k % 3]);
        mesh->wedges[corner] = triangle->wedges[k % 3];
    }
    reassign_witnesses(mesh, &flipped);
    return true;
}

bool polish(Simplifier *mesh, const Fan *fan, float tolerance) {
    Outcome now;
    read_fan(mesh, fan, &now);
    float worst;
    float cost = cost_before(mesh, &now, tolerance, &worst);
    if (worst < HARMLESS)
        return false;
    /* A border stays where it is, for the sake of whatever meets it. */
    bool has_moved = fan->ahead < 0 && move_vertex(mesh, fan, &now, tolerance, cost);
    if (has_moved)
        read_fan(mesh, fan, &now);
    for (int32_t i = 0; i < fan->count; i++)
        for (int32_t j = 0; j < fan->count && fan->nexts[i] > fan->vertex; j++)
            if (j != i && fan->lasts[j] == fan->nexts[i] &&
                flip_edge(mesh, fan, &now, i, j, tolerance))
                return true;
    return has_moved;
}
