"""A height map means its stored values."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from support import shapes
from support.checker import check_mesh
from support.data import asset
from support.image_writers import write_block_jpeg, write_exr, write_png_samples, write_tiff
from support.scenes import (
    change,
    image,
    points,
    result,
    status,
    unit_square,
    values_of,
    write_png,
)

ops = bpy.ops.microtess
RAMP = shapes.ramp(64)
RAW = {"strength": 1, "midlevel": 0}


def write_with_blender(path, values, kind):
    made = image(values, is_data=True)
    made.file_format, made.use_half_precision = kind, False
    made.save(filepath=str(path))
    bpy.data.images.remove(made)


WRITERS = {
    "8 bit.png": (lambda path: write_png(path, RAMP, 8), 0.5 / 255),
    "höhe 16.PNG": (lambda path: write_png(path, RAMP), 0.5 / 65535),
    "float.tif": (lambda path: write_tiff(path, RAMP), 0),
    "float.exr": (lambda path: write_with_blender(path, RAMP, "OPEN_EXR"), 5e-4),
}


def ramp_error(obj, scale=1):
    x, _, z = points(obj).T
    return np.abs(z - scale * x.clip(0.5 / 64, 63.5 / 64)).max()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("tag", ["sRGB", "Non-Color"])
@pytest.mark.parametrize("name", WRITERS)
def test_one_ramp_gives_one_surface_in_every_format(name, tag, packed, tmp_path):
    write, step = WRITERS[name]
    write(tmp_path / name)
    height = bpy.data.images.load(str(tmp_path / name))
    height.colorspace_settings.name = tag
    if packed:
        height.pack()
        (tmp_path / name).unlink()
    obj = unit_square()
    ops.add(factor=64, height=height.name, **RAW)
    assert ramp_error(obj) <= step + 2e-6
    assert (height.colorspace_settings.name, height.is_dirty, len(bpy.data.images)) == (
        tag,
        False,
        1,
    )


def check_heights(path, expected, channel="MEAN", tolerance=1e-4):
    """A square with a vertex on every texel's centre must rise to the `expected` values."""
    obj, height = unit_square(), bpy.data.images.load(str(path))
    ops.add(factor=2 * len(expected), height=height.name, filter=0, channel=channel, **RAW)
    x, y, z = points(obj).T
    assert np.abs(z - shapes.bilinear(expected, x, y)).max() < tolerance


# Every pair of colour type and bit depth that PNG allows.
PNG_DEPTHS = {
    "grey": (1, 2, 4, 8, 16),
    "rgb": (8, 16),
    "palette": (1, 2, 4, 8),
    "grey_alpha": (8, 16),
    "rgba": (8, 16),
}
PNG_TYPES = [(kind, depth) for kind, depths in PNG_DEPTHS.items() for depth in depths]


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("kind", "depth"), PNG_TYPES)
def test_every_type_of_png_gives_its_values(kind, depth, interlaced, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "map.png"
    count = {"grey_alpha": 2, "rgb": 3, "rgba": 4}.get(kind, 1)
    samples = random.integers(2**depth, size=(13, 13, count))
    palette = random.integers(256, size=(2**depth, 3)) if kind == "palette" else None
    write_png_samples(path, samples, kind, depth, interlaced, palette)
    values = palette[samples[..., 0]] / 255 if kind == "palette" else samples / (2**depth - 1)
    if kind in ("grey_alpha", "rgba"):
        check_heights(path, values[..., -1], "ALPHA")
        values = values[..., :-1]
    check_heights(path, values.mean(axis=2))


@pytest.mark.parametrize("coloured", [False, True])
def test_a_jpeg_gives_its_values(coloured, tmp_path):
    blocks = np.random.default_rng(0).integers(88, 168, size=(4, 4, 3 if coloured else 1))
    write_block_jpeg(tmp_path / "map.jpg", blocks)
    values = blocks[..., 0]
    if coloured:
        # The mean of red, green and blue by JFIF's formulas; the decoder rounds each of them.
        values = values + (blocks[..., 1:] - 128) @ (1.772 - 0.344136, 1.402 - 0.714136) / 3
    tolerance = 0.6 / 255 if coloured else 1e-4
    check_heights(tmp_path / "map.jpg", np.kron(values / 255, np.ones((8, 8))), "MEAN", tolerance)


@pytest.mark.parametrize("precision", [np.float16, np.float32])
@pytest.mark.parametrize("names", ["Y", "RGB", "RGBA"])
def test_an_exr_gives_its_values_even_outside_0_to_1(names, precision, tmp_path):
    values = np.random.default_rng(0).uniform(-1, 3, (len(names), 13, 13)).astype(precision)
    values[3:] = 1
    write_exr(tmp_path / "map.exr", dict(zip(names, values, strict=True)))
    check_heights(tmp_path / "map.exr", values[:3].astype(float).mean(axis=0))


@pytest.mark.parametrize("name", ["metres.tif", "metres.png"])
def test_an_elevation_map_in_metres_is_met_within_the_tolerance(name, tmp_path):
    """As floats it lies far outside 0 to 1, and as 16 bits it fills only 3% of their range."""
    metres, path = np.round(700 + 1800 * shapes.hills(48)[:, :37]), tmp_path / name
    if path.suffix == ".tif":
        write_tiff(path, metres)
    else:
        write_png(path, metres / 65535)
    obj, strength = unit_square(), 1 if path.suffix == ".tif" else 65535
    ops.add(tolerance=5, height=bpy.data.images.load(str(path)).name, strength=strength, midlevel=0)
    mesh = check_mesh(result(obj), closed=False)
    heights = shapes.heights_at_texels(mesh.vertices, mesh.triangles, 37, 48)
    assert np.abs(heights - metres).max() < 5.05


PNG_SUITE_CODES = {"grey": "0g", "rgb": "2c", "palette": "3p", "grey_alpha": "4a", "rgba": "6a"}
REAL_IMAGES = [
    "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg",
    "head/Infinite-Level_02_Tangent_SmoothUV.jpg",
    "head/Map-COL.jpg",
    "height/mountain1.exr",
    "height/st_helens_f32.tif",
    "height/st_helens_u16.png",
    "height/terrain2.exr",
    "spot/spot_texture.png",
    "tiling/Bricks066_2K_Color.jpg",
    "tiling/Bricks066_2K_Displacement.jpg",
    "tiling/Rock020_1K_Color.jpg",
    "tiling/Rock020_1K_Displacement.jpg",
    "tiling/Rock020_1K_Normal.jpg",
    "tiling/Tiles036_1K_Color.jpg",
    "tiling/Tiles036_1K_Displacement.jpg",
    "tiling/Tiles036_1K_Normal.jpg",
    "tiling/metal_plate_disp_1k.png",
    "tiling/rock023_alb_ht.png",
    *(
        f"pngsuite/bas{interlacing}{PNG_SUITE_CODES[kind]}{depth:02}.png"
        for interlacing in "ni"
        for kind, depth in PNG_TYPES
    ),
]


@pytest.mark.parametrize("name", REAL_IMAGES)
def test_every_real_image_gives_its_values(name):
    height, truth = (bpy.data.images.load(str(asset(name))) for _ in range(2))
    truth.colorspace_settings.name, truth.alpha_mode = "Non-Color", "CHANNEL_PACKED"
    pixels = np.empty((truth.size[1], truth.size[0], 4), np.float32)
    truth.pixels.foreach_get(pixels.ravel())
    obj = unit_square()
    for channel, values in (("MEAN", pixels[..., :3].mean(axis=2)), ("ALPHA", pixels[..., 3]))[
        : 1 + ("_ht" in name or "a16" in name)
    ]:
        ops.add(factor=32, height=height.name, filter=0, channel=channel, extension="EXTEND", **RAW)
        x, y, z = check_mesh(result(obj), closed=False).vertices.T
        assert z == pytest.approx(shapes.bilinear(values, x, y), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "metres"), [("st_helens_f32.tif", 1), ("st_helens_u16.png", 65535)]
)
def test_mount_st_helens_has_its_true_heights(name, metres):
    obj = unit_square()
    height = bpy.data.images.load(str(asset(f"height/{name}")))
    ops.add(tolerance=5, height=height.name, strength=metres, midlevel=0)
    assert (points(obj)[:, 2].min(), points(obj)[:, 2].max()) == pytest.approx((694, 2543), abs=5)


def test_painting_and_reloading_update_the_result(tmp_path):
    obj, path = unit_square(), write_png(tmp_path / "map.png", RAMP)
    height = bpy.data.images.load(str(path))
    ops.add(factor=8, height=height.name, **RAW)
    write_png(path, RAMP / 2)
    height.reload()
    assert ramp_error(obj, 0.5) < 1e-4

    # One painted corner must not bend the rest, which Blender holds in linear light.
    height.pixels[:4] = (0, 0, 0, 1)
    height.update_tag()
    x, y, z = points(obj).T
    assert z[y > 0.4] == pytest.approx(x[y > 0.4].clip(0.5 / 64, 63.5 / 64) / 2, abs=2e-4)

    height.pixels.foreach_set(np.ones(64 * 64 * 4, np.float32))
    height.update_tag()
    assert points(obj)[:, 2] == pytest.approx(1, abs=1e-4)


def test_a_generated_image_has_its_colour():
    obj, height = unit_square(), bpy.data.images.new("Blank", 8, 8)
    height.generated_color = (0.2, 0.2, 0.2, 1)
    ops.add(factor=2, height=height.name, **RAW)
    assert points(obj)[:, 2] == pytest.approx(0.2, abs=1e-6)


@pytest.mark.parametrize("first", [1, 1001])
def test_a_sequence_plays_and_loops_and_a_gap_is_named(first, tmp_path):
    for step in (0, 1, 3):
        write_png(tmp_path / f"wave.v2_{first + step:04}.png", np.full((4, 4), (step + 1) / 10))
    obj, height = unit_square(), bpy.data.images.load(str(tmp_path / f"wave.v2_{first:04}.png"))
    height.source = "SEQUENCE"
    ops.add(factor=2, height=height.name, **RAW)
    for frame, expected in ((2, 0.2), (4, 0.4), (5, 0.1)):
        bpy.context.scene.frame_set(frame)
        assert points(obj)[:, 2] == pytest.approx(expected, abs=1e-4)
    bpy.context.scene.frame_set(3)
    assert f"{first + 2:04}.png' is missing" in status(obj).error


@pytest.mark.parametrize("state", ["files", "packed", "painted"])
def test_udim_tiles(state, tmp_path):
    for tile in (0, 1):
        write_png(tmp_path / f"skin.{1001 + tile}.png", (RAMP + tile) / 2)
    bpy.ops.image.open(filepath=str(tmp_path / "skin.1001.png"), use_udim_detecting=True)
    obj, height = unit_square(), bpy.data.images[0]
    if state == "packed":
        height.pack()
    if state == "painted":
        if not compat.SAVES_IMAGE_COPIES:
            pytest.skip("needs a Blender that saves copies of images")
        height.pixels[0] = 0
    ops.add(factor=16, height=height.name, uv_scale=(2, 1), **RAW)
    assert ramp_error(obj) < 0.006
    assert height.is_dirty == (state == "painted")
    if state == "files":
        (tmp_path / "skin.1002.png").unlink()
        with pytest.raises(RuntimeError, match=r"skin\.1002\.png' is missing"):
            ops.set()


@pytest.mark.parametrize(
    "kind",
    ["PNG", "JPEG", "TIFF", "OPEN_EXR", "BMP", "TARGA", "TARGA_RAW", "HDR", "WEBP", "own TIFF"],
)
def test_a_truncated_image_is_named(kind, tmp_path):
    path = tmp_path / "cut.image"
    if kind == "own TIFF":
        write_tiff(path, shapes.hills())
    else:
        write_with_blender(path, shapes.hills(), kind)
    obj = unit_square()
    ops.add(factor=4, height=bpy.data.images.load(str(path)).name, **RAW)
    before = points(obj)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    change(obj, factor=5)
    assert "'cut.image'" in status(obj).error
    assert np.array_equal(points(obj), before)


@pytest.mark.parametrize("content", [None, b"", b"not a picture"])
def test_a_missing_or_unreadable_image_never_passes_as_flat(content, tmp_path):
    path = write_png(tmp_path / "gone.png", RAMP)
    height = bpy.data.images.load(str(path))
    path.unlink() if content is None else path.write_bytes(content)
    unit_square()
    with pytest.raises(RuntimeError, match=r"gone\.png"):
        ops.add(height=height.name)


def test_another_uv_map_can_be_chosen():
    obj = unit_square()
    turned = values_of(obj.data, "UVMap")[:, ::-1]
    obj.data.uv_layers.new(name="Turned").data.foreach_set("uv", turned.ravel())
    ops.add(factor=4, height=image(RAMP).name, uv_map="Turned", **RAW)
    assert points(obj)[:, 2] == pytest.approx(points(obj)[:, 1], abs=0.008)
