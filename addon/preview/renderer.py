"""Which modifiers the preview stands in for, and how it draws them."""

from dataclasses import dataclass
from typing import Any

import bpy
import gpu
import numpy as np

from microtess import MicrotessError, core
from microtess.preview import drawing

from ..modifier import hidden, modifiers
from ..rebuild import handlers, update
from ..rebuild.runtime import activity, paused
from . import appearance, fallbacks
from .device import BlenderDevice
from .meshes import Subject, Viewport
from .micro_meshes import MicroSubject


@dataclass
class Role:
    """What has become of one modifier."""

    subject: Subject | None = None
    excuse: str = ""
    """Why its real mesh is shown."""
    failure: str = ""
    """Of the last drawing."""
    stale: bool = True
    triangles: int = 0
    density_range: tuple[float, float] | None = None


def _cannot_show(obstacle: str) -> str:
    return obstacle and f"The preview cannot show {obstacle}."


def _message(error: Exception) -> str:
    return core.OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)


def _display(obj: Any, depsgraph: Any, previewed: bool) -> None:
    """Hides the real mesh on the evaluated copy alone, which neither files nor undo steps hold."""
    evaluated = obj.evaluated_get(depsgraph)
    wanted = "BOUNDS" if previewed else obj.display_type
    if evaluated.is_evaluated and evaluated.display_type != wanted:
        evaluated.display_type = wanted


class Stage:
    def __init__(self) -> None:
        self.roles: dict[tuple[int, int], Role] = {}
        self.version = 0
        """Rises whenever there is something new to draw."""
        self._device = BlenderDevice()
        self._lamps: list[appearance.Lamp] = []

    def role_of(self, modifier: Any) -> Role | None:
        return self.roles.get(hidden.modifier_id(modifier))

    def subjects(self) -> list[Subject]:
        return [role.subject for role in self.roles.values() if role.subject]

    def note_changes(self, depsgraph: Any) -> None:
        changed = {
            each.id.original.session_uid for each in depsgraph.updates if each.is_updated_geometry
        }
        for (owner, _), role in self.roles.items():
            role.stale |= owner in changed

    def hold(self, depsgraph: Any) -> None:
        """Blender makes evaluated copies anew at each edit, and undo forgets the statuses."""
        for modifier in modifiers.all_modifiers():
            if (role := self.role_of(modifier)) and role.subject:
                update.status_of(modifier).previewed = True
                _display(modifier.id_data, depsgraph, True)

    def _cast(self, modifier: Any, role: Role, depsgraph: Any, edited: bool) -> str:
        """Brings the subject up to date, or says why there can be none."""
        if not (role.stale or update.surroundings_changed(modifier, depsgraph)):
            return role.failure or role.excuse
        role.stale, role.failure = False, ""
        self.version += 1
        try:
            if obstacle := fallbacks.of_settings(
                modifier.id_data.evaluated_get(depsgraph), modifier
            ):
                return _cannot_show(obstacle)
            recipe = update.gather(modifier, depsgraph, update.status_of(modifier), edited)
            kind = MicroSubject if recipe.micro else Subject
            if role.subject and type(role.subject) is kind:
                role.subject.follow(recipe)
            else:
                role.subject = kind(recipe)
        except (MicrotessError, MemoryError) as error:
            return _message(error)
        return ""

    def refresh(self, depsgraph: Any, edited: bool) -> None:
        ours = {hidden.modifier_id(each): each for each in modifiers.all_modifiers()}
        self.roles = {key: role for key, role in self.roles.items() if key in ours}
        self._lamps, everywhere = appearance.lamps_of(depsgraph), fallbacks.of_window()
        instanced = fallbacks.instanced_objects(depsgraph)
        for key, modifier in ours.items():
            role = self.roles.setdefault(key, Role())
            obstacle = everywhere or fallbacks.of_object(modifier, depsgraph, instanced)
            role.stale |= bool(obstacle)
            with paused():
                role.excuse = _cannot_show(obstacle) or self._cast(
                    modifier, role, depsgraph, edited
                )
            status = update.status_of(modifier)
            if role.excuse:
                role.subject = None
                self._release(modifier, depsgraph)
            else:
                status.stop_planning()
                status.error = ""
        self.hold(depsgraph)
        if activity.missed:
            handlers.update_viewport(depsgraph, set(), edited)

    def _release(self, modifier: Any, depsgraph: Any) -> None:
        if update.peek_status(modifier).previewed:
            update.status_of(modifier).previewed = False
            self.version += 1
            activity.missed.add(modifier.id_data.session_uid)
            _display(modifier.id_data, depsgraph, False)

    def clear(self, depsgraph: Any) -> None:
        """Gives all modifiers their real meshes back."""
        self.roles.clear()
        for modifier in modifiers.all_modifiers():
            self._release(modifier, depsgraph)

    def draw(
        self, depsgraph: Any, viewport: Viewport, wire: bool, density: bool, space: Any = None
    ) -> None:
        """Into the active framebuffer, in linear light."""
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.depth_mask_set(True)
        gpu.state.blend_set("NONE")
        for modifier in modifiers.all_modifiers():
            role, obj = self.role_of(modifier), modifier.id_data
            if not role or not role.subject or role.failure or not obj.visible_get(viewport=space):
                continue
            try:
                coloured = density and obj == bpy.context.active_object
                self._draw_one(role, obj.evaluated_get(depsgraph), viewport, wire, coloured)
            except (MicrotessError, MemoryError) as error:
                role.failure = _message(error)
            except Exception as error:
                # The gpu module raises plain exceptions for shaders and for lack of memory.
                role.failure = f"The GPU cannot run the preview: {error}"
        gpu.state.depth_mask_set(False)
        gpu.state.depth_test_set("NONE")

    def _draw_one(
        self, role: Role, evaluated: Any, viewport: Viewport, wire: bool, density: bool
    ) -> None:
        assert role.subject
        to_world = np.array(evaluated.matrix_world, float)
        mesh = role.subject.mesh(self._device, viewport, to_world)
        role.triangles = mesh.triangles if mesh else 0
        if mesh is None:
            return
        role.density_range = drawing.density_range(mesh, to_world) if density else None
        slots = [slot.material and slot.material.original for slot in evaluated.material_slots]
        drawing.draw(
            self._device,
            mesh,
            viewport.to_eye @ to_world,
            viewport.projection,
            [
                appearance.material_of(each, role.subject.uvs is not None)
                for each in slots or [None]
            ],
            appearance.main_light(self._lamps, evaluated, viewport.to_eye),
            wire,
            role.density_range,
        )
