"""Lists of whole numbers as a .mtess file holds them: a byte for each, which LZMA compresses, and
the low bits of large ones, which are noise."""

import lzma
import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ...core import Array
from ...errors import MicrotessError

FILTERS = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 20, "lc": 0, "lp": 0, "pb": 0}]
# For long lists, which are mostly noise. This search is five times as fast, for 2% more bytes.
QUICK_FILTERS = [FILTERS[0] | {"mf": lzma.MF_HC3, "depth": 1, "dict_size": 1 << 16}]
LONG_LIST = 1 << 20
LENGTH = struct.Struct("<I")
LEAST_EXPONENT, LARGEST_REAL = -100, 1e9
_SYMBOLS = np.arange(128, dtype=np.int64)
EXTRA_BITS = np.where(_SYMBOLS < 16, 0, _SYMBOLS // 4 - 2)
BASES = np.where(_SYMBOLS < 16, _SYMBOLS, (4 + _SYMBOLS % 4) << EXTRA_BITS)


def _signed(folded: Array) -> Array:
    return np.asarray(folded >> 1 ^ -(folded & 1), np.int32)


def pack(values: ArrayLike) -> bytes:
    """Codes a list of 32-bit numbers for `Reader.take`."""
    signed = np.asarray(values, np.int32).ravel()
    return pack_parts([signed], len(signed))


def pack_parts(parts: Iterable[Array], total: int) -> bytes:
    """The same for a list that comes in parts. `total` counts the numbers of all lists like it."""
    filters = QUICK_FILTERS if total > LONG_LIST else FILTERS
    compressor, stream, extras = lzma.LZMACompressor(lzma.FORMAT_RAW, filters=filters), [], []
    for signed in parts:
        folded = (signed << 1 ^ signed >> 31).view(np.uint32)
        symbols = folded.astype(np.uint8)
        large = np.flatnonzero(folded >= 16)
        symbols[large] = np.searchsorted(BASES, folded[large], "right") - 1
        bits = np.unpackbits(folded[large].astype("<u4").view(np.uint8), bitorder="little")
        extras.append(bits[(np.arange(32) < EXTRA_BITS[symbols[large], None]).ravel()])
        stream.append(compressor.compress(symbols.tobytes()))
    packed = b"".join([*stream, compressor.flush()])
    extra = np.packbits(np.concatenate(extras), bitorder="little")
    return LENGTH.pack(len(packed)) + packed + extra.tobytes()


def changes(rows: Array) -> Array:
    """The first row, and then each row less the one before."""
    return np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1]))


def sums(steps: Array) -> Array:
    """Undoes `changes`."""
    return np.cumsum(steps, axis=0, dtype=np.int32)


def within(values: Array, most: int, least: int = 0) -> Array:
    if values.size and (values.min() < least or values.max() > most):
        raise ValueError("a value is out of range")
    return values


def pack_reals(table: Array, units: ArrayLike) -> bytes:
    """Codes rows of real numbers for `Reader.take_reals`. Each column is rounded to a power of two
    that is no larger than its unit, as far as 30 bits allow."""
    columns = np.asarray(table, float).T
    largest = np.abs(columns).max(axis=1, initial=0)
    if not (largest < LARGEST_REAL).all():
        raise MicrotessError(
            f"The animation has values that are not finite, or beyond {LARGEST_REAL:g}; mend them."
        )
    finest = np.maximum(np.maximum(units, largest * 2.0**-29), 2.0**LEAST_EXPONENT)
    exponents = np.floor(np.log2(finest)).astype(np.int32)
    steps = np.round(np.ldexp(columns, -exponents[:, None])).astype(np.int32)
    return pack(exponents) + pack(changes(steps.ravel()))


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

    def take_reals(self, rows: int, columns: int) -> Array:
        exponents = within(self.take(columns), -LEAST_EXPONENT, LEAST_EXPONENT)
        steps = sums(self.take(rows * columns)).reshape(columns, rows)
        table = np.ldexp(steps.T, exponents, dtype=float)
        if not np.abs(table).max(initial=0) <= LARGEST_REAL:
            raise ValueError("a number is out of range")
        return np.asarray(table)

    def end(self) -> None:
        if self._at != len(self._block):
            raise ValueError("a block is too long")
