"""Tells the scheduler of edits, frame changes, renders, loading, saving and undo."""

import time
from collections.abc import Callable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..blender import compat, window
from ..inputs.evaluated import is_temporary
from ..modifier import group, hidden, modifiers
from . import exit_status, runtime, saving, scheduler, shading, undo
from .update import Occasion


def _note_changes(depsgraph: Any, edited: bool) -> None:
    """Marks the objects whose geometry changed as dirty, and forgets what was read from changed
    images and meshes."""
    state = runtime.current()
    objects, meshes, materials = set(), set(), set()
    layer = state.layer(depsgraph)
    for change in depsgraph.updates:
        block = change.id.original
        layer.changes.note(block)
        if isinstance(block, bpy.types.Image):
            state.sources.images.may_have_changed(block)
        elif isinstance(block, bpy.types.Mesh):
            meshes.add(block)
        elif isinstance(block, bpy.types.Material):
            materials.add(block)
        elif isinstance(block, bpy.types.Object) and change.is_updated_geometry:
            objects.add(block)
    for modifier in modifiers.all_modifiers(each for each in objects if each.data in meshes):
        # A new frame changes the values of shape keys, which Blender counts as the mesh.
        if edited and (status := layer.statuses.get(hidden.modifier_id(modifier))):
            status.reader.forget_weights()
        if modifier.id_data.mode == "EDIT" and not state.paused:
            state.edited_meshes.add(modifier.id_data.session_uid)
    scheduler.mark_dirty((each.session_uid for each in objects), depsgraph)
    if edited:
        shading.note_edits(materials, meshes)


def _occasion(edited: bool) -> Occasion:
    """What the user does in the window gets drafts, and is not kept waiting. A script, an exporter
    or a viewport render that steps through frames needs the full result at once."""
    draft = window.exists() and (edited or window.is_playing()) and not window.script_is_waiting()
    return Occasion(edited, draft, may_wait=not (draft and edited))


def _on_change(depsgraph: Any, edited: bool) -> None:
    if not any(map(group.is_ours, bpy.data.node_groups)):
        return
    state = runtime.current()
    if is_temporary(depsgraph):
        if state.paused and edited:
            return
        layer = depsgraph.scene.name, depsgraph.view_layer.name
        # Later calls for a frame are motion blur's steps, which a new topology would ruin.
        is_step = state.rendering and (edited or layer in state.built_layers)
        if not edited:
            state.built_layers.add(layer)
        scheduler.run_temporary(depsgraph, only_lacking=is_step)
        return
    _note_changes(depsgraph, edited)
    # Not is_rendering(): a viewport render is such a job too, and needs its frames.
    if not (state.paused or state.rendering):
        if edited:
            state.temporary.clear()
        occasion = _occasion(edited)
        scheduler.run(depsgraph, occasion, only_changed=True)
        if occasion.draft:
            state.drafted_at = time.perf_counter()


@persistent
def _after_edit(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=True)


@persistent
def _after_frame_change(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=False)


@persistent
def _before_render(*_: Any) -> None:
    state = runtime.current()
    state.rendering = True
    # A render from the window has done this already, and is on another thread.
    if not bpy.app.is_job_running("RENDER"):
        for modifier in modifiers.all_modifiers():
            if modifier.id_data.mode == "EDIT":
                modifier.id_data.update_from_editmode()
        shading.provide_unseen()
    state.temporary.clear()
    state.output_errors.clear()
    state.sources.images.unsaved_may_have_changed()
    # The render has the last word: it may not even show what failed in the viewport.
    exit_status.heed(*(key for layer in state.layers.values() for key in layer.statuses))


@persistent
def _before_render_frame(*_: Any) -> None:
    runtime.current().built_layers.clear()


@persistent
def _after_render(*_: Any) -> None:
    runtime.current().temporary.clear()
    runtime.current().rendering = False


@persistent
def _before_undo(*_: Any) -> None:
    undo.cut()


@persistent
def _after_undo(*_: Any) -> None:
    undo.mend()


@persistent
def _before_load(*_: Any) -> None:
    runtime.replace()


@persistent
def _note_loaded(*_: Any) -> None:
    uids = (each.session_uid for each in bpy.data.materials)
    runtime.current().newest_loaded = max(uids, default=0)


@persistent
def after_load(*_: Any) -> None:
    if any(map(group.is_ours, bpy.data.node_groups)):
        with runtime.paused():
            for tree in filter(group.is_ours, bpy.data.node_groups):
                modifiers.refresh_group(tree)
            hidden.collect_garbage()
            saving.drop_results()
        scheduler.run_now(occasion=Occasion(edited=False))


@persistent
def _after_import(*_: Any) -> None:
    hidden.unlink_from_scenes()
    saving.drop_results()


@persistent
def _before_save(*_: Any) -> None:
    if any(map(group.is_ours, bpy.data.node_groups)) and not runtime.is_rendering():
        hidden.collect_garbage()
        shading.provide_unseen()
        shading.collect_garbage()
        saving.store_results()


@persistent
def _after_save(*_: Any) -> None:
    if not runtime.is_rendering():
        saving.drop_results()


def _hooks() -> list[tuple[list[Any], Callable[..., None]]]:
    lists = bpy.app.handlers
    return [
        (lists.depsgraph_update_post, _after_edit),
        (lists.frame_change_post, _after_frame_change),
        (lists.render_init, _before_render),
        (lists.render_pre, _before_render_frame),
        (lists.render_complete, _after_render),
        (lists.render_cancel, _after_render),
        (lists.undo_pre, _before_undo),
        (lists.redo_pre, _before_undo),
        (lists.undo_post, _after_undo),
        (lists.redo_post, _after_undo),
        (lists.load_pre, _before_load),
        (lists.load_post, _note_loaded),
        (lists.load_post, after_load),
        (lists.save_pre, _before_save),
        (lists.save_post, _after_save),
        (lists.save_post_fail, _after_save),
        (compat.import_handlers(), _after_import),
    ]


def register() -> None:
    for handlers, function in _hooks():
        handlers.append(function)


def unregister() -> None:
    for handlers, function in _hooks():
        if function in handlers:
            handlers.remove(function)
    # While Blender starts or ends, its data is out of reach.
    if hasattr(bpy.data, "objects") and not runtime.is_rendering():
        scheduler.abandon_all()
    runtime.replace()
