"""How much of a texture lies between two vertices, from the derivatives of its coordinates."""

import math
from collections.abc import Sequence

from .expressions import ZERO, Expr, make, ordered
from .functions import clamp, cosine, less, maximum, mix, root, select, sine
from .intervals import of_operation

FIRST_AXIS, SECOND_AXIS, INWARD = range(3)
# As for a layer's maps: on a badly stretched face the area says too little.
LEAST_SHARE_OF_STRETCH = 0.2


def footprint(coordinates: Sequence[Expr], samples_per_unit: float) -> Expr:
    """A placeholder for the distance between vertices, in these coordinates. Error mode takes at
    least `samples_per_unit` along each of their units."""
    return make("footprint", *coordinates, options=(samples_per_unit,), span=(0, math.inf))


def visibility(width: Expr, sharp: float, gone: float) -> Expr:
    """The share of a pattern to keep: all up to a footprint of `sharp`, none from `gone` on."""
    return clamp(gone / (gone - sharp) - width * (1 / (gone - sharp)))


def _derivative(value: Expr, slopes: list[Expr], axis: int) -> Expr:
    """`slopes` are those of its arguments. Steps and textures count as level: coordinates that a
    noise distorts are filtered as if it did not."""
    arguments = value.arguments
    match value.operation:
        case "input":
            return make("slope", options=(value.options[0], axis))
        case "point" if value.options[0] < 3:
            return make("slope", options=(value.options[0], axis))
        case "add":
            return slopes[0] + slopes[1]
        case "subtract":
            return slopes[0] - slopes[1]
        case "multiply":
            return slopes[0] * arguments[1] + arguments[0] * slopes[1]
        case "divide":
            return (slopes[0] - value * slopes[1]) / arguments[1]
        case "modulo":
            return slopes[0]
        case "absolute":
            return select(less(arguments[0], 0), -slopes[0], slopes[0])
        case "root":
            return slopes[0] / (2 * value)
        case "sine":
            return cosine(arguments[0]) * slopes[0]
        case "cosine":
            return -sine(arguments[0]) * slopes[0]
        case "exp2":
            return value * slopes[0] * math.log(2)
        case "log2":
            return slopes[0] / arguments[0] / math.log(2)
        case "arctangent":
            y, x = arguments
            return (x * slopes[0] - y * slopes[1]) / (x * x + y * y)
        case "minimum":
            return select(less(arguments[0], arguments[1]), slopes[0], slopes[1])
        case "maximum":
            return select(less(arguments[0], arguments[1]), slopes[1], slopes[0])
        case "select":
            return select(arguments[0], slopes[1], slopes[2])
        case "mix":
            a, b, share = arguments
            return mix(slopes[0], slopes[1], share) + (b - a) * slopes[2]
        case "table":
            low, high = of_operation("table", value.options, [(0, math.inf)])
            return slopes[0] * ((high - low) / (len(value.options[0]) // 4 - 1))
    return ZERO


class Slopes:
    """Differentiates expressions that hold no placeholders along the surface."""

    def __init__(self) -> None:
        self._known: list[dict[Expr, Expr]] = [{}, {}, {}]

    def along(self, axis: int, value: Expr) -> Expr:
        """`axis` is an mt_slope_axis."""
        known = self._known[axis]
        for each in ordered([value], lambda inner: inner not in known):
            if each not in known:
                known[each] = _derivative(each, [known[one] for one in each.arguments], axis)
        return known[value]

    def _squared(self, coordinates: Sequence[Expr]) -> Expr:
        slopes = [self.along(axis, each) for axis in (0, 1) for each in coordinates]
        return sum((each * each for each in slopes), ZERO)

    def rate(self, coordinates: Sequence[Expr]) -> Expr:
        """Their change for a unit of length, as the root mean square over all directions."""
        return root(self._squared(coordinates) * 0.5)

    def image_rate(self, s: Expr, t: Expr) -> Expr:
        """Their change for a unit of length, by area, as a layer's maps are filtered."""
        area = self.along(FIRST_AXIS, s) * self.along(SECOND_AXIS, t)
        area -= self.along(SECOND_AXIS, s) * self.along(FIRST_AXIS, t)
        return root(maximum(abs(area), self._squared([s, t]) * LEAST_SHARE_OF_STRETCH**2))
