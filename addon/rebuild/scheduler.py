"""Decides which results need an update, and in what order."""

import dataclasses
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from microtess import MicrotessError

from ..blender import depsgraphs, window
from ..inputs.evaluated import Evaluated, is_temporary
from ..inputs.scene import Purpose
from ..modifier import hidden, modifiers
from ..modifier.dependencies import Dependencies
from ..modifier.hidden import ModifierId, modifier_id
from ..modifier.tables import Source
from . import exit_status, reading, runtime, shading, storing, update
from .changes import Changes
from .status import State
from .update import Occasion

# Results that feed one another in a circle are updated at most this often in one run.
MOST_VISITS = 4
EDIT = Occasion()


def mark_dirty(objects: Iterable[int], depsgraph: Any = None) -> None:
    """Has the next run read these objects' cages again, in one view layer's depsgraph or in all.
    They are given by their session_uid."""
    state, objects = runtime.current(), set(objects)
    own = state.layer(depsgraph)
    for layer in [own] if depsgraph else state.layers.values():
        layer.dirty |= objects


def run_now(ours: Iterable[Any] = (), occasion: Occasion = EDIT) -> None:
    """Runs on the active view layer's depsgraph, with these modifiers as dirty."""
    depsgraph = runtime.quiet_depsgraph()
    mark_dirty((each.id_data.session_uid for each in ours), depsgraph)
    run_and_evaluate(depsgraph, occasion)


def run_and_evaluate(depsgraph: Any, occasion: Occasion = EDIT) -> None:
    """For use outside handlers, after which Blender would evaluate by itself."""
    run(depsgraph, occasion)
    with runtime.paused():
        _evaluate(depsgraph)


def run(depsgraph: Any, occasion: Occasion, only_changed: bool = False) -> None:
    """Brings the results in a view layer's depsgraph up to date. `only_changed` trusts Blender's
    word on what has changed, so that an unrelated edit costs next to nothing."""
    state = runtime.current()
    layer = state.layer(depsgraph)
    state.sources.begin_run()
    with runtime.paused():
        mark_dirty(shading.follow_edits())
        changes, layer.changes = layer.changes, Changes()
        changes.objects |= layer.dirty
        untouched = changes.untouched(layer.statuses, state.sources) if only_changed else set()
        is_same_set = not changes.of_modifiers and len(bpy.data.objects) == state.object_count
        changed = set()
        if not (is_same_set and 0 < len(untouched) == len(layer.statuses)):
            ours = list(modifiers.all_modifiers())
            _tidy(ours, depsgraph)
            _provide_all(ours, depsgraph)
            due = _due(ours, depsgraph, occasion, untouched)
            if only_changed and not (occasion.edited or changes.of_anything):
                due, occasion = _note_posed(due, depsgraph, occasion, changes)
            changed = _update_in_order(due, ours, depsgraph, occasion)
        shading.tidy()
        _evaluate_trusting(changed, depsgraph)


def run_temporary(depsgraph: Any, only_lacking: bool = False) -> None:
    """Brings the results in a render's or an exporter's depsgraph up to date."""
    ours = list(modifiers.all_modifiers())
    shown = [at for at in (Evaluated(each, depsgraph) for each in ours) if at.is_shown]
    due = [at.modifier for at in shown if not only_lacking or update.lacks_result(at)]
    runtime.current().sources.begin_run()
    with runtime.paused():
        _update_in_order(due, ours, depsgraph, Occasion(edited=False))


def _update_in_order(
    due: list[Any], ours: list[Any], depsgraph: Any, occasion: Occasion
) -> set[Any]:
    """Updates each result before those that it feeds or is shared with, and those too if it
    changed. Returns the modifiers whose output is yet to be evaluated."""
    unevaluated: set[Any] = set()
    if not due:
        return unevaluated
    state, dependencies = runtime.current(), Dependencies(ours)
    statuses = state.temporary if is_temporary(depsgraph) else state.layer(depsgraph).statuses
    holders: dict[int, Any] = {}
    of_changed_twins: set[Any] = set()

    def note_holder(modifier: Any) -> None:
        status = statuses.get(modifier_id(modifier))
        if status and status.source is Source.LIVE:
            holders[status.metadata["key"]] = modifier

    def by_view() -> Iterator[Any]:
        for modifier in ours:
            status = statuses.get(modifier_id(modifier))
            if status and status.settings and status.settings.uses_view:
                yield modifier

    for modifier in ours:
        note_holder(modifier)
    for _ in range(MOST_VISITS * len(ours)):
        waiting = set()
        if len(due) > 1:
            waiting = (dependencies.fed_by(due) | dependencies.borrowing_from(due)) & set(due)
        if len(waiting) == len(due):
            waiting.clear()
        changed, ready = [], [each for each in due if each not in waiting]
        if len(ready) > 1:
            storing.prepare_slots(ready, depsgraph)
        ats = [Evaluated(each, depsgraph) for each in ready]
        for modifier in update.update_all(ats, occasion, holders.get, of_changed_twins):
            changed.append(modifier)
            note_holder(modifier)
        fed = dependencies.fed_by(changed) | dependencies.placed_by(changed, by_view())
        borrowing = dependencies.borrowing_from(changed)
        of_changed_twins = (of_changed_twins & waiting) | borrowing
        waiting |= fed | borrowing
        due = [each for each in ours if each in waiting and Evaluated(each, depsgraph).is_shown]
        unevaluated.update(changed)
        if not due:
            break
        if fed.intersection(due):
            _evaluate(depsgraph)
            unevaluated.clear()
    return unevaluated


def _evaluate_trusting(changed: set[Any], depsgraph: Any) -> None:
    """Left to Blender, the evaluation of new results would run the modifiers above them again."""
    ats = (Evaluated(each, depsgraph) for each in changed)
    if trusted := list(filter(update.gains_by_trust, ats)):
        with ExitStack() as stack:
            for at in trusted:
                stack.enter_context(update.trusting(at))
            _evaluate(depsgraph)


def _evaluate(depsgraph: Any) -> None:
    """Evaluates what the scheduler itself has changed, which therefore makes nothing dirty."""
    layer = runtime.current().layer(depsgraph)
    dirty = set(layer.dirty)
    depsgraphs.evaluate(depsgraph)
    if not is_temporary(depsgraph):
        layer.dirty = dirty
    runtime.current().sources.begin_run()


def _provide_all(ours: list[Any], depsgraph: Any) -> None:
    """Gives new modifiers their hidden objects, and has the depsgraph take those in."""
    state = runtime.current()
    layer, known = state.layer(depsgraph), set(state.claims.values())
    by_id, any_new = {modifier_id(each): each for each in ours}, False
    # Those that were seen before keep the hidden objects that they share with a copy.
    for key in sorted(by_id, key=lambda each: each not in known):
        owner, status = key[0], layer.statuses.get(key)
        is_new = status is None or status.state is State.NEW
        if ((is_new or owner in layer.dirty) and provide(by_id[key], by_id)) or is_new:
            layer.dirty.add(owner)
            any_new = True
    if any_new:
        depsgraph.update()


def provide(modifier: Any, by_id: Mapping[ModifierId, Any] | None = None) -> bool:
    """Makes sure that a modifier has hidden objects of its own. Says whether it lacked any."""
    if lacked := hidden.provide(modifier, runtime.current().claims, by_id):
        shading.leave_driven(modifier)
    return lacked


def _due(
    ours: list[Any], depsgraph: Any, occasion: Occasion, untouched: set[ModifierId]
) -> list[Any]:
    """The dirty modifiers, those whose camera, image or material has changed, and drafts and plans
    that can now be finished."""
    state = runtime.current()
    layer = state.layer(depsgraph)
    dirty, layer.dirty = layer.dirty, set()
    due = []
    for at in (Evaluated(each, depsgraph) for each in ours):
        status, key = state.status_in(at), modifier_id(at.modifier)
        if not at.is_shown:
            status.rest(State.HIDDEN)
            exit_status.heed(key)
        elif key in untouched and key[0] not in dirty and status.state is not State.HIDDEN:
            continue
        elif (
            (key[0] in dirty and not (occasion.draft and _waits_for_edit_mode(at)))
            or (status.state is State.DRAFT and not occasion.draft)
            or (status.planning and (occasion.may_wait or status.planning.wait(0)))
            or reading.scene_changed(at)
        ):
            due.append(at)
    if occasion.draft and window.is_playing():
        due = _pace(due, dirty, occasion)
    return [at.modifier for at in due]


def _note_posed(
    due: list[Any], depsgraph: Any, occasion: Occasion, changes: Changes
) -> tuple[list[Any], Occasion]:
    """Finds the modifiers whose cage the frame has only posed. In playback those can wait until it
    stops, if the node tree is seen to follow."""
    state, posed, rest = runtime.current(), set(), []
    for at in (Evaluated(each, depsgraph) for each in due):
        status, key = state.status_in(at), modifier_id(at.modifier)
        if reading.is_only_posed(at, status, changes.meshes):
            posed.add(key)
            is_followed = at.is_last and len(at.obj.data.vertices) == status.metadata["vertices"]
            if is_followed and state.purpose(at, occasion.draft) is Purpose.DRAFT:
                state.pacer.postponed.add(key[0])
                continue
        rest.append(at.modifier)
    return rest, dataclasses.replace(occasion, only_posed=frozenset(posed))


def _waits_for_edit_mode(at: Evaluated) -> bool:
    """Whether only the mesh in Edit Mode has changed. The node tree follows that, and the cage
    cannot be read before the watcher has written it back."""
    state, obj = runtime.current(), at.modifier.id_data
    if obj.mode != "EDIT" or obj.session_uid not in state.edited_meshes:
        return False
    try:
        return state.status_in(at).settings == at.settings()
    except MicrotessError:
        return False


def _pace(due: list[Evaluated], dirty: set[int], occasion: Occasion) -> list[Evaluated]:
    """In playback, refreshes the micro-meshes whose turn it is. Returns what cannot wait."""
    pacer = runtime.current().pacer
    paced, matrices = {}, {}
    for at in due:
        key, owner = modifier_id(at.modifier), at.modifier.id_data.session_uid
        if (
            not (occasion.edited and owner in dirty)
            and (matrix := reading.view_matrix(at)) is not None
        ):
            paced[key] = at
            matrices[key] = matrix
            pacer.postponed.add(owner)
    for key in () if occasion.edited else pacer.next_frame(matrices):
        started = time.perf_counter()
        list(update.update_all([paced[key]], occasion))
        pacer.spend(time.perf_counter() - started)
    return [at for at in due if modifier_id(at.modifier) not in paced]


def _tidy(ours: list[Any], depsgraph: Any) -> None:
    """Clears up after modifiers that were deleted, appended or duplicated."""
    state, ids = runtime.current(), set(map(modifier_id, ours))
    if len(bpy.data.objects) > state.object_count:
        hidden.unlink_from_scenes()
    if gone := {key for layer in state.layers.values() for key in layer.statuses} - ids:
        state.forget_statuses(keep=ids)
        exit_status.heed(*gone)
        hidden.collect_garbage()
        shading.collect_garbage()
        # Those that showed the results of the deleted ones become dirty by this.
        depsgraph.update()
    for tree in {modifier.node_group for modifier in ours}:
        modifiers.refresh_group(tree)
    state.object_count = len(bpy.data.objects)


def abandon_all() -> None:
    """Leaves the results in place for as long as Blender keeps them."""
    for layer in (layer for scene in bpy.data.scenes for layer in scene.view_layers):
        for modifier in modifiers.all_modifiers() if layer.depsgraph else ():
            update.abandon(Evaluated(modifier, layer.depsgraph))


@contextmanager
def full_density(ours: list[Any], every_level: bool = False) -> Iterator[None]:
    """Updates inside this give the viewport what an export needs. Its own mesh returns afterwards.
    With `every_level`, micro-meshes that follow a view get all their levels instead."""
    state = runtime.current()
    before = state.exporting
    ids = set(map(modifier_id, ours))
    state.exporting = before | dict.fromkeys(ids, every_level)
    try:
        yield
    finally:
        state.exporting = before
        for modifier in modifiers.all_modifiers():
            if modifier_id(modifier) in ids and hidden.store(modifier):
                hidden.tag_owner(modifier)


def set_previewed(modifier: Any, previewed: bool) -> None:
    """While the GPU preview stands in for a result, no drafts of it are made."""
    keys = runtime.current().previewed
    if previewed:
        keys.add(modifier_id(modifier))
    else:
        keys.discard(modifier_id(modifier))
