"""The file's budget, folders, presets, flags without effect, and Windows' ways."""

import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np
import pytest

from microtess import MicrotessError
from microtess.formats.write_3mf import MODEL
from microtess.presets import PRESETS
from microtess_addon.actions import files
from microtess_addon.blender import paths
from microtess_addon.command import tessellate as tessellate_command
from microtess_addon.command.inputs import load_image
from microtess_addon.modifier import modifiers
from support import model_files
from support.jobs import summary_of, tessellate
from support.models import write_model
from support.processes import command_after
from support.scenes import camera, faces, primitive, reopen, run_command, write_png


@pytest.fixture
def part(tmp_path):
    (tmp_path / "part.obj").write_bytes(model_files.obj())
    return tmp_path / "part.obj"


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_the_budget_is_that_of_the_whole_file(suffix, tmp_path):
    for size in (1, 1, 2, 2, 4, 4):
        primitive("plane", size=size).name = f"Plane {size}"
    bpy.ops.object.duplicate(linked=True)
    primitive("grid", x_subdivisions=10, y_subdivisions=10).name = "Untouched"
    flags = "--object", "Plane*", "--edge-length", 0.01, "--max-triangles", 20_000
    source = reopen(tmp_path)
    (warning,) = tessellate(source, "-o", tmp_path / f"out{suffix}", *flags)["warnings"]
    files.load(tmp_path / f"out{suffix}")
    counts = {each.name: len(each.data.loop_triangles) for each in bpy.context.scene.objects}
    assert 16_000 < sum(counts.values()) <= 20_000 and "budget of 20,000" in warning
    densities = [count / int(name[6]) ** 2 for name, count in counts.items() if "Plane" in name]
    assert len(densities) == 7 and max(densities) < 1.3 * min(densities)
    (error,) = summary_of(source, "-o", tmp_path / "no.obj", *flags[:-1], 100)["errors"]
    assert "needs at least 214 triangles" in error


def test_a_file_within_its_budget_is_not_lowered(tmp_path):
    for size in (8, *[0.1] * 7):
        primitive("plane", size=size)
    source, flags = reopen(tmp_path), ("-o", tmp_path / "out.stl", "--edge-length", 0.1)
    wanted = tessellate(source, *flags)["triangles"]
    summary = tessellate(source, *flags, "--max-triangles", int(1.3 * wanted))
    assert (summary["triangles"], summary["warnings"]) == (wanted, [])


def test_a_folder_lists_what_it_skips_and_goes_on_after_any_failure(tmp_path, monkeypatch):
    (folder := tmp_path / "in[1]").mkdir()
    (folder / "old").mkdir()
    contents = {"a.obj": model_files.obj(), "a.stl": model_files.stl(), "b.step": b"", "b.png": b""}
    for name, data in {**contents, "c.ply": model_files.ply(), "d.ply": model_files.ply()}.items():
        (folder / name).write_bytes(data)
    model_files.write_package(folder / "e.3mf", model_files.model_xml())
    load = tessellate_command.drivers.load
    monkeypatch.setattr(
        tessellate_command.drivers, "load", lambda p, *a: 1 / 0 if p.stem == "c" else load(p, *a)
    )
    summary = summary_of(folder, "-o", tmp_path / "out", "--format", "stl", "--factor", 1)

    def names(lines):
        return [Path(each.partition(": ")[0]).name for each in lines]

    assert sorted(each.stem for each in (tmp_path / "out").iterdir()) == ["a", "d", "e"]
    assert (names(summary["errors"]), names(summary["skipped"])) == (
        ["a.stl", "c.ply"],
        ["b.step", "old"],
    )
    assert "a.obj' becomes" in summary["errors"][0]
    # Windows' shells pass a wildcard on as it is.
    summary = tessellate(folder / "*.3m?", "-o", tmp_path / "wild", "--factor", 1)
    assert [Path(each["input"]).name for each in summary["files"]] == ["e.3mf"]


@pytest.mark.parametrize("suffix", ["glb", "obj", "3mf"])
def test_a_model_owes_nothing_to_the_one_before(suffix, tmp_path):
    """They differ in units, frame rate, animation and materials, and have equal names within."""
    names = "rigged_worm.glb", "morphing_ball.glb", "mixed_faces.obj"
    models = [write_model(name, tmp_path) for name in names]
    models.insert(1, model_files.write_package(tmp_path / "part.3mf", model_files.model_xml()))
    flags = "--format", suffix, "--factor", 2, "--height", write_png(tmp_path / "h.png", np.eye(4))

    def outputs(folder, order):
        files.empty_scene()
        tessellate(*order, "-o", folder, *flags)
        # An archive has the time in it.
        return {
            each.name: zipfile.ZipFile(each).read(MODEL) if suffix == "3mf" else each.read_bytes()
            for each in folder.iterdir()
        }

    assert outputs(tmp_path / "forth", models) == outputs(tmp_path / "back", models[::-1])


def test_flags_without_effect_are_named(part, tmp_path):
    flags = "--factor", 2, "--tolerance", 1, "--strength", 1, "--line-density", 2, "--phong", 0
    summary = tessellate(part, "-o", tmp_path / "out.ply", *flags, "--format", "stl")
    assert sorted(each.partition(",")[0] for each in summary["warnings"]) == [
        "--format has no effect when the output is one file",
        "--line-density has no effect with --primitive faces.",
        "--strength has no effect without --height.",
        "--tolerance has no effect with --mode fixed.",
    ]


def test_flags_override_a_preset(part, tmp_path):
    height = "--height", write_png(tmp_path / "white.png", np.ones((2, 2)))

    def settings(*flags):
        summary = tessellate(part, "-o", tmp_path / "out.blend", *flags)
        assert not [each for each in summary["warnings"] if "no effect" in each]
        return modifiers.read_values(next(modifiers.all_modifiers()))

    assert settings("--preset", "Print", *height).items() >= PRESETS["print"].values.items()
    values = settings("--preset", "print", "--factor", 2, "--midlevel", 0.25, *height)
    assert [values[name] for name in ("mode", "midlevel", "units")] == ["fixed", 0.25, "world"]
    # Without a camera there is no screen to measure on.
    assert settings("--preset", "terrain")["mode"] == "error"


def test_the_farm_preset_freezes_the_shot(tmp_path):
    primitive("plane")
    camera((0, -9, 3))
    bpy.context.scene.frame_end = 2
    tessellate(reopen(tmp_path), "-o", tmp_path / "farm.blend", "--preset", "farm", "--pixels", 50)
    files.load(tmp_path / "farm.blend")
    (ours,) = modifiers.all_modifiers()
    assert modifiers.is_frozen(ours) and modifiers.read_values(ours)["view"] == "path"
    assert faces(ours.id_data) > 8


# As on Windows, Python's own streams can write only while their descriptors lead to the console.
CONSOLE = """
import io, os, sys
class Console(io.TextIOBase):
    def __init__(self, number):
        self.number, self.console = number, os.fstat(number)
    def write(self, text):
        if not os.path.samestat(os.fstat(self.number), self.console):
            raise OSError(6, "The handle is invalid")
        return os.write(self.number, text.encode())
sys.stdout, sys.stderr = Console(1), Console(2)
"""


def test_exporters_that_print_work_on_a_windows_console(part, tmp_path):
    flags = "-o", tmp_path / "out.fbx", "--factor", 1, "--json"
    done = run_command("tessellate", part, *flags, start=command_after(CONSOLE))
    assert (done.returncode, json.loads(done.stdout.splitlines()[-1])["triangles"]) == (0, 4)


def test_an_output_that_is_open_elsewhere_keeps_the_files_beside_it(tmp_path, monkeypatch):
    for name in ("out.obj", "out.mtl"):
        (tmp_path / name).write_text("earlier")
    replace = Path.replace

    def as_on_windows(source, target):
        if tmp_path / "out.obj" in (source, target):
            raise PermissionError(13, "Access is denied", source, None, target)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    primitive("plane").data.materials.append(bpy.data.materials.new("Plain"))
    with pytest.raises(MicrotessError, match="close it in other programs"):
        files.save(tmp_path / "out.obj")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"] * 2


def test_an_image_is_found_through_a_library_that_was_linked_on_windows(tmp_path):
    reopen(tmp_path)
    library = SimpleNamespace(filepath="//assets\\rocks.blend")
    image = SimpleNamespace(filepath="//maps\\rock.png", library=library)
    assert paths.of_block(image) == tmp_path / "assets/maps/rock.png"


def test_a_jpeg_becomes_the_image_that_blender_would_load(tmp_path):
    picture = bpy.data.images.load(str(write_png(tmp_path / "h.png", np.eye(4), depth=8)))
    picture.pixels[0], picture.file_format = 1, "JPEG"
    picture.save(filepath=(path := str(tmp_path / "h.jpg")))

    def facts(image):
        names = "name source filepath type alpha_mode is_dirty users"
        found = image.size[:], image.pixels[:], image.colorspace_settings.name
        found += tuple(getattr(image, name) for name in names.split())
        bpy.data.images.remove(image)
        return found

    assert facts(load_image(path)) == facts(bpy.data.images.load(path))
