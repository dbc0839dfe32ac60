"""A dense mesh as the source of a bake."""

import numpy as np

from ...core import Array
from ...errors import MicrotessError
from ...progress import Work
from ..appearance import Appearance
from ..base_mesh import BaseMesh, area_vectors, blend, side_lengths
from ..lattice import Lattice
from ..measuring import Errors, Faces, measure
from ..micromesh import Micromesh
from ..sources import LEAST_TRIANGLES, Heights, batches, distances_to, expanded, spacings
from ..tracer import Tracer
from .decimation import Decimation


def carried(values: Array, places: Array, others: Array | float) -> Array:
    """The values at those places, and the others where a place is -1."""
    return np.where(places >= 0, values[places], others).astype(values.dtype)


class _Casts:
    """The lengths of the rays that were cast, in a triangular block for each of the cage's
    triangles. One that is not known is infinite."""

    def __init__(self, count: int) -> None:
        self._levels, self._starts = np.full(count, -1), np.zeros(count, np.int32)
        self._lengths = np.full(1, np.inf, np.float32)

    def _places(self, triangles: Array, patch_uvs: Array) -> Array:
        """Where each point is kept, or 0 if it is not on its triangle's grid."""
        sides = ((1 << self._levels + 1) >> 1).astype(np.int32).take(triangles)
        u, v = (each * sides.astype(np.float32) for each in patch_uvs.T)
        i, j = u.astype(np.int32), v.astype(np.int32)
        places = self._starts.take(triangles) + (j * (2 * sides + 3 - j) >> 1) + i
        return np.asarray(places * ((i == u) & (j == v) & (sides > 0)))

    def get(self, triangles: Array, patch_uvs: Array) -> Array:
        return self._lengths.take(self._places(triangles, patch_uvs))

    def put(self, levels: Array, triangles: Array, patch_uvs: Array, lengths: Array) -> None:
        """Keeps the rays of all samples at these levels."""
        grown = np.flatnonzero(levels > self._levels)
        self._levels[grown] = levels[grown]
        sizes = ((1 << self._levels[grown]) + 1) * ((1 << self._levels[grown]) + 2) // 2
        self._starts[grown] = len(self._lengths) + np.cumsum(sizes) - sizes
        self._lengths = np.concatenate([self._lengths, np.full(sizes.sum(), np.inf, np.float32)])
        self._lengths[self._places(triangles, patch_uvs)] = lengths
        self._lengths[0] = np.inf

    def carry(self, places: Array) -> None:
        self._levels, self._starts = carried(self._levels, places, -1), self._starts[places]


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
        decimation: Decimation | None = None,
    ) -> None:
        """`name` is for the palette, which all its materials share. A base mesh that is that of a
        `decimation` can be refined."""
        self.base_mesh = base_mesh
        self.appearance = appearance
        self.name = name
        self.decimation = decimation
        self._tracer = Tracer(positions, triangles)
        positions, triangles = self._tracer.positions, self._tracer.triangles
        self._normals = area_vectors(positions, triangles)
        self._areas = np.linalg.norm(self._normals, axis=1).astype(float)
        if not self._areas.sum() or not base_mesh.areas.sum():
            raise MicrotessError(
                "The faces of the dense mesh or the cage have no area; choose another."
            )
        self._texels = appearance.texels() if appearance else np.ones(len(triangles))
        self._refinements = 0
        self.diagonal = base_mesh.diagonal
        """Of the first cage, since the default tolerance must not change with refining."""

        # Probes are the dense faces' centres, and then the dense vertices. Each lies over one of
        # the cage's triangles, or -1 until that is known.
        self._probes = np.concatenate([sum(positions[each] for each in triangles.T) / 3, positions])
        self._under = np.full(len(self._probes), -1, np.int32)
        self._rises = np.zeros(len(self._probes), np.float32)
        # For each dense face: its errors, and the cage's triangle that the largest leads to.
        self._inward = Errors.zeros(len(triangles))
        self._owners = np.full(len(triangles), -1, np.int32)

        # For each of the cage's triangles: how far its rays go, how many faces it had when the
        # dense faces over it were measured, and its own errors, if they are up to date.
        count = len(base_mesh.triangles)
        self._max_distances = np.full(count, np.nan)
        self._measured_faces = np.zeros(count, int)
        self._outward = Errors.zeros(count)
        self._has_outward = np.zeros(count, bool)
        self._casts = _Casts(count)
        self._step = 0.0
        self._facing = 0

    @property
    def can_refine(self) -> bool:
        return self.decimation is not None

    def survey(self) -> Work[tuple[Array, Array]]:
        """How many segments each triangle's sides need, for shape and for colour. It also settles
        how far rays go, so it must run before `heights`, and after `refine`."""
        base_mesh, count = self.base_mesh, len(self.base_mesh.triangles)
        cage = Tracer(base_mesh.positions, base_mesh.triangles)
        unknown = np.flatnonzero(self._under < 0)
        for batch, progress in batches(len(unknown)):
            yield progress
            hits = cage.nearest(self._probes[unknown[batch]])
            self._under[unknown[batch]], self._rises[unknown[batch]] = (
                hits.triangles,
                hits.distances,
            )
        under = self._under[: len(self._areas)]
        self._owners = np.where(self._owners < 0, under, self._owners)
        farthest = np.zeros(count, np.float32)
        np.maximum.at(farthest, under, self._rises[: len(under)])
        known = self._max_distances
        self._max_distances = np.where(np.isnan(known), self._ray_lengths(farthest), known)
        by_area = LEAST_TRIANGLES * base_mesh.areas / base_mesh.areas.sum()
        shape = np.sqrt(np.maximum(8 * np.bincount(under, minlength=count), by_area))
        if self.decimation:
            shape[self.decimation.is_exact] = 1
        return shape, np.sqrt(np.bincount(under, self._texels**2, count))

    def _ray_lengths(self, farthest: Array) -> Array:
        """Far enough for the dense mesh around each triangle, but not for other parts. `farthest`
        is the largest distance of the dense faces over each. It also finds which way those face."""
        base_mesh, tracer = self.base_mesh, self._tracer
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
        agreement = np.sign((self._normals[near.triangles[3::4]] * normals).sum(axis=1))
        self._facing = self._facing or (1 if agreement @ base_mesh.areas >= 0 else -1)
        around = np.zeros(len(base_mesh.positions))
        np.maximum.at(around, base_mesh.triangles, np.maximum(farthest, gaps)[:, None])
        lengths = np.minimum(
            2 * around[base_mesh.triangles].max(axis=1), np.maximum(sizes, 3 * gaps)
        )
        return np.asarray(np.minimum(lengths + 0.02 * sizes, base_mesh.diagonal))

    def refine(self, chosen: Array, tolerance: float) -> Array | None:
        """Refines the cage at the chosen triangles, and more deeply with each call. Returns the
        former place of each triangle that is as it was, and -1 for the others; or else None if
        there is nothing to refine."""
        assert self.decimation
        missed = np.flatnonzero(chosen[self._owners] & (self._inward.largest > tolerance))
        faces = np.concatenate([missed, self.decimation.faces[chosen]])
        finer = self.decimation.refined(faces, 1 + self._refinements // 2)
        if finer is None:
            return None
        self._refinements += 1
        places = finer.places_in(self.decimation)
        self.decimation, self.base_mesh = finer, finer.base_mesh()
        moves = np.full(len(chosen), -1, np.int32)
        moves[places[places >= 0]] = np.flatnonzero(places >= 0)
        self._under, self._owners = moves[self._under], moves[self._owners]
        self._inward.largest[self._owners < 0] = np.inf
        self._max_distances = carried(self._max_distances, places, np.nan)
        self._outward = self._outward.only(places)
        self._casts.carry(places)
        # A new triangle may cast the rays of the edges and vertices that it shares.
        is_as_measured = ~self.base_mesh.around(places < 0)
        self._measured_faces = self._measured_faces[places] * is_as_measured
        self._has_outward = self._has_outward[places] & is_as_measured
        return places

    def _distances(self, origins: Array, directions: Array, triangles: Array) -> Work[Array]:
        """How far each ray from the cage's triangles goes to the dense mesh, or NaN."""
        max_distances = self._max_distances.astype(np.float32)[triangles]
        found = np.full(len(origins), np.nan, np.float32)
        noise = 1e-6 * (self.diagonal + float(np.abs(self._probes[-1]).max()))
        for batch, progress in batches(len(origins)):
            yield progress
            hits = self._tracer.cast(
                origins[batch], directions[batch], max_distances[batch], self._facing
            )
            found[batch] = np.where(hits.triangles < 0, np.nan, hits.distances)
            # Scans have faces that are turned over. Those count only if nothing is nearer.
            lost = batch.start + np.flatnonzero(hits.triangles < 0)
            nearest = self._tracer.nearest(origins[lost]).distances + noise
            hits = self._tracer.cast(
                origins[lost], directions[lost], np.minimum(1.5 * nearest, max_distances[lost])
            )
            found[lost] = np.where(hits.triangles < 0, np.nan, hits.distances)
        if self.decimation:
            # The dense mesh's own triangles stay as they are, wherever their directions point.
            beside = self.base_mesh.around(self.decimation.is_exact)
            near = np.flatnonzero(beside[triangles] & (found != 0))
            found[near[self._tracer.nearest(origins[near]).distances <= noise]] = 0
        return found

    def _landings(self, lattice: Lattice) -> Work[tuple[Heights, Array, Array, Array]]:
        """The heights, and the finest samples with their origins and directions. A ray that misses
        leaves its sample at the mean of its parents."""
        samples, origins, directions = self.base_mesh.rays(lattice)
        triangles, patch_uvs = (each.take(samples, axis=0) for each in lattice.patch_uvs)
        found = self._casts.get(triangles, patch_uvs)
        new = np.flatnonzero(np.isinf(found))
        found[new] = yield from self._distances(
            *(each.take(new, axis=0) for each in (origins, directions, triangles))
        )
        self._casts.put(lattice.levels, triangles, patch_uvs, found)
        values = np.zeros(lattice.size, np.float32)
        values[samples] = found
        lattice.copy_upward(values)
        if missed := int(np.isnan(found).sum()):
            np.nan_to_num(values[lattice.tiers[0]], copy=False)
            for tier, a, b in lattice.descending():
                lost = np.flatnonzero(np.isnan(values[tier]))
                values[tier][lost] = (values[a[lost]] + values[b[lost]]) / 2
        return Heights(lattice, values, len(samples), missed), samples, origins, directions

    def heights(self, lattice: Lattice) -> Work[Heights]:
        heights, samples, origins, directions = yield from self._landings(lattice)
        if self.appearance:
            self._lattice = lattice
            self._points = np.zeros((lattice.size, 3), np.float32)
            self._points[samples] = origins + directions * heights.values[samples, None]
        return heights

    def heights_within(self, lattice: Lattice) -> Work[Heights]:
        """The same, without keeping the points for `colours`."""
        return (yield from self._landings(lattice))[0]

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

    def _is_settled(self) -> Array:
        """Which dense faces have no error: those without area, and those that the cage has."""
        is_settled = self._areas == 0
        if self.decimation:
            is_settled[self.decimation.faces[self.decimation.is_exact]] = True
        return np.asarray(is_settled)

    def _due(self, levels: Array, step: float) -> tuple[Array, Array, Array, Array]:
        """Each triangle's count of faces, and whether it is not as it was measured; the dense faces
        that must be measured again; and the triangles that either lie on."""
        # Rays give the same heights at any level, so only a triangle with other faces is different.
        counts = Lattice(self.base_mesh.triangles, 0 * levels).face_counts(levels)
        divided = (counts != self._measured_faces) | (step != self._step)
        centres, vertices = np.split(self._under, [len(self._areas)])
        a, b, c = divided[vertices][self._tracer.triangles].T
        due = a | b | c | divided[centres] | divided[self._owners] | np.isinf(self._inward.largest)
        faces = np.flatnonzero(due & ~self._is_settled())
        involved = divided.copy() if divided.any() else ~self._has_outward
        for each in (centres[faces], self._owners[faces], vertices[self._tracer.triangles[faces]]):
            involved[each] = True
        return counts, divided, faces, self.base_mesh.around(involved)

    def needed(self, levels: Array, step: float) -> Array:
        """Which triangles `errors` needs at their levels."""
        return self._due(levels, step)[3]

    def errors(self, model: Micromesh, levels: Array, tolerance: float) -> Work[Errors]:
        """For each of the cage's triangles at these levels, the distances from the dense mesh and
        back. The model must have them where they are `needed`. What has not changed is not measured
        again. The way back seldom fails alone, so it waits for a call in which nothing has."""
        yield 0
        self._measured_faces, divided, faces, near = self._due(levels, model.step)
        self._step = model.step
        self._has_outward &= ~divided
        if len(faces):
            yield from self._measure_inward(expanded(model, False).on(near), faces, tolerance)
        settled = self._is_settled()
        self._inward.largest[settled] = self._inward.mean_squares[settled] = 0
        due = ~self._has_outward
        self._outward.replace(due, Errors.zeros(1))
        if due.any() and not divided.any():
            outward = yield from distances_to(self._tracer, expanded(model, False), due, tolerance)
            self._outward.replace(due, outward.only(due))
            self._has_outward |= due
        return self._outward.joined(self._inward.by_owner(self._owners, len(levels)))

    def _measure_inward(self, ours: Faces, faces: Array, tolerance: float) -> Work[None]:
        assert ours.patches is not None
        chosen = Faces(self._tracer.positions, self._tracer.triangles[faces])
        target = Tracer(ours.positions, ours.triangles)
        # A face that the model lacks may still have its sides there, as its neighbours have.
        found, nearest = yield from measure(chosen, tolerance, target=target, least_depth=1)
        self._inward.replace(faces, found)
        self._owners[faces] = ours.patches[nearest]

    @property
    def is_measured(self) -> bool:
        """Whether the last `errors` has left nothing for later."""
        return bool(self._has_outward.all())
