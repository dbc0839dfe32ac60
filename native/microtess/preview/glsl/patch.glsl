/* The smoothed patch, as in the core's evaluate.h. `form` is a PatchRecord of texels.h. */

#define FLAT 0
#define DIRECTION 3
#define NORMAL 6
#define MITRE 9
#define BENDS 10
#define MASK 15
#define UV_PER_LENGTH 16
#define ST 17
#define ST_BOUNDS 19
#define TANGENT 20
#define BOX 17
#define BOX_NORMAL 20
#define SHADING_UV 23
#define FACTS 25

/* Not in shared memory, which Blender 5 does not let a script declare. */
vec4 form[PATCH_TEXELS];

float bilinear(vec4 b, vec2 at)
{
    return b.x + at.x * b.y + at.y * (b.z + at.x * b.w);
}

vec2 blend2(int row, vec2 at)
{
    return vec2(bilinear(form[row], at), bilinear(form[row + 1], at));
}

vec3 blend3(int row, vec2 at)
{
    return vec3(blend2(row, at), bilinear(form[row + 2], at));
}

/* The bulge, and how much shorter than 1 the square of the blended normal is. */
vec4 bend_at(vec2 at)
{
    float w2 = form[FACTS].x * at.x * at.y, w1 = at.x - w2, w3 = at.y - w2, w0 = (1.0 - at.x) - w3;
    return w0 * w1 * form[BENDS] + w1 * w2 * form[BENDS + 1] + w2 * w3 * form[BENDS + 2] +
           w3 * w0 * form[BENDS + 3] + w1 * w3 * form[BENDS + 4];
}

vec3 direction_at(vec2 at, vec4 bend)
{
    vec3 direction = blend3(DIRECTION, at), scaled = direction * FETCH(layers, 0).xyz;
    float mitre = bilinear(form[MITRE], at);
    float least = max(dot(scaled, scaled) / max(mitre * mitre, 1e-37), 0.01);
    return direction * inversesqrt(max(1.0 - bend.w, least));
}
