"""What Blender's windows show and do. Without a window, all of these find nothing."""

import inspect
import traceback
from typing import Any

import bpy


def exists() -> bool:
    return not bpy.app.background


def _windows() -> Any:
    return () if bpy.app.background else bpy.context.window_manager.windows


def areas(kind: str) -> list[Any]:
    return [area for window in _windows() for area in window.screen.areas if area.type == kind]


def shows_materials() -> bool:
    """Whether a viewport draws with EEVEE or Cycles, and no exporter is about to read the scene."""
    shadings = (area.spaces.active.shading.type for area in areas("VIEW_3D"))
    is_asking = any(area.spaces.active.active_operator for area in areas("FILE_BROWSER"))
    return not is_asking and any(each in ("MATERIAL", "RENDERED") for each in shadings)


def is_playing() -> bool:
    return any(window.screen.is_animation_playing for window in _windows())


def running_operators() -> list[str]:
    """The names of the modal operators, such as TRANSFORM_OT_translate."""
    return [each.bl_idname for window in _windows() for each in window.modal_operators if each]


def redraw() -> None:
    for area in areas("VIEW_3D"):
        area.tag_redraw()


def script_is_waiting() -> bool:
    """For a handler to ask: whether Python code caused the evaluation, and so expects its outcome.
    If the event loop did, only the add-on's own frames are on the stack."""
    package = __name__.rsplit(".", 2)[0]
    return any(
        not frame.f_globals.get("__name__", "").startswith(package)
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
