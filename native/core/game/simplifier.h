/* A mesh that changes a few triangles at a time, and knows how far it has strayed from a given one.
 *
 * Its vertices are some of the given ones. A wedge is the corners at one given vertex that have the
 * same values. Each wedge is also a witness, which belongs to the triangle that lies over it. Two
 * meshes differ most at a vertex of either, or where their edges cross, so witnesses and cuts
 * (given.h) measure the whole error. It is always from the given mesh, and cannot add up.
 *
 * Errors are squared throughout. */
#pragma once

#include "base/parallel.h"
#include "game/given.h"

enum { MOST_FAN = 32 };
/* No change gives a vertex more triangles than this, since slivers are hard to mend. */
enum { MOST_VALENCE = 16 };
/* The block shift at which all vertices are in one block, so that one thread runs alone. */
enum { ONE_BLOCK = 30 };

/* Rounding noise in a mesh of about unit size. */
static const float LEAST_ERROR = 1e-14f;

typedef struct {
    Vec3 position;
    int32_t vertex, corner; /* in the given mesh */
    float island;           /* the squared size of its island, which bounds the harm of sliding */
    int32_t next;           /* witness of the same triangle; -1 ends them */
    int32_t home;           /* its face in the outcome that was measured last */
} Wedge;

/* A locked vertex is not manifold, or has too many triangles. It stays as it is. */
typedef enum { LOCKED, INNER, ON_BORDER } Kind;

/* What is known of a vertex until a triangle around it changes. */
enum { HAS_KEY = 1, IS_POLISHED = 2, IS_SHIFTED = 4, IS_MENDED = 8, HAS_ERROR = 16 };

typedef struct {
    Vec3 position;
    int32_t first_corner; /* -1 ends its corners, so one that is gone starts with that */
    int32_t rank;         /* in the present sweep, or -1 if it was gone before that */
    uint8_t kind, known;
    bool is_chosen;   /* and not yet visited by the sweep */
    uint8_t removals; /* that mending has tried for this level */
    float key;        /* the error that its removal is thought to leave */
    float error;      /* the largest around it */
    float bound;      /* what failed attempts have shown of that error */
} Vertex;

/* A triangle's largest error, and that of the side that leaves each corner. */
typedef struct {
    float all, sides[3];
} Errors;

typedef struct {
    mt_simplify_desc desc;
    GivenCorner *given;
    int32_t *ahead, *behind; /* per vertex: its neighbours on the given mesh's border, or -1 */
    int32_t *first_wedges;   /* per vertex, and one more */
    Wedge *wedges;
    float *values; /* per wedge: the measured ones of its corner, and then those of its vertex */
    int32_t width;

    int32_t triangle_count; /* of those that are left */
    Vertex *vertices;
    Foot *feet;     /* per vertex */
    int32_t *freed; /* 2 per vertex that is gone: the triangles that went with it */
    /* Per corner. A triangle that is gone has -1 as its first vertex. */
    int32_t *corner_vertices, *corner_wedges, *next_corners;
    /* Per triangle. */
    int32_t *first_witnesses, *sources;
    Errors *errors;
    int32_t *parents, *times; /* as mt_lod has them */

    float tolerance;   /* the error that a collapse may leave */
    float threshold;   /* the highest key at which one is tried */
    bool refits;       /* a collapse moves the vertex that stays */
    float mended_from; /* the least error that is mended */
    bool is_daring;    /* mending may raise an error, since there is room to mend that too */
    int block_shift;   /* vertices whose ranks agree but for so many bits are in one block */
} Simplifier;

/* The triangles around a vertex. Triangle i runs from the vertex to `nexts[i]` and `lasts[i]`. */
typedef struct {
    int32_t vertex, count, corners[MOST_FAN], nexts[MOST_FAN], lasts[MOST_FAN];
} Fan;

static inline Vec3 position_of(const Simplifier *mesh, int32_t vertex) {
    return mesh->vertices[vertex].position;
}
static inline Vec3 given_position(const Simplifier *mesh, int32_t vertex) {
    return load3(mesh->desc.positions, (size_t)vertex);
}
static inline const float *values_of(const Simplifier *mesh, int32_t wedge) {
    return mesh->values + (size_t)wedge * (size_t)mesh->width;
}
static inline int32_t wedge_count(const Simplifier *mesh, int32_t vertex) {
    return mesh->first_wedges[vertex + 1] - mesh->first_wedges[vertex];
}

#define EACH_CORNER(at, vertex)                                                                    \
    for (int32_t at = mesh->vertices[vertex].first_corner; at >= 0; at = mesh->next_corners[at])
#define EACH_WITNESS(at, triangle)                                                                 \
    for (int32_t at = mesh->first_witnesses[triangle]; at >= 0; at = mesh->wedges[at].next)

static inline void link_corner(Simplifier *mesh, int32_t corner, int32_t vertex) {
    mesh->corner_vertices[corner] = vertex;
    mesh->next_corners[corner] = mesh->vertices[vertex].first_corner;
    mesh->vertices[vertex].first_corner = corner;
}

/* Returns false if the fan is empty or too large. */
static inline bool gather_fan(const Simplifier *mesh, int32_t vertex, Fan *fan) {
    int32_t count = 0;
    EACH_CORNER(at, vertex) {
        if (count == MOST_FAN)
            return false;
        fan->corners[count] = at;
        fan->nexts[count] = mesh->corner_vertices[corner_after(at)];
        fan->lasts[count++] = mesh->corner_vertices[corner_before(at)];
    }
    fan->vertex = vertex;
    fan->count = count;
    return count;
}

/* The place of an item, or -1. */
static inline int32_t place_of(const int32_t *items, int32_t count, int32_t wanted) {
    int32_t place = -1;
    for (int32_t i = 0; i < count; i++)
        place = items[i] == wanted ? i : place;
    return place;
}

static inline bool share_block(const Simplifier *mesh, int32_t one, int32_t other) {
    return !((mesh->vertices[one].rank ^ mesh->vertices[other].rank) >> mesh->block_shift);
}

/* Whether a fan lies within one block, so that no other thread touches its triangles. */
static inline bool may_change(const Simplifier *mesh, const Fan *fan) {
    bool may = true;
    for (int32_t i = 0; i < fan->count; i++)
        may &= share_block(mesh, fan->vertex, fan->nexts[i]) &&
               share_block(mesh, fan->vertex, fan->lasts[i]);
    return may;
}

/* The largest error around a vertex. */
static inline float error_around(const Simplifier *mesh, int32_t vertex) {
    float error = 0;
    EACH_CORNER(at, vertex)
    error = maxf(error, mesh->errors[at / 3].all);
    return error;
}

/* set_up.c: makes the mesh the one of its description, whose counts have been checked. */
mt_status set_up_simplifier(Simplifier *mesh, Arena *memory, mt_job *job);

/* What a sweep does at a vertex. Returns false if that must wait for a larger block. */
typedef bool (*Visit)(Simplifier *mesh, int32_t vertex);

/* collapse.c: a guess at the error that removing a vertex would leave. */
float removal_key(const Simplifier *mesh, int32_t vertex);
/* Collapses an edge of the vertex if that keeps the tolerance, or else raises its bound. */
bool remove_vertex(Simplifier *mesh, int32_t vertex);
/* The same with a tolerance of its own, whatever the keys are. The thread must run alone. */
void force_removal(Simplifier *mesh, int32_t vertex, float tolerance);

/* polish.c: moves a vertex and flips its edges, where that lowers the errors around it. */
bool polish_vertex(Simplifier *mesh, int32_t vertex);
/* Starts a vertex anew, as itself or as a given one nearby, where that lowers those errors. */
bool shift_vertex(Simplifier *mesh, int32_t vertex);

/* split.c: puts a given vertex back in or beside a triangle, which adds up to two. Returns that
 * vertex, or -1 if no split is good enough. */
int32_t split_at_spare(Simplifier *mesh, int32_t triangle);

/* mend.c: does what it can for the worst triangle around a vertex, with one split at most. */
bool mend_beside(Simplifier *mesh, int32_t vertex);
