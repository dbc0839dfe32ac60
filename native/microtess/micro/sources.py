"""What a micro-mesh is baked from: a displaced surface on its own cage, or a dense mesh."""

import functools
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..layers import Layer
from ..progress import Work
from ..surface import Surface
from .appearance import Appearance, Picture
from .base_mesh import BaseMesh, area_vectors, blend, side_lengths, vertices_at
from .lattice import Lattice
from .micromesh import Micromesh
from .tracer import Tracer

BATCH = 1 << 18
MEASURED_POINTS = 200_000
# Sharp features need samples however few faces they have.
LEAST_TRIANGLES = 500_000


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


class Relief:
    """A surface whose patches are the base mesh's triangles, displaced along its normals."""

    def __init__(
        self,
        surface: Surface,
        layers: Sequence[Layer],
        face_layers: Array | None,
        appearance: Appearance | None,
    ) -> None:
        self.base_mesh = BaseMesh.of(surface)
        self.appearance = appearance
        self._surface = surface
        self._layers = layers
        self._face_layers = face_layers

    def _texels(self, number: int, layer: Layer) -> Array:
        cage = self._surface.cage
        base_mesh = self.base_mesh
        corners = cage.patch_corners[:, :3]
        if layer.uvs is None:
            sides = (
                base_mesh.positions[base_mesh.triangles] / np.ptp(base_mesh.positions, axis=0).max()
            )
            spans = side_lengths(sides).max(axis=1)
            uvs = spans[:, None, None] * np.array([(0, 0), (1, 0), (0, 0)])
        else:
            uvs = layer.uvs[corners]
        texels = Picture(layer.texture, uvs @ layer.matrix()[:, :2].T).texels()
        # A magnified image still has slopes that turn between its texels.
        texels = np.maximum(texels, np.minimum(8 * texels, np.sqrt(LEAST_TRIANGLES / len(texels))))
        return (
            texels
            if self._face_layers is None
            else texels * (cage.per_corner(self._face_layers)[corners[:, 0]] == number)
        )

    def survey(self) -> Work[tuple[Array, Array]]:
        """How many segments each triangle's sides need, for shape and for colour."""
        yield 0
        # Phong's curve is in no height, but it too needs vertices to show.
        shape = np.full(len(self.base_mesh.triangles), 16.0 if self.base_mesh.phong else 1.0)
        for number, layer in enumerate(self._layers):
            shape = np.maximum(shape, self._texels(number, layer))
        return shape, self.appearance.texels() if self.appearance else np.ones(len(shape))

    def heights(self, lattice: Lattice) -> Work[Heights]:
        yield 0
        samples, _, heights = vertices_at(self._surface, lattice)
        values = np.zeros(lattice.size, np.float32)
        values[samples] = heights / self._surface.unit_scale[0]
        lattice.copy_upward(values)
        return Heights(lattice, values)

    def colours(self, lattice: Lattice) -> Work[Array]:
        assert self.appearance
        (triangles, patch_uvs) = lattice.patch_uvs
        shares = spacings(lattice)
        parts = []
        for batch, progress in batches(lattice.size):
            yield progress
            parts.append(self.appearance.at(triangles[batch], patch_uvs[batch], shares[batch]))
        return np.concatenate(parts)

    def errors(self, model: Micromesh, truth: Heights) -> Work[tuple[float, Array]]:
        """The root mean square of the error in height, and each triangle's largest."""
        yield 0
        fine = truth.lattice
        stored = np.zeros(truth.lattice.size, np.float32)
        stored[fine.samples_of(model.lattice)] = model.lengths
        worst, squares = (
            each[np.arange(len(each)), model.levels] for each in fine.compare(truth.values, stored)
        )
        return float(np.sqrt(np.average(squares, weights=self.base_mesh.areas + 1e-30))), worst


class Dense:
    """A dense mesh that lies near the base mesh, in the same space."""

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

    def heights(self, lattice: Lattice) -> Work[Heights]:
        """Casts a ray for each sample. One that misses leaves its sample at the mean of its
        parents."""
        samples, origins, directions = self.base_mesh.rays(lattice)
        max_distances = self._max_distances[lattice.patch_uvs[0][samples]]
        found = np.full(len(samples), np.nan, np.float32)
        for batch, progress in batches(len(samples)):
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
        values = np.zeros(lattice.size, np.float32)
        values[samples] = found
        lattice.copy_upward(values)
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

    @functools.cached_property
    def _landmarks(self) -> Array:
        used = self._tracer.triangles.ravel()[:: self._tracer.triangles.size // 3_000_000 + 1]
        return np.asarray(self._tracer.positions[np.unique(used)])

    def errors(self, model: Micromesh, _truth: Heights) -> Work[tuple[float, Array]]:
        """The root mean square of the distances from each mesh to the other, and each triangle's
        largest."""
        yield 0
        mesh = model.expand(normals=False, max_triangles=model.triangle_count)
        dense = self._tracer
        ours = Tracer(mesh.vertices, mesh.faces)
        worst = np.zeros(len(model.levels), np.float32)
        yield 0.3
        points, faces = scattered(mesh.vertices, mesh.faces, MEASURED_POINTS)
        outward = dense.nearest(points).distances
        np.maximum.at(worst, mesh.source_faces[faces], outward)
        yield 0.6
        points = scattered(dense.positions, dense.triangles, MEASURED_POINTS)[0]
        inward = ours.nearest(np.concatenate([points, self._landmarks]))
        np.maximum.at(worst, mesh.source_faces[inward.triangles], inward.distances)
        distances = np.concatenate([outward, inward.distances[:MEASURED_POINTS]]).astype(float)
        return float(np.sqrt(np.mean(distances**2))), worst


def scattered(positions: Array, triangles: Array, count: int) -> tuple[Array, Array]:
    """Points spread evenly over a mesh, the same each time, and their triangles."""
    ends = np.cumsum(np.linalg.norm(area_vectors(positions, triangles), axis=1), dtype=float)
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    patch_uvs = np.random.default_rng(0).random((count, 2), np.float32)
    patch_uvs = np.where(patch_uvs.sum(axis=1, keepdims=True) > 1, 1 - patch_uvs, patch_uvs)
    return blend(positions[triangles[chosen]], patch_uvs), chosen
