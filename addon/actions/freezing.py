"""Stores full-density results in the file, so that it renders without the add-on."""

import time
from contextlib import nullcontext
from typing import Any

import bpy

from microtess import MicrotessError

from ..blender import arrays
from ..inputs.scene import Surroundings
from ..modifier import binding, hidden, modifiers
from ..rebuild.runtime import paused
from ..rebuild.stages import Memory, Recipe, read_cage, wants_normals
from . import editing as actions


def _new_member(collection: Any, number: int) -> Any:
    """The node tree gets a collection's members in the order of their names."""
    obj = hidden.new_object(f"Frozen {number:06}")
    collection.objects.link(obj)
    return obj


def _recipe(modifier: Any, memory: Memory) -> Recipe:
    depsgraph = bpy.context.evaluated_depsgraph_get()
    evaluated = modifier.id_data.evaluated_get(depsgraph)
    if not evaluated.is_evaluated:
        raise MicrotessError("The object is disabled in viewports; enable it to freeze it.")
    index = evaluated.modifiers.find(modifier.name)
    settings = modifiers.read_settings(evaluated.modifiers[index])
    around = Surroundings(evaluated, settings, depsgraph, hidden.store(modifier), final=True)
    snapshot, weights = read_cage(evaluated, index, depsgraph, memory, as_rendered=True)
    return Recipe(around, snapshot, weights, memory, wants_normals(evaluated, index, render=True))


def _fill(collection: Any, modifier: Any, frames: range) -> actions.Steps:
    """Frames that need the same result share it."""
    scene, memory, table = bpy.context.scene, Memory(), _new_member(collection, 0).data
    entries: dict[int, int] = {}
    of_frames = []
    for done, frame in enumerate(frames):
        if frame != scene.frame_current:
            scene.frame_set(frame)
        recipe = _recipe(modifier, memory)
        if recipe.key not in entries:
            entry = entries[recipe.key] = len(entries)
            started, budget = time.perf_counter(), recipe.settings.max_triangles
            planning = recipe.start_planning(budget)
            while not planning.wait(0.05):
                yield (done + planning.progress) / len(frames)
            pair = hidden.Pair(
                _new_member(collection, 2 * entry + 1), _new_member(collection, 2 * entry + 2)
            )
            recipe.write(pair, planning.result(), budget, started)
        of_frames.append(entries[recipe.key])
        yield (done + 1) / len(frames)
    table.vertices.add(len(of_frames))
    arrays.new_attribute(table, "entry", "INT", "point")[:] = of_frames


def freeze(modifier: Any, frames: range) -> actions.Steps:
    """An error or Esc leaves the modifier as it was."""
    if not frames:
        raise MicrotessError("The frame range is empty; let it end at or after its start.")
    if modifiers.is_frozen(modifier):
        raise MicrotessError("The modifier is frozen already; unfreeze it first.")
    yield from actions.settle([modifier], record_paths=True)
    scene, collection = bpy.context.scene, bpy.data.collections.new(".Microtess frozen")
    collection[hidden.MARK] = True
    stays = frames == range(scene.frame_current, scene.frame_current + 1)
    try:
        with paused(), nullcontext() if stays else actions.keeping_frame(scene):
            yield from _fill(collection, modifier, frames)
            modifiers.set_hidden(modifier, {"frozen": collection, "frozen_frame": 0})
            if len(frozen_facts(modifier)) > 1:
                modifiers.follow_frames(modifier, frames.start)
    finally:
        hidden.collect_garbage()


def thaw(modifier: Any) -> None:
    modifiers.stop_following_frames(modifier)
    modifiers.set_hidden(modifier, {"frozen": None})
    hidden.collect_garbage()


def frozen_facts(modifier: Any) -> list[dict[str, Any]]:
    members = modifiers.get_hidden(modifier, "frozen").objects
    return [facts for member in members if (facts := binding.read_facts(member.data))]
