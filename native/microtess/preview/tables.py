"""A surface and a plan as the tables that the preview's shaders read."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import core
from ..core import Array, constant, library
from ..errors import MicrotessError
from ..plan import Plan
from ..surface import Surface

TABLE_WIDTH = 8192
MOST_ROWS = 16384
BLOCK = 8


def rows_for(count: int, subject: str, multiple: int = 1) -> int:
    """The rows of a table for `count` texels, rounded up to a multiple."""
    rows = max(-(-count // (TABLE_WIDTH * multiple)), 1) * multiple
    if rows > MOST_ROWS:
        raise MicrotessError(f"The {subject} is too large for the GPU preview.")
    return rows


def _table(count: int, channels: int, subject: str) -> Array:
    """A table for the core to write `count` texels to. Only the rest of its last row is zeroed."""
    table = np.empty((rows_for(count, subject), TABLE_WIDTH, channels), np.float32)
    table.reshape(-1, channels)[count:] = 0
    return table


def in_blocks(values: Array) -> Array:
    """A table of those rows of floats, laid out as the GPU writes its own."""
    count, channels = values.shape
    table = np.zeros((rows_for(count, "density", BLOCK) * TABLE_WIDTH, channels), np.float32)
    table[:count] = values
    blocks = table.reshape(-1, TABLE_WIDTH // BLOCK, BLOCK, BLOCK * channels)
    return blocks.swapaxes(1, 2).reshape(-1, TABLE_WIDTH, channels)


def stored_indices(indices: Array) -> Array:
    """Indices as the floats that the shaders' as_index reads."""
    return np.asarray(indices + constant("index_bias"), np.int32).view(np.float32)


@functools.cache
def bands() -> Array:
    table = _table(constant("band_floats"), 1, "pattern")
    core.check(library().mt_preview_bands(core.pointer(table)), "pattern")
    return table


def maps_digest(surface: Surface) -> int:
    """A number that is equal for surfaces with the same maps, as long as both live."""
    return int(_layer_sizes(surface).maps_digest)


def _layer_sizes(surface: Surface, texels: Array | None = None, maps: Array | None = None) -> Any:
    return library().mt_preview_layers(surface.handle, core.pointer(texels), core.pointer(maps))


def heights(surface: Surface) -> Array:
    table = _table(_layer_sizes(surface).heights, 1, "Height image")
    _layer_sizes(surface, maps=table)
    return table


def layers(surface: Surface) -> Array:
    table = _table(_layer_sizes(surface).texels, 4, "Height image")
    _layer_sizes(surface, texels=table)
    return table


def patches(surface: Surface, uvs: Array | None, job: Any) -> Array:
    cage = surface.cage
    uvs = core.optional_array(uvs, np.float32, (cage.element_count("corner"), 2), "the UVs")
    table = _table(library().mt_preview_patch_texels(surface.handle), 4, "mesh")
    status = library().mt_preview_patches(
        surface.handle, core.pointer(uvs), job, core.pointer(table)
    )
    core.check(status, "mesh")
    return table


@dataclass(frozen=True)
class DicedEdges:
    """The tables of mt_preview_edges."""

    edge_samples: Array
    pins: Array
    sizes: Any
    """An mt_plan_sizes."""

    def spacings(self) -> Array:
        """The spacings at a few thousand of the edge samples."""
        return self.edge_samples.reshape(-1, 4)[
            : self.sizes.edge_samples : self.sizes.edge_samples // 4099 + 1, 2
        ]


def diced_edges(plan: Plan, pose: Surface, job: Any) -> DicedEdges:
    sizes = library().mt_preview_sizes(plan.handle)
    edge_samples = _table(sizes.edge_samples, 4, "density")
    pins = _table(3 * sizes.pins, 1, "density")
    status = library().mt_preview_edges(
        plan.handle, pose.handle, job, core.pointer(edge_samples), core.pointer(pins)
    )
    core.check(status, "plan")
    return DicedEdges(edge_samples, pins, sizes)


@dataclass(frozen=True)
class Subpatches:
    """The subpatches that may be seen, as mt_preview_subpatches writes them."""

    table: Array
    count: int
    points: int
    triangles: int
    group_starts: list[int]
    """Each group's first corner in the strips, and then the number of all corners."""
    marks: Array
    """For each of the plan's subpatches, whether it is among them."""


def subpatches(
    plan: Plan, pose: Surface, patch_table: Array, to_clip: Array, groups: Array | None, job: Any
) -> Subpatches:
    """The subpatches that may be seen through `to_clip`, with their strips sorted by the group of
    their face."""
    faces = pose.cage.element_count("face")
    texels = constant("subpatch_texels")
    groups = core.optional_array(groups, np.int32, (faces,), "the materials")
    group_count = 1 if groups is None else int(groups.max(initial=0)) + 1
    planes = np.concatenate([to_clip[3] + to_clip[:3], to_clip[3] - to_clip[:3]], dtype=np.float32)
    description = core.new(
        "mt_cull_desc",
        bands=core.pointer(bands()),
        patches=core.pointer(patch_table),
        planes=core.pointer(planes),
        plane_count=len(planes),
        face_groups=core.pointer(groups),
        group_count=group_count,
    )
    marks = np.empty(library().mt_preview_sizes(plan.handle).subpatches, bool)
    table = _table(len(marks) * texels, 4, "mesh")
    starts = np.empty(group_count + 1, np.int32)
    seen = core.new("mt_seen")
    status = library().mt_preview_subpatches(
        plan.handle,
        pose.handle,
        description,
        job,
        core.pointer(table),
        core.pointer(starts),
        core.pointer(marks),
        seen,
    )
    core.check(status, "plan")
    used = table[: rows_for(seen.subpatches * texels, "mesh")]
    return Subpatches(
        used, seen.subpatches, seen.points, seen.triangles, (2 * starts).tolist(), marks
    )
