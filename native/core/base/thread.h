/* The two thread calls that differ between systems. */
#pragma once

#include <stdbool.h>

#ifdef _WIN32
#include <windows.h>
typedef HANDLE Thread;
#define THREAD_MAIN(name, argument) static DWORD WINAPI name(void *argument)

static inline bool thread_start(Thread *thread, LPTHREAD_START_ROUTINE run, void *argument) {
    return (*thread = CreateThread(NULL, 0, run, argument, 0, NULL)) != NULL;
}
static inline void thread_join(Thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}
#else
#include <pthread.h>
typedef pthread_t Thread;
#define THREAD_MAIN(name, argument) static void *name(void *argument)

static inline bool thread_start(Thread *thread, void *(*run)(void *), void *argument) {
    /* The 512 KiB of macOS is too little for the deepest splits. glibc reuses 40 MiB of stacks. */
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, 2 << 20);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
static inline void thread_join(Thread thread) {
    pthread_join(thread, NULL);
}
#endif
