"""Takes what an object's enabled modifiers make as a plain mesh, with its shape keys."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.formats.corners import fan_angles

from ..blender import arrays
from ..formats import shown
from ..formats.lending import assign
from ..inputs import micromeshes

# With the bpy module, this exists only once that is imported.
import bmesh  # isort: skip


def _turn_normals(mesh: Any) -> None:
    """Turns custom normals that are plain vectors, like ours, into the kind that follows edits."""
    plain = mesh.attributes.get("custom_normal")
    if not plain or plain.data_type != "FLOAT_VECTOR" or not mesh.polygons:
        return
    marked = arrays.named(mesh, "sharp_edge", "BOOLEAN")
    sharp = marked.copy() if len(marked) else np.zeros(len(mesh.edges), bool)
    flat, normals = arrays.named(mesh, "sharp_face", "BOOLEAN"), arrays.of_attribute(plain)
    if plain.domain == "FACE":
        normals = np.repeat(normals, shown.face_sizes(mesh), axis=0)
    angles = fan_angles(
        arrays.named(mesh, "position", "FLOAT_VECTOR"),
        arrays.face_starts(mesh),
        arrays.named(mesh, ".corner_vert", "INT"),
        arrays.named(mesh, ".corner_edge", "INT"),
        flat if len(flat) else None,
        sharp,
        normals,
        at_corners=plain.domain != "POINT",
    )
    mesh.attributes.remove(plain)
    arrays.new_attribute(mesh, "custom_normal", "INT16_2D", "corner")[:] = angles
    if len(marked):
        arrays.named(mesh, "sharp_edge", "BOOLEAN")[:] = sharp
    elif sharp.any():
        arrays.new_attribute(mesh, "sharp_edge", "BOOLEAN", "edge")[:] = sharp
    mesh.update()


def _evaluated_copy(obj: Any, editable: bool) -> Any:
    depsgraph = bpy.context.evaluated_depsgraph_get()
    mesh = bpy.data.meshes.new_from_object(
        obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
    )
    if editable:
        _turn_normals(mesh)
    return mesh


@dataclass(frozen=True)
class Captured:
    mesh: Any
    shapes: list[Array]
    """The positions under each shape key alone. The mesh has those of the first."""
    notes: list[Array] = field(default_factory=list)
    """What else was read under each."""


class ShapesDiffer(MicrotessError):
    """A shape key gives the result other vertices, so it cannot be a shape key of that."""


def _shown(obj: Any) -> Any:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data


def vertex_count(obj: Any) -> int:
    return len(_shown(obj).vertices)


def capture(obj: Any, editable: bool, note: Callable[[Any], Array] | None = None) -> Captured:
    """Call it while the handlers are paused, so that the one result follows each shape key. An
    `editable` mesh has normals that turn with it, which take longer to make. `note` reads more from
    the mesh under each key."""
    if not obj.data.shape_keys:
        return Captured(_evaluated_copy(obj, editable), [])
    count = vertex_count(obj)
    shapes: list[Array] = []
    notes: list[Array] = []
    with ExitStack() as undoing:
        assign(undoing, obj, "show_only_shape_key", True)
        undoing.callback(setattr, obj, "active_shape_key_index", obj.active_shape_key_index)
        for index, key in reversed(list(enumerate(obj.data.shape_keys.key_blocks))):
            assign(undoing, key, "mute", False)
            assign(undoing, key, "vertex_group", "")
            obj.active_shape_key_index = index
            shapes.insert(0, arrays.named(_shown(obj), "position", "FLOAT_VECTOR").copy())
            if len(shapes[0]) != count:
                raise ShapesDiffer(
                    f"The shape key '{key.name}' changes the number of vertices that the modifiers "
                    "make; remove it, or the modifier that merges or cuts."
                )
            notes[:0] = [note(_shown(obj))] if note else []
        mesh = _evaluated_copy(obj, editable)
    # Rounding alone must not move a vertex, or files could not store a shape sparsely.
    noise = 1e-6 * np.abs(shapes[0]).max(initial=0)
    for shape in shapes[1:]:
        np.copyto(shape, shapes[0], where=np.abs(shape - shapes[0]) <= noise)
    return Captured(mesh, shapes, notes)


def in_likeness(captured: Captured, obj: Any, reuse: bool = False) -> Any:
    """Uses the captured mesh up, for one with the properties, texture space and shape keys of the
    object's own. With `reuse` that may be the object's own, changed."""
    old, mesh = obj.data, captured.mesh
    texture_space = old.texspace_location.copy(), old.texspace_size.copy()
    materials = list(mesh.materials)
    for slot, material in enumerate(old.materials[: len(materials)]):
        if obj.material_slots[slot].link == "OBJECT":
            materials[slot] = material
    # Only a copy of the old mesh has its keys' animation and drivers, and glTF's material variants.
    if captured.shapes or getattr(old, "gltf2_variant_mesh_data", None):
        mesh = old if reuse else old.copy()
        _replace_geometry(mesh, captured)
    else:
        for key, value in old.items():
            mesh[key] = value
    for slot, material in enumerate(materials):
        if slot < len(mesh.materials):
            mesh.materials[slot] = material
        else:
            mesh.materials.append(material)
    mesh.pop(micromeshes.PROPERTY, None)
    mesh.use_auto_texspace = False
    mesh.texspace_location, mesh.texspace_size = texture_space
    return mesh


def _replace_geometry(mesh: Any, captured: Captured) -> None:
    """BMesh is the one way to give existing shape keys another number of vertices."""
    source, geometry = captured.mesh, bmesh.new()
    try:
        geometry.from_mesh(source)
        geometry.to_mesh(mesh)
    finally:
        geometry.free()
    keys = mesh.shape_keys.key_blocks if mesh.shape_keys else ()
    for key, shape in zip(keys, captured.shapes, strict=True):
        key.points.foreach_set("co", shape.ravel())
    mesh.attributes.default_color_name = source.attributes.default_color_name
    mesh.attributes.active_color_name = source.attributes.active_color_name
    mesh.update()
    bpy.data.meshes.remove(source)
