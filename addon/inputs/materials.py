"""Reads a material's Displacement node, and keeps render engines from applying it again."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from mathutils import Euler, Matrix

from microtess import MicrotessError, Settings

from ..blender import compat
from ..blender.graph import Graph, Value

DISPLACED = "Microtess Displaced"
"""A face attribute of results. The material's gate turns its displacement off where it is set."""
GATE = "Microtess Gate"
OUTPUT_CHANNELS = {"Red": "red", "Green": "green", "Blue": "blue"}


@dataclass(frozen=True)
class Displacement:
    """A material's displacement as settings. Without an image node it has to be baked."""

    settings: Settings
    image_node: Any = None
    transform: tuple[tuple[float, ...], ...] | None = None


class NotDirect(Exception):
    """The nodes are more than a constant or a mapped image, so Cycles has to bake them."""


def feeder_of(socket: Any, stop_at_gate: bool = False) -> Any:
    """The output that an input comes from, past reroutes and muted nodes, or None."""
    link = next((each for each in socket.links if not each.is_muted), None)
    if link is None:
        return None
    node = link.from_node
    if node.mute:
        inner = next(
            (each for each in node.internal_links if each.to_socket == link.from_socket), None
        )
        return inner and feeder_of(inner.from_socket, stop_at_gate)
    if node.type == "REROUTE" or (node.name.startswith(GATE) and not stop_at_gate):
        return feeder_of(node.inputs[0], stop_at_gate)
    return link.from_socket


def _outputs(material: Any) -> list[Any]:
    """The Displacement inputs that Cycles and EEVEE use."""
    tree = compat.shader_tree(material)
    nodes = [tree.get_output_node(engine) for engine in ("CYCLES", "EEVEE")] if tree else []
    return [
        node.inputs["Displacement"]
        for node in dict.fromkeys(nodes)
        if node and feeder_of(node.inputs["Displacement"])
    ]


def displacement_output(material: Any) -> Any:
    outputs = _outputs(material)
    return feeder_of(outputs[0]) if outputs else None


def constant_of(socket: Any) -> Any:
    feeder = feeder_of(socket)
    if feeder is None:
        return socket.default_value
    if feeder.node.type != "VALUE":
        raise NotDirect
    return (feeder.default_value,) * 3 if socket.type == "VECTOR" else feeder.default_value


def mapping_of(socket: Any) -> tuple[str, Any]:
    """The UV map's name and the matrix applied to it."""
    feeder = feeder_of(socket)
    if feeder is None or (feeder.node.type, feeder.name) == ("TEX_COORD", "UV"):
        return "", Matrix()
    node = feeder.node
    if node.type == "UVMAP":
        return node.uv_map, Matrix()
    if (
        node.type != "MAPPING"
        or node.vector_type not in ("POINT", "TEXTURE")
        or not feeder_of(node.inputs[0])
    ):
        raise NotDirect
    name, inner = mapping_of(node.inputs[0])
    location, rotation, scale = (
        constant_of(node.inputs[part]) for part in ("Location", "Rotation", "Scale")
    )
    matrix = Matrix.LocRotScale(location, Euler(rotation), scale)
    return name, (matrix if node.vector_type == "POINT" else matrix.inverted_safe()) @ inner


def _read_image(node: Any, settings: Settings) -> Displacement:
    if node.type not in ("DISPLACEMENT", "VECTOR_DISPLACEMENT"):
        raise NotDirect
    is_height = node.type == "DISPLACEMENT"
    feeder, channel = feeder_of(node.inputs[0]), "luminance"
    if feeder and is_height and feeder.node.type == "SEPARATE_COLOR" and feeder.node.mode == "RGB":
        feeder, channel = feeder_of(feeder.node.inputs[0]), OUTPUT_CHANNELS[feeder.name]
    image = feeder and feeder.node
    if not image or image.type != "TEX_IMAGE" or not image.image or image.projection != "FLAT":
        raise NotDirect
    uv_map, matrix = mapping_of(image.inputs[0])
    chosen = dataclasses.replace(
        settings,
        strength=constant_of(node.inputs["Scale"]),
        midlevel=constant_of(node.inputs["Midlevel"]),
        displacement="height" if is_height else "tangent" if node.space == "TANGENT" else "object",
        units="world" if node.space == "WORLD" else "object",
        channel="alpha" if feeder.name == "Alpha" else channel,
        projection="uv",
        uv_map=uv_map,
        extension="auto" if image.extension == "REPEAT" else image.extension.lower(),
        interpolation="bicubic"
        if image.interpolation in ("Cubic", "Smart")
        else settings.interpolation,
    )
    return Displacement(chosen, image, tuple((row[0], row[1], row[3]) for row in matrix[:2]))


def read(material: Any, settings: Settings) -> Displacement | None:
    """The modifier's settings as the material overrides them, or None if it displaces nothing."""
    output = displacement_output(material)
    if output is None:
        return None
    try:
        return _read_image(output.node, settings)
    except NotDirect:
        if output.node.type != "DISPLACEMENT":
            raise MicrotessError(
                f"The material '{material.name}' does not end in a Displacement node; "
                "put one just before its output."
            ) from None
    units = "world" if output.node.space == "WORLD" else "object"
    return Displacement(
        Settings(
            strength=1,
            midlevel=0,
            units=units,
            projection="uv",
            filter=settings.filter,
            interpolation=settings.interpolation,
        )
    )


def upstream(node: Any) -> Iterator[Any]:
    """A node and all that feed it, with the contents of groups."""
    seen, waiting = set(), [node]
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node
            waiting += [link.from_node for socket in node.inputs for link in socket.links]
            if getattr(node, "node_tree", None):
                waiting += [inner for inner in node.node_tree.nodes if inner.type == "GROUP_OUTPUT"]


def _gate_group() -> Any:
    tree = bpy.data.node_groups.get((GATE, None))
    if tree is None:
        tree = bpy.data.node_groups.new(GATE, "ShaderNodeTree")
        for direction in ("INPUT", "OUTPUT"):
            tree.interface.new_socket(
                "Displacement", in_out=direction, socket_type="NodeSocketVector"
            )
        graph = Graph(tree)
        displaced = graph.node("ShaderNodeAttribute", attribute_name=DISPLACED)
        graph.node(
            "NodeGroupOutput",
            graph.node("NodeGroupInput") * (1.0 - Value(graph, displaced.socket.node.outputs[2])),
        )
        graph.arrange()
    return tree


def add_gate(material: Any) -> bool:
    """Puts a node before the output that turns the displacement off on our results. Other objects
    still get it. Says whether there was none."""
    added = False
    for socket in _outputs(material):
        feeder = feeder_of(socket, stop_at_gate=True)
        if feeder.node.name.startswith(GATE):
            continue
        if material.library or material.override_library:
            raise MicrotessError(
                f"The linked material '{material.name}' would displace again; make it local."
            )
        tree = material.node_tree
        gate = tree.nodes.new("ShaderNodeGroup")
        gate.node_tree, gate.name, gate.hide = _gate_group(), GATE, True
        gate.location = np.add(socket.node.location, (0, -170))
        tree.links.new(socket.links[0].from_socket, gate.inputs[0])
        tree.links.new(gate.outputs[0], socket)
        added = True
    return added


def remove_unneeded_gates() -> None:
    needed = {
        material
        for mesh in bpy.data.meshes
        if DISPLACED in mesh.attributes
        for material in mesh.materials
    }
    needed |= {
        slot.material
        for obj in bpy.data.objects
        for slot in obj.material_slots
        if slot.link == "OBJECT"
    }
    for material in bpy.data.materials:
        if material not in needed and not material.library:
            remove_gates(material)


def remove_gates(material: Any) -> None:
    tree = compat.shader_tree(material)
    for gate in [node for node in tree.nodes if node.name.startswith(GATE)] if tree else ():
        sources = [link.from_socket for link in gate.inputs[0].links]
        targets = [link.to_socket for link in gate.outputs[0].links]
        tree.nodes.remove(gate)
        for source, target in itertools.product(sources, targets):
            tree.links.new(source, target)
