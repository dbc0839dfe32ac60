#include "game/pulls.h"
#define LANES 4
#include "base/lanes.h"

enum { STEPS = 7 };
/* Keeps the vertex from sliding along the surface, which drags its textures and turns its tangents.
 */
static const float DAMPING = 0.3f;

static float total(Floats x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}
static Vec3 total3(Floats3 a) {
    return (Vec3){total(a.x), total(a.y), total(a.z)};
}

/* The cost after a move, with its slope and the rows of its curvature, but for constant factors. */
typedef struct {
    float cost;
    Vec3 slope, x, y, z;
} Model;

static Model model_at(const Pulls *pulls, int32_t count, float unit, Vec3 move) {
    Floats cost = {0}, yy = {0}, yz = {0}, zz = {0};
    Floats3 slope = {0}, x = {0};
    for (int32_t i = 0; i < count; i += LANES) {
        Floats3 lever = {load(pulls->x + i), load(pulls->y + i), load(pulls->z + i)};
        Floats distance = load(pulls->distances + i) * unit - dot3(lever, splat3(move));
        /* The addend keeps the powers clear of subnormal numbers, which are slow. */
        Floats square = distance * distance + 1e-4f;
        Floats weight = square * square * square;
        Floats3 weighted = scale3(lever, weight);
        cost += weight * square;
        slope = add3(slope, scale3(weighted, distance));
        x = add3(x, scale3(weighted, lever.x));
        yy += weighted.y * lever.y;
        yz += weighted.y * lever.z;
        zz += weighted.z * lever.z;
    }
    Vec3 row = total3(x);
    return (Model){total(cost), total3(slope), row, .y = {row.y, total(yy), total(yz)},
                   .z = {row.z, total(yz), total(zz)}};
}

static Vec3 damped_solution(const Model *model) {
    float unit = 1 / (model->x.x + model->y.y + model->z.z + 1e-20f);
    Vec3 x = add(scale(model->x, unit), (Vec3){DAMPING, 0, 0});
    Vec3 y = add(scale(model->y, unit), (Vec3){0, DAMPING, 0});
    Vec3 z = add(scale(model->z, unit), (Vec3){0, 0, DAMPING});
    Vec3 slope = model->slope;
    return scale((Vec3){dot(slope, cross(y, z)), dot(slope, cross(z, x)), dot(slope, cross(x, y))},
                 unit / dot(x, cross(y, z)));
}

/* Newton's method, in units of the largest error. Far from the minimum its steps are short for so
 * high a power, so they start at twice their length. */
Vec3 best_move(Pulls *pulls, float *gain) {
    int32_t count = mini(pulls->count, MOST_PULLS);
    for (; count % LANES; count++)
        pulls->x[count] = pulls->y[count] = pulls->z[count] = pulls->distances[count] = 0;
    float size = sqrtf(pulls->worst) + 1e-15f;
    Vec3 move = {0};
    Model model = model_at(pulls, count, 1 / size, move);
    float start = model.cost, share = 2.0f / 7;
    for (int step = 0; step < STEPS; step++) {
        Vec3 tried = add_scaled(move, damped_solution(&model), share);
        Model next = model_at(pulls, count, 1 / size, tried);
        if (!(next.cost < model.cost)) {
            share /= 3;
            continue;
        }
        bool is_over = next.cost > 0.95f * model.cost;
        move = tried;
        model = next;
        if (is_over)
            break;
    }
    *gain = start > 0 ? model.cost / start : 1;
    return scale(move, size);
}
