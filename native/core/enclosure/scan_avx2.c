/* The scan in eight lanes, for x86-64 CPUs that have AVX2. */
#include "enclosure/scan.h"
#include <float.h>

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define LANES 8
#define SCAN scan_avx2
#include "enclosure/scanning.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
