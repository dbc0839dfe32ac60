/* Loops over all cores. */
#pragma once

#include "base/support.h"

enum { MAX_WORKERS = 128 };

/* Handles the items from `begin` up to `end`. `worker` is below worker_count, and no two threads
 * have the same one, so it can index their scratch memory. */
typedef mt_status (*RangeTask)(void *context, size_t begin, size_t end, int worker);

/* Runs `task` on each run of `grain` items. Runs do not depend on the thread count, and begin at
 * multiples of `grain`. Stops at the first failure or when the job is cancelled. */
mt_status parallel_for(mt_job *job, size_t count, size_t grain, RangeTask task, void *context);

/* Work that is mostly for one thread. Its scratch is freed when it returns. */
typedef mt_status (*Chore)(void *context, Arena *scratch);

/* Runs two chores that do not depend on each other, at the same time if there are enough `items` in
 * their work to be worth a thread. */
mt_status side_by_side(mt_job *job, size_t items, Chore first, Chore second, void *context);

int worker_count(const mt_job *job);

static inline mt_status check_cancel(const mt_job *job) {
    return __atomic_load_n(&job->cancel, __ATOMIC_RELAXED) ? MT_CANCELLED : MT_OK;
}
