"""Colour models and blend modes, as Cycles defines them."""

from collections.abc import Callable

from .expressions import Expr
from .functions import (
    clamp,
    equal,
    floor,
    fraction,
    less,
    maximum,
    minimum,
    mix,
    positive_power,
    select,
    within,
)
from .vectors import Vec, each, greatest, least, mean


def luminance(colour: Vec) -> Expr:
    return colour.grey or mean(colour, 0.7152, 0.0722)


def decoded_srgb(x: Expr) -> Expr:
    curved = positive_power((x + 0.055) * (1 / 1.055), 2.4)
    return select(less(x, 0.04045), maximum(x, 0) * (1 / 12.92), curved)


def _hue(colour: Vec) -> Expr:
    red, green, blue = colour
    top, spread = greatest(colour), greatest(colour) - least(colour)
    others = select(equal(green, top), (blue - red) / spread + 2, (red - green) / spread + 4)
    turn = select(equal(red, top), (green - blue) / spread, others) / 6
    return within(turn + less(turn, 0), 0, 1)


def to_hsv(colour: Vec) -> Vec:
    saturation = (greatest(colour) - least(colour)) / greatest(colour)
    return Vec(select(saturation, _hue(colour), 0), saturation, greatest(colour))


def from_hsv(hsv: Vec) -> Vec:
    hue, saturation, value = hsv
    sixths = select(equal(hue, 1), 0, hue) * 6
    sector, rest = floor(sixths), fraction(sixths)
    low = value * (1 - saturation)
    falling = value * (1 - saturation * rest)
    rising = value * (1 - saturation * (1 - rest))
    # A hue beyond 0 to 1 falls into the last sector.
    colour = Vec(value, low, falling)
    sectors = (
        Vec(value, rising, low),
        Vec(falling, value, low),
        Vec(low, value, rising),
        Vec(low, falling, value),
        Vec(rising, low, value),
    )
    for number, in_sector in enumerate(sectors):
        colour = each(select, equal(sector, number), in_sector, colour)
    return colour


def to_hsl(colour: Vec) -> Vec:
    top, bottom = greatest(colour), least(colour)
    lightness = minimum(1, (top + bottom) * 0.5)
    most = select(less(0.5, lightness), 2 - top - bottom, top + bottom)
    return Vec(_hue(colour), (top - bottom) / most, lightness)


def from_hsl(hsl: Vec) -> Vec:
    sixths, saturation, lightness = hsl.x * 6, hsl.y, hsl.z
    pure = each(clamp, Vec(abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)))
    return (pure - 0.5) * ((1 - abs(2 * lightness - 1)) * saturation) + lightness


def shifted_hsv(colour: Vec, hue: Expr, saturation: Expr, value: Expr, share: Expr) -> Vec:
    """The Hue/Saturation/Value node."""
    old = to_hsv(colour)
    new = Vec(fraction(old.x + hue + 0.5), clamp(old.y * saturation), old.z * value)
    return each(maximum, each(mix, colour, from_hsv(new), share), 0)


def _overlay(a: Expr, b: Expr, t: Expr) -> Expr:
    return select(less(a, 0.5), a * mix(1, 2 * b, t), 1 - mix(1, 2 * (1 - b), t) * (1 - a))


def _dodge(a: Expr, b: Expr, t: Expr) -> Expr:
    rest = 1 - t * b
    return select(a, select(less(0, rest), minimum(a / rest, 1), 1), 0)


def _burn(a: Expr, b: Expr, t: Expr) -> Expr:
    rest = mix(1, b, t)
    return select(less(0, rest), clamp(1 - (1 - a) / rest), 0)


_BY_CHANNEL: dict[str, Callable[[Expr, Expr, Expr], Expr]] = {
    "MIX": mix,
    "DARKEN": lambda a, b, t: mix(a, minimum(a, b), t),
    "MULTIPLY": lambda a, b, t: a * mix(1, b, t),
    "BURN": _burn,
    "LIGHTEN": lambda a, b, t: mix(a, maximum(a, b), t),
    "SCREEN": lambda a, b, t: 1 - mix(1, 1 - b, t) * (1 - a),
    "DODGE": _dodge,
    "ADD": lambda a, b, t: a + t * b,
    "OVERLAY": _overlay,
    "SOFT_LIGHT": lambda a, b, t: mix(a, (1 - a) * b * a + a * (1 - (1 - b) * (1 - a)), t),
    "LINEAR_LIGHT": lambda a, b, t: a + t * (2 * b - 1),
    "DIFFERENCE": lambda a, b, t: mix(a, abs(a - b), t),
    "EXCLUSION": lambda a, b, t: maximum(mix(a, a + b - 2 * a * b, t), 0),
    "SUBTRACT": lambda a, b, t: a - t * b,
    "DIVIDE": lambda a, b, t: select(b, mix(a, a / b, t), a),
}


def blended(mode: str, a: Vec, b: Vec, share: Expr) -> Vec:
    """`mode` is a blend type of the Mix node."""
    if mode in _BY_CHANNEL:
        colour = each(_BY_CHANNEL[mode], a, b, share)
        if mode == "MIX" and (a.grey or b.grey):
            colour.grey = mix(luminance(a), luminance(b), share)
        return colour
    own, other = to_hsv(a), to_hsv(b)
    if mode == "VALUE":
        return from_hsv(Vec(own.x, own.y, mix(own.z, other.z, share)))
    if mode == "SATURATION":
        return each(select, own.y, from_hsv(Vec(own.x, mix(own.y, other.y, share), own.z)), a)
    taken = from_hsv(Vec(other.x, own.y if mode == "HUE" else other.y, own.z))
    return each(select, other.y, each(mix, a, taken, share), a)
