"""Projections in the modifier and in bakes, and Error mode on real maps."""

import bpy
import numpy as np
import pytest

from microtess import Settings, tessellate
from microtess.cage import Cage
from microtess.plan import Planning
from microtess.surface import Surface
from microtess.tessellation import height_layers
from support import errors, scenes, shapes
from support.checker import read
from support.data import asset

ops = bpy.ops.microtess
WAVES = (0.5 + 0.5 * np.sin(2 * np.pi * shapes.ramp(64, 32))) * np.hanning(32)[:, None]


def pixels_of(path):
    image = bpy.data.images.load(str(path))
    image.colorspace_settings.name = "Non-Color"
    values = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(values)
    return values.reshape(image.size[1], image.size[0], -1)[..., 0]


def farthest_from(points, others):
    return np.linalg.norm(points[:, None] - others, axis=2).min(axis=1).max()


@pytest.mark.parametrize("projection", ["planar", "cylinder", "sphere"])
def test_a_projection_sticks_to_a_moving_cage_and_bakes(tmp_path, projection):
    image = bpy.data.images.load(str(scenes.write_png(tmp_path / "waves.png", WAVES)))
    bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=2)
    obj = bpy.context.object
    obj.scale = 2, 2, 2
    obj.data.shade_smooth()
    given = {"tile_size": 3, "factor": 4, "strength": 0.2, "filter": 0}
    expected = tessellate(
        read(obj.data.vertices, "co", 3),
        read(obj.data.loops, "vertex_index", dtype=np.int32).reshape(-1, 3),
        height=WAVES,
        projection=projection,
        axis="y",
        matrix=np.diag([2, 2, 2, 1]),
        **given,
    ).vertices
    # The poles have no one height.
    expected = expected[np.hypot(expected[:, 0], expected[:, 2]) > 1e-3]
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co.x += 0.7
    key.value = 0
    ops.add(height=image.name, projection=projection.upper(), axis="Y", **given)
    assert farthest_from(expected, scenes.points(obj)) < 2e-3
    key.value = 1
    assert farthest_from(expected + np.array([0.7, 0, 0]), scenes.points(obj)) < 2e-3
    obj.shape_key_clear()
    ops.bake(level=2)
    assert np.linalg.norm(scenes.points(bpy.context.object), axis=1).std() == pytest.approx(
        np.linalg.norm(expected, axis=1).std(), rel=0.15
    )


@pytest.mark.parametrize("tolerance", [0.5, 0.1])
def test_a_mountain_holds_a_tolerance_far_below_the_twist_of_its_cells(tolerance):
    heights = pixels_of(asset("height/st_helens_f32.tif"))[200:260, 130:190]
    vertices, faces = shapes.SQUARE
    given = {"strength": 1, "midlevel": 0, "extension": "extend", "tolerance": tolerance}
    mesh = tessellate(vertices * 1800, faces, uvs=vertices[:, :2], height=heights, **given)
    weights = np.random.default_rng(0).dirichlet((0.4, 0.4, 0.4), (len(mesh.faces), 12))
    x, y, z = (weights @ mesh.vertices[mesh.faces]).T
    error = np.abs(z - shapes.bilinear(heights.astype(float), x / 1800, y / 1800)).max()
    assert 0.97 * mesh.error < error <= tolerance


def test_a_model_with_seams_holds_its_tolerance_under_rock():
    bpy.ops.wm.obj_import(filepath=str(asset("spot/spot_quadrangulated.obj")))
    mesh = bpy.context.object.data
    cage = Cage(
        read(mesh.vertices, "co", 3),
        np.arange(0, len(mesh.loops) + 1, 4),
        read(mesh.loops, "vertex_index", dtype=np.int32).ravel(),
    )
    rock = pixels_of(asset("tiling/Rock020_1K_Displacement.jpg"))
    uvs = read(mesh.uv_layers[0].data, "uv", 2)
    layers = height_layers(rock, uvs, Settings(strength=0.03, filter=0))
    surface = Surface(cage, phong=0.5, layers=layers)
    plan = Planning(surface, Settings(mode="error", tolerance=0.002)).result()
    assert 0.8 * plan.error < errors.true_error(plan, 11, 0.002, most_on_walls=0.01) <= 0.002
    assert plan.error <= 0.002
