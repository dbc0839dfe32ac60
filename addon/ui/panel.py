"""The Microtess tab of the 3D View's sidebar."""

from typing import Any, ClassVar

import bpy

from microtess import MicrotessError
from microtess.settings import BY_UVS, SETTINGS, SHAPING, SPARING, Setting

from ..actions import freezing
from ..modifier import hidden, modifiers
from ..rebuild import runtime
from ..rebuild.status import Status
from ..tasks import checking
from . import density_view, printing
from .stepping import mesh_for_panel
from .widgets import InSidebar, draw_message, draw_setting, length

# What a material's nodes decide in place of the modifier.
FROM_MATERIAL = ("height", "strength", "midlevel", "displacement", "units", "channel", "srgb")
MICRO_DENSITY = ("level", "view_filter")
NOT_FOR_MICROMESHES = ("partition", "inside", "quads", "avoid_collisions", *SPARING)
NOT_FOR_LINES = ("inside", "quads", "density", *MICRO_DENSITY)


def _section_of(setting: Setting) -> str:
    return "Density" if setting.name in MICRO_DENSITY else setting.section


def applies(setting: Setting, values: dict[str, Any]) -> bool:
    """Whether a setting matters under these values. The command warns of flags that do not."""
    name, lines = setting.name, values["primitive"].startswith("isoline")
    if lines and (setting.section == "Density" or name in NOT_FOR_LINES):
        return False
    if values["mode"] not in setting.modes and not lines:
        return False
    if values["micromesh"] and (name in SHAPING or name in NOT_FOR_MICROMESHES):
        return False
    if values["from_material"] and (name in FROM_MATERIAL or setting.section == "Mapping"):
        return False
    needs = {
        "factor": not (values["micromesh"] and values["mode"] == "fixed"),
        "camera": values["view"] != "viewport",
        "uv_map": values["projection"] in BY_UVS,
        "axis": values["projection"] not in (*BY_UVS, "triplanar"),
        **dict.fromkeys(("tile_size", "keep_aspect"), values["projection"] != "uv"),
        "channel": values["displacement"] == "height",
        **dict.fromkeys(MICRO_DENSITY, values["micromesh"]),
        **dict.fromkeys(("line_density", "line_detail", "line_direction"), lines),
    }
    return needs.get(name, True)


def _draw_section(layout: Any, modifier: Any, section: str) -> None:
    values = modifiers.read_values(modifier)
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    column.enabled = not modifiers.is_frozen(modifier)
    for setting in SETTINGS.values():
        if _section_of(setting) == section and applies(setting, values):
            draw_setting(column, modifier, setting)


def _summary(modifier: Any, status: Status) -> tuple[str, str] | None:
    """One line on the result, and its icon."""
    if modifiers.is_frozen(modifier):
        stored = freezing.frozen_metadata(modifier)
        most = max((each.get("triangles", 0) for each in stored), default=0)
        count = f", {len(stored)} meshes" if len(stored) > 1 else ""
        return f"Frozen: {most:,} triangles{count}", "FREEZE"
    if status.planning:
        return "Working... Esc cancels", "TIME"
    if not (metadata := status.metadata):
        return None
    made = f"{metadata['triangles']:,} triangles"
    if not metadata["faces"]:
        made = f"{metadata['vertices']:,} vertices"
    seconds = metadata["seconds"]
    taken = f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    return f"{made} in {taken}", "MESH_DATA"


def _draw_status(layout: Any, context: Any, modifier: Any) -> None:
    state, box = runtime.current(), layout.box()
    status, column = state.peek(modifier), box.column(align=True)
    if not status.error and (summary := _summary(modifier, status)):
        column.label(text=summary[0], icon=summary[1])
    if status.metadata and status.settings and status.settings.mode == "error":
        within = length(context, status.metadata["error"])
        column.label(text=f"Within {within}", icon="DRIVER_DISTANCE")
    if status.error:
        draw_message(box, context, status.error, "ERROR")
    elif error := state.output_errors.get(hidden.modifier_id(modifier)):
        draw_message(box, context, f"The last render or export failed. {error}", "ERROR")
    for warning in status.warnings:
        if warning != status.error:
            draw_message(box, context, warning, "INFO")
    if (status.outdated or status.error) and not modifiers.is_frozen(modifier):
        box.operator("microtess.set", text="Update", icon="FILE_REFRESH")


class MICROTESS_PT_main(InSidebar, bpy.types.Panel):
    bl_label = "Microtess"

    def draw(self, context: Any) -> None:
        layout, obj = self.layout, context.active_object
        modifier = modifiers.main_modifier(obj)
        if modifier is None:
            row = layout.row(align=True)
            row.scale_y, row.enabled = 1.4, mesh_for_panel(context) is not None
            row.operator("microtess.add", text="Add", icon="ADD")
            row.operator_menu_enum("microtess.preset", "task", text="Presets")
            if not row.enabled:
                layout.label(text="Select a mesh.", icon="INFO")
                layout.operator("microtess.import_model", text="Import...", icon="IMPORT")
            layout.operator("microtess.relief", text="Relief from Picture...", icon="IMAGE_DATA")
            if printing.draw_check(layout, context):
                layout.operator("microtess.export", text="Export...", icon="EXPORT")
            return
        row = layout.row(align=True)
        row.operator("microtess.apply", text="Apply", icon="CHECKMARK")
        row.operator("microtess.remove", text="Remove", icon="X")
        row.operator_menu_enum("microtess.preset", "task", text="Presets")
        try:
            _draw_status(layout, context, modifier)
            if checking.is_for_print([modifier]):
                layout.operator("microtess.check_print", text="Check Print", icon="VIEWZOOM")
            printing.draw_check(layout, context)
            _draw_section(layout, modifier, "Density")
        except MicrotessError:
            return
        layout.separator()
        _draw_section(layout, modifier, "Shape")
        if context.mode == "EDIT_MESH":
            layout.operator("microtess.mask_selected", icon="FACESEL")
        layout.prop(
            context.window_manager, "microtess_density_view", toggle=True, icon="SHADING_WIRE"
        )
        if lengths := density_view.legend():
            layout.label(
                text=f"Red {length(context, lengths[0])}, blue {length(context, lengths[1])}"
            )


class _Section(InSidebar):
    bl_parent_id = "MICROTESS_PT_main"
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}
    bl_label: str
    layout: Any

    @classmethod
    def poll(cls, context: Any) -> bool:
        modifier = modifiers.main_modifier(context.active_object)
        if modifier is None or not modifiers.is_readable(modifier):
            return False
        values = modifiers.read_values(modifier)
        return any(
            each.section == cls.bl_label and applies(each, values) for each in SETTINGS.values()
        )

    def draw(self, context: Any) -> None:
        _draw_section(self.layout, modifiers.main_modifier(context.active_object), self.bl_label)


class MICROTESS_PT_spared(_Section, bpy.types.Panel):
    bl_label = "Spared Faces"


class MICROTESS_PT_mapping(_Section, bpy.types.Panel):
    bl_label = "Mapping"


class MICROTESS_PT_image(_Section, bpy.types.Panel):
    bl_label = "Image"

    def draw(self, context: Any) -> None:
        values = modifiers.read_values(modifiers.main_modifier(context.active_object))
        if values["height"] and not values["from_material"]:
            row = self.layout.row()
            row.use_property_split, row.use_property_decorate = True, False
            row.prop(values["height"], "source")
        super().draw(context)


class MICROTESS_PT_pattern(_Section, bpy.types.Panel):
    bl_label = "Pattern"


class MICROTESS_PT_lines(_Section, bpy.types.Panel):
    bl_label = "Lines and Points"


class MICROTESS_PT_output(_Section, bpy.types.Panel):
    bl_label = "Output"

    def draw(self, context: Any) -> None:
        super().draw(context)
        layout = self.layout
        row = layout.row(align=True)
        if modifiers.is_frozen(modifiers.main_modifier(context.active_object)):
            row.operator("microtess.unfreeze", text="Unfreeze", icon="FREEZE")
        else:
            row.operator("microtess.freeze", text="Freeze", icon="FREEZE")
            row.operator("microtess.freeze", text="All Frames").frame_range = True
        layout.operator("microtess.export", text="Export...", icon="EXPORT")
        layout.prop(context.scene.render, "use_lock_interface", text="Lock Interface in Renders")


CLASSES = (
    MICROTESS_PT_main,
    MICROTESS_PT_spared,
    MICROTESS_PT_mapping,
    MICROTESS_PT_image,
    MICROTESS_PT_pattern,
    MICROTESS_PT_lines,
    MICROTESS_PT_output,
)
