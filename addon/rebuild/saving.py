"""Puts results into the file while it is being saved, for a Blender without the add-on. It may
render a saved result only where that is right."""

from typing import Any

import bpy

from ..blender import animation
from ..modifier import hidden, modifiers
from ..modifier.hidden import Pair, modifier_id
from ..modifier.tables import Source
from . import runtime, scheduler
from .status import State, Status

# Modifiers that change weights, UVs or colours from frame to frame without any keyframe of theirs.
ANIMATING_MODIFIERS = (
    "VERTEX_WEIGHT_PROXIMITY",
    "DYNAMIC_PAINT",
    "UV_WARP",
    "UV_PROJECT",
    "DATA_TRANSFER",
    "OCEAN",
    "MESH_SEQUENCE_CACHE",
)
TIME_NODES = ("GeometryNodeInputSceneTime", "GeometryNodeSimulationOutput", "GeometryNodeBake")


def store_results() -> None:
    """Fills the saved pairs, which `drop_results` empties again. Equal results share one mesh."""
    waiting = set(filter(modifiers.is_current, modifiers.all_modifiers()))
    copies: dict[Any, Any] = {}
    active = bpy.context.view_layer
    layers = [layer for scene in bpy.data.scenes for layer in scene.view_layers]
    for layer in sorted(layers, key=lambda each: each != active):
        if layer != active and not any(
            each.id_data.name in layer.id_data.objects for each in waiting
        ):
            continue
        with runtime.paused():
            layer.update()
        _bring_up_to_date(waiting, layer.depsgraph)
        statuses = runtime.current().layer(layer.depsgraph).statuses
        for modifier in list(waiting):
            status = statuses.get(modifier_id(modifier))
            if status and status.state not in (State.NEW, State.HIDDEN):
                waiting.remove(modifier)
                _store(modifier, status, layer.depsgraph, copies)
    for store in filter(None, map(hidden.store, waiting)):
        hidden.vouch_for(store, holds=False)


def _bring_up_to_date(ours: set[Any], depsgraph: Any) -> None:
    """Also binds the results, since without the add-on nothing else would answer an edit."""
    state = runtime.current()
    statuses = state.layer(depsgraph).statuses
    state.to_be_saved = {modifier_id(x) for x in ours if modifiers.read_value(x, "save_result")}
    unbound = (key for key in state.to_be_saved & statuses.keys() if statuses[key].is_unbound)
    scheduler.mark_dirty((owner for owner, _ in unbound), depsgraph)
    try:
        scheduler.run_and_evaluate(depsgraph)
    finally:
        state.to_be_saved = set()


def _store(modifier: Any, status: Status, depsgraph: Any, copies: dict[Any, Any]) -> None:
    saved = hidden.pair(modifier, Source.SAVED)
    if saved is None:
        return
    if not (modifiers.read_value(modifier, "save_result") or modifiers.feeds_simulation(modifier)):
        hidden.empty_saved(modifier)
    elif status.source in (Source.LIVE, Source.TWIN):
        original = hidden.pair(modifier, status.source)
        if original and (shown := original.evaluated(depsgraph)):
            _fill(saved, shown, copies)
    holds = status.state is State.CURRENT and not status.is_light
    only_frame = holds and _may_vary(modifier, status, depsgraph.scene)
    hidden.vouch_for(saved.binding, holds, depsgraph.scene.frame_current if only_frame else None)


def _fill(saved: Pair, shown: Pair, copies: dict[Any, Any]) -> None:
    """Lends the saved objects copies of the depsgraph's meshes, which share their arrays."""
    if shown.result.original not in copies:
        copies[shown.result.original] = bpy.data.meshes.new_from_object(shown.result)
    meshes = copies[shown.result.original], bpy.data.meshes.new_from_object(shown.binding)
    for obj, mesh in zip((saved.result, saved.binding), meshes, strict=True):
        runtime.current().being_saved.append((obj, obj.data))
        obj.data = mesh


def drop_results() -> None:
    """After saving or loading, takes back what `store_results` did, but for loaded results."""
    state = runtime.current()
    # The objects get their own meshes back, since undo may keep them as they are now.
    lent = {obj.data for obj, _ in state.being_saved}
    while state.being_saved:
        obj, own = state.being_saved.pop()
        obj.data = own
    if lent:
        bpy.data.batch_remove(lent)
    for modifier in filter(modifiers.is_current, modifiers.all_modifiers()):
        store = hidden.store(modifier)
        if store and not store.library:
            hidden.vouch_for(store, holds=modifiers.feeds_simulation(modifier))


def _reads_time(tree: Any) -> bool:
    return tree is not None and any(
        node.bl_idname in TIME_NODES or _reads_time(getattr(node, "node_tree", None))
        for node in tree.nodes
    )


def _may_vary(modifier: Any, status: Status, scene: Any) -> bool:
    """Whether another frame may need another result, rather than this one moved with the cage."""
    assert status.scene
    obj, inputs = modifier.id_data, status.scene
    above = modifiers.above(modifier)
    paths = [curve.data_path for curve in animation.curves_of(obj)]
    measures = inputs.settings.mode in ("edge_length", "error") or any(
        part.uses_scale for part in inputs.parts
    )
    follows_motion = inputs.follows_view or any(
        part.nodes and part.nodes.changes_with_motion for part in inputs.parts
    )
    return (
        any(path.startswith(modifier.path_from_id()) for path in paths)
        or (measures and "scale" in paths)
        or any(each.type in ANIMATING_MODIFIERS for each in above)
        or any(_reads_time(getattr(each, "node_group", None)) for each in above)
        or any(part.changes_with_time for part in inputs.parts)
        or (follows_motion and _has_motion(scene))
    )


def _has_motion(scene: Any) -> bool:
    blocks = (*bpy.data.objects, *bpy.data.cameras, *bpy.data.shape_keys, *bpy.data.curves)
    return (
        any(any(animation.curves_of(each)) for each in blocks if not hidden.is_hidden(each))
        or any(marker.camera for marker in scene.timeline_markers)
        or scene.rigidbody_world is not None
    )
