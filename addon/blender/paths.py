"""The files that Blender's data-blocks name."""

import functools
import re
from pathlib import Path
from typing import Any

import bpy

FRAME = re.compile(r"(.*?)(\d+)(\D*)")
"""Splits the stem of a sequence's file around its last number, which is the frame."""


def of_block(block: Any) -> Path:
    """The absolute path of an image's or a library's file. A file that was saved on Windows has
    backslashes, which `bpy.path.abspath` keeps in the path of a library."""
    library = getattr(block, "library", None)
    return _absolute(block.filepath, str(of_block(library)) if library else bpy.data.filepath)


@functools.lru_cache(256)
def _absolute(path: str, blend_file: str) -> Path:
    return Path(bpy.path.abspath(path.replace("\\", "/"), start=str(Path(blend_file).parent)))


def frames_beside(path: Path) -> dict[str, Path]:
    """The files of a sequence by their digits, given the name of one. Without a number there are
    none."""
    if not (own := FRAME.fullmatch(path.stem)):
        return {}
    name = re.compile(rf"{re.escape(own[1])}(\d+){re.escape(own[3] + path.suffix)}")
    return {
        match[1]: each for each in path.parent.glob("*") if (match := name.fullmatch(each.name))
    }
