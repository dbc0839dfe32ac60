"""Turns our custom normals, plain vectors, into the kind that follows later changes of shape."""

from ..blender.graph import Value

KEPT = "microtess_normal"


def dropped(mesh: Value) -> Value:
    return mesh.graph.node(
        "GeometryNodeRemoveAttribute", {"Geometry": mesh, "Name": "custom_normal"}
    )


def turning(mesh: Value) -> Value:
    graph = mesh.graph
    # Blender refuses to set the new kind while the old one is there.
    mesh = dropped(mesh.store(KEPT, graph.attribute("custom_normal"), "CORNER"))
    mesh = graph.node(
        "GeometryNodeSetMeshNormal", mesh, graph.attribute(KEPT), mode="TANGENT_SPACE"
    )
    return graph.node("GeometryNodeRemoveAttribute", {"Geometry": mesh, "Name": KEPT})
