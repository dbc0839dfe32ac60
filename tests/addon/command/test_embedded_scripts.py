"""The command runs no script in a .blend file, even in a Blender that is set to."""

import bpy
import pytest

from support.processes import command_after
from support.scenes import primitive, run_command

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
    assert (done.returncode, list(marks.iterdir())) == (0, []), done.stderr
