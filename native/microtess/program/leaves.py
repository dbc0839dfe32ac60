"""What expressions start from: the surface, the cage's attributes and the object."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..core import Array
from .expressions import Expr, make
from .functions import select
from .intervals import ANYTHING
from .vectors import Rows, Vec, by_axis, cross, each, normalized, transformed, transposed

# As in mt_point_value and mt_own_input.
POSITION = by_axis(lambda axis: make("point", options=(axis,)))
NORMAL = by_axis(lambda axis: make("point", options=(3 + axis,), span=(-1, 1)))
SPACING = make("point", options=(6,), span=(0, np.inf))
TANGENT = by_axis(lambda axis: make("input", options=(3 + axis,), span=(-1, 1)))
HANDEDNESS = make("input", options=(6,), span=(-1, 1))
BITANGENT = normalized(cross(NORMAL, TANGENT)) * HANDEDNESS


@dataclass(frozen=True, eq=False)
class Attribute:
    """Rows of floats, one for each point, face or corner of the cage."""

    domain: str
    values: Array

    @property
    def is_uv_map(self) -> bool:
        return (self.domain, self.values.shape[1]) == ("corner", 2)


def column_of(attribute: Attribute, column: int) -> Expr:
    values = attribute.values[:, column]
    span = (float(values.min()), float(values.max())) if len(values) else (0, 0)
    # A UV map that lies on a line is still one, and must not fold into a constant.
    is_bounded = np.isfinite(span).all() and not (attribute.is_uv_map and span[0] == span[1])
    return make("input", options=((attribute, column),), span=span if is_bounded else ANYTHING)


def unknown(*name: Hashable) -> Expr:
    """A placeholder for a value that depends on the object or its cage. Whoever compiles the
    expression for an object replaces it."""
    return make("unknown", options=name)


def unknown_vector(*name: Hashable) -> Vec:
    return by_axis(lambda axis: unknown(*name, axis))


def face_normal() -> Vec:
    first = by_axis(lambda axis: make("slope", options=(axis, 0)))
    second = by_axis(lambda axis: make("slope", options=(axis, 1)))
    across = cross(first, second)
    return each(select, abs(across.x) + abs(across.y) + abs(across.z), normalized(across), NORMAL)


class Space:
    """The world, as seen from the object's own space or the other way round."""

    def __init__(self, matrix: str, inverse: str) -> None:
        self._matrix, self._inverse = matrix, inverse

    @staticmethod
    def _rows(matrix: str) -> Rows:
        return [unknown_vector("matrix", matrix, row) for row in range(3)]

    def direction(self, a: Vec) -> Vec:
        return transformed(self._rows(self._matrix), a)

    def point(self, a: Vec) -> Vec:
        return self.direction(a) + by_axis(lambda row: unknown("matrix", self._matrix, row, 3))

    def normal(self, a: Vec) -> Vec:
        return normalized(transformed(transposed(self._rows(self._inverse)), a))


TO_WORLD, TO_OBJECT = Space("to_world", "to_object"), Space("to_object", "to_world")
WORLD_NORMAL = TO_WORLD.normal(NORMAL)
