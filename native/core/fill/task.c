/* Filling in the background. */
#include "base/task.h"

typedef struct {
    mt_task task;
    const mt_plan *plan;
    const mt_output *output;
    mt_job *job;
} Filling;

static mt_status fill(mt_task *task) {
    const Filling *filling = (Filling *)task;
    return mt_fill(filling->plan, filling->output, filling->job);
}

mt_status mt_fill_start(const mt_plan *plan, const mt_output *output, mt_job *job,
                        mt_task **result) {
    Filling *filling = calloc(1, sizeof *filling);
    *result = NULL;
    if (!filling)
        return MT_NO_MEMORY;
    *filling = (Filling){{.work = fill}, plan, output, job};
    return task_start(&filling->task, result);
}

mt_status mt_fill_finish(mt_task *task) {
    __atomic_store_n(&((Filling *)task)->job->caller_is_busy, 0, __ATOMIC_RELAXED);
    mt_status status = task_wait(task);
    free(task);
    return status;
}
