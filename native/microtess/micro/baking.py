"""Samples a source finely, chooses each triangle's level, and keeps what those levels need."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..progress import Work, during
from ..settings import BAKE_OPTIONS, MAX_LEVEL, STORED_TRIANGLES
from . import levels as choosing
from .appearance import Appearance
from .base_mesh import side_lengths
from .lattice import Lattice
from .levels import SAME_AT_WORST, SAME_ON_AVERAGE
from .measuring import Errors
from .micromesh import Micromesh
from .palette import COLOR_STEP, TILT, Palette, in_order, perceived
from .quantising import Colours, colourings, quantised_heights
from .sources import Dense, Heights, Relief

# Detail beyond this many triangles is filtered, not sampled, when the level is fixed.
OVERSAMPLED_TRIANGLES = 8_000_000
MOST_ATTEMPTS = 16
DEFAULT_TOLERANCE = 1e-4
"""As a share of the cage's diagonal."""
# The share of the tolerance that a bake uses. The rest is for the measurement's own precision, and
# for a file's rounding of the cage.
USABLE = 0.95


@dataclass(frozen=True, kw_only=True)
class Options:
    """How closely a bake follows its source."""

    level: int | None = None
    """One level for all triangles. Without it, each gets what its shape and colour need."""
    tolerance: float | None = None
    """In the cage's units; by default a ten-thousandth of its diagonal."""
    height_step: float | None = None
    color_step: float = COLOR_STEP
    max_triangles: int | None = None
    """By default STORED_TRIANGLES, or half of that if rays are traced, which takes more memory."""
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


def _sample_areas(source: Relief | Dense, lattice: Lattice) -> Array:
    return lattice.areas(source.base_mesh.areas / source.base_mesh.areas.max(initial=1e-30))


def _sample_colours(source: Relief | Dense, fine: Lattice, step: float) -> Work[Colours]:
    appearance = source.appearance
    assert appearance
    if isinstance(source, Dense):
        splits = np.zeros(fine.triangles.shape, bool)
        numbers = np.zeros(len(fine.levels), np.int32)
        palettes = {source.name: in_order(set(appearance.channels) - {TILT})}
    else:
        splits = _colour_splits(fine, appearance, step)
        used = [appearance.materials[number] for number in np.unique(appearance.numbers)]
        palettes = {each.name: in_order(set(each.channels) - {TILT}) for each in used}
        names = list(palettes)
        numbers = np.array(
            [names.index(each.name) if each.name in names else 0 for each in appearance.materials]
        )[appearance.numbers]
    lattice = Lattice(fine.triangles, fine.levels, splits)
    values = yield from during(0, 0.8, source.colours(lattice))
    areas = _sample_areas(source, lattice)
    lattice.average_upward(values, areas)
    return Colours(lattice, appearance.channels, values, areas, palettes, numbers)


def _colours_at(source: Relief | Dense, colours: Colours, levels: Array) -> Colours:
    """The colours at the final levels. Those beyond the sampled ones are interpolated."""
    sampled = colours.lattice
    if np.array_equal(levels, sampled.levels):
        return colours
    lattice = Lattice(sampled.triangles, levels, sampled.splits)
    values = sampled.refined(colours.values, lattice)[0]
    return dataclasses.replace(
        colours, lattice=lattice, values=values, areas=_sample_areas(source, lattice)
    )


def _tolerance(source: Relief | Dense, options: Options) -> float:
    """The given one, or else the default. That gives way to a given step."""
    default = max(source.base_mesh.diagonal * DEFAULT_TOLERANCE, options.height_step or 0)
    return options.tolerance or default


def _budget(source: Relief | Dense, options: Options) -> int:
    return options.max_triangles or STORED_TRIANGLES // (2 if source.may_overhang else 1)


def _aim(source: Relief | Dense, truth: Heights, options: Options) -> float:
    """The tolerance for the first choice of levels. By default, shallow relief gets a finer one."""
    diagonal = source.base_mesh.diagonal
    for_relief = max(float(np.ptp(truth.values)) / 64 or math.inf, diagonal / 1e5)
    return options.tolerance or min(diagonal * DEFAULT_TOLERANCE, for_relief)


def _baked(model: Micromesh, errors: Errors, truth: Heights, warnings: list[str]) -> Baked:
    if truth.missed > truth.rays / 100:
        warnings.append(
            f"{truth.missed / truth.rays:.0%} of the rays missed the dense mesh, and the surface "
            "is bridged there; check for holes, or use a closer cage."
        )
    largest = float(errors.largest.max())
    return Baked(model, errors.rms, largest, truth.rays, truth.missed, tuple(warnings))


def _at_level(name: str, source: Relief | Dense, truth: Heights, options: Options) -> Work[Baked]:
    base_mesh = source.base_mesh
    lattice = Lattice(base_mesh.triangles, np.full(len(base_mesh.triangles), options.level))
    step = options.height_step or choosing.height_step(
        base_mesh, lattice.levels, _aim(source, truth, options)
    )
    if isinstance(source, Relief):
        # Filtered for this level, as the modifier would have them.
        lengths = (yield from during(0, 0.2, source.heights(lattice))).values
    else:
        lengths = truth.values[truth.lattice.samples_of(lattice)]
    model = Micromesh(name, base_mesh, lattice, quantised_heights(lattice, lengths, step), step)
    everywhere = np.ones(len(lattice.levels), bool)
    errors = yield from during(
        0.2, 1, source.errors(model, everywhere, _tolerance(source, options))
    )
    return _baked(model, errors, truth, [])


def _beyond_tolerance(model: Micromesh, errors: Array, stuck: Array, budget: int) -> str:
    """Says where the tolerance is not held, and why."""
    beyond = errors > model.tolerance
    if model.step > model.tolerance:
        remedy = "the height step is larger than the tolerance; lower it"
    elif stuck[errors.argmax()]:
        remedy = "heights cannot follow an overhang, a needle or a hole; use a finer cage there"
    elif model.levels[errors.argmax()] == MAX_LEVEL:
        remedy = f"they are at level {MAX_LEVEL}; use a finer cage"
    else:
        remedy = f"the budget is {budget:,} triangles; raise Max Triangles or the tolerance"
    return (
        f"The error is up to {errors.max() / model.tolerance:.3g} times the tolerance, in "
        f"{beyond.sum():,} of the cage's {len(errors):,} triangles, since {remedy}."
    )


def _within_tolerance(
    name: str, source: Relief | Dense, truth: Heights, least: Array, options: Options
) -> Work[Baked]:
    """Starts with the levels that the fine samples ask for, and raises those whose measured error
    is too large, since samples miss the ridges between them."""
    base_mesh, sampled = source.base_mesh, truth.lattice.levels
    tolerance, budget = _tolerance(source, options), _budget(source, options)
    aim = _aim(source, truth, options)
    levels, step = choosing.for_shape(
        base_mesh, truth.lattice, truth.values, least, aim, options.height_step
    )
    sizes = side_lengths(base_mesh.positions[base_mesh.triangles]).max(axis=1)
    changed = np.ones(len(levels), bool)
    risen, stuck = np.zeros((2, len(levels)), bool)
    before = np.full(len(levels), np.inf)
    for attempt in range(MOST_ATTEMPTS):
        start, middle, end = (1 - 0.7 ** (attempt + part) for part in (0, 0.3, 1))
        if (levels > truth.lattice.levels).any():
            finer = Lattice(base_mesh.triangles, np.maximum(levels, truth.lattice.levels))
            truth = yield from during(start, middle, source.heights(finer))
        lattice = truth.lattice
        lengths = truth.values
        if not np.array_equal(levels, lattice.levels):
            lattice = Lattice(base_mesh.triangles, levels)
            lengths = lengths[truth.lattice.samples_of(lattice)]
        heights = quantised_heights(lattice, lengths, step)
        model = Micromesh(name, base_mesh, lattice, heights, step, tolerance=tolerance)
        errors = yield from during(middle, end, source.errors(model, changed, USABLE * tolerance))
        largest = errors.largest
        # An error that sampling causes shrinks with each level, or is small beside the spacing.
        is_lasting = (largest > 0.8 * before) & (largest > sizes * 0.5 ** (levels + 1.0))
        stuck |= risen & (levels > sampled) & is_lasting & source.may_overhang
        # No level mends the rounding of a step that was given too large.
        wanting = (largest > USABLE * max(tolerance, step)) & ~stuck
        levels = choosing.raised(lattice, wanting, largest, budget)
        risen = levels > lattice.levels
        if not risen.any():
            break
        before = largest.copy()
        changed = base_mesh.around(risen)
    warnings = []
    if largest.max() > tolerance:
        warnings.append(_beyond_tolerance(model, largest, stuck, budget))
    return _baked(model, errors, truth, warnings)


def _bake_one(
    name: str, source: Relief | Dense, options: Options
) -> Work[tuple[Baked, Colours | None]]:
    base_mesh = source.base_mesh
    fixed = options.level
    if not base_mesh.diagonal:
        raise MicrotessError("The mesh has no size; choose another.")
    budget = _budget(source, options)
    shape, colour = yield from during(0, 0.1, source.survey())
    if fixed is not None:
        budget = min(budget, max(OVERSAMPLED_TRIANGLES, len(shape) * 4**fixed))
        shape = np.minimum(shape, 2 << fixed)
    levels, limited = choosing.for_segments(
        base_mesh, np.maximum(shape, colour), fixed or 0, budget
    )
    # Maps with more texels than the budget has samples must stay filtered, or they would alias.
    if (
        fixed is None
        and isinstance(source, Relief)
        and not choosing.for_segments(base_mesh, shape, 0, budget)[1].any()
    ):
        source.stop_filtering()
    fine = Lattice(base_mesh.triangles, levels)
    truth = yield from during(0.1, 0.3, source.heights(fine))
    colours = None
    if source.appearance:
        colours = yield from during(0.3, 0.5, _sample_colours(source, fine, options.color_step))
    if fixed is None:
        least = choosing.for_colour(colours, options.color_step) if colours else 0 * levels
        yield 0.55
        baked = yield from during(0.6, 1, _within_tolerance(name, source, truth, least, options))
        if (limited & (baked.micromesh.levels == fine.levels)).mean() > 0.01:
            warning = (
                f"The finest detail is filtered out, to keep within {budget:,} triangles and level "
                f"{MAX_LEVEL}; raise the budget or use a finer cage to keep it."
            )
            baked = dataclasses.replace(baked, warnings=(*baked.warnings, warning))
    else:
        baked = yield from during(0.5, 1, _at_level(name, source, truth, options))
    return baked, colours and _colours_at(source, colours, baked.micromesh.levels)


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
