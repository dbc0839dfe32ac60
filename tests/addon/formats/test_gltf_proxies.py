"""Meshes that we put into a glTF file ourselves equal those that Blender's exporter writes."""

import bpy
import numpy as np
import pytest

from microtess import MicrotessError
from microtess_addon.actions import files
from microtess_addon.blender import compat
from microtess_addon.formats import gltf_export, gltf_filling, gltf_proxies
from support import shapes
from support.gltf import Glb, validator_errors
from support.models import import_model
from support.scenes import image, primitive, select

ops = bpy.ops.microtess


def at_corners(glb, primitive):
    """Every attribute and morph offset, by name, with a row for each corner."""
    corners = glb.array(primitive["indices"])[:, 0]
    named = dict(primitive["attributes"])
    for number, target in enumerate(primitive.get("targets", ())):
        named |= {f"{name} {number}": index for name, index in target.items()}
    values = {name: glb.array(index)[corners] for name, index in named.items()}
    # Equal weights may come in any order.
    by_joint = np.zeros((len(corners), 16), np.float32)
    for name in [each for each in values if each.startswith("JOINTS_")]:
        weights = values.pop(name.replace("JOINTS", "WEIGHTS"))
        np.add.at(by_joint, (np.arange(len(corners))[:, None], values.pop(name)), weights)
    return values | {"skin": by_joint}


def assert_as_by_blender(folder, monkeypatch, proxies):
    made, make = [], gltf_proxies.make
    monkeypatch.setattr(gltf_proxies, "make", lambda *given: made.append(1) or make(*given))
    select(*bpy.context.scene.objects)
    blocks = {*bpy.data.meshes, *bpy.data.objects}
    ops.export(filepath=str(folder / "ours.glb"))
    assert (len(made), {*bpy.data.meshes, *bpy.data.objects}) == (proxies, blocks)
    monkeypatch.setattr(gltf_export, "proxies_for", lambda _: None)
    ops.export(filepath=str(folder / "blender.glb"))
    ours, theirs = Glb(folder / "ours.glb"), Glb(folder / "blender.glb")
    for kind in ("nodes", "materials"):
        assert ours.get(kind) == theirs.get(kind)
    for mesh, wanted in zip(ours["meshes"], theirs["meshes"], strict=True):
        assert {**mesh, "primitives": 0} == {**wanted, "primitives": 0}
        for one, other in zip(mesh["primitives"], wanted["primitives"], strict=True):
            values, expected = at_corners(ours, one), at_corners(theirs, other)
            assert (one.get("material"), set(values)) == (other.get("material"), set(expected))
            for name, each in values.items():
                # Blender's way to a shape key's normals is coarser than ours.
                error = 0.03 if "targets" in one and name.startswith("NORMAL") else 1e-3
                assert each.dtype == expected[name].dtype, name
                difference = np.abs(each.astype(float) - expected[name]).max()
                assert difference <= (error if each.dtype.kind == "f" else 1), name
            counts = [
                len(g.array(p["attributes"]["POSITION"])) for g, p in ((ours, one), (theirs, other))
            ]
            assert counts[0] <= counts[1]
    assert validator_errors(folder / "ours.glb") == []


def material_with(kind, socket):
    material = compat.new_node_material(kind)
    tree = material.node_tree
    node = tree.nodes.new(kind)
    tree.links.new(node.outputs[0], tree.nodes["Principled BSDF"].inputs[socket])
    return material, node


def randomise(attribute, name):
    values = np.random.default_rng(0).random(
        len(attribute.data) * np.size(getattr(attribute.data[0], name))
    )
    attribute.data.foreach_set(name, values.astype(np.float32))


@pytest.mark.parametrize("quads", [False, True])
def test_materials_colours_uvs_tangents_and_attributes(quads, tmp_path, monkeypatch):
    box = primitive("cube")
    mesh = box.data
    mesh.uv_layers.new(name="Second").data[0].uv = 0.3, 0.7
    randomise(mesh.attributes.new("Unused", "FLOAT_COLOR", "POINT"), "color")
    randomise(mesh.attributes.new("Paint", "BYTE_COLOR", "CORNER"), "color")
    randomise(mesh.attributes.new("_wind", "FLOAT_VECTOR", "POINT"), "vector")
    randomise(mesh.attributes.new("_heat", "FLOAT", "FACE"), "value")
    mesh.attributes.new("_id", "INT", "FACE").data.foreach_set("value", range(6))
    painted, node = material_with("ShaderNodeVertexColor", "Base Color")
    node.layer_name = "Paint"
    for material in (None, painted, material_with("ShaderNodeNormalMap", "Normal")[0]):
        mesh.materials.append(material)
    mesh.polygons.foreach_set("material_index", [2, 1, 1, 2, 1, 2])
    bpy.ops.object.duplicate(linked=True)
    ball = primitive("uv_sphere", smooth=True, segments=8, ring_count=4)
    randomise(ball.data.attributes.new("Paint", "FLOAT_COLOR", "POINT"), "color")
    select(*bpy.context.scene.objects)
    ops.add(factor=4, quads=quads, height=image(shapes.hills()).name, strength=0.1)
    # A mesh without a modifier, with a vertex of very many different corners.
    primitive("uv_sphere", segments=128, ring_count=64)
    assert_as_by_blender(tmp_path, monkeypatch, proxies=3)


@pytest.mark.parametrize("has_strays", [False, True])
def test_a_turned_rig_with_shape_keys(has_strays, tmp_path, monkeypatch):
    (worm,) = import_model("rigged_worm.glb", tmp_path)
    worm.parent.rotation_mode = "XYZ"
    worm.parent.rotation_euler, worm.parent.location = (0.3, 0.5, 1), (1, 2, 3)
    worm.vertex_groups.new(name="No bone").add([0, 1, 2], 1, "REPLACE")
    for group in worm.vertex_groups[:2] if has_strays else ():
        group.remove(range(len(worm.data.vertices) // 2))
    worm.shape_key_add()
    for point in worm.shape_key_add(name="Swell").data:
        point.co.y *= 1.3
    worm.shape_key_add(name="Muted", from_mix=False).mute = True
    worm.shape_key_add(name="Dent", from_mix=False).data[5].co *= 0.97
    worm.shape_key_add(name="Idle", from_mix=False)
    ops.add(factor=3, phong=0.5)
    assert_as_by_blender(tmp_path, monkeypatch, proxies=1)


def test_a_result_that_another_object_reads_stays_whole(tmp_path, monkeypatch):
    ground = primitive("plane")
    ops.add(factor=4, height=image(np.ones((2, 2))).name, strength=0.5, midlevel=0)
    blanket = primitive("plane", size=1, location=(0, 0, 2))
    blanket.modifiers.new("Lie", "SHRINKWRAP").target = ground
    primitive("cube")
    ops.add(factor=2)
    assert_as_by_blender(tmp_path, monkeypatch, proxies=1)
    glb = Glb(tmp_path / "ours.glb")
    heights = glb.array(glb.primitive(blanket.name)["attributes"]["POSITION"])[:, 1]
    assert heights == pytest.approx(-1.5, abs=1e-4)


@pytest.mark.parametrize(
    ("fill", "error"), [(lambda *_: None, MicrotessError), (lambda *_: 1 / 0, ZeroDivisionError)]
)
def test_a_proxy_never_reaches_a_file(fill, error, tmp_path, monkeypatch):
    primitive("cube")
    ops.add(factor=2)
    monkeypatch.setattr(gltf_filling.Filler, "fill", fill)
    with pytest.raises(error):
        files.save(tmp_path / "out.glb")
    assert list(tmp_path.iterdir()) == []
