"""The node group as `group.build` makes it, from a file. Building takes ten times as long.

`python -m tools.node_group` writes the file, and a test holds the two together.
"""

from importlib import resources
from typing import Any

import bpy

from ..blender import compat
from .swap import FAILURE_MATERIAL

PATH = resources.files(__package__) / "ready_made.blend"
IS_USABLE = compat.FREE_NORMALS
"""Older Blenders lack some of its nodes."""


def load() -> Any:
    data = bpy.data
    before = {*data.libraries, *data.node_groups, *data.materials}
    own_material = data.materials.get((FAILURE_MATERIAL, None))
    with data.libraries.load(str(PATH)) as (_, wanted):
        wanted.node_groups, wanted.materials = ["Microtess"], [FAILURE_MATERIAL]
    (tree,), (material,) = wanted.node_groups, wanted.materials
    tree.use_fake_user = False
    # The user's file is not to tell where the add-on is installed.
    for block in {*data.node_groups, material} - before:
        if origin := block.library_weak_reference:
            # A shorter text alone would leave the old one's bytes behind it.
            origin.filepath = " " * len(origin.filepath.encode(errors="replace"))
            origin.filepath = ""
    for library in set(data.libraries) - before:
        data.libraries.remove(library)
    if own_material:
        material.user_remap(own_material)
        data.materials.remove(material)
    return tree
