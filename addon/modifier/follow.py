"""Moves a stored result with the live cage, as the core's surface rule would place it."""

from ..blender.graph import Value, subgroup
from . import coefficients
from .controls import controls
from .tables import column, coordinate, metadata


def _bilinear_terms(patch_uvs: Value) -> Value:
    u, v, _ = patch_uvs.xyz()
    return u.graph.vector(u, v, u * v)


@subgroup
def _pairs_of_weights(patch_uvs: Value, quad: Value) -> tuple[Value, Value]:
    vector, (u, v, _) = patch_uvs.graph.vector, patch_uvs.xyz()
    w2 = u * v * quad
    w1, w3 = u - w2, v - w2
    w0 = 1.0 - u - w3
    return vector(w0, w1, w2) * vector(w1, w2, w3), vector(w0, w1, 0.0) * w3


@subgroup
def _position(half_edges: Value, patches: Value) -> Value:
    graph = half_edges.graph

    def of_patch(field: Value) -> Value:
        return patches.sample(field, coordinate(graph, "vertex_patches"))

    patch_uvs = coordinate(graph, "vertex_patch_uvs")
    pairs = _pairs_of_weights(patch_uvs, of_patch(coefficients.is_quad(half_edges)))
    first, last = (
        each.dot(of_patch(spread))
        for each, spread in zip(pairs, coefficients.spreads(half_edges), strict=True)
    )
    flat, direction = (
        of_patch(coefficients.bilinear(half_edges, graph.attribute(name))).transform(
            _bilinear_terms(patch_uvs)
        )
        for name in "pd"
    )
    mitre = of_patch(coefficients.mitres(half_edges)).transform(_bilinear_terms(patch_uvs)).xyz()[0]
    share = (direction / metadata(half_edges, "inverse_scale")).length() / mitre
    squared_length = (1.0 - first - last).math("MAXIMUM", share * share).math("MAXIMUM", 0.01)
    position = flat + direction * (patch_uvs.xyz()[2] * squared_length.math("INVERSE_SQRT"))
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
    return metadata(half_edges, "tangent_offsets").choose(position + tangent_offset, position)


@subgroup
def _normal(half_edges: Value, patches: Value, patch: Value, patch_uvs: Value) -> Value:
    """The posed shading normal, perturbed from the cage's interpolated one as the stored was."""
    graph = half_edges.graph
    stored, posed = (
        patches.sample(coefficients.bilinear(half_edges, normals), patch)
        .transform(_bilinear_terms(patch_uvs))
        .unit()
        for normals in (column(graph, "half_edge_normal"), graph.attribute("n"))
    )
    normal = graph.attribute("custom_normal")
    upright = normal.dot(stored)
    perturbation = patches.sample(coefficients.slopes(half_edges), patch).transform(
        normal - stored * upright
    )
    return (perturbation + posed * (upright - perturbation.dot(posed))).unit()


@subgroup
def follow(cage: Value, result: Value, binding: Value) -> Value:
    graph, half_edges = cage.graph, controls(cage, binding)
    patches = graph.node("GeometryNodePoints", metadata(binding, "patch_count"))
    for domain, patch, patch_uvs in (
        ("point", "vertex_patches", "vertex_patch_uvs"),
        ("corner", "face_patches", "corner_patch_uvs"),
    ):
        normal = _normal(
            half_edges, patches, coordinate(graph, patch), coordinate(graph, patch_uvs)
        )
        result = metadata(binding, f"{domain}_normals").choose(
            result.store("custom_normal", normal, domain.upper()), result
        )
    return graph.node(
        "GeometryNodeSetPosition", {"Geometry": result, "Position": _position(half_edges, patches)}
    )
