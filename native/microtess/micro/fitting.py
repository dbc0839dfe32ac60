"""Finds the linear map that took a mesh's vertices from where they were to where they are."""

import numpy as np

from ..core import Array

# As shares of the mesh's size: how far a vertex may lie off the map, which allows for a file's
# grid, and the thickness up to which a mesh is flat.
SLACK, FLAT = 3e-4, 3e-3
MOST_POINTS, TRIALS = 4096, 96


def _size(points: Array) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def _agreeing(moved: Array, new: Array) -> Array:
    """Which of the mapped points are at their new places, but for a common shift."""
    gaps = new - moved
    gaps -= np.median(gaps, axis=0)
    return np.asarray(np.linalg.norm(gaps, axis=1) <= SLACK * _size(moved))


def explains(linear: Array, old: Array, new: Array) -> bool:
    """Whether most vertices have followed this map."""
    return bool(_agreeing(old @ linear.T, new).mean() > 0.5)


def axes_of(points: Array) -> Array:
    """Rows of unit vectors that span the points: two for a flat mesh, and otherwise three."""
    centred = points - points.mean(axis=0, dtype=float)
    axes = np.linalg.eigh(centred.T @ centred)[1].T[::-1]
    return np.asarray(axes[np.ptp(centred @ axes.T, axis=0) > FLAT * _size(points)])


def fit(old: Array, new: Array) -> Array | None:
    """The map that the most vertices have followed, or None if no more than half agree on one. It
    is the identity if that does as well as any. Otherwise it takes a flat mesh's normal to 0."""
    picked = slice(None, None, len(old) // MOST_POINTS + 1)
    old, new = old[picked].astype(float), new[picked].astype(float)
    best = unmoved = _agreeing(old, new)
    if unmoved.all():
        return np.eye(3)
    axes, random = axes_of(old), np.random.default_rng(0)
    points = np.column_stack([(old - old.mean(axis=0)) @ axes.T / _size(old), np.ones(len(old))])

    def solved(chosen: Array) -> Array:
        solution = np.linalg.lstsq(points[chosen], new[chosen], rcond=None)[0]
        return np.asarray(solution[:-1].T @ axes / _size(old))

    chosen = np.arange(len(old))
    for _ in range(TRIALS):
        agreeing = _agreeing(old @ solved(chosen).T, new)
        if agreeing.sum() > best.sum():
            best = agreeing
        if best.all():
            break
        chosen = random.choice(len(old), len(axes) + 1, replace=False)
    if best.mean() <= 0.5:
        return None
    # An edit of the few vertices that give a mesh its depth looks like a change of scale.
    is_edit = unmoved.mean() > 0.5 and not best.all()
    return np.eye(3) if best is unmoved or is_edit else solved(best)


def rough_fit(old: Array, new: Array, pairs: Array) -> Array:
    """An even scale by the usual ratio of the lengths between pairs of vertices, for a mesh that
    was reshaped all over. A ratio that reshaping alone may give counts as 1."""
    before, after = (
        np.linalg.norm(each[pairs[:, 0]] - each[pairs[:, 1]], axis=1) for each in (old, new)
    )
    ratio = float(np.median(after[before > 0] / before[before > 0])) if before.any() else 1
    old, new = (each - each.mean(axis=0, dtype=float) for each in (old, new))
    is_mirrored = len(axes_of(old)) == 3 and np.linalg.det(old.T @ new) < 0
    return np.eye(3) * (1 if 0.8 < ratio < 1.25 else ratio) * (-1 if is_mirrored else 1)


def with_normal(linear: Array, axes: Array) -> Array | None:
    """Completes a flat mesh's map, which says nothing of its normal. That scales as both of the
    axes do, or stays if one of them does. Gives None in any other case."""
    images = axes @ linear.T
    scales = np.linalg.svd(images, compute_uv=False)
    is_even = scales[0] - scales[1] <= 1e-3 * scales[0]
    if not scales[1] or not (is_even or np.abs(scales - 1).min() < 1e-3):
        return None
    normal = np.cross(*images) / scales.prod() * (scales[0] if is_even else 1)
    return np.asarray(linear + np.outer(normal, np.cross(*axes)))
