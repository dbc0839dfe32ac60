"""A landscape through the GPU's own tessellation stage, as a game would draw it.

It gets every advantage: the preview's leaves and factors for nothing, shaders written for this
one scene, and the hardware's texture filter. Only the fragment shader is the preview's.
"""

from typing import Any

import moderngl
import numpy as np

from microtess.core import Array
from microtess.preview import shaders, tables

from .preview_gl import GlDevice, declared

VERTEX = """#version 430
in vec2 place;
in vec2 factors;
out vec4 control;
void main() { control = vec4(place, factors); }
"""
CONTROL = """#version 430
layout(vertices = 4) out;
in vec4 control[];
out vec2 corner[];
void main()
{
    corner[gl_InvocationID] = control[gl_InvocationID].xy;
    gl_TessLevelOuter[0] = control[3].z;
    gl_TessLevelOuter[1] = control[0].z;
    gl_TessLevelOuter[2] = control[1].z;
    gl_TessLevelOuter[3] = control[2].z;
    gl_TessLevelInner[0] = control[0].w;
    gl_TessLevelInner[1] = control[1].w;
}
"""
EVALUATION = """
layout(quads, equal_spacing, ccw) in;
layout(binding = 7) uniform sampler2D terrain;
uniform vec2 size;
in vec2 corner[];
void main()
{
    vec2 at = mix(mix(corner[0], corner[1], gl_TessCoord.x),
                  mix(corner[3], corner[2], gl_TessCoord.x), gl_TessCoord.y);
    float spacing = length((corner[1] - corner[0]) * size) / gl_TessLevelInner[0];
    float level = log2(spacing * float(textureSize(terrain, 0).x) / size.x);
    vec3 reach = vec3(spacing / size, 0.0);
    vec3 normal = vec3(
        textureLod(terrain, at - reach.xz, level).x - textureLod(terrain, at + reach.xz, level).x,
        textureLod(terrain, at - reach.zy, level).x - textureLod(terrain, at + reach.zy, level).x,
        2.0 * spacing);
    vec4 position = vec4((at - 0.5) * size, textureLod(terrain, at, level).x, 1.0);
    gl_Position = given.to_clip * position;
    view_normal = (given.normal_to_view * vec4(normalize(normal), 0.0)).xyz;
}
"""


class HardwareStage:
    def __init__(self, device: GlDevice, heights: Array, size: tuple[float, float]) -> None:
        self._context, plain = device.context, shaders.drawing("plain", False, False, True)
        self._program = self._context.program(
            vertex_shader=VERTEX,
            tess_control_shader=CONTROL,
            tess_evaluation_shader=declared(plain, "evaluation") + EVALUATION,
            fragment_shader=declared(plain, "fragment") + plain.sources["fragment"],
        )
        self._program["size"] = size
        self._terrain = device.table(heights[..., None])
        self._terrain.repeat_x = self._terrain.repeat_y = False
        self._terrain.build_mipmaps()

    def patches(self, subpatches: tables.Subpatches) -> Any:
        """See LeafRecord. The few triangles among them become quads with a side of no length."""
        records = subpatches.table.reshape(-1, 4)[: 7 * subpatches.count].reshape(-1, 7, 4)
        controls = np.empty((subpatches.count, 4, 4), np.float32)
        controls[..., :2] = records[:, :2].reshape(-1, 4, 2)
        controls[..., 2] = np.maximum(np.abs(records[:, 3]), 1)
        controls[..., 3] = records[:, [4, 5, 4, 5], 0]
        triangles = records[:, 6, 3] == 3
        controls[triangles, 3, :2] = controls[triangles, 0, :2]
        buffer = self._context.buffer(controls)
        return self._context.vertex_array(self._program, [(buffer, "2f 2f", "place", "factors")])

    def draw(self, patches: Any) -> None:
        """With the uniform block of the preview's last draw."""
        self._terrain.use(7)
        self._context.patch_vertices = 4
        patches.render(moderngl.PATCHES)
