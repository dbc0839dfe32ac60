"""The library is used only with the header and the Python files that it was built with."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import microtess
from microtess.core import LIBRARY_NAME

USE = """
import microtess
for attempt in range(2):
    try:
        print(len(microtess.pattern("tri", [1, 1, 1, 1]).points))
    except microtess.MicrotessError as error:
        print(error)
"""


def replace_in(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "answer"),
    [
        (lambda copy: None, "3"),
        (
            lambda copy: replace_in(copy / "_declarations.py", "STAMP = ", "STAMP = 2 * "),
            "restart Blender",
        ),
        (lambda copy: replace_in(copy / "__init__.py", '__ = "', '__ = "9'), "restart Blender"),
        (lambda copy: (copy / LIBRARY_NAME).write_text("junk"), "cannot load its core"),
    ],
    ids=["whole", "another header", "another version", "no library"],
)
def test_a_mixed_installation_gets_a_message(damage, answer, tmp_path):
    damage(shutil.copytree(Path(microtess.__file__).parent, tmp_path / "microtess"))
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True)
    assert [answer in line for line in done.stdout.splitlines()] == [True, True], done.stderr
