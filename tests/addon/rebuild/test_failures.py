"""Where the right mesh cannot be made, nothing passes for it."""

import subprocess
import sys

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from microtess_addon.modifier import modifiers
from support.consumers import messages, rendered, shown
from support.scenes import (
    animate,
    animate_setting,
    camera,
    change,
    faces,
    points,
    primitive,
    render,
    reopen,
    select,
    set_up_render,
    status,
    without_addon,
    write_png,
)

ops = bpy.ops.microtess


def subdivided(obj):
    modifier = obj.modifiers.new("Subdivision", "SUBSURF")
    modifier.subdivision_type, modifier.levels, modifier.render_levels = "SIMPLE", 1, 2
    return obj


@pytest.fixture
def height(tmp_path):
    return write_png(tmp_path / "white.png", np.ones((2, 2)))


def raised(obj, height):
    name = bpy.data.images.load(str(height)).name
    ops.add(factor=2, height=name, midlevel=0, strength=1)
    return obj


@pytest.mark.parametrize("kind", ["plain", "subdivided", "keyed"])
def test_a_missing_map_fails_in_the_picture_and_the_modifier_says_why(kind, height, tmp_path):
    obj = primitive("plane")
    raised(subdivided(obj) if kind == "subdivided" else obj, height)
    if kind == "keyed":
        animate_setting(obj, "strength", {1: 1, 9: 2})
    camera((0, 0, 5), type="ORTHO", ortho_scale=2)
    set_up_render(size=32)
    before, data = faces(obj), height.read_bytes()
    height.unlink()
    picture = render(tmp_path)
    assert 0.3 < picture[..., 3].mean() < 0.7
    assert picture[picture[..., 3] > 0.99][:, :3] == pytest.approx(
        np.tile((1, 0, 1), ((picture[..., 3] > 0.99).sum(), 1)), abs=0.1
    )
    obj.update_tag()
    assert "white.png' is missing" in status(obj).error
    assert messages(obj) == [status(obj).error] * compat.WARNING_NODE
    assert shown(obj).failed and faces(obj) == before

    height.write_bytes(data)
    ops.set()
    assert not (shown(obj).failed or rendered(obj)[0].failed or messages(obj))


def test_too_little_memory_fails_in_a_render(monkeypatch):
    obj = primitive("plane")
    ops.add(factor=200, light_viewport=True, viewport_triangles=50)
    monkeypatch.setattr("os.sysconf", lambda name: 1000)
    assert rendered(obj)[0].failed


def test_a_fault_of_our_own_fails_visibly_too(monkeypatch):
    obj, reported = primitive("plane"), []
    ops.add(factor=2)
    monkeypatch.setattr("microtess_addon.rebuild.update.print_exception", reported.append)
    monkeypatch.setattr("microtess_addon.rebuild.result.writing", lambda *_: 1 / 0)
    change(obj, factor=3)
    assert "ZeroDivisionError" in status(obj).error
    assert shown(obj).failed and rendered(obj)[0].failed and reported


def background_run(path, *steps):
    """Opens the file in another process, and runs these lines."""
    lines = "\n".join([f"bpy.ops.wm.open_mainfile(filepath={path!r})", *steps])
    if bpy.app.binary_path:
        command = [bpy.app.binary_path, "-b", "--python-expr", f"import bpy\n{lines}"]
    else:
        command = [sys.executable, "-c", f"import bpy, microtess_addon as m\nm.register()\n{lines}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.mark.skipif(bpy.app.version < (4, 3), reason="this module crashes at every exit")
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("bpy.ops.render.render()", 1),
        ("bpy.ops.wm.obj_export(filepath=bpy.path.abspath('//out.obj'))", 1),
        ("bpy.data.objects['Plane'].hide_render = True; bpy.ops.render.render()", 0),
        ("bpy.ops.microtess.set(height=''); bpy.ops.render.render()", 0),
    ],
)
def test_a_background_run_names_the_failure_and_ends_with_1(step, expected, height, tmp_path):
    raised(primitive("plane"), height)
    camera((0, 0, 5))
    set_up_render(size=4, samples=1)
    path = reopen(tmp_path)
    height.unlink()
    unflushed = f"log = open({str(tmp_path / 'log')!r}, 'w'); log.write('kept')"
    done = background_run(path, step, unflushed)
    assert done.returncode == expected, done.stderr
    assert "'Plane': The image" in done.stderr and "white.png' is missing" in done.stderr
    assert (tmp_path / "log").read_text() == "kept"


def test_a_freeze_that_no_longer_fits_fails_and_is_kept():
    obj = primitive("plane")
    ops.add(factor=4)
    ops.freeze()
    triangulate = obj.modifiers.new("Triangulate", "TRIANGULATE")
    obj.modifiers.move(1, 0)
    assert "no longer the one that was frozen" in status(obj).error
    assert shown(obj).failed and rendered(obj)[0].failed
    with without_addon():
        assert rendered(obj)[0].failed
    obj.modifiers.remove(triangulate)
    assert (status(obj).error, faces(obj), rendered(obj)[0].faces) == ("", 32, 32)


def test_a_frozen_result_takes_new_materials_and_its_copy_keeps_the_old():
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1)
    obj.data.materials.append(bpy.data.materials.new("Old"))
    ops.add(factor=2)
    ops.freeze()
    bpy.ops.object.duplicate()
    copy = bpy.context.object
    obj.data.materials[0] = bpy.data.materials.new("Left")
    assert set(shown(obj).materials) == {"Left"}
    obj.data.materials.append(bpy.data.materials.new("Right"))
    max(obj.data.polygons, key=lambda face: face.center.x).material_index = 1
    for mesh in (shown(obj), rendered(obj)[0]):
        centres = mesh.mesh.vertices[mesh.mesh.triangles].mean(axis=1)
        assert mesh.materials == ["Right" if x > 0 else "Left" for x in centres[:, 0]]
    assert set(shown(copy).materials) == {"Old"}


def test_a_freeze_for_the_render_s_cage_leaves_the_viewport_a_result(height):
    obj = raised(subdivided(primitive("plane")), height)
    ops.freeze()
    assert (status(obj).error, faces(obj), points(obj)[0, 2]) == ("", 4 * 8, 1)
    height.unlink()
    assert rendered(obj)[0].faces == 16 * 8


def test_unfreezing_without_the_map_loses_nothing(height):
    obj = raised(primitive("plane"), height)
    ops.freeze()
    height.unlink()
    with pytest.raises(RuntimeError, match="is missing"):
        ops.unfreeze()
    assert modifiers.is_frozen(obj.modifiers[0])
    assert (status(obj).error, points(obj)[0, 2]) == ("", 1)


def lighter(obj):
    change(obj, factor=20, viewport_triangles=8, light_viewport=True)


def with_other_render_levels(obj):
    subdivided(obj).modifiers.move(1, 0)


def with_keyed_strength(obj):
    animate_setting(obj, "strength", {1: 1, 9: 2})


def with_moving_camera(obj):
    animate(camera((0, 0, 90)), "location", {1: (0, 0, 90), 9: (0, 0, 50)})
    change(obj, mode="screen", pixels=30)


@pytest.mark.parametrize(
    ("edit", "failed_frames"),
    [
        (lambda obj: None, []),
        (lambda obj: animate(obj, "location", {1: (0, 0, 0), 9: (1, 0, 0)}), []),
        (lighter, [1, 9]),
        (with_other_render_levels, [1, 9]),
        (lambda obj: change(obj, save_result=False), [1, 9]),
        (with_keyed_strength, [9]),
        (with_moving_camera, [9]),
    ],
)
def test_without_the_addon_a_render_is_right_or_has_failed(edit, failed_frames, height, tmp_path):
    obj = raised(primitive("plane"), height)
    edit(obj)
    select(obj)
    bpy.context.scene.frame_set(1)
    right, path = rendered(obj)[0], reopen(tmp_path)
    with without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        for frame in (1, 9):
            bpy.context.scene.frame_set(frame)
            (mesh,) = rendered(bpy.data.objects["Plane"])
            assert mesh.failed == (frame in failed_frames)
            assert mesh.failed or np.array_equal(mesh.mesh.vertices, right.mesh.vertices)
