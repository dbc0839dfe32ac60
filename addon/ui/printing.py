"""The panel's part in printing: a relief from a picture, and the check of a print."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props
from bpy.app.handlers import persistent

from microtess import MicrotessError
from microtess.maps import grids
from microtess.settings import Setting
from microtess.solid.relief import OPTIONS, Options

from ..actions import exporting, settling
from ..actions.steps import Steps
from ..blender import meshes
from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..tasks import checking, reliefs
from .stepping import Stepping, property_for
from .widgets import draw_message


@dataclass
class _Shown:
    """The last check, for as long as the objects that it measured are selected and unchanged."""

    objects: set[int] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _shown() -> _Shown:
    return runtime.current().front_end(_Shown)


def _selection(context: Any) -> set[int]:
    return {each.session_uid for each in context.selected_objects}


def show(operator: Any, context: Any, check: checking.Check, *first_lines: str) -> None:
    """Reports a check of the selection, and keeps it for the panel."""
    # Changes that are still due would count as made after the check.
    context.view_layer.update()
    shown = _shown()
    shown.objects, shown.warnings = _selection(context), check.warnings()
    shown.lines = [*first_lines, *check.lines()]
    operator.report({"INFO"}, "; ".join(shown.lines))
    for warning in shown.warnings:
        operator.report({"WARNING"}, warning)
    for area in context.screen.areas if context.screen else ():
        area.tag_redraw()


def draw_check(layout: Any, context: Any) -> bool:
    """Says whether there was one to draw."""
    shown = _shown()
    if not shown.lines or shown.objects != _selection(context):
        return False
    box = layout.box()
    for line in shown.lines:
        draw_message(box, context, line, "DOT")
    for warning in shown.warnings:
        draw_message(box, context, warning, "ERROR")
    return True


@persistent
def _after_change(_scene: Any, depsgraph: Any) -> None:
    shown = _shown()
    for each in depsgraph.updates if shown.lines else ():
        is_changed = each.is_updated_geometry or each.is_updated_transform
        if is_changed and each.id.original.session_uid in shown.objects:
            shown.lines = []


class MICROTESS_OT_check_print(Stepping, bpy.types.Operator):
    """Measure the selection at full density: its size, volume, open edges and crossings"""

    bl_idname = "microtess.check_print"
    bl_label = "Check Print"
    bl_options: ClassVar[set[str]] = {"REGISTER"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.mode == "OBJECT")

    def steps(self, context: Any) -> Steps:
        if not any(each.type == "MESH" for each in context.selected_objects):
            raise MicrotessError("No mesh is selected; select one.")
        ours = list(modifiers.all_modifiers(context.selected_objects))
        with exporting.as_rendered(ours), scheduler.full_density(ours, every_level=True):
            yield from settling.settle(ours)
            check = checking.check(selected=True)
        show(self, context, check)


def _option(setting: Setting) -> Any:
    """A property that the file browser and the redo panel show, and that the next call forgets."""
    made = property_for(setting)
    limits = {"soft_min": 0, "precision": 3} if setting.kind == "float" else {}
    return made.function(**made.keywords | limits | {"options": {"SKIP_SAVE"}})


class MICROTESS_OT_relief(Stepping, bpy.types.Operator):
    """Make a terrain model or a lithophane from a picture, closed and ready to print"""

    bl_idname = "microtess.relief"
    bl_label = "Relief from Picture"
    __annotations__ = {
        "filepath": props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"}),
        "filter_image": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_folder": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_glob": props.StringProperty(
            default=";".join(f"*{suffix}" for suffix in grids.OPENERS), options={"HIDDEN"}
        ),
        **{name: _option(setting) for name, setting in OPTIONS.items()},
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.mode == "OBJECT")

    def invoke(self, context: Any, event: Any) -> set[str]:
        if self.properties.is_property_set("filepath"):
            return super().invoke(context, event)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def steps(self, context: Any) -> Steps:
        path = Path(bpy.path.abspath(self.filepath))
        if not path.is_file():
            raise MicrotessError(f"'{path.name}' is not a file; choose an image.")
        given = {
            name: setting.checked(value)
            for name, setting in OPTIONS.items()
            if (value := getattr(self, name)) != setting.default
        }
        obj, relief = yield from reliefs.add(path, Options(**given))
        obj.location = context.scene.cursor.location
        meshes.select_only([obj])
        show(self, context, checking.check(selected=True), relief.description)
        for warning in relief.warnings:
            self.report({"WARNING"}, warning)


CLASSES = (MICROTESS_OT_check_print, MICROTESS_OT_relief)


def _menu_entry(menu: Any, _context: Any) -> None:
    menu.layout.operator_context = "INVOKE_REGION_WIN"
    menu.layout.operator(MICROTESS_OT_relief.bl_idname, icon="IMAGE_DATA")


def register() -> None:
    for each in CLASSES:
        bpy.utils.register_class(each)
    bpy.types.VIEW3D_MT_mesh_add.append(_menu_entry)
    bpy.app.handlers.depsgraph_update_post.append(_after_change)
    bpy.app.handlers.frame_change_post.append(_after_change)


def unregister() -> None:
    bpy.app.handlers.frame_change_post.remove(_after_change)
    bpy.app.handlers.depsgraph_update_post.remove(_after_change)
    bpy.types.VIEW3D_MT_mesh_add.remove(_menu_entry)
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
