"""A large elevation model, from its file to a game's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from microtess.core import Array
from tests.support.image_writers import geo_tags, write_tiff

from .scenes import Rows

# The land repeats after this many texels, so that its file is quick to write.
PERIOD = 2048
CELL = 2
READ_BY_BLENDER = """
import os, sys, bpy, numpy
image = bpy.data.images.load(sys.argv[1])
image.pixels.foreach_get(numpy.empty(len(image.pixels), "f4"))
os._exit(0)
"""


def _rough_land() -> Array:
    frequencies = np.hypot(
        *np.meshgrid(np.arange(PERIOD // 2 + 1), np.fft.fftfreq(PERIOD) * PERIOD)
    )
    noise = np.fft.rfft2(np.random.default_rng(0).normal(size=(PERIOD, PERIOD)))
    land = np.fft.irfft2(noise / (1 + frequencies) ** 2.2)
    metres = 400 + 900 * (land - land.min()) / np.ptp(land)
    metres[700:900, 300:700] = -9999
    return metres


def _run(*command: object) -> tuple[str, list[str]]:
    """What a new process prints, and its time, processor time and peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True
    )
    assert process.stdout
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return printed, [*(f"{each:.1f} s" for each in seconds), f"{peak / 1e9:.2f} GB"]


def elevation(side: int = 16384) -> Rows:
    """A 16K GeoTIFF of floats with voids, in DEFLATE tiles, to a .glb at the default density."""
    yield "", "Triangles", "Time", "Processor time", "Peak memory"
    with tempfile.TemporaryDirectory() as name:
        model, cage, target = (Path(name, f"land.{each}") for each in ("tif", "obj", "glb"))
        tags = geo_tags(CELL, no_data=-9999)
        write_tiff(model, _rough_land(), "<f4", "deflate", 3, 512, True, tags, side // PERIOD)
        corners, width = ((0, 0), (1, 0), (1, 1), (0, 1)), side * CELL
        lines = [f"v {u * width} 0 {-v * width}\nvt {u} {v}\n" for u, v in corners]
        cage.write_text("".join(lines) + "s 1\nf 1/1 2/2 3/3 4/4\n")
        printed, costs = _run(
            *("-m", "microtess.command.launch", "tessellate", cage, "-o", target, "--json"),
            *("--height", model, "--strength", 1, "--midlevel", 0),
        )
        yield "Microtess, the whole command", f"{json.loads(printed)['triangles']:,}", *costs
        yield "Blender, only reading the pixels", "", *_run("-c", READ_BY_BLENDER, model)[1]
