"""Plain Blender meshes and objects, from arrays."""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from microtess.core import Array

from . import arrays


def from_triangles(name: str, positions: Array, triangles: Array) -> Any:
    return from_faces(name, positions, np.arange(0, triangles.size + 1, 3), triangles.ravel())


def from_faces(name: str, positions: Array, face_offsets: Array, corner_vertices: Array) -> Any:
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(positions))
    mesh.loops.add(len(corner_vertices))
    mesh.polygons.add(len(face_offsets) - 1)
    arrays.named(mesh, "position", "FLOAT_VECTOR")[:] = positions
    arrays.named(mesh, ".corner_vert", "INT")[:] = corner_vertices
    arrays.face_starts(mesh)[:] = face_offsets[:-1]
    mesh.update(calc_edges=True)
    return mesh


def samples_of(name: str, materials: list[Any], slots: Sequence[int]) -> Any:
    """A mesh with these materials, and a separate triangle in each of the `slots`."""
    count = len(slots)
    corners = np.tile(np.eye(3), (count, 1)) + np.repeat(np.arange(count), 3)[:, None]
    mesh = from_triangles(name, corners, np.arange(3 * count).reshape(-1, 3))
    arrays.set_materials(mesh, materials)
    arrays.new_attribute(mesh, "material_index", "INT", "face")[:] = slots
    return mesh


def copy_roles(source: Any, target: Any) -> None:
    """Makes the UV maps and colours of the same names the active ones, and those that render."""
    for layer in source.uv_layers:
        if layer.active:
            target.uv_layers[layer.name].active = True
        if layer.active_render:
            target.uv_layers[layer.name].active_render = True
    target.attributes.default_color_name = source.attributes.default_color_name
    target.attributes.active_color_name = source.attributes.active_color_name


def select_only(objects: list[Any]) -> None:
    layer = bpy.context.view_layer
    layer.update()
    for obj in layer.objects:
        obj.select_set(obj in objects)
    layer.objects.active = objects[0]


def link_beside(obj: Any, other: Any) -> None:
    local = [
        each for each in other.users_collection if not each.library and not each.override_library
    ]
    for collection in local or [bpy.context.scene.collection]:
        collection.objects.link(obj)
