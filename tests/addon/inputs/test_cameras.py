import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from support.checker import arrays, edge_lengths
from support.scenes import (
    animate,
    camera,
    points,
    primitive,
    result,
    set_up_render,
    status,
)

ops = bpy.ops.microtess


def spacing_in_pixels(obj, cam):
    """From how many vertices Blender's own projection puts in each quarter of the picture."""
    scene = bpy.context.scene
    seen = np.array(
        [world_to_camera_view(scene, cam, obj.matrix_world @ Vector(each)) for each in points(obj)]
    )
    counts = np.histogram2d(*seen[seen[:, 2] > 0, :2].T, bins=2, range=[(0, 1), (0, 1)])[0]
    pixels = (
        scene.render.resolution_x
        * scene.render.resolution_y
        * (scene.render.resolution_percentage / 100) ** 2
    )
    return np.sqrt(pixels / 4 / counts)


@pytest.mark.parametrize(
    ("lens", "output"),
    [
        ({}, {}),
        ({"lens": 12}, {"resolution_percentage": 50}),
        ({"lens": 200, "shift_x": 1.5, "shift_y": -0.8}, {}),
        ({"sensor_fit": "VERTICAL", "sensor_height": 10}, {}),
        ({}, {"resolution_x": 240, "resolution_y": 480}),
        ({"type": "ORTHO", "ortho_scale": 2, "shift_x": 0.7}, {}),
    ],
)
def test_screen_mode_means_true_pixels(lens, output):
    obj, cam = primitive("plane", size=1), camera((1, 2, 5), (1, 2.001, 0), **lens)
    obj.scale = (30, 30, 30)
    for name, value in {"resolution_x": 480, "resolution_y": 320, **output}.items():
        setattr(bpy.context.scene.render, name, value)
    ops.add(pixels=6)
    assert spacing_in_pixels(obj, cam) == pytest.approx(6, rel=0.15)
    assert len(points(obj)) < 35_000


def test_wide_pixels_are_served_along_their_finer_axis():
    obj, cam, render_settings = (
        primitive("plane", size=30),
        camera((0, 0, 5)),
        bpy.context.scene.render,
    )
    render_settings.resolution_x, render_settings.resolution_y, render_settings.pixel_aspect_x = (
        300,
        300,
        2,
    )
    ops.add(pixels=8)
    assert spacing_in_pixels(obj, cam) == pytest.approx(5.6 * 0.95, abs=0.5)


def test_a_panorama_goes_by_angle_all_around():
    obj = primitive("cube", size=10)
    camera((0, 0, 0), (0, 1, 0), type="PANO", panorama_type="EQUIRECTANGULAR")
    bpy.context.scene.render.resolution_x, bpy.context.scene.render.resolution_y = 720, 360
    ops.add(pixels=4)
    data = arrays(result(obj))
    angles = np.degrees(
        edge_lengths(data) / np.linalg.norm(data.vertices[data.edges[:, 0]], axis=1)
    )
    assert np.percentile(angles, 30) == pytest.approx(2, abs=0.25)
    assert np.abs(data.vertices.mean(axis=0)).max() < 0.2


def test_a_stereo_pair_shares_a_mesh_that_serves_both_eyes():
    obj, cam = primitive("plane", size=30), camera((0, 0, 2))
    scene = set_up_render(size=200)
    scene.render.use_multiview = True
    cam.data.stereo.interocular_distance, cam.data.stereo.convergence_distance = 1, 100
    cam.data.stereo.pivot = "CENTER"
    ops.add(pixels=4, outside="DELETE")
    for side in (-0.5, 0.5):
        eye = camera((side, 0, 2), (side, 0.001, 0))
        bpy.context.view_layer.update()
        assert spacing_in_pixels(obj, eye).max() < 4.1


def densest_place(obj):
    return np.median(points(obj), axis=0)[:2]


def test_it_follows_the_camera_its_markers_and_a_chosen_one():
    obj, scene = primitive("plane", size=40), set_up_render(size=400)
    first, second, third = (camera((x, 0, 3), (x, 0.001, 0)) for x in (-10, 10, 0))
    ops.add(pixels=4)
    first.location.y = 5
    assert densest_place(obj) == pytest.approx((-10, 5), abs=0.5)
    obj.location.x = -4
    assert densest_place(obj) == pytest.approx((-6, 5), abs=0.5)
    obj.location.x = 0
    for frame, cam in ((1, first), (10, second)):
        scene.timeline_markers.new("Shot", frame=frame).camera = cam
    scene.frame_set(12)
    assert densest_place(obj) == pytest.approx((10, 0), abs=0.5)
    ops.set(camera=third.name)
    assert densest_place(obj) == pytest.approx((0, 0), abs=0.5)


def test_distance_is_measured_from_any_object_even_inside_a_face():
    bpy.ops.object.empty_add(location=(3, -5, 0))
    empty, obj = bpy.context.object, primitive("plane", size=40)
    ops.add(factor=400, near=1, far=4, camera=empty.name)
    near = np.linalg.norm(points(obj) - empty.location, axis=1) < 1
    assert near.sum() == pytest.approx(np.pi * 10**2, rel=0.25)
    assert len(near) < 10_000


def test_over_the_frame_range_one_topology_serves_the_whole_path(builds):
    obj, scene = primitive("plane", size=40), set_up_render(size=160)
    cam = camera((0, 0, 3), (0, 0.001, 0))
    animate(cam, "location", {1: (-10, 0, 3), 6: (10, 3, 6)})
    scene.frame_end = 6
    ops.add(pixels=4, view="PATH")
    builds.clear()
    for frame in range(1, 7):
        scene.frame_set(frame)
        assert spacing_in_pixels(obj, cam).max() < 4.2
    scene.frame_start, scene.frame_end = 4, 6
    assert (status(obj).outdated, builds) == ({}, [])

    animate(cam, "location", {6: (10, -9, 2)})
    assert "press Update" in status(obj).outdated["path"]
    assert spacing_in_pixels(obj, cam).max() < 4.2
    ops.set()
    assert not status(obj).outdated
