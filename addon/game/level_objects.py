"""Arranges and names levels of detail as engines expect: `Rock_LOD0`, `Rock_LOD1` and so on, under
an empty `Rock`. Unity goes by those names, and Unreal by the empty's type in FBX."""

import copy
import re
from contextlib import ExitStack
from typing import Any

import bpy

from ..blender import meshes
from ..blender.animation import curves_of
from ..formats.lending import assign, lend_name

# Blender 4 has room for 63 bytes, of which the ending takes five.
LONGEST_STEM = 58
PARENTING = ("parent", "parent_type", "parent_bone", "parent_vertices", "matrix_parent_inverse")
PLACING = (
    "location",
    "rotation_quaternion",
    "rotation_euler",
    "rotation_axis_angle",
    "scale",
    "delta_location",
    "delta_rotation_quaternion",
    "delta_rotation_euler",
    "delta_scale",
)


def is_level(obj: Any) -> bool:
    return bool(re.search(r"_LOD\d+$", obj.name, re.IGNORECASE))


def add(obj: Any, lower: list[Any], kind: str, undoing: ExitStack) -> None:
    """Makes the object the first level, beside copies that have the `lower` meshes, until `undoing`
    closes. `kind` is the format."""
    stem = obj.name
    is_skinned = any(each.type == "ARMATURE" for each in obj.modifiers)
    # glTF's exporter wants a skinned mesh directly under its armature.
    if kind == ".fbx" or not is_skinned:
        is_moved = obj.constraints or any(True for _ in curves_of(obj))
        _group(obj, kind, undoing, takes_place=not (is_skinned or is_moved))
    _name(undoing, bpy.data.objects, obj, stem, 0)
    for number, mesh in enumerate(lower, 1):
        level = obj.copy()
        undoing.callback(bpy.data.objects.remove, level)
        level.data = mesh
        for modifier in [each for each in level.modifiers if each.type != "ARMATURE"]:
            level.modifiers.remove(modifier)
        _link_like(obj, level)
        _name(undoing, bpy.data.objects, level, stem, number)


def name_meshes(levels: list[Any], stem: str, undoing: ExitStack) -> None:
    for number, mesh in enumerate(levels):
        _name(undoing, bpy.data.meshes, mesh, stem, number)


def _name(undoing: ExitStack, blocks: Any, block: Any, stem: str, number: int) -> None:
    name = f"{stem.encode()[:LONGEST_STEM].decode(errors='ignore')}_LOD{number}"
    holder = blocks.get((name, None))
    if holder and holder != block:
        assign(undoing, holder, "name", f"{name}.old")
    assign(undoing, block, "name", name)


def _link_like(obj: Any, other: Any) -> None:
    meshes.link_beside(other, obj)
    if obj.select_get():
        other.select_set(True)


def _group(obj: Any, kind: str, undoing: ExitStack, takes_place: bool) -> None:
    """Puts an empty above the object. If that `takes_place`, it gets the object's transform and
    children, so that it is what a game places."""
    group = bpy.data.objects.new("Levels", None)
    undoing.callback(bpy.data.objects.remove, group)
    _link_like(obj, group)
    lend_name(undoing, obj, group)
    if kind == ".fbx":
        group["fbx_type"] = "LodGroup"
    for child in obj.children if takes_place else ():
        if child.parent_type == "OBJECT" and not child.library:
            _reparent(undoing, child, group)
    group.rotation_mode = obj.rotation_mode
    parenting = _values(obj, PARENTING)
    undoing.callback(_set_values, obj, parenting)
    _set_values(obj, _values(group, PARENTING) | {"parent": group})
    _set_values(group, parenting)
    if takes_place:
        placing = _values(obj, PLACING)
        undoing.callback(_set_values, obj, placing)
        _set_values(obj, _values(group, PLACING))
        _set_values(group, placing)


def _reparent(undoing: ExitStack, child: Any, parent: Any) -> None:
    before = _values(child, PARENTING)
    undoing.callback(_set_values, child, before)
    _set_values(child, before | {"parent": parent})


def _values(obj: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """Copies of properties, which would otherwise follow the object."""
    values = {name: getattr(obj, name) for name in names}
    for name, value in values.items():
        if isinstance(value, bpy.types.bpy_prop_array):
            values[name] = tuple(value)
        elif name != "parent":
            values[name] = copy.copy(value)
    return values


def _set_values(obj: Any, values: dict[str, Any]) -> None:
    """In their order, since a new parent resets how the object hangs from it."""
    for name, value in values.items():
        if name == "parent_vertices" or getattr(obj, name) != value:
            setattr(obj, name, value)
