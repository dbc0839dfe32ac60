#include "base/task.h"

THREAD_MAIN(run, argument) {
    mt_task *task = argument;
    task->status = task->work(task);
    __atomic_store_n(&task->done, 1, __ATOMIC_RELEASE);
    return 0;
}

mt_status task_start(mt_task *task, mt_task **result) {
    *result = task;
    task->has_thread = !task->done;
    if (!task->has_thread || thread_start(&task->thread, run, task))
        return MT_OK;
    free(task);
    *result = NULL;
    return MT_NO_MEMORY;
}

int32_t mt_task_is_done(const mt_task *task) {
    return __atomic_load_n(&task->done, __ATOMIC_ACQUIRE);
}

mt_status task_wait(mt_task *task) {
    if (task->has_thread)
        thread_join(task->thread);
    return task->status;
}
