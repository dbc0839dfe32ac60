"""Turns a modifier's full-density result into the object's own mesh."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from microtess import MicrotessError

from ..modifier import modifiers
from ..rebuild import scheduler, shading
from ..rebuild.runtime import paused
from . import dense, editing, settling
from .steps import Steps, naming


def apply(ours: list[Any], every_level: bool = True) -> Steps:
    """Applies each modifier and those above it, except armatures, which go on posing the mesh.
    Shape keys are kept. An error or Esc leaves all objects as they were. Without `every_level`, a
    micro-mesh keeps only the levels that its view needs."""
    for modifier in ours:
        with naming(modifier.id_data):
            _check(modifier)
    consumed = {modifier: _consumed_by(modifier) for modifier in ours}
    captured = []
    with ExitStack() as undoing:
        with scheduler.full_density(ours, every_level):
            for modifier in ours:
                with _alone(modifier.id_data, consumed[modifier]):
                    yield from settling.settle([modifier])
                    with paused(), naming(modifier.id_data):
                        captured.append(dense.capture(modifier.id_data, editable=True))
                undoing.callback(bpy.data.meshes.remove, captured[-1].mesh)
        undoing.pop_all()
    for modifier, result in zip(ours, captured, strict=True):
        _take_over(modifier.id_data, result)
        shading.adopt(modifier.id_data, modifiers.render_materials(modifier))
        for each in consumed[modifier][:-1]:
            modifier.id_data.modifiers.remove(each)
    editing.remove(ours)


def _check(modifier: Any) -> None:
    obj = modifier.id_data
    if obj.mode != "OBJECT" or obj.library or obj.override_library:
        raise MicrotessError(
            "Only a local object in Object Mode can be applied; switch modes or make it local."
        )
    if not modifier.show_viewport or obj.hide_viewport:
        raise MicrotessError("The modifier is disabled in the viewport; enable it first.")


def _consumed_by(modifier: Any) -> list[Any]:
    """The modifiers that go into the mesh, ending with ours."""
    upper = [*modifiers.above(modifier), modifier]
    return [each for each in upper if each.show_viewport and each.type != "ARMATURE"]


@contextmanager
def _alone(obj: Any, chosen: list[Any]) -> Iterator[None]:
    """Switches the object's other modifiers off for a while."""
    resting = [each for each in obj.modifiers if each.show_viewport and each not in chosen]
    try:
        for each in resting:
            each.show_viewport = False
        yield
    finally:
        for each in resting:
            each.show_viewport = True


def _take_over(obj: Any, result: dense.Captured) -> None:
    old, name = obj.data, obj.data.name
    # Drivers elsewhere may read the old mesh's shape keys, so that mesh stays if it can.
    obj.data = dense.in_likeness(result, obj, reuse=old.users == 1 and not old.library)
    if not old.users:
        bpy.data.meshes.remove(old)
    obj.data.name = name
