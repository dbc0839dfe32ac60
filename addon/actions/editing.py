"""What the operators and the command do to a modifier.

Long actions are generators of progress, so that the window can draw and cancel between steps.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.progress import Work
from microtess.settings import SETTINGS, sized_defaults, with_implied_mode

from ..blender import arrays
from ..inputs import cameras, images, material_bakes, materials
from ..inputs.snapshot import cage_mesh
from ..modifier import hidden, modifiers
from ..rebuild import handlers, update
from ..rebuild.runtime import activity, is_rendering, paused

Steps = Work[None]
MEASURED_FACES, SAMPLED_FACES = 50_000, 10_000


@contextmanager
def naming(obj: Any) -> Iterator[None]:
    try:
        yield
    except MicrotessError as error:
        if str(error).startswith(f"'{obj.name}'"):
            raise
        raise type(error)(f"'{obj.name}': {error}") from None


@contextmanager
def keeping_frame(scene: Any) -> Iterator[None]:
    frame, subframe = scene.frame_current, scene.frame_subframe
    try:
        yield
    finally:
        scene.frame_set(frame, subframe=subframe)


def _sized_settings(obj: Any, units: str) -> dict[str, Any]:
    """A first look that suits this object, whatever its size."""
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh = evaluated.to_mesh()
    points, faces = arrays.named(mesh, "position", "FLOAT_VECTOR"), len(mesh.polygons)
    count = len(mesh.loops) - 2 * faces
    if faces <= MEASURED_FACES:
        triangles = arrays.read(mesh.loop_triangles, "vertices", np.int32, 3)
    else:
        # Two digits need only some of them.
        chosen = np.random.default_rng(0).integers(faces, size=SAMPLED_FACES)
        corners = arrays.face_starts(mesh)[chosen, None] + np.arange(3)
        points = points[arrays.named(mesh, ".corner_vert", "INT")[corners.ravel()]]
        triangles = np.arange(corners.size).reshape(-1, 3)
    local = np.nan_to_num(points, posinf=0, neginf=0).astype(float)
    evaluated.to_mesh_clear()
    scene = bpy.context.scene
    values: dict[str, Any] = {"reference_frame": scene.frame_current}
    if not faces or not np.ptp(local):
        return values
    # A matrix product would leave numpy's threads spinning while the core's need the CPUs.
    world = np.einsum("ij,kj->ik", local, np.array(obj.matrix_world)[:3, :3])
    a, b, c = world[triangles.T]
    area, diagonal = (
        np.linalg.norm(np.cross(b - a, c - a), axis=1).mean() * count / 2,
        np.linalg.norm(np.ptp(world, axis=0)),
    )
    values |= sized_defaults(float(area), float(diagonal), faces)
    size = diagonal if units == "world" else np.linalg.norm(np.ptp(local, axis=0))
    values["strength"] = float(f"{size / 60:.1g}")
    values["factor"] = min(max(round(math.sqrt(200_000 / count)), 2), 64)
    if diagonal > 0:
        away = (
            (scene.camera.matrix_world.translation - obj.matrix_world.translation).length
            if scene.camera
            else 0
        )
        values["near"] = float(f"{max(away - diagonal / 2, diagonal / 10):.2g}")
        values["far"] = float(f"{1.2 * values['near'] + 2 * diagonal:.2g}")
    return values


def _record_path(modifier: Any) -> Steps:
    scene, views = bpy.context.scene, []
    frames = range(scene.frame_start, scene.frame_end + 1)
    with paused(), keeping_frame(scene):
        for done, frame in enumerate(frames):
            scene.frame_set(frame)
            depsgraph = bpy.context.evaluated_depsgraph_get()
            settings = modifiers.read_settings(modifier)
            views += cameras.current_views(
                modifier.id_data.evaluated_get(depsgraph), settings, depsgraph
            )
            yield done / len(frames)
    cameras.save_path(hidden.store(modifier), views, settings, frames)


def bake(modifier: Any) -> None:
    obj, store = modifier.id_data, hidden.store(modifier)
    with paused():
        for part in update.status_of(modifier).unbaked:
            depsgraph = bpy.context.evaluated_depsgraph_get()
            with cage_mesh(
                obj.evaluated_get(depsgraph), obj.modifiers.find(modifier.name), depsgraph
            ) as mesh:
                cage = mesh.copy()
            material_bakes.bake(store, obj, cage, part.material, list(part.slots))


def _look(ours: list[Any]) -> None:
    with paused():
        depsgraph = bpy.context.evaluated_depsgraph_get()
    handlers.update_viewport(depsgraph, {each.id_data.session_uid for each in ours}, edited=True)


def _catch_up(modifier: Any) -> Steps:
    """Does what handlers cannot, since it steps through frames or renders."""
    needs = set(update.status_of(modifier).outdated)
    if "reference" in needs:
        with keeping_frame(bpy.context.scene):
            bpy.context.scene.frame_set(modifiers.read_values(modifier)["reference_frame"])
    if "path" in needs:
        yield from _record_path(modifier)
    if "bake" in needs:
        bake(modifier)


def settle(ours: list[Any], record_paths: bool = False) -> Steps:
    """Records and bakes whatever the results need, waits for them, and raises the first error.

    It takes many modifiers at once, since each look evaluates the scene.
    """
    if is_rendering():
        raise MicrotessError("A render is running; wait for it to end.")
    images.unsaved_may_have_changed()
    statuses = [update.status_of(modifier) for modifier in ours]
    for modifier, status in zip(ours, statuses, strict=True):
        status.stop_planning()
        hidden.provide(modifier)
        with naming(modifier.id_data):
            settings = modifiers.read_settings(modifier)
            if record_paths and settings.uses_view and settings.view == "path":
                yield from _record_path(modifier)
    _look(ours)
    if outdated := [modifier for modifier in ours if update.status_of(modifier).outdated]:
        for modifier in outdated:
            with naming(modifier.id_data):
                yield from _catch_up(modifier)
        _look(outdated)
    try:
        for modifier, status in zip(ours, statuses, strict=True):
            while status.planning:
                if status.planning.wait(0.05):
                    _look([modifier])
                else:
                    yield status.planning.progress
            if status.error:
                raise MicrotessError(f"'{modifier.id_data.name}': {status.error}")
    finally:
        for status in statuses:
            status.cancel_planning()


def _with_mode(modifier: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    mode = modifiers.read_values(modifier)["mode"]
    fits = all(mode in SETTINGS[name].modes for name in values)
    return dict(values) if fits else with_implied_mode(values)


def configure(ours: list[Any], values: Mapping[str, Any]) -> Steps:
    """After an error or Esc, the earlier settings return."""
    for modifier in ours:
        if values and modifiers.is_frozen(modifier):
            raise MicrotessError(
                f"'{modifier.id_data.name}': The modifier is frozen; unfreeze it first."
            )
    with ExitStack() as undoing:
        for modifier in ours:
            changes, before = _with_mode(modifier, values), modifiers.read_values(modifier)
            undoing.callback(
                modifiers.write_values, modifier, {name: before[name] for name in changes}
            )
            modifiers.write_values(modifier, changes)
        yield from settle(
            ours, record_paths=not values or bool({"view", "camera", "mode"} & set(values))
        )
        undoing.pop_all()


def add(objects: list[Any], values: Mapping[str, Any]) -> Steps:
    """Objects that have the modifier already only get the settings."""
    units = values.get("units", SETTINGS["units"].default)
    sized = {
        obj: _sized_settings(obj, units) for obj in objects if not modifiers.main_modifier(obj)
    }
    for obj in sized:
        if obj.library:
            raise MicrotessError(
                f"'{obj.name}' is linked; make it local, or make a library override."
            )
    added: list[Any] = []
    with ExitStack() as undoing:
        undoing.callback(remove, added)
        for obj, defaults in sized.items():
            added.append(modifiers.add(obj))
            modifiers.write_values(added[-1], defaults | with_implied_mode(values))
        yield from configure([modifiers.main_modifier(obj) for obj in objects], values)
        undoing.pop_all()


def remove(ours: list[Any]) -> None:
    for modifier in ours:
        if modifier.id_data.library or (
            modifier.id_data.override_library and modifier.is_override_data
        ):
            raise MicrotessError(
                f"'{modifier.id_data.name}' has the modifier from a library; make it local first."
            )
    for modifier in ours:
        modifiers.stop_following_frames(modifier)
        modifier.id_data.modifiers.remove(modifier)
    hidden.collect_garbage()
    materials.remove_unneeded_gates()


@contextmanager
def full_density(ours: list[Any]) -> Iterator[None]:
    """Settle them inside this. The window's budget returns afterwards."""
    statuses = [update.status_of(modifier) for modifier in ours]
    objects = {modifier.id_data.session_uid for modifier in ours}
    for status in statuses:
        status.final = True
    try:
        yield
    finally:
        for status in statuses:
            status.final = False
        activity.missed |= objects
