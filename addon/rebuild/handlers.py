"""Tells the scheduler of edits, frame changes, renders, loading, saving and undo."""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..blender import compat
from ..modifier import group, hidden, modifiers
from . import runtime, scheduler


def _note_changes(depsgraph: Any) -> None:
    """Marks the objects whose geometry changed as dirty, and forgets what was read from changed
    images and meshes."""
    state = runtime.current()
    objects, meshes = set(), set()
    for change in depsgraph.updates:
        block = change.id.original
        if isinstance(block, bpy.types.Image):
            state.sources.images.may_have_changed(block)
        elif isinstance(block, bpy.types.Mesh):
            meshes.add(block)
        elif isinstance(block, bpy.types.Object) and change.is_updated_geometry:
            objects.add(block)
    for modifier in modifiers.all_modifiers(each for each in objects if each.data in meshes):
        state.peek(modifier).reader.forget_weights()
        if modifier.id_data.mode == "EDIT" and not state.paused:
            state.edited_meshes.add(modifier.id_data.session_uid)
    scheduler.mark_dirty(each.session_uid for each in objects)


def _on_change(depsgraph: Any, edited: bool) -> None:
    if not any(map(group.is_ours, bpy.data.node_groups)):
        return
    state = runtime.current()
    if depsgraph.mode == "RENDER":
        layer = depsgraph.scene.name, depsgraph.view_layer.name
        # Later calls for a frame are motion blur's steps, which a new topology would ruin.
        is_first = not edited and layer not in state.built_layers
        if is_first if state.rendering else not (state.paused and edited):
            state.built_layers.add(layer)
            scheduler.run(depsgraph, edited)
        return
    _note_changes(depsgraph)
    # Not is_rendering(): a viewport render is such a job too, and needs its frames.
    if not (state.paused or state.rendering):
        if edited:
            scheduler.drop_render_results()
        scheduler.run(depsgraph, edited)


@persistent
def _after_edit(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=True)


@persistent
def _after_frame_change(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=False)


@persistent
def _before_render(*_: Any) -> None:
    runtime.current().rendering = True
    runtime.current().sources.images.unsaved_may_have_changed()


@persistent
def _before_render_frame(*_: Any) -> None:
    runtime.current().built_layers.clear()


@persistent
def _after_render(*_: Any) -> None:
    scheduler.drop_render_results()
    runtime.current().rendering = False


@persistent
def _after_undo(*_: Any) -> None:
    """Undo replaces the data that was remembered; the results' own keys say what still holds."""
    runtime.current().forget_statuses(keep=set())
    runtime.current().sources.images.unsaved_may_have_changed()


@persistent
def _before_load(*_: Any) -> None:
    runtime.replace()


@persistent
def after_load(*_: Any) -> None:
    if any(map(group.is_ours, bpy.data.node_groups)):
        with runtime.paused():
            for tree in filter(group.is_ours, bpy.data.node_groups):
                modifiers.refresh_group(tree)
            hidden.collect_garbage()
        scheduler.run_now(edited=False)


@persistent
def _after_import(*_: Any) -> None:
    hidden.unlink_from_scenes()


@persistent
def _before_save(*_: Any) -> None:
    if not runtime.is_rendering():
        scheduler.drop_render_results()
        hidden.collect_garbage()


def _hooks() -> list[tuple[list[Any], Callable[..., None]]]:
    lists = bpy.app.handlers
    return [
        (lists.depsgraph_update_post, _after_edit),
        (lists.frame_change_post, _after_frame_change),
        (lists.render_init, _before_render),
        (lists.render_pre, _before_render_frame),
        (lists.render_complete, _after_render),
        (lists.render_cancel, _after_render),
        (lists.undo_post, _after_undo),
        (lists.redo_post, _after_undo),
        (lists.load_pre, _before_load),
        (lists.load_post, after_load),
        (lists.save_pre, _before_save),
        (compat.import_handlers(), _after_import),
    ]


def register() -> None:
    for handlers, function in _hooks():
        handlers.append(function)


def unregister() -> None:
    for handlers, function in _hooks():
        if function in handlers:
            handlers.remove(function)
    runtime.replace()
