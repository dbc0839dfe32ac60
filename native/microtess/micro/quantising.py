"""Turns heights and colours into the whole numbers that a micro-mesh stores."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .. import core
from ..core import Array
from ..errors import MicrotessError
from .colouring import Colouring
from .lattice import Lattice
from .micromesh import SUBSTEPS
from .palette import MAX_ENTRIES, TILT, Palette, columns_of, perceived, pooled, width_of
from .parts import slices, taken
from .tilts import TILT_STEP

# A residual is rounded up only beyond this share of a step. Zeros cost least to store.
HEIGHT_THRESHOLD = 0.6
COLOR_THRESHOLD = 0.65


def _rounded(
    lattice: Lattice, wanted: Callable[[slice], Array], scale: float, unit: int, threshold: float
) -> Array:
    """Each column as mt_samples_round in microtess.h gives it. `wanted` gives a part's rows."""
    columns = np.empty((wanted(slice(0, 0)).shape[1], lattice.size), np.int32)
    for part in (each for tier in lattice.tiers for each in slices(tier, 1 << 19)):
        rows = core.as_array(wanted(part), np.float32, (part.stop - part.start, -1), "the samples")
        description = core.new(
            "mt_round_desc",
            lattice=lattice.handle,
            begin=part.start,
            end=part.stop,
            width=len(columns),
            wanted=core.pointer(rows),
            scale=scale,
            unit=unit,
            threshold=threshold,
            values=core.pointer(columns),
        )
        status = core.library().mt_samples_round(description, core.new_job())
        if status == core.constant("over_budget"):
            raise MicrotessError("The values span too many steps; raise the tolerance or the step.")
        core.check(status, "lattice")
    return columns.T


def quantised_heights(lattice: Lattice, lengths: Array, step: float) -> Array:
    """Rounds lengths to whole steps. Each is measured from its parents as they are stored, so
    errors do not add up."""
    scale = SUBSTEPS / step
    return _rounded(lattice, lambda part: lengths[part, None], scale, SUBSTEPS, HEIGHT_THRESHOLD)[
        :, 0
    ]


def tilt_steps(lattice: Lattice, tilts: Array) -> Array:
    """Rounds tilts to whole steps. Those that are whole already stay as they are."""
    steps = _rounded(
        lattice, lambda part: tilts[part].clip(-1, 1), 1 / TILT_STEP, 1, COLOR_THRESHOLD
    )
    return np.asarray(steps.clip(-128, 128, out=steps))


@dataclass(frozen=True)
class Colours:
    """One model's sampled material channels, before they have palettes."""

    lattice: Lattice
    channels: tuple[str, ...]
    values: Array
    areas: Array
    palettes: dict[str, tuple[str, ...]]
    """The channels of each palette, by its name."""
    numbers: Array

    @functools.cached_property
    def sample_numbers(self) -> Array:
        """Each sample's palette, or one number for all."""
        is_one = len(self.palettes) == 1
        return (
            self.numbers[0]
            if is_one
            else taken(self.numbers.astype(np.int32), self.lattice.places(slice(None))[0])
        )

    def part(self, name: str, channels: tuple[str, ...]) -> tuple[Array | slice, Array | slice]:
        """The rows and columns of a palette's values. They are slices where that saves a copy."""
        is_own = self.sample_numbers == list(self.palettes).index(name)
        columns = np.r_[tuple(columns_of(self.channels)[channel] for channel in channels)]
        return (
            slice(None) if is_own.all() else np.flatnonzero(is_own),
            slice(len(columns)) if columns[-1] == len(columns) - 1 else columns,
        )

    def keys(self, step: float) -> Array:
        channels = tuple(name for name in self.channels if name != TILT)
        values = self.values[:, : width_of(channels)]
        return _rounded(
            self.lattice,
            lambda part: perceived(channels, values[part]),
            1 / step,
            1,
            COLOR_THRESHOLD,
        )

    def tilts(self) -> Array | None:
        """The tilts as files hold them, or None if they tilt nothing."""
        if TILT not in self.channels:
            return None
        steps = tilt_steps(self.lattice, self.values[:, -3:])
        return np.multiply(steps, TILT_STEP, dtype=np.float32) if steps.any() else None


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _pool(models: Sequence[Colours], step: float) -> tuple[dict[str, Palette], list[Array]]:
    """The palettes, and each model's index into its palette for each sample."""
    keys = [each.keys(step) for each in models]
    palettes = {}
    indices = [np.empty(each.lattice.size, np.int32) for each in models]
    for name, channels in {k: v for each in models for k, v in each.palettes.items()}.items():
        members = [
            (each, own, found, *each.part(name, channels))
            for each, own, found in zip(models, keys, indices, strict=True)
            if name in each.palettes
        ]
        palettes[name], entries = pooled(
            name,
            channels,
            _joined([own[rows][:, columns] for _, own, _, rows, columns in members]),
            _joined([each.values[rows][:, columns] for each, _, _, rows, columns in members]),
            _joined([each.areas[rows] for each, _, _, rows, _ in members]),
        )
        for each, _, found, rows, _ in members:
            found[rows], entries = np.split(entries, [len(each.areas[rows])])
    return palettes, indices


def colourings(models: Sequence[Colours], step: float, given: Sequence[Palette]) -> list[Colouring]:
    """Pools the models' colours into palettes. Those of one name are shared. A given palette
    replaces that of its name, and the first given replaces all others."""
    palettes, indices = _pool(models, step)
    while any(len(each) > MAX_ENTRIES for each in palettes.values()):
        step *= 1.5
        palettes, indices = _pool(models, step)
    named = {each.name: each for each in given}
    chosen = {name: named.get(name, given[0]) if given else own for name, own in palettes.items()}
    moves = {
        name: chosen[name].nearest(own) if given else np.arange(len(own))
        for name, own in palettes.items()
    }
    result = []
    for model, own in zip(models, indices, strict=True):
        used = list(dict.fromkeys(chosen[name] for name in model.palettes))
        numbers = np.array([used.index(chosen[name]) for name in model.palettes], np.int32)
        starts = np.cumsum([0, *map(len, used)])
        table = np.concatenate(
            [
                moves[name] + starts[number]
                for name, number in zip(model.palettes, numbers, strict=True)
            ]
        )
        firsts = np.cumsum([0, *(len(moves[name]) for name in model.palettes)])
        own += firsts.astype(np.int32)[model.sample_numbers]
        entries = taken(table.astype(np.int32), own)
        result.append(
            Colouring(model.lattice, tuple(used), numbers[model.numbers], entries, model.tilts())
        )
    return result
