"""The operators. From a script they finish before returning; from the window they show progress
and stop at Esc."""

import math
import time
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props

from microtess import MicrotessError
from microtess.settings import SETTINGS, Setting

from . import actions, applying, files, freezing, update
from . import modifier as modifiers
from .nodes.group import label


def _property(setting: Setting) -> Any:
    """Without limits: Blender would clamp a wrong value silently."""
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


def _selected_meshes(context: Any) -> list[Any]:
    """The panel shows the active object, so that counts even when nothing is selected."""
    objects = context.selected_objects or [context.active_object]
    meshes = [obj for obj in objects if obj is not None and obj.type == "MESH"]
    if not meshes:
        raise MicrotessError("No mesh is selected; select one.")
    return meshes


def _selected_modifiers(context: Any) -> list[Any]:
    ours = [each for obj in _selected_meshes(context) if (each := modifiers.main_modifier(obj))]
    if not ours:
        raise MicrotessError("No selected object has a Microtess modifier; add one first.")
    return ours


class _Stepping:
    bl_options: ClassVar[set[str]] = {"REGISTER", "UNDO"}
    bl_label: str
    report: Any

    def steps(self, context: Any) -> actions.Steps:
        for modifier in _selected_modifiers(context):
            with actions.naming(modifier.id_data):
                yield from self.steps_for(modifier, context)

    def steps_for(self, modifier: Any, context: Any) -> actions.Steps:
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


class _WithSettings(_Stepping):
    __annotations__ = {name: _property(setting) for name, setting in SETTINGS.items()}

    def given(self: Any) -> dict[str, Any]:
        values = {
            name: getattr(self, name) for name in SETTINGS if self.properties.is_property_set(name)
        }
        return {
            name: modifiers.find_block(name, value)
            if SETTINGS[name].kind in ("image", "object")
            else SETTINGS[name].checked(value)
            for name, value in values.items()
        }

    def report_warnings(self, context: Any) -> None:
        for modifier in _selected_modifiers(context):
            for warning in update.warnings_of(modifier):
                self.report({"WARNING"}, f"'{modifier.id_data.name}': {warning}")


class MICROTESS_OT_add(_WithSettings, bpy.types.Operator):
    """Add a Microtess modifier to the selected meshes"""

    bl_idname = "microtess.add"
    bl_label = "Add Microtess"

    def steps(self, context: Any) -> actions.Steps:
        yield from actions.add(_selected_meshes(context), self.given())
        self.report_warnings(context)


class MICROTESS_OT_set(_WithSettings, bpy.types.Operator):
    """Bring the result up to date, baking materials and recording the camera's path if need be"""

    bl_idname = "microtess.set"
    bl_label = "Update Microtess"

    def steps(self, context: Any) -> actions.Steps:
        yield from actions.configure(_selected_modifiers(context), self.given())
        self.report_warnings(context)


class MICROTESS_OT_apply(_Stepping, bpy.types.Operator):
    """Make the full-density result the object's mesh. Modifiers above it are applied too, except armatures"""  # noqa: E501

    bl_idname = "microtess.apply"
    bl_label = "Apply Microtess"

    def steps_for(self, modifier: Any, context: Any) -> actions.Steps:
        return applying.apply(modifier)


class MICROTESS_OT_remove(_Stepping, bpy.types.Operator):
    """Remove the modifier and its stored results"""

    bl_idname = "microtess.remove"
    bl_label = "Remove Microtess"

    def steps(self, context: Any) -> actions.Steps:
        actions.remove(_selected_modifiers(context))
        yield 1


class MICROTESS_OT_freeze(_Stepping, bpy.types.Operator):
    """Store the full-density result in the file, so that it renders without the add-on"""

    bl_idname = "microtess.freeze"
    bl_label = "Freeze Microtess"
    __annotations__ = {
        "frame_range": props.BoolProperty(
            name="Frame Range",
            description="Store what each of the scene's frames needs, not only the current one",
            options={"SKIP_SAVE"},
        )
    }

    def steps_for(self, modifier: Any, context: Any) -> actions.Steps:
        scene = context.scene
        first, last = (
            (scene.frame_start, scene.frame_end) if self.frame_range else (scene.frame_current,) * 2
        )
        return freezing.freeze(modifier, range(first, last + 1))


class MICROTESS_OT_unfreeze(_Stepping, bpy.types.Operator):
    """Drop the stored results and follow the settings again"""

    bl_idname = "microtess.unfreeze"
    bl_label = "Unfreeze Microtess"

    def steps_for(self, modifier: Any, context: Any) -> actions.Steps:
        freezing.thaw(modifier)
        return actions.settle([modifier])


class MICROTESS_OT_export(_Stepping, bpy.types.Operator):
    """Export the selected objects at full density, in the format that the file's extension names"""

    bl_idname = "microtess.export"
    bl_label = "Export at Full Density"
    bl_options: ClassVar[set[str]] = {"REGISTER"}
    __annotations__ = {
        "filepath": props.StringProperty(subtype="FILE_PATH"),
        "check_existing": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_glob": props.StringProperty(
            default=";".join(f"*{end}" for end in files.FORMATS[1:]), options={"HIDDEN"}
        ),
    }

    def invoke(self, context: Any, _event: Any) -> set[str]:
        self.filepath: str = (
            self.filepath or f"{bpy.path.clean_name(context.active_object.name)}.glb"
        )
        self._from_window = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        if getattr(self, "_from_window", False):
            bpy.ops.microtess.export_now("INVOKE_DEFAULT", filepath=self.filepath)
            return {"FINISHED"}
        return super().execute(context)

    def steps(self, context: Any) -> actions.Steps:
        path, ours = Path(bpy.path.abspath(self.filepath)), _selected_modifiers(context)
        if files.format_of(path) == ".blend":
            raise MicrotessError("Use Freeze and File > Save for a .blend file.")
        with actions.full_density(ours):
            yield from actions.settle(ours)
            files.save(path, selected=True)


class MICROTESS_OT_export_now(_Stepping, bpy.types.Operator):
    """The export itself, apart from the file browser so that it can be cancelled"""

    bl_idname = "microtess.export_now"
    bl_label = MICROTESS_OT_export.bl_label
    bl_options: ClassVar[set[str]] = {"INTERNAL"}
    __annotations__ = {"filepath": props.StringProperty(subtype="FILE_PATH")}
    steps = MICROTESS_OT_export.steps


class MICROTESS_OT_open_height(bpy.types.Operator):
    """Open an image and displace by it"""

    bl_idname = "microtess.open_height"
    bl_label = "Open Height Map"
    bl_options: ClassVar[set[str]] = {"UNDO", "INTERNAL"}
    __annotations__ = {
        "filepath": props.StringProperty(subtype="FILE_PATH"),
        "filter_image": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_folder": props.BoolProperty(default=True, options={"HIDDEN"}),
    }

    def invoke(self, context: Any, _event: Any) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        modifier, path = (
            modifiers.main_modifier(context.active_object),
            Path(bpy.path.abspath(self.filepath)),
        )
        if modifier is None or not path.is_file():
            self.report(
                {"ERROR"},
                f"'{path.name}' is not a file; choose an image."
                if modifier
                else "Add Microtess first.",
            )
            return {"CANCELLED"}
        # Blender's own Open finds UDIM tiles, and keeps paths relative as the user prefers.
        before = set(bpy.data.images)
        relative = context.preferences.filepaths.use_relative_paths
        bpy.ops.image.open(filepath=str(path), relative_path=relative, use_udim_detecting=True)
        opened = set(bpy.data.images) - before
        image = opened.pop() if opened else bpy.data.images.load(str(path), check_existing=True)
        modifiers.write_values(modifier, {"height": image})
        return {"FINISHED"}


CLASSES = (
    MICROTESS_OT_add,
    MICROTESS_OT_set,
    MICROTESS_OT_apply,
    MICROTESS_OT_remove,
    MICROTESS_OT_freeze,
    MICROTESS_OT_unfreeze,
    MICROTESS_OT_export,
    MICROTESS_OT_export_now,
    MICROTESS_OT_open_height,
)
