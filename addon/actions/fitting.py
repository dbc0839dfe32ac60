"""Suits a first density and strength to the maps, their tiling and the camera."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.layers import Layer, ProgramLayer
from microtess.settings import TRIANGLES_PER_SQUARE
from microtess.textures import Plane

from ..inputs import cameras, relief
from ..inputs.evaluated import Evaluated
from ..inputs.scene import Purpose, read_scene
from ..inputs.snapshot import Snapshot
from ..inputs.stack import Stack
from ..rebuild import runtime
from . import placing

# A first result of an even density has no more triangles than this.
FIRST_BUDGET = 4_000_000
PIXELS = 4
# Where no camera tells, one repeat of a map gets this many edges across.
EDGES_PER_REPEAT = 256
# Scanned materials at their true depth have about this RMS slope, at that many edges.
USUAL_SLOPE = 0.35
SAMPLES = 10_000

Layers = list[Layer | ProgramLayer]


@dataclass(frozen=True)
class _Triangles:
    """Some of the cage's, which stand for all of its surface."""

    corners: Array
    points: Array
    """In the world."""
    areas: Array
    total_area: float
    positions: Array
    """All the cage's, in its own space."""
    scale: float
    """The largest of the object's."""


def _triangles(snapshot: Snapshot, to_world: Array) -> _Triangles:
    offsets = snapshot.topology.face_offsets
    ends = np.cumsum(np.diff(offsets) - 2)
    chosen = np.arange(ends[-1])[:: -(-int(ends[-1]) // SAMPLES)]
    faces = np.searchsorted(ends, chosen, side="right")
    second = offsets[faces + 1] - 1 - (ends[faces] - chosen)
    corners = np.column_stack([offsets[faces], second, second + 1])
    local = snapshot.pose.positions[snapshot.topology.corner_vertices[corners]]
    points = np.einsum("ijk,lk->ijl", local, to_world[:3, :3]) + to_world[:3, 3]
    areas = _areas(points)
    scale = float(np.linalg.norm(to_world[:3, :3], axis=0).max())
    total_area = float(areas.mean() * ends[-1])
    return _Triangles(corners, points, areas, total_area, snapshot.pose.positions, scale)


def _areas(points: Array) -> Array:
    """Of triangles in space."""
    a, b, c = points.swapaxes(0, 1)
    return np.asarray(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2)


def _images(layers: Layers) -> Iterator[Layer]:
    for layer in layers:
        yield from layer.images if isinstance(layer, ProgramLayer) else (layer,)


def _repeat(layer: Layer, triangles: _Triangles) -> float:
    """The width of one copy of a map, in the world."""
    if projection := layer.projection(triangles.positions):
        return triangles.scale / max(float(projection.repeats[0]), 1e-30)
    tiling = abs(np.linalg.det(layer.matrix()[:, :2]))
    if layer.uvs is None:
        covered = np.ptp(triangles.points.reshape(-1, 3), axis=0).max() ** 2
    else:
        in_map = _areas(np.pad(layer.uvs[triangles.corners], ((0, 0), (0, 0), (0, 1)))).sum()
        covered = triangles.areas.sum() / in_map if in_map > 0 else math.inf
    return math.sqrt(covered / tiling) if tiling else math.inf


def _plane(layer: Layer) -> Plane:
    return next(iter(layer.texture.tiles.values()))[0]


def _slope(plane: Plane) -> float:
    """The RMS change of the value for each width of the map."""
    step = max(max(plane.values.shape) // EDGES_PER_REPEAT, 1)
    values = plane.values[::step, ::step] / plane.unit
    squares = (np.square(np.diff(values, axis=k) * values.shape[k]) for k in (0, 1))
    return math.sqrt(sum(each.mean() for each in squares if each.size))


def _pixel_size(at: Evaluated, triangles: _Triangles) -> float | None:
    """The length of a pixel where the scene's camera sees the surface nearest, if it sees any."""
    try:
        view = cameras.camera_views(at, Settings(mode="screen"))[0]
    except MicrotessError:
        return None
    random = np.random.default_rng(0)
    chosen = random.choice(len(triangles.areas), SAMPLES, p=triangles.areas / triangles.areas.sum())
    points = np.einsum("ij,ijk->ik", random.dirichlet((1, 1, 1), SAMPLES), triangles.points[chosen])
    x, y, z = np.einsum("ij,kj->ik", view.to_camera[:3, :3], points) + view.to_camera[:3, 3:]
    if view.projection == "panoramic":
        return float(np.sqrt(x * x + y * y + z * z).min()) / view.focal
    depths = -z if view.projection == "perspective" else np.ones_like(z)
    left, right, bottom, top = (each * depths for each in view.frame)
    seen = (-z > view.clip_start) & (left < x) & (x < right) & (bottom < y) & (y < top)
    return float(depths[seen].min()) / view.focal if seen.any() else None


def fitted(at: Evaluated, first: dict[str, Any], may_follow_camera: bool) -> dict[str, Any]:
    """Corrects the `first` edge length and strength, which go by the object's size alone."""
    state = runtime.current()
    try:
        settings = dataclasses.replace(at.settings(), mode="edge_length")
        scene = read_scene(at, settings, Purpose.EXPORT, state.sources)
        snapshot, weights = state.status_in(at).reader.read(
            at, with_generated=scene.uses_generated, is_rigid=Stack(at).is_rigid
        )
        layers = relief.read(scene.parts, scene.scale, snapshot, weights, state.sources).layers
    except MicrotessError:
        # The rebuild meets the same error, and reports it.
        return {}
    if not (layers and snapshot.topology.face_count):
        return {}
    triangles = _triangles(snapshot, np.array(at.obj.matrix_world))
    if not 0 < triangles.total_area < math.inf or "edge_length" not in first:
        return {}
    settings = dataclasses.replace(scene.settings, **first)
    values = _density(at, layers, triangles, settings, may_follow_camera)
    if settings.from_material:
        return values
    layer = next(_images(layers))
    if placing.subdivision_levels(at.modifier) and _holds_distances(layer):
        return values | {"strength": 1.0, "midlevel": 0.0}
    return values | {"strength": _strength(at, layer, triangles, settings)}


def _density(
    at: Evaluated,
    layers: Layers,
    triangles: _Triangles,
    settings: Settings,
    may_follow_camera: bool,
) -> dict[str, Any]:
    maps = [(_repeat(each, triangles), max(_plane(each).values.shape)) for each in _images(layers)]
    pixel = _pixel_size(at, triangles)
    repeat = min((width for width, _ in maps), default=math.inf)
    wanted = PIXELS * pixel if pixel else repeat / EDGES_PER_REPEAT
    if not any(isinstance(each, ProgramLayer) for each in layers):
        wanted = max(wanted, min(width / texels for width, texels in maps))
    budget = min(FIRST_BUDGET, settings.max_triangles)
    affordable = math.sqrt(TRIANGLES_PER_SQUARE * triangles.total_area / budget)
    values = {"edge_length": float(f"{min(max(wanted, affordable), settings.edge_length):.2g}")}
    # A deforming mesh keeps one topology, which a view's would not.
    if pixel and wanted < affordable and may_follow_camera and not Stack(at).can_deform:
        return values | {"mode": "screen", "pixels": PIXELS, "view": "camera"}
    return values


def _strength(at: Evaluated, layer: Layer, triangles: _Triangles, settings: Settings) -> float:
    scale = abs(at.obj.matrix_world.determinant()) ** (1 / 3) if settings.units == "object" else 1
    slope = _slope(_plane(layer)) * scale
    believable = USUAL_SLOPE * _repeat(layer, triangles) / slope if slope > 0 else math.inf
    return float(f"{min(believable, settings.strength):.1g}")


def _holds_distances(layer: Layer) -> bool:
    """Sculpting programs write a float map as the distances themselves, so it goes below 0."""
    return any(each.bounds[0] < 0 for tile in layer.texture.tiles.values() for each in tile)
