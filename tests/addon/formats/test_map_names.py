"""Maps whose files have one name stay apart, within a model and between models in a folder."""

import re
import shutil

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.blender import compat
from support.scenes import need_format, pixels_of, primitive, write_png

NUMBERS = {"uv tiles": ("u1_v1", "u2_v1"), "sequence": ("0001", "0002")}
TILES = ["tiles", "uv tiles", "packed tiles"]


def new_image(folder, kind, shade):
    """Its first file has this shade, and its second one a tenth more."""
    folder.mkdir()
    paths = [folder / f"paint.{each}.png" for each in NUMBERS.get(kind, ("1001", "1002"))]
    for number, path in enumerate(paths):
        write_png(path, np.full((2, 2), shade + number / 10), depth=8)
    image = bpy.data.images.load(str(paths[0]))
    if kind == "sequence":
        image.source = "SEQUENCE"
    if "tiles" in kind:
        image.source = "TILED"
        image.tiles.new(1002)
    if "packed" in kind:
        image.reload()
        image.pack()
        shutil.rmtree(folder)
    if "painted" in kind:
        image.pixels[3] = 1
    return image


def show(image, name):
    primitive("plane").data.materials.append(material := compat.new_node_material(name))
    tree = material.node_tree
    (node := tree.nodes.new("ShaderNodeTexImage")).image = image
    tree.links.new(node.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])


def shades_named_by(path):
    """Reads the text itself, and then the files that it names."""
    text = path.with_suffix(".mtl" if path.suffix == ".obj" else ".usda").read_text()
    names = {each.removeprefix("./") for each in re.findall(r"[^@ ]+\.png", text)}
    names = {name.replace("<UDIM>", tile) for name in names for tile in ("1001", "1002")}
    assert all(path.parent in (path.parent / name).parents for name in names)
    return sorted(round(float(pixels_of(path.parent / name)[0, 0, 0]), 1) for name in names)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [(".usda", each) for each in (*TILES, "painted tiles", "sequence")]
    + [(".obj", each) for each in TILES],
)
def test_sets_of_files_keep_their_own_pictures(suffix, kind, tmp_path):
    need_format(suffix)
    if suffix == ".usda" and kind.startswith("p") and bpy.app.version < (4, 5):
        pytest.skip("This Blender writes no tiles from memory")
    models = {"bär": (0.1, 0.3), "bör": (0.5, 0.7)}
    for name, shades in models.items():
        files.empty_scene()
        for shade in shades:
            show(new_image(tmp_path / str(shade), kind, shade), str(shade))
        before = [(each.name, each.filepath) for each in bpy.data.images]
        files.save(tmp_path / "out" / (name + suffix))
        assert [(each.name, each.filepath) for each in bpy.data.images] == before
    for name, shades in models.items():
        steps = (0, 0.1) if "tiles" in kind else (0,)
        expected = [shade + step for shade in shades for step in steps]
        assert shades_named_by(tmp_path / "out" / (name + suffix)) == pytest.approx(expected)


def test_worlds_keep_their_own_skies_in_usd(tmp_path):
    need_format(".usda")
    for shade in (0.2, 0.6):
        files.empty_scene()
        bpy.context.scene.world = world = bpy.data.worlds.new("Sky")
        if bpy.app.version < (5, 0):
            world.use_nodes = True
        tree = world.node_tree
        sky = tree.nodes.new("ShaderNodeTexEnvironment")
        sky.image = new_image(tmp_path / str(shade), "plain", shade)
        tree.links.new(sky.outputs[0], tree.nodes["Background"].inputs[0])
        files.save(tmp_path / f"out/{shade}.usda")
    assert [shades_named_by(tmp_path / f"out/{each}.usda") for each in (0.2, 0.6)] == [[0.2], [0.6]]


@pytest.mark.parametrize("kind", ["plain", "packed"])
def test_maps_of_one_name_stay_apart_in_fbx(kind, tmp_path):
    for shade in (0.2, 0.6):
        show(new_image(tmp_path / str(shade), kind, shade), str(shade))
    files.save(tmp_path / "out/model.fbx")
    files.load(tmp_path / "out/model.fbx")
    for shade in (0.2, 0.6):
        nodes = bpy.data.materials[str(shade)].node_tree.nodes
        (image,) = (each.image for each in nodes if each.type == "TEX_IMAGE")
        assert image.pixels[0] == pytest.approx(shade, abs=0.01)
