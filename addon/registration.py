"""Adds all parts of the add-on to Blender, and takes them out again."""

import atexit
from typing import Any

import bpy

from . import command, preview
from .formats import gltf_export
from .rebuild import handlers
from .ui import density_view, explorer, importing, micro_panel, operators, panel, printing, watcher

CLASSES = (*operators.CLASSES, watcher.MICROTESS_OT_progress, *panel.CLASSES)
PARTS = (
    handlers,
    operators,
    importing,
    printing,
    gltf_export,
    watcher,
    density_view,
    preview,
    micro_panel,
    explorer,
)
_commands: list[Any] = []


def register() -> None:
    if _commands:
        return
    for each in CLASSES:
        bpy.utils.register_class(each)
    for part in PARTS:
        part.register()
    _commands.append(bpy.utils.register_cli_command("microtess", command.main))
    if not bpy.app.binary_path:
        # The module can hang at exit while anything is still registered.
        atexit.register(unregister)


def unregister() -> None:
    if not _commands:
        return
    atexit.unregister(unregister)
    bpy.utils.unregister_cli_command(_commands.pop())
    for part in reversed(PARTS):
        part.unregister()
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
