"""Takes what an object's enabled modifiers make as a plain mesh, with its shape keys."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array

from ..blender import arrays
from ..blender.graph import Graph
from ..formats.lending import assign
from ..inputs import micromeshes
from ..modifier.normals import turning

# With the bpy module, this exists only once that is imported.
import bmesh  # isort: skip


def _normal_fixer() -> Any:
    """A node group that makes our normals follow edits."""
    tree = bpy.data.node_groups.new("Normals", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    graph = Graph(tree)
    graph.node("NodeGroupOutput", turning(graph.node("NodeGroupInput")))
    return tree


def _evaluated_copy(obj: Any, editable: bool) -> Any:
    depsgraph = bpy.context.evaluated_depsgraph_get()
    normals = obj.evaluated_get(depsgraph).data.attributes.get("custom_normal")
    with ExitStack() as stack:
        if editable and normals and normals.data_type == "FLOAT_VECTOR":
            tree = _normal_fixer()
            fixer = obj.modifiers.new("Normals", "NODES")
            fixer.node_group = tree
            stack.callback(bpy.data.node_groups.remove, fixer.node_group)
            stack.callback(obj.modifiers.remove, fixer)
            depsgraph.update()
        return bpy.data.meshes.new_from_object(
            obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
        )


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
