"""The manual's examples, run on small stand-ins for the files that they name."""

import re
import shlex
import shutil

import bpy
import numpy as np
import pytest

from microtess.command import pattern_command
from microtess.command.arguments import parser
from microtess.presets import PRESETS
from microtess_addon import command
from microtess_addon.actions import files
from microtess_addon.modifier import modifiers
from support import shapes
from support.checker import check_mesh
from support.data import ROOT
from support.image_writers import geo_tags, write_tiff
from support.scenes import camera, faces, points, primitive, result, status, unit_square, write_png

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    found = re.findall(
        r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    return [text for kind, text in found if kind == language]


def commands(page):
    lines = "".join(blocks(page, "")).splitlines()
    return [
        shlex.split(line)[1:]
        for line in lines
        if line.startswith("microtess ") and "..." not in line
    ]


@pytest.fixture(scope="module")
def stand_ins(empty_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in ("bricks", "paint", "weave", "elevation", "skin"):
        write_png(folder / f"{name}.png", shapes.hills(32))
    write_png(folder / "photo.png", shapes.hills(8), depth=8)
    write_tiff(folder / "elevation.tif", 700 + 500 * shapes.hills(32), tags=geo_tags(100))
    makers = {
        ("wall.glb", "models/a.obj", "models/b.ply"): unit_square,
        ("land.obj",): lambda: primitive("plane", size=1000),
        ("vase.stl",): lambda: primitive("cylinder", radius=30, depth=80, vertices=8),
        ("scan.ply",): lambda: primitive("ico_sphere", True, subdivisions=4),
        ("cage.obj", "character.glb"): lambda: primitive("ico_sphere", True, subdivisions=2),
    }
    for names, make in makers.items():
        bpy.ops.wm.open_mainfile(filepath=str(empty_file))
        make()
        for name in names:
            files.save(folder / name)
    bpy.context.object.name, bpy.context.scene.frame_end = "Sea", 24
    camera((0, -9, 0))
    bpy.ops.microtess.add(pixels=40)
    files.save(folder / "shot.blend")
    return folder


@pytest.fixture
def folder(stand_ins, empty_file, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    # Blender finds its working folder by this.
    monkeypatch.setenv("PWD", str(tmp_path / "work"))
    bpy.ops.wm.open_mainfile(filepath=str(empty_file))
    return tmp_path / "work"


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, folder):
    for words in commands(page):
        output = folder / words[words.index("-o") + 1]
        if output.suffix == ".abc" and not bpy.app.build_options.alembic:
            continue
        if words[0] == "pattern":
            assert pattern_command.main(words[1:]) == 0
        else:
            arguments = parser().parse_args(words)
            assert all(job.run(print)["triangles"] for job in command.COMMANDS[words[0]](arguments))
        assert list(output.parent.glob(output.name.replace("#", "?"))), words


def follow(guide):
    exec("\n".join(blocks(ROOT / "docs/guides" / f"{guide}.md", "python")), {})
    obj = next(each for each in bpy.context.scene.objects if modifiers.main_modifier(each))
    assert status(obj).error == ""
    return obj


def test_the_material_guide(folder):
    obj = follow("material")
    assert np.ptp(points(obj)[:, 2]) == pytest.approx(0.05, rel=0.05) and faces(obj) > 80_000


def test_the_terrain_guide(folder):
    obj = follow("terrain")
    heights = points(obj)[:, 2] * obj.scale.z
    assert (heights.min(), heights.max()) == pytest.approx((700, 1200), abs=25)
    assert obj.dimensions[:2] == pytest.approx((3200, 3200))


def test_the_terrain_guide_s_forest_stays_while_the_camera_moves(folder):
    def trees():
        instances = bpy.context.evaluated_depsgraph_get().object_instances
        return np.array(
            [each.matrix_world.translation[:] for each in instances if each.is_instance]
        )

    obj = follow("terrain")
    before, count = trees(), faces(obj)
    bpy.context.scene.camera.location.y += 900
    after = trees()
    assert (
        len(before) > 1000
        and faces(obj) != count
        and 690 < after[:, 2].min() < after[:, 2].max() < 1210
    )
    assert (
        np.abs(after - before)[:, :2].max() < 0.01 and np.median(np.abs(after - before)[:, 2]) < 1
    )


@pytest.mark.parametrize("added_before", [False, True])
def test_the_terrain_preset_measures_in_the_world_on_a_scaled_plane(folder, added_before):
    camera((0, -6000, 3000))
    obj = primitive("plane")
    obj.scale = (5000,) * 3
    if added_before:
        bpy.ops.microtess.add(strength=0.04)
    bpy.ops.microtess.preset(task="TERRAIN")
    bpy.ops.microtess.set(height=bpy.data.images.load("elevation.png").name, factor=64)
    assert 5000 * points(obj)[:, 2].max() == pytest.approx(200, rel=0.03)
    bpy.ops.microtess.set(strength=120)
    assert 5000 * points(obj)[:, 2].max() == pytest.approx(120, rel=0.03)


def test_the_print_guide(folder):
    obj = follow("print")
    check_mesh(result(obj))
    x, y, z = points(obj).T
    assert (z.min(), z.max()) == (-40, 40) and np.hypot(x, y).max() > 31
    assert (folder / "textured.stl").stat().st_size == 84 + 50 * faces(obj)


def test_the_character_guide(folder):
    heights = points(follow("character"))[:, 2]
    assert (heights > 0.6).sum() > 5 * (heights < -0.6).sum() > 0


def test_the_farm_guide(folder):
    assert modifiers.is_frozen(modifiers.main_modifier(follow("farm")))
    assert (folder / "for_the_farm.blend").exists()


def test_the_micro_mesh_preset_bakes_once():
    obj = unit_square()
    for _ in range(2):
        bpy.ops.microtess.preset(task="MICROMESH")
        values = modifiers.read_values(modifiers.main_modifier(obj))
        assert values.items() >= PRESETS["micromesh"].values.items() and faces(obj) == 2
        bpy.ops.microtess.set(level=0)


def test_every_control_has_a_tooltip():
    types = [getattr(bpy.ops.microtess, name).get_rna_type() for name in dir(bpy.ops.microtess)]
    own = [
        each
        for name, each in bpy.types.WindowManager.bl_rna.properties.items()
        if "microtess" in name
    ]
    groups = [each.fixed_type for each in own if each.type == "POINTER"]
    controls = [
        each
        for kind in types + groups
        for each in kind.properties
        if each.is_runtime and not each.is_hidden and each.subtype != "FILE_PATH"
    ]
    sockets = [
        each
        for each in bpy.data.node_groups["Microtess"].interface.items_tree
        if each.item_type == "SOCKET" and each.parent.name
    ]
    named = [*types, *controls, *sockets, *(each for each in own if each.type != "POINTER")]
    assert len(named) > 70 and [each.name for each in named if not each.description] == []
