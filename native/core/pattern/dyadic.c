/* The micro-mesh's pattern: a triangle divided 1-to-4 again and again. A side may be finer than
 * the inside; the small triangles along it are then divided to meet it. */
#include "lattice/lattice.h"
#include "pattern/pattern.h"

static int32_t boundary_point(const Shape *shape, int side, int32_t step) {
    for (int k = 0; k < side; k++)
        step += shape->edge[k];
    return step % shape_boundary_count(shape);
}

static int32_t grid_point(const Shape *shape, int32_t i, int32_t j) {
    int32_t n = shape->inside[0];
    if (j == 0)
        return boundary_point(shape, 0, i * (shape->edge[0] / n));
    if (i + j == n)
        return boundary_point(shape, 1, j * (shape->edge[1] / n));
    if (i == 0)
        return boundary_point(shape, 2, (n - j) * (shape->edge[2] / n));
    return shape_boundary_count(shape) + INTERIOR_INDEX(n, i, j);
}

/* Adds the faces of a triangle whose side k has counts[k] segments. A side with several lies on the
 * boundary. */
static void add_divided(Pattern *pattern, const int32_t corners[3], const int32_t counts[3]) {
    int32_t boundary = pattern->boundary_count;
    int plain = counts[0] == 1 ? 0 : counts[1] == 1 ? 1 : 2;
    if (counts[plain] > 1) {
        int32_t middles[3];
        for (int k = 0; k < 3; k++)
            middles[k] = corners[k] + counts[k] / 2;
        for (int k = 0; k < 3; k++)
            add_divided(pattern, (int32_t[]){corners[k], middles[k], middles[(k + 2) % 3]},
                        (int32_t[]){counts[k] / 2, 1, counts[(k + 2) % 3] / 2});
        pattern_add_face(pattern, middles[0], middles[1], middles[2], -1);
        return;
    }
    /* Start at the corner opposite the undivided side, and go down the other two by turns. */
    int tip = (plain + 2) % 3;
    int32_t ahead = counts[tip];
    int32_t behind = counts[(plain + 1) % 3];
    int32_t left = corners[tip];
    int32_t right = corners[tip];
    for (int32_t a = 0, b = 0; a < ahead || b < behind;) {
        bool first = a == 0;
        bool forward = b == behind || (a < ahead && a * behind <= b * ahead);
        int32_t next_right = a + 1 == ahead ? corners[plain] : (right + 1) % boundary;
        int32_t next_left =
            b + 1 == behind ? corners[(plain + 1) % 3] : (left + boundary - 1) % boundary;
        pattern_add_face(pattern, right, first || forward ? next_right : next_left,
                         first ? next_left : left, -1);
        if (first || forward) {
            right = next_right;
            a++;
        }
        if (first || !forward) {
            left = next_left;
            b++;
        }
    }
}

void add_dyadic_cell(Pattern *pattern, int32_t i, int32_t j) {
    const Shape *shape = &pattern->shape;
    int32_t n = shape->inside[0];
    add_divided(pattern,
                (int32_t[]){grid_point(shape, i, j), grid_point(shape, i + 1, j),
                            grid_point(shape, i, j + 1)},
                (int32_t[]){j ? 1 : shape->edge[0] / n, i + j < n - 1 ? 1 : shape->edge[1] / n,
                            i ? 1 : shape->edge[2] / n});
}

void add_dyadic_faces(Pattern *pattern) {
    const Shape *shape = &pattern->shape;
    int32_t n = shape->inside[0];
    for (int32_t j = 0; j < n; j++) {
        for (int32_t i = 0; i < n - j; i++) {
            add_dyadic_cell(pattern, i, j);
            if (i + j < n - 1)
                pattern_add_face(pattern, grid_point(shape, i + 1, j),
                                 grid_point(shape, i + 1, j + 1), grid_point(shape, i, j + 1), -1);
        }
    }
}

void dyadic_interior_points(int32_t n, float *u, float *v) {
    float step = 1 / (float)n;
    for (int32_t j = 1; j < n - 1; j++) {
        for (int32_t i = 1; i < n - j; i++) {
            *u++ = (float)i * step;
            *v++ = (float)j * step;
        }
    }
}
