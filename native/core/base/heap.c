/* Blender zeroes each new array on one thread. With glibc's malloc (the bpy module on Linux) that
 * means a page fault every 4 KiB, which takes three times as long as all our own work. Blender's
 * executables bring an allocator that reuses pages; this makes glibc do the same for a moment. */
#define _DEFAULT_SOURCE
#include "base/support.h"

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>

/* The first two are where glibc's self-tuning ends up in any process that frees large blocks. It
 * would keep 64 MiB of freed memory; more lets the next rebuild use the last one's pages. */
enum { MMAP_MAX = 65536, MMAP_THRESHOLD = 32 << 20, TRIM_THRESHOLD = 512 << 20 };
enum { PAGE = 4096, LARGE = 4 << 20 };

void *with_huge_pages(void *block, size_t bytes) {
    size_t before = (uintptr_t)block % PAGE;
    if (block && bytes >= LARGE)
        madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
    return block;
}

void mt_heap_begin(size_t bytes) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    void *volatile room = with_huge_pages(malloc(bytes), bytes);
    free(room);
}

void mt_heap_end(void) {
    mallopt(M_MMAP_MAX, MMAP_MAX);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
}
#else
void *with_huge_pages(void *block, size_t bytes) {
    (void)bytes;
    return block;
}
void mt_heap_begin(size_t bytes) {
    (void)bytes;
}
void mt_heap_end(void) {}
#endif
