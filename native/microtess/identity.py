"""The hash by which a file recognises a topology, a pose or a palette in every later release.

It is specified under "Identities" in docs/architecture.md, and never changes.
"""

import numpy as np

from .keys import checksum, hash_text


def identity(*parts: object) -> str:
    """Of arrays, and of None, booleans, numbers, text and lists of those. It is a decimal number
    as text, since Blender's properties hold only 32 bits."""
    described = [
        f"({part.shape}, {checksum(part)})" if isinstance(part, np.ndarray) else _literal(part)
        for part in parts
    ]
    return str(hash_text(f"[{', '.join(described)}]"))


def _literal(value: object) -> str:
    """Takes Python's own types alone, since numpy has changed how its scalars print."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if type(value) not in (type(None), bool, int, float, str):
        raise TypeError(f"An identity cannot be made from a {type(value).__name__}.")
    return repr(value)
