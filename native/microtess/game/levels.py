"""Levels of detail. Each keeps some of the mesh's own vertices, and so their weights and morphs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .. import core
from ..core import Array
from ..micro.base_mesh import area_vectors, blend, compacted
from ..micro.dense.simplifier import (
    SEAM_TOLERANCE,
    Faces,
    Simplifier,
    at_unit_size,
    first_equal_rows,
)
from ..micro.tilts import unit
from ..micro.tracer import Tracer
from ..progress import Work, during

REDUCTION = 4
# Lengths below are shares of the mesh's diagonal. Beyond this error it would be another object.
MAX_ERROR = 0.1
# N even triangles are about 1 / sqrt(N) long. An error of more than this share of that comes from
# wrecking some parts to pay for others, which have no triangles to spare.
MAX_ERROR_PER_LENGTH = 0.5
# Normals that differ by more than about a degree make a seam.
NORMAL_LENGTH = SEAM_TOLERANCE / 0.02
# A texture that slides along the surface is this much as bad as a surface that moves as far.
SLIDE_SHARE = 0.1
# The error that black in place of white counts as, in one channel.
COLOUR_LENGTH = 0.002
MOTION_WIDTH = 12
# Between these gaps, of about 10 and 25 degrees, a kept normal gives way to the mean around it.
NORMAL_GAPS = (0.17, 0.43)


@dataclass(frozen=True)
class Level:
    sources: Array
    """For each triangle, the given one that it stands for."""
    kept: Array
    """The given vertices that it has, in their order."""
    positions: Array
    """Of those, which are moved a little to fit better."""
    triangles: Array
    corners: Array
    """T x 3: the given corner whose values each has."""


def _uv_areas(uvs: Array) -> Array:
    a, b = uvs[1::3] - uvs[::3], uvs[2::3] - uvs[::3]
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2


def _as_lengths(uvs: Array, area: float) -> Array:
    """UVs, scaled to the distances that they span on a surface of that area."""
    covered = float(np.abs(_uv_areas(uvs)).sum())
    return uvs * np.float32(np.sqrt(area / covered) if covered > 1e-12 else 0)


def _mixed_down(motions: Iterable[Array], count: int) -> Array:
    """A few columns in which distances are about those in all the given ones together. A random
    projection does that (Johnson and Lindenstrauss)."""
    random, mixed = np.random.default_rng(0), None
    for motion in motions:
        columns = motion.reshape(count, -1)
        mixing = random.choice(np.array([-1, 1], np.float32), (columns.shape[1], MOTION_WIDTH))
        mixed = columns @ mixing + (0 if mixed is None else mixed)
    return np.empty((count, 0)) if mixed is None else mixed / np.sqrt(MOTION_WIDTH)


def simplify(
    positions: Array,
    triangles: Array,
    count: int,
    *,
    uv_maps: Sequence[Array] = (),
    materials: Array | None = None,
    colours: Array | None = None,
    normals: Array | None = None,
    motions: Iterable[Array] = (),
) -> Work[list[Level]]:
    """`count` levels below the mesh, each with a quarter of the triangles of the one before, unless
    that would lose the shape. UVs, colours and normals have a row for each corner, and `materials`
    a number for each triangle. Each of `motions` holds distances by which the vertices may move."""
    points, shrink = at_unit_size(positions)
    triangles = core.as_array(triangles, np.int32, (-1, 3), "the triangles")
    core.check_indices(triangles, len(points), "mesh")
    area = float(np.linalg.norm(area_vectors(points, triangles), axis=1).sum())
    measured = [SLIDE_SHARE * _as_lengths(np.nan_to_num(each), area) for each in uv_maps]
    measured = measured or [np.zeros((triangles.size, 2), np.float32)]
    # Tangents turn over where UVs are mirrored, so that line is kept like a material's border.
    regions = (_uv_areas(measured[0]) < 0) + (0 if materials is None else 2 * materials)
    if np.ptp(regions):
        measured.append(np.repeat(regions, 3).astype(np.float32)[:, None])
    if colours is not None:
        measured.append(np.nan_to_num(colours).clip(0, 1) * np.float32(COLOUR_LENGTH))
    others = [] if normals is None else [normals * np.float32(NORMAL_LENGTH)]
    corner_values = core.as_array(
        np.hstack([*measured, *others]), np.float32, (triangles.size, -1), "the corners"
    )
    vertex_values = np.ascontiguousarray(_mixed_down(motions, len(points)) * shrink, np.float32)
    # Files split vertices along seams, whose sides would drift apart.
    triangles = first_equal_rows(np.hstack([points, vertex_values]) + np.float32(0))[triangles]
    simplifier = Simplifier(
        points, triangles, corner_values, sum(each.shape[1] for each in measured), vertex_values
    )
    made = []
    for number in range(1, count + 1):
        target = len(triangles) // REDUCTION**number
        max_error = min(MAX_ERROR, MAX_ERROR_PER_LENGTH / math.sqrt(target + 1))
        # Each level takes about half as long as the one before.
        start, end = ((1 - 0.5**each) / (1 - 0.5**count) for each in (number - 1, number))
        yield from during(start, end, simplifier.reduce(target, max_error))
        made.append(_level(simplifier.faces(), positions, points, shrink))
    return made


def _level(faces: Faces, positions: Array, points: Array, shrink: float) -> Level:
    """`points` are the mesh's `positions` as the simplifier got them."""
    kept, triangles = compacted(faces.vertices, len(points))
    moved = np.empty((len(kept), 3), np.float32)
    moved[triangles] = faces.positions
    # As offsets, so that a vertex that has stayed keeps its bits.
    moved = positions[kept] + (moved - points[kept]) / shrink
    return Level(faces.sources, kept, moved, triangles, faces.corners)


def normals_from_shape(level: Level, normals: Array) -> Array:
    """A level's own normals, weighted by area. The mesh's `normals`, which have a row for each
    corner and are 0 on flat faces, only say where edges are sharp. A relief's normals belong to
    detail that the level has lost, and would shade it in blotches."""
    given, areas = normals[level.corners.ravel()], area_vectors(level.positions, level.triangles)
    return _or_flat(_fan_means(level, given, areas), given, areas)


def normals_as_given(level: Level, normals: Array, mesh: Tracer) -> Array:
    """The mesh's `normals`, as for `normals_from_shape`. One that is far from those under its
    triangles gives way to their mean: the normal of an eyelid would darken half a cheek."""
    given, areas = normals[level.corners.ravel()], area_vectors(level.positions, level.triangles)
    under = mesh.nearest(level.positions[level.triangles].mean(axis=1))
    found = blend(normals.reshape(-1, 3, 3)[under.triangles], under.patch_uvs)
    means = _fan_means(level, given, found * np.linalg.norm(areas, axis=1, keepdims=True))
    gaps = np.linalg.norm(means - given, axis=1, keepdims=True)
    return _or_flat(given + (means - given) * np.interp(gaps, NORMAL_GAPS, (0, 1)), given, areas)


def _fan_means(level: Level, given: Array, vectors: Array) -> Array:
    """For each corner, the mean direction of the triangles' `vectors` over all corners that share
    its vertex and its `given` normal."""
    keys = np.column_stack([level.triangles.ravel(), np.round(given * 512).astype(np.int32)])
    fans = first_equal_rows(keys)
    sums = np.column_stack([np.bincount(fans, np.repeat(each, 3)) for each in vectors.T])
    return np.asarray(unit(sums)[fans])


def _or_flat(normals: Array, given: Array, areas: Array) -> Array:
    chosen = np.where(given.any(axis=1, keepdims=True), normals, np.repeat(areas, 3, axis=0))
    return np.asarray(unit(chosen), np.float32)
