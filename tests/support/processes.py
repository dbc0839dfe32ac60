"""Other programs and processes that tests start."""

import os
import shutil
import sys

import pytest


def program(name):
    """The path of an installed program. Without it a test skips, or in CI fails."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the program {name}")
    return path


def command_after(code):
    """How to start the `microtess` command in a process that first runs `code`."""
    import bpy

    if bpy.app.binary_path:
        return [bpy.app.binary_path, "--python-expr", code, "--command", "microtess"]
    return [sys.executable, "-c", f"{code}\nfrom microtess.command.launch import main\nmain()"]
