"""Measures how far a micro-mesh lies from its source, between the samples too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import core
from ..core import Array
from ..progress import Work
from ..surface import Surface
from .base_mesh import filled
from .lattice import Lattice
from .tracer import Tracer

BATCH = 1 << 19
# As a share of the tolerance: differences in distance that are not searched for.
PRECISION = 0.01


@dataclass(frozen=True)
class Faces:
    """A mesh of triangles, and perhaps where those lie on the patches of a surface."""

    positions: Array
    triangles: Array
    patches: Array | None = None
    patch_uvs: Array | None = None
    """F x 3 x 2."""

    @classmethod
    def of(cls, surface: Surface, lattice: Lattice, with_uvs: bool = True) -> "Faces":
        """The surface with each patch divided to its level."""
        names = ["positions", "corner_vertices"] + ["face_patches", "corner_patch_uvs"] * with_uvs
        arrays = filled(surface, lattice, names)
        positions, triangles = arrays["positions"], arrays["corner_vertices"].reshape(-1, 3)
        if with_uvs:
            patch_uvs = arrays["corner_patch_uvs"].reshape(-1, 3, 2)
            return cls(positions, triangles, arrays["face_patches"].ravel(), patch_uvs)
        counts = lattice.face_counts(lattice.levels)
        return cls(positions, triangles, np.repeat(np.arange(len(counts), dtype=np.int32), counts))

    def on(self, patches: Array) -> "Faces":
        """The faces of the chosen patches."""
        return self if patches.all() else self.only(patches[self.patches])

    def only(self, chosen: Array | slice) -> "Faces":
        if not isinstance(chosen, slice) and chosen.all():
            return self

        def part(rows: Array) -> Array:
            return rows[chosen] if isinstance(chosen, slice) else rows.compress(chosen, axis=0)

        rest = (None if each is None else part(each) for each in (self.patches, self.patch_uvs))
        return Faces(self.positions, part(self.triangles), *rest)

    def beside(self, some: "Faces") -> "Faces":
        """The faces that share a vertex with some of ours."""
        used = np.zeros(len(self.positions), bool)
        used[some.triangles] = True
        a, b, c = used[self.triangles].T
        return self.only(a | b | c)


@dataclass(frozen=True)
class Errors:
    """Distances from each of some faces to another shape."""

    largest: Array
    mean_squares: Array
    areas: Array

    @classmethod
    def zeros(cls, count: int) -> "Errors":
        return cls(*np.zeros((3, count), np.float32))

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.average(self.mean_squares, weights=self.areas + 1e-30)))

    def replace(self, chosen: Array | slice, others: "Errors") -> None:
        """Overwrites the chosen faces' errors with the others, of which there are as many."""
        for name, values in vars(self).items():
            values[chosen] = getattr(others, name)

    def only(self, chosen: Array | slice) -> "Errors":
        return Errors(*(values[chosen] for values in vars(self).values()))

    def by_owner(self, owners: Array, count: int) -> "Errors":
        """The errors of `count` larger faces, each of which owns some of these."""
        largest, runs = np.zeros(count, np.float32), np.flatnonzero(owners[1:] != owners[:-1]) + 1
        runs = np.concatenate([np.zeros(min(len(owners), 1), int), runs])
        np.maximum.at(largest, owners[runs], np.maximum.reduceat(self.largest, runs))
        areas, squares = (
            np.bincount(owners[runs], np.add.reduceat(each, runs), count)
            for each in (self.areas, self.areas * self.mean_squares)
        )
        return Errors(largest, squares / np.maximum(areas, 1e-30), areas)

    def joined(self, others: "Errors") -> "Errors":
        """These together with other measurements of the same faces."""
        areas = self.areas + others.areas
        squares = self.areas * self.mean_squares + others.areas * others.mean_squares
        largest = np.maximum(self.largest, others.largest)
        return Errors(largest, squares / np.maximum(areas, 1e-30), areas)


def measure(
    faces: Faces,
    tolerance: float,
    *,
    surface: Surface | None = None,
    levels: Array | None = None,
    target: Tracer | None = None,
    least_depth: int = 0,
) -> Work[tuple[Errors, Array]]:
    """Each face's errors, and the target's triangle where the largest leads. mt_measure_desc in
    microtess.h describes the arguments."""
    count = len(faces.triangles)
    errors, nearest = Errors.zeros(count), np.empty(count, np.int32)
    for batch, found, leads in measured_batches(
        faces, tolerance, surface, levels, target, least_depth
    ):
        errors.replace(batch, found)
        nearest[batch] = leads
        yield min(batch.stop / count, 1)
    return errors, nearest


def measured_batches(
    faces: Faces,
    tolerance: float,
    surface: Surface | None = None,
    levels: Array | None = None,
    target: Tracer | None = None,
    least_depth: int = 0,
) -> Iterator[tuple[slice, Errors, Array]]:
    """The same for one batch of the faces after another, which takes less memory."""
    # Closer than this, rounding would look like detail without end.
    noise = 5e-7 * max(float(faces.positions.max()), -float(faces.positions.min()))
    known = 0.0
    for start in range(0, len(faces.triangles), BATCH):
        batch = slice(start, start + BATCH)
        part = faces.only(batch)
        errors, nearest = Errors.zeros(len(part.triangles)), np.empty(len(part.triangles), np.int32)
        arrays = {
            "positions": part.positions,
            "faces": part.triangles,
            "face_patches": part.patches,
            "corner_patch_uvs": part.patch_uvs,
            "levels": levels,
            "nearest": nearest,
            **vars(errors),
        }
        description = core.new(
            "mt_measure_desc",
            vertex_count=len(part.positions),
            face_count=len(part.triangles),
            surface=surface.handle if surface else core.ffi.NULL,
            target=target.handle if target else core.ffi.NULL,
            tolerance=tolerance,
            precision=max(PRECISION * tolerance, noise),
            known=known,
            least_depth=least_depth,
            **{name: core.pointer(array) for name, array in arrays.items()},
        )
        core.check(core.library().mt_measure(description, core.new_job()), "mesh")
        # A face beyond the tolerance may be replaced, and must not hide the others' errors then.
        known = float(errors.largest.max(where=errors.largest <= tolerance, initial=known))
        yield batch, errors, nearest
