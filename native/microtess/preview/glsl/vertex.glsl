/* The vertex shader. Each instance is a run of triangles, whose corners it looks up. */

int point_at(int corner)
{
    return as_index(texelFetch(corners, in_blocks(corner), 0).x);
}

vec3 position_at(int corner)
{
    return texelFetch(points, in_blocks(point_at(corner)), 0).xyz;
}

/* How coarse the mesh is here, from 0 to 1 along the density ramp. It goes by the side of a square
 * with twice a triangle's area. */
float coarseness(int first_corner)
{
    float area = 1e-30;
    for (int i = 0; i < 4; i++) {
        /* Try several triangles, since some of a strip's have no area. */
        int first = clamp(first_corner + (i - 2) * STRIDE, given.run.x, given.run.y - 3);
        vec3 a = position_at(first);
        vec3 ab = (given.to_view * vec4(position_at(first + 1) - a, 0.0)).xyz;
        vec3 ac = (given.to_view * vec4(position_at(first + 2) - a, 0.0)).xyz;
        area = max(area, length(cross(ab, ac)));
    }
    return clamp((0.5 * log(area) - given.sizes.x) / (given.sizes.y - given.sizes.x), 0.0, 1.0);
}

void main()
{
    int corner = given.run.x + gl_InstanceID * RUN_CORNERS + number;
    /* The last run ends in triangles without area. */
    int used = min(corner, given.run.y - 1), index = point_at(used);
    ivec2 painted = in_blocks(given.run.z == 0 ? index : used);
    vec4 point = texelFetch(points, in_blocks(index), 0);
    gl_Position = given.to_clip * vec4(point.xyz, 1.0);
#ifndef PERSPECTIVE
    view_position = (given.to_view * vec4(point.xyz, 1.0)).xyz;
#endif
    view_normal = (given.normal_to_view * vec4(as_normal(point.w), 0.0)).xyz;
#if defined(DENSITY)
    float along = 3.0 * coarseness(corner - number % STRIDE);
    vec3 colour = mix(RAMP_0, RAMP_1, clamp(along, 0.0, 1.0));
    colour = mix(colour, RAMP_2, clamp(along - 1.0, 0.0, 1.0));
    tint = pow(mix(colour, RAMP_3, clamp(along - 2.0, 0.0, 1.0)), vec3(2.2));
#elif defined(COLOURED)
    tint = texelFetch(colours, painted, 0).xyz;
#elif defined(TEXTURED)
    uv = texelFetch(uvs, painted, 0).xy;
#endif
#ifdef WIRE
    weights = vec2(number % 3 == 1, number % 3 == 2);
#endif
}
