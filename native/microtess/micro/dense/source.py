"""A dense mesh as the source of a bake."""

import math

import numpy as np

from ...core import Array
from ...errors import MicrotessError
from ...progress import Work, during
from ..appearance import Appearance
from ..base_mesh import RAYS, BaseMesh, area_vectors, blend, sampled
from ..lattice import Lattice
from ..measuring import Errors, Faces, Gauge
from ..micromesh import Micromesh
from ..sources import LEAST_TRIANGLES, Heights, batches, channels_on
from ..tracer import Tracer
from .decimation import Decimation


def carried(values: Array, places: Array, others: Array | float) -> Array:
    """The values at those places, and the others where a place is -1."""
    return np.where(places >= 0, values[places], others).astype(values.dtype)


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
        most_faces: float = math.inf,
    ) -> None:
        """`name` is for the palette, which all its materials share. A base mesh that is that of a
        `decimation` can be refined. A shape that needs over `most_faces` is not worth baking."""
        self.base_mesh = base_mesh
        self.appearance = appearance
        self.name = name
        self.decimation = decimation
        self.most_faces = most_faces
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

        # For each of the cage's triangles: its gap from the dense mesh, how far its rays go, how
        # many faces it had when the dense faces over it were measured, and its own errors, if they
        # are up to date.
        count = len(base_mesh.triangles)
        self._gaps, self._max_distances = np.full((2, count), np.nan, np.float32)
        self._measured_faces = np.zeros(count, int)
        self._outward = Errors.zeros(count)
        self._has_outward = np.zeros(count, bool)
        # The lengths of the rays that were cast, which are NaN for a miss. After the cage has been
        # refined, the places give the triangle of that lattice for each of its own.
        self._cast = Heights(
            Lattice(base_mesh.triangles[:0], np.empty(0, int)), np.empty(0, np.float32)
        )
        self._places = np.full(count, -1)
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
        if len(new := np.flatnonzero(np.isnan(self._max_distances))):
            self._max_distances[new] = self._ray_lengths(new, farthest)
        by_area = LEAST_TRIANGLES * base_mesh.areas / base_mesh.areas.sum()
        shape = np.sqrt(np.maximum(8 * np.bincount(under, minlength=count), by_area))
        if self.decimation:
            shape[self.decimation.is_exact] = 1
            self._beside_exact = base_mesh.around(self.decimation.is_exact)
        return shape, np.sqrt(np.bincount(under, self._texels**2, count))

    def _ray_lengths(self, new: Array, farthest: Array) -> Array:
        """Far enough for the dense mesh around each new triangle, but not for other parts.
        `farthest` is the largest distance of the dense faces over each of all. The first call also
        finds which way those face."""
        base_mesh, tracer = self.base_mesh, self._tracer
        triangles, sizes, areas = (
            base_mesh.triangles[new],
            base_mesh.sizes[new],
            base_mesh.areas[new],
        )
        corners, normals = (
            base_mesh.positions[triangles],
            area_vectors(base_mesh.positions, triangles),
        )
        probes = np.concatenate([corners, corners.mean(axis=1, keepdims=True)], axis=1)
        near = tracer.nearest(probes.reshape(-1, 3))
        if not self._facing:
            if np.median(near.distances) > base_mesh.diagonal / 4:
                raise MicrotessError(
                    "The cage lies far from the dense mesh; move them onto each other."
                )
            agreement = np.sign((self._normals[near.triangles[3::4]] * normals).sum(axis=1))
            self._facing = 1 if agreement @ areas >= 0 else -1
        found = blend(tracer.positions[tracer.triangles[near.triangles]], near.patch_uvs)
        # Measure along the normal, since over a hole the nearest point lies far to the side.
        rises = ((found.reshape(-1, 4, 3) - probes) * normals[:, None]).sum(axis=2)
        self._gaps[new] = gaps = np.abs(rises).max(axis=1) / np.maximum(areas, 1e-30)
        around = np.zeros(len(base_mesh.positions), np.float32)
        for vertices in base_mesh.triangles.T:
            np.maximum.at(around, vertices, np.maximum(farthest, self._gaps))
        lengths = np.minimum(2 * around[triangles].max(axis=1), np.maximum(sizes, 3 * gaps))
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
        self._gaps = carried(self._gaps, places, np.nan)
        self._places = carried(self._places, places, -1)
        # A new triangle may cast the rays of the edges and vertices that it shares.
        is_as_measured = ~self.base_mesh.around(places < 0)
        self._measured_faces = self._measured_faces[places] * is_as_measured
        self._has_outward = self._has_outward[places] & is_as_measured
        return places

    def _distances(self, origins: Array, directions: Array, triangles: Array) -> Array:
        """How far each ray from the cage's triangles goes to the dense mesh, or NaN."""
        max_distances = self._max_distances.take(triangles)
        found = np.zeros(len(origins), np.float32)
        noise = 1e-6 * (self.diagonal + float(np.abs(self._probes[-1]).max()))
        wanted = np.ones(len(origins), bool)
        if self.decimation:
            # The dense mesh's own triangles stay as they are, wherever their directions point.
            wanted = ~self.decimation.is_exact.take(triangles)
            near = np.flatnonzero(self._beside_exact.take(triangles) & wanted)
            hits = self._tracer.nearest(origins.take(near, axis=0), np.full(len(near), noise))
            wanted[near] = hits.triangles < 0
        rays = np.flatnonzero(wanted)
        origins, directions, max_distances = (
            each if wanted.all() else each.take(rays, axis=0)
            for each in (origins, directions, max_distances)
        )
        hits = self._tracer.cast(origins, directions, max_distances, self._facing)
        found[rays] = hits.distances
        # Scans have faces that are turned over. Those count only if nothing is nearer.
        lost = np.flatnonzero(hits.triangles < 0)
        origins, directions, max_distances = origins[lost], directions[lost], max_distances[lost]
        hits = self._tracer.nearest(origins, max_distances)
        nearest = np.where(hits.triangles < 0, np.inf, hits.distances + noise)
        hits = self._tracer.cast(origins, directions, np.minimum(1.5 * nearest, max_distances))
        found[rays[lost]] = np.where(hits.triangles < 0, np.nan, hits.distances)
        return found

    def _cast_rays(self, levels: Array) -> Work[Heights]:
        """The lengths of all rays at these levels or finer. No ray is cast twice."""
        old, places = self._cast, self._places
        known = np.append(old.lattice.levels.astype(int), -1)[places]
        if (levels <= known).all() and len(places) == len(old.lattice.levels):
            return old
        lattice = Lattice(self.base_mesh.triangles, np.maximum(levels, known))
        lengths = old.lattice.known_on(lattice, old.values, places)
        unknown = np.flatnonzero(np.isinf(lengths))
        level = self.base_mesh.undisplaced()
        for batch, progress in batches(len(unknown)):
            yield progress
            lengths[unknown[batch]] = self._distances(
                *sampled(level, lattice, RAYS, unknown[batch])
            )
        self._cast, self._places = Heights(lattice, lengths), np.arange(len(levels))
        return self._cast

    def heights_within(self, lattice: Lattice) -> Work[Heights]:
        """The heights. A ray that misses leaves its sample at the mean of its parents."""
        cast = yield from self._cast_rays(lattice.levels)
        values = cast.lattice.values_on(lattice, cast.values)
        is_lost, missed = np.isnan(values), 0
        if is_lost.any():
            missed = np.count_nonzero(is_lost & lattice.is_new)
            values[is_lost] = 0
            for tier, a, b in lattice.descending():
                lost = np.flatnonzero(is_lost[tier])
                values[tier][lost] = (values[a[lost]] + values[b[lost]]) / 2
        return Heights(lattice, values, True, int(missed))

    def heights(self, lattice: Lattice) -> Work[Heights]:
        """The same, which it keeps for `colours`."""
        self._heights = yield from self.heights_within(lattice)
        return self._heights

    def colours(self, lattice: Lattice) -> Work[Array]:
        """The channels at the points that `heights` found last, for the same levels."""
        appearance, found, areas = self.appearance, self._heights.lattice, self.base_mesh.areas
        assert appearance
        surface = self.base_mesh.surface(found, self._heights.values)
        (points,) = sampled(surface, found, ("positions",))

        def read(triangles: Array, patch_uvs: Array, shares: Array) -> Array:
            hits = self._tracer.nearest(points.take(found.locate(triangles, patch_uvs), axis=0))
            ratios = np.sqrt(areas[triangles] / (self._areas[hits.triangles] + 1e-30))
            return appearance.at(hits.triangles, hits.patch_uvs, shares * ratios)

        return channels_on(lattice, appearance, read)

    def _is_settled(self) -> Array:
        """Which dense faces have no error: those without area, and those that the cage has."""
        is_settled = self._areas == 0
        if self.decimation:
            is_settled[self.decimation.faces[self.decimation.is_exact]] = True
        return np.asarray(is_settled)

    def _due(self, levels: Array, step: float) -> tuple[Array, Array, Array, Array]:
        """Each triangle's count of faces, and whether it is not as it was measured; the dense faces
        that must be measured again; and the triangles around those that they lie on."""
        # Rays give the same heights at any level, so only a triangle with other faces is different.
        counts = self.base_mesh.face_counts(levels)
        divided = (counts != self._measured_faces) | (step != self._step)
        centres, vertices = np.split(self._under, [len(self._areas)])
        a, b, c = divided[vertices][self._tracer.triangles].T
        due = a | b | c | divided[centres] | divided[self._owners] | np.isinf(self._inward.largest)
        faces = np.flatnonzero(due & ~self._is_settled())
        involved = divided.copy()
        for each in (centres[faces], self._owners[faces], vertices[self._tracer.triangles[faces]]):
            involved[each] = True
        return counts, divided, faces, self.base_mesh.around(involved)

    def needed(self, levels: Array, step: float) -> Array:
        """Which triangles `errors` needs at their levels."""
        return np.asarray(self._due(levels, step)[3] | self.base_mesh.around(~self._has_outward))

    def errors(self, model: Micromesh, levels: Array, tolerance: float) -> Work[Errors]:
        """For each of the cage's triangles at these levels, the distances from the dense mesh and
        back. The model must have them where they are `needed`. What has not changed is not measured
        again. Where the way there fails, the way back waits for a call that has no changes."""
        yield 0
        self._measured_faces, divided, faces, near = self._due(levels, model.step)
        self._step = model.step
        self._has_outward &= ~divided
        self._outward.replace(~self._has_outward, Errors.zeros(1))
        if self.decimation:
            self._has_outward |= self.decimation.is_exact
        lattice, positions = model.lattice, model.positions()
        if len(faces):
            inward = self._measure_inward(Faces.of(lattice, positions, near), faces, tolerance)
            yield from during(0, 0.7, inward)
        settled = self._is_settled()
        self._inward.largest[settled] = self._inward.mean_squares[settled] = 0
        errors = self._inward.by_owner(self._owners, len(levels))
        due = ~self._has_outward
        if divided.any():
            due &= ~self.base_mesh.around(errors.largest > tolerance)
        gauge = Gauge(
            self._probes, tolerance, target=self._tracer, others=self._outward.joined(errors)
        )
        outward = yield from during(0.7, 1, gauge.by_triangle(lattice, positions, due))
        self._outward.replace(due, outward.only(due))
        self._has_outward |= due
        return self._outward.joined(errors)

    def _measure_inward(self, ours: Faces, faces: Array, tolerance: float) -> Work[None]:
        assert ours.patches is not None
        # In this order one face after another needs the same part of our mesh.
        faces = faces[np.argsort(self._under[faces], kind="stable")]
        chosen = Faces(self._tracer.positions, self._tracer.triangles[faces])
        # A face that the model lacks may still have its sides there, as its neighbours have.
        target = Tracer(ours.positions, ours.triangles)
        self._inward.replace(faces, Errors.zeros(1))
        gauge = Gauge(self._probes, tolerance, target=target, least_depth=1, others=self._inward)
        found, nearest = yield from gauge.measure(chosen)
        self._inward.replace(faces, found)
        self._owners[faces] = ours.patches[nearest]

    @property
    def is_measured(self) -> bool:
        """Whether the last `errors` has left nothing for later."""
        return bool(self._has_outward.all())
