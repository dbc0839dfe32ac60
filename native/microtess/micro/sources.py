"""What a micro-mesh is baked from: a displaced surface on its own cage, or a dense mesh."""

import dataclasses
import functools
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..layers import Layer, ProgramLayer
from ..progress import Work, during
from ..settings import STORED_TRIANGLES
from ..surface import Surface
from .appearance import Appearance, Picture
from .base_mesh import Bands, BaseMesh, area_vectors, blend, side_lengths, vertices_at
from .lattice import Lattice
from .levels import for_segments
from .measuring import Errors, Faces, measure
from .micromesh import Micromesh
from .tracer import Tracer

BATCH = 1 << 18
# Sharp features need samples however few faces they have.
LEAST_TRIANGLES = 500_000
# So many tell whether a surface lies along its base mesh's directions.
PROBED_TRIANGLES = 100_000
# A program has no texels. It is sampled to within this share of the model's size.
PROGRAM_TOLERANCE = 2e-4


def batches(count: int) -> Generator[tuple[slice, float], None, None]:
    for start in range(0, count, BATCH):
        yield slice(start, start + BATCH), start / count


def spacings(lattice: Lattice) -> Array:
    """Each sample's distance to its neighbours, in sides of its triangle."""
    sizes = [tier.stop - tier.start for tier in lattice.tiers]
    return np.repeat(np.float32(0.5) ** np.arange(len(sizes), dtype=np.float32), sizes)


@dataclass(frozen=True)
class Heights:
    """The heights found on a lattice, with the number of rays cast and missed."""

    lattice: Lattice
    values: Array
    """Per sample."""
    rays: int = 0
    missed: int = 0


@dataclass(frozen=True)
class _Traced:
    """A surface that rays were traced to, and the point of it that each sample landed on."""

    tracer: Tracer
    lattice: Lattice
    triangles: Array
    """Of the cage, or -1 for a sample that needed no ray or whose ray missed."""
    patch_uvs: Array
    has_misses: bool


def _expanded(model: Micromesh) -> Faces:
    return Faces.of(model.base_mesh.surface(model.lattice, model.lengths), model.levels)


def _distances_to(target: Tracer, ours: Faces, chosen: Array, tolerance: float) -> Work[Errors]:
    """For each chosen triangle of the cage, how far its part of our mesh lies from the target."""
    assert ours.patches is not None
    chosen_faces = chosen[ours.patches]
    errors, _ = yield from measure(ours.only(chosen_faces), tolerance, target=target)
    return errors.by_owner(ours.patches[chosen_faces], len(chosen))


class Relief:
    """A surface whose patches are the base mesh's triangles, with what displaces it.

    Its heights are the micro-mesh's if it is displaced along the same directions. Otherwise, as
    with vectors, the micro-mesh's rays are traced to it.
    """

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
        self.appearance = appearance
        self._surface = surface
        self._layers = layers
        self._face_layers = face_layers
        self._errors = Errors.zeros(len(self.base_mesh.triangles))
        self._traced: _Traced | None = None

    def _texels(self, number: int, layer: Layer) -> Array:
        cage = self._surface.cage
        base_mesh = self.base_mesh
        corners = cage.patch_corners[:, :3]
        if projection := layer.projection(cage.positions):
            sides = side_lengths(base_mesh.positions[base_mesh.triangles]).max(axis=1)
            texels = sides * (projection.repeats * layer.shape[::-1]).max()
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

    def _sampled(self, lattice: Lattice) -> tuple[Array, Array]:
        """The surface's position and height at the finest samples, and zeros at the others."""
        samples, positions, heights = vertices_at(self._surface, lattice)
        points = np.zeros((lattice.size, 3), np.float32)
        values = np.zeros(lattice.size, np.float32)
        points[samples], values[samples] = positions, heights / self._least_scale
        return points, values

    @functools.cached_property
    def _has_own_heights(self) -> bool:
        """Whether the surface's heights, along the base mesh's directions, lead to its points."""
        least = np.full(len(self._segments), 2)
        lattice = Lattice(
            self.base_mesh.triangles, np.maximum(self._levels(PROBED_TRIANGLES), least)
        )
        points, values = self._sampled(lattice)
        samples, origins, directions = self.base_mesh.rays(lattice)
        gaps = origins + directions * values[samples, None] - points[samples]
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
        points, values = self._sampled(lattice)
        if not self._has_own_heights:
            values = yield from self._trace(lattice, points)
        lattice.copy_upward(values)
        return Heights(lattice, values)

    def _trace(self, lattice: Lattice, points: Array) -> Work[Array]:
        """The heights at which the finest samples' rays meet the surface. A ray that passes its
        border goes as near as it can to the sample's own point, which is in `points`."""
        samples, origins, directions = self.base_mesh.rays(lattice)
        offsets = points[samples] - origins
        along = (offsets * directions).sum(axis=1) / np.maximum((directions**2).sum(axis=1), 1e-20)
        values = np.zeros(lattice.size, np.float32)
        values[samples] = along
        gaps = np.linalg.norm(offsets - directions * along[:, None], axis=1)
        aside = np.flatnonzero(gaps > self._noise)
        self._traced = None
        if not len(aside):
            return values
        mesh = Faces.of(self._surface, lattice.levels)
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
        assert self.appearance
        shares, materials = spacings(lattice), self.appearance.numbers
        parts = []
        for batch, progress in batches(lattice.size):
            yield progress
            triangles, patch_uvs = (each[batch] for each in lattice.patch_uvs)
            if traced := self._traced:
                samples = traced.lattice.locate(triangles, patch_uvs)
                landed = traced.triangles[samples]
                # A triangle has one palette, so it takes no other material's values.
                moved = (landed >= 0) & (materials[landed] == materials[triangles])
                triangles = np.where(moved, landed, triangles)
                patch_uvs = np.where(moved[:, None], traced.patch_uvs[samples], patch_uvs)
            parts.append(self.appearance.at(triangles, patch_uvs, shares[batch]))
        return np.concatenate(parts)

    def errors(self, model: Micromesh, changed: Array, tolerance: float) -> Work[Errors]:
        """How far the unfiltered surface lies from each of the model's triangles. Those that have
        not `changed` since the last call are not measured again."""
        yield 0
        if self._is_flat:
            return self._errors
        ours, count = _expanded(model), len(changed)
        assert ours.patches is not None
        surface, levels = self._surface, self._levels(STORED_TRIANGLES)
        if self._traced is None:
            chosen = changed[ours.patches]
            faces = ours.only(chosen)
            found, _ = yield from during(
                0, 0.7, measure(faces, tolerance, surface=surface, levels=levels)
            )
            # A band slides points along the surface, so one may lie over the face beside its own.
            if self.base_mesh.bands and (doubtful := found.largest > tolerance).any():
                faces = faces.only(doubtful)
                target = Tracer(ours.positions, ours.beside(faces).triangles)
                again = measure(faces, tolerance, surface=surface, levels=levels, target=target)
                found.replace(doubtful, (yield from during(0.7, 1, again))[0])
            self._errors.replace(changed, found.by_owner(ours.patches[chosen], count).only(changed))
            return self._errors
        target = Tracer(ours.positions, ours.triangles)
        found, nearest = yield from during(
            0, 0.7, measure(ours, tolerance, surface=surface, levels=levels, target=target)
        )
        errors = found.by_owner(ours.patches[nearest], count)
        if self._traced.has_misses:
            # Then the micro-mesh reaches past the surface's border.
            outward = _distances_to(self._traced.tracer, ours, np.ones(count, bool), tolerance)
            errors = errors.joined((yield from during(0.7, 1, outward)))
        return errors


class Dense:
    """A dense mesh that lies near the base mesh, in the same space."""

    may_overhang = True

    def __init__(
        self,
        base_mesh: BaseMesh,
        positions: Array,
        triangles: Array,
        appearance: Appearance | None,
        name: str,
    ) -> None:
        """`name` is for the palette, which all its materials share."""
        self.base_mesh = base_mesh
        self.appearance = appearance
        self.name = name
        self._tracer = Tracer(positions, triangles)
        self._normals = area_vectors(self._tracer.positions, self._tracer.triangles)
        self._areas = np.linalg.norm(self._normals, axis=1).astype(float)
        if not self._areas.sum() or not base_mesh.areas.sum():
            raise MicrotessError(
                "The faces of the dense mesh or the cage have no area; choose another."
            )
        self._outward = Errors.zeros(len(base_mesh.triangles))
        self._measured_faces = np.zeros(len(base_mesh.triangles), int)
        self._cast: tuple[Lattice, Array] | None = None
        self._inward = Errors.zeros(len(self._areas))
        # For each dense face, the cage's triangle that its largest error leads to.
        self._owners = np.zeros(len(self._areas), np.int32)

    def survey(self) -> Work[tuple[Array, Array]]:
        """How many segments each triangle's sides need, for shape and for colour. It also settles
        how far rays go, so it must run before `heights`."""
        base_mesh = self.base_mesh
        tracer = self._tracer
        count = len(self.base_mesh.triangles)
        cage = Tracer(base_mesh.positions, base_mesh.triangles)
        texels = self.appearance.texels() if self.appearance else np.ones(len(self._areas))
        faces, farthest, finest = np.zeros((3, count))
        for batch, progress in batches(len(self._areas)):
            yield progress
            hits = cage.nearest(tracer.positions[tracer.triangles[batch]].mean(axis=1))
            faces += np.bincount(hits.triangles, minlength=count)
            finest += np.bincount(hits.triangles, texels[batch] ** 2, count)
            np.maximum.at(farthest, hits.triangles, hits.distances)

        corners = base_mesh.positions[base_mesh.triangles]
        sizes = side_lengths(corners).max(axis=1)
        probes = np.concatenate([corners, corners.mean(axis=1, keepdims=True)], axis=1)
        near = tracer.nearest(probes.reshape(-1, 3))
        if np.median(near.distances) > base_mesh.diagonal / 4:
            raise MicrotessError(
                "The cage lies far from the dense mesh; move them onto each other."
            )
        normals = area_vectors(base_mesh.positions, base_mesh.triangles)
        found = blend(tracer.positions[tracer.triangles[near.triangles]], near.patch_uvs)
        # Measure along the normal, since over a hole the nearest point lies far to the side.
        rises = ((found.reshape(-1, 4, 3) - probes) * normals[:, None]).sum(axis=2)
        gaps = np.abs(rises).max(axis=1) / np.maximum(base_mesh.areas, 1e-30)
        agreement = self._normals[near.triangles[3::4]] * normals
        self._facing = 1 if np.sign(agreement.sum(axis=1)) @ base_mesh.areas >= 0 else -1
        # A ray reaches as far as the dense mesh lies around its triangle, but not to other parts.
        around = np.zeros(len(base_mesh.positions))
        np.maximum.at(around, base_mesh.triangles, np.maximum(farthest, gaps)[:, None])
        max_distances = np.minimum(
            2 * around[base_mesh.triangles].max(axis=1), np.maximum(sizes, 3 * gaps)
        )
        self._max_distances = np.minimum(max_distances + 0.02 * sizes, base_mesh.diagonal)
        by_area = LEAST_TRIANGLES * base_mesh.areas / base_mesh.areas.sum()
        return np.sqrt(np.maximum(8 * faces, by_area)), np.sqrt(finest)

    def _distances(self, origins: Array, directions: Array, triangles: Array) -> Work[Array]:
        """How far each ray from the cage's triangles goes to the dense mesh, or NaN."""
        max_distances = self._max_distances[triangles]
        found = np.full(len(origins), np.nan, np.float32)
        for batch, progress in batches(len(origins)):
            yield progress
            hits = self._tracer.cast(
                origins[batch], directions[batch], max_distances[batch], self._facing
            )
            found[batch] = np.where(hits.triangles < 0, np.nan, hits.distances)
            # Scans have faces that are turned over. Those count only if nothing is nearer.
            lost = batch.start + np.flatnonzero(hits.triangles < 0)
            nearest = self._tracer.nearest(origins[lost]).distances + 1e-6 * self.base_mesh.diagonal
            hits = self._tracer.cast(
                origins[lost], directions[lost], np.minimum(1.5 * nearest, max_distances[lost])
            )
            found[lost] = np.where(hits.triangles < 0, np.nan, hits.distances)
        return found

    def heights(self, lattice: Lattice) -> Work[Heights]:
        """Casts a ray for each sample that the last call lacked. One that misses leaves its sample
        at the mean of its parents."""
        samples, origins, directions = self.base_mesh.rays(lattice)
        triangles, patch_uvs = (each[samples] for each in lattice.patch_uvs)
        found = np.zeros(len(samples), np.float32)
        new = np.ones(len(samples), bool)
        if self._cast:
            earlier, distances = self._cast
            found = distances[earlier.locate(triangles, patch_uvs)]
            # A sample on the grid of its triangle's earlier level was there before.
            steps = np.ldexp(patch_uvs, earlier.levels[triangles, None].astype(np.int32))
            new = (steps != np.floor(steps)).any(axis=1)
        found[new] = yield from self._distances(origins[new], directions[new], triangles[new])
        values = np.zeros(lattice.size, np.float32)
        values[samples] = found
        lattice.copy_upward(values)
        self._cast = lattice, values.copy()
        np.nan_to_num(values[lattice.tiers[0]], copy=False)
        for tier, a, b in lattice.descending():
            values[tier] = np.where(
                np.isnan(values[tier]), (values[a] + values[b]) / 2, values[tier]
            )
        self._lattice = lattice
        self._points = np.zeros((lattice.size, 3), np.float32)
        self._points[samples] = origins + directions * values[samples, None]
        return Heights(lattice, values, len(samples), int(np.isnan(found).sum()))

    def colours(self, lattice: Lattice) -> Work[Array]:
        """The channels at the points that `heights` found last, for the same levels."""
        assert self.appearance
        parts = []
        shares = spacings(lattice)
        for batch, progress in batches(lattice.size):
            yield progress
            triangles, patch_uvs = (each[batch] for each in lattice.patch_uvs)
            hits = self._tracer.nearest(self._points[self._lattice.locate(triangles, patch_uvs)])
            ratios = np.sqrt(
                self.base_mesh.areas[triangles] / (self._areas[hits.triangles] + 1e-30)
            )
            parts.append(self.appearance.at(hits.triangles, hits.patch_uvs, shares[batch] * ratios))
        return np.concatenate(parts)

    def errors(self, model: Micromesh, changed: Array, tolerance: float) -> Work[Errors]:
        """For each of the model's triangles, the distances from it to the dense mesh and back.
        Those that have not `changed` since the last call are not measured again."""
        yield 0
        ours, dense = dataclasses.replace(_expanded(model), patch_uvs=None), self._tracer
        assert ours.patches is not None
        # Rays give the same heights at any level, so only a triangle with more faces is different.
        counts = model.lattice.face_counts(model.levels)
        divided, self._measured_faces = counts != self._measured_faces, counts
        outward = yield from during(0, 0.6, _distances_to(dense, ours, divided, tolerance))
        self._outward.replace(divided, outward.only(divided))
        chosen = changed[self._owners]
        faces = Faces(dense.positions, dense.triangles).only(chosen)
        # Those faces lead to the changed triangles, or to ones near them.
        near = self.base_mesh.around(self.base_mesh.around(changed))
        ours = ours.only(near[ours.patches])
        assert ours.patches is not None
        target = Tracer(ours.positions, ours.triangles)
        inward, nearest = yield from during(0.7, 1, measure(faces, tolerance, target=target))
        self._inward.replace(chosen, inward)
        self._owners[chosen] = ours.patches[nearest]
        return self._outward.joined(self._inward.by_owner(self._owners, len(changed)))
