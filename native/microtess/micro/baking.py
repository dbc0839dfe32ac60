"""Samples a source finely, chooses each triangle's level, and keeps what those levels need."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..progress import Work, during, finish
from ..settings import BAKE_OPTIONS, MAX_LEVEL, Settings
from .appearance import Appearance
from .base_mesh import BaseMesh
from .lattice import Lattice
from .micromesh import SUBSTEPS, Micromesh
from .palette import COLOR_STEP, Palette, in_order, perceived
from .quantising import HEIGHT_THRESHOLD, Colours, colourings, quantised_heights
from .sources import Dense, Heights, Relief

# One step of height between neighbours tilts the surface by no more than this, or it would show.
STEEPEST_STEP = 1 / 20
# In colour steps: the mean and the largest difference that count as none.
SAME_ON_AVERAGE = 1.0
SAME_AT_WORST = 6.0
# Detail beyond this many triangles is filtered, not sampled, when the level is fixed.
OVERSAMPLED_TRIANGLES = 8_000_000
MOST_ATTEMPTS = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    """How closely a bake follows its source."""

    level: int | None = None
    """One level for all triangles. Without it, each gets what its shape and colour need."""
    tolerance: float | None = None
    """In the cage's units; by default a ten-thousandth of its diagonal."""
    height_step: float | None = None
    color_step: float = COLOR_STEP
    max_triangles: int = Settings.max_triangles
    palettes: Sequence[Palette] = ()
    """Palettes to use in place of new ones."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in BAKE_OPTIONS and value is not None:
                object.__setattr__(self, name, BAKE_OPTIONS[name].checked(value))


@dataclass(frozen=True)
class Baked:
    """A micro-mesh, and how well it matches its source."""

    micromesh: Micromesh
    rms_error: float
    max_error: float
    rays: int
    missed_rays: int
    warnings: tuple[str, ...]


def _levels_for(
    base_mesh: BaseMesh, segments: Array, least: int, budget: int
) -> tuple[Array, Array]:
    """The levels that give each triangle its segments, lowered evenly until they fit the budget;
    and which of them were lowered."""
    wanted = np.log2(segments.clip(1, 1e9))
    for drop in np.arange(0, 32, 0.25):
        levels = np.round(wanted - drop).clip(least, MAX_LEVEL).astype(np.uint8)
        count = int((4 ** levels.astype(np.int64)).sum())
        if count <= budget and (
            count == len(levels) * 4**least
            or Lattice(base_mesh.triangles, levels).triangle_count <= budget
        ):
            return levels, levels < np.round(wanted)
    raise MicrotessError(
        f"Level {least} makes {len(segments) * 4**least:,} triangles, but the budget is "
        f"{budget:,}; use a lower level, a coarser cage or a larger budget."
    )


def _colour_splits(lattice: Lattice, appearance: Appearance, step: float) -> Array:
    """The sides whose palette or colour differs from that across their edge."""
    count = len(lattice.levels)
    edges = lattice.edges.ravel()
    shares = np.linspace(0, 1, 17)
    firsts = np.unique(edges, return_index=True)[1][edges]
    vertices = lattice.triangles.ravel()
    triangles = np.repeat(np.arange(count), 3)
    starts, ends = (
        np.tile(each, (count, 1)) for each in ([(0, 0), (1, 0), (0, 1)], [(1, 0), (0, 1), (0, 0)])
    )
    gaps = []
    for share in shares:
        along = np.where(vertices == vertices[firsts], share, 1 - share)[:, None]
        values = appearance.at(triangles, starts + (ends - starts) * along, np.zeros(3 * count))
        seen = perceived(appearance.channels, values)
        gaps.append(np.linalg.norm(seen - seen[firsts], axis=1) / step)
    differ = (np.mean(gaps, axis=0) > 3 * SAME_ON_AVERAGE) | (
        np.max(gaps, axis=0) > 2 * SAME_AT_WORST
    )
    return np.reshape(
        differ | (appearance.numbers[triangles] != appearance.numbers[firsts // 3]), (-1, 3)
    )


def _sample_colours(source: Relief | Dense, fine: Lattice, step: float) -> Work[Colours]:
    appearance = source.appearance
    assert appearance
    if isinstance(source, Dense):
        splits = np.zeros(fine.triangles.shape, bool)
        numbers = np.zeros(len(fine.levels), np.int32)
        palettes = {source.name: appearance.channels}
    else:
        splits = _colour_splits(fine, appearance, step)
        used = [appearance.materials[number] for number in np.unique(appearance.numbers)]
        palettes = {each.name: in_order(list(each.channels)) for each in used}
        names = list(palettes)
        numbers = np.array(
            [names.index(each.name) if each.name in names else 0 for each in appearance.materials]
        )[appearance.numbers]
    lattice = Lattice(fine.triangles, fine.levels, splits)
    values = yield from during(0, 0.8, source.colours(lattice))
    areas = lattice.areas(source.base_mesh.areas / source.base_mesh.areas.max(initial=1e-30))
    lattice.average_upward(values, areas)
    return Colours(lattice, appearance.channels, values, areas, palettes, numbers)


def _first_level(fits: Array, fine: Lattice) -> Array:
    """Each triangle's first level that fits, or else its finest."""
    return np.asarray((fits | (np.arange(MAX_LEVEL + 1) >= fine.levels[:, None])).argmax(axis=1))


def _colour_levels(colours: Colours, step: float) -> Array:
    seen = perceived(colours.channels, colours.values) / np.float32(step)
    worst, squares = colours.lattice.compare(seen, seen)
    return _first_level((worst <= SAME_AT_WORST) & (squares <= SAME_ON_AVERAGE**2), colours.lattice)


def _phong_errors(base_mesh: BaseMesh) -> Array:
    """How far each triangle lies from Phong's curve, at each level. A side's bulge shrinks to a
    quarter with each."""
    lattice = Lattice(base_mesh.triangles, np.ones(len(base_mesh.triangles), np.uint8))
    samples, positions, _ = base_mesh.rays(lattice)
    points = np.zeros((lattice.size, 3), np.float32)
    points[samples] = positions
    lattice.copy_upward(points)
    return np.asarray(lattice.compare(points, points)[0][:, :1] * 0.25 ** np.arange(MAX_LEVEL + 1))


def _height_step(base_mesh: BaseMesh, levels: Array, tolerance: float) -> float:
    spacing = math.sqrt(2.3 * base_mesh.areas.sum() / (4.0**levels).sum())
    return max(min(tolerance, spacing * STEEPEST_STEP), tolerance / 16)


def _choose_levels(
    base_mesh: BaseMesh, fine: Lattice, lengths: Array, least: Array, options: Options
) -> tuple[Array, float]:
    """The first levels from `least` on that keep within the tolerance, and the step of the
    heights."""
    tolerance = options.tolerance or max(
        min(base_mesh.diagonal / 1e4, float(np.ptp(lengths)) / 64 or math.inf),
        base_mesh.diagonal / 1e5,
    )
    if options.level is not None:
        return least, options.height_step or _height_step(base_mesh, least, tolerance)
    bulges = _phong_errors(base_mesh) if base_mesh.phong else 0
    unrounded = fine.compare(lengths, lengths)[0] + bulges
    shaped = _first_level(unrounded <= tolerance * (1 - HEIGHT_THRESHOLD), fine)
    step = options.height_step or _height_step(base_mesh, np.maximum(least, shaped), tolerance)
    rounded = quantised_heights(fine, lengths, step) * (step / SUBSTEPS)
    fits = fine.compare(lengths, rounded)[0] + bulges <= tolerance
    return _first_level(fits & (np.arange(MAX_LEVEL + 1) >= least[:, None]), fine), step


def _fit(
    name: str, source: Relief | Dense, truth: Heights, levels: Array, step: float, options: Options
) -> Work[Baked]:
    """Builds the micro-mesh, and raises the levels whose measured error is too large. Samples can
    miss a dense mesh's ridges, so that error has the last word."""
    fine = truth.lattice
    tolerance = options.tolerance if options.level is None else None
    for attempt in range(MOST_ATTEMPTS):
        lattice = Lattice(fine.triangles, levels.astype(np.uint8))
        lengths = truth.values[fine.samples_of(lattice)]
        if options.level is not None and isinstance(source, Relief):
            # Filtered for this level, as the modifier would have them.
            lengths = finish(source.heights(lattice)).values
        model = Micromesh(
            name, source.base_mesh, lattice, quantised_heights(lattice, lengths, step), step
        )
        rms, worst = yield from during(
            1 - 0.5**attempt, 1 - 0.5 ** (attempt + 1), source.errors(model, truth)
        )
        wanting = (worst > (tolerance or math.inf)) & (levels < fine.levels)
        if not wanting.any():
            break
        levels = levels + wanting
    warnings = []
    if tolerance and worst.max() > 1.1 * tolerance:
        warnings.append(
            f"In places the error is up to {worst.max() / tolerance:.2g} times the tolerance; "
            "use a finer cage."
        )
    if truth.missed > truth.rays / 100:
        warnings.append(
            f"{truth.missed / truth.rays:.0%} of the rays missed the dense mesh, and the surface "
            "is bridged there; check for holes, or use a closer cage."
        )
    return Baked(model, rms, float(worst.max()), truth.rays, truth.missed, tuple(warnings))


def _bake_one(
    name: str, source: Relief | Dense, options: Options
) -> Work[tuple[Baked, Colours | None]]:
    base_mesh = source.base_mesh
    fixed = options.level
    budget = options.max_triangles
    if not base_mesh.diagonal:
        raise MicrotessError("The mesh has no size; choose another.")
    shape, colour = yield from during(0, 0.1, source.survey())
    if fixed is not None:
        budget = min(budget, max(OVERSAMPLED_TRIANGLES, len(shape) * 4**fixed))
        shape = np.minimum(shape, 2 << fixed)
    levels, limited = _levels_for(base_mesh, np.maximum(shape, colour), fixed or 0, budget)
    if options.tolerance and fixed is None and isinstance(source, Relief):
        # The tolerance must hold at every texel, which needs samples between them.
        levels = _levels_for(
            base_mesh, np.maximum(np.where(shape > 1, 2 * shape, 1), colour), 0, budget
        )[0]
    fine = Lattice(base_mesh.triangles, levels)
    colours = None
    truth = yield from during(0.1, 0.4, source.heights(fine))
    least = np.full(len(levels), fixed or 0)
    if source.appearance:
        colours = yield from during(0.4, 0.7, _sample_colours(source, fine, options.color_step))
        least = _colour_levels(colours, options.color_step) if fixed is None else least
    yield 0.7
    levels, step = _choose_levels(base_mesh, fine, truth.values, least, options)
    baked = yield from during(0.8, 1, _fit(name, source, truth, levels, step, options))
    if colours:
        final = Lattice(base_mesh.triangles, baked.micromesh.levels, colours.lattice.splits)
        kept = colours.lattice.samples_of(final)
        colours = dataclasses.replace(
            colours, lattice=final, values=colours.values[kept], areas=colours.areas[kept]
        )
    if fixed is None and (limited & (levels == fine.levels)).mean() > 0.01:
        warning = (
            f"The finest detail is filtered out, to keep within {budget:,} triangles and level "
            f"{MAX_LEVEL}; raise the budget or use a finer cage to keep it."
        )
        baked = dataclasses.replace(baked, warnings=(*baked.warnings, warning))
    return baked, colours


def bake_all(sources: Sequence[tuple[str, Relief | Dense, Options]]) -> Work[list[Baked]]:
    """Bakes each named source. The first one's options decide the palettes, which are shared."""
    drafts = []
    for done, each in enumerate(sources):
        start, end = (0.9 * part / len(sources) for part in (done, done + 1))
        drafts.append((yield from during(start, end, _bake_one(*each))))
    yield 0.9
    options = sources[0][2]
    coloured = [colours for _, colours in drafts if colours]
    made = iter(colourings(coloured, options.color_step, options.palettes))
    return [
        dataclasses.replace(
            baked,
            micromesh=dataclasses.replace(
                baked.micromesh, colouring=next(made) if colours else None
            ),
        )
        for baked, colours in drafts
    ]
