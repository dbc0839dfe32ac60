/* The samples of a micro-mesh. docs/mtess.md gives their order.
 *
 * A point is a corner that triangles share, and a row is a shared side. Points, rows and interiors
 * are ranked finest first, so those that reach a level are always the first of their kind. */
#pragma once

#include "base/parallel.h"
#include "base/vec.h"

/* One level's first sample, and how many points, rows and interiors reach that level. */
typedef struct {
    int32_t start, points, rows, interiors;
} Tier;

struct mt_lattice {
    Arena memory;
    int32_t triangle_count, vertex_count, edge_count;
    int32_t *vertices, *edges; /* per side: of the cage, whatever is split */
    int32_t *points, *rows;    /* per side */
    uint8_t *rises;            /* per side: it runs the way of its row */
    int32_t *interiors;        /* per triangle */
    uint8_t *levels, *edge_levels, *vertex_levels;
    int32_t *point_sides, *row_sides, *interior_triangles; /* the first use of each */
    Tier tiers[MT_MAX_LEVEL + 2];
};

static inline int32_t following_side(int32_t side) {
    return side % 3 == 2 ? side - 2 : side + 1;
}

/* The number of samples strictly inside a triangle of this level. */
static inline int32_t interior_size(int level) {
    return ((1 << level) - 1) * ((1 << level) - 2) / 2;
}

/* The index of sample (i, j) within an interior, which has rows of rising j. It is a macro, so that
 * it serves lanes too. */
#define INTERIOR_INDEX(n, i, j) (((j) - 1) * ((n) - 1) - (((j) - 1) * (j) >> 1) + (i) - 1)

static inline int32_t first_interior(const mt_lattice *lattice, int32_t triangle, int level) {
    const Tier *tier = &lattice->tiers[level];
    return tier->start + tier->points + tier->rows * ((1 << level) - 1) +
           lattice->interiors[triangle] * interior_size(level);
}

/* The sample that lies `step` of the level's segments along a side. */
static inline int32_t sample_on_side(const mt_lattice *lattice, int32_t side, int level,
                                     int32_t step) {
    const Tier *tier = &lattice->tiers[level];
    int32_t n = 1 << level;
    if (step == 0 || step == n)
        return tier->start + lattice->points[step ? following_side(side) : side];
    return tier->start + tier->points + lattice->rows[side] * (n - 1) +
           (lattice->rises[side] ? step : n - step) - 1;
}

/* The sample at (u, v) = (i, j) / 2^level. The lattice must have that level there. */
static inline int32_t sample_at(const mt_lattice *lattice, int32_t triangle, int level, int32_t i,
                                int32_t j) {
    int32_t n = 1 << level;
    if (j == 0)
        return sample_on_side(lattice, 3 * triangle, level, i);
    if (i + j == n)
        return sample_on_side(lattice, 3 * triangle + 1, level, j);
    if (i == 0)
        return sample_on_side(lattice, 3 * triangle + 2, level, n - j);
    return first_interior(lattice, triangle, level) + INTERIOR_INDEX(n, i, j);
}

static inline int32_t sample_count(const mt_lattice *lattice) {
    return lattice->tiers[MT_MAX_LEVEL + 1].start;
}

/* Samples that follow one another along a line of a triangle's grid, from (i, j) on. */
typedef struct {
    int32_t first, count, level, triangle;
    int32_t side; /* that they lie on, or -1 inside */
    bool is_point;
    int32_t i, j, step_i, step_j;
} SampleRun;

/* The samples from this one to the end of its line. */
SampleRun run_from(const mt_lattice *lattice, int32_t sample);

/* The patch UV of the run's k-th sample. */
static inline Vec2 run_patch_uv(const SampleRun *run, int32_t k) {
    float step = 1 / (float)(1 << run->level);
    return (Vec2){(float)(run->i + k * run->step_i) * step,
                  (float)(run->j + k * run->step_j) * step};
}

/* The level of each triangle, edge and vertex: the finest of the triangles that meet there. */
typedef struct {
    const uint8_t *triangles, *edges, *vertices;
} Levels;

static inline Levels stored_levels(const mt_lattice *lattice) {
    return (Levels){lattice->levels, lattice->edge_levels, lattice->vertex_levels};
}

/* The sample nearest to (u, v), at no finer level than `levels` and `most` allow. */
static inline int32_t nearest_sample(const mt_lattice *lattice, Levels levels, int most,
                                     int32_t triangle, float u, float v) {
    enum { FINEST = 1 << MT_MAX_LEVEL };
    int32_t i = (int32_t)(clampf(u, 0, 1) * FINEST + 0.5f);
    int32_t j = mini((int32_t)(clampf(v, 0, 1) * FINEST + 0.5f), FINEST - i);
    bool inside = i && j && i + j < FINEST;
    int32_t side = 3 * triangle + (j == 0 && i < FINEST ? 0 : i ? 1 : 2);
    int32_t step = side % 3 == 0 ? i : side % 3 == 1 ? j : FINEST - j;
    int level = mini(most, inside ? levels.triangles[triangle]
                           : step ? levels.edges[lattice->edges[side]]
                                  : levels.vertices[lattice->vertices[side]]);
    int shift = MT_MAX_LEVEL - level;
    int half = 1 << shift >> 1;
    if (!inside)
        return sample_on_side(lattice, side, level, (step + half) >> shift);
    i = (i + half) >> shift;
    return sample_at(lattice, triangle, level, i, mini((j + half) >> shift, (1 << level) - i));
}

/* Finds the three samples around (u, v) and their weights, at a level that the triangle has. */
static inline void samples_around(const mt_lattice *lattice, int32_t triangle, int level, float u,
                                  float v, int32_t samples[3], float weights[3]) {
    int32_t n = 1 << level;
    float x = clampf(u, 0, 1) * (float)n;
    float y = clampf(v, 0, 1) * (float)n;
    int32_t i = mini((int32_t)x, n - 1);
    int32_t j = mini((int32_t)y, n - 1 - i);
    x -= (float)i;
    y = minf(y - (float)j, 1);
    bool upper = x + y > 1 && i + j < n - 1;
    samples[0] = sample_at(lattice, triangle, level, i + upper, j + upper);
    samples[1] = sample_at(lattice, triangle, level, i + 1, j);
    samples[2] = sample_at(lattice, triangle, level, i, j + 1);
    weights[1] = upper ? 1 - y : x;
    weights[2] = upper ? 1 - x : minf(y, 1 - x);
    weights[0] = 1 - weights[1] - weights[2];
}

/* Gives each edge and vertex the finest level of its triangles. `edges` and `vertices` must start
 * zeroed. */
void spread_levels(const mt_lattice *lattice, const uint8_t *triangles, uint8_t *edges,
                   uint8_t *vertices);
