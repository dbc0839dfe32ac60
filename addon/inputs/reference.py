"""The reference pose, which decides welds, factors and filter widths for every frame.

It is stored in the file, so no frame depends on which frames were evaluated before it. There is
one for the viewport's cage, and one for the render's if modifiers above make that another.
"""

from typing import Any

import numpy as np

from microtess.identity import identity

from . import stack
from .cage_reader import CageReader
from .evaluated import Evaluated, differs_in_renders, subdivision_limits
from .snapshot import Pose, Snapshot

PROPERTY = "microtess_reference"
# A record's frame when it is of no whole frame, or is to be made anew. Blender has no such frame.
NO_FRAME = -(2**31)


def load(store: Any, snapshot: Snapshot) -> Pose | None:
    """The recorded pose of a cage with this topology."""
    stored = store.get(PROPERTY, {}).get(snapshot.topology.identity)
    if stored is None:
        return None
    if store[PROPERTY]["pose"] == snapshot.pose.identity and not len(stored["triangles"]):
        return snapshot.pose

    def rows(name: str, dtype: type) -> Any:
        return np.frombuffer(stored[name], dtype).reshape(-1, 3) if name in stored else None

    return Pose(
        rows("positions", np.float32), rows("normals", np.float32), rows("triangles", np.int32)
    )


def expire(store: Any) -> None:
    """Has the pose recorded anew at the reference frame. Until then the old one serves."""
    if store is not None and PROPERTY in store and not store.library:
        store[PROPERTY]["frame"] = NO_FRAME


def keep(
    at: Evaluated,
    above: stack.Stack,
    snapshot: Snapshot,
    shapes: str,
    frame: int,
    last_pose: str | None,
    edited: bool,
) -> bool:
    """Records the cage if it has come to the reference `frame`, or if anything but posing has
    changed it. `shapes` is the identity of its shape keys, and `last_pose` that of the pose which
    was read before this one. Says whether the record is now of that frame.

    All that decides this is in the record, so view layers agree, and undo takes it back too.
    """
    scene, record = at.depsgraph.scene_eval, at.store.get(PROPERTY, {})
    now = NO_FRAME if scene.frame_subframe else scene.frame_current
    can_move, rig = above.can_move, above.rig_identity()
    is_there, is_recorded = now == frame or not can_move, record.get("frame") == frame
    causes = {
        "model": identity(stack.own_vertices(at.obj)),
        "faces": identity(stack.own_corners(at.obj)),
        "stack": above.settings_identity(),
        "can_deform": identity(above.can_deform),
        "shapes": shapes,
    }
    # Older records lack some of these.
    changed = {name for name, value in causes.items() if record.get(name, value) != value}
    seen_as, seen_now = _seen(scene, rig, snapshot)
    seen = dict(record.get(seen_as, {}))
    if seen.get("moment") == seen_now["moment"]:
        # This finds what has no identity: weights, node trees, and other objects' shapes.
        has_drifted = edited and seen != seen_now
    else:
        is_posed = record.get("rig") != rig
        has_drifted = edited and is_there and not is_posed and _differs(at, snapshot)

    if not record or changed or has_drifted or (is_there and not is_recorded):
        # An edit of the model in the reference pose gives the new one, whatever the frame.
        was_at_rest = is_recorded and last_pose == record["pose"] and record["rig"] == rig
        at_rest = is_there or (was_at_rest and edited and changed and "stack" not in changed)
        at.store[PROPERTY] = {
            "frame": frame if at_rest else NO_FRAME,
            "pose": snapshot.pose.identity,
            "rig": rig,
            **_poses(at, snapshot),
        }
    elif is_there and snapshot.topology.identity not in record and record["rig"] == rig:
        # Another scene's Simplify gives another cage.
        record.update(_poses(at, snapshot))
    record = at.store[PROPERTY]
    record.update({name: value for name, value in causes.items() if name not in record})
    if dict(record.get(seen_as, {})) != seen_now:
        record[seen_as] = seen_now
    return bool(record["frame"] == frame)


def note_pose(at: Evaluated, snapshot: Snapshot) -> None:
    """All that `keep` would do with a record of the reference frame, where a frame has only posed
    the cage."""
    name, seen = _seen(at.depsgraph.scene_eval, stack.Stack(at).rig_identity(), snapshot)
    at.store[PROPERTY][name] = seen


def _seen(scene: Any, rig: str, snapshot: Snapshot) -> tuple[str, dict[str, str]]:
    """The name and value of the record's entry that says what this scene last showed."""
    cage = snapshot.pose.identity, snapshot.topology.identity, subdivision_limits(scene)
    moment = identity(scene.frame_current, scene.frame_subframe, rig)
    return f"seen {identity(scene.name)}", {"moment": moment, "cage": identity(*cage)}


def _differs(at: Evaluated, snapshot: Snapshot) -> bool:
    stored = load(at.store, snapshot)
    return stored is not None and stored.identity != snapshot.pose.identity


def _poses(at: Evaluated, snapshot: Snapshot) -> dict[str, Any]:
    """The record's entries for the viewport's cage and the render's, by their topologies."""
    snapshots = [snapshot]
    if differs_in_renders(at.obj, at.index, at.depsgraph.scene_eval) and stack.Stack(at).can_deform:
        # The viewport's comes last, so that it wins where both have one topology.
        snapshots.insert(0, CageReader().read(at, as_rendered=True)[0])
    entries = {}
    for each in snapshots:
        parts = {
            "positions": each.pose.positions,
            "normals": each.pose.normals,
            "triangles": each.pose.ngon_triangles,
        }
        entries[each.topology.identity] = {
            name: part.tobytes() for name, part in parts.items() if part is not None
        }
    return entries
