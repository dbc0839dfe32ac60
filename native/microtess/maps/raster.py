"""What every reader of an image file gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..textures import VALUE_TYPES, check_size

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937
# WGS 84.
EARTH_RADIUS, SQUARED_ECCENTRICITY = 6_378_137.0, 0.00669437999014


@dataclass(frozen=True)
class Land:
    """What a map measures in metres. A part is None where the file does not say."""

    size: tuple[float, float] | None = None
    """From west to east and from south to north, across the whole image."""
    height_unit: float | None = None
    """The height that the value 1 adds."""
    height_offset: float = 0.0
    """The height of the value 0."""


@dataclass(frozen=True)
class Raster:
    """An image whose header has been read."""

    name: str
    read: Callable[[], Array]
    """Decodes a new array of rows x columns x 1 to 4 channels, from the bottom row up."""
    unit: float = 1
    """The stored number whose value is 1."""
    is_picture: bool = False
    """Whether it holds colours from 0 to 1, whose alpha may be transparency."""
    orientation: int = 1
    """EXIF's code for how the stored rows are meant to be shown."""
    no_data: float | None = None
    """The stored number that marks a void, as NaN does too. None if the format has no voids."""
    land: Land = Land()
    is_ordinary: bool = False
    """Whether render engines read the same numbers from it."""


def unit_of(stored: DTypeLike) -> int:
    """Integers of up to 16 bits span 1 in all, so signed and unsigned ones have the same step.
    Other numbers are values as they are."""
    dtype = np.dtype(stored)
    return 256**dtype.itemsize - 1 if dtype.kind in "iu" and dtype.itemsize <= 2 else 1


def new_pixels(name: str, width: int, height: int, channels: int, stored: DTypeLike) -> Array:
    """Room for an image, in its stored type if the core samples that, and otherwise as floats."""
    check_size(name, width, height)
    dtype = np.dtype(stored).newbyteorder("=")
    dtype = dtype if dtype.name in VALUE_TYPES else np.dtype(np.float32)
    core.require_memory(width * height * (channels * dtype.itemsize + 2))
    return np.empty((height, width, channels), dtype)


def put(pixels: Array, top: int, left: int, block: Array) -> None:
    """Copies in rows as files hold them, from the top down. What overhangs the image is dropped."""
    target = pixels[::-1][top : top + block.shape[0], left : left + block.shape[1]]
    # A double that is too large for a float marks a void, and so does the infinity that it becomes.
    with np.errstate(over="ignore", invalid="ignore"):
        target[...] = block[: target.shape[0], : target.shape[1], : target.shape[2]]


def cut_short(name: str) -> MicrotessError:
    return MicrotessError(f"The image '{name}' is damaged or cut short; copy or download it again.")


def size_of_degrees(across: float, along: float, latitude: float) -> tuple[float, float]:
    """The metres that so many degrees of longitude and of latitude span, around this latitude."""
    angle = math.radians(min(max(latitude, -90), 90))
    stretch = 1 / math.sqrt(1 - SQUARED_ECCENTRICITY * math.sin(angle) ** 2)
    return (
        math.radians(across) * EARTH_RADIUS * stretch * math.cos(angle),
        math.radians(along) * EARTH_RADIUS * stretch**3 * (1 - SQUARED_ECCENTRICITY),
    )


def plausible(size: tuple[float, float]) -> tuple[float, float] | None:
    """The size, unless it is one that no land has."""
    return size if all(1e-6 < each < 1e9 for each in size) else None
