"""Cycles' Voronoi texture. Octaves whose cells are finer than the mesh fade to their mean."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from .. import core
from .assembly import evaluate
from .expressions import ONE, ZERO, Expr, Number, constant, make, part
from .footprints import footprint, visibility
from .functions import clamp, less, minimum, mix, positive_power, root, within
from .intervals import ANYTHING, Interval
from .leaves import POSITION
from .noise import Point, octave_shares, padded
from .vectors import Vec, by_axis, spread

FEATURES = {
    "F1": "nearest",
    "F2": "second_nearest",
    "SMOOTH_F1": "smooth_nearest",
    "DISTANCE_TO_EDGE": "edge_distance",
    "N_SPHERE_RADIUS": "sphere_radius",
}
# The footprints between which an octave fades, in cells.
SHARP, GONE = 0.5, 1.2


@dataclass(frozen=True)
class Cells:
    """One octave's settings, by the node's names. `by_pcg` hashes as Blender 5 does."""

    dimensions: int
    feature: str
    metric: str
    by_pcg: bool
    randomness: Expr
    smoothness: Expr
    exponent: Expr

    def search(self, p: Point, weight: Number) -> Expr:
        """The core's operation, of whose results each is a `part`."""
        smoothness = clamp(self.smoothness * 0.5, 0, 0.5)
        feature = "F1" if (self.feature, smoothness) == ("SMOOTH_F1", ZERO) else self.feature
        options = (
            self.dimensions,
            core.constant(FEATURES[feature]),
            core.constant(self._metric.replace("CHEBYCHEV", "CHEBYSHEV")),
            int(self.by_pcg),
        )
        arguments = *padded(p), clamp(self.randomness), smoothness, self.exponent, weight
        return make("voronoi", *arguments, options=options)

    @property
    def _metric(self) -> str:
        is_plain = self.dimensions == 1 or self.feature in ("DISTANCE_TO_EDGE", "N_SPHERE_RADIUS")
        return "EUCLIDEAN" if is_plain else self.metric

    def diagonal(self) -> Expr:
        """The length of a cell's diagonal, under the metric."""
        count = constant(self.dimensions)
        return {
            "EUCLIDEAN": root(count),
            "MANHATTAN": count,
            "CHEBYCHEV": ONE,
            "MINKOWSKI": positive_power(count, 1 / self.exponent),
        }[self._metric]

    def distance_span(self) -> Interval:
        # A smooth minimum dips below the true one.
        return -1, 2 * max(self.diagonal().high, 1)


def _typical(value: Expr) -> Expr:
    middle = (value.low + value.high) / 2
    return constant(middle if math.isfinite(middle) else 1)


@functools.lru_cache(256)
def _tried_distance(cells: Cells) -> float:
    p = [*POSITION, POSITION.x * 0.73 + POSITION.y][: cells.dimensions]
    points = np.arange(256)[:, None] * (0.8191725, 0.6710436, 0.5497005)
    return float(evaluate(part(cells.search(p, 1), 0, ANYTHING), points).mean(dtype=float))


def _mean_distance(cells: Cells) -> float:
    """Found by trying, since it depends on every setting."""
    typical = dataclasses.replace(
        cells,
        randomness=_typical(clamp(cells.randomness)),
        smoothness=_typical(clamp(cells.smoothness)),
        exponent=_typical(cells.exponent),
    )
    return _tried_distance(typical)


@dataclass(frozen=True)
class Found:
    """The Distance also stands for the Radius."""

    distance: Expr
    colour: Vec
    position: list[Expr]


def _octave(cells: Cells, p: Point, seen: Expr) -> Found:
    found = cells.search(p, seen)
    sites = [part(found, 4 + axis, ANYTHING) for axis in range(len(p))]
    return Found(
        mix(_mean_distance(cells), part(found, 0, cells.distance_span()), seen),
        by_axis(lambda channel: mix(0.5, part(found, 1 + channel, (-1, 1)), seen)),
        [mix(x, within(site, x - 4, x + 4), seen) for x, site in zip(p, sites, strict=True)],
    )


def voronoi_texture(
    p: Point, cells: Cells, detail: Expr, roughness: Expr, lacunarity: Expr, normalize: bool
) -> Found:
    """The position is in the same coordinates as `p`."""
    width = footprint(p, 8)
    if cells.feature == "N_SPHERE_RADIUS":
        return _octave(cells, p, visibility(width, SHARP, GONE))
    is_edge = cells.feature == "DISTANCE_TO_EDGE"
    reach = clamp(cells.randomness) * 0.5 + 0.5
    distance, largest = (constant(8), reach) if is_edge else (ZERO, ZERO)
    colour, position = spread(0), [ZERO] * len(p)
    amplitude = frequency = ONE
    for share in octave_shares(detail):
        weight = amplitude * share
        seen = visibility(width * abs(frequency), SHARP, GONE) * less(0, weight)
        octave = _octave(cells, [x * frequency for x in p], seen)
        if is_edge:
            distance = mix(distance, minimum(distance, octave.distance / frequency), weight)
            largest = mix(largest, reach / frequency, weight)
        else:
            distance += octave.distance * weight
            largest += weight
        colour += octave.colour * weight
        position = [
            mix(old, new / frequency, weight)
            for old, new in zip(position, octave.position, strict=True)
        ]
        amplitude *= clamp(roughness)
        frequency *= lacunarity
    if normalize:
        farthest = reach * cells.diagonal() * (2 if cells.feature == "F2" else 1)
        distance /= largest if is_edge else largest * farthest
        colour = colour / largest
    return Found(distance, colour, position)
