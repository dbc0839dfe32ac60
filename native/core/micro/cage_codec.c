/* Codes a cage's triangles as a walk across their sides, and each position as its difference from a
 * guess. docs/mtess.md specifies both. */
#include "base/pairs.h"
#include "lattice/lattice.h"

enum { NONE, NEW_VERTEX, LEFT, RIGHT, OLD_VERTEX };
/* Bounds the time that a vertex with very many sides can take. */
enum { LONGEST_SEARCH = 32 };

/* What packing and unpacking both know. Each vertex lists its open sides, the newest first. */
typedef struct {
    int32_t *vertices, *positions, side_count, vertex_count;
    uint8_t *closed;
    int32_t *leaving, *arriving, *next_leaving, *next_arriving;
} Walk;

static mt_status begin_walk(Walk *walk, const mt_cage_code *code, Arena *scratch) {
    int32_t sides = 3 * code->triangle_count;
    *walk = (Walk){.vertices = code->triangles,
                   .positions = code->positions,
                   .closed = NEW(scratch, uint8_t, sides),
                   .leaving = NEW(scratch, int32_t, code->vertex_count),
                   .arriving = NEW(scratch, int32_t, code->vertex_count),
                   .next_leaving = NEW(scratch, int32_t, sides),
                   .next_arriving = NEW(scratch, int32_t, sides)};
    TRY_ARENA(scratch);
    memset(walk->leaving, -1, (size_t)code->vertex_count * sizeof *walk->leaving);
    memset(walk->arriving, -1, (size_t)code->vertex_count * sizeof *walk->arriving);
    return MT_OK;
}

/* The first open side of a list, or -1. It drops the closed ones that it meets. */
static int32_t open_side(const Walk *walk, int32_t *link, const int32_t *next) {
    while (*link >= 0 && walk->closed[*link])
        *link = next[*link];
    return *link;
}

static int32_t neighbour(const Walk *walk, int32_t gate, int which) {
    if (which == LEFT) {
        int32_t side = open_side(walk, &walk->arriving[walk->vertices[gate]], walk->next_arriving);
        return side < 0 ? -1 : walk->vertices[side];
    }
    int32_t end = walk->vertices[following_side(gate)];
    int32_t side = open_side(walk, &walk->leaving[end], walk->next_leaving);
    return side < 0 ? -1 : walk->vertices[following_side(side)];
}

static void add_triangle(Walk *walk, const int32_t corners[3], int32_t gate) {
    memcpy(walk->vertices + walk->side_count, corners, 3 * sizeof *corners);
    for (int k = 0; k < 3; k++) {
        int32_t side = walk->side_count++;
        int32_t from = corners[k];
        int32_t to = corners[(k + 1) % 3];
        int32_t *link = &walk->leaving[to];
        int32_t twin = k ? -1 : gate;
        for (int tries = 0; twin < 0 && tries < LONGEST_SEARCH; tries++) {
            int32_t open = open_side(walk, link, walk->next_leaving);
            if (open < 0)
                break;
            twin = walk->vertices[following_side(open)] == from ? open : -1;
            link = &walk->next_leaving[open];
        }
        if (twin >= 0) {
            walk->closed[twin] = walk->closed[side] = true;
            continue;
        }
        walk->next_leaving[side] = walk->leaving[from];
        walk->leaving[from] = side;
        walk->next_arriving[side] = walk->arriving[to];
        walk->arriving[to] = side;
    }
}

/* Predicts a coordinate of the vertex beyond a gate. It falls somewhat short of the parallelogram,
 * which suits uneven triangles. */
static uint32_t guess(const Walk *walk, int32_t gate, size_t axis) {
    if (gate < 0)
        return walk->vertex_count
                   ? (uint32_t)walk->positions[3 * (size_t)(walk->vertex_count - 1) + axis]
                   : 0;
    int64_t sum = 0;
    for (int k = 0; k < 3; k++, gate = following_side(gate))
        sum += (int64_t)(k < 2 ? 7 : -6) * walk->positions[3 * (size_t)walk->vertices[gate] + axis];
    return (uint32_t)(sum >> 3);
}

/* Moves on to the next open side; -1 if there is none, and a new part begins. */
static int32_t next_gate(const Walk *walk, int32_t *cursor) {
    while (*cursor < walk->side_count && walk->closed[*cursor])
        ++*cursor;
    return *cursor < walk->side_count ? (*cursor)++ : -1;
}

typedef struct {
    Walk walk;
    mt_cage_code *code;
    const int32_t *triangles, *positions;
    int32_t *numbers, *edges, *first_side, *next_side;
    uint8_t *visited;
} Packer;

static int32_t pack_vertex(Packer *packer, int32_t source, int32_t gate) {
    Walk *walk = &packer->walk;
    mt_cage_code *code = packer->code;
    int32_t vertex = packer->numbers[source];
    int step = vertex < 0                                            ? NEW_VERTEX
               : gate >= 0 && vertex == neighbour(walk, gate, LEFT)  ? LEFT
               : gate >= 0 && vertex == neighbour(walk, gate, RIGHT) ? RIGHT
                                                                     : OLD_VERTEX;
    code->steps[code->step_count++] = (uint8_t)step;
    if (step == OLD_VERTEX)
        code->references[code->reference_count++] = walk->vertex_count - 1 - vertex;
    if (step != NEW_VERTEX)
        return vertex;
    for (size_t axis = 0, at = 3 * (size_t)walk->vertex_count; axis < 3; axis++) {
        walk->positions[at + axis] = packer->positions[3 * (size_t)source + axis];
        code->residuals[at + axis] =
            (int32_t)((uint32_t)walk->positions[at + axis] - guess(walk, gate, axis));
    }
    return packer->numbers[source] = walk->vertex_count++;
}

/* A side of an unvisited triangle that runs against this one. */
static int32_t side_across(Packer *packer, int32_t side) {
    int32_t *link = &packer->first_side[packer->edges[side]];
    for (int tries = 0; *link >= 0 && tries < LONGEST_SEARCH;) {
        if (packer->visited[*link / 3]) {
            *link = packer->next_side[*link];
        } else if (packer->triangles[*link] != packer->triangles[side]) {
            return *link;
        } else {
            link = &packer->next_side[*link];
            tries++;
        }
    }
    return -1;
}

static mt_status pack(Packer *packer, int32_t *sources, Arena *scratch) {
    mt_cage_code *code = packer->code;
    Walk *walk = &packer->walk;
    int32_t sides = 3 * code->triangle_count;
    int32_t edge_count;
    Pair *pairs = NEW(scratch, Pair, sides);
    packer->numbers = NEW(scratch, int32_t, code->vertex_count);
    packer->edges = NEW(scratch, int32_t, sides);
    packer->next_side = NEW(scratch, int32_t, sides);
    packer->first_side = NEW(scratch, int32_t, sides);
    packer->visited = NEW(scratch, uint8_t, code->triangle_count);
    TRY(begin_walk(walk, code, scratch));
    for (int32_t side = 0; side < sides; side++) {
        if ((uint32_t)packer->triangles[side] >= (uint32_t)code->vertex_count)
            return MT_BAD_INDEX;
        pairs[side] =
            unordered_pair(packer->triangles[side], packer->triangles[following_side(side)]);
    }
    TRY(number_pairs(pairs, sides, code->vertex_count, packer->edges, &edge_count));
    memset(packer->numbers, -1, (size_t)code->vertex_count * sizeof *packer->numbers);
    memset(packer->first_side, -1, (size_t)sides * sizeof *packer->first_side);
    for (int32_t side = sides; side--;) {
        packer->next_side[side] = packer->first_side[packer->edges[side]];
        packer->first_side[packer->edges[side]] = side;
    }
    code->step_count = code->reference_count = 0;
    for (int32_t cursor = 0, seed = 0; walk->side_count < sides;) {
        int32_t gate = next_gate(walk, &cursor);
        int32_t corners[3];
        while (packer->visited[seed])
            seed++;
        int32_t side = gate < 0 ? 3 * seed : side_across(packer, sources[gate]);
        if (side < 0) {
            code->steps[code->step_count++] = NONE;
            continue;
        }
        packer->visited[side / 3] = true;
        for (int k = 0; k < 3; k++, side = following_side(side)) {
            int32_t source = packer->triangles[sources[walk->side_count + k] = side];
            corners[k] =
                gate < 0 || k == 2 ? pack_vertex(packer, source, gate) : packer->numbers[source];
        }
        add_triangle(walk, corners, gate);
    }
    code->vertex_count = walk->vertex_count;
    return MT_OK;
}

static bool has_sound_counts(const mt_cage_code *code) {
    return code->vertex_count >= 0 && code->triangle_count >= 0 &&
           code->triangle_count <= INT32_MAX / 16;
}

mt_status mt_cage_pack(const int32_t *triangles, const int32_t *positions, mt_cage_code *code,
                       int32_t *sources) {
    TRY(has_sound_counts(code) ? MT_OK : MT_BAD_ARGUMENT);
    Arena scratch = {0};
    Packer packer = {.code = code, .triangles = triangles, .positions = positions};
    mt_status status = pack(&packer, sources, &scratch);
    arena_free(&scratch);
    return status;
}

/* The vertex that a step names, or -1 if the step makes no sense here. */
static int32_t unpack_vertex(Walk *walk, const mt_cage_code *code, int step, int32_t gate,
                             int32_t *references_used) {
    if (step == LEFT || step == RIGHT)
        return gate < 0 ? -1 : neighbour(walk, gate, step);
    if (step == OLD_VERTEX && *references_used < code->reference_count) {
        int32_t back = code->references[(*references_used)++];
        return back >= 0 && back < walk->vertex_count ? walk->vertex_count - 1 - back : -1;
    }
    if (step != NEW_VERTEX || walk->vertex_count == code->vertex_count)
        return -1;
    for (size_t axis = 0, at = 3 * (size_t)walk->vertex_count; axis < 3; axis++)
        walk->positions[at + axis] =
            (int32_t)((uint32_t)code->residuals[at + axis] + guess(walk, gate, axis));
    return walk->vertex_count++;
}

static mt_status unpack(const mt_cage_code *code, Arena *scratch) {
    Walk walk;
    TRY(begin_walk(&walk, code, scratch));
    int32_t cursor = 0;
    int32_t steps = 0;
    int32_t references = 0;
    while (walk.side_count < 3 * code->triangle_count) {
        int32_t gate = next_gate(&walk, &cursor);
        int32_t corners[3];
        if (steps + (gate < 0 ? 3 : 1) > code->step_count)
            return MT_BAD_INDEX;
        if (gate >= 0 && code->steps[steps] == NONE) {
            steps++;
            continue;
        }
        for (int k = 0; k < 3; k++) {
            corners[k] = gate < 0 || k == 2
                             ? unpack_vertex(&walk, code, code->steps[steps++], gate, &references)
                             : walk.vertices[k ? gate : following_side(gate)];
            TRY(corners[k] < 0 ? MT_BAD_INDEX : MT_OK);
        }
        add_triangle(&walk, corners, gate);
    }
    return walk.vertex_count == code->vertex_count ? MT_OK : MT_BAD_INDEX;
}

mt_status mt_cage_unpack(const mt_cage_code *code) {
    TRY(has_sound_counts(code) ? MT_OK : MT_BAD_ARGUMENT);
    Arena scratch = {0};
    mt_status status = unpack(code, &scratch);
    arena_free(&scratch);
    return status;
}
