/* Where the surface is sampled.
 *
 * A line is a cage edge or a cut across a patch, and owns the vertices along it. A leaf is a part
 * of a patch that one pattern covers; each of its sides is a stretch of one line. Cuts join
 * vertices that exist already, so the result is closed by construction (after Fisher et al.,
 * DiagSplit, 2009). */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    float t;              /* along the line; on a grid where 1 - t is exact */
    float measure;        /* the factor spent from the line's start to here */
    float spacing;        /* between vertices around here, in object units */
    int32_t vertex, edge; /* in the result, or -1; the edge leads to the next stop */
    Vec2 patch_uv;        /* in the patch, if the line is a cut */
} EdgeSample;

typedef struct {
    int32_t first, segments; /* its stops */
} DicedEdge;

typedef struct {
    DicedEdge diced;
    int32_t patch;
    int32_t start, end; /* the stops of other lines that it joins */
} SplitEdge;

typedef struct {
    int32_t from, to; /* stops, in either order */
} Side;

typedef struct {
    int32_t patch, sides;
    Side side[4];
    Vec2 corner[4];
} Region;

/* Error mode's own points and faces for a whole patch. */
typedef struct {
    Pattern pattern;
    float *u, *v; /* of the interior points */
} Refinement;

typedef struct {
    Region region;
    Row inside[2];
    Refinement *refinement;
    /* Counts until the plan is numbered, then where this leaf's own elements begin. */
    int32_t vertices, edges, faces, corners;
} Subpatch;

typedef LIST(EdgeSample) EdgeSamples;

/* A part of a patch that is left for a later pass, so that one large face occupies all cores. */
typedef struct {
    Region region;
    int depth;
} Deferred;

typedef struct {
    EdgeSamples edge_samples;
    LIST(Deferred) deferred;
    LIST(SplitEdge) split_edges;
    LIST(Subpatch) subpatches;
    float error;
} Layout;

/* Marks a vertex or edge for number_plan to number. */
enum { USED = 0 };

struct mt_plan {
    Arena memory;
    const mt_surface *surface;
    bool quads, even_bands;
    bool uniform;    /* each leaf is a whole patch, and all lines are alike */
    uint8_t *levels; /* per patch, if it is divided 1-to-4 */
    DicedEdge *diced_edges;
    Layout layout;
    int32_t cage_sample_count; /* the stops of cuts come after these */
    int32_t *vertex_numbers;   /* per cage vertex, or -1 */
    float *vertex_spacings;
    /* The result begins with the cage's vertices, then those on its edges, then those on cuts. */
    int32_t cage_vertex_count, edge_vertex_end, shared_vertex_count;
    int32_t first_loose_edge;
    mt_counts counts;
};

static inline int32_t side_segments(Side side) {
    return abs(side.to - side.from);
}
static inline int32_t side_step(Side side) {
    return side.to > side.from ? 1 : -1;
}

/* Sets a subpatch's counts to those of a triangulation of so many boundary and interior points. */
static inline void count_triangulation(Subpatch *subpatch, int32_t boundary, int32_t interior) {
    subpatch->vertices = interior;
    subpatch->faces = triangles_between(boundary, interior);
    subpatch->corners = 3 * subpatch->faces;
    subpatch->edges = (subpatch->corners - boundary) / 2;
}

/* From a region's own (u, v) to its patch's. */
typedef struct {
    Bilinear u, v;
} RegionMap;

static inline RegionMap region_map(const Region *region) {
    float u[4] = {0};
    float v[4] = {0};
    for (int k = 0; k < region->sides; k++) {
        u[k] = region->corner[k].u;
        v[k] = region->corner[k].v;
    }
    return (RegionMap){bilinear(u, region->sides), bilinear(v, region->sides)};
}

Shape subpatch_shape(const mt_plan *plan, const Subpatch *subpatch);
/* Once the cage's edges have their lines. */
Region whole_patch(const mt_plan *plan, int32_t patch);
void layout_free(Layout *layout);
/* `whole` says that leaves cover all patches. */
mt_status number_plan(mt_plan *plan, bool whole, mt_job *job);

/* Light work on so many stops is worth a thread's while. */
enum { EDGE_SAMPLES_PER_RUN = 1 << 16 };
static inline size_t edges_per_run(const mt_plan *plan) {
    return (size_t)plan->surface->cage->surface_edge_count * EDGE_SAMPLES_PER_RUN /
               ((size_t)plan->cage_sample_count + 1) +
           1;
}

/* Writes the places of the region's boundary points, and returns how many there are. */
int32_t region_boundary(const mt_plan *plan, const Region *region, float *u, float *v);

static inline EdgeSample new_edge_sample(float t, float measure, float spacing) {
    return (EdgeSample){t < 0.5f ? 1 - (1 - t) : t, measure, spacing, -1, -1, {0, 0}};
}

/* Exact, so that neighbours blend attributes to the same bits and exporters see no seam. */
static inline Vec2 patch_uv_on_edge(Vec2 from, Vec2 to, float steps) {
    return (Vec2){from.u + (float)((to.u > from.u) - (to.u < from.u)) * steps,
                  from.v + (float)((to.v > from.v) - (to.v < from.v)) * steps};
}
