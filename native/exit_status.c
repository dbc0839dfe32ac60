/* Lets the add-on change the status with which Blender ends, for which Blender has no call.
 *
 * It is no part of the core or its header. It acts in the C library's own exit, when Python has
 * closed its files and Blender has cleared up. */
#include "microtess.h"

#include <stdio.h>
#include <stdlib.h>

static int failing, registered;

static void end_process(void) {
    if (failing) {
        fflush(NULL);
        _Exit(EXIT_FAILURE);
    }
}

MT_API void mt_fail_at_exit(int fail) {
    failing = fail;
    if (fail && !registered)
        registered = atexit(end_process) == 0;
}
