"""Lookups in one channel of an image, with Cycles' interpolations, extensions and UDIM tiles."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from ..textures import Texture
from .expressions import ONE, ZERO, Expr, Number, make
from .footprints import INWARD, Slopes
from .functions import clamp, equal, floor, less, select
from .intervals import Interval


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


def _nearest(sampling: Sampling, tile: int, s: Expr, t: Expr, width: Expr) -> tuple[Expr, Expr]:
    """The middle of the texel. Texels that are finer than the mesh are averaged all the same."""
    rows, columns = sampling.texture.tiles[tile][0].values.shape
    is_large = less(width, (rows * columns) ** -0.5)
    return (
        select(is_large, (floor(s * columns) + 0.5) / columns, s),
        select(is_large, (floor(t * rows) + 0.5) / rows, t),
    )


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
        tile_row, tile_column = divmod(max(tile - 1001, 0), 10)
        weight = needed * equal(column, tile_column) * equal(row, tile_row)
        at = s - column, t - row
        if sampling.interpolation == "closest":
            at = _nearest(sampling, tile, *at, width)
        options = image, int(sampling.interpolation == "cubic"), int(sampling.extension == "clip")
        value += make("image", *at, width, weight, options=options)
    return value
