"""Cycles' Noise, White Noise and Gabor textures. Octaves finer than the mesh fade to their mean."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .assembly import evaluate
from .expressions import ONE, ZERO, Expr, Number, make, part
from .footprints import footprint, visibility
from .functions import (
    arccosine,
    arctangent,
    clamp,
    floor,
    fraction,
    less,
    maximum,
    minimum,
    mix,
    root,
    select,
    within,
)
from .intervals import UNIT
from .vectors import Vec, by_axis, normalized

Point = Sequence[Expr]
"""One to four coordinates."""

MOST_DETAIL = 15
# By the number of dimensions: what no octave exceeds, and the mean of its absolute value.
LARGEST_NOISE = {1: 1.05, 2: 1.05, 3: 1.05, 4: 1.3}
MEAN_SIZE = {1: 0.22, 2: 0.27, 3: 0.21, 4: 0.22}
# The footprints between which an octave fades. Its waves are about a cell and a half long.
SHARP, GONE = 0.5, 1.0
MEAN_INTENSITY = 0.17


def padded(p: Sequence[Number]) -> list[Number]:
    return [*p, *[0] * (4 - len(p))]


def white_noise(p: Sequence[Number]) -> Vec:
    """Its red is also the Value."""
    hashed = make("white_noise", *padded(p), options=(len(p),))
    return by_axis(lambda channel: part(hashed, channel, UNIT))


def _perlin(p: Point, weight: Expr) -> Expr:
    most = LARGEST_NOISE[len(p)]
    return make("perlin", *padded(p), weight, options=(len(p),), span=(-most, most))


@functools.cache
def _random_offset(*seed: float) -> float:
    return float(evaluate(white_noise(seed).x * 100 + 100)[0])


def _shifted(p: Point, seed: int) -> Point:
    """The point in a far part of the noise, which so gives an unrelated value."""
    if len(p) == 1:
        return [p[0] + _random_offset(seed)]
    return [x + _random_offset(seed, axis) for axis, x in enumerate(p)]


def octave_shares(detail: Expr) -> list[Expr]:
    """How much of each octave a Detail takes: all of the first ones, and a part of the last."""
    detail = clamp(detail, 0, MOST_DETAIL)
    return [clamp(detail - (octave - 1)) for octave in range(math.ceil(detail.high) + 1)]


@dataclass(frozen=True)
class Fractal:
    """How octaves add up. `kind` is the Noise node's type."""

    kind: str
    detail: Expr
    roughness: Expr
    lacunarity: Expr
    normalize: bool = True
    offset: Expr = ZERO
    gain: Expr = ONE

    def at(self, p: Point, width: Expr) -> Expr:
        """`width` is the footprint in the first octave."""
        octaves = list(self._octaves(p, width))
        return {
            "FBM": self._sum,
            "MULTIFRACTAL": self._product,
            "HETERO_TERRAIN": self._terrain,
            "HYBRID_MULTIFRACTAL": self._hybrid,
            "RIDGED_MULTIFRACTAL": self._ridged,
        }[self.kind](octaves)

    def _octaves(self, p: Point, width: Expr) -> Iterator["_Octave"]:
        amplitude = frequency = ONE
        for share in octave_shares(self.detail):
            seen = visibility(width * abs(frequency), SHARP, GONE)
            noise = _perlin([x * frequency for x in p], seen * less(0, share))
            yield _Octave(noise, abs(noise) + (1 - seen) * MEAN_SIZE[len(p)], amplitude, share)
            amplitude *= self.roughness
            frequency *= self.lacunarity

    def _sum(self, octaves: list["_Octave"]) -> Expr:
        def total(shares: list[Expr]) -> Expr:
            weights = [each.amplitude * share for each, share in zip(octaves, shares, strict=True)]
            terms = (each.noise * weight for each, weight in zip(octaves, weights, strict=True))
            value = sum(terms, ZERO)
            return value * (0.5 / sum(weights, ZERO)) + 0.5 if self.normalize else value

        without_last = total([floor(each.share) for each in octaves])
        with_last = total([less(0, each.share) for each in octaves])
        return mix(without_last, with_last, fraction(clamp(self.detail, 0, MOST_DETAIL)))

    def _product(self, octaves: list["_Octave"]) -> Expr:
        value = ONE
        for each in octaves:
            value *= each.noise * (each.share * each.amplitude) + 1
        return value

    def _terrain(self, octaves: list["_Octave"]) -> Expr:
        value = octaves[0].noise + self.offset
        for each in octaves[1:]:
            value *= (each.noise + self.offset) * (each.share * each.amplitude) + 1
        return value

    def _hybrid(self, octaves: list["_Octave"]) -> Expr:
        value, weight = ZERO, ONE
        for each in octaves:
            # A weight that has once become negligible ends the sum.
            weight = select(less(0.001, weight), clamp(weight), 0)
            signal = (each.noise + self.offset) * each.amplitude
            value += weight * signal * each.share
            weight *= self.gain * signal
        return value

    def _ridged(self, octaves: list["_Octave"]) -> Expr:
        value, weight = ZERO, ONE
        for each in octaves:
            ridge = self.offset - each.size
            signal = ridge * ridge * weight
            value += signal * (each.amplitude * floor(each.share))
            weight = clamp(signal * self.gain)
        return value


@dataclass(frozen=True)
class _Octave:
    noise: Expr
    size: Expr
    """The absolute value, which fades to its own mean."""
    amplitude: Expr
    share: Expr


def noise_texture(p: Point, fractal: Fractal, distortion: Expr, channels: int = 3) -> list[Expr]:
    """The first channel is also the Factor."""
    width = footprint(p, 4)
    seen = visibility(width, SHARP, GONE)
    p = [x + _perlin(_shifted(p, axis), seen) * distortion for axis, x in enumerate(p)]
    return [fractal.at(_shifted(p, len(p) + k - 1) if k else p, width) for k in range(channels)]


def gabor_texture(
    p: Point, frequency: Expr, anisotropy: Expr, orientation: Expr | Vec
) -> tuple[Expr, Expr, Expr]:
    """The value, phase and intensity. The orientation is an angle in 2D, and a direction in 3D."""
    frequency = maximum(frequency, 0.001)
    angles: tuple[Number, Number]
    if isinstance(orientation, Vec):
        angles = arctangent(orientation.y, orientation.x), arccosine(normalized(orientation).z)
    else:
        angles = orientation, 0
    seen = visibility(footprint([x * maximum(frequency, 1) for x in p], 6), 0.35, 0.7)
    arguments = *padded(p)[:3], frequency, 1 - clamp(anisotropy), *angles, seen
    phasor = make("gabor", *arguments, options=(len(p),))
    # Six standard deviations span 1. Twice as many bound the sum for all practical purposes.
    unit = 6 * (1 if len(p) == 2 else 2**-0.25)
    real, imaginary = (part(phasor, k, (-2 * unit, 2 * unit)) for k in range(2))
    phase = within(arctangent(imaginary, real) * (0.5 / math.pi) + 0.5, 0, 1)
    intensity = minimum(root(real * real + imaginary * imaginary) * (1 / unit), 2)
    return (
        imaginary * seen * (0.5 / unit) + 0.5,
        mix(0.5, phase, seen),
        mix(MEAN_INTENSITY, intensity, seen),
    )
