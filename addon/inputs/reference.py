"""The reference pose, which decides joins, factors and filter widths for every frame.

It is stored in the file, so no frame depends on which frames were evaluated before it. There is
one for the viewport's cage, and one for the render's if modifiers above make that another.
"""

from typing import Any

import numpy as np

from microtess.core import Array
from microtess.digests import digest

from ..blender import arrays
from .snapshot import Pose, Snapshot

PROPERTY = "microtess_reference"


def _rig_key(evaluated: Any) -> int:
    """Changes when the user poses the object rather than edits it."""
    keys = evaluated.original.data.shape_keys
    rigs = [each.object for each in evaluated.modifiers if each.type == "ARMATURE" and each.object]
    return digest(
        keys and arrays.read(keys.key_blocks, "value", np.float32),
        *(arrays.read(rig.pose.bones, "matrix", np.float32, 16) for rig in rigs if rig.pose),
    )


def _positions(mesh: Any) -> Array:
    """Far quicker through the attribute, which Edit Mode leaves empty."""
    attribute = mesh.attributes.get("position")
    if attribute and len(attribute.data) == len(mesh.vertices):
        return arrays.read(attribute.data, "vector", np.float32, 3)
    return arrays.read(mesh.vertices, "co", np.float32, 3)


def _model_key(evaluated: Any) -> int:
    return digest(_positions(evaluated.original.data))


def load(store: Any, snapshot: Snapshot) -> Pose | None:
    stored = store.get(PROPERTY, {}).get(str(snapshot.topology))
    if stored is None:
        return None
    if store[PROPERTY]["pose"] == str(snapshot.pose.key) and not len(stored["triangles"]):
        return snapshot.pose
    return Pose(
        np.frombuffer(stored["positions"], np.float32).reshape(-1, 3),
        np.frombuffer(stored["normals"], np.float32).reshape(-1, 3)
        if "normals" in stored
        else None,
        np.frombuffer(stored["triangles"], np.int32).reshape(-1, 3),
    )


def stored_frame(store: Any) -> int | None:
    return store.get(PROPERTY, {}).get("frame")


def stored_key(store: Any) -> int | None:
    return int(store[PROPERTY]["pose"]) if PROPERTY in store else None


def is_outdated(store: Any, snapshot: Snapshot, evaluated: Any, at_reference: bool) -> bool:
    """After an edit. `at_reference` says that it was made to the reference pose."""
    stored, record = load(store, snapshot), store.get(PROPERTY)
    if stored is None or record["model"] != str(_model_key(evaluated)):
        return True
    # A change to the modifiers above counts, but posing does not.
    changed = at_reference and snapshot.pose.key != stored.key
    return changed and record["rig"] == str(_rig_key(evaluated))


def save(store: Any, snapshots: list[Snapshot], evaluated: Any, frame: int) -> None:
    record: dict[str, Any] = {
        "frame": frame,
        "pose": str(snapshots[0].pose.key),
        "model": str(_model_key(evaluated)),
        "rig": str(_rig_key(evaluated)),
    }
    for snapshot in reversed(snapshots):
        pose = snapshot.pose
        parts = {
            "positions": pose.positions,
            "normals": pose.normals,
            "triangles": pose.ngon_triangles,
        }
        record[str(snapshot.topology)] = {
            name: part.tobytes() for name, part in parts.items() if part is not None
        }
    store[PROPERTY] = record
