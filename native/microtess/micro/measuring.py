"""Measures how far a micro-mesh lies from its source, between the samples too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import core
from ..core import Array
from ..progress import Work
from ..surface import Surface
from .lattice import Lattice
from .parts import slices
from .tracer import Tracer

# In faces: what is measured in one step, and what one thread sieves at a time.
BATCH, SLAB = 1 << 18, 1 << 15
SIEVED_BATCH = 1 << 22
# As a share of the tolerance: differences in distance that are not searched for.
PRECISION = 0.01


def _segments(levels: Array) -> Array:
    return np.asarray(1 << levels.astype(np.int64))


def slabs_of(lattice: Lattice, chosen: Array, detail: Array, size: int) -> list[Array]:
    """The chosen triangles as rows of mt_slab in microtess.h. They come in batches of about `size`
    faces, as counted at the levels of `detail` where those are finer."""
    triangles = np.flatnonzero(chosen)
    rows, fine = (_segments(each[triangles]) for each in (lattice.levels, detail))
    per_row = 2 * np.maximum(rows, fine) ** 2 // rows
    heights = np.maximum(SLAB // per_row, 1)
    counts = -(-rows // heights)
    owners = np.repeat(np.arange(len(triangles)), counts)
    rows, heights = rows[owners], heights[owners]
    firsts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * heights
    slabs = np.column_stack([triangles[owners], firsts, np.minimum(firsts + heights, rows)])
    batches = np.cumsum(_cells(lattice, slabs) * per_row[owners] // (2 * rows)) // size
    parts = np.split(slabs.astype(np.int32), np.flatnonzero(np.diff(batches)) + 1)
    return parts if len(slabs) else []


def _cells(lattice: Lattice, slabs: Array) -> Array:
    triangles, firsts, ends = slabs.T
    rows = _segments(lattice.levels[triangles])
    return np.asarray((rows - firsts) ** 2 - (rows - ends) ** 2)


@dataclass(frozen=True)
class Faces:
    """A mesh of triangles, and perhaps where those lie on the patches of a surface."""

    positions: Array
    triangles: Array
    patches: Array | None = None
    patch_uvs: Array | None = None
    """F x 3 x 2."""

    @classmethod
    def of(
        cls, lattice: Lattice, positions: Array, chosen: Array | None = None, with_uvs: bool = False
    ) -> "Faces":
        """The faces of the chosen triangles or of all, given the position of each sample."""
        triangles = np.arange(len(lattice.levels)) if chosen is None else np.flatnonzero(chosen)
        rows = _segments(lattice.levels[triangles])
        slabs = np.column_stack([triangles, 0 * rows, rows]).astype(np.int32)
        return cls.in_slabs(lattice, positions, slabs, None, with_uvs)

    @classmethod
    def in_slabs(
        cls, lattice: Lattice, positions: Array, slabs: Array, wanted: Array | None, with_uvs: bool
    ) -> "Faces":
        """mt_faces_desc in microtess.h describes the arguments."""
        triangles = np.unique(slabs[:, 0])
        whole = _segments(lattice.levels[triangles]) ** 2
        room = int((lattice.faces[triangles] - whole).sum())
        room += int(_cells(lattice, slabs).sum() if wanted is None else np.count_nonzero(wanted))
        faces, patches = np.empty((room, 3), np.int32), np.empty(room, np.int32)
        patch_uvs = np.empty((room, 3, 2), np.float32) if with_uvs else None
        description = core.new(
            "mt_faces_desc",
            lattice=lattice.handle,
            slabs=core.pointer(slabs),
            slab_count=len(slabs),
            wanted=core.pointer(wanted),
            room=room,
            faces=core.pointer(faces),
            face_patches=core.pointer(patches),
            corner_patch_uvs=core.pointer(patch_uvs),
        )
        count = core.ffi.new("size_t *")
        core.check(core.library().mt_lattice_faces(description, count), "lattice")
        return cls(positions, faces, patches, patch_uvs).only(slice(count[0]))

    @classmethod
    def joined(cls, parts: Sequence["Faces"]) -> "Faces":
        """Faces on the same positions, which all have patch UVs."""
        names = "triangles", "patches", "patch_uvs"
        rows = (np.concatenate([getattr(each, name) for each in parts]) for name in names)
        return cls(parts[0].positions, *rows)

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


class Gauge:
    """Measures some faces after others. mt_measure_desc in microtess.h describes the arguments."""

    def __init__(
        self,
        positions: Array,
        tolerance: float,
        *,
        surface: Surface | None = None,
        levels: Array | None = None,
        target: Tracer | None = None,
        least_depth: int = 0,
        others: Errors | None = None,
    ) -> None:
        """`positions` show how far from the origin the faces lie. `others` are errors elsewhere
        on the same micro-mesh, below which none need be searched for."""
        self.tolerance = tolerance
        self._surface, self._levels, self._target = surface, levels, target
        self._least_depth = least_depth
        # Closer than this, rounding would look like detail without end.
        noise = 5e-7 * max(float(positions.max()), -float(positions.min()))
        self._precision = max(PRECISION * tolerance, noise)
        self._known = 0.0
        if others:
            self._note(others)

    def _note(self, errors: Errors) -> None:
        # A face beyond the tolerance may be replaced, and must not hide the others' errors then.
        is_within = errors.largest <= self.tolerance
        self._known = float(errors.largest.max(where=is_within, initial=self._known))

    def _run(self, kind: str, errors: Errors, arrays: dict[str, Any], **fields: Any) -> None:
        description = core.new(
            f"{kind}_desc",
            surface=self._surface.handle if self._surface else core.ffi.NULL,
            levels=core.pointer(self._levels),
            tolerance=self.tolerance,
            precision=self._precision,
            known=self._known,
            **fields,
            **{name: core.pointer(array) for name, array in (arrays | vars(errors)).items()},
        )
        core.check(getattr(core.library(), kind)(description, core.new_job()), "mesh")
        self._note(errors)

    def batches(self, faces: Faces) -> Iterator[tuple[Faces, Errors, Array]]:
        """Some faces at a time, with their errors and the target's triangles that those lead to."""
        for batch in slices(slice(len(faces.triangles)), BATCH):
            part = faces.only(batch)
            count = len(part.triangles)
            errors, nearest = Errors.zeros(count), np.empty(count, np.int32)
            arrays = {
                "positions": part.positions,
                "faces": part.triangles,
                "face_patches": part.patches,
                "corner_patch_uvs": part.patch_uvs,
                "nearest": nearest,
            }
            self._run(
                "mt_measure",
                errors,
                arrays,
                vertex_count=len(part.positions),
                face_count=count,
                target=self._target.handle if self._target else core.ffi.NULL,
                least_depth=self._least_depth,
            )
            yield part, errors, nearest

    def measure(self, faces: Faces) -> Work[tuple[Errors, Array]]:
        """The same for all the faces at once."""
        count, done = len(faces.triangles), 0
        errors, nearest = Errors.zeros(count), np.empty(count, np.int32)
        for _, found, leads in self.batches(faces):
            batch, done = slice(done, done + len(leads)), done + len(leads)
            errors.replace(batch, found)
            nearest[batch] = leads
            yield done / count
        return errors, nearest

    def by_triangle(self, lattice: Lattice, positions: Array, chosen: Array) -> Work[Errors]:
        """For each chosen triangle of a micro-mesh, how far its faces lie from the target."""
        errors, batches = (
            Errors.zeros(len(chosen)),
            slabs_of(lattice, chosen, lattice.levels, BATCH),
        )
        for done, slabs in enumerate(batches, 1):
            faces = Faces.in_slabs(lattice, positions, slabs, None, False)
            for part, found, _ in self.batches(faces):
                assert part.patches is not None
                errors = errors.joined(found.by_owner(part.patches, len(chosen)))
            yield done / len(batches)
        return errors

    def sieved(
        self, lattice: Lattice, positions: Array, chosen: Array
    ) -> Iterator[tuple[Errors, Faces, float]]:
        """Goes through the chosen triangles of a micro-mesh that lies over the surface. Each step
        gives their errors as far as those are plain, the faces in doubt, and the progress."""
        assert self._levels is not None
        batches = slabs_of(lattice, chosen, self._levels, SIEVED_BATCH)
        for done, slabs in enumerate(batches, 1):
            errors, doubtful = (
                Errors.zeros(len(slabs)),
                np.empty(_cells(lattice, slabs).sum(), bool),
            )
            arrays = {"positions": positions, "slabs": slabs, "doubtful": doubtful}
            self._run("mt_sieve", errors, arrays, lattice=lattice.handle, slab_count=len(slabs))
            faces = Faces.in_slabs(lattice, positions, slabs, doubtful, True)
            yield errors.by_owner(slabs[:, 0], len(chosen)), faces, done / len(batches)
