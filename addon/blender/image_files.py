"""Reads image files as they are stored, through the OpenImageIO that comes with Blender."""

import dataclasses
import functools
import importlib
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, core
from microtess.core import Array
from microtess.maps import geotiff, grids, heights, tiff
from microtess.maps.raster import Land, Raster, cut_short, new_pixels, put, unit_of
from microtess.textures import check_size

from .image_channels import Layer, choose_layer

# Rows are decoded in bands, so that a large image is never held twice.
BAND_ROWS = 256
# OpenImageIO's names of types, where numpy reads them otherwise.
DTYPES = {"float": "float32", "int": "int32", "uint": "uint32"}
ARCHIVES = (".zip", ".gz", ".7z", ".tar")
UPSIDE_DOWN = 4
# What the JPEG library says of many cameras' files, which it still decodes rightly.
HARMLESS = re.compile("extraneous bytes|Invalid SOS parameters|unknown JFIF revision")


@functools.cache
def _oiio() -> Any:
    if hasattr(bpy.utils, "expose_bundled_modules"):
        bpy.utils.expose_bundled_modules()
    try:
        return importlib.import_module("OpenImageIO")
    except ImportError:
        raise MicrotessError(
            "This Blender lacks OpenImageIO's Python module, which reads images; install your "
            "distribution's python3-openimageio, or for the bpy module run "
            "'pip install OpenImageIO'."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file if the system refuses it meanwhile."""
    try:
        yield
    except FileNotFoundError:
        raise MicrotessError(
            f"The image '{path}' is missing; restore it or choose another."
        ) from None
    except OSError as error:
        raise MicrotessError(
            f"The image '{path}' cannot be read ({error.strerror}); check the file."
        ) from None


def _unreadable(path: Path) -> MicrotessError:
    directory = tiff.read_directory(path)
    if codec := directory and tiff.RARE_CODECS.get(directory.codec):
        return MicrotessError(
            f"The image '{path.name}' has {codec} compression, which this Blender cannot read; "
            "save it with DEFLATE, as 'gdal_translate -co COMPRESS=DEFLATE' does."
        )
    if path.suffix.lower() in ARCHIVES:
        return MicrotessError(f"'{path.name}' is an archive; unpack it, and choose the map in it.")
    return MicrotessError(
        f"'{path.name}' is damaged, cut short or not an image that Blender reads; copy it again, "
        "or save it as PNG, TIFF or EXR."
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    wishes = _oiio().ImageSpec()
    wishes.attribute("oiio:UnassociatedAlpha", 1)
    file = _oiio().ImageInput.open(str(path), wishes)
    if file is None:
        # An error that nobody fetches is printed at exit.
        _oiio().geterror()
        raise _unreadable(path)
    try:
        yield file
    finally:
        file.geterror()
        file.close()


def _layer_of(path: Path, file: Any) -> Layer:
    if file.format_name() != "openexr":
        spec = file.spec()
        colours = 3 if spec.nchannels - (spec.alpha_channel >= 0) >= 3 else 1
        has_alpha = spec.alpha_channel >= colours or spec.nchannels == colours + 1
        alpha = [max(spec.alpha_channel, colours)] if has_alpha else []
        return Layer(0, (*range(colours), *alpha))
    parts: list[tuple[str, tuple[str, ...]]] = []
    while file.seek_subimage(len(parts), 0):
        parts.append((file.spec().getattribute("name") or "", file.spec().channelnames))
    return choose_layer(path.name, parts)


def _stored_type(spec: Any, layer: Layer) -> Any:
    kinds = [spec.channelformat(each) for each in layer.channels]
    return max(kinds, key=lambda kind: (kind.size(), str(kind) == "float"))


def _dtype(kind: Any) -> np.dtype[np.generic]:
    return np.dtype(DTYPES.get(str(kind), str(kind)))


def _read_band(file: Any, spec: Any, layer: Layer, top: int, bottom: int) -> Array | None:
    """None if the file is damaged there."""
    first, end = min(layer.channels), max(layer.channels) + 1
    rows, rest = (spec.y + top, spec.y + bottom), (first, end, _stored_type(spec, layer))
    if spec.tile_width:
        columns, slices = (spec.x, spec.x + spec.width), (spec.z, spec.z + 1)
        band = file.read_tiles(layer.part, 0, *columns, *rows, *slices, *rest)
    else:
        band = file.read_scanlines(layer.part, 0, *rows, spec.z, *rest)
    # Some readers report an error and still return rows, which they have made up.
    if band is None or not all(map(HARMLESS.search, file.geterror().splitlines())):
        return None
    band = band.reshape(bottom - top, spec.width, end - first)
    in_order = layer.channels == tuple(range(first, end))
    return np.asarray(band if in_order else band[..., np.subtract(layer.channels, first)])


def _decode(path: Path, file: Any, layer: Layer) -> Array:
    spec = file.spec()
    dtype = _dtype(_stored_type(spec, layer))
    pixels = new_pixels(path.name, spec.width, spec.height, len(layer.channels), dtype)
    block = spec.tile_height or max(spec.get_int_attribute("tiff:RowsPerStrip", 1), 1)
    block = block if spec.tile_height or block <= 4 * BAND_ROWS else 1
    rows = math.ceil(BAND_ROWS / block) * block
    for top in range(0, spec.height, rows):
        band = _read_band(file, spec, layer, top, min(top + rows, spec.height))
        if band is None:
            raise _unreadable(path)
        put(pixels, top, 0, band)
    return pixels


def _open_image(path: Path, closing: ExitStack, first_band: bool = False) -> Raster:
    """With `first_band`, further bands are left out unless they are alpha."""
    # It stays open, since opening a progressive JPEG takes half the time of decoding it.
    file = closing.enter_context(_opened(path))
    layer = _layer_of(path, file)
    file.seek_subimage(layer.part, 0)
    spec = file.spec()
    check_size(path.name, spec.width, spec.height)
    if spec.deep or str(spec.format) == "unknown":
        raise _unreadable(path)
    if first_band:
        layer = Layer(0, (0, spec.alpha_channel) if spec.alpha_channel > 0 else (0,))
    dtype = _dtype(_stored_type(spec, layer))
    is_whole = len(layer.channels) == spec.nchannels and "." not in "".join(spec.channelnames)
    is_whole &= layer.part == 0
    return Raster(
        path.name,
        functools.partial(_decode, path, file, layer),
        unit_of(dtype),
        is_picture=dtype.kind == "u" and dtype.itemsize <= 2,
        orientation=spec.get_int_attribute("Orientation", 1),
        is_ordinary=is_whole and dtype.name in ("uint8", "uint16", "float16", "float32"),
    )


def _decode_blocks(directory: tiff.Tiff, channels: int, void: float) -> Array:
    """Where Python lacks the codec, OpenImageIO unpacks each block as an image of its own."""
    if directory.codec in tiff.CODECS:
        return tiff.decode(directory, channels, void, tiff.CODECS[directory.codec])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, directory.path.name)

        def decompress(data: bytes, rows: int, row_bytes: int) -> bytes:
            path.write_bytes(tiff.as_grey_image(directory.codec, data, rows, row_bytes))
            with _opened(path) as file:
                block = _read_band(file, file.spec(), Layer(0, (0,)), 0, rows)
            if block is None:
                raise _unreadable(directory.path)
            return block.tobytes()

        return tiff.decode(directory, channels, void, decompress)


def _open_tiff(directory: tiff.Tiff, closing: ExitStack) -> Raster:
    path, samples = directory.path, directory.number(tiff.Tag.SAMPLES)
    is_elevation, no_data = geotiff.holds_elevations(directory), geotiff.no_data(directory)
    offsets, lengths = directory.blocks
    if (offsets + lengths).max() > path.stat().st_size:
        raise cut_short(path.name)
    if directory.is_misread:
        if not directory.is_decodable:
            raise _unreadable(path)
        channels = 1 + directory.has_alpha if is_elevation else min(samples, 4)
        # GDAL reads a missing block as 0 where no value marks voids.
        void = no_data if directory.text(tiff.Tag.NO_DATA) else 0
        unit = unit_of(directory.dtype)
        read = functools.partial(_decode_blocks, directory, channels, void)
        raster = Raster(path.name, read, unit, is_picture=unit > 1)
    else:
        raster = _open_image(path, closing, is_elevation)
    return dataclasses.replace(
        raster,
        orientation=UPSIDE_DOWN if geotiff.is_south_up(directory) else raster.orientation,
        no_data=no_data if is_elevation or (samples == 1 and directory.is_grey) else None,
        land=geotiff.land(directory),
    )


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    """Reads the header of any image or elevation file. The pixels can be read inside this."""
    with reading(path), ExitStack() as closing:
        if opener := grids.OPENERS.get(path.suffix.lower()):
            yield opener(path)
        elif directory := tiff.read_directory(path):
            yield _open_tiff(directory, closing)
        else:
            yield _open_image(path, closing)


def read_file(path: Path) -> Array:
    """A file's values as floats: rows x columns x channels, from the bottom row up."""
    with open_raster(path) as raster:
        return raster.read() / np.float32(raster.unit)


def land_of(path: Path, channel: str = "mean") -> Land:
    """The size of a file's land and the unit of its heights, as far as it states them. `channel` is
    the setting with which it will be read."""
    with open_raster(path) as raster:
        return heights.land_of(raster, channel)


def read_pixels(image: bpy.types.Image, name: str) -> Array:
    """The pixels that Blender holds for an image, as floats."""
    width, height = image.size
    if not width:
        raise cut_short(name)
    check_size(name, width, height)
    core.require_memory(8 * width * height * image.channels)
    pixels = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels
