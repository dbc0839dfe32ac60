/* Projections, patch by patch: the coefficients that projection.h reads, and the parts of a map
 * that a patch covers. */
#define LANES 1
#include "surface/projection.h"

/* Faces this close to their vertex's direction belong to a curved surface: about 25 degrees. */
static const float FACETED_CURVE = 0.9f;

/* Gathers the triplanar coordinates and normals, which stick to the reference pose. At scale 1 the
 * map spans the cage's longest side once. */
static void add_box_mapping(const mt_surface *surface, const Ring *ring,
                            PatchCoefficients *coefficients) {
    const mt_cage *cage = surface->cage;
    const mt_surface *reference = surface->desc.reference ? surface->desc.reference : surface;
    const float *m = coefficients->layer->transform;
    float unit = 1 / maxf(maxf(cage->extent.x, cage->extent.y), maxf(cage->extent.z, 1e-20f));
    Vec3 positions[4] = {0};
    Vec3 normals[4] = {0};
    for (int k = 0; k < ring->sides; k++) {
        positions[k] =
            scale(sub(load3(cage->desc.positions, (size_t)ring->vertices[k]), cage->centre), unit);
        Vec3 own = corner_normal(reference, ring->corners[k]);
        Vec3 shared = normalize(reference->directions[ring->vertices[k]]);
        normals[k] = dot(own, shared) > FACETED_CURVE ? shared : own;
    }
    coefficients->box = bilinear3(positions, ring->sides);
    coefficients->box_normal = bilinear3(normals, ring->sides);
    coefficients->uv_per_length =
        (Bilinear){.origin = unit * sqrtf(fabsf(m[0] * m[4] - m[1] * m[3]))};
}

static void add_uv_mapping(const mt_surface *surface, const Ring *ring,
                           PatchCoefficients *coefficients) {
    float s[4] = {0};
    float t[4] = {0};
    float scales[4] = {0};
    coefficients->low = (Vec2){INFINITY, INFINITY};

    coefficients->high = (Vec2){-INFINITY, -INFINITY};
    for (int k = 0; k < ring->sides; k++) {
        Vec2 uv = transformed_uv(coefficients->layer, ring->corners[k]);
        s[k] = uv.u;
        t[k] = uv.v;
        scales[k] = uv_scale(surface, ring->patch, ring->vertices[k]);
        coefficients->low =
            (Vec2){minf(coefficients->low.u, uv.u), minf(coefficients->low.v, uv.v)};
        coefficients->high =
            (Vec2){maxf(coefficients->high.u, uv.u), maxf(coefficients->high.v, uv.v)};
    }
    coefficients->s = bilinear(s, ring->sides);
    coefficients->t = bilinear(t, ring->sides);
    coefficients->uv_per_length = bilinear(scales, ring->sides);
}

void gather_projection(const mt_surface *surface, const Ring *ring,
                       PatchCoefficients *coefficients) {
    if (coefficients->layer->uvs)
        add_uv_mapping(surface, ring, coefficients);
    else
        add_box_mapping(surface, ring, coefficients);
}

static Vec2 chart_corner(const PatchCoefficients *coefficients, int k) {
    int sides = coefficients->quad ? 4 : 3;
    return domain_corner(mini(k, sides - 1), sides);
}

/* Writes the chart of one side of the box, and says whether that side shows at any corner. */
static bool chart_box_side(const PatchCoefficients *coefficients, int axis, float sign,
                           Chart *chart) {
    const float *m = coefficients->layer->transform;
    bool shows = false;
    for (int k = 0; k < 4; k++) {
        Vec2 at = chart_corner(coefficients, k);
        BoxView view = box_view(splat3(bilinear3_at(&coefficients->box, at.u, at.v)),
                                splat3(bilinear3_at(&coefficients->box_normal, at.u, at.v)), axis);
        double across = sign * view.across[0];
        double up = view.up[0];
        shows |= sign * view.facing[0] > 0 && box_weight(view)[0] > 0;
        chart->x[k] = BOX_TO_MAP(m, across, up);
        chart->y[k] = BOX_TO_MAP(m + 3, across, up);
    }
    return shows;
}

int patch_charts(const PatchCoefficients *coefficients, Chart charts[MOST_CHARTS]) {
    if (!coefficients->layer->uvs) {
        int count = 0;
        for (int side = 0; side < MOST_CHARTS; side++)
            count += chart_box_side(coefficients, side / 2, side % 2 ? -1 : 1, &charts[count]);
        return count;
    }
    for (int k = 0; k < 4; k++) {
        Vec2 at = chart_corner(coefficients, k);
        MapPoint point = project_by_uvs(coefficients, splat(at.u), splat(at.v));
        charts->x[k] = point.s[0];
        charts->y[k] = point.t[0];
    }
    return 1;
}
