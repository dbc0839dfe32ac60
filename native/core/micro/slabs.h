/* Slabs: parts of a lattice's triangles, which are measured or turned into faces one by one. */
#pragma once

#include "surface/surface.h"

/* The cells of a triangle at this level, from a row of them to the last. */
static inline size_t cells_from(int level, int32_t row) {
    size_t rows = (size_t)((1 << level) - row);
    return rows * rows;
}

static inline size_t slab_cells(const mt_lattice *lattice, mt_slab slab) {
    int level = lattice->levels[slab.triangle];
    return cells_from(level, slab.first_row) - cells_from(level, slab.end_row);
}

static inline mt_status check_slabs(const mt_lattice *lattice, const mt_slab *slabs, size_t count) {
    for (const mt_slab *slab = slabs; slab < slabs + count; slab++)
        if ((uint32_t)slab->triangle >= (uint32_t)lattice->triangle_count || slab->first_row < 0 ||
            slab->end_row < slab->first_row || slab->end_row > 1 << lattice->levels[slab->triangle])
            return MT_BAD_INDEX;
    return MT_OK;
}

/* How many segments a side has, which is more than its triangle has beside a finer one. */
static inline int32_t segments_along(const mt_lattice *lattice, int32_t side) {
    return 1 << lattice->edge_levels[lattice->edges[side]];
}

/* Whether a surface has a triangular patch for each of a lattice's triangles. */
static inline bool has_patches_of(const mt_surface *surface, const mt_lattice *lattice) {
    bool has = surface->cage->patch_count == lattice->triangle_count;
    for (int32_t patch = 0; has && patch < lattice->triangle_count; patch++)
        has = patch_sides(surface->cage, patch) == 3;
    return has;
}
