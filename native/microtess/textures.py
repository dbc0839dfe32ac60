"""An image's values, and the prefiltered maps that the core makes from them."""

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

Value = TypeVar("Value")


@dataclass(frozen=True)
class Plane:
    """One channel, with its first row at v = 0."""

    values: Array
    digest: int


@dataclass(frozen=True)
class Texture:
    """One or three planes for each UDIM tile. An ordinary image has the single tile 0."""

    name: str
    tiles: Mapping[int, tuple[Plane, ...]]

    @property
    def key(self) -> tuple[Hashable, ...]:
        return tuple(
            (tile, plane.values.shape, plane.digest)
            for tile, planes in self.tiles.items()
            for plane in planes
        )


def channels_for(displacement: str, channel: str) -> tuple[str, ...]:
    return (channel,) if displacement == "height" else ("red", "green", "blue")


def check_size(name: str, width: int, height: int) -> None:
    limit = core.constant("max_map_side")
    if not 0 < min(width, height) <= max(width, height) <= limit:
        raise MicrotessError(
            f"The image '{name}' is {width} x {height}; use one of 1 to {limit} pixels a side."
        )


def extract_plane(name: str, pixels: ArrayLike, channel: str, srgb: bool) -> Plane:
    """From rows x columns, or rows x columns x 1 to 4. Unsigned integers span 0..1."""
    array = numbers(pixels, "the image")
    if array.dtype.kind == "u" and array.itemsize <= 2:
        array = array / np.float32(np.iinfo(array.dtype).max)
    array = core.as_array(
        array[..., None] if array.ndim == 2 else array, np.float32, (-1, -1, -1), "the image"
    )
    height, width, channels = array.shape
    check_size(name, width, height)
    if channel == "alpha" and channels in (1, 3):
        raise MicrotessError(f"The image '{name}' has no alpha; choose another channel.")
    values, digest = np.empty((height, width), np.float32), core.ffi.new("uint64_t *")
    status = core.library().mt_extract_channel(
        core.pointer(array),
        values.size,
        channels,
        core.constant(channel),
        srgb,
        core.new_job(),
        core.pointer(values),
        digest,
    )
    core.check(status, f"image '{name}'")
    return Plane(values, digest[0])


def create_map(
    name: str, plane: Plane, wraps: tuple[str, str], smooth_terraces: bool, islands: Array | None
) -> Any:
    some = plane.values.reshape(-1)[:: plane.values.size // 4099 + 1] * 255
    terraced = smooth_terraces and np.allclose(some, np.round(some), rtol=0, atol=0.35)
    description = core.new(
        "mt_map_desc",
        values=core.pointer(plane.values),
        width=plane.values.shape[1],
        height=plane.values.shape[0],
        wrap_u=core.constant(wraps[0]),
        wrap_v=core.constant(wraps[1]),
        terrace_step=1 / 255 if terraced else 0,
        islands=core.pointer(islands),
        island_triangle_count=0 if islands is None else len(islands),
    )
    lib, handle = core.library(), core.ffi.new("mt_map **")
    core.check(lib.mt_map_create(description, core.new_job(), handle), f"image '{name}'")
    return core.ffi.gc(handle[0], lib.mt_map_free)


class Cache(Generic[Value]):
    """Keeps the most recently used values that fit a number of bytes, and always the last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Hashable, Value, int]] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], tuple[Value, int]], version: Hashable) -> Value:
        """`make` returns the value and its size. A new version replaces the old, so that painting
        or playing a sequence does not fill the cache."""
        if key not in self._entries or self._entries[key][0] != version:
            self._entries.pop(key, None)
            self._entries[key] = (version, *make())
        self._entries.move_to_end(key)
        while (
            len(self._entries) > 1
            and sum(each[2] for each in self._entries.values()) > self._capacity
        ):
            self._entries.popitem(last=False)
        return self._entries[key][1]

    def clear(self) -> None:
        self._entries.clear()
