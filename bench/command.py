"""Whole jobs, from a model's file to another, beside Subdivision + Displace in a script."""

import functools
import math
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from microtess_addon.actions import files

from . import scenes, stock_job
from .scenes import ASSETS, Rows

COMMAND = ("-m", "microtess.command.launch", "tessellate")
HEAD = ("Job", "Triangles", "Stock's triangles", "Microtess", "Stock", "Speed-up")
ROCK = "tiling/Rock020_1K_Displacement.jpg"


@dataclass(frozen=True)
class Model:
    path: str
    height: str
    strength: float
    levels: int
    """Those of stock's Subdivision."""

    def load(self) -> tuple[Any, Any]:
        """The mesh object, alone in a new scene and selected, and the height map."""
        files.load(ASSETS / self.path)
        (obj,) = (each for each in bpy.context.scene.objects if each.type == "MESH")
        bpy.ops.object.select_all(action="SELECT")
        bpy.context.view_layer.objects.active = obj
        return obj, scenes.load_image(ASSETS / self.height)


SPOT = Model("spot/spot_quadrangulated.obj", ROCK, 0.03, 2)
FACE = Model("head/LeePerrySmith.glb", "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg", 0.1, 3)
FOX = Model("fox/Fox.glb", ROCK, 1, 5)
MORPHS = Model("morph/MorphStressTest.gltf", ROCK, 0.02, 3)


@functools.cache
def _matched(model: Model) -> tuple[float, int, int]:
    """An Edge Length, the default mode's setting, that gives about as many triangles as stock's
    levels do, and both counts."""
    obj, image = model.load()
    wanted = 2 * len(obj.data.loops) * 4 ** (model.levels - 1)
    area = sum(each.area for each in obj.data.polygons) * obj.matrix_world.median_scale**2
    length = math.sqrt(2 * area / wanted)
    bpy.ops.microtess.add(height=image.name, strength=model.strength, edge_length=length)
    for _ in range(3):
        length *= math.sqrt(scenes.triangle_count(scenes.evaluated(obj)) / wanted)
        bpy.ops.microtess.set(edge_length=length)
    count = scenes.triangle_count(scenes.evaluated(obj))
    scenes.empty_scene()
    return length, count, wanted


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _process_seconds(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return _seconds(lambda: subprocess.run(command, capture_output=True, check=True))


def _row(name: str, counts: Sequence[int], ours: float, stock: float) -> Sequence[str]:
    numbers = [f"{each:,}" for each in counts] or ["", ""]
    return name, *numbers, f"{ours:.2f} s", f"{stock:.2f} s", f"{stock / ours:.1f}\u00d7"


def job(name: str, model: Model, suffix: str, copies: int = 1) -> Sequence[str]:
    """A row for one file, or for a folder with so many copies of it."""
    (length, *counts), source = _matched(model), ASSETS / model.path
    with tempfile.TemporaryDirectory() as folder:
        inputs, output = [source], Path(folder, "out")
        if copies > 1:
            names = (Path(folder, f"{number}{source.suffix}") for number in range(copies))
            inputs = [shutil.copyfile(source, each) for each in names]
        ours = _process_seconds(
            *(*COMMAND, folder if copies > 1 else source, "-o", output, "--format", suffix),
            *("--height", ASSETS / model.height, "--strength", model.strength),
            *("--edge-length", length),
        )
        # Blender writes no 3MF, and STL is what it has for printers.
        relief = ASSETS / model.height, model.levels, model.strength, suffix.replace("3mf", "stl")
        stock = _process_seconds("-P", stock_job.__file__, *relief, output, *inputs)
    return _row(name, [int(each) * copies for each in counts], ours, stock)


def command() -> Rows:
    """One file through the command, with start-up, beside a script with Subdivision + Displace."""
    yield HEAD
    started = _process_seconds("-c", "import bpy, os; os._exit(0)")
    yield _row("`--help`, beside `import bpy`", (), _process_seconds(*COMMAND, "--help"), started)
    yield job("Spot to .glb", SPOT, "glb")
    for suffix in ("glb", "fbx", "obj", "ply", "stl", "3mf", "usdc"):
        yield job(f"The head to .{suffix}", FACE, suffix)
    yield job("The rigged fox to .glb", FOX, "glb")
    yield job("Eight morph targets to .glb", MORPHS, "glb")


def folders(counts: Sequence[int] = (30, 300)) -> Rows:
    """Folders of Spot, from .obj to .glb, beside a script that loops over them."""
    yield HEAD
    for count in counts:
        yield job(f"{count} files", SPOT, "glb", count)


def output(name: str, model: Model, suffix: str) -> Sequence[str]:
    """A row for adding the modifiers and then exporting, or without a suffix applying them."""
    length, *counts = _matched(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"out.{suffix}")

        def ours() -> None:
            bpy.ops.microtess.add(height=image.name, strength=model.strength, edge_length=length)
            bpy.ops.microtess.export(filepath=str(path)) if suffix else bpy.ops.microtess.apply()
            scenes.evaluated(obj)

        def stock() -> None:
            scenes.add_stock_modifiers(obj, image, model.levels, model.strength)
            scenes.evaluated(obj)
            stock_job.write(path) if suffix else bpy.ops.object.convert(target="MESH")
            scenes.evaluated(obj)

        if suffix:
            # Otherwise whichever goes first would pay for importing the exporter.
            model.load()
            stock_job.write(path)
        times = []
        for work in (ours, stock):
            obj, image = model.load()
            times.append(_seconds(work))
    return _row(name, [int(each) for each in counts], *times)


def outputs() -> Rows:
    """Add and then the panel's Export or Apply, beside the same with Subdivision + Displace."""
    yield HEAD
    for name, model in (("Spot", SPOT), ("The head", FACE)):
        yield output(f"{name}, applied", model, "")
        for suffix in ("glb", "fbx"):
            yield output(f"{name} to .{suffix}", model, suffix)
