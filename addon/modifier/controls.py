"""The surface rule on the live cage, as native/core/surface/ has it.

The outcome is the binding with these for each half-edge: p (position), n (normal), d (direction),
mitre (its length), e (upright direction, if the result has any), and the spread and bulge of its
edge.
"""

from ..blender.graph import Value, subgroup
from .tables import column, metadata, row

DAMPING, REFINEMENTS, LONGEST_MITRE, LEAST_ANGLE = 0.01, 4, 3.0, 1e-4
AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
WEIGHT, NORMAL, DIRECTION = "microtess_weight", "microtess_normal", "microtess_direction"
UPRIGHT = "microtess_upright"


@subgroup
def _refine(a: Value, b: Value, c: Value, target: Value) -> Value:
    """Solves the symmetric system with rows a, b and c by iterated damping."""
    x, y, z = (
        each + tuple(DAMPING * part for part in axis)
        for each, axis in zip((a, b, c), AXES, strict=True)
    )
    solution = None
    for _ in range(REFINEMENTS):
        rest = (
            target
            if solution is None
            else target - a.graph.vector(*(each.dot(solution) for each in (a, b, c)))
        )
        step = a.graph.vector(
            *(rest.dot(each) for each in (y.cross(z), z.cross(x), x.cross(y)))
        ) / x.dot(y.cross(z))
        solution = step if solution is None else solution + step
    assert solution
    return solution


@subgroup
def _solve(normal: Value, value: Value, weight: Value, group: Value, *, domain: str) -> Value:
    """Least squares for x . normal = value, over a group."""
    sums = [(normal * weight * part).total(group, domain) for part in (*normal.xyz(), value)]
    trace = sums[0].dot(AXES[0]) + sums[1].dot(AXES[1]) + sums[2].dot(AXES[2])
    return _refine(*(each / trace for each in sums))


def _one(like: Value) -> Value:
    return like.graph.math("ADD", 1.0, 0.0)


@subgroup
def spread_between(a: Value, b: Value, inverse_scale: Value) -> tuple[Value, Value]:
    """The squared distance between two normals, and 1 if both exist."""
    a, b = (a * inverse_scale).unit(), (b * inverse_scale).unit()
    both = (a.dot(a) * b.dot(b)).math("GREATER_THAN", 0.0)
    return (a - b).dot(a - b) * both, both


def phong_strength(binding: Value, masks: list[Value]) -> Value:
    mean = sum(masks[1:], masks[0]) / float(len(masks))
    return mean.math("MAXIMUM", 0.0).math("MINIMUM", 1.0) * metadata(binding, "phong")


@subgroup
def _with_normals(cage: Value, binding: Value) -> Value:
    graph = cage.graph
    before, after = (
        graph.position.at(graph.node("GeometryNodeOffsetCornerInFace", graph.index, step), "CORNER")
        - graph.position
        for step in (-1, 1)
    )
    angle = before.unit().dot(after.unit()).math("ARCCOSINE").math("MAXIMUM", LEAST_ANGLE)
    cage = cage.store(WEIGHT, angle * row(binding, "solid", graph.index), "CORNER")
    shading = graph.node("GeometryNodeInputNormal")
    of_face = graph.node(
        "GeometryNodeFieldOnDomain", shading, data_type="FLOAT_VECTOR", domain="FACE"
    )
    weighted = metadata(binding, "custom_normals").choose(shading, of_face) * graph.attribute(
        WEIGHT, "FLOAT"
    )
    return cage.store(
        NORMAL, weighted.total(row(binding, "fan", graph.index), "CORNER").unit(), "CORNER"
    )


@subgroup
def _mitre(binding: Value, group: Value) -> Value:
    """The direction that a group of corners shares."""
    graph, inverse_scale = binding.graph, metadata(binding, "inverse_scale")
    normal = (graph.attribute(NORMAL) * inverse_scale).unit()
    mitre = _solve(normal, _one(binding), graph.attribute(WEIGHT, "FLOAT"), group, domain="CORNER")
    mitre = mitre * LONGEST_MITRE / mitre.length().math("MAXIMUM", LONGEST_MITRE)
    return metadata(binding, "creased").choose(mitre, normal) * inverse_scale


@subgroup
def _with_directions(cage: Value, binding: Value) -> Value:
    vertex = row(binding, "welded", row(binding, "vertex", cage.graph.index))
    return cage.store(DIRECTION, _mitre(binding, vertex), "CORNER")


@subgroup
def _with_uprights(half_edges: Value, cage: Value, binding: Value) -> Value:
    graph = cage.graph
    cage = cage.store(UPRIGHT, _mitre(binding, row(binding, "sector", graph.index)), "CORNER")
    corner = column(graph, "half_edge_corner")
    return half_edges.store("e", cage.sample(graph.attribute(UPRIGHT), corner, "CORNER"))


@subgroup
def _with_spreads(half_edges: Value) -> Value:
    graph = half_edges.graph
    normal, edge = graph.attribute("n"), column(graph, "half_edge_edge")
    spread, both = spread_between(
        normal, normal.at(column(graph, "half_edge_next")), metadata(half_edges, "inverse_scale")
    )
    shared = spread.total(edge, "POINT") / both.total(edge, "POINT")
    return half_edges.store("spread", metadata(half_edges, "creased").choose(shared, spread))


@subgroup
def _with_bulges(half_edges: Value) -> Value:
    graph = half_edges.graph
    vertex, mask, following, edge = (
        column(graph, f"half_edge_{name}") for name in ("vertex", "mask", "next", "edge")
    )
    position, normal = graph.attribute("p"), graph.attribute("n")
    rises = vertex.compare("LESS_THAN", vertex.at(following))
    chord = (position.at(following) - position) * (rises * 2.0 - 1.0)
    ends = rises.choose(normal, normal.at(following)), rises.choose(normal.at(following), normal)
    low, high = (
        metadata(half_edges, "creased").choose(
            _solve(end, chord.dot(end), _one(half_edges), edge, domain="POINT"),
            end * chord.dot(end),
        )
        for end in ends
    )
    strength = phong_strength(half_edges, [mask, mask.at(following)])
    suppleness = 1.0 - column(graph, "half_edge_stiffness")
    return half_edges.store("bulge", (high - low) * (strength * suppleness))


@subgroup
def controls(cage: Value, binding: Value) -> Value:
    graph = cage.graph
    cage = _with_directions(_with_normals(cage, binding), binding)
    half_edges = binding.store("p", cage.sample(graph.position, column(graph, "half_edge_vertex")))
    corner = column(graph, "half_edge_corner")
    joint = column(graph, "half_edge_joint")
    at_vertex = joint.compare("EQUAL", 0).choose(corner, joint - 1.0)
    for name, source, index in (("n", NORMAL, corner), ("d", DIRECTION, at_vertex)):
        half_edges = half_edges.store(name, cage.sample(graph.attribute(source), index, "CORNER"))
    half_edges = metadata(binding, "upright").choose(
        _with_uprights(half_edges, cage, binding), half_edges
    )
    mitre = (graph.attribute("d") / metadata(binding, "inverse_scale")).length()
    half_edges = _with_spreads(half_edges.store("mitre", mitre))
    return (
        metadata(binding, "phong")
        .math("GREATER_THAN", 0.0)
        .choose(_with_bulges(half_edges), half_edges)
    )
