/* Programs on four lanes, which every CPU has. */
#define LANES 4
#define INTERPRET interpret_baseline
#define SAMPLE sample_baseline
#include "kernels/interpret.h"
