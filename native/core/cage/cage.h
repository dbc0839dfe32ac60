/* The cage as patches with shared edges.
 *
 * A slot is one corner of one patch, 4 * patch + k; it also names the side that leaves it. */
#pragma once

#include "base/pairs.h"
#include "base/parallel.h"
#include "base/vec.h"

struct mt_cage {
    Arena memory;
    mt_cage_desc desc;
    int32_t patch_count, edge_count, loose_vertex_count;
    int32_t surface_edge_count; /* the edges that belong to a patch */
    int32_t *welded;

    int32_t *slot_corners, *slot_vertices, *slot_edges;
    int32_t *patch_faces;
    uint8_t *patch_crowded; /* an edge straight across this patch might exist elsewhere too */

    Pair *edge_vertices;
    int32_t *edge_slots, *next_slot_of_edge; /* chains in rising order, ending in -1 */
    int32_t *vertex_slots, *next_slot_of_vertex;
    uint8_t *edge_creased, *edge_sharp;

    int32_t *corner_fans, *corner_edges;
    uint8_t *corner_solid;
    bool looks_flat; /* every face shades flat, so custom normals add nothing */
    mt_shading shading;

    int32_t *loose_edges, *loose_vertices;
    Vec3 centre, extent;
    float weld_tolerance;
    mt_cage_tables tables;
};

static inline int patch_sides(const mt_cage *cage, int32_t patch) {
    return cage->slot_corners[4 * patch + 3] < 0 ? 3 : 4;
}

static inline int32_t next_slot(const mt_cage *cage, int32_t slot) {
    return slot % 4 == 3 || cage->slot_corners[slot + 1] < 0 ? slot & ~3 : slot + 1;
}

static inline int32_t previous_slot(const mt_cage *cage, int32_t slot) {
    return slot % 4 ? slot - 1 : slot + patch_sides(cage, slot / 4) - 1;
}

/* Whether a side runs from its edge's low vertex to the high one. */
static inline bool slot_rises(const mt_cage *cage, int32_t slot) {
    return cage->slot_vertices[slot] == cage->edge_vertices[cage->slot_edges[slot]].low;
}

/* The corners of a side at its edge's low and high vertex. */
static inline Pair side_corners(const mt_cage *cage, int32_t slot) {
    int32_t a = cage->slot_corners[slot], b = cage->slot_corners[next_slot(cage, slot)];
    return slot_rises(cage, slot) ? (Pair){a, b} : (Pair){b, a};
}

static inline int32_t next_corner(const mt_cage_desc *desc, int32_t face, int32_t corner) {
    return corner + 1 < desc->face_offsets[face + 1] ? corner + 1 : desc->face_offsets[face];
}

static inline Vec3 corner_position(const mt_cage_desc *desc, const float *positions,
                                   int32_t corner) {
    return load3(positions, (size_t)desc->corner_vertices[corner]);
}

/* In the reference pose. */
static inline float edge_length(const mt_cage *cage, int32_t edge) {
    Pair ends = cage->edge_vertices[edge];
    return distance(load3(cage->desc.positions, (size_t)ends.low),
                    load3(cage->desc.positions, (size_t)ends.high));
}

/* A unit vector along a half-edge, in the reference pose. */
static inline Vec3 slot_direction(const mt_cage *cage, int32_t slot) {
    const float *positions = cage->desc.positions;
    return normalize(sub(load3(positions, (size_t)cage->slot_vertices[next_slot(cage, slot)]),
                         load3(positions, (size_t)cage->slot_vertices[slot])));
}

/* The normal times twice the area. */
Vec3 face_area_vector(const mt_cage_desc *desc, const float *positions, int32_t face);

mt_status join_borders(mt_cage *cage, Arena *scratch);
void find_creases(mt_cage *cage, const Vec3 *face_normals);
