/* What the parts of filling share. Vertices on lines are written first, then the leaves. */
#pragma once

#include "base/stream.h"
#include "plan/plan.h"

enum { MAX_ATTRIBUTE_SIZE = 64, SRGB_STEPS = 8192, BATCH_SIZE = 128 };

/* Shared vertices of one layer, that wait for their heights. */
typedef struct {
    const mt_layer *layer;
    int32_t count, vertices[BATCH_SIZE], patches[BATCH_SIZE];
    float u[BATCH_SIZE], v[BATCH_SIZE], s[BATCH_SIZE], t[BATCH_SIZE];
    float widths[BATCH_SIZE], masks[BATCH_SIZE], heights[BATCH_SIZE];
    Vec3 bases[BATCH_SIZE], directions[BATCH_SIZE];
} Batch;

/* One thread's room for the points of one leaf or line. */
typedef struct {
    Samples samples, other_side;
    PatternCache patterns;
    LIST(int32_t) vertices, edges, sum_indices;
    LIST(float) values;
    Batch batch;
} Scratch;

typedef struct {
    const mt_plan *plan;
    const mt_surface *surface;
    const mt_cage *cage;
    const mt_output *out;
    Kernels kernels;
    Scratch *scratches;
    bool carries_to_points, carries_to_edges;

    /* Normals are summed in integers where leaves meet, so their order cannot matter. */
    float *vertex_normals;
    uint64_t *normal_sums; /* x and y; z */
    int32_t *crease_sums;  /* per side of a patch: its first sum, if it is a crease */

    float srgb_to_linear[256];
    uint8_t linear_to_srgb[SRGB_STEPS + 1];
} FillContext;

/* Points in the patch's own domain, with their vertices in the result; -1 skips one. */
typedef struct {
    int32_t patch, count;
    const float *u, *v;
    const int32_t *vertices;
} Points;

static inline void interleave(float *restrict target, const float *restrict x,
                              const float *restrict y, const float *restrict z, size_t count) {
    for (size_t i = 0; i < count; i++) {
        target[3 * i] = x[i];
        target[3 * i + 1] = y[i];
        target[3 * i + 2] = z[i];
    }
}

/* Writes a vertex's position, and its patch and (u, v, height) if those are wanted. */
static inline void write_vertex(const mt_output *out, size_t vertex, Vec3 position, int32_t patch,
                                Vec3 uv_and_height) {
    store3(out->positions, vertex, position);
    if (out->vertex_patches)
        out->vertex_patches[vertex] = patch;
    if (out->vertex_patch_uvs)
        store3(out->vertex_patch_uvs, vertex, uv_and_height);
}

/* Writes the position, binding and attributes of evaluated samples from `begin` on. */
mt_status write_vertices(const FillContext *fill, Scratch *scratch, Points points, int32_t begin);

/* Only the vertices of the cage and of its edges, in any pose of it. */
mt_status fill_cage_positions(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                              float *positions);

/* fill_batch.c. `u` runs along the side that leaves the slot. */
enum { MOST_BATCHED_SEGMENTS = 8 };
typedef struct {
    int32_t count, vertices[MOST_BATCHED_SEGMENTS];
    float u[MOST_BATCHED_SEGMENTS], spacings[MOST_BATCHED_SEGMENTS];
} SidePoints;

bool suits_batch(const FillContext *fill, int32_t patch);
mt_status add_to_batch(const FillContext *fill, Scratch *scratch, int32_t half_edge,
                       const SidePoints *points);
mt_status flush_batch(const FillContext *fill, Scratch *scratch);

/* fill_lines.c */
mt_status fill_cage_vertices(void *fill, size_t begin, size_t end, int worker);
mt_status fill_cage_edges(void *fill, size_t begin, size_t end, int worker);
mt_status fill_split_edges(void *fill, size_t begin, size_t end, int worker);
void fill_loose(const FillContext *fill);

/* fill_leaves.c */
mt_status fill_subpatches(void *fill, size_t begin, size_t end, int worker);
mt_status fill_corner_normals(void *fill, size_t begin, size_t end, int worker);

/* fill_attributes.c */
mt_status prepare_attributes(FillContext *fill);
mt_status carry_to_points(const FillContext *fill, Scratch *scratch, Points points);
mt_status carry_to_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                            const Pattern *pattern, Points points);
/* `cage_edge` is -1 inside a face. */
void carry_to_edges(const FillContext *fill, int32_t cage_edge, int32_t first, int32_t count);
void carry_to_loose_vertex(const FillContext *fill, int32_t cage_vertex, int32_t vertex);

/* fill_normals.c */
mt_status prepare_normals(FillContext *fill, Arena *arena);
mt_status shade_subpatch(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                         const Pattern *pattern);
mt_status finish_vertex_normals(void *fill, size_t begin, size_t end, int worker);
mt_status finish_corner_normals(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                                const Pattern *pattern);
