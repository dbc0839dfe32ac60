"""Copies a material's nodes into a render material, and gives them the undisplaced surface.

Cycles bumps the surface as it was before displacement. Our mesh is displaced already, so every
node that would read its normal or position unasked is given the right one.
"""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import bpy

from microtess.identity import identity

from ..blender import node_settings
from ..blender.animation import curves_of
from ..blender.graph import Value
from ..blender.redraw import Redraw, assign
from ..modifier import tables
from . import groups

ORIGINAL, ROLE = "microtess_original", "microtess_role"
NORMAL_INPUTS = ("Normal", "Coat Normal", "Clear Coat Normal")
GIVEN_NORMALS = ("Microtess Normal", "Microtess Map Base")
# These textures take Generated coordinates unless they are given others.
ON_GENERATED = tuple(
    f"ShaderNodeTex{name}"
    for name in ("Brick", "Checker", "Gabor", "Gradient", "Magic", "Noise", "Voronoi", "Wave")
)


class Role(enum.Enum):
    """What a copy of a node is for."""

    PLAIN = "Exported"
    """It is as the original, for exporters and for all that does not depend on the surface."""
    SURFACE = "Surface"
    """It shades, with the bumped normal."""
    HEIGHT = "Height"
    """It gives the displacement, at the undisplaced position."""


REPLACED_OUTPUTS: dict[Role, dict[str, tuple[str, ...]]] = {
    Role.SURFACE: {"TEX_COORD": ("Generated", "Normal"), "NEW_GEOMETRY": ("Normal",)},
    Role.HEIGHT: {
        "TEX_COORD": ("Generated", "Normal", "Object"),
        "NEW_GEOMETRY": ("Normal", "True Normal", "Position"),
    },
}


@dataclass(frozen=True)
class Normals:
    """What the copies that shade are given."""

    shading: Value
    map_base: Value
    """The normal that normal maps were made for."""


def _links(tree: Any) -> list[Any]:
    return [link for link in tree.links if link.is_valid and not link.is_muted]


def _inputs_fed_by(tree: Any, output: Any) -> Iterator[Any]:
    for link in _links(tree):
        if link.from_socket == output and link.to_node.type == "REROUTE":
            yield from _inputs_fed_by(tree, link.to_node.outputs[0])
        elif link.from_socket == output:
            yield link.to_socket


def _default_of(socket: Any) -> str:
    """What an input reads if nothing feeds it: "Normal", "Generated", or its own value ("")."""
    node = socket.node
    if socket.type != "VECTOR" or node.mute:
        return ""
    if node.type == "GROUP":
        starts = [each for each in node.node_tree.nodes if each.type == "GROUP_INPUT"]
        inner = (o for start in starts for o in start.outputs if o.identifier == socket.identifier)
        fed = (each for output in inner for each in _inputs_fed_by(node.node_tree, output))
        return next(filter(None, map(_default_of, fed)), "") if socket.hide_value else ""
    if socket.identifier in NORMAL_INPUTS and socket.hide_value:
        return "Normal"
    return "Generated" if node.bl_idname in ON_GENERATED and socket.identifier == "Vector" else ""


def _is_adapted(node: Any, role: Role) -> bool:
    """Whether a node reads the surface in a way that no input can change."""
    if node.mute:
        return False
    if role is Role.SURFACE:
        return bool(node.type == "NORMAL_MAP" and node.space == "TANGENT")
    is_box = node.type == "TEX_IMAGE" and node.projection == "BOX"
    return bool(is_box or (node.type == "VECTOR_DISPLACEMENT" and node.space == "TANGENT"))


class Copier:
    """Copies nodes of one tree on demand. `normals` is asked only when a copy needs them."""

    def __init__(self, source: Any, graph: Redraw, normals: Callable[[], Normals]) -> None:
        self._source, self._graph, self._normals = source, graph, normals
        self._feeders = {link.to_socket: link.from_socket for link in _links(source)}
        self._copies: dict[tuple[Any, Role], Any] = {}
        self._differing: dict[tuple[Any, Role], bool] = {}
        self._met: set[tuple[Any, Role]] = set()
        self._curves = list(curves_of(source))
        self._owner = source if not source.is_embedded_data else _material_of(source)

    def feeder(self, socket: Any) -> Any:
        """The output that feeds an input of the source, past reroutes, or None."""
        output = self._feeders.get(socket)
        return (
            self.feeder(output.node.inputs[0])
            if output and output.node.type == "REROUTE"
            else output
        )

    def value(self, socket: Any, role: Role) -> Value | None:
        """The copy of what feeds an input of the source, or None if it keeps its own value."""
        if output := self.feeder(socket):
            # Each finds its inputs copied already, so a long chain needs no deep recursion.
            for node in self._upstream(output.node, role):
                self.copy(node, role)
            return self._output(output, role)
        default = "" if role is Role.PLAIN else _default_of(socket)
        return self._replacement(default, role) if default else None

    def copy(self, node: Any, role: Role) -> Any:
        """Nodes that are the same in every role are copied once."""
        role = role if self._differs(node, role) else Role.PLAIN
        if (node, role) not in self._copies:
            target = self._copies[node, role] = self._copy_alone(node, role)
            self._feed(node, target, role)
        return self._copies[node, role]

    def copy_all(self, role: Role) -> None:
        """Copies the ends of a group, and so all that leads to them."""
        for node in self._source.nodes:
            if node.type == "OUTPUT_AOV" or getattr(node, "is_active_output", False):
                for each in (*self._upstream(node, role), node):
                    self.copy(each, role)

    def differs_anywhere(self, role: Role) -> bool:
        nodes = (
            each for node in self._source.nodes for each in (*self._upstream(node, role), node)
        )
        return any(self._differs(node, role) for node in nodes)

    def _upstream(self, last: Any, role: Role) -> list[Any]:
        """The nodes before one that were not met yet, each after those that feed it."""
        order, waiting = [], [(last, False)]
        while waiting:
            node, is_ready = waiting.pop()
            if is_ready:
                order.append(node)
            elif (node, role) not in self._met:
                self._met.add((node, role))
                feeders = filter(None, (self.feeder(each) for each in node.inputs if each.enabled))
                waiting += [
                    (node, True),
                    *((each.node, False) for each in feeders if not _is_replaced(each, role)),
                ]
        return order[:-1]

    def _differs(self, node: Any, role: Role) -> bool:
        if role is not Role.PLAIN and (node, role) not in self._differing:
            self._differing[node, role] = False
            self._differing[node, role] = (
                _is_adapted(node, role)
                # Both ends of a zone, and all between them, must be of one role.
                or hasattr(node, "paired_output")
                or any(self._input_differs(each, role) for each in node.inputs if each.enabled)
                or self._group_differs(node, role)
            )
        return role is not Role.PLAIN and self._differing[node, role]

    def _input_differs(self, socket: Any, role: Role) -> bool:
        if output := self.feeder(socket):
            return _is_replaced(output, role) or self._differs(output.node, role)
        return bool(_default_of(socket))

    def _group_differs(self, node: Any, role: Role) -> bool:
        inner = getattr(node, "node_tree", None)
        if inner and (inner, role) not in self._differing:
            copier = Copier(inner, self._graph, self._normals)
            self._differing[inner, role] = copier.differs_anywhere(role)
        return bool(inner) and self._differing[inner, role]

    def _output(self, output: Any, role: Role) -> Value:
        node, graph = output.node, self._graph
        if _is_replaced(output, role):
            if output.name == "Object" and node.object:
                return self._in_object(node.object)
            return self._replacement(output.name, role, in_object=node.type == "TEX_COORD")
        if role is Role.HEIGHT and node.type == "TEX_IMAGE" and _is_adapted(node, role):
            return self._box(node, output.identifier)
        value = Value(graph, self.copy(node, role).outputs[list(node.outputs).index(output)])
        if role is Role.PLAIN or not _is_adapted(node, role):
            return value
        if role is Role.SURFACE:
            return groups.rebased(graph, value, self._normals().map_base)[0]
        return groups.rest_normal(graph)[1] * value.dot(groups.geometry(graph, "Normal"))

    def _replacement(self, name: str, role: Role, in_object: bool = False) -> Value:
        graph = self._graph
        if name == "Generated":
            return groups.attribute(graph, tables.GENERATED)
        if name in ("Object", "Position"):
            position = groups.attribute(graph, tables.REST_POSITION)
            return position if name == "Object" else groups.to_world(position, "POINT")
        if role is Role.HEIGHT:
            return groups.rest_normal(graph)[not in_object]
        normal = self._normals().shading
        return groups.to_object(normal) if in_object else normal

    def _in_object(self, other: Any) -> Value:
        """The undisplaced position in another object's space, which only drivers can tell."""
        graph = self._graph
        point, rows = self._replacement("Position", Role.HEIGHT), []
        for column in range(4):
            axis = graph.new_node("ShaderNodeCombineXYZ", {})
            for row, socket in enumerate(axis.socket.node.inputs):
                source = other, f"matrix_world[{column}][{row}]"
                graph.drive(socket.path_from_id("default_value"), -1, source)
            rows.append(axis)
        x, y, z, origin = rows
        duals = y.cross(z), z.cross(x), x.cross(y)
        return graph.vector(*((point - origin).dot(each) for each in duals)) / x.dot(duals[0])

    def _box(self, node: Any, output: str) -> Value:
        """Box projection as three flat ones, since it picks its sides by the mesh's normal."""
        graph = self._graph
        point = self.value(node.inputs["Vector"], Role.HEIGHT)
        point = point or graph.node("ShaderNodeTexCoord").output("UV")
        own = node.texture_mapping
        placed = (point, *map(tuple, (own.translation, own.rotation, own.scale)))
        point = graph.node("ShaderNodeMapping", *placed, vector_type=own.vector_type)
        # Cycles' bump ignores how the sides' weights change.
        normal = groups.face_normal(graph)[0]
        weights, *points = groups.box_sides(graph, point, normal, node.projection_blend)
        sides = []
        for at, weight in zip(points, weights.xyz(), strict=True):
            settings = {
                name: getattr(node, name) for name in ("image", "interpolation", "extension")
            }
            side = graph.node("ShaderNodeTexImage", at, **settings)
            node_settings.copy_part(node.image_user, side.socket.node.image_user)
            sides.append(side.output(output) * (graph.vector(*[weight] * 3)))
        total = sides[0] + sides[1] + sides[2]
        colour = graph.node("ShaderNodeCombineColor", *total.xyz())
        return colour if output == "Color" else total.xyz()[0]

    def _copy_alone(self, node: Any, role: Role) -> Any:
        graph = self._graph
        target = graph.claim(
            f"{node.name[:12]} {role.value} {identity(node.name)[:9]}", node.bl_idname
        )
        if inner := getattr(node, "node_tree", None):
            adapts = role is not Role.PLAIN and self._group_differs(node, role)
            assign(target, "node_tree", _adapted_group(inner, role) if adapts else inner)
        node_settings.copy_node(node, target)
        if end := getattr(node, "paired_output", None):
            # The end's items give the start its sockets.
            paired = self._copies.get((end, role)) or self.copy(end, role)
            if target.paired_output != paired:
                target.pair_with_output(paired)
        if node.type in ("VALUE", "RGB", "NORMAL"):
            assign(target.outputs[0], "default_value", node.outputs[0].default_value)
        self._follow_animation(node, target)
        return target

    def _feed(self, node: Any, target: Any, role: Role) -> None:
        for old, new in zip(node.inputs, target.inputs, strict=False):
            value = self.value(old, role) if old.enabled else None
            if value or (old.enabled and hasattr(old, "default_value") and not old.hide_value):
                self._graph.feed(new, value or old.default_value)
        if role is Role.SURFACE and ROLE in (getattr(target, "node_tree", None) or ()):
            normals = self._normals()
            given = dict(zip(GIVEN_NORMALS, (normals.shading, normals.map_base), strict=True))
            self._graph.connect(target, given)

    def _follow_animation(self, node: Any, target: Any) -> None:
        start = node.path_from_id() + "."
        prefix = "" if self._owner == self._source else "node_tree."
        for curve in (each for each in self._curves if each.data_path.startswith(start)):
            try:
                is_array = hasattr(self._source.path_resolve(curve.data_path), "__len__")
            except ValueError:
                continue
            path = f"{target.path_from_id()}.{curve.data_path.removeprefix(start)}"
            source = prefix + curve.data_path + f"[{curve.array_index}]" * is_array
            self._graph.drive(path, curve.array_index if is_array else -1, (self._owner, source))


def _is_replaced(output: Any, role: Role) -> bool:
    return output.name in REPLACED_OUTPUTS.get(role, {}).get(output.node.type, ())


def _material_of(tree: Any) -> Any:
    return next(each for each in bpy.data.materials if each.node_tree == tree)


def _interface(tree: Any) -> list[tuple[str, str, str]]:
    sockets = (each for each in tree.interface.items_tree if each.item_type == "SOCKET")
    return [
        (each.identifier, each.in_out, each.socket_type)
        for each in sockets
        if each.name not in GIVEN_NORMALS
    ]


def _adapted_group(source: Any, role: Role) -> Any:
    """A group's copy for one role, brought up to date."""
    alike = [each for each in bpy.data.node_groups if each.get(ORIGINAL) == source]
    usable = (each for each in alike if each[ROLE] == role.value and not each.library)
    tree = next((each for each in usable if _interface(each) == _interface(source)), None)
    if tree is None:
        tree = source.copy()
        tree.name, tree.use_fake_user = f".{source.name} ({role.value.lower()})", False
        tree[ORIGINAL], tree[ROLE] = source, role.value
        tree.animation_data_clear()
        tree.nodes.clear()
        for name in GIVEN_NORMALS if role is Role.SURFACE else ():
            socket = tree.interface.new_socket(name, socket_type="NodeSocketVector")
            # Last of all, so that the other inputs keep their places.
            panel = tree.interface.new_panel(name)
            tree.interface.move_to_parent(socket, panel, 0)
    graph = Redraw(tree)

    def normals() -> Normals:
        return Normals(*map(graph.node("NodeGroupInput").output, GIVEN_NORMALS))

    Copier(source, graph, normals).copy_all(role)
    graph.finish()
    return tree
