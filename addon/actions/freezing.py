"""Stores full-density results in the file, so that it renders without the add-on."""

import time
from contextlib import nullcontext
from typing import Any

import bpy

from microtess import MicrotessError

from ..blender import arrays
from ..inputs.cage_reader import CageReader
from ..modifier import binding, hidden, modifiers
from ..rebuild import gather, result, runtime
from ..rebuild.runtime import paused
from ..rebuild.stages import StageCache
from . import settling
from .steps import Steps, keeping_frame


def _new_member(collection: Any, number: int) -> Any:
    """The node tree gets a collection's members in the order of their names."""
    obj = hidden.new_object(f"Frozen {number:06}")
    collection.objects.link(obj)
    return obj


def _fill(collection: Any, modifier: Any, frames: range) -> Steps:
    """Builds what a render needs at each frame. Frames that need the same result share it."""
    scene, state = bpy.context.scene, runtime.current()
    reader, cache = CageReader(), StageCache(state.maps)
    table = _new_member(collection, 0).data
    entries: dict[int, int] = {}
    of_frames = []
    for done, frame in enumerate(frames):
        if frame != scene.frame_current:
            scene.frame_set(frame)
        inputs = gather.for_keeping(modifier, reader, cache, as_rendered=True)
        if inputs.fill.key not in entries:
            entry = entries[inputs.fill.key] = len(entries)
            started, budget = time.perf_counter(), inputs.scene.settings.max_triangles
            planning = inputs.fill.plan.start(cache, budget)
            while not planning.wait(0.05):
                yield (done + planning.progress) / len(frames)
            pair = hidden.Pair(
                _new_member(collection, 2 * entry + 1), _new_member(collection, 2 * entry + 2)
            )
            result.write(pair, inputs.fill, planning.result(), cache, budget, started)
        of_frames.append(entries[inputs.fill.key])
        yield (done + 1) / len(frames)
    table.vertices.add(len(of_frames))
    arrays.new_attribute(table, "entry", "INT", "point")[:] = of_frames


def freeze(modifier: Any, frames: range) -> Steps:
    """Stores the results of these frames. An error or Esc leaves the modifier as it was."""
    if not frames:
        raise MicrotessError("The frame range is empty; let it end at or after its start.")
    if modifiers.is_frozen(modifier):
        raise MicrotessError("The modifier is frozen already; unfreeze it first.")
    yield from settling.settle([modifier], record_paths=True)
    scene, collection = bpy.context.scene, bpy.data.collections.new(".Microtess frozen")
    collection[hidden.MARK] = True
    stays = frames == range(scene.frame_current, scene.frame_current + 1)
    try:
        with paused(), nullcontext() if stays else keeping_frame(scene):
            yield from _fill(collection, modifier, frames)
            modifiers.set_hidden(modifier, {"frozen": collection, "frozen_frame": 0})
            if len(frozen_metadata(modifier)) > 1:
                modifiers.follow_frames(modifier, frames.start)
    finally:
        hidden.collect_garbage()


def thaw(modifier: Any) -> None:
    modifiers.stop_following_frames(modifier)
    modifiers.set_hidden(modifier, {"frozen": None})
    hidden.collect_garbage()


def frozen_metadata(modifier: Any) -> list[dict[str, Any]]:
    """The metadata of each stored result."""
    members = modifiers.get_hidden(modifier, "frozen").objects
    return [found for member in members if (found := binding.read_metadata(member.data))]
