"""From a settings change to the evaluated mesh, beside Blender's own two ways."""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess import core

from . import scenes
from .scenes import Rows

Timing = tuple[int, float, float]
"""Triangles, and the seconds for a new density and for a new strength."""


def _time(
    obj: Any, set_fine: Callable[[bool], object], set_strength: Callable[[float], object], runs: int
) -> Timing:
    """Each rebuild starts from the bare cage, so nothing of the last result can be reused."""
    rebuild = scenes.median_seconds(
        obj, lambda _: set_fine(True), runs, before=lambda: set_fine(False)
    )
    strength = scenes.median_seconds(obj, lambda run: set_strength(0.02 + run / 1000), runs)
    triangles = scenes.triangle_count(scenes.evaluated(obj))
    obj.modifiers.clear()
    return triangles, rebuild, strength


def _filling(size: int) -> float:
    parts, seconds = np.array_split(np.ones(size // 4, np.int32), core.new_job().threads), []
    with ThreadPoolExecutor(len(parts)) as pool:
        for run in range(7):
            started = time.perf_counter()
            list(pool.map(np.ndarray.fill, parts, [run + 2] * len(parts)))
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def _compare(obj: Any, image: Any, factor: int, levels: int, runs: int, **settings: Any) -> Rows:
    ops = bpy.ops.microtess
    given = {"height": image.name, "strength": 0.02, **settings}
    ops.add(factor=1, **given)
    first = scenes.median_seconds(
        obj, lambda _: ops.add(factor=factor, **given), runs, before=ops.remove
    )
    size = scenes.mesh_bytes(scenes.live_pair(obj).result.data)
    ours = _time(
        obj,
        lambda fine: ops.set(factor=factor if fine else 1),
        lambda value: ops.set(strength=value),
        runs,
    )
    level, scale = scenes.add_stock_nodes(obj, image, 0, 0.02)
    nodes = _time(
        obj,
        lambda fine: setattr(level, "default_value", levels * fine),
        lambda value: setattr(scale, "default_value", value),
        runs,
    )
    subdivision, displace = scenes.add_stock_modifiers(obj, image, 0, 0.02)
    stock = _time(
        obj,
        lambda fine: setattr(subdivision, "levels", levels * fine),
        lambda value: setattr(displace, "strength", value),
        runs,
    )

    yield "", "Triangles", "New density", "New strength"
    for name, (triangles, *seconds) in {
        "Microtess": ours,
        "Geometry Nodes": nodes,
        "Subdivision + Displace": stock,
    }.items():
        yield name, f"{triangles:,}", *(f"{1000 * each:.0f} ms" for each in seconds)
    ratios = [
        min(peer[i] / peer[0] for peer in (nodes, stock)) / (ours[i] / ours[0]) for i in (1, 2)
    ]
    yield "Per triangle, against the faster peer", "", *(f"**{ratio:.1f}x**" for ratio in ratios)
    yield (
        "Microtess from Add, with the cage's adjacency",
        "",
        f"{1000 * first:.0f} ms, {ratios[0] * ours[1] / first:.1f}x",
        "",
    )
    yield (
        f"The limit: only filling {size / 1e6:.0f} MB on all cores",
        "",
        f"{1000 * _filling(size):.0f} ms",
        "",
    )


def head() -> Rows:
    """The head scan with its 4K map, at default quality."""
    image = scenes.load_image(scenes.ASSETS / "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg")
    yield from _compare(
        scenes.load_model("head/LeePerrySmith.glb"), image, 8, 3, runs=5, uv_scale=(1, -1)
    )


def dense_cage() -> Rows:
    """A smooth-shaded grid of a million quads, divided once."""
    with tempfile.TemporaryDirectory() as folder:
        bpy.ops.mesh.primitive_grid_add(x_subdivisions=1000, y_subdivisions=1000)
        bpy.ops.object.shade_smooth()
        yield from _compare(bpy.context.object, scenes.noise_image(Path(folder)), 2, 1, runs=3)
