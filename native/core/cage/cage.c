/* Checks a cage, cuts its faces into patches and finds what they share. */
#include "cage/turns.h"

static bool all_below(const int32_t *indices, size_t count, int32_t limit) {
    int below = 1;
    for (size_t i = 0; i < count; i++)
        below &= (uint32_t)indices[i] < (uint32_t)limit;
    return below;
}

static mt_status check(const mt_cage_desc *desc) {
    if ((desc->vertex_count | desc->face_count | desc->corner_count | desc->ngon_triangle_count |
         desc->loose_edge_count) < 0 ||
        (int64_t)desc->corner_count + desc->loose_edge_count > INT32_MAX / 8)
        return MT_BAD_ARGUMENT;
    if (desc->face_offsets[0] != 0 || desc->face_offsets[desc->face_count] != desc->corner_count ||
        !all_below(desc->corner_vertices, (size_t)desc->corner_count, desc->vertex_count) ||
        !all_below(desc->loose_edges, 2 * (size_t)desc->loose_edge_count, desc->vertex_count))
        return MT_BAD_INDEX;
    int64_t used = 0;
    for (int32_t face = 0; face < desc->face_count; face++) {
        int64_t begin = desc->face_offsets[face];
        int64_t end = desc->face_offsets[face + 1];
        if (end - begin < 3 || end > desc->corner_count)
            return MT_BAD_INDEX;
        for (int64_t i = 0; end - begin > (desc->split_quads ? 3 : 4) && i < 3 * (end - begin - 2);
             i++, used++)
            if (used >= 3 * (int64_t)desc->ngon_triangle_count ||
                desc->ngon_triangles[used] < begin || desc->ngon_triangles[used] >= end)
                return MT_BAD_INDEX;
    }
    return all_finite(desc->positions, 3 * (size_t)desc->vertex_count) ? MT_OK : MT_NOT_FINITE;
}

static void measure_bounds(mt_cage *cage) {
    Vec3 low = {0};
    Vec3 high = {0};
    for (int32_t i = 0; i < cage->desc.vertex_count; i++) {
        Vec3 p = load3(cage->desc.positions, (size_t)i);
        low = i ? min3(low, p) : p;
        high = i ? max3(high, p) : p;
    }
    cage->centre = lerp3(low, high, 0.5f);
    cage->extent = sub(high, low);
    /* The second term allows for float rounding far from the origin. */
    cage->weld_tolerance =
        clampf(1e-6f * length(cage->extent) + 1.2e-7f * length(cage->centre), 1e-30f, 1e30f);
}

typedef struct {
    mt_cage *cage;
    mt_job *job;
    Vec3 *normals;          /* per face */
    int8_t *reflex_corners; /* of quads; -1 if convex */
} Builder;

/* The corner at which a quad turns furthest against its normal, or goes straight on; or else -1. */
INLINE int8_t reflex_corner(const Turns *turns, Vec3 normal) {
    float least = 1e-4f;
    int8_t reflex = -1;
    Floats turn = dot3(cross3(turns->heading, turns->onward), splat3(normal));
    if (!any(turn < least))
        return reflex;
    Floats ahead = dot3(turns->arriving, turns->leaving);
    EACH_LANE {
        if (turn[lane] < least && (turn[lane] < 0 || ahead[lane] >= 0)) {
            least = turn[lane];
            reflex = (int8_t)lane;
        }
    }
    return reflex;
}

/* Finds each face's normal, whether it has area, and a quad's reflex corner. */
static mt_status measure_faces(void *context, size_t first, size_t last, int worker) {
    (void)worker;
    const Builder *builder = context;
    const mt_cage_desc *desc = &builder->cage->desc;
    memset(builder->cage->corner_solid + desc->face_offsets[first], true,
           (size_t)(desc->face_offsets[last] - desc->face_offsets[first]));
    for (int32_t face = (int32_t)first; face < (int32_t)last; face++) {
        int32_t begin = desc->face_offsets[face];
        int32_t end = desc->face_offsets[face + 1];
        Vec3 area = face_area_vector(desc, desc->positions, face);
        Vec3 normal = normalize(area);
        float longest = 0;
        int8_t reflex = -1;
        for (int32_t corner = begin; corner < end; corner += LANES) {
            Turns turns = turns_at(desc, desc->positions, face, corner);
            Floats squares = dot3(turns.leaving, turns.leaving);
            EACH_LANE longest = maxf(longest, squares[lane]);
            if (end - begin == 4)
                reflex = reflex_corner(&turns, normal);
        }
        builder->reflex_corners[face] = reflex;
        bool solid = length(area) > 1e-6f * longest;
        /* A sliver no wider than the rounding of its coordinates may face any way. */
        float rounding = 1.2e-7f * length(corner_position(desc, desc->positions, begin));
        solid &=
            !desc->keep_creases || length(area) > minf(1e-3f * longest, rounding * sqrtf(longest));
        builder->normals[face] = solid ? normal : (Vec3){0};
        if (!solid)
            memset(builder->cage->corner_solid + begin, false, (size_t)(end - begin));
    }
    return MT_OK;
}

/* Appends a patch and returns true, unless it has a vertex twice. */
INLINE bool add_patch(mt_cage *cage, int32_t face, const int32_t corners[4]) {
    int32_t v[4];
    for (int k = 0; k < 4; k++)
        v[k] = corners[k] < 0 ? -1 : cage->welded[cage->desc.corner_vertices[corners[k]]];
    if (v[0] == v[1] || v[0] == v[2] || v[0] == v[3] || v[1] == v[2] || v[1] == v[3] ||
        v[2] == v[3])
        return false;
    int32_t patch = cage->patch_count++;
    for (int k = 0; k < 4; k++) {
        cage->half_edge_vertices[4 * patch + k] = v[k];
        cage->half_edge_corners[4 * patch + k] = corners[k];
    }
    cage->patch_faces[patch] = face;
    return true;
}

static mt_status make_patches(mt_cage *cage, const int8_t *reflex_corners) {
    const mt_cage_desc *desc = &cage->desc;
    size_t most = (size_t)(desc->corner_count - 2 * desc->face_count);
    cage->half_edge_corners = NEW_UNSET(&cage->memory, int32_t, 4 * most);
    cage->half_edge_vertices = NEW_UNSET(&cage->memory, int32_t, 4 * most);
    cage->patch_faces = NEW_UNSET(&cage->memory, int32_t, most);
    TRY_ARENA(&cage->memory);
    const int32_t *ngon = desc->ngon_triangles;
    for (int32_t face = 0; face < desc->face_count; face++) {
        int32_t c = desc->face_offsets[face];
        int32_t size = desc->face_offsets[face + 1] - c;
        if (size == 3) {
            add_patch(cage, face, (int32_t[]){c, c + 1, c + 2, -1});
        } else if (size > 4 || desc->split_quads) {
            for (int32_t i = 0; i < size - 2; i++, ngon += 3)
                add_patch(cage, face, (int32_t[]){ngon[0], ngon[1], ngon[2], -1});
        } else if (reflex_corners[face] >= 0 ||
                   !add_patch(cage, face, (int32_t[]){c, c + 1, c + 2, c + 3})) {
            /* A bilinear patch would fold over at a reflex corner. */
            int32_t k = maxi(reflex_corners[face], 0) % 2;
            add_patch(cage, face, (int32_t[]){c + k, c + k + 1, c + k + 2, -1});
            add_patch(cage, face, (int32_t[]){c + k, c + k + 2, c + (k + 3) % 4, -1});
        }
    }
    return MT_OK;
}

/* The edge between two vertices after welding, or -1s if it has collapsed. */
static Pair welded_pair(const mt_cage *cage, int32_t a, int32_t b) {
    a = cage->welded[a];
    b = cage->welded[b];
    return a == b ? (Pair){-1, -1} : unordered_pair(a, b);
}

static int32_t highest(const int32_t *numbers, int32_t count) {
    int32_t most = -1;
    for (int32_t i = 0; i < count; i++)
        most = maxi(most, numbers[i]);
    return most;
}

/* Numbers the sides, then the loose edges, then the quads' diagonals in one go: a diagonal whose
 * number is not its alone belongs to a crowded patch. */
static mt_status make_edges(mt_cage *cage, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    int32_t half_edges = 4 * cage->patch_count;
    int32_t diagonals = half_edges + desc->loose_edge_count;
    int32_t total = diagonals + 2 * cage->patch_count;
    int32_t distinct;
    Pair *pairs = NEW_UNSET(scratch, Pair, total);
    int32_t *numbers = NEW_UNSET(&cage->memory, int32_t, total);
    uint8_t *uses = NEW(scratch, uint8_t, total);
    cage->patch_crowded = NEW(&cage->memory, uint8_t, cage->patch_count);
    TRY_ARENA(scratch);
    TRY_ARENA(&cage->memory);
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        const int32_t *v = cage->half_edge_vertices + 4 * patch;
        Pair *sides = pairs + 4 * patch;
        Pair *across = pairs + diagonals + 2 * patch;
        Pair none = {-1, -1};
        bool quad = v[3] >= 0;
        sides[0] = unordered_pair(v[0], v[1]);
        sides[1] = unordered_pair(v[1], v[2]);
        sides[2] = unordered_pair(v[2], v[quad ? 3 : 0]);
        sides[3] = quad ? unordered_pair(v[3], v[0]) : none;
        across[0] = quad ? unordered_pair(v[0], v[2]) : none;
        across[1] = quad ? unordered_pair(v[1], v[3]) : none;
    }
    for (int32_t i = 0; i < desc->loose_edge_count; i++)
        pairs[half_edges + i] =
            welded_pair(cage, desc->loose_edges[2 * i], desc->loose_edges[2 * i + 1]);
    TRY(number_pairs(pairs, total, desc->vertex_count, numbers, &distinct));

    cage->half_edge_edges = numbers;
    cage->loose_edges = numbers + half_edges;
    cage->surface_edge_count = highest(numbers, half_edges) + 1;
    cage->edge_count =
        maxi(cage->surface_edge_count, highest(numbers + half_edges, desc->loose_edge_count) + 1);
    for (int32_t i = diagonals; i < total; i++)
        if (numbers[i] >= 0)
            uses[numbers[i]] = uses[numbers[i]] || numbers[i] < cage->edge_count ? 2 : 1;
    for (int32_t i = diagonals; i < total; i++)
        cage->patch_crowded[(i - diagonals) / 2] |= numbers[i] >= 0 && uses[numbers[i]] > 1;
    cage->edge_vertices = NEW_UNSET(&cage->memory, Pair, cage->edge_count);
    TRY_ARENA(&cage->memory);
    for (int32_t i = 0; i < diagonals; i++)
        if (numbers[i] >= 0)
            cage->edge_vertices[numbers[i]] = pairs[i];
    return MT_OK;
}

/* Links the half-edges that have the same owner, which is an edge or a vertex. */
static void chain_half_edges(const mt_cage *cage, const int32_t *owners, int32_t owner_count,
                             int32_t *first, int32_t *next) {
    memset(first, -1, (size_t)owner_count * sizeof *first);
    for (int32_t half_edge = 4 * cage->patch_count - 1; half_edge >= 0; half_edge--) {
        if (owners[half_edge] >= 0) {
            next[half_edge] = first[owners[half_edge]];
            first[owners[half_edge]] = half_edge;
        }
    }
}

/* Marks a triangle as crowded if an earlier one has the same three vertices. `last_seen` holds the
 * last edge that each vertex lay opposite. */
static void find_twin_triangles(mt_cage *cage, int32_t *last_seen) {
    memset(last_seen, -1, (size_t)cage->desc.vertex_count * sizeof *last_seen);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
             half_edge = cage->next_of_edge[half_edge]) {
            if (patch_sides(cage, half_edge / 4) == 4)
                continue;
            int32_t *seen =
                &last_seen[cage->half_edge_vertices[(half_edge & ~3) + (half_edge % 4 + 2) % 3]];
            cage->patch_crowded[half_edge / 4] |= *seen == edge;
            *seen = edge;
        }
    }
}

static void find_corner_edges(const mt_cage *cage) {
    int32_t *restrict corner_edges = cage->corner_edges;
    memset(corner_edges, -1, (size_t)cage->desc.corner_count * sizeof *corner_edges);
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        const int32_t *corners = cage->half_edge_corners + 4 * patch;
        const int32_t *edges = cage->half_edge_edges + 4 * patch;
        /* A quad is always a whole face. */
        if (corners[3] >= 0)
            memcpy(corner_edges + corners[0], edges, 4 * sizeof *edges);
        for (int k = 0; corners[3] < 0 && k < 3; k++)
            if (corners[(k + 1) % 3] ==
                next_corner(&cage->desc, cage->patch_faces[patch], corners[k]))
                corner_edges[corners[k]] = edges[k];
    }
}

/* Lists the vertices outside every patch. What is left of a collapsed face does not count. */
static void find_loose_vertices(mt_cage *cage, uint8_t *dropped) {
    const mt_cage_desc *desc = &cage->desc;
    for (int32_t corner = 0; corner < desc->corner_count; corner++)
        dropped[desc->corner_vertices[corner]] = true;
    for (int32_t i = 0; i < 2 * desc->loose_edge_count; i++)
        dropped[cage->welded[desc->loose_edges[i]]] = false;
    for (int32_t vertex = 0; vertex < desc->vertex_count; vertex++)
        if (!dropped[vertex] && cage->welded[vertex] == vertex && cage->first_of_vertex[vertex] < 0)
            cage->loose_vertices[cage->loose_vertex_count++] = vertex;
}

/* The cage is built in three rounds, each of two chores that do not depend on each other. */

static mt_status measure_all_faces(void *context, Arena *scratch) {
    (void)scratch;
    const Builder *builder = context;
    return parallel_for(builder->job, (size_t)builder->cage->desc.face_count, 4096, measure_faces,
                        context);
}

static mt_status weld(void *context, Arena *scratch) {
    mt_cage *cage = ((const Builder *)context)->cage;
    measure_bounds(cage);
    return weld_borders(cage, scratch);
}

static mt_status connect_edges(void *context, Arena *scratch) {
    mt_cage *cage = ((const Builder *)context)->cage;
    TRY(make_edges(cage, scratch));
    cage->first_of_edge = NEW_UNSET(&cage->memory, int32_t, cage->edge_count);
    cage->next_of_edge = NEW_UNSET(&cage->memory, int32_t, 4 * cage->patch_count);
    TRY_ARENA(&cage->memory);
    chain_half_edges(cage, cage->half_edge_edges, cage->edge_count, cage->first_of_edge,
                     cage->next_of_edge);
    find_corner_edges(cage);
    return MT_OK;
}

static mt_status connect_vertices(void *context, Arena *scratch) {
    mt_cage *cage = ((const Builder *)context)->cage;
    int32_t vertices = cage->desc.vertex_count;
    uint8_t *dropped = NEW(scratch, uint8_t, vertices);
    cage->first_of_vertex = NEW_UNSET(&cage->memory, int32_t, vertices);
    cage->last_of_vertex = NEW_UNSET(&cage->memory, int32_t, vertices);
    cage->next_of_vertex = NEW_UNSET(&cage->memory, int32_t, 4 * cage->patch_count);
    cage->loose_vertices = NEW_UNSET(&cage->memory, int32_t, vertices);
    TRY_ARENA(scratch);
    TRY_ARENA(&cage->memory);
    chain_half_edges(cage, cage->half_edge_vertices, vertices, cage->first_of_vertex,
                     cage->next_of_vertex);
    for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count; half_edge++)
        if (cage->half_edge_vertices[half_edge] >= 0)
            cage->last_of_vertex[cage->half_edge_vertices[half_edge]] = half_edge;
    find_loose_vertices(cage, dropped);
    return MT_OK;
}

/* Rounding a flat-shaded cage needs its parts first, to tell the machined ones. */
static mt_status survey_shading(void *context, Arena *scratch) {
    const Builder *builder = context;
    TRY(builder->cage->desc.round_flat ? find_parts(builder->cage, scratch) : MT_OK);
    return find_creases(builder->cage, builder->normals, builder->job, scratch);
}

static mt_status survey_topology(void *context, Arena *scratch) {
    mt_cage *cage = ((const Builder *)context)->cage;
    int32_t *last_seen = NEW_UNSET(scratch, int32_t, cage->desc.vertex_count);
    TRY_ARENA(scratch);
    find_twin_triangles(cage, last_seen);
    TRY(cage->desc.round_flat ? MT_OK : find_parts(cage, scratch));
    return cage->desc.find_joints ? find_joints(cage, scratch) : MT_OK;
}

static mt_status build(mt_cage *cage, mt_job *job, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    size_t faces = (size_t)desc->face_count;
    Arena *memory = &cage->memory;
    Builder builder = {cage, job, NEW_UNSET(scratch, Vec3, faces),
                       NEW_UNSET(scratch, int8_t, faces)};
    cage->welded = NEW_UNSET(memory, int32_t, desc->vertex_count);
    cage->corner_solid = NEW_UNSET(memory, uint8_t, desc->corner_count);
    cage->corner_fans = NEW_UNSET(memory, int32_t, desc->corner_count);
    cage->corner_edges = NEW_UNSET(memory, int32_t, desc->corner_count);
    TRY_ARENA(scratch);
    TRY_ARENA(memory);
    TRY(side_by_side(job, faces, weld, measure_all_faces, &builder));
    TRY(make_patches(cage, builder.reflex_corners));
    TRY(side_by_side(job, faces, connect_edges, connect_vertices, &builder));
    cage->edge_creased = NEW(memory, uint8_t, cage->edge_count);
    cage->edge_sharp = NEW(memory, uint8_t, cage->edge_count);
    cage->edge_folded = NEW(memory, uint8_t, cage->edge_count);
    TRY_ARENA(memory);
    TRY(side_by_side(job, faces, survey_shading, survey_topology, &builder));
    cage->tables = (mt_cage_tables){
        .patch_count = cage->patch_count,
        .edge_count = cage->edge_count,
        .loose_vertex_count = cage->loose_vertex_count,
        .weld_tolerance = cage->weld_tolerance,
        .looks_flat = cage->looks_flat,
        .shading = cage->shading,
        .welded = cage->welded,
        .patch_corners = cage->half_edge_corners,
        .patch_edges = cage->half_edge_edges,
        .corner_fans = cage->corner_fans,
        .corner_solid = cage->corner_solid,
        .corner_edges = cage->corner_edges,
        .loose_edges = cage->loose_edges,
        .loose_vertices = cage->loose_vertices,
        .sharp_edges = cage->edge_sharp,
        .folded_edges = cage->edge_folded,
        .has_machined_creases = cage->has_machined_creases,
        .inverted_faces = cage->inverted_faces,
        .joint_count = cage->joint_count,
        .joints = (const int32_t *)cage->joints,
    };
    return check_cancel(job);
}

mt_status mt_cage_create(const mt_cage_desc *desc, mt_job *job, mt_cage **result) {
    *result = NULL;
    TRY(check(desc));
    mt_cage *cage = calloc(1, sizeof *cage);
    if (!cage)
        return MT_NO_MEMORY;
    cage->desc = *desc;
    Arena scratch = {0};
    mt_status status = build(cage, job, &scratch);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = cage;
    else
        mt_cage_free(cage);
    return status;
}

const mt_cage_tables *mt_cage_get_tables(const mt_cage *cage) {
    return &cage->tables;
}

void mt_cage_free(mt_cage *cage) {
    if (cage)
        arena_free(&cage->memory);
    free(cage);
}
