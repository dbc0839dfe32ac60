"""The object that holds the cage of a dense mesh which had none."""

from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.micro.base_mesh import BaseMesh

from ..blender import meshes
from ..inputs import micromeshes
from ..inputs.weights import Weights


def stand_in_for(obj: Any, mesh: Any) -> Any:
    """A new object in the same place, with the same parent and armatures."""
    cage = obj.copy()
    cage.data, cage.name = mesh, f"{obj.name} Micro"
    for modifier in [each for each in cage.modifiers if each.type != "ARMATURE"]:
        cage.modifiers.remove(modifier)
    meshes.link_beside(cage, obj)
    return cage


def empty_cage(obj: Any) -> Any:
    return stand_in_for(obj, bpy.data.meshes.new(f"{obj.name} Micro"))


def fill_cage(
    cage: Any, base_mesh: BaseMesh, weights: Weights | None, vertices: Array
) -> micromeshes.Fit:
    """Gives an empty cage the base mesh, and the weights of its dense `vertices`."""
    corners = np.arange(base_mesh.triangles.size, dtype=np.int32).reshape(-1, 3)
    offsets, empty = np.arange(0, corners.size + 1, 3), cage.data
    cage.data = meshes.from_faces("Cage", base_mesh.positions, offsets, base_mesh.triangles.ravel())
    name = empty.name
    bpy.data.meshes.remove(empty)
    cage.data.name = name
    if weights and weights.names:
        # Each vertex is a patch of its own, with all its corners on the dense one.
        patches = np.repeat(vertices[:, None], 4, axis=1)
        weights.write(cage, patches, np.arange(len(vertices)), np.zeros((len(vertices), 3)))
    identity = micromeshes.faces_identity(offsets, base_mesh.triangles.ravel())
    return micromeshes.Fit(identity, corners, corners[:0], base_mesh.positions)
