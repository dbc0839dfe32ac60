"""Reads a material's displacement, and finds the nodes that feed a socket."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from mathutils import Euler, Matrix

from microtess.program.displacement import Displacement, split
from microtess.program.expressions import Expr, ordered
from microtess.program.leaves import NORMAL, POSITION

from ..blender import compat
from ..shader_nodes.node import Context
from ..shader_nodes.walk import Walk
from . import images

GATE = "Microtess Gate"


@dataclass(frozen=True)
class Nodes:
    """What feeds a material's Displacement output, for any object."""

    offset: Displacement
    sources: dict[int, images.Source]
    """The images that count, by the numbers that their pictures have."""
    is_animated: bool
    follows_objects: bool

    @functools.cached_property
    def _leaves(self) -> list[Expr]:
        return [each for each in ordered(self.offset.parts) if not each.arguments]

    def unknowns(self, kinds: Collection[str]) -> list[Expr]:
        return [x for x in self._leaves if x.operation == "unknown" and x.options[0] in kinds]

    @property
    def changes_with_time(self) -> bool:
        return self.is_animated or any(each.number is not None for each in self.sources.values())

    @property
    def reads_others(self) -> bool:
        """Whether it may read another object than the displaced one, or the scene."""
        return bool(self.follows_objects or self.unknowns(("property",)))

    @property
    def changes_with_motion(self) -> bool:
        """Whether moving or deforming an object may change it."""
        return bool(
            self.reads_others
            or self.unknowns(("matrix",))
            or not {*POSITION, *NORMAL}.isdisjoint(self._leaves)
        )


class NotDirect(Exception):
    """The nodes are more than a constant or a mapped image."""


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


def read(material: Any, scene: Any) -> Nodes | None:
    """None if nothing feeds the output. Both are evaluated copies, so animation counts."""
    outputs = _outputs(material)
    if not outputs:
        return None
    context = Context(material, scene)
    offset = split(Walk(context, skipped=GATE).value_at(outputs[0]))
    counted = {x.options[0].image for x in ordered(offset.parts) if x.operation == "picture"}
    sources = {
        number: images.source_at(image, scene, user)
        for number, (image, user) in enumerate(context.images)
        if number in counted
    }
    return Nodes(offset, sources, context.is_animated, context.follows_objects)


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
