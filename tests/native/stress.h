/* What the parts of the stress test share. */
#pragma once

#include "microtess.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

/* Makes the call only if all before it succeeded. */
#define THEN(call) (status = status ? status : (call))

enum { SIDE = 4, VERTICES = SIDE * SIDE, FACES = 9, MAP = 40 };

/* A small random mesh, with a map for it. */
typedef struct {
    float positions[3 * VERTICES], mask[VERTICES], uvs[12 * FACES], values[MAP * MAP];
    int32_t offsets[FACES + 1], corners[4 * FACES], loose[2];
    uint8_t flat[FACES], sharp[4 * FACES];
} Model;

extern mt_job job;
/* Repeatable random numbers: a whole one under `limit`, and a float within a range. */
int below(int limit);
float between(float low, float high);
/* Returns a zeroed block that is never refused, and is freed when the trial ends. It has exactly
 * that size, so that the sanitizer sees any overrun. */
void *room(int64_t count, size_t size);

mt_plan_desc random_plan(int trial, const Model *model, const mt_view *view);
/* Fills every output, checks the topology and mixes it into `hash`. */
mt_status fill(const mt_plan *plan, mt_counts counts, mt_shading shading, const Model *model,
               mt_output *out, uint32_t *hash);

/* A random program that reads this map and the model's attributes. */
mt_program_desc random_program(const mt_map *map, const Model *model);
mt_status stress_program(const mt_program_desc *desc, const Model *model, mt_program **program);
mt_status stress_surface(int trial, const Model *model, const mt_view *view, uint32_t *hash);
/* A terrain with enough triangles to be refined in tiles. */
mt_status stress_terrain(uint32_t *hash);
mt_status stress_dense_cage(uint32_t *hash);
mt_status stress_map(uint32_t *hash);
mt_status stress_weights(uint32_t *hash);
mt_status stress_formats(const Model *model, uint32_t *hash);
mt_status stress_levels(uint32_t *hash);
mt_status stress_normal_map(const mt_surface *surface, int32_t patch_count, const Model *model);
mt_status stress_micromesh(int trial, const Model *model, const mt_view *view, uint32_t *hash);
