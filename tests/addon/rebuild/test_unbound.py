"""A result gets what it needs to follow its cage only when something else could move that."""

import bpy
import numpy as np
import pytest

from microtess_addon.rebuild import runtime
from support.consumers import shown
from support.scenes import (
    animate,
    change,
    corner_normals,
    image,
    points,
    primitive,
    reopen,
    result,
    select,
    status,
    without_addon,
)

ops = bpy.ops.microtess


def displaced_cube(smooth=False):
    obj = primitive("cube", smooth)
    obj.data.edges[0].use_edge_sharp = True
    # Edit Mode puts the attributes in an order of its own.
    for mode in ("EDIT", "OBJECT"):
        bpy.ops.object.mode_set(mode=mode)
    height = image(np.random.default_rng(0).random((4, 4)))
    height.pack()
    ops.add(factor=4, height=height.name, strength=0.2)
    assert status(obj).is_unbound
    return obj


def lift(obj):
    for vertex in obj.data.vertices:
        vertex.co.z += 1
    obj.data.update()


@pytest.mark.parametrize("smooth", [False, True])
def test_a_deformer_that_is_added_later_is_followed(smooth, builds):
    obj = displaced_cube(smooth)
    before, normals = points(obj), corner_normals(result(obj))
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co.z += 1
    animate(key, "value", {1: 0, 2: 1})
    bpy.context.scene.frame_set(1)
    assert not status(obj).is_unbound
    assert np.array_equal(points(obj), before)
    assert np.array_equal(corner_normals(result(obj)), normals)
    builds.clear()
    bpy.context.scene.frame_set(2)
    assert points(obj) == pytest.approx(np.add(before, (0, 0, 1)), abs=1e-5)
    assert not builds


def test_edit_mode_binds_it_once(builds):
    obj = displaced_cube()
    before = points(obj)
    builds.clear()
    for mode in ("EDIT", "OBJECT", "EDIT"):
        bpy.ops.object.mode_set(mode=mode)
        assert not status(obj).is_unbound
    assert len(builds) == 1
    bpy.ops.mesh.select_all(action="SELECT")
    with runtime.paused():
        bpy.ops.transform.translate(value=(0, 0, 1))
        moved = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).to_mesh()
        assert np.mean([each.co.z for each in moved.vertices]) == pytest.approx(
            before[:, 2].mean() + 1, abs=1e-5
        )


def test_a_saved_result_follows_without_the_addon(tmp_path):
    before = points(displaced_cube())
    path = reopen(tmp_path)
    with without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        obj = bpy.data.objects["Cube"]
        lift(obj)
        assert points(obj) == pytest.approx(np.add(before, (0, 0, 1)), abs=1e-5)


def test_one_that_is_left_behind_fails_visibly():
    obj = displaced_cube()
    before = points(obj)
    with without_addon():
        assert np.array_equal(points(obj), before)
        lift(obj)
        assert shown(obj).failed
    obj.update_tag()
    assert points(obj) == pytest.approx(np.add(before, (0, 0, 1)), abs=1e-5)


def test_a_copy_that_deforms_does_not_borrow_it():
    first = displaced_cube()
    before = points(first)
    bpy.ops.object.duplicate()
    second = bpy.context.object
    second.shape_key_add()
    key = second.shape_key_add()
    key.value = 0
    for point in key.data:
        point.co.z += 1
    select(first, second)
    ops.set()
    key.value = 1
    assert points(second) == pytest.approx(np.add(before, (0, 0, 1)), abs=1e-5)
    change(first, strength=0)
    assert np.abs(points(first)).max() == pytest.approx(1)
