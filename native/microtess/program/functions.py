"""Functions of single values, as Cycles defines them. What has no value is 0."""

import math
from collections.abc import Callable

import numpy as np

from ..core import Array
from .expressions import ONE, Expr, Number, constant, make

FLOAT_EPSILON = 2.0**-23
LARGEST_UNROLLED_POWER = 8


def minimum(a: Number, b: Number) -> Expr:
    return make("minimum", a, b)


def maximum(a: Number, b: Number) -> Expr:
    return make("maximum", a, b)


def clamp(x: Number, low: Number = 0, high: Number = 1) -> Expr:
    return minimum(maximum(x, low), high)


def clamp_between(x: Number, a: Number, b: Number) -> Expr:
    """Clamps to two ends that may come in either order."""
    return clamp(x, minimum(a, b), maximum(a, b))


def less(a: Number, b: Number) -> Expr:
    return make("less", a, b)


def equal(a: Number, b: Number) -> Expr:
    return make("equal", a, b)


def select(test: Number, yes: Number, no: Number) -> Expr:
    return make("select", test, yes, no)


def mix(a: Number, b: Number, share: Number) -> Expr:
    return make("mix", a, b, share)


def within(x: Number, low: Number, high: Number) -> Expr:
    """`x`, which is known to lie between these. It costs nothing, and tightens the bounds."""
    return make("within", x, low, high)


def floor(x: Number) -> Expr:
    return make("floor", x)


def ceil(x: Expr) -> Expr:
    return -floor(-x)


def truncate(x: Expr) -> Expr:
    return select(less(x, 0), ceil(x), floor(x))


def fraction(x: Expr) -> Expr:
    return within(x - floor(x), 0, 1)


def sign(x: Expr) -> Expr:
    return less(0, x) - less(x, 0)


def modulo(a: Number, b: Number) -> Expr:
    return make("modulo", a, b)


def floored_modulo(a: Expr, b: Number) -> Expr:
    return within(select(b, a - floor(a / b) * b, 0), minimum(b, 0), maximum(b, 0))


def wrap(x: Expr, high: Expr, low: Expr) -> Expr:
    span = high - low
    wrapped = select(span, x - span * floor((x - low) / span), low)
    return within(wrapped, minimum(low, high), maximum(low, high))


def root(x: Number) -> Expr:
    return make("root", x)


def sine(x: Number) -> Expr:
    return make("sine", x)


def cosine(x: Number) -> Expr:
    return make("cosine", x)


def arctangent(y: Number, x: Number = 1) -> Expr:
    return make("arctangent", y, x)


def arccosine(x: Expr) -> Expr:
    return arctangent(root((1 - x) * (1 + x)), x)


def exponential(x: Expr) -> Expr:
    return make("exp2", x * math.log2(math.e))


def positive_power(base: Expr, exponent: Number) -> Expr:
    """For a base above 0."""
    return make("exp2", make("log2", base) * exponent)


def power(base: Expr, exponent: Expr) -> Expr:
    if exponent.is_constant and exponent.low in range(LARGEST_UNROLLED_POWER + 1):
        half, is_odd = divmod(int(exponent.low), 2)
        factor = power(base, constant(half)) if half else ONE
        return factor * factor * (base if is_odd else 1)
    # A negative base has powers only for whole exponents.
    parity = abs(modulo(exponent, 2))
    turned = select(less(base, 0), equal(parity, 0) - equal(parity, 1), 1)
    return select(base, positive_power(abs(base), exponent) * turned, equal(exponent, 0))


def smooth_minimum(a: Expr, b: Expr, width: Expr) -> Expr:
    share = within(maximum(width - abs(a - b), 0) / width, 0, 1)
    return minimum(a, b) - share * share * share * width * (1 / 6)


def smooth_step(x: Expr) -> Expr:
    x = clamp(x)
    return within((3 - 2 * x) * (x * x), 0, 1)


def smoother_step(x: Expr) -> Expr:
    x = clamp(x)
    return within(x * x * x * (x * (x * 6 - 15) + 10), 0, 1)


def _hyperbolic_tangent(x: Expr) -> Expr:
    return 1 - 2 / (exponential(2 * x) + 1)


def _logarithm(x: Expr, base: Expr) -> Expr:
    return select(less(0, minimum(x, base)), make("log2", x) / make("log2", base), 0)


# The Math node's operations, by Blender's names. Each takes all three inputs.
MATH: dict[str, Callable[[Expr, Expr, Expr], Expr]] = {
    "ADD": lambda a, b, _: a + b,
    "SUBTRACT": lambda a, b, _: a - b,
    "MULTIPLY": lambda a, b, _: a * b,
    "DIVIDE": lambda a, b, _: a / b,
    "MULTIPLY_ADD": lambda a, b, c: a * b + c,
    "POWER": lambda a, b, _: power(a, b),
    "LOGARITHM": lambda a, b, _: _logarithm(a, b),
    "SQRT": lambda a, *_: root(a),
    "INVERSE_SQRT": lambda a, *_: 1 / root(a),
    "ABSOLUTE": lambda a, *_: abs(a),
    "EXPONENT": lambda a, *_: exponential(a),
    "MINIMUM": lambda a, b, _: minimum(a, b),
    "MAXIMUM": lambda a, b, _: maximum(a, b),
    "LESS_THAN": lambda a, b, _: less(a, b),
    "GREATER_THAN": lambda a, b, _: less(b, a),
    "SIGN": lambda a, *_: sign(a),
    "COMPARE": lambda a, b, c: 1 - less(maximum(c, FLOAT_EPSILON), abs(a - b)),
    "SMOOTH_MIN": smooth_minimum,
    "SMOOTH_MAX": lambda a, b, c: -smooth_minimum(-a, -b, c),
    "ROUND": lambda a, *_: floor(a + 0.5),
    "FLOOR": lambda a, *_: floor(a),
    "CEIL": lambda a, *_: ceil(a),
    "TRUNC": lambda a, *_: truncate(a),
    "FRACT": lambda a, *_: fraction(a),
    "MODULO": lambda a, b, _: modulo(a, b),
    "FLOORED_MODULO": lambda a, b, _: floored_modulo(a, b),
    "WRAP": wrap,
    "SNAP": lambda a, b, _: floor(a / b) * b,
    "PINGPONG": lambda a, b, _: abs(fraction((a - b) / (b * 2)) * b * 2 - b),
    "SINE": lambda a, *_: sine(a),
    "COSINE": lambda a, *_: cosine(a),
    "TANGENT": lambda a, *_: sine(a) / cosine(a),
    "ARCSINE": lambda a, *_: arctangent(a, root((1 - a) * (1 + a))),
    "ARCCOSINE": lambda a, *_: arccosine(a),
    "ARCTANGENT": lambda a, *_: arctangent(a),
    "ARCTAN2": lambda a, b, _: arctangent(a, b),
    "SINH": lambda a, *_: (exponential(a) - exponential(-a)) * 0.5,
    "COSH": lambda a, *_: (exponential(a) + exponential(-a)) * 0.5,
    "TANH": lambda a, *_: _hyperbolic_tangent(a),
    "RADIANS": lambda a, *_: a * (math.pi / 180),
    "DEGREES": lambda a, *_: a * (180 / math.pi),
}


def look_up(table: Array, x: Expr, *, stepped: bool = False, extrapolated: bool = False) -> Expr:
    """Reads a table whose values are spread evenly from 0 to 1."""
    values = np.asarray(table, np.float32)
    last = len(values) - 1
    straight = np.linspace(float(values[0]), float(values[last]), last + 1)
    if not stepped and np.allclose(values, straight, rtol=0, atol=1e-6 * float(np.ptp(values))):
        return (x if extrapolated else clamp(x)) * (straight[last] - straight[0]) + straight[0]
    index = x * last
    value = make("table", floor(index) if stepped else index, options=(values.tobytes(),))
    if extrapolated:
        value += minimum(index, 0) * float(values[1] - values[0])
        value += maximum(index - last, 0) * float(values[last] - values[last - 1])
    return value
