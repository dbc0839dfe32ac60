"""Moves a stored result with the live cage, as the core's surface rule would place it."""

from ..blender.graph import Graph, Value, subgroup
from . import coefficients
from .tables import NORMAL_DOMAINS, PREFIX, REST_NORMAL, column, coordinate, metadata

POSED = PREFIX + "posed_normal"
"""The posed cage's blended normal, kept for both the position and the shading normal."""
AT_VERTICES, AT_CORNERS = PREFIX + "turned_at_vertices", PREFIX + "turned_at_corners"


def _patches(half_edges: Value) -> Value:
    """A point for each patch, on which to evaluate its coefficients."""
    return half_edges.graph.node("GeometryNodePoints", metadata(half_edges, "patch_count"))


@subgroup
def _corners(half_edges: Value, patch: Value, patch_uvs: Value) -> tuple[Value, ...]:
    """The rows of a patch's four corners, their weights, and whether it is a quad."""
    graph, (u, v, _) = half_edges.graph, patch_uvs.xyz()
    rows = [graph.math("MULTIPLY_ADD", patch, 4.0, float(k)).whole() for k in range(4)]
    quad = _patches(half_edges).sample(coefficients.is_quad(half_edges), patch)
    third = metadata(half_edges, "only_triangles").choose(v, v * (1.0 - (1.0 - u) * quad))
    second = metadata(half_edges, "only_triangles").choose(u, u - third * quad)
    fourth = v - third
    return *rows, 1.0 - v - second, second, third, fourth, quad


class _Point:
    """Where elements of the result lie on their patches. Blender's nodes are quicker with vectors
    than with matrices, so values are blended corner by corner."""

    def __init__(self, half_edges: Value, patch: Value, patch_uvs: Value) -> None:
        self._half_edges, self._patch = half_edges, patch
        *parts, self.quad = _corners(half_edges, patch, patch_uvs)
        self._rows, self._weights = parts[:4], parts[4:]

    def at_corners(self, field: Value) -> list[Value]:
        return [self._half_edges.sample(field, row) for row in self._rows]

    def of_patch(self, field: Value) -> Value:
        return _patches(self._half_edges).sample(field, self._patch)

    def _sum(self, values: list[Value], weights: list[Value]) -> Value:
        """Terms past the third are 0 in a triangle."""
        terms = [value * weight for value, weight in zip(values, weights, strict=True)]
        three = terms[0] + terms[1] + terms[2]
        return metadata(self._half_edges, "only_triangles").choose(three, sum(terms[3:], three))

    def blend(self, field: Value) -> Value:
        return self._sum(self.at_corners(field), self._weights)

    def over_pairs(self, of_sides: Value, across: Value) -> Value:
        """The sum over pairs of corners of their value times both weights. A quad's two diagonals
        have equal products of weights, so `across` is the sum of theirs."""
        a, b, c, d = self._weights
        last = metadata(self._half_edges, "only_triangles").choose(a, self.quad.choose(d, a))
        values = [*self.at_corners(of_sides), self.of_patch(across)]
        return self._sum(values, [a * b, b * c, c * last, d * a, b * d])


@subgroup
def _slide(direction: Value, along_u: Value, along_v: Value) -> Value:
    """The slide of native/core/surface/carrying.h, from the flat patch's derivatives."""
    graph = direction.graph
    along = coordinate(graph, "vertex_tangent_offsets")
    (a, b, _), (c, d, _) = along.xyz(), coordinate(graph, "vertex_band_terms").xyz()
    first, second = along_u * a + along_v * b, along_u * c + along_v * d
    heading = (first + direction.unit().cross(second)).unit()
    return heading * (along.dot(along) + c * c + d * d).math("SQRT")


@subgroup
def _tangent_offset(
    half_edges: Value, direction: Value, quad: Value, a: Value, b: Value, c: Value, d: Value
) -> Value:
    """a to d are the positions of the patch's corners."""
    graph, only_triangles = half_edges.graph, metadata(half_edges, "only_triangles")
    twist = (c - d - (b - a)) * quad

    def derivatives(u: Value | float, v: Value | float) -> list[Value]:
        return [
            only_triangles.choose(end - a, end - a + twist * share)
            for end, share in ((b, v), (d, u))
        ]

    u, v, _ = coordinate(graph, "vertex_patch_uvs").xyz()
    x, y, _ = coordinate(graph, "vertex_tangent_offsets").xyz()
    along_u, along_v = derivatives(0.5, 0.5)
    slide = _slide(direction, *derivatives(u, v))
    return metadata(half_edges, "upright").choose(slide, along_u * x + along_v * y)


@subgroup
def _lengthening(half_edges: Value, direction: Value, mitre: Value, spread: Value) -> Value:
    share = (direction / metadata(half_edges, "inverse_scale")).length() / mitre
    least = (share * share).math("MINIMUM", 1.0).math("MAXIMUM", 0.01)
    return (1.0 - spread).math("MAXIMUM", least).math("INVERSE_SQRT")


@subgroup
def _is_plain(half_edges: Value) -> Value:
    """Whether the direction is the normal everywhere, as on most characters. It then needs neither
    blending nor mitres."""
    inverse_scale, mitre = (
        metadata(half_edges, "inverse_scale"),
        half_edges.graph.attribute("mitre", "FLOAT"),
    )
    is_stretched = (inverse_scale - inverse_scale.xyz()[0]).length()
    lacks_normals = half_edges.anywhere(mitre.math("LESS_THAN", 0.5), "POINT")
    is_creased = metadata(half_edges, "creased") | metadata(half_edges, "upright")
    return ~(is_creased | is_stretched | lacks_normals)


@subgroup
def _position(half_edges: Value) -> Value:
    graph = half_edges.graph
    point = _Point(half_edges, *_coordinates(graph, "point"))
    flat, direction, upright = (point.blend(graph.attribute(name)) for name in "pde")
    has_bands = metadata(half_edges, "upright")
    turn = (upright - direction) * coordinate(graph, "vertex_band_terms").xyz()[2]
    direction = has_bands.choose(direction + turn, direction)

    height, spread = (
        coordinate(graph, "vertex_patch_uvs").xyz()[2],
        graph.attribute("spread", "FLOAT"),
    )
    lengthened = height * _lengthening(
        half_edges,
        direction,
        point.blend(graph.attribute("mitre", "FLOAT")),
        point.over_pairs(spread, coefficients.diagonal_spread(half_edges)),
    )
    # Flat faces need no lengthening. Skipping it makes up for the time that slides take.
    has_spreads = half_edges.anywhere(spread.math("GREATER_THAN", 1e-9), "POINT")
    offset = direction * has_bands.choose(has_spreads, 1.0).choose(lengthened, height)
    normal, unit = graph.attribute(POSED), metadata(half_edges, "inverse_scale").xyz()[0]
    along_normal = normal * (height * unit / normal.length().math("MAXIMUM", 0.1))
    is_plain = metadata(half_edges, "point_normals") & _is_plain(half_edges)
    position = flat + is_plain.choose(along_normal, offset)

    bulge = point.over_pairs(graph.attribute("bulge"), coefficients.diagonal_bulge(half_edges))
    has_phong = metadata(half_edges, "phong").math("GREATER_THAN", 0.0)
    position = has_phong.choose(position + bulge, position)
    corners = point.at_corners(graph.attribute("p"))
    slide = _tangent_offset(half_edges, direction, point.quad, *corners)
    return metadata(half_edges, "tangent_offsets").choose(position + slide, position)


def _coordinates(graph: Graph, domain: str) -> tuple[Value, Value]:
    """Each element's patch, and its place there. Any place will do for a flat face."""
    names = (
        ("vertex_patches", "vertex_patch_uvs")
        if domain == "point"
        else ("face_patches", "corner_patch_uvs")
    )
    return coordinate(graph, names[0]), coordinate(
        graph, names[1]
    ) if domain != "face" else graph.vector()


@subgroup
def base_normal(half_edges: Value, *, domain: str) -> Value:
    """The posed cage's interpolated normal."""
    graph = half_edges.graph
    return _Point(half_edges, *_coordinates(graph, domain)).blend(graph.attribute("n")).unit()


@subgroup
def _normal(half_edges: Value, posed: Value, normal: Value, *, domain: str) -> Value:
    """The posed shading normal, perturbed from the cage's interpolated one as `normal` was."""
    graph = half_edges.graph
    point = _Point(half_edges, *_coordinates(graph, domain))
    stored = point.blend(column(graph, "half_edge_normal")).unit()
    if domain == "point":
        has_it = metadata(half_edges, "base_normals").compare(
            "EQUAL", NORMAL_DOMAINS.index(domain) + 1
        )
        stored = has_it.choose(graph.attribute(REST_NORMAL), stored)
    upright = normal.dot(stored)
    slopes = point.of_patch(coefficients.slopes(half_edges))
    perturbation = slopes.transform(normal - stored * upright)
    return (perturbation + posed * (upright - perturbation.dot(posed))).unit()


@subgroup
def _with_corner_normals(half_edges: Value, result: Value, posed: Value) -> Value:
    """Corners are six times as many as vertices, so only those on creases are turned one by one."""
    graph = result.graph
    shared = coordinate(graph, "vertex_normals")
    result = result.store(AT_VERTICES, _normal(half_edges, posed, shared, domain="point"))
    result = result.store(AT_CORNERS, graph.attribute(AT_VERTICES), "CORNER")
    is_own = graph.node("GeometryNodeFieldOnDomain", ~shared.length(), data_type="BOOLEAN")
    base = base_normal(half_edges, domain="corner")
    own = _normal(half_edges, base, graph.attribute("custom_normal"), domain="corner")
    result = result.store(AT_CORNERS, own, "CORNER", where=is_own)
    return result.store("custom_normal", graph.attribute(AT_CORNERS), "CORNER")


@subgroup
def follow(half_edges: Value, result: Value) -> Value:
    """`half_edges` has the controls of the live cage."""
    graph = result.graph
    blended = _Point(half_edges, *_coordinates(graph, "point")).blend(graph.attribute("n"))
    posed = graph.attribute(POSED).unit()
    normal = _normal(half_edges, posed, graph.attribute("custom_normal"), domain="point")
    turned = result.store(POSED, blended).store("custom_normal", normal)
    result = metadata(half_edges, "point_normals").choose(turned, result)
    turned = _with_corner_normals(half_edges, result, blended.unit())
    result = metadata(half_edges, "corner_normals").choose(turned, result)
    return graph.node(
        "GeometryNodeSetPosition", {"Geometry": result, "Position": _position(half_edges)}
    )
