/* A mesh that loses one vertex at a time, and remembers how far it has strayed.
 *
 * A wedge is the corners at one vertex that have the same values. It goes by one of those corners
 * in the given mesh. A witness is a point of that mesh, which belongs to the nearest triangle of
 * this one. So errors are always measured from the given mesh, and cannot add up. */
#pragma once

#include "base/parallel.h"
#include "base/vec.h"

enum { MOST_FAN = 32 };

/* Polishing brings a squared error down to about this share. What it cannot lower must be that
 * small already. */
static const float POLISHED = 0.8f;

typedef struct {
    Vec3 position;
    int32_t wedge; /* -1 for a point on an edge, of which only the position counts */
    int32_t next;  /* of the same triangle; -1 ends them */
    float island;  /* the squared size of its island, which bounds the harm of wrong values */
    float error;   /* squared */
} Witness;

typedef struct {
    const mt_simplify_desc *desc;
    int32_t triangle_count;     /* of those that are left */
    int32_t *vertices, *wedges; /* per corner; a triangle that is gone has -1 as its first vertex */
    int32_t *first_corner, *next_corner; /* each vertex's corners; -1 ends them */
    int32_t *ahead, *behind; /* per vertex: its neighbours on the given mesh's border, or -1 */
    Witness *witnesses;
    int32_t *first_witness; /* per triangle */
    Vec3 *positions;
    mt_tracer *tracer; /* of the given mesh */
} Simplifier;

/* The triangles around a vertex. Triangle i runs from the vertex to `nexts[i]` and `lasts[i]`. */
typedef struct {
    int32_t vertex, count, corners[MOST_FAN], nexts[MOST_FAN], lasts[MOST_FAN];
    int32_t ahead, behind; /* its neighbours on the border, or -1 */
} Fan;

static inline int32_t corner_after(int32_t corner) {
    return corner % 3 == 2 ? corner - 2 : corner + 1;
}
static inline int32_t corner_before(int32_t corner) {
    return corner % 3 ? corner - 1 : corner + 2;
}
static inline Vec3 position_of(const Simplifier *mesh, int32_t vertex) {
    return mesh->positions[vertex];
}
static inline const float *values_of(const Simplifier *mesh, int32_t wedge) {
    return mesh->desc->corner_values + (size_t)wedge * (size_t)mesh->desc->corner_width;
}

static inline void link_corner(Simplifier *mesh, int32_t corner, int32_t vertex) {
    mesh->vertices[corner] = vertex;
    mesh->next_corner[corner] = mesh->first_corner[vertex];
    mesh->first_corner[vertex] = corner;
}
static inline void unlink_corner(Simplifier *mesh, int32_t corner) {
    int32_t *link = &mesh->first_corner[mesh->vertices[corner]];
    while (*link != corner)
        link = &mesh->next_corner[*link];
    *link = mesh->next_corner[corner];
}

/* collapse.c: gathers a fan. Returns false if it is empty, too large or not manifold. */
bool gather_fan(const Simplifier *mesh, int32_t vertex, Fan *fan);
/* Collapses a fan's vertex onto a neighbour and returns -1, if that leaves no squared error above
 * the tolerance. Otherwise returns the tolerance at which to try again, which may be infinite.
 * With `refits` the neighbour may move to fit. */
float remove_vertex(Simplifier *mesh, const Fan *fan, float tolerance, bool refits);

/* polish.c: moves a vertex and flips its edges where that lowers the errors around it, if those are
 * not well within a squared tolerance. Returns whether anything changed. */
bool polish(Simplifier *mesh, const Fan *fan, float tolerance);
