"""An image's values, and the prefiltered maps that the core makes from them."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .arguments import numbers
from .core import Array
from .errors import MicrotessError
from .keys import key_of

Value = TypeVar("Value")
VALUE_TYPES = ("float32", "uint8", "uint16", "int16", "float16")
"""The types that the core samples as they are."""
ELEVATION_CODES = {"terrain_rgb": -10_000, "terrarium": -32_768}
"""The channels that decode a colour to metres, each with the height of black."""


@dataclass(frozen=True)
class Plane:
    """One channel, with its first row at v = 0."""

    values: Array
    """The stored numbers, in one of VALUE_TYPES. A value is such a number divided by `unit`."""
    digest: int
    unit: float = 1
    is_as_rendered: bool = False
    """Whether an Image Texture node gives these values too."""

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return float(self.values.min()) / self.unit, float(self.values.max()) / self.unit

    @functools.cached_property
    def has_8_bit_steps(self) -> bool:
        some = self.values.reshape(-1)[:: self.values.size // 4099 + 1].astype(float)
        some *= 255 / self.unit
        return bool(np.allclose(some, np.round(some), rtol=0, atol=0.35))

    @functools.cached_property
    def continues(self) -> tuple[bool, bool]:
        """For u and for v, whether the first line of texels follows on from the last."""
        return _continues(self.values.T), _continues(self.values)


def _continues(lines: Array) -> bool:
    """The step from the last line to the first must be like those beside it, and far smaller than
    that to an unrelated line. Equal lines do not count: those meet without repeating."""

    def step(a: int, b: int) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.abs(lines[a].astype(float) - lines[b]).mean())

    if len(lines) < 8:
        return False
    unrelated = sum(step(0, len(lines) * k // 11) for k in range(1, 11)) / 10
    return 0 < step(0, -1) <= min(2 * max(step(0, 1), step(-1, -2)), unrelated / 2)


@dataclass(frozen=True)
class Texture:
    """One or three planes for each UDIM tile. An ordinary image has the single tile 0."""

    name: str
    tiles: Mapping[int, tuple[Plane, ...]]
    is_land: bool = False
    """Whether the file says that it is a piece of the Earth, which never repeats."""
    notes: tuple[str, ...] = ()
    """What the user should know of how the file was read."""

    @property
    def key(self) -> tuple[Hashable, ...]:
        return self.is_land, *(
            (tile, plane.values.shape, plane.digest)
            for tile, planes in self.tiles.items()
            for plane in planes
        )

    def repeats(self, axis: int) -> bool:
        """Whether it was made to be tiled along u (0) or v (1)."""
        return not self.is_land and any(plane.continues[axis] for plane in self.tiles[0])


def channels_for(displacement: str, channel: str) -> tuple[str, ...]:
    return (channel,) if displacement == "height" else ("red", "green", "blue")


def check_size(name: str, width: int, height: int) -> None:
    limit = core.constant("max_map_side")
    if not 0 < min(width, height) <= max(width, height) <= limit:
        raise MicrotessError(
            f"The image '{name}' is {width} x {height}; use one of 1 to {limit} pixels a side."
        )


def value_type(array: Array) -> int:
    """The mt_value_type of an array in one of VALUE_TYPES."""
    return core.constant(array.dtype.name)


def _stored_channel(pixels: Array, channel: str, srgb: bool) -> Array | None:
    """The channel's stored numbers, unless its values have to be worked out."""
    if channel == "alpha":
        return pixels[..., -1]
    if srgb or channel in ELEVATION_CODES:
        return None
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    if channel in ("red", "green", "blue"):
        return pixels[..., ("red", "green", "blue").index(channel)]
    # A few rows are usually enough to find a colour.
    is_grey = all(
        np.array_equal(rows[..., 0], rows[..., other])
        for rows in (pixels[::64], pixels)
        for other in (1, 2)
    )
    return pixels[..., 0] if is_grey else None


def _worked_out(name: str, pixels: Array, channel: str, srgb: bool, unit: float) -> Array:
    pixels = np.require(pixels, requirements=("C", "A"))
    values = np.empty(pixels.shape[:2], np.float32)
    status = core.library().mt_extract_channel(
        core.pointer(pixels),
        value_type(pixels),
        unit,
        values.size,
        pixels.shape[2],
        core.constant(channel),
        srgb,
        core.new_job(),
        core.pointer(values),
    )
    core.check(status, f"image '{name}'")
    return values


def extract_plane(
    name: str, pixels: ArrayLike, channel: str, srgb: bool, unit: float | None = None
) -> Plane:
    """From rows x columns, or rows x columns x 1 to 4. `unit` is the number whose value is 1; by
    default uint8 and uint16 span 0..1. The plane may share the pixels' memory."""
    array = numbers(pixels, "the image")
    if unit is None:
        unit = np.iinfo(array.dtype).max if array.dtype.name in ("uint8", "uint16") else 1
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.dtype.name not in VALUE_TYPES or not array.dtype.isnative:
        array = core.as_array(array, np.float32, (-1, -1, -1), "the image")
    height, width, channels = array.shape
    check_size(name, width, height)
    if not 1 <= channels <= 4:
        core.check(core.constant("bad_argument"), f"image '{name}'")
    if channel == "alpha" and channels in (1, 3):
        raise MicrotessError(f"The image '{name}' has no alpha; choose another channel.")
    if channel in ELEVATION_CODES and channels < 3:
        raise MicrotessError(f"The image '{name}' has no colours to decode; choose Mean.")
    values = _stored_channel(array, channel, srgb)
    if values is None:
        values, unit = _worked_out(name, array, channel, srgb, unit), 1
    values, digest = np.require(values, requirements=("C", "A")), core.ffi.new("uint64_t *")
    status = core.library().mt_digest(core.pointer(values), values.nbytes, core.new_job(), digest)
    core.check(status, f"image '{name}'")
    return Plane(values, key_of(digest[0], values.dtype.name, float(unit)), unit)


@dataclass(frozen=True)
class Islands:
    """Where a mesh lies on a map. mt_map_desc in microtess.h describes the fields."""

    patches: Array
    uvs: Array
    transform: Array

    def fields(self) -> dict[str, Any]:
        return {
            "island_patches": core.pointer(self.patches),
            "island_patch_count": len(self.patches),
            "island_uvs": core.pointer(self.uvs),
            "island_transform": self.transform.ravel().tolist(),
        }


def create_map(
    name: str,
    plane: Plane,
    wraps: tuple[str, str],
    smooth_terraces: bool,
    islands: Islands | None,
    sibling: Any = None,
) -> Any:
    """The core's map of a plane, which keeps the plane's values alive. `sibling` is one made before
    for other islands, which is returned if it would be the same."""
    values = plane.values
    description = core.new(
        "mt_map_desc",
        values=core.pointer(values),
        type=value_type(values),
        unit=plane.unit,
        width=values.shape[1],
        height=values.shape[0],
        wrap_u=core.constant(wraps[0]),
        wrap_v=core.constant(wraps[1]),
        terrace_step=1 / 255 if smooth_terraces and plane.has_8_bit_steps else 0,
        **(islands.fields() if islands else {}),
    )
    lib, handle = core.library(), core.ffi.new("mt_map **")
    if sibling:
        suits = core.ffi.new("int32_t *")
        core.check(lib.mt_map_suits(sibling, description, suits), f"image '{name}'")
        if suits[0]:
            return sibling
    core.check(lib.mt_map_create(description, core.new_job(), handle), f"image '{name}'")
    return core.ffi.gc(handle[0], lambda made, _borrowed=values: lib.mt_map_free(made))


class Cache(Generic[Value]):
    """Keeps the most recently used values that fit a number of bytes, and always the last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Hashable, Value, int]] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], tuple[Value, int]], version: Hashable) -> Value:
        """`make` returns the value and its size. A new version replaces the old, so that painting
        or playing a sequence does not fill the cache."""
        if key in self._entries and self._entries[key][0] == version:
            self._entries.move_to_end(key)
            return self._entries[key][1]
        self._entries.pop(key, None)
        value, size = make()
        self._entries[key] = version, value, size
        total = sum(each[2] for each in self._entries.values())
        while len(self._entries) > 1 and total > self._capacity:
            total -= self._entries.popitem(last=False)[1][2]
        return value

    def peek(self, key: Hashable, version: Hashable) -> Value | None:
        """The value if it is there, without counting as a use."""
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] == version else None

    def clear(self) -> None:
        self._entries.clear()
