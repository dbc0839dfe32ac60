"""What a slicer wants to know of a mesh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..errors import MicrotessError


@dataclass(frozen=True)
class Measures:
    size: tuple[float, float, float]
    """Of the faces' bounding box."""
    volume: float
    """Negative if the mesh is inside out, and meaningless if it is open."""
    open_edges: int
    """Those that only one face has. Vertices count as one by index, not by position."""
    crossings: int
    """The triangles that pass through another, or overlap it in one plane."""


def measure(vertices: ArrayLike, faces: ArrayLike, *, threads: int | None = None) -> Measures:
    """Measures a mesh. `faces` is F x 3, or F x 4 where a triangle ends in -1."""
    positions = core.as_array(vertices, np.float32, (-1, 3), "the vertices")
    table = core.as_array(faces, np.int32, (-1, -1), "the faces")
    if len(table) and table.shape[1] not in (3, 4):
        raise MicrotessError("Faces must have 3 or 4 corners; triangulate larger ones.")
    if table.shape[1] == 4:
        table = np.concatenate([table[:, :3], table[table[:, 3] != -1][:, [0, 2, 3]]])
    table = np.ascontiguousarray(table)
    found = core.new("mt_solid_measures")
    status = core.library().mt_measure_solid(
        core.pointer(positions),
        len(positions),
        core.pointer(table),
        len(table),
        core.new_job(threads),
        found,
    )
    core.check(status, "mesh")
    x, y, z = (high - low for low, high in zip(found.low, found.high, strict=True))
    return Measures((x, y, z), found.volume, found.open_edges, found.crossings)
