"""Finds the faces that point into their part."""

import numpy as np

from ..cage import Cage
from ..core import Array
from .faces import connected


def clashing_faces(cage: Cage) -> Array:
    """Marks the faces that wind against most of their sheet. A sheet is all that edges with two
    faces connect. One that cannot wind one way, such as a Moebius strip, has none marked."""
    count, edges = cage.element_count("face"), cage.corner_edges
    corners = np.flatnonzero(edges >= 0)
    corners = corners[np.bincount(edges[corners])[edges[corners]] == 2]
    pairs = corners[np.argsort(edges[corners], kind="stable")].reshape(-1, 2)
    clashes = np.equal(*cage.welded[cage.corner_vertices[pairs.T]])
    if not clashes.any():
        return np.zeros(count, bool)
    # Face f has the sides 2f and 2f + 1. An edge joins like sides, unless its faces clash.
    links = 2 * cage.per_corner(np.arange(count))[pairs]
    links[:, 1] += clashes
    fronts, backs = connected(np.concatenate([links, links ^ 1]), 2 * count).reshape(-1, 2).T
    votes = np.bincount(fronts, minlength=2 * count)
    return np.asarray(
        (votes[fronts] < votes[backs]) | ((votes[fronts] == votes[backs]) & (fronts > backs))
    )
