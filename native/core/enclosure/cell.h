/* Encloses the displaced surface over a cell, which is a triangle in a patch's domain. A cell on an
 * edge repeats its second corner. The enclosure holds for the unfiltered surface. */
#pragma once

#include "enclosure/model.h"
#include "kernels/kernels.h"

/* A line where the surface may jump, in or near a cell. Lengths are in the cell's `reach`. */
typedef struct {
    Floats distances; /* of the corners, with a sign for their side */
    float blur;       /* how far the true line may lie from that straight one */
    int32_t order;    /* 0 if there is no step; a later one may be the work of an earlier one */
} Step;

enum { MOST_HINTS = 12 };

typedef struct {
    Model u, v;
    Vec3 sides[2]; /* in the world, from the first corner to the others; only if `reach` is set */
    float reach;   /* a step counts as near within about this distance; 0 if there can be none */
    /* A map's deviation from a plane need not be found exactly below the first of these, or bounded
     * above the second. They are in object units. */
    float negligible, decisive;
    float noise; /* see direction_noise */
    ScanKernel *scan;

    Step step;
    bool is_singular; /* it may have detail at any scale */
    /* Where the surface may lie farthest from a plane, as shares of the way to corners 1 and 2. */
    Vec2 hints[MOST_HINTS];
    int hint_count;
} Cell;

/* Directions that differ by less than this count as one, since they move no relief by more than
 * `slack`, in object units. Those of a flat face differ by what solving for them leaves. */
static inline float direction_noise(const mt_surface *surface, float slack) {
    return clampf(slack / relief_height(surface), 1e-6f, 1e-4f);
}

static inline void add_hint(Cell *cell, Vec2 at) {
    if (cell->hint_count < MOST_HINTS)
        cell->hints[cell->hint_count++] = at;
}

static inline Step earlier(Step a, Step b) {
    return a.order && (!b.order || a.order <= b.order) ? a : b;
}

/* The most that a polynomial changes over its patch. */
static inline float variation(Bilinear b) {
    return fabsf(b.du) + fabsf(b.dv) + fabsf(b.duv);
}

/* Whether the triplanar views have the same weights all over a patch. */
static inline bool has_one_box_normal(const PatchCoefficients *coefficients) {
    const Bilinear3 *normal = &coefficients->box_normal;
    return variation(normal->x) + variation(normal->y) + variation(normal->z) < 1e-6f;
}

static inline Model blended(const Cell *cell, Bilinear b) {
    return (Model){blend(b, cell->u.corners, cell->v.corners),
                   blend(b, cell->u.middles, cell->v.middles), 0};
}

static inline Model3 blended3(const Cell *cell, const Bilinear3 *b) {
    return (Model3){blended(cell, b->x), blended(cell, b->y), blended(cell, b->z)};
}

/* ---- steps.c ---- */

/* The step where a function changes its sign, if that is near. */
Step step_at_zero(const Cell *cell, Model function, int32_t order);
/* The step where it passes the whole number that is nearest to it. */
Step step_at_whole(const Cell *cell, Model function, int32_t order);
/* Adds hints where a function is 0, since the surface has a kink there. */
void hint_at_zero(Cell *cell, Model function);
/* The angle of the point (x, y), on the branch that holds the first corner's. It is UNKNOWN around
 * the origin. */
Model enclose_angle(Model y, Model x);
/* The origin, where all angles meet. It is no line, so it is never straight. */
Step step_at_origin(const Cell *cell, Model y, Model x, int32_t order);
/* Whether the angle may jump from a half turn to its negative, and where. */
bool angle_may_jump(Model y, Model x);
Step step_of_angle(const Cell *cell, Model y, Model x, int32_t order);

/* ---- lookup.c ---- */

typedef enum { BILINEAR, CATMULL_ROM, B_SPLINE } Interpolation;

/* How a map is read. */
typedef struct {
    const mt_map *map; /* it must have its blocks */
    Interpolation interpolation;
    bool fades; /* as MT_OP_IMAGE has it; the jump of MT_CLIP is left to the caller */
    float gain; /* about how far a value of 1 moves the surface; 0 if that is not known */
} Lookup;

Model enclose_lookup(Cell *cell, Lookup lookup, Model s, Model t);

/* ---- layer.c, program.c and voronoi.c ---- */

/* One channel of a layer's maps, less the midlevel. `gain` is as in Lookup. */
Model enclose_maps(Cell *cell, const PatchCoefficients *coefficients, int channel, float gain);
/* Writes a program's height and vector, given the undisplaced surface. */
void enclose_program(Cell *cell, const PatchCoefficients *coefficients, Model3 base,
                     Model outputs[4]);
/* Writes the results of MT_OP_VORONOI that are `wanted`, and returns their step. */
Step enclose_voronoi(const Cell *cell, const int32_t *options, const Model *arguments,
                     const bool *wanted, int32_t order, Model *results);

/* ---- limits.c and patch.c ---- */

/* banded_direction of surface/rule.h. */
Model3 enclose_bands(Cell *cell, const PatchCoefficients *coefficients, Model3 upright);
/* limit_relief of surface/rule.h, for the offset of a height along a direction plus an optional
 * vector. */
Model3 enclose_limited(Cell *cell, const PatchCoefficients *coefficients, Model3 base,
                       Model3 direction, Model height, const Model3 *vector);

/* Whether no band, border, ceiling or floor acts within a triangle, which has these corners. The
 * patch must have one direction. */
bool is_unhindered(const PatchCoefficients *coefficients, Floats u, Floats v);

/* Whether the direction is the same all over the patch, but for its noise. */
bool has_one_direction(const PatchCoefficients *coefficients, float noise);
/* Gives all maps of a surface the blocks that their enclosures need. */
mt_status prepare_enclosures(const mt_surface *surface, mt_job *job);
/* Whether a patch's own displacement may jump or be singular anywhere. */
bool may_have_steps(const PatchCoefficients *coefficients);
/* Writes the base and the offset of a patch's own surface, in object space. */
void enclose_patch(Cell *cell, const PatchCoefficients *coefficients, Model3 *base, Model3 *offset);
