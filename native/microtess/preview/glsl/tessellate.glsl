/* One work group turns one LeafRecord of preview_leaves.c into points and a strip. */

struct Leaf {
    Shape shape;
    vec4 u, v; /* of the corners */
    ivec4 first_stops, steps;
};

/* A triangle's third corner is at (0, 1). */
float between_corners(vec4 c, int sides, vec2 at)
{
    float du = c.y - c.x;
    vec2 rest = sides == 4 ? vec2(c.w - c.x, c.z - c.w - du) : vec2(c.z - c.x, 0.0);
    return bilinear(vec4(c.x, du, rest), at);
}

/* As a stop: u, v, spacing and pin. Leaves that share a point get the same bits for it. */
vec4 boundary_point(Leaf leaf, int index)
{
    ivec2 on_side = split(leaf.shape.edges, index);
    int side = on_side.x;
    int first = leaf.first_stops[side];
    vec4 stop = FETCH(stops, first + leaf.steps[side] * on_side.y);
    if (first < given.counts.y) {
        int next = side + 1 < leaf.shape.sides ? side + 1 : 0;
        vec2 from = vec2(leaf.u[side], leaf.v[side]), to = vec2(leaf.u[next], leaf.v[next]);
        stop.xy = from + sign(to - from) * abs(stop.x - FETCH(stops, first).x);
    }
    return stop;
}

void write_point(vec4 stop, int number)
{
    Vertex made = surface_vertex(stop.xy, stop.z);
    int pin = 3 * as_index(stop.w);
    if (pin >= 0) {
        made.position = vec3(FETCH(pins, pin).x, FETCH(pins, pin + 1).x, FETCH(pins, pin + 2).x);
    }
    imageStore(points, in_blocks(number), vec4(made.position, stored_normal(made.normal)));
    imageStore(uvs, in_blocks(number), vec4(blend2(SHADING_UV, stop.xy), 0.0, 0.0));
}

void main()
{
    int lane = int(gl_LocalInvocationID.x);
    int number = int(gl_WorkGroupID.y) * TABLE_WIDTH + int(gl_WorkGroupID.x);
    if (number >= given.counts.x) {
        return;
    }
    int record = number * LEAF_TEXELS;
    vec4 places = FETCH(leaves, record + 6);
    for (int row = 0; row < PATCH_TEXELS; row++) {
        form[row] = FETCH(patches, as_index(places.x) * PATCH_TEXELS + row);
    }

    vec4 ab = FETCH(leaves, record), cd = FETCH(leaves, record + 1);
    ivec4 segments = ivec4(FETCH(leaves, record + 3));
    ivec3 row_u = ivec3(FETCH(leaves, record + 4).xyz), row_v = ivec3(FETCH(leaves, record + 5).xyz);
    int sides = int(places.w), first_point = as_index(places.y);
    Leaf leaf;
    leaf.u = vec4(ab.xz, cd.xz);
    leaf.v = vec4(ab.yw, cd.yw);
    leaf.first_stops = floatBitsToInt(FETCH(leaves, record + 2)) - INDEX_BIAS;
    leaf.steps = ivec4(sign(vec4(segments)));
    leaf.shape.sides = sides;
    leaf.shape.edges = abs(segments);
    leaf.shape.boundary = total(leaf.shape.edges);
    leaf.shape.inside = ivec2(row_u.x, row_v.x);
    leaf.shape.even_bands = given.counts.z;
    leaf.shape.first_rungs = ivec4(0);
    vec4 spacings = vec4(0.0);
    for (int k = 0; k < sides; k++) {
        spacings[k] = FETCH(stops, leaf.first_stops[k]).z;
        leaf.shape.first_rungs[k] = int(FETCH(bands, band_start(leaf.shape, 1, k)).x);
    }

    int boundary = leaf.shape.boundary, interior = interior_count(leaf.shape);
    for (int i = lane; i < boundary + interior; i += GROUP_SIZE) {
        vec4 stop;
        if (i < boundary) {
            stop = boundary_point(leaf, i);
        }
        else {
            vec2 at = interior_point(sides, row_u, row_v, i - boundary);
            stop = vec4(between_corners(leaf.u, sides, at), between_corners(leaf.v, sides, at),
                        between_corners(spacings, sides, at), stored_index(-1));
        }
        write_point(stop, first_point + i);
    }
    for (int i = lane, rungs = rung_count(leaf.shape); i < rungs; i += GROUP_SIZE) {
        ivec2 rung = first_point + pattern_rung(leaf.shape, i);
        int corner = 2 * (as_index(places.z) + i);
        imageStore(corners, in_blocks(corner), vec4(stored_index(rung.x)));
        imageStore(corners, in_blocks(corner + 1), vec4(stored_index(rung.y)));
    }
}
