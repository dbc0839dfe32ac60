"""Real models at the default settings, as a user adds the modifier and drags its slider."""

import math
from collections.abc import Callable
from typing import Any

import bpy

from microtess_addon.modifier import modifiers

from . import scenes
from .peers import STRENGTH, Microtess, Modifiers, Nodes, Tool
from .scenes import ASSETS, Rows

RUNS = 5


def _monkey() -> None:
    bpy.ops.mesh.primitive_monkey_add()
    bpy.ops.object.shade_smooth()
    bpy.context.object.modifiers.new("Smooth", "SUBSURF").levels = 2


MODELS: dict[str, Callable[[], Any]] = {
    "A cylinder, flat-shaded": bpy.ops.mesh.primitive_cylinder_add,
    "Suzanne under Subdivision": _monkey,
    "Spot, flat-shaded": lambda: bpy.ops.wm.obj_import(
        filepath=str(ASSETS / "spot/spot_quadrangulated.obj")
    ),
    "The head": lambda: scenes.load_model("head/LeePerrySmith.glb"),
    "A truck with creases, in 3 parts": lambda: scenes.load_model(
        "hard_surface/CesiumMilkTruck.glb"
    ),
    "A guitar with creases, in 7 parts": lambda: scenes.load_model("messy/guitar.glb"),
    "A speeder, flat-shaded": lambda: scenes.load_model("hard_surface/craft_speederD.gltf"),
}


def _select_meshes() -> None:
    for obj in bpy.context.selected_objects:
        obj.select_set(obj.type == "MESH")
        if obj.type == "MESH" and not obj.data.uv_layers:
            obj.data.uv_layers.new()


def _timed(change: Callable[[int], object], before: Callable[[], object]) -> tuple[int, float]:
    seconds = scenes.median_seconds(bpy.context.object, change, RUNS, before)
    return scenes.selected_triangles(), seconds


def _shorten_edges(_run: int) -> None:
    for modifier in modifiers.all_modifiers(bpy.context.selected_objects):
        length = modifiers.read_value(modifier, "edge_length")
        modifiers.write_values(modifier, {"edge_length": 0.99 * length})


def _add_and_drag(tool: Tool, image: Any, level: int) -> list[tuple[int, float]]:
    """A peer has no such slider, but does all of its work again for any other."""
    tool.add_at_defaults(image, level)
    added = _timed(lambda _: tool.add_at_defaults(image, level), tool.remove)

    def drag(run: int) -> None:
        tool.set_strength(STRENGTH + (run + 1) / 1000)

    dragged = _timed(_shorten_edges if isinstance(tool, Microtess) else drag, lambda: None)
    tool.remove()
    return [added, dragged]


def models() -> Rows:
    """The bricks' 2K map in Edge Length mode, beside the faster peer at the nearest level."""
    yield "Model", "Cage", "Triangles", "The peer's", "Add", "Speed", "New edge length", "Speed"
    for name, load in MODELS.items():
        scenes.empty_scene()
        load()
        _select_meshes()
        image = scenes.load_image(ASSETS / "tiling/Bricks066_2K_Displacement.jpg")
        cage = scenes.selected_triangles()
        ours = _add_and_drag(Microtess(), image, 0)
        level = max(round(math.log(ours[0][0] / cage, 4)), 1)
        peers = [_add_and_drag(tool(), image, level) for tool in (Nodes, Modifiers)]
        cells = []
        for (count, seconds), *others in zip(ours, *peers, strict=True):
            ratio = min(time / triangles for triangles, time in others) / (seconds / count)
            cells += [f"{1000 * seconds:.0f} ms", f"**{ratio:.1f}x**"]
        yield name, f"{cage:,}", f"{ours[0][0]:,}", f"{peers[0][0][0]:,}", *cells
