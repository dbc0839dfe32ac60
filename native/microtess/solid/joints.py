"""Closes T-junctions, by giving a face a corner at each vertex that lies on one of its edges."""

import itertools

import numpy as np

from ..cage import Cage
from ..core import Array


class Joints:
    """A cage's faces with those corners added. Its vertices and the order of its faces stay."""

    def __init__(self, cage: Cage) -> None:
        """The cage was made with `find_joints`, and has some."""
        offsets, count = cage.face_offsets, len(cage.corner_vertices)
        following = np.arange(1, count + 1)
        following[offsets[1:] - 1] = offsets[:-1]
        corners, vertices, shares = _in_order(cage, following)
        places = corners + 1
        self.sources: Array = np.insert(np.arange(count), places, corners)
        """For each corner the cage's own, or for an added one that whose edge it lies on."""
        self.added: Array = np.insert(np.zeros(count, bool), places, True)
        self.corner_vertices: Array = np.insert(cage.corner_vertices, places, vertices)
        self._targets, self._shares = following[corners], shares
        self._numbers = np.append(np.flatnonzero(~self.added), len(self.added))
        self.face_offsets: Array = self._numbers[offsets].astype(np.int32)
        self.ngon_triangles = self._triangulated(cage, following)

    def corner_values(self, values: Array) -> Array:
        """The cage's values for all corners. Floats and byte colours blend along their edge."""
        result = values[self.sources]
        if values.dtype.kind == "f" or values.dtype == np.uint8:
            shares = self._shares.reshape(-1, *[1] * (values.ndim - 1))
            blended = (1 - shares) * result[self.added] + shares * values[self._targets]
            result[self.added] = blended if values.dtype.kind == "f" else blended.round()
        return np.asarray(result)

    def _triangulated(self, cage: Cage, following: Array) -> Array:
        """The triangles of the faces that now have more than four corners."""
        offsets, sizes = cage.face_offsets, np.diff(cage.face_offsets)
        is_larger = np.diff(self.face_offsets) > sizes
        counts = (sizes - 2) * (sizes > 4)
        starts = np.cumsum(counts) - counts
        given, parts, done = cage.ngon_triangles, [], 0
        for face in np.flatnonzero(is_larger & (np.diff(self.face_offsets) > 4)):
            parts.append(self._numbers[given[done : starts[face]]])
            done = starts[face] + counts[face]
            first, size = offsets[face], sizes[face]
            triangles = given[starts[face] : done] if size > 4 else _halves(cage, first, size)
            parts.append(np.array([t for each in triangles for t in self._split(each, following)]))
        parts.append(self._numbers[given[done : counts.sum()]])
        return np.concatenate(parts).astype(np.int32)

    def _split(self, triangle: Array, following: Array) -> list[tuple[int, int, int]]:
        """One of the cage's triangles, cut at the corners that were added to its sides."""
        a, b, c = self._numbers[triangle]
        parts = [(a, b, c)]
        for start, end in zip(triangle, np.roll(triangle, -1), strict=True):
            if following[start] != end:
                continue
            chain = [*range(self._numbers[start], self._numbers[start + 1]), self._numbers[end]]
            ends = {chain[0], chain[-1]}
            whole = next(each for each in parts if ends < set(each))
            (apex,) = set(whole) - ends
            parts.remove(whole)
            parts += [(a, b, apex) for a, b in itertools.pairwise(chain)]
        return parts


def _in_order(cage: Cage, following: Array) -> tuple[Array, Array, Array]:
    """Each joint's corner, vertex and share along the edge, sorted and without repeats."""
    corners, vertices = cage.joints.T
    start, end = cage.positions[cage.corner_vertices[[corners, following[corners]]]].astype(float)
    lengths = np.linalg.norm(end - start, axis=1)
    along = np.linalg.norm(cage.positions[vertices] - start, axis=1)
    order = np.lexsort((along, corners))
    is_new = (np.diff(corners[order], prepend=-1) > 0) | (
        np.diff(along[order], prepend=0) > 2 * cage.weld_tolerance
    )
    kept = order[is_new]
    return corners[kept], vertices[kept], (along / lengths)[kept]


def _halves(cage: Cage, first: int, size: int) -> Array:
    """A triangle, or a quad's two triangles on either side of a diagonal that lies within it."""
    if size == 3:
        return np.array([[first, first + 1, first + 2]])
    cuts = first + np.array([[[0, 1, 2], [0, 2, 3]], [[1, 2, 3], [1, 3, 0]]])
    a, b, c = np.moveaxis(cage.positions[cage.corner_vertices[cuts]].astype(float), 2, 0)
    areas = np.cross(b - a, c - a)
    return np.asarray(cuts[np.argmax((areas[:, 0] * areas[:, 1]).sum(axis=1))])
