"""Decodes image files to their stored values, and refuses damaged ones."""

import struct

import bpy
import numpy as np

from microtess import MicrotessError, core
from microtess.core import Array
from microtess.textures import check_size

SOURCE_FILE = bpy.types.Image.bl_rna.properties["source"].enum_items["FILE"].value
TIFF_OFFSETS, TIFF_LENGTHS = (273, 324), (279, 325)


def _jpeg_is_whole(data: bytes) -> bool:
    # Step over the segments before the scan, since a thumbnail in one has an end marker too.
    at = 2
    while data[at + 1] != 0xDA:
        at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return data.find(b"\xff\xd9", at) > 0


def _tiff_is_whole(data: bytes) -> bool:
    order, big = "<" if data[:2] == b"II" else ">", 43 in data[2:4]
    word, counter = ("Q", "Q") if big else ("I", "H")
    size = struct.calcsize(order + word)
    (directory,) = struct.unpack_from(order + word, data, size)
    (entries,) = struct.unpack_from(order + counter, data, directory)
    ends: Array = np.zeros(1, np.uint64)
    for index in range(entries):
        at = directory + struct.calcsize(order + counter) + index * (4 + 2 * size)
        tag, kind, count, elsewhere = struct.unpack_from(f"{order}HH2{word}", data, at)
        if tag in TIFF_OFFSETS + TIFF_LENGTHS:
            dtype = np.dtype(order + {3: "u2", 4: "u4", 16: "u8"}[kind])
            start = at + 4 + size if count * dtype.itemsize <= size else elsewhere
            ends = ends + np.frombuffer(data, dtype, count, start)
    return bool(ends.max() <= len(data))


def _is_whole(data: bytes) -> bool:
    """Blender fills in the missing part of these formats without a word."""
    try:
        if data[:2] == b"\xff\xd8":
            return _jpeg_is_whole(data)
        if data[:4] == b"RIFF":
            return bool(8 + struct.unpack_from("<I", data, 4)[0] <= len(data))
        return data[:2] not in (b"II", b"MM") or _tiff_is_whole(data)
    except (struct.error, LookupError, ValueError, OverflowError):
        return False


def read_pixels(image: bpy.types.Image, name: str) -> Array:
    width, height = image.size
    if not width:
        raise MicrotessError(
            f"'{name}' is damaged or not an image that Blender reads; "
            "save it again as PNG, TIFF or EXR."
        )
    check_size(name, width, height)
    core.require_memory(8 * width * height * image.channels)
    pixels = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels


def decode(data: bytes, name: str) -> Array:
    """Through a passing image tagged as data, which Blender neither converts nor premultiplies."""
    if not data or not _is_whole(data):
        raise MicrotessError(f"The image '{name}' is cut short; copy or download it again.")
    with bpy.data.temp_data() as scratch:
        image = scratch.images.new("Height", 1, 1, is_data=True)
        image.pack(data=data, data_len=len(data))
        # Not an assignment, which can fail during a render.
        scratch.images.foreach_set("source", [SOURCE_FILE])
        image.buffers_free()
        return read_pixels(image, name)
