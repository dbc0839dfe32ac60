"""The core's simplifier, which makes levels of detail and the cages of dense meshes."""

import math
from typing import NamedTuple

import numpy as np

from ... import core
from ...core import Array
from ...progress import Work

SEAM_TOLERANCE = 2e-6


def at_unit_size(positions: Array) -> tuple[Array, float]:
    """The positions about the origin with a diagonal of 1, and the factor that makes them so."""
    low, high = np.array([(each.min(), each.max()) for each in positions.T]).T
    shrink = 1 / max(float(np.linalg.norm(high - low)), 1e-30)
    points = (positions - (low + high) / 2) * shrink
    return core.as_array(points, np.float32, (-1, 3), "the mesh"), shrink


def first_equal_rows(table: Array) -> Array:
    """For each row of 32-bit numbers, the first one with the same bits."""
    words = np.ascontiguousarray(table).view(np.uint32)
    # Sorting hashes is several times as fast as sorting rows. Those that clash get another round.
    factors = np.random.default_rng(0).integers(1 << 64, size=words.shape[1], dtype=np.uint64)
    hashes = words @ (factors | np.uint64(1))
    order = np.argsort(hashes).astype(np.int32)
    starts = np.flatnonzero(np.diff(hashes[order], prepend=~hashes[order[:1]]))
    firsts = np.empty(len(order), np.int32)
    firsts[order] = np.repeat(
        np.minimum.reduceat(order, starts), np.diff(starts, append=len(order))
    )
    clashing = np.unique(np.flatnonzero(words != words.take(firsts, axis=0)) // words.shape[1])
    if len(clashing):
        firsts[clashing] = clashing[first_equal_rows(words[clashing])]
    return firsts


class Faces(NamedTuple):
    """mt_lod in microtess.h describes these, which have a row for each triangle."""

    sources: Array
    vertices: Array
    corners: Array
    positions: Array


class Simplifier:
    """mt_simplify_desc in microtess.h describes the arguments, which must have its types."""

    def __init__(
        self,
        points: Array,
        triangles: Array,
        corner_values: Array,
        measured_width: int,
        vertex_values: Array,
        makes_cage: bool = False,
    ) -> None:
        self._arrays = {
            "positions": points,
            "triangles": triangles,
            "corner_values": corner_values,
            "vertex_values": vertex_values,
        }
        description = core.new(
            "mt_simplify_desc",
            vertex_count=len(points),
            triangle_count=len(triangles),
            corner_width=corner_values.shape[1],
            measured_width=measured_width,
            seam_tolerance=SEAM_TOLERANCE,
            vertex_width=vertex_values.shape[1],
            makes_cage=makes_cage,
            **{name: core.pointer(array) for name, array in self._arrays.items()},
        )
        lib, handle = core.library(), core.ffi.new("mt_simplifier **")
        core.check(lib.mt_simplifier_create(description, core.new_job(), handle), "mesh")
        self._handle = core.ffi.gc(handle[0], lib.mt_simplifier_free)
        self._count = len(triangles)

    def reduce(self, target: int, max_error: float) -> Work[None]:
        """Goes down to `target` triangles, or as far as `max_error` allows."""
        left, is_done = core.ffi.new("int32_t *", self._count), core.ffi.new("int32_t *")
        whole, progress, job = math.log((self._count + 2) / (target + 1)), 0.0, core.new_job()
        while not is_done[0]:
            progress = max(progress, math.log((self._count + 2) / (left[0] + 2)) / max(whole, 1))
            yield min(progress, 1)
            status = core.library().mt_simplifier_sweep(
                self._handle, target, max_error, job, left, is_done
            )
            core.check(status, "mesh")
        self._count = left[0]

    def faces(self) -> Faces:
        """The mesh as `reduce` has left it."""
        faces = Faces(
            np.empty(self._count, np.int32),
            np.empty((self._count, 3), np.int32),
            np.empty((self._count, 3), np.int32),
            np.empty((self._count, 3, 3), np.float32),
        )
        pointers = {name: core.pointer(each) for name, each in faces._asdict().items()}
        core.library().mt_simplifier_write(self._handle, core.new("mt_lod", **pointers))
        return faces

    def history(self) -> tuple[Array, Array]:
        """The parents and times of mt_simplifier_write_history."""
        parents, times = np.empty((2, len(self._arrays["positions"])), np.int32)
        core.library().mt_simplifier_write_history(
            self._handle, core.pointer(parents), core.pointer(times)
        )
        return parents, times
