/* Rights the thin triangles that sampling has turned over.
 *
 * Where directions differ, the surface bends sideways between the ends of a long edge, and a vertex
 * close beside that edge can land on its other side. No relief collides there, so lowering it would
 * only leave a pit. Instead the triangle's vertices shift a little along the cage, by projecting
 * one constraint after another (Muller et al., Position Based Dynamics, 2007). */
#include "solid/trial.h"

/* A triangle is righted if it keeps less than the first share of its area on the cage, as seen
 * along its direction, and then gets the second. */
static const float LEAST_AREA = 0.05f, RIGHTED_AREA = 0.25f;
enum { STEPS_FOR_EACH = 400 };

typedef struct {
    Trial *trial;
    float limit;
    int32_t *starts, *around; /* the triangles at each vertex */
    uint8_t *waiting;         /* per triangle */
    LIST(int32_t) queue;
} Untangler;

static void list_triangles_around(Untangler *work) {
    const TriangleMesh *mesh = &work->trial->mesh;
    for (int32_t i = 0; i < 3 * mesh->count; i++)
        work->starts[mesh->triangles[i] + 2]++;
    for (int32_t vertex = 2; vertex <= work->trial->vertex_count; vertex++)
        work->starts[vertex] += work->starts[vertex - 1];
    for (int32_t i = 0; i < 3 * mesh->count; i++)
        work->around[work->starts[mesh->triangles[i] + 1]++] = i / 3;
}

/* Queues all triangles that share a vertex with this one. */
static mt_status queue_neighbours(Untangler *work, int32_t triangle) {
    for (int k = 0; k < 3; k++) {
        int32_t vertex = work->trial->mesh.triangles[3 * triangle + k];
        for (int32_t i = work->starts[vertex]; i < work->starts[vertex + 1]; i++) {
            if (work->waiting[work->around[i]])
                continue;
            work->waiting[work->around[i]] = true;
            TRY(RESERVE(work->queue, 1));
            PUSH(work->queue) = work->around[i];
        }
    }
    return MT_OK;
}

/* Moves a vertex, but no farther from the surface than the limit, and not below the floor. Says
 * whether the limit held it back.
 */
static bool nudge(const Untangler *work, int32_t vertex, Vec3 step) {
    Trial *trial = work->trial;
    Vec3 total = add(trial->nudges[vertex], step);
    bool held = length(total) > work->limit;
    total = held ? scale(normalize(total), work->limit) : total;
    Vec3 on_surface = sub(load3(trial->positions, (size_t)vertex), trial->nudges[vertex]);
    Vec3 up = load3(trial->surface->desc.up, 0);
    float room = maxf(dot(on_surface, up) - trial->surface->floor, 0);
    total = add_scaled(total, up, maxf(-dot(total, up) - room, 0));
    store3(trial->positions, (size_t)vertex, add(on_surface, total));
    trial->nudges[vertex] = total;
    return held;
}

/* Rights a triangle, and says whether it needed that and the limit allowed it. */
static bool right_triangle(const Untangler *work, int32_t triangle) {
    const Trial *trial = work->trial;
    const int32_t *vertices = trial->mesh.triangles + 3 * triangle;
    Vec3 p[3], bases[3], slopes[3];
    for (int k = 0; k < 3; k++) {
        p[k] = triangle_corner(&trial->mesh, triangle, k);
        bases[k] = trial->bases[vertices[k]];
    }
    Vec3 direction = normalize(rise_of(trial, triangle));
    Vec3 normal = normalize(patch_area_vector(trial->surface->cage, trial->surface->desc.positions,
                                              trial->patches[triangle]));
    float flat = dot(cross(sub(bases[1], bases[0]), sub(bases[2], bases[0])), direction);
    float area = dot(cross(sub(p[1], p[0]), sub(p[2], p[0])), direction);
    float steepness = 0;
    for (int k = 0; k < 3; k++) {
        Vec3 slope = cross(direction, sub(p[(k + 2) % 3], p[(k + 1) % 3]));
        /* A vertex without relief may belong to a spared face. */
        slopes[k] =
            scale(add_scaled(slope, normal, -dot(slope, normal)), trial->reaches[vertices[k]] != 0);
        steepness += dot(slopes[k], slopes[k]);
    }
    float noise = trial->mesh.rounding * sqrtf(steepness);
    if (!(steepness > 0) || area >= maxf(LEAST_AREA * flat, noise))
        return false;
    float step = (maxf(RIGHTED_AREA * flat, 4 * noise) - area) / steepness;
    bool held = false;
    for (int k = 0; k < 3; k++)
        held |= nudge(work, vertices[k], scale(slopes[k], step));
    return !held;
}

static mt_status run(Untangler *work, const uint8_t *crossed) {
    list_triangles_around(work);
    size_t steps = 0;
    for (int32_t triangle = 0; triangle < work->trial->mesh.count; triangle++) {
        steps += crossed[triangle] ? STEPS_FOR_EACH : 0;
        TRY(crossed[triangle] ? queue_neighbours(work, triangle) : MT_OK);
    }
    for (size_t i = 0; i < work->queue.count && i < steps; i++) {
        int32_t triangle = work->queue.items[i];
        work->waiting[triangle] = false;
        TRY(right_triangle(work, triangle) ? queue_neighbours(work, triangle) : MT_OK);
    }
    return MT_OK;
}

mt_status untangle(Trial *trial, const uint8_t *crossed, float limit) {
    Arena scratch = {0};
    Untangler work = {trial, limit, NEW(&scratch, int32_t, trial->vertex_count + 2),
                      NEW(&scratch, int32_t, 3 * trial->mesh.count),
                      .waiting = NEW(&scratch, uint8_t, trial->mesh.count)};
    if (!trial->nudges)
        trial->nudges = calloc((size_t)trial->vertex_count, sizeof *trial->nudges);
    mt_status status = scratch.failed || !trial->nudges ? MT_NO_MEMORY : run(&work, crossed);
    free(work.queue.items);
    arena_free(&scratch);
    TRY(status);
    TriangleMesh moved = {trial->positions, trial->mesh.triangles, .count = trial->mesh.count};
    triangle_mesh_free(&trial->mesh);
    trial->mesh = moved;
    return triangle_mesh_build(&trial->mesh);
}
