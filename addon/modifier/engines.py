"""Gives a result what render engines need to shade it: see addon/bump/materials.py."""

from typing import Any

from ..blender.graph import Graph, Value, subgroup
from . import tables
from .follow import base_normal
from .tables import MOST_RENDER_MATERIALS, metadata

MATERIAL_SOCKETS = tuple(f"render_material_{index}" for index in range(MOST_RENDER_MATERIALS))


@subgroup
def with_stored_positions(result: Value, binding: Value) -> Value:
    """Keeps the positions that the base normals go with. Blender shares the array."""
    stored = result.store(tables.STORED_POSITION, result.graph.position)
    return metadata(binding, "base_normals").compare("EQUAL", 0).choose(result, stored)


@subgroup
def with_base_normals(result: Value, binding: Value, half_edges: Value, posed: Value) -> Value:
    """Gives the result the base normals of the cage's present pose if `posed`, or else those that
    it was built with."""
    chosen = result
    for number, domain in enumerate(tables.NORMAL_DOMAINS, start=1):
        stored = _with_base_normals(result, half_edges, posed, domain=domain)
        chosen = metadata(binding, "base_normals").compare("EQUAL", number).choose(stored, chosen)
    by_face = chosen.store(tables.FACE_NORMAL, result.graph.attribute(tables.REST_NORMAL), "FACE")
    return metadata(binding, "face_normals").choose(by_face, chosen)


@subgroup
def _with_base_normals(result: Value, half_edges: Value, posed: Value, *, domain: str) -> Value:
    at_rest = result.graph.attribute(tables.REST_NORMAL)
    normal = posed.choose(base_normal(half_edges, domain=domain), at_rest)
    return result.store(tables.BASE_NORMAL, normal, domain.upper())


def with_render_materials(result: Value, count: Value, materials: list[Value]) -> Value:
    """Gives each marked face the material of its number. A new slot is added for it, since the
    object may override those that it has."""
    graph = result.graph
    start, end = _repeat(graph, result, count)
    switch = graph.new_node("GeometryNodeIndexSwitch", {}, data_type="MATERIAL")
    items = switch.socket.node.index_switch_items
    for _ in range(len(materials) - len(items)):
        items.new()
    number = start.output("Number")
    graph.connect(switch.socket.node, dict(enumerate([number, *materials])))
    assigned = _assign(start.output("Geometry"), number, switch.output(0))
    graph.connect(end, {"Geometry": assigned, "Number": number + 1.0})
    return Value(graph, end.outputs[0])


@subgroup
def _assign(result: Value, number: Value, material: Value) -> Value:
    graph = result.graph
    mark = graph.attribute(tables.MARK, "INT").math("ABSOLUTE")
    chosen = mark.compare("EQUAL", number + 1.0)
    return graph.node("GeometryNodeSetMaterial", result, chosen, material)


def _repeat(graph: Graph, geometry: Value, count: Value) -> tuple[Value, Any]:
    """A zone that carries a geometry and a number from 0. Returns its start, and its last node."""
    end = graph.new_node("GeometryNodeRepeatOutput", {}).socket.node
    end.repeat_items.new("INT", "Number")
    start = graph.tree.nodes.new("GeometryNodeRepeatInput")
    start.pair_with_output(end)
    graph.connect(start, {"Iterations": count, "Geometry": geometry})
    return Value(graph, start.outputs["Geometry"]), end
