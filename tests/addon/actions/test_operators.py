"""Operators change all objects or none, and what they keep is the whole result."""

import json
import struct

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.blender import compat
from microtess_addon.modifier import group, modifiers
from support.scenes import (
    animate_setting,
    camera,
    change,
    faces,
    image,
    need_format,
    points,
    primitive,
    reopen,
    run_command,
    select,
    write_png,
)

ops = bpy.ops.microtess


def described(objects):
    return [
        (
            len(obj.data.polygons),
            [(modifiers.read_values(each), modifiers.is_frozen(each)) for each in obj.modifiers],
        )
        for obj in objects
    ]


@pytest.mark.parametrize("operator", ["apply", "freeze", "unfreeze", "set", "preset"])
@pytest.mark.parametrize("bad", [0, 1])
def test_an_operator_on_several_objects_changes_all_or_none(operator, bad, tmp_path):
    objects = [primitive("plane"), primitive("cube")]
    select(*objects)
    ops.add(factor=2)
    path = write_png(tmp_path / "white.png", np.ones((2, 2)))
    change(objects[bad], height=bpy.data.images.load(str(path)))
    if operator == "unfreeze":
        ops.freeze()
    path.unlink()
    before, meshes = described(objects), len(bpy.data.meshes)
    options = {"set": {"factor": 3}, "preset": {"task": "FARM"}}.get(operator, {})
    with pytest.raises(RuntimeError, match=f"'{objects[bad].name}': The image"):
        getattr(ops, operator)(**options)
    assert (described(objects), len(bpy.data.meshes)) == (before, meshes)


def far_micromesh():
    """Two triangles at level 4, of which the camera needs hardly any."""
    obj = primitive("plane")
    camera((0, 0, 9000), clip_end=1e5)
    ops.bake(level=4, height=image(np.random.default_rng(0).random((8, 8))).name)
    assert faces(obj) < 32
    return obj


def test_apply_and_export_keep_every_level_of_a_micro_mesh(tmp_path):
    obj = far_micromesh()
    seen_from_afar, path = faces(obj), tmp_path / "out.stl"
    for options, count in (({}, 512), ({"every_level": False}, seen_from_afar)):
        ops.export(filepath=str(path), **options)
        assert path.stat().st_size == 84 + 50 * count
    assert faces(obj) == seen_from_afar
    ops.apply()
    assert len(obj.data.polygons) == 512


@pytest.mark.parametrize(("flags", "count"), [([], 512), (["--level", "2"], 32)])
def test_the_command_keeps_every_level_unless_asked(flags, count, tmp_path):
    far_micromesh()
    done = run_command("tessellate", reopen(tmp_path), "-o", tmp_path / "out.stl", *flags)
    assert (tmp_path / "out.stl").stat().st_size == 84 + 50 * count, done.stderr


@pytest.mark.parametrize("name", ["out.stl", "out.obj"])
def test_the_command_reports_what_it_writes_for_a_modifier_that_only_renders(name, tmp_path):
    obj = primitive("cube")
    ops.add(factor=4)
    obj.modifiers[0].show_viewport = False
    source, target = reopen(tmp_path), tmp_path / name
    done = run_command("tessellate", source, "-o", target, "--factor", 10, "--json")
    files.load(target)
    (written,) = bpy.data.objects
    assert (
        json.loads(done.stdout.splitlines()[-1] if bpy.app.binary_path else done.stdout)[
            "triangles"
        ]
        == len(written.data.polygons)
        == 1200
    )


@pytest.mark.parametrize("name", ["out.abc", "out.usdc"])
def test_frozen_frames_export_as_one_animated_mesh(name, tmp_path):
    need_format(name)
    obj = primitive("plane")
    ops.add(factor=2, height=image(np.ones((2, 2))).name, midlevel=0)
    animate_setting(obj, "strength", {1: 1, 2: 2, 3: 3})
    bpy.context.scene.frame_end = 3
    ops.freeze(frame_range=True)
    files.save(tmp_path / name, frames=range(1, 4))
    files.load(tmp_path / name)
    (obj,) = (each for each in bpy.data.objects if each.type == "MESH")
    for frame in (1, 2, 3):
        bpy.context.scene.frame_set(frame)
        assert np.abs(points(obj)).max() == pytest.approx(frame)


def test_freeze_keeps_the_groups_of_an_armature_below_or_refuses():
    obj = primitive("plane")
    obj.vertex_groups.new(name="Bone").add(range(4), 1, "REPLACE")
    ops.add(factor=2)
    bpy.ops.object.armature_add()
    rig = obj.modifiers.new("Armature", "ARMATURE").object = bpy.context.object
    rig.pose.bones["Bone"].location.y = 2
    select(obj)
    if compat.INSTANCES_KEEP_GROUPS:
        ops.freeze()
    else:
        with pytest.raises(RuntimeError, match="no vertex groups"):
            ops.freeze()
    assert points(obj)[:, 2] == pytest.approx([2] * 9)


def gltf_of(path):
    data = path.read_bytes()
    return json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])


def test_blender_s_gltf_exporter_warns_when_it_writes_the_cage(tmp_path, capfd):
    primitive("plane")
    ops.add(factor=2)
    for applied in (True, False):
        bpy.ops.export_scene.gltf(filepath=str(tmp_path / "out.glb"), export_apply=applied)
        assert ("tick Apply Modifiers" in "".join(capfd.readouterr())) != applied


def test_equal_results_are_one_mesh_in_gltf(tmp_path):
    primitive("plane")
    ops.add(factor=2)
    for _ in range(3):
        bpy.ops.object.duplicate(linked=True)
    ops.set(factor=3)
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "out.glb"), export_apply=True)
    gltf = gltf_of(tmp_path / "out.glb")
    counts = [
        gltf["accessors"][gltf["meshes"][node["mesh"]]["primitives"][0]["indices"]]["count"] // 3
        for node in gltf["nodes"]
    ]
    assert (len(gltf["meshes"]), sorted(counts)) == (2, [8, 8, 8, 18])


def test_the_add_modifier_menu_adds_one_more_to_the_active_object():
    other, obj = primitive("plane"), primitive("cube")
    select(obj, other)
    drawn = bpy.types.OBJECT_MT_modifier_add_generate._dyn_ui_initialize()
    assert any(each.__module__.endswith("ui.operators") for each in drawn)
    ops.add_to_active()
    change(obj, mode="fixed", factor=1)
    ops.add_to_active()
    assert (len(modifiers.modifiers_of(obj)), len(other.modifiers)) == (2, 0)


def test_the_modifier_shows_the_main_settings_first_and_nothing_internal():
    items = group.shared_group().interface.items_tree
    inputs = [each for each in items if getattr(each, "in_out", "") == "INPUT"][1:]
    outside = [each.name for each in inputs if not each.parent.name and not each.hide_in_modifier]
    assert (outside[0], outside[-1], len(outside)) == ("Mode", "Phong", len(group.MAIN_SETTINGS))
    assert all(each.default_closed for each in items if each.item_type == "PANEL")
    assert not [each for each in inputs if "Binding" in each.name and not each.hide_in_modifier]
