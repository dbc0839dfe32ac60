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
from .palette import MAX_ENTRIES, Palette, columns_of, perceived, pooled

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
        wanted = perceived(self.channels, self.values) / np.float32(step)
        keys = np.round(wanted).astype(np.int32)
        varying = np.flatnonzero(np.ptp(keys, axis=0))
        for column, (tier, a, b) in itertools.product(varying, self.lattice.descending()):
            mean = keys[a, column] + keys[b, column] >> 1
            keys[tier, column] = mean + _rounded(wanted[tier, column] - mean, COLOR_THRESHOLD)
        return np.asarray(keys)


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
        result.append(Colouring(model.lattice, tuple(used), numbers[model.numbers], entries))
    return result
