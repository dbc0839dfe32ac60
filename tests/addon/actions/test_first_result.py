"""What Add and the presets choose by themselves."""

import bpy
import numpy as np
import pytest

from support import scenes

ops = bpy.ops.microtess


def tiles(size=256, count=8):
    """Flat tiles between grooves an eighth as wide."""
    inside = (np.arange(size) * count / size) % 1 > 1 / 8
    return scenes.image(np.outer(inside, inside).astype(float), is_data=True)


def floor(size, tiling, image=None):
    obj = scenes.primitive("plane", size=size)

    def tiled(graph):
        uv = graph.node(
            "ShaderNodeMapping", {"Vector": graph.node("ShaderNodeUVMap"), "Scale": tiling}
        )
        return graph.node("ShaderNodeTexImage", uv, image=image or tiles())

    scenes.displacing(obj, tiled, scale=size / tiling / 100)
    return obj


def groove_depth(points, repeat):
    """How much lower the mesh is in the grooves' middles than on the tiles, as a share of all."""
    across = (points[:, :2] / repeat * 8) % 1
    grooves, tops = (
        (np.abs(across - 1 / 16) < 1 / 32).any(axis=1),
        (np.abs(across - 0.56) < 0.2).all(axis=1),
    )
    return (points[tops, 2].mean() - points[grooves, 2].mean()) / (repeat / 100)


def test_the_material_preset_shows_a_large_floor_s_tiles_before_the_camera():
    obj = floor(50, 25)
    scenes.camera((0, -4, 1.6))
    ops.preset(task="MATERIAL")
    points = scenes.points(obj)
    assert groove_depth(points[np.abs(points[:, :2]).max(axis=1) < 0.7] + (25, 25, 0), 2) > 0.8
    assert scenes.faces(obj) < 4_000_000


@pytest.mark.parametrize("size", [0.02, 12])
def test_without_a_camera_the_map_s_tiling_sets_the_density(size):
    obj = floor(size, 3)
    ops.add(factor=1)
    ops.preset(task="MATERIAL")
    assert scenes.status(obj).settings.mode == "edge_length"
    assert groove_depth(scenes.points(obj) + np.array((size / 2, size / 2, 0)), size / 3) > 0.9


def test_the_mesh_gets_no_finer_than_the_map_or_the_budget_for_a_near_camera():
    obj = floor(2, 1, tiles(16, 2))
    scenes.camera((0, -0.2, 0.1))
    ops.preset(task="MATERIAL")
    assert scenes.status(obj).settings.mode == "edge_length" and scenes.faces(obj) < 300_000
    obj = floor(2, 20)
    ops.add(from_material=True, max_triangles=400_000)
    assert 300_000 < scenes.faces(obj) <= 400_000


@pytest.mark.parametrize(("size", "scale"), [(0.02, 1), (50, 1), (1, 50)])
def test_a_tiled_height_starts_at_a_depth_that_suits_its_tiles(size, scale):
    obj = scenes.primitive("plane", size=size)
    obj.scale = (scale,) * 3
    ops.add(height=tiles().name, uv_scale=(25, 25), factor=4)
    tile = size / 25 / 8
    assert tile / 100 < scenes.status(obj).settings.strength < tile / 8


def test_a_sculpt_map_of_distances_is_taken_as_it_is():
    obj = scenes.primitive("cube")
    ops.add(height=scenes.image([[-0.02, 0.03]] * 2, is_data=True).name, subdivide=1, factor=1)
    settings = scenes.status(obj).settings
    assert (settings.strength, settings.midlevel) == (1, 0)
