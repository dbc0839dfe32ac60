"""A micro-mesh as the preview draws it."""

import time
from dataclasses import dataclass

import numpy as np

from microtess.core import Array
from microtess.plan import Plan, Planning
from microtess.preview.meshes import Device, GpuMesh
from microtess.preview.placed import PlacedMesh
from microtess.views import PlacedView

from ..inputs import cameras
from .meshes import Subject, Viewport

# Levels and colours are renewed on the CPU, which then rests this many times as long.
REST = 3


@dataclass
class _Placing:
    mesh: PlacedMesh | None = None
    made_from: object = None
    due: float = 0.0
    postponed: bool = False


class MicroSubject(Subject):
    @property
    def is_planning(self) -> bool:
        return super().is_planning or any(each.postponed for each in self._by_viewport.values())

    def take_news(self) -> bool:
        news = super().take_news()
        for each in self._by_viewport.values():
            if each.postponed and time.perf_counter() >= each.due:
                news, each.postponed = True, False
        return news

    def _start_planning(self, views: list[PlacedView]) -> Planning:
        settings = self._recipe.settings
        budget = min(settings.max_triangles, settings.viewport_triangles)
        return self._recipe.start_planning(budget, views)

    def _place(self, device: Device, plan: Plan, placed_view: PlacedView | None) -> PlacedMesh:
        recipe, materials = self._recipe, self._face_materials()
        assert recipe.micro and recipe.around.block
        own, slots = recipe.around.block.get("material"), recipe.snapshot.materials
        if own is None or own not in slots:
            return PlacedMesh(device, plan, materials, None, None, self.uvs)
        materials = np.full_like(materials, slots.index(own))
        return PlacedMesh(device, plan, materials, recipe.micro.model.colouring, placed_view, None)

    def mesh(self, device: Device, viewport: Viewport, to_world: Array) -> GpuMesh | None:
        placing = self._by_viewport.setdefault(viewport.key, _Placing())
        placing.postponed = time.perf_counter() + viewport.patience < placing.due
        if not placing.postponed and (plan := self._latest_plan(viewport, to_world)):
            filters = self._recipe.around.filter_view is not None
            views, started = self._views(viewport, to_world)[:filters], time.perf_counter()
            if placing.made_from != (made_from := (plan, cameras.as_rows(views).tobytes())):
                placing.mesh = self._place(device, plan, views[0] if views else None)
                placing.made_from, now = made_from, time.perf_counter()
                placing.due = now + REST * (now - started)
        return placing.mesh and placing.mesh.mesh(self._pose(device))
