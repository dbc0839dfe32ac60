/* Levels of detail by edge collapses, under a tolerance that rises until each level is small
 * enough. Bounding the largest error spends triangles where quadrics, which take a mean, would not.
 * Sweeps in place of a heap let most candidates be dismissed by their first witness. */
#include "game/simplifier.h"

/* A new corner is compared with this many of its vertex's wedges. */
enum { MOST_WEDGES = 16 };
/* Errors are squared throughout. This one is rounding noise in a mesh of about unit size. */
static const float LEAST_TOLERANCE = 1e-14f;

static bool is_same_wedge(const Simplifier *mesh, int32_t one, int32_t other) {
    for (int32_t i = 0; i < mesh->desc->corner_width; i++)
        if (fabsf(values_of(mesh, one)[i] - values_of(mesh, other)[i]) > mesh->desc->seam_tolerance)
            return false;
    return true;
}

/* Links the corners to their vertices, and leaves out the triangles that name a vertex twice. */
static void link_corners(Simplifier *mesh) {
    const mt_simplify_desc *desc = mesh->desc;
    for (int32_t triangle = 0; triangle < desc->triangle_count; triangle++) {
        const int32_t *own = desc->triangles + 3 * triangle;
        mesh->vertices[3 * triangle] = -1;
        if (own[0] == own[1] || own[1] == own[2] || own[2] == own[0])
            continue;
        mesh->triangle_count++;
        for (int k = 0; k < 3; k++)
            link_corner(mesh, 3 * triangle + k, own[k]);
    }
}

/* Gives each corner its wedge, and returns how many there are. */
static size_t find_wedges(Simplifier *mesh) {
    size_t total = 0;
    for (int32_t vertex = 0; vertex < mesh->desc->vertex_count; vertex++) {
        int32_t known[MOST_WEDGES];
        int32_t count = 0;
        for (int32_t at = mesh->first_corner[vertex]; at >= 0; at = mesh->next_corner[at]) {
            int32_t i = 0;
            while (i < mini(count, MOST_WEDGES) && !is_same_wedge(mesh, known[i], at))
                i++;
            if (i == mini(count, MOST_WEDGES))
                known[i = count++ % MOST_WEDGES] = at;
            mesh->wedges[at] = known[i];
        }
        total += (size_t)count;
    }
    return total;
}

static void add_witness(Simplifier *mesh, int32_t *count, int32_t *first, Witness witness) {
    witness.next = *first;
    mesh->witnesses[ *first = (*count)++] = witness;
}

/* Puts a witness on each wedge, and one in the middle of each edge that runs to a higher vertex.
 * Those keep a ridge from being cut between two vertices. */
static mt_status place_witnesses(Simplifier *mesh, Arena *memory, Arena *scratch) {
    int32_t corners = 3 * mesh->desc->triangle_count;
    size_t total = find_wedges(mesh);
    for (int32_t at = 0; at < corners; at++)
        total += mesh->desc->triangles[at] < mesh->desc->triangles[corner_after(at)];
    TRY(total < INT32_MAX ? MT_OK : MT_NO_MEMORY);
    mesh->witnesses = NEW(memory, Witness, total);
    int32_t *islands = NEW(scratch, int32_t, corners);
    float *areas = NEW(scratch, float, corners);
    TRY_ARENA(memory);
    TRY_ARENA(scratch);
    sets_reset(islands, corners);
    for (int32_t at = 0; at < corners; at++)
        if (mesh->vertices[at - at % 3] >= 0)
            sets_join(islands, mesh->wedges[at], mesh->wedges[corner_after(at)]);
    sets_flatten(islands, corners);
    for (int32_t at = 0; at < corners; at += 3) {
        if (mesh->vertices[at] < 0)
            continue;
        Vec3 origin = position_of(mesh, mesh->vertices[at]);
        areas[islands[mesh->wedges[at]]] +=
            0.5f * length(cross(sub(position_of(mesh, mesh->vertices[at + 1]), origin),
                                sub(position_of(mesh, mesh->vertices[at + 2]), origin)));
    }
    for (int32_t at = 0, count = 0; at < corners; at++) {
        if (mesh->vertices[at - at % 3] < 0)
            continue;
        int32_t vertex = mesh->vertices[at];
        int32_t next = mesh->vertices[corner_after(at)];
        Vec3 position = position_of(mesh, vertex);
        if (mesh->wedges[at] == at)
            add_witness(mesh, &count, &mesh->first_witness[at / 3],
                        (Witness){position, at, -1, areas[islands[at]] / 16, 0});
        if (vertex < next)
            add_witness(mesh, &count, &mesh->first_witness[at / 3],
                        (Witness){lerp3(position, position_of(mesh, next), 0.5f), -1, -1, 0, 0});
    }
    return MT_OK;
}

static int32_t *new_links(Arena *memory, int32_t count) {
    int32_t *links = NEW(memory, int32_t, count);
    return links ? memset(links, -1, (size_t)count * sizeof *links) : NULL;
}

static mt_status set_up(Simplifier *mesh, Arena *memory) {
    int32_t vertices = mesh->desc->vertex_count;
    int32_t triangles = mesh->desc->triangle_count;
    mesh->vertices = NEW(memory, int32_t, 3 * triangles);
    mesh->wedges = NEW(memory, int32_t, 3 * triangles);
    mesh->next_corner = NEW(memory, int32_t, 3 * triangles);
    mesh->first_corner = new_links(memory, vertices);
    mesh->ahead = new_links(memory, vertices);
    mesh->behind = new_links(memory, vertices);
    mesh->positions = NEW(memory, Vec3, vertices);
    mesh->first_witness = new_links(memory, triangles);
    TRY_ARENA(memory);
    const mt_simplify_desc *desc = mesh->desc;
    /* This also checks the indices and positions. */
    TRY(mt_tracer_create(desc->positions, vertices, desc->triangles, triangles, &mesh->tracer));
    memcpy(mesh->positions, desc->positions, (size_t)vertices * sizeof(Vec3));
    link_corners(mesh);
    Fan fan;
    for (int32_t vertex = 0; vertex < vertices; vertex++) {
        if (gather_fan(mesh, vertex, &fan)) {
            mesh->ahead[vertex] = fan.ahead;
            mesh->behind[vertex] = fan.behind;
        }
    }
    Arena scratch = {0};
    mt_status status = place_witnesses(mesh, memory, &scratch);
    arena_free(&scratch);
    return status;
}

/* The sweeps that make one level. Refits are slow, and pay only among the last collapses. */
typedef enum { COLLAPSING, MAKING_ROOM, REFITTING, POLISHING } Phase;
enum { POLISHING_SWEEPS = 4 };

struct mt_simplifier {
    Arena memory;
    mt_simplify_desc desc;
    Simplifier mesh;
    Phase phase;
    int32_t sweeps; /* of the present phase */
    float tolerance;
    /* Per vertex: the tolerance at which it is worth trying again, or -1 for the next sweep. While
     * polishing, any but 0 means that nothing around it has changed. */
    float *bounds;
};

static void try_vertex(mt_simplifier *state, int32_t vertex) {
    Fan fan;
    state->bounds[vertex] = INFINITY;
    if (!gather_fan(&state->mesh, vertex, &fan))
        return;
    float needed = remove_vertex(&state->mesh, &fan, state->tolerance, state->phase == REFITTING);
    if (needed >= 0) {
        state->bounds[vertex] = maxf(needed, 1.02f * state->tolerance);
        return;
    }
    for (int32_t i = 0; i < fan.count; i++)
        state->bounds[fan.nexts[i]] = state->bounds[fan.lasts[i]] = -1;
}

/* Tries each vertex once, and raises the tolerance if few went. Returns whether the mesh is down to
 * `target` triangles, or no collapse is left. */
static bool collapse_some(mt_simplifier *state, int32_t target, float max_error) {
    const Simplifier *mesh = &state->mesh;
    float *bounds = state->bounds;
    int32_t before = mesh->triangle_count;
    for (int32_t i = 0; i < state->desc.vertex_count && mesh->triangle_count > target; i++)
        if (bounds[i] >= 0 && bounds[i] <= state->tolerance)
            try_vertex(state, i);
    float cheapest = INFINITY;
    for (int32_t i = 0; i < state->desc.vertex_count; i++)
        cheapest = minf(cheapest, bounds[i] = maxf(bounds[i], 0));
    float highest = clampf(max_error * max_error, LEAST_TOLERANCE, 1e12f);
    if (mesh->triangle_count <= target || cheapest > highest)
        return true;
    /* Small steps near the target keep the level from overshooting the error that it needs. */
    bool is_near = state->phase == REFITTING;
    float excess = (float)mesh->triangle_count / (float)maxi(target, 1);
    float growth = is_near ? clampf(excess, 1.05f, 1.5f) : 1.6f;
    if (before - mesh->triangle_count <= before / (is_near ? 50 : 12))
        state->tolerance = minf(maxf(state->tolerance * growth, cheapest), highest);
    return false;
}

static void polish_some(mt_simplifier *state) {
    float *bounds = state->bounds;
    for (int32_t i = 0; i < state->desc.vertex_count && state->tolerance > LEAST_TOLERANCE; i++) {
        Fan fan;
        if (bounds[i] || !gather_fan(&state->mesh, i, &fan))
            continue;
        bounds[i] = !polish(&state->mesh, &fan, state->tolerance);
        for (int32_t k = 0; !bounds[i] && k < fan.count; k++)
            bounds[fan.nexts[k]] = bounds[fan.lasts[k]] = 0;
    }
}

void mt_simplifier_write(const mt_simplifier *state, const mt_lod *level) {
    const Simplifier *mesh = &state->mesh;
    size_t count = 0;
    for (int32_t triangle = 0; triangle < mesh->desc->triangle_count; triangle++) {
        if (mesh->vertices[3 * triangle] < 0)
            continue;
        memcpy(level->vertices + 3 * count, mesh->vertices + 3 * triangle, 3 * sizeof(int32_t));
        memcpy(level->corners + 3 * count, mesh->wedges + 3 * triangle, 3 * sizeof(int32_t));
        level->sources[count++] = triangle;
    }
    for (size_t i = 0; i < 3 * count; i++)
        store3(level->positions, i, position_of(mesh, level->vertices[i]));
}

int32_t mt_simplifier_sweep(mt_simplifier *state, int32_t target, float max_error,
                            int32_t *triangle_count) {
    Phase phase = state->phase;
    bool is_over = true;
    target = mini(maxi(target, 0), MT_MAX_TRIANGLES);
    if (phase == COLLAPSING || phase == REFITTING) {
        is_over = collapse_some(state, phase == COLLAPSING ? 2 * target : target, max_error);
    } else {
        /* The room that polishing makes lets the refits start lower. */
        if (phase == MAKING_ROOM)
            state->tolerance = maxf(POLISHED * state->tolerance, LEAST_TOLERANCE);
        polish_some(state);
        is_over = phase == MAKING_ROOM || ++state->sweeps == POLISHING_SWEEPS;
    }
    if (is_over) {
        state->phase = phase == POLISHING ? COLLAPSING : phase + 1;
        state->sweeps = 0;
        memset(state->bounds, 0, (size_t)state->desc.vertex_count * sizeof(float));
    }
    *triangle_count = state->mesh.triangle_count;
    return is_over && phase == POLISHING;
}

mt_status mt_simplifier_create(const mt_simplify_desc *desc, mt_simplifier **result) {
    *result = NULL;
    if (desc->vertex_count < 0 || desc->triangle_count < 1 ||
        desc->triangle_count > MT_MAX_TRIANGLES || desc->vertex_width < 0 ||
        desc->measured_width < 2 || desc->corner_width < desc->measured_width)
        return MT_BAD_ARGUMENT;
    size_t corners = 3 * (size_t)desc->triangle_count;
    if (!all_finite(desc->corner_values, corners * (size_t)desc->corner_width) ||
        !all_finite(desc->vertex_values, (size_t)desc->vertex_count * (size_t)desc->vertex_width))
        return MT_NOT_FINITE;
    mt_simplifier *state = calloc(1, sizeof *state);
    TRY(state ? MT_OK : MT_NO_MEMORY);
    state->desc = *desc;
    state->mesh.desc = &state->desc;
    state->tolerance = LEAST_TOLERANCE;
    state->bounds = NEW(&state->memory, float, desc->vertex_count);
    mt_status status = set_up(&state->mesh, &state->memory);
    if (status == MT_OK)
        *result = state;
    else
        mt_simplifier_free(state);
    return status;
}

void mt_simplifier_free(mt_simplifier *state) {
    if (state) {
        mt_tracer_free(state->mesh.tracer);
        arena_free(&state->memory);
    }
    free(state);
}
