"""Makes a cage for a dense mesh that has none, and refines it where heights cannot follow.

The cage comes from collapsing one vertex onto another at a time. A collapse can be undone once the
vertex's neighbours at that time are back (Xia and Varshney, Dynamic View-Dependent Simplification
for Polygonal Models, 1996). So refining stays local, gives only triangles that the simplifier has
checked, and ends at the dense mesh's own.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from ...cage import Cage
from ...core import Array
from ...errors import MicrotessError
from ...progress import Work
from ..base_mesh import BaseMesh, compacted
from .simplifier import Simplifier, at_unit_size

DENSE_PER_CAGE_TRIANGLE, FEWEST, MOST = 24, 500, 100_000
# The farthest that a cage lies from the dense mesh, as a share of its diagonal.
MAX_ERROR = 0.1
# Collapses whose times are this are not made.
NEVER = np.iinfo(np.int32).max


def suitable_count(dense_triangles: int) -> int:
    return min(max(dense_triangles // DENSE_PER_CAGE_TRIANGLE, FEWEST), MOST)


def _welded(positions: Array, triangles: Array) -> Array:
    """The triangles with the borders closed that an importer split, as on any cage."""
    cage = Cage(positions, np.arange(0, triangles.size + 1, 3), triangles.ravel())
    return np.asarray(cage.welded[triangles])


def _is_whole(triangles: Array) -> Array:
    a, b, c = triangles.T
    return np.asarray((a != b) & (b != c) & (c != a))


@dataclass(frozen=True, eq=False)
class _History:
    """The dense mesh, and the collapses as mt_simplifier_write_history gives them."""

    positions: Array
    triangles: Array
    parents: Array
    times: Array

    @functools.cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """Pairs of a vertex and one of its neighbours when it went, in the order of the first."""
        starts, ends = self.triangles.ravel(), self.triangles[:, [1, 2, 0]].ravel()
        pairs = []
        while len(starts):
            starts, ends = starts.astype(np.int64), ends.astype(np.int64)
            is_first = self.times[starts] < self.times[ends]
            keys = np.where(is_first, starts << 32 | ends, ends << 32 | starts)
            keys = np.sort(keys[(starts != ends) & (is_first | (self.times[ends] != NEVER))])
            pairs.append(keys[np.diff(keys, prepend=-1) > 0])
            starts, ends = self.parents[pairs[-1] >> 32], pairs[-1] & NEVER
        keys = np.sort(np.concatenate(pairs))
        return (keys >> 32).astype(np.int32), (keys & NEVER).astype(np.int32)

    def with_neighbours(self, is_kept: Array, added: Array) -> Array:
        """The kept vertices with those that are added, and with all that these need."""
        is_kept, (firsts, others) = is_kept.copy(), self.neighbours
        while len(added := np.unique(added[~is_kept[added]]).astype(np.int32)):
            is_kept[added] = True
            starts, ends = (np.searchsorted(firsts, added, side) for side in ("left", "right"))
            counts = ends - starts
            added = others[np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())]
        return is_kept


@dataclass(frozen=True, eq=False)
class Decimation:
    """A cage on some of a dense mesh's own vertices."""

    history: _History
    is_kept: Array
    """For each dense vertex."""

    @classmethod
    def of(cls, positions: Array, triangles: Array, count: int) -> Work["Decimation"]:
        """A cage of `count` triangles, or of more if fewer would lose the shape."""
        triangles = _welded(positions, triangles)
        nothing = np.zeros((triangles.size, 2), np.float32), 2, np.empty((0, 0), np.float32)
        simplifier = Simplifier(at_unit_size(positions)[0], triangles, *nothing, makes_cage=True)
        yield from simplifier.reduce(count, MAX_ERROR)
        history = _History(positions, triangles, *simplifier.history())
        return cls(history, history.times == NEVER)

    @functools.cached_property
    def _cage(self) -> tuple[Array, Array]:
        """The dense faces that the cage's triangles stand for, and their dense vertices now."""
        onto = np.where(self.is_kept, np.arange(len(self.is_kept)), self.history.parents)
        while not self.is_kept[onto].all():
            onto = onto[onto]
        triangles = onto.astype(np.int32)[self.history.triangles]
        faces = np.flatnonzero(_is_whole(triangles))
        if not len(faces):
            raise MicrotessError("The faces of the dense mesh have no area; choose another.")
        # A border may have come to lie along another, and any user of the cage would weld those.
        triangles = _welded(self.history.positions, triangles[faces])
        return faces[_is_whole(triangles)], triangles[_is_whole(triangles)]

    @property
    def faces(self) -> Array:
        """The dense face that each triangle stands for, in rising order."""
        return self._cage[0]

    @functools.cached_property
    def is_exact(self) -> Array:
        """Which triangles are the dense mesh's own."""
        return np.asarray(self.is_kept[self.history.triangles[self.faces]].all(axis=1))

    @property
    def vertices(self) -> Array:
        """The dense vertex for each of the base mesh's."""
        return compacted(self._cage[1], len(self.is_kept))[0]

    def base_mesh(self, on_grid: bool = False) -> BaseMesh:
        """`on_grid` rounds the vertices, so that they cost half as much to store. Heights make up
        for that, but no triangle is then the dense mesh's own."""
        vertices, triangles = compacted(self._cage[1], len(self.is_kept))
        positions = self.history.positions[vertices]
        if on_grid:
            sides = positions[triangles] - positions[triangles[:, [1, 2, 0]]]
            short = np.percentile(np.linalg.norm(sides, axis=2), 5)
            grid = 2.0 ** math.floor(math.log2(max(short / 16, 1e-30)))
            positions = np.round(positions / grid) * grid
        smooth = np.zeros(triangles.shape, bool)
        return BaseMesh(positions, triangles, smooth, smooth[:, 0], own_normals=True)

    def refined(self, faces: Array, depth: int) -> "Decimation | None":
        """The cage with the last `depth` collapses of these dense faces' vertices undone, or None
        if they have none."""
        vertices = np.unique(self.history.triangles[faces])
        chain = [vertices[~self.is_kept[vertices]]]
        if not len(chain[0]):
            return None
        while not self.is_kept[chain[-1]].all():
            last = chain[-1]
            chain.append(np.where(self.is_kept[last], last, self.history.parents[last]))
        gone = np.count_nonzero(~self.is_kept[np.array(chain)], axis=0)
        added = np.array(chain)[np.maximum(gone - depth, 0), np.arange(len(gone))]
        return dataclasses.replace(self, is_kept=self.history.with_neighbours(self.is_kept, added))

    def places_in(self, coarser: "Decimation") -> Array:
        """For each triangle, the one of another cage that is the same and has the same triangles
        around it, and so the same directions; or else -1."""
        (faces, triangles), (old_faces, old_triangles) = self._cage, coarser._cage
        places = np.searchsorted(old_faces, faces).clip(max=len(old_faces) - 1)
        is_same = (old_faces[places] == faces) & (old_triangles[places] == triangles).all(axis=1)
        is_touched = np.zeros(len(self.is_kept), bool)
        is_touched[triangles[~is_same]] = True
        is_touched[np.delete(old_triangles, places[is_same], axis=0)] = True
        return np.where(is_touched[triangles].any(axis=1), -1, places)
