"""What the operators share. From a script they finish before returning; from the window they show
progress and stop at Esc."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props

from microtess import MicrotessError
from microtess.settings import Setting

from ..actions.steps import Steps
from ..modifier import modifiers
from ..modifier.group import label


def property_for(setting: Setting) -> Any:
    """An operator's property for a setting. It has no limits, as Blender would clamp silently."""
    common = {
        "name": setting.label,
        "description": setting.description,
        "options": {"SKIP_SAVE", "HIDDEN"},
    }
    if setting.kind == "choice":
        items = [(choice.upper(), label(choice), text) for choice, text in setting.choices.items()]
        return props.EnumProperty(items=items, default=setting.default.upper(), **common)
    if setting.kind == "pair":
        return props.FloatVectorProperty(size=2, default=setting.default, **common)
    if setting.kind in ("image", "object", "uv_map", "weights"):
        return props.StringProperty(**common)
    kinds = {"bool": props.BoolProperty, "int": props.IntProperty}
    return kinds.get(setting.kind, props.FloatProperty)(default=setting.default, **common)


def selected_meshes(context: Any) -> list[Any]:
    """The selected meshes, or else the active one, which is what the panel shows."""
    objects = context.selected_objects or [context.active_object]
    meshes = [obj for obj in objects if obj is not None and obj.type == "MESH"]
    if not meshes:
        raise MicrotessError("No mesh is selected; select one.")
    return meshes


def mesh_for_panel(context: Any) -> Any:
    """The active mesh, or else a selected one: importers leave an armature or an empty active."""
    others = context.selected_objects if context.mode == "OBJECT" else ()
    objects = (context.active_object, *others)
    return next((obj for obj in objects if obj is not None and obj.type == "MESH"), None)


def selected_modifiers(context: Any) -> list[Any]:
    ours = [each for obj in selected_meshes(context) if (each := modifiers.main_modifier(obj))]
    if not ours:
        raise MicrotessError("No selected object has a Microtess modifier; add one first.")
    return ours


class Stepping:
    bl_options: ClassVar[set[str]] = {"REGISTER", "UNDO"}
    bl_label: str
    report: Any

    def steps(self, context: Any) -> Steps:
        raise NotImplementedError

    def _advance(self, context: Any, seconds: float) -> set[str]:
        deadline = time.perf_counter() + seconds
        try:
            for progress in self._steps:
                if time.perf_counter() > deadline:
                    context.workspace.status_text_set(
                        f"{self.bl_label}: {progress:.0%}  (Esc cancels)"
                    )
                    return {"RUNNING_MODAL"}
        except MicrotessError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def execute(self, context: Any) -> set[str]:
        self._steps: Any = self.steps(context)
        return self._advance(context, math.inf)

    def invoke(self, context: Any, _event: Any) -> set[str]:
        if mesh := mesh_for_panel(context):
            context.view_layer.objects.active = mesh
        self._steps = self.steps(context)
        outcome = self._advance(context, math.inf if bpy.app.background else 0.5)
        if outcome == {"RUNNING_MODAL"}:
            self._timer = context.window_manager.event_timer_add(0.02, window=context.window)
            context.window_manager.modal_handler_add(self)
        return outcome

    def modal(self, context: Any, event: Any) -> set[str]:
        if event.type not in ("ESC", "TIMER"):
            return {"RUNNING_MODAL"}
        outcome = {"CANCELLED"} if event.type == "ESC" else self._advance(context, 0.1)
        if outcome != {"RUNNING_MODAL"}:
            self.cancel(context)
        return outcome

    def cancel(self, context: Any) -> None:
        self._steps.close()
        context.window_manager.event_timer_remove(self._timer)
        context.workspace.status_text_set(None)


class Importing(Stepping):
    """Asks for a file unless it was given one, and loads it in Object Mode."""

    filepath: str
    properties: Any

    def load(self, context: Any, path: Path) -> Steps:
        raise NotImplementedError

    def invoke(self, context: Any, _event: Any) -> set[str]:
        if self.properties.is_property_set("filepath"):
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def steps(self, context: Any) -> Steps:
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        return self.load(context, Path(bpy.path.abspath(self.filepath)))


def given_settings(operator: Any, declared: Mapping[str, Setting]) -> dict[str, Any]:
    """The settings that the caller gave, checked."""
    return {
        name: modifiers.find_block(setting.kind, getattr(operator, name))
        if setting.kind in ("image", "object")
        else setting.checked(getattr(operator, name))
        for name, setting in declared.items()
        if operator.properties.is_property_set(name)
    }
