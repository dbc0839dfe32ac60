"""Meshes that exist only on the GPU, which tessellates them from a plan."""

import functools
import math
from collections.abc import Hashable, Mapping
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
DEPTH_TOLERANCE = 0.03
"""The share by which depths, and so the edges' lengths on screen, may change under a kept plan."""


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
    """The x and y size of a dispatch that has at least `count` invocations."""
    groups = math.ceil(count / shaders.GROUP_SIZE)
    return min(groups, tables.TABLE_WIDTH), math.ceil(groups / tables.TABLE_WIDTH)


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
        self.program = shaders.tessellating(tables.features(surface))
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

    @functools.cached_property
    def sphere(self) -> list[float]:
        centre, radius = self.surface.bounding_sphere()
        return [*centre.tolist(), radius]


class Sight:
    """A pose, as one view sees it in one frame."""

    def __init__(
        self, pose: GpuSurface, to_clip: Array, setup: Hashable = None, job: Any = None
    ) -> None:
        """`setup` is all that a plan for the view depends on, but for where the view is."""
        self.pose = pose
        self.to_clip = to_clip
        self.setup = setup
        self._job = job or core.new_job()
        self._culled: tuple[Plan, tables.Seen] | None = None

    def is_same(self, other: "Sight") -> bool:
        return self.pose is other.pose and self.to_clip.tobytes() == other.to_clip.tobytes()

    def of(self, plan: Plan, earlier: tables.Seen | None = None) -> tables.Seen:
        """What it sees of a plan. That is quicker from what an earlier sight saw of the same plan
        and pose, but the depths are then not up to date."""
        if self._culled and self._culled[0] is plan:
            return self._culled[1]
        pose = self.pose
        known = (earlier, pose.sphere) if earlier else None
        seen = tables.cull(plan, pose.surface, pose.patches, self.to_clip, self._job, known)
        if not earlier:
            self._culled = plan, seen
        return seen

    def resembles(self, earlier: "Sight", plan: Plan) -> bool:
        """Whether a plan in Screen mode for the earlier sight suits this one too: all that may be
        seen now was in view then, at much the same depth."""
        if self.setup != earlier.setup:
            return False
        seen = self.of(plan)
        now, then = seen.depths[seen.marks], earlier.of(plan).depths[seen.marks]
        return bool((np.abs(now - then) < DEPTH_TOLERANCE * then).all())


class Tessellator:
    """Serves one view from frame to frame, and repeats only the work that has changed."""

    def __init__(self, job: Any = None) -> None:
        self._job = job or core.new_job()
        self._plan: Plan | None = None
        self._sight: Sight | None = None
        self._textures: dict[str, Any] = {}
        self._rows: dict[str, int] = {}
        self._made: tables.Seen | None = None
        self._seen: tables.Seen | None = None
        self._mesh: GpuMesh

    def mesh(self, plan: Plan, sight: Sight) -> GpuMesh:
        """The part of the mesh that may be seen. The plan may be for another pose of the cage."""
        pose, last = sight.pose, self._sight
        if last and plan is self._plan and sight.is_same(last):
            return self._mesh
        self._sight = None
        if plan is not self._plan:
            samples = tables.edge_samples(plan, self._job)
            self._textures["edge_samples"] = pose.device.table(samples)
            self._spacings = tables.spacings(plan, samples)
        if not last or plan is not self._plan or pose is not last.pose:
            self._textures["pins"] = pose.device.table(tables.pins(plan, pose.surface, self._job))
            self._made = None
        self._plan = plan
        seen = self._seen = sight.of(plan, self._seen if self._made else None)
        if not self._has_made(seen):
            self._mesh = self._tessellate(pose, plan, seen)
            self._made = seen
        elif seen.triangles != self._mesh.triangles:
            self._mesh = replace(self._mesh, triangles=seen.triangles)
        self._sight = sight
        return self._mesh

    def _has_made(self, seen: tables.Seen) -> bool:
        """Whether the mesh on the GPU has all of these subpatches, and few others."""
        made = self._made
        return bool(
            made
            and seen.triangles >= LEAST_SHARE_SEEN * made.triangles
            and not np.count_nonzero(seen.marks > made.marks)
        )

    def _reserve(self, device: Device, name: str, count: int, channels: int) -> None:
        """Makes sure that an output image holds `count` texels. It leaves room to spare, so that a
        moving view seldom needs another."""
        needed = tables.rows_for(count, "density", tables.BLOCK)
        if not needed <= self._rows.get(name, 0) <= 4 * needed:
            self._textures.pop(name, None)
            spare = needed // (4 * tables.BLOCK) * tables.BLOCK
            self._rows[name] = min(needed + spare, tables.MOST_ROWS)
            self._textures[name] = device.image(self._rows[name], channels)

    def _tessellate(self, pose: GpuSurface, plan: Plan, seen: tables.Seen) -> GpuMesh:
        program = pose.program
        device = pose.device
        sizes = tables.plan_sizes(plan)
        subpatches = tables.subpatches(plan, seen, pose.face_materials)
        texels = dict.fromkeys(program.images, subpatches.points)
        for name, count in (texels | {"corners": subpatches.group_starts[-1]}).items():
            self._reserve(device, name, count, program.images[name])
        if subpatches.count:
            counts = subpatches.count, sizes.cage_edge_samples, sizes.even_bands, subpatches.points
            device.compute(
                program,
                pose.textures | self._textures | {"subpatches": device.table(subpatches.table)},
                program.pack({"counts": counts}),
                work_groups(subpatches.points),
            )
        made = {name: self._textures[name] for name in program.images}
        return GpuMesh(made, subpatches.group_starts, self._spacings, seen.triangles)
