"""The colours of an expanded micro-mesh: each level's averages, or those filtered for a view."""

from collections.abc import Mapping

import numpy as np

from .. import core
from ..core import Array
from ..plan import Plan
from ..views import PlacedView
from .colouring import Colouring
from .palette import TILT
from .parts import taken


def can_filter(placed_view: PlacedView | None) -> bool:
    if placed_view is None or placed_view[0].projection == "panoramic":
        return False
    left, right, bottom, top = placed_view[0].frame
    return all(1 <= side * placed_view[0].focal <= 1 << 15 for side in (right - left, top - bottom))


def needs(colouring: Colouring | None, placed_view: PlacedView | None) -> list[str]:
    """The outputs of a fill that `values` reads, besides positions and corner_vertices."""
    if colouring is None:
        return []
    by_corner = colouring.is_split or can_filter(placed_view)
    return ["vertex_patches", "vertex_patch_uvs", *["face_patches", "corner_patch_uvs"] * by_corner]


def vertex_triangles(plan: Plan, arrays: Mapping[str, Array]) -> Array:
    """A triangle of the base mesh that each vertex lies on."""
    assert plan.surface.micro
    # Loose vertices come as patches after the real ones.
    patches = arrays["vertex_patches"].ravel()
    return np.take(plan.surface.micro.patch_triangles, patches, mode="clip")


def _with_tilts(rows: Array, colouring: Colouring, samples: Array) -> Array:
    return rows if colouring.tilts is None else np.hstack([rows, taken(colouring.tilts, samples)])


def values(
    colouring: Colouring,
    plan: Plan,
    arrays: Mapping[str, Array],
    placed_view: PlacedView | None = None,
) -> tuple[str, Array]:
    """The domain, point or corner, and a row of the varying channels for each of its elements."""
    assert plan.surface.micro
    lattice = colouring.lattice
    rows = colouring.rows(tuple(name for name in colouring.varying if name != TILT))
    triangles = plan.surface.micro.patch_triangles
    shown = np.zeros(len(lattice.levels), np.uint8)
    shown[triangles] = plan.levels()
    owners = vertex_triangles(plan, arrays)
    samples = lattice.locate(owners, arrays["vertex_patch_uvs"][:, :2], shown)
    entries = taken(colouring.entries, samples)
    of_vertices = taken(rows, entries)
    if not plan.has_faces or not (colouring.is_split or can_filter(placed_view)):
        return "point", _with_tilts(of_vertices, colouring, samples)

    corners = arrays["corner_vertices"].ravel()
    owners = taken(triangles, arrays["face_patches"].ravel())
    if placed_view and can_filter(placed_view):
        given = {
            "positions": core.as_array(
                arrays["positions"], np.float32, (len(entries), 3), "positions"
            ),
            "faces": core.as_array(corners, np.int32, (3 * len(owners),), "the faces"),
            "face_triangles": owners,
            "corner_patch_uvs": core.as_array(
                arrays["corner_patch_uvs"], np.float32, (len(corners), 2), "the patch UVs"
            ),
            "shown": shown,
            "entries": core.as_array(colouring.entries, np.int32, (lattice.size,), "the entries"),
            "palette": core.as_array(rows, np.float32, rows.shape, "the palette"),
            "values": of_vertices,
        }
        description = core.new(
            "mt_filter_desc",
            view=placed_view[0].fields(placed_view[1]),
            vertex_count=len(entries),
            face_count=len(owners),
            lattice=lattice.handle,
            entry_count=len(rows),
            width=rows.shape[1],
            **{name: core.pointer(array) for name, array in given.items()},
        )
        core.check(core.library().mt_view_filter(description, core.new_job()), "view")
    of_vertices = _with_tilts(of_vertices, colouring, samples)
    if not colouring.is_split:
        return "point", of_vertices

    u, v = arrays["vertex_patch_uvs"].T[:2]
    near = np.flatnonzero(taken((u == 0) | (v == 0) | (u + v >= 1), corners))
    near = near[colouring.touches_split[owners[near // 3]]]
    own = lattice.locate(owners[near // 3], arrays["corner_patch_uvs"].reshape(-1, 2)[near], shown)
    # Where colour breaks, each side keeps its own, or a near view would smear the border.
    broken = np.zeros(len(entries), bool)
    vertices = corners[near]
    differ = colouring.entries[own] != entries[vertices]
    if colouring.tilts is not None:
        differ |= (colouring.tilts[own] != colouring.tilts[samples[vertices]]).any(axis=1)
    broken[vertices[differ]] = True
    of_corners = taken(of_vertices, corners)
    kept = broken[vertices]
    of_corners[near[kept]] = _with_tilts(rows[colouring.entries[own[kept]]], colouring, own[kept])
    return "corner", of_corners
