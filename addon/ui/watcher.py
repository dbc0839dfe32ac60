"""In the window, notices what Blender announces to no handler: a viewport that has come to rest,
paint strokes, changed files, pauses in Edit Mode and planning that has finished."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import bpy

from microtess import MicrotessError

from ..actions import editing as actions
from ..inputs import cameras, images
from ..modifier import modifiers
from ..rebuild import handlers, update
from ..rebuild.pacing import Schedule
from ..rebuild.runtime import activity, is_rendering, paused

INTERVAL = 0.2
TICKS_PER_SWEEP = 5


@dataclass
class _Seen:
    ticks: int = 0
    viewports: dict[int, bytes] = field(default_factory=dict)
    moving: int | None = None
    showing_progress: bool = False


_seen = _Seen()


def redraw() -> None:
    for area in cameras.areas("VIEW_3D"):
        area.tag_redraw()


def _viewport_came_to_rest() -> bool:
    """Follows the viewport that moved last."""
    areas = {area.as_pointer(): area for area in cameras.areas("VIEW_3D")}
    now = {
        key: repr(area.spaces.active.region_3d.perspective_matrix).encode()
        for key, area in areas.items()
    }
    moved = next((key for key in now if now[key] != _seen.viewports.get(key)), None)
    resting, _seen.viewports, _seen.moving = _seen.moving, now, moved
    if moved is not None or resting not in areas:
        return False
    cameras.resting_viewport = cameras.viewport_view(areas[resting])
    return True


def _is_painting() -> bool:
    in_editor = any(area.spaces.active.mode == "PAINT" for area in cameras.areas("IMAGE_EDITOR"))
    return in_editor or bpy.context.mode == "PAINT_TEXTURE"


def _flush_paused_edits(ours: list[Any]) -> set[int]:
    """Until its mesh is written back, an object in Edit Mode gives the cage it had on entry."""
    flushed = set()
    for obj in {each.id_data for each in ours if each.id_data.mode == "EDIT"}:
        if obj.session_uid in activity.edited_meshes:
            obj.update_from_editmode()
            flushed.add(obj.session_uid)
    activity.edited_meshes.clear()
    return flushed


def _user_is_busy() -> bool:
    windows = bpy.context.window_manager.windows
    running = [each.bl_idname for window in windows for each in window.modal_operators if each]
    return any(name.startswith(("TRANSFORM", "PAINT", "MESH", "SCULPT")) for name in running)


def _tick() -> float:
    if not update.statuses or activity.paused or is_rendering():
        return INTERVAL
    _seen.ticks += 1
    statuses = {key: status for key, status in update.statuses.items() if not key[2]}
    changed = {
        key[0] for key, status in statuses.items() if status.planning and status.planning.wait(0)
    }
    sweep = _seen.ticks % TICKS_PER_SWEEP == 0 and not _user_is_busy()
    by_viewport = any(
        status.settings and status.settings.view == "viewport" for status in statuses.values()
    )
    rested = by_viewport and _viewport_came_to_rest()
    if activity.postponed and not cameras.is_playing():
        changed, activity.postponed, activity.schedule = (
            changed | activity.postponed,
            set(),
            Schedule(),
        )
    if sweep and _is_painting():
        images.unsaved_may_have_changed()
    if activity.edited_meshes and not _user_is_busy():
        changed |= _flush_paused_edits(list(modifiers.all_modifiers()))
    if changed or sweep or rested or activity.missed:
        errors = [status.error for status in statuses.values()]
        with paused():
            depsgraph = bpy.context.evaluated_depsgraph_get()
        handlers.update_viewport(depsgraph, changed, edited=True)
        if changed or errors != [status.error for status in statuses.values()]:
            redraw()
    if any(status.planning for status in statuses.values()) and not _seen.showing_progress:
        with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
            bpy.ops.microtess.progress("INVOKE_DEFAULT")
    if sweep:
        _bake_what_never_was(statuses)
    return INTERVAL


def _bake_what_never_was(statuses: dict[tuple[int, int, bool], update.Status]) -> None:
    """So that From Material takes one click. A bake that fails is not tried again unasked."""
    if not any(
        status.error and status.error == status.outdated.get("bake") for status in statuses.values()
    ):
        return
    for modifier in modifiers.all_modifiers():
        status = update.status_of(modifier)
        if status.error and status.error == status.outdated.get("bake"):
            try:
                with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
                    actions.bake(modifier)
                activity.missed.add(modifier.id_data.session_uid)
            except MicrotessError as error:
                status.error = str(error)
            redraw()


class MICROTESS_OT_progress(bpy.types.Operator):
    """Show the progress of a long update, and cancel it at Esc"""

    bl_idname = "microtess.progress"
    bl_label = "Microtess Progress"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    def invoke(self, context: Any, _event: Any) -> set[str]:
        _seen.showing_progress = True
        self._timer = context.window_manager.event_timer_add(0.1, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        busy = {key: status for key, status in update.statuses.items() if status.planning}
        if event.type == "ESC":
            for key, status in busy.items():
                status.cancel_planning()
                activity.missed.add(key[0])
        elif busy:
            progress = min(status.planning.progress for status in busy.values() if status.planning)
            context.workspace.status_text_set(f"Microtess: {progress:.0%}  (Esc cancels)")
            return {"PASS_THROUGH"}
        self.cancel(context)
        return {"FINISHED", "PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        _seen.showing_progress = False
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
    cameras.resting_viewport = None
