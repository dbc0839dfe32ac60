"""How time and memory grow with the size of the result. Memory is read as Linux reports it."""

import ctypes
import re
import tempfile
from pathlib import Path

import bpy

from microtess_addon import hidden, modifier

from . import rebuild, scenes
from .scenes import Rows


def _resident(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def _forget_peak() -> None:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def growth() -> Rows:
    """The sphere at two sizes. Peaks are above the memory in use with the bare cage."""
    with tempfile.TemporaryDirectory() as folder:
        bpy.ops.mesh.primitive_uv_sphere_add(segments=64, ring_count=32)
        bpy.ops.object.shade_smooth()
        obj, ops, image = bpy.context.object, bpy.ops.microtess, rebuild.noise_image(Path(folder))
        ops.add(factor=1, height=image.name, strength=0.02, max_triangles=50_000_000)
        yield (
            "Triangles",
            "New density",
            "For each triangle",
            "Finished mesh",
            "Peak",
            "Peak over further changes",
        )
        for factor in (32, 100):
            seconds = scenes.median_seconds(
                obj, lambda _, fine=factor: ops.set(factor=fine), 5, lambda: ops.set(factor=1)
            )  # type: ignore[misc]
            ops.set(factor=1)
            scenes.evaluated(obj)
            _forget_peak()
            before, peaks = _resident("VmRSS"), []
            for changes in (
                [{"factor": factor}],
                [{"strength": factor / 1000}, {"factor": factor - 1}, {"factor": factor}],
            ):
                for change in changes:
                    ops.set(**change)
                    count = scenes.triangle_count(scenes.evaluated(obj))
                peaks.append(_resident("VmHWM") - before)
            pair = hidden.pair(modifier.main_modifier(obj), False)
            assert pair
            size = scenes.mesh_bytes(pair.result.data) + scenes.mesh_bytes(pair.binding.data)
            yield (
                f"{count:,}",
                f"{1000 * seconds:,.0f} ms",
                f"{1e9 * seconds / count:.1f} ns",
                f"{size / 1e6:,.0f} MB",
                *(f"**{peak / size:.2f}x**" for peak in peaks),
            )
