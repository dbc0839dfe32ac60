"""The modifier's own Height as shader nodes."""

import math
from dataclasses import dataclass
from typing import Any

from microtess import Settings
from microtess.maps.projection import ROUND

from ..blender.graph import Value
from ..blender.redraw import Redraw, Source, assign
from ..modifier import tables
from . import groups

CHANNELS = {
    "mean": (1 / 3, 1 / 3, 1 / 3),
    "red": (1.0, 0.0, 0.0),
    "green": (0.0, 1.0, 0.0),
    "blue": (0.0, 0.0, 1.0),
    "luminance": (0.2126, 0.7152, 0.0722),
}
DEPTH, PLACING = ("strength", "midlevel"), ("uv_scale", "uv_offset", "uv_rotation")
NUMBERS = (*DEPTH, *PLACING)
SHAPING = (
    *PLACING,
    "projection",
    "extension",
    "displacement",
    "units",
    "channel",
    "srgb",
    "interpolation",
)
"""The other settings that the nodes depend on."""
MIDDLE = (0.5, 0.5, 0.0)
# Less than this of a side's weight counts for nothing, as in the core's projection.
TRIPLANAR_CUTOFF = 0.02


@dataclass(frozen=True)
class Height:
    """`settings` has no Auto left in it."""

    image: Any
    settings: Settings
    uv_map: str
    aspect: float
    """The projection's."""
    is_decoded: bool
    """Whether shaders get the image's values converted from sRGB."""
    sequence: tuple[int, int] | None
    """The first and last number of an image sequence."""
    animated: tuple[tuple[str, Source], ...]
    """Those of the NUMBERS that change with the frame, and where they are."""


def is_missing(graph: Redraw, height: Height) -> Value:
    """1 if the image's file is gone, which engines answer with magenta. A frozen or applied mesh
    needs no map for its shape, and then shades by that."""
    point = _mapped(graph, height, graph.node("ShaderNodeUVMap", uv_map=height.uv_map))
    colour = groups.as_vector(_texture(graph, height, point))
    return colour.math("DISTANCE", (1.0, 0.0, 1.0)).math("LESS_THAN", 1e-6)


def displacement(graph: Redraw, height: Height) -> Value:
    """The offset in the world."""
    settings, normals = height.settings, groups.rest_normal(graph)
    midlevel = _number(graph, height, "midlevel")
    if settings.projection == "triplanar":
        values = _triplanar(graph, height, normals[0])
    else:
        values = _sample(graph, height, _place(graph, height))
    if settings.displacement == "object":
        value = (values - midlevel).dot(normals[0])
    else:
        channel = "green" if settings.displacement == "tangent" else settings.channel
        value = values.dot(CHANNELS.get(channel, CHANNELS["red"])) - midlevel
    strength = _number(graph, height, "strength")
    space = settings.units.upper()
    return graph.node("ShaderNodeDisplacement", value, 0.0, strength, normals[1], space=space)


def set_depth(tree: Any, height: Height) -> None:
    """Changes those numbers in nodes that were drawn before."""
    for name in DEPTH:
        node = tree.nodes.get(f"Microtess {name}")
        if node and name not in dict(height.animated):
            assign(node.inputs[0], "default_value", getattr(height.settings, name))


def _number(graph: Redraw, height: Height, name: str) -> Value:
    """A setting as a node of its own, which follows the modifier if it is animated."""
    value = getattr(height.settings, name)
    parts = value if isinstance(value, tuple) else (value,)
    node = graph.claim(f"Microtess {name}", "ShaderNodeCombineXYZ")
    source = dict(height.animated).get(name)
    for index, (socket, part) in enumerate(zip(node.inputs, parts, strict=False)):
        if source:
            path = source[1] + f"[{index}]" * (len(parts) > 1)
            graph.drive(socket.path_from_id("default_value"), -1, (source[0], path))
        else:
            graph.feed(socket, part)
    vector = Value(graph, node.outputs[0])
    return vector if len(parts) > 1 else vector.xyz()[0]


def _mapped(graph: Redraw, height: Height, point: Value) -> Value:
    """Where two coordinates lie in the image, under the Mapping settings."""
    offset, scale = (_number(graph, height, name) for name in ("uv_offset", "uv_scale"))
    rotation = graph.vector(0.0, 0.0, _number(graph, height, "uv_rotation"))
    if height.aspect == 1:
        return graph.node("ShaderNodeMapping", point, offset, rotation, scale)
    centred = graph.node("ShaderNodeMapping", point, (-0.5, -0.5, 0.0), rotation, scale)
    return centred * (1.0, height.aspect, 1.0) + MIDDLE + offset


def _place(graph: Redraw, height: Height) -> Value:
    """The point in the image, for the projections that have only one. `surface/projection.h` in the
    core has the round ones."""
    projection = height.settings.projection
    if projection == "uv":
        return _mapped(graph, height, graph.node("ShaderNodeUVMap", uv_map=height.uv_map))
    point = groups.attribute(graph, tables.PROJECTED)
    if projection not in ROUND:
        return _mapped(graph, height, point + MIDDLE)
    x, y, up = point.xyz()
    if projection == "sphere":
        up = up.math("ARCTAN2", (x * x + y * y).math("SQRT")) / math.pi
    around = x.math("ARCTAN2", y * -1.0) / math.tau
    turn, rise = (groups.attribute(graph, name) for name in (tables.TURN, tables.RISE))
    return turn * around + rise * up + MIDDLE + _number(graph, height, "uv_offset")


def _texture(graph: Redraw, height: Height, point: Value) -> Value:
    settings = height.settings
    texture = graph.node(
        "ShaderNodeTexImage",
        point,
        image=height.image,
        extension=settings.extension.upper(),
        interpolation="Cubic" if settings.interpolation == "bicubic" else "Linear",
    )
    if height.sequence:
        user, (first, last) = texture.socket.node.image_user, height.sequence
        # A loop of one frame shows the file after the offset.
        for name, value in {
            "frame_duration": 1,
            "use_cyclic": True,
            "use_auto_refresh": True,
        }.items():
            assign(user, name, value)
        step, count = f"(frame - ({first} if frame >= {first} else 1))", last - first + 1
        number = f"{first - 1} + floor({step}) - {count} * floor({step} / {count})"
        graph.drive(user.path_from_id("frame_offset"), -1, number)
    return texture


def _sample(graph: Redraw, height: Height, point: Value) -> Value:
    """The values that the core reads there."""
    settings, texture = height.settings, _texture(graph, height, point)
    if settings.displacement == "height" and settings.channel == "alpha":
        return graph.vector(texture.output("Alpha"))
    colour = groups.as_vector(texture)
    if height.is_decoded == settings.srgb:
        return colour
    return (groups.to_srgb if height.is_decoded else groups.from_srgb)(graph, colour)[0]


def _triplanar(graph: Redraw, height: Height, normal: Value) -> Value:
    """The three views of `surface/projection.h` in the core."""
    (x, y, z), n = groups.attribute(graph, tables.PROJECTED).xyz(), normal.xyz()
    values, weights = [], []
    for facing, across, up in ((n[0], y, z), (n[1] * -1.0, x, z), (n[2], x, y)):
        squared = facing * facing
        weights.append((squared * squared - TRIPLANAR_CUTOFF).math("MAXIMUM", 0.0))
        point = graph.vector(across * facing.math("SIGN") + 0.5, up + 0.5)
        values.append(_sample(graph, height, _mapped(graph, height, point)) * weights[-1])
    return (values[0] + values[1] + values[2]) / (weights[0] + weights[1] + weights[2])
