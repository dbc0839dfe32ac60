"""Writes the ready-made node group after a change to its nodes: python -m tools.node_group"""

import sys
from pathlib import Path

import bpy

from microtess_addon.modifier import group, ready_made

# The oldest that has all of its nodes, so that every later one can read the file.
BLENDER = (4, 5)
PATH = Path(__file__).resolve().parents[1] / "addon" / "modifier" / ready_made.PATH.name


def main() -> None:
    if bpy.app.version[:2] != BLENDER:
        sys.exit("This needs bpy 4.5, which is the default on Python 3.11.")
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.data.libraries.write(str(PATH), {group.build()}, compress=True)


if __name__ == "__main__":
    main()
