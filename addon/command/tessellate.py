"""`microtess tessellate`."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.command import targets
from microtess.command.arguments import given_settings
from microtess.command.running import Announce, Job, Report
from microtess.command.targets import Pairing
from microtess.formats.kinds import format_of
from microtess.progress import finish
from microtess.settings import BY_VIEW, SETTINGS, with_implied_mode

from ..actions import applying, editing, exporting, files, freezing, settling
from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..tasks import checking, presets
from . import budget, drivers, idle_flags
from .inputs import chosen_objects, load_image, with_check

# Settings under which the relief depends on how an object is turned or scaled.
IN_WORLD = ("tile_size", "skip_bottom", "skip_top", "skip_holes", "fade")


def jobs(arguments: argparse.Namespace) -> list[Job]:
    return targets.jobs(arguments, process)


def process(
    pairing: Pairing, arguments: argparse.Namespace, inputs: list[Path], announce: Announce
) -> Report:
    targets.game_options(arguments).check(format_of(pairing.target), arguments.frames is not None)
    warnings, kind = _load(pairing, arguments), format_of(pairing.target)
    given, preset, scene = _given(arguments, warnings), arguments.preset, bpy.context.scene
    values = presets.values_of(preset, given) if preset else given
    if arguments.frames:
        # Never narrowed, so that a camera path is the same for every share of a shot.
        scene.frame_start = min(scene.frame_start, arguments.frames[0])
        scene.frame_end = max(scene.frame_end, arguments.frames[-1])
    objects = chosen_objects(arguments.objects)
    # These presets scale or replace each object that they are given.
    may_share = not arguments.frames and preset not in ("terrain", "micromesh")
    copies = _copies(objects, values) if kind in files.SHARING and may_share else {}
    objects = [each for each in objects if each not in copies]
    total = _file_budget(objects, values, kind)
    if kind != ".blend" and preset != "micromesh" and not any(modifiers.all_modifiers(objects)):
        # No other format holds render materials, nor what they would read from the result.
        given["bump"] = False
    added = _add(objects, given, preset, total)
    ours = [modifiers.main_modifier(obj) for obj in added.objects]
    if total:
        with exporting.as_rendered(ours):
            budget.share(ours, copies, total)
    warnings += [*added.warnings, *idle_flags.warnings(arguments, ours, kind, added.baked)]
    request = exporting.Request(
        pairing.target,
        # A micro-mesh keeps every level, unless a flag asks for a density.
        every_level="mode" not in with_implied_mode(given_settings(arguments)),
        frames=arguments.frames,
        protected=[*inputs, *files.side_files(pairing.source)],
        copies=copies,
        game=targets.game_options(arguments),
    )
    report: Report = {}

    def when_built() -> None:
        report.update(results_of(ours, copies, total))
        report["warnings"][:0] = warnings
        if preset == "print" or checking.is_for_print(ours):
            report.update(with_check(report, checking.check(False, kind, copies)))
        announce(report)
        drivers.refuse_steps(None if kind == ".blend" else arguments.frames)

    if kind == ".blend":
        outcome = _save_blend(ours, request, arguments, when_built)
    else:
        outcome = finish(exporting.export(ours, request, when_built))
    announce({"triangles": 0, "warnings": outcome.warnings})
    report["warnings"] += outcome.warnings
    if outcome.lod_triangles:
        report["lod_triangles"] = outcome.lod_triangles
        counts = (f"LOD{number} {each:,}" for number, each in enumerate(outcome.lod_triangles))
        report.setdefault("details", []).append(", ".join(counts))
    return report | {"outputs": [str(path) for path in outcome.paths]}


@dataclass
class _Opened:
    """What the command knows of the open scene."""

    is_import: bool = False


def _load(pairing: Pairing, arguments: argparse.Namespace) -> list[str]:
    """Opens a model, and returns warnings. The Height stays decoded from one model to the next."""
    before = runtime.current()
    # A .blend file that is written holds all that the scene was given, so it gets a fresh one.
    is_import = ".blend" not in map(format_of, (pairing.source, pairing.target))
    warnings = drivers.load(pairing.source, is_import and before.front_end(_Opened).is_import)
    now = runtime.current()
    now.front_end(_Opened).is_import = is_import
    if "height" in arguments:
        now.maps = before.maps
        now.sources.images.take_over(before.sources.images)
    return warnings


def _given(arguments: argparse.Namespace, warnings: list[str]) -> dict[str, Any]:
    """The settings of the flags, for the open scene."""
    given = given_settings(arguments)
    if "height" in given:
        given["height"] = load_image(given["height"])
    if "camera" in given:
        given["camera"] = modifiers.find_block("object", given["camera"])
    has_camera = bpy.context.scene.camera or given.get("camera")
    if arguments.preset and not has_camera and "mode" not in given:
        values = presets.values_of(arguments.preset, given)
        if values.get("mode") in BY_VIEW and "mode" not in with_implied_mode(given):
            given["mode"] = "fixed" if values.get("micromesh") else "error"
            warnings.append(f"The file has no camera, so the preset's mode is {given['mode']}.")
    return given


def _copies(objects: list[Any], values: Mapping[str, Any]) -> dict[Any, Any]:
    """Maps the objects that can go on sharing a mesh to the largest of them, whose result is fine
    enough for all."""
    if with_implied_mode(values).get("mode") in BY_VIEW:
        return {}
    in_world = values.get("units") == "world" or any(map(values.get, IN_WORLD))
    groups = defaultdict(list)
    for obj in objects:
        if not obj.modifiers and obj.visible_get() and not obj.override_library:
            placing = np.round(obj.matrix_world.to_3x3(), 5) + 0.0 if in_world else np.empty(0)
            slots = tuple(slot.material for slot in obj.material_slots)
            groups[obj.data, slots, placing.tobytes()].append(obj)
    copies: dict[Any, Any] = {}
    for group in groups.values():
        largest = max(group, key=lambda obj: max(map(abs, obj.matrix_world.to_scale())))
        copies |= {obj: largest for obj in group if obj != largest}
    return copies


def _file_budget(objects: list[Any], values: Mapping[str, Any], kind: str) -> int:
    """The budget of the whole file, or 0 where each modifier is to keep its own."""
    keeps_own = kind == ".blend" or any(modifiers.all_modifiers(objects))
    return int(values.get("max_triangles", 0 if keeps_own else SETTINGS["max_triangles"].default))


def _add(
    objects: list[Any], given: dict[str, Any], preset: str | None, total: int
) -> presets.Outcome:
    if total:
        given = given | {"max_triangles": budget.for_measuring(objects, total)}
    if preset:
        return finish(presets.set_up(preset, objects, given))
    finish(editing.add(objects, given))
    return presets.Outcome(objects)


def _save_blend(
    ours: list[Any],
    request: exporting.Request,
    arguments: argparse.Namespace,
    when_built: Callable[[], None],
) -> exporting.Outcome:
    scene, frames = bpy.context.scene, arguments.frames
    shot = presets.frames_to_freeze(arguments.preset)
    freezes = arguments.freeze or (bool(shot) and not arguments.apply)
    applies = arguments.apply and not freezes
    with (
        exporting.as_rendered(ours),
        scheduler.full_density(ours, request.every_level) if applies else nullcontext(),
    ):
        finish(settling.settle(ours))
        when_built()
        if applies:
            finish(applying.apply(ours, request.every_level))
    if freezes:
        thawed = [each for each in ours if not modifiers.is_frozen(each)]
        now = range(scene.frame_current, scene.frame_current + 1)
        finish(freezing.freeze(thawed, frames or shot or now))
    drivers.refuse_steps()
    files.save(request.path)
    return exporting.Outcome([request.path])


def results_of(
    ours: list[Any], copies: Mapping[Any, Any] | None = None, file_budget: int = 0
) -> Report:
    """The counts, warnings and error of these modifiers, and of the objects that share theirs."""
    report: Report = {"triangles": 0, "vertices": 0, "warnings": []}
    depsgraph, shares = bpy.context.evaluated_depsgraph_get(), Counter((copies or {}).values())
    for modifier in ours:
        obj, status = modifier.id_data, runtime.current().status(modifier)
        # What is written, which modifiers below may have changed.
        mesh = obj.evaluated_get(depsgraph).data
        report["triangles"] += (1 + shares[obj]) * budget.triangles_of(mesh)
        report["vertices"] += (1 + shares[obj]) * len(mesh.vertices)
        own = [each for each in status.warnings if not file_budget or each != status.budget_note]
        report["warnings"] += [f"'{obj.name}': {warning}" for warning in own]
        if modifiers.read_values(modifier)["mode"] == "error":
            stored = freezing.frozen_metadata(modifier) if modifiers.is_frozen(modifier) else []
            errors = [each.get("error", 0) for each in (status.metadata, *stored)]
            report["error"] = max(report.get("error", 0), *errors)
    if file_budget:
        report["warnings"] += budget.warnings(ours, report["triangles"], file_budget)
    return report
