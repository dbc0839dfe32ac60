"""A height map means its stored values."""

import struct

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from support import shapes
from support.checker import check_mesh
from support.data import SHARED, asset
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


def write_tiff(path, values):
    """32-bit floats in one strip, after the directory."""
    rows, columns = values.shape
    tags = {
        256: columns,
        257: rows,
        258: 32,
        259: 1,
        262: 1,
        273: 134,
        277: 1,
        278: rows,
        279: 4 * values.size,
        339: 3,
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    path.write_bytes(
        b"II*\0"
        + struct.pack("<IH", 8, 10)
        + entries
        + bytes(4)
        + values[::-1].astype("<f4").tobytes()
    )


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


IMAGES = sorted(
    path.relative_to(SHARED / "assets").as_posix()
    for path in SHARED.glob("assets/*/*")
    if path.suffix in (".png", ".jpg", ".exr", ".tif")
)


@pytest.mark.parametrize("name", IMAGES or ["height/terrain2.exr"])
def test_every_shared_image_gives_its_values(name):
    height, truth = (bpy.data.images.load(str(asset(name))) for _ in range(2))
    truth.colorspace_settings.name, truth.alpha_mode = "Non-Color", "CHANNEL_PACKED"
    pixels = np.empty((truth.size[1], truth.size[0], 4), np.float32)
    truth.pixels.foreach_get(pixels.ravel())
    obj = unit_square()
    for channel, values in (("MEAN", pixels[..., :3].mean(axis=2)), ("ALPHA", pixels[..., 3]))[
        : 1 + ("_ht" in name or "a16" in name)
    ]:
        ops.add(factor=32, height=height.name, filter=0, channel=channel, **RAW)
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
