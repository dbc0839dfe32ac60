"""Runs `everyday` in a real Blender that has the zip: python build.py bench --blender PATH"""

import importlib
import sys
from pathlib import Path

import bpy

sys.path.insert(0, str(Path(__file__).parents[1]))
# It names the installed extension microtess_addon, which the benchmarks import.
importlib.import_module("tests.conftest")
allocator, everyday, scenes = (
    importlib.import_module(f"bench.{name}") for name in ("allocator", "everyday", "scenes")
)

# All rows share this process, which has only one first Add, and one peak of memory.
works = [each for each in everyday.chosen_works() if each is not everyday.first_add]
table = scenes.as_markdown(row[:-1] for row in everyday.table(works, 1, everyday.measure))
print(f"Blender {bpy.app.version_string}, {allocator.describe()}", *list(table), sep="\n")
