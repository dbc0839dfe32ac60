"""File > Import for 3MF, and for models that Blender's own importers would misread."""

from pathlib import Path
from typing import Any

import bpy
from bpy import props

from microtess.formats.kinds import FORMATS

from ..actions import files
from ..actions.steps import Steps
from ..blender import meshes
from .stepping import Importing


class MICROTESS_OT_import_model(Importing, bpy.types.Operator):
    """Import a 3MF file, or another model with checks for damage and with far coordinates intact"""

    bl_idname = "microtess.import_model"
    bl_label = "Import Model"
    __annotations__ = {
        "filepath": props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE"}),
        "filter_glob": props.StringProperty(
            default=";".join(f"*{end}" for end in FORMATS[1:]), options={"HIDDEN"}
        ),
    }

    def load(self, context: Any, path: Path) -> Steps:
        warnings: list[str] = []
        objects = files.add(path, warnings)
        context.view_layer.update()
        if visible := [each for each in objects if each.visible_get()]:
            meshes.select_only(sorted(visible, key=lambda each: each.type != "MESH"))
        for warning in warnings:
            self.report({"WARNING"}, warning)
        yield 1


def _menu_entry(menu: Any, _context: Any) -> None:
    menu.layout.operator(MICROTESS_OT_import_model.bl_idname, text="3MF or Other Model (Microtess)")


def register() -> None:
    bpy.utils.register_class(MICROTESS_OT_import_model)
    bpy.types.TOPBAR_MT_file_import.append(_menu_entry)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_import.remove(_menu_entry)
    bpy.utils.unregister_class(MICROTESS_OT_import_model)
