"""The main job on a generated model and map: `python build.py demo`."""

import sys
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.command.running import private_streams
from microtess.core import Array

from . import register
from .blender import compat
from .blender.graph import Graph

WIDTH, HEIGHT, STONES = 2048, 1024, 170


def stone_heights() -> Array:
    """Rounded stones with joints between them, laid out on a sphere so that the map has no seam."""
    random = np.random.default_rng(4)
    longitude, latitude = np.meshgrid(
        (np.arange(WIDTH) + 0.5) / WIDTH * 2 * np.pi,
        ((np.arange(HEIGHT) + 0.5) / HEIGHT - 0.5) * np.pi,
    )
    places = np.stack(
        [
            np.cos(longitude) * np.cos(latitude),
            np.sin(longitude) * np.cos(latitude),
            np.sin(latitude),
        ],
        -1,
    ).astype(np.float32)
    z, turn = np.linspace(-1, 1, STONES + 2)[1:-1], np.arange(STONES) * 2.39996
    centres = np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]
    )
    centres += random.normal(0, 0.045, centres.shape)
    centres = (centres / np.linalg.norm(centres, axis=1, keepdims=True)).astype(np.float32)
    lifts, heights = random.uniform(0.65, 1, STONES), np.empty((HEIGHT, WIDTH))
    for y, row in enumerate(places):
        closeness = row @ centres.T
        crowding = np.exp(260 * (closeness - closeness.max(axis=1, keepdims=True))).sum(axis=1)
        heights[y] = np.sqrt(np.clip(2 / crowding - 1.1, 0, 1)) * lifts[closeness.argmax(axis=1)]
    for size in np.geomspace(12, 260, 40):
        wave = (random.normal(size=3) * size).astype(np.float32)
        heights += 0.3 / size * np.sin(places @ wave + np.float32(size))
    return heights


def height_image() -> Any:
    image = bpy.data.images.new("Stones", WIDTH, HEIGHT, float_buffer=True, is_data=True)
    pixels = np.ones((HEIGHT, WIDTH, 4), np.float32)
    pixels[..., :3] = stone_heights()[..., None]
    image.pixels.foreach_set(pixels.ravel())
    image.pack()
    return image


def add_ball(name: str, x: float, image: Any) -> Any:
    bpy.ops.mesh.primitive_uv_sphere_add(
        segments=16, ring_count=8, location=(x, 0, 1.05), rotation=(-0.5, 0.2, 0)
    )
    bpy.ops.object.shade_smooth()
    ball = bpy.context.object
    ball.name = name
    if "Stone" not in bpy.data.materials:
        material = compat.new_node_material("Stone")
        graph = Graph(material.node_tree)
        ramp = graph.node("ShaderNodeValToRGB", graph.node("ShaderNodeTexImage", image=image))
        stops = ramp.socket.node.color_ramp.elements
        stops[0].color, stops[1].color = (0.05, 0.04, 0.035, 1), (0.62, 0.4, 0.24, 1)
        graph.connect(
            material.node_tree.nodes["Principled BSDF"], {"Base Color": ramp, "Roughness": 0.55}
        )
    ball.data.materials.append(bpy.data.materials["Stone"])
    return ball


def add_studio(scene: Any) -> None:
    bpy.ops.mesh.primitive_plane_add(size=200)
    bpy.ops.object.light_add(type="SUN", rotation=(1.0, 0, -0.95))
    bpy.context.object.data.energy, bpy.context.object.data.angle = 3.5, 0.15
    bpy.ops.object.camera_add(location=(0, -9, 3.4), rotation=(1.315, 0, 0))
    scene.camera, scene.world = bpy.context.object, bpy.data.worlds.new("Sky")
    scene.camera.data.lens = 62
    scene.world.color = (0.25, 0.28, 0.33)
    scene.render.engine, scene.cycles.samples = "CYCLES", 24
    scene.render.resolution_x, scene.render.resolution_y = 1200, 620


def main(folder: Path) -> None:
    register()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene, image = bpy.context.scene, height_image()
    add_studio(scene)
    add_ball("Cage", -1.3, image)
    ball = add_ball("Displaced", 1.3, image)

    bpy.ops.microtess.add(edge_length=0.008, phong=0.5, height=image.name, strength=0.12)

    result = ball.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    print(
        f"{len(ball.data.polygons)} faces became {len(result.polygons):,} triangles. Rendering...",
        flush=True,
    )
    folder.mkdir(parents=True, exist_ok=True)
    scene.render.filepath = "//demo.png"
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"), compress=True)
    bpy.ops.render.render(write_still=True)
    print(f"Wrote {folder / 'demo.blend'} and {folder / 'demo.png'}", flush=True)


if __name__ == "__main__":
    sys.stdout, sys.stderr = private_streams(verbose=False)
    main(Path(sys.argv[1]).absolute())
