"""A micro-mesh's cage: welded triangles, with all that decides the directions of its heights."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import core
from ..cage import Cage
from ..core import Array
from ..errors import MicrotessError
from ..plan import Plan, Planning
from ..settings import MAX_LEVEL, MAX_TRIANGLES, Settings
from ..surface import MicroHeights, Surface
from .lattice import Lattice
from .tracer import FARTHEST


def area_vectors(positions: Array, triangles: Array) -> Array:
    a, b, c = positions[triangles.T]
    return np.asarray(np.cross(b - a, c - a) / 2)


def side_lengths(corners: Array) -> Array:
    """The N x 3 lengths of the sides of N triangles, from their N x 3 x width corners."""
    return np.asarray(np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2))


def blend(corners: Array, patch_uvs: Array) -> Array:
    """Interpolates the N x 3 x width values at the corners of N triangles, at one (u, v) in
    each."""
    u, v = patch_uvs[:, :1], patch_uvs[:, 1:2]
    return np.asarray((1 - u - v) * corners[:, 0] + u * corners[:, 1] + v * corners[:, 2])


@dataclass(frozen=True, eq=False)
class BaseMesh:
    """The triangles that a micro-mesh's heights rise from."""

    positions: Array
    """V x 3."""
    triangles: Array
    """F x 3."""
    sharp: Array
    """F x 3: the side that leaves this corner is a crease."""
    flat: Array
    """F: shaded flat."""
    normals: Array | None = None
    """F x 3 x 3 custom normals."""
    phong: float = 0.0
    own_normals: bool = False
    """The result is shaded by its own shape alone, as a sculpt is."""

    def __post_init__(self) -> None:
        positions = core.as_array(self.positions, np.float32, (-1, 3), "the cage's vertices")
        triangles = core.as_array(self.triangles, np.int32, (-1, 3), "the cage's faces")
        if not triangles.size:
            core.check(core.constant("bad_index"), "cage")
        core.check_indices(triangles, len(positions), "cage")
        if not np.abs(positions).max() < FARTHEST:
            raise MicrotessError(
                f"The cage has coordinates that are not finite, or beyond {FARTHEST:g}; move them."
            )
        checked = {
            "positions": positions,
            "triangles": triangles,
            "sharp": core.as_array(self.sharp, bool, triangles.shape, "the sharp sides"),
            "flat": core.as_array(self.flat, bool, triangles.shape[:1], "the flat faces"),
            "normals": core.optional_array(
                self.normals, np.float32, (*triangles.shape, 3), "the normals"
            ),
        }
        vars(self).update(checked)

    @classmethod
    def of(cls, surface: Surface, own_normals: bool = False) -> "BaseMesh":
        """The base mesh with a triangle for each patch of a surface, which must have no quads."""
        cage = surface.cage
        corners = cage.patch_corners[:, :3]
        if not len(corners):
            raise MicrotessError("The mesh has no faces; choose another.")
        used, triangles = np.unique(cage.welded[cage.corner_vertices[corners]], return_inverse=True)
        flat = cage.per_corner(cage.flat_faces)[corners[:, 0]] | (cage.normal_domain is None)
        # The normals of larger faces are not those of their triangles.
        explicit = surface.custom_normals is not None or (np.diff(cage.face_offsets) > 3).any()
        return cls(
            surface.positions[used],
            triangles.reshape(-1, 3).astype(np.int32),
            cage.sharp_edges[cage.patch_edges[:, :3]],
            flat,
            surface.control_normals(corners) if explicit else None,
            surface.phong,
            own_normals,
        )

    def rearranged(self, corners: Array) -> "BaseMesh":
        """The same triangles in another order, or turned; `corners` gives ours for each."""
        return dataclasses.replace(
            self,
            triangles=self.triangles.ravel()[corners],
            sharp=self.sharp.ravel()[corners],
            flat=self.flat[corners[:, 0] // 3],
            normals=None if self.normals is None else self.normals.reshape(-1, 3)[corners],
        )

    @functools.cached_property
    def areas(self) -> Array:
        return np.asarray(np.linalg.norm(area_vectors(self.positions, self.triangles), axis=1))

    @functools.cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm(np.ptp(self.positions, axis=0)))

    @functools.cached_property
    def _cage(self) -> Cage:
        return Cage(
            self.positions,
            np.arange(0, self.triangles.size + 1, 3, dtype=np.int32),
            self.triangles.ravel(),
            corner_normals=None if self.normals is None else self.normals.reshape(-1, 3),
            flat_faces=self.flat,
            sharp_corners=self.sharp.ravel(),
            # It is welded already; what is apart was meant to be.
            weld_classes=np.arange(len(self.positions), dtype=np.uint64),
            round_flat=self.phong > 0 or self.own_normals,
        )

    def surface(
        self, lattice: Lattice, heights: Array, unit_scale: Sequence[float] = (1, 1, 1)
    ) -> Surface:
        patches = np.arange(len(self.triangles), dtype=np.int32)
        return Surface(
            self._cage,
            corner_normals=None if self.normals is None else self.normals.reshape(-1, 3),
            phong=self.phong,
            unit_scale=unit_scale,
            micro=MicroHeights(lattice, heights, patches, self.own_normals),
        )

    def rays(
        self, lattice: Lattice, unit_scale: Sequence[float] = (1, 1, 1)
    ) -> tuple[Array, Array, Array]:
        """The finest sample at each point of the lattice, with its undisplaced position and its
        direction."""
        unit = np.float32(self.diagonal)
        samples, base, _ = vertices_at(
            self.surface(lattice, np.zeros(lattice.size, np.float32)), lattice
        )
        _, raised, _ = vertices_at(
            self.surface(lattice, np.full(lattice.size, unit), unit_scale), lattice
        )
        return samples, base, (raised - base) / unit


def plan_levels(surface: Surface, levels: Array) -> Plan:
    """A plan that divides each patch to exactly its level."""
    settings = Settings(mode="fixed", factor=1 << MAX_LEVEL, max_triangles=MAX_TRIANGLES)
    return Planning(surface, settings, levels=levels).result()


def vertices_at(surface: Surface, lattice: Lattice) -> tuple[Array, Array, Array]:
    """The sample, position and height of each vertex that the lattice's levels make."""
    plan = plan_levels(surface, lattice.levels)
    arrays = plan.allocate(("positions", "vertex_patches", "vertex_patch_uvs"))
    plan.fill(arrays)
    # Loose vertices come as patches after the real ones.
    kept = arrays["vertex_patches"][:, 0] < len(lattice.levels)
    positions, patches, patch_uvs = (each if kept.all() else each[kept] for each in arrays.values())
    return lattice.locate(patches[:, 0], patch_uvs[:, :2]), positions, patch_uvs[:, 2]
