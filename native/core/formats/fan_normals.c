/* Blender's custom normals, which it stores as two angles within each fan of corners. The angles'
 * meaning is that of its file format, as source/blender/blenkernel/intern/mesh_normals.cc has it.
 */
#include "base/parallel.h"
#include "base/vec.h"

#define TURN 6.28318531f
/* Blender takes directions with a greater cosine for one. */
#define ALIKE (1 - 1e-4f)

enum { NONE = -1, SEVERAL = -2, GRAIN = 8192 };

typedef struct {
    const mt_fan_mesh *mesh;
    uint8_t *sharp_edges;
    int16_t *angles;
    int32_t *corner_faces;
    int32_t *edge_corners;   /* the two that each edge leaves from */
    int32_t *lowest_corners; /* of each vertex */
    int32_t *twins;          /* the other corner on a corner's edge, if that is smooth */
    uint8_t *is_done;
    Vec3 *face_normals;
} Fans;

/* Abramowitz and Stegun, 4.4.45. It is within 7e-5, and the same on every platform. */
static float angle_of(float cosine) {
    float x = minf(fabsf(cosine), 1);
    float angle =
        sqrtf(1 - x) * (1.5707288f + x * (-0.2121144f + x * (0.074261f - 0.0187293f * x)));
    return cosine < 0 ? TURN / 2 - angle : angle;
}

static int32_t face_end(const mt_fan_mesh *mesh, int32_t face) {
    return face + 1 < mesh->face_count ? mesh->face_starts[face + 1] : mesh->corner_count;
}

static int32_t next_corner(const Fans *fans, int32_t corner) {
    int32_t face = fans->corner_faces[corner];
    return corner + 1 < face_end(fans->mesh, face) ? corner + 1 : fans->mesh->face_starts[face];
}

static int32_t previous_corner(const Fans *fans, int32_t corner) {
    int32_t face = fans->corner_faces[corner];
    return (corner > fans->mesh->face_starts[face] ? corner : face_end(fans->mesh, face)) - 1;
}

static Vec3 position_at(const mt_fan_mesh *mesh, int32_t corner) {
    return load3(mesh->positions, (size_t)mesh->corner_vertices[corner]);
}

static Vec3 normal_at(const mt_fan_mesh *mesh, int32_t corner) {
    return load3(mesh->normals,
                 (size_t)(mesh->at_corners ? corner : mesh->corner_vertices[corner]));
}

static mt_status measure_faces(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Fans *fans = context;
    for (int32_t face = (int32_t)begin; face < (int32_t)end; face++) {
        int32_t first = fans->mesh->face_starts[face], last = face_end(fans->mesh, face) - 1;
        Vec3 origin = position_at(fans->mesh, first), area = {0}, before = {0};
        for (int32_t corner = first; corner <= last; corner++) {
            Vec3 spoke = sub(position_at(fans->mesh, corner), origin);
            area = add(area, cross(before, spoke));
            before = spoke;
            fans->corner_faces[corner] = face;
            fans->twins[corner] = NONE;
        }
        fans->face_normals[face] = dot(area, area) > 0 ? normalize(area) : (Vec3){0, 0, 1};
    }
    return MT_OK;
}

static bool normals_differ(const mt_fan_mesh *mesh, int32_t a, int32_t b) {
    return dot(normalize(normal_at(mesh, a)), normalize(normal_at(mesh, b))) < ALIKE;
}

static mt_status pair_corners(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Fans *fans = context;
    const mt_fan_mesh *mesh = fans->mesh;
    const int32_t *vertices = mesh->corner_vertices;
    for (size_t edge = begin; edge < end; edge++) {
        int32_t a = fans->edge_corners[2 * edge], b = fans->edge_corners[2 * edge + 1];
        if (b < 0 || fans->sharp_edges[edge])
            continue;
        const uint8_t *flat = mesh->flat_faces;
        if (flat && (flat[fans->corner_faces[a]] || flat[fans->corner_faces[b]]))
            continue;
        int32_t after_a = next_corner(fans, a), after_b = next_corner(fans, b);
        if (vertices[a] != vertices[after_b] || vertices[b] != vertices[after_a])
            continue;
        if (mesh->at_corners &&
            (normals_differ(mesh, a, after_b) || normals_differ(mesh, b, after_a))) {
            fans->sharp_edges[edge] = 1;
            continue;
        }
        fans->twins[a] = b;
        fans->twins[b] = a;
    }
    return MT_OK;
}

/* The fan's corner after this one, or NONE at its end. */
static int32_t onward(const Fans *fans, int32_t first, int32_t corner) {
    int32_t twin = fans->twins[previous_corner(fans, corner)];
    return twin == first ? NONE : twin;
}

/* An angle as a share of the reference, or as a negative share of the rest of the turn. */
static int16_t coded(float angle, float reference) {
    float share = angle > reference ? (angle - TURN) / (TURN - reference) : angle / reference;
    return (int16_t)floorf(clampf(share, -1, 1) * 32767 + 0.5f);
}

/* The angle about the normal from the first edge to a direction, or 0 if they are alike. */
static float azimuth(Vec3 normal, Vec3 first, Vec3 direction) {
    Vec3 flat = normalize(add_scaled(direction, normal, -dot(direction, normal)));
    float cosine = dot(first, flat);
    if (!(cosine < ALIKE))
        return 0;
    return dot(cross(normal, first), flat) < 0 ? TURN - angle_of(cosine) : angle_of(cosine);
}

static void encode_fan(const Fans *fans, int32_t first) {
    const mt_fan_mesh *mesh = fans->mesh;
    Vec3 centre = position_at(mesh, first), normal = {0}, wanted = {0};
    Vec3 first_edge = normalize(sub(position_at(mesh, next_corner(fans, first)), centre));
    Vec3 last_edge = first_edge;
    int32_t last = first;
    for (int32_t corner = first; corner != NONE; corner = onward(fans, first, corner)) {
        Vec3 edge = normalize(sub(position_at(mesh, previous_corner(fans, corner)), centre));
        Vec3 face_normal = fans->face_normals[fans->corner_faces[corner]];
        normal = add_scaled(normal, face_normal, angle_of(dot(last_edge, edge)));
        wanted = add(wanted, normal_at(mesh, corner));
        last_edge = edge;
        last = corner;
    }
    normal = normalize(normal);
    wanted = normalize(wanted);

    /* Each edge counts once, also where the fan ends on the edge that it began with. */
    bool is_open = mesh->corner_edges[previous_corner(fans, last)] != mesh->corner_edges[first];
    float tilts = is_open ? angle_of(dot(last_edge, normal)) : 0, edge_count = is_open;
    for (int32_t corner = first; corner != NONE; corner = onward(fans, first, corner)) {
        Vec3 edge = normalize(sub(position_at(mesh, next_corner(fans, corner)), centre));
        tilts += angle_of(dot(edge, normal));
        edge_count++;
    }
    int16_t angles[2] = {0, 0};
    float lean = maxf(fabsf(dot(first_edge, normal)), fabsf(dot(last_edge, normal)));
    if (lean < ALIKE && tilts > 0 && dot(wanted, wanted) > 0 && distance(wanted, normal) > 1e-4f) {
        Vec3 start = normalize(add_scaled(first_edge, normal, -dot(first_edge, normal)));
        float span = azimuth(normal, start, last_edge);
        angles[0] = coded(angle_of(dot(normal, wanted)), tilts / edge_count);
        angles[1] = coded(azimuth(normal, start, wanted), span > 0 ? span : TURN);
    }
    for (int32_t corner = first; corner != NONE; corner = onward(fans, first, corner)) {
        memcpy(fans->angles + 2 * (size_t)corner, angles, sizeof angles);
        fans->is_done[corner] = 1;
    }
}

static bool is_closed(const Fans *fans, int32_t first) {
    int32_t last = first;
    for (int32_t corner = first; corner != NONE; corner = onward(fans, first, corner))
        last = corner;
    return fans->twins[previous_corner(fans, last)] == first;
}

/* An open fan begins at its sharp edge, and a closed one at its lowest corner. */
static mt_status encode_fans(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Fans *fans = context;
    for (int32_t corner = (int32_t)begin; corner < (int32_t)end; corner++) {
        bool is_lowest = fans->lowest_corners[fans->mesh->corner_vertices[corner]] == corner;
        if (fans->twins[corner] == NONE || (is_lowest && is_closed(fans, corner)))
            encode_fan(fans, corner);
    }
    return MT_OK;
}

static mt_status link_corners(Fans *fans) {
    const mt_fan_mesh *mesh = fans->mesh;
    for (int32_t face = 0; face < mesh->face_count; face++) {
        int32_t first = mesh->face_starts[face];
        if (first < 0 || (!face && first) || face_end(mesh, face) <= first)
            return MT_BAD_INDEX;
    }
    memset(fans->edge_corners, 0xFF, 8 * (size_t)mesh->edge_count);
    for (int32_t corner = mesh->corner_count - 1; corner >= 0; corner--) {
        int32_t vertex = mesh->corner_vertices[corner], edge = mesh->corner_edges[corner];
        if (vertex < 0 || vertex >= mesh->vertex_count || edge < 0 || edge >= mesh->edge_count)
            return MT_BAD_INDEX;
        fans->lowest_corners[vertex] = corner;
        int32_t *pair = fans->edge_corners + 2 * (size_t)edge;
        if (pair[0] == NONE)
            pair[0] = corner;
        else
            pair[1] = pair[1] == NONE ? corner : SEVERAL;
    }
    return MT_OK;
}

static mt_status encode(Fans *fans, Arena *arena, mt_job *job) {
    const mt_fan_mesh *mesh = fans->mesh;
    fans->corner_faces = NEW(arena, int32_t, mesh->corner_count);
    fans->twins = NEW(arena, int32_t, mesh->corner_count);
    fans->is_done = NEW(arena, uint8_t, mesh->corner_count);
    fans->edge_corners = NEW(arena, int32_t, 2 * (size_t)mesh->edge_count);
    fans->lowest_corners = NEW(arena, int32_t, mesh->vertex_count);
    fans->face_normals = NEW(arena, Vec3, mesh->face_count);
    TRY_ARENA(arena);
    TRY(link_corners(fans));
    TRY(parallel_for(job, (size_t)mesh->face_count, GRAIN, measure_faces, fans));
    TRY(parallel_for(job, (size_t)mesh->edge_count, GRAIN, pair_corners, fans));
    TRY(parallel_for(job, (size_t)mesh->corner_count, GRAIN, encode_fans, fans));
    /* What is left are closed fans that share their vertex with another fan. */
    for (int32_t corner = 0; corner < mesh->corner_count; corner++)
        if (!fans->is_done[corner])
            encode_fan(fans, corner);
    return MT_OK;
}

mt_status mt_encode_normals(const mt_fan_mesh *mesh, mt_job *job, uint8_t *sharp_edges,
                            int16_t *angles) {
    if (mesh->vertex_count < 0 || mesh->edge_count < 0 || mesh->face_count < 1)
        return MT_BAD_ARGUMENT;
    Fans fans = {.mesh = mesh, .sharp_edges = sharp_edges, .angles = angles};
    Arena arena = {0};
    mt_status status = mesh->corner_count < 1 ? MT_BAD_ARGUMENT : encode(&fans, &arena, job);
    arena_free(&arena);
    return status;
}
