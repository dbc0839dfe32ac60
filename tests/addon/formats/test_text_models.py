"""Models as programs and people save them are right, or refused by cause."""

import re

import bpy
import numpy as np
import pytest

from microtess import MicrotessError
from microtess.formats import text
from microtess_addon.actions import files
from support import model_files, shapes
from support.checker import arrays
from support.data import shared
from support.gltf import Glb, Gltf
from support.jobs import tessellate
from support.model_files import CORNERS, FACES, VOLUME, volume_of
from support.scenes import write_png

TEXTS = {".obj": model_files.obj(), ".ply": model_files.ply(), ".stl": model_files.stl()}
SPELLINGS = {
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": lambda data: f"\ufeff{data.decode()}".encode("utf-16-be"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "commas": lambda data: data.replace(b".", b","),
    "tabs": lambda data: data.replace(b" ", b"\t"),
    "spaces and empty lines": lambda data: data.replace(b"\n", b" \n\n  "),
    "capitals": bytes.upper,
    "no last line end": bytes.rstrip,
    "Ctrl+Z": lambda data: data + b"\x1a",
    "signs and exponents": lambda data: data.replace(b"10.5", b"+1.05E+001"),
}


def imported(path, data=None):
    """The new mesh's number of faces and its volume."""
    if data is not None:
        path.write_bytes(data)
    (obj,) = files.add(path)
    mesh = arrays(obj.data)
    corners = [each.vertices[:] for each in obj.data.loop_triangles]
    return len(corners), pytest.approx(volume_of(mesh.vertices[corners]))


@pytest.mark.parametrize("suffix", TEXTS)
def test_every_spelling_gives_the_same_model(suffix, tmp_path):
    for name, respell in SPELLINGS.items():
        assert imported(tmp_path / f"a{suffix}", respell(TEXTS[suffix])) == (4, VOLUME), name


@pytest.mark.parametrize("suffix", TEXTS)
def test_blocks_may_end_anywhere(suffix, tmp_path, monkeypatch):
    # A PLY file's header must lie within the first.
    for size in range(160 if suffix == ".ply" else 1, 230, 17):
        monkeypatch.setattr(text, "BLOCK_SIZE", size)
        assert imported(tmp_path / f"a{suffix}", TEXTS[suffix]) == (4, VOLUME), size


def test_other_forms_of_each_format(tmp_path):
    quad_pyramid = np.array([(0, 0, 0), (3, 0, 0), (3, 1, 0), (0, 1, 0), (0, 0, 1.0)])
    mixed = [(0, 1, 4), (3, 2, 1, 0), (1, 2, 4), (2, 3, 4), (3, 0, 4)]
    assert imported(tmp_path / "a.ply", model_files.binary_ply(quad_pyramid, mixed)) == (6, 1)
    forms = [
        (
            ".obj",
            b"# from C:\\models\\\no W\xfcrfel\n" + TEXTS[".obj"].replace(b"f 1 3", b"f -4 \\\n3"),
        ),
        (".obj", TEXTS[".obj"].replace(b"\n", b" # 1,5 or 1.5\n") + b"vn -1.#IND 0 0\n"),
        (".ply", model_files.binary_ply(order=">")),
        (".ply", model_files.binary_ply().replace(b"\n", b" \r\n", 9)),
        (".stl", model_files.binary_stl()),
        (".stl", model_files.binary_stl(count=0)),
        (".stl", model_files.binary_stl() + bytes(228)),
        (".stl", model_files.stl(faces=FACES[:1]) + model_files.stl(faces=FACES[1:])),
    ]
    for suffix, data in forms:
        assert imported(tmp_path / f"a{suffix}", data) == (4, VOLUME), data


def test_damage_is_refused_by_cause(tmp_path):
    obj, ply, stl = TEXTS.values()
    cases = [
        (".obj", obj[:-3], "cut short"),
        (".obj", obj[:30], "cut short"),
        (".obj", obj + bytes(40), "cut short"),
        (".obj", obj.replace(b"v 0.0 20.25 0.0\n", b""), "line 5, 'f 1 2 4', names a vertex"),
        (".obj", obj.replace(b"10.5", b"1,050"), "line 2, 'v 1,050"),
        (".obj", obj.replace(b" ", b";"), "line 1, 'v;0.0"),
        (".obj", b"<html>\n", "line 1, '<html>'"),
        (".ply", ply[:-8], "'face' has 3 of 4 rows"),
        (".ply", ply[:-3], "cut short"),
        (".ply", ply[:60], "header has no end"),
        (".ply", ply + b"3 0 1 2\n", "line 18, .* one more row"),
        (".ply", ply.replace(b"20.25 ", b""), "line 12, .* is no vertex"),
        (".ply", ply.replace(b"3 0 2 1", b"3 0 2 4"), "names vertex 4"),
        (".ply", model_files.binary_ply()[:-2], "'face' has 3 of 4 rows"),
        (".stl", stl.rpartition(b"facet normal")[0], "does not end with 'endsolid'"),
        (".stl", stl.replace(b"  vertex 0.0 0.0 0.0\n", b"", 1), "line 6, .* not three vertices"),
        (".stl", model_files.binary_stl()[:-9], "3 of 4 triangles"),
        (".stl", model_files.binary_stl(count=2), "header says 2"),
        (".usda", b"\xef\xbb\xbf#usda 1.0\n", "without a byte-order mark"),
        (".usda", b"#usda 1.0\r(\r)\r", "CR alone"),
        (".ply", ply.replace(b"vertex_indices", b"corners"), "no list named"),
    ]
    for suffix, data, cause in cases:
        with pytest.raises(MicrotessError, match=f"'a{suffix}' cannot be read: .*({cause})"):
            imported(tmp_path / f"a{suffix}", data)
    assert not bpy.data.objects


def test_the_collected_files():
    for path in sorted(shared("cases/text_models").iterdir()):
        if path.stem == "stl_cut":
            with pytest.raises(MicrotessError, match="cut short"):
                imported(path)
        else:
            assert imported(path) == (4, VOLUME), path.name


def test_a_ply_file_keeps_its_colours(tmp_path):
    data = TEXTS[".ply"].replace(
        b"element face",
        b"property uchar red\nproperty uchar green\nproperty uchar blue\nelement face",
    )
    (tmp_path / "a.ply").write_bytes(re.sub(rb"(\.\d+ \S+ \S+)\n", rb"\1 255 0 255\n", data))
    (obj,) = files.add(tmp_path / "a.ply")
    assert obj.data.color_attributes[0].data[3].color[:] == pytest.approx((1, 0, 1, 1))


def test_materials_from_windows_find_their_maps(tmp_path):
    (tmp_path / "maps").mkdir()
    picture = write_png(tmp_path / "maps" / "Höhe 1.png", shapes.ramp())
    library = "newmtl Stone\r\nKd 0,25 0,5 1\r\n"
    library += "map_Ks -s 2 2 2 maps\\höhe 1.PNG\r\nmap_Ke C:\\lost.png\r\n"
    (tmp_path / "my stone.mtl").write_bytes(library.encode("utf-8-sig"))
    (tmp_path / "a.obj").write_bytes(b"mtllib my stone.mtl\nusemtl Stone\n" + TEXTS[".obj"])
    (warning,) = files.load(tmp_path / "a.obj")
    shader = bpy.data.materials["Stone"].node_tree.nodes["Principled BSDF"]
    assert shader.inputs["Base Color"].default_value[:3] == (0.25, 0.5, 1)
    assert [each.filepath for each in bpy.data.images] == [str(picture)]
    assert "'C:\\lost.png' is missing" in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_gltf_from_a_text_editor_finds_its_buffer(encoding, tmp_path):
    (folder := tmp_path / "100% mine").mkdir()
    files.add(shared("cases/text_models/obj_ref.obj"))
    files.save(path := folder / "a b.gltf")
    assert imported(path, path.read_text().encode(encoding)) == (4, VOLUME)


TILE = np.array([(0, 0, 0), (100, 0, 0), (100, 100, 0), (0, 100, 0.0)])
HALVES = np.array([(0, 1, 2), (0, 2, 3)])
PLACE = np.array([500_000.13, 5_000_000.21, 312.5])
GRID = np.column_stack([*np.mgrid[:31, :31].reshape(2, -1) * 100 / 30, np.zeros(31 * 31)])


def assert_is_the_grid(points):
    """32 bits would round to 0.5 here. Direct3D's patterns themselves round to 0.01."""
    nearest = np.round((points - PLACE) * 0.3) / 0.3
    assert points - PLACE == pytest.approx(nearest, abs=0.02)
    assert np.unique(nearest + 0.0, axis=0) == pytest.approx(GRID)


def numbers_after(keyword, path):
    return np.array(re.findall(rf"(?m)^{keyword} (\S+) (\S+) (\S+)", path.read_text()), float)


@pytest.mark.parametrize("make", ["obj", "ply", "binary_ply", "stl"])
def test_a_far_tile_keeps_its_precision_and_place(make, tmp_path):
    suffix = make[-3:]
    source, target = tmp_path / f"tile.{suffix}", tmp_path / f"out.{suffix}"
    source.write_bytes(getattr(model_files, make)(TILE + PLACE, HALVES))
    assert not tessellate(source, "-o", target, "--factor", 1)["warnings"]
    if suffix == "ply":
        header, _, body = target.read_bytes().partition(b"end_header\n")
        assert header.count(b"property double") == 3
        points = np.frombuffer(body, "<f8", 12).reshape(4, 3)
    else:
        points = numbers_after({"obj": "v", "stl": "vertex"}[suffix], target)
    assert np.unique(points, axis=0) == pytest.approx(
        np.unique(TILE + PLACE, axis=0), abs=1e-4, rel=0
    )


def test_a_far_tile_is_finely_divided_in_every_kind_of_output(tmp_path):
    source = tmp_path / "tile.obj"
    source.write_bytes(b"o Tile\n" + model_files.obj(TILE + PLACE, np.array([(0, 1, 2, 3)])))
    tessellate(source, "-o", tmp_path / "out.obj", "--factor", 30)
    assert_is_the_grid(numbers_after("v", tmp_path / "out.obj"))
    assert "\no Tile\n" in (tmp_path / "out.obj").read_text()
    assert [each.name for each in bpy.context.scene.objects] == ["Tile"]
    tessellate(source, "-o", tmp_path / "out.glb", "--factor", 30)
    glb = Glb(tmp_path / "out.glb")
    x, y, z = glb.array(glb.primitive("Tile")["attributes"]["POSITION"]).astype(float).T
    # The node turns it by a quarter about x.
    assert_is_the_grid(np.column_stack([x, -z, y]) + glb.named("nodes", "Tile")["translation"])


def test_a_far_tile_s_relief_has_no_triangle_without_area(tmp_path):
    source, target = tmp_path / "tile.ply", tmp_path / "out.stl"
    source.write_bytes(model_files.ply(TILE + PLACE, HALVES))
    relief = "--height", write_png(tmp_path / "hills.png", shapes.hills(256)), "--strength", 20
    assert tessellate(source, "-o", target, *relief, "--tolerance", 0.02)["error"] <= 0.02
    a, b, c = numbers_after("vertex", target).reshape(-1, 3, 3).transpose(1, 0, 2)
    areas = np.cross(b - a, c - a)[:, 2] / 2
    assert areas.min() > 0 and areas.sum() == pytest.approx(100 * 100)
    assert np.vstack([a, b, c])[:, :2].min(axis=0) == pytest.approx(PLACE[:2], abs=1e-4, rel=0)


def test_far_32_bit_vertices_are_divided_more_finely_than_they_are_stored(tmp_path):
    place, gltf = PLACE.round(), Gltf(nodes=[{"mesh": 0}])
    gltf["meshes"] = [{"primitives": [gltf.square(POSITION=TILE + place)]}]
    tessellate(gltf.write(tmp_path / "a.gltf"), "-o", tmp_path / "out.obj", "--factor", 3)
    steps = (numbers_after("v", tmp_path / "out.obj") - place)[:, 0] * 9 / 100
    assert steps == pytest.approx(steps.round(), abs=1e-3)
    assert len(set(steps.round())) > 3


def test_a_part_on_a_print_bed_stays_a_binary_stl(tmp_path):
    (tmp_path / "a.stl").write_bytes(model_files.binary_stl(CORNERS / 10 + 200))
    tessellate(tmp_path / "a.stl", "-o", tmp_path / "out.stl", "--factor", 1)
    assert (tmp_path / "out.stl").stat().st_size == 84 + 50 * 4
