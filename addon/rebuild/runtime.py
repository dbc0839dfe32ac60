"""The one owner of run-time state. Nothing here is saved, and loading a file replaces all of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import bpy

from microtess.textures import Cache

from ..inputs.scene import Purpose
from ..inputs.sources import Sources
from ..modifier.hidden import ModifierId, modifier_id
from .pacing import Pacer
from .stages import StageCache
from .status import Status

FrontEnd = TypeVar("FrontEnd")


@dataclass
class Runtime:
    """Objects are known by their session_uid, which lasts through renaming and undo."""

    sources: Sources = field(default_factory=Sources)
    maps: Cache[Any] = field(default_factory=lambda: Cache(1 << 30))
    viewport: dict[ModifierId, Status] = field(default_factory=dict)
    render: dict[ModifierId, Status] = field(default_factory=dict)
    claims: dict[int, ModifierId] = field(default_factory=dict)
    """Which modifier each binding serves: Shift+D and Copy to Selected leave two with the same."""
    previewed: set[ModifierId] = field(default_factory=set)
    exporting: set[ModifierId] = field(default_factory=set)

    dirty: set[int] = field(default_factory=set)
    """Objects whose cage must be read again."""
    edited_meshes: set[int] = field(default_factory=set)
    """Objects that changed in Edit Mode."""
    pacer: Pacer = field(default_factory=Pacer)
    object_count: int = 0
    paused: bool = False
    rendering: bool = False
    built_layers: set[tuple[str, str]] = field(default_factory=set)
    """The view layers that have their results for the frame being rendered."""

    closing: ExitStack = field(default_factory=ExitStack)
    """What front ends must do before this is replaced."""
    _front_ends: dict[type, Any] = field(default_factory=dict)

    def front_end(self, kind: type[FrontEnd]) -> FrontEnd:
        """The one instance of a class in which a front end keeps its own state."""
        if kind not in self._front_ends:
            self._front_ends[kind] = kind()
        return self._front_ends[kind]

    def status(self, modifier: Any, render: bool = False) -> Status:
        statuses, key = self.render if render else self.viewport, modifier_id(modifier)
        if key not in statuses:
            statuses[key] = Status(StageCache(self.maps))
        return statuses[key]

    def peek(self, modifier: Any) -> Status:
        """The viewport's status, without making the modifier known."""
        return self.viewport.get(modifier_id(modifier)) or Status(StageCache(self.maps))

    def purpose(self, modifier: Any, render: bool = False) -> Purpose:
        """Whom the modifier's mesh is for just now, in a render's depsgraph or the viewport's."""
        if render:
            # Some exporters evaluate as a render would.
            return Purpose.RENDER if self.rendering else Purpose.EXPORT
        if modifier_id(modifier) in self.exporting:
            return Purpose.EXPORT
        return Purpose.PREVIEW if modifier_id(modifier) in self.previewed else Purpose.VIEWPORT

    def forget_statuses(self, keep: set[ModifierId]) -> None:
        for statuses in (self.viewport, self.render):
            for key in statuses.keys() - keep:
                statuses.pop(key).drop_plan()


_current = Runtime()


def current() -> Runtime:
    return _current


def replace() -> None:
    global _current
    _current.closing.close()
    _current.forget_statuses(keep=set())
    _current = Runtime()


@contextmanager
def paused() -> Iterator[None]:
    """Handlers only take note of changes inside this."""
    state = _current
    before, state.paused = state.paused, True
    try:
        yield
    finally:
        state.paused = before


def quiet_depsgraph() -> Any:
    """The viewport's depsgraph, evaluated without updating any result."""
    with paused():
        return bpy.context.evaluated_depsgraph_get()


def is_rendering() -> bool:
    """Includes a viewport render, which calls no render handlers."""
    return _current.rendering or bpy.app.is_job_running("RENDER")
