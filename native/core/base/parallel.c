#include "base/parallel.h"
#include "base/thread.h"
#include "base/vec.h"

/* What the threads of one parallel_for share. */
typedef struct {
    mt_job *job;
    size_t count, grain;
    RangeTask task;
    void *context;
    int workers;
    bool has_spare; /* one more worker, for when the caller is no longer busy */
    size_t next;
    mt_status status;
} Loop;

typedef struct {
    Loop *loop;
    int worker;
} Share;

int worker_count(const mt_job *job) {
    return mini(maxi(job->threads, 1), MAX_WORKERS);
}

static bool caller_is_busy(const mt_job *job) {
    return __atomic_load_n(&job->caller_is_busy, __ATOMIC_RELAXED);
}

static void take_runs(Loop *loop, int worker, bool only_while_busy) {
    while (__atomic_load_n(&loop->status, __ATOMIC_RELAXED) == MT_OK &&
           (!only_while_busy || caller_is_busy(loop->job))) {
        size_t begin = __atomic_fetch_add(&loop->next, loop->grain, __ATOMIC_RELAXED);
        if (begin >= loop->count)
            break;
        size_t end = loop->count - begin < loop->grain ? loop->count : begin + loop->grain;
        mt_status status = check_cancel(loop->job);
        if (status == MT_OK)
            status = loop->task(loop->context, begin, end, worker);
        if (status != MT_OK)
            __atomic_store_n(&loop->status, status, __ATOMIC_RELAXED);
        __atomic_store_n(&loop->job->progress, (int32_t)(MT_PROGRESS_END * end / loop->count),
                         __ATOMIC_RELAXED);
    }
}

static bool has_work_left(const Loop *loop) {
    return __atomic_load_n(&loop->next, __ATOMIC_RELAXED) < loop->count;
}

/* Starting a thread takes as long as many runs do, so each worker starts a few others, and only
 * while there is work left. One that cannot start leaves more for the rest. */
THREAD_MAIN(work, argument) {
    enum { FOLLOWERS = 3 };
    const Share *own = argument;
    Loop *loop = own->loop;
    Thread threads[FOLLOWERS + 1];
    Share shares[FOLLOWERS + 1];
    int started = 0;
    for (int worker = FOLLOWERS * own->worker + 1; started < FOLLOWERS && worker < loop->workers;
         worker++, started++) {
        shares[started] = (Share){loop, worker};
        if (!has_work_left(loop) || !thread_start(&threads[started], work, &shares[started]))
            break;
    }
    if (!own->worker && loop->has_spare) {
        take_runs(loop, 0, true);
        shares[started] = (Share){loop, loop->workers};
        started += has_work_left(loop) && thread_start(&threads[started], work, &shares[started]);
    }
    take_runs(loop, own->worker, false);
    while (started)
        thread_join(threads[--started]);
    return 0;
}

mt_status parallel_for(mt_job *job, size_t count, size_t grain, RangeTask task, void *context) {
    size_t runs = (count + grain - 1) / grain;
    int workers = runs < (size_t)worker_count(job) ? (int)runs : worker_count(job);
    bool has_spare = workers > 1 && workers == worker_count(job) && caller_is_busy(job);
    Loop loop = {job, count, grain, task, context, workers - has_spare, has_spare, 0, MT_OK};
    work(&(Share){&loop, 0});
    return loop.status;
}

typedef struct {
    Chore chores[2];
    void *context;
} Chores;

static mt_status do_chores(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Chores *both = context;
    for (; begin < end; begin++) {
        Arena scratch = {0};
        mt_status status = both->chores[begin](both->context, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    return MT_OK;
}

mt_status side_by_side(mt_job *job, size_t items, Chore first, Chore second, void *context) {
    enum { WORTH_A_THREAD = 8192 };
    return parallel_for(job, 2, items < WORTH_A_THREAD ? 2 : 1, do_chores,
                        &(Chores){{first, second}, context});
}
