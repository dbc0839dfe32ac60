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
from microtess.preview_meshes import Device, GpuMesh, GpuSurface, Tessellator
from microtess.preview_planning import Replanner
from microtess.settings import BY_VIEW
from microtess.surface import Surface

from .. import cameras, relief
from ..recipe import Recipe, maps
from ..snapshot import Pose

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


def _surface(recipe: Recipe, pose: Pose) -> Surface:
    layers = recipe.relief.layers
    projected = pose is not recipe.reference and any(each.uvs is None for each in layers)
    return recipe._surface(
        pose,
        phong=recipe.settings.phong,
        mask=recipe.mask,
        layers=layers,
        face_layers=recipe.relief.face_layers,
        reference=recipe._surface(recipe.reference) if projected else None,
        maps=maps,
    )


class Subject:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._surfaces: dict[int, Surface] = {}
        self._uploaded: GpuSurface | None = None
        self._replanners: dict[Hashable, Replanner] = {}
        self._tessellators: dict[Hashable, Tessellator] = {}
        self.plan: Plan | None = None
        """The last that was drawn."""
        self.follow(recipe)

    def follow(self, recipe: Recipe) -> None:
        """Takes on a new state of the modifier. It needs no GPU."""
        if recipe.cage is not self._recipe.cage:
            self._replanners.clear()
        snapshot, kept = recipe.snapshot, self._surfaces
        self._recipe, self._surfaces = recipe, {}
        shape = digest(
            id(recipe.cage),
            snapshot.carried_key,
            recipe.settings.phong,
            recipe.mask,
            recipe.relief.key(),
        )
        for pose in (recipe.pose, snapshot.pose):
            key = digest(shape, pose.key)
            self._surfaces[key] = self._surfaces.get(key) or kept.get(key) or _surface(recipe, pose)
        self._planned = self._surfaces[digest(shape, recipe.pose.key)]
        self._posed = self._surfaces[digest(shape, snapshot.pose.key)]
        self._plan_key = digest(
            shape,
            recipe.pose.key,
            recipe.density,
            relief.settings_key(recipe.settings),
            recipe.settings.max_triangles,
            recipe.around.stretch,
        )
        self.uvs = snapshot.values(snapshot.render_uv)

    @property
    def is_planning(self) -> bool:
        return any(each.is_busy for each in self._replanners.values())

    def take_news(self) -> bool:
        return True in [each.take_news() for each in self._replanners.values()]

    def keep_only(self, viewports: set[Hashable]) -> None:
        for kept in (self._replanners, self._tessellators):
            for key in kept.keys() - viewports - {None}:
                del kept[key]

    def _follows(self, viewport: Viewport) -> bool:
        settings = self._recipe.settings
        by_scene_camera = settings.view == "camera" and settings.camera is None
        return settings.mode in BY_VIEW and (
            settings.view == "viewport" or (by_scene_camera and viewport.replaces_camera)
        )

    def _latest_plan(self, viewport: Viewport, to_world: Array) -> Plan | None:
        recipe, follows = self._recipe, self._follows(viewport)
        sights = [(viewport.view, to_world)] if follows else recipe.around.sights
        changes: dict[str, Any] = {
            "max_triangles": min(recipe.settings.max_triangles, MOST_TRIANGLES),
            "quads": False,
        }
        if follows and recipe.settings.outside == "delete":
            # A plan lags behind its view, so its holes would show.
            changes["outside"] = "coarsen"
        if not follows:
            self._replanners.pop(viewport.key, None)
        replanner = self._replanners.setdefault(viewport.key if follows else None, Replanner())
        return replanner.latest(
            (self._plan_key, cameras.as_rows(sights).tobytes()),
            lambda: Planning(
                self._planned,
                dataclasses.replace(recipe.settings, **changes),
                to_world=recipe.around.stretch,
                views=sights,
                density=recipe.density,
            ),
            viewport.patience,
        )

    def mesh(self, device: Device, viewport: Viewport, to_world: Array) -> GpuMesh | None:
        """None until the first plan is ready."""
        self.plan = self._latest_plan(viewport, to_world)
        if self.plan is None:
            return None
        if self._uploaded is None or self._uploaded.surface is not self._posed:
            slots = self._recipe.snapshot.values("material_index")
            slots = (
                None if slots is None else np.clip(slots, 0, len(self._recipe.snapshot.materials))
            )
            self._uploaded = GpuSurface(device, self._posed, self.uvs, slots, self._uploaded)
        tessellator = self._tessellators.setdefault(viewport.key, Tessellator())
        to_clip = viewport.projection @ viewport.to_eye @ to_world
        return tessellator.mesh(self._uploaded, self.plan, to_clip)
