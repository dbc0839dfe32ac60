"""In the window, Blender records an undo step before our handlers see the change."""

import bpy
import numpy as np
import pytest

from microtess_addon.modifier import hidden
from microtess_addon.rebuild import runtime
from support.consumers import rendered, shown
from support.scenes import change, displacing, faces, image, points, primitive, reopen

ops = bpy.ops.microtess


def push():
    with runtime.paused():
        bpy.ops.ed.undo_push()
    for obj in bpy.context.scene.objects:
        obj.update_tag()
    bpy.context.view_layer.update()


def undo():
    """Also checks that every pointer of the hidden data leads to a block of the file."""
    bpy.ops.ed.undo()
    known = {each.as_pointer() for each in bpy.data.user_map()}
    for obj in filter(hidden.is_hidden, bpy.data.objects):
        targets = [obj.data, *obj.data.materials, obj.get(hidden.WATCH)]
        assert {each.as_pointer() for each in targets if each is not None} <= known
    return bpy.data.objects["Plane"]


def plane():
    obj = primitive("plane")
    ops.add(factor=2, midlevel=0, strength=1)
    return obj


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("copied", [False, True])
def test_a_new_material(frozen, copied):
    obj = plane()
    if frozen:
        ops.freeze()
    if copied:
        bpy.ops.object.duplicate()
    push()
    obj.data.materials.append(bpy.data.materials.new("New"))
    push()
    assert set(shown(obj).materials) == {"New"}
    obj = undo()
    assert [(each.faces, set(each.materials)) for each in (shown(obj), *rendered(obj))] == [
        (8, {None})
    ] * 2


def test_a_new_image():
    obj = plane()
    push()
    change(obj, height=image(np.ones((2, 2))))
    push()
    assert points(obj)[0, 2] == 1
    assert points(undo())[0, 2] == 0


def test_turning_on_from_material():
    obj, white = plane(), image(np.ones((2, 2)))
    displacing(obj, lambda graph: graph.node("ShaderNodeTexImage", image=white), scale=2)
    nodes = len(obj.active_material.node_tree.nodes)
    push()
    change(obj, from_material=True)
    push()
    assert points(obj)[0, 2] > 0.5
    obj = undo()
    assert (points(obj)[0, 2], len(obj.active_material.node_tree.nodes)) == (0, nodes)


def test_saving_and_the_first_edit_after_loading(tmp_path):
    plane()
    reopen(tmp_path)
    push()
    change(bpy.data.objects["Plane"], factor=3)
    push()
    bpy.ops.wm.save_mainfile()
    assert faces(undo()) == 8


def test_an_unrelated_undo_builds_nothing(builds):
    material = bpy.data.materials.new("Old")
    plane().data.materials.append(material)
    bpy.ops.object.duplicate(linked=True)
    other = primitive("cube")
    for x in (1, 2, 3):
        other.location.x = x
        push()
    builds.clear()
    assert set(shown(undo()).materials) == {"Old"}
    assert (faces(bpy.data.objects["Plane.001"]), builds) == (8, [])
