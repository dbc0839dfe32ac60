"""The vertices of a glTF primitive: which it uses, their morphed normals and their weights."""

from collections.abc import Iterable

import numpy as np

from ..core import Array

LEAST_WEIGHT = 1e-4


def without_noise(steps: Array, base: Array) -> Array:
    """Directions in steps, with the base's own where they differ from it only by rounding."""
    differs = (np.abs(steps - base) > 2).view(np.uint32)
    return np.where(differs, steps.view(np.uint64), base.view(np.uint64)).view(np.int16)


def influences(groups: Iterable[Array], vertex_count: int) -> tuple[Array, Array]:
    """For each vertex the groups that it is in and its weights, the heaviest first. Rows are filled
    up to a multiple of four with the weight 0. `groups` has a weight for every vertex."""
    counts, entries = np.zeros(vertex_count, np.intp), []
    for weights in groups:
        vertices = np.flatnonzero(weights > LEAST_WEIGHT)
        entries.append((vertices, counts[vertices], weights[vertices]))
        counts[vertices] += 1
    shape = vertex_count, max(-(-int(counts.max()) // 4) * 4, 4)
    numbers, table = np.zeros(shape, np.uint16), np.zeros(shape, np.float32)
    for number, (vertices, places, weights) in enumerate(entries):
        numbers[vertices, places], table[vertices, places] = number, weights
    order = np.argsort(-table, axis=1, kind="stable")
    return np.take_along_axis(numbers, order, 1), np.take_along_axis(table, order, 1)
