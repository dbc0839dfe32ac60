/* What the parts of filling share. The vertices on diced edges are written first, and then the
 * subpatches. The functions that take a range are RangeTasks over a FillContext. */
#pragma once

#include "base/stream.h"
#include "plan/plan.h"

enum { MAX_ATTRIBUTE_SIZE = 64, SRGB_STEPS = 8192, BATCH_SIZE = 128 };

/* Shared vertices of one layer that wait to be evaluated. Each lies a share along a half-edge. */
typedef struct {
    const mt_layer *layer;
    int32_t count, vertices[BATCH_SIZE], half_edges[BATCH_SIZE];
    float shares[BATCH_SIZE], spacings[BATCH_SIZE];
} Batch;

/* Shared vertices that a batch does not suit, which wait to be evaluated as a bundle. Each patch of
 * it lies as its half-edge says, and its points are in the scratch's `queued` samples. */
typedef struct {
    int count;
    int32_t half_edges[BUNDLE_PATCHES];
    size_t starts[BUNDLE_PATCHES + 1];
    int32_t vertices[BUNDLE_POINTS];
} SideQueue;

/* Subpatches that follow one another, and are filled as one, since small ones would spend their
 * time starting loops. Their own elements follow one another in the result too. The pattern is
 * theirs joined: its points are all boundaries, and then all interiors. */
typedef struct {
    const Subpatch *subpatches;
    int count;
    const Pattern *pattern;
    size_t boundaries[BUNDLE_PATCHES + 1], interiors[BUNDLE_PATCHES + 1]; /* where each begins */
} Group;

/* One thread's memory for the points of one group or edge. */
typedef struct {
    Samples samples, other_side, queued;
    PatternCache patterns;
    Pattern joined;
    LIST(int32_t) vertices, edges, sum_indices;
    LIST(float) values;
    Batch batch;
    SideQueue queue;
} Scratch;

/* What all threads of one fill share. */
typedef struct {
    const mt_plan *plan;
    const mt_surface *surface;
    const mt_cage *cage;
    const mt_output *out;
    Kernels kernels;
    Scratch *scratches;
    bool carries_to_points, carries_to_edges;
    bool all_suit_batch; /* see batch.c */
    bool needs_faces;    /* if not, a group's pattern has only its numbers of points */

    /* Normals are summed in integers where subpatches meet, so their order cannot matter. */
    float *vertex_normals;
    uint64_t *normal_sums; /* two words for each sum: x and y in the first, z in the second */
    int32_t *crease_sums;  /* per half-edge: its first sum, if it is on a crease */

    float srgb_to_linear[256];
    uint8_t linear_to_srgb[SRGB_STEPS + 1];
} FillContext;

/* Points in the patch's own domain, with their vertices in the result; -1 skips one. `u` and `v`
 * can be read 3 further. */
typedef struct {
    int32_t patch, count;
    const float *u, *v;
    const int32_t *vertices;
} Points;

/* A group's points up to `end`, for those of subpatch k among them. */
static inline Points group_points(const Scratch *scratch, const Group *group, int k, size_t end) {
    return (Points){group->subpatches[k].region.patch, (int32_t)end, scratch->samples.u,
                    scratch->samples.v, scratch->vertices.items};
}

/* The points from `begin` on. */
static inline Points points_from(Points points, size_t begin) {
    return (Points){points.patch, points.count - (int32_t)begin, points.u + begin, points.v + begin,
                    points.vertices + begin};
}

/* How many faces subpatch k of a group has. */
static inline int32_t faces_of(const Group *group, int k) {
    const Subpatch *first = group->subpatches;
    int32_t end =
        k + 1 < group->count ? first[k + 1].faces : first->faces + group->pattern->face_count;
    return end - first[k].faces;
}

/* Says of a range of vertices that they lie along the direction that the cage's vertices give. */
static inline void clear_tangent_offsets(const mt_output *out, size_t first, size_t count) {
    if (out->vertex_tangent_offsets)
        memset(out->vertex_tangent_offsets + 2 * first, 0, 2 * count * sizeof(float));
    if (out->vertex_band_terms)
        memset(out->vertex_band_terms + 3 * first, 0, 3 * count * sizeof(float));
}

/* Whether tangent offsets are wanted, and a patch's vertices may have any. */
static inline bool has_tangent_offsets(const FillContext *fill, int32_t patch) {
    return fill->out->vertex_tangent_offsets &&
           (fill->surface->has_vectors || is_upright(fill->surface, patch));
}

/* Writes a vertex's position, and its patch and (u, v, height) if those are wanted. */
static inline void write_vertex(const mt_output *out, size_t vertex, Vec3 position, int32_t patch,
                                Vec3 uv_and_height) {
    store3(out->positions, vertex, position);
    if (out->vertex_patches)
        out->vertex_patches[vertex] = patch;
    if (out->vertex_patch_uvs)
        store3(out->vertex_patch_uvs, vertex, uv_and_height);
    clear_tangent_offsets(out, vertex, 1);
}

/* Writes a vertex's point of the undisplaced surface, if that is wanted. */
static inline void write_base(const mt_output *out, size_t vertex, Vec3 base, Vec3 normal) {
    if (out->vertex_bases)
        store3(out->vertex_bases, vertex, base);
    if (out->vertex_base_normals)
        store3(out->vertex_base_normals, vertex, normal);
}

/* vertices.c: writes all outputs and attributes of the evaluated samples from `begin` on. */
mt_status write_vertices(const FillContext *fill, Scratch *scratch, const Samples *samples,
                         Points points, size_t begin);

/* slides.c: splits those samples' offsets into heights and slides, for the node tree on a surface
 * with bands. */
void write_slides(const mt_output *out, const PatchCoefficients *coefficients,
                  const Directions *blended, const Samples *samples, Points points, size_t begin);

/* fill.c: writes only the positions of the vertices on the cage's edges, in any pose of it. */
mt_status fill_cage_positions(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                              float *positions);

/* batch.c takes the vertices of edges with at most this many segments. */
enum { MOST_BATCHED_SEGMENTS = 8 };
/* Vertices on one half-edge, along which `u` runs. */
typedef struct {
    int32_t count, vertices[MOST_BATCHED_SEGMENTS];
    float u[MOST_BATCHED_SEGMENTS], spacings[MOST_BATCHED_SEGMENTS];
} SidePoints;

/* Whether it is known beforehand that every patch takes the quickest way. */
bool all_suit_batch(const FillContext *fill);
/* Queues vertices that lie on no seam. It may write those that were queued before. */
mt_status add_to_batch(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                       const SidePoints *points);
/* Evaluates all queued vertices, and writes them. */
mt_status flush_batch(const FillContext *fill, Scratch *scratch);

/* edges.c: write the cage's vertices, its edges, the split edges and the loose elements. */
mt_status fill_cage_vertices(void *fill, size_t begin, size_t end, int worker);
mt_status fill_cage_edges(void *fill, size_t begin, size_t end, int worker);
mt_status fill_split_edges(void *fill, size_t begin, size_t end, int worker);
void fill_loose(const FillContext *fill);

/* groups.c: takes the next group from the subpatches up to `end`. It writes the result's index for
 * each of its points and boundary edges, and their patch UVs and spacings, to the scratch. `group`
 * holds the one before, or starts zeroed. */
mt_status open_group(const FillContext *fill, Scratch *scratch, const Subpatch *first,
                     const Subpatch *end, Group *group);

/* subpatches.c: writes each subpatch's own elements. */
mt_status fill_subpatches(void *fill, size_t begin, size_t end, int worker);
/* subpatches.c: writes the normals per corner, once all subpatches have added to the sums. */
mt_status fill_corner_normals(void *fill, size_t begin, size_t end, int worker);

/* attributes.c: checks the attributes, and builds the sRGB tables if any needs them. */
mt_status prepare_attributes(FillContext *fill);
/* Writes the point attributes of these vertices. */
mt_status carry_to_points(const FillContext *fill, Scratch *scratch, Points points);
/* Writes the attributes of a group's corners, faces and inner edges. */
mt_status carry_to_group(const FillContext *fill, Scratch *scratch, const Group *group);
/* Copies a cage edge's attributes to a range of edges. `cage_edge` is -1 inside a face. */
void carry_to_edges(const FillContext *fill, int32_t cage_edge, int32_t first, int32_t count);
void carry_to_loose_vertex(const FillContext *fill, int32_t cage_vertex, int32_t vertex);

/* normals.c: allocates the sums. */
mt_status prepare_normals(FillContext *fill, Arena *arena);
/* Writes the normals inside a group, and adds those on its boundaries to the sums. No other thread
 * fills any of the patches between the `others`. */
mt_status shade_group(const FillContext *fill, Scratch *scratch, const Group *group, Pair others);
/* Turns the sums into the normals of the shared vertices. */
mt_status finish_vertex_normals(void *fill, size_t begin, size_t end, int worker);
/* Writes a group's normals per corner. */
mt_status finish_corner_normals(const FillContext *fill, Scratch *scratch, const Group *group);
