/* Microtess: tessellation, Phong smoothing and displacement of polygon meshes.
 *
 *     cage -> surface -> plan -> fill
 *
 * Each object borrows the ones it was made from and the arrays in its description; keep those
 * alive and unchanged until it is freed. Objects are immutable, so threads may share them.
 * Results are bit-identical for any thread count and instruction set.
 *
 * The Python binding reads its declarations from this file: keep to what cffi can parse. */
#ifndef MICROTESS_H
#define MICROTESS_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define MT_API __declspec(dllexport)
#else
#define MT_API __attribute__((visibility("default")))
#endif

typedef enum {
    MT_OK,
    MT_BAD_ARGUMENT,
    MT_BAD_INDEX,
    MT_NOT_FINITE,
    MT_NO_MEMORY,
    MT_OVER_BUDGET,
    MT_TOO_MANY_TEXELS,
    MT_CANCELLED
} mt_status;

enum {
    MT_PATTERN_POINTS = 4225,
    MT_PATTERN_INDICES = 24576,
    MT_MAX_MAP_SIDE = 32768,
    MT_MAX_TRIANGLES = 500000000,
    MT_MAX_LEVEL = 10,
    MT_MAX_COMPONENTS = 16,
    MT_PROGRESS_END = 1000
};

/* How a call runs. Another thread may set `cancel` and read `progress` meanwhile. */
typedef struct {
    int32_t threads;
    int32_t baseline; /* nonzero: leave out AVX2 */
    int32_t cancel;
    int32_t progress; /* of the current pass, up to MT_PROGRESS_END */
} mt_job;

/* "avx2", "sse2" or "neon". */
MT_API const char *mt_instruction_set(const mt_job *job);

/* ---- The Direct3D 11 tessellator ---- */

typedef enum { MT_TRI, MT_QUAD, MT_ISOLINE } mt_domain;
typedef enum { MT_INTEGER, MT_POW2, MT_FRACTIONAL_ODD, MT_FRACTIONAL_EVEN } mt_partition;
typedef enum { MT_CW, MT_CCW, MT_LINE, MT_POINT } mt_primitive;
typedef enum { MT_AVERAGE, MT_MINIMUM, MT_MAXIMUM } mt_reduction;

/* `factors`: edges then insides, 4 for a tri, 6 for a quad, 2 for isolines. `points` takes
 * MT_PATTERN_POINTS (u, v) pairs and `indices` MT_PATTERN_INDICES values. */
MT_API mt_status mt_pattern(mt_domain domain, mt_partition partition, mt_primitive primitive,
                            const float *factors, float *points, int32_t *point_count,
                            int32_t *indices, int32_t *index_count);

/* HLSL's Process*TessFactors. `sides` is 3 or 4 and `axes` 1 or 2, with one scale for each axis.
 * `rounded` takes the edges then the insides, `unrounded` the insides. */
MT_API void mt_process_factors(int32_t sides, int32_t axes, mt_partition partition,
                               mt_reduction reduction, const float *edges, const float *scales,
                               float *rounded, float *unrounded);

/* ---- Cage: what stays the same in every pose ---- */

typedef struct {
    int32_t vertex_count, face_count, corner_count, ngon_triangle_count, loose_edge_count;
    const float *positions;         /* xyz per vertex, in the reference pose */
    const int32_t *face_offsets;    /* face_count + 1 */
    const int32_t *corner_vertices; /* per corner */
    const int32_t *ngon_triangles;  /* 3 corners each: n - 2 for every n-gon, in face order */
    const int32_t *loose_edges;     /* 2 vertices each */
    const float *corner_normals;    /* optional custom normals */
    const uint8_t *flat_faces;      /* optional */
    const uint8_t *sharp_corners;   /* optional: the edge that leaves this corner is sharp */
    const uint64_t *weld_classes;   /* optional: only vertices of one class are joined */
    int32_t round_flat;             /* treat a wholly flat-shaded cage as a smooth one */
    int32_t split_quads;            /* ngon_triangles cuts the quads too, as a micro-mesh needs */
} mt_cage_desc;

typedef enum { MT_SHADE_FLAT, MT_SHADE_PER_VERTEX, MT_SHADE_PER_CORNER } mt_shading;

/* Views into a cage. Edges are those of the patches, then the loose ones. */
typedef struct {
    int32_t patch_count, edge_count, loose_vertex_count;
    float weld_tolerance;
    int32_t looks_flat;            /* custom normals are then ignored */
    mt_shading shading;            /* where the result's normals live */
    const int32_t *welded;         /* per vertex: the lowest vertex it is joined with */
    const int32_t *patch_corners;  /* 4 per patch; a triangle ends in -1 */
    const int32_t *patch_edges;    /* likewise; side k leaves corner k */
    const int32_t *corner_fans;    /* corners of one fan share a normal */
    const uint8_t *corner_solid;   /* 0 in a face without area */
    const int32_t *corner_edges;   /* -1 where the edge collapsed */
    const int32_t *loose_edges;    /* likewise */
    const int32_t *loose_vertices; /* vertices outside every patch */
    const uint8_t *sharp_edges;    /* per edge: to be marked sharp in the result */
} mt_cage_tables;

typedef struct mt_cage mt_cage;
MT_API mt_status mt_cage_create(const mt_cage_desc *desc, mt_job *job, mt_cage **cage);
MT_API const mt_cage_tables *mt_cage_get_tables(const mt_cage *cage);
MT_API void mt_cage_free(mt_cage *cage);

/* ---- Maps: one channel of an image, prefiltered ---- */

typedef enum { MT_REPEAT, MT_EXTEND, MT_MIRROR, MT_CLIP } mt_wrap;
typedef enum { MT_MEAN, MT_RED, MT_GREEN, MT_BLUE, MT_ALPHA, MT_LUMINANCE } mt_channel;

/* Takes one channel out of pixels of 1 to 4 floats, and digests it so that callers can cache. */
MT_API mt_status mt_extract_channel(const float *pixels, size_t count, int32_t channels,
                                    mt_channel channel, int32_t decode_srgb, mt_job *job,
                                    float *values, uint64_t *digest);

typedef struct {
    const float *values; /* rows from v = 0 up; copied */
    int32_t width, height;
    mt_wrap wrap_u, wrap_v;
    float terrace_step; /* nonzero: smooth the terraces of values quantised to this step */
    /* Optional UV triangles (6 floats each). A plain background around them is kept from
     * bleeding into them. */
    const float *islands;
    int32_t island_triangle_count;
} mt_map_desc;

typedef struct mt_map mt_map;
MT_API mt_status mt_map_create(const mt_map_desc *desc, mt_job *job, mt_map **map);
/* `widths` are the filter's at each place, in UV units. */
MT_API mt_status mt_map_sample(const mt_map *map, const float *uvs, const float *widths,
                               size_t count, int32_t bicubic, mt_job *job, float *values);
MT_API void mt_map_free(mt_map *map);

/* ---- Lattice: the samples of a micro-mesh, level after level ---- */

typedef struct {
    int32_t vertex_count, triangle_count;
    const int32_t *triangles; /* copied, as are the levels */
    const uint8_t *levels;    /* per triangle */
    const uint8_t *splits;    /* optional, per side: its edge has samples for each of its sides */
    int32_t most;             /* finer levels are left out, but still decide the order */
} mt_lattice_desc;

typedef struct mt_lattice mt_lattice;
/* `starts` takes the first sample of each level, and the count: MT_MAX_LEVEL + 2 values. */
MT_API mt_status mt_lattice_create(const mt_lattice_desc *desc, mt_lattice **lattice,
                                   int32_t *starts);
/* The edge of each side. */
MT_API const int32_t *mt_lattice_get_edges(const mt_lattice *lattice);
/* Two for each sample, in the level before. They are equal where that level has its place too. */
MT_API void mt_lattice_parents(const mt_lattice *lattice, int32_t *parents);
/* A triangle that each sample lies on, and its (u, v) there. */
MT_API void mt_lattice_patch_uvs(const mt_lattice *lattice, int32_t *triangles, float *patch_uvs);
/* The area that each sample stands for within its level. */
MT_API void mt_lattice_areas(const mt_lattice *lattice, const float *triangle_areas, float *areas);
/* The sample nearest to each place, at no finer level than `most` or the optional `shown`, which
 * is per triangle. */
MT_API mt_status mt_lattice_locate(const mt_lattice *lattice, const uint8_t *shown, int32_t most,
                                   const int32_t *triangles, const float *patch_uvs, size_t count,
                                   mt_job *job, int32_t *samples);
/* How far each level of `values` lies from the finest of `truth`, both `width` floats a sample.
 * The results have MT_MAX_LEVEL + 1 values for each triangle. */
MT_API mt_status mt_lattice_compare(const mt_lattice *lattice, const float *truth,
                                    const float *values, int32_t width, mt_job *job, float *worst,
                                    float *mean_squares);
MT_API void mt_lattice_free(mt_lattice *lattice);

/* ---- Surface: one pose of the cage, smoothed and displaced ---- */

typedef enum { MT_HEIGHT, MT_TANGENT_VECTOR, MT_OBJECT_VECTOR } mt_displacement;

typedef struct {
    mt_displacement kind;
    const mt_map *const *maps; /* for each tile: one map, or three for vectors */
    const int32_t *tiles;      /* optional UDIM numbers */
    int32_t tile_count;
    const float *uvs;   /* per corner; null projects from three sides */
    float transform[6]; /* rows of the 2x3 matrix applied to them */
    float strength, midlevel;
    float filter; /* width in vertex spacings; 0 samples the full resolution */
    int32_t bicubic;
} mt_layer;

typedef struct mt_surface mt_surface;

typedef struct {
    const float *positions;      /* xyz per vertex */
    const float *corner_normals; /* optional custom normals */
    const float *mask;           /* optional, per vertex: scales height and Phong */
    const mt_layer *layers;
    int32_t layer_count;
    const int32_t *face_layers;  /* optional; -1 leaves a face undisplaced */
    const mt_surface *reference; /* optional: the pose that triplanar maps stick to */
    float phong;
    float unit_scale[3]; /* heights are lengths in the object's space scaled by this */

    /* A micro-mesh, in place of layers. Every patch must be a triangle. */
    const mt_lattice *lattice;
    const float *heights;           /* per sample */
    float height_bound;             /* on their size */
    const int32_t *patch_triangles; /* the lattice's triangle of each patch, corner for corner */
    int32_t own_normals; /* shade by the displaced surface alone, not from the cage's normals */
} mt_surface_desc;

MT_API mt_status mt_surface_create(const mt_cage *cage, const mt_surface_desc *desc, mt_job *job,
                                   mt_surface **surface);
/* The control normal of each fan, indexed as corner_fans says. */
MT_API const float *mt_surface_get_normals(const mt_surface *surface);
/* A row for each corner of each patch, where a triangle repeats its last. `vertices` and `masks` go
 * on with four rows for each loose vertex. */
typedef struct {
    int32_t *corners;
    int32_t *vertices; /* as joined */
    int32_t *edges;    /* from 1; 0 in a triangle's last row */
    int32_t *next;     /* the row of the corner that follows */
    float *masks;
    float *normals; /* xyz */
} mt_half_edges;

MT_API mt_status mt_surface_write_half_edges(const mt_surface *surface,
                                             const mt_half_edges *half_edges, mt_job *job);
MT_API void mt_surface_free(mt_surface *surface);

/* ---- Plan: how fine, and the exact size of the result ---- */

typedef enum { MT_FIXED, MT_DISTANCE, MT_EDGE_LENGTH, MT_SCREEN, MT_ERROR } mt_mode;
typedef enum { MT_PERSPECTIVE, MT_ORTHOGRAPHIC, MT_PANORAMIC } mt_projection;
typedef enum { MT_COARSEN, MT_KEEP, MT_DELETE } mt_outside;

typedef struct {
    mt_projection projection;
    float to_camera[12]; /* rows of a 3x4 matrix; the camera looks down -z, in world units */
    float left, right, bottom, top; /* the frame, at depth 1 if in perspective */
    float focal;                    /* pixels per unit of the frame, or per radian */
    float clip_start;
} mt_view;

typedef struct {
    mt_mode mode;
    mt_partition partition;
    mt_reduction inside;
    float factor, near_distance, far_distance, edge_length, pixels, tolerance;
    float to_world[12];   /* rows of a 3x4 matrix */
    const mt_view *views; /* the result is fine enough for each */
    int32_t view_count;
    mt_outside outside;
    int32_t coarsen_back;
    const float *density; /* optional, per vertex: multiplies the factors */
    int32_t quads;
    int64_t max_triangles;

    /* Optional, per patch: divide 1-to-4, up to this many times. Not for MT_ERROR. */
    const uint8_t *levels;

    /* Nonzero: isolines in place of faces, with no use for the mode. Their segments count against
     * the budget. */
    int32_t line_density, upright_lines;
    float line_detail;
} mt_plan_desc;

typedef struct {
    int64_t vertices, edges, faces, corners, triangles;
    double density_scale; /* below 1 if the budget lowered the density */
    float error;          /* reached in MT_ERROR mode, in world units */
    uint64_t digest;      /* equal for plans that sample the cage at the same places */
} mt_counts;

typedef struct mt_plan mt_plan;
/* On MT_OVER_BUDGET, counts->triangles is the least that the cage needs. */
MT_API mt_status mt_plan_create(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                                mt_plan **plan, mt_counts *counts);
/* The level chosen for each patch, or null. */
MT_API const uint8_t *mt_plan_get_levels(const mt_plan *plan);
MT_API void mt_plan_free(mt_plan *plan);

/* mt_plan_create on a thread of its own, for hosts that must keep drawing. Every started task
 * must be finished, which waits for it and frees it. */
typedef struct mt_task mt_task;
MT_API mt_status mt_plan_start(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                               mt_task **task);
MT_API int32_t mt_task_is_done(const mt_task *task);
MT_API mt_status mt_plan_finish(mt_task *task, mt_plan **plan, mt_counts *counts);

/* ---- Fill: write the result into the caller's arrays ---- */

typedef enum { MT_ON_POINTS, MT_ON_EDGES, MT_ON_FACES, MT_ON_CORNERS } mt_element;
typedef enum {
    MT_BLEND_FLOATS,
    MT_BLEND_SRGB_BYTES,
    MT_COPY_NEAREST,
    MT_COPY_EXACT /* zero on all but the cage's own vertices */
} mt_carry;

/* Edge sources are per edge of mt_cage_tables; edges inside a face get zeros. */
typedef struct {
    mt_element element;
    mt_carry carry;
    int32_t size; /* bytes per element, up to 64 */
    const void *source;
    void *target;
} mt_attribute;

/* Sized by mt_counts. All but the positions are optional. The slides need the vertices' places, and
 * the faces' patches go with the corners' places. */
typedef struct {
    float *positions;
    float *normals; /* per vertex or corner, as the cage's shading says; never if it is flat */

    int32_t *edge_vertices, *face_offsets, *corner_vertices, *corner_edges; /* offsets: faces */

    /* Loose vertex i has the patch patch_count + i. */
    int32_t *vertex_patches;
    float *vertex_patch_uvs; /* u, v, height */

    float *vertex_tangent_offsets; /* vector displacement along the patch's u and v tangents */

    int32_t *face_patches;
    float *corner_patch_uvs; /* u, v */

    const mt_attribute *attributes;
    int32_t attribute_count;

    /* Optional, per vertex: what height maps gave inside leaves. With `reuse_height_cache` they are
     * read in place of the maps, which suits a plan that differs only in strength or midlevel. */
    float *height_cache;
    int32_t reuse_height_cache;
} mt_output;

MT_API mt_status mt_fill(const mt_plan *plan, const mt_output *output, mt_job *job);

/* ---- Preview: a surface and a plan as tables for the shaders in microtess/preview ---- */

/* A texel is 4 floats. An index is stored as the float whose bits are index + MT_INDEX_BIAS, since
 * Blender uploads only floats and GPUs may flush denormal ones. */
enum {
    MT_INDEX_BIAS = 16777216,
    MT_PATCH_TEXELS = 26,
    MT_SUBPATCH_TEXELS = 7,
    MT_BAND_FLOATS = 1048576
};

/* How two rows of a pattern are joined, for all their lengths. Takes MT_BAND_FLOATS. */
MT_API mt_status mt_preview_bands(float *bands);

typedef struct {
    int64_t texels, heights;
    uint64_t maps_digest; /* equal for living surfaces that have the same maps */
} mt_layer_sizes;

/* Describes the layers in `texels`, and copies all their maps to `heights`. Either may be null. */
MT_API mt_layer_sizes mt_preview_layers(const mt_surface *surface, float *texels, float *heights);

/* `uvs`, per corner and optional, are for shading. Takes MT_PATCH_TEXELS for each patch. */
MT_API mt_status mt_preview_patches(const mt_surface *surface, const float *uvs, mt_job *job,
                                    float *patches);

typedef struct {
    int32_t subpatches, edge_samples, cage_edge_samples, pins, even_bands;
} mt_plan_sizes;

MT_API mt_plan_sizes mt_preview_sizes(const mt_plan *plan);

/* `stops` takes a texel for each vertex of each line. `pins` takes xyz for each vertex on the
 * cage's edges, so that patches share its very bits. `pose` is any surface of the plan's cage. */
MT_API mt_status mt_preview_edges(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                                  float *edge_samples, float *pins);

typedef struct {
    const float *bands, *patches;
    const float *planes; /* 4 floats each, in object space; what is seen has ax + by + cz + d > 0 */
    int32_t plane_count;
    const int32_t *face_groups; /* optional; the triangles of a group come together */
    int32_t group_count;
} mt_cull_desc;

typedef struct {
    int32_t subpatches, points, triangles;
    uint64_t digest; /* equal while the same leaves of a plan are seen */
} mt_seen;

/* Writes MT_LEAF_TEXELS for each leaf that may be seen, and for each group where its triangle
 * strip begins, in pairs of points, followed by where the last ends. */
MT_API mt_status mt_preview_subpatches(const mt_plan *plan, const mt_surface *pose,
                                       const mt_cull_desc *desc, mt_job *job, float *subpatches,
                                       int32_t *group_starts, mt_seen *seen);

/* ---- View-filtered colour ---- */

typedef struct {
    mt_view view; /* not panoramic */
    int32_t vertex_count, face_count;
    const float *positions;
    const int32_t *faces, *face_triangles; /* 3 vertices each; the lattice's triangle it is in */
    const float *corner_patch_uvs;
    const mt_lattice *lattice;
    const uint8_t *shown;   /* the faces' level, per triangle of the lattice */
    const int32_t *entries; /* per sample: its row of the palette */
    const float *palette;
    int32_t entry_count, width; /* floats in a row, up to MT_MAX_COMPONENTS */
    float *values; /* a row for each vertex; those of hidden ones are left as they are */
} mt_filter_desc;

MT_API mt_status mt_view_filter(const mt_filter_desc *desc, mt_job *job);

/* ---- Tracer: rays and nearest points against a dense mesh ---- */

typedef struct {
    size_t count;
    const float *origins;
    const float *directions;    /* null finds nearest points; else the nearest hit either way */
    const float *max_distances; /* of each ray, in lengths of its direction */
    int32_t facing;     /* 1 or -1: only triangles whose normal has this sign along the ray */
    int32_t *triangles; /* results; -1 for a miss */
    float *patch_uvs, *distances;
} mt_trace_desc;

typedef struct mt_tracer mt_tracer;
/* Copies the mesh. */
MT_API mt_status mt_tracer_create(const float *positions, int32_t vertex_count,
                                  const int32_t *triangles, int32_t triangle_count,
                                  mt_tracer **tracer);
MT_API mt_status mt_trace(const mt_tracer *tracer, const mt_trace_desc *desc, mt_job *job);
MT_API void mt_tracer_free(mt_tracer *tracer);

/* ---- The codes of .mtess files: see docs/mtess.md. Any input is safe to unpack. ---- */

typedef struct {
    int32_t vertex_count, triangle_count, step_count, reference_count;
    uint8_t *steps; /* to pack, room for 6 a triangle, and for 3 references */
    int32_t *references, *residuals;
    int32_t *triangles, *positions; /* in the walk's order */
} mt_cage_code;

/* Drops unused vertices. `sources` takes the given corner that each packed one came from. */
MT_API mt_status mt_cage_pack(const int32_t *triangles, const int32_t *positions,
                              mt_cage_code *code, int32_t *sources);
/* Writes the triangles and positions. */
MT_API mt_status mt_cage_unpack(const mt_cage_code *code);

/* Gives the samples from `begin` to `end` the mean of their parents, plus `unit` times a residual.
 * With `skip_copies`, those whose parents are equal have none. */
MT_API mt_status mt_samples_restore(const int32_t *parents, int32_t begin, int32_t end,
                                    const int32_t *residuals, int32_t residual_count, int32_t unit,
                                    int32_t skip_copies, int32_t *values);
/* The entry that has each key. Both sets of keys are `width` planes. */
MT_API mt_status mt_keys_find(const int32_t *entry_keys, int32_t entry_count, const int32_t *keys,
                              int32_t count, int32_t width, int32_t *entries);

/* ---- The host's heap ---- */

/* Bracket the allocation of a large result with these. Under glibc, whose large blocks otherwise
 * come as fresh 4 KiB pages, they are then served from reused or huge pages. These two alone
 * touch process-wide state; elsewhere they do nothing. */
MT_API void mt_heap_begin(size_t bytes);
MT_API void mt_heap_end(void);

#endif
