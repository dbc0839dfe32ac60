"""Splits what reaches a material's Displacement output into heights and vectors.

To Cycles it is just a vector in the world. But a height follows mitres and deformation, and does
not change when the object turns. So the displacement nodes give multiples of placeholders for their
axes, and those multiples are found again behind whatever sums and mixes follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .expressions import ZERO, Expr, constant, make, ordered, rewritten
from .leaves import BITANGENT, NORMAL, TANGENT, TO_OBJECT, TO_WORLD, WORLD_NORMAL
from .vectors import Vec, by_axis, normalized

# What each placeholder stands for, in the world.
AXES = {
    "height": TO_WORLD.direction(NORMAL),
    "world_height": WORLD_NORMAL,
    "tangent": TO_WORLD.direction(TANGENT),
    "bitangent": TO_WORLD.direction(BITANGENT),
    "x": TO_WORLD.direction(Vec(1, 0, 0)),
    "y": TO_WORLD.direction(Vec(0, 1, 0)),
    "z": TO_WORLD.direction(Vec(0, 0, 1)),
}
# For each operation, the sets of arguments in which it is linear while the others hold no axis.
LINEAR_IN = {
    "add": [{0, 1}],
    "subtract": [{0, 1}],
    "multiply": [{0}, {1}],
    "divide": [{0}],
    "mix": [{0, 1}],
    "select": [{1, 2}],
}
REST = ""
Multiples = dict[str, Expr]


@dataclass(frozen=True)
class Displacement:
    """The sum of heights along the normal, in the object's and the world's units, of steps along
    the tangents, and of a vector in object space."""

    height: Expr = ZERO
    world_height: Expr = ZERO
    tangent: Expr = ZERO
    bitangent: Expr = ZERO
    x: Expr = ZERO
    y: Expr = ZERO
    z: Expr = ZERO

    @property
    def parts(self) -> list[Expr]:
        """In the order of the fields."""
        return [getattr(self, name) for name in AXES]

    @property
    def is_world_height(self) -> bool:
        """Whether it has nothing else."""
        return set(replace(self, world_height=ZERO).parts) == {ZERO}

    def in_units_of(self, scale: Sequence[float]) -> "Displacement":
        """The same without a world height, on an object of this scale."""
        if max(scale) - min(scale) <= 1e-4 * max(scale):
            height = self.height + self.world_height / scale[0]
            return replace(self, height=height, world_height=ZERO)
        stretch = by_axis(scale.__getitem__)
        x, y, z = normalized(NORMAL / stretch) / stretch * self.world_height
        return replace(self, world_height=ZERO, x=self.x + x, y=self.y + y, z=self.z + z)


def _along(**multiples: Expr) -> Vec:
    def component(k: int) -> Expr:
        return sum((make("axis", options=(name, k)) * x for name, x in multiples.items()), ZERO)

    return by_axis(component)


def by_height(height: Expr, in_world: bool, normal: Vec | None) -> Vec:
    """The Displacement node. `normal` is in the world, and None for the surface's own."""
    if normal is None or tuple(normal) == tuple(WORLD_NORMAL):
        return _along(world_height=height) if in_world else _along(height=height)
    return normal * height if in_world else by_vector(TO_OBJECT.normal(normal) * height, "OBJECT")


def by_vector(vector: Vec, space: str) -> Vec:
    """The Vector Displacement node."""
    x, y, z = vector
    if space == "TANGENT":
        return _along(tangent=x, height=y, bitangent=z)
    return _along(x=x, y=y, z=z) if space == "OBJECT" else vector


def _multiples(component: Expr, k: int) -> Multiples | None:
    """Component `k` as multiples of the axes and a rest, or None if it is not linear in them."""
    found: dict[Expr, Multiples] = {}
    for step in ordered([component]):
        if step.operation == "axis":
            if step.options[1] != k:
                return None
            found[step] = {step.options[0]: constant(1)}
        elif holding := {i for i, each in enumerate(step.arguments) if each in found}:
            linear = next((x for x in LINEAR_IN.get(step.operation, ()) if holding <= x), None)
            if linear is None:
                return None
            forms = [found.get(each, {REST: each}) for each in step.arguments]
            found[step] = {}
            for name in {name for i in linear for name in forms[i]}:
                arguments = [
                    forms[i].get(name, ZERO) if i in linear else each
                    for i, each in enumerate(step.arguments)
                ]
                found[step][name] = make(step.operation, *arguments)
    return found.get(component, {REST: component})


def split(offset: Vec) -> Displacement:
    forms = [_multiples(component, k) for k, component in enumerate(offset)]
    found = [form for form in forms if form is not None]
    if len(found) == 3 and all(len({x.get(name, ZERO) for x in found}) == 1 for name in AXES):
        multiples = {name: found[0].get(name, ZERO) for name in AXES}
        rest = [form.get(REST, ZERO) for form in found]
    else:
        multiples = dict.fromkeys(AXES, ZERO)
        rest = rewritten(
            list(offset),
            lambda x, _: AXES[x.options[0]][x.options[1]] if x.operation == "axis" else None,
        )
    for name, component in zip("xyz", TO_OBJECT.direction(by_axis(rest.__getitem__)), strict=True):
        multiples[name] += component
    return Displacement(**multiples)
