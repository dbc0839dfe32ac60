/* Blender zeroes each new array on one thread. With glibc's malloc (the bpy module on Linux) that
 * means a page fault every 4 KiB, which takes three times as long as all our own work. Blender's
 * executables bring an allocator that reuses pages; this makes glibc do the same for a moment. */
#define _DEFAULT_SOURCE
#include "support.h"

#ifdef __GLIBC__
#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>

/* Where glibc's self-tuning ends up in any process that frees large blocks. */
enum { MMAP_MAX = 65536, MMAP_THRESHOLD = 32 << 20, TRIM_THRESHOLD = 64 << 20, PAGE = 4096 };

void mt_heap_begin(size_t bytes) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    void *volatile room = malloc(bytes);
    if (room)
        madvise((void *)((uintptr_t)room & ~(uintptr_t)(PAGE - 1)), bytes, MADV_HUGEPAGE);
    free(room);
}

void mt_heap_end(void) {
    mallopt(M_MMAP_MAX, MMAP_MAX);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
}
#else
void mt_heap_begin(size_t bytes) {
    (void)bytes;
}
void mt_heap_end(void) {}
#endif
