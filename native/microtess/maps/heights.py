"""Reads an image as a user means it when choosing it as a height map: upright, without voids, and
with the channel that holds the picture. Renderers do none of this."""

import dataclasses
import math

import numpy as np

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..textures import ELEVATION_CODES, Plane, extract_plane, value_type
from .raster import Land, Raster

MIXES = ("mean", "luminance")
# Floats beyond this are metres. Sculpted and painted maps stay far below it.
LEAST_METRES = 50


def upright(pixels: Array, orientation: int) -> Array:
    """A view that is turned as an EXIF orientation says. Rows run from the bottom up in both."""
    shown = pixels[::-1]
    if orientation in (5, 6, 7, 8):
        shown = shown.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        shown = shown[:, ::-1]
    return shown if orientation in (3, 4, 7, 8) else shown[::-1]


def _fill_voids(name: str, values: Array, no_data: float, notes: list[str]) -> None:
    """Changes `values`, which are contiguous rows x columns."""
    count = core.ffi.new("int64_t *")
    status = core.library().mt_fill_voids(
        core.pointer(values),
        value_type(values),
        values.shape[1],
        values.shape[0],
        no_data if abs(no_data) < 1e38 else math.nan,
        core.new_job(),
        count,
    )
    core.check(status, f"image '{name}'")
    if count[0] == values.size:
        raise MicrotessError(f"The map '{name}' has nothing but voids; choose another.")
    if count[0]:
        notes.append(
            f"'{name}' has no data for {count[0]:,} of its {values.size:,} texels; those voids "
            "are filled from the land around them."
        )


def _elevations(raster: Raster, pixels: Array, notes: list[str]) -> Array:
    """The first channel, with its voids filled. Alpha marks voids too."""
    assert raster.no_data is not None
    has_mask = pixels.shape[2] == 2 and not pixels[..., 1].all()
    as_floats = has_mask or pixels.dtype == np.float16
    values = np.ascontiguousarray(pixels[..., 0], np.float32 if as_floats else None)
    if has_mask:
        values[pixels[..., 1] == 0] = np.nan
    _fill_voids(raster.name, values, raster.no_data, notes)
    return values[..., None]


def _decoded(raster: Raster, pixels: Array, code: str, notes: list[str]) -> Array:
    """The metres of a colour code. Its lowest height, which is black, marks a void."""
    values = extract_plane(raster.name, pixels, code, False, raster.unit).values
    if pixels.shape[2] == 4:
        values[pixels[..., 3] == 0] = np.nan
    _fill_voids(raster.name, values, ELEVATION_CODES[code], notes)
    return values[..., None]


def _is_transparency(colour: Array, alpha: Array, unit: float) -> bool:
    """Whether alpha cuts out or draws the picture, rather than holding a second map."""
    if not alpha.any() or alpha.min() == unit:
        return False
    is_cut_out = 2 * np.count_nonzero((alpha == 0) | (alpha == unit)) > alpha.size
    return bool((is_cut_out and not alpha.all()) or (colour == colour[0, 0]).all())


def _on_backdrop(raster: Raster, colour: Array, alpha: Array, notes: list[str]) -> Array:
    """The picture on white, as a viewer shows it, or on black if it is white itself."""
    cover = alpha / np.float32(raster.unit)
    lightness = np.einsum("ij,ijk->", cover, colour, dtype=float) / cover.sum(dtype=float)
    backdrop = 0 if lightness > 0.9 * raster.unit * colour.shape[2] else raster.unit
    notes.append(
        f"The transparent parts of '{raster.name}' count as {'white' if backdrop else 'black'}; "
        "choose one Channel for the stored values."
    )
    shown = np.empty(colour.shape, colour.dtype)
    for row, own, share in zip(shown, colour, cover[..., None], strict=True):
        mixed = own * share + backdrop * (1 - share)
        row[...] = mixed if colour.dtype.kind == "f" else np.rint(mixed)
    return shown


def _shown(raster: Raster, pixels: Array, notes: list[str]) -> Array:
    """The channels whose mean is the height."""
    colour = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    alpha = pixels[..., -1] if pixels.shape[2] in (2, 4) else None
    if alpha is not None and raster.is_picture and _is_transparency(colour, alpha, raster.unit):
        return _on_backdrop(raster, colour, alpha, notes)
    # A few texels are usually enough to tell that a channel is in use.
    filled = [each for each in np.moveaxis(colour, 2, 0) if each[::16, ::16].any() or each.any()]
    if not filled and alpha is not None and not raster.is_picture and (alpha != raster.unit).any():
        filled = [alpha]
    return filled[0][..., None] if len(filled) == 1 else colour


def height_planes(
    raster: Raster, channels: tuple[str, ...], srgb: bool, notes: list[str]
) -> tuple[Plane, ...]:
    """A plane for each of the channels. Adds to `notes` what the user should know of them."""
    pixels, unit = upright(raster.read(), raster.orientation), raster.unit
    stored, known = pixels, len(notes)
    if channels[0] in ELEVATION_CODES:
        pixels, unit = _decoded(raster, pixels, channels[0], notes), 1
        channels, srgb = ("mean",), False
    elif raster.no_data is not None and channels != ("alpha",):
        pixels = _elevations(raster, pixels, notes)
    elif channels[0] in MIXES:
        pixels = _shown(raster, pixels, notes)
    # Engines multiply colours by their alpha.
    is_opaque = stored.shape[2] % 2 or channels == ("alpha",) or stored[..., -1].min() == unit
    is_unchanged = len(notes) == known and (pixels.shape[2] > 2) == (stored.shape[2] > 2)
    as_rendered = bool(
        raster.is_ordinary and raster.orientation == 1 and is_unchanged and is_opaque
    )
    planes = (extract_plane(raster.name, pixels, each, srgb, unit) for each in channels)
    return tuple(dataclasses.replace(each, is_as_rendered=as_rendered) for each in planes)


def land_of(raster: Raster, channel: str, plane: Plane | None = None) -> Land:
    """Reads the pixels only if the header leaves open whether they are metres, and their `plane` is
    not given."""
    if channel in ELEVATION_CODES:
        return Land(raster.land.size, 1)
    if raster.land.height_unit is None and raster.unit == 1 and not raster.is_picture:
        plane = plane or height_planes(raster, (channel,), False, [])[0]
        if max(map(abs, plane.bounds)) > LEAST_METRES:
            return dataclasses.replace(raster.land, height_unit=1)
    return raster.land
