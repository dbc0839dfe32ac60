/* Microtess: tessellation, Phong smoothing and displacement of polygon meshes.
 *
 * The stages are cage -> surface -> plan -> fill. These rules hold for every declaration below,
 * unless its comment says otherwise:
 *
 * Arrays belong to the caller and are tightly packed. Their sizes and the values of enums are not
 * checked. A pointer may be null only if it is called optional, or if its array is empty.
 *
 * A function whose name ends in _create writes a new object to its handle, or null if it fails. The
 * caller frees the object with the matching _free function, which accepts null. Descriptions are
 * copied, but an object borrows the arrays and objects that its comment names: keep those alive and
 * unchanged until it is freed. Objects are immutable, so threads may share them.
 *
 * Any function that returns mt_status may fail with MT_NO_MEMORY, and any that also takes a job
 * with MT_CANCELLED. Its comment gives the other failures. After a failure nothing has leaked, but
 * output arrays may be partly written. Other functions cannot fail.
 *
 * Results have the same bits for any thread count and instruction set. No call changes a setting of
 * the host's process.
 *
 * The Python binding's declarations are made from this file, so keep to what cffi can parse. */
#ifndef MICROTESS_H
#define MICROTESS_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define MT_API __declspec(dllexport)
#else
#define MT_API __attribute__((visibility("default")))
#endif

/* The outcome of a call. */
typedef enum {
    MT_OK,
    MT_BAD_ARGUMENT, /* a count is out of range, or arguments do not go together */
    MT_BAD_INDEX,    /* an index in an array is out of range */
    MT_NOT_FINITE,   /* an array holds an infinity or a NaN */
    MT_NO_MEMORY,    /* an allocation failed */
    MT_OVER_BUDGET,  /* even the coarsest result is too large */
    MT_TOO_HIGH,     /* Error mode met a point too far out to measure */
    MT_TOO_FINE,     /* Error mode met relief that is far finer than any mesh could show */
    MT_CANCELLED
} mt_status;

enum {
    MT_PATTERN_POINTS = 4225,     /* in the largest Direct3D pattern */
    MT_PATTERN_INDICES = 24576,   /* in the largest Direct3D pattern */
    MT_MAX_MAP_SIDE = 32768,      /* in texels */
    MT_MAX_TRIANGLES = 500000000, /* in one result */
    MT_MAX_SEGMENTS = 262144,     /* on one edge of the cage */
    MT_MAX_LEVEL = 13,            /* of a micro-mesh */
    MT_MAX_COMPONENTS = 40,       /* floats in a row of a palette */
    MT_MAX_REGISTERS = 1024,      /* in a program */
    MT_MAX_OPERANDS = 8,          /* that an instruction reads, or writes */
    MT_PROGRESS_END = 1000
};

/* How a call runs. Another thread may set `cancel` and read `progress` meanwhile. */
typedef struct {
    int32_t threads;        /* the most to use; 0 counts as 1 */
    int32_t baseline;       /* nonzero: leave out AVX2 */
    int32_t cancel;         /* nonzero: stop soon, with MT_CANCELLED */
    int32_t progress;       /* of the current pass, up to MT_PROGRESS_END */
    int32_t caller_is_busy; /* while nonzero, one of the threads is left to the caller */
} mt_job;

/* Returns the static name of the vector code that this job would use: "avx2", "sse2" or "neon". */
MT_API const char *mt_instruction_set(const mt_job *job);

/* ---- The Direct3D 11 tessellator ---- */

/* The shape that a pattern covers. */
typedef enum { MT_TRI, MT_QUAD, MT_ISOLINE } mt_domain;
/* How a factor becomes segments, as in Direct3D. */
typedef enum { MT_INTEGER, MT_POW2, MT_FRACTIONAL_ODD, MT_FRACTIONAL_EVEN } mt_partition;
/* What a pattern's indices form: triangles of either winding, lines or points. */
typedef enum { MT_CW, MT_CCW, MT_LINE, MT_POINT } mt_primitive;
/* How the factors of edges combine into an inside factor. */
typedef enum { MT_AVERAGE, MT_MINIMUM, MT_MAXIMUM } mt_reduction;

/* Writes the pattern that a GPU makes from `factors`, which are the edges' and then the insides': 4
 * for a tri, 6 for a quad and 2 for isolines. `points` needs room for MT_PATTERN_POINTS (u, v)
 * pairs, and `indices` for MT_PATTERN_INDICES values. The counts say how many were written; both
 * are 0 if an edge factor is not above 0, which culls the patch.
 *
 * Fails with MT_BAD_ARGUMENT for triangles of isolines, or lines of another domain. */
MT_API mt_status mt_pattern(mt_domain domain, mt_partition partition, mt_primitive primitive,
                            const float *factors, float *points, int32_t *point_count,
                            int32_t *indices, int32_t *index_count);

/* Derives inside factors as HLSL's Process*TessFactors do. `sides` is 3 or 4, and `edges` holds
 * that many factors. `axes` is 1, or 2 for a quad, and `scales` holds that many values. Writes the
 * edges and then the insides to `rounded` (2 * sides - 2 values), and the insides to `unrounded`
 * (sides - 2 values). All are 0 if an edge factor is not above 0. */
MT_API void mt_process_factors(int32_t sides, int32_t axes, mt_partition partition,
                               mt_reduction reduction, const float *edges, const float *scales,
                               float *rounded, float *unrounded);

/* ---- Cage: what stays the same in every pose ---- */

/* A polygon mesh. A corner is one vertex of one face. */
typedef struct {
    int32_t vertex_count, face_count, corner_count, ngon_triangle_count, loose_edge_count;
    const float *positions;         /* xyz per vertex, in the reference pose */
    const int32_t *face_offsets;    /* each face's first corner, then corner_count */
    const int32_t *corner_vertices; /* per corner */
    const int32_t *ngon_triangles;  /* 3 corners each: n - 2 for every n-gon, in face order */
    const int32_t *loose_edges;     /* 2 vertices each */
    const float *corner_normals;    /* optional custom normals: xyz per corner */
    const uint8_t *flat_faces;      /* optional, per face: it is shaded flat */
    const uint8_t *sharp_corners;   /* optional, per corner: the edge that leaves it is sharp */
    const uint64_t *weld_classes;   /* optional, per vertex: only equal classes are welded */
    int32_t round_flat;             /* treat a wholly flat-shaded cage as a smooth one */
    int32_t split_quads;            /* ngon_triangles cuts the quads too, as a micro-mesh needs */

    int32_t keep_creases;         /* with round_flat: machined parts keep their creases */
    int32_t find_joints;          /* list the vertices that lie on another face's open edge */
    const uint8_t *added_corners; /* optional, per corner: it was added to close such a joint */
} mt_cage_desc;

/* Where the result's normals live. Flat shading has none, and creases need them per corner. */
typedef enum { MT_SHADE_FLAT, MT_SHADE_PER_VERTEX, MT_SHADE_PER_CORNER } mt_shading;

/* What the core found in a cage. The arrays belong to the cage. Edges are numbered anew: first
 * those of the patches, then the loose ones. */
typedef struct {
    int32_t patch_count, edge_count, loose_vertex_count;
    float weld_tolerance;          /* open edges whose ends lie this close are welded */
    int32_t looks_flat;            /* all faces shade flat, so custom normals are ignored */
    mt_shading shading;            /* of the result */
    const int32_t *welded;         /* per vertex: the lowest vertex that it is welded to */
    const int32_t *patch_corners;  /* 4 per patch; a triangle ends in -1 */
    const int32_t *patch_edges;    /* 4 per patch: the edge that leaves each corner, or -1 */
    const int32_t *corner_fans;    /* per corner: the lowest corner that shares its normal */
    const uint8_t *corner_solid;   /* per corner: 0 in a face without area */
    const int32_t *corner_edges;   /* per corner: the edge that leaves it; -1 if collapsed */
    const int32_t *loose_edges;    /* per loose edge given: its number; -1 if collapsed */
    const int32_t *loose_vertices; /* loose_vertex_count vertices outside every patch */
    const uint8_t *sharp_edges;    /* per edge: to be marked sharp in the result */
    const uint8_t *folded_edges;   /* per edge: the same, where flat faces are to shade smooth */

    int32_t has_machined_creases;  /* with round_flat: keep_creases makes a difference */
    const uint8_t *inverted_faces; /* per face: its closed part is inside out; null if none is */
    int32_t joint_count;
    const int32_t *joints; /* 2 each, with repeats: a corner, and a vertex on the edge leaving it */
} mt_cage_tables;

/* A mesh as patches with shared edges. */
typedef struct mt_cage mt_cage;

/* Welds a mesh's open borders, cuts its faces into patches and finds its creases. The cage borrows
 * the description's arrays.
 *
 * Fails with MT_BAD_ARGUMENT for a negative or huge count, MT_BAD_INDEX for an index out of range
 * or a face with under 3 corners, and MT_NOT_FINITE for such a position. */
MT_API mt_status mt_cage_create(const mt_cage_desc *desc, mt_job *job, mt_cage **cage);
/* Returns the cage's tables, which are valid until it is freed. */
MT_API const mt_cage_tables *mt_cage_get_tables(const mt_cage *cage);
/* Frees a cage. Free its surfaces first. */
MT_API void mt_cage_free(mt_cage *cage);

/* ---- Maps: one channel of an image, prefiltered ---- */

/* What lies beyond a map's border. MT_CLIP gives 0 there; use it for both axes or for neither. */
typedef enum { MT_REPEAT, MT_EXTEND, MT_MIRROR, MT_CLIP } mt_wrap;
/* The part of a pixel that is its value. MT_MEAN is the mean of red, green and blue. The last two
 * are the codes in which map services spread an elevation in metres over those three. */
typedef enum {
    MT_MEAN,
    MT_RED,
    MT_GREEN,
    MT_BLUE,
    MT_ALPHA,
    MT_LUMINANCE,
    MT_TERRAIN_RGB,
    MT_TERRARIUM
} mt_channel;
/* The type of an image's stored numbers. Their value is the number divided by a `unit`. */
typedef enum { MT_FLOAT32, MT_UINT8, MT_UINT16, MT_INT16, MT_FLOAT16 } mt_value_type;

/* Writes one value for each of `count` pixels. A pixel is 1 to 4 stored numbers: grey, grey and
 * alpha, RGB or RGBA. `decode_srgb` first converts colour, but neither alpha nor an elevation code,
 * to linear light.
 *
 * Fails with MT_BAD_ARGUMENT for another number of channels, for MT_ALPHA without alpha, and for an
 * elevation code without colour. */
MT_API mt_status mt_extract_channel(const void *pixels, mt_value_type type, float unit,
                                    size_t count, int32_t channels, mt_channel channel,
                                    int32_t decode_srgb, mt_job *job, float *values);
/* Writes a digest of `count` bytes, for callers that cache maps. It is not cryptographic. */
MT_API mt_status mt_digest(const void *bytes, size_t count, mt_job *job, uint64_t *digest);
/* Replaces the voids among width * height stored numbers by a smooth surface that meets the numbers
 * around them, and writes how many there were. A void equals `no_data`, or is NaN or beyond 1e37 in
 * size. If all are void, none is changed.
 *
 * Fails with MT_BAD_ARGUMENT for a side outside 1 to MT_MAX_MAP_SIDE, and for MT_FLOAT16. */
MT_API mt_status mt_fill_voids(void *values, mt_value_type type, int32_t width, int32_t height,
                               float no_data, mt_job *job, int64_t *count);

/* One channel of an image, and how to prepare it. */
typedef struct {
    const void *values; /* width * height of `type`, in rows from v = 0 up */
    int32_t width, height;
    mt_wrap wrap_u, wrap_v;
    float terrace_step; /* nonzero: smooth the terraces of values quantised to this step */
    /* Optional patches in UV space. A plain background around them is kept from bleeding into
     * them. */
    const int32_t *island_patches; /* 4 corners each, as patch_corners of mt_cage_tables */
    int32_t island_patch_count;
    const float *island_uvs;   /* (u, v) per corner */
    float island_transform[6]; /* rows of the 2x3 matrix applied to those */
    mt_value_type type;
    float unit; /* the stored number whose value is 1; 0 counts as 1 */
} mt_map_desc;

/* A pyramid of filtered levels. */
typedef struct mt_map mt_map;

/* Builds the pyramid of filtered levels for an image. The map borrows `values`. Where a map
 * ends, its value on the border depends on the texels of that border alone, at any filter width.
 *
 * Fails with MT_BAD_ARGUMENT for a side outside 1 to MT_MAX_MAP_SIDE, and MT_NOT_FINITE for such a
 * value. */
MT_API mt_status mt_map_create(const mt_map_desc *desc, mt_job *job, mt_map **map);
/* Writes whether a map would do for a description that differs from its own only in the islands.
 * That is so if neither has a plain background. */
MT_API mt_status mt_map_suits(const mt_map *map, const mt_map_desc *desc, int32_t *suits);
/* Writes the least u and v, and then the greatest, of `count` (u, v) pairs under a 2x3 matrix,
 * which is given by rows. They are 0 if there are no pairs. NaNs are passed over. */
MT_API void mt_uv_bounds(const float *uvs, size_t count, const float *transform, float *bounds);
/* Writes the map's value at each of `count` (u, v) pairs. `widths` holds the filter's width at
 * each, in UV units. Any coordinate is safe, NaN too. */
MT_API mt_status mt_map_sample(const mt_map *map, const float *uvs, const float *widths,
                               size_t count, int32_t bicubic, mt_job *job, float *values);
/* Frees a map. Free the surfaces that use it first. */
MT_API void mt_map_free(mt_map *map);

/* ---- Programs: a displacement as a list of instructions ---- */

/* What an attribute has one value for. */
typedef enum { MT_ON_POINTS, MT_ON_EDGES, MT_ON_FACES, MT_ON_CORNERS } mt_element;

/* What an instruction computes for each point, from its arguments a, b and c or those named. The
 * textures are those of Cycles. Their option 0 is the number of dimensions; where their `weight` is
 * not above 0 they give 0 and take no time. */
typedef enum {
    MT_OP_POINT, /* the mt_point_value in option 0 */
    MT_OP_INPUT, /* the input in option 0, blended between the patch's corners; see mt_own_input */
    MT_OP_SLOPE, /* that input's change along the mt_slope_axis in option 1 */

    MT_OP_ABSOLUTE,
    MT_OP_FLOOR,
    MT_OP_ROOT, /* 0 for a negative value */
    MT_OP_SINE,
    MT_OP_COSINE,
    MT_OP_EXP2,
    MT_OP_LOG2,  /* values under 2^-126 count as that */
    MT_OP_TABLE, /* interpolates at the index a; the options are the table's start and size */

    MT_OP_ADD,
    MT_OP_SUBTRACT,
    MT_OP_MULTIPLY,
    MT_OP_DIVIDE, /* 0 where b is 0 */
    MT_OP_MODULO, /* with the sign of a; 0 where b is 0 */
    MT_OP_MINIMUM,
    MT_OP_MAXIMUM,
    MT_OP_LESS, /* 1 or 0 */
    MT_OP_EQUAL,
    MT_OP_ARCTANGENT, /* the angle of the point (b, a) */
    MT_OP_WORD_HASH,  /* an object's random number, from the upper and lower half of a word */
    MT_OP_BRICK_HASH, /* a brick's tint, from its row and column */

    MT_OP_SELECT, /* b where a is not 0, or else c */
    MT_OP_MIX,    /* from a to b, by the share c */

    /* (s, t, width, weight): weight times the image in option 0. Option 1 reads it as a cubic
     * B-spline, and option 2 takes the texels beyond its border as 0. */
    MT_OP_IMAGE,
    MT_OP_WHITE_NOISE, /* (x, y, z, w): red, green and blue */
    MT_OP_PERLIN,      /* (x, y, z, w, weight): weight times one octave, from about -1 to 1 */
    /* (x, y, z, w, randomness, smoothness, exponent, weight): a distance, a colour and a site's 4
     * coordinates. Options 1 to 3 are the mt_feature, the mt_metric, and whether to hash as Blender
     * 5 does. */
    MT_OP_VORONOI,
    /* (x, y, z, frequency, isotropy, azimuth, inclination, weight): the real and imaginary part of
     * the sum of all impulses. */
    MT_OP_GABOR
} mt_operation;

/* What a program knows of a point before displacement, in object space. Vectors take three numbers
 * in a row. MT_SPACING is the width of the layer's filter. */
typedef enum { MT_POSITION, MT_NORMAL = 3, MT_SPACING = 6, MT_POINT_VALUES } mt_point_value;
/* The inputs that every patch has; the description's are numbered from MT_OWN_INPUTS on. The
 * tangent is that of the layer's UVs, and the handedness is -1 where those are mirrored. */
typedef enum { MT_FLAT_POSITION, MT_TANGENT = 3, MT_HANDEDNESS = 6, MT_OWN_INPUTS } mt_own_input;
/* A unit of length along either of two axes at right angles, in the plane of the patch's middle; or
 * the way from the point to that middle. */
typedef enum { MT_FIRST_AXIS, MT_SECOND_AXIS, MT_INWARD } mt_slope_axis;
/* What MT_OP_VORONOI finds, and how it measures. */
typedef enum {
    MT_NEAREST,
    MT_SECOND_NEAREST,
    MT_SMOOTH_NEAREST,
    MT_EDGE_DISTANCE,
    MT_SPHERE_RADIUS
} mt_feature;
typedef enum { MT_EUCLIDEAN, MT_MANHATTAN, MT_CHEBYSHEV, MT_MINKOWSKI } mt_metric;

/* One step of a program. An operand is a register's number, or -1 - i for constant i. */
typedef struct {
    mt_operation operation;
    int32_t options[4];
    int32_t arguments[MT_MAX_OPERANDS]; /* operands */
    int32_t targets[MT_MAX_OPERANDS];   /* other registers; -1 leaves out one of several results */
} mt_instruction;

/* One float for each point, face or corner of the cage that the program will displace. */
typedef struct {
    mt_element element;
    const float *values;
} mt_input;

/* A map, as a program reads it. */
typedef struct {
    const mt_map *map;
    float shift[2];  /* is added to the coordinates */
    int32_t bicubic; /* nonzero: Catmull-Rom in place of bilinear */
} mt_image;

/* Instructions over registers of one float a point, and all that they read. */
typedef struct {
    const mt_instruction *instructions;
    const float *constants, *tables;
    const mt_input *inputs;
    const mt_image *images;
    int32_t instruction_count, constant_count, table_size, input_count, image_count, register_count;

    /* The operands that hold a height and an object-space vector, after the first
     * `offset_instruction_count` instructions. A value that is not finite counts as 0, and each is
     * then kept between its `low` and `high`. */
    int32_t offset_instruction_count, outputs[4];
    float low[4], high[4];
    /* The operand that holds, after all instructions, how many samples the textures' features need
     * for each unit of length. */
    int32_t detail;
} mt_program_desc;

/* A program that is safe to run. */
typedef struct mt_program mt_program;

/* Checks a program. It borrows all that the description points to.
 *
 * Fails with MT_BAD_ARGUMENT for a count out of range or an input on edges, and MT_NOT_FINITE for
 * such a `low` or `high`. Fails with MT_BAD_INDEX for an operation, option or operand out of range,
 * a register that is read before it is written, or a target that is also an argument. */
MT_API mt_status mt_program_create(const mt_program_desc *desc, mt_program **program);
/* Writes the 4 outputs at each of `count` xyz positions, where all else that a point knows is 0.
 *
 * Fails with MT_BAD_ARGUMENT if the description has inputs. */
MT_API mt_status mt_program_run(const mt_program *program, const float *positions, size_t count,
                                mt_job *job, float *outputs);
/* Frees a program. Free the surfaces that use it first. */
MT_API void mt_program_free(mt_program *program);

/* ---- Lattice: the samples of a micro-mesh, level after level ---- */

/* Triangles, each divided 1-to-4 as often as its level says. Side 3 * triangle + k leaves corner
 * k. */
typedef struct {
    int32_t vertex_count, triangle_count;
    const int32_t *triangles; /* 3 vertices each */
    const uint8_t *levels;    /* per triangle */
    const uint8_t *splits;    /* optional, per side: the triangles at its edge share no samples */
    int32_t most;             /* finer levels are left out, but still decide the order */
} mt_lattice_desc;

/* The numbering of a micro-mesh's samples. */
typedef struct mt_lattice mt_lattice;

/* Numbers the samples of all levels, in the order of docs/mtess.md. The lattice borrows nothing.
 * `starts` takes MT_MAX_LEVEL + 2 values: the first sample of each level, and then the number of
 * all samples.
 *
 * Fails with MT_BAD_ARGUMENT for a negative or huge count or a level above MT_MAX_LEVEL,
 * MT_BAD_INDEX for a vertex that is out of range or twice in a triangle, and MT_OVER_BUDGET for
 * more than MT_MAX_TRIANGLES samples. */
MT_API mt_status mt_lattice_create(const mt_lattice_desc *desc, mt_lattice **lattice,
                                   int32_t *starts);
/* Returns the edge of each side, 3 per triangle. The array belongs to the lattice. */
MT_API const int32_t *mt_lattice_get_edges(const mt_lattice *lattice);
/* Writes 2 parents for each sample from `begin` up to `end`: the samples on either side of it in
 * the level before. They are equal where that level has a sample at the same point. A sample of
 * level 0 is its own parent.
 *
 * Fails with MT_BAD_INDEX for a sample out of range. */
MT_API mt_status mt_lattice_parents(const mt_lattice *lattice, int32_t begin, int32_t end,
                                    int32_t *parents);
/* Writes for each sample from `begin` up to `end` a triangle that it lies on, and its (u, v) there.
 *
 * Fails with MT_BAD_INDEX for a sample out of range. */
MT_API mt_status mt_lattice_patch_uvs(const mt_lattice *lattice, int32_t begin, int32_t end,
                                      int32_t *triangles, float *patch_uvs);
/* Writes how many faces each triangle would have at these levels, with its neighbours' vertices.
 *
 * Fails with MT_BAD_ARGUMENT for a level above MT_MAX_LEVEL. */
MT_API mt_status mt_lattice_count_faces(const mt_lattice *lattice, const uint8_t *levels,
                                        int64_t *counts);

/* Two lattices on the same triangles, and values of 4 bytes on the first. */
typedef struct {
    const mt_lattice *lattice, *other;
    /* For each of the other's triangles, the corner of the lattice that is its first. With `absent`
     * that may be -1, for a triangle that the lattice lacks. */
    const int32_t *firsts;
    const void *values; /* optional, `width` per sample; null stands for each sample's index */
    int32_t width;
    const void *absent; /* optional: the one value where the lattice has no sample at that point */
    void *result;       /* written: `width` values for each of the other's samples */
} mt_match_desc;

/* Gives each of the other's samples the values of the lattice's nearest one, of no finer level.
 *
 * Fails with MT_BAD_ARGUMENT for a width below 1, or above 1 without values, and MT_BAD_INDEX for a
 * corner out of range. */
MT_API mt_status mt_lattice_match(const mt_match_desc *desc, mt_job *job);
/* Writes for each sample the area that it stands for within its level, given each triangle's
 * area. */
MT_API void mt_lattice_areas(const mt_lattice *lattice, const float *triangle_areas, float *areas);
/* Writes the sample nearest to each of `count` points, which are given as a triangle and a (u, v)
 * in it. No sample is of a finer level than `most`, or than the optional `shown`, which has a level
 * for each triangle.
 *
 * Fails with MT_BAD_INDEX for a triangle out of range. */
MT_API mt_status mt_lattice_locate(const mt_lattice *lattice, const uint8_t *shown, int32_t most,
                                   const int32_t *triangles, const float *patch_uvs, size_t count,
                                   mt_job *job, int32_t *samples);
/* Measures how far each level of `values` lies from the finest level of `truth`. Both hold `width`
 * floats for each sample. Writes the largest distance to `worst` and the mean squared distance to
 * `mean_squares`, MT_MAX_LEVEL + 1 values for each triangle. Levels beyond a triangle's own repeat
 * its last. A level is given up once a distance passes `limit`; its figures are then too low. */
MT_API mt_status mt_lattice_compare(const mt_lattice *lattice, const float *truth,
                                    const float *values, int32_t width, float limit, mt_job *job,
                                    float *worst, float *mean_squares);
/* Frees a lattice. Free the surfaces that use it first. */
MT_API void mt_lattice_free(mt_lattice *lattice);

/* ---- Surface: one pose of the cage, smoothed and displaced ---- */

/* What a layer's maps hold: a height along the normal, or a vector in tangent or object space. */
typedef enum { MT_HEIGHT, MT_TANGENT_VECTOR, MT_OBJECT_VECTOR } mt_displacement;

/* How a layer without UVs finds the two coordinates that it transforms, from a point (x, y, z) in
 * its frame. MT_TRIPLANAR blends three views along the axes, and adds 0.5 to the coordinates. The
 * others take the angle about z in turns, from -0.5 to 0.5 with 0 at -y. MT_CYLINDER then takes z,
 * and MT_SPHERE the latitude in half turns. Unless the map ends, a turn must lead to whole periods
 * of it. */
typedef enum { MT_TRIPLANAR, MT_CYLINDER, MT_SPHERE } mt_mapping;

/* The maps that displace some faces, and how they lie on them. The displacement is (value -
 * midlevel) * strength * mask. */
typedef struct {
    mt_displacement kind;
    const mt_map *const *maps; /* for each tile: one map, or three for vectors */
    const int32_t *tiles;      /* optional, per tile: its UDIM number */
    int32_t tile_count;        /* 1 without UDIM tiles */
    const float *uvs;          /* optional, (u, v) per corner; null projects, by `mapping` */
    float transform[6];        /* rows of the 2x3 matrix applied to those coordinates */
    float strength, midlevel;
    float filter;    /* width in vertex spacings; 0 samples the full resolution */
    int32_t bicubic; /* nonzero: Catmull-Rom in place of bilinear */

    /* Optional: gives the value in place of maps, and `tile_count` is then 0. Unless the kind is
     * MT_HEIGHT its vector is added, times strength and mask. A program that reads tangents needs
     * MT_TANGENT_VECTOR; `uvs` and `transform` serve only for those. */
    const mt_program *program;

    mt_mapping mapping;
    /* Rows of the 3x3 matrix that gives a point's place for `mapping`, from its way from the middle
     * of the cage's bounds. Zeros divide by the longest side of those. */
    float frame[9];
} mt_layer;

/* One pose of a cage, ready to be evaluated. */
typedef struct mt_surface mt_surface;

/* One pose of a cage, and what shapes it. Vertices, corners and faces are the cage's. */
typedef struct {
    const float *positions;      /* xyz per vertex */
    const float *corner_normals; /* optional custom normals: xyz per corner */
    const float *mask;           /* optional, per vertex: scales height and Phong */
    const mt_layer *layers;
    int32_t layer_count;
    const int32_t *face_layers;  /* optional, per face: its layer, or -1; null means layer 0 */
    const mt_surface *reference; /* optional: the pose that triplanar maps and strips stick to */
    float phong;                 /* the strength of Phong smoothing, from 0 to 1 */
    float unit_scale[3];         /* heights are lengths in object space scaled by this; above 0 */

    const uint8_t *spared_faces; /* optional, per face: it stays in place, and coarse */
    float fade;                  /* the distance over which relief falls to 0 beside those */
    float up[3];     /* a unit vector or zero; along it, no relief sinks below the lowest vertex */
    int32_t outward; /* negate the heights on the cage's inverted faces */

    /* Optional: a micro-mesh, in place of layers. Every patch must then be a triangle. */
    const mt_lattice *lattice;
    const float *heights;           /* per sample of the lattice */
    float height_bound;             /* no height's absolute value is larger */
    const int32_t *patch_triangles; /* per patch: the lattice's triangle, corner for corner */
    int32_t own_normals; /* shade by the displaced surface alone, not from the cage's normals */
    /* Optional: its bands, as mt_surface_write_bands gives them, with 3 for each of the lattice's
     * triangles. Its spared faces only shape directions, since the heights hold the fade. */
    const int8_t *side_bands;
    float band_relief[2];
    int32_t keeps_normals; /* use corner_normals even on a cage that looks flat */
} mt_surface_desc;

/* Works out a pose's normals, directions and curves. The surface borrows the cage, and all that the
 * description points to, with the layers' arrays and maps.
 *
 * If the reference is displaced and spared alike, bands and borders lie where they do there, and
 * directions are carried from it as mt_output tells a host to. MT_ERROR mode needs a surface that
 * has its own instead.
 *
 * Fails with MT_NOT_FINITE for such a position, normal, mask, UV, fade, up or relief. Fails with
 * MT_BAD_ARGUMENT if the reference is of another cage; if a layer has both tiles and a program or
 * neither, or has UDIM numbers or tangents but no UVs; or if a lattice comes with layers, quads or
 * a triangle out of range. */
MT_API mt_status mt_surface_create(const mt_cage *cage, const mt_surface_desc *desc, mt_job *job,
                                   mt_surface **surface);
/* Returns the control normals as xyz per corner. Only the rows that corner_fans names are valid.
 * The array belongs to the surface. */
MT_API const float *mt_surface_get_normals(const mt_surface *surface);
/* Writes for each patch how many cells across it resolve its program's features, and keep chords
 * within about `tolerance` of the surface, in object units. It is 0 for a patch without a program.
 * This is found by probing, so a small feature that stands alone may be missed. */
MT_API mt_status mt_surface_measure_detail(const mt_surface *surface, float tolerance, mt_job *job,
                                           float *cells);
/* Returns for each corner the lowest one of its sector: the corners at a vertex that share an
 * upright direction. Returns null if no patch has a band or a border. The array belongs to the
 * surface. */
MT_API const int32_t *mt_surface_get_sectors(const mt_surface *surface);
/* Writes what a micro-mesh needs to have the same bands. `half_edge_bands` has 4 for each patch: 0
 * if that side has no band, -1 if it has one and its heights are negated, or else 1. `relief` takes
 * the least and the greatest height of the layers, which the bands make room for. */
MT_API void mt_surface_write_bands(const mt_surface *surface, int8_t *half_edge_bands,
                                   float *relief);
/* Returns for each edge the share of its Phong bulge that was taken away, or null if all are whole.
 * The array belongs to the surface. */
MT_API const float *mt_surface_get_stiffness(const mt_surface *surface);
/* The arrays of a half-edge table; none is optional. Row 4 * patch + k is the half-edge that leaves
 * corner k of that patch. A triangle's fourth row repeats its third corner. Each array needs 4 *
 * patch_count rows, and `vertices` and `masks` go on with 4 rows for each loose vertex. */
typedef struct {
    int32_t *corners;  /* the cage's corner that it leaves */
    int32_t *vertices; /* that corner's vertex, after welding */
    int32_t *edges;    /* its edge plus 1; 0 in a triangle's fourth row */
    int32_t *next;     /* the row of the corner that follows */
    float *masks;      /* the vertex's mask, or 1 */
    float *normals;    /* the corner's control normal, as xyz */
} mt_half_edges;

/* Writes the half-edge table, for a host that moves the result with the cage. */
MT_API mt_status mt_surface_write_half_edges(const mt_surface *surface, const mt_half_edges *table,
                                             mt_job *job);
/* Frees a surface. First free its plans, and the surfaces that have it as their reference. */
MT_API void mt_surface_free(mt_surface *surface);

/* ---- Plan: how fine, and the exact size of the result ---- */

/* What decides the density. docs/settings.md describes the modes. */
typedef enum { MT_FIXED, MT_DISTANCE, MT_EDGE_LENGTH, MT_SCREEN, MT_ERROR } mt_mode;
/* The kind of a camera. */
typedef enum { MT_PERSPECTIVE, MT_ORTHOGRAPHIC, MT_PANORAMIC } mt_projection;
/* What MT_SCREEN does with the surface outside every view. */
typedef enum { MT_COARSEN, MT_KEEP, MT_DELETE } mt_outside;

/* A camera, relative to the object. */
typedef struct {
    mt_projection projection;
    float to_camera[12]; /* a 3x4 matrix by rows, to a camera in world units that looks down -z */
    float left, right, bottom, top; /* the frame, at depth 1 if in perspective */
    float focal;                    /* pixels per unit of the frame, or per radian */
    float clip_start;               /* nearer points count as this deep */
} mt_view;

/* How fine the result is to be. A field that names modes is read only in those. */
typedef struct {
    mt_mode mode;
    mt_partition partition;
    mt_reduction inside;
    float factor;                      /* MT_FIXED, MT_DISTANCE: segments along an edge */
    float near_distance, far_distance; /* MT_DISTANCE: the factor falls between these */
    float edge_length;                 /* MT_EDGE_LENGTH: in world units */
    float pixels;                      /* MT_SCREEN: the length of an edge */
    float tolerance;                   /* MT_ERROR: in world units */

    float to_world[12];   /* MT_EDGE_LENGTH, MT_ERROR: the object's 3x4 matrix, by rows */
    const mt_view *views; /* MT_DISTANCE, MT_SCREEN: the result is fine enough for each */
    int32_t view_count;
    mt_outside outside;
    int32_t coarsen_back;  /* MT_SCREEN: faces that look away may be coarser */
    const float *density;  /* optional, per vertex: multiplies the factors */
    int32_t quads;         /* pair triangles where possible; not for MT_ERROR or levels */
    int64_t max_triangles; /* the budget, from 1 to MT_MAX_TRIANGLES */

    /* Optional, per patch: divide it 1-to-4, up to this many times. A surface with a lattice needs
     * this. It cannot go with quad patches, MT_ERROR or isolines. */
    const uint8_t *levels;

    /* A nonzero `line_density` gives that many isolines across each patch in place of faces, and
     * the mode is not used. `line_detail` is the factor along them, and `upright_lines` makes them
     * run upright rather than level. Their segments count against the budget. */
    int32_t line_density, upright_lines;
    float line_detail;

    /* Lower the relief where faces would cross. It is not read with levels or isolines. */
    int32_t avoid_collisions;
} mt_plan_desc;

/* The size of a plan's result, and what the plan achieved. */
typedef struct {
    int64_t vertices, edges, faces, corners, triangles;
    double density_scale; /* below 1 if the budget lowered the density */
    float error;          /* MT_ERROR: a close bound on it everywhere, in world units */
    uint64_t digest;      /* equal for plans that sample the cage at the same points */
    int32_t capped;       /* somewhere the mode asked for more than MT_MAX_SEGMENTS to an edge */
    int32_t lowered;      /* avoid_collisions has lowered some relief */
    int32_t crossings;    /* the triangles that cross another in spite of avoid_collisions */
} mt_counts;

/* Where a surface is sampled, and the index of every element of the result. */
typedef struct mt_plan mt_plan;

/* Decides where to sample the surface, lowering the density until the result fits the budget, and
 * writes the result's size to `counts`. The plan borrows the surface, but nothing of `desc`.
 *
 * Fails with MT_OVER_BUDGET if no density fits; counts->triangles is then the least that the cage
 * needs. Fails with MT_TOO_HIGH if MT_ERROR meets a coordinate of 1e12 or more, and with
 * MT_TOO_FINE if its relief is so fine that neither the budget nor 20 million triangles could show
 * it. Fails with MT_BAD_ARGUMENT if a mode lacks its view, the budget or line_density is out of
 * range, or `levels` breaks its rules. */
MT_API mt_status mt_plan_create(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                                mt_plan **plan, mt_counts *counts);
/* Returns the level chosen for each patch, or null if the description had no levels. The array
 * belongs to the plan. */
MT_API const uint8_t *mt_plan_get_levels(const mt_plan *plan);
/* Says where avoid_collisions has lowered relief, to within about half its height. Returns a number
 * of small boxes around those parts of the flat cage. Unless `boxes` is null, writes six floats for
 * each in no set order: its low and its high corner, in object space. */
MT_API size_t mt_plan_get_lowered(const mt_plan *plan, float *boxes);
/* Frees a plan. */
MT_API void mt_plan_free(mt_plan *plan);

/* A plan or a fill in the making, for hosts that have other work meanwhile. */
typedef struct mt_task mt_task;

/* Starts mt_plan_create on a thread of its own, or finishes a small plan at once. The task borrows
 * `surface`, `job`, `desc` and its arrays, and must be passed to mt_plan_finish. If the thread
 * cannot start, this fails with MT_NO_MEMORY and writes null. */
MT_API mt_status mt_plan_start(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                               mt_task **task);
/* Returns nonzero once finishing the task would not have to wait. */
MT_API int32_t mt_task_is_done(const mt_task *task);
/* Waits for the task and frees it. The outputs and the status are those of mt_plan_create. */
MT_API mt_status mt_plan_finish(mt_task *task, mt_plan **plan, mt_counts *counts);

/* ---- Fill: write the result into the caller's arrays ---- */

/* How the values on points and corners reach new ones. Those on edges and faces are always
 * copied. */
typedef enum {
    MT_BLEND_FLOATS,
    MT_BLEND_SRGB_BYTES,
    MT_COPY_NEAREST,
    MT_COPY_EXACT /* zero on all but the cage's own vertices */
} mt_carry;

/* Values to carry from the cage to the result. `source` has a value for each such element of the
 * cage, with edges as in mt_cage_tables. `target` takes one for each of the result's. Edges inside
 * a face get zeros. */
typedef struct {
    mt_element element;
    mt_carry carry;
    int32_t size; /* bytes per value, 1 to 64: whole floats to blend, or 4 for sRGB bytes */
    const void *source;
    void *target;
} mt_attribute;

/* The arrays that mt_fill writes, sized by mt_counts. All are optional. `normals`, and all that is
 * per vertex, need `positions`; without those the surface is not evaluated.
 * `vertex_tangent_offsets` needs `vertex_patch_uvs`, and `vertex_band_terms` needs both. */
typedef struct {
    float *positions; /* xyz per vertex */
    float *normals;   /* xyz per vertex or corner, as the cage's shading says; null if flat */
    /* With normals per corner, xyz per vertex: the one that all its corners have. It is zero on
     * creases and at the cage's vertices. */
    float *vertex_normals;

    int32_t *edge_vertices;   /* 2 per edge */
    int32_t *face_offsets;    /* per face: its first corner; the end of the last is not written */
    int32_t *corner_vertices; /* per corner */
    int32_t *corner_edges;    /* per corner: the edge that leaves it */

    /* Per vertex: the patch that it lies on. Loose vertex i has the patch patch_count + i. */
    int32_t *vertex_patches;
    float *vertex_patch_uvs; /* per vertex: its u and v in that patch, and its height */

    /* Per vertex: its displacement along the patch's u and v tangents, as 2 floats. The height is
     * then the part along the direction that the patch's vertices give. */
    float *vertex_tangent_offsets;
    /* 3 floats per vertex, with which a host needs no bands. The last is the share by which that
     * direction is first mixed with the one that the patch's sectors give. The rest of the
     * displacement then heads along A + unit direction x B, where the tangent offsets give A and
     * the first 2 floats give B, as multiples of the tangents at the vertex. Its length is that of
     * those 4 numbers. */
    float *vertex_band_terms;

    /* For a host that shades by the undisplaced surface. Per vertex: its position there, as xyz;
     * the normal there, as xyz, which on a crease is one side's; and the share of the layer's
     * displacement that masks, spared faces and fading take away. */
    float *vertex_bases, *vertex_base_normals, *vertex_spared_shares;

    int32_t *face_patches;   /* per face: the patch that it lies on */
    float *corner_patch_uvs; /* per corner: its u and v in that patch */

    const mt_attribute *attributes;
    int32_t attribute_count;

    /* One float per vertex, which takes what plain UV height maps and programs of heights gave
     * inside subpatches. With `reuse_height_cache` these are read in place of the maps. That suits
     * a plan with the same digest, whose surface differs only in strength or midlevel. */
    float *height_cache;
    int32_t reuse_height_cache;
} mt_output;

/* Evaluates the surface where the plan says, and writes the mesh and its attributes. It keeps no
 * pointer, and may be called again for the same plan.
 *
 * Fails with MT_BAD_ARGUMENT if the outputs or an attribute's size break the rules above. */
MT_API mt_status mt_fill(const mt_plan *plan, const mt_output *output, mt_job *job);
/* Starts mt_fill on a thread of its own. Other arrays of the plan may be filled meanwhile. The task
 * borrows all arguments and their arrays, and must be passed to mt_fill_finish. If the thread
 * cannot start, this fails with MT_NO_MEMORY and writes null. */
MT_API mt_status mt_fill_start(const mt_plan *plan, const mt_output *output, mt_job *job,
                               mt_task **task);
/* Clears the job's `caller_is_busy`, waits for the task and frees it. The status is mt_fill's. */
MT_API mt_status mt_fill_finish(mt_task *task);

/* A vertex's weight in one vertex group. */
typedef struct {
    int32_t group;
    float weight;
} mt_weight;

/* All weights of one vertex. `weights` is null if it has none. */
typedef struct {
    mt_weight *weights;
    int32_t count, unused;
} mt_vertex_weights;

/* Copies the weights of `count` vertices into one array, in their order. */
MT_API void mt_weights_pack(const mt_vertex_weights *vertices, int32_t count, mt_weight *weights);

/* A cage's vertex groups, and where a result's vertices lie on it. Indices are not checked. */
typedef struct {
    int32_t group_count;
    const int64_t *starts;         /* per vertex of the cage, and one more: its first weight */
    const mt_weight *weights;      /* whose groups are below `group_count` */
    const int32_t *patch_vertices; /* the `vertices` of mt_half_edges */
    int32_t vertex_count;          /* of the result */
    const int32_t *patches;        /* the `vertex_patches` of mt_output */
    const float *patch_uvs;        /* its `vertex_patch_uvs` */
} mt_weights_desc;

/* Holds the weights of a result. */
typedef struct mt_weights mt_weights;

/* Blends the weights at each vertex of the result, and points `vertices` at those above 0, by
 * rising group. They last until the object is freed. It borrows nothing. */
MT_API mt_status mt_weights_create(const mt_weights_desc *desc, mt_job *job,
                                   mt_vertex_weights *vertices, mt_weights **weights);
MT_API void mt_weights_free(mt_weights *weights);

/* ---- Solid: whether a mesh can be printed ---- */

/* What mt_measure_solid finds. */
typedef struct {
    float low[3], high[3]; /* the corners of the triangles' bounding box; 0 without triangles */
    double volume;         /* negative for a mesh that is inside out */
    int64_t open_edges;    /* that only one triangle has */
    int64_t crossings;     /* triangles that pass through another, or overlap it in one plane */
} mt_solid_measures;

/* Measures a mesh, from xyz for each vertex and 3 vertices for each triangle. Triangles that only
 * touch, within the rounding of their coordinates, do not cross.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count or more than MT_MAX_TRIANGLES, MT_BAD_INDEX for a
 * vertex out of range, and MT_NOT_FINITE for such a position. */
MT_API mt_status mt_measure_solid(const float *positions, int32_t vertex_count,
                                  const int32_t *triangles, int32_t triangle_count, mt_job *job,
                                  mt_solid_measures *measures);

/* ---- Preview: a surface and a plan as tables for the shaders in microtess/preview ---- */

/* A texel is 4 floats. An index is stored as the float whose bits are index + MT_INDEX_BIAS, since
 * Blender uploads only floats and GPUs may flush denormal ones. */
enum {
    MT_INDEX_BIAS = 16777216,
    MT_PATCH_TEXELS = 27,
    MT_SUBPATCH_TEXELS = 7,
    MT_BAND_FLOATS = 1048576
};

/* Writes MT_BAND_FLOATS floats that say how two rows of a pattern are stitched, for all their
 * lengths. They are the same for every plan. */
MT_API mt_status mt_preview_bands(float *bands);

/* The room that mt_preview_layers needs: 4 floats for each of `texels`, and 1 for each of
 * `heights`. It also says what the shaders must be able to do. */
typedef struct {
    int64_t texels, heights;
    uint64_t maps_digest; /* equal for living surfaces that have the same maps */
    /* 1 if there are bands or borders; tiles or projections; vector maps; bicubic maps. */
    int32_t has_strips, has_mappings, has_vectors, has_bicubic;
} mt_layer_sizes;

/* Describes the surface's layers in `texels`, copies all their maps to `heights`, and returns the
 * sizes of both. Both are optional, so a first call with neither gives the sizes. */
MT_API mt_layer_sizes mt_preview_layers(const mt_surface *surface, float *texels, float *heights);

/* Returns the number of texels that mt_preview_patches writes. */
MT_API int64_t mt_preview_patch_texels(const mt_surface *surface);

/* Writes the coefficients of each patch, as MT_PATCH_TEXELS texels, and then their bands and
 * borders. The optional `uvs`, a pair for each corner, are for shading.
 *
 * Fails with MT_BAD_ARGUMENT if a layer has a program, which the shaders cannot run. */
MT_API mt_status mt_preview_patches(const mt_surface *surface, const float *uvs, mt_job *job,
                                    float *patches);

/* A plan's counts, as the preview needs them. The first `cage_edge_samples` of the edge samples lie
 * on the cage's edges, and `pins` counts the result's vertices there. `even_bands` is 1 if rows are
 * stitched by nearness, and 0 for Direct3D's order. */
typedef struct {
    int32_t subpatches, edge_samples, cage_edge_samples, pins, even_bands;
} mt_plan_sizes;

/* Returns the counts that size the arrays of the next four functions. */
MT_API mt_plan_sizes mt_preview_sizes(const mt_plan *plan);

/* Writes a texel for each edge sample. They are the same for every pose. */
MT_API mt_status mt_preview_edges(const mt_plan *plan, mt_job *job, float *edge_samples);

/* Writes xyz for each pin. The shaders copy those positions, so that neighbouring patches agree to
 * the bit. `pose` is any surface of the plan's cage.
 *
 * Fails with MT_BAD_ARGUMENT if `pose` is of another cage. */
MT_API mt_status mt_preview_pins(const mt_plan *plan, const mt_surface *pose, mt_job *job,
                                 float *pins);

/* A view of a pose. Its matrices are 4 x 4, row by row, from the object to OpenGL's clip space. */
typedef struct {
    const float *patches; /* from mt_preview_patches for the pose */
    const double *to_clip;
    const double *earlier; /* optional: the `to_clip` that the mt_culled was last written for */
    float sphere[4];       /* with `earlier`: the centre and radius of one that holds the pose */
} mt_cull_desc;

/* What a view may see. The arrays have a value for each of the plan's subpatches. */
typedef struct {
    float *depths; /* -1 if it cannot be seen; else a bound below its distance from the near plane,
                      of 0 or more, from when it was last tested */
    float *slacks; /* how far the frustum's planes may move before it is tested again */
    int32_t triangles; /* of those that may be seen */
} mt_culled;

/* Writes what a view may see. With `earlier`, it updates what it wrote for the same plan and pose,
 * and tests only the subpatches that the view's move may have brought in or out. The plan must be
 * made without `quads` and `levels`.
 *
 * Fails with MT_BAD_ARGUMENT if `pose` is of another cage, or for a plan of MT_ERROR. */
MT_API mt_status mt_preview_cull(const mt_plan *plan, const mt_surface *pose,
                                 const mt_cull_desc *desc, mt_job *job, mt_culled *culled);

/* Which subpatches are drawn, and in which groups. */
typedef struct {
    const float *bands, *depths; /* from mt_preview_bands, and mt_preview_cull for the plan */
    const int32_t *face_groups;  /* optional, per face; the triangles of a group come together */
    int32_t group_count;         /* at least 1 */
} mt_strips_desc;

/* The totals of the subpatches that may be seen. Each has room for as many points as its strip has
 * pairs of them, if that is more than it needs. */
typedef struct {
    int32_t subpatches, points;
} mt_seen;

/* Writes MT_SUBPATCH_TEXELS texels for each subpatch whose depth is not -1, by group, and roughly
 * from near to far within each. `group_starts` takes group_count + 1 values: where each group's
 * triangle strip begins, in pairs of points, and then where the last ends.
 *
 * Fails with MT_BAD_INDEX for a group out of range. Fails with MT_BAD_ARGUMENT without a group, or
 * if the shaders have no pattern for a subpatch. */
MT_API mt_status mt_preview_subpatches(const mt_plan *plan, const mt_strips_desc *desc,
                                       float *subpatches, int32_t *group_starts, mt_seen *seen);

/* ---- View-filtered colour ---- */

/* An expanded micro-mesh, its colours and a view of it. */
typedef struct {
    mt_view view; /* not panoramic */
    int32_t vertex_count, face_count;
    const float *positions;                /* xyz per vertex */
    const int32_t *faces, *face_triangles; /* per face: 3 vertices; its triangle of the lattice */
    const float *corner_patch_uvs;         /* per face: 3 (u, v) pairs in that triangle */
    const mt_lattice *lattice;
    const uint8_t *shown;       /* the faces' level, per triangle of the lattice */
    const int32_t *entries;     /* per sample: its row of the palette */
    const float *palette;       /* entry_count rows */
    int32_t entry_count, width; /* floats in a row, up to MT_MAX_COMPONENTS */
    float *values; /* written: a row per vertex; those of hidden ones stay as they are */
} mt_filter_desc;

/* Gives each visible vertex the mean colour of its own surface over one pixel around it.
 *
 * Fails with MT_BAD_INDEX for a vertex, triangle or entry out of range. Fails with MT_BAD_ARGUMENT
 * for a negative count, a width out of range, a panoramic view, or a frame with a side under a
 * quarter of a pixel or over 32768 pixels. */
MT_API mt_status mt_view_filter(const mt_filter_desc *desc, mt_job *job);

/* ---- Tracer: rays and nearest points against a dense mesh ---- */

/* `count` queries, and the arrays that take an answer for each. */
typedef struct {
    size_t count;
    const float *origins;       /* xyz */
    const float *directions;    /* optional xyz; null finds nearest points, not hits */
    const float *max_distances; /* needed with directions, and then in lengths of each */
    int32_t facing;             /* 0, or the sign along the ray that a hit's normal must have */
    int32_t *triangles;         /* written: the triangle found, or -1 for a miss */
    float *patch_uvs;           /* written: (u, v) in that triangle */
    float *distances;           /* written: for a ray, signed and in lengths of its direction */
} mt_trace_desc;

/* A mesh in a tree of bounding boxes. */
typedef struct mt_tracer mt_tracer;

/* Builds a tree of boxes over a mesh, from xyz for each vertex and 3 vertices for each triangle.
 * The tracer borrows nothing.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count, no triangles or more than MT_MAX_TRIANGLES,
 * MT_BAD_INDEX for a vertex out of range, and MT_NOT_FINITE for such a position. */
MT_API mt_status mt_tracer_create(const float *positions, int32_t vertex_count,
                                  const int32_t *triangles, int32_t triangle_count, mt_job *job,
                                  mt_tracer **tracer);
/* Finds each ray's nearest hit, ahead or behind, or else the point of the mesh nearest to each
 * origin. What lies beyond the maximum distance is a miss.
 *
 * Fails with MT_BAD_ARGUMENT for directions without max_distances. */
MT_API mt_status mt_trace(const mt_tracer *tracer, const mt_trace_desc *desc, mt_job *job);
/* Frees a tracer. */
MT_API void mt_tracer_free(mt_tracer *tracer);

/* Some samples of a lattice, on a surface that has its triangles as patches, corner for corner. */
typedef struct {
    const mt_surface *surface;
    const mt_lattice *lattice;
    const mt_plan *plan;    /* optional: maps are filtered as for it, or else not at all */
    const int32_t *samples; /* optional, and quickest in rising order; null takes the first ones */
    size_t count;

    /* The outputs, each optional, with a row for each of those samples. */
    float *positions, *directions; /* xyz */
    float *heights;
    int32_t *triangles; /* one that it lies on */
} mt_sample_desc;

/* Evaluates the surface there, as mt_fill would for a vertex.
 *
 * Fails with MT_BAD_ARGUMENT for other patches, a plan of another surface or a count above
 * MT_MAX_TRIANGLES, and with MT_BAD_INDEX for a sample out of range. */
MT_API mt_status mt_surface_sample(const mt_sample_desc *desc, mt_job *job);

/* Some rows of a lattice's triangle. With n = 2^level, row j has 2 (n - j) - 1 small triangles, its
 * cells, in the order of rising u. Each is one face, or several beside a finer triangle. */
typedef struct {
    int32_t triangle, first_row, end_row;
} mt_slab;

/* Some cells of a lattice, and room for their faces. */
typedef struct {
    const mt_lattice *lattice;
    const mt_slab *slabs;
    size_t slab_count;
    const uint8_t *wanted; /* optional, for each cell of those slabs */
    size_t room;           /* in faces */

    int32_t *faces;          /* written: 3 samples each, which are the finest at their points */
    int32_t *face_patches;   /* written: the lattice's triangle */
    float *corner_patch_uvs; /* optional, written: (u, v) per corner */
} mt_faces_desc;

/* Lists the faces that mt_fill makes of these cells, and writes how many there are.
 *
 * Fails with MT_BAD_INDEX for a slab out of range, and MT_OVER_BUDGET for too little room. */
MT_API mt_status mt_lattice_faces(const mt_faces_desc *desc, size_t *count);

/* Slabs of a micro-mesh, and the surface that they stand for. */
typedef struct {
    const mt_lattice *lattice;
    const float *positions; /* xyz per sample */
    const mt_slab *slabs;
    size_t slab_count;
    const mt_surface *surface; /* as in mt_sample_desc */
    const uint8_t *levels;     /* these four as in mt_measure_desc */
    float tolerance, precision, known;

    uint8_t *doubtful;                     /* written, for each cell of the slabs */
    float *largest, *mean_squares, *areas; /* written, for each slab: of its other cells */
} mt_sieve_desc;

/* Finds the cells whose faces mt_measure must search, to know the largest distance and whether each
 * slab keeps the tolerance, or on a surface with bands each cell. It measures the others itself,
 * in a fraction of the time.
 *
 * Fails with MT_BAD_ARGUMENT for other patches, and with MT_BAD_INDEX for a slab out of range. */
MT_API mt_status mt_sieve(const mt_sieve_desc *desc, mt_job *job);

/* Triangles whose distance from another shape is wanted. Each stands for its part of the surface if
 * that is given, and otherwise for itself. Distances lead from there to the target if that is
 * given, and otherwise to the triangle. */
typedef struct {
    int32_t vertex_count, face_count;
    const float *positions;        /* xyz per vertex */
    const int32_t *faces;          /* 3 vertices each */
    const mt_surface *surface;     /* optional; it is read unfiltered, and its seams are bridged */
    const int32_t *face_patches;   /* with a surface: per face */
    const float *corner_patch_uvs; /* with a surface: (u, v) per corner */
    const uint8_t *levels;         /* with a surface, per patch: the level that shows all detail */
    const mt_tracer *target;       /* optional */
    float tolerance;               /* a face that goes beyond this distance must be found out */
    float precision;               /* differences in distance that do not matter; above 0 */
    float known;                   /* the largest distance elsewhere; no less is searched for */
    int32_t least_depth; /* without a surface: so many divisions trust no bend, however small */

    /* The outputs, with a value for each face. */
    float *largest;      /* the largest distance found */
    int32_t *nearest;    /* the triangle that this distance leads to, or -1 */
    float *mean_squares; /* of the distance */
    float *areas;
} mt_measure_desc;

/* Measures distances, between the vertices too. The search goes on until it has the largest of all
 * faces to about 1%, and knows of each face whether it keeps the tolerance. A face's own `largest`
 * may be off either way where neither is in doubt.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count, no precision, or neither surface nor target, and
 * with MT_BAD_INDEX for a vertex or patch out of range, or a patch that is no triangle. */
MT_API mt_status mt_measure(const mt_measure_desc *desc, mt_job *job);

/* ---- Levels of detail: a mesh on fewer of its own vertices ---- */

/* A mesh of triangles, and the values on it. A difference in values counts as a distance. Scale all
 * of them so that the mesh is about 1 across. */
typedef struct {
    int32_t vertex_count, triangle_count;
    const float *positions;   /* xyz per vertex */
    const int32_t *triangles; /* 3 vertices each */

    /* A row of `corner_width` values per corner, of which the first two are UVs. Only the first
     * `measured_width` count as errors. A seam lies wherever any differ by over `seam_tolerance`.
     */
    const float *corner_values;
    int32_t corner_width, measured_width;
    float seam_tolerance;

    const float *vertex_values; /* a row of `vertex_width` values per vertex */
    int32_t vertex_width;

    /* Makes a micro-mesh's cage: triangles stay full and even, and every change collapses a vertex
     * onto another, which stays where it is. */
    int32_t makes_cage;
} mt_simplify_desc;

/* A mesh on its way through ever smaller levels. Unlike other objects, it changes. */
typedef struct mt_simplifier mt_simplifier;

/* Starts from the given mesh, less the triangles that name a vertex twice. The simplifier borrows
 * the description's arrays.
 *
 * Fails with MT_BAD_ARGUMENT for a negative or huge count, for no triangles, or unless 2 <=
 * measured_width <= corner_width. Fails with MT_BAD_INDEX for a vertex out of range, and
 * MT_NOT_FINITE for such a position or value. */
MT_API mt_status mt_simplifier_create(const mt_simplify_desc *desc, mt_job *job,
                                      mt_simplifier **simplifier);
/* Takes one step towards `target` triangles, with the least largest error from the given mesh that
 * it finds, and writes how many are left. Call it with the same values until `is_done` is nonzero.
 * More are then left only if no collapse is within `max_error`, which must not fall from one level
 * to the next. Parts, holes and handles stay, and no step turns a triangle over, in space or in its
 * UVs. It fails only if it is cancelled. */
MT_API mt_status mt_simplifier_sweep(mt_simplifier *simplifier, int32_t target, float max_error,
                                     mt_job *job, int32_t *triangle_count, int32_t *is_done);

/* The arrays of a level, each sized by the triangles that are left. */
typedef struct {
    int32_t *sources;  /* per triangle: the given one that it stands for */
    int32_t *vertices; /* 3 per triangle */
    int32_t *corners;  /* 3 per triangle: the given corner whose values it has */
    float *positions;  /* 3 xyz per triangle: its vertices, moved to fit better */
} mt_lod;

/* Writes the mesh as it is now. */
MT_API void mt_simplifier_write(const mt_simplifier *simplifier, const mt_lod *level);
/* Writes for each vertex of a cage's given mesh the one that it was collapsed onto, and a time that
 * is earlier than those of all its neighbours then. A vertex that is left has itself, and
 * INT32_MAX. It writes nothing unless the simplifier `makes_cage`. */
MT_API void mt_simplifier_write_history(const mt_simplifier *simplifier, int32_t *parents,
                                        int32_t *times);
/* Frees a simplifier. */
MT_API void mt_simplifier_free(mt_simplifier *simplifier);

/* ---- Normal maps ---- */

/* Finds for each texel of a repeating square map the first triangle that covers its centre. `uvs`
 * holds 3 (u, v) pairs per triangle; one with a UV that is not within 30000 of 0 is left out.
 * `owners` takes that triangle or -1, and `tiles` the whole u and v of the repeat in which it
 * does so. Both go in rows from v = 0 up.
 *
 * Fails with MT_BAD_ARGUMENT for a size outside 1 to MT_MAX_MAP_SIDE. */
MT_API mt_status mt_rasterise(const float *uvs, int32_t triangle_count, int32_t size, mt_job *job,
                              int32_t *owners, int16_t *tiles);

/* Writes the displaced surface's shading normal, as xyz, at each of `count` points. A point is one
 * of `patches` and one pair of `uvs`, in a UV map that has a pair of `corner_uvs` for each corner
 * of the cage. Each normal is the mean over a square of the side `texel` in that map.
 *
 * Fails with MT_BAD_INDEX for a patch out of range, and MT_BAD_ARGUMENT for a micro-mesh. */
MT_API mt_status mt_surface_normals(const mt_surface *surface, const float *corner_uvs, float texel,
                                    const int32_t *patches, const float *uvs, size_t count,
                                    mt_job *job, float *normals);

/* Triangles with a tangent frame at each corner. */
typedef struct {
    int32_t triangle_count;
    const float *uvs;      /* 3 (u, v) pairs per triangle */
    const float *normals;  /* 3 xyz per triangle */
    const float *tangents; /* 3 per triangle: xyz, and the sign of the bitangent */
} mt_frames;

/* Replaces `count` normals by the unit vectors that give them back in MikkTSpace. Each lies on one
 * of `triangles`, at one pair of `uvs`. Where there is no frame or no normal, that is (0, 0, 1).
 *
 * Fails with MT_BAD_INDEX for a triangle out of range. */
MT_API mt_status mt_to_tangent_space(const mt_frames *frames, const int32_t *triangles,
                                     const float *uvs, size_t count, mt_job *job, float *normals);

/* Spreads the colours of a square RGBA image from the texels whose alpha is 255 into all others,
 * which must have an alpha of 0, and makes those opaque too.
 *
 * Fails with MT_BAD_ARGUMENT for a size outside 1 to MT_MAX_MAP_SIDE. */
MT_API mt_status mt_fill_margins(uint8_t *pixels, int32_t size);

/* ---- The codes of .mtess files: see docs/mtess.md. Any input is safe to unpack. ---- */

/* A triangle mesh with whole-number positions, and its code as a walk across its sides. */
typedef struct {
    int32_t vertex_count, triangle_count, step_count, reference_count;
    uint8_t *steps;      /* step_count; to pack, room for 6 a triangle */
    int32_t *references; /* reference_count; to pack, room for 3 a triangle */
    int32_t *residuals;  /* xyz per vertex */
    int32_t *triangles;  /* 3 vertices each, in the walk's order */
    int32_t *positions;  /* xyz per vertex, in the walk's order */
} mt_cage_code;

/* Codes a mesh. On entry `code` has the mesh's vertex and triangle counts, and room in its arrays.
 * `triangles` holds 3 vertices each, and `positions` xyz per vertex. Writes all of the code's
 * arrays and counts, without the unused vertices. `sources` takes 3 values per triangle: the given
 * corner that each packed one came from.
 *
 * Fails with MT_BAD_ARGUMENT for a negative or huge count, and MT_BAD_INDEX for a vertex out of
 * range. */
MT_API mt_status mt_cage_pack(const int32_t *triangles, const int32_t *positions,
                              mt_cage_code *code, int32_t *sources);
/* Reads the code's counts, steps, references and residuals, and writes its triangles and positions.
 *
 * Fails with MT_BAD_ARGUMENT for a negative or huge count of vertices or triangles, and
 * MT_BAD_INDEX if the code makes no sense. */
MT_API mt_status mt_cage_unpack(const mt_cage_code *code);

/* Sets each sample of a level to the mean of its two parents, rounded down, plus the next residual
 * times `unit`. With a unit above 1, a sample whose parents are equal uses no residual. There are
 * `width` planes of `residual_count` residuals, and as many of values for all samples.
 *
 * Fails with MT_BAD_ARGUMENT for a width below 1 or a level outside 1 to MT_MAX_LEVEL, and with
 * MT_BAD_INDEX for too few or too many residuals. */
MT_API mt_status mt_samples_restore(const mt_lattice *lattice, int32_t level,
                                    const int32_t *residuals, int32_t residual_count, int32_t unit,
                                    int32_t width, int32_t *values);
/* Moves each parent of a level's samples to the mean of its children, each of which gives half of
 * its area to each parent. Where they cover less than a parent's own area, its own value counts.
 * `values` has `width` floats for each sample of the lattice.
 *
 * Fails with MT_BAD_ARGUMENT for a width below 1 or a level outside 1 to MT_MAX_LEVEL. */
MT_API mt_status mt_samples_average(const mt_lattice *lattice, int32_t level, const float *areas,
                                    int32_t width, float *values);

/* The samples of one level from `begin` up to `end`, and how to round them. */
typedef struct {
    const mt_lattice *lattice;
    int32_t begin, end, width;
    const float *wanted; /* `width` for each of those samples */
    double scale;        /* by which they are multiplied */
    int32_t unit;
    float threshold; /* a difference is rounded away from 0 beyond this share of a unit */
    int32_t *values; /* `width` planes of all the lattice's samples; earlier levels are read */
} mt_round_desc;

/* Rounds each sample to the mean of its parents as they are rounded, plus whole units. One of level
 * 0 is rounded to the nearest unit, and with a unit above 1, a copy keeps its parent's value.
 *
 * Fails with MT_BAD_ARGUMENT for a unit or width below 1 or a threshold outside 0.5 to 1, with
 * MT_BAD_INDEX for samples not of one level, and with MT_OVER_BUDGET for a value not within 2^28.
 */
MT_API mt_status mt_samples_round(const mt_round_desc *desc, mt_job *job);
/* Writes for each of `count` keys the entry that has it. A key is `width` numbers, stored as
 * planes: `entry_keys` holds `width` planes of `entry_count` values, and `keys` as many of `count`.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count. Fails with MT_BAD_INDEX if a key has no entry,
 * two entries have one key, or the entries were forged to collide in the hash table. */
MT_API mt_status mt_keys_find(const int32_t *entry_keys, int32_t entry_count, const int32_t *keys,
                              int32_t count, int32_t width, int32_t *entries);

/* ---- What other programs store ---- */

/* A mesh as Blender holds it, with normals that are plain vectors. */
typedef struct {
    int32_t vertex_count, edge_count, face_count, corner_count;
    const float *positions;         /* xyz per vertex */
    const int32_t *face_starts;     /* each face's first corner; it ends where the next starts */
    const int32_t *corner_vertices; /* one per corner */
    const int32_t *corner_edges;    /* the edge from each corner to the next */
    const uint8_t *flat_faces;      /* optional: nonzero for a face that shades flat */
    const float *normals;           /* xyz per vertex, or per corner */
    int32_t at_corners;             /* nonzero: the normals are the corners' */
} mt_fan_mesh;

/* Writes the normals as the two angles per corner that Blender stores, which turn with the faces.
 * `sharp_edges` has a flag for each edge, and gets one where the normals differ across an edge.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count or a mesh without faces, and MT_BAD_INDEX for an
 * index out of range or faces out of order. */
MT_API mt_status mt_encode_normals(const mt_fan_mesh *mesh, mt_job *job, uint8_t *sharp_edges,
                                   int16_t *angles);

/* One value for each corner. */
typedef struct {
    const void *values;
    int32_t size; /* of a value, in bytes */
} mt_column;

/* Finds the corners of each vertex that have the same bits in all columns. The first of each such
 * set is its model. `models` takes those corners in order, and needs room for all. `corner_models`
 * takes each corner's place in `models`. A vertex with over 16 sets may get equal models.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count, and MT_BAD_INDEX for a vertex out of range. */
MT_API mt_status mt_share_corners(const int32_t *corner_vertices, int32_t corner_count,
                                  int32_t vertex_count, const mt_column *columns,
                                  int32_t column_count, int32_t *models, int32_t *model_count,
                                  int32_t *corner_models);

enum { MT_NUMBER_BYTES = 32 };

/* Writes the string `row` `count` times, with the next of `values` in place of each %. `decimals`
 * has the most places after the point for each % of the row. What is not finite becomes "nan".
 * For each row, `text` needs room for the string and MT_NUMBER_BYTES a number. It gets no
 * terminator; `length` takes its length.
 *
 * Fails with MT_BAD_ARGUMENT for a negative count, or decimals outside 0 to 18. */
MT_API mt_status mt_format_rows(const char *row, const double *values, const int32_t *decimals,
                                int32_t count, mt_job *job, char *text, int64_t *length);

/* Turns tabs into spaces and removes the spaces that begin a line, in place. It shortens `length`
 * accordingly, and returns the number of line feeds. */
MT_API int32_t mt_tidy_lines(char *text, int32_t *length);

enum { MT_OTHER_LINE = -1, MT_BAD_LINE = -2 };

/* Reads the numbers of those lines that begin with the string `keyword`, which may be empty. They
 * are decimal, or nan or inf, and have spaces between them. Only lines that end in a line feed are
 * read. For each of those, `counts` takes how many numbers it has, or MT_OTHER_LINE if it lacks the
 * keyword, or MT_BAD_LINE if it has anything else after it. `values` takes the numbers of the good
 * lines, to 15 digits, and needs room for length / 2. Returns how many it took. */
MT_API int32_t mt_read_rows(const char *text, int32_t length, const char *keyword, double *values,
                            int32_t *counts);

#endif
