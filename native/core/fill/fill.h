/* What the parts of filling share. The vertices on diced edges are written first, and then the
 * subpatches. The functions that take a range are RangeTasks over a FillContext. */
#pragma once

#include "base/stream.h"
#include "plan/plan.h"

enum { MAX_ATTRIBUTE_SIZE = 64, SRGB_STEPS = 8192, BATCH_SIZE = 128 };

/* Shared vertices of one layer that wait for their heights. */
typedef struct {
    const mt_layer *layer;
    int32_t count, vertices[BATCH_SIZE], patches[BATCH_SIZE];
    float u[BATCH_SIZE], v[BATCH_SIZE], s[BATCH_SIZE], t[BATCH_SIZE];
    float widths[BATCH_SIZE], masks[BATCH_SIZE], heights[BATCH_SIZE];
    Vec3 bases[BATCH_SIZE], directions[BATCH_SIZE], normals[BATCH_SIZE];
} Batch;

/* One thread's memory for the points of one subpatch or edge. */
typedef struct {
    Samples samples, other_side;
    PatternCache patterns;
    LIST(int32_t) vertices, edges, sum_indices;
    LIST(float) values;
    Batch batch;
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

    /* Normals are summed in integers where subpatches meet, so their order cannot matter. */
    float *vertex_normals;
    uint64_t *normal_sums; /* two words for each sum: x and y in the first, z in the second */
    int32_t *crease_sums;  /* per half-edge: its first sum, if it is on a crease */

    float srgb_to_linear[256];
    uint8_t linear_to_srgb[SRGB_STEPS + 1];
} FillContext;

/* Points in the patch's own domain, with their vertices in the result; -1 skips one. */
typedef struct {
    int32_t patch, count;
    const float *u, *v;
    const int32_t *vertices;
} Points;

/* Writes three arrays of components as rows of xyz. */
static inline void interleave(float *restrict target, const float *restrict x,
                              const float *restrict y, const float *restrict z, size_t count) {
    for (size_t i = 0; i < count; i++) {
        target[3 * i] = x[i];
        target[3 * i + 1] = y[i];
        target[3 * i + 2] = z[i];
    }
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
mt_status write_vertices(const FillContext *fill, Scratch *scratch, Points points, int32_t begin);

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

/* Whether a batch can evaluate this patch's layer and write the wanted outputs. */
bool suits_batch(const FillContext *fill, int32_t patch);
/* Queues vertices, after flushing the batch if it is full or has another layer. */
mt_status add_to_batch(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                       const SidePoints *points);
/* Samples the heights of the queued vertices, and writes them. */
mt_status flush_batch(const FillContext *fill, Scratch *scratch);

/* edges.c: write the cage's vertices, its edges, the split edges and the loose elements. */
mt_status fill_cage_vertices(void *fill, size_t begin, size_t end, int worker);
mt_status fill_cage_edges(void *fill, size_t begin, size_t end, int worker);
mt_status fill_split_edges(void *fill, size_t begin, size_t end, int worker);
void fill_loose(const FillContext *fill);

/* subpatches.c: writes each subpatch's own elements. */
mt_status fill_subpatches(void *fill, size_t begin, size_t end, int worker);
/* subpatches.c: writes the normals per corner, once all subpatches have added to the sums. */
mt_status fill_corner_normals(void *fill, size_t begin, size_t end, int worker);

/* attributes.c: checks the attributes, and builds the sRGB tables if any needs them. */
mt_status prepare_attributes(FillContext *fill);
/* Writes the point attributes of these vertices. */
mt_status carry_to_points(const FillContext *fill, Scratch *scratch, Points points);
/* Writes the attributes of a subpatch's corners, faces and inner edges. */
mt_status carry_to_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                            const Pattern *pattern, Points points);
/* Copies a cage edge's attributes to a range of edges. `cage_edge` is -1 inside a face. */
void carry_to_edges(const FillContext *fill, int32_t cage_edge, int32_t first, int32_t count);
void carry_to_loose_vertex(const FillContext *fill, int32_t cage_vertex, int32_t vertex);

/* normals.c: allocates the sums. */
mt_status prepare_normals(FillContext *fill, Arena *arena);
/* Writes the normals inside a subpatch, and adds those on its boundary to the sums. */
mt_status shade_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                         const Pattern *pattern);
/* Turns the sums into the normals of the shared vertices. */
mt_status finish_vertex_normals(void *fill, size_t begin, size_t end, int worker);
/* Writes one subpatch's normals per corner. */
mt_status finish_corner_normals(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                                const Pattern *pattern);
