"""How time and memory grow with the size of the result. Memory is read as Linux reports it."""

import ctypes
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy

from . import scenes
from .scenes import Rows


def resident(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def forget_peak() -> None:
    """Also returns freed memory to the system, or the next result would seem to need none."""
    ctypes.CDLL(None).malloc_trim(0)
    if "libtbbmalloc_proxy" in Path("/proc/self/maps").read_text():
        clean_all_buffers = 0
        ctypes.CDLL("libtbbmalloc.so.2").scalable_allocation_command(clean_all_buffers, None)
    Path("/proc/self/clear_refs").write_text("5")


def _measure(obj: Any, factor: int) -> Sequence[str]:
    ops = bpy.ops.microtess
    fresh = scenes.median_seconds(
        obj, lambda _: ops.set(factor=factor), 7, lambda: ops.set(factor=1)
    )
    reused = scenes.median_seconds(
        obj, lambda _: ops.set(factor=factor), 7, lambda: ops.set(factor=factor + 1)
    )
    ops.set(factor=1)
    scenes.evaluated(obj)
    forget_peak()
    before, peaks = resident("VmRSS"), []
    rounds: list[list[dict[str, float]]] = [
        [{"factor": factor}],
        [{"strength": factor / 1000}, {"factor": factor - 1}, {"factor": factor}],
    ]
    for changes in rounds:
        for change in changes:
            ops.set(**change)
            count = scenes.triangle_count(scenes.evaluated(obj))
        peaks.append(resident("VmHWM") - before)
    pair = scenes.live_pair(obj)
    size = scenes.mesh_bytes(pair.result.data) + scenes.mesh_bytes(pair.binding.data)
    times = (f"{1000 * each:,.0f} ms, {1e9 * each / count:.0f} ns each" for each in (fresh, reused))
    return (
        f"{count:,}",
        *times,
        f"{size / 1e6:,.0f} MB",
        *(f"**{each / size:.2f}x**" for each in peaks),
    )


def growth() -> Rows:
    """The sphere at two sizes. Peaks are above the memory in use with the bare cage."""
    with tempfile.TemporaryDirectory() as folder:
        bpy.ops.mesh.primitive_uv_sphere_add(segments=64, ring_count=32)
        bpy.ops.object.shade_smooth()
        image = scenes.noise_image(Path(folder))
        bpy.ops.microtess.add(factor=1, height=image.name, strength=0.02, max_triangles=50_000_000)
        yield (
            "Triangles",
            "From the bare cage",
            "From the next density",
            "Finished mesh",
            "Peak",
            "Peak over further changes",
        )
        yield from (_measure(bpy.context.object, factor) for factor in (32, 100))
