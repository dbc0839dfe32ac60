"""A frame that only poses the cage reads no more than that, and nothing else is taken for one."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender import window
from microtess_addon.inputs import cage_reader
from microtess_addon.rebuild import reading, scheduler
from microtess_addon.ui import watcher
from support.checker import open_edges
from support.consumers import dragging, shown
from support.scenes import (
    animate,
    animate_setting,
    change,
    faces,
    from_data,
    image,
    points,
    result,
    status,
)

ops = bpy.ops.microtess


def hooked(vertices=range(8)):
    """Two squares that are welded, and raised by 0.5. A hook lifts some vertices by 1 a frame."""
    bpy.ops.object.empty_add()
    handle = bpy.context.object
    corners = [(x + dx, y, 0) for dx in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
    obj = from_data(corners, [range(4), range(4, 8)])
    obj.data.uv_layers.new()
    hook = obj.modifiers.new("Hook", "HOOK")
    hook.object = handle
    hook.vertex_indices_set(list(vertices))
    animate(handle, "location", {frame: (0, 0, frame - 1) for frame in range(1, 5)})
    go_to(1)
    ops.add(factor=2, height=image(np.ones((2, 2))).name, strength=0.5, midlevel=0)
    go_to(1)
    return obj


def go_to(frame):
    bpy.context.scene.frame_set(frame)


def calls(monkeypatch, module, name):
    made, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: made.append(1) or function(*given))
    return made


@pytest.fixture
def playing(monkeypatch):
    with dragging():
        monkeypatch.setattr(window, "is_playing", lambda: True)
        yield


def test_a_posed_frame_reads_only_the_pose(monkeypatch):
    obj = hooked()
    reads = calls(monkeypatch, reading, "read_inputs")
    for frame in (2, 4, 1, 3):
        go_to(frame)
        assert points(obj)[:, 2] == pytest.approx(frame - 0.5)
        assert status(obj).inputs.snapshot.pose.positions[:, 2] == pytest.approx(frame - 1)
    assert not reads


def test_what_a_script_changes_before_it_sets_the_frame_counts():
    obj = hooked()
    go_to(2)
    change(obj, strength=0.25)
    go_to(3)
    assert points(obj)[:, 2] == pytest.approx(2.25)
    obj.data.uv_layers[0].uv.foreach_set("vector", [0.25] * 16)
    obj.data.update()
    go_to(4)
    assert shown(obj).uvs == pytest.approx(0.25)
    obj.data.materials.append(bpy.data.materials.new("Paint"))
    go_to(3)
    assert set(shown(obj).materials) == {"Paint"}
    animate_setting(obj, "factor", {3: 2, 4: 4})
    for frame, count in ((3, 16), (4, 64)):
        go_to(frame)
        assert faces(obj) == count


def test_an_edit_of_the_rig_after_posed_frames_asks_for_update():
    obj = hooked()
    go_to(3)
    obj.modifiers["Hook"].object.delta_location.z = 1
    assert "reference" in status(obj).outdated


@pytest.mark.parametrize("is_playing", [False, True])
def test_a_pose_that_pulls_welds_apart_is_built_anew(is_playing, request):
    obj = hooked(range(4))
    if is_playing:
        request.getfixturevalue("playing")
    for frame, borders in ((2, 16), (3, 16), (1, 12), (2, 16)):
        go_to(frame)
        assert (len(open_edges(result(obj))), faces(obj)) == (borders, 16)


def test_playback_reads_nothing_until_it_stops(monkeypatch, playing):
    obj = hooked()
    reads = calls(monkeypatch, cage_reader, "cage_mesh")
    for frame in (2, 3, 4):
        go_to(frame)
        assert points(obj)[:, 2] == pytest.approx(frame - 0.5)
    assert not reads
    monkeypatch.setattr(window, "is_playing", lambda: False)
    watcher._tick()
    scheduler.run_now()
    assert status(obj).inputs.snapshot.pose.positions[:, 2] == pytest.approx(3)
