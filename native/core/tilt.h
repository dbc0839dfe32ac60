/* Adds to the samples' normals the change that displacement makes to the geometric ones. Compiled
 * once per instruction set, as TILT. */
#include "kernels.h"
#include "lanes.h"

enum { STREAMS = 4 };

/* One point, or normal, with displacement and then without: x y z _ x y z _. */
typedef float Both __attribute__((vector_size(32), aligned(4)));
#define ROTATED(a) __builtin_shufflevector(a, a, 1, 2, 0, 3, 5, 6, 4, 7)

INLINE Floats3 unit_sums(const Both *sums, int half) {
    Floats3 sum = {0};
    /* The sums are kept rotated, which saves a shuffle for each face. */
    EACH_LANE {
        const float *values = (const float *)&sums[lane] + 4 * half;
        sum.x[lane] = values[1], sum.y[lane] = values[2], sum.z[lane] = values[0];
    }
    return normalize3(sum);
}

void TILT(const Pattern *pattern, const Samples *samples, const float *positions,
          const int32_t *vertices, bool own_normals, float *scratch) {
    size_t count = (size_t)pattern->point_count;
    Both *restrict points = (Both *)scratch, *restrict sums = points + count;
    memset(sums, 0, (count + LANES) * sizeof *sums);
    for (size_t i = 0; i < count; i++) {
        Vec3 moved = load3(positions, (size_t)vertices[i]), base = sample3(samples->base, i);
        points[i] = (Both){moved.x, moved.y, moved.z, 0, base.x, base.y, base.z, 0};
    }
    const int32_t *corners = pattern->corner_points, *offsets = pattern->face_offsets;
    /* Faces that follow one another share points, and would wait for each other's sums. */
    int32_t faces = pattern->face_count, stride = (faces + STREAMS - 1) / STREAMS;
    for (int32_t start = 0; start < stride; start++) {
        for (int32_t face = start; face < faces; face += stride) {
            int32_t first = offsets[face], last = offsets[face + 1] - 1;
            int32_t a = corners[first], b = corners[first + 1], c = corners[first + 2],
                    d = corners[last];
            Both one = points[c] - points[a], other = points[d] - points[b];
            Both area = one * ROTATED(other) - ROTATED(one) * other;
            sums[a] += area, sums[b] += area, sums[c] += area;
            if (c != d)
                sums[d] += area;
        }
    }
    for (size_t i = 0; i < count; i += LANES) {
        Floats3 normal = {load(samples->normal[0] + i), load(samples->normal[1] + i),
                          load(samples->normal[2] + i)};
        Floats3 own = unit_sums(sums + i, 0);
        Floats3 change = add3(own, scale3(unit_sums(sums + i, 1), splat(-1)));
        store_components(samples->normal, i, own_normals ? own : normalize3(add3(normal, change)));
    }
}
