#include "enclosure/field.h"
#include "enclosure/cell.h"
#include "surface/projection.h"

/* The point in a view's map under each point of the patch, as the kernels have it. */
INLINE MapPoint project(const HeightField *field, int view, Floats u, Floats v) {
    const PatchCoefficients *coefficients = field->coefficients;
    if (coefficients->layer->uvs)
        return project_by_uvs(coefficients, u, v);
    return project_by_box(coefficients->layer,
                          box_view(blend3(&coefficients->box, u, v),
                                   blend3(&coefficients->box_normal, u, v), field->axes[view]));
}

/* Whether a coordinate of a map, at the corners of a quad's domain, is linear but for rounding and
 * stays where texels are told apart. */
static bool is_linear(Floats at, int32_t size) {
    float largest = maxf(most(magnitude(at)), fabsf(at[3]));
    return fabsf((at[2] - at[3]) - (at[1] - at[0])) <= 1e-6f * largest &&
           largest * (float)size < FARTHEST_TEXEL;
}

static bool has_linear_views(const HeightField *field) {
    Level size = field->coefficients->layer->maps[0]->levels[0];
    bool are_linear = true;
    for (int view = 0; view < field->view_count; view++) {
        MapPoint point = project(field, view, (Floats){0, 1, 1, 0}, (Floats){0, 0, 1, 1});
        are_linear &= is_linear(point.s, size.width) && is_linear(point.t, size.height);
    }
    return are_linear;
}

/* Shares a gain among the views. It finds none if their weights vary. */
static void find_views(HeightField *field, float gain) {
    const PatchCoefficients *coefficients = field->coefficients;
    if (coefficients->layer->uvs) {
        field->gains[field->view_count++] = gain;
        return;
    }
    Vec3 normal = normalize(bilinear3_at(&coefficients->box_normal, 0, 0));
    Floats weights = box_weight((BoxView){.facing = {normal.x, normal.y, normal.z}});
    for (int axis = 0; has_one_box_normal(coefficients) && axis < 3; axis++) {
        field->axes[field->view_count] = axis;
        field->gains[field->view_count] =
            gain * weights[axis] / (weights[0] + weights[1] + weights[2]);
        field->view_count += weights[axis] > 0;
    }
}

/* How far rounding and the patch's own bends may move it, for relief of this height. Rounding
 * counts in full along the direction, and little across it. */
static float unevenness_of(const PatchCoefficients *coefficients, const float *to_world,
                           Vec3 direction, float height) {
    Vec3 farthest = {0};
    for (int k = 0; k < 4; k++) {
        Vec2 at = domain_corner(k, coefficients->quad ? 4 : 3);
        Vec3 corner = transform_direction(to_world, bilinear3_at(&coefficients->flat, at.u, at.v));
        farthest = max3(farthest, max3(corner, scale(corner, -1)));
    }
    Vec3 unit = normalize(max3(direction, scale(direction, -1)));
    float bent = bend_bounds(coefficients->bends).bulge + length(twist_of(&coefficients->flat)) / 4;
    return FLT_EPSILON * (dot(farthest, unit) + length(farthest) / 10 + height) +
           bent * largest_scale(to_world);
}

HeightField as_height_field(const PatchCoefficients *coefficients, const float *to_world,
                            float slack) {
    const mt_layer *layer = coefficients->layer;
    HeightField field = {.coefficients = coefficients};
    float noise = direction_noise(coefficients->surface, slack / (5 * largest_scale(to_world)));
    if (!layer || layer->kind != MT_HEIGHT || layer->bicubic || may_have_steps(coefficients) ||
        coefficients->carried || variation(coefficients->mask) ||
        !has_one_direction(coefficients, noise))
        return field;
    Vec3 direction = transform_direction(to_world, bilinear3_at(&coefficients->direction, 0, 0));
    float gain = fabsf(layer->strength * coefficients->mask.origin) * length(direction);
    float height = gain * largest_in(layer_range(layer));
    if (gain > 0 && unevenness_of(coefficients, to_world, direction, height) <= slack)
        find_views(&field, gain);
    field.view_count *= has_linear_views(&field);
    return field;
}

bool is_field_over(const HeightField *field, const DomainTriangle *triangle) {
    const PatchCoefficients *coefficients = field->coefficients;
    return (!coefficients->bands.count && !coefficients->limited) ||
           is_unhindered(coefficients, load(triangle->u), load(triangle->v));
}

void scan_field(const HeightField *field, ScanKernel *scan, const DomainTriangle *triangles,
                int count, float negligible, float decisive, FieldScans *scans) {
    const mt_map *map = field->coefficients->layer->maps[0];
    Range sums[MOST_SCANS] = {0};
    for (int view = 0; view < field->view_count; view++) {
        float gain = field->gains[view];
        MapTriangle in_map[MOST_SCANS];
        for (int i = 0; i < count; i++) {
            MapPoint point = project(field, view, load(triangles[i].u), load(triangles[i].v));
            store(in_map[i].x, point.s * (float)map->levels[0].width - 0.5f);
            store(in_map[i].y, point.t * (float)map->levels[0].height - 0.5f);
            in_map[i].negligible = negligible / (gain * (float)field->view_count);
            /* One view may make up for another, so only a lone one decides. */
            in_map[i].decisive = field->view_count == 1 ? decisive / gain : INFINITY;
        }
        scan(map, in_map, count, scans->views[view]);
        for (int i = 0; i < count; i++) {
            const Deviations *found = &scans->views[view][i];
            sums[i].low += gain * found->bounds.low;
            sums[i].high += found->is_bounded ? gain * found->bounds.high : INFINITY;
        }
    }
    for (int i = 0; i < count; i++)
        scans->bounds[i] = largest_in(sums[i]);
}
