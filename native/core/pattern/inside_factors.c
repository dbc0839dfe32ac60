/* Inside factors from edge factors, as HLSL's Process*TessFactors derive them. */
#include "base/vec.h"
#include "pattern/row.h"

static float reduce(const float *group, int count, mt_reduction reduction) {
    float result = group[0];
    for (int i = 1; i < count; i++)
        result = reduction == MT_AVERAGE   ? result + group[i]
                 : reduction == MT_MINIMUM ? minf(result, group[i])
                                           : maxf(result, group[i]);
    return reduction == MT_AVERAGE ? result / (float)count : result;
}

static float inside_factor(const float *group, int count, float scale, mt_partition partition,
                           mt_reduction reduction) {
    float inside = clamp_factor(reduce(group, count, reduction) * clampf(scale, 0, 1), partition);
    /* An odd inside near 1 would put the first ring on the boundary. */
    if (partition == MT_FRACTIONAL_ODD && inside < 3)
        return minf(3, reduce(group, count, reduction == MT_MAXIMUM ? MT_MAXIMUM : MT_AVERAGE));
    return inside;
}

/* Derives both inside factors. The edge factors `e` are in Direct3D's order. */
static void inside_factors(int sides, int axes, const float *e, const float *scales,
                           mt_partition partition, mt_reduction reduction, float inside[2]) {
    if (sides == 3) {
        inside[0] = inside[1] = inside_factor(e, 3, scales[0], partition, reduction);
        return;
    }
    float grouped[4] = {e[1], e[3], e[0], e[2]};
    if (axes == 1) {
        inside[0] = inside[1] = inside_factor(grouped, 4, scales[0], partition, reduction);
        return;
    }
    float u = inside_factor(grouped, 2, scales[0], partition, reduction);
    float v = inside_factor(grouped + 2, 2, scales[1], partition, reduction);
    bool odd = partition == MT_FRACTIONAL_ODD;
    inside[0] = odd ? maxf(u, minf(3, v)) : u;
    inside[1] = odd ? maxf(v, minf(3, u)) : v;
}

static float round_factor(float factor, mt_partition partition) {
    if (partition == MT_POW2) {
        float power = 1;
        while (power < factor)
            power *= 2;
        return power;
    }
    return partition == MT_INTEGER ? ceilf(factor) : factor;
}

void mt_process_factors(int32_t sides, int32_t axes, mt_partition partition, mt_reduction reduction,
                        const float *edges, const float *scales, float *rounded, float *unrounded) {
    float raised[4], inside[2];
    bool culled = false;
    sides = sides == 3 ? 3 : 4;
    for (int k = 0; k < sides; k++) {
        culled |= !(edges[k] > 0);
        raised[k] = maxf(edges[k], 1);
    }
    inside_factors(sides, axes, raised, scales, partition, reduction, inside);
    for (int k = 0; k < sides; k++)
        rounded[k] = culled ? 0 : round_factor(clamp_factor(raised[k], partition), partition);
    for (int k = 0; k < sides - 2; k++) {
        unrounded[k] = culled ? 0 : inside[k];
        rounded[sides + k] = culled ? 0 : round_factor(inside[k], partition);
    }
}

void derive_inside(int sides, const float *edges, mt_partition partition, mt_reduction reduction,
                   float inside[2]) {
    float raised[4];
    for (int k = 0; k < sides; k++)
        raised[(k + 1) % sides] = maxf(edges[k], 1);
    inside_factors(sides, 2, raised, (float[]){1, 1}, partition, reduction, inside);
}
