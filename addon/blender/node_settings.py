"""Copies the settings of a material or a shader node. Blender itself copies only whole blocks."""

from typing import Any

import bpy
import numpy as np

from . import arrays
from .redraw import assign

_OF_EVERY_NODE = frozenset(bpy.types.Node.bl_rna.properties.keys()) - {"mute", "label"}
_OF_EVERY_BLOCK = frozenset(bpy.types.ID.bl_rna.properties.keys())
# These follow from others, or belong to editors.
_LEFT_OUT = frozenset(
    ("frame_current", "active_item", "active_index", "paint_active_slot", "paint_clone_slot")
)
_PARTS = ("image_user", "texture_mapping", "color_ramp", "mapping", "cycles")


def copy_node(source: Any, target: Any) -> None:
    """Copies all but the node's place, its sockets' values and a group's tree."""
    copy_part(source, target, _OF_EVERY_NODE | {"node_tree"})
    for name, kind in source.bl_rna.properties.items():
        if kind.type == "COLLECTION" and name.endswith("_items"):
            _copy_items(getattr(source, name), getattr(target, name))


def copy_material(source: Any, target: Any) -> None:
    """Copies all but the nodes, and the method of displacement."""
    # The last two are older names of other settings.
    own = {"use_nodes", "displacement_method", "blend_method", "show_transparent_back"}
    copy_part(source, target, _OF_EVERY_BLOCK | own)


def copy_part(source: Any, target: Any, left_out: frozenset[str] = frozenset()) -> None:
    for name, kind in source.bl_rna.properties.items():
        if name in left_out or name in _LEFT_OUT:
            continue
        value = getattr(source, name)
        if name in _PARTS and kind.type == "POINTER":
            copy_part(value, getattr(target, name))
        elif name == "elements":
            _copy_stops(value, target.elements)
        elif name == "curves":
            changed = [_copy_points(*each) for each in zip(value, target.curves, strict=True)]
            if any(changed):
                target.update()
        # A menu without items reads as empty, and cannot be set.
        elif not kind.is_readonly and (kind.type, value) != ("ENUM", ""):
            assign(target, name, value)


def _copy_rows(source: Any, target: Any, widths: dict[str, int], *new: float) -> bool:
    """Gives a sorted collection the same numbers, all at once so that nothing is sorted meanwhile.
    `new` makes a row. Says whether anything differed."""
    changed = len(source) != len(target)
    while len(target) < len(source):
        target.new(*new)
    while len(target) > len(source):
        target.remove(target[1])
    for name, width in widths.items():
        values = arrays.read(source, name, np.float32, width)
        if not np.array_equal(values, arrays.read(target, name, np.float32, width)):
            target.foreach_set(name, values.ravel())
            changed = True
    return changed


def _copy_stops(source: Any, target: Any) -> None:
    if _copy_rows(source, target, {"position": 1, "color": 4}, 0.5):
        target.id_data.update_tag()


def _copy_points(source: Any, target: Any) -> bool:
    changed = _copy_rows(source.points, target.points, {"location": 2}, 0.5, 0.5)
    for old, new in zip(source.points, target.points, strict=True):
        changed |= new.handle_type != old.handle_type
        assign(new, "handle_type", old.handle_type)
    if changed:
        target.id_data.update_tag()
    return changed


def _copy_items(source: Any, target: Any) -> None:
    """The items that give a zone, a bundle or a switch its sockets."""

    def described(items: Any) -> list[list[str]]:
        fields = ("socket_type", "data_type", "name")
        return [[getattr(item, name) for name in fields if hasattr(item, name)] for item in items]

    if described(source) != described(target):
        target.clear()
        for arguments in described(source):
            target.new(*arguments)
