"""Rays and nearest points against a dense mesh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError

# The largest coordinate. The fourth power of a length must still fit a float.
FARTHEST = 1e9


@dataclass(frozen=True)
class Hits:
    """The answers to a batch of queries, with the (u, v) in each triangle found."""

    triangles: Array
    """-1 for a miss."""
    patch_uvs: Array
    distances: Array
    """Signed along a ray, in lengths of its direction."""


class Tracer:
    """The core's tree of boxes over a mesh of triangles."""

    def __init__(self, positions: ArrayLike, triangles: ArrayLike) -> None:
        self.positions = core.as_array(positions, np.float32, (-1, 3), "the dense vertices")
        self.triangles = core.as_array(triangles, np.int32, (-1, 3), "the dense faces")
        if not len(self.triangles):
            raise MicrotessError("The dense mesh has no faces; choose another.")
        if (
            not -FARTHEST
            < self.positions.min(initial=0)
            <= self.positions.max(initial=0)
            < FARTHEST
        ):
            raise MicrotessError(
                f"The dense mesh has coordinates that are not finite, or beyond {FARTHEST:g}; "
                "move them."
            )
        lib = core.library()
        handle = core.ffi.new("mt_tracer **")
        status = lib.mt_tracer_create(
            core.pointer(self.positions),
            len(self.positions),
            core.pointer(self.triangles),
            len(self.triangles),
            core.new_job(),
            handle,
        )
        core.check(status, "dense mesh")
        self.handle = core.ffi.gc(handle[0], lib.mt_tracer_free)

    def nearest(self, points: ArrayLike, max_distances: ArrayLike | None = None) -> Hits:
        """The mesh's nearest points, which are found sooner if far ones may be missed."""
        starts = core.as_array(points, np.float32, (-1, 3), "the points")
        limits = core.optional_array(max_distances, np.float32, starts.shape[:1], "the distances")
        return self._trace(starts, None, limits, 0)

    def cast(
        self, origins: ArrayLike, directions: ArrayLike, max_distances: ArrayLike, facing: int = 0
    ) -> Hits:
        """Each ray's nearest hit, ahead or behind. A `facing` of 1 or -1 keeps to normals with that
        sign along the ray."""
        starts = core.as_array(origins, np.float32, (-1, 3), "the origins")
        return self._trace(
            starts,
            core.as_array(directions, np.float32, starts.shape, "the directions"),
            core.as_array(max_distances, np.float32, starts.shape[:1], "the distances"),
            facing,
        )

    def _trace(
        self, origins: Array, directions: Array | None, max_distances: Array | None, facing: int
    ) -> Hits:
        count = len(origins)
        hits = Hits(
            np.empty(count, np.int32), np.empty((count, 2), np.float32), np.empty(count, np.float32)
        )
        arrays = {
            "origins": origins,
            "directions": directions,
            "max_distances": max_distances,
            **vars(hits),
        }
        description = core.new(
            "mt_trace_desc",
            count=count,
            facing=facing,
            **{name: core.pointer(array) for name, array in arrays.items()},
        )
        core.check(core.library().mt_trace(self.handle, description, core.new_job()), "rays")
        return hits
