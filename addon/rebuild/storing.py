"""Finds a result among a modifier's pairs, writes it into one, and frees the others."""

import time
from collections.abc import Callable
from typing import Any

import bpy

from microtess.plan import Plan
from microtess.progress import Turns

from ..blender import arrays, depsgraphs
from ..inputs.evaluated import Evaluated
from ..inputs.scene import Purpose
from ..inputs.stack import STILL_MODIFIERS
from ..modifier import binding, hidden, modifiers
from ..modifier.hidden import Pair
from ..modifier.tables import Source
from . import result, runtime
from .stages import Extent, Gathered
from .status import Status

KEEPS_SLOTS = set(STILL_MODIFIERS) - {"ARRAY", "BOOLEAN", "REMESH", "SKIN"}
Holders = Callable[[int], Any]
"""Finds another modifier whose live pair has the result with a key, in the same depsgraph."""


def evaluated_pair(at: Evaluated, source: Source) -> Pair | None:
    original = hidden.pair(at.modifier, source)
    return original.evaluated(at.depsgraph) if original else None


def live_pair(at: Evaluated) -> Pair:
    live = evaluated_pair(at, Source.LIVE)
    assert live
    return live


def _is_active(at: Evaluated) -> bool:
    """Whether this is the active view layer's depsgraph, which alone may change the saved pair."""
    return not at.is_temporary and at.depsgraph.view_layer == bpy.context.view_layer


def target_for(at: Evaluated, inputs: Gathered) -> Source:
    """Where to write. A new depsgraph is evaluated once before the handlers, and a simulation that
    got another mesh then would discard its cache. So a result above one stays in the saved pair."""
    modifier = at.modifier
    if not (modifiers.feeds_simulation(modifier) and _is_active(at)) or inputs.scene.follows_view:
        return Source.LIVE
    saved = hidden.pair(modifier, Source.SAVED)
    if not (saved and saved.result.data.users == 1 and modifiers.is_current(modifier)):
        return Source.LIVE
    hidden.vouch_for(at.store, holds=True)
    return Source.SAVED


def _holds(pair: Pair, key: int, extent: Extent) -> bool:
    """Whether the pair has the result that these inputs give to this extent."""
    if binding.read_metadata(pair.binding.data, ["key"]).get("key") != key:
        return False
    metadata = binding.read_metadata(
        pair.binding.data, ["triangles", "limited", "budget", "unbound"]
    )
    if extent.is_bound and metadata.get("unbound"):
        return False
    # Blender may have emptied the result's copy and left the binding's.
    if metadata["triangles"] and not pair.result.data.vertices:
        return False
    if metadata["limited"]:
        return bool(metadata["budget"] == extent.budget)
    return bool(metadata["triangles"] <= extent.budget)


def find(
    at: Evaluated,
    target: Source,
    key: int,
    extent: Extent,
    purpose: Purpose,
    edited: bool,
    holders: Holders,
) -> tuple[Source, Pair] | None:
    """Where this result exists already."""
    # An exporter must get the same mesh at every frame, or Blender 5 takes it for a new object.
    exports = at.is_temporary and purpose is Purpose.EXPORT
    shares = not exports and target is Source.LIVE
    for source in (Source.LIVE, Source.TWIN, Source.SAVED) if shares else (target,):
        pair = (
            hidden.pair(at.modifier, source)
            if source is Source.SAVED
            else evaluated_pair(at, source)
        )
        if pair and _holds(pair, key, extent):
            return source, pair
    # Naming a twin changes the modifier, which a frame change must not do.
    may_change = edited and not at.is_temporary and modifiers.is_current(at.modifier)
    holder = holders(key) if shares and may_change else None
    twin = hidden.pair(holder, Source.LIVE) if holder and holder != at.modifier else None
    if twin and (pair := twin.evaluated(at.depsgraph)) and _holds(pair, key, extent):
        hidden.set_twin(at.modifier, twin)
        return Source.TWIN, pair
    return None


def release(at: Evaluated, used: Source, edited: bool = False) -> bool:
    """Frees the results that are not shown. Says whether that emptied the live one."""
    if used is not Source.SAVED and _is_active(at) and not runtime.current().being_saved:
        hidden.empty_saved(at.modifier)
    if not at.is_temporary and used is Source.LIVE and edited:
        hidden.set_twin(at.modifier, None)
    live = live_pair(at)
    if used is Source.LIVE or not live.result.data.vertices:
        return False
    live.clear()
    return True


def _set_slots(original: Pair, slots: list[Any]) -> bool:
    """A depsgraph's copy takes its materials from the original, so that Blender knows of their
    use. Says whether it must be evaluated for that."""
    if differ := list(original.result.data.materials) != slots:
        arrays.set_materials(original.result.data, slots)
    return differ


def prepare_slots(ours: list[Any], depsgraph: Any) -> None:
    """Gives live results the slots that they are sure to need, with one evaluation for all."""
    changed = False
    for modifier in ours:
        live = hidden.pair(modifier, Source.LIVE)
        is_sure = all(each.type in KEEPS_SLOTS for each in modifiers.above(modifier))
        if live and is_sure and not (modifiers.is_frozen(modifier) or live.result.library):
            changed |= _set_slots(live, list(modifier.id_data.data.materials))
    if changed:
        depsgraphs.evaluate(depsgraph)


def fill(
    at: Evaluated,
    target: Source,
    status: Status,
    inputs: Gathered,
    plan: Plan,
    started: float,
    extent: Extent,
    has_company: bool,
) -> Turns[Pair]:
    """Returns the pair that was written. In company a small one takes two more turns, and is filled
    between them. No turn from the first of those evaluates anything."""
    original, slots = hidden.pair(at.modifier, target), inputs.fill.carried.materials
    assert original
    if _set_slots(original, slots):
        depsgraphs.evaluate(at.depsgraph)

    def let_go() -> None:
        hidden.tag_owner(at.modifier)
        depsgraphs.evaluate(at.depsgraph)

    def seconds() -> float:
        return time.perf_counter() - started

    pair = live_pair(at) if target is Source.LIVE else original
    if aside := has_company and result.is_small(pair, plan):
        started += yield
    with result.writing(pair, inputs.fill, plan, status.cache, extent, seconds, let_go, aside):
        if aside:
            started += yield
    if not at.is_temporary:
        result.choose_colours(pair, inputs.fill)
    return pair
