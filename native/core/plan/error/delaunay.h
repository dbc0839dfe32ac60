/* A Delaunay triangulation of a patch's domain, which grows by one vertex at a time. */
#pragma once

#include "pattern/pattern.h"

/* Whole coordinates make orientation tests exact, and still fit a float. */
enum { DOMAIN_SIZE = 1 << 24 };

/* A point of the surface. `x` and `y` are its (u, v) times DOMAIN_SIZE. */
typedef struct {
    int32_t x, y;
    Vec3 position;
} Sample;

typedef LIST(Sample) SampleList;

/* Twice the signed area of a triangle. */
static inline int64_t orientation(const Sample *a, const Sample *b, const Sample *c) {
    return (int64_t)(b->x - a->x) * (c->y - a->y) - (int64_t)(b->y - a->y) * (c->x - a->x);
}

typedef struct {
    int32_t vertices[3];
    int32_t twins[3]; /* half-edges, 3 * triangle + side; -1 on the boundary */
    int32_t stamp;    /* its editor's, when it last changed */
    float error;      /* the caller's bound on it */
} Triangle;

/* The triangulation. It starts zeroed. Each inner vertex has two triangles' slots to go with its
 * own. Slots that an editor has left unused are gaps. Their vertices have an `x` of UNUSED, and
 * their triangles that as their first vertex and an error of 0. */
typedef struct {
    SampleList vertices; /* the boundary first, in order */
    LIST(Triangle) triangles;
    int32_t boundary_count;
    double metric[2];   /* where a step along y goes in a plane in which circles are round */
    LIST(int32_t) hull; /* the half-edge that leaves each vertex of the boundary */
} Delaunay;

enum { UNUSED = -1 };

/* The first of the two triangles' slots that go with an inner vertex. */
static inline int32_t slots_of(const Delaunay *mesh, int32_t vertex) {
    return 2 * vertex - mesh->boundary_count - 2;
}

/* A rectangle of the domain, from its low corner up to but without its high one. */
typedef struct {
    int32_t left, bottom, right, top;
} Tile;

static const Tile WHOLE_DOMAIN = {INT32_MIN, INT32_MIN, INT32_MAX, INT32_MAX};

static inline bool is_in_tile(const Tile *tile, const Sample *sample) {
    return (sample->x >= tile->left) & (sample->x < tile->right) & (sample->y >= tile->bottom) &
           (sample->y < tile->top);
}

/* A vertex around a new one, with the way to it. */
typedef struct {
    int32_t vertex;
    double x, y, square; /* the square of its length is in the metric */
} Spoke;

/* A side of the hole around a new vertex. It begins where the one before it ends. */
typedef struct {
    Spoke end;
    int32_t twin;
} Rim;

/* Changes the triangles whose vertices all lie in a tile. Editors of tiles that do not overlap may
 * work at the same time. Give it the first three fields, and zero the rest. */
typedef struct {
    Delaunay *mesh;
    Tile tile;
    int32_t stamp;         /* no triangle may have it yet */
    int32_t next, end;     /* the slots for vertices that it has left */
    LIST(int32_t) changed; /* the triangles that have the present stamp */
    LIST(int32_t) hole;
    LIST(Rim) rims, unchecked;
} Editor;

/* Takes the mesh's `vertices` as its boundary. The tangents give the patch's shape. */
mt_status delaunay_open(Delaunay *mesh, Vec3 along_u, Vec3 along_v);
/* Triangulates the boundary of an open mesh, in place of all else. `corners` are indices into it.
 */
mt_status delaunay_begin(Editor *editor, const int32_t *corners, int sides);
/* Gives an open mesh the triangles of an earlier one, whose inner vertices the caller has appended.
 * `numbers` has the vertex for each of the pattern's points. The boundary may have more than those,
 * and only the triangles that they make count as changed. */
mt_status delaunay_resume(Editor *editor, const Pattern *pattern, const int32_t *numbers);
mt_status mark_changed(Editor *editor, int32_t triangle);
/* Gives an editor new slots for so many vertices. No other editor may be at work. */
mt_status allot_slots(Editor *editor, size_t count);
/* Takes back the slots that an editor has not used. No other editor may be at work. */
void release_slots(Editor *editor);
/* Whether an editor may change a triangle. */
bool may_edit(const Editor *editor, int32_t triangle);
/* Makes a sample a vertex, unless that would change a triangle beyond the tile, and says whether it
 * did. The sample must lie in that triangle of the tile, or on one of its inner sides. */
mt_status delaunay_insert(Editor *editor, int32_t triangle, Sample sample, bool *is_inserted);
/* Whether a triangle is all but a line, with an inner side that spans it and a corner midway. */
bool is_cap(const Delaunay *mesh, int32_t triangle);

enum { NO_ROOM = -1, BEYOND_TILE = -2 };

/* Finds a point well beyond a triangle's longest side, as a vertex that would replace that side.
 * Returns the triangle that it lies in, NO_ROOM or BEYOND_TILE. */
int32_t find_off_centre(const Editor *editor, int32_t triangle, Sample *sample);
void editor_free(Editor *editor);
void delaunay_free(Delaunay *mesh);
