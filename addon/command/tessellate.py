"""`microtess tessellate`."""

import argparse
import functools
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.command.usage import UsageError
from microtess.progress import finish

from ..actions import applying, editing, files, freezing, settling
from ..actions.steps import ObjectError, naming
from ..modifier import binding, hidden, modifiers
from ..rebuild import runtime, scheduler, update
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


def _raise_errors(ours: list[Any]) -> None:
    drivers.refuse_steps()
    state = runtime.current()
    for modifier in ours:
        if error := state.status(modifier).error or state.status(modifier, render=True).error:
            raise ObjectError(modifier.id_data, error)


def _write(
    target: Path, ours: list[Any], arguments: argparse.Namespace, protected: list[Path]
) -> Iterator[Path]:
    scene, frames, kind = bpy.context.scene, arguments.frames, files.format_of(target)
    for modifier in ours:
        with naming(modifier.id_data):
            if arguments.freeze and not modifiers.is_frozen(modifier):
                finish(
                    freezing.freeze(
                        modifier, frames or range(scene.frame_current, scene.frame_current + 1)
                    )
                )
            elif arguments.apply:
                finish(applying.apply(modifier))
    drivers.refuse_steps(None if kind == ".blend" else frames)
    live = [] if arguments.apply else ours
    if frames is None or kind == ".blend" or kind in files.ANIMATED:
        files.save(target, protected, frames=frames, check=lambda: _raise_errors(live))
        yield target
        return
    for frame in frames:
        scene.frame_set(frame)
        refuse_input(_numbered(target, frame), protected)
        files.save(
            _numbered(target, frame), protected, posed=True, check=lambda: _raise_errors(live)
        )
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
    with nullcontext() if files.format_of(target) == ".blend" else scheduler.full_density(ours):
        finish(settling.settle([each for each in ours if modifiers.read_values(each)["micromesh"]]))
        report = results_of(ours, target, bool(arguments.frames))
        announce(report)
        outputs = list(_write(target, ours, arguments, [*protected, *files.side_files(source)]))
    return report | {"outputs": [str(path) for path in outputs]}


def results_of(ours: list[Any], target: Path, per_frame: bool = False) -> Report:
    report: Report = {"triangles": 0, "vertices": 0, "warnings": []}
    for modifier in ours:
        obj, pair = modifier.id_data, hidden.pair(modifier, False)
        assert pair
        metadata = binding.read_metadata(pair.binding.data)
        report["triangles"] += metadata.get("triangles", 0) if pair.result.data.polygons else 0
        report["vertices"] += len(pair.result.data.vertices)
        report["warnings"] += [
            f"'{obj.name}': {warning}" for warning in update.warnings_of(modifier)
        ]
        if modifiers.read_values(modifier)["mode"] == "error":
            report["error"] = max(report.get("error", 0), metadata.get("error", 0))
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
