"""Turns what a mesh has at its corners into the vertices of glTF, which has no corners."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..core import Array

# Directions are compared and written in steps of this fraction, as Blender's exporter does.
STEPS = 10_000
# Where a vertex has more different corners than this, the rest get a vertex each.
MOST_SHARED = 16
LEAST_WEIGHT = 1e-4


def rows(values: Array, chosen: Array) -> Array:
    """`values[chosen]`, but several times as fast for short rows."""
    return np.take(values, chosen, axis=0)


def in_steps(directions: Array) -> Array:
    """Unit vectors as whole numbers. Rows have four of them, so that each is one word."""
    steps = np.zeros((len(directions), 4), np.int16)
    scaled = directions * np.float32(STEPS)
    with np.errstate(invalid="ignore"):
        for axis, column in enumerate(np.rint(scaled, out=scaled).T):
            steps[:, axis] = column
    return steps


def without_noise(steps: Array, base: Array) -> Array:
    """Directions in steps, with the base's own where they differ from it only by rounding."""
    differs = (np.abs(steps - base) > 2).view(np.uint32)
    return np.where(differs, steps.view(np.uint64), base.view(np.uint64)).view(np.int16)


def unit(vectors: Array, spare: Sequence[float]) -> Array:
    """Normalises the vectors in place. Those without a length become `spare`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lacking = np.flatnonzero(~(lengths > 0))
    vectors[lacking], lengths[lacking] = spare, 1
    vectors /= lengths[:, None]
    return vectors


def _words(values: Array) -> Array:
    """The bits of each row, as few whole numbers as possible."""
    data = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    size = next(size for size in (8, 4, 2, 1) if data.shape[1] % size == 0)
    return data.view(f"u{size}")


def share_corners(
    corner_vertices: Array, vertex_count: int, corner_values: Iterable[Array]
) -> tuple[Array, Array]:
    """Joins the corners of a vertex that have equal values. Returns one corner for each of the new
    vertices, and the new vertex of each corner."""
    columns = [column for values in corner_values for column in _words(values).T]
    corners = np.arange(len(corner_vertices), dtype=np.int32)
    vertices, kept = corner_vertices.astype(np.intp), list[Array]()
    new_vertices: Array = np.empty(len(corners), np.int32)
    # Each round takes one corner of every vertex as its model, and settles those that equal it.
    while len(corners) and len(kept) < MOST_SHARED:
        models = np.full(vertex_count, -1, np.int32)
        models[vertices] = corners
        is_used = models >= 0
        numbers = np.cumsum(is_used, dtype=np.int32) + np.int32(sum(map(len, kept)) - 1)
        own = corners if kept else slice(None)
        new_vertices[own] = numbers[vertices]
        differs = np.zeros(len(corners), bool)
        for column in columns:
            differs |= column[models][vertices] != column[own]
        kept.append(models[is_used])
        corners, vertices = corners[differs], vertices[differs]
        # Few vertices lie on seams, so later rounds number just those.
        if len(corners) < vertex_count // 4:
            used, vertices = np.unique(vertices, return_inverse=True)
            vertex_count = len(used)
    new_vertices[corners] = sum(map(len, kept)) + np.arange(len(corners))
    return np.concatenate([*kept, corners]), new_vertices


def compacted(indices: Array, vertex_count: int) -> tuple[Array, Array]:
    """The vertices that the indices use, and the indices among just those."""
    is_used = np.zeros(vertex_count, bool)
    is_used[indices] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[indices]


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
