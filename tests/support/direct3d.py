"""Direct3D 11's tessellator in plain Python, written from its rules and sharing no code with the
core. It works on coordinates where the core works on indices, and is slow.

Points are pairs of whole numbers, in units of 1 / ONE.
"""

import itertools
import math
from fractions import Fraction

import numpy as np

ONE = 65536
RANGES = {"fractional_odd": (1, 63), "fractional_even": (2, 64)}


def clamped(factor, partition):
    low, high = RANGES.get(partition, (1, 64))
    return low if math.isnan(factor) else min(max(factor, low), high)


def fixed_point(factor, partition):
    """A factor in units of 1 / ONE."""
    factor = clamped(float(factor), partition)
    return round(factor * ONE) if partition in RANGES else math.ceil(factor) * ONE


def row(fixed, partition):
    """The coordinates along one edge: a blend of a coarse uniform row and a fine one."""
    odd = partition == "fractional_odd" if partition in RANGES else fixed // ONE % 2
    whole, blend = divmod((fixed + 1) // 2 + odd * ONE // 2, ONE)
    coarse = 2 * whole - odd
    fine = coarse + 2 if blend else coarse
    pairs = coarse // 2
    short_segment = 2 * (pairs - 2 ** (pairs.bit_length() - 1)) + 1 if pairs else 0
    half = []
    for i in range((fine + 1) // 2):
        on_coarse = (i - 1 if blend and i > short_segment else i) * round(ONE / coarse)
        on_fine = i * round(ONE / fine)
        half.append(((ONE - blend) * on_coarse + blend * on_fine + ONE // 2) // ONE)
    middle = [] if fine % 2 else [ONE // 2]
    return half + middle + [ONE - x for x in reversed(half)]


def ruler_key(rank):
    """0, 1/2, 1/4, 3/4, 1/8, 3/8 and so on."""
    if not rank:
        return 0
    power = 2 ** (rank.bit_length() - 1)
    return Fraction(2 * (rank - power) + 1, 2 * power)


def band(outer, inner):
    """The clockwise triangles between two chains of points that run the same way."""
    outer_segments = len(outer) - 1
    inner_row = len(inner) + 1
    keyed = [(ruler_key(rank), "outer") for rank in range(outer_segments // 2)]
    keyed += [(ruler_key(rank), "inner") for rank in range(1, inner_row // 2)]
    half = [step for _, step in sorted(keyed)]
    middle = ["inner"] * (inner_row % 2) + ["outer"] * (outer_segments % 2)
    o = i = 0
    for step in half + middle + half[::-1]:
        if step == "outer":
            yield outer[o], outer[o + 1], inner[i]
            o += 1
        else:
            yield inner[i], outer[o], inner[i + 1]
            i += 1


def _stitched(rings):
    """All the bands between nested rings, each of which is a list of chains."""
    for outer, inner in itertools.pairwise(rings):
        for chains in zip(outer, inner, strict=True):
            yield from band(*chains)


def _tri_ring(rows, ring):
    if 2 * ring == len(rows[0]) - 1:
        return [[(ONE // 3, ONE // 3)]] * 3
    sides = []
    for side, xs in enumerate(rows):
        inset = (xs[ring] * 43690 + ONE // 2) // ONE
        ys = [x - (inset + 1) // 2 for x in xs[ring : len(xs) - ring]]
        if side == 1:
            sides.append([(y, inset) for y in ys[:-1]])
        else:
            sides.append([(inset, y) if side == 0 else (y, ONE - inset - y) for y in ys[:0:-1]])
    return [[*sides[k], sides[(k + 1) % 3][0]] for k in range(3)]


def _tri(edges, inside):
    segments = len(inside) - 1
    rings = [_tri_ring(edges, 0)]
    rings += [_tri_ring([inside] * 3, ring) for ring in range(1, segments // 2 + 1)]
    yield from _stitched(rings)
    if segments % 2:
        yield tuple(chain[0] for chain in rings[-1])


def _quad_ring(rows, ring):
    """`rows` are those along the sides u = 0, v = 0, u = 1 and v = 1."""
    left, bottom, right, top = (xs[ring : len(xs) - ring] for xs in rows)
    return [
        [(bottom[0], v) for v in reversed(left)],
        [(u, left[0]) for u in bottom],
        [(bottom[-1], v) for v in right],
        [(u, left[-1]) for u in reversed(top)],
    ]


def _quad(edges, us, vs):
    across = len(us) - 1
    up = len(vs) - 1
    last, has_strip = divmod(min(across, up), 2)
    rings = [_quad_ring(edges, 0)]
    rings += [_quad_ring([vs, us, vs, us], ring) for ring in range(1, last + 1)]
    yield from _stitched(rings)
    if not has_strip:
        return
    for i, j in itertools.product(range(last, across - last), range(last, up - last)):
        a, b, c, d = ((us[i + x], vs[j + y]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1)))
        if across > up or (2 * i + 1, 2 * j + 1) == (across, up):
            yield from ((a, b, d), (b, c, d))
        else:
            yield from ((a, b, c), (a, c, d))


def primitives(domain, factors, partition):
    """A pattern's clockwise triangles, or its line segments, as tuples of points."""
    edge_count = {"isoline": 2, "tri": 3, "quad": 4}[domain]
    if not all(factor > 0 for factor in factors[:edge_count]):
        return []
    if domain == "isoline":
        vs = row(fixed_point(factors[0], "integer"), "integer")[:-1]
        us = row(fixed_point(factors[1], partition), partition)
        return [((a, v), (b, v)) for v in vs for a, b in itertools.pairwise(us)]
    fixed = [fixed_point(factor, partition) for factor in factors]
    if max(fixed) > ONE:
        least = ONE + 1 if partition in RANGES else 2 * ONE
        fixed[edge_count:] = [max(each, least) for each in fixed[edge_count:]]
    rows = [row(each, partition) for each in fixed]
    return list((_tri if domain == "tri" else _quad)(rows[:edge_count], *rows[edge_count:]))


def _rounded(factor, partition):
    if partition == "pow2":
        return 1 << (math.ceil(factor) - 1).bit_length()
    return math.ceil(factor) if partition == "integer" else factor


def _reduced(group, reduction):
    if reduction == "average":
        return sum(group[1:], group[0]) / np.float32(len(group))
    return min(group) if reduction == "minimum" else max(group)


def process_factors(edges, partition, reduction, scales):
    """HLSL's Process*TessFactors in 32-bit floats: the rounded factors, and the unrounded
    insides."""
    if not all(edge > 0 for edge in edges):
        return np.zeros(2 * len(edges) - 2, np.float32), np.zeros(len(edges) - 2, np.float32)
    edges = np.maximum(np.float32(edges), 1)
    if len(edges) == 3:
        groups = [edges]
    else:
        groups = [edges[1::2], edges[::2]] if len(scales) == 2 else [edges[[1, 3, 0, 2]]] * 2
    scales = np.resize(np.nan_to_num(np.float32(scales)).clip(0, 1), len(groups))
    insides = []
    for group, scale in zip(groups, scales, strict=True):
        inside = clamped(_reduced(group, reduction) * scale, partition)
        if partition == "fractional_odd" and inside < 3:
            inside = min(3, _reduced(group, "maximum" if reduction == "maximum" else "average"))
        insides.append(inside)
    if partition == "fractional_odd":
        insides = [max(inside, min(3, max(insides))) for inside in insides]
    factors = [*(clamped(edge, partition) for edge in edges), *insides]
    return np.float32([_rounded(each, partition) for each in factors]), np.float32(insides)
