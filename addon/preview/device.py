"""Runs the preview's programs through Blender's `gpu` module, on whichever back end it has."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import gpu

from microtess.core import Array
from microtess.preview.meshes import GpuSurface
from microtess.preview.shaders import GROUP_SIZE, Program
from microtess.preview.tables import TABLE_WIDTH

FORMATS = {1: "R32F", 2: "RG32F", 4: "RGBA32F"}


def _compile(program: Program) -> Any:
    info = gpu.types.GPUShaderCreateInfo()
    info.typedef_source(f"struct Given {{ {program.members} }};")
    info.uniform_buf(0, "Given", "given")
    for slot, name in enumerate(program.samplers):
        info.sampler(slot, "FLOAT_2D", name)
    for slot, (name, channels) in enumerate(program.images.items()):
        info.image(slot, FORMATS[channels], "FLOAT_2D", name, qualifiers={"WRITE"})
    if "compute" in program.sources:
        info.local_group_size(GROUP_SIZE, 1, 1)
        info.compute_source(program.sources["compute"])
        return gpu.shader.create_from_info(info)
    varyings = gpu.types.GPUStageInterfaceInfo("microtess_varyings")
    for name, kind in program.varyings.items():
        varyings.smooth(kind.upper(), name)
    info.vertex_in(0, "INT", "number")
    info.vertex_out(varyings)
    info.fragment_out(0, "VEC4", "fragment_colour")
    info.vertex_source(program.sources["vertex"])
    info.fragment_source(program.sources["fragment"])
    return gpu.shader.create_from_info(info)


def _batch(program: Program) -> Any:
    numbers, layout = program.numbers(), gpu.types.GPUVertFormat()
    layout.attr_add(id="number", comp_type="I32", len=1, fetch_mode="INT")
    vertices = gpu.types.GPUVertBuf(layout, len(numbers))
    vertices.attr_fill("number", numbers)
    return gpu.types.GPUBatch(type="TRI_STRIP" if program.strips else "TRIS", buf=vertices)


class BlenderDevice:
    """Use it only while drawing."""

    def __init__(self) -> None:
        self.surfaces: WeakSet[GpuSurface] = WeakSet()
        self._shaders: dict[Program, Any] = {}
        self._batches: dict[Program, Any] = {}

    def table(self, values: Array) -> Any:
        rows, columns, channels = values.shape
        data = gpu.types.Buffer("FLOAT", values.size, values.reshape(-1))
        return gpu.types.GPUTexture((columns, rows), format=FORMATS[channels], data=data)

    def image(self, rows: int, channels: int) -> Any:
        return gpu.types.GPUTexture((TABLE_WIDTH, rows), format=FORMATS[channels])

    def _bind(self, program: Program, textures: Mapping[str, Any], given: bytes) -> Any:
        if program not in self._shaders:
            self._shaders[program] = _compile(program)
        shader = self._shaders[program]
        shader.bind()
        # The shader does not keep it alive.
        self._given = gpu.types.GPUUniformBuf(given)
        shader.uniform_block("given", self._given)
        for name in program.samplers:
            shader.uniform_sampler(name, textures[name])
        for name in program.images:
            shader.image(name, textures[name])
        return shader

    def compute(
        self, program: Program, textures: Mapping[str, Any], given: bytes, groups: tuple[int, int]
    ) -> None:
        gpu.compute.dispatch(self._bind(program, textures, given), *groups, 1)

    def viewport(self) -> tuple[int, int, int, int]:
        x, y, width, height = gpu.state.viewport_get()
        return x, y, width, height

    def draw(self, program: Program, textures: Mapping[str, Any], given: bytes, runs: int) -> None:
        if program not in self._batches:
            self._batches[program] = _batch(program)
        shader = self._bind(program, textures, given)
        self._batches[program].draw_instanced(shader, instance_count=runs)
