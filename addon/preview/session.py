"""Switches the preview on and off. It has handlers and GPU memory only while it is on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import bpy
import gpu
import numpy as np

from ..inputs import cameras
from ..rebuild import handlers
from ..rebuild.runtime import activity, paused
from ..ui import watcher
from .meshes import Viewport
from .renderer import Stage

PATIENCE = 0.012
BUSY_INTERVAL, IDLE_INTERVAL = 0.01, 0.25
# Timing a frame stalls it, so only some are.
TIMING_INTERVAL = 0.5


@dataclass
class Session:
    stage: Stage = field(default_factory=Stage)
    draw_handler: Any = None
    milliseconds: float = 0.0
    timed_at: float = 0.0
    refreshed_at: float = 0.0
    shown: object = None


current: Session | None = None


def is_on() -> bool:
    return current is not None


def _wait_for_gpu() -> float:
    gpu.state.active_framebuffer_get().read_color(0, 0, 1, 1, 4, 0, "FLOAT")
    return time.perf_counter()


def _draw() -> None:
    context = bpy.context
    if current is None:
        return
    options, region, space = context.window_manager, context.region_data, context.space_data
    viewport = Viewport(
        context.region.as_pointer(),
        np.array(region.view_matrix, float),
        np.array(region.window_matrix, float),
        cameras.viewport_view(context.area),
        options.microtess_preview_follows and region.view_perspective != "CAMERA",
        PATIENCE,
    )
    wire = options.microtess_preview_shading == "WIRE" or space.shading.type == "WIREFRAME"
    timed = time.perf_counter() > current.timed_at + TIMING_INTERVAL
    started = _wait_for_gpu() if timed else 0
    depsgraph = context.view_layer.depsgraph
    current.stage.draw(depsgraph, viewport, wire, options.microtess_density_view, space)
    if timed:
        current.timed_at = _wait_for_gpu()
        current.milliseconds = 1000 * (current.timed_at - started)


def _depsgraph() -> Any:
    with paused():
        return bpy.context.evaluated_depsgraph_get()


def _on_change(depsgraph: Any, edited: bool) -> None:
    if current is None or depsgraph.mode == "RENDER":
        return
    if depsgraph.view_layer != bpy.context.view_layer:
        return
    current.stage.note_changes(depsgraph)
    if activity.rendering:
        return
    if activity.paused:
        current.stage.hold(depsgraph)
    else:
        current.stage.refresh(depsgraph, edited)


def _after_edit(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=True)


def _after_frame_change(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=False)


def _after_undo(*_: Any) -> None:
    if current:
        for role in current.stage.roles.values():
            role.stale = True
        current.stage.hold(bpy.context.view_layer.depsgraph)


def _before_load(*_: Any) -> None:
    """Blender drops this handler itself; removing it now would skip the next add-on's."""
    _end()


def _regions(kind: str) -> list[Any]:
    return [each for area in cameras.areas("VIEW_3D") for each in area.regions if each.type == kind]


def _tick() -> float | None:
    """Notices finished plans, changed images and all else that no handler announces."""
    if current is None:
        return None
    stage, now = current.stage, time.perf_counter()
    if now > current.refreshed_at + IDLE_INTERVAL and not (activity.paused or activity.rendering):
        current.refreshed_at, before = now, stage.version
        stage.refresh(_depsgraph(), edited=True)
        for subject in stage.subjects():
            subject.keep_only({region.as_pointer() for region in _regions("WINDOW")})
        if stage.version != before:
            watcher.redraw()
        figures = current.milliseconds, [role.triangles for role in stage.roles.values()]
        for region in _regions("UI") if figures != current.shown else ():
            region.tag_redraw()
        current.shown = figures
    if any(subject.take_news() for subject in stage.subjects()):
        watcher.redraw()
    return (
        BUSY_INTERVAL if any(each.is_planning for each in stage.subjects()) else IDLE_INTERVAL / 5
    )


def _hooks() -> list[tuple[list[Any], Callable[..., None]]]:
    lists = bpy.app.handlers
    return [
        (lists.depsgraph_update_post, _after_edit),
        (lists.frame_change_post, _after_frame_change),
        (lists.undo_post, _after_undo),
        (lists.redo_post, _after_undo),
    ]


def start() -> None:
    global current
    if current is not None:
        return
    current = Session()
    if _before_load not in bpy.app.handlers.load_pre:
        bpy.app.handlers.load_pre.append(_before_load)
    for functions, function in _hooks():
        functions.append(function)
    if not bpy.app.background:
        space = bpy.types.SpaceView3D
        current.draw_handler = space.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW")
        bpy.app.timers.register(_tick)
    if not activity.rendering:
        current.stage.refresh(_depsgraph(), edited=False)
    watcher.redraw()


def _end() -> None:
    global current
    if current is None:
        return
    session, current = current, None
    session.stage.clear(bpy.context.view_layer.depsgraph)
    for functions, function in _hooks():
        if function in functions:
            functions.remove(function)
    if session.draw_handler:
        bpy.types.SpaceView3D.draw_handler_remove(session.draw_handler, "WINDOW")
    if bpy.app.timers.is_registered(_tick):
        bpy.app.timers.unregister(_tick)


def stop() -> None:
    if _before_load in bpy.app.handlers.load_pre:
        bpy.app.handlers.load_pre.remove(_before_load)
    if current is None:
        return
    _end()
    if not activity.rendering:
        handlers.update_viewport(_depsgraph(), set(), edited=True)
    watcher.redraw()
