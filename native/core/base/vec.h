/* Small vectors and their arithmetic. */
#pragma once

#include <math.h>
#include <stddef.h>

typedef struct {
    float u, v;
} Vec2;

typedef struct {
    float x, y, z;
} Vec3;

/* minf and maxf return their second argument for a NaN, so clampf gives the low end. */
static inline float minf(float a, float b) {
    return a < b ? a : b;
}
static inline float maxf(float a, float b) {
    return a > b ? a : b;
}
static inline float clampf(float x, float low, float high) {
    return minf(maxf(x, low), high);
}
static inline float lerpf(float a, float b, float t) {
    return a + t * (b - a);
}
static inline int mini(int a, int b) {
    return a < b ? a : b;
}
static inline int maxi(int a, int b) {
    return a > b ? a : b;
}

/* floorf and ceilf for values that an int holds. On x86-64 those are calls. */
static inline int floor_to_int(float x) {
    return (int)x - ((float)(int)x > x);
}
static inline int ceil_to_int(float x) {
    return (int)x + ((float)(int)x < x);
}

static inline Vec2 lerp2(Vec2 a, Vec2 b, float t) {
    return (Vec2){lerpf(a.u, b.u, t), lerpf(a.v, b.v, t)};
}
static inline Vec2 load2(const float *array, size_t i) {
    return (Vec2){array[2 * i], array[2 * i + 1]};
}

static inline Vec3 load3(const float *array, size_t i) {
    return (Vec3){array[3 * i], array[3 * i + 1], array[3 * i + 2]};
}
static inline void store3(float *array, size_t i, Vec3 a) {
    array[3 * i] = a.x;
    array[3 * i + 1] = a.y;
    array[3 * i + 2] = a.z;
}
static inline Vec3 add(Vec3 a, Vec3 b) {
    return (Vec3){a.x + b.x, a.y + b.y, a.z + b.z};
}
static inline Vec3 sub(Vec3 a, Vec3 b) {
    return (Vec3){a.x - b.x, a.y - b.y, a.z - b.z};
}
static inline Vec3 mul(Vec3 a, Vec3 b) {
    return (Vec3){a.x * b.x, a.y * b.y, a.z * b.z};
}
static inline Vec3 min3(Vec3 a, Vec3 b) {
    return (Vec3){minf(a.x, b.x), minf(a.y, b.y), minf(a.z, b.z)};
}
static inline Vec3 max3(Vec3 a, Vec3 b) {
    return (Vec3){maxf(a.x, b.x), maxf(a.y, b.y), maxf(a.z, b.z)};
}
static inline Vec3 scale(Vec3 a, float s) {
    return (Vec3){a.x * s, a.y * s, a.z * s};
}
static inline Vec3 add_scaled(Vec3 a, Vec3 b, float s) {
    return add(a, scale(b, s));
}
static inline Vec3 lerp3(Vec3 a, Vec3 b, float t) {
    return add_scaled(a, sub(b, a), t);
}
static inline float dot(Vec3 a, Vec3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
static inline Vec3 cross(Vec3 a, Vec3 b) {
    return (Vec3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
static inline float length(Vec3 a) {
    return sqrtf(dot(a, a));
}
static inline float distance(Vec3 a, Vec3 b) {
    return length(sub(a, b));
}

/* A unit vector, or zero for a vector without length. */
static inline Vec3 normalize(Vec3 a) {
    float size = length(a);
    return scale(a, size > 1e-20f ? 1 / size : 0);
}

static inline Vec3 transform_direction(const float m[12], Vec3 a) {
    return (Vec3){m[0] * a.x + m[1] * a.y + m[2] * a.z, m[4] * a.x + m[5] * a.y + m[6] * a.z,
                  m[8] * a.x + m[9] * a.y + m[10] * a.z};
}
static inline Vec3 transform_point(const float m[12], Vec3 a) {
    return add(transform_direction(m, a), (Vec3){m[3], m[7], m[11]});
}

/* The length of the matrix's longest column: the most that it stretches any axis. */
static inline float largest_scale(const float m[12]) {
    float most = 0;
    for (int axis = 0; axis < 3; axis++)
        most = maxf(most, length((Vec3){m[axis], m[4 + axis], m[8 + axis]}));
    return most;
}

/* The arc cosine of x from 0 to 1, divided by the root of 1 - x (Abramowitz and Stegun, 4.4.46). C
 * libraries are slower, and differ in the last bit, which can change the topology. It is a macro,
 * so that it serves lanes too. */
#define ARC_PER_ROOT(x)                                                                            \
    (1.5707963050f +                                                                               \
     (x) * (-0.2145988016f +                                                                       \
            (x) * (0.0889789874f +                                                                 \
                   (x) * (-0.0501743046f +                                                         \
                          (x) * (0.0308918810f +                                                   \
                                 (x) * (-0.0170881256f +                                           \
                                        (x) * (0.0066700901f + (x) * -0.0012624911f)))))))
#define STRAIGHT_ANGLE 3.14159265f

/* The angle in radians. */
static inline float angle_from_cosine(float cosine) {
    float size = minf(fabsf(cosine), 1);
    float acute = sqrtf(1 - size) * ARC_PER_ROOT(size);
    return cosine >= 0 ? acute : STRAIGHT_ANGLE - acute;
}

/* The polynomial origin + u * du + v * dv + u * v * duv. In this form, equal corners give their
 * value exactly. */
typedef struct {
    float origin, du, dv, duv;
} Bilinear;

typedef struct {
    Bilinear x, y, z;
} Bilinear3;

/* The polynomial through values at the corners, which sit at (0,0), (1,0), (1,1) and (0,1). A
 * triangle's third is at (0,1). */
static inline Bilinear bilinear(const float c[4], int sides) {
    float du = c[1] - c[0];
    return (Bilinear){c[0], du, c[sides - 1] - c[0], sides == 4 ? c[2] - c[3] - du : 0};
}
static inline float bilinear_at(Bilinear b, float u, float v) {
    return b.origin + u * b.du + v * (b.dv + u * b.duv);
}
static inline Vec3 bilinear3_at(const Bilinear3 *b, float u, float v) {
    return (Vec3){bilinear_at(b->x, u, v), bilinear_at(b->y, u, v), bilinear_at(b->z, u, v)};
}
/* The derivatives along u and v, at (0.5, 0.5). */
static inline Vec3 central_u_tangent(const Bilinear3 *b) {
    return (Vec3){b->x.du + b->x.duv / 2, b->y.du + b->y.duv / 2, b->z.du + b->z.duv / 2};
}
static inline Vec3 central_v_tangent(const Bilinear3 *b) {
    return (Vec3){b->x.dv + b->x.duv / 2, b->y.dv + b->y.duv / 2, b->z.dv + b->z.duv / 2};
}
/* The u * v term, by which a quad differs from a parallelogram. */
static inline Vec3 twist_of(const Bilinear3 *b) {
    return (Vec3){b->x.duv, b->y.duv, b->z.duv};
}
/* The (u, v) of a patch's corner. */
static inline Vec2 domain_corner(int corner, int sides) {
    return (Vec2){corner == 1 || (corner == 2 && sides == 4), corner >= 2};
}
