"""The result is a cache: out of undo, and in the file once or not at all."""

import bpy
import pytest

from microtess_addon.modifier import hidden
from support.consumers import rendered
from support.data import ROOT
from support.scenes import change, faces, primitive, reopen, select, status, without_addon

ops = bpy.ops.microtess
TRIANGLES = 12 * 100 * 100


def stored_faces():
    """Of the original hidden meshes, which are all that undo steps and files can hold."""
    bpy.context.view_layer.update()
    meshes = {each.data for each in bpy.data.objects if hidden.is_hidden(each)}
    return sum(len(each.polygons) for each in meshes)


def size_on_disk(folder):
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "size.blend"), copy=True, compress=False)
    return (folder / "size.blend").stat().st_size


def test_undo_holds_no_result_before_or_after_saving(tmp_path):
    obj = primitive("cube")
    ops.add(factor=100)
    assert (faces(obj), stored_faces()) == (TRIANGLES, 0)
    size_on_disk(tmp_path)
    assert (faces(obj), stored_faces()) == (TRIANGLES, 0)
    reopen(tmp_path)
    obj = bpy.data.objects["Cube"]
    assert stored_faces() == TRIANGLES
    change(obj, factor=50)
    assert (faces(obj), stored_faces()) == (TRIANGLES // 4, 0)


def test_the_result_can_be_left_out_of_the_file(tmp_path):
    obj = primitive("cube")
    ops.add(factor=1)
    bare = size_on_disk(tmp_path)
    change(obj, factor=100)
    assert size_on_disk(tmp_path) > bare + 40 * TRIANGLES
    reopen(tmp_path)
    obj = bpy.data.objects["Cube"]
    change(obj, save_result=False)
    assert size_on_disk(tmp_path) < bare + 10_000
    assert faces(obj) == TRIANGLES
    reopen(tmp_path)
    assert faces(bpy.data.objects["Cube"]) == TRIANGLES


def test_linked_copies_are_built_and_saved_once(tmp_path, builds):
    first = primitive("cube")
    ops.add(factor=50)
    for _ in range(8):
        bpy.ops.object.duplicate(linked=True)
    cubes = list(bpy.context.scene.objects)
    select(*cubes)
    ops.set(factor=100)
    first.data.vertices[0].co.x -= 1
    assert ([faces(each) for each in cubes], len(builds)) == ([TRIANGLES] * 9, 3)
    assert [each.faces for each in rendered(*cubes)] == [TRIANGLES] * 9
    assert len(builds) == 4
    path = reopen(tmp_path)
    # The fifth is the one that is bound for the file.
    assert (stored_faces(), len(builds)) == (TRIANGLES, 5)
    with without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        assert [faces(each) for each in bpy.context.scene.objects] == [TRIANGLES] * 9


@pytest.mark.parametrize("fate", ["edit", "delete", "disable"])
def test_copies_keep_their_result_whatever_becomes_of_the_first(fate):
    first = primitive("cube")
    ops.add(factor=2)
    copies = [(bpy.ops.object.duplicate(linked=True), bpy.context.object)[1] for _ in range(2)]
    assert [faces(each) for each in copies] == [48, 48]
    if fate == "edit":
        change(first, factor=3)
    elif fate == "delete":
        bpy.data.objects.remove(first)
    else:
        first.hide_viewport = first.hide_render = True
    assert [faces(each) for each in copies] == [48, 48]
    assert [each.faces for each in rendered(*copies)] == [48, 48]


def test_a_result_in_another_scene_is_saved_too(tmp_path):
    obj = primitive("cube")
    ops.add(factor=2)
    bpy.data.scenes.new("Other").collection.objects.link(obj)
    bpy.context.scene.collection.objects.unlink(obj)
    reopen(tmp_path)
    assert stored_faces() == 48


@pytest.mark.parametrize("name", ["format_1", "format_2"])
@pytest.mark.parametrize("link", [False, True])
def test_a_stored_object_is_live_when_appended_or_linked(name, link):
    """The sample's live cube has 192 faces, and its frozen one 48."""
    path = str(ROOT / f"tests/files/{name}.blend")
    with bpy.data.libraries.load(path, link=link) as (_, taken):
        taken.objects = ["Live", "Frozen"]
    for obj in taken.objects:
        bpy.context.scene.collection.objects.link(obj)
    assert [(faces(each), status(each).error) for each in taken.objects] == [(192, ""), (48, "")]
    change(taken.objects[0], factor=8)
    assert faces(taken.objects[0]) == 12 * 64
    assert [each.faces for each in rendered(*taken.objects)] == [12 * 64, 48]


def test_a_file_of_format_2_opens_whole():
    path = str(ROOT / "tests/files/format_2.blend")
    with without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        assert [faces(bpy.data.objects[name]) for name in ("Live", "Frozen")] == [192, 48]
    bpy.ops.wm.open_mainfile(filepath=path)
    cubes = [bpy.data.objects[name] for name in ("Live", "Frozen")]
    assert [(faces(each), status(each).error) for each in cubes] == [(192, ""), (48, "")]


def test_an_override_of_an_object_of_format_1_is_live(tmp_path):
    with bpy.data.libraries.load(str(ROOT / "tests/files/format_1.blend"), link=True) as (_, taken):
        taken.objects = ["Live"]
    bpy.context.scene.collection.objects.link(taken.objects[0])
    override = taken.objects[0].override_create(remap_local_usages=True)
    bpy.context.view_layer.update()
    change(override, factor=8)
    reopen(tmp_path)
    obj = bpy.data.objects["Live", None]
    assert (faces(obj), rendered(obj)[0].faces, status(obj).error) == (768, 768, "")
