"""Runs the preview's programs through moderngl, where Blender cannot go."""

import functools
from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import moderngl

from microtess.core import Array
from microtess.preview.meshes import GpuSurface
from microtess.preview.shaders import GROUP_SIZE, Program
from microtess.preview.tables import TABLE_WIDTH

FORMATS = {1: "r32f", 2: "rg32f", 4: "rgba32f"}


def declared(program: Program, stage: str) -> str:
    """What Blender would put before the source of a stage."""
    lines = [
        "#version 430",
        f"layout(std140, binding = 0) uniform Given {{{program.members}}} given;",
    ]
    lines += [
        f"layout(binding = {unit}) uniform sampler2D {name};"
        for unit, name in enumerate(program.samplers)
    ]
    lines += [
        f"layout({FORMATS[channels]}, binding = {unit}) writeonly uniform image2D {name};"
        for unit, (name, channels) in enumerate(program.images.items())
    ]
    direction = "in" if stage == "fragment" else "out"
    lines += [f"{direction} {kind} {name};" for name, kind in program.varyings.items()]
    own = {
        "compute": f"layout(local_size_x = {GROUP_SIZE}) in;",
        "vertex": "in int number;",
        "fragment": "out vec4 fragment_colour;",
    }
    return "\n".join([*lines, own.get(stage, ""), ""])


class GlDevice:
    """Like Blender's `gpu` module, it makes a new texture for each upload."""

    def __init__(self) -> None:
        options: dict[str, Any] = {"backend": "egl"}
        self.context: Any = moderngl.create_context(require=430, standalone=True, **options)
        self.context.gc_mode = "auto"
        self.surfaces: WeakSet[GpuSurface] = WeakSet()
        self._built = functools.cache(self._build)

    def _build(self, program: Program) -> Any:
        sources = {
            stage: declared(program, stage) + text for stage, text in program.sources.items()
        }
        if "compute" in sources:
            return self.context.compute_shader(sources["compute"])
        shader = self.context.program(sources["vertex"], sources["fragment"])
        numbers = self.context.buffer(program.numbers())
        return self.context.vertex_array(shader, [(numbers, "i", "number")])

    def table(self, values: Array) -> Any:
        rows, columns, channels = values.shape
        return self.context.texture((columns, rows), channels, values, dtype="f4")

    def image(self, rows: int, channels: int) -> Any:
        return self.context.texture((TABLE_WIDTH, rows), channels, dtype="f4")

    def _bind(self, program: Program, textures: Mapping[str, Any], given: bytes) -> None:
        self.given = self.context.buffer(given)
        self.given.bind_to_uniform_block(0)
        for unit, name in enumerate(program.samplers):
            textures[name].use(unit)
        for unit, name in enumerate(program.images):
            textures[name].bind_to_image(unit, read=False)

    def compute(
        self, program: Program, textures: Mapping[str, Any], given: bytes, groups: tuple[int, int]
    ) -> None:
        self._bind(program, textures, given)
        self._built(program).run(*groups)
        self.context.memory_barrier()
        self._last_computed = program, textures, given, groups

    def repeat_compute(self) -> None:
        self.compute(*self._last_computed)

    def viewport(self) -> tuple[int, int, int, int]:
        x, y, width, height = self.context.viewport
        return x, y, width, height

    def draw(self, program: Program, textures: Mapping[str, Any], given: bytes, runs: int) -> None:
        self._bind(program, textures, given)
        self._built(program).render(
            moderngl.TRIANGLE_STRIP if program.strips else moderngl.TRIANGLES, instances=runs
        )
