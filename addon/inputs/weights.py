"""Vertex groups and shape keys: what decides whether two vertices deform alike."""

from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.identity import identity
from microtess.keys import key_of, unchanging
from microtess.solid.sparing import mask_at_vertices

from ..blender import arrays, deform_verts
from .snapshot import MeshAttribute, Snapshot

MIXER = np.uint64(0x9E3779B97F4A7C15)


def mix(hashes: Array, values: Array) -> Array:
    """Stirs whole numbers into 64-bit hashes."""
    mixed = (hashes ^ values.astype(np.int64).view(np.uint64)) * MIXER
    return np.asarray(mixed ^ mixed >> np.uint64(32))


def _shape_hashes(shapes: list[Array]) -> Array:
    """A hash of each vertex's offsets from the first shape."""
    basis, *others = shapes
    step = 1e-5 * max(float(np.ptp(basis)), 1e-20)
    hashes: Array = np.zeros(len(basis), np.uint64)
    for number, shape in enumerate(others, 1):
        # Most keys move few vertices.
        moved = np.flatnonzero((shape != basis).ravel()) // 3
        moved = moved[np.diff(moved, prepend=-1) > 0]
        steps = np.round(np.nan_to_num((shape[moved] - basis[moved]) / step)).clip(-1e15, 1e15)
        own = mix(np.zeros(len(moved), np.uint64), np.full(len(moved), number))
        for axis in steps.T:
            own = mix(own, axis)
        hashes[moved] += own * steps.any(axis=1)
    return hashes


class Weights:
    """A copy of a cage's vertex groups, and a hash of each vertex's shape-key offsets."""

    def __init__(self, obj: Any, cage: Any, earlier: "Weights | None" = None) -> None:
        """What is the same as in `earlier` is not worked out again."""
        self.names: list[str] = obj.vertex_groups.keys()
        self.vertex_count = len(cage.vertices)
        self._groups = deform_verts.read(cage, len(self.names))
        keys = obj.data.shape_keys
        shapes = (
            [arrays.read(x.points, "co", np.float32, 3) for x in keys.key_blocks] if keys else []
        )
        self.shapes_identity = identity(*shapes)
        """Changes when a shape key is edited, but not with its value."""
        self.key = key_of(self.names, self.vertex_count, self._groups, self.shapes_identity)
        self._shape_hashes: Array | None = None
        self._classes: dict[tuple[str, ...], Array] = {}
        if earlier and earlier.key == self.key:
            self._shape_hashes, self._classes = earlier._shape_hashes, earlier._classes
        elif shapes and len(shapes[0]) == self.vertex_count > 0:
            self._shape_hashes = unchanging(_shape_hashes(shapes))

    def of_group(self, name: str) -> Array:
        entries = self._groups.weights
        chosen = np.flatnonzero(entries["group"] == self.names.index(name))
        weights = np.zeros(self.vertex_count, np.float32)
        weights[np.searchsorted(self._groups.starts, chosen, "right") - 1] = entries["weight"][
            chosen
        ]
        return weights

    def weld_classes(self, ignored: tuple[str, ...]) -> Array | None:
        """A number for each vertex, equal for those that deform alike, or None if all do. The
        `ignored` groups deform nothing."""
        if not self.names:
            return self._shape_hashes
        if ignored not in self._classes:
            groups = self._groups.weights["group"]
            steps = np.round(self._groups.weights["weight"] * 1e4)
            counted = (steps > 0) & np.array([name not in ignored for name in self.names])[groups]
            entries = mix(mix(np.zeros(len(steps), np.uint64), groups + 1), steps) * counted
            sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])
            classes = np.diff(sums[self._groups.starts])
            shapes = self._shape_hashes
            self._classes[ignored] = unchanging(classes if shapes is None else classes + shapes)
        return self._classes[ignored]

    def write(self, target: Any, patch_vertices: Array, patches: Array, patch_uvs: Array) -> None:
        """Gives a result's object the groups, blended at its vertices."""
        deform_verts.write(
            target,
            self.names,
            lambda rows: self._groups.blended(rows, patch_vertices, patches, patch_uvs),
        )


def _numbers(attribute: MeshAttribute) -> Array:
    """One number for each element. A colour counts as the mean of its red, green and blue."""
    values = attribute.values.astype(np.float32) / (
        255 if attribute.data_type == "BYTE_COLOR" else 1
    )
    return np.asarray(values[:, :3].mean(axis=1) if values.ndim > 1 else values)


def masks(name: str, weights: Weights, snapshot: Snapshot) -> tuple[Array | None, Array | None]:
    """The Mask for each vertex, and for each face too if it is an attribute of faces."""
    attribute = None if name in weights.names else snapshot.attributes.get(name)
    if attribute is None or attribute.domain != "face":
        return per_vertex(name, weights, snapshot, np.minimum), None
    values, topology = _numbers(attribute), snapshot.topology
    at_corners = np.repeat(values, np.diff(topology.face_offsets))
    return mask_at_vertices(topology.corner_vertices, at_corners, weights.vertex_count), values


def per_vertex(name: str, weights: Weights, snapshot: Snapshot, combine: np.ufunc) -> Array | None:
    """A vertex group or attribute as a value for each vertex, or None for an empty name.
    `combine` settles between the faces, edges or corners that meet at a vertex."""
    if not name:
        return None
    if name in weights.names:
        return weights.of_group(name)
    if name not in snapshot.attributes:
        raise MicrotessError(f"There is no vertex group or attribute '{name}'; choose another.")
    attribute = snapshot.attributes[name]
    values = _numbers(attribute)
    if attribute.domain == "point":
        return values
    vertices = (
        snapshot.topology.edge_vertices.ravel()
        if attribute.domain == "edge"
        else snapshot.topology.corner_vertices
    )
    if attribute.domain != "corner":
        values = np.repeat(
            values, 2 if attribute.domain == "edge" else np.diff(snapshot.topology.face_offsets)
        )
    result = np.zeros(weights.vertex_count, np.float32)
    result[vertices] = values
    combine.at(result, vertices, values)
    return result
