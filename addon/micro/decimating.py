"""Makes a cage for a dense mesh that has none, with Blender's Decimate."""

import math
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.micro.tracer import Tracer
from microtess.micro.untangling import untangled

from ..blender import arrays, meshes
from ..rebuild import shading

DENSE_PER_CAGE_TRIANGLE, FEWEST, MOST = 24, 500, 100_000


def suitable_count(dense_triangles: int) -> int:
    return min(max(dense_triangles // DENSE_PER_CAGE_TRIANGLE, FEWEST), MOST)


def _decimated(obj: Any, triangles: int) -> tuple[Any, Tracer]:
    """The decimated mesh, and a tracer of the dense one."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    dense = bpy.data.meshes.new_from_object(
        obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
    )
    shading.disown(dense)
    stand_in = bpy.data.objects.new("Cage", dense)
    try:
        tracer = Tracer(
            arrays.named(dense, "position", "FLOAT_VECTOR").copy(),
            arrays.read(dense.loop_triangles, "vertices", np.int32, 3),
        )
        bpy.context.scene.collection.objects.link(stand_in)
        size = np.linalg.norm(np.ptp(arrays.named(dense, "position", "FLOAT_VECTOR"), axis=0))
        # Borders that an importer split would tear.
        stand_in.modifiers.new("Weld", "WELD").merge_threshold = 1e-6 * size
        decimate = stand_in.modifiers.new("Decimate", "DECIMATE")
        decimate.ratio = min(triangles / (len(dense.loops) - 2 * len(dense.polygons)), 1)
        stand_in.modifiers.new("Triangulate", "TRIANGULATE")
        depsgraph = bpy.context.evaluated_depsgraph_get()
        return bpy.data.meshes.new_from_object(
            stand_in.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
        ), tracer
    finally:
        bpy.data.batch_remove([stand_in, dense])


def make_cage(obj: Any, triangles: int) -> Any:
    mesh, dense = _decimated(obj, triangles)
    if not mesh.polygons:
        bpy.data.meshes.remove(mesh)
        raise MicrotessError("Decimate left no faces; ask for more cage triangles.")
    for key in list(mesh.keys()):
        del mesh[key]
    mesh.materials.clear()
    if mesh.has_custom_normals and "custom_normal" not in mesh.attributes:
        mesh.normals_split_custom_set(np.zeros((len(mesh.loops), 3)))
    for name in [
        each.name for each in mesh.attributes if not each.is_required and not each.is_internal
    ]:
        mesh.attributes.remove(mesh.attributes[name])
    positions = arrays.named(mesh, "position", "FLOAT_VECTOR")
    positions[:] = untangled(
        positions, arrays.named(mesh, ".corner_vert", "INT").reshape(-1, 3), dense
    )
    # On a coarse grid the cage costs half as much to store, and the heights make up for it.
    ends = positions[arrays.named(mesh, ".edge_verts", "INT32_2D").T]
    short = np.percentile(np.linalg.norm(ends[0] - ends[1], axis=1), 5)
    grid = 2.0 ** math.floor(math.log2(max(short / 16, 1e-30)))
    positions[:] = np.round(positions / grid) * grid
    mesh.update()

    mesh.name = f"{obj.name} Micro"
    return stand_in_for(obj, mesh)


def stand_in_for(obj: Any, mesh: Any) -> Any:
    """A new object in the same place, with the same parent and armatures."""
    cage = obj.copy()
    cage.data, cage.name = mesh, f"{obj.name} Micro"
    for modifier in [each for each in cage.modifiers if each.type != "ARMATURE"]:
        cage.modifiers.remove(modifier)
    meshes.link_beside(cage, obj)
    return cage
