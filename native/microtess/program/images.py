"""Lookups in one channel of an image, with Cycles' interpolations, extensions and UDIM tiles."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from ..textures import Texture
from .expressions import ONE, ZERO, Expr, Number, make
from .footprints import INWARD, Slopes
from .functions import clamp, equal, floor, less, maximum, minimum, mix, select
from .intervals import Interval

Tap = Callable[[Expr, Expr, Expr], Expr]
"""The bilinear value at two coordinates, times a weight."""


@dataclass(frozen=True)
class Sampling:
    """A texture of one channel, and how to read it. Channels with equal values compare equal, so
    a grey image is read once however its colour is used."""

    texture: Texture = field(compare=False)
    channel: str = field(compare=False)
    span: Interval
    interpolation: str
    """linear, closest or cubic, which is a B-spline."""
    extension: str
    """repeat, extend, mirror or clip."""
    contents: Hashable = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "contents", self.texture.key)

    @property
    def is_tiled(self) -> bool:
        return 0 not in self.texture.tiles


def lookup(sampling: Sampling, s: Expr, t: Expr, needed: Number = 1) -> Expr:
    """A placeholder for the filtered value. Where `needed` is 0 rather than 1, it is 0."""
    low, high = sampling.span
    if sampling.extension == "clip" or sampling.is_tiled or needed not in (1, ONE):
        low, high = min(low, 0), max(high, 0)
    # An even image stays a lookup, so that it is checked and previewed like any other.
    high = high if low < high else low + 1e-6 * max(abs(low), 1)
    return make("lookup", s, t, needed, options=(sampling,), span=(low, high))


def _spline_taps(x: Expr, size: int) -> tuple[Expr, Expr, Expr]:
    """Two coordinates whose linear samples make a cubic B-spline, and the second one's share
    (Sigg and Hadwiger, Fast Third-Order Texture Filtering, 2005)."""
    texel = floor(x * size - 0.5)
    f = x * size - 0.5 - texel
    first, last = (1 - f) * (1 - f) * (1 - f) * (1 / 6), f * f * f * (1 / 6)
    share = ((f * (-1 / 3) + 0.5) * f + 0.5) * f + 1 / 6
    return (texel + 0.5 - first / (1 - share)) / size, (texel + 1.5 + last / share) / size, share


def _interpolated(
    sampling: Sampling, tile: int, tap: Tap, s: Expr, t: Expr, width: Expr, weight: Expr
) -> Expr:
    rows, columns = sampling.texture.tiles[tile][0].values.shape

    def covered(x: Expr, size: int) -> Expr:
        """How much of the filter lies on a clipped image."""
        if sampling.extension != "clip":
            return ONE
        return clamp(minimum(x, 1 - x) / maximum(width, 1 / size) + 0.5)

    def linear(x: Expr, y: Expr) -> Expr:
        return tap(x, y, weight * covered(x, columns) * covered(y, rows))

    if sampling.interpolation == "closest":
        # Texels that are finer than the mesh are averaged all the same.
        is_large = less(width, (rows * columns) ** -0.5)
        s = select(is_large, (floor(s * columns) + 0.5) / columns, s)
        t = select(is_large, (floor(t * rows) + 0.5) / rows, t)
    if sampling.interpolation != "cubic":
        return linear(s, t)
    (left, right, across), (low, high, up) = _spline_taps(s, columns), _spline_taps(t, rows)
    below, above = (mix(linear(left, y), linear(right, y), across) for y in (low, high))
    return mix(below, above, up)


def expanded(
    sampling: Sampling, first_image: int, arguments: tuple[Expr, ...], width: Expr, slopes: Slopes
) -> Expr:
    """A lookup in the core's operations. Its tiles are the images from `first_image` on."""
    s, t, needed = arguments
    column = row = value = ZERO
    if sampling.is_tiled:
        # A point on a tile's border belongs to the tile that its patch lies in.
        column, row = (floor(x + clamp(slopes.along(INWARD, x), -1e-4, 1e-4)) for x in (s, t))
    for image, tile in enumerate(sampling.texture.tiles, first_image):

        def tap(x: Expr, y: Expr, weight: Expr, image: int = image) -> Expr:
            return make("image", x, y, width, weight, options=(image,))

        tile_row, tile_column = divmod(max(tile - 1001, 0), 10)
        weight = needed * equal(column, tile_column) * equal(row, tile_row)
        value += _interpolated(sampling, tile, tap, s - column, t - row, width, weight)
    return value
