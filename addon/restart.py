"""Stands in for the add-on while Blender still holds the core of another version.

Python cannot unload a library. Nothing here may use the core, whose modules may be any age."""

import sys
from typing import Any

import bpy

import microtess

CORE_VERSION = "0.3.0"
LINES = ("Restart Blender to finish", "updating Microtess.")
MESSAGE = " ".join(LINES)


def is_needed() -> bool:
    return microtess.__version__ != CORE_VERSION


class MICROTESS_PT_restart(bpy.types.Panel):
    bl_label = "Microtess"
    bl_category = "Microtess"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"

    def draw(self, _context: Any) -> None:
        for line, icon in zip(LINES, ("ERROR", "BLANK1"), strict=True):
            self.layout.label(text=line, icon=icon)


def _announce() -> None:
    manager = bpy.context.window_manager
    with bpy.context.temp_override(window=manager.windows[-1]):
        manager.popup_menu(
            lambda menu, _context: menu.layout.label(text=MESSAGE), title="Microtess", icon="ERROR"
        )


def register() -> None:
    # On an error Blender would switch the add-on off and remove its wheels, past the restart.
    print(MESSAGE, file=sys.stderr)
    bpy.utils.register_class(MICROTESS_PT_restart)
    if not bpy.app.background:
        bpy.app.timers.register(_announce)


def unregister() -> None:
    if bpy.app.timers.is_registered(_announce):
        bpy.app.timers.unregister(_announce)
    bpy.utils.unregister_class(MICROTESS_PT_restart)
