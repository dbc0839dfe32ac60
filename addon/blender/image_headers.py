"""What an image file says of itself. Blender tells a size only after making room for the pixels."""

import re
import struct
from collections.abc import Iterator

import numpy as np

from microtess.core import Array

MALFORMED = (struct.error, LookupError, ValueError, OverflowError)
TIFF_WIDTH, TIFF_HEIGHT, TIFF_OFFSETS, TIFF_LENGTHS = 256, 257, (273, 324), (279, 325)
JPEG_SCAN, JPEG_FRAMES = 0xDA, set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# How a file starts, and the layout that leads to its width and height.
WIDTH_FIRST = {
    rb"\x89PNG": ">16x2I",
    rb"BM.{12}[^\x0c]": "<18x2i",
    rb"\x01\xda": ">6x2H",  # Iris
    rb"SDPX": ">772x2I",
    rb"XPDS": "<772x2I",
    rb"\x80\x2a\x5f\xd7": ">200x2I",  # Cineon
    rb"\xff\x4f\xff\x51": ">8x2I",  # Bare JPEG 2000
    rb".[\0\1][\1\2\3\x09\x0a\x0b].{13}[\x08\x0f\x10\x18\x20]": "<12x2H",  # Targa has no mark.
}
HEIGHT_FIRST = {rb"DDS ": "<12x2I", rb"8BPS": ">14x2I", rb"\0\0\0\x0cjP  .{32}.{4}ihdr": ">48x2I"}


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Each marker and its place, up to the first scan."""
    at = 2
    while data[at + 1] != JPEG_SCAN:
        yield data[at + 1], at
        at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    yield JPEG_SCAN, at


def _tiff_tags(data: bytes) -> dict[int, Array]:
    order, big = "<" if data[:2] == b"II" else ">", 43 in data[2:4]
    word, counter = ("Q", "Q") if big else ("I", "H")
    size = struct.calcsize(order + word)
    (directory,) = struct.unpack_from(order + word, data, size)
    (entries,) = struct.unpack_from(order + counter, data, directory)
    tags = {}
    for index in range(entries):
        at = directory + struct.calcsize(order + counter) + index * (4 + 2 * size)
        tag, kind, count, elsewhere = struct.unpack_from(f"{order}HH2{word}", data, at)
        if tag in (TIFF_WIDTH, TIFF_HEIGHT, *TIFF_OFFSETS, *TIFF_LENGTHS):
            dtype = np.dtype(order + {3: "u2", 4: "u4", 16: "u8"}[kind])
            start = at + 4 + size if count * dtype.itemsize <= size else elsewhere
            tags[tag] = np.frombuffer(data, dtype, count, start).astype(np.uint64)
    return tags


def is_whole(data: bytes) -> bool:
    """Blender fills in the missing part of these formats without a word."""
    try:
        if data[:2] == b"\xff\xd8":
            # From the scan on, since a thumbnail before it has an end marker too.
            return data.find(b"\xff\xd9", dict(_jpeg_segments(data))[JPEG_SCAN]) > 0
        if data[:4] == b"RIFF":
            return bool(8 + struct.unpack_from("<I", data, 4)[0] <= len(data))
        if data[:2] in (b"II", b"MM"):
            tags = _tiff_tags(data)
            ends = sum(tags[tag] for tag in TIFF_OFFSETS + TIFF_LENGTHS if tag in tags)
            return bool(np.max(ends) <= len(data))
    except MALFORMED:
        return False
    return True


def _size(data: bytes) -> tuple[int, ...] | None:
    if data[:2] == b"\xff\xd8":
        frames = [at for marker, at in _jpeg_segments(data) if marker in JPEG_FRAMES]
        return struct.unpack_from(">2H", data, frames[0] + 5)[::-1]
    if data[:2] in (b"II", b"MM"):
        tags = _tiff_tags(data)
        return int(tags[TIFF_WIDTH][0]), int(tags[TIFF_HEIGHT][0])
    if data[:4] == b"v/1\x01":
        name = b"dataWindow\0box2i\0"
        left, top, right, bottom = struct.unpack_from("<4x4i", data, data.index(name) + len(name))
        return right - left + 1, bottom - top + 1
    if data[:2] == b"#?" and (match := re.search(rb"\n[-+]Y (\d+) [-+]X (\d+)", data[:65536])):
        return int(match[2]), int(match[1])
    if data[4:8] == b"ftyp":
        # AVIF gives a size for each tile and thumbnail too.
        boxes = re.finditer(rb"\0\0\0\x14ispe", data[:65536])
        return max((struct.unpack_from(">4x2I", data, box.end()) for box in boxes), default=None)
    for start, layout in (HEIGHT_FIRST | WIDTH_FIRST).items():
        if re.match(start, data, re.DOTALL):
            return struct.unpack_from(layout, data)[:: -1 if start in HEIGHT_FIRST else 1]
    return None


def claimed_size(data: bytes) -> tuple[int, int] | None:
    """Width and height. None leaves the file to Blender, as for WebP, which cannot be too large."""
    try:
        size = _size(data)
    except MALFORMED:
        return None
    return (abs(size[0]), abs(size[1])) if size else None
