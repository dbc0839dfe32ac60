"""Cache keys that stay the same from one run to the next."""

import hashlib
import weakref
import zlib

import numpy as np

from .core import Array

_checksums: dict[int, int] = {}


def unchanging(values: Array, earlier: Array | None = None) -> Array:
    """A read-only copy, whose checksum is worked out once; or `earlier`, if that is such a copy."""
    if earlier is not None and earlier.dtype == values.dtype and earlier.shape == values.shape:
        ours, theirs = (
            each.reshape(-1).view(f"u{min(each.itemsize, 4)}") for each in (values, earlier)
        )
        if np.array_equal(ours, theirs):
            return earlier
    copy = values.copy()
    copy.flags.writeable = False
    _checksums[id(copy)] = _checksum(copy)
    weakref.finalize(copy, _checksums.pop, id(copy))
    return copy


def _checksum(values: Array) -> int:
    if id(values) in _checksums:
        return _checksums[id(values)]
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def digest(*parts: object) -> int:
    """62 bits from arrays, and from anything else by its repr."""
    described = [
        (part.shape, _checksum(part)) if isinstance(part, np.ndarray) else part for part in parts
    ]
    hashed = hashlib.blake2b(repr(described).encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), "little") >> 2
