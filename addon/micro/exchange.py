"""Imports and exports .mtess files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

import microtess
from microtess import Micromesh, MicrotessError, Settings
from microtess.settings import MAX_LEVEL

from ..actions.steps import naming
from ..blender import arrays, meshes
from ..inputs import micromeshes
from . import showing

SUFFIX = ".mtess"


def _cage_object(model: Micromesh) -> Any:
    base_mesh = model.base_mesh
    mesh = meshes.from_triangles(model.name, base_mesh.positions, base_mesh.triangles)
    if base_mesh.flat.any():
        arrays.new_attribute(mesh, "sharp_face", "BOOLEAN", "face")[:] = base_mesh.flat
    if base_mesh.normals is not None:
        mesh.normals_split_custom_set(base_mesh.normals.reshape(-1, 3))
    if base_mesh.sharp.any():
        sharp = mesh.attributes.get("sharp_edge") or mesh.attributes.new(
            "sharp_edge", "BOOLEAN", "EDGE"
        )
        edges = arrays.named(mesh, ".corner_edge", "INT")[base_mesh.sharp.ravel()]
        arrays.of_attribute(sharp)[edges] = True
    mesh.update()
    obj = bpy.data.objects.new(model.name, mesh)
    obj.matrix_world = Matrix(model.matrix.tolist())
    bpy.context.collection.objects.link(obj)
    return obj


def load(
    path: Path, level: int = MAX_LEVEL, max_triangles: int = Settings.max_triangles
) -> list[Any]:
    """Adds the file's models to the scene. Returns their modifiers, which are not settled yet."""
    models = microtess.load(path, level, max_triangles=max_triangles)
    if not models:
        raise MicrotessError(f"'{path.name}' holds no models; choose another file.")
    packs = []
    for model in models:
        corners = np.arange(model.base_mesh.triangles.size, dtype=np.int32).reshape(-1, 3)
        key = micromeshes.faces_identity(
            np.arange(0, corners.size + 1, 3), model.base_mesh.triangles.ravel()
        )
        packs.append(micromeshes.Packed.of(model, micromeshes.Fit(key, corners, corners[:0])))
    objects = [_cage_object(model) for model in models]
    meshes.select_only(objects)
    return [showing.install(obj, packed, {}) for obj, packed in zip(objects, packs, strict=True)]


def save(path: Path, objects: Sequence[Any]) -> tuple[int, list[str]]:
    """Writes the objects' micro-meshes. Returns the file's size, and warnings."""
    models, warnings = [], []
    for obj in objects:
        with naming(obj):
            models.append(showing.current(obj))
        if obj.data.shape_keys or any(each.type == "ARMATURE" for each in obj.modifiers):
            warnings.append(
                f"'{obj.name}': A .mtess file holds the present pose, without bones or shape keys; "
                "a .blend file keeps them."
            )
    return microtess.save(path, models), warnings
