"""Chooses the faces that stay as they are."""

from dataclasses import dataclass

import numpy as np

from ..cage import Cage
from ..core import Array
from ..micro.tracer import Tracer
from ..settings import Settings
from .bores import find_bores
from .faces import Faces, unit

# A face is inside if this many of the level rays from it meet the model.
RAYS, LEAST_HITS = 16, 14
ALL_SPARED = "Every face is spared, so there is no relief; check the mask and the Skip settings."
INSIDE_OUT = (
    "A closed part is inside out. Its relief grows outward all the same; recalculate its normals "
    "to turn its faces too."
)


@dataclass(frozen=True)
class Sparing:
    """Where a surface has no relief. The default spares nothing."""

    faces: Array | None = None
    fade: float = 0
    """In the object's units."""
    up: tuple[float, ...] = (0, 0, 0)
    """The world's up in the object, if the model stands on spared faces."""


def spare(cage: Cage, settings: Settings, linear: Array, face_mask: Array | None) -> Sparing:
    """What the settings and a mask's zeros spare. `linear` is the 3 x 3 matrix to the world."""
    spared = np.zeros(cage.element_count("face"), bool) if face_mask is None else face_mask == 0
    up = np.zeros(3)
    if settings.skips_faces and len(cage.patch_corners):
        faces = Faces(cage, linear)
        bottom = _facing(faces, -1, settings.skip_bottom)
        spared = spared | bottom | _facing(faces, 1, settings.skip_top)
        if settings.skip_holes:
            spared |= find_bores(faces, settings.skip_holes)
        if settings.skip_inside:
            spared |= _inside(faces)
        lowest = faces.positions[faces.triangles, 2].min(axis=1)
        if bottom[faces.triangle_faces[lowest <= lowest.min() + 1e-5 * faces.diagonal]].any():
            up = unit(linear[2])
    if not spared.any():
        return Sparing()
    scale = max(float(np.linalg.norm(linear, axis=0).mean()), 1e-12)
    return Sparing(spared, settings.fade / scale, tuple(up.tolist()))


def sparing_notes(cage: Cage, sparing: Sparing, outward: bool) -> list[str]:
    """What the user should know of a displaced surface with these."""
    spares_all = sparing.faces is not None and bool(sparing.faces.all())
    return [ALL_SPARED] * spares_all + [INSIDE_OUT] * (outward and bool(cage.inverted_faces.any()))


def mask_at_vertices(corner_vertices: Array, corner_values: Array, vertex_count: int) -> Array:
    """A face mask's strength at each vertex: the least of its faces' that is not 0, or else 1."""
    least = np.full(vertex_count, np.inf, np.float32)
    np.minimum.at(least, corner_vertices, np.where(corner_values == 0, np.inf, corner_values))
    return np.where(least == np.inf, np.float32(1), least)


def _facing(faces: Faces, sign: int, degrees: float) -> Array:
    """The faces within so many degrees of facing up, or with a `sign` of -1 down; none for 0."""
    return np.asarray(
        (sign * faces.normals[:, 2] >= np.cos(np.radians(degrees)) - 1e-6) & (degrees > 0)
    )


def _inside(faces: Faces) -> Array:
    """The faces that the model surrounds on all sides, as a vase does its inner wall and floor."""
    if not faces.diagonal:
        return np.zeros(faces.count, bool)
    middle = faces.triangle_centres.mean(axis=0)
    tracer = Tracer((faces.positions - middle) / faces.diagonal, faces.triangles)
    starts = (faces.triangle_centres - middle) / faces.diagonal + 1e-4 * unit(faces.triangle_areas)
    misses = np.zeros(len(starts), int)
    for angle in 2 * np.pi * (np.arange(RAYS) + 0.3) / RAYS:
        undecided = np.flatnonzero(misses <= RAYS - LEAST_HITS)
        rays = np.tile((np.cos(angle), np.sin(angle), 0), (len(undecided), 1))
        # The tracer looks both ways, so each ray starts in its middle.
        hits = tracer.cast(starts[undecided] + rays / 2, rays, np.full(len(rays), 0.5))
        misses[undecided] += hits.triangles < 0
    sizes = np.linalg.norm(faces.triangle_areas, axis=1)
    return np.asarray(faces.per_face(sizes * (misses <= RAYS - LEAST_HITS)) > faces.areas / 2)
