"""Bulk access to a mesh's vertex groups, which Blender's API gives only one weight at a time.

Blender keeps them as a layer of the mesh's vertex data: a row for each vertex, which points to its
weights. Python is not told where that layer is, so it is found from the mesh's own address, and
checked against what the API says.
"""

import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from microtess import core
from microtess.core import Array
from microtess.groups import ROW, WEIGHT, Groups

from .arrays import unknown_layout

# The Mesh struct is longer than this, and has its vertex data within it.
MESH_BYTES = 1024
# Vertex data starts with the address of its layers, and then has the index of each type's first
# layer. Types 0 and 1 are retired, so the weights' type, if it is there, has the first layer.
WEIGHTS_TYPE = 2
WITH_LAYER, WITHOUT_LAYER = (struct.pack("5i", -1, -1, index, -1, -1) for index in (0, -1))
# That lies at most this many bytes after the mesh's counts, and a layer's data after its type.
TO_TYPES, TO_DATA = 96, 112
NO_GROUPS = Groups(0, np.zeros(1, np.int64), np.empty(0, WEIGHT))


def _address(mesh: Any) -> int:
    """That of the rows, or 0 if the mesh has none."""
    memory = core.view_of(mesh.as_pointer(), np.uint8, (MESH_BYTES,)).tobytes()
    counts = map(len, (mesh.vertices, mesh.edges, mesh.polygons, mesh.loops))
    start = memory.find(struct.pack("4i", *counts))
    for at in range(start + 24, start + TO_TYPES, 8) if start > 0 else ():
        if memory.startswith(WITHOUT_LAYER, at):
            return 0
        if memory.startswith(WITH_LAYER, at):
            (layers,) = struct.unpack_from("P", memory, at - 8)
            # All between the type and the data is zero, since the layer has no name or flags.
            kind, *others = core.view_of(layers, np.uint64, (TO_DATA // 8,)).tolist()
            if kind % 2**32 == WEIGHTS_TYPE and (data := next(filter(None, others[4:]), 0)):
                return int(data)
            break
    raise unknown_layout()


def _check(mesh: Any, groups: Groups, vertex: int) -> None:
    stated = [(each.group, each.weight) for each in mesh.vertices[vertex].groups]
    found = groups.weights[groups.starts[vertex] : groups.starts[vertex + 1]].tolist()
    if repr([each for each in stated if 0 <= each[0] < groups.count]) != repr(found):
        raise unknown_layout()


def read(mesh: Any, count: int) -> Groups:
    """The mesh's first `count` groups. If that is 0, there are no rows either."""
    if not count:
        return NO_GROUPS
    vertices = len(mesh.vertices)
    address = _address(mesh) if vertices else 0
    rows = core.view_of(address, ROW, (vertices,)) if address else np.zeros(vertices, ROW)
    groups = Groups.from_rows(count, rows)
    if vertices:
        _check(mesh, groups, int(np.diff(groups.starts).argmax()))
    return groups


def write(
    obj: Any, names: list[str], lend: Callable[[Array], AbstractContextManager[None]]
) -> None:
    """Gives groups to an object that has none. `lend` points the rows at their weights for a while.

    Blender frees weights by its own allocator, so it must make them too. It does when it copies
    the layer, which it has to before a change while a second mesh shares that.
    """
    first, *_ = [obj.vertex_groups.new(name=name) for name in names]
    if not obj.data.vertices:
        return
    first.add([0], 0, "REPLACE")
    first.remove([0])
    shared = obj.to_mesh()
    try:
        address = _address(obj.data)
        if not address or address != _address(shared):
            raise unknown_layout()
        rows = core.view_of(address, ROW, (len(obj.data.vertices),))
        try:
            with lend(rows):
                first.add([0], 0, "SUBTRACT")
        finally:
            rows.view(np.uint8).fill(0)
        if _address(obj.data) == address:
            raise unknown_layout()
    finally:
        obj.to_mesh_clear()
