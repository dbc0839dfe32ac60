"""Brings one modifier's result up to date in one depsgraph, and notes how that went."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.plan import Plan
from microtess.settings import MAX_LEVEL

from ..blender import arrays, depsgraphs
from ..inputs import materials, reference
from ..inputs.evaluated import Evaluated
from ..inputs.relief import NeedsBake
from ..inputs.scene import Purpose, SceneInputs, read_scene
from ..modifier import binding, hidden, modifiers
from ..modifier.hidden import Pair, modifier_id
from ..modifier.tables import Source
from . import exit_status, frozen, result, runtime
from .gather import Reading, gather
from .stages import Gathered
from .status import PendingPlan, State, Status

# Planning that takes more seconds than this goes on behind the window.
PATIENCE = 0.25

Holders = Callable[[int], Any]
"""Finds another modifier whose live pair has the result with a key, in the same depsgraph."""


@dataclass(frozen=True)
class Occasion:
    """Why results are being updated, and who is waiting for them."""

    edited: bool = True
    """The user made a change, as opposed to the frame."""
    draft: bool = False
    """More changes are likely to follow at once, as while a slider is dragged."""
    may_wait: bool = True
    """If not, a long plan goes on behind the window."""


def update(
    at: Evaluated,
    occasion: Occasion,
    holders: Holders = lambda _key: None,
    twin_changed: bool = False,
) -> bool:
    """Says whether the modifier's output changed. After an error the previous result stays, marked
    as failed."""
    status = runtime.current().status_in(at)
    before, written = status.error, False
    try:
        written = _update(at, status, occasion, holders)
    except (MicrotessError, MemoryError) as error:
        status.fail(error)
    if status.error != before:
        _announce(at, status.error)
    if _publish(at, status) or written or (twin_changed and status.source is Source.TWIN):
        hidden.tag_owner(at.modifier)
        return True
    return False


def _announce(at: Evaluated, error: str) -> None:
    key = modifier_id(at.modifier)
    if at.is_temporary and error:
        # The picture or the file is wrong for good, whatever later frames bring.
        error = f"{error} (At frame {at.depsgraph.scene_eval.frame_current}.)"
        runtime.current().output_errors.setdefault(key, error)
        exit_status.note(("output", key), at.obj.name, error)
    elif error:
        exit_status.note(key, at.obj.name, error)
    elif not at.is_temporary:
        exit_status.heed(key)


def _pair(at: Evaluated, source: Source) -> Pair | None:
    original = hidden.pair(at.modifier, source)
    return original.evaluated(at.depsgraph) if original else None


def _publish(at: Evaluated, status: Status) -> bool:
    """Tells the node tree what to show. Says whether that is anything new."""
    live = _pair(at, Source.LIVE)
    if live is None:
        return False
    changed = binding.write_request(
        live.binding.data, source=int(status.source), failed=bool(status.error), attended=True
    )
    if not at.is_temporary:
        changed |= modifiers.show_message(at.obj.modifiers[at.index], status.message)
    return changed


def abandon(at: Evaluated) -> None:
    """Has the modifier say that nothing updates it any more."""
    if (live := _pair(at, Source.LIVE)) and binding.write_request(
        live.binding.data, attended=False
    ):
        hidden.tag_owner(at.modifier)


def _update(at: Evaluated, status: Status, occasion: Occasion, holders: Holders) -> bool:
    """Says whether a result was written."""
    modifiers.require_readable(at.modifier)
    if _pair(at, Source.LIVE) is None:
        raise MicrotessError(
            "The modifier is not set up yet; show the object in the viewport once."
        )
    if modifiers.is_frozen(at.modifier) and frozen.check(at, status.reader):
        status.rest(State.FROZEN)
        return _release(at, Source.NONE)
    started = time.perf_counter()
    purpose = runtime.current().purpose(at, occasion.draft)
    inputs = _read_inputs(at, status, purpose, occasion.edited)
    key = inputs.fill.key
    lasting, budget = _budgets(inputs.scene.settings, purpose)
    if status.pending and status.pending.wanted != (key, lasting):
        status.drop_plan()
    if status.pending and (occasion.draft or not occasion.may_wait):
        # Work that is under way goes on, be it on the draft or on the full result.
        budget = status.pending.budget
    # A draft never replaces the full result of the same inputs.
    for enough in dict.fromkeys((lasting, budget)):
        if found := _find(at, key, enough, purpose, occasion, holders):
            status.drop_plan()
            status.show(*found, is_draft=enough != lasting)
            return _release(at, status.source)
    if status.state is State.CANCELLED:
        return False
    if purpose is Purpose.PREVIEW and not status.pending:
        status.enter(State.DRAFT)
        return False
    planned = _plan(inputs, status, (key, lasting), budget, started, occasion.may_wait)
    if planned is None:
        return False
    _fill(at, status, inputs, *planned, budget)
    status.show(Source.LIVE, _live(at), is_draft=budget != lasting)
    _release(at, Source.LIVE, occasion.edited)
    return True


def _budgets(settings: Settings, purpose: Purpose) -> tuple[int, int]:
    """The budget of the result that is to stay, and that of the one to make now."""
    lighter = min(settings.max_triangles, settings.viewport_triangles)
    stays_light = settings.light_viewport and not purpose.is_final
    lasting = lighter if stays_light else settings.max_triangles
    return lasting, lighter if purpose is Purpose.DRAFT else lasting


def _live(at: Evaluated) -> Pair:
    live = _pair(at, Source.LIVE)
    assert live
    return live


def _holds(pair: Pair | None, key: int, budget: int) -> bool:
    """Whether the pair has the result that these inputs give under this budget."""
    metadata = binding.read_metadata(pair.binding.data) if pair else {}
    if pair is None or metadata.get("key") != key:
        return False
    # Blender may have emptied the result's copy and left the binding's.
    if metadata["triangles"] and not pair.result.data.vertices:
        return False
    if metadata["limited"]:
        return bool(metadata["budget"] == budget)
    return bool(metadata["triangles"] <= budget)


def _find(
    at: Evaluated, key: int, budget: int, purpose: Purpose, occasion: Occasion, holders: Holders
) -> tuple[Source, Pair] | None:
    """Where this result exists already."""
    # An exporter must get the same mesh at every frame, or Blender 5 takes it for a new object.
    exports = at.is_temporary and purpose is Purpose.EXPORT
    for source in (Source.LIVE,) if exports else (Source.LIVE, Source.TWIN, Source.SAVED):
        if (pair := _pair(at, source)) and _holds(pair, key, budget):
            return source, pair
    # Naming a twin changes the modifier, which a frame change must not do.
    may_change = occasion.edited and not at.is_temporary and modifiers.is_current(at.modifier)
    holder = holders(key) if may_change else None
    twin = hidden.pair(holder, Source.LIVE) if holder and holder != at.modifier else None
    if twin and (pair := twin.evaluated(at.depsgraph)) and _holds(pair, key, budget):
        hidden.set_twin(at.modifier, twin)
        return Source.TWIN, pair
    return None


def _release(at: Evaluated, used: Source, edited: bool = False) -> bool:
    """Frees the results that are not shown. Says whether that emptied the live one."""
    if not at.is_temporary and used is not Source.SAVED and not runtime.current().being_saved:
        hidden.empty_saved(at.modifier)
    if not at.is_temporary and used is Source.LIVE and edited:
        hidden.set_twin(at.modifier, None)
    live = _live(at)
    if used is Source.LIVE or not live.result.data.vertices:
        return False
    live.clear()
    return True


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


def _fill(
    at: Evaluated, status: Status, inputs: Gathered, plan: Plan, started: float, budget: int
) -> None:
    # The copy takes its materials from the original, so that Blender knows of their use.
    mesh, slots = _live(at).result.original.data, inputs.fill.carried.materials
    if list(mesh.materials) != slots:
        arrays.set_materials(mesh, slots)
        depsgraphs.evaluate(at.depsgraph)

    def release() -> None:
        hidden.tag_owner(at.modifier)
        depsgraphs.evaluate(at.depsgraph)

    live = _live(at)
    result.write(live, inputs.fill, plan, status.cache, budget, started, release)
    if not at.is_temporary:
        result.choose_colours(live, inputs.fill)


def _read_inputs(at: Evaluated, status: Status, purpose: Purpose, edited: bool) -> Gathered:
    """Reads all that the result depends on. In the viewport it also records the reference pose,
    and prepares the image and the materials."""
    sources, previous = runtime.current().sources, status.settings
    status.forget_inputs()
    settings = status.settings = at.settings()
    if edited and settings != previous:
        sources.images.unsaved_may_have_changed()
    status.scene = _scene_now(at, status, purpose)
    snapshot, weights = status.reader.read(at)
    if not at.is_temporary:
        last_pose, status.pose_identity = status.pose_identity, snapshot.pose.identity
        if not reference.keep(at, snapshot, settings.reference_frame, last_pose, edited):
            status.outdated["reference"] = (
                f"The pose at frame {settings.reference_frame} is not recorded yet; press Update."
            )
        hidden.watch_image(at.modifier, settings.height)
        for part in status.scene.parts if settings.from_material else ():
            if materials.add_gate(part.material):
                runtime.current().gated.add(part.material.session_uid)
    reading = Reading(at, purpose, status.scene, snapshot, weights, at.in_render)
    inputs = gather(reading, status.cache)
    _note(status, inputs)
    if inputs.relief.unbaked:
        raise NeedsBake(status.outdated["bake"])
    status.inputs = inputs
    return inputs


def _note(status: Status, inputs: Gathered) -> None:
    texts = inputs.snapshot.text_attributes
    status.notes = [*inputs.relief.notes]
    status.notes += [f"The text attribute '{name}' is left out." for name in texts]
    status.unbaked = inputs.relief.unbaked + inputs.relief.outdated
    if inputs.scene.path_outdated:
        status.outdated["path"] = "The camera's path is not recorded as it is now; press Update."
    for part in status.unbaked:
        status.outdated["bake"] = f"The material '{part.material.name}' needs baking; press Update."


def _scene_now(at: Evaluated, status: Status, purpose: Purpose | None = None) -> SceneInputs:
    state, settings = runtime.current(), status.settings
    assert settings
    if settings.micromesh and settings.uses_view and state.exporting.get(modifier_id(at.modifier)):
        settings = dataclasses.replace(settings, mode="fixed", level=MAX_LEVEL)
    return read_scene(at, settings, purpose or state.purpose(at), state.sources)


def scene_changed(at: Evaluated) -> bool:
    """Whether a camera, image, material or transform differs from what the last update read."""
    status = runtime.current().status_in(at)
    if status.settings is None:
        return status.state in (State.NEW, State.HIDDEN)
    try:
        return _scene_now(at, status) != status.scene
    except MicrotessError:
        return status.scene is not None
    except ReferenceError:
        # An image or camera that the settings named was deleted.
        return True


def lacks_result(at: Evaluated) -> bool:
    """Whether the depsgraph is new to the modifier, or its nodes have found no result that fits."""
    live = _pair(at, Source.LIVE)
    if live is None or not binding.has_request(live.binding.data):
        return True
    return modifiers.shows_failure(at.obj) and not runtime.current().status_in(at).error


def view_matrix(at: Evaluated) -> Array | None:
    """From the model to the camera, for a micro-mesh whose result follows one."""
    state = runtime.current()
    status = state.status_in(at)
    follows = status.settings and status.settings.micromesh and status.settings.view != "path"
    if not follows or status.error or modifier_id(at.modifier) in state.previewed:
        return None
    try:
        views = _scene_now(at, status).views.placed()
    except (MicrotessError, ReferenceError):
        return None
    return views[0][0].to_camera if views else None
