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

/* Whether the edge of two half-edges, with these corners at its ends, exists only through welding.
 */
static bool was_split(const mt_cage *cage, Pair at_a, Pair at_b) {
    const int32_t *vertices = cage->desc.corner_vertices;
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
        if (!was_split(cage, corners_at_ends(cage, a), corners_at_ends(cage, b)))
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
    return was_split(cage, at_a, at_b) &&
           !agree(face_normals[face_a], face_normals[face_b], GENTLE_WELD);
}

/* Whether two sides of an edge shade flat, and alike. */
static bool is_one_plane(const mt_cage *cage, const Vec3 *face_normals, int32_t a, int32_t b) {
    return (cage->looks_flat || (flat_face(cage, a) && flat_face(cage, b))) &&
           agree(face_normals[cage->patch_faces[a / 4]], face_normals[cage->patch_faces[b / 4]],
                 SAME_NORMAL);
}

typedef struct {
    mt_cage *cage;
    const Vec3 *face_normals;
    const uint8_t *machined; /* per edge; null unless a flat-shaded cage is rounded */
    bool heeds_marks;
    bool is_parted; /* some vertex has more than one fan, or some edge is a crease */
} Survey;

static mt_status mark_creases(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Survey *survey = context;
    const mt_cage *cage = survey->cage;
    bool any_crease = false;
    for (int32_t edge = (int32_t)begin; edge < (int32_t)end; edge++) {
        int32_t a = cage->first_of_edge[edge];
        int32_t b = cage->next_of_edge[a];
        bool marked = survey->heeds_marks && marked_sharp(cage, edge);
        if (marked)
            cage->edge_sharp[edge] = true;
        if (b < 0)
            continue;
        bool manifold =
            cage->next_of_edge[b] < 0 && cage->half_edge_vertices[a] != cage->half_edge_vertices[b];
        if (marked || !manifold ||
            (survey->machined ? cage->desc.keep_creases && survey->machined[edge]
                              : shading_splits(cage, survey->face_normals, a, b))) {
            cage->edge_creased[edge] = any_crease = true;
            cage->edge_sharp[edge] |= manifold && !flat_face(cage, a) && !flat_face(cage, b);
            cage->edge_folded[edge] = manifold && !is_one_plane(cage, survey->face_normals, a, b);
        }
    }
    if (any_crease)
        __atomic_store_n(&survey->is_parted, true, __ATOMIC_RELAXED);
    return MT_OK;
}

/* Joins the corners that meet across smooth edges. A fan lies at one vertex, so threads that take
 * different vertices touch different sets. */
static mt_status join_fans(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Survey *survey = context;
    const mt_cage *cage = survey->cage;
    const int32_t *corners = cage->half_edge_corners;
    bool is_parted = false;
    for (size_t vertex = begin; vertex < end; vertex++) {
        int32_t first = cage->first_of_vertex[vertex];
        for (int32_t side = first; side >= 0; side = cage->next_of_vertex[side]) {
            int32_t edge = cage->half_edge_edges[side];
            int32_t other = cage->first_of_edge[edge];
            other = other == side ? cage->next_of_edge[side] : other;
            if (other >= 0 && !cage->edge_creased[edge])
                sets_join(cage->corner_fans, corners[side], corners[next_half_edge(cage, other)]);
        }
        /* Fans also part where two sheets share only a vertex. */
        int32_t fan = first < 0 ? -1 : sets_root(cage->corner_fans, corners[first]);
        for (int32_t side = first; side >= 0 && !is_parted; side = cage->next_of_vertex[side])
            is_parted = sets_root(cage->corner_fans, corners[side]) != fan;
    }
    if (is_parted)
        __atomic_store_n(&survey->is_parted, true, __ATOMIC_RELAXED);
    return MT_OK;
}

mt_status find_creases(mt_cage *cage, const Vec3 *face_normals, mt_job *job, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    cage->looks_flat = desc->corner_normals ? has_flat_custom_normals(desc, face_normals)
                                            : all_marked_flat(cage) || is_soup(cage);
    bool rounding = cage->looks_flat && desc->round_flat;
    bool flat = rounding ? all_marked_flat(cage) : cage->looks_flat;
    uint8_t *machined = rounding ? NEW(scratch, uint8_t, cage->surface_edge_count) : NULL;
    TRY_ARENA(scratch);
    TRY(rounding ? find_machined_creases(cage, face_normals, scratch, machined) : MT_OK);
    /* Beside flat custom normals, sharp marks are only how the importer stored those. */
    Survey survey = {cage, face_normals, machined,
                     .heeds_marks = desc->sharp_corners && !(rounding && desc->corner_normals)};
    sets_reset(cage->corner_fans, desc->corner_count);
    TRY(parallel_for(job, (size_t)cage->surface_edge_count, 16384, mark_creases, &survey));
    TRY(parallel_for(job, (size_t)desc->vertex_count, 8192, join_fans, &survey));
    sets_flatten(cage->corner_fans, desc->corner_count);
    cage->shading = flat               ? MT_SHADE_FLAT
                    : survey.is_parted ? MT_SHADE_PER_CORNER
                                       : MT_SHADE_PER_VERTEX;
    return MT_OK;
}
