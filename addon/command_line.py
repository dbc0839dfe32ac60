"""The flags of the `microtess` command."""

import argparse
import math
import re
from pathlib import Path
from typing import Any, NoReturn

from microtess import MicrotessError, __version__
from microtess.settings import SETTINGS, Setting

IN_WINDOW_ONLY = ("viewport_triangles",)
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # By itself argparse takes -1e-3 and -1,1 for flags.
        self._negative_number_matcher = re.compile(rf"^{NUMBER}(,{NUMBER})?$")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'.")


def _frames(text: str) -> range:
    match = re.fullmatch(r"(-?\d+)(?:-(-?\d+))?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a frame or a range such as 1-250")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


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


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="microtess", description="Tessellate, smooth and displace meshes.")
    main.add_argument("--version", action="version", version=f"microtess {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    tessellate = commands.add_parser(
        "tessellate",
        help="displace the meshes of one or more files",
        usage="microtess tessellate INPUT... -o OUTPUT [options]",
        description="Lengths that you leave out are chosen to suit each object's size.",
    )
    add = tessellate.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="files, or folders of them")
    add("-o", "--output", required=True, help="a file, or a folder for several inputs")
    add("--format", metavar="EXT", help="format of the files in a folder; by default each input's")
    add(
        "--object",
        "--objects",
        dest="objects",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="only these objects; * matches any text",
    )
    add(
        "--frames",
        type=_frames,
        metavar="A-B",
        help="one Alembic or USD file, or else a numbered file for each frame",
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
    add("--json", action="store_true", help="print a summary as one line of JSON")
    add("--verbose", action="store_true", help="show Blender's own messages")
    groups: dict[str, Any] = {}
    for setting in SETTINGS.values():
        if setting.name not in IN_WINDOW_ONLY:
            if setting.section not in groups:
                groups[setting.section] = tessellate.add_argument_group(setting.section)
            _add_setting(groups[setting.section], setting)
    return main


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    values = {}
    for name, value in vars(arguments).items():
        if setting := SETTINGS.get(name):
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
