"""A mesh's material channels, as baking reads them: constants, corner values and images."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..layers import SQUARE_SLACK
from ..textures import Texture, create_map
from .base_mesh import blend, side_lengths
from .palette import BRIGHTEST, SAMPLED, TILT, columns_of, in_order, width_of
from .tilts import unit


def texels_along(uvs: Array, size: Sequence[int] | Array) -> Array:
    """The texels of an image of this width and height along each triangle's longest side."""
    return np.asarray(side_lengths(uvs * size).max(axis=1))


def _where(chosen: Array) -> Array | slice:
    """The chosen rows, as a slice if that saves copies."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


@dataclass(frozen=True, eq=False)
class CornerValues:
    """A channel that is interpolated between each triangle's corners."""

    values: Array
    """F x 3 x width."""

    def texels(self) -> Array:
        return np.ones(len(self.values))

    def at(self, triangles: Array, patch_uvs: Array, _shares: Array) -> Array:
        return blend(self.values.take(triangles, axis=0), patch_uvs)


@dataclass(frozen=True, eq=False)
class Picture:
    """A channel that is read from an image."""

    texture: Texture
    """In linear light."""
    uvs: Array
    """F x 3 x 2."""
    extension: str = "repeat"
    interpolation: str = "bilinear"
    """bilinear, bicubic or closest."""
    segments: Array | None = None
    """Each triangle's segments, if it has a cell of its own. Such cells are read unfiltered."""

    def __post_init__(self) -> None:
        if not np.isfinite(self.uvs).all():
            raise MicrotessError("The UV map has values that are not finite; unwrap it again.")

    @functools.cached_property
    def _spans(self) -> Array:
        """The mean length of each triangle's sides, in UV."""
        return np.asarray(side_lengths(self.uvs).mean(axis=1))

    @functools.cached_property
    def _maps(self) -> dict[int, list[Any]]:
        # An image that is used once must not bleed across its border.
        once = (np.abs(self.uvs - 0.5) <= 0.5 + SQUARE_SLACK).all(axis=(0, 1))
        tiled = 0 not in self.texture.tiles
        u, v = (
            "extend" if tiled or (fits and self.extension == "repeat") else self.extension
            for fits in once
        )
        return {
            tile: [create_map(self.texture.name, plane, (u, v), False, None) for plane in planes]
            for tile, planes in self.texture.tiles.items()
        }

    def texels(self) -> Array:
        """The texels along each triangle's longest side. They count four times if their edges are
        to stay hard."""
        if self.segments is not None:
            return self.segments
        size = np.max([planes[0].values.shape[::-1] for planes in self.texture.tiles.values()], 0)
        return texels_along(self.uvs, size) * (4 if self.interpolation == "closest" else 1)

    def at(self, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
        """The image's values at points of the triangles. `shares` are the samples' spacings, in
        sides of their triangles."""
        uvs = blend(self.uvs.take(triangles, axis=0), patch_uvs)
        widths = self._spans.take(triangles) * shares * 0.7
        tiles = np.zeros(len(uvs), np.int64)
        widths = widths * (self.segments is None)
        if 0 not in self._maps:
            # A sample on a tile's border belongs with its triangle.
            squares = np.floor(uvs + (self.uvs.mean(axis=1)[triangles] - uvs) * 1e-3)
            uvs = uvs - squares
            tiles = 1001 + squares @ (1, 10)
        result = np.zeros((len(next(iter(self._maps.values()))), len(uvs)), np.float32)
        for tile, maps in self._maps.items():
            here = _where(tiles == tile)
            at = uvs[here]
            wide = widths[here].astype(np.float32)
            if self.interpolation == "closest":
                size = self.texture.tiles[tile][0].values.shape[::-1]
                at = (np.floor(at * size) + 0.5) / size
            at = np.ascontiguousarray(at, np.float32)
            values = np.empty(len(at), np.float32)
            for row, each in zip(result, maps, strict=True):
                status = core.library().mt_map_sample(
                    each,
                    core.pointer(at),
                    core.pointer(wide),
                    len(at),
                    self.interpolation == "bicubic",
                    core.new_job(),
                    core.pointer(values),
                )
                core.check(status, "image")
                row[here] = values
        return result.T


@dataclass(frozen=True, eq=False)
class Scaled:
    """A channel times a constant, plus another."""

    source: "Varying"
    factor: float
    offset: float = 0.0

    def texels(self) -> Array:
        return self.source.texels()

    def at(self, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
        return self.source.at(triangles, patch_uvs, shares) * self.factor + self.offset


@dataclass(frozen=True, eq=False)
class NormalMap:
    """The tilts that a tangent-space normal map gives."""

    picture: Picture
    frames: Array
    """F x 3 x 7, from `tilts.tangent_frames`."""
    strength: float = 1.0

    def texels(self) -> Array:
        return self.picture.texels()

    def at(self, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
        x, y, z = np.split(2 * self.picture.at(triangles, patch_uvs, shares) - 1, 3, axis=1)
        tangents, normals, signs = np.split(
            blend(self.frames.take(triangles, axis=0), patch_uvs), [3, 6], 1
        )
        across = x * tangents + y * signs * np.cross(normals, tangents)
        upright = 1 + (z - 1) * min(max(self.strength, 0), 1)
        shaded = unit(self.strength * across + upright * normals)
        normals = unit(normals)
        return np.asarray(shaded - normals * (shaded * normals).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Mixed:
    """One channel of two materials that are mixed by a factor. Each counts as far as it shows."""

    factor: "Source"
    sources: tuple["Source", "Source"]
    alphas: tuple["Source", "Source"]

    @classmethod
    def of(
        cls, factor: "Source", one: Mapping[str, "Source"], other: Mapping[str, "Source"]
    ) -> dict[str, "Source"]:
        """All channels of the mix."""
        mixed: dict[str, Source] = {}
        alphas = one.get("alpha", OPAQUE), other.get("alpha", OPAQUE)
        for name in {**one, **other}:
            sources = one.get(name, SAMPLED[name]), other.get(name, SAMPLED[name])
            shown = (OPAQUE, OPAQUE) if name == "alpha" else alphas
            seen = [each for each, alpha in zip(sources, shown, strict=True) if alpha != (0.0,)]
            channel = cls(factor, sources, shown)
            if len(set(seen)) == 1:
                mixed[name] = seen[0]
            elif channel._varying:
                mixed[name] = channel
            else:
                mixed[name] = tuple(channel.at(*np.zeros((3, 1)))[0].tolist())
        return mixed

    @property
    def _varying(self) -> list["Varying"]:
        parts = self.factor, *self.sources, *self.alphas
        return [each for each in parts if not isinstance(each, tuple)]

    def texels(self) -> Array:
        return np.asarray(np.max([each.texels() for each in self._varying], axis=0))

    def at(self, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
        factor, one, other, *alphas = (
            values_at(each, triangles, patch_uvs, shares)
            for each in (self.factor, *self.sources, *self.alphas)
        )
        factor = factor.clip(0, 1)
        first, second = (1 - factor) * alphas[0], factor * alphas[1]
        return np.asarray(one + (other - one) * second / np.maximum(first + second, 1e-30))


Varying = CornerValues | Picture | Scaled | NormalMap | Mixed
Source = tuple[float, ...] | Varying
OPAQUE = SAMPLED["alpha"]


def values_at(source: Source, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
    """A row for each point, or one for all. The arguments are those of `Picture.at`."""
    if isinstance(source, tuple):
        return np.array([source], np.float32)
    return source.at(triangles, patch_uvs, shares)


@dataclass(frozen=True, eq=False)
class Material:
    name: str
    """Materials of one name share a palette."""
    channels: Mapping[str, Source]


@dataclass(frozen=True, eq=False)
class Appearance:
    """The materials of a mesh's triangles."""

    materials: Sequence[Material]
    numbers: Array
    """Each triangle's material."""
    starts: Sequence[int] = ()
    """Where several meshes are joined, the first triangle of each material's own mesh."""

    def _start(self, number: int) -> int:
        return self.starts[number] if self.starts else 0

    @functools.cached_property
    def channels(self) -> tuple[str, ...]:
        names = {name for each in self.materials for name in each.channels}
        return in_order(names - {TILT}) + (TILT,) * (TILT in names)

    def texels(self) -> Array:
        """How many samples each triangle's longest side needs."""
        result = np.ones(len(self.numbers))
        for number, material in enumerate(self.materials):
            for source in material.channels.values():
                if not isinstance(source, tuple):
                    here = np.flatnonzero(self.numbers == number)
                    result[here] = np.maximum(
                        result[here], source.texels()[here - self._start(number)]
                    )
        return result

    def at(self, triangles: Array, patch_uvs: Array, shares: Array) -> Array:
        """A row of all channels for each point. The arguments are those of `Picture.at`."""
        result = np.empty((len(triangles), width_of(self.channels)), np.float32)
        numbers = self.numbers[triangles]
        for number, material in enumerate(self.materials):
            here = _where(numbers == number)
            places = triangles[here] - self._start(number), patch_uvs[here], shares[here]
            for name, columns in columns_of(self.channels).items() if len(places[0]) else ():
                result[here, columns] = values_at(
                    material.channels.get(name, SAMPLED[name]), *places
                )
        lowest = [-(name == TILT) for name in self.channels for _ in SAMPLED[name]]
        return np.nan_to_num(result, copy=False).clip(np.array(lowest, np.float32), BRIGHTEST)
