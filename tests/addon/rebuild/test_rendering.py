import subprocess

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.blender import compat
from microtess_addon.modifier import modifiers
from support import shapes
from support.scenes import (
    animate,
    animate_setting,
    camera,
    faces,
    image,
    need_format,
    pixels_of,
    points,
    primitive,
    render,
    render_frames,
    reopen,
    result,
    set_up_render,
    without_addon,
)

ops = bpy.ops.microtess


def growing_ball():
    """Its radius is 1 + frame / 10."""
    obj = primitive("uv_sphere", smooth=True)
    camera((0, -10, 0), type="ORTHO", ortho_scale=5)
    ops.add(factor=2, phong=0.5, height=image(np.ones((2, 2))).name, midlevel=0)
    animate_setting(obj, "strength", {frame: frame / 10 for frame in range(1, 6)})
    bpy.data.images["Height"].pack()
    bpy.context.scene.frame_set(1)
    return obj


def radius(picture):
    return np.sqrt(picture[..., 3].mean() * 25 / np.pi)


def stretching_ball():
    obj = primitive("uv_sphere", smooth=True, segments=8, ring_count=6)
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co.x = point.co.x * 1.5 + 1.5
    animate(key, "value", {1: 0, 4: 1})
    camera((1, -10, 0), (1, 0, 0))
    bpy.context.scene.frame_set(1)
    return obj


@pytest.mark.parametrize(
    ("engine", "persistent"),
    [("CYCLES", False), ("CYCLES", True), ("EEVEE", False), ("BLENDER_WORKBENCH", False)],
)
def test_each_frame_of_an_animation_is_its_own(engine, persistent, tmp_path):
    growing_ball()
    set_up_render(engine).render.use_persistent_data = persistent
    assert [radius(each) for each in render_frames(tmp_path, 1, 3)] == pytest.approx(
        [1.1, 1.2, 1.3], abs=0.02
    )
    bpy.context.scene.frame_set(5)
    assert radius(render(tmp_path)) == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("settings", [{"edge_length": 0.2}, {"pixels": 3}])
def test_a_frame_is_the_same_whichever_frame_the_render_started_from(settings, tmp_path):
    obj = stretching_ball()
    obj.modifiers.new("Finer in renders", "SUBSURF")
    set_up_render("BLENDER_WORKBENCH")
    ops.add(height=image(shapes.hills()).name, strength=0.5, **settings)
    bpy.data.images["Height"].pack()
    path = reopen(tmp_path)
    whole = render_frames(tmp_path, 1, 3)
    bpy.ops.wm.open_mainfile(filepath=path)
    assert np.array_equal(render_frames(tmp_path, 3, 3)[0], whole[2])


def test_render_levels_above_keep_one_topology(tmp_path, builds):
    stretching_ball().modifiers.new("Finer in renders", "SUBSURF")
    set_up_render("BLENDER_WORKBENCH")
    ops.add(edge_length=0.1)
    builds.clear()
    render_frames(tmp_path, 2, 4)
    assert len(builds) == 1


@pytest.mark.parametrize("settings", [{"factor": 3}, {"pixels": 3}])
def test_motion_blur_matches_a_plain_mesh(settings, tmp_path):
    stretching_ball()
    scene = set_up_render(samples=32)
    scene.frame_set(2)
    sharp = render(tmp_path)[..., 3]
    scene.render.use_motion_blur, scene.render.motion_blur_shutter = True, 1
    blurred = render(tmp_path)[..., 3]
    ops.add(**settings)
    assert np.abs(render(tmp_path)[..., 3] - blurred).mean() < 0.05 * np.abs(sharp - blurred).mean()


@pytest.mark.parametrize("name", ["out.abc", "out.usdc"])
def test_animated_exports_hold_each_frame(name, tmp_path):
    need_format(name)
    growing_ball()
    files.save(tmp_path / name, frames=range(1, 4))
    files.load(tmp_path / name)
    (obj,) = (each for each in bpy.data.objects if each.type == "MESH")
    for frame in (1, 2, 3):
        bpy.context.scene.frame_set(frame)
        assert np.linalg.norm(points(obj), axis=1).mean() == pytest.approx(
            1 + frame / 10, abs=0.005
        )
    assert not [each for each in result(obj).attributes if each.name.startswith("microtess")]


def test_a_frozen_range_renders_the_same_without_the_addon(tmp_path):
    growing_ball()
    scene = set_up_render()
    scene.frame_end = 3
    live = render_frames(tmp_path, 1, 3)
    ops.freeze(frame_range=True)
    with without_addon():
        reopen(tmp_path)
        assert np.abs(np.subtract(render_frames(tmp_path, 1, 3), live)).max() < 0.01
        assert not getattr(bpy.context.object.modifiers[0], "node_warnings", [])[:]
    ops.unfreeze()
    bpy.context.scene.frame_set(5)
    assert radius(render(tmp_path)) == pytest.approx(1.5, abs=0.02)
    assert not bpy.data.collections


def test_a_frozen_frame_has_the_full_density_and_still_deforms(tmp_path):
    obj = stretching_ball()
    obj.vertex_groups.new(name="All").add(range(len(obj.data.vertices)), 0.5, "REPLACE")
    obj.data.materials.append(bpy.data.materials.new("Red"))
    ops.add(factor=8, viewport_triangles=500, light_viewport=True)
    ops.freeze()
    with without_addon():
        reopen(tmp_path)
        obj = bpy.context.object
        bpy.context.scene.frame_set(4)
        assert (faces(obj), points(obj)[:, 0].max()) == (32 * 128 + 16 * 96, pytest.approx(3))
        assert (result(obj).materials[0].name, result(obj).uv_layers[0].active_render) == (
            "Red",
            True,
        )
        if bpy.app.version >= (4, 3):
            assert result(obj).vertices[99].groups[0].weight == 0.5


def test_without_the_addon_the_last_result_follows_and_says_that_it_is_not_updating(tmp_path):
    stretching_ball()
    ops.add(factor=2)

    def messages():
        bpy.context.view_layer.update()
        return [
            each.message for each in getattr(bpy.context.object.modifiers[0], "node_warnings", [])
        ]

    assert not messages()
    path = reopen(tmp_path)
    assert not messages()
    with without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        bpy.context.scene.frame_set(4)
        assert (faces(bpy.context.object), points(bpy.context.object)[:, 0].max()) == (
            352,
            pytest.approx(3),
        )
        assert ["Not updating" in each for each in messages()] == [True] * compat.WARNING_NODE


@pytest.mark.skipif(not bpy.app.binary_path, reason="needs Blender's executable")
def test_a_render_from_the_command_line(tmp_path):
    growing_ball()
    set_up_render().render.filepath = "//frame####"
    command = [bpy.app.binary_path, "-b", reopen(tmp_path), "-s", "3", "-e", "4", "-a"]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert [
        radius(pixels_of(tmp_path / f"frame{frame:04}.png")) for frame in (3, 4)
    ] == pytest.approx([1.3, 1.4], abs=0.02)


def test_one_result_feeds_another_in_a_render(tmp_path):
    obj = growing_ball()
    second = modifiers.add(obj)
    modifiers.write_values(
        second, {"mode": "fixed", "factor": 1, "height": bpy.data.images["Height"], "strength": 1}
    )
    bpy.context.view_layer.update()
    set_up_render()
    assert [radius(each) for each in render_frames(tmp_path, 2, 4)] == pytest.approx(
        [1.7, 1.8, 1.9], abs=0.02
    )
