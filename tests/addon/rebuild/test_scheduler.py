"""Which results feed which, and the state that the scheduler keeps."""

import itertools

import bpy
import numpy as np
import pytest

from microtess_addon.modifier import binding, modifiers
from microtess_addon.modifier.dependencies import Dependencies
from microtess_addon.rebuild import reading, runtime, scheduler
from microtess_addon.rebuild.status import State
from support.consumers import shown
from support.scenes import change, faces, image, primitive, reopen, select, status

ops = bpy.ops.microtess


def chain(length):
    """Planes that each have the next one's result as a cap, so that the first comes last."""
    planes = [primitive("plane", location=(0, 0, 3 * number)) for number in range(length)]
    for plane, cap in itertools.pairwise(planes):
        array = plane.modifiers.new("Array", "ARRAY")
        array.count, array.end_cap = 1, cap
    select(*planes)
    ops.add(factor=1)
    return planes


def test_a_chain_of_results_is_built_once_each_from_its_far_end(builds):
    planes = chain(6)
    builds.clear()
    change(planes[-1], factor=2)
    # The last one's midpoint is joined to its neighbour, which so gets a third triangle.
    assert ([faces(each) for each in planes], len(builds)) == ([19, 17, 15, 13, 11, 8], 6)


def test_a_result_feeds_through_other_objects_but_not_through_its_scene():
    source, between, fed, apart = (primitive("plane") for _ in range(4))
    between.modifiers.new("Array", "ARRAY").end_cap = source
    fed.modifiers.new("Array", "ARRAY").end_cap = between
    apart.modifiers.new("Subdivision", "SUBSURF")
    select(source, fed, apart)
    ops.add(factor=1)
    dependencies = Dependencies(modifiers.all_modifiers())
    assert dependencies.fed_by(source.modifiers) == {fed.modifiers["Microtess"]}
    assert not dependencies.fed_by([fed.modifiers["Microtess"], apart.modifiers["Microtess"]])


def test_the_state_follows_what_happens():
    obj = primitive("plane")
    ops.add(factor=2)
    states = [status(obj).state]
    change(obj, max_triangles=1)
    states.append(status(obj).state)
    ops.set(max_triangles=100)
    ops.freeze()
    states.append(status(obj).state)
    assert states == [State.CURRENT, State.FAILED, State.FROZEN]


def test_loading_a_file_replaces_all_state(tmp_path):
    primitive("plane")
    ops.add(factor=2)
    before = runtime.current()
    reopen(tmp_path)
    assert runtime.current() is not before
    assert (len(before.layer().statuses), len(runtime.current().layer().statuses)) == (0, 1)


def test_an_unrelated_edit_reads_no_modifier(monkeypatch):
    obj = primitive("cube")
    bpy.ops.microtess.add(factor=2, height=image(np.ones((4, 4))).name)
    other = primitive("cube")
    status(obj)
    read = []
    monkeypatch.setattr(reading, "scene_changed", read.append)
    other.location.x = 1
    other.data.vertices[0].co.z += 1
    status(obj)
    bpy.context.scene.frame_set(5)
    assert not read
    obj.location.x = 1
    status(obj)
    assert len(read) == 1


def test_blender_s_apply_leaves_out_a_deformer_above():
    obj = primitive("cube")
    obj.modifiers.new("Round", "CAST").factor = 1
    bpy.ops.microtess.add(factor=2)
    bpy.ops.object.modifier_apply(modifier="Microtess")
    corners = np.abs([each.co for each in obj.data.vertices]).max(axis=1)
    assert len(corners) == 26 and corners == pytest.approx(1)


def test_many_objects_each_get_their_own_result_and_equal_ones_share(builds):
    planes = [primitive("plane", size=1 + number // 2) for number in range(40)]
    select(*planes)
    ops.add(factor=2, height=image(np.ones((2, 2))).name, strength=0.5, midlevel=0)
    assert len(builds) == 20
    for number, plane in enumerate(planes):
        change(plane, factor=2 + number % 3, strength=number / 8)
        plane.data.materials.append(None if number % 5 else bpy.data.materials.new("Paint"))
    change(planes[7], mask="Missing")
    for number, plane in enumerate(planes):
        seen = shown(plane)
        assert seen.failed == (number == 7)
        if not seen.failed:
            assert seen.faces == 2 * (2 + number % 3) ** 2
            assert seen.mesh.vertices[:, 2] == pytest.approx(number / 8)
            assert np.ptp(seen.mesh.vertices[:, 0]) == 1 + number // 2


def test_an_interrupt_leaves_no_result_half_written(monkeypatch):
    planes = [primitive("plane", size=size) for size in (1, 2, 3)]
    select(*planes)
    ops.add(factor=200, height=image(np.ones((2, 2))).name, strength=0.5, midlevel=0)

    def interrupt(*_):
        raise KeyboardInterrupt

    for plane in planes:
        change(plane, strength=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(binding, "write_metadata", interrupt)
        scheduler.run_now()
    ops.set(strength=0.5)
    for plane in planes:
        assert shown(plane).mesh.vertices[:, 2] == pytest.approx(0.5)
