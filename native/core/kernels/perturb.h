/* Turns the samples' normals into those of the displaced surface, as Perturbing says. It is
 * compiled once per instruction set, as PERTURB. */
#include "base/lanes.h"
#include "kernels/kernels.h"

/* A displaced point, and then either the point without displacement or the same point with its
 * height: x y z _ x y z h. Or the sums that the faces around it make of those. */
typedef float Both __attribute__((vector_size(32), aligned(4)));
#define ROTATED(a) __builtin_shufflevector(a, a, 1, 2, 0, 3, 5, 6, 4, 7)
#define ROTATED_AND_HEIGHT(a) __builtin_shufflevector(a, a, 1, 2, 0, 3, 7, 7, 7, 7)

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

INLINE Floats3 half_of_sums(const Both *sums, int half, bool is_rotated) {
    Quarter rows[LANES];
    EACH_LANE rows[lane] = ((const Quarter *)&sums[lane])[half];
    /* Cross products are kept rotated, which saves a shuffle for each face. */
    Floats3 sum = transposed(rows);
    return is_rotated ? (Floats3){sum.y, sum.z, sum.x} : sum;
}

typedef struct {
    const Samples *samples;
    const float *positions;
    const int32_t *vertices;
    size_t boundary_count;
    Perturbing by;
    Both *restrict points, *restrict sums;
    float *heights; /* along each sample's normal, inside a grid */
} Perturbation;

/* The normal less the height's gradient. For displaced edges a and b, `area` is a x b and `rise` is
 * a dh(b) - b dh(a). Where the surface has folded over, the normal keeps its side. */
INLINE Floats3 less_gradient(Floats3 normal, Floats3 area, Floats3 rise) {
    Floats upright = dot3(normal, area);
    Floats sign = choose(upright < 0, splat(-1), splat(1));
    return add3(scale3(normal, at_least(upright * sign, 1e-18f)),
                scale3(cross3(rise, normal), sign));
}

/* Perturbs the normals from i on, given the two halves of their sums. Lanes from `end` on keep
 * theirs. */
INLINE void perturb_lanes(const Perturbation *work, size_t i, size_t end, Floats3 area,
                          Floats3 second) {
    Floats3 old = load_components(work->samples->normal, i);
    Floats3 new = area;
    if (work->by == BY_GRADIENT)
        new = less_gradient(old, area, second);
    else if (work->by == BY_DIFFERENCE)
        new = add3(old, add3(normalize3(area), scale3(normalize3(second), splat(-1))));
    new = normalize3(new);
    Ints lanes = {0};
    EACH_LANE lanes[lane] = lane;
    Ints wanted = lanes < (int32_t)(end - i);
    store_components(work->samples->normal, i,
                     (Floats3){choose(wanted, new.x, old.x), choose(wanted, new.y, old.y),
                               choose(wanted, new.z, old.z)});
}

INLINE void perturb_by_sums(const Perturbation *work, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i += LANES)
        perturb_lanes(work, i, end, half_of_sums(work->sums + i, 0, true),
                      half_of_sums(work->sums + i, 1, work->by != BY_GRADIENT));
}

INLINE void load_points(const Perturbation *work, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
        Vec3 moved = i < work->boundary_count ? load3(work->positions, (size_t)work->vertices[i])
                                              : sample3(work->samples->offset, i);
        Vec3 base = sample3(work->samples->base, i);
        Vec3 second = work->by == BY_GRADIENT ? moved : base;
        float height = dot(sub(moved, base), sample3(work->samples->normal, i));
        work->points[i] =
            (Both){moved.x, moved.y, moved.z, 0, second.x, second.y, second.z, height};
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
        Both area = work->by == BY_GRADIENT
                        ? one * ROTATED_AND_HEIGHT(other) - ROTATED_AND_HEIGHT(one) * other
                        : one * ROTATED(other) - ROTATED(one) * other;
        sums[a] += area;
        sums[b] += area;
        sums[c] += area;
        if (c != d)
            sums[d] += area;
    }
}

/* How a value changes along a grid's rows, and up its columns. */
typedef struct {
    Floats along, up;
} Slopes;

/* Slopes from the eight neighbours, which is the mean of both ways to cut the cells into
 * triangles. */
INLINE Slopes grid_slopes(const float *p, ptrdiff_t pitch) {
    Floats rising = load(p + pitch + 1) - load(p - pitch - 1);
    Floats falling = load(p - pitch + 1) - load(p + pitch - 1);
    return (Slopes){2 * (load(p + 1) - load(p - 1)) + (rising + falling),
                    2 * (load(p + pitch) - load(p - pitch)) + (rising - falling)};
}

INLINE void grid_tangents(float *const points[3], size_t i, ptrdiff_t pitch, Floats3 *along,
                          Floats3 *up) {
    Slopes x = grid_slopes(points[0] + i, pitch);
    Slopes y = grid_slopes(points[1] + i, pitch);
    Slopes z = grid_slopes(points[2] + i, pitch);
    *along = (Floats3){x.along, y.along, z.along};
    *up = (Floats3){x.up, y.up, z.up};
}

INLINE void perturb_in_grid(const Perturbation *work, size_t i, size_t end, ptrdiff_t pitch) {
    Floats3 along, up;
    grid_tangents(work->samples->offset, i, pitch, &along, &up);
    Floats3 area = cross3(along, up);
    if (work->by == BY_GRADIENT) {
        Slopes height = grid_slopes(work->heights + i, pitch);
        Floats3 rise = add3(scale3(along, height.up), scale3(up, -height.along));
        perturb_lanes(work, i, end, area, rise);
    } else {
        grid_tangents(work->samples->base, i, pitch, &along, &up);
        perturb_lanes(work, i, end, area, cross3(along, up));
    }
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

    for (size_t i = first - pitch; work->by == BY_GRADIENT && i < count; i += LANES) {
        Floats3 back = scale3(load_components(samples->base, i), splat(-1));
        Floats3 offset = add3(load_components(samples->offset, i), back);
        store(work->heights + i, dot3(offset, load_components(samples->normal, i)));
    }

    perturb_by_sums(work, 0, first + 1);
    for (size_t row = first; row < last; row += pitch) {
        size_t end = row + pitch - 1;
        for (size_t i = row + 1; i < end; i += LANES)
            perturb_in_grid(work, i, end, (ptrdiff_t)pitch);
    }
    for (size_t row = first + pitch; row < last; row += pitch)
        perturb_by_sums(work, row - 1, row + 1);
    perturb_by_sums(work, last - 1, count);
}

void PERTURB(const Pattern *pattern, const Samples *samples, const float *positions,
             const int32_t *vertices, Perturbing by, float *scratch) {
    enum { SMALLEST_GRID = 10 };
    size_t count = (size_t)pattern->point_count;
    const Shape *shape = &pattern->shape;
    Both *points = (Both *)scratch;
    Perturbation work = {samples, positions, vertices,       (size_t)pattern->boundary_count,
                         by,      points,    points + count, scratch + 16 * (count + 8)};
    if (shape->sides == 4 && mini(shape->inside[0], shape->inside[1]) >= SMALLEST_GRID) {
        perturb_grid(&work, pattern);
        return;
    }
    load_points(&work, 0, count);
    sum_faces(&work, pattern, pattern->face_count);
    perturb_by_sums(&work, 0, count);
}
