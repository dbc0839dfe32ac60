"""Hooks into Blender's glTF exporter, which looks for them in every enabled add-on."""

from collections.abc import Hashable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..rebuild.status import State

ADDON = __name__.rsplit(".", 2)[0]


class Hooks:
    """The exporter makes one of these for each export."""

    def __init__(self) -> None:
        self._meshes: dict[Hashable, Any] = {}

    def pre_export_hook(self, export_settings: Any) -> None:
        if export_settings["gltf_apply"] and runtime.current().layers:
            scheduler.run_now()

    def gather_node_hook(self, node: Any, obj: Any, export_settings: Any) -> None:
        is_object = isinstance(obj, bpy.types.Object)
        ours = list(modifiers.all_modifiers([obj.original])) if is_object else []
        shown = [each for each in ours if each.show_viewport]
        if not shown or node.mesh is None:
            return
        if not export_settings["gltf_apply"]:
            export_settings["log"].warning(
                f"'{obj.name}' was written without its Microtess displacement; tick Apply "
                "Modifiers under Data > Mesh.",
                popup=True,
            )
        elif error := runtime.current().peek(shown[-1]).error:
            export_settings["log"].error(f"Microtess failed on '{obj.name}': {error}", popup=True)
        elif node.skin is None and (key := _mesh_key(shown[-1])):
            # The exporter shares no mesh that has modifiers, however equal.
            node.mesh = self._meshes.setdefault(key, node.mesh)


def _mesh_key(modifier: Any) -> Hashable:
    """Equal for objects with the same final mesh and materials, or None if that is not known."""
    obj, status = modifier.id_data, runtime.current().peek(modifier)
    others = [each for each in obj.modifiers if each.type in ("ARMATURE", "NODES")]
    if obj.modifiers[-1] != modifier or others != [modifier] or obj.data.shape_keys:
        return None
    if status.state is not State.CURRENT or status.inputs is None:
        return None
    slots = tuple(slot.material for slot in obj.material_slots)
    return (
        status.metadata["key"],
        status.metadata["triangles"],
        status.inputs.snapshot.pose.key,
        slots,
    )


@persistent
def _list_as_enabled(*_: Any) -> None:
    """An add-on from pip is registered by a script, which does not list it in the preferences."""
    addons = bpy.context.preferences.addons
    if not ADDON.startswith("bl_ext.") and ADDON not in addons:
        addons.new().module = ADDON


def register() -> None:
    _list_as_enabled()
    bpy.app.handlers.load_post.append(_list_as_enabled)


def unregister() -> None:
    if _list_as_enabled in bpy.app.handlers.load_post:
        bpy.app.handlers.load_post.remove(_list_as_enabled)
    addons = bpy.context.preferences.addons
    if not ADDON.startswith("bl_ext.") and ADDON in addons:
        addons.remove(addons[ADDON])
