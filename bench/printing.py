"""Print jobs as the command runs them after start-up: read, displace, keep apart, check, write."""

import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np

from microtess.command.arguments import parser
from microtess_addon import command
from microtess_addon.actions import files

from . import memory, scenes
from .scenes import Rows

HEAD = ("Part", "Triangles", "Time", "Processor time", "Peak memory", "Open edges", "Crossings")
# The knurl's diamonds are this many millimetres wide.
PITCH = 2


def _knurl(folder: Path) -> Path:
    """One pyramid with a flat tip, in 64 x 64 texels."""
    across = np.abs((np.arange(64) + 0.5) / 32 - 1)
    values = np.clip(1.2 * np.abs(across + across[:, None] - 1), 0, 1)
    image = bpy.data.images.new("knurl", 64, 64, is_data=True)
    image.pixels.foreach_set(np.repeat(values, 4).astype(np.float32))
    image.save(filepath=str(folder / "knurl.png"))
    return folder / "knurl.png"


def _knob(folder: Path, diameter: float, height: float) -> Sequence[str]:
    """A knurled cylinder, with its ends spared."""
    scenes.empty_scene()
    bpy.ops.mesh.primitive_cylinder_add(vertices=96, radius=diameter / 2, depth=height)
    files.save(folder / "knob.stl")
    words = ["tessellate", folder / "knob.stl", "-o", folder / "out.stl", "--preset", "print"]
    words += ["--height", _knurl(folder), "--strength", 0.6, "--tolerance", 0.03, "--skip-top", 5]
    words += ["--uv-scale", diameter / PITCH]
    (job,) = command.COMMANDS["tessellate"](parser().parse_args(list(map(str, words))))
    memory.forget_peak()
    started, used = time.perf_counter(), time.process_time()
    report = job.run(lambda _: None)
    row = (
        f"{diameter:.0f} x {height:.0f} mm",
        f"{report['triangles']:,}",
        f"**{time.perf_counter() - started:.2f} s**",
        f"{time.process_time() - used:.2f} s",
        f"{memory.resident('VmHWM') / 1e9:.2f} GB",
        *(f"{report[name]:,}" for name in ("open_edges", "crossings")),
    )
    scenes.empty_scene()
    return row


def knob() -> Rows:
    """A knurled knob within 0.03 mm, from STL to STL. The peak includes Blender's own memory."""
    with tempfile.TemporaryDirectory() as folder:
        yield HEAD
        yield _knob(Path(folder), 30, 16)


def large_prints(counts: Sequence[int] = (1_000_000, 10_000_000)) -> Rows:
    """Knobs with the same knurl, as large as gives about 1 and 10 million triangles."""
    with tempfile.TemporaryDirectory() as folder:
        yield HEAD
        size, made = 1.0, int(_knob(Path(folder), 30, 16)[1].replace(",", ""))
        for count in counts:
            size *= math.sqrt(count / made)
            row = _knob(Path(folder), 30 * size, 16 * size)
            made = int(row[1].replace(",", ""))
            yield row
