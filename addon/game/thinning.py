"""Makes a mesh of new triangles on some of another's vertices."""

from typing import Any

import numpy as np

from microtess.core import Array

from ..blender import arrays

# With the bpy module, this exists only once that is imported.
import bmesh  # isort: skip


def thinned(original: Any, kept: Array, triangles: Array, offsets: Array, has_groups: bool) -> Any:
    """A copy with only the `kept` vertices, which are in their order and move by `offsets`. It has
    their weights and shape keys, and the materials, but may lack any attribute."""
    mesh = original.copy()
    if has_groups or mesh.shape_keys:
        _delete_others(mesh, kept)
    else:
        mesh.clear_geometry()
        mesh.vertices.add(len(kept))
    positions = arrays.named(original, "position", "FLOAT_VECTOR")[kept]
    arrays.named(mesh, "position", "FLOAT_VECTOR")[:] = positions + offsets
    for key in mesh.shape_keys.key_blocks if mesh.shape_keys else ():
        moved = arrays.read(key.points, "co", np.float32, 3) + offsets
        key.points.foreach_set("co", moved.astype(np.float32).ravel())
    mesh.loops.add(triangles.size)
    mesh.polygons.add(len(triangles))
    arrays.named(mesh, ".corner_vert", "INT")[:] = triangles.ravel()
    arrays.face_starts(mesh)[:] = np.arange(0, triangles.size, 3)
    mesh.update(calc_edges=True)
    return mesh


def _delete_others(mesh: Any, kept: Array) -> None:
    """Leaves only these vertices. BMesh is slow, but the one way to take their weights along."""
    gone = np.ones(len(mesh.vertices), bool)
    gone[kept] = False
    geometry = bmesh.new()
    try:
        geometry.from_mesh(mesh, face_normals=False, vertex_normals=False)
        bmesh.ops.delete(geometry, geom=geometry.edges[:], context="EDGES_FACES")
        doomed = [vertex for vertex, goes in zip(geometry.verts, gone, strict=True) if goes]
        bmesh.ops.delete(geometry, geom=doomed, context="VERTS")
        geometry.to_mesh(mesh)
    finally:
        geometry.free()
