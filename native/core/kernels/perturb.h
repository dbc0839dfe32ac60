/* Perturbs the samples' normals by the change that displacement makes to the geometric ones. It is
 * compiled once per instruction set, as PERTURB. */
#include "base/lanes.h"
#include "kernels/kernels.h"

/* One point, or normal, with displacement and then without: x y z _ x y z _. */
typedef float Both __attribute__((vector_size(32), aligned(4)));
#define ROTATED(a) __builtin_shufflevector(a, a, 1, 2, 0, 3, 5, 6, 4, 7)

typedef float Quarter __attribute__((vector_size(16), aligned(4)));

/* The first three floats of each row. */
INLINE Floats3 transposed(const Quarter rows[LANES]) {
    Floats r[4];
#if LANES == 8
#define SHUFFLED(a, b, i, j, k, l)                                                                 \
    __builtin_shufflevector(a, b, i, j, 8 + k, 8 + l, 4 + i, 4 + j, 12 + k, 12 + l)
    for (int i = 0; i < 4; i++)
        r[i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 1, 2, 3, 4, 5, 6, 7);
#else
#define SHUFFLED(a, b, i, j, k, l) __builtin_shufflevector(a, b, i, j, 4 + k, 4 + l)
    for (int i = 0; i < 4; i++)
        r[i] = rows[i];
#endif
    Floats first = SHUFFLED(r[0], r[1], 0, 1, 0, 1);
    Floats last = SHUFFLED(r[2], r[3], 0, 1, 0, 1);
    Floats third =
        SHUFFLED(SHUFFLED(r[0], r[1], 2, 2, 2, 2), SHUFFLED(r[2], r[3], 2, 2, 2, 2), 0, 2, 0, 2);
    return (Floats3){SHUFFLED(first, last, 0, 2, 0, 2), SHUFFLED(first, last, 1, 3, 1, 3), third};
}

INLINE Floats3 unit_sums(const Both *sums, int half) {
    Quarter rows[LANES];
    EACH_LANE rows[lane] = ((const Quarter *)&sums[lane])[half];
    /* The sums are kept rotated, which saves a shuffle for each face. */
    Floats3 rotated = transposed(rows);
    return normalize3((Floats3){rotated.y, rotated.z, rotated.x});
}

typedef struct {
    const Samples *samples;
    const float *positions;
    const int32_t *vertices;
    bool own_normals;
    Both *restrict points, *restrict sums;
} Perturbation;

INLINE Floats3 load_components(float *const sources[3], ptrdiff_t i) {
    return (Floats3){load(sources[0] + i), load(sources[1] + i), load(sources[2] + i)};
}

/* Perturbs the normals from i on, given the geometric normals with and without displacement. Lanes
 * from `end` on keep theirs. */
INLINE void perturb_lanes(const Perturbation *work, size_t i, size_t end, Floats3 displaced,
                          Floats3 plain) {
    Floats3 old = load_components(work->samples->normal, (ptrdiff_t)i);
    Floats3 new = displaced;
    if (!work->own_normals)
        new = normalize3(add3(old, add3(displaced, scale3(plain, splat(-1)))));
    Ints lanes = {0};
    EACH_LANE lanes[lane] = lane;
    Ints wanted = lanes < (int32_t)(end - i);
    store_components(work->samples->normal, i,
                     (Floats3){choose(wanted, new.x, old.x), choose(wanted, new.y, old.y),
                               choose(wanted, new.z, old.z)});
}

INLINE void perturb_by_sums(const Perturbation *work, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i += LANES)
        perturb_lanes(work, i, end, unit_sums(work->sums + i, 0), unit_sums(work->sums + i, 1));
}

INLINE void load_points(const Perturbation *work, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
        Vec3 moved = load3(work->positions, (size_t)work->vertices[i]);
        Vec3 base = sample3(work->samples->base, i);
        work->points[i] = (Both){moved.x, moved.y, moved.z, 0, base.x, base.y, base.z, 0};
        work->sums[i] = (Both){0};
    }
}

/* Adds the area vector of each of the first `faces` to its points' sums. */
INLINE void sum_faces(const Perturbation *work, const Pattern *pattern, int32_t faces) {
    const int32_t *corners = pattern->corner_points;
    const int32_t *offsets = pattern->face_offsets;
    Both *restrict points = work->points;
    Both *restrict sums = work->sums;
    for (int32_t face = 0; face < faces; face++) {
        int32_t first = offsets[face];
        int32_t last = offsets[face + 1] - 1;
        int32_t a = corners[first];
        int32_t b = corners[first + 1];
        int32_t c = corners[first + 2];
        int32_t d = corners[last];
        Both one = points[c] - points[a];
        Both other = points[d] - points[b];
        Both area = one * ROTATED(other) - ROTATED(one) * other;
        sums[a] += area;
        sums[b] += area;
        sums[c] += area;
        if (c != d)
            sums[d] += area;
    }
}

/* Normals from the eight neighbours in a grid, which is the mean of both ways to cut its cells into
 * triangles. */
INLINE Floats3 grid_normals(float *const points[3], ptrdiff_t i, ptrdiff_t pitch) {
    Floats along[3], up[3];
    for (int axis = 0; axis < 3; axis++) {
        const float *p = points[axis] + i;
        Floats rising = load(p + pitch + 1) - load(p - pitch - 1);
        Floats falling = load(p - pitch + 1) - load(p + pitch - 1);
        along[axis] = 2 * (load(p + 1) - load(p - 1)) + (rising + falling);
        up[axis] = 2 * (load(p + pitch) - load(p - pitch)) + (rising - falling);
    }
    return normalize3(
        cross3((Floats3){along[0], along[1], along[2]}, (Floats3){up[0], up[1], up[2]}));
}

/* Perturbs the normals of a large quad. Only the rim needs its faces; the rest is a grid, which
 * suits vectors. */
INLINE void perturb_grid(const Perturbation *work, const Pattern *pattern) {
    const Samples *samples = work->samples;
    size_t pitch = (size_t)pattern->shape.inside[0] - 1;
    size_t count = (size_t)pattern->point_count;
    size_t first = (size_t)pattern->boundary_count + pitch;
    size_t last = count - pitch;
    load_points(work, 0, first + pitch + 2);
    for (size_t row = first + 2 * pitch; row < last - pitch; row += pitch)
        load_points(work, row - 2, row + 2);
    load_points(work, last - pitch - 2, count);
    sum_faces(work, pattern, pattern->rim_face_count);

    perturb_by_sums(work, 0, first + 1);
    for (size_t row = first; row < last; row += pitch) {
        size_t end = row + pitch - 1;
        for (size_t i = row + 1; i < end; i += LANES)
            perturb_lanes(work, i, end,
                          grid_normals(samples->offset, (ptrdiff_t)i, (ptrdiff_t)pitch),
                          grid_normals(samples->base, (ptrdiff_t)i, (ptrdiff_t)pitch));
    }
    for (size_t row = first + pitch; row < last; row += pitch)
        perturb_by_sums(work, row - 1, row + 1);
    perturb_by_sums(work, last - 1, count);
}

void PERTURB(const Pattern *pattern, const Samples *samples, const float *positions,
             const int32_t *vertices, bool own_normals, float *scratch) {
    enum { SMALLEST_GRID = 10 };
    size_t count = (size_t)pattern->point_count;
    const Shape *shape = &pattern->shape;
    Perturbation work = {samples,     positions,       vertices,
                         own_normals, (Both *)scratch, (Both *)scratch + count};
    if (shape->sides == 4 && mini(shape->inside[0], shape->inside[1]) >= SMALLEST_GRID) {
        perturb_grid(&work, pattern);
        return;
    }
    load_points(&work, 0, count);
    sum_faces(&work, pattern, pattern->face_count);
    perturb_by_sums(&work, 0, count);
}
