"""What each patch has besides the controls of its half-edges, as the core has it.

All of these are fields over the patches.
"""

from ..blender.graph import Value, subgroup
from .controls import AXES, phong_strength, spread_between
from .tables import column, metadata


def _corners(half_edges: Value, field: Value) -> list[Value]:
    first = half_edges.graph.index * 4.0
    return [half_edges.sample(field, first + float(k)) for k in range(4)]


@subgroup
def is_quad(half_edges: Value) -> Value:
    vertex, first = column(half_edges.graph, "half_edge_vertex"), half_edges.graph.index * 4.0
    return half_edges.sample(vertex, first + 2.0).compare(
        "NOT_EQUAL", half_edges.sample(vertex, first + 3.0)
    )


@subgroup
def _tangents(half_edges: Value, positions: Value) -> tuple[Value, Value]:
    """At the patch's middle."""
    a, b, c, d = _corners(half_edges, positions)
    twist = (c - d - (b - a)) * is_quad(half_edges) * 0.5
    return b - a + twist, d - a + twist


@subgroup
def diagonal_spread(half_edges: Value) -> Value:
    """The sum of both diagonals' spreads."""
    n = _corners(half_edges, half_edges.graph.attribute("n"))
    first, second = (
        spread_between(n[k], n[k + 2], metadata(half_edges, "inverse_scale"))[0] for k in (0, 1)
    )
    return first + second


@subgroup
def diagonal_bulge(half_edges: Value) -> Value:
    """The sum of both diagonals' bulges."""
    p, n = (_corners(half_edges, half_edges.graph.attribute(name)) for name in "pn")
    first, second = (
        n[b] * (p[b] - p[a]).dot(n[b]) - n[a] * (p[b] - p[a]).dot(n[a]) for a, b in ((0, 2), (1, 3))
    )
    masks, (stiffness, *others) = (
        _corners(half_edges, column(half_edges.graph, f"half_edge_{name}"))
        for name in ("mask", "stiffness")
    )
    for other in others:
        stiffness = stiffness.math("MINIMUM", other)
    return (first + second) * (phong_strength(half_edges, masks) * (1.0 - stiffness))


@subgroup
def slopes(half_edges: Value) -> Value:
    """Takes a slope on the stored patch to the posed one: the inverse transpose of the stretch."""
    graph = half_edges.graph
    stored_u, stored_v = _tangents(half_edges, graph.position.at(column(graph, "half_edge_vertex")))
    along_u, along_v = _tangents(half_edges, graph.attribute("p"))
    stored_normal, area = stored_u.cross(stored_v).unit(), along_u.cross(along_v)
    normal = area.unit()
    dual_u, dual_v = along_v.cross(normal) / area.length(), normal.cross(along_u) / area.length()
    return graph.matrix(
        [
            dual_u * stored_u.dot(axis)
            + dual_v * stored_v.dot(axis)
            + normal * stored_normal.dot(axis)
            for axis in AXES
        ]
    )
