"""Closes a cage's T-junctions before the stages see it."""

import dataclasses
from dataclasses import dataclass

from microtess.keys import Keyed
from microtess.solid.joints import Joints

from ..inputs.snapshot import Pose, Snapshot
from .stages import CageInputs, StageCache


@dataclass(frozen=True, eq=False)
class _JointInputs(Keyed):
    cage: CageInputs

    def build(self, cache: StageCache) -> Joints | None:
        cage = cache.get("given cage", self.cage)
        return Joints(cage) if len(cage.joints) else None


def joined(cage: CageInputs, snapshot: Snapshot, cache: StageCache) -> tuple[CageInputs, Snapshot]:
    """Both with a corner added wherever a vertex lies on another face's open edge."""
    joints = cache.get("joints", _JointInputs(cage))
    if joints is None:
        return cage, snapshot

    def posed(pose: Pose) -> Pose:
        normals = None if pose.normals is None else joints.corner_values(pose.normals)
        return Pose(pose.positions, normals, joints.ngon_triangles)

    topology = dataclasses.replace(
        cage.topology,
        face_offsets=joints.face_offsets,
        corner_vertices=joints.corner_vertices,
        corner_edges=cage.topology.corner_edges[joints.sources],
    )
    attributes = {
        name: dataclasses.replace(each, values=joints.corner_values(each.values))
        if each.domain == "corner"
        else each
        for name, each in snapshot.attributes.items()
    }
    return (
        dataclasses.replace(
            cage, topology=topology, reference=posed(cage.reference), added_corners=joints.added
        ),
        dataclasses.replace(
            snapshot, topology=topology, pose=posed(snapshot.pose), attributes=attributes
        ),
    )
