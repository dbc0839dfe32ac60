/* Finds the given mesh's neighbours, borders, wedges and islands. */
#include "game/simplifier.h"

/* A corner is compared with this many of its vertex's wedges. */
enum { MOST_WEDGES = 16 };

static const float *corner_values(const Simplifier *mesh, int32_t corner) {
    return mesh->desc.corner_values + (size_t)corner * (size_t)mesh->desc.corner_width;
}

static bool is_same_wedge(const Simplifier *mesh, int32_t one, int32_t other) {
    for (int32_t i = 0; i < mesh->desc.corner_width; i++)
        if (fabsf(corner_values(mesh, one)[i] - corner_values(mesh, other)[i]) >
            mesh->desc.seam_tolerance)
            return false;
    return true;
}

/* Links the corners to their vertices, and leaves out the triangles that name a vertex twice. */
static void link_corners(Simplifier *mesh) {
    const mt_simplify_desc *desc = &mesh->desc;
    for (int32_t vertex = 0; vertex < desc->vertex_count; vertex++)
        mesh->vertices[vertex] = (Vertex){given_position(mesh, vertex), .first_corner = -1};
    for (int32_t triangle = 0; triangle < desc->triangle_count; triangle++) {
        const int32_t *own = desc->triangles + 3 * triangle;
        mesh->corner_vertices[3 * triangle] = mesh->first_witnesses[triangle] = -1;
        mesh->sources[triangle] = triangle;
        if (own[0] == own[1] || own[1] == own[2] || own[2] == own[0])
            continue;
        mesh->triangle_count++;
        for (int k = 0; k < 3; k++)
            link_corner(mesh, 3 * triangle + k, own[k]);
    }
}

/* Finds a vertex's kind. If its triangles make one disc or half of one, it joins them. */
static Kind join_fan(Simplifier *mesh, const Fan *fan) {
    int32_t befores[MOST_FAN], start = 0, end = -1;
    for (int32_t i = 0; i < fan->count; i++) {
        befores[i] = place_of(fan->lasts, fan->count, fan->nexts[i]);
        start = place_of(fan->nexts, fan->count, fan->lasts[i]) < 0 ? i : start;
    }
    uint32_t seen = 0;
    int32_t at = start, count = 0;
    for (; at >= 0 && !(seen >> at & 1); at = befores[end = at], count++)
        seen |= 1u << at;
    bool is_open = place_of(fan->nexts, fan->count, fan->lasts[start]) < 0;
    if (count < fan->count || at != (is_open ? -1 : start))
        return LOCKED;
    for (int32_t i = 0; i < fan->count; i++)
        if (befores[i] >= 0)
            mesh->given[corner_before(fan->corners[i])].across =
                corner_after(fan->corners[befores[i]]);
    if (at >= 0)
        return INNER;
    mesh->ahead[fan->vertex] = fan->nexts[end];
    mesh->behind[fan->vertex] = fan->lasts[start];
    return ON_BORDER;
}

/* Joins the fans, and numbers each vertex's wedges from 0. Their count goes to the next vertex's
 * place in `first_wedges`. */
static mt_status survey_vertices(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Simplifier *mesh = context;
    for (int32_t vertex = (int32_t)begin; vertex < (int32_t)end; vertex++) {
        int32_t known[MOST_WEDGES], count = 0;
        EACH_CORNER(at, vertex) {
            mesh->given[at].position = position_of(mesh, vertex);
            mesh->given[corner_before(at)].across = -1;
            int32_t i = 0;
            while (i < mini(count, MOST_WEDGES) && !is_same_wedge(mesh, known[i], at))
                i++;
            mesh->corner_wedges[at] =
                i < mini(count, MOST_WEDGES) ? mesh->corner_wedges[known[i]] : count;
            if (mesh->corner_wedges[at] == count)
                known[count++ % MOST_WEDGES] = at;
        }
        mesh->first_wedges[vertex + 1] = count;
        mesh->ahead[vertex] = mesh->behind[vertex] = -1;
        Fan fan;
        if (gather_fan(mesh, vertex, &fan))
            mesh->vertices[vertex].kind = (uint8_t)join_fan(mesh, &fan);
    }
    return MT_OK;
}

static void add_wedge(Simplifier *mesh, int32_t wedge, int32_t vertex, int32_t corner) {
    const mt_simplify_desc *desc = &mesh->desc;
    int32_t *first = &mesh->first_witnesses[corner / 3];
    mesh->wedges[wedge] = (Wedge){position_of(mesh, vertex), vertex, corner, .next = *first};
    *first = wedge;
    float *values = mesh->values + (size_t)wedge * (size_t)mesh->width;
    for (int32_t i = 0; i < desc->measured_width; i++)
        *values++ = corner_values(mesh, corner)[i];
    for (int32_t i = 0; i < desc->vertex_width; i++)
        *values++ = desc->vertex_values[(size_t)vertex * (size_t)desc->vertex_width + (size_t)i];
    mesh->feet[vertex] = foot_at_corner(mesh->given, corner);
}

static mt_status measure_islands(Simplifier *mesh, int32_t count, Arena *scratch) {
    int32_t *islands = NEW(scratch, int32_t, count);
    float *areas = NEW(scratch, float, count);
    TRY_ARENA(scratch);
    sets_reset(islands, count);
    int32_t corners = 3 * mesh->desc.triangle_count;
    for (int32_t at = 0; at < corners; at += 3)
        for (int k = 1; k < 3 && mesh->corner_vertices[at] >= 0; k++)
            sets_join(islands, mesh->corner_wedges[at], mesh->corner_wedges[at + k]);
    sets_flatten(islands, count);
    for (int32_t at = 0; at < corners; at += 3) {
        const GivenCorner *own = mesh->given + at;
        Vec3 normal =
            cross(sub(own[1].position, own->position), sub(own[2].position, own->position));
        if (mesh->corner_vertices[at] >= 0)
            areas[islands[mesh->corner_wedges[at]]] += length(normal) / 2;
    }
    for (int32_t wedge = 0; wedge < count; wedge++)
        mesh->wedges[wedge].island = areas[islands[wedge]] / 16;
    return MT_OK;
}

static mt_status make_wedges(Simplifier *mesh, Arena *memory) {
    int32_t vertices = mesh->desc.vertex_count;
    for (int32_t vertex = 0; vertex < vertices; vertex++)
        mesh->first_wedges[vertex + 1] += mesh->first_wedges[vertex];
    int32_t count = mesh->first_wedges[vertices];
    mesh->width = mesh->desc.measured_width + mesh->desc.vertex_width;
    mesh->wedges = NEW(memory, Wedge, count);
    mesh->values = NEW(memory, float, (size_t)count *(size_t)mesh->width);
    TRY_ARENA(memory);
    for (int32_t vertex = 0, made = 0; vertex < vertices; vertex++)
        EACH_CORNER(at, vertex)
    if ((mesh->corner_wedges[at] += mesh->first_wedges[vertex]) == made)
        add_wedge(mesh, made++, vertex, at);
    Arena scratch = {0};
    mt_status status = measure_islands(mesh, count, &scratch);
    arena_free(&scratch);
    return status;
}

mt_status set_up_simplifier(Simplifier *mesh, Arena *memory, mt_job *job) {
    int32_t vertices = mesh->desc.vertex_count, triangles = mesh->desc.triangle_count;
    mesh->given = NEW(memory, GivenCorner, 3 * triangles);
    mesh->ahead = NEW(memory, int32_t, vertices);
    mesh->behind = NEW(memory, int32_t, vertices);
    mesh->first_wedges = NEW(memory, int32_t, (size_t)vertices + 1);
    mesh->vertices = NEW(memory, Vertex, vertices);
    mesh->freed = NEW(memory, int32_t, 2 * (size_t)vertices);
    mesh->feet = NEW(memory, Foot, vertices);
    mesh->corner_vertices = NEW(memory, int32_t, 3 * triangles);
    mesh->corner_wedges = NEW(memory, int32_t, 3 * triangles);
    mesh->next_corners = NEW(memory, int32_t, 3 * triangles);
    mesh->first_witnesses = NEW(memory, int32_t, triangles);
    mesh->sources = NEW(memory, int32_t, triangles);
    mesh->errors = NEW(memory, Errors, triangles);
    if (mesh->desc.makes_cage) {
        mesh->parents = NEW(memory, int32_t, vertices);
        mesh->times = NEW(memory, int32_t, vertices);
    }
    TRY_ARENA(memory);
    if (mesh->parents)
        sets_reset(mesh->parents, vertices);
    link_corners(mesh);
    TRY(parallel_for(job, (size_t)vertices, 4096, survey_vertices, mesh));
    /* A locked vertex has joined none of its sides, but their other ends may have. */
    for (int32_t vertex = 0; vertex < vertices; vertex++)
        for (int32_t at = mesh->vertices[vertex].first_corner;
             at >= 0 && mesh->vertices[vertex].kind == LOCKED; at = mesh->next_corners[at])
            if (mesh->given[corner_after(at)].across >= 0)
                mesh->given[mesh->given[corner_after(at)].across].across = corner_after(at);
    return make_wedges(mesh, memory);
}
