"""Vertex groups: a few weights for each vertex, out of many groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from . import core
from .core import Array
from .keys import Keyed

WEIGHT = np.dtype([("group", np.int32), ("weight", np.float32)])
ROW = np.dtype([("weights", np.uintp), ("count", np.int32), ("unused", np.int32)])
"""mt_vertex_weights, which is also how Blender keeps a vertex's weights."""


@dataclass(frozen=True, eq=False)
class Groups(Keyed):
    """All weights in the order of their vertices. `starts` has one more item than there are
    vertices."""

    count: int
    starts: Array
    weights: Array

    @staticmethod
    def from_rows(count: int, rows: Array) -> "Groups":
        """A copy of what the rows point to, without the weights of groups past `count`."""
        starts = np.concatenate([[0], np.cumsum(rows["count"], dtype=np.int64)])
        weights = np.empty(starts[-1], WEIGHT)
        core.library().mt_weights_pack(core.pointer(rows), len(rows), core.pointer(weights))
        if len(stray := np.flatnonzero(weights["group"].view(np.uint32) >= count)):
            starts, weights = starts - np.searchsorted(stray, starts), np.delete(weights, stray)
        return Groups(count, starts, weights)

    @contextmanager
    def blended(
        self, rows: Array, patch_vertices: Array, patches: Array, patch_uvs: Array
    ) -> Iterator[None]:
        """Inside this, `rows` point to the weights at a result's vertices. mt_weights_desc in
        microtess.h describes the other arguments."""
        arrays = {
            "starts": self.starts,
            "weights": self.weights,
            "patch_vertices": core.as_array(patch_vertices, np.int32, (-1, 4), "the patches"),
            "patches": core.as_array(patches, np.int32, (len(rows),), "the patches"),
            "patch_uvs": core.as_array(patch_uvs, np.float32, (len(rows), 3), "the patch UVs"),
        }
        description = core.new(
            "mt_weights_desc",
            group_count=self.count,
            vertex_count=len(rows),
            **{name: core.pointer(each) for name, each in arrays.items()},
        )
        lib, handle = core.library(), core.ffi.new("mt_weights **")
        status = lib.mt_weights_create(description, core.new_job(), core.pointer(rows), handle)
        core.check(status, "vertex groups")
        try:
            yield
        finally:
            lib.mt_weights_free(handle[0])
