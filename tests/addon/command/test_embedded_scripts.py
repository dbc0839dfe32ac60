"""The command runs no script in a .blend file, even in a Blender that is set to."""

import bpy
import pytest

from support.processes import command_after
from support.scenes import points, primitive, run_command

TRUSTING = "import bpy; bpy.context.preferences.filepaths.use_scripts_auto_execute = True"


@pytest.fixture
def scripted(tmp_path):
    """A file whose text and driver each leave a mark if they run."""
    marks, obj = tmp_path / "marks", primitive("cube")
    marks.mkdir()
    text = bpy.data.texts.new("run.py")
    text.write(f"open({str(marks / 'text')!r}, 'w').close()")
    text.use_module = True
    # Appending brings only what the scene uses.
    obj["script"] = text
    driver = obj.driver_add("location", 0).driver
    driver.expression = f"open({str(marks / 'driver')!r}, 'w').close() or 0"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scripted.blend"), copy=True)
    for mark in marks.iterdir():
        mark.unlink()
    return tmp_path / "scripted.blend", marks


def test_the_scripts_do_run_where_the_file_is_trusted(scripted):
    path, marks = scripted
    opening = f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(path)!r}, use_scripts=True)"
    run_command("--version", start=command_after(f"{TRUSTING}; {opening}"))
    assert {each.name for each in marks.iterdir()} == {"text", "driver"}


@pytest.mark.parametrize(
    "arguments",
    [
        "tessellate {blend} -o {folder}/out.ply --factor 2 --frames 1",
        "tessellate {blend} -o {folder}/out.ply --factor 2 --frames 1-2",
        "bake {blend} -o {folder}/out.mtess --level 1",
        "bake {folder}/cage.obj --high {blend} -o {folder}/out.mtess --level 1",
    ],
)
def test_neither_texts_nor_drivers_run(arguments, scripted, tmp_path):
    path, marks = scripted
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "cage.obj"))
    for mark in marks.iterdir():
        mark.unlink()
    arguments = [each.format(blend=path, folder=tmp_path) for each in arguments.split()]
    done = run_command(*arguments, start=command_after(TRUSTING))
    assert (done.returncode, list(marks.iterdir())) == (int("1-2" in arguments), []), done.stderr


BLOCKED, ALLOWED = "2 + frame + 0 * id(0)", "2 + frame ** 1"


def driven(folder, expression):
    """A file with a plane whose height, 3 at the saved frame, comes from a Python driver."""
    obj = primitive("plane")
    lift = obj.modifiers.new("Lift", "DISPLACE")
    lift.mid_level, lift.strength = 0, 3
    driver = lift.driver_add("strength").driver
    driver.expression = expression
    assert not driver.is_simple_expression
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "trusted.blend"), copy=True)
    bpy.ops.wm.open_mainfile(filepath=str(folder / "trusted.blend"), use_scripts=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "driven.blend"), copy=True)
    return folder / "driven.blend"


def heights_in(path):
    return {float(line.split()[2]) for line in path.read_text().splitlines() if line[:2] == "v "}


def test_the_saved_value_of_a_blocked_driver_serves_its_frame(tmp_path):
    source, out = driven(tmp_path, BLOCKED), tmp_path / "out.blend"
    for target in (out, tmp_path / "out.glb"):
        done = run_command("tessellate", source, "-o", target, "--factor", 2)
        assert done.returncode == 0, done.stderr
    assert run_command("tessellate", out, "-o", tmp_path / "out.obj").returncode == 0
    assert heights_in(tmp_path / "out.obj") == {3}
    bpy.ops.wm.open_mainfile(filepath=str(out), use_scripts=True)
    (curve,) = bpy.data.objects["Plane"].animation_data.drivers
    assert (curve.mute, curve.driver.expression, len(bpy.data.scenes)) == (False, BLOCKED, 1)
    bpy.context.scene.frame_set(4)
    assert points(bpy.data.objects["Plane"])[:, 2] == pytest.approx(6)


@pytest.mark.parametrize(
    "arguments",
    ["out.abc --frames 1-2", "out.blend --freeze --frames 1-2", "out.obj --reference-frame 5"],
)
def test_other_frames_are_refused_by_the_driver_s_name(arguments, tmp_path):
    source, (name, *flags) = driven(tmp_path, BLOCKED), arguments.split()
    done = run_command("tessellate", source, "-o", tmp_path / name, "--factor", 2, *flags)
    assert (done.returncode, list(tmp_path.glob("out*"))) == (1, [])
    assert """'modifiers["Lift"].strength' of 'Plane'""" in done.stderr


def test_a_driver_that_blender_allows_gives_every_frame(tmp_path):
    source, out = driven(tmp_path, ALLOWED), tmp_path / "out.obj"
    done = run_command("tessellate", source, "-o", out, "--factor", 2, "--frames", "2-3")
    assert done.returncode == 0, done.stderr
    assert [heights_in(tmp_path / f"out_000{frame}.obj") for frame in (2, 3)] == [{4}, {5}]
