"""Gives objects their results as plain meshes while they are exported. Blender's glTF and FBX
exporters keep shape keys, and share meshes, only for objects without modifiers."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from microtess.keys import key_of

from ..blender import arrays
from ..formats.lending import assign, lend_name
from ..modifier import modifiers
from ..rebuild import runtime
from . import dense
from .steps import ObjectError


@contextmanager
def stand_ins(objects: list[Any], copies: Mapping[Any, Any]) -> Iterator[list[str]]:
    """Yields warnings. Armatures stay in force. Each key of `copies` gets the mesh of its value."""
    chosen = list(filter(_needs_stand_in, objects))
    with ExitStack() as undoing:
        with runtime.paused():
            meshes, warnings = _plain_meshes(chosen, undoing)
            for copy, model in copies.items():
                if model not in meshes:
                    raise ObjectError(copy, f"It cannot share the mesh of '{model.name}'.")
                meshes[copy] = meshes[model]
            for obj, mesh in meshes.items():
                swap_in(obj, mesh, undoing)
        yield warnings


def swap_in(obj: Any, mesh: Any, undoing: ExitStack) -> None:
    """Has a plain mesh replace the object's own, and all its modifiers but armatures."""
    assign(undoing, obj, "data", mesh)
    for modifier in obj.modifiers:
        if modifier.type != "ARMATURE":
            assign(undoing, modifier, "show_viewport", False)
            assign(undoing, modifier, "show_render", False)


def stop_posing(obj: Any, undoing: ExitStack) -> None:
    for modifier in obj.modifiers:
        if modifier.type == "ARMATURE":
            assign(undoing, modifier, "show_viewport", False)


def _needs_stand_in(obj: Any) -> bool:
    if obj.type != "MESH" or not obj.evaluated_get(runtime.quiet_depsgraph()).is_evaluated:
        return False
    enabled = [each for each in obj.modifiers if each.show_viewport and each.type != "ARMATURE"]
    ours = [each for each in modifiers.modifiers_of(obj) if each in enabled]
    # A plain mesh would lack the instances that nodes make, and a simulation would lose its cache.
    others = [each for each in enabled if each.type in ("NODES", *modifiers.SIMULATIONS)]
    return bool(enabled and obj.data.shape_keys) or bool(ours and others == ours)


def _plain_meshes(objects: list[Any], undoing: ExitStack) -> tuple[dict[Any, Any], list[str]]:
    """The objects' meshes at rest, which last until `undoing` closes, and warnings. An object that
    has none is left to the exporter."""
    meshes, warnings, lenders = {}, [], set()
    made: dict[Hashable, Any] = {}
    for obj in objects:
        key = sharing_key(obj)
        if key not in made:
            try:
                made[key] = dense.in_likeness(at_rest(obj), obj)
            except Unfit as error:
                if obj.data.shape_keys:
                    warnings.append(f"'{obj.name}': The shape keys are left out. {error}")
                continue
            undoing.callback(bpy.data.meshes.remove, made[key])
            if obj.data not in lenders:
                lend_name(undoing, obj.data, made[key])
                lenders.add(obj.data)
        meshes[obj] = made[key]
    return meshes, warnings


def sharing_key(obj: Any) -> Hashable:
    """Equal for objects that share a mesh and get the same result from it."""
    if list(obj.modifiers) != modifiers.modifiers_of(obj):
        return obj
    mesh = obj.evaluated_get(runtime.quiet_depsgraph()).data
    shape = key_of(
        arrays.named(mesh, "position", "FLOAT_VECTOR"), arrays.named(mesh, ".corner_vert", "INT")
    )
    return obj.data, tuple(slot.material for slot in obj.material_slots), shape


class Unfit(Exception):
    """Why an object can have no stand-in."""


def at_rest(obj: Any) -> dense.Captured:
    """Call it while the handlers are paused."""
    if obj.library or obj.override_library or obj.mode != "OBJECT":
        raise Unfit("The object is linked, or not in Object Mode.")
    count = dense.vertex_count(obj)
    with ExitStack() as undoing:
        stop_posing(obj, undoing)
        if dense.vertex_count(obj) != count:
            raise Unfit("The pose changes the number of vertices that the modifiers make.")
        try:
            return dense.capture(obj)
        except dense.ShapesDiffer as error:
            raise Unfit(str(error)) from None
