"""Brings one modifier's result up to date in one depsgraph, and notes how that went."""

import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from traceback import print_exception
from typing import Any

from microtess import MicrotessError, Settings
from microtess.plan import Plan
from microtess.progress import Turns, in_turns

from ..inputs.evaluated import Evaluated, without_those_above
from ..inputs.scene import Purpose
from ..modifier import binding, group, hidden, modifiers
from ..modifier.hidden import ModifierId, modifier_id
from ..modifier.tables import Source
from . import exit_status, frozen, reading, runtime, shading, storing
from .stages import Extent, Gathered
from .status import PendingPlan, State, Status
from .storing import Holders

# Planning that takes more seconds than this goes on behind the window.
PATIENCE = 0.25
WAVE_SIZE = 16
# The nodes check a cage of this many faces in about a millisecond.
QUICKLY_COMPARED = 10_000


@dataclass(frozen=True)
class Occasion:
    """Why results are being updated, and who is waiting for them."""

    edited: bool = True
    """The user made a change, as opposed to the frame."""
    draft: bool = False
    """More changes are likely to follow at once, as while a slider is dragged."""
    may_wait: bool = True
    """If not, a long plan goes on behind the window."""
    only_posed: frozenset[ModifierId] = frozenset()
    """The modifiers whose cage a new frame has moved, and no more."""


@dataclass
class _Wave:
    """Modifiers that go through each phase of an update together."""

    occasion: Occasion
    holders: Holders
    size: int
    building: set[int] = field(default_factory=set)
    """The keys of the results that are being made."""


def update_all(
    ats: list[Evaluated],
    occasion: Occasion,
    holders: Holders = lambda _key: None,
    of_changed_twins: Container[Any] = (),
) -> Iterator[Any]:
    """Yields each modifier whose output has changed. None may feed another.

    Several are read, then planned, then filled. That keeps each phase's code in the processor's
    cache, and lets other cores fill small results while Python goes on to the next.
    """
    for start in range(0, len(ats), WAVE_SIZE):
        members = ats[start : start + WAVE_SIZE]
        wave = _Wave(occasion, holders, len(members))
        works = {at: update(at, wave, at.modifier in of_changed_twins) for at in members}
        yield from (at.modifier for at, changed in in_turns(works) if changed)


def update(at: Evaluated, wave: _Wave, twin_changed: bool) -> Turns[bool]:
    """Says whether the modifier's output changed. After an error the previous result stays, marked
    as failed."""
    status = runtime.current().status_in(at)
    before, written = status.error, False
    try:
        written = yield from _update(at, status, wave)
    except (MicrotessError, MemoryError) as error:
        status.fail(error)
    except Exception as error:
        # Blender would only print it, and go on with the old result.
        print_exception(error)
        status.fail(MicrotessError(f"Microtess has a fault ({error!r}); please report it."))
    _announce(at, status.error, is_new=status.error != before)
    if _publish(at, status) or written or (twin_changed and status.source is Source.TWIN):
        hidden.tag_owner(at.modifier)
        return True
    return False


def _announce(at: Evaluated, error: str, is_new: bool) -> None:
    key, of_output = modifier_id(at.modifier), runtime.current().output_errors
    if at.is_temporary:
        # The picture or the file is wrong for good, whatever later frames bring.
        if error and (is_new or key not in of_output):
            error = f"{error} (At frame {at.depsgraph.scene_eval.frame_current}.)"
            of_output.setdefault(key, error)
            exit_status.note(("output", key), at.obj.name, error)
    elif error and is_new:
        exit_status.note(key, at.obj.name, error)
    elif not error:
        exit_status.heed(key)


def _publish(at: Evaluated, status: Status) -> bool:
    """Tells the node tree what to show. Says whether that is anything new."""
    live = storing.evaluated_pair(at, Source.LIVE)
    if live is None:
        return False
    plain = not shading.is_for_engine(at)
    changed = binding.write_request(
        live.binding.data,
        source=int(status.source),
        failed=bool(status.error),
        attended=True,
        plain=plain,
        fleeting=plain and not runtime.current().purpose(at).is_final,
        draft=status.state is State.DRAFT,
        **_of_rigidity(at, status),
    )
    if not at.is_temporary:
        changed |= modifiers.show_message(at.obj.modifiers[at.index], status.message)
    return changed


def _of_rigidity(at: Evaluated, status: Status) -> dict[str, bool]:
    rigid = status.is_rigid and status.state is State.CURRENT
    return {"rigid": rigid, "hands_back": rigid and at.index > 0 and at.is_last}


def gains_by_trust(at: Evaluated) -> bool:
    """Whether the result was made for the very cage that the nodes would get, and making that again
    or comparing it takes time."""
    status = runtime.current().status_in(at)
    inputs = status.inputs
    if not (inputs and status.is_rigid and status.state in (State.CURRENT, State.DRAFT)):
        return False
    return (
        (at.index > 0 or inputs.snapshot.topology.face_count > QUICKLY_COMPARED)
        and status.metadata.get("key") == inputs.fill.key
        and group.has_our_nodes(at.modifier.node_group)
    )


@contextmanager
def trusting(at: Evaluated) -> Iterator[None]:
    """An evaluation inside this shows the result without making the cage."""
    live = storing.live_pair(at).binding
    binding.write_request(live.data, trusted=True, rigid=True, hands_back=False)
    try:
        with without_those_above(at):
            yield
    finally:
        status = runtime.current().status_in(at)
        binding.write_request(live.data, trusted=False, **_of_rigidity(at, status))


def abandon(at: Evaluated) -> None:
    """Has the modifier say that nothing updates it any more."""
    live = storing.evaluated_pair(at, Source.LIVE)
    if live and binding.write_request(
        live.binding.data, attended=False, rigid=False, hands_back=False
    ):
        hidden.tag_owner(at.modifier)


def _update(at: Evaluated, status: Status, wave: _Wave) -> Turns[bool]:
    """Says whether a result was written."""
    modifiers.require_readable(at.modifier)
    if storing.evaluated_pair(at, Source.LIVE) is None:
        raise MicrotessError(
            "The modifier is not set up yet; show the object in the viewport once."
        )
    if modifiers.is_frozen(at.modifier) and frozen.check(at, status.reader):
        status.rest(State.FROZEN)
        return storing.release(at, Source.NONE)
    started, occasion = time.perf_counter(), wave.occasion
    purpose = runtime.current().purpose(at, occasion.draft)
    is_posed = modifier_id(at.modifier) in occasion.only_posed
    posed = reading.read_pose(at, status) if is_posed else None
    inputs = posed or reading.read_inputs(at, status, purpose, occasion.edited)
    key = inputs.fill.key
    started += yield
    if key in wave.building:
        # It may become a twin. If not, it must not evaluate anything while others are filled.
        while wave.building:
            started += yield
    target = storing.target_for(at, inputs)
    lasting, budget = _budgets(inputs.scene.settings, purpose)
    if status.pending and status.pending.wanted != (key, lasting):
        status.drop_plan()
    if status.pending and (occasion.draft or not occasion.may_wait):
        # Work that is under way goes on, be it on the draft or on the full result.
        budget = status.pending.budget
    is_bound = target is Source.SAVED or _must_be_bound(at, status, inputs)
    # A draft never replaces the full result of the same inputs.
    for enough in dict.fromkeys((lasting, budget)):
        extent = Extent(enough, is_bound)
        if found := storing.find(at, target, key, extent, purpose, occasion.edited, wave.holders):
            status.drop_plan()
            status.show(*found, is_draft=purpose is Purpose.DRAFT, is_lighter=enough != lasting)
            return storing.release(at, status.source)
    if status.state is State.CANCELLED:
        return False
    if purpose is Purpose.PREVIEW and not status.pending:
        status.enter(State.DRAFT)
        return False
    planned = _plan(inputs, status, (key, lasting), budget, started, occasion.may_wait)
    if planned is None:
        return False
    wave.building.add(key)
    try:
        extent = Extent(budget, is_bound)
        pair = yield from storing.fill(at, target, status, inputs, *planned, extent, wave.size > 1)
    finally:
        wave.building.remove(key)
    status.show(target, pair, is_draft=purpose is Purpose.DRAFT, is_lighter=budget != lasting)
    storing.release(at, target, occasion.edited)
    return True


def _must_be_bound(at: Evaluated, status: Status, inputs: Gathered) -> bool:
    """A rigid cage's result never has to follow while the add-on runs. Weights are blended by the
    same coordinates."""
    weights = inputs.fill.carried.weights
    return bool(
        not status.is_rigid
        or modifier_id(at.modifier) in runtime.current().to_be_saved
        or (weights and weights.names)
        or not group.has_our_nodes(at.modifier.node_group)
    )


def _budgets(settings: Settings, purpose: Purpose) -> tuple[int, int]:
    """The budget of the result that is to stay, and that of the one to make now."""
    lighter = min(settings.max_triangles, settings.viewport_triangles)
    stays_light = settings.light_viewport and not purpose.is_final
    lasting = lighter if stays_light else settings.max_triangles
    return lasting, lighter if purpose is Purpose.DRAFT else lasting


def _plan(
    inputs: Gathered,
    status: Status,
    wanted: tuple[int, int],
    budget: int,
    started: float,
    may_wait: bool,
) -> tuple[Plan, float] | None:
    """The plan and when the work on it began, or None while the core is still at it."""
    stage = inputs.fill.plan
    if status.pending and status.pending.budget != budget:
        status.drop_plan()
    if not status.pending and (plan := status.cache.plan_for(stage, budget)):
        return plan, started
    pending = status.pending or PendingPlan(
        stage.start(status.cache, budget), wanted, budget, started
    )
    status.pending = pending
    status.enter(State.PLANNING)
    if not may_wait and not pending.planning.wait(PATIENCE):
        return None
    status.pending = None
    return status.cache.keep_plan(stage, budget, pending.planning.result()), pending.started


def lacks_result(at: Evaluated) -> bool:
    """Whether the depsgraph is new to the modifier, or its nodes have found no result that fits."""
    live = storing.evaluated_pair(at, Source.LIVE)
    if live is None or not binding.has_request(live.binding.data):
        return True
    return modifiers.shows_failure(at.obj) and not runtime.current().status_in(at).error
