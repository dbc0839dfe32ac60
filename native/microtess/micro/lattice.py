"""The samples of a micro-mesh: every vertex of every level, with shared ones once."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..settings import MAX_LEVEL


class Lattice:
    """The core's numbering of a micro-mesh's samples. mt_lattice_desc in microtess.h describes the
    arguments. Values on a lattice are arrays with a row for each sample."""

    def __init__(
        self,
        triangles: ArrayLike,
        levels: ArrayLike,
        splits: ArrayLike | None = None,
        most: int = MAX_LEVEL,
    ) -> None:
        self.triangles = core.as_array(triangles, np.int32, (-1, 3), "the triangles")
        count = len(self.triangles)
        self.levels = core.as_array(levels, np.uint8, (count,), "the levels")
        self.splits = core.optional_array(splits, bool, (count, 3), "the splits")
        description = core.new(
            "mt_lattice_desc",
            vertex_count=min(int(self.triangles.max(initial=-1)) + 1, 3 * count),
            triangle_count=count,
            triangles=core.pointer(self.triangles),
            levels=core.pointer(self.levels),
            splits=core.pointer(self.splits),
            most=most,
        )
        lib = core.library()
        handle = core.ffi.new("mt_lattice **")
        starts = np.zeros(MAX_LEVEL + 2, np.int32)
        status = lib.mt_lattice_create(description, handle, core.pointer(starts))
        if status == core.constant("over_budget"):
            raise MicrotessError("The micro-mesh has too many vertices; use lower levels.")
        core.check(status, "cage")
        self.handle = core.ffi.gc(handle[0], lib.mt_lattice_free)
        self.levels = np.minimum(self.levels, np.uint8(most))
        self.top = int(self.levels.max(initial=0))
        self.size = int(starts[-1])
        self.tiers = [slice(*starts[level : level + 2].tolist()) for level in range(self.top + 1)]
        """The samples of each level."""

    @functools.cached_property
    def edges(self) -> Array:
        """The edge of each side."""
        address = core.library().mt_lattice_get_edges(self.handle)
        return core.view_of(address, np.int32, self.triangles.shape).copy()

    def face_counts(self, levels: Array) -> Array:
        """How many faces each triangle has at those levels, with its neighbours' vertices."""
        if levels.min(initial=MAX_LEVEL) == levels.max(initial=0):
            return np.full(len(levels), 4 ** int(levels[0]))
        sides = np.repeat(levels, 3)
        of_edges = np.zeros(self.edges.size, np.uint8)
        np.maximum.at(of_edges, self.edges.ravel(), sides)
        extra = (np.int64(1) << of_edges[self.edges.ravel()].astype(np.int64)) - (
            1 << sides.astype(np.int64)
        )
        return np.asarray(4 ** levels.astype(np.int64) + extra[0::3] + extra[1::3] + extra[2::3])

    @functools.cached_property
    def triangle_count(self) -> int:
        return int(self.face_counts(self.levels).sum())

    @functools.cached_property
    def parents(self) -> Array:
        """Each sample's two parents in the level before."""
        parents = np.empty((self.size, 2), np.int32)
        core.library().mt_lattice_parents(self.handle, core.pointer(parents))
        return parents

    @functools.cached_property
    def patch_uvs(self) -> tuple[Array, Array]:
        """A triangle that each sample lies on, and its (u, v) there."""
        triangles = np.empty(self.size, np.int32)
        patch_uvs = np.empty((self.size, 2), np.float32)
        core.library().mt_lattice_patch_uvs(self.handle, *map(core.pointer, (triangles, patch_uvs)))
        return triangles, patch_uvs

    def areas(self, triangle_areas: ArrayLike) -> Array:
        """The area that each sample stands for within its level."""
        given = core.as_array(triangle_areas, np.float32, self.levels.shape, "the areas")
        areas = np.empty(self.size, np.float32)
        core.library().mt_lattice_areas(self.handle, core.pointer(given), core.pointer(areas))
        return areas

    def locate(
        self,
        triangles: ArrayLike,
        patch_uvs: ArrayLike,
        shown: ArrayLike | None = None,
        most: int = MAX_LEVEL,
    ) -> Array:
        """The sample nearest to each point, at no finer level than `shown` and `most`."""
        owners = core.as_array(triangles, np.int32, (-1,), "the triangles")
        at = core.as_array(patch_uvs, np.float32, (len(owners), 2), "the patch UVs")
        levels = core.optional_array(shown, np.uint8, self.levels.shape, "the levels")
        samples = np.empty(len(owners), np.int32)
        status = core.library().mt_lattice_locate(
            self.handle,
            core.pointer(levels),
            most,
            core.pointer(owners),
            core.pointer(at),
            len(owners),
            core.new_job(),
            core.pointer(samples),
        )
        core.check(status, "lattice")
        return samples

    def samples_of(self, other: "Lattice", corners: Array | None = None) -> Array:
        """This lattice's sample for each of another's. If the other's triangles are in another
        order or turned, `corners` gives our corner for each of its own."""
        firsts = 3 * np.arange(len(other.levels)) if corners is None else corners[:, 0]
        firsts = core.as_array(firsts, np.int32, other.levels.shape, "the corners")
        samples = np.empty(other.size, np.int32)
        status = core.library().mt_lattice_match(
            self.handle, other.handle, core.pointer(firsts), core.pointer(samples)
        )
        core.check(status, "lattice")
        return samples

    def compare(self, truth: Array, values: Array) -> tuple[Array, Array]:
        """For each triangle and level, the largest and the mean squared distance of `values`
        from the finest level of `truth`."""
        wanted = core.as_array(truth.reshape(len(truth), -1), np.float32, (self.size, -1), "truth")
        given = core.as_array(values.reshape(len(values), -1), np.float32, wanted.shape, "values")
        worst, squares = np.empty((2, len(self.levels), MAX_LEVEL + 1), np.float32)
        status = core.library().mt_lattice_compare(
            self.handle,
            core.pointer(wanted),
            core.pointer(given),
            wanted.shape[1],
            core.new_job(),
            core.pointer(worst),
            core.pointer(squares),
        )
        core.check(status, "lattice")
        return worst, squares

    def descending(self, first: int = 1) -> Iterator[tuple[slice, Array, Array]]:
        """Each level's samples from that one on, with their two parents."""
        for tier in self.tiers[first:]:
            yield tier, self.parents[tier, 0], self.parents[tier, 1]

    def refined(self, values: Array, finer: "Lattice") -> tuple[Array, Array]:
        """The values on a lattice with more levels, and each of its samples' index here, or -1."""
        sources = self.samples_of(finer)
        result = values.take(sources, axis=0)
        for level, (tier, a, b) in enumerate(finer.descending(), 1):
            added = sources[tier] < (self.tiers[level].start if level <= self.top else self.size)
            chosen = slice(None) if added.all() else np.flatnonzero(added)
            total = result.take(a[chosen], axis=0)
            total += result.take(b[chosen], axis=0)
            result[tier][chosen] = total / 2 if values.dtype.kind == "f" else total >> 1
            sources[tier][chosen] = -1
        return result, sources

    def copy_upward(self, values: Array, finest: int = MAX_LEVEL) -> None:
        """Gives each sample the value of the finest one at the same point, up to that level."""
        for tier, a, b in reversed(list(self.descending())[:finest]):
            copies = np.flatnonzero(a == b)
            values[a[copies]] = values[tier].take(copies, axis=0)

    def average_upward(self, values: Array, areas: Array, finest: int = MAX_LEVEL) -> None:
        """Gives each sample the mean of the next level over the area that it stands for. Where
        no finer level covers that area, its own value counts. The mean over the mesh is kept."""
        for level in range(min(self.top, finest), 0, -1):
            fine = self.tiers[level]
            coarse = self.tiers[level - 1]
            parents = (self.parents[fine] - coarse.start).T.astype(np.intp)
            count = coarse.stop - coarse.start
            halves = areas[fine] / 2
            covered = sum(np.bincount(each, halves, count) for each in parents)
            total = np.maximum(np.maximum(covered, areas[coarse]), 1e-30)
            for column in values.T:
                sums = sum(np.bincount(each, halves * column[fine], count) for each in parents)
                column[coarse] += (sums - covered * column[coarse]) / total

    def residuals(self, values: Array) -> Array:
        """Each whole number less the mean of its parents, rounded down. Level 0 keeps its
        values."""
        residuals = values.take(self.parents[:, 0])
        residuals += values.take(self.parents[:, 1])
        residuals >>= 1
        np.subtract(values, residuals, out=residuals)
        residuals[self.tiers[0]] = values[self.tiers[0]]
        return np.asarray(residuals)
