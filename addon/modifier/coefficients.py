"""Each patch's polynomials from the controls of its slots, as native/core/form.c has them.

All of these are fields over the patches.
"""

from ..blender.graph import Value, subgroup
from .controls import AXES, phong_strength, spread_between
from .tables import column, fact


def _corners(slots: Value, field: Value) -> list[Value]:
    first = slots.graph.index * 4.0
    return [slots.sample(field, first + float(k)) for k in range(4)]


@subgroup
def is_quad(slots: Value) -> Value:
    vertex, first = column(slots.graph, "slot_vertex"), slots.graph.index * 4.0
    return slots.sample(vertex, first + 2.0).compare("NOT_EQUAL", slots.sample(vertex, first + 3.0))


@subgroup
def _coefficients(slots: Value, field: Value) -> tuple[Value, Value, Value, Value]:
    """Of u, v, uv and 1."""
    a, b, c, d = _corners(slots, field)
    return b - a, d - a, (c - d - (b - a)) * is_quad(slots), a


@subgroup
def _matrix(a: Value, b: Value, c: Value, translation: Value) -> Value:
    return a.graph.matrix([a, b, c, translation])


def _linear(*columns: Value) -> Value:
    zero = columns[0].graph.vector()
    return _matrix(*columns, *[zero] * (4 - len(columns)))


def bilinear(slots: Value, field: Value) -> Value:
    """The matrix that takes (u, v, uv) to the field's value."""
    return _matrix(*_coefficients(slots, field))


def mitres(slots: Value) -> Value:
    """The bilinear length of the directions, as x."""
    graph = slots.graph
    length = (graph.attribute("d") / fact(slots, "inverse_scale")).length()
    return bilinear(slots, graph.vector(length))


def _tangents(slots: Value, positions: Value) -> tuple[Value, Value]:
    along_u, along_v, twist, _ = _coefficients(slots, positions)
    return along_u + twist * 0.5, along_v + twist * 0.5


@subgroup
def tangents(slots: Value) -> Value:
    return _linear(*_tangents(slots, slots.graph.attribute("p")))


def _by_pair(slots: Value, field: Value, across: Value) -> list[Value]:
    """For the four sides of a quad, then across it. A triangle's side 1 lies across."""
    sides, quad = _corners(slots, field), is_quad(slots)
    return [*sides[:3], quad.choose(sides[3], sides[2]), quad.choose(across, sides[1])]


@subgroup
def spreads(slots: Value) -> tuple[Value, Value]:
    """Of the first three pairs, and of the last two."""
    graph = slots.graph
    n = _corners(slots, graph.attribute("n"))
    first, second = (
        spread_between(n[k], n[k + 2], fact(slots, "inverse_scale"))[0] for k in (0, 1)
    )
    values = _by_pair(slots, graph.attribute("spread", "FLOAT"), first + second)
    return graph.vector(*values[:3]), graph.vector(*values[3:])


@subgroup
def _diagonal_bulge(slots: Value) -> Value:
    p, n = (_corners(slots, slots.graph.attribute(name)) for name in "pn")
    first, second = (
        n[b] * (p[b] - p[a]).dot(n[b]) - n[a] * (p[b] - p[a]).dot(n[a]) for a, b in ((0, 2), (1, 3))
    )
    return (first + second) * phong_strength(
        slots, _corners(slots, column(slots.graph, "slot_mask"))
    )


@subgroup
def bulges(slots: Value) -> tuple[Value, Value]:
    """Likewise, as matrices."""
    values = _by_pair(slots, slots.graph.attribute("bulge"), _diagonal_bulge(slots))
    return _linear(*values[:3]), _linear(*values[3:])


@subgroup
def slopes(slots: Value) -> Value:
    """Takes a slope on the stored patch to the posed one: the inverse transpose of the stretch."""
    graph = slots.graph
    stored_u, stored_v = _tangents(slots, graph.position.at(column(graph, "slot_vertex")))
    along_u, along_v = _tangents(slots, graph.attribute("p"))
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
