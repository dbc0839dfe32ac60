"""Where an image lies on a mesh without UVs. This works out the sizes, for the core, the preview
and the shader nodes alike; they only apply them."""

import math
from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..settings import Settings

ROUND = ("cylinder", "sphere")
# The object's axes that become a frame's x, y and z. Planar views are those of Triplanar.
PLANAR_AXES = {"x": [1, 2, 0], "y": [0, 2, 1], "z": [0, 1, 2]}
ROUND_AXES = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}
TINY = 1e-20


def uv_matrix(settings: Settings) -> Array:
    cos, sin = math.cos(settings.uv_rotation), math.sin(settings.uv_rotation)
    linear = np.array([[cos, -sin], [sin, cos]]).round(7) * settings.uv_scale
    return np.column_stack([linear, settings.uv_offset])


@dataclass(frozen=True)
class Projection:
    """A projection on one mesh. `mt_mapping` in microtess.h says how a point in its frame becomes
    two coordinates; a planar one adds 0.5 to x and y."""

    kind: str
    centre: Array
    frame: Array
    """3 x 3, from the object's space about the centre."""
    matrix: Array
    """2 x 3, from the two coordinates to the image's."""
    aspect: float
    """The width of one repeat over its height, before Scale."""
    corners: Array
    """Four pairs of coordinates, between which the mesh lies."""
    repeats: Array
    """Along the image's two axes, for a unit of length in the object's space."""

    def points(self, positions: Array) -> Array:
        """Positions of the reference pose, in the frame."""
        return np.asarray(np.einsum("ij,kj->ik", positions - self.centre, self.frame), np.float32)

    def planar_uvs(self, positions: Array) -> Array:
        return np.asarray(self.points(positions)[:, :2] + 0.5)


def project(
    settings: Settings, shape: tuple[int, ...], positions: Array, object_scale: tuple[float, ...]
) -> Projection:
    """`shape` is the image's rows and columns, and `positions` are the reference pose."""
    kind = settings.projection.replace("auto", "triplanar")
    bounds = np.zeros((2, 3))
    if len(positions):
        bounds[:] = positions.min(axis=0), positions.max(axis=0)
    axes = (ROUND_AXES if kind in ROUND else PLANAR_AXES)[
        "z" if kind == "triplanar" else settings.axis
    ]
    # Without a size in the world, the image scales with the object.
    to_units = np.diag(np.maximum(object_scale, TINY) if settings.tile_size else np.ones(3))[axes]
    extent = np.maximum(to_units @ (bounds[1] - bounds[0]), TINY)
    whole = _whole_size(kind, extent)
    width = settings.tile_size or whole[0]
    aspect = 1.0 if settings.tile_size else whole[0] / whole[1]
    if settings.keep_aspect:
        aspect = shape[1] / shape[0]
        if kind == "planar" and not settings.tile_size:
            width = max(width, whole[1] * aspect)

    linear, to_image = uv_matrix(settings)[:, :2], np.array([1, aspect])
    half = extent / width / 2
    if kind in ROUND:
        girth = whole[0] / width
        linear = _closed(linear, girth, to_image, settings)
        units = np.array([girth, girth / 2 if kind == "sphere" else 1])
        origin, centre = np.full(2, 0.5), 0.0
        reach = np.array([0.5, 0.5 if kind == "sphere" else half[2]])
    else:
        units, origin, centre = np.ones(2), 0.5 - 0.5 * to_image, 0.5
        reach = half[:2] if kind == "planar" else np.full(2, half.max())
    linear = linear * to_image[:, None]
    return Projection(
        kind=kind,
        centre=bounds.mean(axis=0),
        frame=to_units / width,
        matrix=np.column_stack([linear * units, origin + settings.uv_offset]),
        aspect=aspect,
        corners=centre + reach * np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]),
        repeats=np.linalg.norm(linear, axis=1) * to_units.max() / width,
    )


def _whole_size(kind: str, extent: Array) -> tuple[float, float]:
    """The width and height of an image that covers the mesh once."""
    if kind == "planar":
        return extent[0], extent[1]
    if kind == "cylinder":
        return math.pi * extent[:2].max(), extent[2]
    longest = extent.max()
    return (math.pi * longest, math.pi * longest / 2) if kind == "sphere" else (longest, longest)


def _closed(linear: Array, girth: float, to_image: Array, settings: Settings) -> Array:
    """The nearest mapping under which one turn, of `girth` widths, leads to whole repeats."""
    turn = linear[:, 0] * girth * to_image
    if settings.extension in ("extend", "clip") or not turn.any():
        return linear
    period = 2 if settings.extension == "mirror" else 1
    whole = np.round(turn / period) * period
    if not whole.any():
        longer = np.abs(turn).argmax()
        whole[longer] = math.copysign(period, turn[longer])
    across = complex(*(whole / girth / to_image))
    up = complex(*linear[:, 1])
    if settings.keep_aspect:
        up *= across / complex(*linear[:, 0])
    return np.array([[across.real, up.real], [across.imag, up.imag]])
