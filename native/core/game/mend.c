/* Works on the triangles with the largest errors. Collapses cannot know what polishing will mend,
 * so they go too far, and the rest of the count is spent on what it has not. */
#include "game/outcome.h"

/* A triangle needs no split if other changes lower its error to this share. */
static const float MENDED = 0.9f;
/* How often a vertex may be removed to loosen its triangles. */
enum { MOST_REMOVALS = 3 };

/* Whether no other thread can touch what a split of a triangle would. A spare vertex on a seam or a
 * border can be found from several places, so those wait for the last pass. */
static bool may_split(const Simplifier *mesh, const int32_t vertices[3]) {
    if (mesh->block_shift == ONE_BLOCK)
        return true;
    if (!share_block(mesh, vertices[0], vertices[1]) ||
        !share_block(mesh, vertices[0], vertices[2]))
        return false;
    for (int k = 0; k < 3; k++) {
        Fan fan;
        if (mesh->vertices[vertices[k]].kind != INNER || !gather_fan(mesh, vertices[k], &fan) ||
            !may_change(mesh, &fan) || sole_wedge(mesh, &fan) < 0)
            return false;
    }
    return true;
}

/* Visits a triangle's vertices that are not `known`, until its error is below the goal. */
static bool visit_each(Simplifier *mesh, int32_t triangle, Visit visit, int known, float goal) {
    for (int32_t at = 3 * triangle; at < 3 * triangle + 3; at++) {
        if (!(mesh->vertices[mesh->corner_vertices[at]].known & known))
            visit(mesh, mesh->corner_vertices[at]);
        if (mesh->errors[triangle].all < goal)
            return true;
    }
    return false;
}

/* Removes one vertex of a triangle that nothing else helps, so that splits can start afresh. */
static void loosen(Simplifier *mesh, const int32_t vertices[3], float error) {
    int32_t best = vertices[0];
    for (int k = 1; k < 3; k++)
        if (mesh->vertices[vertices[k]].removals < mesh->vertices[best].removals)
            best = vertices[k];
    if (mesh->vertices[best].removals == MOST_REMOVALS)
        return;
    mesh->vertices[best].removals++;
    mesh->vertices[best].known = 0;
    force_removal(mesh, best, daring_limit(mesh, error));
}

bool mend_beside(Simplifier *mesh, int32_t vertex) {
    int32_t triangle = mesh->vertices[vertex].first_corner / 3;
    EACH_CORNER(at, vertex)
    triangle = mesh->errors[at / 3].all > mesh->errors[triangle].all ? at / 3 : triangle;
    const int32_t *vertices = mesh->corner_vertices + 3 * triangle;
    float error = mesh->errors[triangle].all;
    if (error < mesh->mended_from)
        return true;
    if (!may_split(mesh, vertices))
        return false;
    for (int k = 0; k < 3; k++)
        mesh->vertices[vertices[k]].known |= IS_MENDED;
    if (visit_each(mesh, triangle, polish_vertex, IS_POLISHED, MENDED * error) ||
        visit_each(mesh, triangle, shift_vertex, IS_SHIFTED, MENDED * error))
        return true;
    /* A flip may have given the triangle another vertex. */
    if (!may_split(mesh, vertices))
        return false;
    int32_t centre = split_at_spare(mesh, triangle);
    Fan fan;
    if (centre >= 0 && gather_fan(mesh, centre, &fan)) {
        for (int32_t i = 0; i < fan.count; i++)
            if (error_around(mesh, fan.nexts[i]) > error)
                polish_vertex(mesh, fan.nexts[i]);
        return true;
    }
    if (mesh->block_shift == ONE_BLOCK && mesh->is_daring)
        loosen(mesh, vertices, error);
    return mesh->block_shift == ONE_BLOCK;
}
