"""Makes a mesh's levels of detail, with its weights, shape keys and attributes."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.game import levels
from microtess.micro.tracer import Tracer
from microtess.progress import Work

from ..blender import arrays, meshes
from ..inputs.weights import Weights
from . import normals
from .thinning import thinned

# How far a bone moves a vertex against its neighbour bone, as a share of the mesh's diagonal.
BONE_TRAVEL = 0.01


def scale_of(obj: Any) -> Array:
    """The lengths of the object's axes in the world, where the longest counts as 1."""
    lengths = np.linalg.norm(np.array(obj.matrix_world)[:3, :3], axis=0)
    return np.asarray(np.maximum(lengths / max(lengths.max(), 1e-30), 1e-4), np.float32)


def is_deformed(obj: Any) -> bool:
    return bool(obj.data.shape_keys) or any(each.show_viewport for each in obj.modifiers)


def make(obj: Any, count: int, own_normals: bool, undoing: ExitStack) -> Work[list[Any]]:
    """`count` levels below the object's mesh, which last until `undoing` closes. They get normals
    from their own shape if `own_normals`, or else keep the mesh's."""
    mesh, scale = obj.data, scale_of(obj)
    corners = arrays.read(mesh.loop_triangles, "loops", np.int32, 3).ravel()
    faces = arrays.read(mesh.loop_triangle_polygons, "value", np.int32)
    vertices = arrays.named(mesh, ".corner_vert", "INT")[corners]
    positions = arrays.named(mesh, "position", "FLOAT_VECTOR") * scale
    is_flat = arrays.named(mesh, "sharp_face", "BOOLEAN")
    is_flat = is_flat[faces] if len(is_flat) else np.zeros(len(faces), bool)
    # A flat face's normal is no reason to keep it.
    given = normals.read(mesh)[corners] * ~np.repeat(is_flat, 3)[:, None]
    slots = arrays.named(mesh, "material_index", "INT")
    # The core keeps the first UV map from folding, so that is the one that has tangents.
    layers = sorted(mesh.uv_layers, key=lambda each: not each.active)
    found = yield from levels.simplify(
        positions,
        vertices.reshape(-1, 3),
        count,
        uv_maps=[arrays.named(mesh, each.name, "FLOAT2")[corners] for each in layers],
        materials=slots[faces] if len(slots) else None,
        colours=_colours(mesh, corners, vertices),
        normals=given,
        motions=_motions(obj, scale, float(np.linalg.norm(np.ptp(positions, axis=0)))),
    )
    made: list[Any] = []
    tracer = None
    for level in found:
        yield 1
        if not len(level.triangles):
            # All of the mesh's faces are collapsed, and it stays as it is.
            made.append(mesh.copy())
            undoing.callback(bpy.data.meshes.remove, made[-1])
            continue
        offsets = (level.positions - positions[level.kept]) / scale
        made.append(thinned(mesh, level.kept, level.triangles, offsets, bool(obj.vertex_groups)))
        undoing.callback(bpy.data.meshes.remove, made[-1])
        sources = {"CORNER": corners[level.corners.ravel()], "FACE": faces[level.sources]}
        _carry_attributes(made[-1], mesh, {"POINT": level.kept, **sources})
        if not is_flat.all():
            shape = dataclasses.replace(level, positions=level.positions / scale)
            if own_normals:
                wanted = levels.normals_from_shape(shape, given)
            else:
                tracer = tracer or Tracer(positions / scale, vertices.reshape(-1, 3))
                wanted = levels.normals_as_given(shape, given, tracer)
            normals.write(made[-1], wanted, is_deformed(obj))
    return made


def _colours(mesh: Any, corners: Array, vertices: Array) -> Array | None:
    attribute = mesh.color_attributes.get(mesh.attributes.default_color_name)
    if attribute is None:
        return None
    values = arrays.read(attribute.data, "color", np.float32, 4)
    return np.asarray(values[vertices if attribute.domain == "POINT" else corners])


def _motions(obj: Any, scale: Array, diagonal: float) -> Iterator[Array]:
    """How far each shape key and each bone may move the vertices."""
    mesh = obj.data
    for key in mesh.shape_keys.key_blocks[1:] if mesh.shape_keys else ():
        shape, basis = (arrays.read(k.points, "co", np.float32, 3) for k in (key, key.relative_key))
        yield (shape - basis) * scale
    rigs = [each.object for each in obj.modifiers if each.type == "ARMATURE" and each.object]
    if rigs:
        weights = Weights(obj, mesh)
        for name in weights.names:
            if any(name in rig.data.bones for rig in rigs):
                yield weights.of_group(name) * (BONE_TRAVEL * diagonal)


def _carry_attributes(mesh: Any, original: Any, sources: dict[str, Array]) -> None:
    """`sources` has, for each domain, the elements of `original` whose attributes the new get."""
    for attribute in original.attributes:
        name, kind, domain = attribute.name, attribute.data_type, attribute.domain
        is_carried = kind in arrays.LAYOUTS and not name.startswith((".", "custom_normal"))
        if is_carried and domain in sources and name != "position":
            target = mesh.attributes.get(name) or mesh.attributes.new(name, kind, domain)
            arrays.of_attribute(target)[:] = arrays.of_attribute(attribute)[sources[domain]]
    meshes.copy_roles(original, mesh)
    mesh.update()
