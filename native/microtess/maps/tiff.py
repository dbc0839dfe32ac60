"""The parts of TIFF that OpenImageIO leaves out: GeoTIFF's tags, and blocks that it cannot decode
in Blender."""

import importlib
import importlib.util
import lzma
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .. import core
from ..core import Array
from ..textures import check_size
from .raster import cut_short, new_pixels, put


class Tag(IntEnum):
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    STRIP_OFFSETS = 273
    SAMPLES = 277
    STRIP_ROWS = 278
    STRIP_LENGTHS = 279
    PLANAR = 284
    PREDICTOR = 317
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_LENGTHS = 325
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    PIXEL_SCALE = 33550
    TIE_POINTS = 33922
    TRANSFORM = 34264
    GEO_KEYS = 34735
    GEO_TEXT = 34737
    GDAL_METADATA = 42112
    NO_DATA = 42113


# By a file's first bytes: its byte order, and the types of an offset and of a directory's length.
VARIANTS = {b"II*\0": "<IH", b"MM\0*": ">IH", b"II+\0": "<QQ", b"MM\0+": ">QQ"}
FIELD_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 8: "i2", 9: "i4", 11: "f4", 12: "f8", 16: "u8"}
SAMPLE_KINDS = {1: "u", 2: "i", 3: "f"}
GREY, RGB = 1, 2
PLAIN, LZW, DEFLATE, PACKBITS, OLD_DEFLATE, LZMA, ZSTD = 1, 5, 8, 32773, 32946, 34925, 50000
# The codecs that compress bytes, whatever those mean.
BYTE_CODECS = (PLAIN, LZW, DEFLATE, PACKBITS, OLD_DEFLATE, LZMA, ZSTD)
RARE_CODECS = {34887: "LERC", LZMA: "LZMA", ZSTD: "ZSTD", 50001: "WebP", 50002: "JPEG XL"}

Decompress = Callable[[bytes, int, int], bytes]
"""Gives at most so many rows of so many bytes, and fewer if the data is damaged."""


def _inflate(data: bytes, rows: int, row_bytes: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, rows * row_bytes)
    except zlib.error:
        return b""


def _unlzma(data: bytes, rows: int, row_bytes: int) -> bytes:
    try:
        return lzma.LZMADecompressor(memlimit=1 << 28).decompress(data, rows * row_bytes)
    except lzma.LZMAError:
        return b""


def _unzstd(data: bytes, rows: int, row_bytes: int) -> bytes:
    zstandard = importlib.import_module("zstandard")
    try:
        return bytes(zstandard.ZstdDecompressor().stream_reader(data).read(rows * row_bytes))
    except zstandard.ZstdError:
        return b""


CODECS: dict[int, Decompress] = {
    PLAIN: lambda data, rows, row_bytes: data[: rows * row_bytes],
    DEFLATE: _inflate,
    LZMA: _unlzma,
}
# Blender's own builds have this module. Those of distributions decode ZSTD in OpenImageIO instead.
if importlib.util.find_spec("zstandard"):
    CODECS[ZSTD] = _unzstd


@dataclass(frozen=True)
class Tiff:
    """A file's first directory."""

    path: Path
    byte_order: str
    tags: dict[int, Array]

    def number(self, tag: Tag, default: int = 1) -> int:
        values = self.tags.get(tag)
        return int(values[0]) if values is not None and values.dtype.kind in "iu" else default

    def numbers(self, tag: Tag) -> list[float]:
        return list(self.tags[tag][:4096].tolist()) if tag in self.tags else []

    def text(self, tag: Tag) -> str:
        return self.tags[tag].tobytes().decode("latin-1").strip("\0") if tag in self.tags else ""

    @property
    def dtype(self) -> np.dtype[np.generic] | None:
        """None if numpy has no type for the samples."""
        kind, bits = SAMPLE_KINDS.get(self.number(Tag.SAMPLE_FORMAT)), self.number(Tag.BITS)
        known = kind and bits in (8, 16, 32, 64) and (kind, bits) != ("f", 8)
        return np.dtype(f"{self.byte_order}{kind}{bits // 8}") if known else None

    @property
    def is_grey(self) -> bool:
        return self.number(Tag.PHOTOMETRIC) == GREY

    @property
    def has_alpha(self) -> bool:
        return self.number(Tag.EXTRA_SAMPLES, 0) in (1, 2)

    @property
    def blocks(self) -> tuple[Array, Array]:
        """The offset and length of each tile or strip."""
        tiled = Tag.TILE_OFFSETS in self.tags
        offsets = self.tags.get(Tag.TILE_OFFSETS if tiled else Tag.STRIP_OFFSETS)
        lengths = self.tags.get(Tag.TILE_LENGTHS if tiled else Tag.STRIP_LENGTHS)
        if offsets is None or lengths is None or len(offsets) != len(lengths):
            raise cut_short(self.path.name)
        with np.errstate(invalid="ignore"):
            return offsets.astype(np.uint64), lengths.astype(np.uint64)

    @property
    def codec(self) -> int:
        return self.number(Tag.COMPRESSION)

    @property
    def is_misread(self) -> bool:
        """Whether OpenImageIO fails on it, or returns zeros: it has 64-bit integers, 64-bit floats
        in tiles, a codec that Blender's build lacks, or blocks that are left out as void."""
        is_wide = self.number(Tag.BITS) == 64 and (
            Tag.TILE_OFFSETS in self.tags or self.number(Tag.SAMPLE_FORMAT) != 3
        )
        is_rare = self.codec in RARE_CODECS and self.codec in CODECS
        return is_wide or is_rare or not self.blocks[1].all()

    @property
    def is_decodable(self) -> bool:
        """Whether `decode` takes it."""
        is_plain = self.number(Tag.PHOTOMETRIC) in (GREY, RGB)
        return is_plain and self.codec in BYTE_CODECS and self.dtype is not None


def as_grey_image(codec: int, data: bytes, rows: int, row_bytes: int) -> bytes:
    """A TIFF file whose pixels are the bytes of one compressed block, for another decoder."""
    fields = {
        Tag.WIDTH: row_bytes,
        Tag.HEIGHT: rows,
        Tag.BITS: 8,
        Tag.COMPRESSION: codec,
        Tag.PHOTOMETRIC: GREY,
        Tag.STRIP_OFFSETS: 8,
        Tag.STRIP_ROWS: rows,
        Tag.STRIP_LENGTHS: len(data),
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in fields.items())
    directory = struct.pack("<H", len(fields)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    if offset + size > file.seek(0, 2):
        raise cut_short(Path(file.name).name)
    file.seek(offset)
    return file.read(size)


def read_directory(path: Path) -> Tiff | None:
    """None if the file is no TIFF."""
    with path.open("rb") as file:
        variant = VARIANTS.get(file.read(4))
        if variant is None:
            return None
        order = variant[0]
        word, counter = (struct.Struct(order + each) for each in variant[1:])
        entry = struct.Struct(f"{order}HH{variant[1]}{word.size}s")
        (start,) = word.unpack(_read(file, word.size, word.size))
        (count,) = counter.unpack(_read(file, start, counter.size))
        entries = _read(file, start + counter.size, min(count, 1 << 16) * entry.size)
        tags, wanted = {}, set(Tag)
        for tag, kind, length, data in entry.iter_unpack(entries):
            if tag in wanted and kind in FIELD_TYPES and length:
                wanted.remove(tag)
                dtype = np.dtype(order + FIELD_TYPES[kind])
                if length * dtype.itemsize > word.size:
                    data = _read(file, word.unpack(data)[0], length * dtype.itemsize)
                tags[tag] = np.frombuffer(data, dtype, length)
    return Tiff(path, order, tags)


def _unpredicted(
    data: bytes, dtype: np.dtype[np.generic], shape: tuple[int, ...], predictor: int
) -> Array:
    """A block's samples as rows x columns x channels."""
    rows, _, channels = shape
    if predictor == 3:
        # A row holds the highest byte of all samples, then the next, and so on, as differences.
        steps = np.frombuffer(data, np.uint8).reshape(rows, -1, channels)
        planes = steps.cumsum(axis=1, dtype=np.uint8).reshape(rows, dtype.itemsize, -1)
        joined = np.ascontiguousarray(planes.transpose(0, 2, 1))
        return joined.view(dtype.newbyteorder(">")).reshape(shape)
    if predictor == 2:
        words = f"u{dtype.itemsize}"
        differences = np.frombuffer(data, dtype.byteorder + words).reshape(shape)
        return differences.cumsum(axis=1, dtype=words).view(dtype.newbyteorder("="))
    return np.frombuffer(data, dtype).reshape(shape)


def decode(tiff: Tiff, channels: int, void: float, decompress: Decompress) -> Array:
    """The first channels of a file that `is_decodable`. Missing blocks get `void`."""
    name, dtype = tiff.path.name, tiff.dtype
    assert dtype is not None
    width, height, samples = map(tiff.number, (Tag.WIDTH, Tag.HEIGHT, Tag.SAMPLES))
    block_width = tiff.number(Tag.TILE_WIDTH, width)
    block_height = tiff.number(Tag.TILE_HEIGHT, min(tiff.number(Tag.STRIP_ROWS, height), height))
    check_size(name, width, height)
    planes = samples if tiff.number(Tag.PLANAR) == 2 else 1
    offsets, lengths = tiff.blocks
    if min(block_width, block_height, channels) < 1 or block_width * block_height > 1 << 30:
        raise cut_short(name)
    grid = (planes, -(-height // block_height), -(-width // block_width))
    if len(offsets) != grid[0] * grid[1] * grid[2] or not channels <= samples < 1 << 16:
        raise cut_short(name)
    core.require_memory(3 * block_width * block_height * samples // planes * dtype.itemsize)
    pixels = new_pixels(name, width, height, channels, dtype)
    predictor = 1 if tiff.codec in (PLAIN, PACKBITS) else tiff.number(Tag.PREDICTOR)
    with tiff.path.open("rb") as file:
        for index, (plane, row, column) in enumerate(np.ndindex(min(planes, channels), *grid[1:])):
            top = row * block_height
            shape = (min(block_height, height - top), block_width, samples // planes)
            row_bytes = shape[1] * shape[2] * dtype.itemsize
            block = np.broadcast_to(void, shape)
            if lengths[index]:
                packed = _read(file, int(offsets[index]), int(lengths[index]))
                data = decompress(packed, shape[0], row_bytes)
                if len(data) != shape[0] * row_bytes:
                    raise cut_short(name)
                block = _unpredicted(data, dtype, shape, predictor)
            put(pixels[..., plane : plane + shape[2]], top, column * block_width, block)
    return pixels
