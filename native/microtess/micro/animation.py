"""What moves a micro-mesh's cage: a rig, morphs, and clips that animate them.

A *transform* is a row of 10 numbers: a translation, a rotation as the quaternion (w, x, y, z), and
a scale. A *track* has a row of values for each frame of a clip.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core import Array
from .base_mesh import Polygons
from .tilts import unit

TRANSLATION, ROTATION, SCALE = slice(0, 3), slice(3, 7), slice(7, 10)
# A vertex whose weights add up to no more than this stays where it is.
LEAST_WEIGHT = 1e-4


def matrices_of(transforms: Array) -> Array:
    """The 4 x 4 matrix of each transform."""
    w, x, y, z = np.moveaxis(unit(transforms[..., ROTATION].astype(float)), -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    matrices = np.zeros((*transforms.shape[:-1], 4, 4))
    matrices[..., :3, :3] = (
        np.moveaxis(np.array(rows), (0, 1), (-2, -1)) * transforms[..., None, SCALE]
    )
    matrices[..., :3, 3] = transforms[..., TRANSLATION]
    matrices[..., 3, 3] = 1
    return matrices


def transforms_of(matrices: Array) -> Array:
    """The transform of each matrix. A shear is lost."""
    linear = matrices[..., :3, :3]
    signs = np.where(np.linalg.det(linear) < 0, -1, 1)[..., None]
    scales = np.linalg.norm(linear, axis=-2) * signs
    rotations = linear / np.where(scales, scales, 1)[..., None, :]
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(rotations, (-2, -1), (0, 1))
    # Each row is a multiple of the quaternion. The one with the largest diagonal is the most exact.
    products = np.array(
        [
            [1 + a + e + i, h - f, c - g, d - b],
            [h - f, 1 + a - e - i, b + d, c + g],
            [c - g, b + d, 1 - a + e - i, f + h],
            [d - b, c + g, f + h, 1 - a - e + i],
        ]
    )
    best = products.diagonal().argmax(axis=-1)
    quaternions = np.moveaxis(np.take_along_axis(products, best[None, None], axis=0)[0], 0, -1)
    return np.concatenate([matrices[..., :3, 3], unit(quaternions), scales], axis=-1)


def track_of(matrices: Array) -> Array:
    """The transforms of one or more matrices for each frame. Each quaternion has the sign that is
    nearer to the one before, so that blending them takes the short way round."""
    track = transforms_of(matrices)
    rotations = track[..., ROTATION]
    signs = np.where((rotations[1:] * rotations[:-1]).sum(axis=-1, keepdims=True) < 0, -1, 1)
    rotations[1:] *= np.cumprod(signs, axis=0)
    return track


@dataclass(frozen=True, eq=False)
class Clip:
    """One animation, which any number of rigs and micro-meshes have tracks for."""

    name: str
    rate: float
    """Frames a second."""
    frames: Array
    """Rising, and not always whole."""
    current: float | None = None
    """The frame that the scene showed, if this is the clip that it played."""

    def value(self, track: Array, frame: float) -> Array:
        """A track's row at any frame."""
        place = float(np.interp(frame, self.frames, np.arange(len(self.frames))))
        before, after = track[int(place)], track[min(int(place) + 1, len(track) - 1)]
        return np.asarray(before + (after - before) * (place % 1))


Tracks = Mapping[Clip, Array]


def _matrix_at(places: Tracks, clip: Clip | None, frame: float, saved: Array) -> Array:
    return matrices_of(clip.value(places[clip], frame)) if clip and clip in places else saved


@dataclass(frozen=True, eq=False)
class Rig:
    """A skeleton, which several micro-meshes may share."""

    name: str
    matrix: Array
    """From the rig to the world."""
    bones: tuple[str, ...]
    parents: Array
    """For each bone an earlier one, or -1."""
    lengths: Array
    rest: Array
    """A transform for each bone, from its own space to the rig's. Its scale is 1."""
    pose: Array
    """A transform for each bone, within its own space."""
    poses: Tracks = field(default_factory=dict)
    """Frames x bones x 10, in place of `pose`."""
    places: Tracks = field(default_factory=dict)
    """Frames x 10, in place of `matrix`."""

    def deformations(self, clip: Clip | None, frame: float) -> Array:
        """For each bone, the matrix that takes points of the resting rig to the pose."""
        pose = clip.value(self.poses[clip], frame) if clip and clip in self.poses else self.pose
        rest = matrices_of(self.rest)
        matrices = rest @ matrices_of(pose) @ np.linalg.pinv(rest)
        for bone, parent in enumerate(self.parents.tolist()):
            if parent >= 0:
                matrices[bone] = matrices[parent] @ matrices[bone]
        return np.asarray(matrices)


@dataclass(frozen=True, eq=False)
class Skin:
    """The weights that tie a cage to a rig. The three arrays have an item for each weight."""

    rig: Rig
    vertices: Array
    bones: Array
    weights: Array

    def deformed(self, positions: Array, deformations: Array) -> Array:
        """Linear blend skinning, with each bone's matrix in the cage's space."""
        points = np.column_stack([positions, np.ones(len(positions))])[self.vertices]
        sums = [
            np.bincount(
                self.vertices, (row[self.bones] * points).sum(axis=1) * self.weights, len(positions)
            )
            for row in deformations.transpose(1, 0, 2)[:3]
        ]
        totals = np.bincount(self.vertices, self.weights, len(positions))[:, None]
        blended = np.column_stack(sums) / np.maximum(totals, LEAST_WEIGHT)
        return np.where(totals > LEAST_WEIGHT, blended, positions)


@dataclass(frozen=True, eq=False)
class Morph:
    """A shape key: an offset for each vertex of the cage, which counts `value` times."""

    name: str
    offsets: Array
    value: float = 0.0
    limits: tuple[float, float] = (0.0, 1.0)
    """Of a slider for the value."""


@dataclass(frozen=True, eq=False)
class Animation:
    """All that moves one micro-mesh."""

    skin: Skin | None = None
    morphs: tuple[Morph, ...] = ()
    values: Tracks = field(default_factory=dict)
    """Frames x morphs, in place of their values."""
    places: Tracks = field(default_factory=dict)
    """Frames x 10: from the cage to its rig, or without one to the world."""
    polygons: Polygons | None = None

    @property
    def clips(self) -> list[Clip]:
        of_rig = (*self.skin.rig.poses, *self.skin.rig.places) if self.skin else ()
        return list(dict.fromkeys([*of_rig, *self.values, *self.places]))

    def pose(
        self, positions: Array, matrix: Array, clip: Clip | None, frame: float
    ) -> tuple[Array, Array]:
        """The cage's vertices and its matrix at a frame, from those that it has at rest."""
        saved = [each.value for each in self.morphs]
        values = clip.value(self.values[clip], frame) if clip and clip in self.values else saved
        for morph, value in zip(self.morphs, values, strict=True):
            positions = positions + morph.offsets * np.float64(value)
        if self.skin is None:
            return positions, _matrix_at(self.places, clip, frame, matrix)
        rig = self.skin.rig
        to_rig = _matrix_at(self.places, clip, frame, np.linalg.pinv(rig.matrix) @ matrix)
        deformations = np.linalg.pinv(to_rig) @ rig.deformations(clip, frame) @ to_rig
        placed = _matrix_at(rig.places, clip, frame, rig.matrix) @ to_rig
        return self.skin.deformed(positions, deformations), placed
