"""Gathers scattered points into the few places that a report can name."""

import itertools

import numpy as np

from ..core import Array
from .faces import connected

MOST_CELLS = 1 << 16


def boxes_around(points: Array, reach: float) -> Array:
    """N x 2 x 3: the low and high corner of each cluster, the one with most points first. Points
    within `reach` of each other are in one cluster."""
    if not len(points):
        return np.empty((0, 2, 3))
    offsets = points - points.min(axis=0)
    cells = (offsets / max(reach, offsets.max() / MOST_CELLS, 1e-30)).astype(np.int64)
    strides = (2 * MOST_CELLS) ** np.arange(3, dtype=np.int64)
    keys, of_points = np.unique(cells @ strides, return_inverse=True)
    pairs = []
    for step in np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ strides:
        beside = np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)
        pairs.append(np.column_stack([np.arange(len(keys)), beside])[keys[beside] == keys + step])
    clusters = connected(np.concatenate(pairs), len(keys))[of_points]
    order = np.argsort(clusters, kind="stable")
    _, starts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)
    corners = [each.reduceat(points[order], starts) for each in (np.minimum, np.maximum)]
    return np.stack(corners, axis=1)[np.argsort(-sizes, kind="stable")]
