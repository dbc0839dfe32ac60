/* Four lanes: SSE2 on x86-64 and NEON on Arm, which every such CPU has. */
#define LANES 4
#define EVALUATE evaluate_baseline
#define EVALUATE_BUNDLE evaluate_bundle_baseline
#define INTERPRET interpret_baseline
#define PERTURB perturb_baseline
#define SAMPLE sample_baseline
#include "kernels/evaluate.h"
#include "kernels/perturb.h"
