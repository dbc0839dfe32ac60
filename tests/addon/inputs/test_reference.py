"""The reference pose follows the model and the modifiers above, but not posing."""

import bpy
import pytest

from microtess_addon.modifier import modifiers
from support.scenes import (
    animate,
    faces,
    primitive,
    reopen,
    select,
    status,
)

ops = bpy.ops.microtess
LENGTH = 0.21


def fresh_faces(obj):
    """Of a new modifier on a copy, added at frame 1."""
    scene, copy = bpy.context.scene, obj.copy()
    frame = scene.frame_current
    copy.modifiers.remove(modifiers.main_modifier(copy))
    scene.collection.objects.link(copy)
    if frame != 1:
        scene.frame_set(1)
    bpy.context.view_layer.update()
    select(copy)
    ops.add(edge_length=LENGTH)
    count = faces(copy)
    bpy.data.objects.remove(copy)
    if frame != 1:
        scene.frame_set(frame)
    select(obj)
    return count


def above(obj, kind, **settings):
    made = obj.modifiers.new(kind, kind)
    for name, value in settings.items():
        setattr(made, name, value)
    obj.modifiers.move(obj.modifiers.find("Microtess"), len(obj.modifiers) - 1)
    return made


def with_shape_key(obj):
    obj.shape_key_add()
    key = obj.shape_key_add(from_mix=False)
    key.value = 0
    for point in key.data:
        point.co.x *= 2
    return key, "value", 0.0, 1.0


def with_bone(obj):
    bpy.ops.object.armature_add()
    rig = bpy.context.object
    obj.vertex_groups.new(name="Bone").add(range(4), 1, "REPLACE")
    obj.modifiers.new("Rig", "ARMATURE").object = rig
    select(obj)
    return rig.pose.bones[0], "scale", (1, 1, 1), (2, 2, 2)


def move_target(obj):
    obj.modifiers["HOOK"].object.location.x += 3


def move_vertex(obj):
    keys = obj.data.shape_keys
    for places in [each.data for each in keys.key_blocks] if keys else [obj.data.vertices]:
        places[0].co.y -= 3
    obj.data.update()


EDITS = {
    "add": lambda obj: above(obj, "CAST", factor=1, size=6, use_radius_as_size=False),
    "remove": lambda obj: obj.modifiers.remove(obj.modifiers["SIMPLE_DEFORM"]),
    "setting": lambda obj: setattr(obj.modifiers["SIMPLE_DEFORM"], "factor", 2),
    "target": move_target,
    "vertex": move_vertex,
}


def rigged(rig):
    bpy.ops.object.empty_add()
    target, obj = bpy.context.object, primitive("plane")
    handle = rig(obj)
    ops.add(edge_length=LENGTH)
    above(obj, "SIMPLE_DEFORM", deform_method="TAPER", factor=0.8)
    above(obj, "HOOK", object=target).vertex_indices_set([1])
    obj.update_tag()
    return obj, handle


@pytest.mark.parametrize("rig", [with_shape_key, with_bone])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_after_posing_is_followed(rig, edit, builds):
    obj, (owner, path, _, posed) = rigged(rig)
    before = faces(obj)
    builds.clear()
    setattr(owner, path, posed)
    assert (faces(obj), builds) == (before, [])
    EDITS[edit](obj)
    assert before != faces(obj) == fresh_faces(obj)
    assert not status(obj).outdated


@pytest.mark.parametrize("rig", [with_shape_key, with_bone])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_at_another_frame_asks_for_update(rig, edit, tmp_path):
    obj, (owner, path, rest, posed) = rigged(rig)
    animate(owner, path, {10: posed, 1: rest})
    before = faces(obj)
    bpy.context.scene.frame_set(10)
    reopen(tmp_path)
    obj = bpy.data.objects["Plane"]
    assert (faces(obj), status(obj).outdated) == (before, {})
    EDITS[edit](obj)
    assert "press Update" in status(obj).outdated["reference"]
    ops.set()
    assert (status(obj).outdated, bpy.context.scene.frame_current) == ({}, 10)
    assert faces(obj) == fresh_faces(obj)


@pytest.mark.parametrize("rig", [with_shape_key, with_bone])
def test_update_takes_the_present_pose(rig):
    obj, (owner, path, _, posed) = rigged(rig)
    before = faces(obj)
    setattr(owner, path, posed)
    ops.set()
    assert before < faces(obj) == fresh_faces(obj)


def test_a_keyed_setting_above_counts_at_the_reference_frame():
    obj = primitive("plane")
    ops.add(edge_length=LENGTH)
    animate(above(obj, "SOLIDIFY"), "thickness", {10: 3, 1: 0.5})
    before = faces(obj)
    bpy.context.scene.frame_set(10)
    obj.update_tag()
    assert (faces(obj), status(obj).outdated) == (before, {})
    obj.modifiers["SOLIDIFY"].use_rim = False
    bpy.context.scene.frame_set(9)
    assert "reference" in status(obj).outdated


def test_a_late_view_layer_leaves_the_record_alone():
    obj, (key, *_) = rigged(with_shape_key)
    other = bpy.context.scene.view_layers.new("Other")
    other.update()
    EDITS["add"](obj)
    count = faces(obj)
    key.value = 1
    for layer in (other, bpy.context.view_layer) * 2:
        obj.update_tag()
        layer.update()
        assert faces(obj) == count
