"""Switches the preview on and off. It has handlers and GPU memory only while it is on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import bpy
import gpu
import numpy as np

from ..blender import window
from ..inputs import cameras
from ..rebuild import runtime, scheduler
from .meshes import Viewport
from .renderer import Renderer

PATIENCE = 0.012
BUSY_INTERVAL, IDLE_INTERVAL = 0.01, 0.25
# Timing a frame stalls it, so only some are.
TIMING_INTERVAL = 0.5


@dataclass
class Session:
    renderer: Renderer = field(default_factory=Renderer)
    draw_handler: Any = None
    milliseconds: float = 0.0
    timed_at: float = 0.0
    refreshed_at: float = 0.0
    shown: object = None


@dataclass
class _Switch:
    session: Session | None = None


def current() -> Session | None:
    """The preview's state while it is on."""
    return runtime.current().front_end(_Switch).session


def is_on() -> bool:
    return current() is not None


def _wait_for_gpu() -> float:
    gpu.state.active_framebuffer_get().read_color(0, 0, 1, 1, 4, 0, "FLOAT")
    return time.perf_counter()


def _draw() -> None:
    context = bpy.context
    if (session := current()) is None:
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
    timed = time.perf_counter() > session.timed_at + TIMING_INTERVAL
    started = _wait_for_gpu() if timed else 0
    depsgraph = context.view_layer.depsgraph
    session.renderer.draw(depsgraph, viewport, wire, options.microtess_density_view, space)
    if timed:
        session.timed_at = _wait_for_gpu()
        session.milliseconds = 1000 * (session.timed_at - started)


def _after_change(_scene: Any, depsgraph: Any) -> None:
    """Runs after the scheduler's own handler."""
    state, session = runtime.current(), current()
    if session is None or depsgraph != bpy.context.view_layer.depsgraph or state.rendering:
        return
    if state.paused:
        session.renderer.hold(depsgraph)
    else:
        session.renderer.refresh(depsgraph)


def _after_undo(*_: Any) -> None:
    if session := current():
        session.renderer.hold(bpy.context.view_layer.depsgraph)


def _regions(kind: str) -> list[Any]:
    return [each for area in window.areas("VIEW_3D") for each in area.regions if each.type == kind]


def _tick() -> float | None:
    """Notices finished plans, and updates that the watcher's timer has made."""
    if (session := current()) is None:
        return None
    renderer, now = session.renderer, time.perf_counter()
    if now > session.refreshed_at + IDLE_INTERVAL and not (
        runtime.current().paused or runtime.current().rendering
    ):
        session.refreshed_at, before = now, renderer.version
        renderer.refresh(runtime.quiet_depsgraph())
        for mesh in renderer.meshes():
            mesh.keep_only({region.as_pointer() for region in _regions("WINDOW")})
        if renderer.version != before:
            window.redraw()
        figures = session.milliseconds, [entry.triangles for entry in renderer.entries.values()]
        for region in _regions("UI") if figures != session.shown else ():
            region.tag_redraw()
        session.shown = figures
    if any(mesh.take_news() for mesh in renderer.meshes()):
        window.redraw()
    return (
        BUSY_INTERVAL if any(each.is_planning for each in renderer.meshes()) else IDLE_INTERVAL / 5
    )


def _hooks() -> list[tuple[list[Any], Callable[..., None]]]:
    lists = bpy.app.handlers
    return [
        (lists.depsgraph_update_post, _after_change),
        (lists.frame_change_post, _after_change),
        (lists.undo_post, _after_undo),
        (lists.redo_post, _after_undo),
    ]


def start() -> None:
    if is_on():
        return
    state = runtime.current()
    session = state.front_end(_Switch).session = Session()
    state.closing.callback(_end)
    for functions, function in _hooks():
        functions.append(function)
    if window.exists():
        space = bpy.types.SpaceView3D
        session.draw_handler = space.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW")
        bpy.app.timers.register(_tick)
    if not state.rendering:
        scheduler.run_now()
        session.renderer.refresh(runtime.quiet_depsgraph())
    window.redraw()


def _end() -> None:
    """Switches off without updating the real meshes, as before another file is loaded."""
    if (session := current()) is None:
        return
    runtime.current().front_end(_Switch).session = None
    session.renderer.clear(bpy.context.view_layer.depsgraph)
    for functions, function in _hooks():
        if function in functions:
            functions.remove(function)
    if session.draw_handler:
        bpy.types.SpaceView3D.draw_handler_remove(session.draw_handler, "WINDOW")
    if bpy.app.timers.is_registered(_tick):
        bpy.app.timers.unregister(_tick)


def stop() -> None:
    if not is_on():
        return
    _end()
    if not runtime.current().rendering:
        scheduler.run_now()
    window.redraw()
