#include "parallel.h"
#include "thread.h"
#include "vec.h"

typedef struct {
    mt_job *job;
    size_t count, grain;
    RangeTask task;
    void *context;
    size_t next;
    int next_worker;
    mt_status status;
} Loop;

int worker_count(const mt_job *job) {
    return mini(maxi(job->threads, 1), MAX_WORKERS);
}

THREAD_MAIN(work, argument) {
    Loop *loop = argument;
    int worker = __atomic_fetch_add(&loop->next_worker, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&loop->status, __ATOMIC_RELAXED) == MT_OK) {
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
    return 0;
}

mt_status parallel_for(mt_job *job, size_t count, size_t grain, RangeTask task, void *context) {
    Loop loop = {.job = job, .count = count, .grain = grain, .task = task, .context = context};
    Thread threads[MAX_WORKERS];
    int started = 0;
    /* A thread that cannot start only leaves more for the others. */
    while (started + 1 < worker_count(job) && (size_t)(started + 1) * grain < count &&
           thread_start(&threads[started], work, &loop))
        started++;
    work(&loop);
    while (started)
        thread_join(threads[--started]);
    return loop.status;
}
