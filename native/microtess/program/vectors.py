"""Three expressions as a vector or a colour, and Cycles' operations on vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from .expressions import ZERO, Expr, Number, constant
from .functions import MATH, cosine, less, maximum, minimum, root, select, sine, within

Operand: TypeAlias = "Vec | Number"
Rows: TypeAlias = "Sequence[Vec]"


class Vec:
    """`grey` is a colour's luminance, where there is a quicker way to it than by all channels."""

    def __init__(self, x: Number, y: Number, z: Number, grey: Expr | None = None) -> None:
        self.x, self.y, self.z = constant(x), constant(y), constant(z)
        self.grey = grey

    def __iter__(self) -> Iterator[Expr]:
        return iter((self.x, self.y, self.z))

    def __getitem__(self, axis: int) -> Expr:
        return (self.x, self.y, self.z)[axis]

    def __add__(self, other: Operand) -> Vec:
        return each(Expr.__add__, self, other)

    def __sub__(self, other: Operand) -> Vec:
        return each(Expr.__sub__, self, other)

    def __mul__(self, other: Operand) -> Vec:
        return each(Expr.__mul__, self, other)

    def __truediv__(self, other: Operand) -> Vec:
        return each(Expr.__truediv__, self, other)


def spread(value: Operand) -> Vec:
    return value if isinstance(value, Vec) else Vec(value, value, value)


def by_axis(component: Callable[[int], Number]) -> Vec:
    return Vec(component(0), component(1), component(2))


def each(function: Callable[..., Expr], *operands: Operand) -> Vec:
    """Applies a function to each component. A single value serves all three."""
    x, y, z = map(function, *map(spread, operands))
    return Vec(x, y, z)


def least(a: Vec) -> Expr:
    return minimum(a.x, minimum(a.y, a.z))


def greatest(a: Vec) -> Expr:
    return maximum(a.x, maximum(a.y, a.z))


def mean(a: Vec, y_share: float = 1 / 3, z_share: float = 1 / 3) -> Expr:
    """In this form, components that turn out to be one expression fold to just that."""
    return within(a.x + (a.y - a.x) * y_share + (a.z - a.x) * z_share, least(a), greatest(a))


def dot(a: Vec, b: Vec) -> Expr:
    return a.x * b.x + a.y * b.y + a.z * b.z


def cross(a: Vec, b: Vec) -> Vec:
    return Vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


def length(a: Vec) -> Expr:
    return root(dot(a, a))


def normalized(a: Vec) -> Vec:
    return each(within, a * (1 / length(a)), -1, 1)


def transformed(rows: Rows, a: Vec) -> Vec:
    return Vec(dot(rows[0], a), dot(rows[1], a), dot(rows[2], a))


def transposed(rows: Rows) -> Rows:
    return [Vec(rows[0][axis], rows[1][axis], rows[2][axis]) for axis in range(3)]


def euler_rows(angles: Vec) -> Rows:
    """The matrix that turns about X, then Y, then Z."""
    (cx, cy, cz), (sx, sy, sz) = each(cosine, angles), each(sine, angles)
    return [
        Vec(cy * cz, sy * sx * cz - cx * sz, sy * cx * cz + sx * sz),
        Vec(cy * sz, sy * sx * sz + cx * cz, sy * cx * sz - sx * cz),
        Vec(-sy, cy * sx, cy * cx),
    ]


def turned_about(a: Vec, axis: Vec, angle: Expr) -> Vec:
    """By Rodrigues' formula. An axis without length turns nothing."""
    unit, cos = normalized(axis), cosine(angle)
    turned = a * cos + cross(unit, a) * sine(angle) + unit * (dot(unit, a) * (1 - cos))
    return each(select, length(axis), turned, a)


def mapped(kind: str, a: Vec, location: Vec, rotation: Vec, scale: Vec) -> Vec:
    """The Mapping node."""
    rows = euler_rows(rotation)
    if kind == "TEXTURE":
        return transformed(transposed(rows), a - location) / scale
    if kind == "NORMAL":
        return normalized(transformed(rows, a / scale))
    return transformed(rows, a * scale) + (location if kind == "POINT" else 0)


def _refracted(incident: Vec, normal: Vec, ratio: Expr) -> Vec:
    facing = dot(normal, incident)
    squared = 1 - ratio * ratio * (1 - facing * facing)
    bent = incident * ratio - normal * (ratio * facing + root(squared))
    return each(select, less(squared, 0), 0, bent)


def vector_math(operation: str, a: Vec, b: Vec, c: Vec, scale: Expr) -> tuple[Vec, Expr]:
    """The Vector Math node's vector and value."""
    nothing = spread(0)
    match operation:
        case "DOT_PRODUCT":
            return nothing, dot(a, b)
        case "DISTANCE":
            return nothing, length(a - b)
        case "LENGTH":
            return nothing, length(a)
        case "CROSS_PRODUCT":
            vector = cross(a, b)
        case "PROJECT":
            vector = b * (dot(a, b) / dot(b, b))
        case "REFLECT":
            vector = a - normalized(b) * (2 * dot(a, normalized(b)))
        case "REFRACT":
            vector = _refracted(a, normalized(b), scale)
        case "FACEFORWARD":
            vector = a * select(less(dot(c, b), 0), 1, -1)
        case "SCALE":
            vector = a * scale
        case "NORMALIZE":
            vector = normalized(a)
        case _:
            vector = each(MATH[operation.replace("FRACTION", "FRACT")], a, b, c)
    return vector, ZERO
