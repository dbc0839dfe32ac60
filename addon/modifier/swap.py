"""Picks the result that fits the cage and puts it in the cage's place, or else fails visibly."""

from collections.abc import Mapping
from typing import Any

import bpy

from ..blender import compat
from ..blender.graph import Value, subgroup
from . import engines, normals
from .controls import controls
from .follow import follow
from .tables import HANDED_BACK, PREFIX, Source, metadata, request, row

FAILURE_MATERIAL, MAGENTA = ".Microtess failed", (1, 0, 1, 1)
NOT_RUNNING = "Not updating: the Microtess add-on is not enabled"
# Above this many faces, the cage is too slow to shatter and its bounding box is used.
MOST_SHARDS = 5000

Candidate = tuple[Value, Value]
"""A result and its binding."""


def _is_wide(gap: Value, binding: Value) -> Value:
    """Python undoes a weld at half this distance, so it has always acted by then."""
    rounding = gap.graph.position.length() * 1e-6
    return gap.math("GREATER_THAN", (rounding + metadata(binding, "unweld_distance")) * 2.0)


@subgroup
def _fits(cage: Value, binding: Value) -> Value:
    """Whether the cage has the binding's topology, and its welded vertices are still together."""
    graph = cage.graph
    vertex, face = (
        graph.node(kind, graph.index).compare("NOT_EQUAL", row(binding, name, graph.index))
        for kind, name in (
            ("GeometryNodeVertexOfCorner", "vertex"),
            ("GeometryNodeFaceOfCorner", "face"),
        )
    )
    gap = (graph.position - graph.position.at(row(binding, "welded", graph.index))).length()
    return (
        metadata(binding, "built")
        & cage.size("Point Count").compare("EQUAL", metadata(binding, "vertex_count"))
        & cage.size("Face Corner Count").compare("EQUAL", metadata(binding, "corner_count"))
        & ~cage.anywhere(vertex + face, "CORNER")
        & ~cage.anywhere(_is_wide(gap, binding), "POINT")
    )


@subgroup
def _frozen(collection: Value, frame: Value) -> Candidate:
    """A frame's frozen result and binding. The collection holds a table of frames, then a result
    and a binding for each entry."""
    graph = frame.graph
    members = graph.node("GeometryNodeCollectionInfo", collection, True, True)

    def member(number: Value | int) -> Value:
        one = graph.node(
            "GeometryNodeSeparateGeometry",
            members,
            graph.index.compare("EQUAL", number),
            domain="INSTANCE",
        )
        return graph.node("GeometryNodeRealizeInstances", one)

    entries = graph.attribute("entry", "INT")
    entry = graph.node(
        "GeometryNodeSampleIndex", member(0), entries, frame, data_type="INT", clamp=True
    )
    return member(entry * 2.0 + 1.0), member(entry * 2.0 + 2.0)


def _mesh(obj: Value) -> Value:
    return obj.graph.node("GeometryNodeObjectInfo", obj).output("Geometry")


@subgroup
def _requested(live_binding: Value, live: Value, twin: Value, saved: Value) -> Value:
    """The mesh of the object that the add-on asks for. Without a request it is the saved one's."""
    source = request(_mesh(live_binding), "source")
    other = source.compare("EQUAL", int(Source.TWIN)).choose(_mesh(twin), _mesh(saved))
    return source.compare("EQUAL", int(Source.LIVE)).choose(_mesh(live), other)


def _has_moved(cage: Value, binding: Value, clearly: bool = False) -> Value:
    """`clearly` leaves out what a modifier above may round otherwise from one run to the next."""
    graph = cage.graph
    gap = (graph.position - binding.sample(graph.position, graph.index)).length()
    return cage.anywhere(_is_wide(gap, binding) if clearly else gap, "POINT")


@subgroup
def _serves(cage: Value, binding: Value, asked: Value) -> Value:
    """Whether the result fits. An unbound one that the cage has left does only until its update."""
    is_left = metadata(binding, "unbound") & ~request(asked, "attended")
    return _fits(cage, binding) & ~is_left.choose(_has_moved(cage, binding, clearly=True), 0.0)


@subgroup
def _handed_back(cage: Value, binding: Value, shown: Value) -> Value:
    """The marked cage in place of what is shown, if it has only moved."""
    is_alike = cage.size("Point Count").compare("EQUAL", metadata(binding, "vertex_count"))
    marked = cage.store(HANDED_BACK, is_alike)
    return is_alike.choose(_has_moved(cage, binding, clearly=True), 0.0).choose(marked, shown)


@subgroup
def _posed(cage: Value, result: Value, binding: Value, asked: Value) -> Value:
    graph = cage.graph
    may_follow = ~(request(asked, "rigid") | metadata(binding, "unbound"))
    moved = may_follow.choose(_has_moved(cage, binding), 0.0)
    half_edges = controls(cage, binding)
    # Playback is not worth new base normals, so there the old ones go with the old positions.
    renews = moved & ~request(asked, "fleeting")
    result = engines.with_base_normals(result, binding, half_edges, renews)
    result = moved.choose(
        follow(half_edges, engines.with_stored_positions(result, binding)),
        engines.with_stored_positions(result, binding),
    )
    result = renews.choose(engines.with_stored_positions(result, binding), result)
    if compat.FREE_NORMALS:
        turned = request(asked, "draft").choose(
            normals.dropped(result), subgroup(normals.turning)(result)
        )
        result = metadata(binding, "turned_normals").choose(turned, result)
    result = graph.node("GeometryNodeRemoveAttribute", {"Geometry": result, "Name": PREFIX + "*"})
    compat.match_by_wildcard(result.socket.node)
    return result


@subgroup
def _with_other_parts(cage: Value, result: Value) -> Value:
    """Instances and curves that modifiers above made pass through."""
    graph = cage.graph
    parts = graph.node("GeometryNodeSeparateComponents", cage)
    joined = graph.node("GeometryNodeJoinGeometry")
    for part in (*parts.socket.node.outputs[1:], result.socket):
        if part.enabled:
            graph.tree.links.new(part, joined.socket.node.inputs[0])
    return joined


def _failure_material() -> Any:
    material = bpy.data.materials.get((FAILURE_MATERIAL, None))
    if material is None:
        material = compat.new_node_material(FAILURE_MATERIAL)
        material.diffuse_color = MAGENTA
        shader = next(each for each in material.node_tree.nodes if each.type == "BSDF_PRINCIPLED")
        shader.inputs["Base Color"].default_value = MAGENTA
        shader.inputs["Emission Color"].default_value = MAGENTA
        shader.inputs["Emission Strength"].default_value = 1
    return material


@subgroup
def _failure(cage: Value, shown: Value) -> Value:
    """What nobody can take for a result. The viewport keeps the shape that it has, in magenta. A
    render gets the cage in shards too, which shows under any material override."""
    graph = cage.graph
    box = graph.node("GeometryNodeBoundBox", cage)
    whole = cage.size("Face Count").compare("GREATER_THAN", MOST_SHARDS).choose(box, cage)
    apart = graph.node("GeometryNodeSplitEdges", graph.node("GeometryNodeTriangulate", whole))
    shards = graph.node("GeometryNodeScaleElements", {"Geometry": apart, "Scale": 0.7})
    mesh = graph.node("GeometryNodeIsViewport").choose(shown, shards)
    return graph.node(
        "GeometryNodeSetMaterial", {"Geometry": mesh, "Material": _failure_material()}
    )


@subgroup
def _has_failed(
    live_binding: Value, saved_binding: Value, is_frozen: Value, use_frozen: Value, fits: Value
) -> Value:
    """Whether the add-on says so, nothing fits, or a render cannot be sure of its mesh."""
    graph, asked = fits.graph, _mesh(live_binding)
    # See `hidden.vouch_for`: the saved binding's object lies at the origin where its result holds.
    holds = ~graph.node("GeometryNodeObjectInfo", saved_binding).output("Location").length()
    is_vouched_for = request(asked, "source").compare("NOT_EQUAL", int(Source.NONE)) | holds
    is_sure = use_frozen | (fits & ~is_frozen & is_vouched_for)
    # While the add-on attends to it, the viewport may show the cage between an edit and its update.
    is_passable = use_frozen | fits | request(asked, "attended")
    return request(asked, "failed") | ~graph.node("GeometryNodeIsViewport").choose(
        is_passable, is_sure
    )


def _add_messages(hidden: Mapping[str, Value], is_frozen: Value) -> None:
    graph, message = is_frozen.graph, hidden["message"]
    if compat.WARNING_NODE:
        failed = request(_mesh(hidden["live_binding"]), "failed")
        attended = request(_mesh(hidden["live_binding"]), "attended")
        has_message = graph.node("FunctionNodeStringLength", message)
        graph.node("GeometryNodeWarning", ~attended & ~is_frozen, NOT_RUNNING)
        graph.node("GeometryNodeWarning", failed, message, warning_type="ERROR")
        graph.node("GeometryNodeWarning", has_message & ~failed, message, warning_type="INFO")


def swap(cage: Value, hidden: Mapping[str, Value]) -> Value:
    requested = [
        _requested(
            hidden["live_binding"], *(hidden[f"{use}_{part}"] for use in ("live", "twin", "saved"))
        )
        for part in ("result", "binding")
    ]
    frozen = _frozen(hidden["frozen"], hidden["frozen_frame"])
    asked = _mesh(hidden["live_binding"])
    # The add-on calls a cage rigid only if its result is neither frozen nor failed.
    is_in_doubt = ~request(asked, "rigid")
    is_frozen = is_in_doubt.choose(metadata(frozen[1], "built"), False)
    use_frozen = is_frozen.choose(_fits(cage, frozen[1]), False)
    result, binding = (use_frozen.choose(*each) for each in zip(frozen, requested, strict=True))
    is_known_to_fit = use_frozen | request(asked, "trusted")
    fits = is_known_to_fit.choose(is_known_to_fit, _serves(cage, requested[1], asked))
    result = _posed(cage, result, binding, asked)
    materials = [hidden[name] for name in engines.MATERIAL_SOCKETS]
    count = hidden["render_material_count"] * ~request(asked, "plain")
    result = engines.with_render_materials(result, count, materials)
    shown = fits.choose(_with_other_parts(cage, result), cage)
    shown = request(asked, "hands_back").choose(_handed_back(cage, requested[1], shown), shown)
    _add_messages(hidden, is_frozen)
    failed = _has_failed(
        hidden["live_binding"], hidden["saved_binding"], is_frozen, use_frozen, fits
    )
    return is_in_doubt.choose(failed, False).choose(_failure(cage, shown), shown)
