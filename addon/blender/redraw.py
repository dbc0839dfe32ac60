"""Writes a node tree anew, and touches only what differs from the last time.

Each change makes Blender check the whole tree and may recompile a shader, so a slider that is
dragged must cost one assignment.
"""

import zlib
from collections import Counter
from typing import Any

import numpy as np

from .graph import Graph, Value, enabled_sockets

Source = tuple[Any, str]
"""A data-block, and the path of one of its numbers."""


def assign(owner: Any, name: str, value: Any) -> None:
    """Sets a property unless it has that value, as far as Blender's floats can."""
    old = getattr(owner, name)
    if old == value:
        return
    is_numbers = isinstance(old, float) or (
        hasattr(old, "__len__") and not isinstance(old, str | set)
    )
    if not (is_numbers and np.array_equal(np.float32(old), np.float32(value))):
        setattr(owner, name, value)


class Redraw(Graph):
    """Ask for every node, link and driver that the tree is to have, and then call `finish`."""

    def __init__(self, tree: Any) -> None:
        super().__init__(tree)
        self.is_reshaped = False
        """Whether any node was added."""
        self._unclaimed = {node.name: node for node in tree.nodes}
        self._alike: Counter[str] = Counter()
        self._links: dict[Any, Any] = {}
        self._drivers: dict[tuple[str, int], Source | str] = {}

    def claim(self, name: str, kind: str) -> Any:
        """The node of this name, as the last drawing left it, or else a new one."""
        node = self._unclaimed.pop(name, None) or self.tree.nodes.get(name)
        if node is None or node.bl_idname != kind:
            if node:
                self.tree.nodes.remove(node)
            node, self.is_reshaped = self.tree.nodes.new(kind), True
            node.name, node.select = name, False
        return node

    def new_node(self, kind: str, inputs: dict[Any, Any], **properties: Any) -> Value:
        # Only a node that was given the same things can serve again, or old values would remain.
        given = [key for key, value in inputs.items() if value is not None]
        stem = f"{zlib.crc32(repr((kind, given, list(properties))).encode()):08x}"
        self._alike[stem] += 1
        node = self.claim(f"Microtess {stem} {self._alike[stem]}", kind)
        for name, value in properties.items():
            assign(node, name, value)
        self.connect(node, inputs)
        return Value(self, enabled_sockets(node.outputs).get(0))

    def feed(self, socket: Any, value: Any) -> None:
        if isinstance(value, Value):
            self._links[socket] = value.socket
        else:
            assign(socket, "default_value", value)

    def drive(self, path: str, index: int, source: Source | str) -> None:
        """Lets a number in this tree follow another, or a simple expression of the frame. Neither
        needs Python to run. `index` is -1 unless the number is in an array."""
        self._drivers[path, index] = source

    def finish(self) -> None:
        for node in self._unclaimed.values():
            self.tree.nodes.remove(node)
        for link in list(self.tree.links):
            if self._links.get(link.to_socket) == link.from_socket:
                del self._links[link.to_socket]
            else:
                self.tree.links.remove(link)
        for target, source in self._links.items():
            self.tree.links.new(source, target)
        self._write_drivers()

    def _write_drivers(self) -> None:
        animation = self.tree.animation_data
        present = {
            (curve.data_path, curve.array_index): _source_of(curve.driver)
            for curve in (animation.drivers if animation else ())
        }
        if present == {(path, max(i, 0)): source for (path, i), source in self._drivers.items()}:
            return
        self.tree.animation_data_clear()
        for (path, index), source in self._drivers.items():
            driver = self.tree.driver_add(path, index).driver
            if isinstance(source, str):
                driver.expression = source
            else:
                driver.type, target = "AVERAGE", driver.variables.new().targets[0]
                target.id_type = source[0].id_type
                target.id, target.data_path = source


def _source_of(driver: Any) -> Source | str:
    target = driver.variables[0].targets[0] if driver.variables else None
    return (target.id, target.data_path) if target else driver.expression
