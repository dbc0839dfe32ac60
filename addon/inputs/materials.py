"""Reads a material's Displacement node, and keeps render engines from applying it again."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mathutils import Euler, Matrix

from microtess import MicrotessError, Settings

from ..blender import compat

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
