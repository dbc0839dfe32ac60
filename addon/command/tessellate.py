"""`microtess tessellate`."""

import argparse
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.command.usage import UsageError
from microtess.presets import PRESETS
from microtess.progress import finish
from microtess.settings import BY_VIEW, KEYWORDS, SETTINGS, with_implied_mode

from ..actions import applying, editing, exporting, files, for_games, freezing, settling
from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..ui.presets import world_strength
from . import budget, drivers, idle_flags
from .arguments import given_settings
from .inputs import Announce, Job, Report, chosen_objects, load_image
from .targets import Pairing, pairings

# Settings under which the relief depends on how an object is turned or scaled.
IN_WORLD = ("tile_size", "skip_bottom", "skip_top", "skip_holes", "fade")


def jobs(arguments: argparse.Namespace) -> list[Job]:
    try:
        _for_games(arguments).check(None, arguments.frames is not None)
    except MicrotessError as error:
        raise UsageError(str(error)) from None
    found = pairings(arguments)
    inputs = [each.source for each in found]
    return [
        Job(each.source, each.target, functools.partial(_process, each, arguments, inputs))
        for each in found
    ]


def _for_games(arguments: argparse.Namespace) -> for_games.Options:
    return for_games.Options(arguments.lods, arguments.normal_map)


def _process(
    pairing: Pairing, arguments: argparse.Namespace, inputs: list[Path], announce: Announce
) -> Report:
    if pairing.obstacle:
        raise pairing.obstacle
    _for_games(arguments).check(files.format_of(pairing.target), arguments.frames is not None)
    warnings, kind = drivers.load(pairing.source), files.format_of(pairing.target)
    values, scene = _values(arguments, warnings), bpy.context.scene
    if arguments.frames:
        # Never narrowed, so that a camera path is the same for every share of a shot.
        scene.frame_start = min(scene.frame_start, arguments.frames[0])
        scene.frame_end = max(scene.frame_end, arguments.frames[-1])
    objects = chosen_objects(arguments.objects)
    copies = _copies(objects, values) if kind in files.SHARING and not arguments.frames else {}
    objects = [each for each in objects if each not in copies]
    total = _file_budget(objects, values, kind)
    ours = _add(objects, values, arguments, total)
    if total:
        with exporting.as_rendered(ours):
            budget.share(ours, copies, total)
    warnings += idle_flags.warnings(arguments, ours, kind)
    request = exporting.Request(
        pairing.target,
        # A micro-mesh keeps every level, unless a flag asks for a density.
        every_level="mode" not in with_implied_mode(given_settings(arguments)),
        frames=arguments.frames,
        protected=[*inputs, *files.side_files(pairing.source)],
        copies=copies,
        game=_for_games(arguments),
    )
    report: Report = {}

    def when_built() -> None:
        report.update(results_of(ours, copies, total))
        report["warnings"][:0] = warnings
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
        report["details"] = [", ".join(counts)]
    return report | {"outputs": [str(path) for path in outcome.paths]}


def _values(arguments: argparse.Namespace, warnings: list[str]) -> dict[str, Any]:
    """The settings of the flags over those of the preset, for the open scene."""
    values = given_settings(arguments)
    if "height" in values:
        values["height"] = load_image(values["height"])
    if "camera" in values:
        values["camera"] = modifiers.find_block("object", values["camera"])
    if not arguments.preset:
        return values
    preset = dict(PRESETS[arguments.preset].values)
    mode = preset.get("mode")
    has_camera = bpy.context.scene.camera or values.get("camera")
    if mode and not all(mode in KEYWORDS[name].modes for name in values):
        values = with_implied_mode(values)
    if mode in BY_VIEW and not has_camera and "mode" not in values:
        values["mode"] = "fixed" if preset.get("micromesh") else "error"
        warnings.append(f"The file has no camera, so the preset's mode is {values['mode']}.")
    return preset | values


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
    objects: list[Any], values: dict[str, Any], arguments: argparse.Namespace, total: int
) -> list[Any]:
    if total:
        values = values | {"max_triangles": budget.for_measuring(objects, total)}
    # As in the panel, a preset's new units leave an earlier relief as deep as it was.
    converts = "units" in values and "units" not in arguments and "strength" not in values
    by_strength = defaultdict(list)
    for obj in objects:
        by_strength[world_strength(obj) if converts else None].append(obj)
    refit = bool(arguments.preset) and PRESETS[arguments.preset].refits
    for strength, alike in by_strength.items():
        given = values | {"strength": strength} if strength else values
        finish(editing.add(alike, given, refit=refit))
    return [modifiers.main_modifier(obj) for obj in objects]


def _save_blend(
    ours: list[Any],
    request: exporting.Request,
    arguments: argparse.Namespace,
    when_built: Callable[[], None],
) -> exporting.Outcome:
    scene, frames = bpy.context.scene, arguments.frames
    freezes = arguments.freeze or (arguments.preset == "farm" and not arguments.apply)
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
        if arguments.preset == "farm":
            frames = frames or range(scene.frame_start, scene.frame_end + 1)
        thawed = [each for each in ours if not modifiers.is_frozen(each)]
        now = range(scene.frame_current, scene.frame_current + 1)
        finish(freezing.freeze(thawed, frames or now))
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
