"""The one owner of run-time state. Nothing here is saved, and loading a file replaces all of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import bpy

from microtess.textures import Cache

from ..inputs.evaluated import Evaluated
from ..inputs.scene import Purpose
from ..inputs.sources import Sources
from ..modifier.hidden import ModifierId, modifier_id
from .changes import Changes
from .pacing import Pacer
from .stages import StageCache
from .status import Status

FrontEnd = TypeVar("FrontEnd")


@dataclass
class Layer:
    """The state of one view layer, whose depsgraph has results of its own."""

    statuses: dict[ModifierId, Status] = field(default_factory=dict)
    dirty: set[int] = field(default_factory=set)
    """Objects whose cage must be read again."""
    changes: Changes = field(default_factory=Changes)


@dataclass
class Runtime:
    """Objects are known by their session_uid, which lasts through renaming and undo."""

    sources: Sources = field(default_factory=Sources)
    maps: Cache[Any] = field(default_factory=lambda: Cache(1 << 30))
    layers: dict[tuple[int, str], Layer] = field(default_factory=dict)
    """By the scene's session_uid and the view layer's name."""
    temporary: dict[ModifierId, Status] = field(default_factory=dict)
    """In the depsgraph of the present render or export."""
    output_errors: dict[ModifierId, str] = field(default_factory=dict)
    """What failed in the last render or export."""
    claims: dict[int, ModifierId] = field(default_factory=dict)
    """Which modifier each store serves: Shift+D and Copy to Selected leave two with the same."""
    previewed: set[ModifierId] = field(default_factory=set)
    exporting: dict[ModifierId, bool] = field(default_factory=dict)
    """Those being applied or exported, and whether a micro-mesh is to have every level."""

    edited_meshes: set[int] = field(default_factory=set)
    """Objects that changed in Edit Mode."""
    pacer: Pacer = field(default_factory=Pacer)
    drafted_at: float = 0.0
    """When the last draft was ready."""
    to_be_saved: set[ModifierId] = field(default_factory=set)
    """Those whose results are being brought up to date for the file."""
    being_saved: list[tuple[Any, Any]] = field(default_factory=list)
    """Saved objects that hold a result while the file is being written, and their own meshes."""
    object_count: int = 0
    paused: bool = False
    rendering: bool = False
    built_layers: set[tuple[str, str]] = field(default_factory=set)
    """The view layers that have their results for the frame being rendered."""

    # What undo.py must cut before an undo, and what it has cut.
    newest_loaded: int = 0
    """The highest session_uid of the materials that came with the file."""
    unshared: dict[ModifierId, int] = field(default_factory=dict)
    """The frozen collection that a modifier had before it was given a copy."""
    cut_inputs: list[tuple[ModifierId, str, int]] = field(default_factory=list)

    closing: ExitStack = field(default_factory=ExitStack)
    """What front ends must do before this is replaced."""
    _front_ends: dict[type, Any] = field(default_factory=dict)

    def front_end(self, kind: type[FrontEnd]) -> FrontEnd:
        """The one instance of a class in which a front end keeps its own state."""
        if kind not in self._front_ends:
            self._front_ends[kind] = kind()
        return self._front_ends[kind]

    def layer(self, depsgraph: Any = None) -> Layer:
        """That of a view layer's depsgraph, or else the active one."""
        view_layer = depsgraph.view_layer if depsgraph else bpy.context.view_layer
        key = view_layer.id_data.session_uid, view_layer.name
        if key not in self.layers:
            self.layers[key] = Layer()
        return self.layers[key]

    def status(self, modifier: Any) -> Status:
        """In the active view layer."""
        return self._status(self.layer().statuses, modifier)

    def status_in(self, at: Evaluated) -> Status:
        layer = self.layer(at.depsgraph)
        if not at.is_temporary:
            return self._status(layer.statuses, at.modifier)
        key = modifier_id(at.modifier)
        if key not in self.temporary and key in layer.statuses:
            self.temporary[key] = Status(layer.statuses[key].cache.copy())
        return self._status(self.temporary, at.modifier)

    def _status(self, statuses: dict[ModifierId, Status], modifier: Any) -> Status:
        key = modifier_id(modifier)
        if key not in statuses:
            statuses[key] = Status(StageCache(self.maps))
        return statuses[key]

    def peek(self, modifier: Any) -> Status:
        """The status in the active view layer, without making the modifier known."""
        return self.layer().statuses.get(modifier_id(modifier)) or Status(StageCache(self.maps))

    def purpose(self, at: Evaluated, draft: bool = False) -> Purpose:
        """Whom the modifier's mesh is for just now. `draft` says that the user is still editing."""
        key = modifier_id(at.modifier)
        if at.is_temporary:
            return Purpose.RENDER if self.rendering else Purpose.EXPORT
        if key in self.exporting:
            return Purpose.EXPORT
        if draft:
            return Purpose.PREVIEW if key in self.previewed else Purpose.DRAFT
        return Purpose.VIEWPORT

    def forget_statuses(self, keep: set[ModifierId]) -> None:
        for statuses in (*(each.statuses for each in self.layers.values()), self.temporary):
            for key in statuses.keys() - keep:
                statuses.pop(key).drop_plan()

    def renew_statuses(self) -> None:
        """Forgets all that points into Blender's data, and keeps what the stages made."""
        for layer in self.layers.values():
            for key, status in layer.statuses.items():
                status.drop_plan()
                layer.statuses[key] = Status(status.cache)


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
