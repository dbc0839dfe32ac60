"""The samples of a micro-mesh: every vertex of every level, with shared ones once."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..settings import MAX_LEVEL
from .parts import slices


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
        given = core.as_array(levels, np.uint8, self.levels.shape, "the levels")
        counts = np.empty(len(given), np.int64)
        status = core.library().mt_lattice_count_faces(
            self.handle, core.pointer(given), core.pointer(counts)
        )
        core.check(status, "lattice")
        return counts

    @functools.cached_property
    def faces(self) -> Array:
        """The face counts at its own levels."""
        return self.face_counts(self.levels)

    @property
    def triangle_count(self) -> int:
        return int(self.faces.sum())

    def parents(self, samples: slice = slice(None)) -> Array:
        """These samples' two parents in the level before, as two rows."""
        start, stop, _ = samples.indices(self.size)
        parents = np.empty((stop - start, 2), np.int32)
        status = core.library().mt_lattice_parents(self.handle, start, stop, core.pointer(parents))
        core.check(status, "lattice")
        return parents.T

    @functools.cached_property
    def is_new(self) -> Array:
        """Which samples are the coarsest at their points. The others are copies of a parent."""
        is_new = np.ones(self.size, bool)
        for part in slices(slice(self.tiers[0].stop, self.size)):
            is_new[part] = np.not_equal(*self.parents(part))
        return is_new

    @functools.cached_property
    def finest(self) -> Array:
        """The finest sample at each point."""
        is_finest = np.ones(self.size, bool)
        is_finest[self.parents()[0, ~self.is_new]] = False
        return np.flatnonzero(is_finest)

    def places(self, samples: slice) -> tuple[Array, Array]:
        """A triangle that each of these samples lies on, and its (u, v) there."""
        start, stop, _ = samples.indices(self.size)
        triangles = np.empty(stop - start, np.int32)
        patch_uvs = np.empty((stop - start, 2), np.float32)
        status = core.library().mt_lattice_patch_uvs(
            self.handle, start, stop, core.pointer(triangles), core.pointer(patch_uvs)
        )
        core.check(status, "lattice")
        return triangles, patch_uvs

    @functools.cached_property
    def patch_uvs(self) -> tuple[Array, Array]:
        """The places of all samples."""
        return self.places(slice(None))

    def spacings(self, samples: slice) -> Array:
        """These samples' distances to their neighbours, in sides of their triangles."""
        ends = np.clip([0, *(tier.stop for tier in self.tiers)], samples.start, samples.stop)
        return np.repeat(
            np.float32(0.5) ** np.arange(self.top + 1, dtype=np.float32), np.diff(ends)
        )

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

    def _matched(
        self, other: "Lattice", firsts: Array | None, values: Array | None, absent: float | None
    ) -> Array:
        """mt_match_desc in microtess.h describes the arguments."""
        firsts = 3 * np.arange(len(other.levels)) if firsts is None else firsts
        firsts = core.as_array(firsts, np.int32, other.levels.shape, "the corners")
        result: Array = np.empty(other.size, np.int32)
        if values is not None:
            kind, row = np.float32 if values.dtype.kind == "f" else np.int32, values.shape[1:]
            values = core.as_array(values, kind, (self.size, *row), "the values")
            result = np.empty((other.size, *row), kind)
        filler = None if absent is None else np.array([absent], result.dtype)
        description = core.new(
            "mt_match_desc",
            lattice=self.handle,
            other=other.handle,
            firsts=core.pointer(firsts),
            values=core.pointer(values),
            width=math.prod(result.shape[1:]),
            absent=core.pointer(filler),
            result=core.pointer(result),
        )
        core.check(core.library().mt_lattice_match(description, core.new_job()), "lattice")
        return result

    def samples_of(self, other: "Lattice", corners: Array | None = None) -> Array:
        """This lattice's sample for each of another's. If the other's triangles are in another
        order or turned, `corners` gives our corner for each of its own."""
        return self._matched(other, None if corners is None else corners[:, 0], None, None)

    def values_on(self, other: "Lattice", values: Array, corners: Array | None = None) -> Array:
        """The values at `samples_of`."""
        return self._matched(other, None if corners is None else corners[:, 0], values, None)

    def known_on(self, other: "Lattice", values: Array, places: Array | None = None) -> Array:
        """The values at the same points of another lattice, and infinity where we have no sample.
        `places` gives our triangle for each of its own, or -1."""
        return self._matched(other, None if places is None else 3 * places, values, math.inf)

    def compare(self, truth: Array, values: Array, limit: float = math.inf) -> tuple[Array, Array]:
        """For each triangle and level, the largest and the mean squared distance of `values`
        from the finest level of `truth`. Beyond the limit they are only known to be so."""
        wanted = core.as_array(truth.reshape(len(truth), -1), np.float32, (self.size, -1), "truth")
        given = core.as_array(values.reshape(len(values), -1), np.float32, wanted.shape, "values")
        worst, squares = np.empty((2, len(self.levels), MAX_LEVEL + 1), np.float32)
        status = core.library().mt_lattice_compare(
            self.handle,
            core.pointer(wanted),
            core.pointer(given),
            wanted.shape[1],
            limit,
            core.new_job(),
            core.pointer(worst),
            core.pointer(squares),
        )
        core.check(status, "lattice")
        return worst, squares

    def descending(self, first: int = 1) -> Iterator[tuple[slice, Array, Array]]:
        """Each level's samples from that one on, with their two parents."""
        for tier in self.tiers[first:]:
            a, b = self.parents(tier)
            yield tier, a, b

    def refined(self, values: Array, finer: "Lattice") -> tuple[Array, Array]:
        """The values on a lattice with more levels, and each of its samples' index here, or -1."""
        sources = self.samples_of(finer)
        result = self.values_on(finer, values)
        for level, tier in enumerate(finer.tiers[1:], 1):
            coarser = self.tiers[level].start if level <= self.top else self.size
            for part in slices(tier):
                added = sources[part] < coarser
                chosen = slice(None) if added.all() else np.flatnonzero(added)
                a, b = (each[chosen] for each in finer.parents(part))
                total = result.take(a, axis=0) + result.take(b, axis=0)
                result[part][chosen] = total / 2 if values.dtype.kind == "f" else total >> 1
                sources[part][chosen] = -1
        return result, sources

    def copy_upward(self, values: Array, finest: int = MAX_LEVEL) -> None:
        """Gives each sample the value of the finest one at the same point, up to that level."""
        for tier in reversed(self.tiers[1 : finest + 1]):
            a, b = self.parents(tier)
            copies = np.flatnonzero(a == b)
            values[a[copies]] = values[tier].take(copies, axis=0)

    def average_upward(self, values: Array, areas: Array, finest: int = MAX_LEVEL) -> None:
        """Gives each sample the mean of the next level over the area that it stands for. Where
        no finer level covers that area, its own value counts. The mean over the mesh is kept."""
        assert values.dtype == areas.dtype == np.float32 and len(values) == len(areas) == self.size
        for level in range(min(self.top, finest), 0, -1):
            status = core.library().mt_samples_average(
                self.handle,
                level,
                core.pointer(areas),
                values.shape[1],
                core.pointer(values),
            )
            core.check(status, "lattice")
