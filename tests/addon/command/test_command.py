import json
import shutil
import sys

import bpy
import numpy as np
import pytest

import microtess_addon
from microtess_addon.actions import files
from microtess_addon.modifier import modifiers
from support import shapes
from support.checker import arrays, check_mesh
from support.data import asset
from support.models import POSED_FRAME, bend_like_the_worm, write_model
from support.scenes import (
    faces,
    need_format,
    points,
    primitive,
    reopen,
    run_command,
    without_addon,
    write_png,
)

SQUARE = "o Floor\nv 0 0 0\nv 1 0 0\nv 1 0 -1\nv 0 0 -1\n"
SQUARE += "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
WALL = "o Wall\nv 0 0 1\nv 1 0 1\nv 1 1 1\nf 5 6 7\n"


@pytest.fixture
def square(tmp_path):
    path = tmp_path / "Böden und Wände.OBJ"
    path.write_text(SQUARE)
    return path


def tessellate(*arguments, status=0, **options):
    done = run_command("tessellate", *arguments, "--json", **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout.splitlines()[-1]) if status < 2 else None, done.stderr


def meshes_in(path):
    files.load(path)
    return [each for each in bpy.context.scene.objects if each.type == "MESH"]


def in_world(obj):
    return points(obj) @ np.array(obj.matrix_world)[:3, :3].T


@pytest.mark.parametrize(
    "suffix",
    [".blend", ".GLB", ".gltf", ".obj", ".ply", ".stl", ".3mf", ".fbx", ".usdc", ".usdz", ".abc"],
)
def test_every_format_is_written_with_the_right_surface(suffix, square, tmp_path):
    need_format(suffix)
    height, output = (
        write_png(tmp_path / "Höhe 1.PNG", shapes.ramp()),
        tmp_path / "new folder" / f"out{suffix}",
    )
    report, _ = tessellate(
        square,
        "-o",
        output,
        "--factor",
        6,
        "--height",
        height,
        "--strength",
        "-1e-1",
        "--midlevel",
        0,
        "--uv-scale",
        "-1,1",
    )
    assert (report["triangles"], report["vertices"], report["warnings"]) == (72, 49, [])
    assert {each.stem for each in output.parent.iterdir()} == {"out"}
    (obj,) = meshes_in(output)
    x, _, z = in_world(obj).T
    assert (faces(obj), z) == (72, pytest.approx((x - 1) / 10, abs=3e-4))


def test_the_script_for_background_mode(square, tmp_path):
    script = microtess_addon.__path__[0] + "/batch.py"
    blender = bpy.app.binary_path
    start = (
        [blender, "--background", "--factory-startup", "--python", script, "--"]
        if blender
        else [sys.executable, "-P", script, "--"]
    )
    assert (
        tessellate(square, "-o", tmp_path / "out.ply", "--factor", 2, start=start)[0]["triangles"]
        == 8
    )
    tessellate(tmp_path / "none.obj", "-o", tmp_path / "out.ply", start=start, status=1)


def test_a_folder_goes_on_after_bad_files_and_names_them(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for name, text in {
        "a.glb": "junk",
        "b.obj": SQUARE,
        "c.stl": "",
        "d.blend": "junk",
        "e.obj": SQUARE,
        "._b.obj": "",
        "notes.txt": "",
    }.items():
        (folder / name).write_text(text)
    report, log = tessellate(
        folder, "-o", tmp_path / "out", "--format", "ply", "--factor", 2, status=1
    )
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["b.ply", "e.ply"]
    assert [
        name in error
        for name, error in zip(("a.glb", "c.stl", "d.blend"), report["errors"], strict=True)
    ] == [True] * 3
    assert (report["triangles"], "[6/6]" in log) == (16, True)
    assert [each.partition(": ")[0] for each in report["skipped"]] == [str(folder / "notes.txt")]


def test_a_lowered_density_is_said_before_the_file_is_written(square, tmp_path):
    (tmp_path / "taken").touch()
    flags = "--factor", 50, "--max-triangles", 100
    _, log = tessellate(square, "-o", tmp_path / "taken/out.obj", *flags, status=1)
    assert log.index("The density was lowered") < log.index("cannot be written")


def test_objects_can_be_picked_and_the_budget_is_reported(square, tmp_path):
    square.write_text(SQUARE + WALL)
    report, log = tessellate(
        square,
        "-o",
        tmp_path / "out.obj",
        "--object",
        "Fl*",
        "--factor",
        50,
        "--max-triangles",
        201,
    )
    assert {obj.name: faces(obj) for obj in meshes_in(tmp_path / "out.obj")} == {
        "Floor": 200,
        "Wall": 1,
    }
    assert "lowered" in report["warnings"][0] and "lowered" in log


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["-o", "{input}"], 1, "would overwrite an input"),
        (["-o", "{folder}"], 1, "would overwrite an input"),
        (["-o", "{folder}/out.xyz"], 1, "unknown format"),
        (["-o", "{input}/out.obj"], 1, "cannot be written"),
        (["--height", "{folder}/none.png"], 1, "none.png' does not exist"),
        (["--height", "{input}"], 1, "not an image"),
        (["--pixels", "2"], 1, "needs a camera"),
        (["--object", "Roof"], 1, "choose from 'Floor'"),
        (["--phong", "3"], 2, "--phong must be at most 1"),
        (["--mode", "best"], 2, "invalid choice"),
        (["--freeze"], 2, "for a .blend"),
    ],
)
def test_mistakes_get_one_sentence_and_write_nothing(arguments, status, cause, square, tmp_path):
    arguments = [each.format(input=square, folder=tmp_path) for each in arguments]
    _, log = tessellate(square, "-o", tmp_path / "out.obj", *arguments, status=status)
    assert cause in log.splitlines()[-1]
    assert (list(tmp_path.iterdir()), square.read_text()) == ([square], SQUARE)


def test_tiles_and_frames_in_the_height_s_name(square, tmp_path):
    for number, value in ((1, 0.25), (2, 0.5), (1002, 0.75)):
        write_png(
            tmp_path / f"{'tile' if number > 2 else 'wave'}_{number:04}.png", np.full((4, 4), value)
        )
    common = [square, "--factor", 2, "--strength", 1, "--midlevel", 0]
    tessellate(
        *common,
        "-o",
        tmp_path / "sea.ply",
        "--height",
        tmp_path / "wave_####.png",
        "--frames",
        "1-2",
    )
    tessellate(
        *common,
        "-o",
        tmp_path / "udim.ply",
        "--height",
        tmp_path / "tile_<UDIM>.png",
        "--uv-offset",
        1,
        0,
    )
    for name, expected in (("sea_0001.ply", 0.25), ("sea_0002.ply", 0.5), ("udim.ply", 0.75)):
        assert in_world(meshes_in(tmp_path / name)[0])[:, 2] == pytest.approx(expected, abs=1e-4)
    _, log = tessellate(
        *common, "-o", tmp_path / "bad.ply", "--height", tmp_path / "tile_<UDIM>.png", status=1
    )
    assert "no UDIM tile 1001" in log


def test_a_blend_file_s_scripts_never_run_and_it_can_be_frozen(tmp_path):
    primitive("cube")
    bpy.ops.microtess.add(factor=3)
    primitive("plane")
    text = bpy.data.texts.new("run.py")
    text.write(f"open({str(tmp_path / 'ran')!r}, 'w')")
    text.use_module = True
    source = reopen(tmp_path)
    assert tessellate(source, "-o", tmp_path / "frozen.blend", "--freeze")[0]["triangles"] == 108
    assert not (tmp_path / "ran").exists()
    with without_addon():
        cube, plane = meshes_in(tmp_path / "frozen.blend")
        assert (
            faces(cube),
            faces(plane),
            modifiers.get_hidden(cube.modifiers[0], "frozen") is not None,
        ) == (108, 1, True)


def test_a_rig_and_its_animation_survive_in_gltf(tmp_path):
    source = write_model("rigged_worm.glb", tmp_path)
    tessellate(source, "-o", tmp_path / "fine.glb", "--factor", 3)
    cage_faces = faces(meshes_in(source)[0])
    (worm,) = meshes_in(tmp_path / "fine.glb")
    bpy.context.scene.frame_set(POSED_FRAME)
    assert (faces(worm), len(worm.vertex_groups)) == (cage_faces * 13, 2)
    assert points(worm) == pytest.approx(bend_like_the_worm(arrays(worm.data).vertices), abs=1e-3)


def test_a_model_with_split_seams_becomes_a_closed_stl(tmp_path):
    source, output = write_model("seamed_ball.glb", tmp_path), tmp_path / "ball.stl"
    height = write_png(tmp_path / "hills.png", shapes.hills())
    relief = "--height", height, "--strength", 0.2, "--midlevel", 0, "--uv-scale", 1, -1
    report, _ = tessellate(source, "-o", output, "--factor", 7, *relief)
    mesh = check_mesh(arrays(meshes_in(output)[0].data))
    radii = np.linalg.norm(mesh.vertices, axis=1)
    assert report["triangles"] == len(mesh.sizes) == 2 * 24 * 11 * 73
    assert (radii.min(), radii.max()) == pytest.approx((1, 1.2), abs=0.02)


def test_the_fox_keeps_its_rig_in_gltf(tmp_path):
    shutil.copy(asset("fox/Fox.glb"), tmp_path)
    tessellate(tmp_path / "Fox.glb", "-o", tmp_path / "round.glb", "--factor", 3)
    boxes = []
    for name in ("Fox.glb", "round.glb"):
        (fox,) = meshes_in(tmp_path / name)
        animation = fox.parent.animation_data
        animation.action = next(each for each in bpy.data.actions if each.name.startswith("Survey"))
        bpy.context.scene.frame_set(20)
        boxes.append(np.ptp(in_world(fox), axis=0))
    assert (faces(fox), len(fox.vertex_groups)) == (576 * 13, 24)
    assert boxes[1] == pytest.approx(boxes[0], rel=0.01)


def test_the_head_becomes_a_million_closed_triangles(tmp_path):
    height = asset("head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg")
    report, _ = tessellate(
        asset("head/LeePerrySmith.glb"),
        "-o",
        tmp_path / "head.stl",
        "--factor",
        7,
        "--height",
        height,
        "--uv-scale",
        1,
        -1,
    )
    assert (
        report["triangles"]
        == len(check_mesh(arrays(meshes_in(tmp_path / "head.stl")[0].data)).sizes)
        > 1e6
    )
