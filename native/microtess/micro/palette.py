"""Palettes: the arrays of vertex data that a micro-mesh's samples point into."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..settings import BAKE_OPTIONS
from ..srgb import to_srgb
from .parts import slices, taken

DEFAULTS: Mapping[str, tuple[float, ...]] = {
    "color": (0.8, 0.8, 0.8),
    "specular": (0.5,),
    "emission": (0.0, 0.0, 0.0),
    "roughness": (0.5,),
    "metallic": (0.0,),
    "alpha": (1.0,),
    "transmission": (0.0,),
    "ior": (1.5,),
    "specular_tint": (1.0, 1.0, 1.0),
    "anisotropy": (0.0,),
    "anisotropy_rotation": (0.0,),
    "diffuse_roughness": (0.0,),
    "subsurface": (0.0,),
    "subsurface_radius": (1.0, 0.2, 0.1),
    "subsurface_scale": (0.05,),
    "coat": (0.0,),
    "coat_roughness": (0.03,),
    "coat_ior": (1.5,),
    "coat_tint": (1.0, 1.0, 1.0),
    "sheen": (0.0,),
    "sheen_roughness": (0.5,),
    "sheen_tint": (1.0, 1.0, 1.0),
    "film_thickness": (0.0,),
    "film_ior": (1.33,),
}
"""A palette's channels, in their order, with the values of a palette that lacks them."""
TILT = "tilt"
"""The channel for normal maps; see tilts.py. It comes last, and is in no palette, since each tilt
would multiply the entries."""
SAMPLED: Mapping[str, tuple[float, ...]] = {**DEFAULTS, TILT: (0.0, 0.0, 0.0)}
"""All channels that a sample can have."""
MAX_ENTRIES = 1 << 16
BRIGHTEST = 65504
COLOR_STEP: float = BAKE_OPTIONS["color_step"].default
# Turns sRGB into brightness and two tints, since those hardly depend on one another.
OPPONENTS = (np.array([(1, 1, 1), (1, 0, -1), (1, -2, 1)]).T / np.sqrt([3, 2, 6])).astype(
    np.float32
)


def columns_of(channels: Sequence[str]) -> dict[str, slice]:
    """Each channel's columns in a row of these channels."""
    ends = np.cumsum([len(SAMPLED[name]) for name in channels]).tolist()
    return {
        name: slice(end - len(SAMPLED[name]), end) for name, end in zip(channels, ends, strict=True)
    }


def width_of(channels: Sequence[str]) -> int:
    return sum(len(SAMPLED[name]) for name in channels)


def in_order(names: Sequence[str] | set[str]) -> tuple[str, ...]:
    if unknown := set(names) - set(DEFAULTS):
        raise MicrotessError(f"There is no channel {unknown.pop()!r}; use {', '.join(DEFAULTS)}.")
    return tuple(name for name in DEFAULTS if name in names)


def perceived(channels: Sequence[str], values: Array) -> Array:
    """Coordinates in which a distance of 1 is one step of an 8-bit image."""
    result = np.empty(values.shape, np.result_type(values, np.float32))
    for rows in slices(slice(len(values))):
        for name, columns in columns_of(channels).items():
            own = values[rows, columns]
            if name != TILT and own.shape[1] == 3:
                result[rows, columns] = to_srgb(own) @ (255 * OPPONENTS)
            else:
                # A normal map's 255 steps run from -1 to 1.
                result[rows, columns] = own * np.float32(127.5 if name == TILT else 255)
    return result


def storable(values: Array) -> Array:
    """Rounds values to the 16-bit floats that files hold."""
    return np.asarray(np.nan_to_num(values).clip(0, BRIGHTEST).astype(np.float16), np.float32) + 0


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """The distinct rows of whole numbers in rising order, and which of them each row is."""
    spans = [(column.min(), int(np.ptp(column)) + 1) for column in rows.T if len(rows)]
    is_small = math.prod(size for _, size in spans) < 1 << 30
    codes: Array = np.zeros(len(rows), np.int32 if is_small else np.int64)
    for column, (least, size) in zip(rows.T, spans, strict=False):
        if not is_small and int(codes.max()) >= 1 << 30:
            codes = np.unique(codes, return_inverse=True)[1]
        codes *= size
        codes += column
        codes -= least
    if codes.max(initial=0) >= 8 * len(codes):
        _, firsts, numbers = np.unique(codes, return_index=True, return_inverse=True)
        return rows[firsts], numbers.astype(np.int32)
    # A picture's many samples have few codes, and a table of those needs no sorting.
    examples = np.full(codes.max() + 1, -1, np.int32)
    for part in slices(slice(len(codes))):
        examples[codes[part]] = np.arange(part.start, part.stop, dtype=np.int32)
    used = examples >= 0
    return rows[examples[used]], taken(np.cumsum(used, dtype=np.int32) - 1, codes)


@dataclass(frozen=True, eq=False)
class Palette:
    """The values of some material channels, with a row for each entry."""

    name: str
    channels: tuple[str, ...]
    values: Array
    """A row for each entry, in linear light."""
    keys: Array
    """A distinct row of whole numbers for each entry, near for those that look alike. Files name
    entries by these, since a parent's key predicts its child's and its index does not."""

    @classmethod
    def of(cls, name: str, **channels: ArrayLike) -> "Palette":
        """A palette from N x 3 values for each colour channel, and N for each other."""
        names = in_order(list(channels))
        parts = [
            core.as_array(channels[each], np.float32, (-1, 3)[: len(DEFAULTS[each]) // 3 + 1], each)
            for each in names
        ]
        if len({len(part) for part in parts}) != 1 or not 0 < len(parts[0]) <= MAX_ENTRIES:
            raise MicrotessError(
                f"A palette's channels must have 1 to {MAX_ENTRIES:,} entries, all as many."
            )
        return cls.keyed(name, names, storable(np.column_stack(parts)))

    @classmethod
    def keyed(cls, name: str, channels: tuple[str, ...], values: Array) -> "Palette":
        """A palette with new keys. Each is a cell of a grid, and the entry's rank within it."""
        cells = np.round(perceived(channels, values) / COLOR_STEP).astype(np.int32)
        numbers = distinct_rows(cells)[1]
        order = np.argsort(numbers, kind="stable")
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
        keys = np.column_stack([cells, ranks])
        return cls(name, channels, values, keys[:, np.ptp(keys, axis=0) > 0])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, channel: str) -> Array:
        """One channel's N x 3 or N x 1 values, or its default if the palette lacks it."""
        if channel in self.channels:
            return self.values[:, columns_of(self.channels)[channel]]
        return np.tile(np.array(DEFAULTS[channel], np.float32), (len(self), 1))

    def table(self, channels: Sequence[str]) -> Array:
        return np.column_stack([self[name] for name in channels])

    @functools.cached_property
    def content(self) -> tuple[tuple[str, ...], bytes, bytes]:
        """A key that is equal for palettes that can stand in for one another."""
        return self.channels, self.values.tobytes(), self.keys.tobytes()

    def nearest(self, other: "Palette") -> Array:
        """Our entry that looks most like each of the other's."""
        ours, theirs = (
            perceived(self.channels, each.table(self.channels)) for each in (self, other)
        )
        ours = ours.astype(float)
        theirs = theirs.astype(float)
        squares = (ours**2).sum(axis=1)
        batches = np.array_split(theirs, len(theirs) * len(ours) // 4_000_000 + 1)
        return np.concatenate([(squares - 2 * batch @ ours.T).argmin(axis=1) for batch in batches])


def pooled(
    name: str, channels: tuple[str, ...], keys: Array, values: Array, weights: Array
) -> tuple[Palette, Array]:
    """An entry for each distinct key, with the mean of its values; and each row's entry."""
    distinct, entries = distinct_rows(keys)
    least = 1e-6 * float(weights.mean()) + 1e-30
    sums = np.zeros((len(distinct), values.shape[1] + 1))
    # In parts, since counting makes copies in 64 bits.
    for rows in slices(slice(len(entries)), 1 << 18):
        owners, shares = entries[rows].astype(np.intp), weights[rows] + least
        for total, column in zip(sums.T, (*values[rows].T, 1), strict=True):
            total += np.bincount(owners, shares * column, len(distinct))
    means = storable(sums[:, :-1] / sums[:, -1:])
    return Palette(name, channels, means, distinct[:, np.ptp(distinct, axis=0) > 0]), entries
