"""A micro-mesh as the preview draws it."""

import dataclasses
import time
from dataclasses import dataclass

import numpy as np

from microtess.core import Array
from microtess.plan import Plan
from microtess.preview.meshes import Device, GpuMesh
from microtess.preview.placed import PlacedMesh

from ..inputs.cameras import Views
from ..rebuild.stages import PlanInputs
from .meshes import PreviewMesh, Viewport

# Levels and colours are renewed on the CPU, which then rests this many times as long.
REST = 3


@dataclass
class _Placing:
    mesh: PlacedMesh | None = None
    made_from: object = None
    due: float = 0.0
    postponed: bool = False


class MicroPreviewMesh(PreviewMesh):
    @property
    def is_planning(self) -> bool:
        return super().is_planning or any(each.postponed for each in self._by_viewport.values())

    def take_news(self) -> bool:
        news = super().take_news()
        for each in self._by_viewport.values():
            if each.postponed and time.perf_counter() >= each.due:
                news, each.postponed = True, False
        return news

    def _budget(self) -> int:
        settings = self._inputs.scene.settings
        return min(settings.max_triangles, settings.viewport_triangles)

    def _plan_inputs(self, views: Views, follows: bool) -> PlanInputs:
        return dataclasses.replace(self._inputs.fill.plan, views=views)

    def _place(self, device: Device, plan: Plan, views: Views) -> PlacedMesh:
        """Fills the plan on the CPU, with colours filtered for the first view if there is one."""
        inputs, materials = self._inputs, self._face_materials()
        assert inputs.surface.micro
        own, slots = inputs.scene.micromesh.get("material"), inputs.snapshot.materials
        if own is None or own not in slots:
            return PlacedMesh(device, plan, materials, None, None, self.uvs)
        materials = np.full_like(materials, slots.index(own))
        colouring = inputs.surface.micro.model.colouring
        return PlacedMesh(
            device, plan, materials, colouring, next(iter(views.placed()), None), None
        )

    def mesh(self, device: Device, viewport: Viewport, to_world: Array) -> GpuMesh | None:
        placing = self._by_viewport.setdefault(viewport.key, _Placing())
        placing.postponed = time.perf_counter() + viewport.patience < placing.due
        if not placing.postponed and (plan := self._latest_plan(viewport, to_world)):
            started = time.perf_counter()
            views = self._views(viewport, to_world) if self._inputs.fill.filters_colour else Views()
            made_from = plan, views, self._inputs.fill.carried.key
            if placing.made_from != made_from:
                placing.mesh = self._place(device, plan, views)
                placing.made_from = made_from
                now = time.perf_counter()
                placing.due = now + REST * (now - started)
        return placing.mesh and placing.mesh.mesh(self._pose(device))
