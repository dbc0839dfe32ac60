/* The points and faces that cover one patch.
 *
 * Sides run round the domain from (0,0) through (1,0). Points are numbered round the boundary
 * first, then the interior; boundary edge i leaves boundary point i. */
#pragma once

#include "base/vec.h"
#include "pattern/mesh_row.h"

/* Segment counts, on which alone the connectivity depends. An inside of 1 is the bare patch. */
typedef struct {
    int32_t sides, quads;
    int32_t even_bands; /* stitch rows by nearness; Direct3D's ruler order skews unequal ones */
    int32_t edge[4], inside[2];
    int32_t dyadic;      /* the micro-mesh's pattern; all counts are powers of two */
    int32_t cut_corners; /* with quads, a bit for each corner that gets two triangles instead */
} Shape;

/* The faces and edges of one Shape. Edges are numbered round the boundary first, then inside. */
typedef struct {
    Shape shape;
    int32_t boundary_count, point_count, face_count, corner_count, inner_edge_count;
    int32_t rim_face_count; /* the first faces, which include all that touch the two outer rings */
    int32_t rim_inner_edge_count; /* the inner edges of those faces */
    /* No later corner or inner edge touches the boundary. */
    int32_t rim_corner_count, rim_edge_count;
    int32_t *face_offsets, *corner_points, *corner_edges, *inner_edges;
    int32_t *workspace;
    LIST(int32_t) storage;
} Pattern;

static inline int32_t shape_boundary_count(const Shape *shape) {
    return shape->edge[0] + shape->edge[1] + shape->edge[2] + shape->edge[3];
}

int32_t shape_interior_count(const Shape *shape);

/* The triangles of any pattern with so many boundary and interior points, by Euler's formula. */
static inline int32_t triangles_between(int32_t boundary, int32_t interior) {
    return boundary + 2 * interior - 2;
}

/* Builds the faces and edges of a shape. A pattern starts zeroed, and may be built again to reuse
 * its memory. */
mt_status pattern_build(Pattern *pattern, const Shape *shape);
void pattern_free(Pattern *pattern);

/* Makes room for faces from another source. Add each face, then call pattern_finish to number the
 * edges. */
mt_status pattern_begin(Pattern *pattern, int32_t boundary_count, int32_t interior_count);
void pattern_finish(Pattern *pattern);

/* Appends another pattern's faces and edges to one from pattern_begin, which then needs no finish.
 * The other's boundary and interior points are those from these two numbers on. */
void pattern_join(Pattern *pattern, const Pattern *part, int32_t first_boundary,
                  int32_t first_interior);

/* Appends a face. `d` is -1 for a triangle. */
static inline void pattern_add_face(Pattern *pattern, int32_t a, int32_t b, int32_t c, int32_t d) {
    int32_t *corners = pattern->corner_points + pattern->corner_count;
    corners[0] = a;
    corners[1] = b;
    corners[2] = c;
    corners[3] = d;
    pattern->face_offsets[pattern->face_count++] = pattern->corner_count;
    pattern->corner_count += d < 0 ? 3 : 4;
}

/* Writes the (u, v) of the interior points. The rows have at most MAX_FACTOR segments. */
void pattern_interior_points(int sides, const Row inside[2], float *u, float *v);

/* dyadic.c: the faces and the interior points of a micro-mesh's pattern. */
void add_dyadic_faces(Pattern *pattern);
/* Adds only the faces of the small triangle that has its right angle at grid point (i, j). */
void add_dyadic_cell(Pattern *pattern, int32_t i, int32_t j);
void dyadic_interior_points(int32_t segments, float *u, float *v);

/* Recently used patterns, for one thread. Small ones come in many shapes, and take little room. */
enum {
    LARGE_PATTERNS = 64,
    SMALL_PATTERNS = 2048,
    CACHED_PATTERNS = LARGE_PATTERNS + SMALL_PATTERNS
};
typedef struct {
    Pattern *entries[CACHED_PATTERNS]; /* null until they are used */
    Pattern *models[LARGE_PATTERNS];   /* by their inside rows: the large ones last built */
    Arena memory;
} PatternCache;

/* Finds or builds a shape's pattern, which stays valid until the next call. */
mt_status pattern_cached(PatternCache *cache, const Shape *shape, const Pattern **pattern);
void pattern_cache_free(PatternCache *cache);
