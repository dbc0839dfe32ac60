"""Which palette entry each sample of a micro-mesh has."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core import Array
from .lattice import Lattice
from .palette import TILT, Palette, columns_of, in_order


@dataclass(frozen=True, eq=False)
class Colouring:
    """A micro-mesh's palettes, and each sample's entry in them."""

    lattice: Lattice
    """The heights' lattice, but split along the edges where colour breaks."""
    palettes: tuple[Palette, ...]
    numbers: Array
    """Each triangle's palette."""
    entries: Array
    """Each sample's entry, counted through all the palettes."""
    tilts: Array | None = None
    """Each sample's tilt, in the space and pose of the base mesh; see tilts.py."""

    @functools.cached_property
    def channels(self) -> tuple[str, ...]:
        """Those of the palettes."""
        return in_order({"color", *(name for each in self.palettes for name in each.channels)})

    @functools.cached_property
    def constants(self) -> dict[str, Array]:
        """The channels that are the same all over. Colour never counts, since artists paint it."""
        columns = {name: self.rows((name,)) for name in self.channels[1:]}
        return {name: each[0] for name, each in columns.items() if (each == each[0]).all()}

    @property
    def varying(self) -> tuple[str, ...]:
        """The channels that vertices need: those that are not constant, and then the tilt."""
        names = tuple(name for name in self.channels if name not in self.constants)
        return names if self.tilts is None else (*names, TILT)

    @functools.cached_property
    def touches_split(self) -> Array:
        """Whether each triangle has a corner or side with other samples than its neighbour's."""
        lattice = self.lattice
        count = len(self.lattice.levels)
        corners = np.tile(np.array([(0, 0), (1, 0), (0, 1)], np.float32), (count, 1))
        points = lattice.locate(np.repeat(np.arange(count), 3), corners, most=0)
        vertices = np.zeros(lattice.tiers[0].stop, np.int32)
        vertices[points] = lattice.triangles.ravel()
        unwelded = (np.bincount(vertices) > 1)[lattice.triangles]
        assert lattice.splits is not None
        split_edges = np.bincount(lattice.edges.ravel(), lattice.splits.ravel()) > 0
        return np.asarray((unwelded | split_edges[lattice.edges]).any(axis=1))

    @property
    def is_split(self) -> bool:
        return bool(self.touches_split.any())

    def rows(self, channels: tuple[str, ...]) -> Array:
        """The values of these channels, with a row for each entry of all the palettes."""
        return np.concatenate([each.table(channels) for each in self.palettes])

    def by_channel(self, values: Array) -> dict[str, Array]:
        """Takes rows of the varying channels apart by name, and adds the constant ones."""
        parts = {name: values[:, columns] for name, columns in columns_of(self.varying).items()}
        return parts | {
            name: np.broadcast_to(value, (len(values), len(value)))
            for name, value in self.constants.items()
        }

    def rearranged(self, like: Lattice, corners: Array) -> "Colouring":
        assert self.lattice.splits is not None
        lattice = Lattice(like.triangles, like.levels, self.lattice.splits.ravel()[corners])
        move = functools.partial(self.lattice.values_on, lattice, corners=corners)
        tilts = None if self.tilts is None else move(self.tilts)
        numbers = self.numbers[corners[:, 0] // 3]
        return Colouring(lattice, self.palettes, numbers, move(self.entries), tilts)

    def on(self, lattice: Lattice, samples: Array) -> "Colouring":
        """The same on another lattice. `samples` gives ours for each of its own."""
        tilts = None if self.tilts is None else self.tilts[samples]
        return Colouring(lattice, self.palettes, self.numbers, self.entries[samples], tilts)

    def with_tilts(self, change: Callable[[Array], Array]) -> "Colouring":
        """The same with its tilts changed by a function, if it has any."""
        return self if self.tilts is None else dataclasses.replace(self, tilts=change(self.tilts))
