"""In the window, notices what Blender announces to no handler: a viewport that has come to rest,
paint strokes, changed files, pauses in editing and planning that has finished."""

import time
from dataclasses import dataclass, field
from typing import Any, ClassVar

import bpy

from ..blender import window
from ..inputs import cameras
from ..modifier import modifiers
from ..rebuild import handlers, runtime, scheduler, shading
from ..rebuild.pacing import Pacer
from ..rebuild.status import State
from ..rebuild.update import Occasion

INTERVAL = 0.2
TICKS_PER_SWEEP = 5
# Seconds without an edit after which drafts are finished.
PAUSE = 0.25


@dataclass
class _Seen:
    ticks: int = 0
    viewports: dict[int, bytes] = field(default_factory=dict)
    moving: int | None = None
    showing_progress: bool = False
    shows_materials: bool = False


def _seen() -> _Seen:
    return runtime.current().front_end(_Seen)


def _viewport_came_to_rest() -> bool:
    """Whether the viewport that moved last has just stopped. Its view is then noted."""
    seen = _seen()
    areas = {area.as_pointer(): area for area in window.areas("VIEW_3D")}
    now = {
        key: repr(area.spaces.active.region_3d.perspective_matrix).encode()
        for key, area in areas.items()
    }
    moved = next((key for key in now if now[key] != seen.viewports.get(key)), None)
    resting = seen.moving
    seen.viewports = now
    seen.moving = moved
    if moved is not None or resting not in areas:
        return False
    runtime.current().sources.resting_viewport = cameras.viewport_view(areas[resting])
    return True


def _is_painting() -> bool:
    in_editor = any(area.spaces.active.mode == "PAINT" for area in window.areas("IMAGE_EDITOR"))
    return in_editor or bpy.context.mode == "PAINT_TEXTURE"


def _flush_paused_edits() -> set[int]:
    """Writes edited meshes back, since until then Edit Mode gives the cage that it had on entry.
    Returns their objects."""
    edited = runtime.current().edited_meshes
    flushed = set()
    for obj in {each.id_data for each in modifiers.all_modifiers()}:
        if obj.mode == "EDIT" and obj.session_uid in edited:
            obj.update_from_editmode()
            flushed.add(obj.session_uid)
    edited.clear()
    return flushed


def _user_is_busy() -> bool:
    busy = ("TRANSFORM", "PAINT", "MESH", "SCULPT")
    return any(name.startswith(busy) for name in window.running_operators())


def _tick() -> float:
    state = runtime.current()
    if not state.layers or state.paused or runtime.is_rendering():
        return INTERVAL
    _seen().ticks += 1
    sweep = _seen().ticks % TICKS_PER_SWEEP == 0 and not _user_is_busy()
    if state.pacer.postponed and not window.is_playing():
        scheduler.mark_dirty(state.pacer.postponed)
        state.pacer = Pacer()
    if sweep and _is_painting():
        state.sources.images.unsaved_may_have_changed()
    if state.edited_meshes and not _user_is_busy():
        scheduler.mark_dirty(_flush_paused_edits())
    if _seen().shows_materials != window.shows_materials():
        _seen().shows_materials = window.shows_materials()
        scheduler.mark_dirty(each.id_data.session_uid for each in modifiers.all_modifiers())
    if sweep:
        shading.provide_unseen()
    rested = _follows_viewport() and _viewport_came_to_rest()
    for each in {each.view_layer: each for each in bpy.context.window_manager.windows}.values():
        with bpy.context.temp_override(window=each):
            _tick_layer(sweep, rested)
    return INTERVAL


def _follows_viewport() -> bool:
    """Whether any real mesh does. A previewed one would only interrupt the flight."""
    state = runtime.current()
    return any(
        status.settings and status.settings.view == "viewport" and key not in state.previewed
        for layer in state.layers.values()
        for key, status in layer.statuses.items()
    )


def _is_editing() -> bool:
    recent = time.perf_counter() < runtime.current().drafted_at + PAUSE
    return recent or window.is_playing() or _user_is_busy()


def _tick_layer(sweep: bool, rested: bool) -> None:
    """Looks after the view layer of the context's window."""
    layer, editing = runtime.current().layer(), _is_editing()
    statuses = list(layer.statuses.values())
    has_work = layer.dirty or any(
        (status.state is State.DRAFT and not editing)
        or (status.planning and status.planning.wait(0))
        for status in statuses
    )
    # Blender calls no handler for the first evaluation of a view layer.
    is_new = not statuses and any(each.statuses for each in runtime.current().layers.values())
    if is_new or (statuses and (has_work or sweep or rested)):
        errors = [status.error for status in statuses]
        scheduler.run_now(occasion=Occasion(draft=editing, may_wait=False))
        if has_work or errors != [status.error for status in statuses]:
            window.redraw()
    if any(status.planning for status in statuses) and not _seen().showing_progress:
        bpy.ops.microtess.progress("INVOKE_DEFAULT")


class MICROTESS_OT_progress(bpy.types.Operator):
    """Show the progress of a long update, and cancel it at Esc"""

    bl_idname = "microtess.progress"
    bl_label = "Microtess Progress"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    def invoke(self, context: Any, _event: Any) -> set[str]:
        _seen().showing_progress = True
        self._timer = context.window_manager.event_timer_add(0.1, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        busy = {
            key: status
            for key, status in runtime.current().layer().statuses.items()
            if status.planning
        }
        if event.type == "ESC":
            for key, status in busy.items():
                status.cancel()
                scheduler.mark_dirty([key[0]])
        elif busy:
            progress = min(status.planning.progress for status in busy.values() if status.planning)
            context.workspace.status_text_set(f"Microtess: {progress:.0%}  (Esc cancels)")
            return {"PASS_THROUGH"}
        self.cancel(context)
        return {"FINISHED", "PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        _seen().showing_progress = False
        context.window_manager.event_timer_remove(self._timer)
        context.workspace.status_text_set(None)


def register() -> None:
    if not bpy.app.background:
        bpy.app.timers.register(_tick, persistent=True)
        # The open file cannot be touched while the add-on is being enabled.
        bpy.app.timers.register(handlers.after_load)


def unregister() -> None:
    for timer in (_tick, handlers.after_load):
        if bpy.app.timers.is_registered(timer):
            bpy.app.timers.unregister(timer)
