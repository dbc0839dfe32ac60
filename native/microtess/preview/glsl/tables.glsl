/* Long arrays, laid out in textures of TABLE_WIDTH columns. */

ivec2 in_rows(int i)
{
    return ivec2(i & (TABLE_WIDTH - 1), i >> TABLE_SHIFT);
}

/* The texel of entry i in a table that the GPU writes. Those go in blocks of 8 x 8, which is how it
 * caches them. */
ivec2 in_blocks(int i)
{
    return ivec2(((i >> 3) & (TABLE_WIDTH - 8)) | (i & 7),
                 ((i >> TABLE_SHIFT) & ~7) | ((i >> 3) & 7));
}

#define FETCH(table, i) texelFetch(table, in_rows(i), 0)

/* A compute shader's own number. Its work groups lie in rows too. */
#define INVOCATION (int(gl_GlobalInvocationID.y) * TABLE_WIDTH * GROUP_SIZE + int(gl_GlobalInvocationID.x))

int as_index(float stored)
{
    return floatBitsToInt(stored) - INDEX_BIAS;
}

float stored_index(int index)
{
    return intBitsToFloat(index + INDEX_BIAS);
}

/* Packs a normal into ten bits an axis. Zero stands for flat shading. */
float stored_normal(vec3 normal)
{
    ivec3 bits = ivec3(round(clamp(normal, -1.0, 1.0) * 511.0)) + 511;
    return stored_index(bits.x | (bits.y << 10) | (bits.z << 20));
}

vec3 as_normal(float stored)
{
    int bits = as_index(stored);
    return vec3((ivec3(bits, bits >> 10, bits >> 20) & 1023) - 511) / 511.0;
}

vec3 unit(vec3 a)
{
    return a * inversesqrt(max(dot(a, a), 1e-37));
}
