/* The fragment shader: Blinn-Phong in view space, in linear light. */

#define AMBIENT 0.07
#define FILL 0.13

#ifdef TEXTURED
vec2 mapped(vec4 row_u, vec4 row_v)
{
    return vec2(dot(row_u.xyz, vec3(uv, 1.0)), dot(row_v.xyz, vec3(uv, 1.0)));
}

/* Applies the normal map as Blender's Normal Map node does: the tangent is that of rising u, at
 * right angles to the normal. */
vec3 bumped(vec3 normal, vec3 along_x, vec3 along_y)
{
    vec2 uv_x = dFdx(uv), uv_y = dFdy(uv);
    float turn = sign(uv_x.x * uv_y.y - uv_y.x * uv_x.y);
    vec3 along_u = turn * (along_x * uv_y.y - along_y * uv_x.y);
    vec3 along_v = turn * (along_y * uv_x.x - along_x * uv_y.x);
    vec3 tangent = unit(along_u - normal * dot(normal, along_u));
    vec3 bitangent = cross(normal, tangent);
    bitangent *= sign(dot(bitangent, along_v));
    vec3 stored = 2.0 * texture(normal_map, mapped(given.normal_u, given.normal_v)).xyz - 1.0;
    vec3 turned = unit(tangent * stored.x + bitangent * stored.y + normal * stored.z);
    return unit(mix(normal, turned, given.material.z));
}
#endif

void main()
{
#ifdef PERSPECTIVE
    vec3 ray = vec3(gl_FragCoord.xy * given.rays.xy + given.rays.zw, -1.0);
    vec3 view_position = ray / gl_FragCoord.w, to_eye = unit(-ray);
#else
    vec3 to_eye = vec3(0.0, 0.0, 1.0);
#endif
    vec3 along_x = dFdx(view_position), along_y = dFdy(view_position);
    /* Back ends disagree on which way y runs, so the eye tells the sides apart. */
    vec3 face_normal = unit(cross(unit(along_x), unit(along_y)));
    face_normal *= dot(face_normal, to_eye) < 0.0 ? -1.0 : 1.0;
    vec3 normal = dot(view_normal, view_normal) > 0.0 ? unit(view_normal) : face_normal;
    /* A face seen edge-on has no certain side. */
    float side = dot(normal, face_normal) < 0.0 && dot(normal, to_eye) < -0.15 ? -1.0 : 1.0;
    vec3 colour = given.colour.rgb;
#if defined(DENSITY) || defined(COLOURED)
    colour = tint;
#elif defined(TEXTURED)
    colour *= texture(colour_map, mapped(given.colour_u, given.colour_v)).rgb;
    normal = bumped(normal, along_x, along_y);
#endif
    normal *= side;

    vec3 to_light = unit(given.light.xyz - given.light.w * view_position);
    float lit = max(dot(normal, to_light), 0.0), facing = max(dot(normal, to_eye), 0.0);
    float glint = pow(max(dot(normal, unit(to_light + to_eye)), 1e-6), given.material.y);
    vec3 shaded = colour * (AMBIENT + FILL * facing) +
                  (1.0 - AMBIENT - FILL) * given.light_colour.rgb * lit *
                      (colour + given.material.x * glint);
#ifdef DENSITY
    shaded = colour * (0.25 + 0.75 * facing * facing);
#endif
#ifdef WIRE
    vec3 all_weights = vec3(weights, 1.0 - weights.x - weights.y);
    vec3 slopes = sqrt(dFdx(all_weights) * dFdx(all_weights) + dFdy(all_weights) * dFdy(all_weights));
    vec3 pixels = all_weights / max(slopes, 1e-20);
    float ink = 1.0 - smoothstep(0.0, 0.9, min(min(pixels.x, pixels.y), pixels.z));
    shaded *= 1.0 - 0.92 * ink;
#endif
    fragment_colour = vec4(shaded, 1.0);
}
