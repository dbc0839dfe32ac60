/* The sweeps that make a level of detail or a cage. Each chooses the vertices with the lowest or
 * the highest keys, and visits those.
 *
 * Threads take blocks of vertices that lie near one another. A change that would reach into another
 * block waits for the next pass, in which blocks are larger. Blocks do not depend on the number of
 * threads, so neither does the result. */
#include "base/boxes.h"
#include "game/simplifier.h"

/* Keys are counted in bins of their highest bits. */
enum { BIN_SHIFT = 19, BINS = 1 << (31 - BIN_SHIFT) };
/* Fewer visits than this are not worth another thread. */
enum { FEW_VISITS = 32 };
/* A level is coarse if it has less than one in so many of the given triangles. */
enum { COARSE = 32 };

typedef enum { COLLAPSE, POLISH, SHIFT, MEND, END } Action;

typedef struct {
    Action action;
    float overshoot; /* the share of the target by which collapses go below it */
} Stage;

/* A coarse level has few vertices, so a second and a third round cost little. */
static const Stage FINE_STAGES[] = {{COLLAPSE, 0.08f}, {POLISH, 0}, {MEND, 0}, {END, 0}};
static const Stage COARSE_STAGES[] = {{COLLAPSE, 0.08f}, {POLISH, 0},       {MEND, 0},   {SHIFT, 0},
                                      {POLISH, 0},       {COLLAPSE, 0.05f}, {POLISH, 0}, {MEND, 0},
                                      {POLISH, 0},       {COLLAPSE, 0.04f}, {MEND, 0},   {END, 0}};
static const Stage CAGE_STAGES[] = {{COLLAPSE, 0}, {END, 0}};

typedef struct {
    float key;
    int32_t vertex;
} Entry;

struct mt_simplifier {
    Arena memory;
    Simplifier mesh;
    int32_t *order; /* all vertices, with near ones in near places */
    Entry *live;    /* those that were left at the start of the sweep, in that order */
    int32_t live_count;
    bool lists_all; /* the last sweep has brought no vertex back */
    int32_t stage;
    float ceiling; /* the tolerance up to which collapses go below the target */
    Visit visit;
};

static mt_status order_vertices(mt_simplifier *state, Arena *scratch) {
    int32_t count = state->mesh.desc.vertex_count;
    Box *boxes = NEW(scratch, Box, count);
    state->order = NEW(&state->memory, int32_t, count);
    state->live = NEW(&state->memory, Entry, count);
    TRY_ARENA(scratch);
    TRY_ARENA(&state->memory);
    for (int32_t i = 0; i < count; i++)
        boxes[i].low = boxes[i].high = position_of(&state->mesh, i);
    BoxTree tree = {0};
    mt_status status = box_tree_build(&tree, boxes, count);
    if (status == MT_OK)
        memcpy(state->order, tree.order, (size_t)count * sizeof(int32_t));
    box_tree_free(&tree);
    return status;
}

static void list_live(mt_simplifier *state) {
    int32_t count = 0;
    int32_t candidates = state->lists_all ? state->live_count : state->mesh.desc.vertex_count;
    for (int32_t i = 0; i < candidates; i++) {
        int32_t number = state->lists_all ? state->live[i].vertex : state->order[i];
        Vertex *vertex = &state->mesh.vertices[number];
        bool is_live = vertex->first_corner >= 0;
        vertex->rank = is_live ? count : -1;
        vertex->is_chosen = false;
        vertex->removals = state->stage ? vertex->removals : 0;
        state->live[count].vertex = number;
        count += is_live;
    }
    state->live_count = count;
}

static mt_status key_by_removal(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_simplifier *state = context;
    Simplifier *mesh = &state->mesh;
    for (Entry *entry = state->live + begin; entry < state->live + end; entry++) {
        Vertex *vertex = &mesh->vertices[entry->vertex];
        if (!(vertex->known & HAS_KEY)) {
            vertex->known |= HAS_KEY;
            vertex->key = removal_key(mesh, entry->vertex);
            /* A failure still says something after a change nearby. */
            vertex->bound = 0.7f * minf(vertex->bound, 4 * mesh->threshold);
        }
        entry->key = maxf(vertex->key, vertex->bound);
    }
    return MT_OK;
}

/* The largest errors get the lowest keys. */
static mt_status key_by_error(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_simplifier *state = context;
    for (Entry *entry = state->live + begin; entry < state->live + end; entry++) {
        Vertex *vertex = &state->mesh.vertices[entry->vertex];
        if (!(vertex->known & HAS_ERROR))
            vertex->error = error_around(&state->mesh, entry->vertex);
        vertex->known |= HAS_ERROR;
        entry->key = 1 / (vertex->error + LEAST_ERROR);
    }
    return MT_OK;
}

static int32_t bin_of(float key) {
    uint32_t bits;
    memcpy(&bits, &key, sizeof bits);
    return (int32_t)(bits >> BIN_SHIFT) % BINS;
}

/* Chooses `wanted` vertices with about the lowest keys, but for those above `most` and those of
 * which something is `known`. Returns how many that leaves, and writes the highest key among them.
 */
static int32_t choose(mt_simplifier *state, int32_t wanted, float most, int known, float *highest) {
    int32_t counts[BINS] = {0}, last = 0, chosen = 0;
    for (int32_t i = 0; i < state->live_count; i++)
        counts[bin_of(state->live[i].key)]++;
    while (last < BINS - 1 && counts[last] < wanted)
        wanted -= counts[last++];
    *highest = 0;
    for (const Entry *entry = state->live; entry < state->live + state->live_count; entry++) {
        Vertex *vertex = &state->mesh.vertices[entry->vertex];
        int32_t bin = bin_of(entry->key);
        if (bin > last || entry->key > most || (bin == last && wanted-- <= 0) ||
            vertex->known & known)
            continue;
        vertex->is_chosen = true;
        *highest = maxf(*highest, entry->key);
        chosen++;
    }
    return chosen;
}

static mt_status visit_block(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_simplifier *state = context;
    for (const Entry *entry = state->live + begin; entry < state->live + end; entry++) {
        Vertex *vertex = &state->mesh.vertices[entry->vertex];
        if (vertex->is_chosen)
            vertex->is_chosen =
                vertex->first_corner >= 0 && !state->visit(&state->mesh, entry->vertex);
    }
    return MT_OK;
}

static mt_status visit_chosen(mt_simplifier *state, int32_t chosen, Visit visit, mt_job *job) {
    /* Small blocks put off many visits, so a small mesh has only a few. */
    int shift = chosen < FEW_VISITS ? ONE_BLOCK : 7;
    while (shift < 13 && state->live_count >> shift >= (shift < 11 ? 6 : 16))
        shift++;
    state->visit = visit;
    for (;; shift += 2) {
        state->mesh.block_shift = shift = state->live_count <= 1 << shift ? ONE_BLOCK : shift;
        TRY(parallel_for(job, (size_t)state->live_count, (size_t)1 << shift, visit_block, state));
        if (shift == ONE_BLOCK)
            return MT_OK;
    }
}

/* Tries the cheapest collapses, under a threshold that rises as far as they need. */
static mt_status collapse_some(mt_simplifier *state, int32_t target, float overshoot, float most,
                               mt_job *job, bool *is_over) {
    Simplifier *mesh = &state->mesh;
    int32_t before = mesh->triangle_count, extra = (int32_t)(overshoot * (float)target);
    most = before > target ? most : minf(most, state->ceiling);
    TRY(parallel_for(job, (size_t)state->live_count, 1024, key_by_removal, state));
    float cheapest = INFINITY, highest;
    for (int32_t i = 0; i < state->live_count; i++)
        cheapest = minf(cheapest, state->live[i].key);
    *is_over = before <= target - extra || cheapest > most;
    if (*is_over)
        return MT_OK;
    int32_t wanted = mini((before - target + extra + 1) / 2, state->live_count / 20 * 9 + 1);
    float reach = minf(4 * maxf(mesh->threshold, cheapest), most);
    int32_t chosen = choose(state, wanted, reach, 0, &highest);
    mesh->threshold = chosen < wanted ? reach : maxf(mesh->threshold, highest);
    /* Far from the target, errors are far below those to come, and a failure would be a waste. */
    float excess = (float)before / (float)(target - extra + 1);
    mesh->tolerance = minf(mesh->threshold * sqrtf(clampf(excess, 1, 4)), most);
    mesh->refits = !mesh->desc.makes_cage && before < 2 * target;
    if (before > target)
        state->ceiling = 3 * mesh->tolerance;
    TRY(visit_chosen(state, chosen, remove_vertex, job));
    if (2 * (before - mesh->triangle_count) <= chosen)
        mesh->threshold = minf(1.1f * mesh->threshold, most);
    *is_over = mesh->triangle_count <= target - extra + extra / 8;
    return MT_OK;
}

/* Mends beside a few of the worst vertices, and never beside more than there is room to split. */
static mt_status mend_some(mt_simplifier *state, int32_t target, mt_job *job, bool *is_over) {
    Simplifier *mesh = &state->mesh;
    for (int32_t i = 0; i < state->live_count; i++)
        if (mesh->vertices[state->live[i].vertex].known & IS_MENDED)
            state->live[i].key = INFINITY;
    int32_t room = (target - mesh->triangle_count) / 2;
    float highest;
    int32_t chosen = choose(state, mini(room, room / 3 * 2 + 6), 1e30f, 0, &highest);
    *is_over = !chosen;
    if (*is_over)
        return MT_OK;
    mesh->mended_from = 0.999f / highest - LEAST_ERROR;
    mesh->is_daring = room > maxi(target / 1000, 1);
    return visit_chosen(state, chosen, mend_beside, job);
}

static mt_status sweep(mt_simplifier *state, Stage stage, int32_t target, float most, mt_job *job,
                       bool *is_over) {
    list_live(state);
    state->lists_all = stage.action == COLLAPSE || stage.action == POLISH;
    if (stage.action == COLLAPSE)
        return collapse_some(state, target, stage.overshoot, most, job, is_over);
    TRY(parallel_for(job, (size_t)state->live_count, 32768, key_by_error, state));
    if (stage.action == MEND)
        return mend_some(state, target, job, is_over);
    *is_over = true;
    bool shifts = stage.action == SHIFT;
    float highest;
    int32_t chosen = choose(state, state->live_count, 0.1f / LEAST_ERROR,
                            shifts ? IS_SHIFTED : IS_POLISHED, &highest);
    return visit_chosen(state, chosen, shifts ? shift_vertex : polish_vertex, job);
}

mt_status mt_simplifier_sweep(mt_simplifier *state, int32_t target, float max_error, mt_job *job,
                              int32_t *triangle_count, int32_t *is_done) {
    Simplifier *mesh = &state->mesh;
    target = mini(maxi(target, 0), mesh->desc.triangle_count);
    const Stage *stages = mesh->desc.makes_cage                         ? CAGE_STAGES
                          : target < mesh->desc.triangle_count / COARSE ? COARSE_STAGES
                                                                        : FINE_STAGES;
    bool is_over = false;
    float most = clampf(max_error * max_error, LEAST_ERROR, 1e12f);
    TRY(sweep(state, stages[state->stage], target, most, job, &is_over));
    state->stage += is_over;
    /* Polishing has made room, so that collapses can start lower. */
    if (is_over && stages[state->stage].action == COLLAPSE)
        mesh->threshold = maxf(mesh->threshold / 2, LEAST_ERROR);
    *is_done = stages[state->stage].action == END;
    state->stage = *is_done ? 0 : state->stage;
    *triangle_count = mesh->triangle_count;
    return MT_OK;
}

void mt_simplifier_write(const mt_simplifier *state, const mt_lod *level) {
    const Simplifier *mesh = &state->mesh;
    for (int32_t triangle = 0, count = 0; triangle < mesh->desc.triangle_count; triangle++) {
        if (mesh->corner_vertices[3 * triangle] < 0)
            continue;
        level->sources[count / 3] = mesh->sources[triangle];
        for (int32_t at = 3 * triangle; at < 3 * triangle + 3; at++, count++) {
            level->vertices[count] = mesh->corner_vertices[at];
            level->corners[count] = mesh->wedges[mesh->corner_wedges[at]].corner;
            store3(level->positions, (size_t)count, position_of(mesh, mesh->corner_vertices[at]));
        }
    }
}

void mt_simplifier_write_history(const mt_simplifier *state, int32_t *parents, int32_t *times) {
    const Simplifier *mesh = &state->mesh;
    for (int32_t vertex = 0; mesh->parents && vertex < mesh->desc.vertex_count; vertex++) {
        parents[vertex] = mesh->parents[vertex];
        times[vertex] = parents[vertex] == vertex ? INT32_MAX : mesh->times[vertex];
    }
}

static mt_status check(const mt_simplify_desc *desc) {
    if (desc->vertex_count < 0 || desc->vertex_count > MT_MAX_TRIANGLES ||
        desc->triangle_count < 1 || desc->triangle_count > MT_MAX_TRIANGLES ||
        desc->vertex_width < 0 || desc->measured_width < 2 ||
        desc->corner_width < desc->measured_width)
        return MT_BAD_ARGUMENT;
    size_t corners = 3 * (size_t)desc->triangle_count, vertices = (size_t)desc->vertex_count;
    for (size_t i = 0; i < corners; i++)
        TRY((uint32_t)desc->triangles[i] < vertices ? MT_OK : MT_BAD_INDEX);
    bool is_finite = all_finite(desc->positions, 3 * vertices) &&
                     all_finite(desc->corner_values, corners * (size_t)desc->corner_width) &&
                     all_finite(desc->vertex_values, vertices * (size_t)desc->vertex_width);
    return is_finite ? MT_OK : MT_NOT_FINITE;
}

mt_status mt_simplifier_create(const mt_simplify_desc *desc, mt_job *job, mt_simplifier **result) {
    *result = NULL;
    TRY(check(desc));
    mt_simplifier *state = calloc(1, sizeof *state);
    TRY(state ? MT_OK : MT_NO_MEMORY);
    state->mesh.desc = *desc;
    state->ceiling = state->mesh.threshold = state->mesh.tolerance = LEAST_ERROR;
    Arena scratch = {0};
    mt_status status = set_up_simplifier(&state->mesh, &state->memory, job);
    if (status == MT_OK)
        status = order_vertices(state, &scratch);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = state;
    else
        mt_simplifier_free(state);
    return status;
}

void mt_simplifier_free(mt_simplifier *state) {
    if (state)
        arena_free(&state->memory);
    free(state);
}
