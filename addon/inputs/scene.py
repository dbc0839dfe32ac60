"""What a result depends on besides the cage: cameras, images, materials and the transform."""

import dataclasses
import enum
import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.settings import MAX_LEVEL

from ..blender import window
from . import applied, cameras, micromeshes, relief
from .cameras import Views
from .evaluated import Evaluated
from .sources import Sources

Rows = tuple[tuple[float, ...], ...]
UNSTRETCHED: Rows = tuple(map(tuple, np.eye(4).tolist()))
UNPLACED: Rows = tuple(row[:3] for row in UNSTRETCHED[:3])


class Purpose(enum.Enum):
    """Whom a mesh is for."""

    VIEWPORT = enum.auto()
    DRAFT = enum.auto()
    """The viewport while a slider is dragged or the animation plays."""
    PREVIEW = enum.auto()
    """The GPU preview, which stands in for a draft."""
    RENDER = enum.auto()
    EXPORT = enum.auto()
    """Whatever keeps the mesh: exporters, Apply, Freeze and bakes."""

    @property
    def is_final(self) -> bool:
        """Whether the mesh has the full density, and owes nothing to the window."""
        return self in (Purpose.RENDER, Purpose.EXPORT)


@dataclass(frozen=True)
class SceneInputs:
    """Quick to read, since it holds neither pixels nor the cage. So the scheduler reads it for
    every modifier, and compares it with the last to learn that a camera or an image has changed."""

    settings: Settings
    parts: tuple[relief.Part, ...]
    views: Views
    path_outdated: bool
    scale: tuple[float, ...]
    """The object's, if any strength is in world units."""
    stretch: Rows
    """The object's matrix without turn and place, if the mode measures lengths."""
    placement: Rows
    """The object's 3 x 3 matrix, if that decides what is spared."""
    filters_colour: bool
    """Whether a micro-mesh's colours are filtered for the first view."""
    micromesh_identity: str | None
    micromesh: Any = field(compare=False)
    """The block that stores it."""

    @property
    def uses_generated(self) -> bool:
        return any(part.uses_generated for part in self.parts)

    @functools.cached_property
    def is_self_contained(self) -> bool:
        """Whether it depends on nothing but its own object, its materials and its images."""
        return not (self.settings.uses_view or self.settings.micromesh) and not any(
            part.changes_with_time or (part.nodes and part.nodes.reads_others)
            for part in self.parts
        )

    @property
    def follows_view(self) -> bool:
        """Whether each frame has its own plan, which is then made for that frame's pose."""
        return self.settings.uses_view and self.settings.view != "path"


def read_scene(
    at: Evaluated, settings: Settings, purpose: Purpose, sources: Sources
) -> SceneInputs:
    block = micromeshes.required_block(at.obj) if settings.micromesh else None
    if block and settings.makes_lines:
        raise MicrotessError("A micro-mesh has no isolines; choose Faces or Points.")
    if block:
        applied.watch(at)
    parts = () if block else tuple(relief.find_parts(at, settings, sources))
    try:
        views, path_outdated = _views(at, settings, purpose, sources)
    except cameras.NoCamera:
        if not block:
            raise
        views, path_outdated = Views(), False
        settings = dataclasses.replace(settings, mode="fixed", level=MAX_LEVEL)
    scale, stretch = _metric(tuple(tuple(row[:3]) for row in at.obj.matrix_world[:3]))
    return SceneInputs(
        placement=_placement(at) if settings.skips_faces or settings.fade else UNPLACED,
        settings=settings,
        parts=parts,
        views=views,
        path_outdated=path_outdated,
        scale=scale if any(part.uses_scale for part in parts) else (1, 1, 1),
        stretch=stretch if settings.mode in ("edge_length", "error") else UNSTRETCHED,
        # Colours that suit one view are for pictures, not for meshes that are kept.
        filters_colour=bool(block)
        and settings.view_filter
        and settings.mode == "screen"
        and settings.view != "path"
        and not views.of_instances
        and purpose is not Purpose.EXPORT,
        micromesh_identity=block["key"] if block else None,
        micromesh=block,
    )


def _views(
    at: Evaluated, settings: Settings, purpose: Purpose, sources: Sources
) -> tuple[Views, bool]:
    """The views that the mesh must serve, and whether a recorded path no longer holds."""
    if not settings.uses_view:
        return Views(), False
    places = sources.instances(at.depsgraph).places(at, for_renders=purpose.is_final)
    if settings.view == "viewport" and not purpose.is_final:
        sources.resting_viewport = sources.resting_viewport or cameras.largest_viewport()
        # In playback a micro-mesh has its own pace, so it need not wait for the viewport to rest.
        is_live = settings.micromesh and window.is_playing()
        if view := (is_live and cameras.largest_viewport()) or sources.resting_viewport:
            return Views.of_places([view], *places), False
    now = Views.of_places(cameras.camera_views(at, settings), *places)
    return cameras.recorded_path(at, settings, now) if settings.view == "path" else (now, False)


@functools.lru_cache(1024)
def _metric(rows: Rows) -> tuple[tuple[float, ...], Rows]:
    """An object's scales, and its matrix without the turn: moving or turning changes no length."""
    linear = np.array(rows)
    if not np.isfinite(linear).all():
        raise MicrotessError("The object's transform is not finite; reset it.")
    upper = np.asarray(np.linalg.qr(linear, "r"))
    stretch = np.eye(4)
    stretch[:3, :3] = _rounded(upper * np.where(np.diag(upper) < 0, -1, 1)[:, None])
    scale = _rounded(np.linalg.norm(linear, axis=0))
    return tuple(scale.tolist()), tuple(map(tuple, stretch.tolist()))


def _placement(at: Evaluated) -> Rows:
    return tuple(map(tuple, _rounded(np.array(at.obj.matrix_world)[:3, :3]).tolist()))


def _rounded(values: Array) -> Array:
    """Rounds to 17 bits of the largest value, which hides the noise that a turn adds."""
    step = 2 ** np.floor(np.log2(max(float(np.abs(values).max()), 1e-30)) + 0.01) / 2**17
    return np.asarray(np.round(values / step) * step + 0.0)
