"""The `microtess` command: the same in Blender, in its background mode and from pip."""

import sys
from collections.abc import Sequence

import bpy

from microtess.command import pattern_command, running
from microtess.command.arguments import parse

from . import micro, relief, tessellate

COMMANDS = {
    "tessellate": tessellate.jobs,
    "relief": relief.jobs,
    "bake": micro.bake_jobs,
    "decode": micro.decode_jobs,
}


def main(argv: Sequence[str]) -> int:
    """Returns 0 if all is done, 1 if anything failed and 2 for wrong usage. It takes over the
    process's standard streams, and replaces the open scene."""
    if list(argv[:1]) == ["pattern"]:
        return pattern_command.main(argv[1:])
    arguments = parse(argv)
    if isinstance(arguments, int):
        return arguments
    blender = bpy.app.binary_path
    line = [blender, *sys.argv[1:]] if blender else [sys.executable, *sys.orig_argv[1:]]
    return running.main(arguments, COMMANDS[arguments.command], running.as_worker(line, argv))
