"""Says why the preview cannot stand in for a modifier's mesh."""

from typing import Any

import bpy

from microtess.layers import ProgramLayer

from ..blender import window
from ..inputs.evaluated import Evaluated
from ..modifier import hidden, modifiers
from ..rebuild import runtime
from ..rebuild.stages import Gathered


def of_window() -> str:
    if any(area.spaces.active.shading.type == "RENDERED" for area in window.areas("VIEW_3D")):
        return "Rendered shading"
    # A viewport render calls no draw handlers. It is a job or a modal operator, by version.
    rendering = bpy.app.is_job_running("RENDER") or "RENDER_OT_opengl" in window.running_operators()
    return "a viewport render" if rendering else ""


def instanced_objects(depsgraph: Any) -> set[Any]:
    """The members of instanced collections. Hiding their real meshes would hide the instances."""
    collections = {
        obj.original.instance_collection
        for obj in depsgraph.objects
        if obj.instance_type == "COLLECTION"
    }
    return {obj for each in collections if each for obj in each.all_objects}


def of_object(modifier: Any, depsgraph: Any, instanced: set[Any]) -> str:
    obj = modifier.id_data
    below = modifiers.below(modifier)
    found = {
        "a modifier that is switched off": not Evaluated(modifier, depsgraph).is_shown,
        "instances of the object's collection": obj in instanced,
        "an object outside the view layer": obj.name not in depsgraph.view_layer.objects,
        "a frozen result": modifiers.is_frozen(modifier),
        "Apply or Export": hidden.modifier_id(modifier) in runtime.current().exporting,
        f"{obj.mode.replace('_', ' ').title()} mode": obj.mode != "OBJECT",
        f"Display As {obj.display_type.title()}": obj.display_type in ("WIRE", "BOUNDS"),
        **{f"the modifier '{each.name}' below": each.show_viewport for each in below},
    }
    return next((name for name, applies in found.items() if applies), "")


def of_inputs(inputs: Gathered) -> str:
    settings = inputs.scene.settings
    if any(isinstance(layer, ProgramLayer) for layer in inputs.surface.layers):
        return "a material that is more than one Non-Color image under UVs"
    if settings.mode == "error" and not settings.micromesh:
        return "Error mode"
    if settings.avoid_collisions and not settings.micromesh:
        return "Avoid Collisions"
    return "" if settings.primitive == "faces" else "lines or points"
