"""Writes docs/settings.md from the settings' declaration: python -m tools.settings_page"""

from pathlib import Path

from microtess.presets import PRESETS
from microtess.settings import BAKE_OPTIONS, KEYWORDS, MODES, SETTINGS, Setting

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"
SIZED = ("factor", "near", "far", "edge_length", "tolerance", "strength")
INTRODUCTION = """\
# Settings

<!-- Made by tools/settings_page.py from native/microtess/settings.py. -->

The names are those of the operators and the library. The command writes them as flags, such as
`--edge-length`. Operators take choices in upper case. Rotation is in degrees in the panel and the
command, and in radians in scripts.

Giving `factor`, `level`, `near`, `far`, `edge_length`, `pixels` or `tolerance` without a `mode`
chooses the mode that it belongs to. *Sized* defaults are chosen
to suit the object when the modifier is added.
"""


PRESETS_HEAD = """
## Presets

A preset adds the modifier if need be, and changes only these settings. If that changes the units,
Strength is converted to keep the relief. In scripts it is `bpy.ops.microtess.preset(task=...)`.

| In the panel | Task | Meaning | Settings |
|---|---|---|---|
"""
BAKING = """
## Baking

These are the options of a [micro-mesh](micromesh.md)'s bake, not of the modifier. In Blender the
dense mesh, colour and palettes are names of objects and images; the command takes files.

| In the panel | Name | Meaning |
|---|---|---|
"""


def _row(setting: Setting) -> str:
    default = (
        "sized"
        if setting.name in SIZED
        else "none"
        if setting.default in (None, "")
        else f"`{setting.default}`"
    )
    if setting.name == "reference_frame":
        default = "the frame at Add"
    meaning = f"{setting.description}."
    if setting.modes != tuple(MODES):
        meaning += f" Modes: {', '.join(f'`{mode}`' for mode in setting.modes)}."
    meaning += "".join(f"<br>`{choice}`: {text}." for choice, text in setting.choices.items())
    return f"| {setting.label} | `{setting.name}` | {default} | {meaning} |\n"


def render() -> str:
    page = INTRODUCTION
    for section in dict.fromkeys(each.section for each in SETTINGS.values()):
        settings = [each for each in KEYWORDS.values() if each.section == section]
        page += (
            f"\n## {section}\n\n| In the panel | Name | Default | Meaning |\n|---|---|---|---|\n"
        )
        page += "".join(map(_row, settings))
    page += PRESETS_HEAD
    for name, preset in PRESETS.items():
        values = ", ".join(f"`{key}={value}`" for key, value in preset.values.items())
        page += f"| {preset.label} | `{name.upper()}` | {preset.description}. | {values} |\n"
    page += BAKING + "".join(
        f"| {each.label} | `{name}` | {each.description}. |\n"
        for name, each in BAKE_OPTIONS.items()
    )
    return page


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
