"""A micro-mesh's cage: welded triangles, with all that decides the directions of its heights."""

import dataclasses
import functools
import itertools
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

HIGHEST_RELIEF = 1e12
SAMPLED: dict[str, tuple[type, tuple[int, ...]]] = {
    "positions": (np.float32, (3,)),
    "directions": (np.float32, (3,)),
    "heights": (np.float32, ()),
    "triangles": (np.int32, ()),
}
"""The type of each output of `sampled`, and the shape of its rows."""
RAYS = "positions", "directions", "triangles"


def compacted(triangles: Array, vertex_count: int) -> tuple[Array, Array]:
    """The vertices that the triangles use, and the triangles as places among those."""
    is_used = np.zeros(vertex_count, bool)
    is_used[triangles] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[triangles]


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
class Bands:
    """All that decides the upright directions of F triangles. The bands are found in the pose that
    `positions` and `normals` give, and carried from there to any other."""

    sides: Array
    """F x 3: 0 without a band, -1 with one where the relief's heights are negated, or else 1."""
    spared: Array
    """F: mitres stay in this triangle's plane."""
    relief: tuple[float, float]
    """The least and the greatest height that the bands make room for."""
    positions: Array
    """F x 3 x 3."""
    normals: Array | None
    """F x 3 x 3 custom normals."""

    def __post_init__(self) -> None:
        sides = core.as_array(self.sides, np.int8, (-1, 3), "the banded sides")
        shape = (*sides.shape, 3)
        vars(self).update(
            sides=sides,
            spared=core.as_array(self.spared, bool, shape[:1], "the spared triangles"),
            positions=core.as_array(self.positions, np.float32, shape, "the bands' corners"),
            normals=core.optional_array(self.normals, np.float32, shape, "the bands' normals"),
        )

    @classmethod
    def of(cls, surface: Surface, positions: Array, normals: Array | None) -> "Bands | None":
        """The bands of a surface's layers, for triangles that are its patches and have those
        corners. None if no patch is upright."""
        if surface.sectors is None:
            return None
        cage = surface.cage
        sides, relief = np.empty(cage.patch_corners.shape, np.int8), np.empty(2, np.float32)
        core.library().mt_surface_write_bands(
            surface.handle, core.pointer(sides), core.pointer(relief)
        )
        spared = np.zeros(len(sides), bool)
        if surface.spared_faces is not None:
            spared = cage.per_corner(surface.spared_faces)[cage.patch_corners[:, 0]]
        low, high = relief.clip(-HIGHEST_RELIEF, HIGHEST_RELIEF).tolist()
        return cls(sides[:, :3], spared, (low, high), positions, normals)

    def rearranged(self, corners: Array, sides: Array | None = None) -> "Bands":
        """For the triangles in another order, or turned. `corners` gives ours for each of theirs.
        So does `sides`, if a side no longer leaves the same corner."""
        return Bands(
            self.sides.ravel()[corners if sides is None else sides],
            self.spared[corners[:, 0] // 3],
            self.relief,
            self.positions.reshape(-1, 3)[corners],
            None if self.normals is None else self.normals.reshape(-1, 3)[corners],
        )

    def scaled(self, factor: float) -> "Bands":
        """For heights that are multiplied by a factor, which may be negative."""
        low, high = (float(each * abs(factor)) for each in self.relief)
        sides = self.sides if factor > 0 else -self.sides
        return dataclasses.replace(self, sides=sides, relief=(low, high))

    def has_pose(
        self, positions: Array, normals: Array | None, slack: float = 0, normal_slack: float = 0
    ) -> bool:
        """Whether these corners are in the bands' own pose, but for so much along each axis."""
        if np.abs(positions - self.positions).max() > slack:
            return False
        if normals is None or self.normals is None:
            return normals is self.normals
        return bool(np.abs(normals - self.normals).max() <= normal_slack)


def in_band_pose(cage: Cage, micro: MicroHeights, unit_scale: Sequence[float]) -> Surface:
    """A micro-mesh in the pose of its bands, as the reference for its other poses."""
    assert micro.bands
    bands, corners = micro.bands, cage.patch_corners[:, :3]
    positions, vertices = cage.positions.copy(), cage.corner_vertices[corners]
    positions[vertices] = positions[cage.welded[vertices]] = bands.positions[micro.patch_triangles]
    normals = None
    if bands.normals is not None:
        normals = np.zeros((cage.element_count("corner"), 3), np.float32)
        normals[corners] = bands.normals[micro.patch_triangles]
    return Surface(
        cage,
        positions=positions,
        corner_normals=normals,
        keeps_normals=True,
        unit_scale=unit_scale,
        micro=micro,
    )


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
    unit_scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Heights are lengths in the cage's space scaled by this, as on an unevenly scaled object."""
    bands: Bands | None = None
    """Without them, the vertices' directions are blended over whole triangles."""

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
        edges = cage.patch_edges[:, :3]
        sharp = cage.sharp_edges[edges]
        if explicit and cage.normal_domain is None and not surface.phong:
            # Flat faces meet at creases, however alike their given normals are.
            sharp = sharp | (cage.corner_edges[corners] == edges)
        return cls(
            surface.positions[used],
            triangles.reshape(-1, 3).astype(np.int32),
            sharp,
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
            bands=self.bands and self.bands.rearranged(corners),
        )

    def around(self, chosen: Array) -> Array:
        """Which triangles share a vertex with a chosen one."""
        is_used = np.zeros(len(self.positions), bool)
        is_used[self.triangles.compress(chosen, axis=0)] = True
        a, b, c = is_used.take(self.triangles).T
        return np.asarray(a | b | c)

    @functools.cached_property
    def _lattice(self) -> Lattice:
        return Lattice(self.triangles, np.zeros(len(self.triangles), np.uint8))

    def face_counts(self, levels: Array) -> Array:
        """How many faces each triangle has at those levels, with its neighbours' vertices."""
        return self._lattice.face_counts(levels)

    @functools.cached_property
    def sizes(self) -> Array:
        """Each triangle's longest side."""
        return np.asarray(side_lengths(self.positions.take(self.triangles, axis=0)).max(axis=1))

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

    @property
    def fans(self) -> Array:
        """For each corner, the first of those that it meets across smooth edges."""
        return self._cage.corner_fans

    def surface(
        self, lattice: Lattice, heights: Array, unit_scale: Sequence[float] | None = None
    ) -> Surface:
        patches = np.arange(len(self.triangles), dtype=np.int32)
        micro = MicroHeights(lattice, heights, patches, self.own_normals, self.bands)
        unit_scale, reference = unit_scale or self.unit_scale, None
        if self.bands and not self.bands.has_pose(self.positions[self.triangles], self.normals):
            reference = in_band_pose(self._cage, micro, unit_scale)
        return Surface(
            self._cage,
            corner_normals=None if self.normals is None else self.normals.reshape(-1, 3),
            phong=self.phong,
            unit_scale=unit_scale,
            reference=reference,
            keeps_normals=self.bands is not None,
            micro=micro,
        )

    def undisplaced(self, unit_scale: Sequence[float] | None = None) -> Surface:
        return self.surface(self._lattice, np.zeros(self._lattice.size, np.float32), unit_scale)

    def rays(
        self,
        lattice: Lattice,
        samples: Array | None = None,
        unit_scale: Sequence[float] | None = None,
    ) -> list[Array]:
        """For these samples or all: the undisplaced position, the direction and a triangle."""
        return sampled(self.undisplaced(unit_scale), lattice, RAYS, samples)


@dataclass(frozen=True, eq=False)
class Polygons:
    """The larger faces that a base mesh's triangles were cut from. Their normals, and so the
    heights' directions, follow a pose otherwise than those of the triangles would."""

    numbers: Array
    """The face of each triangle."""
    has_custom_normals: bool
    """If not, the base mesh's normals are those that these faces give."""

    def loops(self, triangles: Array) -> tuple[Array, Array, Array, Array]:
        """The faces' offsets and corner vertices; the triangles in the order of the faces; and the
        faces' corners of each of those. Triangles that make no simple polygon stay apart."""
        order = np.argsort(self.numbers, kind="stable")
        starts = np.flatnonzero(np.diff(self.numbers[order])) + 1
        rows = triangles[order].tolist()
        offsets, corners = [0], []
        vertices: list[int] = []
        for start, end in itertools.pairwise([0, *starts.tolist(), len(rows)]):
            group = rows[start:end]
            outline = _outline(group)
            for loop, parts in (
                [(outline, group)] if outline else [(each, [each]) for each in group]
            ):
                places = {vertex: place for place, vertex in enumerate(loop, offsets[-1])}
                corners += [[places[vertex] for vertex in each] for each in parts]
                vertices += loop
                offsets.append(len(vertices))
        return (
            np.array(offsets, np.int32),
            np.array(vertices, np.int32),
            order,
            np.array(corners, np.int32),
        )

    def normals(self, base_mesh: BaseMesh, positions: Array) -> Array:
        """The F x 3 x 3 normals that the faces give with their vertices at these positions."""
        offsets, vertices, order, corners = self.loops(base_mesh.triangles)
        sizes = np.diff(offsets)
        sharp = np.zeros(len(vertices), bool)
        sharp[corners[base_mesh.sharp[order]]] = True
        cage = Cage(
            base_mesh.positions,
            offsets,
            vertices,
            ngon_triangles=corners[np.repeat(sizes > 3, sizes - 2)],
            split_quads=True,
            flat_faces=base_mesh.flat[order][np.cumsum(sizes - 2) - 1],
            sharp_corners=sharp,
            weld_classes=np.arange(len(positions), dtype=np.uint64),
            round_flat=base_mesh.phong > 0 or base_mesh.own_normals,
        )
        return Surface(cage, positions=positions).control_normals(corners[np.argsort(order)])


def _outline(triangles: list[list[int]]) -> list[int] | None:
    """The vertices round some triangles, or None if those are not the parts of one polygon."""
    sides = {side for a, b, c in triangles for side in ((a, b), (b, c), (c, a))}
    following = {a: b for a, b in sorted(sides) if (b, a) not in sides}
    loop = [triangles[0][0]]
    while loop[-1] in following:
        loop.append(following.pop(loop[-1]))
    is_whole = loop.pop() == triangles[0][0] and len(loop) == len(triangles) + 2
    return loop if is_whole and set(loop) == {a for a, _ in sides} else None


def plan_levels(surface: Surface, levels: Array) -> Plan:
    """A plan that divides each patch to exactly its level."""
    settings = Settings(mode="fixed", factor=1 << MAX_LEVEL, max_triangles=MAX_TRIANGLES)
    return Planning(surface, settings, levels=levels).result()


def sampled(
    surface: Surface,
    lattice: Lattice,
    names: Sequence[str],
    samples: Array | None = None,
    plan: Plan | None = None,
) -> list[Array]:
    """These outputs of mt_sample_desc in microtess.h, which also describes the other arguments."""
    samples = core.optional_array(samples, np.int32, (-1,), "the samples")
    count = lattice.size if samples is None else len(samples)
    arrays: dict[str, Array] = {
        name: np.empty((count, *SAMPLED[name][1]), SAMPLED[name][0]) for name in names
    }
    description = core.new(
        "mt_sample_desc",
        surface=surface.handle,
        lattice=lattice.handle,
        plan=plan.handle if plan else core.ffi.NULL,
        samples=core.pointer(samples),
        count=count,
        **{name: core.pointer(array) for name, array in arrays.items()},
    )
    core.check(core.library().mt_surface_sample(description, core.new_job()), "micro-mesh")
    return list(arrays.values())
