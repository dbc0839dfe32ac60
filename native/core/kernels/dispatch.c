/* Picks the vector code for this CPU. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool uses_avx2(const mt_job *job) {
    unsigned a, b, c, d;
    if (job->baseline || !__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
        return false;
    /* The system must also save the wide registers. */
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_AVX2;
}

Kernels choose_kernels(const mt_job *job) {
    return uses_avx2(job)
               ? (Kernels){"avx2", evaluate_avx2, perturb_avx2, sample_avx2, interpret_avx2}
               : (Kernels){"sse2", evaluate_baseline, perturb_baseline, sample_baseline,
                           interpret_baseline};
}
#else
Kernels choose_kernels(const mt_job *job) {
    (void)job;
    return (Kernels){"neon", evaluate_baseline, perturb_baseline, sample_baseline,
                     interpret_baseline};
}
#endif

const char *mt_instruction_set(const mt_job *job) {
    return choose_kernels(job).name;
}
