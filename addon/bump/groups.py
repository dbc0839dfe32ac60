"""The shader node groups that all render materials share."""

import functools
from collections.abc import Callable
from typing import Any

import bpy

from microtess import __version__

from ..blender.graph import Graph, Value
from ..modifier import tables

BUILT_BY = "microtess_shader_group"
ONES = (1.0, 1.0, 1.0)
# Above this value sRGB is a power curve, and below it a line of this slope.
SRGB_KNEE, SRGB_SLOPE = 0.04045, 12.92

Builder = Callable[..., tuple[Value, ...]]


def _shared(*input_types: str) -> Callable[[Builder], Builder]:
    """Puts what a function builds into a group, which a file has once."""

    def decorate(function: Builder) -> Builder:
        name = f".Microtess {function.__name__.replace('_', ' ')}"

        def build() -> Any:
            tree = bpy.data.node_groups.new(name, "ShaderNodeTree")
            tree[BUILT_BY] = f"{name} {__version__}"
            for kind in input_types:
                tree.interface.new_socket("Value", socket_type=f"NodeSocket{kind}")
            graph = Graph(tree)
            first = graph.node("NodeGroupInput")
            results = function(graph, *map(first.output, range(len(input_types))))
            for each in results:
                kind = "NodeSocketFloat" if each.socket.type == "VALUE" else "NodeSocketVector"
                tree.interface.new_socket("Result", in_out="OUTPUT", socket_type=kind)
            graph.node("NodeGroupOutput", *results)
            graph.arrange()
            return tree

        @functools.wraps(function)
        def call(graph: Graph, *inputs: Any) -> tuple[Value, ...]:
            stamp = f"{name} {__version__}"
            found = (each for each in bpy.data.node_groups if each.get(BUILT_BY) == stamp)
            first = graph.node("ShaderNodeGroup", *inputs, node_tree=next(found, None) or build())
            return tuple(map(first.output, range(len(first.socket.node.outputs))))

        return call

    return decorate


def attribute(graph: Graph, name: str) -> Value:
    return graph.node("ShaderNodeAttribute", attribute_name=name).output("Vector")


def as_vector(value: Value) -> Value:
    """A colour or a number, as a vector input would take it."""
    return value if value.socket.type == "VECTOR" else value + (0.0, 0.0, 0.0)  # noqa: RUF005


def geometry(graph: Graph, name: str) -> Value:
    return graph.node("ShaderNodeNewGeometry").output(name)


def to_world(value: Value, kind: str) -> Value:
    """`kind` is POINT, VECTOR or NORMAL."""
    return value.graph.node(
        "ShaderNodeVectorTransform",
        value,
        vector_type=kind,
        convert_from="OBJECT",
        convert_to="WORLD",
    )


def to_object(normal: Value) -> Value:
    spaces = {"convert_from": "WORLD", "convert_to": "OBJECT"}
    return normal.graph.node("ShaderNodeVectorTransform", normal, vector_type="NORMAL", **spaces)


def _or_else(normal: Value, otherwise: Value, stored: Value) -> Value:
    """For a mesh that lacks the attribute, as after a Remesh."""
    return otherwise + (normal - otherwise) * stored.length().math("GREATER_THAN", 0.001)


@_shared()
def rest_normal(graph: Graph) -> tuple[Value, ...]:
    """The normal that the displacement was evaluated with, in the object and in the world."""
    stored = attribute(graph, tables.REST_NORMAL)
    own = graph.node("ShaderNodeTexCoord").output("Normal")
    normal = _or_else(stored.unit(), own, stored)
    return normal, to_world(normal, "NORMAL").unit()


@_shared()
def face_normal(graph: Graph) -> tuple[Value, ...]:
    """The rest normal in the object, as a bump's three samples all see it."""
    stored = attribute(graph, tables.FACE_NORMAL)
    return (_or_else(stored.unit(), graph.node("ShaderNodeTexCoord").output("Normal"), stored),)


def _gradient(value: Value, facet: Value) -> Value:
    """A value's gradient along the facet, which no node but Bump can measure."""
    distance = 0.1
    inputs = {"Height": value, "Normal": facet, "Distance": distance}
    bumped = value.graph.node("ShaderNodeBump", inputs)
    if width := bumped.socket.node.inputs.get("Filter Width"):
        # The value is linear, so a wide step is exact and loses the fewest digits.
        width.default_value = 1
    return (facet - bumped / bumped.dot(facet)) / distance


@_shared()
def base_normal(graph: Graph) -> tuple[Value, ...]:
    """The undisplaced surface's normal, in the world.

    Modifiers and edits move a mesh but leave its attributes. So the stored normal is turned as each
    facet has turned since, which the gradients of the stored positions tell.
    """
    stored, facet = attribute(graph, tables.BASE_NORMAL), geometry(graph, "True Normal")
    normal = to_world(stored, "NORMAL")
    before = to_world(attribute(graph, tables.STORED_POSITION), "VECTOR")
    x, y, z = (_gradient(each, facet) for each in before.xyz())
    old_facet = graph.vector(*(facet.dot(each) for each in (y.cross(z), z.cross(x), x.cross(y))))
    upright = normal.dot(old_facet).math("ABSOLUTE") / old_facet.length().math("SQRT")
    parts = normal.xyz()
    along = x * parts[0] + y * parts[1] + z * parts[2]
    turned = along * (1.0 - geometry(graph, "Backfacing") * 2.0) + facet * upright
    return (_or_else(turned.unit(), geometry(graph, "Normal"), turned * stored.length()),)


@_shared("Vector", "Vector")
def rebased(graph: Graph, normal: Value, base: Value) -> tuple[Value, ...]:
    """A normal map's normal, turned by the shortest way from the mesh's own normal to `base`."""
    own = geometry(graph, "Normal")
    middle = own + base
    share = middle.dot(normal) / (own.dot(base) + 1.0).math("MAXIMUM", 0.01)
    return ((normal - middle * share + base * (own.dot(normal) * 2.0)).unit(),)


def _saturated(value: Value) -> Value:
    return value.math("MAXIMUM", 0.0).math("MINIMUM", 1.0)


@_shared("Vector", "Vector", "Float")
def box_sides(graph: Graph, point: Value, normal: Value, blend: Value) -> tuple[Value, ...]:
    """The weights of Cycles' Box projection for a given normal, then each side's coordinates."""
    sizes = normal.math("ABSOLUTE")
    n = (sizes / sizes.dot(ONES)).xyz()
    limit, width = (blend + 1.0) * 0.5, blend.math("MAXIMUM", 1e-6)

    def against(a: int, b: int) -> Value:
        return _saturated((n[a] / (n[a] + n[b]) - (1.0 - limit)) / width)

    # The sides blend in pairs, except in the triangle where all three come close.
    of_three = (graph.vector(*n) * (2.0 - limit) + (limit - 1.0)) / width
    in_pairs = graph.vector(
        *(against(a, (a + 1) % 3).math("MINIMUM", against(a, (a + 2) % 3)) for a in range(3))
    )
    faint = graph.vector(*(n[a].math("LESS_THAN", (1.0 - limit) * (1.0 - n[a])) for a in range(3)))
    in_pairs = in_pairs - in_pairs * faint
    is_pair = faint.length().math("GREATER_THAN", 0.0)
    mixed = of_three + (in_pairs / in_pairs.dot(ONES) - of_three) * is_pair

    def flipped(value: Value, where: Value) -> Value:
        return value + (1.0 - value * 2.0) * where

    (x, y, z), facing = point.xyz(), normal.xyz()
    return (
        mixed,
        graph.vector(flipped(y, facing[0].math("LESS_THAN", 0.0)), z),
        graph.vector(flipped(x, facing[1].math("GREATER_THAN", 0.0)), z),
        graph.vector(flipped(y, facing[2].math("GREATER_THAN", 0.0)), x),
    )


def _power(colour: Value, exponent: float) -> Value:
    graph = colour.graph
    return graph.vector(*(each.math("POWER", exponent) for each in colour.xyz()))


@_shared("Vector")
def to_srgb(_graph: Graph, linear: Value) -> tuple[Value, ...]:
    curve = (_power(linear, 1 / 2.4) * 1.055 - 0.055).math("MAXIMUM", SRGB_KNEE)
    return (curve.math("MINIMUM", linear * SRGB_SLOPE),)


@_shared("Vector")
def from_srgb(_graph: Graph, stored: Value) -> tuple[Value, ...]:
    curve = _power((stored.math("MAXIMUM", SRGB_KNEE) + 0.055) / 1.055, 2.4)
    return (curve + (stored.math("MINIMUM", SRGB_KNEE) - SRGB_KNEE) / SRGB_SLOPE,)
