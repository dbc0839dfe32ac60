"""Rigs, weights, shape keys and their animation make the round trip through a .mtess file.

The truth is where Blender's own deformers put the source's vertices.
"""

import bpy
import numpy as np
import pytest
from mathutils.kdtree import KDTree

import microtess
from microtess.progress import finish
from microtess_addon.actions import files
from microtess_addon.blender import animation
from microtess_addon.micro import characters
from support import models, shapes
from support.baking import command
from support.data import asset
from support.scenes import animate, change, image, points, primitive, select, status

ops = bpy.ops.microtess


def scene_meshes():
    return [each for each in bpy.context.scene.objects if each.type == "MESH"]


def in_world(objects):
    depsgraph = bpy.context.evaluated_depsgraph_get()
    matrices = [np.array(each.evaluated_get(depsgraph).matrix_world) for each in objects]
    return np.concatenate(
        [points(each) @ m[:3, :3].T + m[:3, 3] for each, m in zip(objects, matrices, strict=True)]
    )


def gap(found, wanted):
    """The farthest that a wanted point lies from those found, as a share of the size."""
    tree = KDTree(len(found))
    for index, point in enumerate(found.tolist()):
        tree.insert(point, index)
    tree.balance()
    size = np.linalg.norm(np.ptp(wanted, axis=0))
    return max(tree.find(point)[2] for point in wanted.tolist()) / size


def film(objects, frames):
    shots = []
    for frame in frames:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
        shots.append(in_world(objects))
    return shots


def every_clip(objects):
    """The points at three moments of each action on an NLA track, by the track's name."""
    render = bpy.context.scene.render
    shots, frames = {}, np.array([2, 9, 15]) / 24 * render.fps / render.fps_base
    for block in [*bpy.context.scene.objects, *bpy.data.shape_keys]:
        data = block.animation_data
        for track in data.nla_tracks if data else ():
            active = animation.use_of(data)
            animation.assign(data, animation.use_of(track.strips[0]))
            shots[track.name] = film(objects, frames)
            animation.assign(data, active)
    return shots


def check_clips(found, wanted, within=1e-4):
    assert found.keys() == wanted.keys()
    for name, shots in wanted.items():
        assert max(map(gap, found[name], shots)) < within, name


def round_trip(objects, folder):
    select(*objects)
    ops.export_mtess(filepath=str(folder / "character.mtess"))
    bpy.data.batch_remove([*bpy.context.scene.objects, *bpy.data.actions])
    bpy.data.orphans_purge(do_recursive=True)
    ops.import_mtess(filepath=str(folder / "character.mtess"))
    for obj in scene_meshes():
        change(obj, mode="fixed")
    return scene_meshes()


@pytest.mark.parametrize(
    ("name", "clips"),
    [
        ("rigged_worm.glb", 1),
        ("morphing_sheet.glb", 1),
        ("fox/Fox.glb", 3),
        ("morph/AnimatedMorphSphere.gltf", 1),
        ("morph/MorphStressTest.gltf", 3),
    ],
)
def test_every_clip_comes_back_through_the_panel(name, clips, tmp_path):
    objects = models.import_model(name, tmp_path)
    wanted = every_clip(objects)
    playing = film(objects, [5, 12])
    assert len(wanted) == clips and any(gap(*each[::2]) > 0.005 for each in wanted.values())
    ops.bake(level=0)
    assert finish(characters.read(objects))[1] == []
    objects = round_trip(objects, tmp_path)
    assert max(map(gap, film(objects, [5, 12]), playing)) < 1e-4
    check_clips(every_clip(objects), wanted)


@pytest.mark.parametrize(
    ("name", "output"),
    [("fox/Fox.glb", "out.glb"), ("morph/AnimatedMorphSphere.gltf", "out.glb")],
)
def test_every_clip_comes_back_through_the_command(name, output, tmp_path):
    wanted = every_clip(models.import_model(name, tmp_path))
    baked = command("bake", asset(name), "-o", tmp_path / "a.mtess", "--level", 1)
    decoded = command("decode", tmp_path / "a.mtess", "-o", tmp_path / output)
    assert baked["warnings"] == decoded["warnings"] == []
    files.load(tmp_path / output)
    check_clips(every_clip(scene_meshes()), wanted, within=5e-4)


def mirrored_puppet(smooth):
    """Half a cage of quads and n-gons under a Mirror modifier, with a shape key that a bone
    drives. A constraint moves that bone, an empty carries the rig, and a hat hangs on the bone."""
    models.rigged_worm()
    obj, rig = scene_meshes()[0], bpy.data.objects["Rig"]
    obj.data.transform(type(obj.matrix_world).Translation((0, 0.6, 0)))
    if smooth:
        obj.data.shade_smooth()
    obj.modifiers.new("Mirror", "MIRROR").use_axis = (False, True, False)
    obj.modifiers.move(1, 0)
    obj.shape_key_add()
    key = obj.shape_key_add(name="Höcker")
    key.points[3].co.z += 1
    variable = key.driver_add("value").driver.variables.new()
    variable.type, variable.targets[0].id = "TRANSFORMS", rig
    variable.targets[0].bone_target, variable.targets[0].transform_type = "Front", "ROT_X"
    obj.data.shape_keys.animation_data.drivers[0].driver.type = "SUM"
    aim, carrier = (bpy.data.objects.new(name, None) for name in ("Aim", "Carrier"))
    for each in (aim, carrier):
        bpy.context.scene.collection.objects.link(each)
    animate(aim, "location", {1: (3, 0, 0), 20: (2, 1, 3)})
    animate(carrier, "rotation_euler", {1: (0, 0, 0), 20: (0, 0.2, 4)})
    rig.parent, rig.scale = carrier, (2, 2, 2)
    rig.pose.bones["Front"].constraints.new("DAMPED_TRACK").target = aim
    hat = primitive("cube", size=0.5)
    hat.parent, hat.parent_type, hat.parent_bone = rig, "BONE", "Front"
    return [obj, hat]


@pytest.mark.parametrize("smooth", [True, False])
def test_relief_follows_constraints_drivers_and_parents_at_another_frame_rate(smooth, tmp_path):
    objects = mirrored_puppet(smooth)
    bpy.context.scene.frame_set(7)
    select(*objects)
    ops.bake(height=image(shapes.hills(16), True).name, strength=0.1, level=1)
    for obj in objects:
        change(obj, mode="fixed")
    wanted = film(objects, [1, 13, 20])
    assert finish(characters.read(objects))[1] == []
    ops.export_mtess(filepath=str(tmp_path / "puppet.mtess"))
    loaded = microtess.load(tmp_path / "puppet.mtess")
    posed = [each.at(each.animation.clips[0], 13) for each in loaded]
    found = [each.expand().vertices @ each.matrix[:3, :3].T + each.matrix[:3, 3] for each in posed]
    assert gap(np.concatenate(found), wanted[1]) < 5e-4

    bpy.data.batch_remove(list(bpy.context.scene.objects))
    bpy.context.scene.render.fps *= 2
    ops.import_mtess(filepath=str(tmp_path / "puppet.mtess"))
    for obj in scene_meshes():
        change(obj, mode="fixed")
    assert max(map(gap, film(scene_meshes(), [2, 26, 40]), wanted)) < 3e-4


def test_an_export_leaves_the_scene_as_it_was_even_if_it_is_cancelled(tmp_path):
    (obj,) = models.import_model("fox/Fox.glb", tmp_path)
    ops.bake(level=1)
    change(obj, mode="fixed")
    rig = obj.parent
    bpy.context.scene.frame_set(11)
    rig.pose.bones["b_Head_05"].rotation_quaternion = (0.8, 0.6, 0, 0)
    before, action = in_world([obj]), rig.animation_data.action
    work = characters.read([obj])
    while next(work) < 0.5:
        pass
    work.close()
    ops.export_mtess(filepath=str(tmp_path / "fox.mtess"))
    assert np.array_equal(in_world([obj]), before) and not status(obj).error
    assert (rig.animation_data.action, bpy.context.scene.frame_current) == (action, 11)
    posed = microtess.load(tmp_path / "fox.mtess")[0].at()
    assert (
        gap(posed.expand().vertices @ posed.matrix[:3, :3].T + posed.matrix[:3, 3], before) < 1e-4
    )


def test_shape_keys_outlast_an_applied_scale(tmp_path):
    (obj,) = models.import_model("morphing_ball.glb", tmp_path)
    ops.bake(height=image(shapes.hills(16), True).name, strength=0.1, level=1)
    change(obj, mode="fixed")
    obj.scale = (3, 3, 3)
    bpy.ops.object.transform_apply()
    wanted = film([obj], [1, 20])
    assert max(map(gap, film(round_trip([obj], tmp_path), [1, 20]), wanted)) < 3e-4


def test_motion_that_a_file_cannot_hold_is_said(tmp_path):
    (obj,) = models.import_model("rigged_worm.glb", tmp_path)
    obj.modifiers[0].use_deform_preserve_volume = True
    ops.bake(level=0)
    (warning,) = finish(characters.read([obj]))[1]
    assert "Preserve Volume" in warning
