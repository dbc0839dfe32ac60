"""The files that Blender's data-blocks name."""

import functools
from pathlib import Path
from typing import Any

import bpy


def of_block(block: Any) -> Path:
    """The absolute path of an image's or a library's file. A file that was saved on Windows has
    backslashes, which `bpy.path.abspath` keeps in the path of a library."""
    library = getattr(block, "library", None)
    return _absolute(block.filepath, str(of_block(library)) if library else bpy.data.filepath)


@functools.lru_cache(256)
def _absolute(path: str, blend_file: str) -> Path:
    return Path(bpy.path.abspath(path.replace("\\", "/"), start=str(Path(blend_file).parent)))
