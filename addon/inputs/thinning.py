"""Cuts the views of many instances down to a few that ask for at least as much.

The most demanding views are kept, and so are those too near to be summed up in one density. The
most demanding of the rest *stands in* for them: the whole mesh gets the highest density that it
asks for anywhere. Views are rows, as `cameras.Views` has them.
"""

import numpy as np

from microtess import Settings, View
from microtess.core import Array

KEPT = 16
PROJECTIONS = ("perspective", "orthographic", "panoramic")
# A row's projection is raised by this if it stands in for others.
STANDS_IN = len(PROJECTIONS)
# A view is near if its density varies over the object by more than this factor.
NEAR = 2
# The constants of native/core/plan/screen.c.
OUTSIDE_GROWTH, OUTSIDE_LIMIT, OUTSIDE_MARGIN = 1 / 16, 16, 6

Sphere = tuple[Array, float]
"""The centre and radius of a sphere around the displaced surface, in its own space."""


def demands(rows: Array, sphere: Sphere, settings: Settings) -> tuple[Array, Array]:
    """The most that each view asks for on the surface, and whether it is near. In Screen mode that
    is pixels per unit of the object, and in Distance mode the distance negated."""
    rows = rows.astype(float)
    matrices = rows[:, :16].reshape(-1, 4, 4)[:, :3]
    linear = matrices[:, :, :3]
    # No length grows by more than this, which is exact without shear.
    scale = np.sqrt(np.abs(linear.transpose(0, 2, 1) @ linear).sum(axis=2).max(axis=1))
    centre, radius = matrices @ np.append(sphere[0], 1), scale * sphere[1]
    distance = np.linalg.norm(centre, axis=1)
    if settings.mode == "distance":
        nearest = np.maximum(distance - radius, 0)
        # The factor falls to nothing at the far distance.
        most, least = (
            np.clip(settings.far - each, 0, None) for each in (nearest, distance + radius)
        )
        return -nearest, (most > NEAR * least) & (nearest > settings.near - 2 * radius)

    kind, focal, clip = rows[:, 16] % STANDS_IN, rows[:, 21], np.maximum(rows[:, 22], 1e-9)
    is_perspective, is_orthographic = kind == 0, kind == 1
    bounds = rows[:, 17:21] * (-1, 1, -1, 1)
    corner = np.sqrt(1 + (bounds.reshape(-1, 2, 2).max(axis=2) ** 2).sum(axis=1))
    depth = np.where(is_perspective, np.maximum(-centre[:, 2], distance / corner), distance)
    nearest, farthest = (
        np.where(is_orthographic, 1, np.maximum(depth + side * radius, clip)) for side in (-1, 1)
    )
    target = settings.pixels * nearest / focal
    if settings.outside != "keep":
        across = centre[:, [0, 0, 1, 1]] * (-1, 1, -1, 1)
        across -= bounds * np.where(is_perspective, -centre[:, 2], 1)[:, None]
        across /= np.where(is_perspective[:, None], np.sqrt(1 + bounds**2), 1)
        outside = np.where(kind == 2, 0, np.maximum(across.max(axis=1), centre[:, 2]))
        # The core allows for a stretch's own length, which is at most the diameter.
        beyond = outside - 3 * radius - OUTSIDE_MARGIN * settings.pixels * farthest / focal
        target = np.minimum(target + OUTSIDE_GROWTH * beyond.clip(0), OUTSIDE_LIMIT * target)
    return scale * settings.pixels / target, farthest > NEAR * nearest


def stands_in(rows: Array) -> Array:
    return np.asarray(rows[:, 16] >= STANDS_IN)


def thinned(rows: Array, sphere: Sphere, settings: Settings) -> Array:
    """The views that are kept, and last the one that stands in for the rest, if there are any."""
    demand, is_near = demands(rows, sphere, settings)
    order = np.argsort(-demand, kind="stable")
    rows, is_near = rows[order], is_near[order]
    is_merged = stands_in(rows) | ((np.arange(len(rows)) >= KEPT) & ~is_near)
    if not is_merged.any():
        return rows
    rows = rows[: is_merged.argmax() + 1]
    rows[-1, 16] = rows[-1, 16] % STANDS_IN + STANDS_IN
    return rows


def even_views(demand: float, sphere: Sphere, settings: Settings) -> list[View]:
    """Views that ask for this much all over the surface."""
    if settings.mode == "distance":
        matrix = np.zeros((4, 4))
        matrix[2:, 3] = demand, 1
        return [View(matrix)]
    # One from each side, so that nothing faces away from both.
    size, views = 2 * sphere[1], []
    for side in (1, -1):
        matrix = np.diag([side, 1.0, side, 1])
        matrix[:3, 3] = -matrix[:3, :3] @ sphere[0] - (0, 0, size)
        views.append(View(matrix, "orthographic", (-size, size, -size, size), max(demand, 1e-20)))
    return views
