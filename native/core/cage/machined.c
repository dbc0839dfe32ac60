/* Tells which edges of a flat-shaded cage are real creases, and which only facet a curve.
 *
 * A low-polygon figure has edges of every angle, and all of them stand for curves. A machined part
 * has true planes, or else fine facets, and its other edges are meant. */
#include "cage/cage.h"

/* Cosines of the angles between faces. */
static const float COPLANAR = 0.9999985f; /* 0.1 degrees */
static const float SQUARE = 0.002f;       /* within 0.1 degrees of a right angle */
static const float FINE = 0.94f;          /* 20 degrees */
static const float FACETING = 0.857f;     /* 31 degrees, so that twelve sides are a circle */
static const float MIDDLING = 0.77f;      /* 40 degrees */
static const float STEEP = 0.17f;         /* 80 degrees */

/* A plane with this many times the area of its neighbour is no facet of the same curve. */
static const float BROADER = 4;
static const float LEAST_SHARE_OF_PLANES = 0.15f;

/* Coplanar patches. Only those that are flat themselves count in `triangles`. */
typedef struct {
    float area;
    int32_t triangles;
    bool is_true_plane;
} Facet;

typedef struct {
    double area, plane_area;
    int32_t bent_edges, fine_edges, middling_edges, coarse_edges;
} Tally;

/* The cosine of the angle across an edge; 1 unless it has two sides. */
static float edge_cosine(const mt_cage *cage, const Vec3 *face_normals, int32_t edge) {
    int32_t a = cage->first_of_edge[edge];
    int32_t b = cage->next_of_edge[a];
    return b < 0 ? 1
                 : dot(face_normals[cage->patch_faces[nearest_solid_patch(cage, a / 4)]],
                       face_normals[cage->patch_faces[nearest_solid_patch(cage, b / 4)]]);
}

static void add_to_facet(const mt_cage *cage, int32_t patch, Facet *facet) {
    const float *positions = cage->desc.positions;
    const int32_t *vertices = cage->half_edge_vertices + 4 * patch;
    Vec3 area = patch_area_vector(cage, positions, patch);
    Vec3 side = sub(load3(positions, (size_t)vertices[1]), load3(positions, (size_t)vertices[0]));
    facet->area += length(area);
    if (fabsf(dot(normalize(area), side)) <= 4 * cage->weld_tolerance)
        facet->triangles += patch_sides(cage, patch) - 2;
    facet->is_true_plane = facet->triangles > 2;
}

static bool is_broader(const Facet *facet, const Facet *neighbour) {
    return facet->triangles > 1 && facet->area > BROADER * neighbour->area;
}

/* It has true planes, or few coarse edges, or a clear gap between its fine and its coarse ones. */
static bool is_machined(Tally tally) {
    return tally.plane_area >= LEAST_SHARE_OF_PLANES * tally.area ||
           tally.coarse_edges <= tally.bent_edges / 4 ||
           (tally.fine_edges > tally.bent_edges / 4 &&
            tally.middling_edges <= tally.bent_edges / 32);
}

mt_status find_machined_creases(mt_cage *cage, const Vec3 *face_normals, Arena *scratch,
                                uint8_t *creases) {
    int32_t *groups = NEW(scratch, int32_t, cage->patch_count);
    Facet *facets = NEW(scratch, Facet, cage->patch_count);
    Tally *tallies = NEW(scratch, Tally, cage->part_count);
    cage->machined_parts = NEW(&cage->memory, uint8_t, cage->part_count);
    TRY_ARENA(scratch);
    TRY_ARENA(&cage->memory);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
        creases[edge] = edge_cosine(cage, face_normals, edge) < COPLANAR;
    group_patches(cage, creases, groups);
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        add_to_facet(cage, patch, &facets[groups[patch]]);

    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        if (!creases[edge])
            continue;
        int32_t half_edge = cage->first_of_edge[edge];
        Facet *a = &facets[groups[half_edge / 4]];
        Facet *b = &facets[groups[cage->next_of_edge[half_edge] / 4]];
        float cosine = edge_cosine(cage, face_normals, edge);
        Tally *tally = &tallies[cage->patch_parts[half_edge / 4]];
        tally->bent_edges++;
        tally->fine_edges += cosine >= FINE;
        tally->middling_edges += cosine < FINE && cosine > MIDDLING;
        tally->coarse_edges += cosine < FINE && cosine > STEEP;
        a->is_true_plane |= fabsf(cosine) < SQUARE || is_broader(a, b);
        b->is_true_plane |= fabsf(cosine) < SQUARE || is_broader(b, a);
        creases[edge] = cosine < FACETING || is_broader(a, b) || is_broader(b, a);
    }
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        Tally *tally = &tallies[cage->patch_parts[patch]];
        tally->area += facets[patch].area;
        tally->plane_area += facets[patch].is_true_plane ? facets[patch].area : 0;
    }
    for (int32_t part = 0; part < cage->part_count; part++)
        cage->machined_parts[part] = is_machined(tallies[part]);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        creases[edge] &= cage->machined_parts[cage->patch_parts[cage->first_of_edge[edge] / 4]];
        cage->has_machined_creases |= creases[edge];
    }
    return MT_OK;
}
