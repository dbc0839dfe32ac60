"""What users do most, beside the faster of Blender's own two ways, at two sizes."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import bpy
import numpy as np

import microtess_addon

from . import growth, scenes
from .peers import STRENGTH, TOOLS, Tool
from .scenes import Rows


class Timing(NamedTuple):
    triangles: int
    seconds: float


Work = Callable[[Tool, Any, int], Timing]
"""Sets up a scene of so many times the usual size, and times a tool on it with this map."""


def _timed(
    change: Callable[[int], object], runs: int, before: Callable[[], object] = lambda: None
) -> Timing:
    seconds = scenes.median_seconds(bpy.context.object, change, runs, before)
    return Timing(_triangles(), seconds)


def _triangles() -> int:
    return sum(scenes.triangle_count(scenes.evaluated(x)) for x in bpy.context.selected_objects)


def _sphere(segments: int, size: int) -> Any:
    rings = round(segments / 2 * math.sqrt(size))
    bpy.ops.mesh.primitive_uv_sphere_add(segments=2 * rings, ring_count=rings)
    bpy.ops.object.shade_smooth()
    return bpy.context.object


def _grid(faces: int) -> Any:
    side = round(math.sqrt(faces))
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=side, y_subdivisions=side)
    bpy.ops.object.shade_smooth()
    return bpy.context.object


def _new_density(tool: Tool, image: Any, level: int, runs: int) -> Timing:
    """From the bare cage, so that nothing of the last result can be reused."""
    tool.add(image, 0)
    return _timed(lambda _: tool.set_level(level), runs, before=lambda: tool.set_level(0))


def _new_strength(tool: Tool, image: Any, level: int, runs: int) -> Timing:
    tool.add(image, level)
    return _timed(lambda run: tool.set_strength(STRENGTH + (run + 1) / 1000), runs)


def density(tool: Tool, image: Any, size: int) -> Timing:
    """New density on a sphere"""
    _sphere(64, size)
    return _new_density(tool, image, 5, runs=7 if size == 1 else 3)


def strength(tool: Tool, image: Any, size: int) -> Timing:
    """New strength on a sphere"""
    _sphere(64, size)
    return _new_strength(tool, image, 5, runs=7 if size == 1 else 3)


def groups(tool: Tool, image: Any, size: int) -> Timing:
    """New density on 30,000 vertices in 50 groups"""
    obj = _grid(30_000 * size)
    columns = (scenes.geometry(obj)[0][:, 0] + 1) * 23 + 1.5
    for number in range(50):
        group, weights = obj.vertex_groups.new(), 0.5 - np.abs(columns - number) / 4
        for weight in np.unique(weights[weights > 0]).tolist():
            group.add(np.flatnonzero(weights == weight).tolist(), weight, "REPLACE")
    return _new_density(tool, image, 2, runs=5 if size == 1 else 3)


def _many_spheres(count: int) -> None:
    """No two are alike, so none can show another's result."""
    first = _sphere(16, 1)
    for number in range(1, count):
        obj = first.copy()
        obj.data, obj.location.x = first.data.copy(), 3 * number
        obj.data.vertices[0].co.z += number / 10_000
        bpy.context.collection.objects.link(obj)
    bpy.ops.object.select_all(action="SELECT")


def objects(tool: Tool, image: Any, size: int) -> Timing:
    """New density on 150 small objects"""
    _many_spheres(150 * size)
    return _new_density(tool, image, 3, runs=3 if size == 1 else 1)


def dense_add(tool: Tool, image: Any, size: int) -> Timing:
    """Add at the defaults on 360,000 faces"""
    _grid(360_000 * size)
    tool.add(image, 0)
    return _timed(lambda _: tool.add_at_defaults(image, 1), 3 if size == 1 else 1, tool.remove)


def first_add(tool: Tool, image: Any, size: int) -> Timing:
    """The first Add after starting Blender"""
    words = [sys.executable, "-m", __name__, tool.name, image.filepath, str(size)]
    runs = [subprocess.run(words, check=True, capture_output=True, text=True) for _ in range(3)]
    triangles, seconds = zip(
        *(json.loads(each.stderr.splitlines()[-1]) for each in runs), strict=True
    )
    return Timing(triangles[0], statistics.median(seconds))


def _in_new_process(name: str, path: str, size: str) -> None:
    microtess_addon.register()
    scenes.empty_scene()
    _sphere(32, int(size))
    tool, image = next(each() for each in TOOLS if each.name == name), scenes.load_image(Path(path))
    started = time.perf_counter()
    tool.add(image, 4)
    print(json.dumps([_triangles(), time.perf_counter() - started]), file=sys.stderr, flush=True)
    os._exit(0)


def small_edit(tool: Tool, image: Any, size: int) -> Timing:
    """New strength on a small result"""
    _sphere(16, size)
    return _new_strength(tool, image, 3, runs=41)


def moved_vertex(tool: Tool, image: Any, size: int) -> Timing:
    """Moving a vertex under Subdivision"""
    obj = _sphere(32, size)
    obj.modifiers.new("Smooth", "SUBSURF").levels = 2
    tool.add(image, 2)

    def move(_run: int) -> None:
        obj.data.vertices[5].co.z += 0.01
        obj.data.update()

    return _timed(move, runs=11 if size == 1 else 3)


WORKS = (density, strength, groups, objects, dense_add, first_add, small_edit, moved_vertex)


def _row(work: Work, folder: Path, size: int) -> list[str]:
    timings, peaks = [], []
    for tool in TOOLS:
        scenes.empty_scene()
        image = scenes.noise_image(folder)
        growth.forget_peak()
        before = growth.resident("VmRSS")
        timings.append(work(tool(), image, size))
        peaks.append(growth.resident("VmHWM") - before)
    ours, *peers = (each.seconds / each.triangles for each in timings)
    return [
        work.__doc__ or "",
        *(f"{each.triangles / 1e6:.3g}M in {1000 * each.seconds:,.1f} ms" for each in timings),
        f"**{peers[0] / ours:.1f}x**",
        f"{min(peers) / ours:.1f}x",
        "" if work is first_add else f"{peaks[0] / 1e6:,.0f} MB; {min(peaks[1:]) / 1e6:,.0f} MB",
    ]


def chosen_works() -> list[Work]:
    """Those that the variable MICROTESS_WORKS names, or else all."""
    wanted = os.environ.get("MICROTESS_WORKS", "").split()
    return [work for work in WORKS if work.__name__ in wanted or not wanted]


def table(works: list[Work], size: int) -> Rows:
    names = (each.name for each in TOOLS)
    yield "Work", *names, "Against the nodes", "Against the faster", "Peak memory; the lower peer's"
    with tempfile.TemporaryDirectory() as folder:
        yield from (_row(work, Path(folder), size) for work in works)


def everyday() -> Rows:
    """Triangles, and the time from a change to the evaluated mesh. Ratios are per triangle."""
    return table(chosen_works(), 1)


def tenfold() -> Rows:
    """The same work on ten times the faces, or the objects."""
    return table(chosen_works(), 10)


if __name__ == "__main__":
    _in_new_process(*sys.argv[1:])
