/* The work goes in rounds. Each judges the triangles that have changed, on all cores, and then
 * gives a vertex to the worst of those that fail. So one large patch needs no borders within it,
 * and the threads have no say in the outcome. */
#include "plan/error/greedy.h"

enum { TRIANGLES_PER_RUN = 128 };

/* A triangle that fails. It is stale once the triangle has another stamp. */
typedef struct {
    int32_t triangle, stamp;
    Verdict verdict;
} Failure;

typedef struct {
    Planner *planner;
    const Gauge *gauge;
    const Probing *probing;
    Delaunay *mesh;
    float tolerance;
    LIST(Failure) failures;
} Refiner;

static Piece piece_of(const Delaunay *mesh, int32_t index) {
    const Triangle *triangle = &mesh->triangles.items[index];
    Piece piece = {.fixed_sides = 0};
    for (int k = 0; k < 3; k++) {
        piece.corners[k] = mesh->vertices.items[triangle->vertices[k]];
        piece.fixed_sides |= (unsigned)(triangle->twins[k] < 0) << k;
    }
    return piece;
}

/* Writes the verdicts on some of the changed triangles, after the failures that are known. */
static mt_status judge_triangles(const Refiner *refiner, const Probing *probing, size_t begin,
                                 size_t end) {
    Delaunay *mesh = refiner->mesh;
    for (size_t i = begin; i < end; i++) {
        Failure *entry = &refiner->failures.items[refiner->failures.count + i];
        entry->triangle = mesh->changed.items[i];
        entry->stamp = mesh->stamp;
        Piece piece = piece_of(mesh, entry->triangle);
        TRY(judge_piece(refiner->gauge, probing, &piece, refiner->tolerance, &entry->verdict));
        mesh->triangles.items[entry->triangle].error = entry->verdict.error;
    }
    return check_cancel(refiner->planner->job);
}

static mt_status judge_run(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Probing probing = {0};
    mt_status status = probing_reserve(&probing);
    if (status == MT_OK)
        status = judge_triangles(context, &probing, begin, end);
    probing_free(&probing);
    return status;
}

/* Judges the changed triangles. Patches that do so at the same time share the threads. */
static mt_status judge_changed(Refiner *refiner) {
    Planner *planner = refiner->planner;
    size_t count = refiner->mesh->changed.count;
    TRY(RESERVE(refiner->failures, count));
    if (count < 2 * TRIANGLES_PER_RUN)
        return judge_triangles(refiner, refiner->probing, 0, count);
    int32_t patches = __atomic_add_fetch(&planner->busy_patches, 1, __ATOMIC_RELAXED);
    mt_job share = {.threads = worker_count(planner->job) / patches};
    mt_status status = parallel_for(&share, count, TRIANGLES_PER_RUN, judge_run, refiner);
    __atomic_sub_fetch(&planner->busy_patches, 1, __ATOMIC_RELAXED);
    return status;
}

static bool is_current(const Refiner *refiner, const Failure *failure) {
    return refiner->mesh->triangles.items[failure->triangle].stamp == failure->stamp;
}

/* Adds the new verdicts to the failures, and drops all that pass or are stale. */
static void collect_failures(Refiner *refiner) {
    Failure *failures = refiner->failures.items;
    size_t count = refiner->failures.count + refiner->mesh->changed.count;
    refiner->failures.count = 0;
    for (size_t i = 0; i < count; i++)
        if (failures[i].verdict.fails && is_current(refiner, &failures[i]))
            PUSH(refiner->failures) = failures[i];
    refiner->mesh->changed.count = 0;
    refiner->mesh->stamp++;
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

/* Gives a failing triangle its worst point. In a cap that would only make a flatter one, so a
 * vertex beside it is tried first (after Ungor, Off-Centers, 2004). One that has room for neither
 * stays. */
static mt_status mend(Refiner *refiner, Failure *failure) {
    Delaunay *mesh = refiner->mesh;
    Sample beside;
    int32_t home = !failure->verdict.has_room || is_cap(mesh, failure->triangle)
                       ? find_off_centre(mesh, failure->triangle, &beside)
                       : -1;
    if (home >= 0) {
        TRY(locate_sample(refiner->gauge, refiner->probing, &beside));
        TRY(delaunay_insert(mesh, home, beside));
    }
    failure->verdict.fails = false;
    return is_current(refiner, failure) && failure->verdict.has_room
               ? delaunay_insert(mesh, failure->triangle, failure->verdict.worst)
               : MT_OK;
}

static mt_status run_rounds(Refiner *refiner) {
    for (;;) {
        TRY(judge_changed(refiner));
        collect_failures(refiner);
        if (!refiner->failures.count)
            return MT_OK;
        float threshold = error_of_worst(refiner);
        size_t before = refiner->mesh->triangles.count;
        for (size_t i = 0; i < refiner->failures.count; i++) {
            Failure *failure = &refiner->failures.items[i];
            if (failure->verdict.error >= threshold && is_current(refiner, failure))
                TRY(mend(refiner, failure));
        }
        TRY(spend(refiner->planner, (int64_t)(refiner->mesh->triangles.count - before)));
    }
}

mt_status refine_mesh(Planner *planner, const Gauge *gauge, const Probing *probing, Delaunay *mesh,
                      float tolerance, float *error) {
    Refiner refiner = {planner, gauge, probing, mesh, .tolerance = tolerance};
    mt_status status = run_rounds(&refiner);
    free(refiner.failures.items);
    TRY(status);
    /* The highest bound comes first, since its error spares most others a closer look. */
    const Triangle *triangles = mesh->triangles.items;
    int32_t count = (int32_t)mesh->triangles.count;
    int32_t worst = 0;
    for (int32_t i = 1; i < count; i++)
        worst = triangles[i].error > triangles[worst].error ? i : worst;
    for (int32_t k = 0, i = worst; k < count; k++, i = i + 1 < count ? i + 1 : 0) {
        if (triangles[i].error > *error) {
            Piece piece = piece_of(mesh, i);
            TRY(include_error(gauge, probing, &piece, triangles[i].error, error));
        }
    }
    return MT_OK;
}
