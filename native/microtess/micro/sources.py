"""A displaced surface on its own cage as the source of a bake, and what all sources share."""

import dataclasses
import functools
import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..layers import Layer, ProgramLayer
from ..progress import Work, during
from ..settings import STORED_TRIANGLES
from ..surface import Surface
from .appearance import Appearance, Picture
from .base_mesh import Bands, BaseMesh, blend, plan_levels, sampled
from .lattice import Lattice
from .levels import for_segments
from .measuring import Errors, Faces, Gauge
from .micromesh import Micromesh
from .palette import width_of
from .parts import slices
from .tracer import Tracer

BATCH = 1 << 18
# Sharp features need samples however few faces they have.
LEAST_TRIANGLES = 500_000
# So many tell whether a surface lies along its base mesh's directions.
PROBED_TRIANGLES = 100_000
# A program has no texels. It is sampled to within this share of the model's size.
PROGRAM_TOLERANCE = 2e-4


def batches(count: int) -> Generator[tuple[slice, float], None, None]:
    for batch in slices(slice(count), BATCH):
        yield batch, batch.start / count


def channels_on(
    lattice: Lattice, appearance: Appearance, read: Callable[[Array, Array, Array], Array]
) -> Work[Array]:
    """The appearance's channels for each sample. `read` has the arguments of `Appearance.at`."""
    values = np.empty((lattice.size, width_of(appearance.channels)), np.float32)
    for batch, progress in batches(lattice.size):
        yield progress
        for part in slices(batch):
            values[part] = read(*lattice.places(part), lattice.spacings(part))
    return values


@dataclass(frozen=True)
class Heights:
    """The heights found on a lattice, with the number of rays cast and missed."""

    lattice: Lattice
    values: Array
    """Per sample."""
    is_cast: bool = False
    missed: int = 0

    @property
    def rays(self) -> int:
        return int(np.count_nonzero(self.lattice.is_new)) if self.is_cast else 0


@dataclass(frozen=True)
class _Traced:
    """A surface that rays were traced to, and the point of it that each sample landed on."""

    tracer: Tracer
    lattice: Lattice
    triangles: Array
    """Of the cage, or -1 for a sample that needed no ray or whose ray missed."""
    patch_uvs: Array
    has_misses: bool


class Relief:
    """A surface whose patches are the base mesh's triangles, with what displaces it.

    Its heights are the micro-mesh's if it is displaced along the same directions. Otherwise, as
    with vectors, the micro-mesh's rays are traced to it.
    """

    can_refine = False
    is_measured = True
    most_faces = math.inf

    def __init__(
        self,
        surface: Surface,
        layers: Sequence[Layer | ProgramLayer],
        face_layers: Array | None,
        appearance: Appearance | None,
        unfiltered: Surface | None,
    ) -> None:
        """`unfiltered` is the same surface with a filter of 0, for `stop_filtering`."""
        self._unfiltered = unfiltered or surface
        self.base_mesh = BaseMesh.of(surface)
        # Relative to the least scale, no direction grows longer than it is.
        self._least_scale = max(min(surface.unit_scale), 1e-6 * max(surface.unit_scale), 1e-12)
        if layers and np.ptp(surface.unit_scale) > 1e-5 * self._least_scale:
            ratios = tuple(max(float(each / self._least_scale), 1) for each in surface.unit_scale)
            self.base_mesh = dataclasses.replace(self.base_mesh, unit_scale=ratios)
        corners = self.base_mesh.positions[self.base_mesh.triangles]
        if bands := Bands.of(surface, corners, self.base_mesh.normals):
            bands = bands.scaled(1 / self._least_scale)
            self.base_mesh = dataclasses.replace(self.base_mesh, bands=bands)
        self.diagonal = self.base_mesh.diagonal
        self.appearance = appearance
        self._surface = surface
        self._layers = layers
        self._face_layers = face_layers
        self._errors = Errors.zeros(len(self.base_mesh.triangles))
        self._measured = np.full(len(self.base_mesh.triangles), -1)
        self._finest: Heights | None = None
        self._traced: _Traced | None = None

    def _texels(self, number: int, layer: Layer) -> Array:
        cage = self._surface.cage
        base_mesh = self.base_mesh
        corners = cage.patch_corners[:, :3]
        if projection := layer.projection(cage.positions):
            texels = base_mesh.sizes * (projection.repeats * layer.shape[::-1]).max()
        else:
            assert layer.uvs is not None
            texels = Picture(layer.texture, layer.uvs[corners] @ layer.matrix()[:, :2].T).texels()
        # A magnified image still has slopes that turn between its texels.
        texels = np.maximum(texels, np.minimum(8 * texels, np.sqrt(LEAST_TRIANGLES / len(texels))))
        return (
            texels
            if self._face_layers is None
            else texels * (cage.per_corner(self._face_layers)[corners[:, 0]] == number)
        )

    def stop_filtering(self) -> None:
        """From now on heights are the maps' own values. A filter would blunt every peak."""
        self._surface = self._unfiltered

    @property
    def may_overhang(self) -> bool:
        """Whether the source may have parts that no height can reach."""
        return not (self._is_flat or self._has_own_heights)

    @property
    def _is_flat(self) -> bool:
        return not (self._layers or self.base_mesh.phong)

    @functools.cached_property
    def _segments(self) -> Array:
        """How many segments each triangle's sides need for the shape."""
        # Phong's curve is in no height, but it too needs vertices to show.
        shape = np.full(len(self.base_mesh.triangles), 16.0 if self.base_mesh.phong else 1.0)
        for number, layer in enumerate(self._layers):
            if isinstance(layer, Layer):
                shape = np.maximum(shape, self._texels(number, layer))
        if any(isinstance(layer, ProgramLayer) for layer in self._layers):
            tolerance = PROGRAM_TOLERANCE * self.base_mesh.diagonal
            shape = np.maximum(shape, self._surface.measure_detail(tolerance))
        return shape

    def _levels(self, budget: int) -> Array:
        """The levels that show the shape's detail, as far as the budget goes."""
        return for_segments(self.base_mesh, self._segments, 0, max(budget, len(self._segments)))[0]

    @functools.cached_property
    def _noise(self) -> float:
        """How far a point may lie beside its ray, and still count as on it."""
        return 1e-5 * self.base_mesh.diagonal + 1e-6 * float(np.abs(self.base_mesh.positions).max())

    def _sampled(self, lattice: Lattice, name: str) -> Array:
        """The surface's positions or heights at the samples, filtered as the modifier has them."""
        plan = plan_levels(self._surface, lattice.levels)
        (values,) = sampled(self._surface, lattice, (name,), plan=plan)
        if name == "heights":
            values /= self._least_scale
        return values

    @functools.cached_property
    def _has_own_heights(self) -> bool:
        """Whether the surface's heights, along the base mesh's directions, lead to its points."""
        least = np.full(len(self._segments), 2)
        lattice = Lattice(
            self.base_mesh.triangles, np.maximum(self._levels(PROBED_TRIANGLES), least)
        )
        origins, directions, _ = self.base_mesh.rays(lattice)
        reached = origins + directions * self._sampled(lattice, "heights")[:, None]
        gaps = reached - self._sampled(lattice, "positions")
        return bool(np.abs(gaps).max() <= self._noise)

    def survey(self) -> Work[tuple[Array, Array]]:
        """How many segments each triangle's sides need, for shape and for colour."""
        yield 0
        shape = self._segments
        return shape, self.appearance.texels() if self.appearance else np.ones(len(shape))

    def heights(self, lattice: Lattice) -> Work[Heights]:
        yield 0
        if self._is_flat:
            return Heights(lattice, np.zeros(lattice.size, np.float32))
        self._finest = None
        if self._has_own_heights:
            values = self._sampled(lattice, "heights")
        else:
            values = yield from self._trace(lattice, self._sampled(lattice, "positions"))
            lattice.copy_upward(values)
        self._finest = Heights(lattice, values)
        return self._finest

    def heights_within(self, lattice: Lattice) -> Work[Heights]:
        """The same, but from the last samples where those are at least as fine."""
        found = self._finest
        if found is None or (lattice.levels > found.lattice.levels).any():
            levels = np.maximum(lattice.levels, found.lattice.levels if found else 0)
            found = yield from self.heights(Lattice(lattice.triangles, levels))
        if np.array_equal(lattice.levels, found.lattice.levels):
            return found
        return Heights(lattice, found.lattice.values_on(lattice, found.values))

    def needed(self, levels: Array, _step: float) -> Array:
        """Which triangles `errors` needs at their levels."""
        return np.ones(len(levels), bool)

    def _trace(self, lattice: Lattice, points: Array) -> Work[Array]:
        """The heights at which the finest samples' rays meet the surface. A ray that passes its
        border goes as near as it can to the sample's own point, which is in `points`."""
        samples = lattice.finest
        origins, directions, _ = self.base_mesh.rays(lattice, samples)
        offsets = points[samples] - origins
        along = (offsets * directions).sum(axis=1) / np.maximum((directions**2).sum(axis=1), 1e-20)
        values = np.zeros(lattice.size, np.float32)
        values[samples] = along
        gaps = np.linalg.norm(offsets - directions * along[:, None], axis=1)
        aside = np.flatnonzero(gaps > self._noise)
        self._traced = None
        if not len(aside):
            return values
        mesh = Faces.of(lattice, points, with_uvs=True)
        assert mesh.patches is not None and mesh.patch_uvs is not None
        tracer = Tracer(mesh.positions, mesh.triangles)
        reach = 2 * float(np.linalg.norm(offsets, axis=1).max())
        triangles = np.full(lattice.size, -1, np.int32)
        patch_uvs = np.zeros((lattice.size, 2), np.float32)
        for batch, progress in batches(len(aside)):
            yield progress
            rays = aside[batch]
            starts = origins[rays] + directions[rays] * along[rays, None]
            hits = tracer.cast(starts, directions[rays], np.full(len(rays), reach), facing=1)
            met = hits.triangles >= 0
            landed, faces = samples[rays[met]], hits.triangles[met]
            values[landed] += hits.distances[met]
            triangles[landed] = mesh.patches[faces]
            patch_uvs[landed] = blend(mesh.patch_uvs[faces], hits.patch_uvs[met])
        has_misses = bool((triangles[samples[aside]] < 0).any())
        self._traced = _Traced(tracer, lattice, triangles, patch_uvs, has_misses)
        return values

    def colours(self, lattice: Lattice) -> Work[Array]:
        """The channels at the points that `heights` found last, for the same levels."""
        appearance = self.appearance
        assert appearance
        materials = appearance.numbers

        def read(triangles: Array, patch_uvs: Array, shares: Array) -> Array:
            if traced := self._traced:
                samples = traced.lattice.locate(triangles, patch_uvs)
                landed = traced.triangles[samples]
                # A triangle has one palette, so it takes no other material's values.
                moved = (landed >= 0) & (materials[landed] == materials[triangles])
                triangles = np.where(moved, landed, triangles)
                patch_uvs = np.where(moved[:, None], traced.patch_uvs[samples], patch_uvs)
            return appearance.at(triangles, patch_uvs, shares)

        return channels_on(lattice, appearance, read)

    def _gauge(self, positions: Array, tolerance: float, target: Tracer | None = None) -> Gauge:
        """One that measures from the surface, at the levels that show all its detail."""
        levels = self._levels(STORED_TRIANGLES)
        return Gauge(
            positions,
            tolerance,
            surface=self._surface,
            levels=levels,
            target=target,
            others=self._errors,
        )

    def _errors_along(self, model: Micromesh, chosen: Array, tolerance: float) -> Work[Errors]:
        """The errors of the chosen triangles, where each point of the surface lies over its own."""
        lattice, positions, count = model.lattice, model.positions(), len(chosen)
        gauge, errors, slid = self._gauge(positions, tolerance), Errors.zeros(count), []
        for plain, doubtful, progress in gauge.sieved(lattice, positions, chosen):
            errors = errors.joined(plain)
            for faces, found, _ in gauge.batches(doubtful):
                assert faces.patches is not None
                # A band slides points along the surface, so one may lie over the next face.
                if self.base_mesh.bands and (beyond := found.largest > tolerance).any():
                    slid.append(faces.only(beyond))
                    found.replace(beyond, Errors.zeros(1))
                errors = errors.joined(found.by_owner(faces.patches, count))
                yield 0.8 * progress
            yield 0.8 * progress
        if not slid:
            return errors
        faces = Faces.joined(slid)
        assert faces.patches is not None
        near = self.base_mesh.around(np.bincount(faces.patches, minlength=count) > 0)
        target = Tracer(positions, Faces.of(lattice, positions, near).beside(faces).triangles)
        found, _ = yield from during(
            0.8, 1, self._gauge(positions, tolerance, target).measure(faces)
        )
        return errors.joined(found.by_owner(faces.patches, count))

    def errors(self, model: Micromesh, _levels: Array, tolerance: float) -> Work[Errors]:
        """How far the unfiltered surface lies from each of the model's triangles. Only those around
        a level that has changed since the last call are measured again."""
        yield 0
        if self._is_flat:
            return self._errors
        changed = self.base_mesh.around(model.levels != self._measured)
        if not changed.any():
            return self._errors
        self._measured = model.levels
        self._errors.replace(changed | (self._traced is not None), Errors.zeros(1))
        if self._traced is None:
            found = yield from self._errors_along(model, changed, tolerance)
            self._errors.replace(changed, found.only(changed))
            return self._errors
        ours, count = Faces.of(model.lattice, model.positions(), with_uvs=True), len(changed)
        assert ours.patches is not None
        gauge = self._gauge(ours.positions, tolerance, Tracer(ours.positions, ours.triangles))
        found, nearest = yield from during(0, 0.7, gauge.measure(ours))
        errors = found.by_owner(ours.patches[nearest], count)
        if self._traced.has_misses:
            # Then the micro-mesh reaches past the surface's border.
            gauge = Gauge(ours.positions, tolerance, target=self._traced.tracer)
            outward = gauge.by_triangle(model.lattice, ours.positions, np.ones(count, bool))
            errors = errors.joined((yield from during(0.7, 1, outward)))
        self._errors = errors
        return errors
