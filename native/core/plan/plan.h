/* A plan: where the surface is sampled.
 *
 * A diced edge is an edge of the cage, or a split edge across a patch, with the edge samples that
 * will be its vertices. A subpatch is a part of a patch that one pattern covers; each of its sides
 * is a stretch of one diced edge. Split edges run between samples that exist already, so the result
 * is closed by construction (after Fisher et al., DiagSplit, 2009). */
#pragma once

#include "kernels/kernels.h"

/* One point of a diced edge. */
typedef struct {
    float t;              /* from 0 to 1 along the edge; on a grid where 1 - t is exact */
    float measure;        /* the factor spent from the edge's start to here */
    float spacing;        /* between vertices around here, in object units */
    int32_t vertex, edge; /* in the result, or -1; the edge leads to the next sample */
    Vec2 patch_uv;        /* set only on a split edge */
} EdgeSample;

/* The segments + 1 edge samples from `first` on. */
typedef struct {
    int32_t first, segments; /* in the layout's edge samples */
} DicedEdge;

/* A diced edge across a patch. */
typedef struct {
    DicedEdge diced;
    int32_t patch;
    int32_t start, end; /* the samples of other edges that it runs between */
} SplitEdge;

/* A stretch of one diced edge. */
typedef struct {
    int32_t from, to; /* edge samples, in either order */
} Side;

/* A triangle or quad within a patch, with the patch UV of each corner. Side k leaves corner k. */
typedef struct {
    int32_t patch, sides;
    Side side[4];
    Vec2 corner[4];
} Region;

/* Error mode's own points and faces for a whole patch. */
typedef struct {
    Pattern pattern;
    float *u, *v;     /* of the interior points */
    bool falls_short; /* of the tolerance somewhere */
} Refinement;

/* A region that one pattern covers, with these inside rows, unless it has a refinement. */
typedef struct {
    Region region;
    Row inside[2];
    uint8_t cut_corners; /* see Shape */
    Refinement *refinement;
    /* These are counts until the plan is numbered, and then the first of its own elements. */
    int32_t vertices, edges, faces, corners;
} Subpatch;

typedef LIST(EdgeSample) EdgeSamples;

/* A part of a patch that is left for a later pass, so that one large face occupies all cores. */
typedef struct {
    Region region;
    int depth;
} Deferred;

/* What planning appends to: for the whole plan, or for one run of a pass. */
typedef struct {
    EdgeSamples edge_samples;
    LIST(Deferred) deferred;
    LIST(SplitEdge) split_edges;
    LIST(Subpatch) subpatches;
    float error; /* the largest that Error mode has left */
} Layout;

/* Marks a vertex or edge for number_plan to number. */
enum { USED = 0 };

struct mt_plan {
    Arena memory;
    const mt_surface *surface;
    mt_surface *lowered; /* null, or the same as `surface`: a copy of the caller's with ceilings */
    Vec3 *nudges; /* optional, per vertex of the result: added to its position, to untangle faces */
    bool quads, even_bands;
    bool uniform;           /* each subpatch is a whole patch, and all edges are diced alike */
    uint8_t *levels;        /* per patch, if it is divided 1-to-4 */
    DicedEdge *diced_edges; /* per cage edge that belongs to a patch */
    Layout layout;
    int32_t cage_sample_count; /* the samples of split edges come after these */
    int32_t *vertex_numbers;   /* per cage vertex, or -1 */
    float *vertex_spacings;
    /* The result's vertices are the cage's, then those on its edges, then those on split edges.
     * These are the ends of the three ranges; the subpatches' own vertices follow. */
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

/* The segment counts that select a subpatch's pattern. */
Shape subpatch_shape(const mt_plan *plan, const Subpatch *subpatch);
/* A whole patch as a region. The cage's edges must be diced by now. */
Region whole_patch(const mt_plan *plan, int32_t patch);
void layout_free(Layout *layout);
/* Frees a shallow copy of a surface and its ceilings. It accepts null. */
void lowered_surface_free(mt_surface *lowered);
/* budget.c: mt_plan_create, but for collisions. */
mt_status plan_within_budget(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                             mt_plan **plan, mt_counts *counts);
/* budget.c: makes a plan of Error mode from an earlier one, as plan/error/revision.h has it. It
 * writes null if that would not fit the budget. */
typedef struct Revision Revision;
mt_status revise_plan(const mt_surface *surface, const mt_plan_desc *desc, const Revision *revision,
                      mt_job *job, mt_plan **plan);
/* numbering.c: gives each element its index in the result. `whole` says that subpatches cover all
 * patches. */
mt_status number_plan(mt_plan *plan, bool whole, mt_job *job);

/* Light work on this many edge samples is worth starting a thread for. */
enum { EDGE_SAMPLES_PER_RUN = 1 << 16 };
static inline size_t edges_per_run(const mt_plan *plan) {
    return (size_t)plan->surface->cage->surface_edge_count * EDGE_SAMPLES_PER_RUN /
               ((size_t)plan->cage_sample_count + 1) +
           1;
}

/* Writes the patch UVs of the region's boundary points, and returns how many there are. */
int32_t region_boundary(const mt_plan *plan, const Region *region, float *u, float *v);

/* An edge sample without numbers, with `t` rounded so that 1 - t is exact. */
static inline EdgeSample new_edge_sample(float t, float measure, float spacing) {
    return (EdgeSample){t < 0.5f ? 1 - (1 - t) : t, measure, spacing, -1, -1, {0, 0}};
}

/* The patch UV that lies `steps` of a cage edge's length from one point towards another. It is
 * exact, so that neighbours blend attributes to the same bits and exporters see no seam. */
static inline Vec2 patch_uv_on_edge(Vec2 from, Vec2 to, float steps) {
    return (Vec2){from.u + (float)((to.u > from.u) - (to.u < from.u)) * steps,
                  from.v + (float)((to.v > from.v) - (to.v < from.v)) * steps};
}
