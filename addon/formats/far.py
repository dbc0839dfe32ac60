"""Keeps the precision of models far from the origin. In Blender their vertices lie near the
object's own origin, and its location holds the rest."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from microtess.core import Array
from microtess.origins import local_origin

from ..blender import arrays, meshes
from . import shown
from .lending import lend_name


def put_back(objects: list[Any], origin: Array) -> None:
    """Moves objects by the origin that was subtracted from their vertices."""
    for obj in objects if origin.any() else ():
        linear = np.array(obj.matrix_basis, float)[:3, :3]
        # The rounding error of a quarter turn would move a far mesh by much.
        linear = np.where(np.abs(linear - linear.round()) < 1e-6, linear.round(), linear)
        obj.location = np.array(obj.location) + linear @ origin


def _far_meshes(objects: list[Any]) -> Iterator[tuple[Any, list[Any], Array]]:
    users = defaultdict(list)
    for obj in objects:
        if obj.type == "MESH":
            users[obj.data].append(obj)
    for mesh, own in users.items():
        if (origin := local_origin(arrays.read(mesh.vertices, "co", np.float32, 3))).any():
            yield mesh, own, origin


def recentre(objects: list[Any]) -> None:
    """Brings far vertices near to their object's origin, unless something depends on that."""
    for mesh, users, origin in _far_meshes(objects):
        if not any(each.children or each.animation_data or each.modifiers for each in users):
            mesh.transform(Matrix.Translation(-origin), shape_keys=True)
            put_back(users, origin)


def warnings(objects: list[Any]) -> list[str]:
    return [
        f"'{users[0].name}' lies so far from its own origin that its vertices are rounded to "
        f"{np.spacing(np.float32(np.abs(origin).max())):.2g}; in Blender, set its origin to its "
        "geometry."
        for _, users, origin in _far_meshes(objects)
    ]


def export_origin(selected: bool) -> Array:
    corners = [
        np.array(obj.bound_box) @ matrix[:3, :3].T + matrix[:3, 3]
        for obj, matrix in shown.placed_meshes(selected)
    ]
    return local_origin(np.reshape(corners, (-1, 3)))


@contextmanager
def near_copies(selected: bool, origin: Array) -> Iterator[None]:
    """Selects copies of what is exported, less `origin`, for formats in world coordinates."""
    layer = bpy.context.view_layer
    with ExitStack() as undoing:
        undoing.callback(setattr, layer.objects, "active", layer.objects.active)
        for obj in bpy.context.selected_objects:
            undoing.callback(obj.select_set, True)
        placed = [
            (obj.original, bpy.data.meshes.new_from_object(obj), matrix)
            for obj, matrix in shown.placed_meshes(selected)
        ]
        copies = []
        for original, mesh, matrix in placed:
            undoing.callback(bpy.data.meshes.remove, mesh)
            copy = bpy.data.objects.new(original.name, mesh)
            undoing.callback(bpy.data.objects.remove, copy)
            lend_name(undoing, original, copy)
            matrix[:3, 3] -= origin
            copy.matrix_world = Matrix(matrix.tolist())
            bpy.context.scene.collection.objects.link(copy)
            copies.append(copy)
        meshes.select_only(copies)
        yield
