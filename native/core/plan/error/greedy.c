/* The work goes in rounds. Each judges the triangles that have changed, and then gives a vertex to
 * the worst of those that fail.
 *
 * A large mesh is refined in sweeps. Each lays a grid of tiles over the domain, and runs rounds in
 * one tile after another, which keeps a tile's triangles and texels in a core's cache. What would
 * change a triangle across a tile's border waits for the next sweep, whose grid lies elsewhere. So
 * one patch uses all cores and needs no borders within it, and the threads have no say in the
 * outcome. */
#include "plan/error/greedy.h"

enum { TRIANGLES_PER_RUN = 32, FAILURES_PER_TILE = 2048 };

/* A triangle that fails. It is stale once the triangle has another stamp. */
typedef struct {
    int32_t triangle, stamp;
    Verdict verdict;
} Failure;

typedef LIST(Failure) Failures;

/* The work on one tile, or on the whole domain. */
typedef struct {
    Planner *planner;
    const Gauge *gauge;
    const Probing *probing;
    Editor *editor;
    float tolerance;
    bool may_share; /* its judging with other threads */
    Failures failures, waiting;
    const Tile *window; /* optional: triangles beyond it are not judged */
} Refiner;

/* ---- Rounds ---- */

static Piece piece_of(const Delaunay *mesh, int32_t index) {
    const Triangle *triangle = &mesh->triangles.items[index];
    Piece piece = {.is_inner = true};
    for (int k = 0; k < 3; k++) {
        piece.corners[k] = mesh->vertices.items[triangle->vertices[k]];
        piece.fixed_sides |= (unsigned)(triangle->twins[k] < 0) << k;
        piece.is_inner &= triangle->vertices[k] >= mesh->boundary_count;
    }
    return piece;
}

/* Writes the verdicts on some of the changed triangles, after the failures that are known. */
static mt_status judge_triangles(const Refiner *refiner, const Probing *probing, size_t begin,
                                 size_t end) {
    const Editor *editor = refiner->editor;
    for (size_t first = begin; first < end; first += MOST_SCANS) {
        const int32_t *triangles = editor->changed.items + first;
        Failure *entries = refiner->failures.items + refiner->failures.count + first;
        int count = end - first < MOST_SCANS ? (int)(end - first) : MOST_SCANS;
        Piece pieces[MOST_SCANS];
        Verdict verdicts[MOST_SCANS];
        for (int i = 0; i < count; i++)
            pieces[i] = piece_of(editor->mesh, triangles[i]);
        TRY(judge_pieces(refiner->gauge, probing, pieces, count, refiner->tolerance, verdicts));
        for (int i = 0; i < count; i++) {
            entries[i] = (Failure){triangles[i], editor->stamp, verdicts[i]};
            editor->mesh->triangles.items[triangles[i]].error = verdicts[i].error;
        }
    }
    return check_cancel(refiner->planner->job);
}

static mt_status judge_run(void *context, size_t begin, size_t end, int worker) {
    const Refiner *refiner = context;
    Probing probing = {0};
    mt_status status = worker ? probing_reserve(&probing) : MT_OK;
    if (status == MT_OK)
        status = judge_triangles(refiner, worker ? &probing : refiner->probing, begin, end);
    probing_free(&probing);
    return status;
}

static bool is_current(const Refiner *refiner, const Failure *failure) {
    return refiner->editor->mesh->triangles.items[failure->triangle].stamp == failure->stamp;
}

/* Whether a triangle's bounds meet a rectangle. */
static bool may_reach(const Delaunay *mesh, int32_t triangle, const Tile *window) {
    Piece piece = piece_of(mesh, triangle);
    unsigned beyond = 15;
    for (const Sample *corner = piece.corners; corner < piece.corners + 3; corner++)
        beyond &= (unsigned)((corner->x < window->left) | (corner->x >= window->right) << 1 |
                             (corner->y < window->bottom) << 2 | (corner->y >= window->top) << 3);
    return !beyond;
}

static void drop_beyond(Editor *editor, const Tile *window) {
    size_t kept = 0;
    for (size_t i = 0; i < editor->changed.count; i++)
        if (may_reach(editor->mesh, editor->changed.items[i], window))
            editor->changed.items[kept++] = editor->changed.items[i];
    editor->changed.count = kept;
}

/* Judges the changed triangles, and drops all failures that are mended or stale. */
static mt_status judge_changed(Refiner *refiner) {
    Editor *editor = refiner->editor;
    if (refiner->window)
        drop_beyond(editor, refiner->window);
    size_t count = editor->changed.count;
    TRY(RESERVE(refiner->failures, count));
    if (refiner->may_share && count >= 4 * TRIANGLES_PER_RUN) {
        mt_job share = share_of_threads(refiner->planner);
        TRY(parallel_for(&share, count, TRIANGLES_PER_RUN, judge_run, refiner));
    } else {
        TRY(judge_triangles(refiner, refiner->probing, 0, count));
    }
    Failure *failures = refiner->failures.items;
    size_t kept = 0;
    for (size_t i = 0; i < refiner->failures.count + count; i++) {
        bool stays = failures[i].verdict.fails & is_current(refiner, &failures[i]);
        failures[kept] = failures[i];
        kept += stays;
    }
    refiner->failures.count = kept;
    editor->changed.count = 0;
    editor->stamp++;
    return MT_OK;
}

/* An error that about a fifth of the failures reach. Taking more at once would waste vertices. */
static float error_of_worst(const Refiner *refiner) {
    enum { MOST_POLLED = 40 };
    size_t count = refiner->failures.count;
    size_t polled = count < MOST_POLLED ? count : MOST_POLLED;
    float errors[MOST_POLLED] = {0};
    for (size_t k = 0; k < polled; k++) {
        float error = refiner->failures.items[k * count / polled].verdict.error;
        size_t i = k;
        for (; i && errors[i - 1] < error; i--)
            errors[i] = errors[i - 1];
        errors[i] = error;
    }
    return errors[polled / 5];
}

/* Gives a failing triangle its worst point, which is `worst` with its position. In a cap that would
 * only make a flatter one, so a vertex beside it is tried first (after Ungor, Off-Centers, 2004).
 * One that has room for neither stays. Says whether the tile allowed all that. */
static mt_status mend(const Refiner *refiner, const Failure *failure, Sample worst, bool *is_done) {
    Editor *editor = refiner->editor;
    *is_done = may_edit(editor, failure->triangle);
    if (*is_done && (!failure->verdict.has_room || is_cap(editor->mesh, failure->triangle))) {
        Sample beside;
        int32_t home = find_off_centre(editor, failure->triangle, &beside);
        *is_done = home != BEYOND_TILE;
        if (home >= 0) {
            TRY(place_samples(refiner->gauge, refiner->probing, &beside, 1));
            TRY(delaunay_insert(editor, home, beside, is_done));
        }
    }
    return *is_done && is_current(refiner, failure) && failure->verdict.has_room
               ? delaunay_insert(editor, failure->triangle, worst, is_done)
               : MT_OK;
}

/* Whether the editor has the slots to mend one more failure. */
static bool has_slots(const Refiner *refiner) {
    return refiner->editor->end - refiner->editor->next >= 2;
}

/* Prefetches a triangle's vertices and neighbours. */
static void prefetch_around(const Delaunay *mesh, int32_t index) {
    const Triangle *triangle = &mesh->triangles.items[index];
    for (int k = 0; k < 3; k++) {
        __builtin_prefetch(&mesh->vertices.items[triangle->vertices[k]]);
        __builtin_prefetch(&mesh->triangles.items[maxi(triangle->twins[k], 0) / 3]);
    }
}

static mt_status mend_batch(Refiner *refiner, Failure *const *batch, int count) {
    Sample samples[MOST_PROBES];
    const Delaunay *mesh = refiner->editor->mesh;
    for (int i = 0; i < count; i++) {
        samples[i] = (Sample){.x = batch[i]->verdict.x, .y = batch[i]->verdict.y};
        if (may_edit(refiner->editor, batch[i]->triangle))
            prefetch_around(mesh, batch[i]->triangle);
    }
    TRY(place_samples(refiner->gauge, refiner->probing, samples, count));
    for (int i = 0; i < count && has_slots(refiner); i++) {
        bool is_done = true;
        if (is_current(refiner, batch[i]))
            TRY(mend(refiner, batch[i], samples[i], &is_done));
        if (!is_done) {
            TRY(RESERVE(refiner->waiting, 1));
            PUSH(refiner->waiting) = *batch[i];
        }
        batch[i]->verdict.fails = false;
    }
    return MT_OK;
}

static mt_status run_round(Refiner *refiner) {
    float threshold = error_of_worst(refiner);
    int32_t before = refiner->editor->next;
    Failure *failure = refiner->failures.items;
    for (Failure *end = failure + refiner->failures.count; failure < end && has_slots(refiner);) {
        Failure *batch[MOST_PROBES];
        int count = 0;
        for (; failure < end && count < MOST_PROBES; failure++) {
            batch[count] = failure;
            count += (failure->verdict.error >= threshold) & is_current(refiner, failure);
        }
        TRY(count ? mend_batch(refiner, batch, count) : MT_OK);
    }
    TRY(spend(refiner->planner, 2 * (refiner->editor->next - before)));
    return judge_changed(refiner);
}

/* ---- Sweeps ---- */

/* Tiles of equal size, of which the first begins `shift` before the domain. */
typedef struct {
    int32_t sizes[2], shifts[2], counts[2];
} Grid;

/* A grid of about so many tiles that are square in the mesh's metric. */
static Grid grid_for(const Delaunay *mesh, size_t tiles, int32_t sweep) {
    /* The steps of the R2 sequence, which keeps each shift far from those before it. */
    static const double STEPS[2] = {0.7548776662, 0.5698402910};
    double aspect = sqrt(mesh->metric[0] * mesh->metric[0] + mesh->metric[1] * mesh->metric[1]);
    double columns = fmin(fmax(sqrt((double)tiles / aspect), 1), (double)tiles);
    Grid grid;
    for (int axis = 0; axis < 2; axis++) {
        double count = axis ? (double)tiles / columns : columns;
        grid.sizes[axis] = (int32_t)(DOMAIN_SIZE / count) + 2;
        grid.shifts[axis] =
            count > 1.01 ? (int32_t)(fmod(sweep * STEPS[axis], 1) * grid.sizes[axis]) : 0;
        grid.counts[axis] = (DOMAIN_SIZE + grid.shifts[axis]) / grid.sizes[axis] + 1;
    }
    return grid;
}

static Tile tile_of(const Grid *grid, int32_t index) {
    int32_t left = index % grid->counts[0] * grid->sizes[0] - grid->shifts[0];
    int32_t bottom = index / grid->counts[0] * grid->sizes[1] - grid->shifts[1];
    return (Tile){left, bottom, left + grid->sizes[0], bottom + grid->sizes[1]};
}

static int32_t tile_around(const Grid *grid, const Failure *failure) {
    return (failure->verdict.y + grid->shifts[1]) / grid->sizes[1] * grid->counts[0] +
           (failure->verdict.x + grid->shifts[0]) / grid->sizes[0];
}

typedef struct {
    Editor editor;
    Failures failures; /* before the sweep, and then those that are left */
    size_t count;      /* of those before */
} TileWork;

typedef struct {
    const Refiner *whole;
    TileWork *tiles;
} Sweep;

static mt_status run_tile_rounds(Refiner *refiner) {
    while (refiner->failures.count && has_slots(refiner))
        TRY(run_round(refiner));
    TRY(RESERVE(refiner->failures, refiner->waiting.count));
    for (size_t i = 0; i < refiner->waiting.count; i++)
        if (is_current(refiner, &refiner->waiting.items[i]))
            PUSH(refiner->failures) = refiner->waiting.items[i];
    return MT_OK;
}

static mt_status refine_tile(void *context, size_t index, size_t end, int worker) {
    (void)end;
    (void)worker;
    const Refiner *whole = ((const Sweep *)context)->whole;
    TileWork *tile = &((const Sweep *)context)->tiles[index];
    /* Neighbouring tiles share cache lines, so the work is done on copies. */
    Editor editor = tile->editor;
    Probing probing = {0};
    Refiner refiner = {whole->planner,
                       whole->gauge,
                       &probing,
                       &editor,
                       whole->tolerance,
                       .failures = tile->failures,
                       .window = whole->window};
    mt_status status = tile->count ? probing_reserve(&probing) : MT_OK;
    if (status == MT_OK)
        status = run_tile_rounds(&refiner);
    tile->editor.next = editor.next;
    tile->editor.stamp = editor.stamp;
    tile->failures = refiner.failures;
    free(refiner.waiting.items);
    editor_free(&editor);
    probing_free(&probing);
    return status;
}

/* Refines each tile by a vertex for every two of its failures, and counts the new ones. */
static mt_status sweep_tiles(Refiner *whole, const Grid *grid, TileWork *tiles, size_t *added) {
    Editor *editor = whole->editor;
    int32_t count = grid->counts[0] * grid->counts[1];
    for (size_t i = 0; i < whole->failures.count; i++)
        tiles[tile_around(grid, &whole->failures.items[i])].count++;
    for (int32_t i = 0; i < count; i++) {
        tiles[i].editor = (Editor){editor->mesh, tile_of(grid, i), .stamp = editor->stamp};
        TRY(allot_slots(&tiles[i].editor, tiles[i].count / 2 + 2));
        TRY(RESERVE(tiles[i].failures, tiles[i].count));
    }
    for (size_t i = 0; i < whole->failures.count; i++) {
        Failures *failures = &tiles[tile_around(grid, &whole->failures.items[i])].failures;
        PUSH(*failures) = whole->failures.items[i];
    }
    mt_job share = share_of_threads(whole->planner);
    TRY(parallel_for(&share, (size_t)count, 1, refine_tile, &(Sweep){whole, tiles}));
    *added = whole->failures.count = 0;
    for (TileWork *tile = tiles + count; tile-- > tiles;) {
        *added += tile->count / 2 + 2 - (size_t)(tile->editor.end - tile->editor.next);
        release_slots(&tile->editor);
        editor->stamp = maxi(editor->stamp, tile->editor.stamp);
        TRY(RESERVE(whole->failures, tile->failures.count));
        for (size_t i = 0; i < tile->failures.count; i++)
            PUSH(whole->failures) = tile->failures.items[i];
    }
    return MT_OK;
}

static mt_status run_sweep(Refiner *whole, Grid grid, size_t *added) {
    size_t count = (size_t)grid.counts[0] * (size_t)grid.counts[1];
    TileWork *tiles = calloc(count, sizeof *tiles);
    TRY(tiles ? MT_OK : MT_NO_MEMORY);
    mt_status status = sweep_tiles(whole, &grid, tiles, added);
    for (size_t i = 0; i < count; i++)
        free(tiles[i].failures.items);
    free(tiles);
    return status;
}

static mt_status mend_all(Refiner *whole) {
    size_t per_tile = FAILURES_PER_TILE;
    for (int32_t sweep = 0; whole->failures.count;) {
        size_t count = whole->failures.count;
        if (count < 2 * per_tile) {
            TRY(allot_slots(whole->editor, 2 * count));
            TRY(run_round(whole));
            release_slots(whole->editor);
            continue;
        }
        size_t added;
        TRY(run_sweep(whole, grid_for(whole->editor->mesh, count / per_tile, sweep++), &added));
        /* Long triangles need larger tiles. */
        per_tile *= added < count / 8 ? 4 : 1;
    }
    return MT_OK;
}

/* Raises `error` to that of the finished mesh, and says whether any bound is beyond the tolerance.
 */
static mt_status include_mesh(const Refiner *refiner, float *error, bool *falls_short) {
    const Delaunay *mesh = refiner->editor->mesh;
    /* The highest bound comes first, since its error spares most others a closer look. */
    const Triangle *triangles = mesh->triangles.items;
    int32_t count = (int32_t)mesh->triangles.count;
    int32_t worst = 0;
    float highest = 0;
    for (int32_t i = 0; i < count; i++) {
        worst = triangles[i].error > highest ? i : worst;
        highest = maxf(triangles[i].error, highest);
    }
    *falls_short = highest > refiner->gauge->tolerance;
    for (int32_t k = 0, i = worst; k < count && *error < highest;
         k++, i = i + 1 < count ? i + 1 : 0) {
        if (triangles[i].error > *error) {
            Piece piece = piece_of(mesh, i);
            TRY(include_error(refiner->gauge, refiner->probing, &piece, triangles[i].error, error));
        }
    }
    return MT_OK;
}

mt_status refine_mesh(Planner *planner, const Gauge *gauge, const Probing *probing, Editor *editor,
                      float tolerance, float *error, bool *falls_short) {
    Refiner whole = {planner, gauge, probing, editor, .tolerance = tolerance};
    mt_status status = judge_changed(&whole);
    if (status == MT_OK && whole.failures.count) {
        whole.may_share = true;
        __atomic_add_fetch(&planner->busy_patches, 1, __ATOMIC_RELAXED);
        status = mend_all(&whole);
        __atomic_sub_fetch(&planner->busy_patches, 1, __ATOMIC_RELAXED);
    }
    free(whole.failures.items);
    return status == MT_OK ? include_mesh(&whole, error, falls_short) : status;
}

mt_status refine_window(Planner *planner, const Gauge *gauge, const Probing *probing,
                        Editor *editor, float tolerance, Tile window) {
    Refiner refiner = {planner, gauge, probing, editor, .tolerance = tolerance, .window = &window};
    mt_status status = judge_changed(&refiner);
    if (status == MT_OK)
        status = mend_all(&refiner);
    free(refiner.failures.items);
    return status;
}
