/* A plan: where the surface is sampled.
 *
 * A diced edge is an edge of the cage, or a split edge across a patch, with the edge samples that
 * will be its vertices. A subpatch is a part of a patch that one pattern covers; each of its sides
 * is a stretch of one diced edge. Split edges run between samples that exist already, so the result
 * is closed by construction (after Fisher et al., DiagSplit, 2009). */
#pragma once

#include "base/corners.h"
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
    float error;            /* the largest that Error mode has left */
    bool lacks_refinements; /* known once it is numbered; freeing then need not look for any */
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
    bool mixes_patches;     /* the subpatches are not in the order of their patches */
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
    const Vec2 *c = region->corner;
    const Vec2 *last = &c[region->sides - 1];
    return (RegionMap){corners_bilinear((Corners){c[0].u, c[1].u, c[2].u, last->u}, region->sides),
                       corners_bilinear((Corners){c[0].v, c[1].v, c[2].v, last->v}, region->sides)};
}

/* The segment counts that select a subpatch's pattern. */
static inline Shape subpatch_shape(const mt_plan *plan, const Subpatch *subpatch) {
    const Region *region = &subpatch->region;
    return (Shape){region->sides,
                   plan->quads,
                   plan->even_bands,
                   {side_segments(region->side[0]), side_segments(region->side[1]),
                    side_segments(region->side[2]),
                    region->sides == 4 ? side_segments(region->side[3]) : 0},
                   {subpatch->inside[0].segments, subpatch->inside[1].segments},
                   plan->levels != NULL,
                   subpatch->cut_corners};
}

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
/* budget.c: writes roughly how many triangles a mode asks of the flat cage. */
mt_status estimate_plan(const mt_surface *surface, const mt_plan_desc *desc, double *triangles);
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

/* The way along a whole cage edge, in the direction from one of its points to another. */
static inline Vec2 heading_on_edge(Vec2 from, Vec2 to) {
    return (Vec2){(float)((to.u > from.u) - (to.u < from.u)),
                  (float)((to.v > from.v) - (to.v < from.v))};
}

static inline Vec2 stepped(Vec2 from, Vec2 heading, float steps) {
    return (Vec2){from.u + heading.u * steps, from.v + heading.v * steps};
}

/* The patch UV that lies `steps` of a cage edge's length from one point towards another. It is
 * exact, so that neighbours blend attributes to the same bits and exporters see no seam. */
static inline Vec2 patch_uv_on_edge(Vec2 from, Vec2 to, float steps) {
    return stepped(from, heading_on_edge(from, to), steps);
}

/* What gives the patch UVs along one side of a region. */
typedef struct {
    Vec2 from, heading;
    float start;
    int32_t step;
    bool is_split;
} SideWalk;

static inline SideWalk walk_side(const mt_plan *plan, const Region *region, int k) {
    Side side = region->side[k];
    Vec2 from = region->corner[k];
    return (SideWalk){from,
                      heading_on_edge(from, region->corner[k + 1 < region->sides ? k + 1 : 0]),
                      plan->layout.edge_samples.items[side.from].t, side_step(side),
                      side.from >= plan->cage_sample_count};
}

static inline Vec2 patch_uv_on_side(const SideWalk *side, const EdgeSample *sample) {
    return side->is_split ? sample->patch_uv
                          : stepped(side->from, side->heading, fabsf(sample->t - side->start));
}
