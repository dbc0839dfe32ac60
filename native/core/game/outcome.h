/* One change to the mesh, and the errors that it would leave. Every change replaces a few triangles
 * by faces that all start at one vertex, the centre. */
#pragma once

#include "game/simplifier.h"

typedef struct {
    int32_t corner;     /* the one that the centre will have */
    int32_t next, last; /* its other vertices */
    int32_t wedges[3];
    int32_t before; /* the face across its first side, or -1 */
    Errors errors;

    /* Of the triangle whose place it takes: the normal, and the least squared fullness. */
    Vec3 old_normal;
    float thinnest;

    Vec3 u, v, normal;
    Vec3 to_u, to_v; /* their products with an offset from the centre give its (u, v) */
} Face;

typedef struct {
    int32_t centre;
    Vec3 position;
    Foot foot;
    float border_error; /* of any new edge on the border */
    int32_t count, replaced_count;
    Face faces[MOST_FAN];
    int32_t replaced[MOST_FAN];
    int32_t homes[MOST_FAN]; /* for each that is replaced, the face to try first */
} Outcome;

/* A fit can bring an error down by about this factor, so one within it is measured to the end. */
static const float FIT_REACH = 4;

/* Starts an outcome around a vertex where it is, or where it was given if it is gone. */
void begin_outcome(const Simplifier *mesh, int32_t centre, Outcome *outcome);

/* Notes a triangle as replaced. Its witnesses are likely to go to the next face that is added. */
static inline void replace_triangle(Outcome *outcome, int32_t triangle) {
    outcome->homes[outcome->replaced_count] = outcome->count;
    outcome->replaced[outcome->replaced_count++] = triangle;
}

/* Adds a face from the centre, which has that wedge there, to the side opposite a corner. It takes
 * the place of that corner's triangle. Returns false if its UVs would turn over. */
bool add_face(const Simplifier *mesh, Outcome *outcome, int32_t corner, int32_t wedge);

/* Joins the faces to one another. Call it once, when all are there. */
void close_outcome(const Simplifier *mesh, Outcome *outcome);

/* Finds each face's errors and returns the largest, or infinity if a face is too thin or has turned
 * over. A result above `limit` is only a lower bound. `pulls` is optional. */
float measure_outcome(Simplifier *mesh, Outcome *outcome, float limit, Pulls *pulls);

static inline void place_centre(const Simplifier *mesh, Outcome *outcome, Vec3 position) {
    outcome->position = position;
    outcome->foot = find_foot(mesh->given, outcome->foot.triangle, position);
}

/* Moves the centre as the pulls ask, if that promises to help. Returns whether it has moved, so
 * that the outcome must be measured again. */
bool fit_centre(const Simplifier *mesh, Outcome *outcome, Pulls *pulls);

/* The cost of the faces, as a share of that of the replaced triangles. A cost is the sum of the
 * distances' eighth powers. Unlike the largest, that lets a vertex make room for a neighbour. */
float relative_cost(const Simplifier *mesh, const Outcome *outcome);

typedef enum { OFF_SEAM = 1, ON_SEAM = 2, ANYWHERE = 3 } Seams;

/* The vertex nearest to a point, among the inner ones that are gone and have their witnesses on the
 * replaced triangles, or -1. Only a thread that runs alone may ask for those on seams. */
int32_t spare_vertex(const Simplifier *mesh, const Outcome *outcome, Vec3 point, Seams seams);

/* The squared distance from a segment to the farthest given vertex on the border, from one vertex
 * along `links` up to another. `farthest` is optional, and takes that vertex if there is any. */
float border_error(const Simplifier *mesh, const int32_t *links, int32_t from, int32_t to,
                   Vec3 start, Vec3 end, int32_t *farthest);

/* The error that a daring change may leave in place of another. */
static inline float daring_limit(const Simplifier *mesh, float error) {
    return minf(2 * error, 1.2f * mesh->tolerance);
}

/* Makes the change. It must be the last one that was measured, and within the limit. */
void apply_outcome(Simplifier *mesh, const Outcome *outcome);

/* The one wedge that a fan has at its vertex, or -1 on a seam. */
static inline int32_t sole_wedge(const Simplifier *mesh, const Fan *fan) {
    int32_t wedge = mesh->corner_wedges[fan->corners[0]];
    for (int32_t i = 1; i < fan->count; i++)
        wedge = mesh->corner_wedges[fan->corners[i]] == wedge ? wedge : -1;
    return wedge;
}

/* Whether the values break along an edge, given the corners opposite it on its two sides. */
static inline bool is_seam(const Simplifier *mesh, int32_t one, int32_t other) {
    const int32_t *wedges = mesh->corner_wedges;
    return wedges[corner_after(one)] != wedges[corner_before(other)] ||
           wedges[corner_before(one)] != wedges[corner_after(other)];
}
