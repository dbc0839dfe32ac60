/* Turns the SubpatchRecords of the core's preview/subpatches.c into points and strips. Each
 * invocation makes one point and one rung, so large and small subpatches fill the GPU alike. */

struct Subpatch {
    Shape shape;
    vec4 u, v; /* of the corners */
    ivec4 first_samples, steps;
};

/* Interpolates values at the corners. A triangle's third is at (0, 1). */
float between_corners(vec4 c, int sides, vec2 at)
{
    float du = c.y - c.x;
    vec2 rest = sides == 4 ? vec2(c.w - c.x, c.z - c.w - du) : vec2(c.z - c.x, 0.0);
    return bilinear(vec4(c.x, du, rest), at);
}

/* A boundary point's u, v, spacing and pin. Subpatches that share a point get the same bits for
 * it. */
vec4 boundary_point(Subpatch subpatch, int index)
{
    ivec2 on_side = split(subpatch.shape.edges, index);
    int side = on_side.x;
    int first = subpatch.first_samples[side];
    vec4 point = FETCH(edge_samples, first + subpatch.steps[side] * on_side.y);
    if (first < given.counts.y) {
        int next = side + 1 < subpatch.shape.sides ? side + 1 : 0;
        vec2 from = vec2(subpatch.u[side], subpatch.v[side]), to = vec2(subpatch.u[next], subpatch.v[next]);
        point.xy = from + sign(to - from) * abs(point.x - FETCH(edge_samples, first).x);
    }
    return point;
}

void write_point(vec4 point, int number)
{
    Vertex made = surface_vertex(point.xy, point.z);
    int pin = 3 * as_index(point.w);
    if (pin >= 0) {
        made.position = vec3(FETCH(pins, pin).x, FETCH(pins, pin + 1).x, FETCH(pins, pin + 2).x);
    }
    imageStore(points, in_blocks(number), vec4(made.position, stored_normal(made.normal)));
    imageStore(uvs, in_blocks(number), vec4(blend2(SHADING_UV, point.xy), 0.0, 0.0));
}

/* The first texel of the subpatch that a point belongs to. */
int find_record(int number)
{
    int first = 0;
    for (int count = given.counts.x; count > 1; count -= count / 2) {
        int middle = first + count / 2;
        first = as_index(FETCH(subpatches, middle * SUBPATCH_TEXELS + 6).y) <= number ? middle : first;
    }
    return first * SUBPATCH_TEXELS;
}

void main()
{
    int number = INVOCATION;
    if (number >= given.counts.w) {
        return;
    }
    int record = find_record(number);
    vec4 indices = FETCH(subpatches, record + 6);
    for (int row = 0; row < PATCH_TEXELS; row++) {
        coefficients[row] = FETCH(patches, as_index(indices.x) * PATCH_TEXELS + row);
    }

    vec4 ab = FETCH(subpatches, record), cd = FETCH(subpatches, record + 1);
    ivec4 segments = ivec4(FETCH(subpatches, record + 3));
    ivec3 row_u = ivec3(FETCH(subpatches, record + 4).xyz), row_v = ivec3(FETCH(subpatches, record + 5).xyz);
    int sides = int(indices.w), first_point = as_index(indices.y);
    Subpatch subpatch;
    subpatch.u = vec4(ab.xz, cd.xz);
    subpatch.v = vec4(ab.yw, cd.yw);
    subpatch.first_samples = floatBitsToInt(FETCH(subpatches, record + 2)) - INDEX_BIAS;
    subpatch.steps = ivec4(sign(vec4(segments)));
    subpatch.shape.sides = sides;
    subpatch.shape.edges = abs(segments);
    subpatch.shape.boundary = total(subpatch.shape.edges);
    subpatch.shape.inside = ivec2(row_u.x, row_v.x);
    subpatch.shape.even_bands = given.counts.z;
    subpatch.shape.first_rungs = ivec4(0);
    vec4 spacings = vec4(0.0);
    for (int k = 0; k < 4; k++) { /* A fixed count lets the compiler unroll it. */
        if (k < sides) {
            spacings[k] = FETCH(edge_samples, subpatch.first_samples[k]).z;
            subpatch.shape.first_rungs[k] = int(FETCH(bands, band_start(subpatch.shape, 1, k)).x);
        }
    }

    int i = number - first_point, boundary = subpatch.shape.boundary;
    if (i < rung_count(subpatch.shape)) {
        ivec2 rung = first_point + pattern_rung(subpatch.shape, i);
        int corner = 2 * (as_index(indices.z) + i);
        imageStore(corners, in_blocks(corner), vec4(stored_index(rung.x)));
        imageStore(corners, in_blocks(corner + 1), vec4(stored_index(rung.y)));
    }
    if (i >= boundary + interior_count(subpatch.shape)) {
        return;
    }
    vec4 point;
    if (i < boundary) {
        point = boundary_point(subpatch, i);
    }
    else {
        vec2 at = interior_point(sides, row_u, row_v, i - boundary);
        point = vec4(between_corners(subpatch.u, sides, at), between_corners(subpatch.v, sides, at),
                     between_corners(spacings, sides, at), stored_index(-1));
    }
    write_point(point, number);
}
