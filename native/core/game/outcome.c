/* What collapses and polishing share. */
#include "game/outcome.h"
#include "micro/tracer.h"

/* The most witnesses that steer one move. */
enum { MOST_PULLS = 256, FIT_STEPS = 6 };
static const float DAMPING = 0.02f;
/* A vertex stays within this many tolerances of where it was given, as it takes its UVs along. */
static const float LEASH = 2;

float hovering(const Simplifier *mesh, const Outcome *outcome, float limit) {
    /* Errors peak where a new edge crosses a given one, which may be anywhere along it. */
    static const Vec2 SAMPLES[] = {{0.5f, 0},    {0.25f, 0},   {0.75f, 0},  {0.33f, 0.33f},
                                   {0.375f, 0},  {0.625f, 0},  {0.125f, 0}, {0.875f, 0},
                                   {0.6f, 0.2f}, {0.2f, 0.6f}, {0.2f, 0.2f}};
    /* The last three matter only inside triangles that span many given ones. */
    bool is_coarse = mesh->triangle_count < mesh->desc->triangle_count / 10;
    size_t count = sizeof SAMPLES / sizeof *SAMPLES - (is_coarse ? 0 : 3);
    float error = squared_gap_or(mesh->tracer, outcome->triangles[0].origin, limit);
    for (size_t k = 0; k < count; k++)
        for (int32_t i = 0; i < outcome->moved && error == limit; i++)
            error =
                squared_gap_or(mesh->tracer, point_on(&outcome->triangles[i], SAMPLES[k]), limit);
    return error;
}

/* A witness's distance, which falls by the product of `lever` and the vertex's move. */
typedef struct {
    Vec3 lever;
    float distance;
} Pull;

/* Gathers the pulls in units of the tolerance. Of too many, an even selection is kept. */
static int32_t gather_pulls(const Simplifier *mesh, const Outcome *outcome, float tolerance,
                            Pull pulls[MOST_PULLS]) {
    int32_t count = 0;
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        int32_t home = outcome->homes[i];
        for (int32_t at = mesh->first_witness[outcome->replaced[i]]; at >= 0;
             at = mesh->witnesses[at].next) {
            Vec2 uv;
            Vec3 point = mesh->witnesses[at].position;
            if (i < outcome->homeless)
                settle(mesh, outcome, &(Witness){.position = point, .wedge = -1}, tolerance / 4,
                       &home);
            const Face *triangle = &outcome->triangles[home];
            float squared = nearest(triangle, point, &uv) / tolerance;
            Vec3 away = squared > 1e-4f ? sub(point, point_on(triangle, uv))
                                        : cross(triangle->u, triangle->v);
            Pull pull = {scale(normalize(away), 1 - uv.u - uv.v), sqrtf(squared)};
            Pull *place = &pulls[count % MOST_PULLS];
            if (count++ < MOST_PULLS || pull.distance > place->distance)
                *place = pull;
        }
    }
    return mini(count, MOST_PULLS);
}

static float cost_at(const Pull *pulls, int32_t count, Vec3 move) {
    float cost = 0;
    for (int32_t i = 0; i < count; i++) {
        float distance = pulls[i].distance - dot(pulls[i].lever, move);
        cost += cost_of(distance * distance);
    }
    return cost;
}

/* Newton's method on the cost. Damping keeps the vertex from sliding far along the surface for
 * little gain. */
Vec3 best_move(const Simplifier *mesh, const Outcome *outcome, float tolerance) {
    Pull pulls[MOST_PULLS];
    int32_t count = gather_pulls(mesh, outcome, tolerance, pulls);
    Vec3 move = {0};
    float cost = cost_at(pulls, count, move);
    for (int step = 0; step < FIT_STEPS; step++) {
        Vec3 x = {0}, y = {0}, z = {0}, slope = {0};
        for (int32_t i = 0; i < count; i++) {
            Vec3 lever = pulls[i].lever;
            float distance = pulls[i].distance - dot(lever, move);
            float cube = distance * distance * distance;
            Vec3 weighted = scale(lever, cube * cube);
            x = add_scaled(x, weighted, lever.x);
            y = add_scaled(y, weighted, lever.y);
            z = add_scaled(z, weighted, lever.z);
            slope = add_scaled(slope, weighted, distance);
        }
        float unit = 1 / (x.x + y.y + z.z + 1e-20f);
        x = add(scale(x, unit), (Vec3){DAMPING, 0, 0});
        y = add(scale(y, unit), (Vec3){0, DAMPING, 0});
        z = add(scale(z, unit), (Vec3){0, 0, DAMPING});
        Vec3 whole =
            scale((Vec3){dot(slope, cross(y, z)), dot(slope, cross(z, x)), dot(slope, cross(x, y))},
                  unit / dot(x, cross(y, z)));
        float before = cost;
        for (float share = 0.3f; cost == before && share > 0.01f; share /= 3) {
            Vec3 tried = add_scaled(move, whole, share);
            float tried_cost = cost_at(pulls, count, tried);
            if (tried_cost < cost) {
                cost = tried_cost;
                move = tried;
            }
        }
        if (!(cost < 0.97f * before))
            break;
    }
    int32_t vertex = outcome->triangles[0].vertices[0];
    Vec3 so_far = sub(position_of(mesh, vertex), load3(mesh->desc->positions, (size_t)vertex));
    Vec3 total = add_scaled(so_far, move, sqrtf(tolerance));
    float leash = maxf(LEASH * sqrtf(tolerance), length(so_far));
    return sub(scale(total, leash / maxf(length(total), leash)), so_far);
}

void reassign_witnesses(Simplifier *mesh, const Outcome *outcome) {
    int32_t firsts[MOST_FAN];
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        firsts[i] = mesh->first_witness[outcome->replaced[i]];
        mesh->first_witness[outcome->replaced[i]] = -1;
    }
    for (int32_t i = 0; i < outcome->replaced_count; i++) {
        for (int32_t at = firsts[i], next; at >= 0; at = next) {
            Witness *witness = &mesh->witnesses[at];
            int32_t home = outcome->homes[i];
            witness->error = settle(mesh, outcome, witness, 0, &home);
            int32_t *first = &mesh->first_witness[outcome->triangles[home].number];
            next = witness->next;
            witness->next = *first;
            *first = at;
        }
    }
}
