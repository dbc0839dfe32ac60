/* Splits, which put a given vertex back. It fans out over a triangle, and over some of the three
 * beside that. */
#include "game/outcome.h"

/* As shares of the present cost: no other split is tried after one that leaves the first, and all
 * are while none leaves less than the second. A daring split may leave the third. */
static const float GOOD_ENOUGH = 0.1f, POOR = 0.6f, DARING_COST = 30;

/* A triangle that is to be split, and the best split that is known. */
typedef struct {
    int32_t triangle;
    int32_t fars[3]; /* the corner beyond the side opposite each of its own, or -1 */
    Outcome best;
    float cost;
} Split;

static int32_t corner_across(const Simplifier *mesh, int32_t corner) {
    int32_t from = mesh->corner_vertices[corner_after(corner)];
    int32_t to = mesh->corner_vertices[corner_before(corner)];
    EACH_CORNER(at, to)
    if (mesh->corner_vertices[corner_after(at)] == from)
        return corner_before(at);
    return -1;
}

static const float *given_values(const Simplifier *mesh, int32_t wedge) {
    return mesh->desc.corner_values +
           (size_t)mesh->wedges[wedge].corner * (size_t)mesh->desc.corner_width;
}

/* The wedge of a vertex that is most like the middle of a triangle. */
static int32_t likest_wedge(const Simplifier *mesh, int32_t vertex, int32_t triangle) {
    int32_t best = mesh->first_wedges[vertex];
    float least = INFINITY;
    for (int32_t wedge = best; wedge < mesh->first_wedges[vertex + 1]; wedge++) {
        float sum = 0;
        for (int32_t i = 0; i < mesh->desc.corner_width; i++) {
            float gap = 3 * given_values(mesh, wedge)[i];
            for (int k = 0; k < 3; k++)
                gap -= given_values(mesh, mesh->corner_wedges[3 * triangle + k])[i];
            sum += gap * gap;
        }
        best = sum < least ? wedge : best;
        least = minf(sum, least);
    }
    return best;
}

/* Makes the outcome in which a spare vertex fans out over the triangle, and over those beyond the
 * sides that have a bit in `opened`. */
static bool fan_out(const Simplifier *mesh, const Split *split, int32_t centre, int opened,
                    Outcome *outcome) {
    int32_t wedge = likest_wedge(mesh, centre, split->triangle);
    begin_outcome(mesh, centre, outcome);
    replace_triangle(outcome, split->triangle);
    for (int k = 0; k < 3; k++) {
        int32_t corner = 3 * split->triangle + k, far = split->fars[k];
        if (!(opened >> k & 1)) {
            if (!add_face(mesh, outcome, corner, wedge))
                return false;
        } else if (far >= 0) {
            int32_t other = likest_wedge(mesh, centre, far / 3);
            replace_triangle(outcome, far / 3);
            if (is_seam(mesh, corner, far) != (other != wedge) ||
                !add_face(mesh, outcome, corner_after(far), other) ||
                !add_face(mesh, outcome, corner_before(far), other))
                return false;
        } else if (mesh->vertices[centre].kind != ON_BORDER) {
            return false;
        }
    }
    /* The rim must not touch itself. */
    for (int32_t i = 0; i < outcome->count; i++)
        for (int32_t j = 0; j < i; j++)
            if (outcome->faces[i].next == outcome->faces[j].next)
                return false;
    return true;
}

/* Measures a split, and keeps it if it is the best so far. */
static void try_split(Simplifier *mesh, Split *split, int32_t centre, int opened, float border) {
    Outcome outcome;
    Pulls pulls;
    if (centre < 0 || split->cost < GOOD_ENOUGH || !fan_out(mesh, split, centre, opened, &outcome))
        return;
    outcome.border_error = border;
    close_outcome(mesh, &outcome);
    float worst = LEAST_ERROR;
    for (int32_t i = 0; i < outcome.replaced_count; i++)
        worst = maxf(worst, mesh->errors[outcome.replaced[i]].all);
    float limit = mesh->is_daring ? maxf(worst, daring_limit(mesh, worst)) : worst;
    float error = measure_outcome(mesh, &outcome, FIT_REACH * worst, &pulls);
    if (mesh->vertices[centre].kind == INNER && error <= FIT_REACH * worst &&
        fit_centre(mesh, &outcome, &pulls))
        error = measure_outcome(mesh, &outcome, limit, NULL);
    if (maxf(error, border) > limit)
        return;
    float cost = worst > LEAST_ERROR ? relative_cost(mesh, &outcome) : 0;
    if (cost < split->cost) {
        split->best = outcome;
        split->cost = cost;
    }
}

/* Tries the farthest vertex that the border has lost along a side. */
static void try_border(Simplifier *mesh, Split *split, int side) {
    int32_t from = mesh->corner_vertices[corner_after(3 * split->triangle + side)];
    int32_t to = mesh->corner_vertices[corner_before(3 * split->triangle + side)];
    int32_t first = mesh->ahead[from], centre = -1;
    Vec3 start = position_of(mesh, from), end = position_of(mesh, to);
    border_error(mesh, mesh->ahead, first, to, start, end, &centre);
    if (centre < 0 || mesh->vertices[centre].first_corner >= 0)
        return;
    Vec3 middle = given_position(mesh, centre);
    float error = maxf(border_error(mesh, mesh->ahead, first, centre, start, middle, NULL),
                       border_error(mesh, mesh->ahead, centre, to, middle, end, NULL));
    try_split(mesh, split, centre, 1 << side, error);
}

/* Tries a side at its worst point and at its middle. Returns the vertex at the first, or -1. */
static int32_t try_side(Simplifier *mesh, Split *split, int side) {
    int32_t corner = 3 * split->triangle + side, far = split->fars[side];
    Outcome now;
    Pulls pulls;
    begin_outcome(mesh, mesh->corner_vertices[corner_after(corner)], &now);
    for (int k = 0; k <= (far >= 0); k++) {
        int32_t own = k ? corner_before(far) : corner_after(corner);
        replace_triangle(&now, own / 3);
        add_face(mesh, &now, own, mesh->corner_wedges[own]);
    }
    close_outcome(mesh, &now);
    Vec3 middle = lerp3(now.position, position_of(mesh, now.faces[0].next), 0.5f);
    clear_pulls(&pulls, middle);
    measure_outcome(mesh, &now, FIT_REACH * mesh->errors[split->triangle].all, &pulls);
    int32_t worst = spare_vertex(mesh, &now, pulls.worst_point,
                                 mesh->block_shift == ONE_BLOCK ? ANYWHERE : OFF_SEAM);
    if (far < 0) {
        try_border(mesh, split, side);
        return worst;
    }
    try_split(mesh, split, worst, 1 << side, 0);
    int32_t central =
        spare_vertex(mesh, &now, middle, is_seam(mesh, corner, far) ? ON_SEAM : OFF_SEAM);
    if (central != worst)
        try_split(mesh, split, central, 1 << side, 0);
    return worst;
}

/* Where two faces would have one triangle, gives the second one of those that are free. */
static void deal_triangles(Simplifier *mesh, int32_t triangle, Outcome *outcome) {
    int32_t used[MOST_FAN], spare[3] = {triangle};
    for (int32_t i = 0; i < outcome->count; i++)
        used[i] = outcome->faces[i].corner / 3;
    memcpy(spare + 1, mesh->freed + 2 * outcome->centre, 2 * sizeof(int32_t));
    int32_t taken = place_of(used, outcome->count, triangle) >= 0;
    for (int32_t i = 0; i < outcome->count; i++) {
        if (place_of(used, i, used[i]) >= 0) {
            mesh->sources[spare[taken]] = mesh->sources[used[i]];
            outcome->faces[i].corner = 3 * spare[taken++];
        }
    }
}

int32_t split_at_spare(Simplifier *mesh, int32_t triangle) {
    Split split;
    split.triangle = triangle;
    float most = split.cost = mesh->is_daring ? DARING_COST : 1;
    for (int k = 0; k < 3; k++)
        split.fars[k] = corner_across(mesh, 3 * triangle + k);
    const float *sides = mesh->errors[triangle].sides;
    int first = sides[1] >= maxf(sides[2], sides[0]) ? 0 : sides[2] >= sides[0] ? 1 : 2;
    int32_t spares[3] = {-1, -1, -1};
    for (int k = 0; k < 3 && split.cost >= GOOD_ENOUGH; k++)
        spares[k] = try_side(mesh, &split, (first + k) % 3);
    for (int k = 0; k < 3 && split.cost > POOR; k++)
        for (int opened = 0; opened < 8 && place_of(spares, k, spares[k]) < 0; opened++)
            try_split(mesh, &split, spares[k], opened, 0);
    if (split.cost == most)
        return -1;
    deal_triangles(mesh, triangle, &split.best);
    measure_outcome(mesh, &split.best, INFINITY, NULL);
    apply_outcome(mesh, &split.best);
    return split.best.centre;
}
