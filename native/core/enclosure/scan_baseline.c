/* The scan in four lanes, which every CPU has. */
#define LANES 4
#define SCAN scan_baseline
#include "enclosure/scanning.h"
