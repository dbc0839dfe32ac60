"""What displaces the cage: a texture and how it lies there, or a program."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import core
from .cage import Cage
from .core import Array
from .errors import MicrotessError
from .keys import key_of
from .maps.projection import ROUND, Projection, project, uv_matrix
from .program.assembly import Program
from .settings import Settings
from .textures import Cache, Islands, Plane, Texture, create_map

KINDS = {"height": "height", "tangent": "tangent_vector", "object": "object_vector"}
# Unwrapping and quantised files leave UVs slightly outside their square.
SQUARE_SLACK = 0.005


@dataclass(frozen=True)
class Layer:
    """A texture that displaces the cage, with the surface's settings that say how."""

    texture: Texture
    uvs: Array | None
    """Per corner. None projects, as the settings say."""
    settings: Settings
    transform: Array | None = None
    """2 x 3, in place of the settings' scale, rotation and offset."""
    object_scale: tuple[float, ...] = (1, 1, 1)
    """For a tile's size in the world."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The rows and columns of its first tile."""
        return tuple(next(iter(self.texture.tiles.values()))[0].values.shape)

    def projection(self, positions: Array) -> Projection | None:
        """On a cage with this reference pose; None if UVs or a program say where it lies."""
        if self.uvs is not None or self.settings.projection == "uv":
            return None
        return project(self.settings, self.shape, positions, self.object_scale)

    def matrix(self) -> Array:
        """For UVs. A projection has its own."""
        if self.transform is not None:
            return np.array(self.transform, np.float64)
        return uv_matrix(self.settings)

    def largest_displacement(self) -> float:
        """In any one channel. A clipped map also gives 0."""
        values = [0.0] * (self.settings.extension == "clip")
        for plane in (plane for planes in self.texture.tiles.values() for plane in planes):
            values += plane.bounds
        return max(abs((each - self.settings.midlevel) * self.settings.strength) for each in values)


@dataclass(frozen=True)
class ProgramLayer:
    """A program that displaces the cage. The settings give its kind, strength, midlevel and
    filter."""

    program: Program
    images: tuple[Layer, ...]
    """Each tile of each is one of the program's images. Their UVs only help to prepare the maps."""
    uvs: Array | None
    """Per corner, for the tangents."""
    settings: Settings
    reads_pose: bool
    """Whether it reads positions or normals."""

    def largest_displacement(self) -> float:
        """In the height, or in any one component of the vector."""
        heights, *components = np.array(self.program.ranges)
        largest = max(np.abs(heights - self.settings.midlevel).max(), np.abs(components).max())
        return float(largest * abs(self.settings.strength))


def choose_uvs(settings: Settings, uvs: Array | None, owner: str) -> Array | None:
    if uvs is None and (settings.projection == "uv" or settings.displacement == "tangent"):
        remedy = "use another type" if settings.displacement == "tangent" else "choose Triplanar"
        raise MicrotessError(f"{owner} has no UV map; unwrap it, or {remedy}.")
    return uvs if settings.reads_uvs else None


def _mapped_bounds(uvs: Array, matrix: Array) -> list[float]:
    """The least u and v under the matrix, and then the greatest."""
    uvs, bounds = np.ascontiguousarray(uvs, np.float32), core.ffi.new("float[4]")
    core.library().mt_uv_bounds(core.pointer(uvs), len(uvs), matrix.ravel().tolist(), bounds)
    return list(bounds)


def _mapped(uvs: Array, matrix: Array) -> Array:
    """The UVs under the matrix, as two rows: numpy reduces those far faster than columns."""
    rows = matrix.astype(np.float32)
    return np.array([uvs[:, 0] * row[0] + uvs[:, 1] * row[1] + row[2] for row in rows])


@dataclass(frozen=True)
class Fit:
    """How UVs lie on an image without tiles."""

    wraps: tuple[str, str]
    shift: Array
    """Brings UVs that lie in one copy of the image to the first."""
    is_atlas: bool
    """Whether they lie like islands in a single copy."""


def fit_to_square(layer: Layer, given: Array | None, projection: Projection | None) -> Fit:
    """`given` are those of the layer's UVs that are in use."""
    matrix = projection.matrix if projection else layer.matrix()
    uvs = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) if given is None else given
    uvs = projection.corners if projection else uvs
    bounds, extension = _mapped_bounds(uvs, matrix), layer.settings.extension
    wraps, shift, fitting = [], [], []
    for axis in (0, 1):
        low, high = bounds[axis], bounds[axis + 2]
        square = (low + SQUARE_SLACK) // 1
        fits = high <= square + 1 + SQUARE_SLACK
        if extension not in ("auto", "repeat"):
            fits &= square == 0
        if projection and projection.kind in ROUND:
            # A turn ends where it began, so the image goes on in the direction that it runs in.
            fits &= bool(abs(matrix[axis, 0]) < 0.5)
        # Copies of a wall meet only if a map that was made to tile repeats at its borders.
        ends = fits and not (high - low > 1 - SQUARE_SLACK and layer.texture.repeats(axis))
        wraps.append(("extend" if ends else "repeat") if extension == "auto" else extension)
        shift.append(-square if fits else 0.0)
        fitting.append(fits)
    return Fit((wraps[0], wraps[1]), np.array(shift), given is not None and all(fitting))


class PreparedLayer:
    """A layer as the core takes it: `fields` are those of mt_layer."""

    def __init__(self, layer: Layer, cage: Cage, faces: Array | None, maps: Cache[Any]) -> None:
        """`faces` marks the faces that use the layer; None means all."""
        self._layer, self._cage = layer, cage
        self._corners = None if faces is None else cage.per_corner(faces)
        corner_count = cage.element_count("corner")
        self._uvs = core.optional_array(layer.uvs, np.float32, (corner_count, 2), "the UVs")
        if self._uvs is not None and not np.isfinite(self._uvs).all():
            raise MicrotessError("The UV map has values that are not finite; unwrap it again.")
        settings, tiled = layer.settings, 0 not in layer.texture.tiles
        if self._uvs is None and (tiled or settings.displacement == "tangent"):
            raise MicrotessError(f"The image '{layer.texture.name}' needs a UV map; choose UV.")
        projection = layer.projection(cage.positions)
        self._matrix = projection.matrix.copy() if projection else layer.matrix()
        wraps, atlas = ("extend", "extend"), True
        if not tiled:
            own = (
                self._uvs
                if self._uvs is None or self._corners is None
                else self._uvs[self._corners]
            )
            fit = fit_to_square(layer, own, projection)
            wraps, atlas = fit.wraps, fit.is_atlas
            self._matrix[:, 2] += fit.shift
        else:
            self._flip_within_tiles()
            self._check_tiles()
        if projection and projection.kind == "planar":
            # It is linear on each face, so UVs say it exactly.
            self._uvs = projection.planar_uvs(cage.positions)[cage.welded[cage.corner_vertices]]

        self._maps = [
            self._cached_map(maps, (tile, index), plane, wraps, atlas)
            for tile, planes in layer.texture.tiles.items()
            for index, plane in enumerate(planes)
        ]
        self._tiles = np.array(list(layer.texture.tiles), np.int32) if tiled else None
        self._handles = core.ffi.new("mt_map *[]", self._maps)
        self.fields = {
            "kind": core.constant(KINDS[settings.displacement]),
            "maps": self._handles,
            "tiles": core.pointer(self._tiles),
            "tile_count": len(layer.texture.tiles),
            "uvs": core.pointer(self._uvs),
            "transform": self._matrix.ravel().tolist(),
            "strength": settings.strength,
            "midlevel": settings.midlevel,
            "filter": settings.filter,
            "bicubic": settings.interpolation == "bicubic",
        }
        if projection and self._uvs is None:
            self.fields["mapping"] = core.constant(projection.kind)
            self.fields["frame"] = projection.frame.ravel().tolist()

    def as_images(self) -> list[dict[str, Any]]:
        """The fields of mt_image for each of its maps."""
        shift = (self._matrix - self._layer.matrix())[:, 2].tolist()
        return [{"map": x, "shift": shift, "bicubic": self.fields["bicubic"]} for x in self._maps]

    def _mapped(self, uvs: Array) -> Array:
        return _mapped(uvs, self._matrix)

    @functools.cached_property
    def _patches(self) -> Array:
        """The corners of the patches that use the layer."""
        patches = self._cage.patch_corners
        return patches if self._corners is None else patches[self._corners[patches[:, 0]]]

    def _triangles(self) -> Array:
        assert self._uvs is not None
        patches = self._patches
        corners = np.concatenate([patches[:, :3], patches[patches[:, 3] >= 0][:, [0, 2, 3]]])
        return self._mapped(self._uvs).T[corners]

    @functools.cached_property
    def _layout(self) -> int:
        return key_of(self._uvs, self._matrix, self._cage.patch_corners, self._corners)

    def _flip_within_tiles(self) -> None:
        """A negative scale in v takes the UVs off the UDIM grid. Each face then returns to its row
        of tiles, or to the mirrored one if the model's UVs run downward."""
        if self._layer.transform is not None or self._matrix[1, 1] >= 0 or self._matrix[0, 1]:
            return
        assert self._uvs is not None
        corners = self._cage.patch_corners[:, :3]
        rows = np.floor(self._mapped(self._uvs)[1][corners].mean(axis=1))
        if (rows < 0).any():
            shifts = np.zeros(len(self._uvs) + 1, np.float32)
            shifts[self._cage.patch_corners] = (np.abs(rows + 1) - rows)[:, None]
            self._uvs = self._uvs.copy()
            self._uvs[:, 1] += shifts[:-1] / self._matrix[1, 1]

    def _check_tiles(self) -> None:
        squares = np.floor(self._triangles().mean(axis=1)).astype(np.int64)
        name = self._layer.texture.name
        if ((squares < 0) | (squares > (9, 99))).any():
            raise MicrotessError(f"Some UVs lie outside the UDIM grid of '{name}'; move them in.")
        missing = np.setdiff1d(1001 + squares @ (1, 10), list(self._layer.texture.tiles))
        if missing.size:
            raise MicrotessError(
                f"The image '{name}' has no UDIM tile {missing[0]}, which the UVs use; add it."
            )

    def _cached_map(
        self,
        maps: Cache[Any],
        part: tuple[int, int],
        plane: Plane,
        wraps: tuple[str, str],
        atlas: bool,
    ) -> Any:
        """The core's map of a plane, whose tile and channel are `part`."""
        name, smooth = self._layer.texture.name, self._layer.settings.smooth_terraces

        kind = name, self._layer.settings.channel, part, wraps
        version = plane.digest, plane.values.shape, smooth

        def make() -> tuple[Any, int]:
            islands = None
            if atlas:
                row, column = divmod(max(part[0] - 1001, 0), 10)
                assert self._uvs is not None
                to_tile = self._matrix - [[0, 0, column], [0, 0, row]]
                islands = Islands(self._patches, self._uvs, to_tile)
            size = plane.values.nbytes + plane.values.size * 4 // 3
            # Meshes with different UVs share one map, unless it has a background to replace.
            sibling = maps.peek(kind, version)
            made = create_map(name, plane, wraps, smooth, islands, sibling)
            maps.get(kind, lambda: (made, 0), version)
            return made, size

        return maps.get((*kind, self._layout if atlas else None), make, version)


class PreparedProgram:
    """PreparedLayer for a program."""

    def __init__(
        self, layer: ProgramLayer, cage: Cage, faces: Array | None, maps: Cache[Any]
    ) -> None:
        sizes = {domain: cage.element_count(domain) for domain in ("point", "face", "corner")}
        self._uvs = core.optional_array(layer.uvs, np.float32, (sizes["corner"], 2), "the UVs")
        self._images = [PreparedLayer(each, cage, faces, maps) for each in layer.images]
        images = [image for each in self._images for image in each.as_images()]
        self.fields = {
            "kind": core.constant(KINDS[layer.settings.displacement]),
            "program": layer.program.create(sizes, images),
            "uvs": core.pointer(self._uvs),
            "transform": [1, 0, 0, 0, 1, 0],
            "strength": layer.settings.strength,
            "midlevel": layer.settings.midlevel,
            "filter": layer.settings.filter,
        }


def prepare(
    layer: Layer | ProgramLayer, cage: Cage, faces: Array | None, maps: Cache[Any]
) -> PreparedLayer | PreparedProgram:
    if isinstance(layer, ProgramLayer):
        return PreparedProgram(layer, cage, faces, maps)
    return PreparedLayer(layer, cage, faces, maps)
