"""What release 0.2.0 recorded in a file is still found and used.

The sample was saved by Blender 4.2 at frame 6, with a camera that comes down from 12 to 4. Each of
its objects is a plane of 2 x 2.
"""

import bpy
import numpy as np
import pytest

from support.data import ROOT
from support.scenes import change, faces, points, status


@pytest.fixture(autouse=True)
def sample():
    bpy.ops.wm.open_mainfile(filepath=str(ROOT / "tests/files/format_1_records.blend"))


def test_the_reference_pose_decides_the_density():
    """A shape key has made the plane three times as large since its reference frame."""
    obj = bpy.data.objects["Posed"]
    change(obj, edge_length=0.5)
    assert (faces(obj), status(obj).outdated) == (2 * 4 * 4, {})
    assert np.ptp(points(obj)[:, 0]) == pytest.approx(6)


def test_the_camera_s_path_serves_its_first_frame():
    obj = bpy.data.objects["Path"]
    bpy.context.scene.frame_set(1)
    # From 4 away, a 50 mm lens puts the plane on 44.4 of the 64 pixels.
    change(obj, pixels=2)
    assert (faces(obj), status(obj).outdated) == (2 * 23 * 23, {})


def test_each_frozen_frame_is_there():
    obj, counts = bpy.data.objects["Frames"], []
    bpy.data.objects.remove(bpy.data.objects["Camera"])
    for frame in (1, 6):
        bpy.context.scene.frame_set(frame)
        counts.append(faces(obj))
    assert (counts, status(obj).error) == ([2 * 4 * 4, 2 * 12 * 12], "")


def test_a_material_that_was_baked_is_followed_and_its_map_dropped():
    obj = bpy.data.objects["Baked"]
    change(obj, factor=3)
    assert (faces(obj), status(obj).error) == (18, "")
    assert points(obj)[:, 2] == pytest.approx(0.5, abs=1e-3)
    nodes = obj.data.materials[0].node_tree.nodes
    next(node for node in nodes if node.type == "DISPLACEMENT").inputs["Scale"].default_value *= 3
    assert points(obj)[:, 2] == pytest.approx(1.5, abs=1e-3)
    assert not any("microtess_bakes" in each for each in bpy.data.objects)


def test_a_linked_object_keeps_its_path(empty_file):
    path = bpy.data.filepath
    bpy.ops.wm.open_mainfile(filepath=str(empty_file))
    with bpy.data.libraries.load(path, link=True) as (_, taken):
        taken.objects = ["Path", "Camera"]
    scene = bpy.context.scene
    for obj in taken.objects:
        scene.collection.objects.link(obj)
    scene.camera, scene.frame_end = taken.objects[1], 6
    scene.render.resolution_x = scene.render.resolution_y = 64
    scene.frame_set(1)
    assert (faces(taken.objects[0]), status(taken.objects[0]).outdated) == (2 * 12 * 12, {})
