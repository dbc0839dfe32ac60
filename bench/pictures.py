"""How near our renders come to Cycles' own displacement."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from PIL import Image

from microtess.core import Array
from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph, Value
from microtess_addon.modifier import modifiers

from . import scenes
from .scenes import ASSETS, Rows

FOLDER = Path(__file__).resolve().parents[1] / "build" / "pictures"
SIZE, SAMPLES = (300, 240), 32


@dataclass(frozen=True)
class Shot:
    obj: Any
    preset: bool = False
    """Whether the PBR Material preset chooses our density."""


def _look(location: tuple[float, ...], target: tuple[float, ...], lens: float = 50) -> None:
    """Adds the camera, and a low sun under a dim sky."""
    scene = bpy.context.scene
    bpy.ops.object.camera_add(location=location)
    scene.camera = camera = bpy.context.object
    camera.rotation_euler = (Vector(target) - camera.location).to_track_quat("-Z", "Y").to_euler()
    camera.data.lens, camera.data.clip_start = lens, 0.01
    bpy.ops.object.light_add(type="SUN", rotation=(math.radians(58), 0, math.radians(-50)))
    bpy.context.object.data.energy = 4
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.color = (0.05, 0.05, 0.05)


def _material(obj: Any, scale: float, tiling: float = 1, **files: str) -> Graph:
    """A material as a texture site has it: `files` are its height, colour and normal maps."""
    material = compat.new_node_material("Surface")
    material.displacement_method = "BOTH"
    obj.data.materials.clear()
    obj.data.materials.append(material)
    graph, nodes = Graph(material.node_tree), material.node_tree.nodes
    uv = graph.node("ShaderNodeTexCoord").output("UV")
    mapped = graph.node("ShaderNodeMapping", {"Vector": uv, "Scale": tiling})

    def texture(name: str) -> Value:
        path = ASSETS / files[name]
        image = bpy.data.images.load(str(path)) if name == "colour" else scenes.load_image(path)
        return graph.node("ShaderNodeTexImage", mapped, image=image)

    offset = graph.node("ShaderNodeDisplacement", texture("height"), 0.5, scale)
    graph.connect(nodes["Material Output"], {"Displacement": offset})
    shader = nodes["Principled BSDF"]
    graph.connect(shader, {"Base Color": texture("colour") if "colour" in files else None})
    if "normal" in files:
        graph.connect(
            shader, {"Normal": graph.node("ShaderNodeNormalMap", {"Color": texture("normal")})}
        )
    return graph


def _maps(stem: str) -> dict[str, str]:
    return {"height": f"tiling/{stem}_Displacement.jpg", "colour": f"tiling/{stem}_Color.jpg"}


def _head() -> Shot:
    obj = scenes.load_model("head/LeePerrySmith.glb")
    uvs = obj.data.uv_layers[0].uv
    values = np.array([each.vector for each in uvs])
    uvs.foreach_set("vector", (values * (1, -1) + (0, 1)).ravel())
    _material(
        obj,
        0.25,
        height="head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg",
        colour="head/Map-COL.jpg",
    )
    _look((2.5, -11, 2), (0, 0, 1.3), 70)
    return Shot(obj)


def _plane(size: float) -> Any:
    bpy.ops.mesh.primitive_plane_add(size=size)
    bpy.ops.object.shade_smooth()
    return bpy.context.object


def _rock() -> Shot:
    obj = _plane(2)
    _material(obj, 0.15, 1, **_maps("Rock020_1K"))
    _look((0.3, -2, 1.3), (0, -0.1, 0))
    return Shot(obj)


def _brick_normals(repeat: float, depth: float) -> str:
    """Writes the normal map that goes with the bricks' height."""
    heights = scenes.stored_values(ASSETS / _maps("Bricks066_2K")["height"])[::-1] * depth
    heights = heights.reshape(1024, 2, 1024, 2).mean(axis=(1, 3))
    down, right = np.gradient(heights, repeat / 1024)
    normals = np.dstack([-right, down, np.ones_like(right)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.round(normals * 127.5 + 127.5).astype(np.uint8)).save(FOLDER / "normals.bmp")
    return str(FOLDER / "normals.bmp")


def _bricks() -> Shot:
    bpy.ops.mesh.primitive_cube_add(size=1, scale=(4, 0.5, 2))
    obj = bpy.context.object
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.uv.cube_project(cube_size=1.5)
    bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.object.shade_smooth()
    bevel = obj.modifiers.new("Bevel", "BEVEL")
    bevel.width, bevel.segments = 0.02, 2
    _material(obj, 0.06, 1, normal=_brick_normals(1.5, 0.06), **_maps("Bricks066_2K"))
    _look((-2.9, -2.1, 1.6), (-1.3, 0, 0.55))
    return Shot(obj)


def _floor() -> Shot:
    obj = _plane(50)
    _material(obj, 0.03, 25, **_maps("Tiles036_1K"))
    _look((0.4, -6, 1.6), (1.5, -1.5, 0), 35)
    return Shot(obj, preset=True)


def _rig() -> Shot:
    obj = scenes.load_model("fox/Fox.glb")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.remove_doubles()
    bpy.ops.mesh.customdata_custom_splitnormals_clear()
    bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.object.shade_smooth(keep_sharp_edges=False)
    _material(obj, 4, 2, **_maps("Rock020_1K"))
    _look((-125, -115, 90), (0, -5, 42))
    # Microtess is added at rest, and has to follow to this pose.
    obj.parent.data.pose_position = "REST"
    bpy.context.scene.frame_set(9)
    return Shot(obj)


SHOTS: dict[str, Callable[[], Shot]] = {
    "Head": _head,
    "Rock on a plane": _rock,
    "Bricks on a bevelled box": _bricks,
    "Tiled floor, by the preset": _floor,
    "Posed rig": _rig,
}


def _render(
    engine: str = "CYCLES", samples: int = SAMPLES, size: tuple[int, int] = SIZE
) -> tuple[Array, float]:
    """The picture in 8-bit steps, and the seconds that it took."""
    scene = bpy.context.scene
    eevee = "BLENDER_EEVEE_NEXT" if bpy.app.version < (5, 0) else "BLENDER_EEVEE"
    scene.render.engine = eevee if engine == "EEVEE" else engine
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.cycles.samples, scene.eevee.taa_render_samples = samples, samples // 4 or 1
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    scene.cycles.max_bounces = 1
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    for rig in bpy.data.armatures:
        rig.pose_position = "POSE"
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "picture.png"))
        started = time.perf_counter()
        bpy.ops.render.render(write_still=True)
        seconds = time.perf_counter() - started
        return np.array(Image.open(scene.render.filepath).convert("RGB"), float), seconds


def _dice(shot: Shot, pixels: float) -> None:
    """Turns on Cycles' adaptive subdivision."""
    scene, modifier = bpy.context.scene, shot.obj.modifiers.new("Dice", "SUBSURF")
    modifier.subdivision_type, modifier.levels, modifier.render_levels = "SIMPLE", 0, 1
    scene.cycles.max_subdivisions, scene.cycles.dicing_rate = 16, pixels
    if bpy.app.version < (5, 0):
        scene.cycles.feature_set = "EXPERIMENTAL"
        shot.obj.cycles.use_adaptive_subdivision = True
    else:
        modifier.use_adaptive_subdivision = True


def _add_ours(shot: Shot, pixels: float | None) -> None:
    for each in bpy.context.scene.objects:
        each.select_set(each == shot.obj)
    bpy.context.view_layer.objects.active = shot.obj
    if shot.preset and pixels is None:
        bpy.ops.microtess.preset(task="MATERIAL")
    else:
        bpy.ops.microtess.add(from_material=True, pixels=pixels or 4)


def _begin(make: Callable[[], Shot]) -> Shot:
    scene = scenes.empty_scene()
    scene.render.resolution_x, scene.render.resolution_y = SIZE
    return make()


def _error(picture: Array, reference: Array) -> float:
    return float(np.sqrt(np.mean((picture - reference) ** 2)))


def _keep(name: str, *pictures: Array) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack(pictures).astype(np.uint8)).save(FOLDER / f"{name}.png")


def _picture(
    make: Callable[[], Shot], pixels: float | None, ours: bool, **options: Any
) -> tuple[Array, float]:
    """Of a new scene. Without `pixels`, ours is at 4 or has its preset's density."""
    shot = _begin(make)
    if ours:
        _add_ours(shot, pixels)
    else:
        _dice(shot, pixels or 4)
    return _render(**options)


def pictures() -> Rows:
    """RMS error in 8-bit steps, against Cycles' adaptive subdivision at 1 px."""
    yield "Scene", "Cycles at 4 px", "Microtess at 4 px", "Ratio", "Without the bump"
    for name, make in SHOTS.items():
        reference, theirs = (_picture(make, pixels, ours=False)[0] for pixels in (1, 4))
        ours = _picture(make, None, ours=True)[0]
        bpy.ops.microtess.set(bump=False)
        errors = [_error(each, reference) for each in (theirs, ours, _render()[0])]
        _keep(name, reference, theirs, ours)
        ratios = f"**{errors[1] / errors[0]:.2f}**", f"{errors[2] / errors[0]:.2f}"
        yield name, f"{errors[0]:.2f}", f"{errors[1]:.2f}", *ratios


def pictures_in_eevee() -> Rows:
    """RMS error in 8-bit steps, against EEVEE on a mesh of 1 px."""
    yield "Scene", "At 4 px", "Without the bump"
    for name, make in SHOTS.items():
        reference = _picture(make, 1, ours=True, engine="EEVEE")[0]
        bpy.ops.microtess.set(pixels=4)
        ours = _render("EEVEE")[0]
        bpy.ops.microtess.set(bump=False)
        plain = _render("EEVEE")[0]
        _keep(f"{name} in EEVEE", reference, ours, plain)
        yield name, *(f"{_error(each, reference):.2f}" for each in (ours, plain))


def _first_sample(make: Callable[[], Shot], pixels: float, ours: bool) -> float:
    """The seconds of a render at 1080 lines, of one sample in a few pixels. Ours builds its mesh in
    that time, since the viewport has none."""
    shot = _begin(make)
    if ours:
        _add_ours(shot, 64)
        shot.obj.modifiers["Microtess"].show_viewport = False
        modifiers.write_values(shot.obj.modifiers["Microtess"], {"pixels": pixels})
    else:
        _dice(shot, pixels)
    render = bpy.context.scene.render
    render.use_border = render.use_crop_to_border = True
    render.border_min_x = render.border_min_y = 0.495
    render.border_max_x = render.border_max_y = 0.505
    return min(_render(samples=1, size=(1350, 1080))[1] for _ in range(2))


def first_sample() -> Rows:
    """The time to Cycles' first sample at 1080 lines, at the density that matches its 4 px."""
    yield (
        "Scene",
        "Cycles at 4 px",
        "Microtess at 4 px",
        "Pixels for equal error",
        "Its time",
        "Speed",
    )
    for name, make in SHOTS.items():
        reference, theirs = (_picture(make, pixels, ours=False)[0] for pixels in (1, 4))
        pixels = 4.0
        while _error(_picture(make, pixels, ours=True)[0], reference) > _error(theirs, reference):
            pixels *= 0.875
        dicing = _first_sample(make, 4, ours=False)
        alike, equal = (_first_sample(make, each, ours=True) for each in (4, pixels))
        yield (
            name,
            f"{dicing:.2f} s",
            f"{alike:.2f} s",
            f"{pixels:.1f}",
            f"{equal:.2f} s",
            f"**{dicing / equal:.1f}x**",
        )
