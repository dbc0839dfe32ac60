"""Cycles' Wave, Gradient, Checker, Brick and Magic textures. Those that repeat fade to their mean
where they are finer than the mesh."""

import math
from dataclasses import dataclass

from .expressions import Expr, make
from .footprints import footprint, visibility
from .functions import (
    arctangent,
    clamp,
    cosine,
    floor,
    floored_modulo,
    fraction,
    less,
    maximum,
    minimum,
    mix,
    modulo,
    select,
    sine,
    smooth_step,
    within,
)
from .intervals import UNIT
from .noise import Fractal
from .vectors import Vec, by_axis, dot, each, length

# The footprints between which a pattern fades, in periods. At 0.5 it would start to alias.
SHARP, GONE = 0.35, 0.7
# For each step of Magic's turbulence: the axis that it replaces, and how.
TURBULENCE = (
    (1, -1, cosine, (1, -1, 1)),
    (0, 1, cosine, (1, -1, -1)),
    (2, 1, sine, (-1, -1, -1)),
    (0, -1, cosine, (-1, 1, -1)),
    (1, -1, sine, (-1, 1, 1)),
    (1, -1, cosine, (-1, 1, 1)),
    (0, 1, cosine, (1, 1, 1)),
    (2, 1, sine, (1, 1, -1)),
    (0, -1, cosine, (-1, -1, 1)),
    (1, -1, sine, (1, -1, 1)),
)


def _nudged(p: Vec) -> Vec:
    """Off the whole numbers, where faces often lie."""
    return (p + 0.000001) * 0.999999


@dataclass(frozen=True)
class Wave:
    """The Wave node's settings."""

    is_rings: bool
    direction: str
    profile: str
    phase: Expr
    distortion: Expr
    detail_scale: Expr
    fractal: Fractal

    def at(self, p: Vec) -> Expr:
        p = _nudged(p)
        axis = "XYZ".find(self.direction)
        if self.is_rings:
            angle = length(by_axis(lambda k: 0 if k == axis else p[k])) * 20
        else:
            angle = (p.x + p.y + p.z) * 10 if axis < 0 else p[axis] * 20
        angle += self.phase
        seen = visibility(footprint([angle], 2), SHARP * math.tau, GONE * math.tau)
        fine = list(p * self.detail_scale)
        angle += self.distortion * (self.fractal.at(fine, footprint(fine, 4)) * 2 - 1)
        turns = angle / math.tau
        value = {
            "SIN": 0.5 - 0.5 * cosine(angle),
            "SAW": fraction(turns),
            "TRI": within(abs(turns - floor(turns + 0.5)) * 2, 0, 1),
        }[self.profile]
        return mix(0.5, value, seen)


def gradient(kind: str, p: Vec) -> Expr:
    ball, ramp = maximum(0.999999 - length(p), 0), maximum(p.x, 0)
    shapes = {
        "LINEAR": p.x,
        "QUADRATIC": ramp * ramp,
        "EASING": smooth_step(p.x),
        "DIAGONAL": (p.x + p.y) * 0.5,
        "RADIAL": arctangent(p.y, p.x) / math.tau + 0.5,
        "SPHERICAL": ball,
        "QUADRATIC_SPHERE": ball * ball,
    }
    return clamp(shapes[kind])


def checker(p: Vec) -> Expr:
    """1 on the squares of the first colour."""
    x, y, z = each(floor, _nudged(p))
    seen = visibility(footprint(list(p), 8), 2 * SHARP, 2 * GONE)
    return mix(0.5, within(floored_modulo(x + y + z, 2), 0, 1), seen)


@dataclass(frozen=True)
class Bricks:
    """The Brick node's settings. Every so many rows are offset, and every so many squashed."""

    width: Expr
    height: Expr
    mortar_size: Expr
    mortar_smooth: Expr
    bias: Expr
    offset: float
    offset_frequency: int
    squash: float
    squash_frequency: int

    def at(self, p: Vec) -> tuple[Expr, Expr]:
        """The share of the second colour, and that of the mortar."""
        row = floor(p.y / self.height)
        width = self.width * select(modulo(row, self.squash_frequency), 1, self.squash)
        along = p.x + select(modulo(row, self.offset_frequency), 0, width * self.offset)
        column = floor(along / width)
        x, y = along - width * column, p.y - self.height * row
        tint = clamp(make("brick_hash", row, column, span=UNIT) + self.bias)
        inset = minimum(minimum(x, y), minimum(width - x, self.height - y))
        slope = smooth_step((1 - inset / self.mortar_size) / self.mortar_smooth)
        mortar = less(inset, self.mortar_size) * select(self.mortar_smooth, slope, 1)

        joint = self.mortar_size * (2 - self.mortar_smooth)
        mean_mortar = 1 - clamp(1 - joint / self.width) * clamp(1 - joint / self.height)
        seen = visibility(footprint([p.x / self.width, p.y / self.height], 16), SHARP, GONE)
        return mix(clamp(0.5 + self.bias), tint, seen), mix(mean_mortar, mortar, seen)


def magic(p: Vec, scale: Expr, depth: int, distortion: Expr, wraps_first: bool) -> Vec:
    """With `wraps_first` the coordinates repeat before they are scaled, as in Blender 4."""
    p = each(modulo, p, math.tau) * scale if wraps_first else each(modulo, p * scale, math.tau)
    x, y, z = p * 5
    waves = [sine(x + y + z), cosine(y - x - z), -cosine(z - x - y)]
    if depth:
        waves = [wave * distortion for wave in waves]
    for axis, sign, function, signs in TURBULENCE[:depth]:
        angle = dot(by_axis(waves.__getitem__), by_axis(signs.__getitem__))
        waves[axis] = function(angle) * sign * distortion
    seen = visibility(footprint([x, y, z], 2), SHARP * math.tau, GONE * math.tau)
    unit = select(distortion, 0.5 / distortion, 1) * seen
    return by_axis(lambda axis: 0.5 - waves[axis] * unit)
