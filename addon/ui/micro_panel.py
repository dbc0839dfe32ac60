"""The Micro-Mesh part of the sidebar, and the entries of the File menu."""

import functools
from typing import Any

import bpy
from bpy import props

from microtess.settings import BAKE_OPTIONS, MAX_LEVEL, SETTINGS

from ..inputs import micromeshes
from ..micro import painting
from ..micro.reports import describe
from ..modifier import modifiers
from . import micro_operators, widgets


def _option(name: str, kind: Any, **more: Any) -> Any:
    return kind(name=BAKE_OPTIONS[name].label, description=BAKE_OPTIONS[name].description, **more)


class MicrotessBakeOptions(bpy.types.PropertyGroup):
    __annotations__ = {
        "detail": props.EnumProperty(
            name="Detail",
            description="What decides each triangle's level",
            items=[
                (
                    "automatic",
                    "Automatic",
                    "Enough for its colour, and for its shape to 1/10,000 of the object's size",
                ),
                (
                    "tolerance",
                    "Tolerance",
                    "Enough for its colour, and for its shape to a given distance",
                ),
                ("level", "Level", "The same level everywhere"),
            ],
        ),
        "level": _option("level", props.IntProperty, default=4, min=0, max=MAX_LEVEL),
        "tolerance": _option(
            "tolerance",
            props.FloatProperty,
            default=0.0005,
            min=1e-9,
            subtype="DISTANCE",
            precision=4,
        ),
        "cage_triangles": _option("cage_triangles", props.IntProperty, min=0),
        **{name: _option(name, props.StringProperty) for name in ("high", "color", "palette")},
        "paint_level": props.IntProperty(
            name="Level", description="The level to paint at; 0 chooses one", min=0, max=MAX_LEVEL
        ),
    }


def _draw_baking(layout: Any, context: Any) -> None:
    options = context.window_manager.microtess_bake
    row = layout.row()
    row.scale_y = 1.3
    button = row.operator("microtess.bake", icon="RENDER_STILL")
    for name in (options.detail, "high", "color", "palette", "cage_triangles"):
        if name == options.detail != "automatic" or getattr(options, name, None):
            setattr(button, name, getattr(options, name))
    header, body = layout.panel("microtess_bake_options", default_closed=True)
    header.label(text="Bake Options")
    if body:
        body.use_property_split, body.use_property_decorate = True, False
        body.prop(options, "detail")
        if options.detail != "automatic":
            body.prop(options, options.detail)
        body.prop_search(options, "high", context.scene, "objects")
        if not options.high:
            body.prop(options, "cage_triangles")
        body.prop_search(options, "color", bpy.data, "images")
        body.prop_search(options, "palette", context.scene, "objects")


def _draw_stored(layout: Any, context: Any, modifier: Any, block: Any) -> bool:
    """Says whether it is shown."""
    widgets.draw_setting(layout, modifier, SETTINGS["micromesh"])
    column = layout.box().column(align=True)
    for line in describe(block["report"], functools.partial(widgets.length, context)):
        column.label(text=line)
    if not modifiers.read_values(modifier)["micromesh"]:
        return False
    options, row = context.window_manager.microtess_bake, layout.row(align=True)
    button = row.operator("microtess.paint", icon="BRUSH_DATA")
    row.prop(options, "paint_level", text="Level" if options.paint_level else "Level (Auto)")
    if options.paint_level:
        button.level = options.paint_level
    layout.operator("microtess.export_mtess", text="Export .mtess...", icon="EXPORT")
    return True


class MICROTESS_PT_micromesh(widgets.InSidebar, bpy.types.Panel):
    bl_label = "Micro-Mesh"

    @classmethod
    def poll(cls, context: Any) -> bool:
        obj, modifier = context.active_object, modifiers.main_modifier(context.active_object)
        return (
            obj is not None
            and obj.type == "MESH"
            and (not modifier or modifiers.is_readable(modifier))
        )

    def draw(self, context: Any) -> None:
        layout, obj = self.layout, context.active_object
        if painting.is_canvas(obj):
            widgets.draw_message(
                layout, context, "Use Vertex Paint or Sculpt Mode, then store the changes.", "INFO"
            )
            row = layout.row(align=True)
            row.operator("microtess.store_paint", text="Store", icon="CHECKMARK")
            row.operator("microtess.discard_paint", text="Discard", icon="X")
            return
        modifier, block = modifiers.main_modifier(obj), micromeshes.block_of(obj)
        if not (
            modifier
            and block
            and "report" in block
            and _draw_stored(layout, context, modifier, block)
        ):
            _draw_baking(layout, context)


def _import_entry(menu: Any, _context: Any) -> None:
    menu.layout.operator("microtess.import_mtess", text="Micro-Mesh (.mtess)")


def _export_entry(menu: Any, _context: Any) -> None:
    menu.layout.operator("microtess.export_mtess", text="Micro-Mesh (.mtess)")


CLASSES = (*micro_operators.CLASSES, MicrotessBakeOptions, MICROTESS_PT_micromesh)


def register() -> None:
    for each in CLASSES:
        bpy.utils.register_class(each)
    bpy.types.WindowManager.microtess_bake = props.PointerProperty(type=MicrotessBakeOptions)
    bpy.types.TOPBAR_MT_file_import.append(_import_entry)
    bpy.types.TOPBAR_MT_file_export.append(_export_entry)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_import.remove(_import_entry)
    bpy.types.TOPBAR_MT_file_export.remove(_export_entry)
    del bpy.types.WindowManager.microtess_bake
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
