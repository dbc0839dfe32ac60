/* The cage as patches with shared edges.
 *
 * Half-edge 4 * patch + k is the side that leaves corner k of that patch. A triangle's fourth is
 * unused, and has -1 for its corner, vertex and edge. */
#pragma once

#include "base/pairs.h"
#include "base/parallel.h"
#include "base/vec.h"

struct mt_cage {
    Arena memory;
    mt_cage_desc desc;
    int32_t patch_count, edge_count, loose_vertex_count;
    int32_t surface_edge_count; /* the edges that belong to a patch */
    int32_t *welded;            /* per vertex: the lowest vertex that it is welded to */

    int32_t *half_edge_corners, *half_edge_vertices, *half_edge_edges; /* per half-edge */
    int32_t *patch_faces;   /* per patch: the face that it is part of */
    int32_t *patch_parts;   /* per patch: its connected part, of part_count */
    uint8_t *patch_crowded; /* an edge straight across this patch might exist elsewhere too */

    Pair *edge_vertices;
    int32_t *first_of_edge, *next_of_edge; /* each edge's half-edges, rising; -1 ends them */
    int32_t *first_of_vertex,
        *next_of_vertex;     /* the half-edges that leave each vertex, in the same way */
    int32_t *last_of_vertex; /* the highest of those, if it has any */
    uint8_t *edge_creased, *edge_sharp, *edge_folded;

    int32_t *corner_fans, *corner_edges; /* see mt_cage_tables */
    uint8_t *corner_solid;
    bool looks_flat; /* every face shades flat, so custom normals add nothing */
    mt_shading shading;

    int32_t part_count, joint_count;
    uint8_t *inverted_faces; /* see mt_cage_tables */
    Pair *joints;            /* a corner and a vertex each */
    uint8_t *machined_parts; /* per part; null unless a flat-shaded cage is rounded */
    bool has_machined_creases;

    int32_t *loose_edges, *loose_vertices;
    Vec3 centre, extent; /* of the reference pose's bounding box */
    float weld_tolerance;
    mt_cage_tables tables;
};

static inline int patch_sides(const mt_cage *cage, int32_t patch) {
    return cage->half_edge_corners[4 * patch + 3] < 0 ? 3 : 4;
}

static inline int32_t next_half_edge(const mt_cage *cage, int32_t half_edge) {
    return (half_edge & 3) == 3 || cage->half_edge_corners[half_edge + 1] < 0 ? half_edge & ~3
                                                                              : half_edge + 1;
}

static inline int32_t previous_half_edge(const mt_cage *cage, int32_t half_edge) {
    return half_edge & 3 ? half_edge - 1
                         : half_edge + 3 - (cage->half_edge_corners[half_edge + 3] < 0);
}

/* Whether a half-edge runs from its edge's low vertex to the high one. */
static inline bool half_edge_rises(const mt_cage *cage, int32_t half_edge) {
    return cage->half_edge_vertices[half_edge] ==
           cage->edge_vertices[cage->half_edge_edges[half_edge]].low;
}

/* Whether an edge of the surface has only one side. */
static inline bool edge_is_open(const mt_cage *cage, int32_t edge) {
    return cage->next_of_edge[cage->first_of_edge[edge]] < 0;
}

/* A half-edge's corners at its edge's low and high vertex. */
static inline Pair corners_at_ends(const mt_cage *cage, int32_t half_edge) {
    int32_t a = cage->half_edge_corners[half_edge];
    int32_t b = cage->half_edge_corners[next_half_edge(cage, half_edge)];
    return half_edge_rises(cage, half_edge) ? (Pair){a, b} : (Pair){b, a};
}

static inline int32_t next_corner(const mt_cage_desc *desc, int32_t face, int32_t corner) {
    return corner + 1 < desc->face_offsets[face + 1] ? corner + 1 : desc->face_offsets[face];
}

static inline Vec3 corner_position(const mt_cage_desc *desc, const float *positions,
                                   int32_t corner) {
    return load3(positions, (size_t)desc->corner_vertices[corner]);
}

/* An edge's length in the reference pose. */
static inline float edge_length(const mt_cage *cage, int32_t edge) {
    Pair ends = cage->edge_vertices[edge];
    return distance(load3(cage->desc.positions, (size_t)ends.low),
                    load3(cage->desc.positions, (size_t)ends.high));
}

/* A unit vector along a half-edge, in the reference pose. */
static inline Vec3 half_edge_direction(const mt_cage *cage, int32_t half_edge) {
    const float *positions = cage->desc.positions;
    return normalize(
        sub(load3(positions, (size_t)cage->half_edge_vertices[next_half_edge(cage, half_edge)]),
            load3(positions, (size_t)cage->half_edge_vertices[half_edge])));
}

/* A patch's angle at the corner that a half-edge leaves, in the reference pose. */
static inline float patch_angle(const mt_cage *cage, int32_t half_edge) {
    Vec3 arriving = half_edge_direction(cage, previous_half_edge(cage, half_edge));
    return angle_from_cosine(-dot(arriving, half_edge_direction(cage, half_edge)));
}

/* A patch's normal times twice its area. */
static inline Vec3 patch_area_vector(const mt_cage *cage, const float *positions, int32_t patch) {
    const int32_t *vertices = cage->half_edge_vertices + 4 * patch;
    size_t last = (size_t)vertices[patch_sides(cage, patch) - 1];
    return cross(sub(load3(positions, (size_t)vertices[2]), load3(positions, (size_t)vertices[0])),
                 sub(load3(positions, last), load3(positions, (size_t)vertices[1])));
}

/* A face's normal times twice its area. */
static inline Vec3 face_area_vector(const mt_cage_desc *desc, const float *positions,
                                    int32_t face) {
    int32_t begin = desc->face_offsets[face];
    int32_t end = desc->face_offsets[face + 1];
    Vec3 origin = corner_position(desc, positions, begin);
    Vec3 sum = {0};
    Vec3 previous = sub(corner_position(desc, positions, begin + 1), origin);
    for (int32_t corner = begin + 2; corner < end; corner++) {
        Vec3 spoke = sub(corner_position(desc, positions, corner), origin);
        sum = add(sum, cross(previous, spoke));
        previous = spoke;
    }
    return sum;
}

/* weld.c: fills `welded`. */
mt_status weld_borders(mt_cage *cage, Arena *scratch);
/* creases.c: marks creased and sharp edges, groups corners into fans and chooses the shading. */
mt_status find_creases(mt_cage *cage, const Vec3 *face_normals, mt_job *job, Arena *scratch);
/* machined.c: finds the machined parts, and marks their creases among the edges. */
mt_status find_machined_creases(mt_cage *cage, const Vec3 *face_normals, Arena *scratch,
                                uint8_t *creases);
/* joints.c: fills `joints`. */
mt_status find_joints(mt_cage *cage, Arena *scratch);

/* parts.c: numbers the connected parts, and marks the faces of those that are inside out. */
mt_status find_parts(mt_cage *cage, Arena *scratch);
/* parts.c: writes for each patch the lowest that it is connected to, across the edges that the
 * optional `cuts` does not mark. */
void group_patches(const mt_cage *cage, const uint8_t *cuts, int32_t *groups);
/* parts.c: the patch itself, or if its face has no area the one whose edge it lies along. */
int32_t nearest_solid_patch(const mt_cage *cage, int32_t patch);
