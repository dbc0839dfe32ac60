/* Approximates a sampled surface over a convex domain by inserting the worst sample into a Delaunay
 * triangulation, again and again (Garland and Heckbert, Fast Polygonal Approximation of Terrains
 * and Height Fields, 1995). */
#pragma once

#include "base/support.h"
#include "base/vec.h"

/* Whole coordinates make orientation tests exact, and still fit a float. */
enum { DOMAIN_SIZE = 1 << 24 };

typedef struct {
    int32_t x, y;
    Vec3 position;
} Sample;

typedef LIST(Sample) SampleList;

typedef struct {
    int32_t vertices[3];
    int32_t twins[3]; /* half-edges, 3 * facet + side; -1 on the boundary */
    Sample *samples;  /* the samples that lie in it */
    int32_t sample_count, worst;
    float squared_error;
    int32_t stamp; /* the insertion that last changed it */
} Triangle;

typedef struct {
    float squared_error;
    int32_t triangle, stamp;
} Ranking;

/* Samples that follow one another, and go to the same facet. */
typedef struct {
    int32_t triangle, count;
} Run;

/* A facet's corners, and its rise for each unit of area that a sample has towards b and c. */
typedef struct {
    int32_t triangle;
    Sample a, b, c;
    int64_t area;
    Vec3 towards_b, towards_c;
} Plane;

typedef struct {
    SampleList vertices; /* the boundary first, in order */
    LIST(Triangle) triangles;
    int32_t boundary_count, stamp;
    double metric[3]; /* upper triangle of the map into a plane where circles are round */
    LIST(int32_t) hull, changed, unchecked;
    LIST(Run) runs;
    LIST(Plane) planes;
    LIST(Ranking) heap;
    SampleList unassigned;
} Greedy;

/* The caller has put the boundary in `vertices`. */
mt_status greedy_begin(Greedy *mesh, const int32_t *corners, int sides, Vec3 along_u, Vec3 along_v);
/* Gives it its samples, once. It is quick if each lies near the one before. */
mt_status greedy_take_samples(Greedy *mesh, const SampleList *samples);
/* The facet with the largest error, or -1. */
int32_t greedy_worst(Greedy *mesh);
/* The site lies in that facet, or on one of its inner sides. */
mt_status greedy_insert(Greedy *mesh, int32_t triangle, Sample sample);
void greedy_free(Greedy *mesh);
