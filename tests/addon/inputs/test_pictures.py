"""The modifier's own Height is read as it is shown, and a material's image as Cycles reads it."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender.graph import Value
from support import shapes
from support.data import shared
from support.image_writers import write_block_jpeg, write_exr, write_png_samples
from support.scenes import displacing, points, status, unit_square, write_png

ops = bpy.ops.microtess


def displaced(path, **settings):
    obj, height = unit_square(), bpy.data.images.load(str(path))
    ops.add(height=height.name, **{"factor": 16, "strength": 1, "midlevel": 0, **settings})
    return obj


def heights(path, **settings):
    return points(displaced(path, **settings))[:, 2]


@pytest.mark.parametrize("name", ["phone.jpg", "clear.png"])
def test_a_turned_or_transparent_picture_is_as_the_plain_one(name):
    plain = heights(shared("cases/maps/plain.jpg"))
    assert heights(shared(f"cases/maps/{name}")) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("name", ["red_only.exr", "alpha_only.exr", "layer.exr"])
def test_the_one_channel_or_layer_that_is_filled_is_the_height(name):
    assert heights(shared(f"cases/maps/{name}")) == pytest.approx(0.3)


# EXIF's table: the sides of the picture at which the stored first row and first column are shown.
SIDES = ["top left", "top right", "bottom right", "bottom left"]
SIDES += ["left top", "right top", "right bottom", "left bottom"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_honoured(orientation, tmp_path):
    blocks = np.arange(6).reshape(2, 3, 1) * 20 + 70
    write_block_jpeg(tmp_path / "photo.jpg", blocks, orientation)
    x, y, z = points(displaced(tmp_path / "photo.jpg", filter=0)).T
    away_from = {"top": 1 - y, "bottom": y, "left": x, "right": 1 - x}
    down, across = (away_from[side] for side in SIDES[orientation - 1].split())
    stored = np.kron(blocks[..., 0] / 255, np.ones((8, 8)))
    assert z == pytest.approx(shapes.bilinear(stored, across, 1 - down), abs=1e-4)


def test_padding_that_a_camera_leaves_in_a_jpeg_is_no_damage(tmp_path):
    path = tmp_path / "photo.jpg"
    write_block_jpeg(path, np.full((2, 2, 1), 102))
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\0\xff\xdb"))
    assert heights(path) == pytest.approx(0.4)


@pytest.mark.parametrize(("ink", "backdrop"), [(0, 1), (100, 1), (255, 0)])
@pytest.mark.parametrize("kind", ["rgba", "grey_alpha"])
def test_what_lies_under_transparency_does_not_show(ink, backdrop, kind, tmp_path):
    samples = np.random.default_rng(0).integers(256, size=(16, 16, 4 if kind == "rgba" else 2))
    samples[..., -1] = 0
    samples[:, 8:, :-1], samples[:, 8:, -1], samples[:, 8, -1] = ink, 255, 51
    write_png_samples(tmp_path / "logo.png", samples, kind, 8)
    obj = displaced(tmp_path / "logo.png", factor=32, filter=0)
    x, y, z = points(obj).T
    cover = samples[..., -1] / 255
    expected = shapes.bilinear(cover * ink / 255 + (1 - cover) * backdrop, x, y)
    assert z == pytest.approx(expected, abs=0.5 / 255)
    assert "transparent parts" in status(obj).warnings[0]


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ({"R": 0, "G": 0.3, "B": 0, "A": 1}, 0.3),
        ({"R": 0, "G": 0, "B": 0, "A": 0.3}, 0.3),
        ({"R": 0, "G": 0, "B": 0, "A": 1}, 0),
        ({"Z": 0.3}, 0.3),
        ({"R": 0.3, "G": 0.3, "B": 0.3, "Z": 9, "depth.Z": 9}, 0.3),
        ({"albedo.R": 1, "albedo.G": 1, "albedo.B": 1, "Height.V": 0.3}, 0.3),
        ({"View.Depth.Z": 9, **{f"View.Combined.{each}": 0.3 for each in "RGB"}}, 0.3),
    ],
)
def test_an_exr_s_heights_are_found(channels, expected, tmp_path):
    filled = {name: np.full((4, 4), value, np.float32) for name, value in channels.items()}
    write_exr(tmp_path / "map.exr", filled)
    assert heights(tmp_path / "map.exr") == pytest.approx(expected)


def test_an_exr_whose_layers_are_equally_likely_names_them(tmp_path):
    write_exr(tmp_path / "map.exr", dict.fromkeys(("rock.Y", "sand.Y"), np.ones((4, 4), "f4")))
    with pytest.raises(RuntimeError, match=r"several layers \('rock', 'sand'\)"):
        heights(tmp_path / "map.exr")


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("phone.jpg", "Color", None),
        ("clear.png", "Color", 0),
        ("red_only.exr", "Color", 0.3 * 0.2126),
        ("plain.jpg", "Alpha", 1),
    ],
)
def test_a_material_gets_the_stored_pixels(name, output, expected):
    image, obj = bpy.data.images.load(str(shared(f"cases/maps/{name}"))), unit_square()
    image.colorspace_settings.name = "Non-Color"

    def feeder(graph):
        node = graph.node("ShaderNodeTexImage", image=image, extension="EXTEND").socket.node
        return Value(graph, node.outputs[output])

    displacing(obj, feeder, scale=1)
    ops.add(from_material=True, factor=16, filter=0)
    x, y, z = points(obj).T
    if expected is None:
        expected = shapes.bilinear(np.reshape(image.pixels[:], (64, 64, 4))[..., 0], x, y)
    assert z == pytest.approx(expected, abs=1e-4)


def test_one_tile_s_file_stands_for_its_set_only_where_the_uvs_need_it(tmp_path):
    for tile in (1001, 1002):
        write_png(tmp_path / f"skin.{tile}.png", np.full((4, 4), (tile - 1000) / 5))
    obj = displaced(tmp_path / "skin.1002.png", uv_scale=(3, 3))
    assert points(obj)[:, 2] == pytest.approx(0.4)
    for corner in obj.data.uv_layers[0].data:
        corner.uv.x *= 2
    ops.set(uv_scale=(1, 1))
    x, _, z = points(obj).T
    assert z[x < 0.45] == pytest.approx(0.2) and z[x > 0.55] == pytest.approx(0.4)


def test_the_panel_does_not_take_a_size_in_a_name_for_a_tile(tmp_path):
    obj = unit_square()
    ops.add(factor=2, strength=1, midlevel=0)
    ops.open_height(filepath=str(write_png(tmp_path / "rock_1024.png", np.full((4, 4), 0.2))))
    assert points(obj)[:, 2] == pytest.approx(0.2)
