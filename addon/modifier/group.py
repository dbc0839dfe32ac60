"""The one node group that all Microtess modifiers share. Its inputs are the settings."""

import math
from collections.abc import Iterable
from typing import Any

import bpy

from microtess import __version__
from microtess.settings import MODES, SETTINGS, Setting

from ..blender.graph import Graph, Value, subgroup
from . import ready_made
from .engines import MATERIAL_SOCKETS
from .swap import swap
from .tables import FORMAT

FORMAT_KEY, SOCKETS_KEY, BUILT_BY_KEY = (
    "microtess_format",
    "microtess_sockets",
    "microtess_built_by",
)
REVISION = 1
"""Raising this has files rebuild their nodes, as a new version does."""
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
    "saved_result": "Object",
    "saved_binding": "Object",
    "live_result": "Object",
    "live_binding": "Object",
    "frozen": "Collection",
    "frozen_frame": "Int",
    "twin_result": "Object",
    "twin_binding": "Object",
    "message": "String",
    "render_material_count": "Int",
    **dict.fromkeys(MATERIAL_SOCKETS, "Material"),
}
# Sockets get their identifiers in the order of their making, which must be the same in every file.
# These hidden ones came after the setting beside them; the others came first.
MADE_AFTER = dict.fromkeys(("twin_result", "twin_binding", "message"), "view_filter")
MADE_AFTER |= dict.fromkeys(("render_material_count", *MATERIAL_SOCKETS), "save_result")
IN_FORMAT_1 = {
    "saved_result": "viewport_result",
    "saved_binding": "viewport_binding",
    "live_result": "render_result",
    "live_binding": "render_binding",
}
# A linked group of format 1 cannot be migrated. Its nodes show the viewport's pair everywhere as
# long as the renders' is empty, so the first can be the live pair and the second the store.
IN_LINKED_FORMAT_1 = {
    "live_result": "viewport_result",
    "live_binding": "viewport_binding",
    "saved_result": "render_result",
    "saved_binding": "render_binding",
}
# The modifier shows these first, outside its panels.
MAIN_SETTINGS = (
    "mode",
    "factor",
    "near",
    "far",
    "edge_length",
    "pixels",
    "tolerance",
    "height",
    "strength",
    "midlevel",
    "from_material",
    "phong",
)


def label(word: str) -> str:
    special = {"uv": "UV", "pow2": "Power of Two", "terrain_rgb": "Terrain-RGB"}
    return special.get(word) or word.replace("_", " ").title()


def is_ours(tree: Any) -> bool:
    return tree is not None and FORMAT_KEY in tree


def shared_group() -> Any:
    """The file's own group, which may need a refresh."""
    for tree in filter(is_ours, bpy.data.node_groups):
        if tree[FORMAT_KEY] <= FORMAT and tree.library is None:
            return tree
    if not ready_made.IS_USABLE:
        return build()
    tree = ready_made.load()
    tree[BUILT_BY_KEY] = _built_by()
    return tree


def _built_by() -> str:
    return f"{__version__}.{REVISION} {bpy.app.version[:2]}"


def has_our_nodes(tree: Any) -> bool:
    """Whether the nodes are those that this add-on would build. A linked group's may not be."""
    return bool(tree.get(BUILT_BY_KEY) == _built_by())


def build() -> Any:
    """A new group."""
    tree = bpy.data.node_groups.new("Microtess", "GeometryNodeTree")
    tree.is_modifier = True
    tree[FORMAT_KEY], tree[SOCKETS_KEY] = FORMAT, {}
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    refresh(tree)
    return tree


def refresh(tree: Any) -> list[str]:
    """Suits a group to this add-on and this Blender. Returns the settings that it lacked."""
    if tree[FORMAT_KEY] == 1 and tree.library is None:
        _migrate_from_1(tree)
    if tree[FORMAT_KEY] != FORMAT:
        return []
    added = {}
    if tree.library is None and not has_our_nodes(tree):
        added = _add_missing_sockets(tree)
        _lay_out(tree)
        _build_nodes(tree, added)
        tree[BUILT_BY_KEY] = _built_by()
    return list(added)


def _migrate_from_1(tree: Any) -> None:
    """The viewport's pair becomes the saved one, and the renders', which is empty, the live one."""
    known = tree[SOCKETS_KEY]
    for name, old in IN_FORMAT_1.items():
        known[name] = known.pop(old)
    tree[FORMAT_KEY], tree[BUILT_BY_KEY] = FORMAT, ""


def _socket_order() -> list[str]:
    order = [name for name in HIDDEN_SOCKETS if name not in MADE_AFTER]
    for setting in SETTINGS:
        order += [setting, *(name for name, after in MADE_AFTER.items() if after == setting)]
    return order


def _add_missing_sockets(tree: Any) -> dict[str, Any]:
    """Returns those of new settings. Sockets are never remade, since modifiers, keyframes and
    drivers go by their identifiers."""
    interface, known, added = tree.interface, tree[SOCKETS_KEY], {}
    for name in _socket_order():
        if name in known:
            continue
        if name in HIDDEN_SOCKETS:
            kind = f"NodeSocket{HIDDEN_SOCKETS[name]}"
            socket = interface.new_socket(label(name), socket_type=kind)
            socket.hide_in_modifier = True
        else:
            setting = SETTINGS[name]
            kind = f"NodeSocket{SOCKET_TYPES[setting.kind]}"
            panel = _panels(tree).get(setting.section) or interface.new_panel(setting.section)
            socket = interface.new_socket(setting.label, socket_type=kind, parent=panel)
            socket = added[name] = _describe(tree, socket, setting)
        known[name] = socket.identifier
    return added


def _panels(tree: Any) -> dict[str, Any]:
    return {item.name: item for item in tree.interface.items_tree if item.item_type == "PANEL"}


def _lay_out(tree: Any) -> None:
    """Puts the main settings first and closes the panels, with the labels of this release."""
    interface = tree.interface
    items = {getattr(item, "identifier", ""): item for item in interface.items_tree}
    sockets = {name: items[identifier] for name, identifier in tree[SOCKETS_KEY].items()}
    for name, setting in SETTINGS.items():
        if (sockets[name].name, sockets[name].description) != (setting.label, setting.description):
            sockets[name].name = setting.label
            sockets[name].description = setting.description
    root = sockets["frozen"].parent
    for name in MAIN_SETTINGS:
        if sockets[name].parent != root:
            position = sum(each.parent == root for each in sockets.values()) + 2
            interface.move_to_parent(sockets[name], root, position)
    for panel in _panels(tree).values():
        panel.default_closed = True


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


@subgroup
def _read_settings(*settings: Value) -> Value:
    """Only Python reads the settings, but Blender greys out inputs that feed nothing. So each
    feeds a sum, under the modes that use it."""
    graph, inputs, numbers = settings[0].graph, dict(zip(SETTINGS, settings, strict=True)), {}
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
    unused = graph.node("GeometryNodePoints", _read_settings(*map(inputs.__getitem__, SETTINGS)))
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
