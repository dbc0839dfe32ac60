"""Flying 20 m above Mount St. Helens, from a cage of one quad."""

from typing import Any

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from microtess.core import Array
from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph

from . import scenes
from .scenes import Rows

MAP = scenes.ASSETS / "height/st_helens_f32.tif"
SIZE, PIXELS, WIDTH, HEIGHT = (317 * 30, 460 * 30), 4, 1920, 1080
DOLLY_STEP = 0.05
FOCAL = WIDTH * 35 / 36


def _set_up(columns: int, rows: int) -> tuple[Any, Any]:
    heights, scene = scenes.stored_values(MAP), bpy.context.scene
    ground = np.interp(1000 / 30 - 0.5, np.arange(460), heights[:, 158])
    bpy.ops.object.camera_add(
        location=(0, 1000 - SIZE[1] / 2, ground + 20), rotation=(np.pi / 2, 0, 0)
    )
    scene.camera = bpy.context.object
    scene.camera.data.lens, scene.camera.data.clip_end = 35, 30_000
    scene.render.resolution_x, scene.render.resolution_y = WIDTH, HEIGHT
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=columns, y_subdivisions=rows, size=1)
    bpy.context.object.scale = (*SIZE, 1)
    bpy.ops.object.transform_apply()
    bpy.ops.object.shade_smooth()
    return bpy.context.object, scene.camera


def _on_screen(vertices: Array, eye: Array) -> Array:
    """Pixels, and nearness."""
    x, depth, y = (vertices.astype(float) - eye).T
    nearness = 1 / np.where(depth > 0.1, depth, np.nan)
    return np.column_stack(
        [x * nearness * FOCAL + (WIDTH - 1) / 2, y * nearness * FOCAL + (HEIGHT - 1) / 2, nearness]
    )


def _visible(vertices: Array, triangles: Array, eye: Array) -> tuple[Array, Array, Array]:
    """The triangles on screen, and for each pixel the nearest of them, or -1, and its nearness."""
    corners = _on_screen(vertices, eye)[triangles]
    low, high = corners[..., :2].min(axis=1), corners[..., :2].max(axis=1)
    corners = corners[((high > 0) & (low < (WIDTH, HEIGHT))).all(axis=1)]
    nearness, owners = np.zeros(WIDTH * HEIGHT), np.full(WIDTH * HEIGHT, -1)
    for pixels, which, values in scenes.fragments(corners, WIDTH, HEIGHT):
        np.maximum.at(nearness, pixels, values)
        nearest = values == nearness[pixels]
        owners[pixels[nearest]] = which[nearest]
    return corners, owners, nearness


def _cycles_dicing() -> float:
    scenes.empty_scene()
    obj, camera = _set_up(32, 46)
    # Cycles measures before it displaces, so the grid must lie at the ground below the camera.
    ground = obj.location.z = camera.location.z - 20
    material = compat.new_node_material("Terrain")
    material.displacement_method = "DISPLACEMENT"
    graph = Graph(material.node_tree)
    heights = graph.node("ShaderNodeTexImage", image=scenes.load_image(MAP), extension="EXTEND")
    graph.connect(
        material.node_tree.nodes["Material Output"],
        {"Displacement": graph.node("ShaderNodeDisplacement", heights, ground, 1.0)},
    )
    obj.data.materials.append(material)
    return scenes.cycles_dicing_seconds(obj, PIXELS)


def flyover() -> Rows:
    """A level 35 mm camera 1 km inside the south edge, at 1920 x 1080 with 4-pixel edges."""
    obj, camera = _set_up(1, 1)
    ops = bpy.ops.microtess
    ops.add(pixels=PIXELS, height=scenes.load_image(MAP).name, strength=1, midlevel=0)
    seconds = scenes.median_seconds(
        obj, lambda _: ops.set(pixels=PIXELS), before=lambda: ops.set(factor=1)
    )
    vertices, triangles = scenes.geometry(obj)
    corners, owners, _ = _visible(vertices, triangles, np.array(camera.location))
    edges = np.linalg.norm(corners[..., :2] - np.roll(corners[..., :2], 1, axis=1), axis=2)
    covered = edges[owners[owners >= 0]]
    peer = sorted(_cycles_dicing() for _ in range(3))[1]

    yield "", "Measured"
    yield "Triangles", f"{len(triangles):,}"
    yield (
        "Covered area with no edge over 8 px",
        f"{100 * (covered.max(axis=1) <= 2 * PIXELS).mean():.2f}%",
    )
    yield "Median edge, by triangle in view", f"{np.median(edges):.2f} px"
    yield "Median edge, by covered area", f"{np.median(covered):.2f} px"
    yield "Microtess, to the evaluated mesh", f"{1000 * seconds:.0f} ms"
    yield "Cycles' dicing and displacement, from a 32 x 46 grid", f"{1000 * peer:.0f} ms"
    yield "Speed against Cycles", f"**{peer / seconds:.1f}x**"


def _jumps(obj: Any, camera: Any, frames: int) -> Array:
    """For each frame and covered pixel, how many pixels the surface there moves by the next."""
    jumps, seen = [], None
    for _ in range(frames):
        camera.location.y += DOLLY_STEP
        vertices, triangles = scenes.geometry(obj)
        eye, ground = (
            np.array(camera.location),
            BVHTree.FromObject(obj, bpy.context.evaluated_depsgraph_get()),
        )
        if seen is not None:
            heights = [ground.ray_cast((x, y, z + 30), (0, 0, -1))[0] for x, y, z in seen.tolist()]
            hit = [each is not None for each in heights]
            jumps.append(
                np.abs([each.z for each in heights if each] - seen[hit, 2])
                * FOCAL
                / (seen[hit, 1] - eye[1])
            )
        _, owners, nearness = _visible(vertices, triangles, eye)
        pixels = np.flatnonzero(owners >= 0)[::5]
        y, x = np.divmod(pixels, WIDTH)
        rays = np.column_stack(
            [(x - (WIDTH - 1) / 2) / FOCAL, np.ones(len(x)), (y - (HEIGHT - 1) / 2) / FOCAL]
        )
        seen = eye + rays / nearness[pixels, None]
    return np.array(
        [(each.max(), np.percentile(each, 99.9), np.sqrt((each**2).mean())) for each in jumps]
    )


def dolly() -> Rows:
    """The same camera moving forward 5 cm a frame: how far the surface jumps between frames."""
    obj, camera = _set_up(1, 1)
    start = camera.location.y
    yield "Partition", "Largest jump", "99.9% of pixels", "RMS"
    for partition in ("INTEGER", "FRACTIONAL_ODD", "FRACTIONAL_EVEN"):
        camera.location.y = start
        bpy.ops.microtess.add(
            pixels=PIXELS,
            height=scenes.load_image(MAP).name,
            strength=1,
            midlevel=0,
            partition=partition,
        )
        yield (
            f"`{partition.lower()}`",
            *(f"{each:.3f} px" for each in _jumps(obj, camera, 6).max(axis=0)),
        )
