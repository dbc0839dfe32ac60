"""What the operators and the command do to a modifier.

Long actions are generators of progress, so that the window can draw and cancel between steps.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.settings import BY_VIEW, SETTINGS, sized_defaults, with_implied_mode

from . import arrays, baking, cameras, handlers, hidden, images, materials, update
from . import modifier as modifiers
from .activity import activity, is_rendering, paused
from .snapshot import cage_mesh

Steps = Iterator[float]


def finish(steps: Steps) -> None:
    for _ in steps:
        pass


@contextmanager
def naming(obj: Any) -> Iterator[None]:
    try:
        yield
    except MicrotessError as error:
        raise type(error)(f"'{obj.name}': {error}") from None


@contextmanager
def keeping_frame(scene: Any) -> Iterator[None]:
    frame, subframe = scene.frame_current, scene.frame_subframe
    try:
        yield
    finally:
        scene.frame_set(frame, subframe=subframe)


def _sized_settings(obj: Any) -> dict[str, Any]:
    """A first look that suits this object, whatever its size."""
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh = evaluated.to_mesh()
    local = np.nan_to_num(
        arrays.read(mesh.vertices, "co", np.float32, 3), posinf=0, neginf=0
    ).astype(float)
    triangles, faces = arrays.read(mesh.loop_triangles, "vertices", np.int32, 3), len(mesh.polygons)
    evaluated.to_mesh_clear()
    scene = bpy.context.scene
    values: dict[str, Any] = {"reference_frame": scene.frame_current}
    if not faces or not np.ptp(local):
        return values
    world = local @ np.array(obj.matrix_world)[:3, :3].T
    a, b, c = world[triangles.T]
    area, diagonal = (
        np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2,
        np.linalg.norm(np.ptp(world, axis=0)),
    )
    values |= sized_defaults(float(area), float(diagonal), faces)
    values["strength"] = float(f"{np.linalg.norm(np.ptp(local, axis=0)) / 60:.1g}")
    values["factor"] = min(max(round(math.sqrt(200_000 / len(triangles))), 2), 64)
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
    scene, sights = bpy.context.scene, []
    frames = range(scene.frame_start, scene.frame_end + 1)
    with paused(), keeping_frame(scene):
        for done, frame in enumerate(frames):
            scene.frame_set(frame)
            depsgraph = bpy.context.evaluated_depsgraph_get()
            settings = modifiers.read_settings(modifier)
            sights += cameras.current_sights(
                modifier.id_data.evaluated_get(depsgraph), settings, depsgraph
            )
            yield done / len(frames)
    cameras.save_path(hidden.store(modifier), sights, cameras.path_key(scene, settings))


def bake(modifier: Any) -> None:
    obj, store = modifier.id_data, hidden.store(modifier)
    with paused():
        for part in update.status_of(modifier).unbaked:
            depsgraph = bpy.context.evaluated_depsgraph_get()
            with cage_mesh(
                obj.evaluated_get(depsgraph), obj.modifiers.find(modifier.name), depsgraph
            ) as mesh:
                cage = mesh.copy()
            baking.bake(store, obj, cage, part.material, list(part.slots))


def _look(modifier: Any) -> None:
    with paused():
        depsgraph = bpy.context.evaluated_depsgraph_get()
    handlers.update_viewport(depsgraph, {modifier.id_data.session_uid}, edited=True)


def settle(modifier: Any, record_path: bool = False) -> Steps:
    """Records and bakes whatever the result needs, waits for it, and raises its error."""
    if is_rendering():
        raise MicrotessError("A render is running; wait for it to end.")
    status, settings = update.status_of(modifier), modifiers.read_settings(modifier)
    status.stop_planning()
    images.unsaved_may_have_changed()
    hidden.provide(modifier)
    if record_path and settings.mode in BY_VIEW and settings.view == "path":
        yield from _record_path(modifier)
    _look(modifier)
    needs = set(status.outdated)
    if "reference" in needs:
        with keeping_frame(bpy.context.scene):
            bpy.context.scene.frame_set(settings.reference_frame)
    if "path" in needs:
        yield from _record_path(modifier)
    if "bake" in needs:
        bake(modifier)
    if needs:
        _look(modifier)
    try:
        while status.planning:
            if status.planning.wait(0.05):
                _look(modifier)
            else:
                yield status.planning.progress
    finally:
        if status.planning:
            status.stop_planning()
    if status.error:
        raise MicrotessError(status.error)


def configure(modifier: Any, values: Mapping[str, Any]) -> Steps:
    """On an error, the earlier settings return."""
    values = (
        dict(values)
        if "mode" in values or _fits_mode(modifier, values)
        else with_implied_mode(values)
    )
    before = {
        name: value for name, value in modifiers.read_values(modifier).items() if name in values
    }
    try:
        modifiers.write_values(modifier, values)
        yield from settle(
            modifier, record_path=not values or bool({"view", "camera", "mode"} & set(values))
        )
    except MicrotessError:
        modifiers.write_values(modifier, before)
        raise


def _fits_mode(modifier: Any, values: Mapping[str, Any]) -> bool:
    mode = modifiers.read_values(modifier)["mode"]
    return all(mode in SETTINGS[name].modes for name in values)


def add(obj: Any, values: Mapping[str, Any]) -> Steps:
    """An object that has the modifier already gets the new settings."""
    if modifier := modifiers.main_modifier(obj):
        yield from configure(modifier, values)
        return
    if obj.library:
        raise MicrotessError("The object is linked; make it local, or make a library override.")
    values = _sized_settings(obj) | with_implied_mode(values)
    with paused():
        modifier = modifiers.add(obj)
    try:
        yield from configure(modifier, {"mode": "edge_length"} | values)
    except MicrotessError:
        remove(modifier)
        raise


def remove(modifier: Any) -> None:
    modifiers.set_frozen(modifier, None)
    modifier.id_data.modifiers.remove(modifier)
    hidden.collect_garbage()
    materials.remove_unneeded_gates()


@contextmanager
def full_density(ours: list[Any]) -> Iterator[None]:
    """Settle each modifier inside this. The window's budget returns afterwards."""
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
