"""The entry point of the `microtess` command that pip installs."""

import argparse
import functools
import gc
import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from . import pattern_command, running, targets
from .arguments import parse


def exit_module(status: int) -> NoReturn:
    """Ends the process at once with this status.

    Some versions of `bpy` crash or hang in Python's normal exit, which would hide the status.
    """
    sys.stdout.flush()
    with suppress(OSError, KeyError):
        Path(sys.modules["bpy"].app.tempdir).rmdir()
    os._exit(status)


@functools.cache
def _addon_command() -> Any:
    """Starts Blender and the add-on."""
    # What is imported lasts to the end, so searching it for garbage would only take time.
    gc.disable()
    importlib.import_module("microtess_addon").register()
    gc.freeze()
    gc.enable()
    return importlib.import_module("microtess_addon.command")


def _process(*given: Any) -> Any:
    return _addon_command().tessellate.process(*given)


def _jobs(arguments: argparse.Namespace) -> list[running.Job]:
    """Only a process that works on a model starts Blender, so a folder's workers begin at once."""
    if arguments.command == "tessellate":
        return targets.jobs(arguments, _process)
    return list(_addon_command().COMMANDS[arguments.command](arguments))


def main() -> int:
    if sys.argv[1:2] == ["pattern"]:
        return pattern_command.main(sys.argv[2:])
    # Help and mistakes need not wait for Blender.
    if isinstance(arguments := parse(sys.argv[1:]), int):
        exit_module(arguments)
    if importlib.util.find_spec("bpy") is None:
        print(
            "microtess: error: The command needs Blender's Python module, which exists only for "
            "Python 3.11 and 3.13; install Microtess there with its [blender] extra, or install "
            "the add-on and run 'blender --command microtess'.",
            file=sys.stderr,
        )
        return 1
    line = [sys.executable, *sys.orig_argv[1:]]
    exit_module(running.main(arguments, _jobs, running.as_worker(line, sys.argv[1:])))


if __name__ == "__main__":
    sys.exit(main())
