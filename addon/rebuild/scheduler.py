"""Decides which results need an update, and in what order."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import bpy

from ..blender import window
from ..inputs.evaluated import Evaluated
from ..modifier import hidden, modifiers
from ..modifier.hidden import modifier_id
from . import runtime, update
from .dependencies import Dependencies

# Results that feed one another in a circle are updated at most this often in one run.
MOST_VISITS = 4


def mark_dirty(objects: Iterable[int]) -> None:
    """Has the next run read these objects' cages again. They are given by their session_uid."""
    runtime.current().dirty.update(objects)


def run_now(ours: Iterable[Any] = (), edited: bool = True) -> None:
    """Runs on the viewport's depsgraph, with these modifiers as dirty."""
    depsgraph = runtime.quiet_depsgraph()
    mark_dirty(each.id_data.session_uid for each in ours)
    run(depsgraph, edited)


def run(depsgraph: Any, edited: bool) -> None:
    """Brings the results in a depsgraph up to date. `edited` says that the user made a change,
    rather than that the frame did; a window is then not kept waiting for a long plan."""
    ours = list(modifiers.all_modifiers())
    runtime.current().sources.begin_run()
    with runtime.paused():
        if depsgraph.mode == "RENDER":
            due = [each for each in ours if Evaluated(each, depsgraph).is_shown]
            _update_in_order(due, ours, depsgraph, edited=False)
        else:
            _update_in_order(_due_in_viewport(ours, depsgraph, edited), ours, depsgraph, edited)
            _tidy(ours)


def _update_in_order(due: list[Any], ours: list[Any], depsgraph: Any, edited: bool) -> None:
    """Updates each result before those that it feeds, and those too if it changed."""
    if not due:
        return
    state, dependencies = runtime.current(), Dependencies(ours)
    may_wait = bpy.app.background or not edited
    for _ in range(MOST_VISITS * len(ours)):
        waiting = dependencies.fed_by(due) & set(due) if len(due) > 1 else set()
        if len(waiting) == len(due):
            waiting.clear()
        written = [
            each
            for each in due
            if each not in waiting and update.update(Evaluated(each, depsgraph), edited, may_wait)
        ]
        waiting |= dependencies.fed_by(written)
        due = [each for each in ours if each in waiting and Evaluated(each, depsgraph).is_shown]
        if not due:
            return
        # Evaluating would hide the frame's other changes from an engine that keeps its data.
        if written and not (state.rendering and depsgraph.scene.render.use_persistent_data):
            dirty = set(state.dirty)
            depsgraph.update()
            state.dirty = dirty
            state.sources.begin_run()


def _due_in_viewport(ours: list[Any], depsgraph: Any, edited: bool) -> list[Any]:
    """The dirty modifiers, and those whose camera, image or material has changed."""
    state = runtime.current()
    dirty, state.dirty = state.dirty, set()
    # Those that were seen before keep the hidden objects that they share with a copy.
    for modifier in sorted(ours, key=lambda each: modifier_id(each) not in state.viewport):
        owner = modifier.id_data.session_uid
        if (owner in dirty or modifier_id(modifier) not in state.viewport) and provide(modifier):
            dirty.add(owner)
        state.status(modifier)
    due = [
        at
        for at in (Evaluated(each, depsgraph) for each in ours)
        if at.is_shown
        and _decides(depsgraph, at.modifier.id_data)
        and (at.modifier.id_data.session_uid in dirty or update.scene_changed(at))
    ]
    if window.is_playing():
        due = _pace(due, dirty, edited)
    return [at.modifier for at in due]


def provide(modifier: Any) -> bool:
    """Makes sure that a modifier has hidden objects of its own. Says whether it lacked any."""
    return hidden.provide(modifier, runtime.current().claims)


def _decides(depsgraph: Any, obj: Any) -> bool:
    """Whether this depsgraph has the say over the object. Two windows that show it in different
    scenes would otherwise undo each other's work."""
    active = bpy.context.view_layer
    if depsgraph.view_layer == active or active is None or not window.exists():
        return True
    return obj.name not in active.objects


def _pace(due: list[Evaluated], dirty: set[int], edited: bool) -> list[Evaluated]:
    """In playback, refreshes the micro-meshes whose turn it is. Returns what cannot wait."""
    pacer = runtime.current().pacer
    paced, matrices = {}, {}
    for at in due:
        key, owner = modifier_id(at.modifier), at.modifier.id_data.session_uid
        if not (edited and owner in dirty) and (matrix := update.view_matrix(at)) is not None:
            paced[key] = at
            matrices[key] = matrix
            pacer.postponed.add(owner)
    for key in () if edited else pacer.next_frame(matrices):
        started = time.perf_counter()
        update.update(paced[key], edited=False, may_wait=True)
        pacer.spend(time.perf_counter() - started)
    return [at for at in due if modifier_id(at.modifier) not in paced]


def _tidy(ours: list[Any]) -> None:
    """Clears up after modifiers that were deleted, appended or duplicated."""
    state, ids = runtime.current(), set(map(modifier_id, ours))
    if len(bpy.data.objects) > state.object_count:
        hidden.unlink_from_scenes()
    if (state.viewport.keys() | state.render.keys()) - ids:
        state.forget_statuses(keep=ids)
        hidden.collect_garbage()
    for tree in {modifier.node_group for modifier in ours}:
        modifiers.refresh_group(tree)
    state.object_count = len(bpy.data.objects)


def drop_render_results() -> None:
    """Empties the renders' hidden meshes, which would swell the file and every undo step."""
    statuses = runtime.current().render
    for modifier in modifiers.all_modifiers() if statuses else ():
        known = statuses.pop(modifier_id(modifier), None)
        if known and (pair := hidden.pair(modifier, True)) and not pair.result.data.library:
            pair.clear()


@contextmanager
def full_density(ours: list[Any]) -> Iterator[None]:
    """Updates inside this give the viewport what an export needs. Its budget returns afterwards."""
    state = runtime.current()
    ids = set(map(modifier_id, ours)) - state.exporting
    state.exporting |= ids
    try:
        yield
    finally:
        state.exporting -= ids
        mark_dirty(owner for owner, _ in ids)


def set_previewed(modifier: Any, previewed: bool) -> None:
    """While the GPU preview stands in for a result, that result is left as it is."""
    state = runtime.current()
    if previewed:
        state.previewed.add(modifier_id(modifier))
        update.suspend(state.status(modifier))
    else:
        state.previewed.discard(modifier_id(modifier))
        mark_dirty([modifier.id_data.session_uid])
