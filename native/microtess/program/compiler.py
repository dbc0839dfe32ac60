"""Makes a layer of a displacement whose unknowns are filled in.

A height that is affine in one bilinear lookup under UVs needs no instructions. It becomes a plain
Layer, as the modifier's own Height is, which has the quickest code and which the preview can draw.
"""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..layers import Layer, ProgramLayer
from ..settings import Settings
from ..textures import Texture
from . import images
from .affine import peeled, uv_mapping
from .assembly import assemble
from .displacement import Displacement
from .expressions import ONE, ZERO, Expr, ordered, rewritten
from .footprints import Slopes
from .functions import maximum
from .images import Sampling
from .leaves import BITANGENT, HANDEDNESS, NORMAL, POSITION, SPACING, TANGENT
from .vectors import Vec


def _reading(sampling: Sampling, settings: Settings, extension: str) -> Settings:
    """The settings of a layer that reads this image. Of the modifier's it takes those that prepare
    and filter a map."""
    return Settings(
        channel=sampling.channel,
        extension=extension,
        projection="uv",
        interpolation=settings.interpolation if sampling.interpolation == "linear" else "bilinear",
        smooth_terraces=settings.smooth_terraces,
        filter=settings.filter,
    )


def _plain_layer(values: Sequence[Expr], kind: str, settings: Settings) -> Layer | None:
    """The layer for a height, or for a vector's components if only their channels differ."""
    scaled = [peeled(each) for each in values]
    first = scaled[0]
    if any(each.inner.operation != "lookup" for each in scaled):
        return None
    samplings: list[Sampling] = [each.inner.options[0] for each in scaled]
    shared = {
        (x.strength, x.midlevel, x.inner.arguments, y.extension, y.interpolation, *y.texture.tiles)
        for x, y in zip(scaled, samplings, strict=True)
    }
    s, t, needed = first.inner.arguments
    sampling, mapping = samplings[0], uv_mapping(s, t)
    if len(shared) > 1 or needed is not ONE or sampling.interpolation != "linear" or not mapping:
        return None
    tiles = {
        tile: tuple(each.texture.tiles[tile][0] for each in samplings)
        for tile in sampling.texture.tiles
    }
    chosen = dataclasses.replace(
        _reading(sampling, settings, sampling.extension.replace("repeat", "auto")),
        displacement=kind,
        strength=first.strength,
        midlevel=first.midlevel,
    )
    return Layer(Texture(sampling.texture.name, tiles), mapping[0].values, chosen, mapping[1])


def _as_plain_layer(offset: Displacement, uvs: Array | None, settings: Settings) -> Layer | None:
    used = tuple(each is not ZERO for each in offset.parts)
    if not any(used[1:]):
        return _plain_layer([offset.height], "height", settings)
    if not any(used[:4]):
        return _plain_layer([offset.x, offset.y, offset.z], "object", settings)
    if any(used[4:]):
        return None
    layer = _plain_layer([offset.tangent, offset.height, offset.bitangent], "tangent", settings)
    if layer is None or layer.uvs is not uvs:
        return None
    # A plain layer takes its tangents from the mapped UVs, which must not be turned or flipped.
    return layer if np.array_equal(np.sign(layer.matrix()[:, :2]), np.eye(2)) else None


class _Lowering:
    """Replaces placeholders by the core's operations, and collects the images that they read."""

    def __init__(self, settings: Settings) -> None:
        self.images: list[Layer] = []
        self.detail = ZERO
        self._settings = settings
        self._slopes = Slopes()
        self._first_images: dict[Hashable, int] = {}

    def _first_image(self, sampling: Sampling, s: Expr, t: Expr) -> int:
        mapping = uv_mapping(s, t)
        key = sampling, mapping and (mapping[0], mapping[1].tobytes())
        if key in self._first_images:
            return self._first_images[key]
        self._first_images[key] = sum(len(each.texture.tiles) for each in self.images)
        # The program itself fades a clipped image out, and picks the tile.
        ends = sampling.extension == "clip" or sampling.is_tiled
        extension = "extend" if ends else sampling.extension
        texture = sampling.texture
        if mapping:
            settings = _reading(sampling, self._settings, extension.replace("repeat", "auto"))
            self.images.append(Layer(texture, mapping[0].values, settings, mapping[1]))
        else:
            settings = _reading(sampling, self._settings, extension)
            for tile, planes in texture.tiles.items():
                name = f"{texture.name} {tile}" if tile else texture.name
                self.images.append(Layer(Texture(name, {0: planes}), None, settings))
        return self._first_images[key]

    def replace(self, old: Expr, arguments: tuple[Expr, ...]) -> Expr | None:
        if old.operation == "within":
            return arguments[0]
        if old.operation == "footprint":
            rate = self._slopes.rate(arguments)
            self.detail = maximum(self.detail, rate * old.options[0])
            return SPACING * rate
        if old.operation != "lookup":
            return None
        sampling: Sampling = old.options[0]
        s, t, _ = arguments
        rate = self._slopes.image_rate(s, t)
        texels = max(max(planes[0].values.shape) for planes in sampling.texture.tiles.values())
        self.detail = maximum(self.detail, rate * texels)
        first = self._first_image(sampling, s, t)
        return images.expanded(sampling, first, arguments, SPACING * rate, self._slopes)


def compile_layer(
    offset: Displacement, uvs: Array | None, settings: Settings
) -> Layer | ProgramLayer:
    """`offset` has no world height, and `uvs` give the tangents. `settings` are the modifier's."""
    if plain := _as_plain_layer(offset, uvs, settings):
        return plain
    vector = Vec(offset.x, offset.y, offset.z)
    vector += TANGENT * offset.tangent + BITANGENT * offset.bitangent
    is_height = all(each is ZERO for each in vector)
    scaled = peeled(offset.height)
    values = [scaled.inner if is_height else offset.height, *vector]
    lowering = _Lowering(settings)
    outputs = rewritten(values, lowering.replace)
    read = set(ordered(outputs))
    has_tangents = not read.isdisjoint([*TANGENT, HANDEDNESS])
    if has_tangents and uvs is None:
        raise MicrotessError("Its tangents need a UV map; unwrap the mesh.")
    return ProgramLayer(
        assemble(outputs, [(each.low, each.high) for each in values], lowering.detail),
        tuple(lowering.images),
        uvs if has_tangents else None,
        Settings(
            displacement="tangent" if has_tangents else "height" if is_height else "object",
            strength=scaled.strength if is_height else 1,
            midlevel=scaled.midlevel if is_height else 0,
            filter=settings.filter,
        ),
        reads_pose=not read.isdisjoint([*POSITION, *NORMAL]),
    )
