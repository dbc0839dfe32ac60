"""The reference pose, which decides welds, factors and filter widths for every frame.

It is stored in the file, so no frame depends on which frames were evaluated before it. There is
one for the viewport's cage, and one for the render's if modifiers above make that another.
"""

from typing import Any

import numpy as np

from microtess.identity import identity

from ..blender import arrays
from .cage_reader import CageReader
from .evaluated import Evaluated, differs_in_renders
from .snapshot import Pose, Snapshot

PROPERTY = "microtess_reference"
# Modifiers that give the same mesh at every frame, unless their own settings are keyed.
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


def keep(
    at: Evaluated, snapshot: Snapshot, frame: int, last_pose: str | None, edited: bool
) -> bool:
    """Records the cage if it has come to the reference `frame`, or if an edit has changed the
    model. `last_pose` is the identity of the pose that was read before this one. Says whether the
    record is now of that frame."""
    scene, record = at.depsgraph.scene_eval, at.store.get(PROPERTY, {})
    can_move = at.obj.original.data.shape_keys or any(
        each.type not in STILL_MODIFIERS for each in at.above
    )
    is_there = not can_move or (scene.frame_current == frame and not scene.frame_subframe)
    is_recorded = record.get("frame") == frame
    at_rest = is_there or (is_recorded and last_pose == record["pose"])
    has_arrived = not is_recorded and (is_there or not record)
    if has_arrived or (edited and _is_outdated(at, snapshot, at_rest)):
        snapshots = [snapshot]
        if can_move and differs_in_renders(at.obj, at.index):
            snapshots.append(CageReader().read(at, as_rendered=True)[0])
        _save(at, snapshots, frame if at_rest else scene.frame_current)
    return bool(at.store[PROPERTY]["frame"] == frame)


def _rig_identity(evaluated: Any) -> str:
    """Changes when the user poses the object rather than edits it."""
    keys = evaluated.original.data.shape_keys
    rigs = [each.object for each in evaluated.modifiers if each.type == "ARMATURE" and each.object]
    return identity(
        keys and arrays.read(keys.key_blocks, "value", np.float32),
        *(arrays.read(rig.pose.bones, "matrix", np.float32, 16) for rig in rigs if rig.pose),
    )


def _model_identity(evaluated: Any) -> str:
    """Changes when the user moves the mesh's own vertices."""
    mesh = evaluated.original.data
    # The attribute is far quicker to read, but Edit Mode leaves it empty.
    attribute = mesh.attributes.get("position")
    if attribute and len(attribute.data) == len(mesh.vertices):
        return identity(arrays.read(attribute.data, "vector", np.float32, 3))
    return identity(arrays.read(mesh.vertices, "co", np.float32, 3))


def _is_outdated(at: Evaluated, snapshot: Snapshot, at_rest: bool) -> bool:
    """Whether an edit has changed the recorded pose. `at_rest` says that it was made in it."""
    stored, record = load(at.store, snapshot), at.store.get(PROPERTY)
    if stored is None or record["model"] != _model_identity(at.obj):
        return True
    # A change to the modifiers above counts, but posing does not.
    changed = at_rest and snapshot.pose.identity != stored.identity
    return changed and record["rig"] == _rig_identity(at.obj)


def _save(at: Evaluated, snapshots: list[Snapshot], frame: int) -> None:
    record: dict[str, Any] = {
        "frame": frame,
        "pose": snapshots[0].pose.identity,
        "model": _model_identity(at.obj),
        "rig": _rig_identity(at.obj),
    }
    # The viewport's comes last, so that it wins where both have one topology.
    for snapshot in reversed(snapshots):
        pose = snapshot.pose
        parts = {
            "positions": pose.positions,
            "normals": pose.normals,
            "triangles": pose.ngon_triangles,
        }
        record[snapshot.topology.identity] = {
            name: part.tobytes() for name, part in parts.items() if part is not None
        }
    at.store[PROPERTY] = record
