/* Picks the vector code for this CPU. */
#include "kernels/kernels.h"

#define KERNELS(name, set)                                                                         \
    (Kernels) {                                                                                    \
        name, evaluate_##set, evaluate_bundle_##set, perturb_##set, sample_##set, interpret_##set  \
    }

#ifdef __x86_64__
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
        return false;
    /* The system must also save the wide registers. */
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_AVX2;
}

/* The answer is kept: under a hypervisor, asking the CPU takes as long as a small mesh does. */
static bool uses_avx2(const mt_job *job) {
    enum { UNKNOWN, ABSENT, PRESENT };
    static int answer;
    if (__atomic_load_n(&answer, __ATOMIC_RELAXED) == UNKNOWN)
        __atomic_store_n(&answer, has_avx2() ? PRESENT : ABSENT, __ATOMIC_RELAXED);
    return !job->baseline && __atomic_load_n(&answer, __ATOMIC_RELAXED) == PRESENT;
}

Kernels choose_kernels(const mt_job *job) {
    return uses_avx2(job) ? KERNELS("avx2", avx2) : KERNELS("sse2", baseline);
}
#else
Kernels choose_kernels(const mt_job *job) {
    (void)job;
    return KERNELS("neon", baseline);
}
#endif

const char *mt_instruction_set(const mt_job *job) {
    return choose_kernels(job).name;
}
