/* Makes a plan whose faces do not cross. It plans, untangles what sampling has turned over, lowers
 * the ceilings of a copy of the surface where faces still cross, and plans again. */
#include "plan/error/revision.h"
#include "solid/trial.h"

/* After MOST_PLANS, the plan stays and only its vertices sink. That always ends, since the cage
 * itself is free of the crossings that are heeded. */
enum { MOST_PLANS = 20, MOST_ROUNDS = 48, MOST_UNTANGLINGS = 3 };
/* The share of its height that relief keeps in each round in which it still crosses. What outlasts
 * the gentle rounds is seldom mended by a little more, so the second share holds after those. */
static const float KEPT_SHARE = 0.8f, LATER_KEPT_SHARE = 0.5f;
enum { GENTLE_ROUNDS = 4 };
/* These are shares of the relief's height: what counts as none, the size of the ceilings' cells,
 * and the limits of the gap that each side of a collision leaves. */
static const float NO_RELIEF = 0.02f, CELL_SIZE = 0.5f, LEAST_GAP = 0.03f, MOST_GAP = 0.15f;
/* The share of the relief's height that untangling may use, in modes without a tolerance. */
static const float NUDGE_OF_HEIGHT = 0.1f;
/* Cells are larger where the cage's area would take more than this many. */
static const float MOST_CELLS = 1e6f;

typedef LIST(Box) Boxes;

typedef struct {
    const mt_plan_desc *desc;
    mt_job *job;
    mt_surface *lowered;
    Arena memory;
    Trial trial;
    Cleared cleared;
    uint8_t *crossed; /* per triangle of the trial: it crosses one that it can be parted from */
    uint8_t *tangled_patches, *tangled_parts;
    Findings *findings; /* per worker */
    bool sinks_vertices;
    float gap, longest_nudge, kept_share;
    bool changed; /* the ceilings, in this round */

    /* The revision that made the plan, and the boxes for the next. */
    Revision revision;
    Boxes changes, strict;

    /* The patches whose clearance is to be checked in this round, of which `checked` are done. */
    uint8_t *queued;
    int32_t *queue, queue_count, checked;
} Search;

static Lowering lowering_of(const Search *search, int32_t triangle, Vec3 base, float reach) {
    float kept = search->kept_share * fabsf(reach);
    return (Lowering){base, kept > NO_RELIEF * search->trial.highest ? kept : 0, reach < 0,
                      search->trial.patches[triangle]};
}

/* The (u, v) in a triangle of a point on or near it. */
static Vec2 locate_in(const TriangleMesh *mesh, int32_t triangle, Vec3 point) {
    Vec3 origin = triangle_corner(mesh, triangle, 0);
    Vec3 along_u = sub(triangle_corner(mesh, triangle, 1), origin);
    Vec3 along_v = sub(triangle_corner(mesh, triangle, 2), origin);
    Vec3 area = cross(along_u, along_v);
    Vec3 turned = cross(area, sub(point, origin));
    float u = clampf(dot(turned, along_v) / dot(area, area), 0, 1);
    return (Vec2){u, clampf(-dot(turned, along_u) / dot(area, area), 0, 1 - u)};
}

static mt_status note_triangle(const Search *search, int32_t triangle, Vec3 point,
                               Findings *findings) {
    const Trial *trial = &search->trial;
    const int32_t *vertices = trial->mesh.triangles + 3 * (size_t)triangle;
    float farthest = 0;
    TRY(RESERVE(findings->lowerings, 3));
    for (int k = 0; k < 3; k++) {
        float reach = trial->reaches[vertices[k]];
        farthest = fabsf(reach) > fabsf(farthest) ? reach : farthest;
    }
    if (farthest && !search->sinks_vertices) {
        Vec3 base = base_under(trial, triangle, locate_in(&trial->mesh, triangle, point));
        PUSH(findings->lowerings) = lowering_of(search, triangle, base, farthest);
    }
    for (int k = 0; search->sinks_vertices && k < 3; k++) {
        float reach = trial->reaches[vertices[k]];
        if (fabsf(reach) > KEPT_SHARE * fabsf(farthest))
            PUSH(findings->lowerings) =
                lowering_of(search, triangle, trial->bases[vertices[k]], reach);
    }
    return MT_OK;
}

static mt_status note_crossing(void *context, int32_t a, int32_t b, Vec3 point, int worker) {
    const Search *search = context;
    if (!can_be_parted(&search->trial, search->trial.patches[a], search->trial.patches[b]))
        return MT_OK;
    __atomic_store_n(&search->crossed[a], 1, __ATOMIC_RELAXED);
    __atomic_store_n(&search->crossed[b], 1, __ATOMIC_RELAXED);
    TRY(note_triangle(search, a, point, &search->findings[worker]));
    return note_triangle(search, b, point, &search->findings[worker]);
}

/* Queues a patch and all that touch it. */
static void queue_around(Search *search, int32_t patch) {
    enum { QUEUED = 1, WITH_NEIGHBOURS = 2 };
    const mt_cage *cage = search->lowered->cage;
    for (int k = 0; search->queued[patch] != WITH_NEIGHBOURS && k < patch_sides(cage, patch); k++) {
        for (int32_t half_edge = cage->first_of_vertex[cage->half_edge_vertices[4 * patch + k]];
             half_edge >= 0; half_edge = cage->next_of_vertex[half_edge]) {
            if (!search->queued[half_edge / 4]) {
                search->queued[half_edge / 4] = QUEUED;
                search->queue[search->queue_count++] = half_edge / 4;
            }
        }
    }
    search->queued[patch] = WITH_NEIGHBOURS;
}

/* Appends a box that holds the ceilings' cell around a point, and that cell's neighbours. */
static mt_status add_box_around(const Search *search, Vec3 base, Boxes *boxes) {
    Vec3 reach = scale(search->lowered->inverse_scale, 2 * search->lowered->ceilings.cell_size);
    TRY(RESERVE(*boxes, 1));
    PUSH(*boxes) = (Box){sub(base, reach), add(base, reach)};
    return MT_OK;
}

/* Empties the workers' lists, into the ceilings if `heeded`, and queues the patches around them.
 * The outcome does not depend on their order. */
static mt_status take_findings(Search *search, bool heeded) {
    Vec3 unit = load3(search->lowered->desc.unit_scale, 0);
    for (int worker = 0; worker < worker_count(search->job); worker++) {
        Findings *findings = &search->findings[worker];
        for (; findings->lowerings.count; findings->lowerings.count--) {
            const Lowering *found = &findings->lowerings.items[findings->lowerings.count - 1];
            queue_around(search, found->patch);
            if (!heeded)
                continue;
            TRY(lower_ceiling(&search->lowered->ceilings, mul(found->base, unit), found->inward,
                              found->reach, &search->changed));
            TRY(add_box_around(search, found->base, &search->changes));
        }
    }
    return MT_OK;
}

static mt_status check_queued(void *context, size_t begin, size_t end, int worker) {
    const Search *search = context;
    EvaluateKernel *evaluate = choose_kernels(search->job).evaluate;
    for (size_t i = begin; i < end; i++)
        TRY(check_clearance(&search->trial, search->queue[(size_t)search->checked + i], search->gap,
                            evaluate, search->job, &search->findings[worker]));
    return MT_OK;
}

/* Checks the clearance of the queued patches, and goes on outward for as long as any lacks it. */
static mt_status lower_to_clearance(Search *search) {
    while (search->checked < search->queue_count) {
        size_t count = (size_t)(search->queue_count - search->checked);
        TRY(parallel_for(search->job, count, count / 256 + 1, check_queued, search));
        search->checked = search->queue_count;
        TRY(take_findings(search, true));
    }
    return MT_OK;
}

/* Sizes the ceilings and the gap to the first result. */
static void choose_sizes(Search *search) {
    mt_surface *surface = search->lowered;
    const mt_cage *cage = surface->cage;
    Vec3 unit = load3(surface->desc.unit_scale, 0);
    float stretch = maxf(maxf(unit.x, unit.y), unit.z);
    float height = search->trial.highest;
    double area = 0;
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        area += length(patch_area_vector(cage, surface->desc.positions, patch)) / 2;
    float least = stretch * maxf(sqrtf((float)area / MOST_CELLS), 1e-5f * length(cage->extent));
    /* A program's bound may be far too wide. */
    float bound = relief_height(surface) * (surface->has_vectors ? 3 : 1);
    surface->ceilings = (Ceilings){.origin = scaled_vertex(surface, cage->half_edge_vertices[0]),
                                   .cell_size = maxf(CELL_SIZE * height, maxf(least, 1e-30f)),
                                   .top = minf(bound, 2 * height)};
    /* The mesh may lie as far from the surface as the tolerance allows. */
    const mt_plan_desc *desc = search->desc;
    float tolerance =
        desc->mode == MT_ERROR ? desc->tolerance * stretch / largest_scale(desc->to_world) : 0;
    search->gap = clampf(tolerance, LEAST_GAP * height, MOST_GAP * height);
    search->longest_nudge =
        (tolerance ? (1 - STRICT_SHARE) * tolerance : NUDGE_OF_HEIGHT * height) / stretch;
}

/* Counts the trial's crossings and notes them, in place of any earlier findings. */
static mt_status note_crossings(Search *search, int32_t *count) {
    for (int worker = 0; worker < worker_count(search->job); worker++)
        search->findings[worker].lowerings.count = 0;
    memset(search->crossed, 0, (size_t)search->trial.mesh.count);
    return find_crossings(&search->trial.mesh, &search->cleared, search->job, note_crossing, search,
                          count);
}

static bool has_findings(const Search *search) {
    return memchr(search->crossed, 1, (size_t)search->trial.mesh.count) != NULL;
}

/* Makes the plan's result, untangles it, and notes the crossings that are left. */
static mt_status try_plan(Search *search, mt_plan *plan, bool is_first) {
    Trial *trial = &search->trial;
    trial_free(trial);
    TRY(trial_build(trial, plan, search->job));
    trial->tangled_patches = search->tangled_patches;
    trial->tangled_parts = search->tangled_parts;
    search->crossed = NEW(&trial->memory, uint8_t, trial->mesh.count);
    TRY_ARENA(&trial->memory);
    if (is_first)
        choose_sizes(search);
    int32_t *count = &plan->counts.crossings;
    TRY(note_crossings(search, count));
    /* Where it does not halve the crossings, they are real ones. */
    for (int32_t i = 0, before = INT32_MAX;
         i < MOST_UNTANGLINGS && *count <= before / 2 && has_findings(search); i++) {
        before = *count;
        TRY(untangle(trial, search->crossed, search->longest_nudge));
        TRY(note_crossings(search, count));
    }
    return MT_OK;
}

/* Tries a plan, and lowers the ceilings where it has crossings, if that is wanted and this is not
 * the last round. */
static mt_status run_round(Search *search, mt_plan *plan, int round) {
    search->changed = false;
    search->sinks_vertices = round >= MOST_PLANS - 1;
    search->kept_share = round < GENTLE_ROUNDS ? KEPT_SHARE : LATER_KEPT_SHARE;
    TRY(try_plan(search, plan, !round));
    if (!search->desc->avoid_collisions || round == MOST_ROUNDS || !has_findings(search))
        return MT_OK;
    memset(search->queued, 0, (size_t)plan->surface->cage->patch_count);
    search->queue_count = search->checked = 0;
    /* The first crossings only say where to look, since clearance lowers no more than it must. */
    TRY(take_findings(search, round > 0));
    TRY(search->sinks_vertices ? MT_OK : lower_to_clearance(search));
    /* If that did nothing, lower the crossings themselves, or else their triangles' vertices. */
    for (int step = round > 0; step < 2 && !search->changed; step++) {
        search->sinks_vertices = step;
        TRY(note_crossings(search, &plan->counts.crossings));
        TRY(take_findings(search, true));
    }
    return MT_OK;
}

static float world_length(const Search *search, Vec3 a) {
    return search->desc->mode == MT_ERROR ? length(transform_direction(search->desc->to_world, a))
                                          : 0;
}

/* What a vertex's nudge adds to the plan's error. Where the plan is strict, that has it already. */
static float nudge_error_at(const Search *search, int32_t vertex) {
    float error = search->trial.nudges ? world_length(search, search->trial.nudges[vertex]) : 0;
    Vec3 base = search->trial.bases[vertex];
    /* Without the margin, rounding could put the vertex in a box and its triangles outside. */
    Box around = box_widened((Box){base, base}, search->trial.mesh.rounding);
    BoxSearch near = {.tree = &search->revision.strict, .box = around};
    for (int32_t i; error && (i = next_found(&near)) >= 0;) {
        Box both = box_union(search->strict.items[i], around);
        error = memcmp(&both, &search->strict.items[i], sizeof both) ? error : 0;
    }
    return error;
}

static float nudge_error(const Search *search) {
    float farthest = 0;
    for (int32_t i = 0; search->trial.nudges && i < search->trial.vertex_count; i++)
        farthest = maxf(farthest, nudge_error_at(search, i));
    return farthest;
}

/* Makes the next plan strict around the vertices whose nudges take the error beyond the tolerance,
 * and says whether there are any. */
static mt_status make_room_for_nudges(Search *search, const mt_counts *counts, bool *is_needed) {
    size_t before = search->changes.count;
    for (int32_t i = 0;
         search->trial.nudges && counts->density_scale == 1 && i < search->trial.vertex_count;
         i++) {
        float error = nudge_error_at(search, i);
        if (error && counts->error + error > search->desc->tolerance)
            TRY(add_box_around(search, search->trial.bases[i], &search->changes));
    }
    *is_needed = search->changes.count > before;
    TRY(RESERVE(search->strict, search->changes.count - before));
    for (size_t i = before; i < search->changes.count; i++)
        PUSH(search->strict) = search->changes.items[i];
    return MT_OK;
}

/* Runs the rounds that keep the plan. Its error grows by as much as any vertex sinks in them. */
static mt_status sink_vertices(Search *search, mt_plan *plan) {
    size_t count = (size_t)search->trial.vertex_count;
    float *before = NEW(&search->memory, float, 3 * count);
    TRY_ARENA(&search->memory);
    memcpy(before, search->trial.positions, 3 * count * sizeof *before);
    for (int round = MOST_PLANS; search->changed; round++)
        TRY(run_round(search, plan, round));
    float farthest = 0;
    for (size_t i = 0; i < count; i++)
        farthest =
            maxf(farthest,
                 world_length(search, sub(load3(search->trial.positions, i), load3(before, i))));
    plan->counts.error += farthest;
    return MT_OK;
}

/* Replaces the plan. In Error mode that is a revision, if one fits the budget. */
static mt_status plan_again(Search *search, mt_plan **plan) {
    Revision *revision = &search->revision;
    mt_plan *revised = NULL;
    trial_free(&search->trial);
    box_tree_free(&revision->changed);
    box_tree_free(&revision->strict);
    if (search->desc->mode == MT_ERROR) {
        revision->previous = *plan;
        TRY(box_tree_build(&revision->changed, search->changes.items,
                           (int32_t)search->changes.count));
        TRY(box_tree_build(&revision->strict, search->strict.items, (int32_t)search->strict.count));
        TRY(revise_plan(search->lowered, search->desc, revision, search->job, &revised));
    }
    search->changes.count = 0;
    mt_plan_free(*plan);
    if ((*plan = revised))
        return MT_OK;
    box_tree_free(&revision->strict);
    search->strict.count = 0;
    return plan_within_budget(search->lowered, search->desc, search->job, plan, &(mt_counts){0});
}

/* Plans until nothing crosses, and the nudges leave the error within the tolerance. */
static mt_status plan_repeatedly(Search *search, mt_plan **plan, mt_counts *counts) {
    TRY(plan_within_budget(search->lowered, search->desc, search->job, plan, counts));
    for (int round = 0;; round++) {
        TRY(run_round(search, *plan, round));
        if (round == MOST_PLANS - 1)
            return MT_OK;
        /* Most nudges of the first plan lie where relief is about to be lowered. */
        bool lacks_room = false;
        if (round || !search->changed)
            TRY(make_room_for_nudges(search, &(*plan)->counts, &lacks_room));
        if (!search->changed && !lacks_room)
            return MT_OK;
        TRY(plan_again(search, plan));
    }
}

static mt_status plan_apart(Search *search, mt_plan **plan, mt_counts *counts) {
    const mt_cage *cage = search->lowered->cage;
    search->tangled_patches = NEW(&search->memory, uint8_t, cage->patch_count);
    search->tangled_parts = NEW(&search->memory, uint8_t, cage->part_count);
    search->findings = NEW(&search->memory, Findings, worker_count(search->job));
    search->queued = NEW(&search->memory, uint8_t, cage->patch_count);
    search->queue = NEW(&search->memory, int32_t, cage->patch_count);
    TRY_ARENA(&search->memory);
    TRY(find_tangles(search->lowered, search->job, search->tangled_patches, search->tangled_parts));
    TRY(plan_repeatedly(search, plan, counts));
    TRY(search->changed ? sink_vertices(search, *plan) : MT_OK);
    (*plan)->counts.error += nudge_error(search);
    (*plan)->nudges = search->trial.nudges;
    search->trial.nudges = NULL;
    (*plan)->counts.lowered = search->lowered->ceilings.cells != NULL;
    /* Where collisions are allowed, they are no news. */
    (*plan)->counts.crossings *= search->desc->avoid_collisions != 0;
    *counts = (*plan)->counts;
    return MT_OK;
}

/* Whether a plan's result must be made and looked at. Error mode's long triangles can turn over in
 * a band, so it is untangled in any case. That would take the other modes several times as long. */
static bool needs_trial(const mt_surface *surface, const mt_plan_desc *desc) {
    bool may_tangle = desc->mode == MT_ERROR && surface->band_index.strip_count;
    return (desc->avoid_collisions || may_tangle) && !desc->levels && !desc->line_density &&
           surface->desc.layer_count > 0 && surface->cage->patch_count;
}

mt_status mt_plan_create(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                         mt_plan **plan, mt_counts *counts) {
    if (!needs_trial(surface, desc))
        return plan_within_budget(surface, desc, job, plan, counts);
    *plan = NULL;
    *counts = (mt_counts){0};
    Search search = {desc, job, .lowered = malloc(sizeof *surface)};
    TRY(search.lowered ? MT_OK : MT_NO_MEMORY);
    *search.lowered = *surface;
    mt_status status = plan_apart(&search, plan, counts);
    for (int worker = 0; search.findings && worker < worker_count(job); worker++) {
        free(search.findings[worker].lowerings.items);
        samples_free(&search.findings[worker].samples);
    }
    trial_free(&search.trial);
    free(search.cleared.keys);
    free(search.changes.items);
    free(search.strict.items);
    box_tree_free(&search.revision.changed);
    box_tree_free(&search.revision.strict);
    arena_free(&search.memory);
    if (status == MT_OK) {
        (*plan)->lowered = search.lowered;
    } else {
        mt_plan_free(*plan);
        *plan = NULL;
        lowered_surface_free(search.lowered);
    }
    return status;
}

size_t mt_plan_get_lowered(const mt_plan *plan, float *boxes) {
    const Ceilings *ceilings = &plan->surface->ceilings;
    float size = ceilings->cell_size;
    size_t count = 0;
    for (size_t place = 0; place < ceilings->capacity; place++) {
        Vec3 low;
        if (!is_lowered_cell(ceilings, place, &low))
            continue;
        if (boxes) {
            Vec3 high = add(low, (Vec3){size, size, size});
            store3(boxes, 2 * count, mul(low, plan->surface->inverse_scale));
            store3(boxes, 2 * count + 1, mul(high, plan->surface->inverse_scale));
        }
        count++;
    }
    return count;
}
