"""Cache keys that stay the same from one run to the next."""

import hashlib
import zlib

import numpy as np


def digest(*parts: object) -> int:
    """62 bits from arrays, and from anything else by its repr."""
    described = [
        (part.shape, zlib.crc32(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data))
        if isinstance(part, np.ndarray)
        else part
        for part in parts
    ]
    hashed = hashlib.blake2b(repr(described).encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), "little") >> 2
