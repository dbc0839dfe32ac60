/* Checks a cage, cuts its faces into patches and finds what they share. */
#include "cage/cage.h"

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

Vec3 face_area_vector(const mt_cage_desc *desc, const float *positions, int32_t face) {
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

typedef struct {
    mt_cage *cage;
    Vec3 *normals;
    int8_t *reflex_corners; /* of quads; -1 if convex */
} Faces;

/* Finds each face's normal, whether it has area, and a quad's reflex corner. */
static mt_status measure_faces(void *context, size_t first, size_t last, int worker) {
    (void)worker;
    Faces *faces = context;
    const mt_cage_desc *desc = &faces->cage->desc;
    for (int32_t face = (int32_t)first; face < (int32_t)last; face++) {
        int32_t begin = desc->face_offsets[face];
        int32_t end = desc->face_offsets[face + 1];
        Vec3 area = face_area_vector(desc, desc->positions, face);
        Vec3 normal = normalize(area);
        Vec3 arriving = sub(corner_position(desc, desc->positions, begin),
                            corner_position(desc, desc->positions, end - 1));
        Vec3 heading = normalize(arriving);
        float longest = 0;
        float least_turn = 1e-4f;
        faces->reflex_corners[face] = -1;
        for (int32_t corner = begin; corner < end; corner++) {
            Vec3 leaving =
                sub(corner_position(desc, desc->positions, next_corner(desc, face, corner)),
                    corner_position(desc, desc->positions, corner));
            longest = maxf(longest, dot(leaving, leaving));
            Vec3 onward = normalize(leaving);
            float turn = dot(cross(heading, onward), normal);
            if (end - begin == 4 && turn < least_turn &&
                (turn < 0 || dot(arriving, leaving) >= 0)) {
                least_turn = turn;
                faces->reflex_corners[face] = (int8_t)(corner - begin);
            }
            arriving = leaving;
            heading = onward;
        }
        bool solid = length(area) > 1e-6f * longest;
        /* A sliver no wider than the rounding of its coordinates may face any way. */
        float rounding = 1.2e-7f * length(corner_position(desc, desc->positions, begin));
        solid &=
            !desc->keep_creases || length(area) > minf(1e-3f * longest, rounding * sqrtf(longest));
        faces->normals[face] = solid ? normal : (Vec3){0};
        memset(faces->cage->corner_solid + begin, solid, (size_t)(end - begin));
    }
    return MT_OK;
}

/* Appends a patch and returns true, unless it has a vertex twice. */
static bool add_patch(mt_cage *cage, int32_t face, const int32_t corners[4]) {
    int32_t *vertices = cage->half_edge_vertices + 4 * cage->patch_count;
    for (int k = 0; k < 4; k++) {
        vertices[k] = corners[k] < 0 ? -1 : cage->welded[cage->desc.corner_vertices[corners[k]]];
        for (int earlier = 0; earlier < k; earlier++)
            if (vertices[earlier] == vertices[k])
                return false;
    }
    memcpy(cage->half_edge_corners + 4 * cage->patch_count, corners, 4 * sizeof *corners);
    cage->patch_faces[cage->patch_count++] = face;
    return true;
}

static mt_status make_patches(mt_cage *cage, const int8_t *reflex_corners) {
    const mt_cage_desc *desc = &cage->desc;
    size_t most = (size_t)(desc->corner_count - 2 * desc->face_count);
    cage->half_edge_corners = NEW(&cage->memory, int32_t, 4 * most);
    cage->half_edge_vertices = NEW(&cage->memory, int32_t, 4 * most);
    cage->patch_faces = NEW(&cage->memory, int32_t, most);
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
    Pair *pairs = NEW(scratch, Pair, total);
    int32_t *numbers = NEW(&cage->memory, int32_t, total);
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
    cage->edge_vertices = NEW(&cage->memory, Pair, cage->edge_count);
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

static void find_corner_edges(mt_cage *cage) {
    memset(cage->corner_edges, -1, (size_t)cage->desc.corner_count * sizeof *cage->corner_edges);
    for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count; half_edge++) {
        int32_t corner = cage->half_edge_corners[half_edge];
        if (corner >= 0 && cage->half_edge_corners[next_half_edge(cage, half_edge)] ==
                               next_corner(&cage->desc, cage->patch_faces[half_edge / 4], corner))
            cage->corner_edges[corner] = cage->half_edge_edges[half_edge];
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

static mt_status build(mt_cage *cage, mt_job *job, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    Arena *memory = &cage->memory;
    Faces faces = {cage, NEW(scratch, Vec3, desc->face_count),
                   NEW(scratch, int8_t, desc->face_count)};
    int32_t *last_seen = NEW(scratch, int32_t, desc->vertex_count);
    uint8_t *dropped = NEW(scratch, uint8_t, desc->vertex_count);
    cage->welded = NEW(memory, int32_t, desc->vertex_count);
    cage->first_of_vertex = NEW(memory, int32_t, desc->vertex_count);
    cage->loose_vertices = NEW(memory, int32_t, desc->vertex_count);
    cage->corner_solid = NEW(memory, uint8_t, desc->corner_count);
    cage->corner_fans = NEW(memory, int32_t, desc->corner_count);
    cage->corner_edges = NEW(memory, int32_t, desc->corner_count);
    TRY_ARENA(scratch);
    TRY_ARENA(memory);
    measure_bounds(cage);
    TRY(parallel_for(job, (size_t)desc->face_count, 4096, measure_faces, &faces));
    TRY(weld_borders(cage, scratch));
    TRY(make_patches(cage, faces.reflex_corners));
    TRY(make_edges(cage, scratch));

    cage->first_of_edge = NEW(memory, int32_t, cage->edge_count);
    cage->next_of_edge = NEW(memory, int32_t, 4 * cage->patch_count);
    cage->next_of_vertex = NEW(memory, int32_t, 4 * cage->patch_count);
    cage->edge_creased = NEW(memory, uint8_t, cage->edge_count);
    cage->edge_sharp = NEW(memory, uint8_t, cage->edge_count);
    cage->edge_folded = NEW(memory, uint8_t, cage->edge_count);
    TRY_ARENA(memory);
    chain_half_edges(cage, cage->half_edge_edges, cage->edge_count, cage->first_of_edge,
                     cage->next_of_edge);
    chain_half_edges(cage, cage->half_edge_vertices, desc->vertex_count, cage->first_of_vertex,
                     cage->next_of_vertex);
    find_twin_triangles(cage, last_seen);
    find_corner_edges(cage);
    find_loose_vertices(cage, dropped);
    TRY(find_parts(cage, scratch));
    TRY(find_creases(cage, faces.normals, scratch));
    TRY(desc->find_joints ? find_joints(cage, scratch) : MT_OK);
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
