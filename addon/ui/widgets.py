"""What the sidebar's panels are drawn from."""

import textwrap
from typing import Any

import bpy

from microtess.settings import Setting

from ..blender import compat
from ..modifier import modifiers


def draw_setting(layout: Any, modifier: Any, setting: Setting) -> None:
    if not modifiers.has_input(modifier, setting.name):
        return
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


def draw_message(layout: Any, context: Any, text: str, icon: str) -> None:
    column = layout.column(align=True)
    column.alert, column.scale_y = icon == "ERROR", 0.8
    letters = int((context.region.width / context.preferences.system.ui_scale - 85) / 5.9)
    for number, line in enumerate(textwrap.wrap(text, max(letters, 16))):
        column.label(text=line, icon="BLANK1" if number else icon)


def length(context: Any, value: float) -> str:
    units = context.scene.unit_settings
    return str(
        bpy.utils.units.to_string(units.system, "LENGTH", value * units.scale_length, precision=2)
    )


class InSidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Microtess"
