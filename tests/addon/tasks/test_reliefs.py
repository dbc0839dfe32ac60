"""Terrain models and lithophanes from a picture alone."""

import bpy
import numpy as np
import pytest

from microtess.command.usage import UsageError
from microtess_addon.actions import files
from support import shapes, solids
from support.checker import area_vectors, arrays, check_mesh, volume
from support.image_writers import geo_tags, write_block_jpeg, write_exr, write_tiff
from support.jobs import summary_of
from support.scenes import write_png

# It rises by 200 m from west to east, and by 100 m from south to north.
SLOPE = 700 + np.linspace(0, 200, 40) + np.linspace(0, 100, 30)[:, None]


def relief(image, *flags, suffix=".stl"):
    """The command's report, and the mesh in its file."""
    output = image.with_name(f"out{suffix}")
    summary = summary_of(image, "-o", output, *flags, name="relief")
    assert not summary["errors"], summary["log"]
    files.load(output)
    return summary, check_mesh(bpy.context.scene.objects[0].data)


def thickness(mesh, x, y):
    """Where an upright line leaves the top."""
    corners = mesh.vertices[mesh.triangles[area_vectors(mesh)[:, 2] > 0]]
    flat = corners[..., :2] - (x, y)
    after, before = np.roll(flat, -1, axis=1), np.roll(flat, 1, axis=1)
    weights = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
    hit = np.argmax(weights.min(axis=1) >= -1e-9)
    return weights[hit] @ corners[hit, :, 2] / weights[hit].sum()


@pytest.mark.parametrize("suffix", [".stl", ".3mf"])
def test_an_elevation_model_gets_its_true_proportions(suffix, tmp_path):
    path = write_tiff(tmp_path / "land.tif", SLOPE, tags=geo_tags(50))
    summary, mesh = relief(path, suffix=suffix)
    # 2,000 m become 100 mm.
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx((100, 75, 3 + 15), abs=0.03)
    corners = [thickness(mesh, x, y) for x, y in ((-49.9, -37.4), (49.9, -37.4), (-49.9, 37.4))]
    assert corners == pytest.approx([3, 13, 8], abs=0.03)
    assert summary["size"] == pytest.approx((100, 75, 18), abs=0.03)
    assert summary["volume"] == pytest.approx(100 * 75 * 10.5, rel=0.003)
    assert (summary["open_edges"], summary["crossings"], summary["warnings"]) == (0, 0, [])
    assert "1:20,000, with true heights" in summary["log"]


def test_walls_are_upright_and_the_base_is_flat(tmp_path):
    _, mesh = relief(write_png(tmp_path / "hills.png", shapes.hills(16)), "--size", 20)
    areas, corners = area_vectors(mesh), mesh.vertices[mesh.triangles]
    walls, base = areas[:, 2] == 0, areas[:, 2] < 0
    assert (corners[base, :, 2] == 0).all() and areas[base, 2].sum() == pytest.approx(-400)
    assert (np.abs(corners[walls, :, :2]).max(axis=2) == 10).all()
    assert corners[~walls & ~base, :, 2].min() == pytest.approx(3, abs=0.03)
    assert not len(solids.crossing_triangles(mesh.vertices, mesh.triangles))


@pytest.mark.parametrize(
    ("cell", "flags", "size", "warning"),
    [
        (50, ("--exaggerate", 2, "--base", 1, "--size", 40), (40, 30, 1 + 12), None),
        (50, ("--strength", 4), (100, 75, 3 + 4), None),
        (5000, (), (100, 75, 3.15), "exaggerate"),
        (None, (), (100, 75, 3 + 15), "does not state the land's width"),
        (None, ("--land-width", 6000), (100, 75, 3 + 5), None),
    ],
)
def test_flags_set_a_terrain_s_measures(cell, flags, size, warning, tmp_path):
    path = write_tiff(tmp_path / "land.tif", SLOPE, tags=geo_tags(cell) if cell else {})
    summary, mesh = relief(path, *flags)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(size, abs=0.03)
    assert [warning in each for each in summary["warnings"]] == [True] * bool(warning)


def test_dark_is_thick_in_a_lithophane(tmp_path):
    picture = np.kron([[0, 1], [0.6, 0.6]], np.ones((4, 8)))
    path = write_png(tmp_path / "photo.png", picture, depth=8)
    spots = ((-25, -12), (25, -12), (0, 12))
    for flags, expected in (
        ((), (3, 0.8, 3 - 0.6 * 2.2)),
        (("--base", 0.6, "--strength", 3), (3.6, 0.6, 1.8)),
        (("--kind", "terrain", "--strength", 10), (3, 13, 9)),
    ):
        summary, mesh = relief(path, *flags)
        assert summary["size"][:2] == [100, 50]
        assert [thickness(mesh, *each) for each in spots] == pytest.approx(expected, abs=0.05)


def test_a_lithophane_takes_a_picture_as_a_viewer_shows_it(tmp_path):
    write_block_jpeg(turned := tmp_path / "phone.jpg", np.array([[[0], [255]]]), orientation=6)
    summary, mesh = relief(turned, "--size", 10)
    assert summary["files"][0]["kind"] == "lithophane" and summary["size"][:2] == [10, 20]
    assert [thickness(mesh, 0, y) for y in (8, -8)] == pytest.approx((3, 0.8), abs=0.05)
    # Linear 0.214 is sRGB's 0.5.
    write_exr(linear := tmp_path / "render.exr", {"Y": np.full((4, 4), 0.214, np.float32)})
    assert relief(linear, "--kind", "lithophane")[0]["size"][2] == pytest.approx(1.9, abs=0.01)


def test_grain_that_no_printer_shows_costs_no_triangles(tmp_path):
    grain = 0.5 + 0.1 * np.random.default_rng(0).uniform(-1, 1, (997, 997))
    summary, mesh = relief(write_png(tmp_path / "grain.png", grain, depth=8), "--size", 10)
    assert summary["triangles"] < 3000 and volume(mesh) == pytest.approx(190, rel=0.01)


def test_bad_input_is_named_and_nothing_is_written(tmp_path):
    (tmp_path / "text.png").write_text("no picture")
    for name, cause in (("text.png", "not an image"), ("lost.png", "is missing")):
        (error,) = summary_of(tmp_path / name, "-o", tmp_path / "out.stl", name="relief")["errors"]
        assert cause in error
    assert not (tmp_path / "out.stl").exists()
    with pytest.raises(UsageError, match="--base must be at least"):
        summary_of("a.png", "-o", "out.stl", "--base", 0, name="relief")


@pytest.mark.parametrize(("unit_scale", "millimetre"), [(1, 1), (0.001, 1), (0.01, 0.1)])
def test_the_operator_makes_the_same_in_the_scene_s_units(unit_scale, millimetre, tmp_path):
    bpy.context.scene.unit_settings.scale_length = unit_scale
    path = write_tiff(tmp_path / "land.tif", SLOPE, tags=geo_tags(50))
    bpy.ops.microtess.relief(filepath=str(path), size=40, base=2)
    size = np.ptp(arrays(bpy.context.active_object.data).vertices, axis=0) / millimetre
    assert size == pytest.approx((40, 30, 8), abs=0.03)
    with pytest.raises(RuntimeError, match="size must be at least"):
        bpy.ops.microtess.relief(filepath=str(path), size=-1)
    assert len(bpy.data.objects) == 1
