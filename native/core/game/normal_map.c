/* The displaced surface's normals at the texels of a map, and their tangent space. No ray is cast:
 * a texel's UV says where on its patch it lies. */
#include "kernels/kernels.h"

/* A point is evaluated at the middles of its texel's four sides. */
enum { RUN = 256, TAPS = 4, NEWTON_STEPS = 5 };
/* A tap lies at most this share of the patch from its point. */
static const float LONGEST_STEP = 0.25f;

typedef struct {
    const mt_surface *surface;
    const float *corner_uvs, *uvs;
    const int32_t *patches;
    float texel, *normals;
    EvaluateKernel *evaluate;
    Samples samples[MAX_WORKERS];
} Shading;

/* A patch's UVs, less those of its first corner. */
typedef struct {
    Vec2 origin;
    Bilinear s, t;
    bool is_twisted;
} Layout;

static Layout layout_of(const Shading *shading, int32_t patch) {
    const mt_cage *cage = shading->surface->cage;
    int sides = patch_sides(cage, patch);
    Vec2 origin = load2(shading->corner_uvs, (size_t)cage->half_edge_corners[4 * patch]);
    float s[4] = {0}, t[4] = {0};
    for (int k = 1; k < sides; k++) {
        Vec2 uv = load2(shading->corner_uvs, (size_t)cage->half_edge_corners[4 * patch + k]);
        s[k] = uv.u - origin.u;
        t[k] = uv.v - origin.v;
    }
    Layout layout = {origin, bilinear(s, sides), bilinear(t, sides), false};
    layout.is_twisted = layout.s.duv != 0 || layout.t.duv != 0;
    return layout;
}

/* Returns the (u, v) of a UV by Newton's method, and writes how it changes with each of the two. */
static Vec2 locate(const Layout *layout, Vec2 uv, Vec2 slopes[2]) {
    Bilinear s = layout->s, t = layout->t;
    Vec2 at = {0.5f, 0.5f};
    for (int step = 0; step < NEWTON_STEPS; step++) {
        float su = s.du + s.duv * at.v, sv = s.dv + s.duv * at.u;
        float tu = t.du + t.duv * at.v, tv = t.dv + t.duv * at.u;
        float area = su * tv - sv * tu;
        float unit = fabsf(area) > 1e-30f ? 1 / area : 0;
        slopes[0] = (Vec2){tv * unit, -tu * unit};
        slopes[1] = (Vec2){-sv * unit, su * unit};
        float miss_s = uv.u - layout->origin.u - bilinear_at(s, at.u, at.v);
        float miss_t = uv.v - layout->origin.v - bilinear_at(t, at.u, at.v);
        Vec2 move = {slopes[0].u * miss_s + slopes[1].u * miss_t,
                     slopes[0].v * miss_s + slopes[1].v * miss_t};
        at = (Vec2){clampf(at.u + move.u, 0, 1), clampf(at.v + move.v, 0, 1)};
        if (!layout->is_twisted || fabsf(move.u) + fabsf(move.v) < 1e-4f)
            break;
    }
    return at;
}

/* Writes the taps of one point, from sample `first` on. `span` is the patch's size in space. */
static void place_taps(const Shading *shading, const Layout *layout, float span, Vec2 uv,
                       const Samples *samples, size_t first) {
    Vec2 slopes[2];
    Vec2 at = locate(layout, uv, slopes);
    float area = fabsf(slopes[0].u * slopes[1].v - slopes[0].v * slopes[1].u);
    float spacing = minf(span * shading->texel * sqrtf(area), 1e30f);
    for (size_t tap = 0; tap < TAPS; tap++) {
        Vec2 slope = slopes[tap / 2];
        float steepest = maxf(fabsf(slope.u), fabsf(slope.v));
        float step = shading->texel / 2;
        step =
            (step * steepest > LONGEST_STEP ? LONGEST_STEP / steepest : step) * (tap % 2 ? 1 : -1);
        samples->u[first + tap] = clampf(at.u + step * slope.u, -1, 2);
        samples->v[first + tap] = clampf(at.v + step * slope.v, -1, 2);
        samples->spacing[first + tap] = spacing;
    }
}

/* The normal between four evaluated taps, by the rule that kernels/perturb.h applies to faces. */
static Vec3 normal_between(const Samples *samples, size_t first, bool has_vectors) {
    Vec3 normal = {0}, bases[2], moved[2];
    float rises[2];
    for (size_t k = 0; k < 2; k++) {
        size_t from = first + 2 * k, to = from + 1;
        Vec3 offsets[2] = {sample3(samples->offset, from), sample3(samples->offset, to)};
        Vec3 normals[2] = {sample3(samples->normal, from), sample3(samples->normal, to)};
        bases[k] = sub(sample3(samples->base, to), sample3(samples->base, from));
        moved[k] = add(bases[k], sub(offsets[1], offsets[0]));
        rises[k] = dot(offsets[1], normals[1]) - dot(offsets[0], normals[0]);
        /* Lengths of about 1 keep the products of tiny texels within a float. */
        float unit = 1 / maxf(length(bases[k]), 1e-18f);
        bases[k] = scale(bases[k], unit);
        moved[k] = scale(moved[k], unit);
        rises[k] *= unit;
        normal = add(normal, add(normals[0], normals[1]));
    }
    normal = normalize(normal);
    Vec3 area = cross(moved[0], moved[1]);
    if (has_vectors) {
        Vec3 flat = cross(bases[0], bases[1]);
        float side = dot(flat, normal) < 0 ? -1 : 1;
        return normalize(add_scaled(normal, sub(normalize(area), normalize(flat)), side));
    }
    float upright = dot(normal, area);
    Vec3 rise = sub(scale(moved[0], rises[1]), scale(moved[1], rises[0]));
    return normalize(add_scaled(scale(normal, maxf(fabsf(upright), 1e-12f)), cross(rise, normal),
                                upright < 0 ? -1 : 1));
}

static mt_status shade_points(void *context, size_t begin, size_t end, int worker) {
    Shading *shading = context;
    const mt_surface *surface = shading->surface;
    Samples *samples = &shading->samples[worker];
    TRY(samples_reserve(samples, TAPS * RUN));
    while (begin < end) {
        int32_t patch = shading->patches[begin];
        TRY(patch >= 0 && patch < surface->cage->patch_count ? MT_OK : MT_BAD_INDEX);
        PatchCoefficients coefficients;
        gather_coefficients(surface, 4 * patch, &coefficients);
        Layout layout = layout_of(shading, patch);
        float span = sqrtf(length(
            cross(central_u_tangent(&coefficients.flat), central_v_tangent(&coefficients.flat))));
        size_t count = 0;
        for (; begin + count < end && shading->patches[begin + count] == patch; count++)
            place_taps(shading, &layout, span, load2(shading->uvs, begin + count), samples,
                       TAPS * count);
        shading->evaluate(&coefficients, samples, 0, TAPS * count);
        for (size_t i = 0; i < count; i++, begin++)
            store3(shading->normals, begin,
                   normal_between(samples, TAPS * i, surface->has_vectors));
    }
    return MT_OK;
}

mt_status mt_surface_normals(const mt_surface *surface, const float *corner_uvs, float texel,
                             const int32_t *patches, const float *uvs, size_t count, mt_job *job,
                             float *normals) {
    TRY(surface->desc.lattice ? MT_BAD_ARGUMENT : MT_OK);
    Shading shading = {.surface = surface,
                       .corner_uvs = corner_uvs,
                       .uvs = uvs,
                       .patches = patches,
                       .texel = texel,
                       .normals = normals,
                       .evaluate = choose_kernels(job).evaluate};
    mt_status status = parallel_for(job, count, RUN, shade_points, &shading);
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        samples_free(&shading.samples[worker]);
    return status;
}

typedef struct {
    const mt_frames *frames;
    const int32_t *triangles;
    const float *uvs;
    float *normals;
} Turning;

/* A point's weights for the corners of a triangle, clamped to that. */
static void weigh_corners(const float *corners, Vec2 uv, float weights[3]) {
    Vec2 u = {corners[2] - corners[0], corners[3] - corners[1]};
    Vec2 v = {corners[4] - corners[0], corners[5] - corners[1]};
    Vec2 at = {uv.u - corners[0], uv.v - corners[1]};
    float area = u.u * v.v - u.v * v.u;
    float unit = fabsf(area) > 1e-30f ? 1 / area : 0;
    weights[1] = clampf((at.u * v.v - at.v * v.u) * unit, 0, 1);
    weights[2] = clampf((at.v * u.u - at.u * u.v) * unit, 0, 1 - weights[1]);
    weights[0] = 1 - weights[1] - weights[2];
}

static mt_status turn_points(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Turning *turning = context;
    const mt_frames *frames = turning->frames;
    for (size_t i = begin; i < end; i++) {
        int32_t triangle = turning->triangles[i];
        TRY(triangle >= 0 && triangle < frames->triangle_count ? MT_OK : MT_BAD_INDEX);
        size_t first = 3 * (size_t)triangle;
        float weights[3];
        weigh_corners(frames->uvs + 2 * first, load2(turning->uvs, i), weights);
        Vec3 n = {0}, t = {0};
        for (size_t k = 0; k < 3; k++) {
            n = add_scaled(n, load3(frames->normals, first + k), weights[k]);
            t = add_scaled(t, load3(frames->tangents + 4 * (first + k), 0), weights[k]);
        }
        /* A shader leaves the blended frame as it is, so this inverts it and does not project. */
        float sign = frames->tangents[4 * first + 3] < 0 ? -1 : 1;
        Vec3 b = cross(n, t);
        Vec3 wanted = load3(turning->normals, i);
        Vec3 turned = normalize(
            (Vec3){dot(wanted, cross(b, n)), sign * dot(wanted, b), dot(wanted, cross(t, b))});
        store3(turning->normals, i, dot(turned, turned) > 0.5f ? turned : (Vec3){0, 0, 1});
    }
    return MT_OK;
}

mt_status mt_to_tangent_space(const mt_frames *frames, const int32_t *triangles, const float *uvs,
                              size_t count, mt_job *job, float *normals) {
    return parallel_for(job, count, 16 * RUN, turn_points,
                        &(Turning){frames, triangles, uvs, normals});
}
