"""The `microtess` command: the same in Blender, in its background mode and from pip."""

import argparse
import fnmatch
import json
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import bpy

from microtess import MicrotessError

from . import actions, applying, binding, files, freezing, hidden, update
from . import modifier as modifiers
from .command_line import UsageError, given_settings, parser

Report = dict[str, Any]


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


def _jobs(arguments: argparse.Namespace) -> dict[Path, Path]:
    inputs, output = _inputs(arguments.inputs), Path(arguments.output)
    several = len(inputs) > 1 or arguments.inputs[0].is_dir()
    into_folder = output.is_dir() or arguments.output.endswith(("/", os.sep)) or not output.suffix
    if several and not into_folder and output.suffix.lower() in files.FORMATS:
        raise UsageError(
            "Several inputs need a folder as the output; choose their format with --format."
        )
    suffix = arguments.format and "." + arguments.format.lstrip(".")
    jobs = {
        each: output / (each.stem + (suffix or each.suffix)) if several or into_folder else output
        for each in inputs
    }
    if suffix or not (several or into_folder):
        files.format_of(jobs[inputs[0]])
    taken: dict[str, Path] = {}
    for source, target in jobs.items():
        _refuse_input(target, inputs)
        if taken.setdefault(str(target).lower(), source) != source:
            raise UsageError(
                f"'{source}' and '{taken[str(target).lower()]}' would both become '{target}'; "
                "run them apart."
            )
        if (arguments.freeze or arguments.apply) and target.suffix.lower() != ".blend":
            raise UsageError("--freeze and --apply are for a .blend output; leave them out.")
    return jobs


def _refuse_input(target: Path, inputs: Sequence[Path]) -> None:
    if target.exists() and any(each.exists() and target.samefile(each) for each in inputs):
        raise MicrotessError(
            f"The output '{target}' would overwrite an input; choose another name or folder."
        )


def _load_height(text: str) -> Any:
    path = Path(text).absolute()
    pattern = re.sub(r"<UDIM>|#+", r"(\\d+)", re.escape(path.name).replace(r"\#", "#"))
    matches = sorted(
        filter(None, (re.fullmatch(pattern, each.name) for each in path.parent.glob("*"))),
        key=lambda m: m[0],
    )
    if not path.is_file() and not (matches and matches[0].groups()):
        if text in bpy.data.images:
            return bpy.data.images[text]
        raise MicrotessError(f"The height map '{text}' does not exist; check its name.")
    try:
        image = bpy.data.images.load(str(path if path.is_file() else path.with_name(matches[0][0])))
    except RuntimeError:
        raise MicrotessError(f"The height map '{text}' cannot be read; check the file.") from None
    if "<UDIM>" in path.name:
        image.source, image.filepath_raw = "TILED", str(path)
        numbers = {int(match[1]) for match in matches}
        for number in numbers - {tile.number for tile in image.tiles}:
            image.tiles.new(number)
        for tile in [each for each in image.tiles if each.number not in numbers]:
            image.tiles.remove(tile)
    elif not path.is_file():
        image.source = "SEQUENCE"
    return image


def _chosen_objects(patterns: list[str]) -> list[Any]:
    """By default every mesh, or in a file that has our modifiers just those."""
    shapes = {bone.custom_shape for obj in bpy.data.objects if obj.pose for bone in obj.pose.bones}
    instanced = [
        each.object.original
        for each in bpy.context.evaluated_depsgraph_get().object_instances
        if each.is_instance
    ]
    meshes = [
        obj
        for obj in dict.fromkeys([*bpy.context.scene.objects, *instanced])
        if obj.type == "MESH" and obj not in shapes and not hidden.is_hidden(obj)
    ]
    if not any(obj.data.polygons or obj.modifiers for obj in meshes):
        raise MicrotessError("The file has no mesh with faces; check that it is whole.")
    if not patterns:
        return [obj for obj in meshes if modifiers.modifiers_of(obj)] or [
            obj for obj in meshes if not obj.library
        ]
    chosen = []
    for pattern in patterns:
        matching = [obj for obj in meshes if obj.name == pattern] or [
            obj for obj in meshes if fnmatch.fnmatchcase(obj.name, pattern)
        ]
        if not matching:
            names = ", ".join(f"'{obj.name}'" for obj in meshes[:10])
            raise MicrotessError(f"No mesh is named '{pattern}'; choose from {names}.")
        chosen += matching
    return list(dict.fromkeys(chosen))


def _numbered(path: Path, frame: int) -> Path:
    stem = path.stem if "#" in path.stem else f"{path.stem}_####"
    return path.with_stem(re.sub(r"#+", lambda marks: f"{frame:0{len(marks[0])}}", stem))


def _raise_errors(ours: list[Any]) -> None:
    for modifier in ours:
        if (
            error := update.status_of(modifier).error
            or update.status_of(modifier, render=True).error
        ):
            raise MicrotessError(f"'{modifier.id_data.name}': {error}")


def _write(
    target: Path, ours: list[Any], arguments: argparse.Namespace, protected: list[Path]
) -> Iterator[Path]:
    scene, frames, kind = bpy.context.scene, arguments.frames, files.format_of(target)
    for modifier in ours:
        with actions.naming(modifier.id_data):
            if arguments.freeze and not modifiers.is_frozen(modifier):
                actions.finish(
                    freezing.freeze(
                        modifier, frames or range(scene.frame_current, scene.frame_current + 1)
                    )
                )
            elif arguments.apply:
                actions.finish(applying.apply(modifier))
    live = [] if arguments.apply else ours
    if frames is None or kind == ".blend" or kind in files.ANIMATED:
        files.save(target, protected, frames=frames, check=lambda: _raise_errors(live))
        yield target
        return
    for frame in frames:
        scene.frame_set(frame)
        _refuse_input(_numbered(target, frame), protected)
        files.save(
            _numbered(target, frame), protected, posed=True, check=lambda: _raise_errors(live)
        )
        yield _numbered(target, frame)


def _process(
    source: Path, target: Path, arguments: argparse.Namespace, protected: list[Path]
) -> Report:
    files.load(source)
    values, scene = given_settings(arguments), bpy.context.scene
    if "height" in values:
        values["height"] = _load_height(values["height"])
    if "camera" in values:
        values["camera"] = modifiers.find_block("camera", values["camera"])
    if arguments.frames:
        # Never narrowed, so that a camera path is the same for every share of a shot.
        scene.frame_start = min(scene.frame_start, arguments.frames[0])
        scene.frame_end = max(scene.frame_end, arguments.frames[-1])
    objects = _chosen_objects(arguments.objects)
    report: Report = {"triangles": 0, "vertices": 0, "warnings": []}
    actions.finish(actions.add(objects, values))
    for obj in objects:
        modifier = modifiers.main_modifier(obj)
        pair = hidden.pair(modifier, False)
        assert pair
        facts = binding.read_facts(pair.binding.data)
        report["triangles"] += facts.get("triangles", 0)
        report["vertices"] += len(pair.result.data.vertices)
        report["warnings"] += [
            f"'{obj.name}': {warning}" for warning in update.warnings_of(modifier)
        ]
        if modifiers.read_values(modifier)["mode"] == "error":
            report["error"] = max(report.get("error", 0), facts.get("error", 0))
        if (
            obj.data.shape_keys
            and files.format_of(target) in (".glb", ".gltf", ".fbx")
            and not arguments.frames
        ):
            report["warnings"].append(
                f"'{obj.name}': Shape keys are lost in this format; use .blend, .abc or .usd."
            )
    outputs = _write(
        target,
        [modifiers.main_modifier(obj) for obj in objects],
        arguments,
        [*protected, *files.side_files(source)],
    )
    return report | {"outputs": [str(path) for path in outputs]}


def _tessellate(arguments: argparse.Namespace, summary: Report, log: TextIO) -> None:
    jobs = _jobs(arguments)
    for number, (source, target) in enumerate(jobs.items(), 1):
        print(f"[{number}/{len(jobs)}] {source}", file=log, flush=True)
        started = time.perf_counter()
        try:
            report = _process(source, target, arguments, list(jobs))
        except MicrotessError as error:
            summary["errors"].append(f"{source}: {error}")
            print(f"microtess: error: {summary['errors'][-1]}", file=log, flush=True)
            continue
        summary["files"].append({"input": str(source), **report})
        for name in ("triangles", "vertices", "warnings"):
            summary[name] += report[name]
        if "error" in report:
            summary["error"] = max(summary.get("error", 0), report["error"])
        for warning in report["warnings"]:
            print(f"microtess: warning: {warning}", file=log)
        reached = f", within {report['error']:.3g}" if "error" in report else ""
        print(
            f"  {report['triangles']:,} triangles{reached} -> {target} "
            f"({time.perf_counter() - started:.1f} s)",
            file=log,
            flush=True,
        )


def _private_streams(verbose: bool) -> tuple[TextIO, TextIO]:
    """Blender prints from C, even at exit, so it loses the real streams for good."""
    sys.stdout.flush()
    out, log = (os.fdopen(os.dup(number), "w", errors="backslashreplace") for number in (1, 2))
    noise = 2 if verbose else os.open(os.devnull, os.O_WRONLY)
    os.dup2(noise, 1)
    os.dup2(noise, 2)
    return out, log


def main(argv: Sequence[str]) -> int:
    """Returns 0 if all is done, 1 if anything failed and 2 for wrong usage. It takes over the
    process's standard streams, and replaces the open scene."""
    started, log = time.perf_counter(), sys.stderr
    summary: Report = {"triangles": 0, "vertices": 0, "warnings": [], "errors": [], "files": []}
    try:
        arguments = parser().parse_args(argv)
        given_settings(arguments)
        out, log = _private_streams(arguments.verbose)
        _tessellate(arguments, summary, log)
    except SystemExit:
        return 0
    except UsageError as error:
        print(f"microtess: error: {error}", file=log, flush=True)
        return 2
    except MicrotessError as error:
        summary["errors"].append(str(error))
        print(f"microtess: error: {error}", file=log, flush=True)
    except KeyboardInterrupt:
        return 130
    except Exception:
        traceback.print_exc(file=log)
        log.flush()
        return 1
    if arguments.json:
        print(
            json.dumps(summary | {"seconds": round(time.perf_counter() - started, 3)}),
            file=out,
            flush=True,
        )
    return 1 if summary["errors"] else 0
