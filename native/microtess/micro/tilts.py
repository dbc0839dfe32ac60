"""Tilts: what a normal map does to shading, in a form that needs no UVs.

A tilt is the part of the mapped unit normal that lies across the surface's own normal. It is a
vector in the cage's space, so it has no seams, and it turns with the triangle that it lies on.
"""

import numpy as np

from ..core import Array
from .base_mesh import BaseMesh

TILT_STEP = 1 / 128


def unit(vectors: Array) -> Array:
    """The vectors at a length of 1, or 0 if they have none."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _across(vectors: Array, normals: Array) -> Array:
    return unit(vectors - normals * (vectors * normals).sum(axis=-1, keepdims=True))


def tangent_frames(points: Array, normals: Array, uvs: Array) -> Array:
    """Each corner's tangent, normal and handedness, as F x 3 x 7, from the corners' points, unit
    normals and UVs. As in MikkTSpace, corners that agree in all of those share the mean of their
    triangles' tangents, weighted by angle."""
    sides, steps = points[:, 1:] - points[:, :1], uvs[:, 1:] - uvs[:, :1]
    signs = np.where(steps[:, 0, 0] * steps[:, 1, 1] < steps[:, 0, 1] * steps[:, 1, 0], -1, 1)
    along_u = (sides[:, 0] * steps[:, 1, 1:] - sides[:, 1] * steps[:, 0, 1:]) * signs[:, None]
    ahead, behind = (_across(np.roll(points, each, axis=1) - points, normals) for each in (-1, 1))
    angles = np.arccos((ahead * behind).sum(axis=2, keepdims=True).clip(-1, 1))
    weighted = (_across(unit(along_u)[:, None], normals) * angles).reshape(-1, 3)
    handedness = np.broadcast_to(signs[:, None, None], angles.shape)
    # Adding 0 gives -0 the bits of 0.
    keys = np.concatenate([points, normals, uvs, handedness], axis=2, dtype=np.float32) + 0
    groups = np.unique(keys.view(f"V{4 * keys.shape[2]}").ravel(), return_inverse=True)[1]
    sums = np.column_stack([np.bincount(groups, column) for column in weighted.T])
    tangents = unit(sums)[groups].reshape(points.shape)
    return np.concatenate([tangents, normals, handedness], axis=2, dtype=np.float32)


def mapped(tilts: Array, linear: Array) -> Array:
    """Tilts after a linear map, at their old lengths. They keep to the winding, as normals do."""
    lengths = np.linalg.norm(tilts, axis=1, keepdims=True) * np.sign(np.linalg.det(linear))
    return np.asarray(unit(tilts @ linear.T) * lengths, np.float32)


def _deformations(old: BaseMesh, new: BaseMesh) -> Array:
    """For each triangle, a matrix that turns and stretches as it does from one pose to another.
    The normal outweighs the plane, which then only settles the turn about it."""
    sides, normals = [], []
    for each in (old, new):
        corners = each.positions[each.triangles].astype(float)
        sides.append((corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1))
        normals.append(unit(np.cross(sides[-1][..., 0], sides[-1][..., 1])))
    in_plane = unit((sides[1] @ np.linalg.pinv(sides[0])).reshape(-1, 9)).reshape(-1, 3, 3)
    return np.asarray(in_plane + 100 * normals[1][:, :, None] * normals[0][:, None])


def _nearest_rotations(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices)
    left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.asarray(left @ right, np.float32)


def triangle_turns(old: BaseMesh, new: BaseMesh) -> Array:
    """The rotation that best takes each triangle from one pose to another."""
    return _nearest_rotations(_deformations(old, new))


def turned_normals(old: BaseMesh, new: BaseMesh) -> Array | None:
    """The custom normals in another pose. Each turns with the triangles of its fan."""
    if old.normals is None:
        return None
    _, fans = np.unique(old.fans, return_inverse=True)
    sums = np.zeros((fans.max() + 1, 3, 3))
    np.add.at(sums, fans.reshape(-1, 3), _deformations(old, new)[:, None])
    return turned(old.normals.reshape(-1, 3), _nearest_rotations(sums), fans).reshape(-1, 3, 3)


def turned(vectors: Array, turns: Array, owners: Array) -> Array:
    """Each vector after the rotation of its owner."""
    return np.column_stack([(turns[owners, row] * vectors).sum(axis=1) for row in range(3)])
