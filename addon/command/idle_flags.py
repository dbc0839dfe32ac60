"""Finds the flags that can have no effect, so that the command can say so."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from microtess.command.arguments import flag, given_settings
from microtess.command.targets import writes_one_file
from microtess.settings import KEYWORDS, SETTINGS, SHAPING

from ..modifier import modifiers
from ..ui.panel import applies

# These shape the surface without a map too.
WITHOUT_A_MAP = ("phong", "mask", "from_material", "height", "subdivide")
# The choices that can leave a setting idle, and a value of each under which it would not be.
CHOICES = (
    ("primitive", "faces"),
    ("primitive", "isolines"),
    ("micromesh", False),
    ("micromesh", True),
    ("from_material", False),
    *(("mode", mode) for mode in SETTINGS["mode"].choices),
    ("projection", "uv"),
    ("projection", "planar"),
    ("displacement", "height"),
    ("view", "camera"),
)


def warnings(
    arguments: argparse.Namespace, ours: list[Any], kind: str, baked: bool
) -> Iterator[str]:
    """For a file with these modifiers, and an output of this format. If they were just `baked`, the
    flags that shape the surface went into that."""
    all_values = [modifiers.read_values(each) for each in ours]
    for name in given_settings(arguments):
        reasons = [_why_idle(name, values) for values in all_values]
        if all(reasons) and not (baked and name in SHAPING):
            yield f"{flag(name)} has no effect {reasons[0]}."
    if arguments.freeze and arguments.apply:
        yield "--apply has no effect with --freeze."
    if arguments.format and writes_one_file(arguments):
        yield "--format has no effect when the output is one file, whose name gives its format."
    for name in ("save_result", "bump"):
        if name in arguments and kind != ".blend":
            yield f"{flag(name)} has no effect without a .blend output."


def _why_idle(name: str, values: Mapping[str, Any]) -> str:
    """The end of a sentence on why a setting is idle, or nothing if it is not."""
    setting = KEYWORDS[name]
    if not applies(setting, dict(values)):
        for choice, other in CHOICES:
            if applies(setting, {**values, choice: other}):
                value = values[choice]
                if isinstance(value, bool):
                    return f"{'with' if value else 'without'} {flag(choice)}"
                return f"with {flag(choice)} {value}"
        return "with these settings"
    has_map = values["height"] or values["from_material"]
    if name in SHAPING and name not in WITHOUT_A_MAP and not has_map:
        return "without --height"
    return ""
