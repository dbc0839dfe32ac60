"""Chooses each triangle's level: for sampling a source, and for keeping within a tolerance."""

import bisect
import math

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..settings import MAX_LEVEL
from .base_mesh import BaseMesh
from .lattice import Lattice
from .micromesh import SUBSTEPS
from .palette import perceived
from .quantising import HEIGHT_THRESHOLD, Colours, quantised_heights

# One step of height between neighbours tilts the surface by no more than this, or it would show.
STEEPEST_STEP = 1 / 20
# In colour steps: the mean and the largest difference that count as none.
SAME_ON_AVERAGE = 1.0
SAME_AT_WORST = 6.0
# Up to about this many triangles, finer sampling costs little.
FEW_TRIANGLES = 5_000_000


def unrounded(segments: Array) -> Array:
    """Each triangle's nearest level, plus a fraction. The diagonal of a square image lies right
    between two levels. The finer one has a sample on each texel's centre too, and is taken where
    that costs little."""
    segments = segments.clip(1, 1e9)
    return np.asarray(np.log2(segments) + (0.55 if (segments**2).sum() <= FEW_TRIANGLES else 0.45))


def rounded(segments: Array) -> Array:
    return np.asarray(np.floor(unrounded(segments)).clip(0, MAX_LEVEL), np.uint8)


def for_segments(
    base_mesh: BaseMesh, segments: Array, least: int, budget: int
) -> tuple[Array, Array]:
    """The levels that give each triangle its segments, lowered evenly until they fit the budget;
    and which of them were lowered."""
    wanted = unrounded(segments)
    for drop in np.arange(0, 32, 0.25):
        levels = np.floor(wanted - drop).clip(least, MAX_LEVEL).astype(np.uint8)
        if base_mesh.face_counts(levels).sum() <= budget:
            return levels, levels < np.floor(wanted - 0.1)
    raise MicrotessError(
        f"Level {least} makes {len(segments) * 4**least:,} triangles, but the budget is "
        f"{budget:,}; use a lower level, a coarser cage or a larger budget."
    )


def _first(fits: Array, fine: Lattice) -> Array:
    """Each triangle's first level that fits, or else its finest."""
    return np.asarray((fits | (np.arange(MAX_LEVEL + 1) >= fine.levels[:, None])).argmax(axis=1))


def for_colour(colours: Colours, step: float) -> Array:
    seen = perceived(colours.channels, colours.values)
    seen /= np.float32(step)
    worst, squares = colours.lattice.compare(seen, seen, SAME_AT_WORST)
    return _first((worst <= SAME_AT_WORST) & (squares <= SAME_ON_AVERAGE**2), colours.lattice)


def _phong_errors(base_mesh: BaseMesh) -> Array:
    """How far each triangle lies from Phong's curve, at each level. A side's bulge shrinks to a
    quarter with each."""
    lattice = Lattice(base_mesh.triangles, np.ones(len(base_mesh.triangles), np.uint8))
    points = base_mesh.rays(lattice)[0]
    return np.asarray(lattice.compare(points, points)[0][:, :1] * 0.25 ** np.arange(MAX_LEVEL + 1))


def height_step(base_mesh: BaseMesh, levels: Array, most: float) -> float:
    """A step that does not show at these levels."""
    spacing = math.sqrt(2.3 * base_mesh.areas.sum() / (4.0**levels).sum())
    return max(min(most, spacing * STEEPEST_STEP), most / 16)


def for_shape(
    base_mesh: BaseMesh,
    fine: Lattice,
    lengths: Array,
    least: Array,
    tolerance: float,
    step: float | None,
) -> tuple[Array, float]:
    """The first levels from `least` on that keep the fine samples within the tolerance, and the
    step of the heights, unless that is given."""
    if not (base_mesh.phong or lengths.any()):
        return least, step or height_step(base_mesh, least, tolerance)
    bulges = _phong_errors(base_mesh) if base_mesh.phong else 0
    if step is None:
        unrounded = fine.compare(lengths, lengths, tolerance)[0] + bulges
        shaped = _first(unrounded <= tolerance * (1 - HEIGHT_THRESHOLD), fine)
        # At a box's corner the direction is 1.7 long, and rounding must leave room there too.
        step = height_step(base_mesh, np.maximum(least, shaped), 0.75 * tolerance)
    stored = np.multiply(quantised_heights(fine, lengths, step), step / SUBSTEPS, dtype=np.float32)
    fits = fine.compare(lengths, stored, tolerance)[0] + bulges <= tolerance
    return _first(fits & (np.arange(MAX_LEVEL + 1) >= least[:, None]), fine), step


def raised(base_mesh: BaseMesh, levels: Array, wanting: Array, errors: Array, budget: int) -> Array:
    """The levels, with one more for the wanting triangles. If the budget has no room for all, those
    with the largest errors go first."""
    chosen = np.flatnonzero(wanting & (levels < MAX_LEVEL))
    chosen = chosen[np.argsort(-errors[chosen], kind="stable")]

    def with_first(count: int) -> Array:
        higher = levels.copy()
        higher[chosen[:count]] += 1
        return higher

    def cost(count: int) -> int:
        return int(base_mesh.face_counts(with_first(count)).sum())

    if cost(len(chosen)) <= budget:
        return with_first(len(chosen))
    return with_first(bisect.bisect_right(range(1, len(chosen)), budget, key=cost))


def lowered(base_mesh: BaseMesh, levels: Array, first: Array, budget: int) -> Array:
    """The levels, lowered until they fit the budget or are 0. Some triangles go `first`."""
    levels = levels.copy()
    while levels.any() and base_mesh.face_counts(levels).sum() > budget:
        chosen = first & (levels > 0)
        levels[chosen if chosen.any() else levels == levels.max()] -= 1
    return levels
