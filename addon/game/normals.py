"""A mesh's corner normals and tangents, as arrays."""

from typing import Any

import numpy as np

from microtess.core import Array

from ..blender import arrays, compat


def read(mesh: Any) -> Array:
    return arrays.read(mesh.corner_normals, "vector", np.float32, 3)


def tangents(mesh: Any, uv_map: str) -> Array:
    """MikkTSpace's, with the sign of the bitangent."""
    mesh.calc_tangents(uvmap=uv_map)
    along = arrays.read(mesh.loops, "tangent", np.float32, 3)
    signs = arrays.read(mesh.loops, "bitangent_sign", np.float32)
    mesh.free_tangents()
    return np.column_stack([along, signs])


def write(mesh: Any, normals: Array, turning: bool) -> None:
    """Those that are `turning` follow later changes of shape, but take longer to make."""
    for name in ("custom_normal", "sharp_face"):
        if name in mesh.attributes:
            mesh.attributes.remove(mesh.attributes[name])
    if compat.FREE_NORMALS and not turning:
        arrays.new_attribute(mesh, "custom_normal", "FLOAT_VECTOR", "corner")[:] = normals
    else:
        # These are stored relative to their fans, which must stay apart if a Mirror joins borders.
        uses = np.bincount(arrays.named(mesh, ".corner_edge", "INT"), minlength=len(mesh.edges))
        sharp = arrays.read(mesh.edges, "use_edge_sharp", bool)
        mesh.edges.foreach_set("use_edge_sharp", sharp | (uses == 1))
        mesh.normals_split_custom_set(normals.tolist())
    mesh.update()
