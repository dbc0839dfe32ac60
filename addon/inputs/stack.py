"""Tells apart what can change a cage: the model, the modifiers above, posing, and time."""

import functools
from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.identity import identity

from ..blender import arrays, compat
from ..blender.animation import curves_of
from ..modifier import group, modifiers
from .evaluated import Evaluated

# These give the same mesh at every frame, unless their settings or the objects they use move.
STILL_MODIFIERS = (
    "ARMATURE",
    "ARRAY",
    "BEVEL",
    "BOOLEAN",
    "CAST",
    "CURVE",
    "DECIMATE",
    "EDGE_SPLIT",
    "HOOK",
    "LATTICE",
    "MASK",
    "MIRROR",
    "MULTIRES",
    "REMESH",
    "SCREW",
    "SHRINKWRAP",
    "SIMPLE_DEFORM",
    "SKIN",
    "SMOOTH",
    "SOLIDIFY",
    "SUBSURF",
    "TRIANGULATE",
    "WEIGHTED_NORMAL",
    "WELD",
    "WIREFRAME",
)
# These build on a mesh, and do not merely move it.
BUILDING_MODIFIERS = ("ARRAY", "BEVEL", "MIRROR", "SCREW", "SOLIDIFY", "SUBSURF", "TRIANGULATE")
# Whatever the pose, these give the same faces and attributes.
POSING_MODIFIERS = (
    "ARMATURE",
    "CAST",
    "CLOTH",
    "CORRECTIVE_SMOOTH",
    "CURVE",
    "HOOK",
    "LATTICE",
    "MESH_DEFORM",
    "SHRINKWRAP",
    "SIMPLE_DEFORM",
    "SMOOTH",
    "SUBSURF",
    "SURFACE_DEFORM",
    "WAVE",
)
# Pairs of settings that are two names for one number, so that a curve on either moves both.
ALIASES = {"SIMPLE_DEFORM": ("angle", "factor"), "BEVEL": ("width", "width_pct")}
# The properties that all modifiers have are for the interface, but for the two switches.
_NOT_SETTINGS = frozenset(bpy.types.Modifier.bl_rna.properties.keys()) - {
    "show_viewport",
    "show_render",
}


def _own_array(mesh: Any, name: str, items: Any, field: str, dtype: type, width: int) -> Array:
    # The attribute is far quicker to read, but Edit Mode leaves it empty.
    attribute = mesh.attributes.get(name)
    if attribute and len(attribute.data) == len(items):
        return arrays.read(attribute.data, arrays.STORED_AS[attribute.data_type], dtype, width)
    return arrays.read(items, field, dtype, width)


def own_vertices(obj: Any) -> Array:
    """The mesh's vertices before shape keys and modifiers."""
    mesh = obj.original.data
    return _own_array(mesh, "position", mesh.vertices, "co", np.float32, 3)


def own_corners(obj: Any) -> Array:
    """The vertex of each corner, before modifiers."""
    mesh = obj.original.data
    return _own_array(mesh, ".corner_vert", mesh.loops, "vertex_index", np.int32, 1)


def _path(owner: Any, name: str) -> str:
    return str(owner.path_from_id() + (name if name.startswith("[") else f".{name}"))


def _settings(modifier: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, data path and value of each setting. Those at their defaults are left out, since
    other versions of Blender have other settings."""
    for name, kind in modifier.bl_rna.properties.items():
        if kind.is_readonly or name in _NOT_SETTINGS or name.startswith("open_"):
            continue
        value = getattr(modifier, name)
        if getattr(kind, "is_array", False):
            is_default = np.ravel(value).tolist() == list(kind.default_array)
        else:
            is_default = value == getattr(kind, "default", None)
        if not is_default:
            yield name, _path(modifier, name), value
    tree = modifier.node_group if modifier.type == "NODES" else None
    if tree is None:
        return
    sockets = [
        each.identifier
        for each in tree.interface.items_tree
        if getattr(each, "in_out", "") == "INPUT" and hasattr(each, "default_value")
    ]
    if group.is_ours(tree):
        # Its other inputs hold hidden objects, which each copy has anew.
        named = tree[group.SOCKETS_KEY]
        sockets = [named[name] for name in modifiers.read_values(modifier) if name in named]
    for socket in sockets:
        path = _path(*compat.input_owner(modifier, socket))
        yield socket, path, compat.get_input(modifier, socket)


def _plain(value: Any) -> Any:
    if isinstance(value, bpy.types.ID):
        return value.name
    if isinstance(value, bpy.types.bpy_struct):
        return None
    return sorted(value) if isinstance(value, set) else np.array(value).tolist()


def plain_settings(stack: list[Any]) -> list[Any] | None:
    """The kinds and settings of BUILDING_MODIFIERS, or None if a Bevel has a drawn profile."""
    if any(each.type == "BEVEL" and each.profile_type == "CUSTOM" for each in stack):
        return None
    return [
        (each.type, [(name, _plain(value)) for name, _, value in _settings(each)]) for each in stack
    ]


def _blocks_used(stack: list[Any]) -> list[Any]:
    return [
        value
        for modifier in stack
        for _, _, value in _settings(modifier)
        if isinstance(value, bpy.types.ID)
    ]


def _shape_keys(obj: Any) -> Any:
    return getattr(obj.data, "shape_keys", None)


def _is_animated(block: Any) -> bool:
    return any(True for _ in curves_of(block))


def _may_change(obj: Any) -> bool:
    """Whether an object's own shape or place may differ between frames."""
    bones = obj.pose.bones if obj.pose else ()
    return bool(
        any(map(_is_animated, (obj, obj.data, _shape_keys(obj))))
        or obj.constraints
        or obj.rigid_body
        or any(bone.constraints for bone in bones)
        or any(each.type not in STILL_MODIFIERS for each in obj.modifiers)
    )


def posed_model(at: Evaluated) -> tuple[int, ...] | None:
    """The session_uids of the object's mesh and materials, if a frame can only pose that mesh."""
    obj = at.obj.original
    if (
        obj.mode == "EDIT"
        or any(each.type not in POSING_MODIFIERS for each in at.above)
        or any(each.data_path.startswith("modifiers") for each in curves_of(obj))
    ):
        return None
    materials = (slot.material for slot in obj.material_slots)
    return obj.data.session_uid, *(each.session_uid if each else 0 for each in materials)


class Stack:
    """The modifiers above ours, and the objects that they use however indirectly."""

    def __init__(self, at: Evaluated) -> None:
        self._depsgraph = at.depsgraph
        self._obj = obj = at.obj.original
        self._above = list(obj.modifiers[: at.index])
        prefixes = tuple(each.path_from_id() for each in self._above)
        self._curves = [each for each in curves_of(obj) if each.data_path.startswith(prefixes)]
        self._used: list[Any] = []
        waiting = _blocks_used(self._above)
        # Modifiers see other objects from the place of their own.
        waiting += [obj.parent] if waiting else []
        while waiting:
            block = waiting.pop()
            if block is None or block == obj or block in self._used:
                continue
            self._used.append(block)
            if isinstance(block, bpy.types.Object):
                waiting += [block.parent, *_blocks_used(list(block.modifiers))]

    @functools.cached_property
    def can_move(self) -> bool:
        """Whether the cage may differ between frames."""
        obj = self._obj
        return bool(
            self._curves
            or _is_animated(obj.data)
            or _is_animated(_shape_keys(obj))
            or any(each.type not in STILL_MODIFIERS for each in self._above)
            or (self._used and (_is_animated(obj) or obj.constraints or obj.rigid_body))
            or any(
                not isinstance(each, bpy.types.Object) or _may_change(each) for each in self._used
            )
        )

    @property
    def can_deform(self) -> bool:
        """Whether time or posing may change the cage."""
        return bool(self.can_move or self._used or _shape_keys(self._obj))

    @property
    def is_rigid(self) -> bool:
        """Whether only an edit in Object Mode can bring a cage of the same size in another shape.
        Blender's Apply, for one, leaves out the modifiers above."""
        builds = all(each.type in BUILDING_MODIFIERS for each in self._above)
        return builds and self._obj.mode == "OBJECT" and not self.can_deform

    def settings_identity(self) -> str:
        """Of the modifiers' order and settings. It is the same at every frame, since an animated
        setting counts by its curve."""
        animated = {each.data_path for each in self._curves}
        parts: list[Any] = []
        for modifier in self._above:
            aliases = {_path(modifier, name) for name in ALIASES.get(modifier.type, ())}
            if aliases & animated:
                animated |= aliases
            settings = [
                (name, _plain(value))
                for name, path, value in _settings(modifier)
                if path not in animated
            ]
            parts += [modifier.type, sorted(settings)]
        for curve in self._curves:
            parts += [curve.mute, curve.driver and curve.driver.expression]
            parts += [
                arrays.read(curve.keyframe_points, name, np.float32, 2)
                for name in ("co", "handle_left", "handle_right")
            ]
        return identity(*parts)

    def rig_identity(self) -> str:
        """Changes when the user poses bones or shape keys, here or on an object in use."""
        parts: list[Any] = []
        for obj in (self._obj, *self._used):
            if not isinstance(obj, bpy.types.Object):
                continue
            if keys := _shape_keys(obj):
                keys = keys.evaluated_get(self._depsgraph)
                parts += [keys.eval_time, arrays.read(keys.key_blocks, "value", np.float32)]
            if obj.pose:
                rig = obj.evaluated_get(self._depsgraph)
                parts += [np.array(rig.matrix_world, np.float32)]
                parts += [arrays.read(rig.pose.bones, "matrix", np.float32, 16)]
        return identity(*parts)
