"""A surface and a plan as the tables that the preview's shaders read."""

import functools
from collections.abc import Sequence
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
FEATURES = ("has_strips", "has_mappings", "has_vectors", "has_bicubic")
"""What the shaders can be built without, by its name in mt_layer_sizes."""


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


def features(surface: Surface) -> frozenset[str]:
    """Those of FEATURES that a surface has."""
    sizes = _layer_sizes(surface)
    return frozenset(name for name in FEATURES if getattr(sizes, name))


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


def plan_sizes(plan: Plan) -> Any:
    """An mt_plan_sizes."""
    return library().mt_preview_sizes(plan.handle)


def edge_samples(plan: Plan, job: Any) -> Array:
    table = _table(plan_sizes(plan).edge_samples, 4, "density")
    core.check(library().mt_preview_edges(plan.handle, job, core.pointer(table)), "plan")
    return table


def spacings(plan: Plan, samples: Array) -> Array:
    """The spacings at a few thousand of a plan's edge samples."""
    count = plan_sizes(plan).edge_samples
    return samples.reshape(-1, 4)[: count : count // 4099 + 1, 2].copy()


def pins(plan: Plan, pose: Surface, job: Any) -> Array:
    table = _table(3 * plan_sizes(plan).pins, 1, "density")
    status = library().mt_preview_pins(plan.handle, pose.handle, job, core.pointer(table))
    core.check(status, "plan")
    return table


@dataclass(frozen=True)
class Seen:
    """What a view may see of a plan, as mt_culled has it."""

    to_clip: Array
    depths: Array
    slacks: Array
    triangles: int
    marks: Array
    """For each of the plan's subpatches, whether it may be seen."""


def cull(
    plan: Plan,
    pose: Surface,
    patch_table: Array,
    to_clip: Array,
    job: Any,
    earlier: tuple[Seen, Sequence[float]] | None = None,
) -> Seen:
    """`earlier` is what another view saw of the same plan and pose, and a sphere around that. It
    saves most of the work, but leaves most depths as they were."""
    to_clip = np.ascontiguousarray(to_clip, float)
    description = core.new(
        "mt_cull_desc", patches=core.pointer(patch_table), to_clip=core.pointer(to_clip)
    )
    if earlier:
        last, description.sphere = earlier
        description.earlier = core.pointer(last.to_clip)
        depths, slacks, triangles = last.depths.copy(), last.slacks.copy(), last.triangles
    else:
        depths, slacks = np.empty((2, plan_sizes(plan).subpatches), np.float32)
        triangles = 0
    culled = core.new(
        "mt_culled", depths=core.pointer(depths), slacks=core.pointer(slacks), triangles=triangles
    )
    status = library().mt_preview_cull(plan.handle, pose.handle, description, job, culled)
    core.check(status, "plan")
    return Seen(to_clip, depths, slacks, culled.triangles, depths >= 0)


@dataclass(frozen=True)
class Subpatches:
    """The subpatches that may be seen, as mt_preview_subpatches writes them."""

    table: Array
    count: int
    points: int
    group_starts: list[int]
    """Each group's first corner in the strips, and then the number of all corners."""


def subpatches(plan: Plan, seen: Seen, groups: Array | None) -> Subpatches:
    """Those that may be seen, sorted by the group of their face and then from near to far."""
    faces = plan.surface.cage.element_count("face")
    groups = core.optional_array(groups, np.int32, (faces,), "the materials")
    group_count = 1 if groups is None else int(groups.max(initial=0)) + 1
    description = core.new(
        "mt_strips_desc",
        bands=core.pointer(bands()),
        depths=core.pointer(seen.depths),
        face_groups=core.pointer(groups),
        group_count=group_count,
    )
    table = _table(int(np.count_nonzero(seen.marks)) * constant("subpatch_texels"), 4, "mesh")
    starts = np.empty(group_count + 1, np.int32)
    totals = core.new("mt_seen")
    status = library().mt_preview_subpatches(
        plan.handle, description, core.pointer(table), core.pointer(starts), totals
    )
    core.check(status, "plan")
    return Subpatches(table, totals.subpatches, totals.points, (2 * starts).tolist())
