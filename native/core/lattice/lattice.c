/* Finds what the triangles of a micro-mesh share, and gives every sample its index. */
#include "lattice/lattice.h"
#include "base/pairs.h"

void spread_levels(const mt_lattice *lattice, const uint8_t *triangles, uint8_t *edges,
                   uint8_t *vertices) {
    for (int32_t side = 0; side < 3 * lattice->triangle_count; side++) {
        uint8_t *edge = &edges[lattice->edges[side]];
        uint8_t *vertex = &vertices[lattice->vertices[side]];
        *edge = (uint8_t)maxi(*edge, triangles[side / 3]);
        *vertex = (uint8_t)maxi(*vertex, triangles[side / 3]);
    }
}

SampleRun run_from(const mt_lattice *lattice, int32_t sample) {
    SampleRun run = {.first = sample, .count = 1, .side = -1, .step_i = 1};
    while (sample >= lattice->tiers[run.level + 1].start)
        run.level++;
    const Tier *tier = &lattice->tiers[run.level];
    int32_t n = 1 << run.level, step = 0;
    int32_t in_rows = sample - tier->start - tier->points, inside = in_rows - tier->rows * (n - 1);
    if (inside >= 0) {
        /* Counted from an interior's end, its lines have 1, 2, 3... samples. */
        int32_t size = interior_size(run.level), after = size - 1 - inside % size;
        int32_t lines = (int32_t)((sqrt(8.0 * after + 1) - 1) / 2);
        run.triangle = lattice->interior_triangles[inside / size];
        run.count = after - lines * (lines + 1) / 2 + 1;
        run.j = n - 2 - lines;
        run.i = n - run.j - run.count;
        return run;
    }
    run.is_point = in_rows < 0;
    if (run.is_point) {
        run.side = lattice->point_sides[sample - tier->start];
    } else {
        run.side = lattice->row_sides[in_rows / (n - 1)];
        step = in_rows % (n - 1) + 1;
        run.count = n - step;
    }
    int k = run.side % 3;
    run.triangle = run.side / 3;
    run.step_i = (k == 0) - (k == 1);
    run.step_j = (k == 1) - (k == 2);
    run.i = n * (k == 1) + step * run.step_i;
    run.j = n * (k == 2) + step * run.step_j;
    return run;
}

static mt_status check(const mt_lattice_desc *desc) {
    if (desc->triangle_count < 0 || desc->vertex_count < 0 || desc->triangle_count > INT32_MAX / 16)
        return MT_BAD_ARGUMENT;
    for (int32_t side = 0; side < 3 * desc->triangle_count; side++) {
        int32_t vertex = desc->triangles[side];
        if (vertex < 0 || vertex >= desc->vertex_count ||
            vertex == desc->triangles[following_side(side)])
            return MT_BAD_INDEX;
        if (desc->levels[side / 3] > MT_MAX_LEVEL)
            return MT_BAD_ARGUMENT;
    }
    return MT_OK;
}

/* Writes to `points` and `rows` the first side that has the same point, or the same row. */
static mt_status find_firsts(mt_lattice *lattice, const uint8_t *splits, Arena *scratch) {
    int32_t sides = 3 * lattice->triangle_count;
    int32_t *of_edge = NEW(scratch, int32_t, lattice->edge_count);
    int32_t *of_vertex = NEW(scratch, int32_t, lattice->vertex_count);
    uint8_t *split = NEW(scratch, uint8_t, lattice->edge_count);
    TRY_ARENA(scratch);
    for (int32_t side = sides; side--;) {
        of_edge[lattice->edges[side]] = of_vertex[lattice->vertices[side]] = side;
        split[lattice->edges[side]] |= splits && splits[side];
    }
    sets_reset(lattice->points, sides);
    for (int32_t side = 0; side < sides; side++) {
        int32_t first = split[lattice->edges[side]] ? side : of_edge[lattice->edges[side]];
        bool rises = lattice->vertices[side] == lattice->vertices[first];
        lattice->rows[side] = first;
        lattice->rises[side] = rises;
        if (!splits) {
            lattice->points[side] = of_vertex[lattice->vertices[side]];
            continue;
        }
        sets_join(lattice->points, side, rises ? first : following_side(first));
        sets_join(lattice->points, following_side(side), rises ? following_side(first) : first);
    }
    sets_flatten(lattice->points, sides);
    return MT_OK;
}

/* Replaces each first use by its rank, and counts the ranks that reach each level. */
static void rank(int32_t *firsts, int32_t count, const uint8_t *levels, const int32_t *owners,
                 int32_t *uses, int32_t reaching[MT_MAX_LEVEL + 2]) {
    int32_t next[MT_MAX_LEVEL + 1];
    memset(reaching, 0, (MT_MAX_LEVEL + 2) * sizeof *reaching);
    for (int32_t i = 0; i < count; i++)
        reaching[levels[owners ? owners[i] : i]] += firsts[i] == i;
    for (int level = MT_MAX_LEVEL; level >= 0; level--)
        reaching[level] += next[level] = reaching[level + 1];
    for (int32_t i = 0; i < count; i++) {
        if (firsts[i] == i)
            uses[firsts[i] = next[levels[owners ? owners[i] : i]]++] = i;
        else
            firsts[i] = firsts[firsts[i]];
    }
}

static mt_status lay_out_tiers(mt_lattice *lattice, int most) {
    int32_t sides = 3 * lattice->triangle_count;
    int32_t points[MT_MAX_LEVEL + 2], rows[MT_MAX_LEVEL + 2], interiors[MT_MAX_LEVEL + 2];
    sets_reset(lattice->interiors, lattice->triangle_count);
    rank(lattice->points, sides, lattice->vertex_levels, lattice->vertices, lattice->point_sides,
         points);
    rank(lattice->rows, sides, lattice->edge_levels, lattice->edges, lattice->row_sides, rows);
    rank(lattice->interiors, lattice->triangle_count, lattice->levels, NULL,
         lattice->interior_triangles, interiors);
    for (int32_t side = 0; side < sides; side++) {
        uint8_t *levels[] = {&lattice->levels[side / 3],
                             &lattice->edge_levels[lattice->edges[side]],
                             &lattice->vertex_levels[lattice->vertices[side]]};
        for (int k = 0; k < 3; k++)
            *levels[k] = (uint8_t)mini(*levels[k], most);
    }
    int64_t start = 0;
    for (int level = 0; level < MT_MAX_LEVEL + 2; level++) {
        if (level > most)
            points[level] = rows[level] = interiors[level] = 0;
        lattice->tiers[level] =
            (Tier){(int32_t)start, points[level], rows[level], interiors[level]};
        start += points[level] + (int64_t)rows[level] * ((1 << level) - 1) +
                 (int64_t)interiors[level] * interior_size(level);
        TRY(start > MT_MAX_TRIANGLES ? MT_OVER_BUDGET : MT_OK);
    }
    return MT_OK;
}

static mt_status build(mt_lattice *lattice, const mt_lattice_desc *desc, Arena *scratch) {
    Arena *memory = &lattice->memory;
    int32_t count = lattice->triangle_count = desc->triangle_count;
    int32_t sides = 3 * count;
    lattice->vertex_count = desc->vertex_count;
    int32_t **tables[] = {&lattice->vertices, &lattice->edges,       &lattice->points,
                          &lattice->rows,     &lattice->point_sides, &lattice->row_sides};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        *tables[i] = NEW(memory, int32_t, sides);
    lattice->interiors = NEW(memory, int32_t, count);
    lattice->interior_triangles = NEW(memory, int32_t, count);
    lattice->rises = NEW(memory, uint8_t, sides);
    lattice->levels = NEW(memory, uint8_t, count);
    lattice->edge_levels = NEW(memory, uint8_t, sides);
    lattice->vertex_levels = NEW(memory, uint8_t, desc->vertex_count);
    Pair *pairs = NEW(scratch, Pair, sides);
    TRY_ARENA(memory);
    TRY_ARENA(scratch);
    for (int32_t side = 0; side < sides; side++) {
        lattice->vertices[side] = desc->triangles[side];
        lattice->levels[side / 3] = desc->levels[side / 3];
        pairs[side] = unordered_pair(desc->triangles[side], desc->triangles[following_side(side)]);
    }
    TRY(number_pairs(pairs, sides, desc->vertex_count, lattice->edges, &lattice->edge_count));
    spread_levels(lattice, lattice->levels, lattice->edge_levels, lattice->vertex_levels);
    TRY(find_firsts(lattice, desc->splits, scratch));
    return lay_out_tiers(lattice, maxi(desc->most, 0));
}

mt_status mt_lattice_create(const mt_lattice_desc *desc, mt_lattice **result, int32_t *starts) {
    *result = NULL;
    TRY(check(desc));
    mt_lattice *lattice = calloc(1, sizeof *lattice);
    if (!lattice)
        return MT_NO_MEMORY;
    Arena scratch = {0};
    mt_status status = build(lattice, desc, &scratch);
    arena_free(&scratch);
    for (int level = 0; level < MT_MAX_LEVEL + 2; level++)
        starts[level] = lattice->tiers[level].start;
    if (status == MT_OK)
        *result = lattice;
    else
        mt_lattice_free(lattice);
    return status;
}

const int32_t *mt_lattice_get_edges(const mt_lattice *lattice) {
    return lattice->edges;
}

mt_status mt_lattice_count_faces(const mt_lattice *lattice, const uint8_t *levels,
                                 int64_t *counts) {
    for (int32_t i = 0; i < lattice->triangle_count; i++)
        TRY(levels[i] <= MT_MAX_LEVEL ? MT_OK : MT_BAD_ARGUMENT);
    uint8_t *edges = calloc((size_t)lattice->edge_count + (size_t)lattice->vertex_count + 1, 1);
    TRY(edges ? MT_OK : MT_NO_MEMORY);
    spread_levels(lattice, levels, edges, edges + lattice->edge_count);
    for (int32_t i = 0; i < lattice->triangle_count; i++) {
        counts[i] = 1 << 2 * levels[i];
        for (int32_t side = 3 * i; side < 3 * i + 3; side++)
            counts[i] += (1 << edges[lattice->edges[side]]) - (1 << levels[i]);
    }
    free(edges);
    return MT_OK;
}

void mt_lattice_free(mt_lattice *lattice) {
    if (lattice)
        arena_free(&lattice->memory);
    free(lattice);
}
