"""One modifier as the preview draws it."""

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess import View
from microtess.core import Array
from microtess.plan import Plan, Planning
from microtess.preview.meshes import Device, GpuMesh, GpuSurface, Sight, Tessellator
from microtess.preview.planning import Replanner

from ..inputs.cameras import Views
from ..rebuild.stages import Gathered, PlanInputs, StageCache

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
    """The seconds that a frame may wait for a first plan, or for a micro-mesh's levels."""


class PreviewMesh:
    """It plans through the modifier's own stages and cache, and tessellates on the GPU."""

    def __init__(self, inputs: Gathered, cache: StageCache) -> None:
        self._inputs = inputs
        self._posed = cache.get("posed surface", inputs.posed_surface)
        self._uploaded: GpuSurface | None = None
        self._replanners: dict[Hashable, Replanner] = {}
        self._by_viewport: dict[Hashable, Any] = {}
        self.plan: Plan | None = None
        """The last plan that was drawn."""
        self.follow(inputs, cache)

    def follow(self, inputs: Gathered, cache: StageCache) -> None:
        """Takes on a new state of the modifier. It needs no GPU."""
        posed = cache.get("posed surface", inputs.posed_surface)
        if posed.cage is not self._posed.cage:
            self._replanners.clear()
            self._by_viewport.clear()
        if inputs.fill.carried.key != self._inputs.fill.carried.key:
            self._uploaded = None
        self._inputs = inputs
        self._keyed: Hashable = None
        self._cache = cache
        self._posed = posed
        self.uvs = inputs.snapshot.values(inputs.snapshot.roles.render_uv)

    @property
    def is_planning(self) -> bool:
        return any(each.is_busy for each in self._replanners.values())

    def take_news(self) -> bool:
        """Says once that there is something new to draw."""
        return True in [each.take_news() for each in self._replanners.values()]

    def keep_only(self, viewports: set[Hashable]) -> None:
        for kept in (self._replanners, self._by_viewport):
            for key in kept.keys() - viewports - {None}:
                del kept[key]

    def _follows(self, viewport: Viewport) -> bool:
        settings = self._inputs.scene.settings
        by_scene_camera = settings.view == "camera" and settings.camera is None
        return settings.uses_view and (
            settings.view == "viewport" or (by_scene_camera and viewport.replaces_camera)
        )

    def _views(self, viewport: Viewport, to_world: Array) -> Views:
        if self._follows(viewport):
            return Views.of([(viewport.view, to_world)])
        return self._inputs.scene.views

    def _budget(self) -> int:
        return min(self._inputs.scene.settings.max_triangles, MOST_TRIANGLES)

    def _plan_inputs(self, views: Views, follows: bool) -> PlanInputs:
        plan = self._inputs.fill.plan
        # A plan lags behind a moving viewport, so its holes would show.
        keeps_all = follows and plan.settings.outside == "delete"
        settings = dataclasses.replace(
            plan.settings, quads=False, outside="coarsen" if keeps_all else plan.settings.outside
        )
        return dataclasses.replace(plan, settings=settings, views=views)

    def _plan_key(self) -> Hashable:
        """Of all that a plan depends on, but for its views."""
        if self._keyed is None:
            self._keyed = self._plan_inputs(Views(), False).key, self._budget()
        return self._keyed

    def _latest_plan(
        self, viewport: Viewport, to_world: Array, sight: Sight | None = None
    ) -> Plan | None:
        follows = self._follows(viewport)
        if not follows:
            self._replanners.pop(viewport.key, None)
        replanner = self._replanners.setdefault(viewport.key if follows else None, Replanner())
        views = self._views(viewport, to_world)

        def start(moves: Sequence[Array]) -> Planning:
            moved = Views.of((viewport.view, to_world @ move) for move in moves)
            inputs = self._plan_inputs(moved if follows else views, follows)
            return inputs.start(self._cache, self._budget())

        on_screen = follows and self._inputs.scene.settings.mode == "screen"
        key = self._plan_key(), follows, views
        self.plan = replanner.latest(key, start, viewport.patience, sight if on_screen else None)
        return self.plan

    def _face_materials(self) -> Array:
        snapshot = self._inputs.snapshot
        return np.asarray(np.clip(snapshot.material_indices(), 0, len(snapshot.materials)))

    def _pose(self, device: Device) -> GpuSurface:
        if self._uploaded is None or self._uploaded.surface is not self._posed:
            self._uploaded = GpuSurface(device, self._posed, self.uvs, self._face_materials())
        return self._uploaded

    def mesh(self, device: Device, viewport: Viewport, to_world: Array) -> GpuMesh | None:
        """What to draw in this viewport, or None until the first plan is ready."""
        to_clip = viewport.projection @ viewport.to_eye @ to_world
        setup = self._plan_key(), viewport.projection.tobytes(), viewport.view.focal
        sight = Sight(self._pose(device), to_clip, setup)
        if (plan := self._latest_plan(viewport, to_world, sight)) is None:
            return None
        if viewport.key not in self._by_viewport:
            self._by_viewport[viewport.key] = Tessellator()
        tessellator: Tessellator = self._by_viewport[viewport.key]
        return tessellator.mesh(plan, sight)
