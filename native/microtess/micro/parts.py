"""Goes through long arrays in parts, so that numpy's copies fit the cache and need no new pages."""

import numpy as np

from ..core import Array

PART = 1 << 15


def slices(rows: slice, size: int = PART) -> list[slice]:
    return [slice(at, min(at + size, rows.stop)) for at in range(rows.start or 0, rows.stop, size)]


def taken(values: Array, indices: Array) -> Array:
    """values[indices], without a copy of all the indices in 64 bits."""
    result = np.empty((len(indices), *values.shape[1:]), values.dtype)
    for part in slices(slice(len(indices))):
        result[part] = values.take(indices[part], axis=0)
    return result
