"""The one node group that all Microtess modifiers share. Its inputs are the settings."""

import math
from collections.abc import Iterable
from typing import Any

import bpy

from microtess import __version__
from microtess.settings import MODES, SETTINGS, Setting

from ..blender.graph import Graph, Value
from .swap import BEACON_NODE, swap
from .tables import FORMAT

FORMAT_KEY, SOCKETS_KEY, BUILT_BY_KEY = (
    "microtess_format",
    "microtess_sockets",
    "microtess_built_by",
)
BEACON = ".Microtess is running"
SOCKET_TYPES = {
    "float": "Float",
    "length": "Float",
    "angle": "Float",
    "int": "Int",
    "bool": "Bool",
    "pair": "Vector",
    "choice": "Menu",
    "image": "Image",
    "object": "Object",
    "uv_map": "String",
    "weights": "String",
}
HIDDEN_SOCKETS = {
    "viewport_result": "Object",
    "viewport_binding": "Object",
    "render_result": "Object",
    "render_binding": "Object",
    "frozen": "Collection",
    "frozen_frame": "Int",
}


def label(word: str) -> str:
    return {"uv": "UV", "pow2": "Power of Two"}.get(word) or word.replace("_", " ").title()


def is_ours(tree: Any) -> bool:
    return tree is not None and FORMAT_KEY in tree


def shared_group() -> Any:
    for tree in bpy.data.node_groups:
        if tree.get(FORMAT_KEY) == FORMAT and tree.library is None:
            return tree
    tree = bpy.data.node_groups.new("Microtess", "GeometryNodeTree")
    tree.is_modifier = True
    tree[FORMAT_KEY], tree[SOCKETS_KEY] = FORMAT, {}
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    refresh(tree)
    return tree


def refresh(tree: Any) -> list[str]:
    """Suits a group to this add-on and this Blender, and shows it that the add-on is running.
    Returns the settings that it lacked."""
    if tree[FORMAT_KEY] != FORMAT:
        return []
    built_by, added = f"{__version__} {bpy.app.version[:2]}", {}
    if tree.library is None and tree.get(BUILT_BY_KEY) != built_by:
        added = _add_missing_sockets(tree)
        _build_nodes(tree, added)
        tree[BUILT_BY_KEY] = built_by
    socket = tree.nodes[BEACON_NODE].inputs["Object"]
    if socket.default_value is None:
        beacon = bpy.data.objects.get(BEACON) or bpy.data.objects.new(BEACON, None)
        beacon.is_runtime_data = True
        socket.default_value = beacon
    return list(added)


def remove_beacon() -> None:
    if BEACON in bpy.data.objects:
        bpy.data.objects.remove(bpy.data.objects[BEACON])


def _add_missing_sockets(tree: Any) -> dict[str, Any]:
    """Sockets are never remade, since modifiers, keyframes and drivers go by their identifiers."""
    interface, known, added = tree.interface, tree[SOCKETS_KEY], {}
    for name, kind in HIDDEN_SOCKETS.items():
        if name not in known:
            socket = interface.new_socket(label(name), socket_type=f"NodeSocket{kind}")
            socket.hide_in_modifier = True
            known[name] = socket.identifier
    for name, setting in SETTINGS.items():
        if name in known:
            continue
        panels = {item.name: item for item in interface.items_tree if item.item_type == "PANEL"}
        panel = panels.get(setting.section) or interface.new_panel(
            setting.section, default_closed=setting.section not in ("Density", "Shape")
        )
        added[name] = interface.new_socket(
            setting.label,
            description=setting.description,
            socket_type=f"NodeSocket{SOCKET_TYPES[setting.kind]}",
            parent=panel,
        )
        known[name] = added[name].identifier
        added[name] = _describe(tree, added[name], setting)
    return added


def _describe(tree: Any, socket: Any, setting: Setting) -> Any:
    identifier = socket.identifier
    subtype = {"length": "DISTANCE", "angle": "ANGLE"}.get(
        setting.kind, "FACTOR" if setting.high == 1 else None
    )
    if subtype:
        socket.subtype = subtype
        # Setting a subtype replaces the Python object.
        socket = next(
            item
            for item in tree.interface.items_tree
            if getattr(item, "identifier", "") == identifier
        )
    socket.force_non_field = setting.kind not in ("image", "object")
    if setting.kind == "pair":
        socket.default_value = (*setting.default, 0)
    elif setting.kind not in ("choice", "image", "object"):
        socket.default_value = setting.default
    if math.isfinite(setting.low):
        socket.min_value = setting.low
    if math.isfinite(setting.high):
        socket.max_value = setting.high
    return socket


def _menu(graph: Graph, setting: Setting, menu: Value, values: list[Any]) -> Value:
    """A menu socket gets its items from the switch that it feeds. Their numbers are stored in
    files, so choices are only ever added at the end."""
    switch = graph.new_node("GeometryNodeMenuSwitch", {}, data_type="FLOAT")
    node = switch.socket.node
    for index, (choice, description) in enumerate(setting.choices.items()):
        item = node.enum_items[index] if index < 2 else node.enum_items.new(choice)
        item.name, item.description = label(choice), description
    graph.connect(node, dict(enumerate([menu, *values])))
    return Value(graph, node.outputs[0])


def _read_settings(graph: Graph, inputs: dict[str, Value]) -> Value:
    """Only Python reads the settings, but Blender greys out inputs that feed nothing. So each
    feeds a sum, under the modes that use it."""
    numbers = {}
    for name, setting in SETTINGS.items():
        value = inputs[name]
        if name == "mode":
            continue
        if setting.kind == "choice":
            value = _menu(graph, setting, value, [])
        elif setting.kind == "image":
            value = graph.node("GeometryNodeImageInfo", value)
        elif setting.kind == "object":
            value = graph.node("GeometryNodeObjectInfo", value).output("Scale")
        elif SOCKET_TYPES[setting.kind] == "String":
            value = graph.node("FunctionNodeStringLength", value)
        numbers[name] = value.length() if value.socket.type == "VECTOR" else value
    by_modes: dict[tuple[str, ...], Value] = {}
    for name, value in numbers.items():
        modes = SETTINGS[name].modes
        by_modes[modes] = by_modes[modes] + value if modes in by_modes else value
    used = [[value for modes, value in by_modes.items() if mode in modes] for mode in MODES]
    return _menu(
        graph, SETTINGS["mode"], inputs["mode"], [sum(values[1:], values[0]) for values in used]
    )


def _subgroups(nodes: Iterable[Any]) -> set[Any]:
    direct = {node.node_tree for node in nodes if node.type == "GROUP" and node.node_tree}
    return direct.union(*(_subgroups(each.nodes) for each in direct))


def _build_nodes(tree: Any, new_sockets: dict[str, Any]) -> None:
    # The old nodes go last: a menu without a switch would lose its value in every modifier.
    old_nodes, graph = list(tree.nodes), Graph(tree)
    for node in old_nodes:
        node.name = "Old"
    cage = graph.node("NodeGroupInput")
    sockets = {socket.identifier: socket for socket in cage.socket.node.outputs}
    inputs = {
        name: Value(graph, sockets[identifier]) for name, identifier in tree[SOCKETS_KEY].items()
    }
    result = swap(cage, inputs)
    never = cage.size("Point Count").compare("LESS_THAN", 0)
    unused = graph.node("GeometryNodePoints", _read_settings(graph, inputs))
    graph.node("NodeGroupOutput", never.choose(unused, result))
    old_subgroups = _subgroups(old_nodes)
    for node in old_nodes:
        tree.nodes.remove(node)
    bpy.data.batch_remove(
        old_subgroups
        - {
            each
            for other in bpy.data.node_groups
            if is_ours(other)
            for each in _subgroups(other.nodes)
        }
    )
    graph.arrange()
    for name, socket in new_sockets.items():
        if SETTINGS[name].kind == "choice":
            socket.default_value = label(SETTINGS[name].default)
