"""The nodes that bring values in, and those that only route them, beside Cycles."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender.graph import Graph, Value
from support.swatches import Swatches

ATTRIBUTES = {
    "single": ("FLOAT", "POINT", "value", 1),
    "pair": ("FLOAT2", "CORNER", "vector", 2),
    "triple": ("FLOAT_VECTOR", "FACE", "vector", 3),
    "whole": ("INT", "FACE", "value", 1),
    "flag": ("BOOLEAN", "FACE", "value", 1),
    "paint": ("FLOAT_COLOR", "POINT", "color", 4),
    "bytes": ("BYTE_COLOR", "CORNER", "color", 4),
}


def add_outputs(swatches, kind, outputs, **settings):
    for output in outputs:
        node = swatches.begin().node(f"ShaderNode{kind}", **settings)
        swatches.add(f"{kind} {settings} {output}", node.output(output))


def add_attributes(obj):
    faces, random = len(obj.data.polygons), np.random.default_rng(0)
    for name, (kind, domain, field, width) in ATTRIBUTES.items():
        values = random.uniform(0, 3 if kind == "INT" else 1, (faces, 1, width))
        if domain != "FACE":
            # Two values on opposite sides, so that the triangulation does not matter.
            values = values * np.array([1, 1, 0.4, 0.4])[:, None]
        values = (
            values.astype(int) if kind == "INT" else values > 0 if kind == "BOOLEAN" else values
        )
        obj.data.attributes.new(name, kind, domain).data.foreach_set(field, values.ravel())
    obj.data.attributes.default_color_name = "paint"
    obj.vertex_groups.new(name="group").add([v for v in range(4 * faces) if v % 4 < 2], 0.7, "ADD")


def test_coordinates_attributes_and_object_values(tmp_path):
    swatches, scene = Swatches(tmp_path), bpy.context.scene
    other = bpy.data.objects.new("Other", None)
    other.location, other.rotation_euler, other.scale = (1, 2, 3), (0.5, 0, 1), (2, 3, 4)
    scene.collection.objects.link(other)
    add_outputs(swatches, "TexCoord", ("Generated", "Normal", "UV", "Object"))
    add_outputs(swatches, "TexCoord", ("Object",), object=other)
    add_outputs(swatches, "UVMap", (0,), uv_map="Second")
    add_outputs(
        swatches, "NewGeometry", ("Position", "Normal", "True Normal", "Tangent", "Backfacing")
    )
    add_outputs(swatches, "Tangent", (0,), axis="X")
    add_outputs(swatches, "Tangent", (0,), direction_type="UV_MAP")
    add_outputs(swatches, "ObjectInfo", range(6))
    add_outputs(swatches, "Value", (0,))
    add_outputs(swatches, "RGB", (0,))
    for name in (*ATTRIBUTES, "Second", "position", "group"):
        add_outputs(swatches, "Attribute", (0, 2, 3), attribute_name=name)
    add_outputs(swatches, "Attribute", (0, 2), attribute_name="absent")
    for name in ("", "bytes", "absent"):
        add_outputs(swatches, "VertexColor", (0, 1), layer_name=name)
    for kind, name in (
        *(("OBJECT", each) for each in ("depth", "tint", "of mesh", "location", "absent")),
        ("INSTANCER", "depth"),
        ("VIEW_LAYER", "tide"),
    ):
        add_outputs(swatches, "Attribute", (0, 2, 3), attribute_type=kind, attribute_name=name)
    obj = swatches.make_object()
    add_attributes(obj)
    obj.name, obj.color, obj.pass_index = "Größe", (0.1, 0.2, 0.3, 0.4), 3
    obj["depth"], obj["tint"], obj.data["of mesh"], scene["tide"] = 0.7, (0.1, 0.5), 2, 0.25
    for material in obj.data.materials:
        material.pass_index = 2
    swatches.check()


def group_of(inputs, output_type, build):
    tree = bpy.data.node_groups.new("Group", "ShaderNodeTree")
    for kind in inputs:
        tree.interface.new_socket(kind, socket_type=f"NodeSocket{kind}")
    tree.interface.new_socket("Out", in_out="OUTPUT", socket_type=f"NodeSocket{output_type}")
    graph = Graph(tree)
    graph.node("NodeGroupOutput", build(graph, graph.node("NodeGroupInput")))
    return tree


def test_groups_reroutes_muting_and_conversions(tmp_path):
    swatches = Swatches(tmp_path)
    for inner in ("Float", "Vector", "Color", "Int", "Bool"):
        for outer in ("Float", "Color"):
            graph = swatches.begin()
            tree = group_of([inner], outer, lambda _, given: given)
            field = swatches.field(graph, "p", -2, 3)
            swatches.add(f"{inner} {outer}", graph.node("ShaderNodeGroup", field, node_tree=tree))

    square = group_of(["Float"], "Float", lambda _, x: x * x)
    nested = group_of(
        ["Float", "Float"],
        "Float",
        lambda graph, x: (
            graph.node("ShaderNodeGroup", x, node_tree=square)
            - graph.node("ShaderNodeGroup", x.output(1), node_tree=square)
        ),
    )
    graph = swatches.begin()
    x = graph.node("NodeReroute", graph.node("NodeReroute", swatches.field(graph, "p")))
    swatches.add("nested", graph.node("ShaderNodeGroup", x, 0.3, node_tree=nested))

    for hides in (False, True):
        texture = group_of(
            ["Vector"], "Float", lambda graph, p: graph.node("ShaderNodeTexNoise", p)
        )
        texture.interface.items_tree["Vector"].hide_value = hides
        graph = swatches.begin()
        swatches.add(f"unlinked {hides}", graph.node("ShaderNodeGroup", node_tree=texture))

    for name in ("muted node", "muted source", "muted link", "muted group", "muted and unfed"):
        graph = swatches.begin()
        field = swatches.field(graph, "x", output="Fac")
        middle = (
            graph.node("ShaderNodeGroup", field, node_tree=square)
            if "group" in name
            else field * 3.0
        )
        middle = graph.node("ShaderNodeMath", 0.2, 0.9) if "unfed" in name else middle
        value = middle.math("SINE")
        if name == "muted link":
            middle.socket.links[0].is_muted = True
        else:
            (field if name == "muted source" else middle).socket.node.mute = True
        swatches.add(name, value)
    swatches.check()


def test_sums_and_mixes_of_displacements(tmp_path):
    swatches = Swatches(tmp_path)

    def lift(graph, name, space="OBJECT"):
        height = swatches.field(graph, name, output="Fac")
        return graph.node("ShaderNodeDisplacement", height, space=space)

    def shift(graph, space):
        return graph.node("ShaderNodeVectorDisplacement", swatches.field(graph, "v"), space=space)

    def share(graph):
        return swatches.field(graph, "share", output="Fac")

    cases = {
        "sum": lambda g: lift(g, "a") + lift(g, "b"),
        "spaces": lambda g: lift(g, "a") - lift(g, "b", "WORLD"),
        "all": lambda g: (
            lift(g, "a") + shift(g, "TANGENT") + shift(g, "OBJECT") + shift(g, "WORLD")
        ),
        "mix": lambda g: g.node(
            "ShaderNodeMix", share(g), lift(g, "a"), lift(g, "b"), data_type="VECTOR"
        ),
        "as colours": lambda g: g.node(
            "ShaderNodeMixRGB", share(g), lift(g, "a"), shift(g, "TANGENT")
        ),
        "scaled": lambda g: lift(g, "a") * share(g),
        "flattened": lambda g: lift(g, "a") * (1.0, 1.0, 0.0),
        "not linear": lambda g: lift(g, "a").math("MAXIMUM", shift(g, "TANGENT")),
        "swapped": lambda g: g.vector(*lift(g, "a", "WORLD").xyz()[::-1]),
    }
    for name, build in cases.items():
        swatches.add(name, build(swatches.begin()))
    swatches.check()


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="needs Blender 5")
def test_switches_and_repeat_zones(tmp_path):
    swatches = Swatches(tmp_path)
    for count in (0, 3):
        graph = swatches.begin()
        start, end = (graph.tree.nodes.new(f"GeometryNodeRepeat{x}") for x in ("Input", "Output"))
        start.pair_with_output(end)
        end.repeat_items.clear()
        end.repeat_items.new("FLOAT", "Sum")
        field = swatches.field(graph, "x", output="Fac")
        graph.connect(start, {0: count, "Sum": field})
        step = Value(graph, start.outputs["Sum"]).math("SINE") + field * Value(
            graph, start.outputs[0]
        )
        graph.connect(end, {"Sum": step})
        swatches.add(f"repeat {count}", Value(graph, end.outputs["Sum"]))
    graph = swatches.begin()
    a, b = swatches.field(graph, "a"), swatches.field(graph, "b")
    swatches.add("menu", graph.node("GeometryNodeMenuSwitch", "B", a, b, data_type="VECTOR"))
    if bpy.app.version >= (5, 3):
        for kind, setting in (("Switch", "input_type"), ("IndexSwitch", "data_type")):
            graph = swatches.begin()
            inputs = [
                swatches.field(graph, "x", -1, 3, "Fac"),
                *map(swatches.field, [graph] * 2, "ab"),
            ]
            swatches.add(kind, graph.node(f"GeometryNode{kind}", *inputs, **{setting: "VECTOR"}))
    swatches.check()
