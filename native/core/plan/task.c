/* Planning in the background. */
#include "base/task.h"
#include "plan/plan.h"

/* A plan within these limits takes about a millisecond at most. */
enum { QUICK_PATCHES = 2048, QUICK_TRIANGLES = 100000 };

typedef struct {
    mt_task task;
    const mt_surface *surface;
    const mt_plan_desc *desc;
    mt_job *job;
    mt_plan *plan;
    mt_counts counts;
} Planning;

static mt_status make_plan(mt_task *task) {
    Planning *own = (Planning *)task;
    return mt_plan_create(own->surface, own->desc, own->job, &own->plan, &own->counts);
}

/* Makes a small plan at once, on this thread alone, and says whether it did. Starting threads and
 * waiting for them would take longer. A lower budget keeps a wrong estimate from taking long. */
static bool finish_at_once(Planning *own) {
    mt_plan_desc desc = *own->desc;
    mt_status *status = &own->task.status;
    if (own->surface->cage->patch_count > QUICK_PATCHES || desc.mode == MT_ERROR ||
        desc.avoid_collisions || desc.line_density || desc.max_triangles > MT_MAX_TRIANGLES)
        return false;
    double estimate;
    if ((*status = estimate_plan(own->surface, &desc, &estimate)) != MT_OK)
        return true;
    if (!(estimate <= QUICK_TRIANGLES))
        return false;
    mt_job alone = {.baseline = own->job->baseline, .cancel = check_cancel(own->job) != MT_OK};
    if (desc.max_triangles > 4 * QUICK_TRIANGLES)
        desc.max_triangles = 4 * QUICK_TRIANGLES;
    *status = mt_plan_create(own->surface, &desc, &alone, &own->plan, &own->counts);
    bool was_held_back =
        *status == MT_OK ? own->counts.density_scale < 1 : *status == MT_OVER_BUDGET;
    if (!was_held_back || desc.max_triangles == own->desc->max_triangles)
        return true;
    mt_plan_free(own->plan);
    return false;
}

mt_status mt_plan_start(const mt_surface *surface, const mt_plan_desc *desc, mt_job *job,
                        mt_task **result) {
    Planning *own = calloc(1, sizeof *own);
    *result = NULL;
    if (!own)
        return MT_NO_MEMORY;
    *own = (Planning){.task.work = make_plan, .surface = surface, .desc = desc, .job = job};
    own->task.done = finish_at_once(own);
    return task_start(&own->task, result);
}

mt_status mt_plan_finish(mt_task *task, mt_plan **plan, mt_counts *counts) {
    mt_status status = task_wait(task);
    *plan = ((Planning *)task)->plan;
    *counts = ((Planning *)task)->counts;
    free(task);
    return status;
}
