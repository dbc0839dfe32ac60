/* The smoothed patch, as in the core's surface/rule.h. These are the rows of a PatchRecord in its
 * preview/texels.h. */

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
#define METADATA 25
#define STRIPS 26

/* The current patch's record. It is not in shared memory, which Blender 5 does not let a script
 * declare. */
vec4 coefficients[PATCH_TEXELS];

float bilinear(vec4 b, vec2 at)
{
    return b.x + at.x * b.y + at.y * (b.z + at.x * b.w);
}

vec2 blend2(int row, vec2 at)
{
    return vec2(bilinear(coefficients[row], at), bilinear(coefficients[row + 1], at));
}

vec3 blend3(int row, vec2 at)
{
    return vec3(blend2(row, at), bilinear(coefficients[row + 2], at));
}

/* The sum of five bends, by their weights at a point of the current patch. */
vec4 weigh_bends(vec2 at, vec4 a, vec4 b, vec4 c, vec4 d, vec4 across)
{
    float w2 = coefficients[METADATA].x * at.x * at.y, w1 = at.x - w2, w3 = at.y - w2, w0 = (1.0 - at.x) - w3;
    return w0 * w1 * a + w1 * w2 * b + w2 * w3 * c + w3 * w0 * d + w1 * w3 * across;
}

/* The bulge, and how much shorter than 1 the square of the blended normal is. */
vec4 bend_at(vec2 at)
{
    return weigh_bends(at, coefficients[BENDS], coefficients[BENDS + 1], coefficients[BENDS + 2],
                       coefficients[BENDS + 3], coefficients[BENDS + 4]);
}

/* The corners' blended directions, divided by the length of their blended normals. */
vec3 offset_direction(vec3 blended, float mitre, vec4 bend)
{
    vec3 scaled = blended * FETCH(layers, 0).xyz;
    float least = max(dot(scaled, scaled) / max(mitre * mitre, 1e-37), 0.01);
    return blended * inversesqrt(max(1.0 - bend.w, least));
}
