"""Turns Blender's cameras and viewports into the core's views."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, Settings, View
from microtess.core import Array
from microtess.keys import checksum
from microtess.surface import Surface, sphere_around
from microtess.views import PlacedView

from ..blender import arrays, window
from . import thinning
from .evaluated import Evaluated, cage_mesh
from .instances import Instances
from .thinning import PROJECTIONS, Sphere

PATH_PROPERTY = "microtess_path"
ROW_LENGTH = 23


class NoCamera(MicrotessError):
    pass


@dataclass(frozen=True)
class Views:
    """Views of one object, as rows of 32-bit floats in which only its place before each counts:
    the matrix from object to camera, the projection, the frame, the focal length and the near clip.
    """

    data: bytes = b""
    of_instances: bool = False
    """There may then be thousands, which are thinned for a plan."""

    @classmethod
    def of(cls, placed: Iterable[PlacedView]) -> "Views":
        rows = [
            [
                *(view.to_camera @ to_world).ravel(),
                PROJECTIONS.index(view.projection),
                *view.frame,
                view.focal,
                view.clip_start,
            ]
            for view, to_world in placed
        ]
        return cls(np.array(rows, np.float32).tobytes())

    @classmethod
    def of_places(cls, views: Iterable[View], places: Array, of_instances: bool) -> "Views":
        """Each view of each of the object's matrices."""
        blocks = []
        for view in views:
            rows = np.tile(cls.of([(view, places[0])]).rows(), (len(places), 1))
            rows[1:, :16] = (view.to_camera @ places[1:]).reshape(-1, 16)
            blocks.append(rows.tobytes())
        return cls(b"".join(blocks), of_instances)

    @property
    def key(self) -> int:
        return checksum(self.rows()) + (self.of_instances << 32)

    def rows(self) -> Array:
        return np.frombuffer(self.data, np.float32).reshape(-1, ROW_LENGTH)

    def placed(self) -> list[PlacedView]:
        """In the object's own space. Of instances, it gives only the first."""
        return _placed(self.rows()[: 1 if self.of_instances else None])

    def for_plan(self, surface: Surface, settings: Settings) -> list[PlacedView]:
        """As the core takes them: few, and asking for no less than all would."""
        rows = self.rows()
        if not self.of_instances or (
            len(rows) <= thinning.KEPT and not thinning.stands_in(rows).any()
        ):
            return _placed(rows)
        sphere = surface.bounding_sphere()
        rows = thinning.thinned(rows, sphere, settings)
        placed = _placed(rows)
        if thinning.stands_in(rows)[-1]:
            demand = float(thinning.demands(rows[-1:], sphere, settings)[0][0])
            placed += [(view, np.eye(4)) for view in thinning.even_views(demand, sphere, settings)]
        return placed


def _placed(rows: Array) -> list[PlacedView]:
    return [(_view_from(row), np.eye(4)) for row in rows.tolist()]


def _view_from(row: list[float]) -> View:
    frame = row[17], row[18], row[19], row[20]
    projection = PROJECTIONS[int(row[16]) % thinning.STANDS_IN]
    return View(np.reshape(row[:16], (4, 4)), projection, frame, *row[21:])


def _scene_camera(scene: Any, frame: int) -> Any:
    """The camera that the markers choose at a frame, or else the scene's own."""
    markers = [
        each for each in scene.timeline_markers if each.camera and not each.camera.hide_render
    ]
    markers.sort(key=lambda marker: marker.frame)
    passed = [marker for marker in markers if marker.frame <= frame]
    return (passed[-1] if passed else markers[0]).camera if markers else scene.camera


def _pixels_per_radian(lens: Any, width: float, height: float) -> float:
    if lens.panorama_type == "EQUIRECTANGULAR":
        return float(
            max(
                width / max(abs(lens.longitude_max - lens.longitude_min), 1e-3),
                height / max(abs(lens.latitude_max - lens.latitude_min), 1e-3),
            )
        )
    if lens.panorama_type == "FISHEYE_EQUISOLID":
        return float(lens.fisheye_lens / lens.sensor_width * max(width, height))
    if lens.panorama_type.startswith("FISHEYE"):
        return float(max(width, height) / lens.fisheye_fov)
    return max(width, height) / math.pi


def _view_of(camera: Any, scene: Any) -> View:
    view = View(np.array(camera.matrix_world.normalized().inverted_safe(), float))
    if camera.type != "CAMERA":
        return view
    lens, render = camera.data, scene.render
    width, height = (
        size * render.resolution_percentage / 100
        for size in (render.resolution_x, render.resolution_y)
    )
    if lens.type not in ("PERSP", "ORTHO"):
        return dataclasses.replace(
            view, projection="panoramic", focal=_pixels_per_radian(lens, width, height)
        )
    corners = np.array(lens.view_frame(scene=scene))
    x, y = corners[:, :2].T / (1 if lens.type == "ORTHO" else -corners[:, 2])
    return dataclasses.replace(
        view,
        projection="orthographic" if lens.type == "ORTHO" else "perspective",
        frame=(float(x.min()), float(x.max()), float(y.min()), float(y.max())),
        focal=float(max(width / np.ptp(x), height / np.ptp(y))),
        clip_start=lens.clip_start,
    )


def _eyes(camera: Any, scene: Any, depsgraph: Any) -> Iterator[View]:
    """The camera's view, and those of a stereo or multi-view render, which share one mesh."""
    view, render = _view_of(camera.evaluated_get(depsgraph), scene), scene.render
    yield view
    if not render.use_multiview or camera.type != "CAMERA":
        return
    if render.views_format == "MULTIVIEW":
        suffixes = [each.camera_suffix for each in render.views if each.use and each.camera_suffix]
        stem = next(
            (camera.name.removesuffix(end) for end in suffixes if camera.name.endswith(end)), None
        )
        others = [bpy.data.objects.get(f"{stem}{end}") for end in suffixes if stem is not None]
        yield from (_view_of(other.evaluated_get(depsgraph), scene) for other in others if other)
        return
    # Each eye's frame is made wide enough for any pivot and kind of convergence.
    stereo = camera.evaluated_get(depsgraph).data.stereo
    left, right, bottom, top = view.frame
    turn = 2 * stereo.interocular_distance / stereo.convergence_distance
    for side in (-1, 1):
        moved = view.to_camera.copy()
        moved[0, 3] += side * stereo.interocular_distance
        yield dataclasses.replace(
            view, to_camera=moved, frame=(left - turn, right + turn, bottom, top)
        )


def camera_views(at: Evaluated, settings: Settings) -> list[View]:
    """What the modifier's camera, or else the scene's, sees at the depsgraph's frame."""
    depsgraph = at.depsgraph
    scene = depsgraph.scene_eval
    camera = settings.camera or _scene_camera(depsgraph.scene, scene.frame_current)
    if camera is None:
        mode = settings.mode.title()
        raise NoCamera(f"{mode} mode needs a camera; add one to the scene, or choose another mode.")
    if settings.mode == "screen" and camera.type != "CAMERA":
        raise MicrotessError(
            f"Screen mode needs a camera, which '{camera.name}' is not; choose one."
        )
    return list(_eyes(camera, scene, depsgraph))


def viewport_view(area: Any) -> View:
    region = next(each for each in area.regions if each.type == "WINDOW")
    space = area.spaces.active
    to_clip, perspective = np.array(space.region_3d.window_matrix), space.region_3d.is_perspective
    shifts = to_clip[:2, 2] if perspective else -to_clip[:2, 3]
    left, right, bottom, top = (
        float((shifts[i] + side) / to_clip[i, i]) for i in (0, 1) for side in (-1, 1)
    )
    matrix = np.array(space.region_3d.view_matrix, float)
    # An orthographic viewport also shows what lies behind its eye.
    matrix[2, 3] -= 0 if perspective else space.clip_end / 2
    projection = "perspective" if perspective else "orthographic"
    return View(
        matrix,
        projection,
        (left, right, bottom, top),
        region.width / (right - left),
        space.clip_start,
    )


def largest_viewport() -> View | None:
    areas = window.areas("VIEW_3D")
    return viewport_view(max(areas, key=lambda area: area.width * area.height)) if areas else None


def _camera_name(settings: Settings) -> str:
    return settings.camera.name if settings.camera else ""


@dataclass(frozen=True)
class Waypoint:
    """The views at one frame of a path, and the sphere that those of instances were thinned for."""

    views: Views
    sphere: Sphere


def current_views(at: Evaluated, settings: Settings) -> list[Waypoint]:
    """What the depsgraph's frame adds to a path."""
    places = Instances(at.depsgraph).places(at, for_renders=True)
    views = Views.of_places(camera_views(at, settings), *places)
    if not views.of_instances:
        return [Waypoint(views, (np.zeros(3), 0))]
    with cage_mesh(at.obj, at.index, at.depsgraph) as mesh:
        centre, radius = sphere_around(arrays.named(mesh, "position", "FLOAT_VECTOR"))
    # An estimate will do. It only chooses the views; a plan weighs them by the true surface.
    sphere = centre, 1.5 * radius + 3 * abs(settings.strength)
    rows = thinning.thinned(views.rows(), sphere, settings)
    return [Waypoint(Views(rows.tobytes(), True), sphere)]


def save_path(store: Any, path: list[Waypoint], settings: Settings, frames: range) -> None:
    record = {
        "camera": _camera_name(settings),
        "frames": (frames[0], frames[-1]),
        "rows": np.unique(np.concatenate([each.views.rows() for each in path]), axis=0).tobytes(),
    }
    if any(each.views.of_instances for each in path):
        record["spheres"] = np.array([np.append(*each.sphere) for each in path]).tobytes()
    store[PATH_PROPERTY] = record


def _is_on(path: Views, rows: Array) -> bool:
    known = path.rows().copy()
    known[:, 16] %= thinning.STANDS_IN
    return all(np.isclose(known, row, rtol=1e-4, atol=1e-4).all(axis=1).any() for row in rows)


def _serves(path: Views, now: Views, record: Any, frame: int, settings: Settings) -> bool:
    """Whether the path has each present view, or one that stands in for it."""
    rows, others = now.rows(), path.rows()[thinning.stands_in(path.rows())]
    if len(others):
        spheres = np.frombuffer(record["spheres"]).reshape(-1, 4)
        *centre, radius = spheres.take(frame - record["frames"][0], axis=0, mode="clip")
        demand, offered = (
            thinning.demands(each, (np.array(centre), radius), settings)[0]
            for each in (rows, others)
        )
        rows = rows[demand > offered.max() + 1e-3 * abs(offered.max())]
    return _is_on(path, rows if now.of_instances else rows[:1])


def recorded_path(at: Evaluated, settings: Settings, now: Views) -> tuple[Views, bool]:
    """The views along the camera's path, and whether that record no longer holds. The present
    views are among them in any case."""
    record, scene = at.store.get(PATH_PROPERTY), at.depsgraph.scene_eval
    if record is None or record["camera"] != _camera_name(settings):
        return now, True
    path = Views(record["rows"], "spheres" in record)
    # A farm narrows the scene's range to its own share, which must not change the mesh.
    too_short = scene.frame_start < record["frames"][0] or scene.frame_end > record["frames"][1]
    frame = scene.frame_current
    is_in_range = scene.frame_start <= frame <= scene.frame_end and not scene.frame_subframe
    if is_in_range and not _serves(path, now, record, frame, settings):
        return Views(path.data + now.data, path.of_instances or now.of_instances), True
    return path, too_short
