"""What Blender and the add-on are in the middle of."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import bpy

from .pacing import Schedule


@dataclass
class _Activity:
    rendering: bool = False
    built_layers: set[tuple[str, str]] = field(default_factory=set)
    """The view layers that have their results for the frame being rendered."""
    paused: bool = False
    missed: set[int] = field(default_factory=set)
    """Objects whose geometry changed while updates were paused."""
    edited_meshes: set[int] = field(default_factory=set)
    """Objects that changed in Edit Mode."""
    object_count: int = 0
    schedule: Schedule = field(default_factory=Schedule)
    postponed: set[int] = field(default_factory=set)
    """Micro-meshes that playback has left behind."""


activity = _Activity()


@contextmanager
def paused() -> Iterator[None]:
    """Handlers only take note of changes inside this."""
    before, activity.paused = activity.paused, True
    try:
        yield
    finally:
        activity.paused = before


def is_rendering() -> bool:
    return activity.rendering or bpy.app.is_job_running("RENDER")
