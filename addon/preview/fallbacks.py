"""Says why the preview cannot stand in for a modifier's mesh."""

from typing import Any

import bpy

from ..inputs import cameras
from ..modifier import hidden, modifiers
from ..rebuild import update


def of_window() -> str:
    if any(area.spaces.active.shading.type == "RENDERED" for area in cameras.areas("VIEW_3D")):
        return "Rendered shading"
    # It calls no draw handlers. Depending on Blender's version, it is a job or a modal operator.
    windows = bpy.context.window_manager.windows
    running = [each.bl_idname for window in windows for each in window.modal_operators if each]
    rendering = bpy.app.is_job_running("RENDER") or "RENDER_OT_opengl" in running
    return "a viewport render" if rendering else ""


def instanced_objects(depsgraph: Any) -> set[Any]:
    """Hiding their real meshes would hide their instances too."""
    collections = {
        obj.original.instance_collection
        for obj in depsgraph.objects
        if obj.instance_type == "COLLECTION"
    }
    return {obj for each in collections if each for obj in each.all_objects}


def of_object(modifier: Any, depsgraph: Any, instanced: set[Any]) -> str:
    obj = modifier.id_data
    below = obj.modifiers[obj.modifiers.find(modifier.name) + 1 :]
    found = {
        "a modifier that is switched off": not update.is_shown(modifier, depsgraph),
        "a modifier that is not set up yet": hidden.pair(modifier, False) is None,
        "instances of the object's collection": obj in instanced,
        "an object outside the view layer": obj.name not in depsgraph.view_layer.objects,
        "a frozen result": modifiers.is_frozen(modifier),
        "Apply or Export": update.peek_status(modifier).final,
        f"{obj.mode.replace('_', ' ').title()} mode": obj.mode != "OBJECT",
        f"Display As {obj.display_type.title()}": obj.display_type in ("WIRE", "BOUNDS"),
        **{f"the modifier '{each.name}' below": each.show_viewport for each in below},
    }
    return next((name for name, applies in found.items() if applies), "")


def of_settings(evaluated: Any, modifier: Any) -> str:
    values = modifiers.read_values(evaluated.modifiers[modifier.name])
    found = {
        "Error mode": values["mode"] == "error" and not values["micromesh"],
        "lines or points": values["primitive"] != "faces",
    }
    return next((name for name, applies in found.items() if applies), "")
