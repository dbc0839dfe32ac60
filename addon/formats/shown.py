"""What an export takes from the scene."""

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from microtess.core import Array

from ..blender import compat
from ..modifier import modifiers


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


def has_normal_map(objects: list[Any]) -> bool:
    materials = {slot.material for obj in objects for slot in obj.material_slots}
    trees = filter(None, map(compat.shader_tree, materials))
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
