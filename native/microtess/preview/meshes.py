"""Meshes that exist only on the GPU, which tessellates them from a plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from .. import core
from ..core import Array
from ..plan import Plan
from ..surface import Surface
from . import shaders, tables
from .shaders import Program

LEAST_SHARE_SEEN = 0.95
"""Of a mesh that is drawn again. Below that, making it anew costs less than drawing the rest."""


class Device(Protocol):
    """A graphics API. A texture is freed with the last reference to it."""

    surfaces: "WeakSet[GpuSurface]"

    def table(self, values: Array) -> Any:
        """A texture from rows x columns x 1, 2 or 4 floats."""

    def image(self, rows: int, channels: int) -> Any:
        """A texture of TABLE_WIDTH columns, for a compute shader to write."""

    def compute(
        self, program: Program, textures: Mapping[str, Any], given: bytes, groups: tuple[int, int]
    ) -> None: ...

    def viewport(self) -> tuple[int, int, int, int]:
        """The x, y, width and height of what is drawn to, in pixels."""

    def draw(self, program: Program, textures: Mapping[str, Any], given: bytes, runs: int) -> None:
        """Draws `runs` instances of the program's numbers."""


def work_groups(count: int) -> tuple[int, int]:
    """The x and y size of a dispatch that has at least `count` work groups."""
    return min(count, tables.TABLE_WIDTH), math.ceil(count / tables.TABLE_WIDTH)


@dataclass(frozen=True)
class GpuMesh:
    """A mesh whose data lies in textures."""

    textures: Mapping[str, Any]
    """Its corners and points, and its uvs or colours."""
    group_starts: list[int]
    """The first corner of each material, and then the number of all."""
    spacings: Array
    """Typical lengths of edges, in object units."""
    triangles: int
    """Those that may be seen."""
    strips: bool = True
    painted_by_corner: bool = False


class GpuSurface:
    """The tables of one pose. It shares what textures it can with the others on its device."""

    def __init__(
        self,
        device: Device,
        surface: Surface,
        uvs: Array | None = None,
        face_materials: Array | None = None,
    ) -> None:
        self.device = device
        self.surface = surface
        self.face_materials = face_materials
        self.patches = tables.patches(surface, uvs, core.new_job())
        self._maps = tables.maps_digest(surface)
        others = list(device.surfaces)
        twin = next((each for each in others if each._maps == self._maps), None)
        self.textures: dict[str, Any] = {
            "bands": others[0].textures["bands"] if others else device.table(tables.bands()),
            "heights": twin.textures["heights"] if twin else device.table(tables.heights(surface)),
            "layers": device.table(tables.layers(surface)),
            "patches": device.table(self.patches),
        }
        device.surfaces.add(self)


class Tessellator:
    """Serves one view from frame to frame, and repeats only the work that has changed."""

    def __init__(self, job: Any = None) -> None:
        self._job = job or core.new_job()
        self._inputs: tuple[GpuSurface, Plan] | None = None
        self._textures: dict[str, Any] = {}
        self._rows: dict[str, int] = {}
        self._to_clip = np.empty(0)
        self._made: tables.Subpatches | None = None

    def mesh(self, pose: GpuSurface, plan: Plan, to_clip: Array) -> GpuMesh:
        """The part of the mesh that may be seen through `to_clip`. The plan may be for another pose
        of the cage."""
        if self._inputs != (pose, plan):
            self._edges = tables.diced_edges(plan, pose.surface, self._job)
            self._textures["edge_samples"] = pose.device.table(self._edges.edge_samples)
            self._textures["pins"] = pose.device.table(self._edges.pins)
            self._inputs = (pose, plan)
            self._to_clip = np.empty(0)
            self._made = None
        if not np.array_equal(to_clip, self._to_clip):
            subpatches = tables.subpatches(
                plan, pose.surface, pose.patches, to_clip, pose.face_materials, self._job
            )
            if not self._has_made(subpatches):
                self._mesh = self._tessellate(pose, subpatches)
                self._made = subpatches
            self._mesh = replace(self._mesh, triangles=subpatches.triangles)
            self._to_clip = to_clip
        return self._mesh

    def _has_made(self, seen: tables.Subpatches) -> bool:
        """Whether the mesh on the GPU has all of these subpatches, and few others."""
        made = self._made
        return bool(
            made
            and seen.triangles >= LEAST_SHARE_SEEN * made.triangles
            and not (seen.marks & ~made.marks).any()
        )

    def _reserve(self, device: Device, name: str, count: int) -> None:
        """Makes sure that an output image holds `count` texels. It leaves room to spare, so that a
        moving view seldom needs another."""
        needed = tables.rows_for(count, "density", tables.BLOCK)
        if not needed <= self._rows.get(name, 0) <= 4 * needed:
            self._textures.pop(name, None)
            spare = needed // (4 * tables.BLOCK) * tables.BLOCK
            self._rows[name] = min(needed + spare, tables.MOST_ROWS)
            self._textures[name] = device.image(
                self._rows[name], shaders.tessellating().images[name]
            )

    def _tessellate(self, pose: GpuSurface, subpatches: tables.Subpatches) -> GpuMesh:
        program = shaders.tessellating()
        device = pose.device
        sizes = self._edges.sizes
        counts = dict.fromkeys(program.images, subpatches.points)
        for name, count in (counts | {"corners": subpatches.group_starts[-1]}).items():
            self._reserve(device, name, count)
        if subpatches.count:
            device.compute(
                program,
                pose.textures | self._textures | {"subpatches": device.table(subpatches.table)},
                program.pack(
                    {"counts": (subpatches.count, sizes.cage_edge_samples, sizes.even_bands)}
                ),
                work_groups(subpatches.count),
            )
        made = {name: self._textures[name] for name in program.images}
        return GpuMesh(made, subpatches.group_starts, self._edges.spacings(), subpatches.triangles)
