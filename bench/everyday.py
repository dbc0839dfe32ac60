"""What users do most, beside the faster of Blender's own two ways, at two sizes."""

import json
import math
import os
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

from . import memory, scenes
from .peers import STRENGTH, TOOLS, Tool
from .scenes import Rows


class Timing(NamedTuple):
    triangles: int
    seconds: float
    peak: int = 0
    """In bytes, above the memory of an empty scene."""


Work = Callable[[Tool, Any, int], Timing]
"""Sets up a scene of so many times the usual size, and times a tool on it with this map."""


def _timed(
    change: Callable[[int], object], runs: int, before: Callable[[], object] = lambda: None
) -> Timing:
    seconds = scenes.median_seconds(bpy.context.object, change, runs, before)
    return Timing(scenes.selected_triangles(), seconds)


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


def unseen_density(tool: Tool, image: Any, size: int) -> Timing:
    """The same, at another size each time"""
    timings = []
    # An allocator cannot hand back the last run's blocks, as it cannot while a slider is dragged.
    for segments in (70, 52, 64, 58, 76, 61, 67) if size == 1 else (58, 70, 64):
        bpy.ops.object.delete()
        _sphere(segments, size)
        tool.add(image, 0)
        scenes.selected_triangles()
        started = time.perf_counter()
        tool.set_level(5)
        timings.append(Timing(scenes.selected_triangles(), time.perf_counter() - started))
    return sorted(timings, key=lambda each: each.seconds / each.triangles)[len(timings) // 2]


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
    _sphere(32, size)
    started = time.perf_counter()
    tool.add(image, 4)
    return Timing(scenes.selected_triangles(), time.perf_counter() - started)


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


WORKS = {
    work.__name__: work
    for work in (
        density,
        unseen_density,
        strength,
        groups,
        objects,
        dense_add,
        first_add,
        small_edit,
        moved_vertex,
    )
}


def measure(work: Work, tool: type[Tool], path: Path, size: int) -> Timing:
    scenes.empty_scene()
    image, before = scenes.load_image(path), memory.resident("VmRSS")
    timing = work(tool(), image, size)
    return timing._replace(peak=memory.resident("VmHWM") - before)


def _in_new_process(work: Work, tool: type[Tool], path: Path, size: int) -> Timing:
    """So that no row finds memory or caches that another has left."""
    words = [sys.executable, "-m", __name__, work.__name__, tool.name, str(path), str(size)]
    runs = [
        subprocess.run(words, check=True, capture_output=True, text=True).stderr.splitlines()[-1]
        for _ in range(5 if work is first_add else 1)
    ]
    return sorted(Timing(*json.loads(each)) for each in runs)[len(runs) // 2]


def _as_new_process(work: str, name: str, path: str, size: str) -> None:
    microtess_addon.register()
    tool = next(each for each in TOOLS if each.name == name)
    print(
        json.dumps(measure(WORKS[work], tool, Path(path), int(size))), file=sys.stderr, flush=True
    )
    os._exit(0)


def chosen_works() -> list[Work]:
    """Those that the variable MICROTESS_WORKS names, or else all."""
    return [WORKS[name] for name in os.environ.get("MICROTESS_WORKS", "").split() or WORKS]


def table(works: list[Work], size: int, run: Callable[..., Timing] = _in_new_process) -> Rows:
    names = (each.name for each in TOOLS)
    yield "Work", *names, "Against the nodes", "Against the faster", "Peak memory; the lower peer's"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(scenes.noise_image(Path(folder)).filepath)
        for work in works:
            timings = [run(work, tool, path, size) for tool in TOOLS]
            ours, *peers = (each.seconds / each.triangles for each in timings)
            peak, *others = (each.peak / 1e6 for each in timings)
            yield (
                work.__doc__ or "",
                *(f"{x.triangles / 1e6:.3g}M in {1000 * x.seconds:,.1f} ms" for x in timings),
                f"**{peers[0] / ours:.1f}x**",
                f"{min(peers) / ours:.1f}x",
                f"{peak:,.0f} MB; {min(others):,.0f} MB",
            )


def everyday() -> Rows:
    """Triangles, and the time from a change to the evaluated mesh. Ratios are per triangle."""
    return table(chosen_works(), 1)


def tenfold() -> Rows:
    """The same work on ten times the faces, or the objects."""
    return table(chosen_works(), 10)


if __name__ == "__main__":
    _as_new_process(*sys.argv[1:])
