"""Gives a cage UVs in which no two faces share a texel."""

import math
from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from microtess.cage import Cage
from microtess.core import Array

from ..blender import arrays

# Between islands, in texels.
GAP = 4


def unwrap(cage: Cage, size: int) -> Array:
    """A pair for each corner, for a map of that size, by Blender's Smart UV Project."""
    with ExitStack() as undoing:
        mesh = _welded_mesh(cage)
        undoing.callback(bpy.data.meshes.remove, mesh)
        obj = bpy.data.objects.new("Unwrap", mesh)
        undoing.callback(bpy.data.objects.remove, obj)
        scene = bpy.data.scenes.new("Unwrap")
        undoing.callback(bpy.data.scenes.remove, scene)
        scene.collection.objects.link(obj)
        layer = scene.view_layers[0]
        layer.update()
        layer.objects.active = obj
        with bpy.context.temp_override(
            scene=scene,
            view_layer=layer,
            space_data=None,
            object=obj,
            active_object=obj,
            edit_object=obj,
        ):
            obj.select_set(True)
            bpy.ops.object.mode_set(mode="EDIT")
            try:
                bpy.ops.mesh.select_all(action="SELECT")
                bpy.ops.uv.smart_project(
                    angle_limit=math.radians(60),
                    margin_method="FRACTION",
                    island_margin=min(GAP / 2 / size, 0.01),
                    correct_aspect=False,
                )
            finally:
                bpy.ops.object.mode_set(mode="OBJECT")
        return arrays.named(mesh, mesh.uv_layers[0].name, "FLOAT2").copy()


def _welded_mesh(cage: Cage) -> Any:
    """Welded, or each face of an STL or glTF file might be an island."""
    vertices = cage.welded[cage.corner_vertices]
    faces = cage.per_corner(np.arange(cage.element_count("face"), dtype=np.int64))
    pairs, counts = np.unique(faces << 32 | vertices, return_counts=True)
    # A face must not have a vertex twice.
    collapsed = np.isin(faces, pairs[counts > 1] >> 32)
    mesh = bpy.data.meshes.new("Unwrap")
    mesh.vertices.add(len(cage.positions))
    mesh.loops.add(len(vertices))
    mesh.polygons.add(cage.element_count("face"))
    arrays.named(mesh, "position", "FLOAT_VECTOR")[:] = cage.positions
    arrays.named(mesh, ".corner_vert", "INT")[:] = np.where(
        collapsed, cage.corner_vertices, vertices
    )
    arrays.face_starts(mesh)[:] = cage.face_offsets[:-1]
    mesh.update(calc_edges=True)
    return mesh
