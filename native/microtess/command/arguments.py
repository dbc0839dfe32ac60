"""The flags of the `microtess` command."""

import argparse
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .. import MicrotessError, __version__
from ..presets import PRESETS
from ..settings import BAKE_OPTIONS, KEYWORDS, SETTINGS, SHAPING, Setting
from ..solid import relief
from . import pattern_command
from .usage import Parser, UsageError

IN_WINDOW_ONLY = ("viewport_triangles", "light_viewport")
OWN_OPTIONS = {"bake": BAKE_OPTIONS, "relief": relief.OPTIONS}


def _frames(text: str) -> range:
    match = re.fullmatch(r"(-?\d+)(?:-(-?\d+))?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a frame or a range such as 1-250")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def number(text: str) -> float:
    return float(text)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_setting(group: Any, setting: Setting) -> None:
    options: dict[str, Any] = {
        "default": argparse.SUPPRESS,
        "help": setting.description.replace("%", "%%"),
    }
    if setting.kind == "bool":
        options["action"] = argparse.BooleanOptionalAction
    elif setting.kind == "choice":
        options |= {
            "choices": list(setting.choices),
            "type": lambda text: text.lower().replace("-", "_"),
        }
    elif setting.kind == "pair":
        options |= {"type": numbers, "nargs": "+", "metavar": ("U", "V")}
    elif setting.kind == "image":
        options |= {
            "metavar": "FILE",
            "help": f"{options['help']}; <UDIM> stands for tiles, #### for frames",
        }
    elif setting.kind in ("object", "uv_map", "weights"):
        options["metavar"] = "NAME"
    else:
        options |= {"type": number, "metavar": "DEGREES" if setting.kind == "angle" else "N"}
    group.add_argument(flag(setting.name), **options)


def _add_command(commands: Any, name: str, usage: str, summary: str, description: str) -> Any:
    command = commands.add_parser(
        name, help=summary, usage=f"microtess {name} {usage} [options]", description=description
    )
    command.add_argument("--json", action="store_true", help="print a summary as one line of JSON")
    command.add_argument("--verbose", action="store_true", help="show Blender's own messages")
    return command


def _add_objects(command: Any) -> None:
    command.add_argument(
        "--object",
        "--objects",
        dest="objects",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="only these objects; * matches any text",
    )


def _add_settings(command: Any, settings: Iterable[Setting]) -> None:
    groups: dict[str, Any] = {}
    for setting in settings:
        if setting.section not in groups:
            groups[setting.section] = command.add_argument_group(setting.section)
        _add_setting(groups[setting.section], setting)


def _add_tessellate(commands: Any) -> None:
    command = _add_command(
        commands,
        "tessellate",
        "INPUT... -o OUTPUT",
        "displace the meshes of one or more files",
        "Lengths that you leave out are chosen to suit each object's size. "
        "--max-triangles is the budget of a whole file.",
    )
    add = command.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="files, or folders of them")
    add("-o", "--output", required=True, help="a file, or a folder for several inputs")
    add("--format", metavar="EXT", help="format of the files in a folder; by default each input's")
    add(
        "--jobs",
        type=_count,
        default=0,
        metavar="N",
        help="the most files to work on at once; by default one for each core",
    )
    add(
        "--preset",
        choices=list(PRESETS),
        type=str.lower,
        help="start from one of the panel's presets; other flags override it",
    )
    _add_objects(command)
    add(
        "--frames",
        type=_frames,
        metavar="A-B",
        help="one Alembic or USD file, or else a numbered file for each frame",
    )
    add(
        "--lods",
        type=int,
        default=1,
        metavar="N",
        help="levels of detail of each mesh, each with a quarter of the triangles of the last",
    )
    add(
        "--normal-map",
        type=int,
        default=0,
        metavar="SIZE",
        help="bake the relief into normal maps of this many pixels a side",
    )
    add(
        "--apply",
        action="store_true",
        help="in a .blend file, leave plain meshes in place of modifiers",
    )
    add(
        "--freeze",
        action="store_true",
        help="in a .blend file, store the results so that it renders without the add-on",
    )
    _add_settings(command, (each for name, each in KEYWORDS.items() if name not in IN_WINDOW_ONLY))


def _add_relief(commands: Any) -> None:
    command = _add_command(
        commands,
        "relief",
        "IMAGE -o OUTPUT",
        "make a terrain model or a lithophane from a picture",
        "The model is closed, with upright walls and a flat base. An elevation model gets its true "
        "proportions, and a photograph becomes a lithophane.",
    )
    command.add_argument("input", type=Path, metavar="IMAGE")
    command.add_argument("-o", "--output", required=True, type=Path, help="a model file")
    _add_settings(command, relief.OPTIONS.values())


def _add_bake(commands: Any) -> None:
    command = _add_command(
        commands,
        "bake",
        "INPUT -o OUT.mtess",
        "bake meshes into micro-meshes",
        "INPUT is a cage with maps or materials, the cage for --high, or a dense mesh. "
        "--high takes a file or the name of an object in INPUT, and --palette a .mtess file.",
    )
    command.add_argument("input", type=Path, metavar="INPUT")
    command.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        help="a .mtess or a .blend file",
    )
    _add_objects(command)
    _add_settings(command, [*BAKE_OPTIONS.values(), *map(SETTINGS.__getitem__, SHAPING)])


def _add_decode(commands: Any) -> None:
    command = _add_command(
        commands,
        "decode",
        "IN.mtess -o OUTPUT",
        "expand micro-meshes into ordinary ones",
        "Colours become vertex colours. A .blend output keeps cages with live modifiers.",
    )
    command.add_argument("input", type=Path, metavar="IN.mtess")
    command.add_argument("-o", "--output", required=True, type=Path, help="a model file")
    for name in ("level", "max_triangles"):
        _add_setting(command, SETTINGS[name])


def parser() -> argparse.ArgumentParser:
    main = Parser(prog="microtess", description="Tessellate, displace and bake meshes.")
    main.add_argument("--version", action="version", version=f"microtess {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    for add in (_add_tessellate, _add_relief, _add_bake, _add_decode):
        add(commands)
    commands.add_parser("pattern", help=pattern_command.SUMMARY)
    return main


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    values, declared = {}, KEYWORDS | OWN_OPTIONS.get(arguments.command, {})
    for name, value in vars(arguments).items():
        if setting := declared.get(name):
            if setting.kind == "pair":
                value = [part for group in value for part in group]
                value = value[0] if len(value) == 1 else value
            try:
                values[name] = setting.checked(
                    math.radians(value) if setting.kind == "angle" else value
                )
            except MicrotessError as error:
                raise UsageError(str(error).replace(name, flag(name), 1)) from None
    if values.get("far", math.inf) <= values.get("near", -1):
        raise UsageError("--far must be greater than --near.")
    return values


def parse(argv: Sequence[str]) -> argparse.Namespace | int:
    """The checked arguments, or the exit status if it has printed help or an error instead."""
    try:
        arguments = parser().parse_args(argv)
        given_settings(arguments)
    except SystemExit:
        return 0
    except UsageError as error:
        print(f"microtess: error: {error}", file=sys.stderr, flush=True)
        return 2
    return arguments
