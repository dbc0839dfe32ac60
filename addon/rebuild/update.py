"""Brings one modifier's result up to date, and remembers how that went."""

import sys
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import bpy

from microtess import MicrotessError, Settings, core
from microtess.core import Array
from microtess.errors import Cancelled
from microtess.plan import Planning, budget_warning

from ..inputs import images, materials, reference, relief
from ..inputs.scene import Surroundings
from ..inputs.snapshot import Snapshot, differs_in_renders
from ..modifier import binding, hidden, modifiers
from .runtime import activity
from .stages import Memory, Recipe, read_cage, wants_normals

# Planning that takes longer than this goes on behind the window.
PATIENCE = 0.25
STILL_MODIFIERS = (
    "SUBSURF",
    "MULTIRES",
    "MIRROR",
    "BEVEL",
    "SOLIDIFY",
    "TRIANGULATE",
    "WELD",
    "WEIGHTED_NORMAL",
    "EDGE_SPLIT",
)


@dataclass
class Status:
    error: str = ""
    notes: list[str] = field(default_factory=list)
    outdated: dict[str, str] = field(default_factory=dict)
    """What the Update operator would record, with a sentence on each."""
    unbaked: list[relief.Part] = field(default_factory=list)
    final: bool = False
    """Gives the viewport the full density, for Apply and Export."""
    previewed: bool = False
    """The GPU preview stands in for the viewport's result, which is left as it is."""
    planning: Planning | None = None
    planning_key: tuple[int, int] | None = None
    started: float = 0.0
    settings: Settings | None = None
    surroundings_key: Hashable = None
    pose_key: int | None = None
    memory: Memory = field(default_factory=Memory)

    def cancel_planning(self) -> None:
        """The key stays, so that the same work is not begun again."""
        if self.planning:
            self.planning.cancel()
        self.planning = None

    def stop_planning(self) -> None:
        self.cancel_planning()
        self.planning_key = None


statuses: dict[tuple[int, int, bool], Status] = {}


def has_window() -> bool:
    return not bpy.app.background


def status_of(modifier: Any, render: bool = False) -> Status:
    return statuses.setdefault((*hidden.modifier_id(modifier), render), Status())


def is_known(modifier: Any) -> bool:
    return (*hidden.modifier_id(modifier), False) in statuses


def peek_status(modifier: Any) -> Status:
    return status_of(modifier) if is_known(modifier) else Status()


def warnings_of(modifier: Any) -> list[str]:
    status, pair = peek_status(modifier), hidden.pair(modifier, False)
    facts = binding.read_facts(pair.binding.data) if pair and not status.previewed else {}
    limited = facts.get("limited") and budget_warning(
        facts["triangles"], facts["density_scale"], facts["budget"]
    )
    if limited and status.settings and facts["budget"] < status.settings.max_triangles:
        limited = (
            f"The viewport shows {100 * facts['density_scale']:.2g}% of the density. "
            "Renders, and Apply and Export here, get all of it."
        )
    return [*filter(None, [limited]), *status.notes, *status.outdated.values()]


def _surroundings(modifier: Any, settings: Settings, depsgraph: Any) -> Surroundings:
    render = depsgraph.mode == "RENDER"
    final = render or status_of(modifier, render).final
    return Surroundings(
        modifier.id_data.evaluated_get(depsgraph),
        settings,
        depsgraph,
        hidden.store(modifier),
        final,
    )


def surroundings_changed(modifier: Any, depsgraph: Any) -> bool:
    status = status_of(modifier, depsgraph.mode == "RENDER")
    if status.settings is None:
        return not status.error and not modifiers.is_frozen(modifier)
    try:
        return _surroundings(modifier, status.settings, depsgraph).key != status.surroundings_key
    except MicrotessError:
        return status.surroundings_key is not None
    except ReferenceError:
        # An image or camera that the settings named was deleted.
        return True


def view_matrix(modifier: Any, depsgraph: Any) -> Array | None:
    """From the model to the camera, for a micro-mesh whose result follows one."""
    status = status_of(modifier)
    settings = status.settings
    if (
        status.error
        or status.previewed
        or not (settings and settings.micromesh and settings.view != "path")
    ):
        return None
    try:
        views = _surroundings(modifier, settings, depsgraph).views
    except (MicrotessError, ReferenceError):
        return None
    return views[0][0].to_camera @ views[0][1] if views else None


def is_shown(modifier: Any, depsgraph: Any) -> bool:
    evaluated = modifier.id_data.evaluated_get(depsgraph)
    if not evaluated.is_evaluated or modifier.name not in evaluated.modifiers:
        return False
    own = evaluated.modifiers[modifier.name]
    return bool(own.show_render if depsgraph.mode == "RENDER" else own.show_viewport)


def _keep_reference(
    modifier: Any, snapshot: Snapshot, depsgraph: Any, status: Status, edited: bool
) -> None:
    assert status.settings
    store, evaluated = hidden.store(modifier), modifier.id_data.evaluated_get(depsgraph)
    index, scene = evaluated.modifiers.find(modifier.name), depsgraph.scene_eval
    wanted, previous = status.settings.reference_frame, status.pose_key
    there = scene.frame_current == wanted and not scene.frame_subframe
    can_move = evaluated.original.data.shape_keys or any(
        each.type not in STILL_MODIFIERS for each in evaluated.modifiers[:index]
    )
    status.pose_key = snapshot.pose.key
    stored_frame = reference.stored_frame(store)
    arrived = stored_frame != wanted and (there or not can_move or stored_frame is None)
    at_rest = (
        there
        or not can_move
        or (stored_frame == wanted and previous == reference.stored_key(store))
    )
    if arrived or (edited and reference.is_outdated(store, snapshot, evaluated, at_rest)):
        snapshots = [snapshot]
        if can_move and differs_in_renders(evaluated, index):
            snapshots.append(read_cage(evaluated, index, depsgraph, Memory(), as_rendered=True)[0])
        reference.save(store, snapshots, evaluated, wanted if at_rest else scene.frame_current)
    if reference.stored_frame(store) != wanted:
        status.outdated["reference"] = (
            f"The pose at frame {wanted} is not recorded yet; press Update."
        )


def gather(modifier: Any, depsgraph: Any, status: Status, edited: bool) -> Recipe:
    render = depsgraph.mode == "RENDER"
    evaluated = modifier.id_data.evaluated_get(depsgraph)
    index = evaluated.modifiers.find(modifier.name)
    previous, status.settings, status.surroundings_key = status.settings, None, None
    status.notes, status.outdated, status.unbaked = [], {}, []
    settings = status.settings = modifiers.read_settings(evaluated.modifiers[index])
    if edited and settings != previous:
        images.unsaved_may_have_changed()
    around = _surroundings(modifier, settings, depsgraph)
    status.surroundings_key = around.key
    snapshot, weights = read_cage(evaluated, index, depsgraph, status.memory)
    if not render:
        _keep_reference(modifier, snapshot, depsgraph, status, edited)
        hidden.watch_image(modifier, settings.height)
        for part in around.parts if settings.from_material else ():
            materials.add_gate(part.material)
    recipe = Recipe(
        around, snapshot, weights, status.memory, wants_normals(evaluated, index, render)
    )

    status.notes = recipe.relief.notes + [
        f"The text attribute '{name}' is left out." for name in snapshot.text_attributes
    ]
    status.unbaked = recipe.relief.unbaked + recipe.relief.outdated
    if around.path_outdated:
        status.outdated["path"] = "The camera's path is not recorded as it is now; press Update."
    for part in status.unbaked:
        status.outdated["bake"] = f"The material '{part.material.name}' needs baking; press Update."
    if recipe.relief.unbaked:
        raise MicrotessError(status.outdated["bake"])
    return recipe


def _rebuild(modifier: Any, depsgraph: Any, status: Status, edited: bool, may_wait: bool) -> bool:
    render = depsgraph.mode == "RENDER"
    pair, viewport = hidden.pair(modifier, render), hidden.pair(modifier, False)
    if pair is None or viewport is None:
        raise MicrotessError(
            "The modifier is not set up yet; show the object in the viewport once."
        )
    started = time.perf_counter()
    recipe = gather(modifier, depsgraph, status, edited)
    budget = recipe.settings.max_triangles
    if has_window() and not (render or status.final):
        budget = min(budget, recipe.settings.viewport_triangles)
    if status.planning_key != (recipe.key, budget):
        status.stop_planning()
    # An exporter must get the same mesh at every frame, or Blender 5 takes it for a new object.
    if (
        render
        and activity.rendering
        and recipe.is_met_by(binding.read_facts(viewport.binding.data), budget)
    ):
        pair.clear()
        return False
    if recipe.is_met_by(binding.read_facts(pair.binding.data), budget):
        return False
    if status.planning_key and status.planning is None:
        raise Cancelled("The update was cancelled; change a setting or press Update.")
    if status.planning is None:
        status.planning, status.started = recipe.start_planning(budget), started
    planning, status.planning_key = status.planning, (recipe.key, budget)
    if not may_wait and not planning.wait(PATIENCE):
        return False
    status.planning = status.planning_key = None
    # Evaluating in a render would hide changes from an engine that keeps its data.
    recipe.write(
        pair,
        planning.result(),
        budget,
        status.started,
        (lambda: None) if render else depsgraph.update,
    )
    if not render:
        attributes = pair.result.data.attributes
        attributes.active_color_name, attributes.default_color_name = recipe.colour_names
    return True


def update(modifier: Any, depsgraph: Any, edited: bool, may_wait: bool) -> bool:
    """Says whether the result changed. After an error the previous one stays."""
    render = depsgraph.mode == "RENDER"
    status, written = status_of(modifier, render), False
    if modifiers.is_frozen(modifier):
        status.error, status.settings = "", None
        return False
    if status.previewed and not status.final:
        return False
    try:
        written = _rebuild(modifier, depsgraph, status, edited, may_wait)
        status.error = ""
    except (MicrotessError, MemoryError) as error:
        message = core.OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
        if render and message != status.error:
            print(f"Microtess: '{modifier.id_data.name}': {message}", file=sys.stderr)
        status.error = message
    if not render and (pair := hidden.pair(modifier, False)):
        binding.mark_failed(pair.binding.data, bool(status.error))
    return written


def forget(keep: set[tuple[int, int]] | None = None) -> None:
    for key in [key for key in statuses if keep is None or key[:2] not in keep]:
        statuses.pop(key).stop_planning()
