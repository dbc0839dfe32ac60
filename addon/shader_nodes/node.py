"""One shader node with the values that reach its inputs, and Cycles' implicit conversions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from microtess.program.colours import luminance
from microtess.program.expressions import ZERO, Expr, constant
from microtess.program.functions import less, truncate
from microtess.program.vectors import Vec, by_axis, length, mean, spread

from ..blender import compat

NUMBERS = ("VALUE", "INT", "BOOLEAN")
TRIPLES = ("VECTOR", "RGBA")


class Unsupported(Exception):
    """A node has no value on a surface. The message says why, as the end of a sentence."""


@dataclass
class Context:
    """What one reading of a material is for, and what it has come across."""

    material: Any
    scene: Any
    images: list[tuple[Any, Any]] = field(default_factory=list)
    """Each with its node's frame settings."""
    is_animated: bool = False
    follows_objects: bool = False


@dataclass(frozen=True)
class Given:
    """What reaches a socket: an Expr, a Vec, or the plain value of any other type. It is not
    `linked` if it is only some socket's own value."""

    value: Any
    type: str
    linked: bool = True

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.value, Expr | Vec) or all(
            each.is_constant for each in spread(self.value)
        )

    def converted(self, target: str) -> "Given":
        """As a socket of that type takes it."""
        if self.type == target:
            return self
        value = self.value if isinstance(self.value, Expr | Vec) else ZERO
        if target in TRIPLES:
            return Given(spread(value), target, self.linked)
        # Before Blender 5, Cycles takes a truth value as a whole number.
        is_test = target == "BOOLEAN" and compat.INLINES_SHADERS
        if isinstance(value, Vec):
            value = (
                luminance(value) if self.type == "RGBA" else (length if is_test else mean)(value)
            )
        if is_test:
            value = less(0, value)
        elif target in ("INT", "BOOLEAN"):
            value = truncate(value)
        return Given(value, target, self.linked)


def own_value(socket: Any) -> Any:
    value = getattr(socket, "default_value", None)
    if socket.type in TRIPLES:
        return by_axis([*socket.default_value, 0].__getitem__)
    return constant(float(value or 0)) if socket.type in NUMBERS else value


def unlinked(socket: Any) -> Given:
    return Given(own_value(socket), socket.type, linked=False)


class Node:
    """Inputs are named by their identifiers or their places. `settings` is Blender's node, and
    `wanted` the identifier of the output that is being read."""

    def __init__(self, output: Any, linked: dict[str, Given], context: Context) -> None:
        self.settings = output.node
        self.wanted: str = output.identifier
        self.context = context
        self._linked = linked
        self._sockets = {each.identifier: each for each in self.settings.inputs}

    def _given(self, name: str | int) -> Given:
        socket = self.settings.inputs[name] if isinstance(name, int) else self._sockets[name]
        return self._linked.get(socket.identifier) or unlinked(socket)

    def number(self, name: str | int) -> Expr:
        return self._given(name).value

    def numbers(self, count: int) -> list[Expr]:
        """The first inputs. Blender 5 leaves out those that an operation does not use."""
        return [self.number(k) if k < len(self._sockets) else ZERO for k in range(count)]

    def vector(self, name: str | int) -> Vec:
        return self._given(name).value

    def linked_vector(self, name: str) -> Vec | None:
        """For the inputs that have an implicit value."""
        given = self._given(name)
        return given.value if given.linked else None


Outputs = Expr | Vec | Sequence[Expr | Vec]
Reader = Callable[[Node], Outputs]
"""Gives a node's outputs in their order, or its only one."""
