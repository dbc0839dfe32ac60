"""Pairs each input of `microtess tessellate` with its output."""

import argparse
import functools
import glob
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import MicrotessError
from ..formats.kinds import FORMATS, format_of
from ..game.options import Options
from ..writing import file_identity, refuse_input
from .running import Announce, Job, Report, Skipped
from .usage import UsageError

# Models need these beside them, so a folder job does not call them skipped.
COMPANIONS = (
    ".mtl", ".bin", ".avif", ".bmp", ".cin", ".dds", ".dpx", ".exr", ".hdr", ".j2c", ".jp2",
    ".jpeg", ".jpg", ".pdd", ".png", ".psb", ".psd", ".rgb", ".rgba", ".sgi", ".tga", ".tif",
    ".tiff", ".tx", ".webp",
)  # fmt: skip


@dataclass(frozen=True)
class Pairing:
    source: Path
    target: Path
    obstacle: MicrotessError | None = None
    """Why this input cannot be done. The others go on."""


Process = Callable[[Pairing, argparse.Namespace, list[Path], Announce], Report]
"""Makes one output. It is given all inputs, which it must not overwrite."""


def game_options(arguments: argparse.Namespace) -> Options:
    return Options(arguments.lods, arguments.normal_map)


def jobs(arguments: argparse.Namespace, process: Process) -> list[Job]:
    try:
        game_options(arguments).check(None, arguments.frames is not None)
    except MicrotessError as error:
        raise UsageError(str(error)) from None
    found = _pairings(arguments)
    inputs = [each.source for each in found]
    return [
        Job(
            each.source,
            each.target,
            functools.partial(process, each, arguments, inputs),
            each.obstacle,
        )
        for each in found
    ]


def _expanded(paths: list[Path]) -> list[Path]:
    """Windows' shells leave wildcards to the program."""
    found = []
    for path in paths:
        is_pattern = not os.path.lexists(path) and {"*", "?"} & set(str(path))
        # Brackets are no wildcards there.
        matches = glob.glob(str(path).replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        found += sorted(map(Path, matches)) or [path]
    return found


def _inside(folder: Path) -> dict[Path, MicrotessError | None]:
    found: dict[Path, MicrotessError | None] = {}
    try:
        # macOS leaves a "._" twin beside each file that it copies.
        entries = [each for each in sorted(folder.iterdir()) if not each.name.startswith(".")]
    except OSError as error:
        return {folder: MicrotessError(f"The folder cannot be read ({error.strerror}); check it.")}
    for path in entries:
        if path.is_dir():
            found[path] = Skipped("Folders within a folder are not searched.")
        elif path.suffix.lower() in FORMATS:
            found[path] = None
        elif path.suffix.lower() not in COMPANIONS:
            found[path] = Skipped("It is in no format that the command reads.")
    if None not in found.values():
        found[folder] = MicrotessError("The folder has no models; give files or another folder.")
    return found


def writes_one_file(arguments: argparse.Namespace) -> bool:
    output, inputs = Path(arguments.output), _expanded(arguments.inputs)
    if output.is_dir() or arguments.output.endswith(("/", os.sep)) or not output.suffix:
        return False
    if len(set(inputs)) == 1 and not inputs[0].is_dir():
        return True
    if output.suffix.lower() in FORMATS:
        raise UsageError(
            "Several inputs need a folder as the output; choose their format with --format."
        )
    return False


def _pairings(arguments: argparse.Namespace) -> list[Pairing]:
    output, is_one_file = Path(arguments.output), writes_one_file(arguments)
    suffix = arguments.format and "." + arguments.format.lstrip(".")
    if is_one_file or suffix:
        format_of(output if is_one_file else Path(f"output{suffix}"))
    inputs: dict[Path, MicrotessError | None] = {}
    for path in _expanded(arguments.inputs):
        inputs |= _inside(path) if path.is_dir() else {path: None}
    found, existing = [], {file_identity(each): each for each in inputs}
    # In lower case, since most disks on Windows and macOS ignore it.
    taken: dict[str, Path] = {}
    for source, obstacle in inputs.items():
        target = output if is_one_file else output / (source.stem + (suffix or source.suffix))
        if obstacle is None:
            if (arguments.freeze or arguments.apply) and target.suffix.lower() != ".blend":
                raise UsageError("--freeze and --apply are for a .blend output; leave them out.")
            same = existing.get(file_identity(target))
            obstacle = _clash(source, target, [same] if same else [], taken)
        found.append(Pairing(source, target, obstacle))
    return found


def _clash(
    source: Path, target: Path, inputs: list[Path], taken: dict[str, Path]
) -> MicrotessError | None:
    try:
        refuse_input(target, inputs)
    except MicrotessError as error:
        return error
    if (first := taken.setdefault(str(target).lower(), source)) != source:
        return MicrotessError(f"'{first}' becomes '{target}' too; run this one apart.")
    return None
