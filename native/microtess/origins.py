"""Meshes far from the origin, such as surveyed land, whose detail 32-bit floats cannot hold."""

import numpy as np

from .core import Array

# A mesh is far at this many times its own size from the origin. Beyond the reach of any print bed
# or game level, a few times are enough.
SIZES_AWAY, SIZES_AWAY_ON_A_MAP, MAP_DISTANCE = 1000, 8, 1e4


def local_origin(points: Array) -> Array:
    """What to subtract from these points before they become 32-bit floats: zero unless they are
    far. It is exact as a 32-bit float itself, so that an object's location can hold it."""
    if not len(points):
        return np.zeros(3)
    # By columns, which is several times as fast for short rows.
    low, high = np.array([(each.min(), each.max()) for each in points.T], float).T
    if not (np.abs([low, high]) < 1e30).all():
        return np.zeros(3)
    centre, size = (low + high) / 2, (high - low).max()
    limit = min(SIZES_AWAY * size, max(SIZES_AWAY_ON_A_MAP * size, MAP_DISTANCE))
    if size == 0 or np.abs(centre).max() <= limit:
        return np.zeros(3)
    step = 2 ** np.ceil(np.log2(size))
    return np.asarray(np.round(centre / step) * step, np.float32).astype(float)
