"""Exports results at full density. The panel and the command both come through here."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy

from microtess.formats.kinds import ANIMATED, format_of
from microtess.game.options import Options
from microtess.progress import Work
from microtess.writing import refuse_input

from ..modifier import hidden, modifiers
from ..rebuild import scheduler
from . import files, for_games, settling


@dataclass(frozen=True)
class Request:
    path: Path
    selected: bool = False
    """Only the selected objects, in place of the whole scene."""
    every_level: bool = True
    """Micro-meshes keep all levels, not only those that their view needs."""
    frames: range | None = None
    """One animated file if the format can be that, or else a numbered file for each frame."""
    protected: Collection[Path] = ()
    """Files that must not be overwritten."""
    copies: Mapping[Any, Any] = field(default_factory=dict)
    """Objects without a modifier, each with the object whose result it shares."""
    game: Options = field(default_factory=Options)


@dataclass
class Outcome:
    paths: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    lod_triangles: list[int] = field(default_factory=list)


def export(
    ours: list[Any], request: Request, when_built: Callable[[], None] = lambda: None
) -> Work[Outcome]:
    """Builds the results, calls `when_built`, and writes them. The scene is left as it was."""
    request.game.check(format_of(request.path), request.frames is not None)
    with _in_object_mode(), as_rendered(ours), scheduler.full_density(ours, request.every_level):
        yield from settling.settle(ours)
        when_built()
        return (yield from _write_for_games(request)) if request.game else _write(request)


def _write_for_games(request: Request) -> Work[Outcome]:
    files.refuse_failures(request.selected)
    with ExitStack() as undoing:
        prepared = yield from for_games.prepare(
            request.game, request.path, request.selected, request.copies, undoing
        )
        written = _write(dataclasses.replace(request, copies=prepared.copies))
    return Outcome(written.paths, prepared.warnings + written.warnings, prepared.triangles)


def _write(request: Request) -> Outcome:
    path, frames, protected = request.path, request.frames, request.protected
    if frames is None or format_of(path) in ANIMATED:
        warnings = files.save(
            path, protected, selected=request.selected, frames=frames, copies=request.copies
        )
        return Outcome([path], warnings)
    outcome = Outcome()
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        outcome.paths.append(_numbered(path, frame))
        refuse_input(outcome.paths[-1], protected)
        files.save(outcome.paths[-1], protected, selected=request.selected, posed=True)
    return outcome


def _numbered(path: Path, frame: int) -> Path:
    stem = path.stem if "#" in path.stem else f"{path.stem}_####"
    return path.with_stem(re.sub(r"#+", lambda marks: f"{frame:0{len(marks[0])}}", stem))


@contextmanager
def _in_object_mode() -> Iterator[None]:
    active = bpy.context.active_object
    mode = active.mode if active and active.type == "MESH" else "OBJECT"
    if mode == "OBJECT":
        yield
        return
    bpy.ops.object.mode_set(mode="OBJECT")
    try:
        yield
    finally:
        bpy.ops.object.mode_set(mode=mode)


@contextmanager
def as_rendered(ours: list[Any]) -> Iterator[None]:
    """Shows the modifiers that are on only in renders, which some exporters would leave out."""
    unseen = [each for each in ours if each.show_render and not each.show_viewport]
    # They may be applied meanwhile.
    ids = set(map(hidden.modifier_id, unseen))
    for modifier in unseen:
        modifier.show_viewport = True
    try:
        yield
    finally:
        for modifier in modifiers.all_modifiers():
            if hidden.modifier_id(modifier) in ids:
                modifier.show_viewport = False
