/* Approximates a sampled surface over a convex domain by inserting the worst sample into a Delaunay
 * triangulation, again and again (Garland and Heckbert, Fast Polygonal Approximation of Terrains
 * and Height Fields, 1995). */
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

/* One triangle of the approximation, with its samples and the worst of them. */
typedef struct {
    int32_t vertices[3];
    int32_t twins[3]; /* half-edges, 3 * triangle + side; -1 on the boundary */
    Sample *samples;  /* the samples that lie in it */
    int32_t sample_count, worst;
    float squared_error;
    int32_t stamp; /* the insertion that last changed it */
} Triangle;

/* An entry in the heap of errors. It is stale if its triangle's stamp has changed. */
typedef struct {
    float squared_error;
    int32_t triangle, stamp;
} Ranking;

/* Samples that follow one another, and go to the same triangle. */
typedef struct {
    int32_t triangle, count;
} Run;

/* A triangle's corners, and its rise for each unit of area that a sample has towards b and c. */
typedef struct {
    int32_t triangle;
    Sample a, b, c;
    int64_t area;
    Vec3 towards_b, towards_c;
} Plane;

/* The triangulation, and the lists that an insertion works with. It starts zeroed. */
typedef struct {
    SampleList vertices; /* the boundary first, in order */
    LIST(Triangle) triangles;
    int32_t boundary_count, stamp;
    double metric[3]; /* upper triangle of the map into a plane where circles are round */
    LIST(int32_t) hull, changed, unchecked;
    LIST(Run) runs;
    LIST(Plane) planes;
    LIST(Ranking) heap;
    SampleList unassigned; /* the samples of the changed triangles */
} Greedy;

/* Triangulates the boundary, which the caller has put in `vertices`. `corners` are indices into it,
 * and the tangents give the patch's shape. */
mt_status greedy_begin(Greedy *mesh, const int32_t *corners, int sides, Vec3 along_u, Vec3 along_v);
/* Hands each sample to its triangle. Call it once. It is quick if each lies near the one before. */
mt_status greedy_take_samples(Greedy *mesh, const SampleList *samples);
/* The triangle with the largest error, or -1. */
int32_t greedy_worst(Greedy *mesh);
/* Makes a sample a vertex. It must lie in that triangle, or on one of its inner sides. */
mt_status greedy_insert(Greedy *mesh, int32_t triangle, Sample sample);
void greedy_free(Greedy *mesh);
