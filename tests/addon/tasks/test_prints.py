"""The print preset's first lengths, the faces that it turns, and the report on a print."""

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.modifier import modifiers
from microtess_addon.tasks import checking
from support import shapes, solids
from support.checker import check_mesh, volume
from support.jobs import tessellate
from support.scenes import from_data, image, primitive, reopen, result, write_png

ops = bpy.ops.microtess


def part(vertices, triangles):
    obj = from_data(np.asarray(vertices).tolist(), np.asarray(triangles).tolist())
    obj.data.shade_flat()
    return obj


@pytest.fixture
def printed(tmp_path):
    """Prints the scene with relief 1 mm high all over, by way of a file of this format."""
    white = write_png(tmp_path / "white.png", np.ones((2, 2)))

    def run(source=".stl", target=".stl"):
        files.save(tmp_path / f"in{source}")
        flags = "--preset", "print", "--height", white, "--strength", 1
        return tessellate(tmp_path / f"in{source}", "-o", tmp_path / f"out{target}", *flags)

    return run


def lengths(obj):
    values = modifiers.read_values(modifiers.main_modifier(obj))
    return values["strength"], values["tolerance"]


@pytest.mark.parametrize(
    ("size", "unit_scale", "expected"),
    [
        (10, 1, (0.4, 0.04)),
        (40, 1, (0.9, 0.05)),
        (200, 1, (1.2, 0.05)),
        (4, 0.01, (0.09, 0.005)),
        # Modelled in metres, and yet to be scaled.
        (0.046, 1, (0.001, 0.00005)),
    ],
)
def test_the_first_lengths_suit_a_printer(size, unit_scale, expected):
    bpy.context.scene.unit_settings.scale_length = unit_scale
    obj = primitive("cube", size=size)
    ops.preset(task="PRINT")
    assert lengths(obj) == pytest.approx(expected)


def test_the_preset_keeps_the_lengths_that_are_in_use():
    obj = primitive("cube", size=40)
    ops.add(factor=1)
    ops.preset(task="PRINT")
    assert lengths(obj) == pytest.approx((0.9, 0.05))
    ops.set(height=image(np.ones((2, 2))).name, strength=0.2, factor=1)
    ops.preset(task="PRINT")
    assert lengths(obj) == pytest.approx((0.2, 0.02))
    ops.set(tolerance=0.1)
    ops.preset(task="PRINT")
    assert lengths(obj) == pytest.approx((0.2, 0.1))


@pytest.mark.parametrize("flipped", [slice(None), slice(3, 5), slice(1, None)])
def test_faces_that_point_inward_are_written_the_right_way_out(flipped, printed, tmp_path):
    vertices, triangles = solids.box()
    triangles[flipped] = triangles[flipped, ::-1]
    part(vertices, triangles)
    summary = printed()
    assert f"{len(triangles[flipped])} faces that pointed inward" in summary["warnings"][0]
    assert not any("inside out" in each for each in summary["warnings"])
    files.load(tmp_path / "out.stl")
    mesh = check_mesh(bpy.context.scene.objects[0].data)
    assert volume(mesh) == pytest.approx(22 * 22 * 21, rel=0.005)
    assert summary["volume"] == pytest.approx(volume(mesh), rel=1e-5)


def test_a_cavity_stays_one_and_a_failed_preset_turns_nothing(tmp_path):
    (outer, faces), (inner, _) = solids.box(), solids.box(4, 4, 4)
    obj = part(*solids.together((outer, faces[:, ::-1]), (np.add(inner, (0, 0, 8)), faces)))
    path = write_png(tmp_path / "white.png", np.ones((2, 2)))
    ops.add(height=bpy.data.images.load(str(path)).name, factor=1)
    path.unlink()
    with pytest.raises(RuntimeError, match="is missing"):
        ops.preset(task="PRINT")
    assert volume(obj.data) == pytest.approx(64 - 8000)
    ops.remove()
    ops.preset(task="PRINT")
    assert volume(result(obj)) == pytest.approx(8000 - 64)


def test_the_report_says_where_relief_was_lowered(printed):
    vertices, triangles = solids.slotted(1.2)
    for x in (0, 40):
        part(vertices, triangles).location.x = x
    part(*solids.box(10, 10, 10)).location.x = 20
    summary = printed(".blend")
    assert summary["size"] == pytest.approx((54, 14, 11), abs=0.06)
    assert (summary["open_edges"], summary["crossings"]) == (0, 0)
    places = sorted([each["low"], each["high"]] for each in summary["lowered"])
    slot = np.array([(-0.6, -1, 0), (0.6, 6, 10)])
    assert np.abs(places - np.array([slot, slot + np.array([40, 0, 0])])).max() < 1.1
    assert summary["log"].count("Lowered within") == 2


@pytest.mark.parametrize("target", [".stl", ".3mf"])
def test_the_report_counts_copies_and_mirrored_ones_as_the_file_has_them(target, printed, tmp_path):
    part(*solids.box(10, 10, 10))
    for x, mirror in ((20, 1), (40, -1)):
        bpy.ops.object.duplicate(linked=True)
        bpy.context.object.location.x, bpy.context.object.scale.x = x, mirror
    summary = printed(".blend", target)
    files.load(tmp_path / f"out{target}")
    bpy.context.view_layer.update()
    meshes = [each for each in bpy.context.scene.objects if each.type == "MESH"]
    written = sum(volume(each.data) for each in meshes)
    assert summary["volume"] == pytest.approx(written, rel=1e-5)
    assert written == pytest.approx(3 * 12 * 12 * 11, rel=0.005)


def test_a_hole_and_an_overlap_are_reported(printed):
    vertices, triangles = solids.box(10, 10, 10)
    part(vertices, triangles[1:])
    summary = printed()
    assert summary["open_edges"] >= 3 and "open edges; close the holes" in summary["warnings"][-1]
    bpy.ops.wm.read_homefile(use_empty=True)
    part(*shapes.soup(vertices, triangles))
    found = checking.check(selected=False).measures
    assert (found.open_edges, found.crossings) == (0, 0)
    part(np.add(vertices, (3, 2, 1)), triangles)
    assert checking.check(selected=False).measures.crossings > 0


def test_a_result_that_came_with_the_file_is_checked_alike(tmp_path):
    part(*solids.slotted(1.2))
    ops.preset(task="PRINT")
    ops.set(height=bpy.data.images.load(str(write_png(tmp_path / "w.png", np.ones((2, 2))))).name)
    ops.set(strength=1)
    before = checking.check(selected=False).as_json()
    reopen(tmp_path)
    assert checking.check(selected=False).as_json() == before and before["lowered"]
