"""A micro-mesh, and its expansion into an ordinary one."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..plan import Planning, budget_warning
from ..settings import MAX_LEVEL, SETTINGS, Settings
from ..tessellation import Mesh
from ..views import View
from . import shading, tilts
from .animation import Animation, Clip
from .base_mesh import BaseMesh, sampled
from .colouring import Colouring
from .lattice import Lattice

SUBSTEPS = 16
"""Heights count in these parts of a step, so that the mean of two parents makes no terraces."""


@dataclass(frozen=True, eq=False)
class Micromesh:
    """A base mesh with a height for each sample of its lattice, and perhaps colours."""

    name: str
    base_mesh: BaseMesh
    lattice: Lattice
    heights: Array
    """Whole numbers, per sample. Each is the mean of its parents' plus some whole steps."""
    step: float
    colouring: Colouring | None = None
    matrix: Array = field(default_factory=lambda: np.eye(4))
    """From the cage to the world."""
    tolerance: float = 0.0
    """The one that it was baked to, or 0. Files round the cage by far less than this."""
    animation: Animation = field(default_factory=Animation)
    """What moves the cage, which is then at rest here."""

    def __post_init__(self) -> None:
        lattices = [self.lattice, *([self.colouring.lattice] if self.colouring else [])]
        if not all(
            np.array_equal(each.triangles, self.base_mesh.triangles)
            and np.array_equal(each.levels, self.levels)
            for each in lattices
        ):
            raise MicrotessError("The parts of the micro-mesh are not for the same triangles.")
        vars(self).update(
            heights=core.as_array(self.heights, np.int32, (self.lattice.size,), "the heights"),
            matrix=core.as_array(self.matrix, float, (4, 4), "the matrix"),
        )

    @property
    def levels(self) -> Array:
        return self.lattice.levels

    @property
    def triangle_count(self) -> int:
        """The number of triangles with every level shown."""
        return self.lattice.triangle_count

    @property
    def vertex_count(self) -> int:
        return int(np.count_nonzero(self.lattice.is_new))

    @functools.cached_property
    def lengths(self) -> Array:
        """The heights in the cage's units."""
        return np.asarray(np.multiply(self.heights, self.step / SUBSTEPS, dtype=np.float32))

    def positions(self, unit_scale: Sequence[float] | None = None) -> Array:
        """Each sample's displaced position."""
        surface = self.base_mesh.surface(self.lattice, self.lengths, unit_scale)
        return sampled(surface, self.lattice, ("positions",))[0]

    @functools.cached_property
    def points(self) -> Array:
        """The positions, kept for the next time."""
        return self.positions()

    @functools.cached_property
    def _errors(self) -> Array:
        return self.lattice.compare(self.lengths, self.lengths)[0]

    def levels_within(self, tolerance: float) -> tuple[Array, float]:
        """The coarsest levels that stay within `tolerance` of the finest, and their error."""
        levels = (self._errors <= tolerance).argmax(axis=1)
        return levels.astype(np.uint8), float(
            np.take_along_axis(self._errors, levels[:, None], 1).max()
        )

    def rearranged(self, corners: Array) -> "Micromesh":
        """The same micro-mesh with its triangles in another order, or turned. `corners` gives our
        corner for each new one."""
        base_mesh = self.base_mesh.rearranged(corners)
        order = corners[:, 0] // 3
        lattice = Lattice(base_mesh.triangles, self.levels[order])
        return dataclasses.replace(
            self,
            base_mesh=base_mesh,
            lattice=lattice,
            heights=self.lattice.values_on(lattice, self.heights, corners),
            colouring=self.colouring and self.colouring.rearranged(lattice, corners),
        )

    def expand(
        self,
        level: int = MAX_LEVEL,
        *,
        view: View | None = None,
        pixels: float = 1.0,
        view_filter: bool = True,
        normals: bool = True,
        max_triangles: int = Settings.max_triangles,
    ) -> Mesh:
        """An ordinary mesh, up to that level. With a view, it is no finer than edges of so many
        pixels need."""
        settings = Settings(
            mode="screen" if view else "fixed",
            factor=1 << MAX_LEVEL,
            pixels=pixels,
            max_triangles=max_triangles,
        )
        plan = Planning(
            self.base_mesh.surface(self.lattice, self.lengths),
            settings,
            views=[(view, self.matrix)] if view else (),
            levels=np.minimum(self.levels, SETTINGS["level"].checked(level)),
        ).result()
        placed_view = (view, self.matrix) if view and view_filter else None
        names = ["positions", "edge_vertices", "corner_vertices"]
        names += ["normals"] * normals + shading.needs(self.colouring, placed_view)
        core.require_memory(48 * plan.triangles)
        arrays = plan.allocate(names)
        plan.fill(arrays)
        channels = {}
        if self.colouring:
            domain, values = shading.values(self.colouring, plan, arrays, placed_view)
            channels = {
                name: each if domain == "point" else each.reshape(-1, 3, each.shape[1])
                for name, each in self.colouring.by_channel(values).items()
            }
        shaded = arrays.get("normals")
        per_corner = shaded is not None and plan.surface.cage.normal_domain == "corner"
        limited = budget_warning(plan.triangles, plan.density_scale, max_triangles)
        return Mesh(
            vertices=arrays["positions"],
            faces=arrays["corner_vertices"].reshape(-1, 3),
            edges=arrays["edge_vertices"],
            uvs=None,
            normals=arrays["normals"].reshape(-1, 3, 3) if per_corner else shaded,
            source_faces=np.repeat(
                np.arange(len(self.levels), dtype=np.int32), self.lattice.face_counts(plan.levels())
            ),
            error=0.0,
            warnings=(limited,) if plan.density_scale < 1 else (),
            channels=channels,
        )

    def posed(self, vertices: ArrayLike, normals: Array | None = None) -> "Micromesh":
        """The same micro-mesh with the cage's vertices moved. Custom normals do not turn, so give
        them anew."""
        positions = core.as_array(
            vertices, np.float32, self.base_mesh.positions.shape, "the vertices"
        )
        return self.on(dataclasses.replace(self.base_mesh, positions=positions, normals=normals))

    def on(self, base_mesh: BaseMesh) -> "Micromesh":
        """The same micro-mesh on another pose of its base mesh."""
        colouring = self.colouring
        if colouring and colouring.tilts is not None:
            turns = tilts.triangle_turns(self.base_mesh, base_mesh)
            owners = colouring.lattice.patch_uvs[0]
            colouring = colouring.with_tilts(lambda each: tilts.turned(each, turns, owners))
        return dataclasses.replace(self, base_mesh=base_mesh, colouring=colouring)

    def at(self, clip: Clip | None = None, frame: float = 0.0) -> "Micromesh":
        """The micro-mesh at a frame of one of its animation's clips, or else in the pose in which
        it was saved. It has no animation of its own."""
        base_mesh = self.base_mesh
        positions, matrix = self.animation.pose(base_mesh.positions, self.matrix, clip, frame)
        moved = dataclasses.replace(base_mesh, positions=positions)
        polygons = self.animation.polygons
        if polygons and not polygons.has_custom_normals:
            normals: Array | None = polygons.normals(base_mesh, moved.positions)
        else:
            normals = tilts.turned_normals(base_mesh, moved)
        moved = dataclasses.replace(moved, normals=normals)
        return dataclasses.replace(self.on(moved), matrix=matrix, animation=Animation())
