"""Microtess and Blender's own two ways to displace, behind one interface.

A level halves each edge that many times. All act on the selected objects.
"""

from typing import Any, Protocol

import bpy

from microtess_addon.modifier import modifiers

from . import scenes

STRENGTH = 0.02


class Tool(Protocol):
    name: str

    def add(self, image: Any, level: int) -> None: ...
    def add_at_defaults(self, image: Any, level: int) -> None:
        """`level` serves a tool that cannot choose a density."""

    def set_level(self, level: int) -> None: ...
    def set_strength(self, strength: float) -> None: ...
    def remove(self) -> None: ...


class Microtess:
    name = "Microtess"

    def add(self, image: Any, level: int) -> None:
        budget = {"max_triangles": 50_000_000}
        bpy.ops.microtess.add(height=image.name, factor=2**level, strength=STRENGTH, **budget)

    def add_at_defaults(self, image: Any, level: int) -> None:
        bpy.ops.microtess.add(height=image.name)

    def set_level(self, level: int) -> None:
        bpy.ops.microtess.set(factor=2**level)

    def set_strength(self, strength: float) -> None:
        """As the panel's slider does."""
        for modifier in modifiers.all_modifiers(bpy.context.selected_objects):
            modifiers.write_values(modifier, {"strength": strength})

    def remove(self) -> None:
        bpy.ops.microtess.remove()


class _Stock:
    """`_added` has the modifiers that were added."""

    _added: list[Any]

    def add(self, image: Any, level: int) -> None:
        raise NotImplementedError

    def add_at_defaults(self, image: Any, level: int) -> None:
        self.add(image, level)

    def remove(self) -> None:
        for modifier in self._added:
            modifier.id_data.modifiers.remove(modifier)


class Nodes(_Stock):
    name = "Geometry Nodes"

    def add(self, image: Any, level: int) -> None:
        first, *others = bpy.context.selected_objects
        self._level, self._strength = scenes.add_stock_nodes(first, image, level, STRENGTH)
        self._added = [first.modifiers[-1], *(obj.modifiers.new("Peer", "NODES") for obj in others)]
        for modifier in self._added[1:]:
            modifier.node_group = self._added[0].node_group

    def set_level(self, level: int) -> None:
        self._level.default_value = level

    def set_strength(self, strength: float) -> None:
        self._strength.default_value = strength


class Modifiers(_Stock):
    name = "Subdivision + Displace"

    def add(self, image: Any, level: int) -> None:
        self._added = [
            modifier
            for obj in bpy.context.selected_objects
            for modifier in scenes.add_stock_modifiers(obj, image, level, STRENGTH)
        ]

    def set_level(self, level: int) -> None:
        for subdivision in self._added[::2]:
            subdivision.levels = level

    def set_strength(self, strength: float) -> None:
        for displace in self._added[1::2]:
            displace.strength = strength


TOOLS: tuple[type[Tool], ...] = (Microtess, Nodes, Modifiers)
