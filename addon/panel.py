"""The Microtess tab of the 3D View's sidebar."""

import textwrap
from typing import Any, ClassVar

import bpy

from microtess import MicrotessError
from microtess.settings import SETTINGS, Setting

from . import binding, compat, density_view, freezing, hidden, update
from . import modifier as modifiers

# What a material's nodes decide in place of the modifier.
FROM_MATERIAL = ("height", "strength", "midlevel", "displacement", "units", "channel")


def _applies(setting: Setting, values: dict[str, Any]) -> bool:
    if values["mode"] not in setting.modes:
        return False
    if values["from_material"] and (setting.name in FROM_MATERIAL or setting.section == "Mapping"):
        return False
    needs = {
        "camera": values["view"] != "viewport",
        "uv_map": values["projection"] != "triplanar",
        "channel": values["displacement"] == "height",
    }
    return needs.get(setting.name, True)


def _draw_setting(layout: Any, modifier: Any, setting: Setting) -> None:
    owner, name = compat.input_owner(modifier, modifiers.identifier(modifier, setting.name))
    obj, text = modifier.id_data, setting.label
    if setting.kind == "image":
        row = layout.row(align=True)
        row.prop_search(owner, name, bpy.data, "images", text=text, icon="IMAGE_DATA")
        row.operator("microtess.open_height", text="", icon="FILEBROWSER")
    elif setting.kind == "object":
        layout.prop_search(owner, name, bpy.context.scene, "objects", text=text, icon="CAMERA_DATA")
    elif setting.kind in ("uv_map", "weights"):
        source, items = (
            (obj.data, "uv_layers") if setting.kind == "uv_map" else (obj, "vertex_groups")
        )
        layout.prop_search(owner, name, source, items, text=text, results_are_suggestions=True)
    elif setting.kind == "pair":
        column = layout.column(align=True)
        column.prop(owner, name, index=0, text=f"{text} U")
        column.prop(owner, name, index=1, text="V")
    else:
        layout.prop(owner, name, text=text)


def _draw_section(layout: Any, modifier: Any, section: str) -> None:
    values = modifiers.read_values(modifier)
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    column.enabled = not modifiers.is_frozen(modifier)
    for setting in SETTINGS.values():
        if setting.section == section and _applies(setting, values):
            _draw_setting(column, modifier, setting)


def _draw_message(layout: Any, context: Any, text: str, icon: str) -> None:
    column = layout.column(align=True)
    column.alert, column.scale_y = icon == "ERROR", 0.8
    letters = int((context.region.width / context.preferences.system.ui_scale - 85) / 5.9)
    for number, line in enumerate(textwrap.wrap(text, max(letters, 16))):
        column.label(text=line, icon="BLANK1" if number else icon)


def _length(context: Any, value: float) -> str:
    units = context.scene.unit_settings
    return str(
        bpy.utils.units.to_string(units.system, "LENGTH", value * units.scale_length, precision=2)
    )


def _draw_status(layout: Any, context: Any, modifier: Any) -> None:
    box, pair = layout.box(), hidden.pair(modifier, False)
    if modifiers.is_frozen(modifier):
        stored = freezing.frozen_facts(modifier)
        most = max((facts["triangles"] for facts in stored), default=0)
        box.label(
            text=f"Frozen: {most:,} triangles"
            + (f", {len(stored)} meshes" if len(stored) > 1 else ""),
            icon="FREEZE",
        )
        return
    facts = binding.read_facts(pair.binding.data) if pair else {}
    status = update.peek_status(modifier)
    column = box.column(align=True)
    if status.planning:
        column.label(text="Working... Esc cancels", icon="TIME")
    elif facts:
        column.label(
            text=f"{facts['triangles']:,} triangles in {facts['seconds'] * 1000:,.0f} ms",
            icon="MESH_DATA",
        )
    if facts and status.settings and status.settings.mode == "error":
        column.label(text=f"Within {_length(context, facts['error'])}", icon="DRIVER_DISTANCE")
    if status.error:
        _draw_message(box, context, status.error, "ERROR")
    for warning in update.warnings_of(modifier):
        if warning != status.error:
            _draw_message(box, context, warning, "INFO")
    if status.outdated or status.error:
        box.operator("microtess.set", text="Update", icon="FILE_REFRESH")


class _InSidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Microtess"


class MICROTESS_PT_main(_InSidebar, bpy.types.Panel):
    bl_label = "Microtess"

    def draw(self, context: Any) -> None:
        layout, obj = self.layout, context.active_object
        modifier = modifiers.main_modifier(obj)
        if modifier is None:
            row = layout.row()
            row.scale_y, row.enabled = 1.4, obj is not None and obj.type == "MESH"
            row.operator("microtess.add", text="Add", icon="ADD")
            if not row.enabled:
                layout.label(text="Select a mesh.", icon="INFO")
            return
        row = layout.row(align=True)
        row.operator("microtess.apply", text="Apply", icon="CHECKMARK")
        row.operator("microtess.remove", text="Remove", icon="X")
        try:
            _draw_status(layout, context, modifier)
            _draw_section(layout, modifier, "Density")
        except MicrotessError:
            return
        layout.separator()
        _draw_section(layout, modifier, "Shape")
        layout.prop(
            context.window_manager, "microtess_density_view", toggle=True, icon="SHADING_WIRE"
        )
        if lengths := density_view.legend():
            layout.label(
                text=f"Red {_length(context, lengths[0])}, blue {_length(context, lengths[1])}"
            )


class _Section(_InSidebar):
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
            each.section == cls.bl_label and _applies(each, values) for each in SETTINGS.values()
        )

    def draw(self, context: Any) -> None:
        _draw_section(self.layout, modifiers.main_modifier(context.active_object), self.bl_label)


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
    MICROTESS_PT_mapping,
    MICROTESS_PT_image,
    MICROTESS_PT_pattern,
    MICROTESS_PT_output,
)
