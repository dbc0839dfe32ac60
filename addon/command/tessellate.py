"""`microtess tessellate`."""

import argparse
import functools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.command.usage import UsageError
from microtess.progress import finish
from microtess.settings import with_implied_mode

from ..actions import applying, editing, files, freezing, settling
from ..modifier import hidden, modifiers
from ..rebuild import runtime, scheduler
from . import drivers
from .arguments import given_settings
from .inputs import Announce, Job, Report, chosen_objects, load_image, refuse_input


def _inputs(paths: list[Path]) -> list[Path]:
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        # macOS leaves a "._" twin beside each file that it copies.
        inside = [
            each
            for each in sorted(path.iterdir())
            if each.suffix.lower() in files.FORMATS and not each.name.startswith(".")
        ]
        if not inside:
            raise MicrotessError(
                f"The folder '{path}' has no models; give files or another folder."
            )
        found += inside
    return list(dict.fromkeys(found))


def _targets(arguments: argparse.Namespace) -> dict[Path, Path]:
    inputs, output = _inputs(arguments.inputs), Path(arguments.output)
    several = len(inputs) > 1 or arguments.inputs[0].is_dir()
    into_folder = output.is_dir() or arguments.output.endswith(("/", os.sep)) or not output.suffix
    if several and not into_folder and output.suffix.lower() in files.FORMATS:
        raise UsageError(
            "Several inputs need a folder as the output; choose their format with --format."
        )
    suffix = arguments.format and "." + arguments.format.lstrip(".")
    targets = {
        each: output / (each.stem + (suffix or each.suffix)) if several or into_folder else output
        for each in inputs
    }
    if suffix or not (several or into_folder):
        files.format_of(targets[inputs[0]])
    taken: dict[str, Path] = {}
    for source, target in targets.items():
        refuse_input(target, inputs)
        if taken.setdefault(str(target).lower(), source) != source:
            raise UsageError(
                f"'{source}' and '{taken[str(target).lower()]}' would both become '{target}'; "
                "run them apart."
            )
        if (arguments.freeze or arguments.apply) and target.suffix.lower() != ".blend":
            raise UsageError("--freeze and --apply are for a .blend output; leave them out.")
    return targets


def _numbered(path: Path, frame: int) -> Path:
    stem = path.stem if "#" in path.stem else f"{path.stem}_####"
    return path.with_stem(re.sub(r"#+", lambda marks: f"{frame:0{len(marks[0])}}", stem))


def _keeps_every_level(arguments: argparse.Namespace) -> bool:
    """A micro-mesh does, unless a flag asks for a density."""
    return "mode" not in with_implied_mode(given_settings(arguments))


@contextmanager
def _as_rendered(ours: list[Any]) -> Iterator[None]:
    """Shows the modifiers that are on only in renders, which some exporters would leave out."""
    unseen = [each for each in ours if each.show_render and not each.show_viewport]
    # Apply removes them meanwhile.
    ids = set(map(hidden.modifier_id, unseen))
    for modifier in unseen:
        modifier.show_viewport = True
    yield
    for modifier in modifiers.all_modifiers():
        if hidden.modifier_id(modifier) in ids:
            modifier.show_viewport = False


def _write(
    target: Path, ours: list[Any], arguments: argparse.Namespace, protected: list[Path]
) -> Iterator[Path]:
    scene, frames, kind = bpy.context.scene, arguments.frames, files.format_of(target)
    if arguments.freeze:
        thawed = [each for each in ours if not modifiers.is_frozen(each)]
        finish(
            freezing.freeze(thawed, frames or range(scene.frame_current, scene.frame_current + 1))
        )
    elif arguments.apply:
        finish(applying.apply(ours, _keeps_every_level(arguments)))
    drivers.refuse_steps(None if kind == ".blend" else frames)
    if frames is None or kind == ".blend" or kind in files.ANIMATED:
        files.save(target, protected, frames=frames)
        yield target
        return
    for frame in frames:
        scene.frame_set(frame)
        refuse_input(_numbered(target, frame), protected)
        files.save(_numbered(target, frame), protected, posed=True)
        yield _numbered(target, frame)


def _process(
    source: Path,
    target: Path,
    arguments: argparse.Namespace,
    protected: list[Path],
    announce: Announce,
) -> Report:
    drivers.load(source)
    values, scene = given_settings(arguments), bpy.context.scene
    if "height" in values:
        values["height"] = load_image(values["height"])
    if "camera" in values:
        values["camera"] = modifiers.find_block("object", values["camera"])
    if arguments.frames:
        # Never narrowed, so that a camera path is the same for every share of a shot.
        scene.frame_start = min(scene.frame_start, arguments.frames[0])
        scene.frame_end = max(scene.frame_end, arguments.frames[-1])
    objects = chosen_objects(arguments.objects)
    finish(editing.add(objects, values))
    ours = [modifiers.main_modifier(obj) for obj in objects]
    protected = [*protected, *files.side_files(source)]
    keeps_modifiers = files.format_of(target) == ".blend" and not arguments.apply
    with ExitStack() as exporting:
        exporting.enter_context(_as_rendered(ours))
        if not keeps_modifiers:
            exporting.enter_context(scheduler.full_density(ours, _keeps_every_level(arguments)))
        finish(settling.settle(ours))
        report = results_of(ours, target, bool(arguments.frames))
        announce(report)
        if keeps_modifiers:
            exporting.close()
        outputs = list(_write(target, ours, arguments, protected))
    return report | {"outputs": [str(path) for path in outputs]}


def results_of(ours: list[Any], target: Path, per_frame: bool = False) -> Report:
    report: Report = {"triangles": 0, "vertices": 0, "warnings": []}
    depsgraph = bpy.context.evaluated_depsgraph_get()
    for modifier in ours:
        obj, status = modifier.id_data, runtime.current().status(modifier)
        # What is written, which modifiers below may have changed.
        mesh = obj.evaluated_get(depsgraph).data
        report["triangles"] += len(mesh.loops) - 2 * len(mesh.polygons)
        report["vertices"] += len(mesh.vertices)
        report["warnings"] += [f"'{obj.name}': {warning}" for warning in status.warnings]
        if modifiers.read_values(modifier)["mode"] == "error":
            stored = freezing.frozen_metadata(modifier) if modifiers.is_frozen(modifier) else []
            errors = [each.get("error", 0) for each in (status.metadata, *stored)]
            report["error"] = max(report.get("error", 0), *errors)
        if (
            obj.data.shape_keys
            and files.format_of(target) in (".glb", ".gltf", ".fbx")
            and not per_frame
        ):
            report["warnings"].append(
                f"'{obj.name}': Shape keys are lost in this format; use .blend, .abc or .usd."
            )
    return report


def jobs(arguments: argparse.Namespace) -> list[Job]:
    targets = _targets(arguments)
    return [
        Job(source, target, functools.partial(_process, source, target, arguments, list(targets)))
        for source, target in targets.items()
    ]
