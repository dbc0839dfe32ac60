"""Moves a stored result with the live cage, as the core's surface rule would place it."""

from ..blender.graph import Graph, Value, subgroup
from . import coefficients
from .tables import column, coordinate, metadata


def _bilinear_terms(patch_uvs: Value) -> Value:
    u, v, _ = patch_uvs.xyz()
    return u.graph.vector(u, v, u * v)


def _patches(half_edges: Value) -> Value:
    """A point for each patch, on which to evaluate its coefficients."""
    return half_edges.graph.node("GeometryNodePoints", metadata(half_edges, "patch_count"))


@subgroup
def _pairs_of_weights(patch_uvs: Value, quad: Value) -> tuple[Value, Value]:
    vector, (u, v, _) = patch_uvs.graph.vector, patch_uvs.xyz()
    w2 = u * v * quad
    w1, w3 = u - w2, v - w2
    w0 = 1.0 - u - w3
    return vector(w0, w1, w2) * vector(w1, w2, w3), vector(w0, w1, 0.0) * w3


@subgroup
def _slide(flat: Value, direction: Value, u: Value, v: Value) -> Value:
    """The slide of native/core/surface/carrying.h. `flat` is the matrix of the bilinear patch."""
    graph = flat.graph
    along, across = (
        coordinate(graph, name) for name in ("vertex_tangent_offsets", "vertex_band_terms")
    )
    twist, (a, b, _), (c, d, _) = graph.vector(v, u), along.xyz(), across.xyz()
    first, second = (
        graph.node("FunctionNodeTransformDirection", graph.vector(*multiples), flat)
        for multiples in ((a, b, along.dot(twist)), (c, d, across.dot(twist)))
    )
    heading = (first + direction.unit().cross(second)).unit()
    return heading * graph.vector(c, d, along.length()).length()


@subgroup
def _position(half_edges: Value) -> Value:
    graph, patches = half_edges.graph, _patches(half_edges)

    def of_patch(field: Value) -> Value:
        return patches.sample(field, coordinate(graph, "vertex_patches"))

    patch_uvs = coordinate(graph, "vertex_patch_uvs")
    pairs = _pairs_of_weights(patch_uvs, of_patch(coefficients.is_quad(half_edges)))
    first, last = (
        each.dot(of_patch(spread))
        for each, spread in zip(pairs, coefficients.spreads(half_edges), strict=True)
    )
    has_bands = metadata(half_edges, "upright")
    terms, (u, v, height) = _bilinear_terms(patch_uvs), patch_uvs.xyz()
    matrices = [
        of_patch(coefficients.bilinear(half_edges, graph.attribute(name))) for name in "pde"
    ]
    flat, direction, upright = (each.transform(terms) for each in matrices)
    turn = (upright - direction) * coordinate(graph, "vertex_band_terms").xyz()[2]
    direction = has_bands.choose(direction + turn, direction)
    mitre = of_patch(coefficients.mitres(half_edges)).transform(terms).xyz()[0]
    share = (direction / metadata(half_edges, "inverse_scale")).length() / mitre
    least = (share * share).math("MINIMUM", 1.0).math("MAXIMUM", 0.01)
    lengthened = height * (1.0 - first - last).math("MAXIMUM", least).math("INVERSE_SQRT")
    # Flat faces need no lengthening. Skipping it makes up for the time that slides take.
    spread = graph.attribute("spread", "FLOAT")
    has_spreads = half_edges.anywhere(spread.math("GREATER_THAN", 1e-9), "POINT")
    position = flat + direction * has_bands.choose(has_spreads, 1.0).choose(lengthened, height)
    first, last = (
        of_patch(bulge).transform(each)
        for each, bulge in zip(pairs, coefficients.bulges(half_edges), strict=True)
    )
    position = (
        metadata(half_edges, "phong")
        .math("GREATER_THAN", 0.0)
        .choose(position + first + last, position)
    )
    tangent_offset = of_patch(coefficients.tangents(half_edges)).transform(
        coordinate(graph, "vertex_tangent_offsets")
    )
    tangent_offset = has_bands.choose(_slide(matrices[0], direction, u, v), tangent_offset)
    return metadata(half_edges, "tangent_offsets").choose(position + tangent_offset, position)


@subgroup
def _interpolated(half_edges: Value, normals: Value, patch: Value, patch_uvs: Value) -> Value:
    matrices = _patches(half_edges).sample(coefficients.bilinear(half_edges, normals), patch)
    return matrices.transform(_bilinear_terms(patch_uvs)).unit()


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
    return _interpolated(half_edges, graph.attribute("n"), *_coordinates(graph, domain))


@subgroup
def _normal(half_edges: Value, patch: Value, patch_uvs: Value) -> Value:
    """The posed shading normal, perturbed from the cage's interpolated one as the stored was."""
    graph = half_edges.graph
    stored, posed = (
        _interpolated(half_edges, normals, patch, patch_uvs)
        for normals in (column(graph, "half_edge_normal"), graph.attribute("n"))
    )
    normal = graph.attribute("custom_normal")
    upright = normal.dot(stored)
    perturbation = (
        _patches(half_edges)
        .sample(coefficients.slopes(half_edges), patch)
        .transform(normal - stored * upright)
    )
    return (perturbation + posed * (upright - perturbation.dot(posed))).unit()


@subgroup
def follow(half_edges: Value, result: Value) -> Value:
    """`half_edges` has the controls of the live cage."""
    graph = result.graph
    for domain in ("point", "corner"):
        normal = _normal(half_edges, *_coordinates(graph, domain))
        result = metadata(half_edges, f"{domain}_normals").choose(
            result.store("custom_normal", normal, domain.upper()), result
        )
    return graph.node(
        "GeometryNodeSetPosition", {"Geometry": result, "Position": _position(half_edges)}
    )
