/* Eight lanes, for x86-64 CPUs that have AVX2. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define LANES 8
#define EVALUATE evaluate_avx2
#define EVALUATE_BUNDLE evaluate_bundle_avx2
#define INTERPRET interpret_avx2
#define PERTURB perturb_avx2
#define SAMPLE sample_avx2
#include "kernels/evaluate.h"
#include "kernels/perturb.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
