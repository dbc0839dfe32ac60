/* A plan's result, made only to look for collisions, and the ways of finding what to lower. */
#pragma once

#include "plan/plan.h"
#include "solid/crossings.h"

/* It starts zeroed. */
typedef struct {
    Arena memory;
    const mt_surface *surface;
    TriangleMesh mesh;
    int32_t vertex_count;
    float *positions; /* those of the mesh */
    Vec3 *nudges;     /* per vertex: how far untangling has moved it; null if it has not run */
    int32_t *patches; /* per triangle */
    Vec3 *bases;      /* per vertex: its point on the flat cage */
    float *reaches;   /* per vertex: how far it is displaced; negative if inward */
    float highest;    /* of those, either way */
    /* Where the cage crosses itself, no lowering can help: per patch whether it crosses its own
     * part, and per part whether it crosses another. */
    const uint8_t *tangled_patches, *tangled_parts;
} Trial;

/* A place on the flat cage where relief must be lower. */
typedef struct {
    Vec3 base;
    float reach; /* the most that it may have, from 0 up */
    bool inward;
    int32_t patch;
} Lowering;

/* What one thread has found. */
typedef struct {
    LIST(Lowering) lowerings;
    Samples samples;
} Findings;

/* trial.c */
mt_status trial_build(Trial *trial, const mt_plan *plan, mt_job *job);
void trial_free(Trial *trial);
/* Marks where the flat cage crosses itself; see Trial. */
mt_status find_tangles(const mt_surface *surface, mt_job *job, uint8_t *tangled_patches,
                       uint8_t *tangled_parts);

/* Whether lowering could keep two patches apart. */
static inline bool can_be_parted(const Trial *trial, int32_t a, int32_t b) {
    const int32_t *parts = trial->surface->cage->patch_parts;
    return parts[a] == parts[b]
               ? !trial->tangled_patches[a] && !trial->tangled_patches[b]
               : !trial->tangled_parts[parts[a]] || !trial->tangled_parts[parts[b]];
}

/* The point of the flat cage under a triangle's (u, v). */
static inline Vec3 base_under(const Trial *trial, int32_t triangle, Vec2 at) {
    const int32_t *vertices = trial->mesh.triangles + 3 * (size_t)triangle;
    Vec3 a = trial->bases[vertices[0]];
    return add_scaled(add_scaled(a, sub(trial->bases[vertices[1]], a), at.u),
                      sub(trial->bases[vertices[2]], a), at.v);
}

/* The sum of the offsets at a triangle's vertices, each as if its relief went outward. */
static inline Vec3 rise_of(const Trial *trial, int32_t triangle) {
    Vec3 sum = {0};
    for (int k = 0; k < 3; k++) {
        int32_t vertex = trial->mesh.triangles[3 * (size_t)triangle + (size_t)k];
        Vec3 point = load3(trial->positions, (size_t)vertex);
        point = trial->nudges ? sub(point, trial->nudges[vertex]) : point;
        float reach = trial->reaches[vertex];
        sum = add_scaled(sum, sub(point, trial->bases[vertex]), (float)((reach > 0) - (reach < 0)));
    }
    return sum;
}

/* untangle.c: rights the overturned triangles around those that are `crossed`. No vertex moves by
 * more than `limit`, in object units. */
mt_status untangle(Trial *trial, const uint8_t *crossed, float limit);

/* clearance.c: appends lowerings for all points of a patch whose relief comes within `gap` of
 * other relief that faces it, or nearly folds. */
mt_status check_clearance(const Trial *trial, int32_t patch, float gap, EvaluateKernel *evaluate,
                          const mt_job *job, Findings *findings);
