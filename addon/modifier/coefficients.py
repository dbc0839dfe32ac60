"""Each patch's polynomials from the controls of its half-edges, as the core has them.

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
def _coefficients(half_edges: Value, field: Value) -> tuple[Value, Value, Value, Value]:
    """The coefficients of u, v, uv and 1 that interpolate a field over the patch."""
    a, b, c, d = _corners(half_edges, field)
    return b - a, d - a, (c - d - (b - a)) * is_quad(half_edges), a


@subgroup
def _matrix(a: Value, b: Value, c: Value, translation: Value) -> Value:
    return a.graph.matrix([a, b, c, translation])


def _linear(*columns: Value) -> Value:
    zero = columns[0].graph.vector()
    return _matrix(*columns, *[zero] * (4 - len(columns)))


def bilinear(half_edges: Value, field: Value) -> Value:
    """The matrix that takes (u, v, uv) to the field's value."""
    return _matrix(*_coefficients(half_edges, field))


def mitres(half_edges: Value) -> Value:
    """The bilinear length of the directions, as x."""
    graph = half_edges.graph
    length = (graph.attribute("d") / metadata(half_edges, "inverse_scale")).length()
    return bilinear(half_edges, graph.vector(length))


def _tangents(half_edges: Value, positions: Value) -> tuple[Value, Value]:
    along_u, along_v, twist, _ = _coefficients(half_edges, positions)
    return along_u + twist * 0.5, along_v + twist * 0.5


@subgroup
def tangents(half_edges: Value) -> Value:
    return _linear(*_tangents(half_edges, half_edges.graph.attribute("p")))


def _by_pair(half_edges: Value, field: Value, across: Value) -> list[Value]:
    """A field's values for the four sides of a quad, then across it. A triangle's side 1 lies
    across."""
    sides, quad = _corners(half_edges, field), is_quad(half_edges)
    return [*sides[:3], quad.choose(sides[3], sides[2]), quad.choose(across, sides[1])]


@subgroup
def spreads(half_edges: Value) -> tuple[Value, Value]:
    """The spreads of the first three pairs of corners, and of the last two."""
    graph = half_edges.graph
    n = _corners(half_edges, graph.attribute("n"))
    first, second = (
        spread_between(n[k], n[k + 2], metadata(half_edges, "inverse_scale"))[0] for k in (0, 1)
    )
    values = _by_pair(half_edges, graph.attribute("spread", "FLOAT"), first + second)
    return graph.vector(*values[:3]), graph.vector(*values[3:])


@subgroup
def _diagonal_bulge(half_edges: Value) -> Value:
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
def bulges(half_edges: Value) -> tuple[Value, Value]:
    """The bulges of the first three pairs of corners and of the last two, as matrices' columns."""
    values = _by_pair(half_edges, half_edges.graph.attribute("bulge"), _diagonal_bulge(half_edges))
    return _linear(*values[:3]), _linear(*values[3:])


@subgroup
def slopes(half_edges: Value) -> Value:
    """Takes a slope on the stored patch to the posed one: the inverse transpose of the stretch."""
    graph = half_edges.graph
    stored_u, stored_v = _tangents(half_edges, graph.position.at(column(graph, "half_edge_vertex")))
    along_u, along_v = _tangents(half_edges, graph.attribute("p"))
    stored_normal, area = stored_u.cross(stored_v).unit(), along_u.cross(along_v)
    normal = area.unit()
    dual_u, dual_v = along_v.cross(normal) / area.length(), normal.cross(along_u) / area.length()
    return _linear(
        *(
            dual_u * stored_u.dot(axis)
            + dual_v * stored_v.dot(axis)
            + normal * stored_normal.dot(axis)
            for axis in AXES
        )
    )
