"""Repairs the folds that decimating leaves in a cage. Heights over a folded triangle would show as
a scratch, since its rays cross."""

import numpy as np

from ..core import Array
from .base_mesh import area_vectors, blend
from .tracer import Tracer

ROUNDS = 36
# The cosine between a triangle's normal and one of its vertices', below which rays are too flat.
FOLDED = 0.35


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _sum_at(vertices: Array, rows: Array, count: int) -> Array:
    return np.column_stack(
        [np.bincount(vertices.ravel(), each, count) for each in rows.reshape(-1, 3).T]
    )


def _folds(positions: Array, triangles: Array) -> Array:
    """How far each triangle is folded."""
    corners = positions[triangles]
    normals = _unit(area_vectors(positions, triangles))[:, None]
    sides = _unit(corners[:, [1, 2, 0]] - corners)
    angles = np.arccos(np.clip(-(sides * sides[:, [2, 0, 1]]).sum(axis=2, keepdims=True), -1, 1))
    around = _unit(_sum_at(triangles, normals * angles, len(positions)))
    return np.asarray(np.maximum(FOLDED - (around[triangles] * normals).sum(axis=2).min(axis=1), 0))


def untangled(positions: Array, triangles: Array, dense: Tracer) -> Array:
    """Moves vertices of folded triangles towards their neighbours, on the dense mesh, where that
    helps. Those on open borders stay."""
    count = len(positions)
    random = np.random.default_rng(0)
    positions = positions.copy()
    following = triangles[:, [1, 2, 0]]
    # Around an inner vertex, each neighbour comes once before and once after.
    inner = (
        np.bincount(triangles.ravel(), (following - triangles[:, [2, 0, 1]]).ravel(), count) == 0
    )
    for _ in range(ROUNDS):
        folds = _folds(positions, triangles)
        before = np.bincount(triangles.ravel(), np.repeat(folds, 3), count)
        # No two of one triangle move at once, so that each move can be judged by itself.
        lots = random.random(count) * (inner & (before > 0))
        rivals = np.zeros(count)
        np.maximum.at(rivals, triangles, lots[triangles].max(axis=1, keepdims=True))
        chosen = np.flatnonzero((lots > 0) & (lots == rivals))
        if not len(chosen):
            break
        centres = (
            _sum_at(triangles, positions[following], count)[chosen]
            / np.bincount(triangles.ravel())[chosen, None]
        )
        hits = dense.nearest(
            positions[chosen]
            + (centres - positions[chosen]) * random.uniform(0.3, 1, (len(chosen), 1))
        )
        moved = positions.copy()
        moved[chosen] = blend(dense.positions[dense.triangles[hits.triangles]], hits.patch_uvs)
        after = np.bincount(triangles.ravel(), np.repeat(_folds(moved, triangles), 3), count)
        better = chosen[after[chosen] < before[chosen]]
        positions[better] = moved[better]
    return positions
