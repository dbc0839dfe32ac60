"""The true error of a mesh, measured apart from the code that bounds it."""

import numpy as np

from microtess import Settings
from microtess.plan import Planning

UNMOVED = np.eye(4)


def _expanded(counts):
    """For runs of these lengths: each item's run, and its place in that."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) - np.repeat(np.cumsum(counts) - counts, counts)


def located(corners, points):
    """Pairs of a triangle and a point in it, in the plane, with the point's three weights."""
    low = points.min(axis=0)
    cell = np.sqrt(np.prod(np.ptp(points, axis=0)) / len(points))
    cells = ((points - low) / cell).astype(int)
    width, height = cells.max(axis=0) + 1
    keys = cells @ (1, width)
    order = np.argsort(keys)
    first, last = (
        np.floor((each(corners, axis=1) - low) / cell).astype(int).clip(0, (width - 1, height - 1))
        for each in (np.min, np.max)
    )
    triangles, rows = _expanded(last[:, 1] - first[:, 1] + 1)
    rows = (rows + first[triangles, 1]) * width
    starts = np.searchsorted(keys[order], rows + first[triangles, 0])
    runs, places = _expanded(np.searchsorted(keys[order], rows + last[triangles, 0] + 1) - starts)
    triangles, chosen = triangles[runs], order[starts[runs] + places]
    x, y = (corners[triangles, :, k] - points[chosen, k, None] for k in (0, 1))
    weights = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    inside = (weights >= 0).all(axis=1) & (weights.sum(axis=1) > 0)
    weights = weights[inside]
    return triangles[inside], chosen[inside], weights / weights.sum(axis=1, keepdims=True)


def _filled(plan, *names):
    arrays = plan.allocate(("positions", *names))
    plan.fill(arrays)
    return [arrays[name].astype(float).squeeze() for name in ("positions", *names)]


def misses(plan, factor, to_world=UNMOVED):
    """The vertices of an even mesh on the plan's surface, and how far the plan's mesh lies from
    each at the same (u, v). The surface's layers must have no filter."""
    dense = Planning(plan.surface, Settings(mode="fixed", factor=factor)).result()
    truths, patches, places = _filled(dense, "vertex_patches", "vertex_patch_uvs")
    names = "face_offsets", "corner_vertices", "face_patches", "corner_patch_uvs"
    positions, _, faces, face_patches, corners = _filled(plan, *names)
    # Patches lie side by side in one plane.
    corners = corners.reshape(-1, 3, 2) + face_patches[:, None, None] * (1.5, 0)
    triangles, points, weights = located(corners, places[:, :2] + patches[:, None] * (1.5, 0))
    assert len(np.unique(points)) > 0.9 * len(truths)
    faces = faces.astype(int).reshape(-1, 3)[triangles]
    gaps = np.einsum("ij,ijk->ik", weights, positions[faces]) - truths[points]
    return truths[points], np.linalg.norm(gaps @ np.asarray(to_world)[:3, :3].T, axis=1)


def distances_to(plan, points):
    """How far each of a few points lies from the plan's mesh."""
    positions, _, faces = _filled(plan, "face_offsets", "corner_vertices")
    corners = positions[faces.astype(int).reshape(-1, 3)]
    low, high = corners.min(axis=1), corners.max(axis=1)
    found = []
    for point in points:
        nearest = np.linalg.norm(positions - point, axis=1).min()
        near = corners[((low - point <= nearest) & (point - high <= nearest)).all(axis=1)] - point
        sides = np.roll(near, -1, axis=1) - near
        shares = -(near * sides).sum(axis=2) / np.maximum((sides**2).sum(axis=2), 1e-30)
        to_sides = np.linalg.norm(near + sides * shares.clip(0, 1)[..., None], axis=2).min()
        normals = np.cross(sides[:, 0], sides[:, 1])
        above = (np.einsum("ijk,ik->ij", np.cross(near, sides), normals) > 0).all(axis=1)
        heights = np.abs((near[above, 0] * normals[above]).sum(axis=1))
        found.append((heights / np.linalg.norm(normals[above], axis=1)).min(initial=to_sides))
    return np.array(found)


def true_error(plan, factor, tolerance, to_world=UNMOVED, most_on_walls=0.0):
    """The largest of the `misses`. That share of them may lie on the walls of steps, where it is
    their distance from the mesh that counts."""
    points, gaps = misses(plan, factor, to_world)
    beyond = np.flatnonzero(gaps > tolerance)
    if 0 < len(beyond) <= most_on_walls * len(gaps):
        polled = beyond[:: len(beyond) // 40 + 1]
        gaps[beyond] = 0
        gaps[polled] = distances_to(plan, points[polled])
    return gaps.max()
