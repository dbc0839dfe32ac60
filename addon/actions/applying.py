"""Turns a modifier's full-density result into the object's own mesh."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from microtess import MicrotessError

from ..blender.graph import Graph
from ..inputs import micromeshes
from ..modifier import modifiers
from ..rebuild import scheduler, shading
from ..rebuild.runtime import paused
from . import editing, settling
from .steps import Steps, naming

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


def apply(ours: list[Any], every_level: bool = True) -> Steps:
    """Applies each modifier and those above it, except armatures, which go on posing the mesh. An
    error or Esc leaves all objects as they were. Without `every_level`, a micro-mesh keeps only the
    levels that its view needs."""
    for modifier in ours:
        with naming(modifier.id_data):
            _check(modifier)
    consumed = {modifier: _consumed_by(modifier) for modifier in ours}
    meshes = []
    with ExitStack() as undoing:
        with scheduler.full_density(ours, every_level):
            for modifier in ours:
                with _alone(modifier.id_data, consumed[modifier]):
                    yield from settling.settle([modifier])
                    with paused():
                        meshes.append(_evaluated_copy(modifier.id_data))
                undoing.callback(bpy.data.meshes.remove, meshes[-1])
        undoing.pop_all()
    for modifier, mesh in zip(ours, meshes, strict=True):
        _take_over(modifier.id_data, mesh)
        shading.adopt(modifier.id_data, modifiers.render_materials(modifier))
        for each in consumed[modifier][:-1]:
            modifier.id_data.modifiers.remove(each)
    editing.remove(ours)


def _check(modifier: Any) -> None:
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


def _consumed_by(modifier: Any) -> list[Any]:
    """The modifiers that go into the mesh, ending with ours."""
    upper = [*modifiers.above(modifier), modifier]
    return [each for each in upper if each.show_viewport and each.type != "ARMATURE"]


@contextmanager
def _alone(obj: Any, chosen: list[Any]) -> Iterator[None]:
    """Switches the object's other modifiers off for a while."""
    resting = [each for each in obj.modifiers if each.show_viewport and each not in chosen]
    try:
        for each in resting:
            each.show_viewport = False
        yield
    finally:
        for each in resting:
            each.show_viewport = True


def _take_over(obj: Any, mesh: Any) -> None:
    """Makes the mesh the object's, with the name, properties and texture space of its old one."""
    old, name = obj.data, obj.data.name
    for key, value in old.items():
        mesh[key] = value
    mesh.pop(micromeshes.PROPERTY, None)
    mesh.use_auto_texspace = False
    mesh.texspace_location = old.texspace_location
    mesh.texspace_size = old.texspace_size
    for slot, material in enumerate(old.materials[: len(mesh.materials)]):
        if obj.material_slots[slot].link == "OBJECT":
            mesh.materials[slot] = material
    obj.data = mesh
    if not old.users:
        bpy.data.meshes.remove(old)
    mesh.name = name
