"""Lists of whole numbers as a .mtess file holds them: a byte for each, which LZMA compresses, and
the low bits of large ones, which are noise."""

import lzma
import struct

import numpy as np
from numpy.typing import ArrayLike

from ..core import Array

FILTERS = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 20, "lc": 0, "lp": 0, "pb": 0}]
LENGTH = struct.Struct("<I")
_SYMBOLS = np.arange(128, dtype=np.int64)
EXTRA_BITS = np.where(_SYMBOLS < 16, 0, _SYMBOLS // 4 - 2)
BASES = np.where(_SYMBOLS < 16, _SYMBOLS, (4 + _SYMBOLS % 4) << EXTRA_BITS)


def _signed(folded: Array) -> Array:
    return np.asarray(folded >> 1 ^ -(folded & 1), np.int32)


def pack(values: ArrayLike) -> bytes:
    """Codes a list of 32-bit numbers for `Reader.take`."""
    signed = np.asarray(values, np.int32).ravel().astype(np.int64)
    folded = signed << 1 ^ signed >> 63
    symbols = folded.astype(np.uint8)
    large = np.flatnonzero(folded >= 16)
    symbols[large] = np.searchsorted(BASES, folded[large], "right") - 1
    bits = np.unpackbits(folded[large].astype("<u4").view(np.uint8), bitorder="little")
    kept = np.arange(32) < EXTRA_BITS[symbols[large], None]
    packed = lzma.compress(symbols.tobytes(), lzma.FORMAT_RAW, filters=FILTERS)
    return (
        LENGTH.pack(len(packed))
        + packed
        + np.packbits(bits[kept.ravel()], bitorder="little").tobytes()
    )


class Reader:
    """Takes lists from the front of a block. Raises ValueError where they make no sense."""

    def __init__(self, block: bytes) -> None:
        self._block = block
        self._at = 0

    def _bytes(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._block):
            raise ValueError("a list runs past its block")
        return self._block[self._at - count : self._at]

    def take(self, count: int) -> Array:
        (size,) = LENGTH.unpack(self._bytes(LENGTH.size))
        stream = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=FILTERS)
        symbols = np.frombuffer(stream.decompress(self._bytes(size), count + 1), np.uint8)
        if len(symbols) != count or not stream.eof or symbols.max(initial=0) >= len(BASES):
            raise ValueError("a list has the wrong length")
        values = _signed(symbols.view(np.int8))
        large = np.flatnonzero(symbols >= 16)
        widths = EXTRA_BITS[symbols[large]]
        starts = np.cumsum(widths) - widths
        extra = self._bytes((int(widths.sum()) + 7) // 8)
        windows: Array = np.ndarray(len(extra), "<i8", extra + bytes(8), strides=(1,))
        low_bits = windows[starts >> 3] >> (starts & 7) & (1 << widths) - 1
        values[large] = _signed(BASES[symbols[large]] + low_bits)
        return values

    def end(self) -> None:
        if self._at != len(self._block):
            raise ValueError("a block is too long")
