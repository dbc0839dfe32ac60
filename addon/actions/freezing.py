"""Stores full-density results in the file, so that it renders without the add-on."""

import dataclasses
import itertools
import time
from contextlib import ExitStack, nullcontext
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.identity import identity
from microtess.progress import during

from ..blender import arrays, compat
from ..inputs.cage_reader import CageReader
from ..inputs.snapshot import MeshAttribute
from ..modifier import binding, hidden, modifiers
from ..rebuild import frozen, gather, result, runtime
from ..rebuild.stages import FillInputs, StageCache
from . import settling
from .steps import Steps, keeping_frame, naming


def freeze(ours: list[Any], frames: range) -> Steps:
    """Stores the results of these frames. An error or Esc leaves all modifiers as they were."""
    if not frames:
        raise MicrotessError("The frame range is empty; let it end at or after its start.")
    for modifier in ours:
        with naming(modifier.id_data):
            _check(modifier)
    yield from settling.settle(ours, record_paths=True)
    scene, collections = bpy.context.scene, []
    stays = frames == range(scene.frame_current, scene.frame_current + 1)
    try:
        with runtime.paused(), nullcontext() if stays else keeping_frame(scene):
            for done, modifier in enumerate(ours):
                collections.append(frozen.new_collection())
                with naming(modifier.id_data):
                    work = _fill(collections[-1], modifier, frames)
                    yield from during(done / len(ours), (done + 1) / len(ours), work)
            for modifier, collection in zip(ours, collections, strict=True):
                _attach(modifier, collection, frames.start)
    finally:
        hidden.collect_garbage()


def _check(modifier: Any) -> None:
    if modifiers.is_frozen(modifier):
        raise MicrotessError("The modifier is frozen already; unfreeze it first.")
    obj = modifier.id_data
    below = modifiers.below(modifier)
    if obj.vertex_groups and not compat.INSTANCES_KEEP_GROUPS and any(map(_uses_groups, below)):
        raise MicrotessError(
            "In Blender 4.2 a frozen result has no vertex groups for the modifiers below it; move "
            "those above Microtess, or use a later Blender."
        )


def _uses_groups(modifier: Any) -> bool:
    return modifier.type in ("ARMATURE", "NODES", "PARTICLE_SYSTEM", "CLOTH", "SOFT_BODY") or any(
        getattr(modifier, each.identifier)
        for each in modifier.bl_rna.properties
        if each.type == "STRING" and "vertex_group" in each.identifier
    )


def _attach(modifier: Any, collection: Any, first_frame: int) -> None:
    modifiers.set_hidden(modifier, {"frozen": collection, "frozen_frame": 0})
    if len(frozen.entries(modifier)) > 1:
        modifiers.follow_frames(modifier, first_frame)
        frozen.name_alike(modifier)


def _with_cage_faces(fill: FillInputs) -> FillInputs:
    """Lets the result say which face of the cage each of its own lies in."""
    faces = np.arange(fill.plan.surface.posed.cage.topology.face_count, dtype=np.int32)
    attributes = {**fill.carried.attributes, frozen.CAGE_FACES: MeshAttribute("face", "INT", faces)}
    return dataclasses.replace(
        fill, carried=dataclasses.replace(fill.carried, attributes=attributes)
    )


def _fill(collection: Any, modifier: Any, frames: range) -> Steps:
    """Builds what a render needs at each frame. Frames that need the same result share it."""
    scene, reader = bpy.context.scene, CageReader()
    cache = StageCache(runtime.current().maps)
    members = (frozen.new_member(collection, number) for number in itertools.count())
    table = next(members).data
    entries: dict[int, int] = {}
    of_frames = []
    for done, frame in enumerate(frames):
        # Freezing the present frame alone keeps an unkeyed pose.
        if len(frames) > 1 or frame != scene.frame_current:
            scene.frame_set(frame)
        inputs = gather.for_keeping(modifier, reader, cache, as_rendered=True)
        fill = _with_cage_faces(inputs.fill)
        if fill.key not in entries:
            entries[fill.key] = len(entries)
            started, budget = time.perf_counter(), inputs.scene.settings.max_triangles
            planning = fill.plan.start(cache, budget)
            while not planning.wait(0.05):
                yield (done + planning.progress) / len(frames)
            pair = hidden.Pair(next(members), next(members))
            arrays.set_materials(pair.result.data, fill.carried.materials)
            result.write(pair, fill, planning.result(), cache, budget, started)
            result.choose_colours(pair, fill)
            pair.binding[frozen.SLOTS] = identity(
                frozen.material_indices(modifier, inputs.snapshot)
            )
        of_frames.append(entries[fill.key])
        yield (done + 1) / len(frames)
    table.vertices.add(len(of_frames))
    arrays.new_attribute(table, "entry", "INT", "point")[:] = of_frames


def unfreeze(ours: list[Any]) -> Steps:
    """If any result cannot be made again, all stay frozen, so that nothing is lost."""
    with ExitStack() as undoing:
        for modifier in filter(modifiers.is_frozen, ours):
            collection = modifiers.get_hidden(modifier, "frozen")
            undoing.callback(modifiers.set_hidden, modifier, {"frozen": collection})
            modifiers.set_hidden(modifier, {"frozen": None})
        yield from settling.settle(ours)
        undoing.pop_all()
    for modifier in ours:
        modifiers.stop_following_frames(modifier)
    hidden.collect_garbage()


def frozen_metadata(modifier: Any) -> list[dict[str, Any]]:
    """The metadata of each stored result."""
    return [binding.read_metadata(each.binding.data) for each in frozen.entries(modifier)]
