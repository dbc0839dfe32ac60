"""Turns heights and colours into the whole numbers that a micro-mesh stores."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from .colouring import Colouring
from .lattice import Lattice
from .micromesh import SUBSTEPS
from .palette import MAX_ENTRIES, TILT, Palette, columns_of, perceived, pooled, width_of
from .tilts import TILT_STEP

# A residual is rounded up only beyond this share of a step. Zeros cost least to store.
HEIGHT_THRESHOLD = 0.6
COLOR_THRESHOLD = 0.65


def _rounded(steps: Array, threshold: float) -> Array:
    return np.asarray(np.copysign(np.floor(np.abs(steps) + (1 - threshold)), steps), np.int32)


def quantised_heights(lattice: Lattice, lengths: Array, step: float) -> Array:
    """Rounds lengths to whole steps. Each is measured from its parents as they are stored, so
    errors do not add up."""
    wanted = lengths * (SUBSTEPS / np.float64(step))
    if np.abs(wanted).max() >= 1 << 28:
        raise MicrotessError("The heights span too many steps; raise the tolerance or the step.")
    heights = np.round(wanted / SUBSTEPS).astype(np.int32) * SUBSTEPS
    for tier, a, b in lattice.descending():
        mean = heights[a] + heights[b] >> 1
        steps = _rounded((wanted[tier] - mean) / SUBSTEPS, HEIGHT_THRESHOLD)
        heights[tier] = mean + SUBSTEPS * steps * (a != b)
    return np.asarray(heights)


def _whole_numbers(lattice: Lattice, wanted: Array) -> Array:
    """Rounds each column, with a leaning towards the mean of the parents as they are stored."""
    numbers = np.round(wanted).astype(np.int32)
    varying = [column for column, each in enumerate(numbers.T) if each.min() < each.max()]
    for column, (tier, a, b) in itertools.product(varying, lattice.descending()):
        mean = numbers[a, column] + numbers[b, column] >> 1
        numbers[tier, column] = mean + _rounded(wanted[tier, column] - mean, COLOR_THRESHOLD)
    return np.asarray(numbers)


def tilt_steps(lattice: Lattice, tilts: Array) -> Array:
    """Rounds tilts to whole steps. Those that are whole already stay as they are."""
    return _whole_numbers(lattice, tilts.clip(-1, 1) / np.float32(TILT_STEP)).clip(-128, 128)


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

    def keys(self, step: float) -> Array:
        channels = tuple(name for name in self.channels if name != TILT)
        seen = perceived(channels, self.values[:, : width_of(channels)])
        return _whole_numbers(self.lattice, seen / np.float32(step))

    def tilts(self) -> Array | None:
        """The tilts as files hold them, or None if they tilt nothing."""
        if TILT not in self.channels:
            return None
        steps = tilt_steps(self.lattice, self.values[:, -3:])
        return np.multiply(steps, TILT_STEP, dtype=np.float32) if steps.any() else None


def _pool(models: Sequence[Colours], step: float) -> tuple[dict[str, Palette], list[Array]]:
    """The palettes, and each model's index into its palette for each sample."""
    keys = [each.keys(step) for each in models]
    palettes = {}
    numbers = [each.numbers[each.lattice.patch_uvs[0]] for each in models]
    indices = [np.empty(each.lattice.size, np.int32) for each in models]
    for name, channels in {k: v for each in models for k, v in each.palettes.items()}.items():
        members = []
        for model, each in enumerate(models):
            if name in each.palettes:
                samples = np.flatnonzero(numbers[model] == list(each.palettes).index(name))
                columns = np.r_[tuple(columns_of(each.channels)[channel] for channel in channels)]
                members.append((model, samples, np.ix_(samples, columns)))
        palettes[name], entries = pooled(
            name,
            channels,
            np.concatenate([keys[model][cells] for model, _, cells in members]),
            np.concatenate([models[model].values[cells] for model, _, cells in members]),
            np.concatenate([models[model].areas[samples] for model, samples, _ in members]),
        )
        for model, samples, _ in members:
            indices[model][samples], entries = np.split(entries, [len(samples)])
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
        entries = table[own + firsts[model.numbers[model.lattice.patch_uvs[0]]]].astype(np.int32)
        result.append(
            Colouring(model.lattice, tuple(used), numbers[model.numbers], entries, model.tilts())
        )
    return result
