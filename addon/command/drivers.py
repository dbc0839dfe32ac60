"""The command runs no scripts, so Blender blocks some Python drivers and gives them the value 0.

Those are muted before anything is evaluated, which leaves the values that the file saved. They
hold for the saved frame alone, so a run that goes to another frame is refused.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import bpy
from bpy.app.handlers import persistent

from microtess import MicrotessError

from ..actions import files
from ..rebuild import runtime


def _all_drivers() -> Iterator[Any]:
    for block in bpy.data.user_map():
        # A material's or a world's own node tree is not among the file's blocks.
        tree = getattr(block, "node_tree", None)
        for owner in (block, tree) if tree and tree.is_embedded_data else (block,):
            animation = getattr(owner, "animation_data", None)
            yield from animation.drivers if animation else ()


def _needs_python(curve: Any) -> bool:
    driver = curve.driver
    return not curve.mute and driver.type == "SCRIPTED" and not driver.is_simple_expression


def _blocked(curves: list[Any]) -> list[Any]:
    """Tries copies of the drivers in a passing scene, since Blender allows some expressions."""
    scene = bpy.data.scenes.new("Drivers")
    try:
        copies = []
        for number, curve in enumerate(curves):
            scene[f"probe{number}"] = 0.0
            copy = scene.animation_data_create().drivers.from_existing(src_driver=curve)
            copy.data_path, copy.array_index, copy.mute = f'["probe{number}"]', 0, False
            copy.driver.is_valid = True
            copies.append(copy)
        with runtime.paused():
            scene.view_layers[0].update()
        return [each for each, copy in zip(curves, copies, strict=True) if not copy.driver.is_valid]
    finally:
        bpy.data.scenes.remove(scene)


class _Held:
    """The open file's blocked drivers. Its handlers go when another file is loaded."""

    def __init__(self) -> None:
        self.curves: list[Any] = []
        self.names: list[str] = []
        self.frame: float = bpy.context.scene.frame_current_final
        self.has_stepped = False

    def add(self, curves: list[Any]) -> None:
        if curves and not self.curves:
            handlers = bpy.app.handlers
            handlers.frame_change_pre.append(self._note_frame)
            handlers.save_pre.append(lambda *_: self._set_muted(False))
            handlers.save_post.append(lambda *_: self._set_muted(True))
        self.curves += curves
        self.names += [f"'{each.data_path}' of '{each.id_data.name}'" for each in curves]

    def _note_frame(self, scene: Any, *_: Any) -> None:
        self.has_stepped |= scene.frame_current_final != self.frame

    def _set_muted(self, muted: bool) -> None:
        # Applying a modifier removes its drivers, so the living ones are searched.
        for curve in _all_drivers():
            if curve in self.curves:
                curve.mute = muted


def hold() -> None:
    """Mutes the blocked drivers. Call it before what was loaded or appended is evaluated."""
    curves = list(filter(_needs_python, _all_drivers()))
    if not curves:
        return
    for curve in curves:
        curve.mute = True
    blocked = _blocked(curves)
    for curve in curves:
        curve.mute = curve in blocked
    runtime.current().front_end(_Held).add(blocked)


def load(path: Path, follows_import: bool = False) -> list[str]:
    """Replaces the open scene, and holds its blocked drivers. Returns warnings on the file."""

    @persistent
    def after_load(*_: Any) -> None:
        hold()

    bpy.app.handlers.load_post.insert(0, after_load)
    try:
        return files.load(path, follows_import)
    finally:
        bpy.app.handlers.load_post.remove(after_load)


def why_one_frame() -> str:
    """Names a blocked driver, if there is any."""
    held = runtime.current().front_end(_Held)
    if not held.names:
        return ""
    return (
        f"The driver on {held.names[0]} needs Python, which the command never runs, so only "
        f"frame {held.frame:g} is known; bake it to keyframes, or make it a simple expression."
    )


def refuse_steps(coming: Iterable[int] | None = None) -> None:
    """Raises if a driver is blocked, and another frame was visited or is among those `coming`."""
    held = runtime.current().front_end(_Held)
    if held.names and (held.has_stepped or any(frame != held.frame for frame in coming or ())):
        raise MicrotessError(why_one_frame())
