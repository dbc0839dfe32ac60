"""Normal maps in MikkTSpace, from the displaced surface itself.

A map is baked for a mesh that has the undisplaced surface's normals. Heights along those leave its
tangents as they are too, so one map serves every level, and every repeat of a tiling relief.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import core
from ..core import Array
from ..layers import SQUARE_SLACK
from ..micro.tilts import unit
from ..progress import Work
from ..surface import Surface

Normals = Callable[[Array, Array], Array]
"""Gives normals at points, which are triangles and a UV on each."""

BATCH = 1 << 17
PROBES = 40_000
# Faces share texels if their normals differ by less than this share of their tilt, or this angle.
AGREEMENT, UNSEEN_TILT = 0.2, 0.015
# Faces are starved below this share of the texels that a full map would give them.
STARVED, MOST_STARVED = 1e-4, 0.03
UP = np.array([0, 0, 1], np.float32)


def surface_normals(surface: Surface, corner_uvs: Array, patches: Array, size: int) -> Normals:
    """Those of the displaced surface, for a map of that size over the cage's `corner_uvs`.
    `patches` has each triangle's."""
    corners = surface.cage.element_count("corner")
    corner_uvs = core.as_array(corner_uvs, np.float32, (corners, 2), "the UVs")

    def at(triangles: Array, uvs: Array) -> Array:
        chosen = core.as_array(patches.take(triangles), np.int32, (-1,), "the patches")
        uvs = core.as_array(uvs, np.float32, (len(chosen), 2), "the UVs")
        normals = np.empty((len(chosen), 3), np.float32)
        status = core.library().mt_surface_normals(
            surface.handle,
            core.pointer(corner_uvs),
            1 / size,
            core.pointer(chosen),
            core.pointer(uvs),
            len(chosen),
            core.new_job(),
            core.pointer(normals),
        )
        core.check(status, "mesh")
        return normals

    return at


def locate(corners: Array, uvs: Array) -> Array:
    """The (u, v) of each point within its triangle, whose `corners` are N x 3 x 2."""
    a, b, at = (each - corners[:, 0] for each in (corners[:, 1], corners[:, 2], uvs))
    area = _cross(a, b)
    area[area == 0] = np.inf
    return np.column_stack([_cross(at, b) / area, _cross(a, at) / area])


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])


class Frames:
    """Triangles as mt_frames describes them. An engine's frames follow the object's `scale`, but
    the tilts in its maps do not, so those are baked for that scale."""

    def __init__(self, uvs: Array, normals: Array, tangents: Array, scale: Array) -> None:
        self.uvs = core.as_array(np.nan_to_num(uvs), np.float32, (-1, 3, 2), "the UVs")
        self._squeeze = None
        if np.ptp(scale) > 1e-4 * scale.max():
            self._squeeze = (1 / scale).astype(np.float32)
            normals = unit(normals.reshape(-1, 3) / scale).reshape(-1, 3, 3)
            stretched = unit(tangents[..., :3].reshape(-1, 3) * scale).reshape(-1, 3, 3)
            tangents = np.concatenate([stretched, tangents[..., 3:]], axis=2)
        self._normals = core.as_array(normals, np.float32, (len(uvs), 3, 3), "the normals")
        self._tangents = core.as_array(tangents, np.float32, (len(uvs), 3, 4), "the tangents")

    @functools.cached_property
    def repeats(self) -> bool:
        """Whether the UVs leave the unit square."""
        return bool(np.abs(self.uvs - 0.5).max() > 0.5 + SQUARE_SLACK)

    def in_tangent_space(self, normals: Normals, triangles: Array, uvs: Array) -> Array:
        triangles = core.as_array(triangles, np.int32, (-1,), "the triangles")
        uvs = core.as_array(uvs, np.float32, (len(triangles), 2), "the UVs")
        found = core.as_array(normals(triangles, uvs), np.float32, (len(uvs), 3), "the normals")
        found = found if self._squeeze is None else found * self._squeeze
        frames = core.new(
            "mt_frames",
            triangle_count=len(self.uvs),
            uvs=core.pointer(self.uvs),
            normals=core.pointer(self._normals),
            tangents=core.pointer(self._tangents),
        )
        points = core.pointer(triangles), core.pointer(uvs), len(uvs)
        status = core.library().mt_to_tangent_space(
            frames, *points, core.new_job(), core.pointer(found)
        )
        core.check(status, "mesh")
        return found


@dataclass(frozen=True)
class _Probes:
    """Centres of texels, spread evenly over a surface."""

    triangles: Array
    uvs: Array
    texels: Array


@dataclass(eq=False)
class Piece:
    """Triangles that are to share one map. `relief` and `detail` give normals in object space: the
    displaced surface's, and those that the material makes of the undisplaced one's."""

    frames: Frames
    areas: Array
    size: int
    relief: Normals
    detail: Normals | None = None

    @functools.cached_property
    def _raster(self) -> tuple[Array, Array]:
        uvs, size = self.frames.uvs, self.size
        owners, tiles = np.empty(size**2, np.int32), np.empty((size**2, 2), np.int16)
        status = core.library().mt_rasterise(
            core.pointer(uvs),
            len(uvs),
            size,
            core.new_job(),
            core.pointer(owners),
            core.pointer(tiles),
        )
        core.check(status, "normal map")
        return owners, tiles

    @functools.cached_property
    def probes(self) -> _Probes:
        random, areas = np.random.default_rng(0), np.cumsum(self.areas, dtype=float)
        triangles = np.searchsorted(areas, np.linspace(0, areas[-1], PROBES, endpoint=False))
        corners = self.frames.uvs[triangles].astype(float)
        points = np.einsum("nk,nkj->nj", random.dirichlet((1, 1, 1), PROBES), corners)
        cells = np.floor(points.clip(-1e6, 1e6) * self.size).astype(np.int64)
        uvs = (cells + 0.5) / self.size
        at = locate(corners, uvs)
        texels = (cells % self.size) @ (1, self.size)
        inside = (at.min(axis=1) > 1e-3) & (at.sum(axis=1) < 0.999) & self.covers(texels)
        return _Probes(triangles[inside], uvs[inside], texels[inside])

    def release(self) -> None:
        """Frees what is as large as the map, until it is needed again."""
        vars(self).pop("_raster", None)

    def covers(self, texels: Array | slice) -> Array:
        return np.asarray(self._raster[0][texels] >= 0)

    @property
    def has_texels(self) -> bool:
        """Whether nearly all of the surface has room in the map."""
        uvs = self.frames.uvs
        room = np.abs(_cross(uvs[:, 1] - uvs[:, 0], uvs[:, 2] - uvs[:, 0])) / 2
        total = self.areas.sum()
        return bool(self.areas[room * total < STARVED * self.areas].sum() <= MOST_STARVED * total)

    @property
    def overlaps(self) -> bool:
        probes = self.probes
        others = self._raster[0][probes.texels] != probes.triangles
        return self.frames.repeats or np.count_nonzero(others) > 0.005 * len(others)

    @property
    def agrees_with_itself(self) -> bool:
        """Whether the faces that share texels, as mirrored or tiled ones do, want them alike."""
        return _agree(self.wanted, self.at_texels(self.probes.texels))

    @functools.cached_property
    def wanted(self) -> Array:
        """The normals at the probes."""
        return self._at(self.probes.triangles, self.probes.uvs)

    def at_texels(self, texels: Array) -> Array:
        """The normals of the texels' own triangles, in tangent space."""
        owners, tiles = self._raster
        uvs = np.empty((len(texels), 2), np.float32)
        uvs[:, 1], uvs[:, 0] = np.divmod(texels, self.size)
        uvs = (uvs + np.float32(0.5)) / np.float32(self.size) + tiles.take(texels, axis=0)
        return self._at(owners.take(texels), uvs)

    @functools.cached_property
    def _shown_share(self) -> float:
        """How much of the relief the material's normals show already. A texture set's normal map
        is mostly made from its height, and would double every slope."""
        assert self.detail
        relief, detail = (
            _slopes(self.frames.in_tangent_space(each, self.probes.triangles, self.probes.uvs))
            for each in (self.relief, self.detail)
        )
        if len(relief) < 2:
            return 0
        relief = relief - relief.mean(axis=0)
        spread = float(np.square(relief).sum()) + len(relief) * UNSEEN_TILT**2 / 100
        return float(np.clip((relief * detail).sum() / spread, 0, 1))

    def _at(self, triangles: Array, uvs: Array) -> Array:
        relief = self.frames.in_tangent_space(self.relief, triangles, uvs)
        if self.detail is None:
            return relief
        detail = self.frames.in_tangent_space(self.detail, triangles, uvs)
        detail[:, :2] -= self._shown_share * _slopes(relief) * detail[:, 2:]
        # Turns the detail as the relief turns the upright (Barré-Brisebois and Hill).
        halfway, detail = relief + UP, detail * np.array([-1, -1, 1], np.float32)
        along = np.einsum("ij,ij->i", halfway, detail)[:, None] / np.maximum(halfway[:, 2:], 1e-6)
        return unit(halfway * along - detail)


def _slopes(normals: Array) -> Array:
    return np.asarray(normals[:, :2] / np.maximum(normals[:, 2:], 0.2))


def _agree(wanted: Array, found: Array) -> bool:
    allowed = AGREEMENT**2 * np.square(wanted - UP).sum() + UNSEEN_TILT**2 * len(wanted)
    return bool(np.square(wanted - found).sum() <= allowed)


class NormalMap:
    """A square map of 8-bit normals with green up, which pieces are painted into."""

    def __init__(self, size: int) -> None:
        core.require_memory(40 * size**2)
        self.size = size
        self.repeats = False
        # An alpha of 0 marks the texels that are still free.
        self._texels = np.tile(np.array([128, 128, 255, 0], np.uint8), (size**2, 1))

    def suits(self, piece: Piece) -> bool:
        """Whether the piece wants the texels that are taken about as they are."""
        found = self._texels[piece.probes.texels]
        taken = found[:, 3] > 0
        if not len(found):
            return not piece.covers(np.flatnonzero(self._texels[:, 3])).any()
        return _agree(piece.wanted[taken], found[taken, :3] / 127.5 - 1)

    def paint(self, piece: Piece) -> Work[None]:
        self.repeats |= piece.frames.repeats
        for start in range(0, self.size**2, BATCH):
            yield start / self.size**2
            batch = self._texels[start : start + BATCH]
            free = np.flatnonzero(piece.covers(slice(start, start + BATCH)) & (batch[:, 3] == 0))
            colours = np.full((len(free), 4), 255, np.uint8)
            colours[:, :3] = piece.at_texels(start + free) * np.float32(127.5) + np.float32(128)
            batch.view(np.uint32)[free] = colours.view(np.uint32)
        piece.release()

    def finish(self) -> Array:
        """Rows of RGBA from v = 0 up. Margins fill all free texels, so that no mipmap has seams."""
        status = core.library().mt_fill_margins(core.pointer(self._texels), self.size)
        core.check(status, "normal map")
        self._texels[:, 3] = 255
        return self._texels.reshape(self.size, self.size, 4)
