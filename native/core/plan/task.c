/* Planning in the background. */
#include "base/thread.h"
#include "plan/plan.h"

/* A plan within these limits takes about a millisecond at most. */
enum { QUICK_PATCHES = 2048, QUICK_TRIANGLES = 100000 };

struct mt_task {
    Thread thread;
    bool has_thread;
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

/* Makes a small plan at once, on this thread alone, and says whether it did. Starting threads and
 * waiting for them would take longer. A lower budget keeps a wrong estimate from taking long. */
static bool finish_at_once(mt_task *task) {
    mt_plan_desc desc = *task->desc;
    if (task->surface->cage->patch_count > QUICK_PATCHES || desc.mode == MT_ERROR ||
        desc.avoid_collisions || desc.line_density || desc.max_triangles > MT_MAX_TRIANGLES)
        return false;
    double estimate;
    if ((task->status = estimate_plan(task->surface, &desc, &estimate)) != MT_OK)
        return true;
    if (!(estimate <= QUICK_TRIANGLES))
        return false;
    mt_job alone = {1, task->job->baseline, check_cancel(task->job) != MT_OK, 0};
    if (desc.max_triangles > 4 * QUICK_TRIANGLES)
        desc.max_triangles = 4 * QUICK_TRIANGLES;
    task->status = mt_plan_create(task->surface, &desc, &alone, &task->plan, &task->counts);
    bool was_held_back =
        task->status == MT_OK ? task->counts.density_scale < 1 : task->status == MT_OVER_BUDGET;
    if (!was_held_back || desc.max_triangles == task->desc->max_triangles)
        return true;
    mt_plan_free(task->plan);
    return false;
}

mt_status mt_plan_start(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                        mt_task **result) {
    mt_task *task = *result = calloc(1, sizeof *task);
    if (!task)
        return MT_NO_MEMORY;
    task->surface = surface;
    task->desc = desc;
    task->job = job;
    task->done = finish_at_once(task);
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

mt_status mt_plan_finish(mt_task *task, mt_plan **plan, mt_counts *counts) {
    if (task->has_thread)
        thread_join(task->thread);
    mt_status status = task->status;
    *plan = task->plan;
    *counts = task->counts;
    free(task);
    return status;
}
