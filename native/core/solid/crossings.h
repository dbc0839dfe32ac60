/* Finds the triangles of a mesh that cross one another. */
#pragma once

#include "base/boxes.h"
#include "base/parallel.h"

/* A mesh in a tree of boxes. Give it the first three fields, which it borrows, and zero the rest.
 */
typedef struct {
    const float *positions;
    const int32_t *triangles;
    int32_t count;
    Box *boxes; /* per triangle */
    BoxTree tree;
    float rounding; /* of its coordinates */
} TriangleMesh;

static inline Vec3 triangle_corner(const TriangleMesh *mesh, int32_t triangle, int corner) {
    return load3(mesh->positions, (size_t)mesh->triangles[3 * (size_t)triangle + (size_t)corner]);
}

mt_status triangle_mesh_build(TriangleMesh *mesh);
void triangle_mesh_free(TriangleMesh *mesh);

/* Takes two triangles that cross, and a point at which they do. `worker` is as in a RangeTask. */
typedef mt_status (*CrossingTask)(void *context, int32_t a, int32_t b, Vec3 point, int worker);

/* Triangles that are known not to cross one another, as a hash table of their corners. It starts
 * zeroed, and its owner frees `keys`. */
typedef struct {
    uint64_t *keys;
    size_t capacity;
} Cleared;

/* Calls `task` once for each pair that crosses, on all cores, and counts the triangles in those
 * pairs. The task may be null. So may `cleared`, which makes searches of similar meshes quick: the
 * first that finds crossings puts all other triangles there. */
mt_status find_crossings(const TriangleMesh *mesh, Cleared *cleared, mt_job *job, CrossingTask task,
                         void *context, int32_t *count);
