"""The entry point of the `microtess` command that pip installs."""

import gc
import importlib
import importlib.util
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import NoReturn

from . import pattern_command
from .arguments import parse


def exit_module(status: int) -> NoReturn:
    """Ends the process at once with this status.

    Some versions of `bpy` crash or hang in Python's normal exit, which would hide the status.
    """
    sys.stdout.flush()
    with suppress(OSError, KeyError):
        Path(sys.modules["bpy"].app.tempdir).rmdir()
    os._exit(status)


def main() -> int:
    if sys.argv[1:2] == ["pattern"]:
        return pattern_command.main(sys.argv[2:])
    # Help and mistakes need not wait for Blender.
    if isinstance(status := parse(sys.argv[1:]), int):
        exit_module(status)
    if importlib.util.find_spec("bpy") is None:
        print(
            "microtess: error: The command needs Blender's Python module, which exists only for "
            "Python 3.11 and 3.13; install Microtess there with its [blender] extra, or install "
            "the add-on and run 'blender --command microtess'.",
            file=sys.stderr,
        )
        return 1
    # Where OCIO is set, Blender says so on stdout as it starts, which would spoil the JSON.
    stdout = os.dup(1)
    os.dup2(2, 1)
    # On a Windows console, Python's own stdout would raise while its descriptor leads elsewhere.
    with redirect_stdout(sys.stderr):
        # What is imported lasts to the end, so searching it for garbage would only take time.
        gc.disable()
        importlib.import_module("microtess_addon").register()
        gc.freeze()
        gc.enable()
    os.dup2(stdout, 1)
    exit_module(importlib.import_module("microtess_addon.command").main(sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
