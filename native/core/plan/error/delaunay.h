/* A Delaunay triangulation of a patch's domain, which grows by one vertex at a time. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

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
    int32_t stamp;    /* the mesh's, when it last changed */
    float error;      /* the caller's bound on it */
} Triangle;

/* The triangulation, and the lists that an insertion works with. It starts zeroed. */
typedef struct {
    SampleList vertices; /* the boundary first, in order */
    LIST(Triangle) triangles;
    int32_t boundary_count, stamp;
    double metric[3];      /* upper triangle of the map into a plane where circles are round */
    LIST(int32_t) changed; /* the triangles that have the present stamp */
    LIST(int32_t) hull, unchecked;
} Delaunay;

/* Triangulates the boundary, which the caller has put in `vertices`. `corners` are indices into it,
 * and the tangents give the patch's shape. */
mt_status delaunay_begin(Delaunay *mesh, const int32_t *corners, int sides, Vec3 along_u,
                         Vec3 along_v);
/* Makes a sample a vertex. It must lie in that triangle, or on one of its inner sides. */
mt_status delaunay_insert(Delaunay *mesh, int32_t triangle, Sample sample);
/* Whether a triangle is all but a line, with an inner side that spans it and a corner midway. */
bool is_cap(const Delaunay *mesh, int32_t triangle);
/* Finds a point well beyond a triangle's longest side, as a vertex that would replace that side.
 * Returns the triangle that it lies in, or -1 if there is no room. */
int32_t find_off_centre(const Delaunay *mesh, int32_t triangle, Sample *sample);
void delaunay_free(Delaunay *mesh);
