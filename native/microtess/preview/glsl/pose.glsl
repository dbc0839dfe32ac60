/* Moves a point that the core has placed on a patch, and its normal, to another pose. */

/* An orthonormal frame on the current patch, whose third axis is the normal. */
mat3 frame_at(vec2 at)
{
    vec3 normal = unit(blend3(NORMAL, at));
    vec3 across = unit(cross(normal, blend3(FLAT, at + vec2(1.0, 0.0)) - blend3(FLAT, at)));
    return mat3(cross(across, normal), across, normal);
}

void main()
{
    int number = INVOCATION;
    if (number >= given.counts.x) {
        return;
    }
    vec4 patch_uv = texelFetch(patch_uvs, in_blocks(number), 0); /* u, v, height and patch */
    int record = as_index(patch_uv.w) * PATCH_TEXELS;
    for (int row = 0; row < PATCH_TEXELS; row++) {
        coefficients[row] = FETCH(rest_patches, record + row);
    }
    vec3 local_normal = texelFetch(normals, in_blocks(number), 0).xyz * frame_at(patch_uv.xy);
    for (int row = 0; row < PATCH_TEXELS; row++) {
        coefficients[row] = FETCH(patches, record + row);
    }
    vec4 bend = bend_at(patch_uv.xy);
    vec3 point, direction = direction_at(patch_uv.xy, bend, point);
    vec3 position = blend3(FLAT, patch_uv.xy) + bend.xyz + direction * patch_uv.z;
    imageStore(points, in_blocks(number), vec4(position, stored_normal(frame_at(patch_uv.xy) * local_normal)));
}
