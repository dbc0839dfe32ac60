"""Brings one modifier's result up to date, and notes in its status how that went."""

import sys
import time
from typing import Any

from microtess import MicrotessError
from microtess.core import Array
from microtess.plan import budget_warning

from ..blender import window
from ..inputs import materials, reference
from ..inputs.evaluated import Evaluated
from ..inputs.relief import NeedsBake
from ..inputs.scene import Purpose, SceneInputs, read_scene
from ..modifier import binding, hidden, modifiers
from ..modifier.hidden import Pair
from . import result, runtime
from .gather import Gathered, Reading, gather
from .status import PendingPlan, State, Status

# Planning that takes more seconds than this goes on behind the window.
PATIENCE = 0.25


def update(at: Evaluated, edited: bool, may_wait: bool) -> bool:
    """Says whether the result changed. After an error the previous one stays."""
    state = runtime.current()
    status = state.status(at.modifier, at.in_render)
    if modifiers.is_frozen(at.modifier):
        status.drop_plan()
        status.enter(State.FROZEN)
        status.settings = None
        return False
    if state.purpose(at.modifier, at.in_render) is Purpose.PREVIEW:
        return False
    written, before = False, status.error
    try:
        written = _rebuild(at, status, edited, may_wait)
    except (MicrotessError, MemoryError) as error:
        status.fail(error)
        if at.in_render and status.error != before:
            print(f"Microtess: '{at.obj.name}': {status.error}", file=sys.stderr)
    if not at.in_render and (pair := hidden.pair(at.modifier, False)):
        binding.mark_failed(pair.binding.data, bool(status.error))
    return written


def suspend(status: Status) -> None:
    """Drops the work on a result that nobody sees, and its error."""
    status.drop_plan()
    status.enter(State.NEW)


def read_inputs(at: Evaluated, edited: bool) -> Gathered:
    """Reads all that the result depends on. In the viewport it also records the reference pose,
    and prepares the image and the materials."""
    state = runtime.current()
    status = state.status(at.modifier, at.in_render)
    previous = status.settings
    status.settings = status.scene = None
    status.notes, status.outdated, status.unbaked = [], {}, []
    settings = status.settings = at.settings()
    if edited and settings != previous:
        state.sources.images.unsaved_may_have_changed()
    purpose = state.purpose(at.modifier, at.in_render)
    status.scene = read_scene(at, settings, purpose, state.sources)
    snapshot, weights = status.reader.read(at)
    if not at.in_render:
        last_pose, status.pose_identity = status.pose_identity, snapshot.pose.identity
        if not reference.keep(at, snapshot, settings.reference_frame, last_pose, edited):
            status.outdated["reference"] = (
                f"The pose at frame {settings.reference_frame} is not recorded yet; press Update."
            )
        hidden.watch_image(at.modifier, settings.height)
        for part in status.scene.parts if settings.from_material else ():
            materials.add_gate(part.material)
    reading = Reading(at, purpose, status.scene, snapshot, weights, at.in_render)
    inputs = gather(reading, status.cache)
    _note(status, inputs)
    if inputs.relief.unbaked:
        raise NeedsBake(status.outdated["bake"])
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


def _holds(pair: Pair, key: int, budget: int) -> bool:
    """Whether the pair has the result that these inputs give under this budget."""
    metadata = binding.read_metadata(pair.binding.data)
    if metadata.get("key") != key:
        return False
    if metadata["limited"]:
        return bool(metadata["budget"] == budget)
    return bool(metadata["triangles"] <= budget)


def _rebuild(at: Evaluated, status: Status, edited: bool, may_wait: bool) -> bool:
    pair, viewport = hidden.pair(at.modifier, at.in_render), hidden.pair(at.modifier, False)
    if pair is None or viewport is None:
        raise MicrotessError(
            "The modifier is not set up yet; show the object in the viewport once."
        )
    started = time.perf_counter()
    inputs = read_inputs(at, edited)
    fill, settings = inputs.fill, inputs.scene.settings
    purpose = runtime.current().purpose(at.modifier, at.in_render)
    budget = settings.max_triangles
    if window.exists() and not purpose.is_final:
        budget = min(budget, settings.viewport_triangles)
    if status.pending and status.pending.wanted != (fill.key, budget):
        status.drop_plan()
    # An exporter must get the same mesh at every frame, or Blender 5 takes it for a new object.
    shares = purpose is Purpose.RENDER and _holds(viewport, fill.key, budget)
    if shares:
        pair.clear()
    if shares or _holds(pair, fill.key, budget):
        status.drop_plan()
        status.enter(State.CURRENT)
        return False
    if status.state is State.CANCELLED:
        return False

    pending = status.pending = status.pending or PendingPlan(
        fill.plan.start(status.cache, budget), (fill.key, budget), started
    )
    status.enter(State.PLANNING)
    if not may_wait and not pending.planning.wait(PATIENCE):
        return False
    status.pending = None
    # Evaluating in a render would hide changes from an engine that keeps its data.
    release = None if at.in_render else at.depsgraph.update
    plan = pending.planning.result()
    result.write(pair, fill, plan, status.cache, budget, pending.started, release)
    if not at.in_render:
        result.choose_colours(pair, fill)
    status.enter(State.CURRENT)
    return True


def _scene_now(at: Evaluated, status: Status) -> SceneInputs:
    assert status.settings
    state = runtime.current()
    return read_scene(at, status.settings, state.purpose(at.modifier, at.in_render), state.sources)


def scene_changed(at: Evaluated) -> bool:
    """Whether a camera, image, material or transform differs from what the last update read."""
    status = runtime.current().status(at.modifier, at.in_render)
    if status.settings is None:
        return not status.error and not modifiers.is_frozen(at.modifier)
    try:
        return _scene_now(at, status) != status.scene
    except MicrotessError:
        return status.scene is not None
    except ReferenceError:
        # An image or camera that the settings named was deleted.
        return True


def view_matrix(at: Evaluated) -> Array | None:
    """From the model to the camera, for a micro-mesh whose result follows one."""
    state = runtime.current()
    status = state.status(at.modifier)
    follows = status.settings and status.settings.micromesh and status.settings.view != "path"
    if not follows or status.error or state.purpose(at.modifier) is Purpose.PREVIEW:
        return None
    try:
        views = _scene_now(at, status).views.placed()
    except (MicrotessError, ReferenceError):
        return None
    return views[0][0].to_camera if views else None


def warnings_of(modifier: Any) -> list[str]:
    """What the user should know of the viewport's result, short of an error."""
    state = runtime.current()
    status, pair = state.peek(modifier), hidden.pair(modifier, False)
    warnings = [*status.notes, *status.outdated.values()]
    if pair is None or state.purpose(modifier) is Purpose.PREVIEW:
        return warnings
    metadata = binding.read_metadata(pair.binding.data)
    if not metadata.get("limited"):
        return warnings
    if status.settings and metadata["budget"] < status.settings.max_triangles:
        limited = (
            f"The viewport shows {100 * metadata['density_scale']:.2g}% of the density. "
            "Renders, and Apply and Export here, get all of it."
        )
    else:
        limited = budget_warning(
            metadata["triangles"], metadata["density_scale"], metadata["budget"]
        )
    return [limited, *warnings]
