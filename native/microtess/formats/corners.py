"""Turns what a mesh has at its corners into the forms that other programs store."""

from collections.abc import Iterable

import numpy as np

from .. import core
from ..core import Array

# Directions are compared and written in steps of this fraction, as Blender's exporters do.
STEPS = 10_000


def rows(values: Array, chosen: Array) -> Array:
    """`values[chosen]`, but several times as fast for short rows."""
    return np.take(values, chosen, axis=0)


def in_steps(directions: Array) -> Array:
    """Unit vectors as whole numbers. Rows have four of them, so that each is one word."""
    steps = np.zeros((len(directions), 4), np.int16)
    scaled = directions * np.float32(STEPS)
    with np.errstate(invalid="ignore"):
        for axis, column in enumerate(np.rint(scaled, out=scaled).T):
            steps[:, axis] = column
    return steps


def unit(vectors: Array, spare: tuple[float, float, float]) -> Array:
    """Normalises the vectors in place. Those without a length become `spare`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lacking = np.flatnonzero(~(lengths > 0))
    vectors[lacking], lengths[lacking] = spare, 1
    vectors /= lengths[:, None]
    return vectors


def share(
    corner_vertices: Array, vertex_count: int, corner_values: Iterable[Array]
) -> tuple[Array, Array]:
    """Joins the corners of a vertex that have equal values. Returns one corner for each of the new
    vertices, and the new vertex of each corner."""
    vertices = core.as_array(corner_vertices, np.int32, (-1,), "the corners")
    held = [np.ascontiguousarray(each) for each in corner_values]
    assert all(len(each) == len(vertices) for each in held)
    lib, count = core.library(), core.ffi.new("int32_t *")
    columns = core.ffi.new("mt_column[]", [(core.pointer(each), each[:1].nbytes) for each in held])
    models, of_corners = np.empty_like(vertices), np.empty_like(vertices)
    status = lib.mt_share_corners(
        *(core.pointer(vertices), len(vertices), vertex_count, columns, len(held)),
        *(core.pointer(models), count, core.pointer(of_corners)),
    )
    core.check(status, "mesh")
    return models[: count[0]], of_corners


def fan_angles(
    positions: Array,
    face_starts: Array,
    corner_vertices: Array,
    corner_edges: Array,
    flat_faces: Array | None,
    sharp_edges: Array,
    normals: Array,
    at_corners: bool,
) -> Array:
    """Custom normals in the form that turns with a Blender mesh: two numbers for each corner. The
    arrays are that mesh's own. Edges across which the normals jump are added to `sharp_edges`."""
    mesh = core.new(
        "mt_fan_mesh",
        vertex_count=len(positions),
        edge_count=len(sharp_edges),
        face_count=len(face_starts),
        corner_count=len(corner_vertices),
        positions=core.pointer(positions),
        face_starts=core.pointer(face_starts),
        corner_vertices=core.pointer(corner_vertices),
        corner_edges=core.pointer(corner_edges),
        flat_faces=core.pointer(flat_faces),
        normals=core.pointer(normals),
        at_corners=at_corners,
    )
    angles = np.empty((len(corner_vertices), 2), np.int16)
    outputs = core.pointer(sharp_edges), core.pointer(angles)
    core.check(core.library().mt_encode_normals(mesh, core.new_job(), *outputs), "mesh")
    return angles
