"""Playing an animation."""

import tempfile
from pathlib import Path

import bpy

from . import scenes
from .scenes import Rows, noise_image


def fox(factor: int = 34, levels: int = 5, runs: int = 15) -> Rows:
    """The Fox's rig playing, at about a million triangles."""
    scene, obj = bpy.context.scene, scenes.load_model("fox/Fox.glb")
    yield "", "Triangles", "Per frame", "Speed per triangle"

    def play() -> tuple[int, float]:
        seconds = scenes.median_seconds(obj, lambda run: scene.frame_set(5 + run), runs)
        return scenes.triangle_count(scenes.evaluated(obj)), seconds

    with tempfile.TemporaryDirectory() as folder:
        image = noise_image(Path(folder))
        stock = scenes.add_stock_modifiers(obj, image, levels, 1)
        timings = {"Subdivision + Displace": play()}
        for modifier in stock:
            obj.modifiers.remove(modifier)
        bpy.ops.microtess.add(factor=factor, height=image.name, strength=1)
        timings["Microtess"] = play()
        bpy.ops.microtess.set(phong=0.75)
        timings["Microtess, with Phong"] = play()
        bpy.ops.object.shade_smooth()
        timings["Microtess, with Phong and smooth shading"] = play()
    peer_triangles, peer_seconds = timings["Subdivision + Displace"]
    for name, (triangles, seconds) in timings.items():
        ratio = peer_seconds / peer_triangles / (seconds / triangles)
        yield name, f"{triangles:,}", f"{1000 * seconds:.0f} ms", f"{ratio:.1f}x"


def large_fox() -> Rows:
    """The same at about ten million."""
    return fox(factor=108, levels=7, runs=3)
