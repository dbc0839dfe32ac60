"""Shader nodes that turn a micro-mesh's tilts into normals, and a material's normals into tilts.

A tilt is stored in the space of the bake, and shaders have no node for how a surface has turned
since. But each vertex also has its place in that space. A Bump node finds which way one coordinate
of that place grows across the surface now, and three of them give the whole turn.
"""

from typing import Any

import bpy

from microtess.core import Array
from microtess.micro.palette import TILT

from ..blender.graph import Graph, Value
from ..rebuild.colours import ATTRIBUTES, TILT_SPACE

GROUP = "Microtess Tilt"


def _attribute(graph: Graph, name: str) -> Value:
    return graph.node("ShaderNodeAttribute", attribute_name=name).output("Vector")


def _tilted_normal(graph: Graph) -> Value:
    geometry = graph.node("ShaderNodeNewGeometry")
    normal, tilt = geometry.output("Normal"), _attribute(graph, ATTRIBUTES[TILT])
    parts = []
    for amount, coordinate in zip(tilt.xyz(), _attribute(graph, TILT_SPACE).xyz(), strict=True):
        bumped = graph.node("ShaderNodeBump", {"Height": coordinate, "Distance": 1.0})
        # Bump gives the normal less the gradient, at a length of 1.
        parts.append((normal - bumped * graph.math("DIVIDE", 1.0, bumped.dot(normal))) * amount)
    across = (parts[0] + parts[1] + parts[2]).unit() * tilt.length()
    return (across + normal * (1.0 - tilt.dot(tilt)).math("SQRT")).unit()


def group() -> Any:
    """The node group whose one output is the tilted normal."""
    tree = bpy.data.node_groups.get((GROUP, None))
    if tree is None:
        tree = bpy.data.node_groups.new(GROUP, "ShaderNodeTree")
        tree.interface.new_socket("Normal", in_out="OUTPUT", socket_type="NodeSocketVector")
        graph = Graph(tree)
        graph.node("NodeGroupOutput", _tilted_normal(graph))
        graph.arrange()
    return tree


def tilt_as_colour(tree: Any, mapped_normal: Any, to_cage: Array) -> Any:
    """A new output in a material's tree, with the tilt that another output's normal has, from 0 to
    1. `to_cage` is the 3 x 3 matrix from the world to the cage."""
    graph = Graph(tree)
    geometry, mapped = graph.node("ShaderNodeNewGeometry"), Value(graph, mapped_normal)
    mapped, normal = graph.math("ADD", mapped, (0.0, 0.0, 0.0)).unit(), geometry.output("Normal")
    tilt = mapped - normal * mapped.dot(normal)
    turned = graph.vector(*(tilt.dot(tuple(row)) for row in to_cage.tolist())).unit()
    return (turned * (tilt.length() * 0.5) + 0.5).socket
