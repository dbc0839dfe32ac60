/* The displaced patch, as in the core's surface/rule.h and surface/projection.h. */

#define HEIGHT 0
#define TANGENT_VECTOR 1
#define BY_UV 0
#define BY_TILES 1
#define BY_BOX 2
#define BY_SPHERE 4
#define HALF_TURN 3.14159265

/* Where a map is read, and how much that counts. */
struct Tap {
    int map;
    vec2 st;
    float weight;
};

Tap tile_tap(Tap tap, int tile_count, int channels)
{
    vec2 low = floor(coefficients[ST_BOUNDS].xy + 1e-4);
    vec2 high = max(ceil(coefficients[ST_BOUNDS].zw - 1e-4) - 1.0, low);
    vec2 square = floor(clamp(clamp(tap.st, low, high), vec2(0.0), vec2(9.0, 99.0)));
    tap.st -= square;
    for (int i = 0; i < tile_count; i++, tap.map += channels * MAP_TEXELS) {
        if (FETCH(layers, tap.map + 1).y == 1001.0 + square.x + 10.0 * square.y) {
            return tap;
        }
    }
    tap.weight = 0.0;
    return tap;
}

Tap box_tap(Tap tap, int layer, int axis, vec2 at)
{
    vec3 p = blend3(BOX, at), facing = unit(blend3(BOX_NORMAL, at)) * vec3(1.0, -1.0, 1.0);
    vec3 weights = max(facing * facing * facing * facing - 0.02, 0.0);
    float across = axis == 0 ? p.y : p.x, up = axis == 2 ? p.y : p.z;
    vec3 st = vec3(0.5 + (facing[axis] < 0.0 ? -across : across), 0.5 + up, 1.0);
    tap.st = vec2(dot(FETCH(layers, layer + 2).xyz, st), dot(FETCH(layers, layer + 3).xyz, st));
    tap.weight = weights[axis] / max(weights.x + weights.y + weights.z, 1e-20);
    return tap;
}

/* Projects from an axis or a point, and scales the filter's width to suit. */
Tap round_tap(Tap tap, int layer, bool is_sphere, vec2 at, inout float width)
{
    vec3 p = blend3(BOX, at);
    float radius = length(p.xy);
    vec3 st = vec3(radius > 0.0 ? atan(p.x, -p.y) * (0.5 / HALF_TURN) : 0.0,
                   is_sphere ? atan(p.z, max(radius, 1e-20)) / HALF_TURN : p.z, 1.0);
    width *= inversesqrt(max(2.0 * HALF_TURN * (is_sphere ? HALF_TURN * dot(p, p) : radius), 1e-12));
    tap.st = vec2(dot(FETCH(layers, layer + 2).xyz, st), dot(FETCH(layers, layer + 3).xyz, st));
    return tap;
}

int kind_of(int layer)
{
    return HAS_VECTORS ? int(FETCH(layers, layer + 1).x) : HEIGHT;
}

/* A layer's one or three displacements. All taps go through one call, which keeps the compiled
 * shader small. */
vec3 displacement(int layer, vec2 at, float spacing)
{
    vec4 options = FETCH(layers, layer); /* strength, midlevel, filter, bicubic */
    ivec4 parts = ivec4(FETCH(layers, layer + 1)); /* kind, mapping, first map, tiles */
    int channels = kind_of(layer) == HEIGHT ? 1 : 3, mapping = HAS_MAPPINGS ? parts.y : BY_UV;
    float width = spacing * bilinear(coefficients[UV_PER_LENGTH], at) * options.z;
    vec3 values = vec3(0.0);
    for (int axis = 0; axis < (mapping == BY_BOX ? 3 : 1); axis++) {
        Tap tap;
        tap.map = parts.z;
        tap.st = blend2(ST, at);
        tap.weight = 1.0;
        if (mapping == BY_TILES) {
            tap = tile_tap(tap, parts.w, channels);
        }
        else if (mapping == BY_BOX) {
            tap = box_tap(tap, layer, axis, at);
        }
        else if (mapping > BY_BOX) {
            tap = round_tap(tap, layer, mapping == BY_SPHERE, at, width);
        }
        for (int channel = 0; channel < channels && tap.weight > 0.0; channel++) {
            float value = sample_map(tap.map + channel * MAP_TEXELS, tap.st, width, options.w > 0.0);
            values[channel] += tap.weight * (value - options.y);
        }
    }
    return values * options.x * bilinear(coefficients[MASK], at);
}

/* The share of an offset that is left beside spared faces and above the floor. */
float relief_share(vec3 point, vec3 base, vec3 offset)
{
    float nearest = 1.0;
    for (int i = 0; HAS_STRIPS && i < int(coefficients[STRIPS].w); i++) {
        nearest = min(nearest, strip_distance(listed_strip(coefficients[STRIPS].z, i), point).x);
    }
    float share = max(1.0 - (1.0 - nearest) / (1.0 - FETCH(layers, 0).w), 0.0);
    vec4 up = FETCH(layers, 2); /* and the floor */
    float descent = -dot(offset, up.xyz), room = max(dot(base, up.xyz) - up.w, FETCH(layers, 1).w);
    return share * descent > room ? room / descent : share;
}

struct SurfacePoint {
    vec3 base;
    vec3 offset;
};

SurfacePoint evaluate(vec2 at, float spacing)
{
    vec4 bend = bend_at(at);
    SurfacePoint point;
    point.base = blend3(FLAT, at) + bend.xyz;
    point.offset = vec3(0.0);
    int layer = int(coefficients[METADATA].y);
    if (layer < 0) {
        return point;
    }
    vec3 scaled, direction = direction_at(at, bend, scaled);
    vec3 values = displacement(layer, at, spacing), inverse_scale = FETCH(layers, 1).xyz;
    int kind = kind_of(layer);
    if (kind == HEIGHT) {
        point.offset = direction * values.x;
    }
    else if (kind == TANGENT_VECTOR) {
        vec3 normal = unit(blend3(NORMAL, at));
        vec3 bitangent = unit(cross(normal, blend3(TANGENT, at)));
        vec3 tangent_offset = cross(bitangent, normal) * values.x + bitangent * values.z * coefficients[METADATA].z;
        point.offset = direction * values.y + tangent_offset * inverse_scale;
    }
    else {
        point.offset = values * inverse_scale;
    }
    point.offset *= relief_share(scaled, point.base, point.offset);
    return point;
}

struct Vertex {
    vec3 position;
    vec3 normal;
};

/* The shading normal is the cage's, perturbed as kernels/perturb.h does, by points one vertex
 * spacing away. */
Vertex surface_vertex(vec2 at, float spacing)
{
    vec3 here = blend3(FLAT, at);
    vec2 lengths = vec2(distance(blend3(FLAT, at + vec2(1.0, 0.0)), here),
                        distance(blend3(FLAT, at + vec2(0.0, 1.0)), here));
    vec2 offsets = clamp(spacing / max(lengths, 1e-20), 1e-6, 0.5);
    bool smooth_shaded = coefficients[METADATA].w == 0.0, perturbed = smooth_shaded && coefficients[METADATA].y >= 0.0;
    vec3 base_u = vec3(0.0), base_v = base_u, offset_u = base_u, offset_v = base_u;
    Vertex result;
    for (int probe = 0; probe < (perturbed ? 5 : 1); probe++) {
        vec2 side = vec2(int(probe == 1) - int(probe == 2), int(probe == 3) - int(probe == 4));
        SurfacePoint point = evaluate(at + side * offsets, spacing);
        if (probe == 0) {
            result.position = point.base + point.offset;
        }
        base_u += side.x * point.base;
        base_v += side.y * point.base;
        offset_u += side.x * point.offset;
        offset_v += side.y * point.offset;
    }
    vec3 normal = unit(blend3(NORMAL, at)), along = base_u + offset_u, up = base_v + offset_v;
    if (perturbed && kind_of(int(coefficients[METADATA].y)) == HEIGHT) {
        float upright = dot(normal, cross(along, up));
        vec3 rise = along * dot(normal, offset_v) - up * dot(normal, offset_u);
        normal = normal * max(abs(upright), 1e-18) + cross(rise, normal) * sign(upright);
    }
    else {
        normal += unit(cross(along, up)) - unit(cross(base_u, base_v));
    }
    result.normal = smooth_shaded ? unit(normal) : vec3(0.0);
    return result;
}
