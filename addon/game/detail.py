"""Reads the normals that a material gives a mesh. A normal map's image is read directly; Cycles
renders anything else."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.game.normal_maps import Normals, locate
from microtess.micro.appearance import NormalMap, Picture
from microtess.micro.base_mesh import blend, side_lengths
from microtess.micro.tilts import unit

from ..blender import arrays, cycles_bake
from ..inputs import images
from ..inputs.materials import NotDirect, constant_of, feeder_of, mapping_of
from ..rebuild import runtime
from . import normals, wiring


@dataclass(frozen=True)
class Faces:
    """Those of a mesh that have one material, as triangles of its corners."""

    obj: Any
    mesh: Any
    material: Any
    numbers: Array
    corners: Array


def from_image(faces: Faces, default_uv_map: str, uvs: Array, size: int) -> Normals:
    """For a map of that size over `uvs`, which are T x 3 x 2. Raises NotDirect for other nodes."""
    node, mesh = wiring.normal_node(faces.material), faces.mesh
    is_plain = node.type == "NORMAL_MAP" and node.space == "TANGENT"
    feeder = is_plain and feeder_of(node.inputs["Color"])
    if not feeder or getattr(node, "convention", "OPENGL") != "OPENGL":
        raise NotDirect
    source = feeder.node
    if source.type != "TEX_IMAGE" or not source.image or source.projection != "FLAT":
        raise NotDirect
    name, matrix = mapping_of(source.inputs[0])
    name, tangent_map = name or default_uv_map, node.uv_map or default_uv_map
    if name not in mesh.uv_layers or tangent_map not in mesh.uv_layers:
        raise NotDirect
    rows = np.array(matrix, np.float32)[:2]
    # Engines take the stored values, whatever the image's colour space.
    texture = runtime.current().sources.images.texture(
        images.source_at(source.image, bpy.context.scene, source.image_user),
        ("red", "green", "blue"),
        False,
    )
    own_uvs = arrays.named(mesh, name, "FLOAT2")[faces.corners] @ rows[:, :2].T + rows[:, 3]
    upright = normals.read(mesh)[faces.corners]
    tangents = normals.tangents(mesh, tangent_map)[faces.corners]
    tilts = NormalMap(
        Picture(texture, own_uvs, source.extension.lower()),
        np.concatenate([tangents[..., :3], upright, tangents[..., 3:]], axis=2),
        constant_of(node.inputs["Strength"]),
    )
    shares = 1 / np.maximum(size * side_lengths(uvs).mean(axis=1), 1e-6)

    def at(triangles: Array, points: Array) -> Array:
        where = locate(uvs[triangles], points)
        tilt = tilts.at(triangles, where, shares[triangles])
        height = np.sqrt((1 - np.einsum("ij,ij->i", tilt, tilt)).clip(0))
        return np.asarray(tilt + unit(blend(upright[triangles], where)) * height[:, None])

    return at


def from_render(faces: Faces, uv_map: str, size: int) -> Normals:
    """For a map of that size over a UV map in which the faces do not overlap."""
    chosen = np.zeros(len(faces.mesh.polygons), bool)
    chosen[faces.numbers] = True
    copy = faces.mesh.copy()
    try:
        uvs = arrays.named(faces.mesh, uv_map, "FLOAT2")
        pixels = cycles_bake.render(
            faces.obj, copy, faces.material, wiring.emit_normals, chosen, uvs, size, margin=2
        )
    finally:
        bpy.data.meshes.remove(copy)

    def at(_triangles: Array, points: Array) -> Array:
        columns, rows = (points * size).astype(np.int64).clip(0, size - 1).T
        return np.asarray(2 * pixels[rows, columns, :3] - 1)

    return at
