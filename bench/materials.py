"""A material's nodes as a mesh, beside the same nodes in Geometry Nodes and beside Cycles."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph, Value

from . import scenes
from .scenes import Rows

STRENGTH = 0.05


class Nodes:
    """Builds the same tree in a material and in Geometry Nodes, which name a few things apart."""

    def __init__(self, tree: Any, maps: list[Any]) -> None:
        self.graph = Graph(tree)
        self._maps = maps
        self._is_shader = tree.type == "SHADER"

    def position(self) -> Value:
        if self._is_shader:
            return self.graph.node("ShaderNodeTexCoord").output("Object")
        return self.graph.position

    def paint(self) -> Value:
        if self._is_shader:
            return self.graph.node("ShaderNodeVertexColor", layer_name="Paint")
        return self.graph.attribute("Paint", "FLOAT_COLOR")

    def tiled(self, number: int, repeats: float) -> Value:
        graph, image = self.graph, self._maps[number]
        if self._is_shader:
            uv = graph.node("ShaderNodeTexCoord").output("UV")
            return graph.node("ShaderNodeTexImage", uv * repeats, image=image)
        return graph.node("GeometryNodeImageTexture", image, graph.attribute("UVMap") * repeats)

    def ramp(self, value: Value) -> Value:
        result = self.graph.new_node("ShaderNodeValToRGB", {0: value})
        ramp = result.socket.node.color_ramp
        ramp.interpolation, ramp.elements[0].position, ramp.elements[1].position = "EASE", 0.2, 0.8
        return result

    def mix(self, share: Value, a: Value, b: Value) -> Value:
        return self.graph.node("ShaderNodeMix", share, a, b)


def _ramped_map(nodes: Nodes) -> Value:
    return nodes.ramp(nodes.tiled(0, 4.0))


def _rock(nodes: Nodes) -> Value:
    """Boulders, warped cracks and grain."""
    node, p = nodes.graph.node, nodes.position()
    boulders = node("ShaderNodeTexNoise", p, 1.5, 6.0, 0.55)
    warped = (
        p
        + node("ShaderNodeTexNoise", p, 3.0, 2.0).output("Color").math("ADD", (-0.5, -0.5, -0.5))
        * 0.2
    )
    cracks = node("ShaderNodeTexVoronoi", warped, 4.0, feature="DISTANCE_TO_EDGE")
    grain = node("ShaderNodeTexNoise", p, 15.0, 3.0)
    return boulders * 3.0 + nodes.ramp(cracks * 8.0) * 0.3 + grain * 0.2


def _painted_blend(nodes: Nodes) -> Value:
    red, green, _ = nodes.paint().xyz()
    lower = nodes.mix(red, nodes.tiled(0, 4.0), nodes.tiled(1, 3.0))
    return nodes.mix(green, lower, nodes.tiled(2, 5.0))


Tree = Callable[[Nodes], Value]
TREES: dict[str, Tree] = {
    "A tiled map through a ramp": _ramped_map,
    "A layered procedural rock": _rock,
    "A painted blend of three maps": _painted_blend,
}


def _sphere(segments: int) -> Any:
    bpy.ops.mesh.primitive_uv_sphere_add(segments=segments, ring_count=segments // 2)
    bpy.ops.object.shade_smooth()
    obj = bpy.context.object
    colours = np.random.default_rng(0).uniform(size=4 * len(obj.data.vertices))
    obj.data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT").data.foreach_set(
        "color", colours
    )
    return obj


def _add_material(obj: Any, tree: Tree, maps: list[Any]) -> None:
    material = compat.new_node_material("Relief")
    material.displacement_method = "DISPLACEMENT"
    nodes = Nodes(material.node_tree, maps)
    offset = nodes.graph.node("ShaderNodeDisplacement", tree(nodes), 0.5, STRENGTH)
    nodes.graph.connect(material.node_tree.nodes["Material Output"], {"Displacement": offset})
    obj.data.materials.append(material)


def _seconds(obj: Any, set_level: Callable[[int], object], levels: int) -> tuple[int, float]:
    """The triangles, and the time that they take from the bare cage."""
    seconds = scenes.median_seconds(obj, lambda _: set_level(levels), 7, lambda: set_level(0))
    return scenes.triangle_count(scenes.evaluated(obj)), seconds


def _ours(obj: Any, levels: int) -> tuple[int, float]:
    ops = bpy.ops.microtess
    ops.add(factor=1, from_material=True)
    found = _seconds(obj, lambda level: ops.set(factor=1 << level), levels)
    ops.remove()
    return found


def _geometry_nodes(obj: Any, tree: Tree, maps: list[Any], levels: int) -> tuple[int, float]:
    group = bpy.data.node_groups.new("Peer", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        group.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    nodes = Nodes(group, maps)
    graph = nodes.graph
    mesh = graph.node("GeometryNodeSubdivideMesh", graph.node("NodeGroupInput"), 0)
    offset = graph.node("GeometryNodeInputNormal") * ((tree(nodes) - 0.5) * STRENGTH)
    moved = graph.node("GeometryNodeSetPosition", {"Geometry": mesh, "Offset": offset})
    graph.node("NodeGroupOutput", moved)
    obj.modifiers.new("Peer", "NODES").node_group = group
    socket = mesh.socket.node.inputs["Level"]
    found = _seconds(obj, lambda level: setattr(socket, "default_value", level), levels)
    obj.modifiers.clear()
    return found


def _cycles(obj: Any, levels: int) -> float:
    """A dicing rate far too fine, capped at the same level, gives the same number of triangles."""
    scene = bpy.context.scene
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.location.z, scene.camera.data.lens = 3, 5000
    scene.render.resolution_x = scene.render.resolution_y = 1000
    scene.render.use_border, scene.render.border_max_x, scene.render.border_max_y = True, 0.01, 0.01
    scene.cycles.offscreen_dicing_scale, scene.cycles.max_subdivisions = 1, levels
    return scenes.cycles_dicing_seconds(obj, 0.1)


def materials(segments: int = 64, levels: int = 5, size: int = 2048) -> Rows:
    """Three materials on a smooth-shaded 64 x 32 UV sphere, with 2048 x 2048 maps."""
    yield "", "Triangles", "Microtess", "Geometry Nodes", "Per triangle", "Cycles' dicing"
    with tempfile.TemporaryDirectory() as folder:
        for name, tree in TREES.items():
            scenes.empty_scene()
            maps = [scenes.noise_image(Path(folder), seed, size) for seed in range(3)]
            obj = _sphere(segments)
            _add_material(obj, tree, maps)
            (count, ours), (their_count, theirs) = (
                _ours(obj, levels),
                _geometry_nodes(obj, tree, maps, levels),
            )
            ratio = (theirs / their_count) / (ours / count)
            times = [f"{1000 * each:,.0f} ms" for each in (ours, theirs, _cycles(obj, levels))]
            yield name, f"{count:,}", *times[:2], f"**{ratio:.1f}x**", times[2]
