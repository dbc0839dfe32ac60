/* Reads maps as the core's texture/sampling.h does. Filtering by hand gives the same levels, wraps
 * and precision. */

#define REPEAT 0
#define MIRROR 2
#define CLIP 3
#define MAP_TEXELS 18

float wrapped(float x, int mode, float size)
{
    if (mode == REPEAT) {
        return fract(x);
    }
    if (mode == MIRROR) {
        x -= 2.0 * floor(x * 0.5);
        return x > 1.0 ? 2.0 - x : x;
    }
    return clamp(x, 0.5 / size, 1.0 - 0.5 / size);
}

float catmull_rom(vec4 p, float t)
{
    float a = p.x - p.y, c = p.z - p.y, d = p.w - p.y;
    return p.y + 0.5 * t * (c - a + t * (2.0 * a + 4.0 * c - d + t * (d - a - 3.0 * c)));
}

float linear_row(int i, float t)
{
    float left = FETCH(heights, i).x;
    return left + t * (FETCH(heights, i + 1).x - left);
}

float cubic_row(int i, float t)
{
    return catmull_rom(vec4(FETCH(heights, i - 1).x, FETCH(heights, i).x, FETCH(heights, i + 1).x,
                            FETCH(heights, i + 2).x), t);
}

/* Interpolates one level, which is given as its width, height, stride and first texel. */
float sample_level(vec4 level, vec2 st, bool bicubic)
{
    vec2 at = st * level.xy - 0.5, cell = floor(at), t = at - cell;
    int stride = int(level.z), i = as_index(level.w) + int(cell.y) * stride + int(cell.x);
    if (HAS_BICUBIC && bicubic) {
        return catmull_rom(vec4(cubic_row(i - stride, t.x), cubic_row(i, t.x),
                                cubic_row(i + stride, t.x), cubic_row(i + 2 * stride, t.x)), t.y);
    }
    float below = linear_row(i, t.x);
    return below + t.y * (linear_row(i + stride, t.x) - below);
}

float sample_map(int map, vec2 st, float width, bool bicubic)
{
    vec4 range_and_wraps = FETCH(layers, map);
    ivec2 wraps = ivec2(range_and_wraps.zw);
    if (wraps.x == CLIP && (min(st.x, st.y) < -1e-5 || max(st.x, st.y) > 1.00001)) {
        return 0.0;
    }
    vec2 size = FETCH(layers, map + 2).xy;
    st = vec2(wrapped(st.x, wraps.x, size.x), wrapped(st.y, wraps.y, size.y));
    float widest = float(1 << (int(FETCH(layers, map + 1).x) - 1));
    /* The exponent of the width in texels is the level, and its mantissa the next one's share. */
    int bits = floatBitsToInt(clamp(width * sqrt(size.x * size.y), 1.0, widest));
    int level = map + 2 + (bits >> 23) - 127;
    float share = float(bits & 0x7FFFFF) / 8388608.0, value = 0.0;
    for (int next = 0; next < (share > 0.0 ? 2 : 1); next++) {
        float here = sample_level(FETCH(layers, level + next), st, bicubic);
        value += (next == 0 ? 1.0 : share) * (here - value);
    }
    return clamp(value, range_and_wraps.x, range_and_wraps.y);
}
