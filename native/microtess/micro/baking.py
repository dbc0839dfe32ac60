"""Samples a source finely, chooses each triangle's level, and keeps what those levels need."""

import dataclasses
import itertools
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
from .dense.source import Dense, carried
from .lattice import Lattice
from .levels import SAME_AT_WORST, SAME_ON_AVERAGE
from .measuring import Errors
from .micromesh import Micromesh
from .palette import COLOR_STEP, TILT, Palette, in_order, perceived
from .quantising import Colours, colourings, quantised_heights
from .sources import Heights, Relief

# Detail beyond this many triangles is filtered, not sampled, when the level is fixed.
OVERSAMPLED_TRIANGLES = 8_000_000
# A new cage is refined where a triangle would need more than so many levels above its samples.
SPARE_LEVELS = 3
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


Draft = tuple[Baked, Colours | None]
"""A bake whose colours have no palettes yet."""


class OutOfProportion(Exception):
    """The shape needs more faces than its source says that it is worth."""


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
    default = max(source.diagonal * DEFAULT_TOLERANCE, options.height_step or 0)
    return options.tolerance or default


def _budget(source: Relief | Dense, options: Options) -> int:
    return options.max_triangles or STORED_TRIANGLES // (2 if source.may_overhang else 1)


def _aim(source: Relief | Dense, truth: Heights, options: Options) -> float:
    """The tolerance for the first choice of levels. By default, shallow relief gets a finer one."""
    diagonal = source.diagonal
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


def _all_errors(source: Relief | Dense, model: Micromesh, tolerance: float) -> Work[Errors]:
    """The errors of a finished model, with those that a source leaves to a second call."""
    yield from during(0, 0.7, source.errors(model, model.levels, tolerance))
    return (yield from during(0.7, 1, source.errors(model, model.levels, tolerance)))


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
        lengths = truth.lattice.values_on(lattice, truth.values)
    model = Micromesh(name, base_mesh, lattice, quantised_heights(lattice, lengths, step), step)
    errors = yield from during(0.2, 1, _all_errors(source, model, _tolerance(source, options)))
    return _baked(model, errors, truth, [])


def _beyond_tolerance(model: Micromesh, errors: Array, stuck: Array, budget: int) -> str:
    """Says where the tolerance is not held, and why."""
    beyond = errors > model.tolerance
    if model.step > model.tolerance:
        remedy = "the height step is larger than the tolerance; lower it"
    elif stuck[errors.argmax()]:
        remedy = (
            "heights cannot follow an overhang, a needle or a hole; use a finer cage there, or "
            "bake the dense mesh alone with Cage Triangles, so that one is made"
        )
    elif model.levels[errors.argmax()] == MAX_LEVEL:
        remedy = f"they are at level {MAX_LEVEL}; use a finer cage"
    else:
        remedy = f"the budget is {budget:,} triangles; raise Max Triangles or the tolerance"
    return (
        f"The error is up to {errors.max() / model.tolerance:.3g} times the tolerance, in "
        f"{beyond.sum():,} of the cage's {len(errors):,} triangles, since {remedy}."
    )


@dataclass(frozen=True)
class _Search:
    """Where the search for each triangle's level stands."""

    levels: Array
    sampled: Array
    """The level at which the source was first sampled."""
    before: Array
    """The error one level lower, or infinity unless it has just risen from there."""
    stuck: Array
    """No level would do."""

    @classmethod
    def at(cls, levels: Array, sampled: Array) -> "_Search":
        return cls(levels, sampled, np.full(len(levels), np.inf), np.zeros(len(levels), bool))


def _raised(
    source: Relief | Dense, search: _Search, errors: Array, tolerance: float, budget: int
) -> _Search:
    """One level more for each triangle beyond the tolerance that this can help."""
    base_mesh, levels = source.base_mesh, search.levels
    # An error that sampling causes shrinks with each level, or is small beside the spacing.
    is_lasting = (errors > 0.8 * search.before) & (errors > base_mesh.sizes * 0.5 ** (levels + 1.0))
    stuck = (search.stuck & (errors > tolerance)) | (
        levels > search.sampled
    ) & is_lasting & source.may_overhang
    if isinstance(source, Dense) and source.decimation:
        # Each level about halves an error, and none changes one of the dense mesh's own triangles.
        spare = search.sampled.astype(int) + SPARE_LEVELS - levels
        stuck |= (errors > tolerance * 2.0**spare) | source.decimation.is_exact
    wanting = (errors > tolerance) & ~stuck
    raised = choosing.raised(base_mesh, levels, wanting, errors, budget)
    return _Search(raised, search.sampled, np.where(raised > levels, errors, np.inf), stuck)


def _refined(
    source: Relief | Dense,
    search: _Search,
    chosen: Array,
    tolerance: float,
    step: float,
    budget: int,
) -> Work[_Search | None]:
    """Refines the cage at the chosen triangles, and carries the search over to it. Returns None if
    it is as fine there as the dense mesh."""
    assert isinstance(source, Dense)
    places = source.refine(chosen, tolerance)
    if places is None:
        return None
    sampled = choosing.rounded((yield from source.survey())[0])
    base_mesh, is_new = source.base_mesh, places < 0
    levels = carried(search.levels, places, sampled + (sampled > 0))
    levels = choosing.lowered(base_mesh, levels, is_new, budget)
    # Most new triangles are flat, or nearly so. Half of the tolerance is for what samples miss.
    fine = yield from source.heights_within(Lattice(base_mesh.triangles, levels * is_new))
    enough, _ = choosing.for_shape(
        base_mesh, fine.lattice, fine.values, 0 * levels, tolerance / 2, step
    )
    return _Search(
        np.where(is_new, enough, levels).astype(np.uint8),
        carried(search.sampled, places, sampled),
        carried(search.before, places, np.inf),
        carried(search.stuck, places, False),
    )


def _within_tolerance(
    name: str, source: Relief | Dense, truth: Heights, least: Array, options: Options
) -> Work[Baked]:
    """Starts with the levels that the fine samples ask for, and raises those whose measured error
    is too large, since samples miss the ridges between them. Where no level would do, it refines
    the cage if it can."""
    tolerance, budget = _tolerance(source, options), _budget(source, options)
    aim, usable = _aim(source, truth, options), USABLE * tolerance
    levels, step = choosing.for_shape(
        source.base_mesh, truth.lattice, truth.values, least, aim, options.height_step
    )
    # No level mends the rounding of a step that was given too large.
    goal = USABLE * max(tolerance, step)
    search = _Search.at(np.maximum(levels, least), truth.lattice.levels)

    def model_at(levels: Array) -> Work[tuple[Micromesh, Heights]]:
        found = yield from source.heights_within(Lattice(source.base_mesh.triangles, levels))
        heights = quantised_heights(found.lattice, found.values, step)
        model = Micromesh(name, source.base_mesh, found.lattice, heights, step, tolerance=tolerance)
        return model, found

    for attempt in itertools.count():
        start, middle, end = (0.9 - 0.9 * 0.7 ** (attempt + part) for part in (0, 0.3, 1))
        levels = search.levels
        needed = source.needed(levels, step)
        model, found = yield from during(start, middle, model_at(levels * needed))
        errors = yield from during(middle, end, source.errors(model, levels, usable))
        largest = errors.largest
        search = _raised(source, search, largest, goal, budget)
        if (
            not least.any()
            and source.base_mesh.face_counts(search.levels).sum() > source.most_faces
        ):
            raise OutOfProportion
        has_risen = search.levels > levels
        # Refining waits until few levels are rising, so that it does many places at once.
        hopeless = (largest > goal) & ~has_risen
        is_due = source.can_refine and hopeless.sum() > has_risen.sum() / 2
        if is_due and (
            finer := (
                yield from during(
                    end, end, _refined(source, search, hopeless, usable, step, budget)
                )
            )
        ):
            search = finer
            continue
        if source.is_measured and not has_risen.any():
            break
    if not needed.all():
        model, found = yield from during(end, 1, model_at(levels))
    warnings = []
    if errors.largest.max() > tolerance:
        warnings.append(_beyond_tolerance(model, errors.largest, search.stuck, budget))
    return _baked(model, errors, found, warnings)


def _sampled(source: Relief | Dense, options: Options) -> Work[tuple[Heights, Array]]:
    """The source's heights at levels that show all its detail, and where the budget has lowered
    those."""
    base_mesh, fixed, budget = source.base_mesh, options.level, _budget(source, options)
    shape, colour = yield from during(0, 0.3, source.survey())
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
    return (
        yield from during(0.3, 1, source.heights(Lattice(base_mesh.triangles, levels)))
    ), limited


def _bake_on_cage(
    name: str, source: Relief | Dense, options: Options, earlier: Baked | None
) -> Work[Draft]:
    """A bake that starts on the present cage. `earlier` is one of the shape alone, on that cage.
    It has no colours if the cage may be refined yet, or has been."""
    base_mesh, budget = source.base_mesh, _budget(source, options)
    truth, limited = yield from during(0, 0.2, _sampled(source, options))
    fine, colours = truth.lattice, None
    if source.appearance and (earlier or not source.can_refine):
        colours = yield from during(0.2, 0.4, _sample_colours(source, fine, options.color_step))
    if options.level is not None:
        return (yield from during(0.4, 1, _at_level(name, source, truth, options))), colours
    least = choosing.for_colour(colours, options.color_step) if colours else 0 * fine.levels
    if earlier and (least <= earlier.micromesh.levels).all():
        baked = earlier
    else:
        if earlier:
            both = np.maximum(least, earlier.micromesh.levels)
            least = both if fine.face_counts(both).sum() <= budget else least
        baked = yield from during(0.4, 1, _within_tolerance(name, source, truth, least, options))
    if source.base_mesh is not base_mesh:
        return baked, None
    if (limited & (baked.micromesh.levels == fine.levels)).mean() > 0.01:
        warning = (
            f"The finest detail is filtered out, to keep within {budget:,} triangles and level "
            f"{MAX_LEVEL}; raise the budget or use a finer cage to keep it."
        )
        baked = dataclasses.replace(
            baked, warnings=tuple(dict.fromkeys([*baked.warnings, warning]))
        )
    return baked, colours


def draft(name: str, source: Relief | Dense, options: Options) -> Work[Draft]:
    if not source.base_mesh.diagonal:
        raise MicrotessError("The mesh has no size; choose another.")
    share = 0.5 if source.appearance and source.can_refine else 1
    baked, colours = yield from during(0, share, _bake_on_cage(name, source, options, None))
    while source.appearance and not colours:
        start, share = share, 0.9 + share / 10
        baked, colours = yield from during(
            start, share, _bake_on_cage(name, source, options, baked)
        )
    return baked, colours and _colours_at(source, colours, baked.micromesh.levels)


def with_palettes(drafts: Sequence[Draft], options: Options) -> list[Baked]:
    """Finishes bakes, which share their palettes."""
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
