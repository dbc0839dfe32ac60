"""Decides when results need a look: after edits, frame changes, renders, loading and undo."""

import time
from collections.abc import Callable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..blender import compat
from ..inputs import cameras, images, micromeshes
from ..modifier import group, hidden, modifiers
from . import stages, update
from .runtime import activity, is_rendering, paused

MOST_ROUNDS = 4


def _changed_objects(depsgraph: Any) -> set[int]:
    """Also notes which images and meshes changed."""
    objects, meshes = set(), set()
    for change in depsgraph.updates:
        block = change.id.original
        if isinstance(block, bpy.types.Image):
            images.may_have_changed(block)
        elif isinstance(block, bpy.types.Mesh):
            meshes.add(block)
        elif isinstance(block, bpy.types.Object) and change.is_updated_geometry:
            objects.add(block)
    for modifier in modifiers.all_modifiers(each for each in objects if each.data in meshes):
        if update.is_known(modifier):
            update.status_of(modifier).memory.weights = None
        if modifier.id_data.mode == "EDIT" and not activity.paused:
            activity.edited_meshes.add(modifier.id_data.session_uid)
    return {each.session_uid for each in objects}


def _tidy(ours: list[Any]) -> None:
    ids = {hidden.modifier_id(modifier) for modifier in ours}
    lost = any(key[:2] not in ids for key in update.statuses)
    if len(bpy.data.objects) > activity.object_count:
        hidden.unlink_from_scenes()
    if lost:
        update.forget(keep=ids)
        hidden.collect_garbage()
    for tree in {modifier.node_group for modifier in ours}:
        modifiers.refresh_group(tree)
    activity.object_count = len(bpy.data.objects)


def _decides(depsgraph: Any, obj: Any) -> bool:
    """Two windows that show an object in different scenes would undo each other's work."""
    active = bpy.context.view_layer
    if depsgraph.view_layer == active or active is None or not update.has_window():
        return True
    return obj.name not in active.objects


def _pace(waiting: list[Any], depsgraph: Any, changed: set[int], edited: bool) -> list[Any]:
    """In playback, refreshes the micro-meshes that are due. Returns what cannot wait."""
    paced, matrices = {}, {}
    for each in waiting:
        is_edit = edited and each.id_data.session_uid in changed
        if not is_edit and (matrix := update.view_matrix(each, depsgraph)) is not None:
            paced[hidden.modifier_id(each)], matrices[hidden.modifier_id(each)] = each, matrix
            activity.postponed.add(each.id_data.session_uid)
    for key in () if edited else activity.schedule.next_frame(matrices):
        started = time.perf_counter()
        update.update(paced[key], depsgraph, edited=False, may_wait=True)
        activity.schedule.spend(time.perf_counter() - started)
    return [each for each in waiting if hidden.modifier_id(each) not in paced]


def update_viewport(depsgraph: Any, changed: set[int], edited: bool) -> None:
    """Looks at the changed objects, and at those whose camera, image or material has changed."""
    ours = list(modifiers.all_modifiers())
    changed, activity.missed = changed | activity.missed, set()
    may_wait = bpy.app.background or not edited
    with paused():
        # Those that were seen before keep the hidden objects that they share with a copy.
        for modifier in sorted(ours, key=lambda each: not update.is_known(each)):
            if (
                modifier.id_data.session_uid in changed or not update.is_known(modifier)
            ) and hidden.provide(modifier):
                changed.add(modifier.id_data.session_uid)
            update.status_of(modifier)
        waiting = [
            each
            for each in ours
            if update.is_shown(each, depsgraph)
            and _decides(depsgraph, each.id_data)
            and (
                each.id_data.session_uid in changed or update.surroundings_changed(each, depsgraph)
            )
        ]
        if cameras.is_playing():
            waiting = _pace(waiting, depsgraph, changed, edited)
        for _ in range(MOST_ROUNDS):
            written = [each for each in waiting if update.update(each, depsgraph, edited, may_wait)]
            fed = [each for each in ours if each != each.id_data.modifiers[0] and written != [each]]
            if not written or not fed:
                break
            # A result can be part of another's cage, and Blender would not say so in time.
            depsgraph.update()
            waiting = [
                each
                for each in fed
                if each.id_data.session_uid in activity.missed and update.is_shown(each, depsgraph)
            ]
            activity.missed = set()
        _tidy(ours)


def _is_fed_by_another(modifier: Any) -> bool:
    for above in modifier.id_data.modifiers[: modifier.id_data.modifiers.find(modifier.name)]:
        collection = getattr(above, "collection", None)
        inputs = [
            getattr(above, "object", None),
            getattr(above, "target", None),
            *(collection.all_objects if collection else ()),
        ]
        if above in modifiers.modifiers_of(modifier.id_data) or any(
            modifiers.all_modifiers(filter(None, inputs))
        ):
            return True
    return False


def _update_render(depsgraph: Any) -> None:
    waiting = [each for each in modifiers.all_modifiers() if update.is_shown(each, depsgraph)]
    for _ in range(MOST_ROUNDS):
        written = [
            each for each in waiting if update.update(each, depsgraph, edited=False, may_wait=True)
        ]
        waiting = list(filter(_is_fed_by_another, waiting)) if written else []
        # Evaluating here would hide the frame's other changes from an engine that keeps its data.
        if not waiting or (activity.rendering and depsgraph.scene.render.use_persistent_data):
            break
        with paused():
            depsgraph.update()


def _drop_render_results() -> None:
    """They would swell the file and every undo step."""
    for modifier in modifiers.all_modifiers():
        known = update.statuses.pop((*hidden.modifier_id(modifier), True), None)
        if known and (pair := hidden.pair(modifier, True)) and not pair.result.data.library:
            pair.clear()


def _on_change(depsgraph: Any, edited: bool) -> None:
    if not any(map(group.is_ours, bpy.data.node_groups)):
        return
    if depsgraph.mode == "RENDER":
        layer = depsgraph.scene.name, depsgraph.view_layer.name
        # Later calls for a frame are motion blur's steps, which a new topology would ruin.
        first = not edited and layer not in activity.built_layers
        if first if activity.rendering else not (activity.paused and edited):
            activity.built_layers.add(layer)
            _update_render(depsgraph)
    # Not is_rendering(): a viewport render is such a job too, and needs its frames.
    elif activity.paused or activity.rendering:
        activity.missed |= _changed_objects(depsgraph)
    else:
        if any(render for *_, render in update.statuses) and edited:
            _drop_render_results()
        update_viewport(depsgraph, _changed_objects(depsgraph), edited)


@persistent
def _after_edit(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=True)


@persistent
def _after_frame_change(_scene: Any, depsgraph: Any) -> None:
    _on_change(depsgraph, edited=False)


@persistent
def _before_render(*_: Any) -> None:
    activity.rendering = True
    images.unsaved_may_have_changed()


@persistent
def _before_render_frame(*_: Any) -> None:
    activity.built_layers.clear()


@persistent
def _after_render(*_: Any) -> None:
    _drop_render_results()
    activity.rendering = False


@persistent
def _after_undo(*_: Any) -> None:
    """Undo replaces the data that was remembered; the results' own keys say what still holds."""
    update.forget()
    images.unsaved_may_have_changed()


@persistent
def _before_load(*_: Any) -> None:
    forget()


@persistent
def after_load(*_: Any) -> None:
    if any(map(group.is_ours, bpy.data.node_groups)):
        with paused():
            for tree in filter(group.is_ours, bpy.data.node_groups):
                modifiers.refresh_group(tree)
            hidden.collect_garbage()
            depsgraph = bpy.context.evaluated_depsgraph_get()
        update_viewport(depsgraph, set(), edited=False)


@persistent
def _after_import(*_: Any) -> None:
    hidden.unlink_from_scenes()


@persistent
def _before_save(*_: Any) -> None:
    if not is_rendering():
        _drop_render_results()
        hidden.collect_garbage()


def forget() -> None:
    activity.missed.clear()
    update.forget()
    hidden.forget()
    images.forget()
    stages.maps.clear()
    micromeshes.forget()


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
    forget()
