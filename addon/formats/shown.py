"""What an export takes from the scene."""

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.formats.corners import in_steps
from microtess.srgb import to_linear

from ..blender import arrays, compat
from ..modifier import modifiers

# From Blender's space to that of glTF and OBJ.
Y_UP = np.array([(1, 0, 0, 0), (0, 0, 1, 0), (0, -1, 0, 0)], float)


def _instances(selected: bool) -> Iterator[Any]:
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        owner = instance.parent if instance.is_instance else instance.object
        if instance.show_self and (not selected or owner.original.select_get()):
            yield instance


def objects(selected: bool) -> list[Any]:
    """The scene's or the selected objects, and those that they instance."""
    own = bpy.context.selected_objects if selected else bpy.context.scene.objects
    instanced = [each.object.original for each in _instances(selected) if each.is_instance]
    return list(dict.fromkeys([*own, *instanced]))


def materials(objects: list[Any]) -> set[Any]:
    return {slot.material for obj in objects for slot in obj.material_slots}


def evaluated_materials(selected: bool) -> set[Any]:
    """Those of the objects' slots, and those that modifiers assign."""
    slots = (slot for each in _instances(selected) for slot in each.object.material_slots)
    return materials(objects(selected)) | {
        slot.material and slot.material.original for slot in slots
    }


def has_normal_map(objects: list[Any]) -> bool:
    trees = filter(None, map(compat.shader_tree, materials(objects)))
    return any(node.type == "NORMAL_MAP" for tree in trees for node in tree.nodes)


def loose_primitives(objects: list[Any]) -> set[str]:
    """What the objects' modifiers make other than faces."""
    ours = modifiers.all_modifiers(objects)
    return {modifiers.read_values(each)["primitive"] for each in ours} - {"faces"}


def placed_meshes(selected: bool) -> Iterator[tuple[Any, Array]]:
    """Each evaluated mesh object or instance, with its matrix. One is valid until the next."""
    for instance in _instances(selected):
        if instance.object.type == "MESH" and len(instance.object.data.vertices):
            yield instance.object, np.array(instance.matrix_world, float)


def face_sizes(mesh: Any) -> Array:
    return np.diff(arrays.face_starts(mesh), append=len(mesh.loops))


def normals_of(mesh: Any) -> Array:
    """In steps, for each vertex if the mesh's `normals_domain` is that, or else for each corner."""
    normals = mesh.vertex_normals if mesh.normals_domain == "POINT" else mesh.corner_normals
    return in_steps(arrays.normals(normals))


def linear_colours(stored: Array) -> Array:
    """A colour attribute's values, which are sRGB if they are bytes."""
    if stored.dtype != np.uint8:
        return stored
    shades = np.arange(256) / 255
    return np.array([*[to_linear(shades)] * 3, shades], np.float32)[np.arange(4), stored]
