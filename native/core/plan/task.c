/* Planning in the background. */
#include "base/support.h"
#include "base/thread.h"

struct mt_task {
    Thread thread;
    const mt_surface *surface;
    const mt_plan_desc *desc;
    mt_job *job;
    mt_plan *plan;
    mt_counts counts;
    mt_status status;
    int32_t done;
};

THREAD_MAIN(run, argument) {
    mt_task *task = argument;
    task->status = mt_plan_create(task->surface, task->desc, task->job, &task->plan, &task->counts);
    __atomic_store_n(&task->done, 1, __ATOMIC_RELEASE);
    return 0;
}

mt_status mt_plan_start(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                        mt_task **result) {
    mt_task *task = *result = calloc(1, sizeof *task);
    if (!task)
        return MT_NO_MEMORY;
    task->surface = surface;
    task->desc = desc;
    task->job = job;
    if (thread_start(&task->thread, run, task))
        return MT_OK;
    free(task);
    *result = NULL;
    return MT_NO_MEMORY;
}

int32_t mt_task_is_done(const mt_task *task) {
    return __atomic_load_n(&task->done, __ATOMIC_ACQUIRE);
}

mt_status mt_plan_finish(mt_task *task, mt_plan **plan, mt_counts *counts) {
    thread_join(task->thread);
    mt_status status = task->status;
    *plan = task->plan;
    *counts = task->counts;
    free(task);
    return status;
}
