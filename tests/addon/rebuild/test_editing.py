"""No stray object appears, no orphan piles up, and no object takes another's result."""

import bpy
import pytest

from microtess.settings import SETTINGS
from microtess_addon.modifier import hidden, modifiers
from microtess_addon.rebuild import update
from support.data import ROOT
from support.scenes import (
    change,
    faces,
    points,
    primitive,
    reopen,
    result,
    select,
    status,
    without_addon,
)

ops = bpy.ops.microtess


def hidden_count():
    bpy.context.view_layer.update()
    assert not [
        each for scene in bpy.data.scenes for each in scene.objects if hidden.is_hidden(each)
    ]
    return sum(map(hidden.is_hidden, bpy.data.objects))


def cube(factor=2, name="Cube"):
    obj = primitive("cube")
    obj.name = name
    ops.add(factor=factor)
    return obj


@pytest.mark.parametrize("way", ["Shift+D", "Alt+D", "Copy to Selected", "full scene copy"])
def test_a_copy_gets_a_result_of_its_own_for_free(way, builds):
    obj = cube(name="Z")
    builds.clear()
    if way == "Copy to Selected":
        copy = primitive("cube")
        select(obj, copy)
        bpy.ops.object.modifier_copy_to_selected(modifier="Microtess")
    elif way == "full scene copy":
        first = bpy.context.scene
        bpy.ops.scene.new(type="FULL_COPY")
        (copy,) = bpy.context.scene.objects
        first.collection.objects.link(copy)
        bpy.context.window.scene = first
    else:
        bpy.ops.object.duplicate(linked=way == "Alt+D")
        copy = bpy.context.object
    copy.name = "A"
    # Each scene's depsgraph has results of its own.
    assert (faces(copy), builds) == (48, [1, 1] if way == "full scene copy" else [])
    change(copy, factor=3)
    assert (faces(obj), faces(copy), hidden_count()) == (48, 108, 8)
    change(obj, factor=1)
    assert (faces(obj), faces(copy)) == (12, 108)


def test_renaming_and_deleting():
    obj = cube()
    obj.name, obj.modifiers[0].name, obj.modifiers[0].node_group.name = "Other", "Mine", "Tree"
    change(obj, factor=3)
    assert faces(obj) == 108
    bpy.ops.object.delete()
    assert (hidden_count(), len(bpy.data.meshes)) == (0, 1)
    cube().modifiers.clear()
    assert hidden_count() == 0


def test_undo_and_redo():
    bpy.ops.ed.undo_push()
    cube()
    bpy.ops.ed.undo_push()
    ops.set(factor=4)
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    assert faces(bpy.data.objects["Cube"]) == 48
    bpy.ops.ed.redo()
    assert faces(bpy.data.objects["Cube"]) == 192
    bpy.ops.ed.undo()
    change(bpy.data.objects["Cube"], factor=4)
    assert (faces(bpy.data.objects["Cube"]), hidden_count()) == (192, 4)


def test_edit_mode():
    obj = cube()
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.subdivide()
    bpy.ops.object.mode_set(mode="OBJECT")
    assert faces(obj) == 192


def test_reopening_costs_no_tessellation(tmp_path, builds):
    cube()
    path = str(tmp_path / "saved.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    builds.clear()
    bpy.ops.wm.save_as_mainfile(filepath=path)
    bpy.ops.wm.open_mainfile(filepath=path)
    assert (faces(bpy.data.objects["Cube"]), builds, hidden_count()) == (48, [], 4)


def test_editing_one_object_does_not_read_the_others(monkeypatch):
    objects = [cube() for _ in range(5)]
    other, looked_at, look = primitive("plane"), [], update.update
    monkeypatch.setattr(
        update, "update", lambda at, *more: (looked_at.append(at.obj.original), look(at, *more))[1]
    )
    other.data.vertices[0].co.z = 1
    objects[0].location.x = objects[1].rotation_euler.z = 2
    change(objects[2], factor=3)
    bpy.context.view_layer.update()
    bpy.context.scene.frame_set(3)
    assert looked_at == [objects[2]]


@pytest.fixture
def library(tmp_path, empty_file):
    obj, collection = cube(), bpy.data.collections.new("Asset")
    collection.objects.link(obj)
    bpy.context.scene.collection.children.link(collection)
    path = reopen(tmp_path)
    bpy.ops.wm.open_mainfile(filepath=str(empty_file))
    return path


def test_append(library):
    bpy.ops.wm.append(directory=f"{library}/Object/", filename="Cube")
    obj = bpy.data.objects["Cube"]
    assert (faces(obj), hidden_count(), list(bpy.context.scene.objects)) == (48, 4, [obj])
    change(obj, factor=3)
    assert faces(obj) == 108


def test_link_and_override(library, tmp_path):
    bpy.ops.wm.link(directory=f"{library}/Object/", filename="Cube")
    linked = bpy.data.objects["Cube"]
    assert faces(linked) == 48
    override = linked.override_create(remap_local_usages=True)
    bpy.context.view_layer.update()
    change(override, factor=3)
    assert faces(override) == 108
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert faces(bpy.data.objects["Cube", None]) == 108
    assert hidden_count() <= 12


def test_a_collection_instance_of_an_object_in_no_scene():
    obj, collection = cube(), bpy.data.collections.new("Asset")
    collection.objects.link(obj)
    bpy.context.scene.collection.objects.unlink(obj)
    bpy.ops.object.collection_instance_add(collection="Asset")
    change(obj, factor=3)
    instances = bpy.context.evaluated_depsgraph_get().object_instances
    assert [len(each.object.data.polygons) for each in instances if each.is_instance] == [108]


def test_an_object_that_was_disabled_catches_up():
    obj = cube()
    obj.hide_viewport = True
    change(obj, factor=3)
    bpy.context.view_layer.update()
    obj.hide_viewport = False
    assert faces(obj) == 108


def test_disabling_and_enabling_the_addon():
    obj = cube()
    with without_addon():
        change(obj, factor=3)
        assert faces(obj) == 48
    obj.update_tag()
    assert faces(obj) == 108


def test_an_upgrade_rebuilds_the_nodes_and_keeps_the_settings(tmp_path):
    obj = cube()
    ops.set(partition="POW2", factor=3)
    groups = len(bpy.data.node_groups)
    obj.modifiers[0].node_group["microtess_built_by"] = "an older one"
    reopen(tmp_path)
    obj = bpy.data.objects["Cube"]
    change(obj, factor=5)
    assert (faces(obj), len(bpy.data.node_groups)) == (12 * 64, groups)


def test_a_newer_format_is_left_alone():
    obj = cube()
    obj.modifiers[0].node_group["microtess_format"] = 99
    change(obj, factor=3)
    assert (faces(obj), "update the add-on" in status(obj).error) == (48, True)


def test_a_file_of_format_1_opens_whole():
    """A cube with the modifier at non-default settings, and a frozen one; saved by Blender 4.2."""
    fresh = bpy.data.node_groups["Microtess"]["microtess_sockets"].to_dict()
    bpy.ops.wm.open_mainfile(filepath=str(ROOT / "tests/files/format_1.blend"))
    live, frozen = bpy.data.objects["Live"], bpy.data.objects["Frozen"]
    assert live.modifiers[0].node_group["microtess_sockets"].to_dict() == fresh
    values = modifiers.read_values(live.modifiers[0])
    assert values["keep_aspect"] is False
    assert [values[name] for name in ("mode", "factor", "partition", "uv_scale")] == [
        "fixed",
        3,
        "pow2",
        (2, -1),
    ]
    later = list(SETTINGS)[list(SETTINGS).index("primitive") :]
    assert [values[name] for name in later] == [SETTINGS[name].if_missing for name in later]
    assert (faces(live), faces(frozen), status(live).error) == (12 * 16, 12 * 4, "")
    assert points(live).max() == pytest.approx(1.25)
    change(live, strength=1)
    assert points(live).max() == pytest.approx(1.5)


def test_changes_to_materials_shading_and_names_reach_the_result():
    obj = cube()
    red, blue = (bpy.data.materials.new(name) for name in ("Red", "Blue"))
    obj.data.materials.append(red)
    assert result(obj).materials[0].original == red
    obj.material_slots[0].material = blue
    assert result(obj).materials[0].original == blue
    obj.data.materials[0] = red
    assert result(obj).materials[0].original == red
    bpy.ops.object.shade_smooth()
    assert result(obj).polygons[0].use_smooth
    obj.data.uv_layers[0].name = "Renamed"
    assert result(obj).uv_layers.keys() == ["Renamed"]
    obj.vertex_groups.new(name="Top").add(range(8), 0.5, "REPLACE")
    assert result(obj).vertices[20].groups[0].weight == 0.5
    obj.vertex_groups[0].add(range(8), 0.25, "REPLACE")
    assert result(obj).vertices[20].groups[0].weight == 0.25


def test_adding_in_edit_mode():
    obj = primitive("cube", enter_editmode=True)
    ops.add(factor=2)
    bpy.ops.object.mode_set(mode="OBJECT")
    assert faces(obj) == 48


def test_blender_s_own_apply_and_convert():
    first, second = cube(), cube(3)
    bpy.ops.object.convert(target="MESH")
    select(first)
    bpy.ops.object.modifier_apply(modifier="Microtess")
    assert (len(first.data.polygons), len(second.data.polygons), hidden_count()) == (48, 108, 0)
