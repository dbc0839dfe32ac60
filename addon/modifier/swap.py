"""Picks the stored result that fits the cage, and puts it in the cage's place."""

from collections.abc import Mapping

from ..blender import compat
from ..blender.graph import Value, subgroup
from .follow import follow
from .tables import PREFIX, metadata, row

BEACON_NODE = "Beacon"
NOT_RUNNING = "Not updating: the Microtess add-on is not enabled"
FAILED = "Not up to date: see the Microtess tab in the sidebar"
LIMITED = "Density is lowered to fit the triangle budget"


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
    # Python undoes a weld at half this distance, so it has always acted by then.
    excess = gap - (graph.position.length() * 1e-6 + metadata(binding, "unweld_distance")) * 2.0
    return (
        metadata(binding, "built")
        & cage.size("Point Count").compare("EQUAL", metadata(binding, "vertex_count"))
        & cage.size("Face Corner Count").compare("EQUAL", metadata(binding, "corner_count"))
        & ~cage.anywhere(vertex + face, "CORNER")
        & ~cage.anywhere(excess.math("GREATER_THAN", 0.0), "POINT")
    )


@subgroup
def _frozen(collection: Value, frame: Value) -> tuple[Value, Value]:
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


@subgroup
def _live(
    viewport_result: Value, viewport_binding: Value, render_result: Value, render_binding: Value
) -> tuple[Value, Value]:
    graph = viewport_result.graph

    def mesh(obj: Value) -> Value:
        return graph.node("GeometryNodeObjectInfo", obj).output("Geometry")

    # The viewport must not even look at what a render may be writing.
    own = (~graph.node("GeometryNodeIsViewport")).choose(
        metadata(mesh(render_binding), "built"), False
    )
    return own.choose(mesh(render_result), mesh(viewport_result)), own.choose(
        mesh(render_binding), mesh(viewport_binding)
    )


@subgroup
def _replace(cage: Value, result: Value, binding: Value) -> Value:
    graph = cage.graph
    moved = cage.anywhere(
        (graph.position - binding.sample(graph.position, graph.index)).length(), "POINT"
    )
    result = moved.choose(follow(cage, result, binding), result)
    result = graph.node("GeometryNodeRemoveAttribute", {"Geometry": result, "Name": PREFIX + "*"})
    compat.match_by_wildcard(result.socket.node)
    # Instances and curves that modifiers above made pass through.
    parts, joined = (
        graph.node("GeometryNodeSeparateComponents", cage),
        graph.node("GeometryNodeJoinGeometry"),
    )
    for part in (*parts.socket.node.outputs[1:], result.socket):
        if part.enabled:
            graph.tree.links.new(part, joined.socket.node.inputs[0])
    return _fits(cage, binding).choose(joined, cage)


def _add_messages(binding: Value, is_frozen: Value) -> None:
    graph = binding.graph
    # The beacon is an object that is never saved, so without the add-on its scale reads as 0.
    beacon = graph.node("GeometryNodeObjectInfo").output("Scale")
    beacon.socket.node.name = BEACON_NODE
    if compat.WARNING_NODE:
        graph.node("GeometryNodeWarning", ~beacon.length() & ~is_frozen, NOT_RUNNING)
        graph.node("GeometryNodeWarning", metadata(binding, "failed"), FAILED, warning_type="ERROR")
        graph.node(
            "GeometryNodeWarning", metadata(binding, "limited"), LIMITED, warning_type="INFO"
        )


def swap(cage: Value, hidden: Mapping[str, Value]) -> Value:
    live = _live(
        *(
            hidden[f"{use}_{part}"]
            for use in ("viewport", "render")
            for part in ("result", "binding")
        )
    )
    frozen = _frozen(hidden["frozen"], hidden["frozen_frame"])
    is_frozen = metadata(frozen[1], "built")
    use_frozen = is_frozen.choose(_fits(cage, frozen[1]), False)
    result, binding = (use_frozen.choose(*options) for options in zip(frozen, live, strict=True))
    _add_messages(binding, is_frozen)
    return _replace(cage, result, binding)
