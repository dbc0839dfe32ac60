"""Decides which modifiers the preview stands in for, and draws them."""

from dataclasses import dataclass
from typing import Any

import bpy
import gpu
import numpy as np

from microtess import MicrotessError
from microtess.preview import drawing

from ..modifier import hidden, modifiers
from ..rebuild import runtime, scheduler
from ..rebuild.stages import Gathered
from ..rebuild.status import message_of
from . import appearance, fallbacks
from .device import BlenderDevice
from .meshes import PreviewMesh, Viewport
from .micro_meshes import MicroPreviewMesh


@dataclass
class Entry:
    """What the preview makes of one modifier: a mesh to draw, or a reason for having none."""

    mesh: PreviewMesh | None = None
    fallback_reason: str = ""
    """Why its real mesh is shown."""
    failure: str = ""
    """Why the last attempt to draw failed."""
    inputs: Gathered | None = None
    """Those that the mesh has, or that failed."""
    triangles: int = 0
    density_range: tuple[float, float] | None = None


def _cannot_show(obstacle: str) -> str:
    return obstacle and f"The preview cannot show {obstacle}."


def _display(obj: Any, depsgraph: Any, previewed: bool) -> None:
    """Hides the real mesh on the evaluated copy alone, which neither files nor undo steps hold."""
    evaluated = obj.evaluated_get(depsgraph)
    wanted = "BOUNDS" if previewed else obj.display_type
    if evaluated.is_evaluated and evaluated.display_type != wanted:
        evaluated.display_type = wanted


class Renderer:
    def __init__(self) -> None:
        self.entries: dict[tuple[int, int], Entry] = {}
        self.version = 0
        """Rises whenever there is something new to draw."""
        self._device = BlenderDevice()
        self._lamps: list[appearance.Lamp] = []

    def entry_of(self, modifier: Any) -> Entry | None:
        return self.entries.get(hidden.modifier_id(modifier))

    def meshes(self) -> list[PreviewMesh]:
        return [entry.mesh for entry in self.entries.values() if entry.mesh]

    def hold(self, depsgraph: Any) -> None:
        """Hides the real meshes again, since Blender makes evaluated copies anew at each edit."""
        for modifier in modifiers.all_modifiers():
            if (entry := self.entry_of(modifier)) and entry.mesh:
                scheduler.set_previewed(modifier, True)
                _display(modifier.id_data, depsgraph, True)

    def _follow(self, modifier: Any, entry: Entry) -> str:
        """Gives the preview mesh the inputs that the scheduler last read, or says why it cannot."""
        status = runtime.current().peek(modifier)
        inputs = status.inputs
        if inputs is None:
            return status.error or _cannot_show("a modifier that is not set up yet")
        if obstacle := fallbacks.of_inputs(inputs):
            return _cannot_show(obstacle)
        if inputs is entry.inputs:
            return entry.failure
        entry.inputs, entry.failure = inputs, ""
        self.version += 1
        kind = MicroPreviewMesh if inputs.surface.micro else PreviewMesh
        try:
            if entry.mesh and type(entry.mesh) is kind:
                entry.mesh.follow(inputs, status.cache)
            else:
                entry.mesh = kind(inputs, status.cache)
        except (MicrotessError, MemoryError) as error:
            entry.failure = message_of(error)
        return entry.failure

    def refresh(self, depsgraph: Any) -> None:
        ours = {hidden.modifier_id(each): each for each in modifiers.all_modifiers()}
        self.entries = {key: entry for key, entry in self.entries.items() if key in ours}
        self._lamps, everywhere = appearance.lamps_of(depsgraph), fallbacks.of_window()
        instanced = fallbacks.instanced_objects(depsgraph)
        for key, modifier in ours.items():
            entry = self.entries.setdefault(key, Entry())
            obstacle = everywhere or fallbacks.of_object(modifier, depsgraph, instanced)
            entry.fallback_reason = _cannot_show(obstacle) or self._follow(modifier, entry)
            if entry.fallback_reason:
                entry.mesh = None
                entry.inputs = entry.inputs if entry.failure else None
                self._release(modifier, depsgraph)
        self.hold(depsgraph)

    def _release(self, modifier: Any, depsgraph: Any) -> None:
        """Gives a modifier its real mesh back."""
        if hidden.modifier_id(modifier) in runtime.current().previewed:
            scheduler.set_previewed(modifier, False)
            runtime.current().status(modifier).cache.drop("posed surface")
            self.version += 1
            _display(modifier.id_data, depsgraph, False)

    def clear(self, depsgraph: Any) -> None:
        """Gives all modifiers their real meshes back."""
        self.entries.clear()
        for modifier in modifiers.all_modifiers():
            self._release(modifier, depsgraph)

    def draw(
        self, depsgraph: Any, viewport: Viewport, wire: bool, density: bool, space: Any = None
    ) -> None:
        """Draws all preview meshes into the active framebuffer, in linear light."""
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.depth_mask_set(True)
        gpu.state.blend_set("NONE")
        for modifier in modifiers.all_modifiers():
            entry, obj = self.entry_of(modifier), modifier.id_data
            if not entry or not entry.mesh or entry.failure or not obj.visible_get(viewport=space):
                continue
            try:
                coloured = density and obj == bpy.context.active_object
                self._draw_one(entry, obj.evaluated_get(depsgraph), viewport, wire, coloured)
            except (MicrotessError, MemoryError) as error:
                entry.failure = message_of(error)
            except Exception as error:
                # The gpu module raises plain exceptions for shaders and for lack of memory.
                entry.failure = f"The GPU cannot run the preview: {error}"
        gpu.state.depth_mask_set(False)
        gpu.state.depth_test_set("NONE")

    def _draw_one(
        self, entry: Entry, evaluated: Any, viewport: Viewport, wire: bool, density: bool
    ) -> None:
        assert entry.mesh
        to_world = np.array(evaluated.matrix_world, float)
        mesh = entry.mesh.mesh(self._device, viewport, to_world)
        entry.triangles = mesh.triangles if mesh else 0
        if mesh is None:
            return
        entry.density_range = drawing.density_range(mesh, to_world) if density else None
        slots = [slot.material and slot.material.original for slot in evaluated.material_slots]
        drawing.draw(
            self._device,
            mesh,
            viewport.to_eye @ to_world,
            viewport.projection,
            [appearance.material_of(each, entry.mesh.uvs is not None) for each in slots or [None]],
            appearance.main_light(self._lamps, evaluated, viewport.to_eye),
            wire,
            entry.density_range,
        )
