"""Where a point lies in an image, under the projections of Cycles' image nodes."""

import math

from .expressions import Expr
from .functions import arccosine, arctangent, clamp, less, root, select
from .vectors import Vec, by_axis, each, greatest, length, normalized

View = tuple[Expr, Expr, Expr]
"""Two coordinates in the image, and how much the value there counts."""


def _around(p: Vec) -> Expr:
    return select(abs(p.x) + abs(p.y), 0.5 - arctangent(p.x, p.y) / math.tau, 0)


def sphere(p: Vec) -> tuple[Expr, Expr]:
    """About the middle of the unit cube."""
    p = (p - 0.5) * 2
    return _around(p), select(length(p), 1 - arccosine(p.z / length(p)) / math.pi, 0)


def tube(p: Vec) -> tuple[Expr, Expr]:
    """About the upright axis of the unit cube."""
    return _around(p - 0.5), p.z


def equirectangular(direction: Vec) -> tuple[Expr, Expr]:
    x, y, z = normalized(direction)
    return 0.5 - arctangent(y, x) / math.tau, 1 - arccosine(z) / math.pi


def mirror_ball(direction: Vec) -> tuple[Expr, Expr]:
    x, y, z = normalized(direction)
    size = 4 * root(0.5 - 0.5 * y)
    return x / size + 0.5, z / size + 0.5


def _box_weights(normal: Vec, blend: float) -> Vec:
    """One side counts alone where it faces the normal well enough, two share the zones along the
    box's edges, and all three those at its corners."""
    size = each(abs, normal)
    if not blend:
        x = 1 - less(size.x, greatest(size))
        y = (1 - x) * (1 - less(size.y, size.z))
        return Vec(x, y, 1 - x - y)
    n, limit = size / (size.x + size.y + size.z), (1 + blend) / 2
    weights = (n * (2 - limit) + (limit - 1)) / blend
    for a, b, c in ((0, 2, 1), (1, 2, 0), (0, 1, 2)):
        share = clamp((n[a] / (n[a] + n[b]) - (1 - limit)) / blend)
        pair = by_axis({a: share, b: 1 - share, c: share * 0}.__getitem__)
        weights = each(select, less(n[c], (1 - limit) * (n[a] + n[b])), pair, weights)
    for a, b, c in ((2, 0, 1), (1, 0, 2), (0, 1, 2)):
        alone = less(limit * (n[a] + n[b]), n[a]) * less(limit * (n[a] + n[c]), n[a])
        weights = each(select, alone, by_axis({a: 1, b: 0, c: 0}.__getitem__), weights)
    return each(clamp, weights, 0, 2)


def box(p: Vec, normal: Vec, blend: float) -> list[View]:
    weights = _box_weights(normal, blend)
    return [
        (select(less(normal.x, 0), 1 - p.y, p.y), p.z, weights.x),
        (select(less(0, normal.y), 1 - p.x, p.x), p.z, weights.y),
        (select(less(0, normal.z), 1 - p.y, p.y), p.x, weights.z),
    ]
