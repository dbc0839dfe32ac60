"""Expands a micro-mesh to one level for painting and sculpting, and stores the changes back."""

import dataclasses
import functools

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..settings import SETTINGS, Settings
from . import quantising
from .base_mesh import compacted, plan_levels
from .colouring import Colouring
from .lattice import Lattice
from .micromesh import Micromesh
from .palette import (
    COLOR_STEP,
    DEFAULTS,
    MAX_ENTRIES,
    Palette,
    distinct_rows,
    perceived,
    pooled,
    storable,
)
from .tracer import Tracer

# Changes of colour, in steps of an 8-bit image. A faint stroke tints the finer levels, and a strong
# one covers them.
UNCHANGED = 0.75
COVERING = 48
FILLED = (
    "positions",
    "corner_vertices",
    "vertex_patches",
    "vertex_patch_uvs",
    "face_patches",
    "corner_patch_uvs",
)


def _spread(lattice: Lattice, level: int, values: Array) -> Array:
    """Overwrites the levels finer than `level` by interpolating it."""
    for tier, a, b in lattice.descending(level + 1):
        np.add(values.take(a, axis=0), values.take(b, axis=0), out=values[tier])
        values[tier] /= 2
    return values


def _unpainted(model: Micromesh) -> Colouring:
    triangles = model.base_mesh.triangles
    palette = Palette.of(model.name, color=[DEFAULTS["color"]])
    lattice = Lattice(triangles, model.levels, np.zeros(triangles.shape, bool))
    return Colouring(
        lattice, (palette,), np.zeros(len(triangles), np.int32), np.zeros(lattice.size, np.int32)
    )


class Canvas:
    """A mesh with every triangle at one level, even those that are stored coarser."""

    def __init__(self, model: Micromesh, level: int, budget: int = Settings.max_triangles) -> None:
        self.level = level = SETTINGS["level"].checked(level)
        base_mesh = model.base_mesh
        count = len(model.levels)
        if count * 4**level > budget:
            raise MicrotessError(
                f"Level {level} makes {count * 4**level:,} triangles, but the budget is "
                f"{budget:,}; choose a lower level."
            )
        self._model = model
        self._old = model.colouring or _unpainted(model)
        levels = np.maximum(model.levels, level)
        shown = np.full(count, level, np.uint8)
        self._lattice = Lattice(base_mesh.triangles, levels)
        self._split = Lattice(base_mesh.triangles, levels, self._old.lattice.splits)
        self._heights = model.lattice.refined(model.heights, self._lattice)[0]
        self.channels = self._old.channels
        self._values, self._sources = self._old.lattice.refined(
            self._old.rows(self.channels).take(self._old.entries, axis=0), self._split
        )

        finer = dataclasses.replace(
            model, lattice=self._lattice, heights=self._heights, colouring=None
        )
        self._lengths = finer.lengths
        plan = plan_levels(base_mesh.surface(self._lattice, self._lengths), shown)
        arrays = plan.allocate(FILLED)
        plan.fill(arrays)
        self.positions = arrays["positions"]
        self.triangles = arrays["corner_vertices"].reshape(-1, 3)
        owners = arrays["vertex_patches"].ravel()
        patch_uvs = arrays["vertex_patch_uvs"][:, :2]
        self._vertex_samples = self._lattice.locate(owners, patch_uvs, shown)
        self.domain = "corner" if self._old.is_split else "point"
        if self.domain == "corner":
            owners = np.repeat(arrays["face_patches"], 3)
            patch_uvs = arrays["corner_patch_uvs"]
        self._colour_samples = self._split.locate(owners, patch_uvs, shown)
        self.values: Array = self._values[self._colour_samples]
        """A row of all channels for each element of the domain."""

    @functools.cached_property
    def _directions(self) -> Array:
        return self._model.base_mesh.rays(self._lattice, self._vertex_samples)[1]

    def _lifts(self, positions: Array) -> Array:
        """Each sample's change of height: the distance along its direction to the sculpted surface,
        which may have moved sideways."""
        before = self.positions
        lifts = np.zeros(self._lattice.size, np.float32)
        gaps = np.linalg.norm(positions - before, axis=1)
        moved = np.flatnonzero(gaps > self._model.step / 16)
        if len(moved):
            directions = self._directions[moved]
            shifts = (positions - before)[moved]
            along = (shifts * directions).sum(axis=1) / np.maximum(
                (directions**2).sum(axis=1), 1e-20
            )
            starts = before[moved] + directions * along[:, None]
            sideways = np.linalg.norm(positions[moved] - starts, axis=1)
            tracer = Tracer(positions, self.triangles)
            hits = tracer.cast(starts, directions, 4 * sideways, facing=1)
            lifts[self._vertex_samples[moved]] = along + hits.distances * (hits.triangles >= 0)
        # Coarser levels hold the same points.
        self._lattice.copy_upward(lifts, self.level)
        return _spread(self._lattice, self.level, lifts)

    def _painted(self, values: Array) -> tuple[Array, Array]:
        """Every level's values, and how far each has changed."""
        split = self._split
        channels = self.channels
        gaps = np.linalg.norm(
            perceived(channels, values) - perceived(channels, self.values), axis=1
        )
        touched = np.flatnonzero(gaps > UNCHANGED)
        if not len(touched):
            return storable(self._values), np.zeros(split.size, np.float32)
        samples = self._colour_samples[touched]
        change = np.zeros_like(self._values)
        cover = np.zeros((split.size, 1), np.float32)
        np.add.at(change, samples, (values - self.values)[touched])
        change /= np.maximum(np.bincount(samples, minlength=split.size), 1)[:, None]
        cover[samples, 0] = np.minimum(gaps[touched] / COVERING, 1)
        detail = self._values - _spread(split, self.level, self._values.copy())
        change = _spread(split, self.level, change) - _spread(split, self.level, cover) * detail
        split.average_upward(change, split.areas(self._model.base_mesh.areas), self.level)
        painted = storable(self._values + change)
        changed = np.unique(np.flatnonzero(change) // change.shape[1])
        before, after = (perceived(channels, each[changed]) for each in (self._values, painted))
        changes = np.zeros(split.size, np.float32)
        changes[changed] = np.linalg.norm(after - before, axis=1)
        return painted, changes

    def _recoloured(self, lattice: Lattice, values: Array, changes: Array) -> Colouring:
        """The colouring after painting. Untouched samples keep their entries' values, and untouched
        palettes stay shared."""
        old = self._old
        kept = self._split.samples_of(lattice)
        values = values.take(kept, axis=0)
        sources = self._sources[kept]
        fresh = (changes[kept] > UNCHANGED) | (sources < 0)
        numbers = old.numbers[lattice.patch_uvs[0]]
        entries = old.entries[sources]
        palettes: list[Palette] = []
        starts = np.cumsum([0, *map(len, old.palettes)])
        for number, palette in enumerate(old.palettes):
            own = numbers == number
            indices = entries[own] - starts[number]
            new = fresh[own]
            step = COLOR_STEP
            rows = palette.table(self.channels)
            while new.any():
                wanted = values[own][new]
                cells = np.round(perceived(self.channels, wanted) / step).astype(np.int32)
                added, pools = pooled("", self.channels, cells, wanted, np.ones(len(wanted)))
                indices[new] = len(rows) + pools
                used, inverse = compacted(indices, len(rows) + len(added))
                halves = np.concatenate([rows, added.values])[used].astype(np.float16)
                distinct, merged = distinct_rows(halves.view(np.uint16).astype(np.int32))
                if len(distinct) <= MAX_ENTRIES:
                    table = np.ascontiguousarray(
                        distinct.astype(np.uint16).view(np.float16), np.float32
                    )
                    palette = Palette.keyed(palette.name, self.channels, table)
                    indices = merged[inverse]
                    break
                # A full palette has room only if its old colours are pooled too.
                step = step * 1.5
                new = np.ones_like(new)
            entries[own] = indices + sum(map(len, palettes))
            palettes.append(palette)
        tilts = None if old.tilts is None else old.lattice.refined(old.tilts, lattice)[0]
        return Colouring(lattice, tuple(palettes), old.numbers, entries, tilts)

    def stored(self, positions: Array, values: Array) -> Micromesh:
        """The micro-mesh with these edits. Finer levels keep their detail, and a coarser triangle
        gains levels only if it was touched."""
        if not (np.isfinite(positions).all() and np.isfinite(values).all()):
            raise MicrotessError("The mesh has values that are not finite; undo the last stroke.")
        model = self._model
        lifts = self._lifts(positions)
        painted, changes = self._painted(values)
        touched = np.zeros(len(model.levels), bool)
        for lattice, marks in ((self._lattice, lifts != 0), (self._split, changes > UNCHANGED)):
            if marks.any():
                touched |= lattice.compare(marks, np.zeros(len(marks), np.float32))[0][:, 0] > 0
        levels = np.where(touched, self._lattice.levels, model.levels)
        lattice = Lattice(model.base_mesh.triangles, levels)
        lengths = self._lattice.values_on(lattice, self._lengths + lifts)
        colouring = None
        if model.colouring or (changes > UNCHANGED).any():
            split = Lattice(lattice.triangles, levels, self._split.splits)
            colouring = self._recoloured(split, painted, changes)
        heights = quantising.quantised_heights(lattice, lengths, model.step)
        return dataclasses.replace(model, lattice=lattice, heights=heights, colouring=colouring)
