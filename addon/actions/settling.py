"""Brings results fully up to date, including what handlers may not do: stepping through frames
and waiting."""

from typing import Any

import bpy

from microtess import MicrotessError, Settings

from ..blender import window
from ..inputs import cameras
from ..inputs.evaluated import Evaluated
from ..modifier import hidden, modifiers
from ..rebuild import exit_status, runtime, scheduler
from ..rebuild.update import Occasion
from .steps import ObjectError, Steps, keeping_frame, naming

OF_VIEW = ("mode", "primitive", "view", "near", "far")


def settle(ours: list[Any], record_paths: bool = False) -> Steps:
    """Records whatever the results need, waits for them, and raises the first error.

    It takes many modifiers at once, since each run of the scheduler evaluates the scene.
    """
    if runtime.is_rendering():
        raise MicrotessError("A render is running; wait for it to end.")
    state, occasion = runtime.current(), Occasion(may_wait=not window.exists())
    state.sources.images.unsaved_may_have_changed()
    statuses = {modifier: state.status(modifier) for modifier in ours}
    for modifier, status in statuses.items():
        status.drop_plan()
        with runtime.paused():
            scheduler.provide(modifier)
        with naming(modifier.id_data):
            # This also refuses a Far before Near on an object that no run looks at.
            settings = Settings(**modifiers.read_values(modifier, OF_VIEW))
            if record_paths and settings.uses_view and settings.view == "path":
                yield from _record_path(modifier)
    scheduler.run_now(ours, occasion)
    if outdated := [modifier for modifier, status in statuses.items() if status.outdated]:
        for modifier in outdated:
            with naming(modifier.id_data):
                yield from _catch_up(modifier)
        scheduler.run_now(outdated, occasion)
    try:
        # Any other result may feed these.
        others = state.layer().statuses
        while planning := next((each.planning for each in others.values() if each.planning), None):
            if planning.wait(0.05):
                scheduler.run_now(occasion=occasion)
            else:
                yield planning.progress
    finally:
        for status in statuses.values():
            status.cancel()
    for modifier, status in statuses.items():
        if status.error:
            exit_status.heed(*map(hidden.modifier_id, ours))
            raise ObjectError(modifier.id_data, status.error)


def _catch_up(modifier: Any) -> Steps:
    needs = set(runtime.current().status(modifier).outdated)
    if "reference" in needs:
        with keeping_frame(bpy.context.scene):
            bpy.context.scene.frame_set(modifiers.read_value(modifier, "reference_frame"))
            # A cage that is the same at both frames is not read unasked.
            scheduler.run_now([modifier])
    if "path" in needs:
        yield from _record_path(modifier)


def _record_path(modifier: Any) -> Steps:
    scene, views = bpy.context.scene, []
    frames = range(scene.frame_start, scene.frame_end + 1)
    with runtime.paused(), keeping_frame(scene):
        for done, frame in enumerate(frames):
            scene.frame_set(frame)
            at = Evaluated(modifier, bpy.context.evaluated_depsgraph_get())
            settings = modifiers.read_settings(modifier)
            views += cameras.current_views(at, settings)
            yield done / len(frames)
    cameras.save_path(hidden.store(modifier), views, settings, frames)
