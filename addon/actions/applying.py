"""Turns a modifier's full-density result into the object's own mesh."""

from contextlib import ExitStack
from typing import Any

import bpy

from microtess import MicrotessError

from ..blender.graph import Graph
from ..inputs import micromeshes
from ..rebuild import scheduler
from ..rebuild.runtime import paused
from . import editing, settling
from .steps import Steps

KEPT = "microtess_normal"


def _normal_fixer(domain: str) -> Any:
    """A node group that turns our normals, plain vectors, into the kind that follows edits."""
    tree = bpy.data.node_groups.new("Normals", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    graph = Graph(tree)
    # Blender refuses to set the new kind while the old one is there.
    mesh = graph.node("NodeGroupInput").store(KEPT, graph.attribute("custom_normal"), domain)
    mesh = graph.node("GeometryNodeRemoveAttribute", {"Geometry": mesh, "Name": "custom_normal"})
    mesh = graph.node(
        "GeometryNodeSetMeshNormal", mesh, graph.attribute(KEPT), mode="TANGENT_SPACE"
    )
    graph.node(
        "NodeGroupOutput",
        graph.node("GeometryNodeRemoveAttribute", {"Geometry": mesh, "Name": KEPT}),
    )
    return tree


def _evaluated_copy(obj: Any) -> Any:
    depsgraph = bpy.context.evaluated_depsgraph_get()
    normals = obj.evaluated_get(depsgraph).data.attributes.get("custom_normal")
    with ExitStack() as stack:
        if normals and normals.data_type == "FLOAT_VECTOR":
            tree = _normal_fixer(normals.domain)
            fixer = obj.modifiers.new("Normals", "NODES")
            fixer.node_group = tree
            stack.callback(bpy.data.node_groups.remove, fixer.node_group)
            stack.callback(obj.modifiers.remove, fixer)
            depsgraph.update()
        return bpy.data.meshes.new_from_object(
            obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
        )


def apply(modifier: Any) -> Steps:
    """Applies the modifier and those above it, except armatures, which go on posing the mesh."""
    obj = modifier.id_data
    if obj.mode != "OBJECT" or obj.library or obj.override_library:
        raise MicrotessError(
            "Only a local object in Object Mode can be applied; switch modes or make it local."
        )
    if obj.data.shape_keys:
        raise MicrotessError(
            "Applying would lose the shape keys; use Freeze, or remove them first."
        )
    if not modifier.show_viewport or obj.hide_viewport:
        raise MicrotessError("The modifier is disabled in the viewport; enable it first.")
    index = obj.modifiers.find(modifier.name)
    consumed = [
        each
        for each in obj.modifiers[: index + 1]
        if each.show_viewport and each.type != "ARMATURE"
    ]
    resting = [each for each in obj.modifiers if each.show_viewport and each not in consumed]
    with scheduler.full_density([modifier]):
        try:
            for each in resting:
                each.show_viewport = False
            yield from settling.settle([modifier])
            with paused():
                mesh = _evaluated_copy(obj)
        finally:
            for each in resting:
                each.show_viewport = True
    old, name = obj.data, obj.data.name
    for key, value in old.items():
        mesh[key] = value
    mesh.pop(micromeshes.PROPERTY, None)
    mesh.use_auto_texspace, mesh.texspace_location, mesh.texspace_size = (
        False,
        old.texspace_location,
        old.texspace_size,
    )
    for slot, material in enumerate(old.materials[: len(mesh.materials)]):
        if obj.material_slots[slot].link == "OBJECT":
            mesh.materials[slot] = material
    obj.data = mesh
    if not old.users:
        bpy.data.meshes.remove(old)
    mesh.name = name
    for each in consumed[:-1]:
        obj.modifiers.remove(each)
    editing.remove([modifier])
