"""One modifier as the preview draws it."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess import View
from microtess.core import Array
from microtess.digests import digest
from microtess.plan import Plan, Planning
from microtess.preview.meshes import Device, GpuMesh, GpuSurface, Tessellator
from microtess.preview.planning import Replanner
from microtess.surface import Surface
from microtess.views import PlacedView

from ..inputs import cameras, relief
from ..rebuild.stages import Recipe

# About 350 MB on the GPU, if all are in view.
MOST_TRIANGLES = 20_000_000


@dataclass(frozen=True)
class Viewport:
    key: Hashable
    """The same for one viewport from frame to frame."""
    to_eye: Array
    projection: Array
    view: View
    replaces_camera: bool
    patience: float
    """The seconds that a frame may wait for a plan."""


class Subject:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._surfaces: dict[int, Surface] = {}
        self._uploaded: GpuSurface | None = None
        self._replanners: dict[Hashable, Replanner] = {}
        self._by_viewport: dict[Hashable, Any] = {}
        self.plan: Plan | None = None
        """The last that was drawn."""
        self.follow(recipe)

    def follow(self, recipe: Recipe) -> None:
        """Takes on a new state of the modifier. It needs no GPU."""
        if recipe.cage is not self._recipe.cage:
            self._replanners.clear()
            self._by_viewport.clear()
        snapshot, kept = recipe.snapshot, self._surfaces
        self._recipe, self._surfaces = recipe, {}
        shape = digest(
            id(recipe.cage),
            snapshot.carried_key,
            recipe.phong,
            recipe.around.block and recipe.around.block["key"],
            recipe.mask,
            recipe.relief.shape_key(),
        )
        for pose in (recipe.pose, snapshot.pose):
            key = digest(shape, pose.key)
            self._surfaces[key] = self._surfaces.get(key) or kept.get(key) or recipe.surface(pose)
        self._planned = self._surfaces[digest(shape, recipe.pose.key)]
        self._posed = self._surfaces[digest(shape, snapshot.pose.key)]
        self._plan_key = digest(
            shape,
            recipe.pose.key,
            recipe.density,
            relief.settings_key(recipe.settings),
            (recipe.settings.max_triangles, recipe.settings.viewport_triangles),
            recipe.around.stretch,
        )
        self.uvs = snapshot.values(snapshot.render_uv)

    @property
    def is_planning(self) -> bool:
        return any(each.is_busy for each in self._replanners.values())

    def take_news(self) -> bool:
        return True in [each.take_news() for each in self._replanners.values()]

    def keep_only(self, viewports: set[Hashable]) -> None:
        for kept in (self._replanners, self._by_viewport):
            for key in kept.keys() - viewports - {None}:
                del kept[key]

    def _follows(self, viewport: Viewport) -> bool:
        settings = self._recipe.settings
        by_scene_camera = settings.view == "camera" and settings.camera is None
        return settings.uses_view and (
            settings.view == "viewport" or (by_scene_camera and viewport.replaces_camera)
        )

    def _views(self, viewport: Viewport, to_world: Array) -> list[PlacedView]:
        return [(viewport.view, to_world)] if self._follows(viewport) else self._recipe.around.views

    def _start_planning(self, views: list[PlacedView]) -> Planning:
        recipe, settings = self._recipe, self._recipe.settings
        # A plan lags behind a moving viewport, so its holes would show.
        keeps_all = settings.outside == "delete" and views is not recipe.around.views
        settings = dataclasses.replace(
            settings,
            max_triangles=min(settings.max_triangles, MOST_TRIANGLES),
            quads=False,
            outside="coarsen" if keeps_all else settings.outside,
        )
        return Planning(
            self._planned,
            settings,
            to_world=recipe.around.stretch,
            views=views,
            density=recipe.density,
        )

    def _latest_plan(self, viewport: Viewport, to_world: Array) -> Plan | None:
        follows, views = self._follows(viewport), self._views(viewport, to_world)
        if not follows:
            self._replanners.pop(viewport.key, None)
        replanner = self._replanners.setdefault(viewport.key if follows else None, Replanner())
        key = self._plan_key, cameras.as_rows(views).tobytes()
        self.plan = replanner.latest(key, lambda: self._start_planning(views), viewport.patience)
        return self.plan

    def _face_materials(self) -> Array:
        snapshot = self._recipe.snapshot
        slots = snapshot.values("material_index")
        if slots is None:
            return np.zeros(len(snapshot.face_offsets) - 1, np.int32)
        return np.asarray(np.clip(slots, 0, len(snapshot.materials)))

    def _pose(self, device: Device) -> GpuSurface:
        if self._uploaded is None or self._uploaded.surface is not self._posed:
            self._uploaded = GpuSurface(device, self._posed, self.uvs, self._face_materials())
        return self._uploaded

    def mesh(self, device: Device, viewport: Viewport, to_world: Array) -> GpuMesh | None:
        """None until the first plan is ready."""
        if (plan := self._latest_plan(viewport, to_world)) is None:
            return None
        tessellator = self._by_viewport.setdefault(viewport.key, Tessellator())
        to_clip = viewport.projection @ viewport.to_eye @ to_world
        return tessellator.mesh(self._pose(device), plan, to_clip)
