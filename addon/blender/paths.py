"""The files that Blender's data-blocks name."""

from pathlib import Path
from typing import Any

import bpy


def of_block(block: Any) -> Path:
    """The absolute path of an image's or a library's file. A file that was saved on Windows has
    backslashes, which `bpy.path.abspath` keeps in the path of a library."""
    library = getattr(block, "library", None)
    start = str(of_block(library).parent) if library else None
    return Path(bpy.path.abspath(block.filepath.replace("\\", "/"), start=start))
