"""Finds round holes among a cage's faces."""

import numpy as np

from ..core import Array
from .faces import Faces, connected, sums

# A wall's facets meet at up to about 60 degrees, which takes in the pocket for a nut.
LEAST_COSINE = 0.48
# Angles in radians: the noise in a normal, and the most that a wall may taper.
NOISE, MOST_TAPER = 0.01, 0.2
# The share of its radius by which a wall may differ from a circle.
ROUNDNESS = 0.08
# The length of a wall's mean normal is 0 if it goes all the way round, and 0.64 if half.
MOST_OPENNESS = 0.4


def find_bores(faces: Faces, diameter: float) -> Array:
    """Marks the walls of the holes that are at most this wide, and the floors of the blind ones."""
    pairs, _ = faces.edges
    first, second = faces.normals[pairs.T]
    turns = np.cross(first, second)
    is_level = (np.linalg.norm(turns, axis=1) < NOISE) & ((first * second).sum(axis=1) > 0)
    is_concave = ~is_level & (_rise(faces) > 0)
    is_facet = is_concave & ((first * second).sum(axis=1) > LEAST_COSINE)
    groups = connected(pairs[is_level | is_facet], faces.count)
    hollows, of_edges = np.unique(groups[pairs[is_facet, 0]], return_inverse=True)
    if not len(hollows):
        return np.zeros(faces.count, bool)

    # A hollow's axis is the one that its facets turn about most.
    weighted = turns[is_facet] * faces.areas[pairs[is_facet]].min(axis=1)[:, None]
    spreads = sums(of_edges, weighted[:, :, None] * turns[is_facet, None], len(hollows))
    axes = np.linalg.eigh(spreads)[1][:, :, 2]
    members = np.flatnonzero(np.isin(groups, hollows))
    numbers = np.searchsorted(hollows, groups[members])
    is_wall = np.abs((faces.normals[members] * axes[numbers]).sum(axis=1)) < MOST_TAPER
    diameters = _diameters(faces, members[is_wall], numbers[is_wall], len(hollows))
    bores: Array = np.isin(groups, hollows[diameters <= 1.001 * diameter])

    # A floor has nothing but a bore's wall rising all around it.
    outline = groups[pairs[:, 0]] != groups[pairs[:, 1]]
    sides = np.concatenate([pairs[outline], pairs[outline, ::-1]])
    is_walled = bores[sides[:, 1]] & np.tile(is_concave[outline], 2)
    floors = np.setdiff1d(groups[sides[is_walled, 0]], groups[sides[~is_walled, 0]])
    return np.asarray(bores | np.isin(groups, floors))


def _rise(faces: Faces) -> Array:
    """For each edge, a number that is positive if its faces turn towards each other."""
    pairs, points = faces.edges
    first, second = faces.normals[pairs.T]
    near, far = faces.centres[pairs.T] - points
    # The smaller face is the likelier to be convex, and so to have its centre beside the edge.
    is_smaller = np.less(*faces.areas[pairs.T])
    return np.where(is_smaller, (near * second).sum(axis=1), (far * first).sum(axis=1))


def _diameters(faces: Faces, walls: Array, numbers: Array, count: int) -> Array:
    """The diameter of the circle that touches each hollow's walls, or infinity if none does."""
    normals, areas = faces.normals[walls], faces.areas[walls]
    shares = (areas / np.maximum(np.bincount(numbers, areas, count), 1e-300)[numbers])[:, None]
    arms = faces.centres[walls] - sums(numbers, shares * faces.centres[walls], count)[numbers]
    # Least squares for the centre c and radius r in: normal . c - r = normal . arm.
    rows = np.column_stack([normals, -np.ones(len(walls))])
    levels = (normals * arms).sum(axis=1, keepdims=True)
    products = sums(numbers, (shares * rows)[:, :, None] * rows[:, None], count)
    products[:, :3, :3] += 1e-4 * np.eye(3)
    products[:, 3, 3] += 1e-12
    targets = sums(numbers, shares * rows * levels, count)
    fits = np.linalg.solve(products, targets[:, :, None])[:, :, 0]
    misses = (rows * fits[numbers]).sum(axis=1, keepdims=True) - levels
    roughness = np.sqrt(sums(numbers, shares * misses**2, count)[:, 0])
    openness = np.linalg.norm(sums(numbers, shares * normals, count), axis=1)
    is_round = (roughness < ROUNDNESS * fits[:, 3]) & (openness < MOST_OPENNESS)
    return np.where(is_round, 2 * fits[:, 3], np.inf)
