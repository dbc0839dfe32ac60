/* Probes on several patches, which wait to be evaluated as one bundle. */
#pragma once

#include "plan/planner.h"

typedef struct {
    int count;
    int32_t last_patch;
    size_t starts[BUNDLE_PATCHES + 1];
    Bilinear densities[BUNDLE_PATCHES];
    PatchCoefficients patches[BUNDLE_PATCHES];
} ProbeQueue;

/* Empties a queue. Zeroing all of it would take as long as using it. */
static inline void clear_queue(ProbeQueue *queue) {
    queue->count = 0;
    queue->starts[0] = 0;
}

/* Whether another patch fits, with so many points. */
static inline bool has_room(const ProbeQueue *queue, size_t points) {
    return queue->count < BUNDLE_PATCHES && queue->starts[queue->count] + points <= BUNDLE_POINTS;
}

/* Takes the worker's next `count` samples for a patch. The caller writes their (u, v) and spacing.
 */
static inline Probes queue_probes(Worker *worker, ProbeQueue *queue, int32_t patch, int count) {
    size_t first = queue->starts[queue->count];
    if (!queue->count || patch != queue->last_patch) {
        queue->last_patch = patch;
        queue->densities[queue->count] = patch_density(worker->planner, 4 * patch);
        gather_coefficients(worker->planner->surface, 4 * patch, &queue->patches[queue->count++]);
    }
    queue->starts[queue->count] = first + (size_t)count;
    return (Probes){&worker->samples, first, queue->patches[queue->count - 1].quad != 0,
                    queue->densities[queue->count - 1]};
}

static inline void evaluate_queue(Worker *worker, const ProbeQueue *queue) {
    Bundle bundle = {.patches = queue->patches, .starts = queue->starts, .count = queue->count};
    worker->planner->kernels.evaluate_bundle(&bundle, &worker->samples);
}
