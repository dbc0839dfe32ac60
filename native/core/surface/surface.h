/* One pose of the cage: its controls, and each patch's coefficients. rule.h turns those into
 * points. docs/architecture.md states the rule, which the node tree and the shaders follow too. */
#pragma once

#include "cage/cage.h"
#include "lattice/lattice.h"
#include "program/program.h"
#include "surface/ceilings.h"
#include "texture/map.h"

static const float LONGEST_MITRE = 3;
/* A direction is divided by a normal's length, whose square counts as at least this. */
static const float LEAST_SQUARED_NORMAL = 0.01f;

/* Bounds of any displacement: heights along the direction, and vectors to any side. They hold for
 * all layers, since a seam mixes those. An inverted patch has the heights negated. */
typedef struct {
    float low, high, sideways;
} Relief;

/* What lies within a width of one edge of the flat cage, in the space where heights are measured.
 */
typedef struct {
    Vec3 start;
    float inverse_width;
    Vec3 along;           /* to the edge's other end */
    float inverse_square; /* of the edge's length */
} Strip;

/* The strip along a crease, in which the direction turns from upright to the crease's mitre. */
typedef struct {
    Strip strip;
    struct {
        Vec3 mitre;      /* of the crease's own sides */
        float steepness; /* the turn is gone after the reciprocal of this share of the crease */
        Vec3 turn;       /* from that mitre to the one of all faces at the vertex */
        float unused;
    } ends[2];
    Vec3 arch;    /* what curved sides add to the mitre, times t (1 - t) */
    float length; /* in widths */
} Band;

/* For each patch, the strips that reach it. `starts` is null if there are none. */
typedef struct {
    int32_t *starts, *strips;
    int32_t strip_count;
} StripIndex;

typedef struct {
    const int32_t *items;
    int32_t count;
} StripList;

struct mt_surface {
    Arena memory;
    const mt_cage *cage;
    mt_surface_desc desc;
    Vec3 inverse_scale; /* the reciprocal of desc.unit_scale */
    Vec3 *fan_normals;  /* per corner; only each fan's lowest corner has one */
    Vec3 *directions;   /* per vertex; longer than 1 where mitred */
    float *mask;        /* per vertex, the least of those welded; may be null */
    Vec3 *edge_bulges;  /* per edge, only with Phong: see Bend */
    float *edge_spreads;
    float *edge_stiffness; /* the share of each bulge that was taken away; may be null */

    /* The rest exists only where there are layers. */
    float *uv_per_length;       /* per vertex: UV units for each object unit */
    float *least_uv_per_length; /* per patch: a lower limit on that */
    uint8_t *edge_seams;        /* per edge: its patches may disagree on the height */
    uint8_t *vertex_seams;      /* per vertex: its patches may disagree on the height */
    Vec3 *tangents;             /* per corner, for tangent-space vectors */
    bool has_vectors, has_programs;
    Relief relief;

    /* The reference, if this pose has its bands and borders. They are then in that pose's space. */
    const mt_surface *rest;

    /* bands.c. The arrays are null without bands or borders. */
    Band *bands;
    StripIndex band_index;
    uint8_t *edge_banded;
    int32_t *corner_sectors; /* see mt_surface_get_sectors */
    Vec3 *uprights;          /* per corner; only each sector's lowest has one */

    /* borders.c */
    Strip *borders; /* along the spared faces; relief fades within them */
    StripIndex border_index;
    float border_slack; /* the share of a border's width that absorbs rounding */
    bool has_floor;
    float floor; /* the least product of a vertex with desc.up */

    Ceilings ceilings; /* only in the copy of a surface that a plan owns */
};

/* Pairs of corners that bend a patch: its four sides, then the pair from (1,0) to (0,1), which is
 * a triangle's middle side and stands for both diagonals of a quad. */
enum { BENDS = 5, ACROSS = 4 };

/* What one pair of corners adds to the flat patch, for each unit of the product of their weights.
 */
typedef struct {
    Vec3 bulge;
    float spread; /* by which the square of the blended normal falls short of 1 */
} Bend;

/* What offset_direction needs of a patch, for its vertices' directions or for its sectors'. */
typedef struct {
    Bilinear3 corners;
    Bilinear mitre;
    Bend bends[BENDS];
} Directions;

/* What carries an upright patch's directions from the reference pose to another. */
typedef struct {
    Bilinear3 rest_flat;
    Directions rest_blended, rest_upright, blended;
} Carrier;

/* One patch as polynomials in (u, v). */
typedef struct {
    float quad;  /* 1 for a quad, 0 for a triangle */
    bool curved; /* Phong smoothing is on */
    Bilinear3 flat, direction, normal;
    Bilinear mitre; /* the length of the corners' directions */
    Vec3 unit_scale;
    Bend bends[BENDS];

    const mt_surface *surface;
    StripList bands, borders;
    bool limited; /* by borders, the floor or ceilings */
    bool carried; /* it is upright, and its strips are those of the reference pose */

    const mt_surface_desc *micro; /* null unless the heights are a micro-mesh's */
    int32_t triangle, turn; /* its triangle of the lattice, and the corner that lies at (0,0) */

    const mt_layer *layer; /* null: not displaced by a map */
    Bilinear mask, uv_per_length;
    Bilinear s, t;             /* the transformed UVs */
    Bilinear3 box, box_normal; /* the points that are projected, and what blends three sides */
    Bilinear3 tangent;
    float handedness; /* -1 where the UVs are mirrored, or else 1 */
    Vec3 inverse_scale;
    Vec2 low, high;    /* bounds of (s, t), if the layer has tiles */
    Elements elements; /* where a program finds its inputs */

    Carrier carrier; /* only if `carried` */
} PatchCoefficients;

/* A patch's corners in order, from the one at (0,0), with the edge that leaves each. A triangle's
 * fourth repeats its third. */
typedef struct {
    int sides;
    int32_t patch, corners[4], vertices[4], edges[4];
} Ring;

/* coefficients.c: gathers the coefficients of a half-edge's patch. The half-edge starts at (0,0)
 * and runs along v = 0, where rounding errors vanish. */
void gather_coefficients(const mt_surface *surface, int32_t half_edge,
                         PatchCoefficients *coefficients);
/* The directions that the vertices of a half-edge's patch give, whatever bands it has. */
Directions gather_blended(const mt_surface *surface, int32_t half_edge);

/* Points of one patch. The position is base + offset. */
typedef struct {
    float *u, *v, *spacing; /* inputs; the spacing of vertices sets the filter's width */
    float *base[3], *offset[3], *direction[3], *normal[3], *height;
    float *closeness; /* 1 on a crease and 0 beyond its band; only with bands, or if carried */
    float *values[4]; /* scratch: a height and a vector, as a map or a program gave them */
    LIST(float) storage;
} Samples;

/* Makes room for `count` points. Samples start zeroed, and growing discards their contents. */
mt_status samples_reserve(Samples *samples, size_t count);
static inline void samples_free(Samples *samples) {
    free(samples->storage.items);
}

static inline Vec3 sample3(float *const components[3], size_t i) {
    return (Vec3){components[0][i], components[1][i], components[2][i]};
}
static inline Vec3 sample_position(const Samples *samples, size_t i) {
    return add(sample3(samples->base, i), sample3(samples->offset, i));
}

/* Evaluates the samples from `begin` up to `end`. It may overwrite outputs up to 7 samples
 * further. */
typedef void EvaluateKernel(const PatchCoefficients *coefficients, const Samples *samples,
                            size_t begin, size_t end);

/* The points of several patches, one patch after another in the same samples. A dense cage has only
 * a few on each, and this lets maps and programs be read over whole vectors nonetheless. */
typedef struct {
    const PatchCoefficients *patches;
    const size_t *starts; /* each patch's first sample, and then the end of the last */
    int count;
    bool undisplaced;         /* only bases and normals are wanted */
    float *height_cache;      /* optional: map values, from the first patch's first sample on */
    bool reuses_height_cache; /* the cache is read, not written */
} Bundle;

/* So many patches and points make a bundle that still fits a CPU's first cache. */
enum { BUNDLE_PATCHES = 24, BUNDLE_POINTS = 256 };

/* A bundle of one patch. It lasts as long as the enclosing block. */
#define ONE_PATCH(coefficients, begin, end)                                                        \
    (&(Bundle){.patches = coefficients, .starts = (size_t[]){begin, end}, .count = 1})

/* An EvaluateKernel for all points of a bundle. */
typedef void BundleKernel(const Bundle *bundle, const Samples *samples);

/* What seams.c needs to evaluate the final surface, which on a seam takes the mean displacement of
 * all sides. The outcome is left in `samples`; `other_side` is scratch of the same size. */
typedef struct {
    const mt_surface *surface;
    EvaluateKernel *evaluate;
    const Samples *samples, *other_side;
} Sampler;

/* Evaluates `count` samples of the half-edge's patch, which lies as in gather_coefficients. */
void evaluate_patch(Sampler sampler, int32_t half_edge, int32_t count);
/* Evaluates `count` samples on an edge. Their u runs along its first half-edge, and their v is
 * 0. */
void evaluate_edge(Sampler sampler, int32_t edge, int32_t count);
/* Evaluates a vertex of the cage, as the first sample. */
void evaluate_vertex(Sampler sampler, int32_t vertex, float spacing);

static inline bool is_spared(const mt_surface *surface, int32_t patch) {
    const uint8_t *spared = surface->desc.spared_faces;
    return spared && spared[surface->cage->patch_faces[patch]];
}

/* The first half-edge of an edge that is spared, or that is not; -1 if it has none. */
static inline int32_t find_side(const mt_surface *surface, int32_t edge, bool spared) {
    int32_t half_edge = surface->cage->first_of_edge[edge];
    while (half_edge >= 0 && is_spared(surface, half_edge / 4) != spared)
        half_edge = surface->cage->next_of_edge[half_edge];
    return half_edge;
}

/* Whether an edge lies between a spared face and another. */
static inline bool is_border(const mt_surface *surface, int32_t edge) {
    return find_side(surface, edge, true) >= 0 && find_side(surface, edge, false) >= 0;
}

/* Whether a patch's heights are negated, because its normals point into its part. */
static inline bool is_inverted(const mt_surface *surface, int32_t patch) {
    const uint8_t *inverted = surface->cage->inverted_faces;
    return inverted && surface->desc.outward && inverted[surface->cage->patch_faces[patch]];
}

static inline StripList strips_of(const StripIndex *index, int32_t patch) {
    if (!index->starts)
        return (StripList){0};
    return (StripList){index->strips + index->starts[patch],
                       index->starts[patch + 1] - index->starts[patch]};
}

/* Whether a patch's corners have their sectors' directions, rather than their vertices'. */
static inline bool is_upright(const mt_surface *surface, int32_t patch) {
    return strips_of(&surface->band_index, patch).count ||
           strips_of(&surface->border_index, patch).count;
}

/* Whether anything but the mask may lower a patch's relief. */
static inline bool is_limited(const mt_surface *surface, int32_t patch) {
    return surface->has_floor || surface->ceilings.cells ||
           (!surface->desc.lattice && strips_of(&surface->border_index, patch).count);
}

/* How far relief goes from the surface, either way. */
static inline float relief_height(const mt_surface *surface) {
    return maxf(surface->relief.high, -surface->relief.low);
}

/* The most that a direction within a band measures, in object units. */
static inline float longest_mitre(const mt_surface *surface) {
    Vec3 s = surface->inverse_scale;
    return LONGEST_MITRE * maxf(maxf(s.x, s.y), s.z);
}

/* Relief may sink this far anywhere, so that level relief on the floor is not lost to rounding. */
static inline float floor_slack(const mt_surface *surface) {
    return minf(1e-6f * relief_height(surface), surface->cage->weld_tolerance);
}

/* A vertex in the space where heights are measured. */
static inline Vec3 scaled_vertex(const mt_surface *surface, int32_t vertex) {
    return mul(load3(surface->desc.positions, (size_t)vertex), load3(surface->desc.unit_scale, 0));
}

/* The layer that displaces a patch, or null. */
static inline const mt_layer *patch_layer(const mt_surface *surface, int32_t patch) {
    const mt_surface_desc *desc = &surface->desc;
    int32_t layer = desc->face_layers ? desc->face_layers[surface->cage->patch_faces[patch]] : 0;
    bool exists = layer >= 0 && layer < desc->layer_count;
    return exists && !is_spared(surface, patch) ? &desc->layers[layer] : NULL;
}

/* The height of the stored sample nearest to (u, v). */
static inline float micro_height(const mt_surface_desc *micro, int32_t triangle, float u, float v) {
    return micro->heights[nearest_sample(micro->lattice, stored_levels(micro->lattice),
                                         MT_MAX_LEVEL, triangle, u, v)];
}

/* micro_height for a share `u` along one side of the lattice, which needs no search. */
static inline float micro_side_height(const mt_surface_desc *micro, int32_t side, float u) {
    int level = micro->lattice->edge_levels[micro->lattice->edges[side]];
    return micro->heights[sample_on_side(micro->lattice, side, level,
                                         (int32_t)(u * (float)(1 << level) + 0.5f))];
}

static inline float vertex_mask(const mt_surface *surface, int32_t vertex) {
    return surface->mask ? surface->mask[vertex] : 1;
}

/* UV units for each object unit, at one vertex of a patch. */
static inline float uv_scale(const mt_surface *surface, int32_t patch, int32_t vertex) {
    return maxf(surface->uv_per_length[vertex], surface->least_uv_per_length[patch]);
}

/* Whether a layer is one height map under UVs, which has faster code than the others. */
static inline bool is_plain_height(const mt_layer *layer) {
    return layer->kind == MT_HEIGHT && layer->uvs && !layer->tiles && !layer->program;
}

static inline bool has_program(const PatchCoefficients *coefficients) {
    return coefficients->layer && coefficients->layer->program;
}

static inline int layer_channels(const mt_layer *layer) {
    return layer->kind == MT_HEIGHT ? 1 : 3;
}

static inline Vec3 corner_normal(const mt_surface *surface, int32_t corner) {
    return surface->fan_normals[surface->cage->corner_fans[corner]];
}

/* A normal in the space where heights are measured. */
static inline Vec3 scaled_normal(const mt_surface *surface, Vec3 normal) {
    Vec3 s = surface->inverse_scale;
    return s.x == s.y && s.y == s.z ? normal : normalize(mul(normal, s));
}

/* The spread of two unit normals, or 0 if either is zero. For weights w that sum to 1, |sum of w
 * n|^2 = 1 - the sum over pairs of w w spread. */
static inline float spread_between(Vec3 a, Vec3 b) {
    return dot(a, a) > 0 && dot(b, b) > 0 ? dot(sub(a, b), sub(a, b)) : 0;
}

/* The strength of Phong smoothing under the mean mask of these vertices. */
static inline float phong_strength(const mt_surface *surface, const int32_t *vertices, int count) {
    float sum = 0;
    for (int k = 0; surface->mask && k < count; k++)
        sum += surface->mask[vertices[k]];
    return surface->desc.phong * (surface->mask ? clampf(sum / (float)count, 0, 1) : 1);
}

/* One row of a layer's 2x3 transform. It is a macro, so that it serves doubles and lanes too. */
#define TRANSFORMED(row, s, t) ((row)[0] * (s) + (row)[1] * (t) + (row)[2])

static inline Vec2 transformed_uv(const mt_layer *layer, int32_t corner) {
    const float *m = layer->transform;
    Vec2 uv = load2(layer->uvs, (size_t)corner);
    return (Vec2){TRANSFORMED(m, uv.u, uv.v), TRANSFORMED(m + 3, uv.u, uv.v)};
}

/* stiffness.c: takes back the bulges that would move a spared face or spoil a machined part. */
mt_status stiffen_edges(mt_surface *surface);

/* strips.c: the strip of this width between two vertices. */
Strip make_strip(const mt_surface *surface, Pair ends, float width);
/* strips.c: finds the patches that each of `count` strips reaches. Those lie `stride` bytes apart.
 * Each spreads from the patches at its edge, or from those at vertex ~seed if its seed is negative,
 * and crosses neither spared patches nor the optional `barriers`. */
mt_status index_strips(mt_surface *surface, const Strip *strips, size_t stride,
                       const int32_t *seeds, int32_t count, const uint8_t *barriers, mt_job *job,
                       StripIndex *index);
/* borders.c: finds the floor, and the strips in which relief fades beside spared faces. A surface
 * with a `rest` takes them from that, as it does in find_bands. */
mt_status find_borders(mt_surface *surface, mt_job *job, Arena *scratch);
/* bands.c: finds the bands and the upright directions, given each corner's angle. It needs the
 * borders. */
mt_status find_bands(mt_surface *surface, const float *angles, mt_job *job, Arena *scratch);

/* mapping.c: twice the signed area of a patch's transformed UVs. */
float patch_uv_area(const mt_surface *surface, int32_t patch);
/* mapping.c: finds the layers' scales, seams and tangents. */
mt_status prepare_mapping(mt_surface *surface, mt_job *job, Arena *scratch);
