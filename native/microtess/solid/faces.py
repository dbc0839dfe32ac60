"""A cage's faces as they lie in the world, and how they adjoin."""

import functools

import numpy as np

from ..cage import Cage
from ..core import Array


def sums(groups: Array, values: Array, count: int) -> Array:
    """The sum of the rows in each of `count` groups."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    totals = np.array([np.bincount(groups, each, count) for each in columns])
    return totals.T.reshape(count, *values.shape[1:])


def connected(pairs: Array, count: int) -> Array:
    """For each of `count` items, the lowest that a chain of these pairs leads to."""
    groups = np.arange(count)
    while (apart := np.not_equal(*groups[pairs.T])).any():
        pairs = pairs[apart]
        low, high = np.sort(groups[pairs.T], axis=0)
        np.minimum.at(groups, high, low)
        while not np.array_equal(groups[groups], groups):
            groups = groups[groups]
    return groups


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300))


class Faces:
    """Normals point out of each closed part, even of one that is inside out or mirrored."""

    def __init__(self, cage: Cage, linear: Array) -> None:
        """`linear` is the 3 x 3 matrix to the world."""
        self.cage = cage
        self.count = cage.element_count("face")
        self.positions: Array = np.einsum("ij,kj->ik", cage.positions.astype(float), linear)
        corners = cage.triangle_corners()
        self._corner_faces = cage.per_corner(np.arange(self.count))
        self.triangles: Array = cage.corner_vertices[corners]
        self.triangle_faces: Array = self._corner_faces[corners[:, 0]]
        a, b, c = self.positions[self.triangles.T]
        signs = np.where(cage.inverted_faces, -1, 1) * (-1 if np.linalg.det(linear) < 0 else 1)
        self.triangle_areas: Array = np.cross(b - a, c - a) * signs[self.triangle_faces, None] / 2
        """As vectors."""
        self.triangle_centres: Array = (a + b + c) / 3
        self.normals = unit(self.per_face(self.triangle_areas))
        sizes = np.linalg.norm(self.triangle_areas, axis=1)
        self.areas = self.per_face(sizes)
        self.centres = self.per_face(self.triangle_centres * sizes[:, None])
        self.centres /= np.maximum(self.areas, 1e-300)[:, None]
        self.diagonal = float(
            np.linalg.norm(np.ptp(self.positions[self.triangles.ravel()], axis=0))
        )

    def per_face(self, triangle_values: Array) -> Array:
        return sums(self.triangle_faces, triangle_values, self.count)

    @functools.cached_property
    def edges(self) -> tuple[Array, Array]:
        """The pairs of faces that share an edge, and a point on each such edge."""
        edges = self.cage.corner_edges
        order = np.argsort(edges, kind="stable")
        shared = (np.diff(edges[order]) == 0) & (edges[order[1:]] >= 0)
        corners = np.column_stack([order[:-1], order[1:]])[shared]
        ends = self.positions[self.cage.corner_vertices[corners]]
        return self._corner_faces[corners], ends.mean(axis=1)
