/* Decides which edges are creases, and groups the corners between them into fans. */
#include "cage/cage.h"

static const float SAME_NORMAL = 0.99985f; /* 1 degree: above the noise of stored normals */
static const float GENTLE_WELD = 0.866f;   /* 30 degrees, as Blender's Smooth by Angle */

static bool agree(Vec3 a, Vec3 b, float cosine) {
    return dot(a, b) >= cosine * length(a) * length(b);
}

static bool flat_face(const mt_cage *cage, int32_t half_edge) {
    return cage->desc.flat_faces && cage->desc.flat_faces[cage->patch_faces[half_edge / 4]];
}

/* Whether the edge of two half-edges exists only through welding. */
static bool was_split(const mt_cage *cage, int32_t a, int32_t b) {
    const int32_t *vertices = cage->desc.corner_vertices;
    Pair at_a = corners_at_ends(cage, a);
    Pair at_b = corners_at_ends(cage, b);
    return vertices[at_a.low] != vertices[at_b.low] || vertices[at_a.high] != vertices[at_b.high];
}

static bool all_marked_flat(const mt_cage *cage) {
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        if (!flat_face(cage, 4 * patch))
            return false;
    return true;
}

/* Whether no two faces shared an edge before welding. Such faces shade flat, whatever their flags
 * say. */
static bool is_soup(const mt_cage *cage) {
    bool any_weld = false;
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int32_t a = cage->first_of_edge[edge];
        int32_t b = cage->next_of_edge[a];
        if (b < 0 || cage->patch_faces[a / 4] == cage->patch_faces[b / 4])
            continue;
        if (!was_split(cage, a, b))
            return false;
        any_weld = true;
    }
    return any_weld;
}

/* Whether every custom normal is its face's, which is how OBJ files keep flat shading. */
static bool has_flat_custom_normals(const mt_cage_desc *desc, const Vec3 *face_normals) {
    for (int32_t face = 0; face < desc->face_count; face++)
        for (int32_t corner = desc->face_offsets[face]; corner < desc->face_offsets[face + 1];
             corner++)
            if (!agree(load3(desc->corner_normals, (size_t)corner), face_normals[face],
                       SAME_NORMAL))
                return false;
    return true;
}

static bool marked_sharp(const mt_cage *cage, int32_t edge) {
    for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
         half_edge = cage->next_of_edge[half_edge]) {
        int32_t corner = cage->half_edge_corners[half_edge];
        if (cage->desc.sharp_corners[corner] && cage->corner_edges[corner] == edge)
            return true;
    }
    return false;
}

/* Whether the cage's own shading breaks between two sides of an edge. */
static bool shading_splits(const mt_cage *cage, const Vec3 *face_normals, int32_t a, int32_t b) {
    const mt_cage_desc *desc = &cage->desc;
    int32_t face_a = cage->patch_faces[a / 4];
    int32_t face_b = cage->patch_faces[b / 4];
    Pair at_a = corners_at_ends(cage, a);
    Pair at_b = corners_at_ends(cage, b);
    if (face_a == face_b)
        return false;
    if (desc->corner_normals) {
        const float *normals = desc->corner_normals;
        return !agree(load3(normals, (size_t)at_a.low), load3(normals, (size_t)at_b.low),
                      SAME_NORMAL) ||
               !agree(load3(normals, (size_t)at_a.high), load3(normals, (size_t)at_b.high),
                      SAME_NORMAL);
    }
    if (cage->looks_flat || flat_face(cage, a) || flat_face(cage, b))
        return true;
    return was_split(cage, a, b) && !agree(face_normals[face_a], face_normals[face_b], GENTLE_WELD);
}

/* Whether two sides of an edge shade flat, and alike. */
static bool is_one_plane(const mt_cage *cage, const Vec3 *face_normals, int32_t a, int32_t b) {
    return (cage->looks_flat || (flat_face(cage, a) && flat_face(cage, b))) &&
           agree(face_normals[cage->patch_faces[a / 4]], face_normals[cage->patch_faces[b / 4]],
                 SAME_NORMAL);
}

mt_status find_creases(mt_cage *cage, const Vec3 *face_normals, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    cage->looks_flat = desc->corner_normals ? has_flat_custom_normals(desc, face_normals)
                                            : all_marked_flat(cage) || is_soup(cage);
    bool rounding = cage->looks_flat && desc->round_flat;
    bool flat = rounding ? all_marked_flat(cage) : cage->looks_flat;
    bool any_crease = false;
    /* Beside flat custom normals, sharp marks are only how the importer stored those. */
    bool heed_marks = desc->sharp_corners && !(rounding && desc->corner_normals);
    uint8_t *machined = rounding ? NEW(scratch, uint8_t, cage->surface_edge_count) : NULL;
    TRY_ARENA(scratch);
    TRY(rounding ? find_machined_creases(cage, face_normals, scratch, machined) : MT_OK);
    sets_reset(cage->corner_fans, desc->corner_count);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int32_t a = cage->first_of_edge[edge];
        int32_t b = cage->next_of_edge[a];
        bool marked = heed_marks && marked_sharp(cage, edge);
        cage->edge_sharp[edge] = marked;
        if (b < 0)
            continue;
        bool manifold =
            cage->next_of_edge[b] < 0 && half_edge_rises(cage, a) != half_edge_rises(cage, b);
        if (marked || !manifold ||
            (rounding ? desc->keep_creases && machined[edge]
                      : shading_splits(cage, face_normals, a, b))) {
            cage->edge_creased[edge] = any_crease = true;
            cage->edge_sharp[edge] |= manifold && !flat_face(cage, a) && !flat_face(cage, b);
            cage->edge_folded[edge] = manifold && !is_one_plane(cage, face_normals, a, b);
        } else {
            Pair at_a = corners_at_ends(cage, a);
            Pair at_b = corners_at_ends(cage, b);
            sets_join(cage->corner_fans, at_a.low, at_b.low);
            sets_join(cage->corner_fans, at_a.high, at_b.high);
        }
    }
    sets_flatten(cage->corner_fans, desc->corner_count);

    /* Fans also part where two sheets share only a vertex. */
    for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count && !any_crease; half_edge++) {
        int32_t corner = cage->half_edge_corners[half_edge];
        if (corner < 0 || cage->corner_fans[corner] != corner)
            continue;
        int32_t first = cage->first_of_vertex[cage->half_edge_vertices[half_edge]];
        any_crease = corner != cage->corner_fans[cage->half_edge_corners[first]];
    }
    cage->shading = flat ? MT_SHADE_FLAT : any_crease ? MT_SHADE_PER_CORNER : MT_SHADE_PER_VERTEX;
    return MT_OK;
}
