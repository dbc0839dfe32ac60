"""Moves a stored result with the live cage, as native/core/evaluate.h would place it."""

from ..blender.graph import Value, subgroup
from . import coefficients
from .controls import controls
from .tables import column, fact, place


def _bilinear_terms(places: Value) -> Value:
    u, v, _ = places.xyz()
    return u.graph.vector(u, v, u * v)


@subgroup
def _pairs_of_weights(places: Value, quad: Value) -> tuple[Value, Value]:
    vector, (u, v, _) = places.graph.vector, places.xyz()
    w2 = u * v * quad
    w1, w3 = u - w2, v - w2
    w0 = 1.0 - u - w3
    return vector(w0, w1, w2) * vector(w1, w2, w3), vector(w0, w1, 0.0) * w3


@subgroup
def _position(slots: Value, patches: Value) -> Value:
    graph = slots.graph

    def of_patch(field: Value) -> Value:
        return patches.sample(field, place(graph, "vertex_patches"))

    places = place(graph, "vertex_patch_uvs")
    pairs = _pairs_of_weights(places, of_patch(coefficients.is_quad(slots)))
    first, last = (
        each.dot(of_patch(spread))
        for each, spread in zip(pairs, coefficients.spreads(slots), strict=True)
    )
    flat, direction = (
        of_patch(coefficients.bilinear(slots, graph.attribute(name))).transform(
            _bilinear_terms(places)
        )
        for name in "pd"
    )
    mitre = of_patch(coefficients.mitres(slots)).transform(_bilinear_terms(places)).xyz()[0]
    share = (direction / fact(slots, "inverse_scale")).length() / mitre
    squared_length = (1.0 - first - last).math("MAXIMUM", share * share).math("MAXIMUM", 0.01)
    position = flat + direction * (places.xyz()[2] * squared_length.math("INVERSE_SQRT"))
    first, last = (
        of_patch(bulge).transform(each)
        for each, bulge in zip(pairs, coefficients.bulges(slots), strict=True)
    )
    position = (
        fact(slots, "phong").math("GREATER_THAN", 0.0).choose(position + first + last, position)
    )
    slide = of_patch(coefficients.tangents(slots)).transform(place(graph, "vertex_tangent_offsets"))
    return fact(slots, "slides").choose(position + slide, position)


@subgroup
def _normal(slots: Value, patches: Value, patch: Value, places: Value) -> Value:
    """Keeps the stored normal's lean from the cage's interpolated one."""
    graph = slots.graph
    stored, posed = (
        patches.sample(coefficients.bilinear(slots, normals), patch)
        .transform(_bilinear_terms(places))
        .unit()
        for normals in (column(graph, "slot_normal"), graph.attribute("n"))
    )
    normal = graph.attribute("custom_normal")
    upright = normal.dot(stored)
    lean = patches.sample(coefficients.slopes(slots), patch).transform(normal - stored * upright)
    return (lean + posed * (upright - lean.dot(posed))).unit()


@subgroup
def follow(cage: Value, result: Value, binding: Value) -> Value:
    graph, slots = cage.graph, controls(cage, binding)
    patches = graph.node("GeometryNodePoints", fact(binding, "patch_count"))
    for domain, patch, places in (
        ("point", "vertex_patches", "vertex_patch_uvs"),
        ("corner", "face_patches", "corner_patch_uvs"),
    ):
        normal = _normal(slots, patches, place(graph, patch), place(graph, places))
        result = fact(binding, f"{domain}_normals").choose(
            result.store("custom_normal", normal, domain.upper()), result
        )
    return graph.node(
        "GeometryNodeSetPosition", {"Geometry": result, "Position": _position(slots, patches)}
    )
