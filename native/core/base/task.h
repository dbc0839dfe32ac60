/* Work on a thread of its own, while the caller does something else. */
#pragma once

#include "base/support.h"
#include "base/thread.h"

/* The first member of a struct from calloc, whose others are the work's arguments and results. */
struct mt_task {
    mt_status (*work)(mt_task *task);
    Thread thread;
    bool has_thread;
    mt_status status;
    int32_t done;
};

/* Starts the work unless it is done, and writes the task to `result`. If the thread cannot start,
 * it frees the task, writes null and fails with MT_NO_MEMORY. */
mt_status task_start(mt_task *task, mt_task **result);

/* Waits for the work, and returns its status. */
mt_status task_wait(mt_task *task);
