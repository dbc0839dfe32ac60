"""Elevation models give their true heights, and the Terrain preset their true size."""

import bpy
import numpy as np
import pytest

from microtess import MicrotessError
from microtess.command.arguments import parser
from microtess_addon.actions import files
from microtess_addon.blender import image_files
from microtess_addon.command import COMMANDS
from microtess_addon.modifier import modifiers
from support import shapes
from support.data import shared
from support.image_writers import geo_tags, write_tiff
from support.scenes import camera, points, primitive, status, unit_square, write_png

ops = bpy.ops.microtess
METRES = np.round(700 + 1800 * shapes.hills(48)[:37])


def displaced(path, packed=False, **settings):
    obj, height = unit_square(), bpy.data.images.load(str(path))
    if packed:
        height.pack()
        path.unlink()
    ops.add(height=height.name, **{"factor": 64, "strength": 1, "midlevel": 0, **settings})
    return obj


@pytest.mark.parametrize(
    ("name", "settings", "low", "high"),
    [
        ("clean.tif", {}, 100, 919),
        ("void_9999.tif", {}, 100, 919),
        ("void_lowest.tif", {}, 100, 919),
        ("void_nan.tif", {}, 100, 919),
        ("int16.tif", {"strength": 65535}, -400, 400),
        ("int32.tif", {}, -400, 400),
        ("uint32.tif", {}, 0, 800),
        ("land.r16", {}, 0, 1),
        ("land.asc", {}, 1, 4),
        ("zstd.tif", {}, 500, 500),
        ("terrain_rgb.png", {"channel": "TERRAIN_RGB"}, 0, 1000),
    ],
)
def test_sample_models_have_their_true_range(name, settings, low, high):
    obj = displaced(shared(f"cases/terrain/{name}"), **settings)
    z = points(obj)[:, 2]
    assert (z.min(), z.max()) == pytest.approx((low, high), abs=0.01)
    assert any("voids are filled" in each for each in status(obj).warnings) == ("void" in name)
    if "void" in name:
        clean = points(displaced(shared("cases/terrain/clean.tif")))[:, 2]
        assert np.abs(z - clean).max() < 10


@pytest.mark.parametrize("codec", ["none", "lzw", "deflate", "lzma", "zstd"])
@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "<u2", ">i2", "<i4", ">u4", "<i8", "<f2", ">f4", "<f8"]
)
def test_a_tiff_of_any_type_and_layout_gives_its_numbers(dtype, codec, tmp_path):
    kind, size = np.dtype(dtype).kind, np.dtype(dtype).itemsize
    numbers = METRES // 30 - (50 if kind != "u" else 0)
    unit = 256**size - 1 if kind != "f" and size <= 2 else 1
    predictor = 1 if codec == "none" else 3 if kind == "f" else 2
    for layout in ({}, {"tile": 16, "predictor": predictor}, {"big": True, "predictor": predictor}):
        path = write_tiff(tmp_path / "land.tif", numbers, dtype, codec, **layout)
        assert image_files.read_file(path)[..., 0] * unit == pytest.approx(numbers, abs=1e-3)


@pytest.mark.parametrize(
    ("dtype", "void", "stated"),
    [
        ("<i2", -32768, False),
        ("<i2", -32767, True),
        ("<u2", 0, True),
        ("<i4", -(2**31), True),
        ("<f4", -9999, False),
        ("<f4", -99999.9, True),
        ("<f8", -1.7976931348623157e308, True),
        ("<f4", np.nan, True),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_voids_are_filled_from_the_land_around_them(dtype, void, stated, packed, tmp_path):
    """The hole is one whole tile, which the file leaves out if it is NaN."""
    slope = 500.0 + np.add.outer(3 * np.arange(48), 5 * np.arange(48))
    holed = slope.copy()
    holed[16:32, 16:32] = void
    tags = geo_tags(30, no_data=void if stated else None)
    path = write_tiff(tmp_path / "land.tif", holed, dtype, "lzw", tile=16, tags=tags)
    obj = displaced(path, packed, strength=image_files.land_of(path).height_unit, filter=0)
    x, y, z = points(obj).T
    assert np.abs(z - shapes.bilinear(slope, x, y)).max() < 4
    assert "no data for 256 of its 2,304 texels" in status(obj).warnings[0]


@pytest.mark.parametrize("codec", ["deflate", "lzma"])
def test_an_alpha_band_marks_voids(codec, tmp_path):
    bands = np.full((8, 8, 2), (900, 255))
    bands[:3] = 0
    path = write_tiff(tmp_path / "land.tif", bands, "<i2", codec, tags=geo_tags(30))
    assert points(displaced(path, strength=65535))[:, 2] == pytest.approx(900)


def test_a_compression_that_cannot_be_read_is_named(tmp_path):
    path = write_tiff(tmp_path / "land.tif", METRES, tags={259: [50002]})
    with pytest.raises(MicrotessError, match="has JPEG XL compression"):
        image_files.read_file(path)


SCALED = '<Item sample="0" role="scale">0.1</Item><Item sample="0" role="offset">-50</Item>'


@pytest.mark.parametrize(
    ("dtype", "tags", "cell", "unit", "offset"),
    [
        ("<f4", geo_tags(30), (30, 30), 1, 0),
        ("<i2", geo_tags(30), (30, 30), 65535, 0),
        ("<u2", geo_tags(2) | {42112: SCALED}, (2, 2), 6553.5, -50),
        ("<f4", geo_tags(10, keys={1024: 1, 3076: 9002}), (3.048, 3.048), 0.3048, 0),
        ("<f4", geo_tags(10, keys={1024: 1, 3076: 9002, 4099: 9001}), (3.048, 3.048), 1, 0),
        # A thousandth of a degree at 45 degrees, from geodetic tables.
        ("<f4", geo_tags(0.001, 45.0185, {1024: 2}), (78.847, 111.132), 1, 0),
        # Web Mercator doubles lengths at 60 degrees.
        ("<f4", geo_tags(20, 8_400_108, {1024: 1, 3072: 3857}), (10, 10), 1, 0),
        ("<f4", {}, None, 1, 0),
        ("<u2", {}, None, None, 0),
    ],
)
def test_a_file_states_its_land(dtype, tags, cell, unit, offset, tmp_path):
    land = image_files.land_of(write_tiff(tmp_path / "land.tif", METRES, dtype, tags=tags))
    assert land.size == (cell and pytest.approx(np.multiply(cell, (48, 37)), rel=1e-4))
    assert (land.height_unit, land.height_offset) == (unit and pytest.approx(unit), offset)


@pytest.mark.parametrize("preset_first", [False, True])
def test_the_terrain_preset_gives_the_land_s_size_and_metres(preset_first, tmp_path):
    tags = geo_tags(30) | {42112: SCALED}
    path = write_tiff(tmp_path / "land.tif", 10 * (METRES + 50), "<i2", tags=tags)
    camera((0, -3000, 4000))
    obj = primitive("plane")
    ops.preset(task="TERRAIN") if preset_first else ops.add(factor=2)
    ops.open_height(filepath=str(path))
    if not preset_first:
        assert obj.scale[:] == (1, 1, 1)
        ops.preset(task="TERRAIN")
    ops.set(factor=96, filter=0)
    world = points(obj) * obj.scale
    assert np.ptp(world[:, :2], axis=0) == pytest.approx((48 * 30, 37 * 30))
    assert (world[:, 2].min(), world[:, 2].max()) == pytest.approx((700, 2500), abs=10)


def test_the_terrain_preset_leaves_what_a_picture_does_not_state(tmp_path):
    camera((0, -3, 4))
    obj = displaced(write_png(tmp_path / "land.png", shapes.hills(16)), strength=0.3)
    ops.preset(task="TERRAIN")
    strength = modifiers.read_values(modifiers.main_modifier(obj))["strength"]
    assert (strength, *obj.scale) == pytest.approx((0.3, 1, 1, 1))


@pytest.mark.parametrize("packed", [False, True])
def test_the_panel_opens_a_file_that_is_no_image(packed, tmp_path):
    path = tmp_path / "N46W1022.hgt"
    path.write_bytes(np.full((9, 9), 1234, ">i2").tobytes())
    obj = unit_square()
    ops.add(factor=2, strength=1, midlevel=0)
    ops.open_height(filepath=str(path))
    if packed:
        bpy.ops.file.pack_all()
        path.unlink()
        ops.set(factor=3)
    assert points(obj)[:, 2] == pytest.approx(1234)
    assert "*.hgt" in ops.open_height.get_rna_type().properties["filter_glob"].default


def through_command(model, height, target, *flags):
    """The vertices that the command writes."""
    words = ["tessellate", model, "-o", target, "--height", height, "--strength", 1, *flags]
    for job in COMMANDS["tessellate"](parser().parse_args([*map(str, words), "--midlevel", "0"])):
        job.run(print)
    files.load(target)
    (obj,) = (each for each in bpy.data.objects if each.type == "MESH")
    return points(obj)


@pytest.mark.parametrize("flags", [("--factor", 16), ("--edge-length", 50)])
def test_tiles_that_the_command_meshes_one_by_one_meet(flags, tmp_path):
    folder, borders = shared("cases/terrain"), []
    for name in ("left", "right"):
        model, height = folder / f"{name}.ply", folder / f"{name}.tif"
        vertices = through_command(model, height, tmp_path / "out.ply", *flags)
        borders.append(np.array(sorted(vertices[np.abs(vertices[:, 0] - 1920) < 1e-3].tolist())))
    assert len(borders[0]) > 16 and borders[0] == pytest.approx(borders[1], abs=5e-3)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("up.<UDIM>.exr", ()),
        ("flipped.<UDIM>.exr", ("--uv-scale", "1,-1")),
        ("mud_<UVTILE>.exr", ()),
        ("up.1001.exr", ()),
        ("mud_u2_v1.exr", ()),
    ],
)
def test_the_command_finds_and_flips_udim_tiles(name, flags, tmp_path):
    folder = shared("cases/udim")
    target = tmp_path / "out.obj"
    x, y, z = through_command(folder / "cage.obj", folder / name, target, "--factor", 4, *flags).T
    heights = [z[np.hypot(x - middle, y - 0.75) < 1e-4].item() for middle in (0.5, 2.5, 4.5)]
    assert heights == pytest.approx([1.375, 2.375, 3.375], abs=1e-3)


def test_metres_on_a_small_plane_ask_for_the_land_s_size(tmp_path):
    camera((0, -3000, 4000))
    obj = primitive("plane")
    ops.preset(task="TERRAIN")
    ops.open_height(filepath=str(write_tiff(tmp_path / "land.tif", METRES, "<f4")))
    assert ["scale the object" in each for each in status(obj).warnings] == [True]
    obj.scale = (700, 700, 700)
    assert not status(obj).warnings
