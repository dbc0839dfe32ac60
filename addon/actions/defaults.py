"""First settings that suit an object, whatever its size."""

import math
from typing import Any

import bpy
import numpy as np

from microtess.settings import sized_defaults

from ..blender import arrays
from ..inputs.evaluated import Evaluated, cage_mesh
from ..rebuild import runtime

# The area of a mesh with more faces than the first is estimated from as many as the second.
MEASURED_FACES, SAMPLED_FACES = 50_000, 10_000


def sized_settings(obj: Any, units: str, modifier: Any = None) -> dict[str, Any]:
    """Lengths, factor and strength for a new modifier, or for the cage of one that is there.
    `units` are those of the strength."""
    if modifier:
        at = Evaluated(modifier, runtime.quiet_depsgraph())
        with cage_mesh(at.obj, at.index, at.depsgraph) as mesh:
            return _sized(obj, mesh, units)
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    try:
        return _sized(obj, evaluated.to_mesh(), units)
    finally:
        evaluated.to_mesh_clear()


def _sized(obj: Any, mesh: Any, units: str) -> dict[str, Any]:
    points, faces = arrays.named(mesh, "position", "FLOAT_VECTOR"), len(mesh.polygons)
    count = len(mesh.loops) - 2 * faces
    if faces <= MEASURED_FACES:
        triangles = arrays.read(mesh.loop_triangles, "vertices", np.int32, 3)
    else:
        chosen = np.random.default_rng(0).integers(faces, size=SAMPLED_FACES)
        corners = arrays.face_starts(mesh)[chosen, None] + np.arange(3)
        points = points[arrays.named(mesh, ".corner_vert", "INT")[corners.ravel()]]
        triangles = np.arange(corners.size).reshape(-1, 3)
    local = np.nan_to_num(points, posinf=0, neginf=0).astype(float)
    scene = bpy.context.scene
    values: dict[str, Any] = {"reference_frame": scene.frame_current}
    if not faces or not np.ptp(local):
        return values
    # A matrix product would leave numpy's threads spinning while the core's need the CPUs.
    world = np.einsum("ij,kj->ik", local, np.array(obj.matrix_world)[:3, :3])
    a, b, c = world[triangles.T]
    area, diagonal = (
        np.linalg.norm(np.cross(b - a, c - a), axis=1).mean() * count / 2,
        np.linalg.norm(np.ptp(world, axis=0)),
    )
    values |= sized_defaults(float(area), float(diagonal), faces)
    size = diagonal if units == "world" else np.linalg.norm(np.ptp(local, axis=0))
    values["strength"] = float(f"{size / 60:.1g}")
    values["factor"] = min(max(round(math.sqrt(200_000 / count)), 2), 64)
    if diagonal > 0:
        away = (
            (scene.camera.matrix_world.translation - obj.matrix_world.translation).length
            if scene.camera
            else 0
        )
        values["near"] = float(f"{max(away - diagonal / 2, diagonal / 10):.2g}")
        values["far"] = float(f"{1.2 * values['near'] + 2 * diagonal:.2g}")
    return values
