"""Cache keys, derived from the values that they stand for.

A key is the same from one run to the next, but any release may change it: that only costs a
rebuild. What a file must recognise for good gets an identity instead; see identity.py.
"""

import dataclasses
import functools
import hashlib
import weakref
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .core import Array

_PLAIN = (type(None), int, float, str, bytes)
# By the id of each living array that `unchanging` made.
_checksums: dict[int, int] = {}


class Keyed:
    """Gives a frozen dataclass a key that covers all of its fields, and is worked out once."""

    @functools.cached_property
    def key(self) -> int:
        return key_of(*_field_values(self))


def key_of(*values: object) -> int:
    """62 bits from numbers, text, arrays, and containers and dataclasses of those. An object that
    has a `key` of its own counts as that. Anything else raises TypeError."""
    return hash_text(repr(_described(values)))


def _field_values(instance: Any) -> list[object]:
    return [getattr(instance, name) for name in instance.__dataclass_fields__]


def _described(value: object) -> object:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, checksum(value)
    if (key := getattr(value, "key", None)) is not None:
        return key
    if isinstance(value, (tuple, list)):
        return [each if isinstance(each, _PLAIN) else _described(each) for each in value]
    if isinstance(value, Mapping):
        return _described(list(value.items()))
    if dataclasses.is_dataclass(value):
        return _described(_field_values(value))
    raise TypeError(f"A {type(value).__name__} has no key; pass the values that it leads to.")


def hash_text(text: str) -> int:
    """The upper 62 bits of an 8-byte BLAKE2b, so that two of Blender's integers can hold it."""
    hashed = hashlib.blake2b(text.encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), "little") >> 2


def checksum(values: Array) -> int:
    """The CRC-32 of an array's bytes, row by row."""
    if id(values) in _checksums:
        return _checksums[id(values)]
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def unchanging(values: Array, earlier: Array | None = None) -> Array:
    """A read-only copy whose checksum is remembered. `earlier` is a copy made before, which is
    returned in place of a new one if it has the same bits."""
    if earlier is not None and earlier.dtype == values.dtype and earlier.shape == values.shape:
        as_bits = f"u{min(values.itemsize, 4)}"
        if np.array_equal(values.reshape(-1).view(as_bits), earlier.reshape(-1).view(as_bits)):
            return earlier
    copy = values.copy()
    copy.flags.writeable = False
    _checksums[id(copy)] = checksum(copy)
    weakref.finalize(copy, _checksums.pop, id(copy))
    return copy
