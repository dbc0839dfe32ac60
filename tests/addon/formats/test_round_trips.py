"""An export keeps all that the input had besides its meshes."""

import json

import bpy
import numpy as np
import pytest

from microtess.formats import read_3mf
from microtess_addon.actions import files
from microtess_addon.blender import compat
from support import model_files, shapes
from support.data import asset
from support.gltf import Glb, Gltf, validator_errors
from support.jobs import tessellate
from support.models import POSED_FRAME, import_model, write_model
from support.scenes import (
    faces,
    image,
    need_format,
    pixels_of,
    points,
    primitive,
    select,
    write_png,
)

ops = bpy.ops.microtess
TIMES = np.arange(8) / 60
EXTRAS = {"id": 7, "tags": {"kind": "floor"}}


def full_scene(path):
    """A square that a morph target stands upright, with all that glTF can have around it."""
    gltf = Gltf(extensionsUsed=["KHR_lights_punctual", "KHR_materials_variants"], extras=EXTRAS)
    gltf["asset"] |= {"copyright": "© The author", "extras": {"licence": "CC0"}}
    square = gltf.square(
        TANGENT=[(1, 0, 0, 1)] * 4,
        _HEAT=[0, 1, 1, 0],
        _WIND=[(1, 2, 3)] * 4,
        _CELL=[(4, 5)] * 4,
    )
    square["targets"] = [{"POSITION": gltf.accessor([(0, 0, 0), (0, 0, 0), (0, 1, 1), (0, 1, 1)])}]
    variants = {"KHR_materials_variants": {"mappings": [{"material": 1, "variants": [0]}]}}
    # These UVs have no area, and so no tangents.
    tile = gltf.square(TEXCOORD_0=[(0, 0)] * 4) | {"material": 0, "extensions": variants}
    gltf["meshes"] = [
        {"name": "Flap", "primitives": [square], "extras": EXTRAS | {"targetNames": ["Up"]}},
        {"name": "Tile", "primitives": [tile], "extras": EXTRAS},
    ]
    gltf["materials"] = [{"name": "Dry", "extras": EXTRAS}, {"name": "Wet"}]
    gltf["cameras"] = [{"type": "perspective", "perspective": {"yfov": 0.5, "znear": 0.1}}]
    gltf["extensions"] = {
        "KHR_lights_punctual": {"lights": [{"type": "point", "intensity": 40}]},
        "KHR_materials_variants": {"variants": [{"name": "Rain"}]},
    }
    gltf["nodes"] = [
        {"name": "Flap", "mesh": 0, "extras": EXTRAS},
        {"name": "Small", "mesh": 1, "translation": [2, 0, 0]},
        {"name": "Large", "mesh": 1, "translation": [4, 0, 0], "scale": [2, 2, 2]},
        {"name": "Eye", "camera": 0},
        {"name": "Lamp", "extensions": {"KHR_lights_punctual": {"light": 0}}},
    ]
    times = gltf.accessor(TIMES)
    outputs = {
        (0, "weights"): np.arange(8) % 2,
        (1, "translation"): np.outer(np.arange(8) % 2, (1, 2, 3)),
    }
    gltf["animations"] = [
        {
            "name": "Flutter",
            "samplers": [{"input": times, "output": gltf.accessor(v)} for v in outputs.values()],
            "channels": [
                {"sampler": number, "target": {"node": node, "path": kind}}
                for number, (node, kind) in enumerate(outputs)
            ],
        }
    ]
    return gltf.write(path)


@pytest.mark.parametrize("way", ["command", "panel"])
def test_gltf_keeps_everything(way, tmp_path):
    source, target = full_scene(tmp_path / "in.gltf"), tmp_path / "out.glb"
    white = write_png(tmp_path / "white.png", np.ones((2, 2)))
    if way == "command":
        relief = "--height", white, "--strength", 0.25, "--midlevel", 0
        assert tessellate(source, "-o", target, "--edge-length", 0.2, *relief)["warnings"] == []
        assert bpy.context.scene.render.fps == 60
    else:
        bpy.ops.import_scene.gltf(filepath=str(source))
        ops.add(factor=5, height=bpy.data.images.load(str(white)).name, strength=0.25, midlevel=0)
        meshes = {each.name for each in bpy.data.meshes}
        ops.export(filepath=str(target))
        assert {each.name for each in bpy.data.meshes} == meshes
        assert (len(bpy.data.objects["Flap"].data.polygons), faces(bpy.data.objects["Flap"])) == (
            2,
            74,
        )
    glb = Glb(target)
    flap = glb.primitive("Flap")
    values = {name: glb.array(index) for name, index in flap["attributes"].items()}
    x, y, z = values["POSITION"].T
    assert len(x) > 30 and y == pytest.approx(0.25, abs=1e-5)
    # The relief turns with the face.
    raised = values["POSITION"] + glb.array(flap["targets"][0]["POSITION"])
    assert raised == pytest.approx(np.column_stack([x, -z, y]), abs=1e-5)
    assert values["_HEAT"][:, 0] == pytest.approx(x, abs=1e-5)
    for name, value in {"TANGENT": (1, 0, 0, 1), "_WIND": (1, 2, 3), "_CELL": (4, 5)}.items():
        assert values[name] == pytest.approx(np.tile(value, (len(x), 1)), abs=1e-3)

    channels = glb.channels()
    assert set(channels) == {("Flutter", "Flap", "weights"), ("Flutter", "Small", "translation")}
    for times, keys in channels.values():
        assert (times, keys[:, 0]) == (pytest.approx(TIMES), pytest.approx(np.arange(8) % 2))

    assert (glb["asset"]["copyright"], glb["asset"]["extras"]) == (
        "© The author",
        {"licence": "CC0"},
    )
    assert glb.named("meshes", "Flap")["extras"] == EXTRAS | {"targetNames": ["Up"]}
    owners = (
        glb,
        glb.named("nodes", "Flap"),
        glb.named("meshes", "Tile"),
        glb.named("materials", "Dry"),
    )
    assert [each["extras"] for each in owners] == [EXTRAS] * 4
    assert "microtess" not in json.dumps(glb)
    assert glb.named("nodes", "Small")["mesh"] == glb.named("nodes", "Large")["mesh"]
    (mapping,) = glb.primitive("Small")["extensions"]["KHR_materials_variants"]["mappings"]
    assert glb["materials"][mapping["material"]]["name"] == "Wet"
    assert glb["cameras"][0]["perspective"]["yfov"] == pytest.approx(0.5)
    assert glb["extensions"]["KHR_lights_punctual"]["lights"][0]["intensity"] == pytest.approx(40)
    assert validator_errors(target) == []


def test_gpu_instances_stay_instances_and_losses_are_named(tmp_path):
    gltf = Gltf(extensionsUsed=["EXT_mesh_gpu_instancing", "VENDOR_glitter"])
    gltf["meshes"] = [{"primitives": [gltf.square()]}]
    gltf["meshes"][0]["primitives"][0]["attributes"] |= {
        "_ID": gltf.accessor([2**24 + 1] * 4, 5125),
        "_PART": gltf.accessor([60_001] * 4, 5123),
    }
    places = {"TRANSLATION": gltf.accessor([(0, 0, 0), (2, 0, 0), (4, 0, 0)])}
    gltf["nodes"] = [{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": places}}}]
    summary = tessellate(gltf.write(tmp_path / "a.gltf"), "-o", tmp_path / "out.glb", "--factor", 2)
    glb = Glb(tmp_path / "out.glb")
    (node,) = (each for each in glb["nodes"] if "mesh" in each)
    places = glb.array(node["extensions"]["EXT_mesh_gpu_instancing"]["attributes"]["TRANSLATION"])
    assert (sorted(places[:, 0]), len(glb["meshes"]), summary["triangles"]) == ([0, 2, 4], 1, 36)
    parts = glb.array(glb["meshes"][0]["primitives"][0]["attributes"]["_PART"])
    assert parts == pytest.approx(60_001, abs=0.01) and len(summary["warnings"]) == 2
    assert ["VENDOR_glitter" in summary["warnings"][0], "_ID" in summary["warnings"][1]] == [
        True
    ] * 2
    assert validator_errors(tmp_path / "out.glb") == []


def test_the_morph_stress_test_keeps_its_targets(tmp_path):
    source = asset("morph/MorphStressTest.gltf")
    tessellate(source, "-o", tmp_path / "out.glb", "--factor", 2)
    before, after = json.loads(source.read_bytes()), Glb(tmp_path / "out.glb")

    def facts(gltf):
        reaches = [
            [
                gltf["accessors"][target["POSITION"]].get("max", [0] * 3)
                for target in each["targets"]
            ]
            for each in gltf["meshes"][0]["primitives"]
        ]
        names = gltf["meshes"][0]["extras"]["targetNames"], {a["name"] for a in gltf["animations"]}
        return names, np.round(reaches, 3).tolist()

    assert facts(after) == facts(before)
    assert validator_errors(tmp_path / "out.glb") == []


@pytest.mark.parametrize("name", ["fox/Fox.glb", "hard_surface/CesiumMilkTruck.glb"])
def test_real_clips_keep_their_keys(name, tmp_path):
    tessellate(asset(name), "-o", tmp_path / "out.glb", "--factor", 2)
    before, after = Glb(asset(name)), Glb(tmp_path / "out.glb")
    assert len(after["meshes"]) == len(before["meshes"])
    # The truck's nodes have no names, so the order tells them apart.
    wanted, written = (
        sorted(each.channels().items(), key=lambda pair: pair[0]) for each in (before, after)
    )
    for (key, (times, values)), (_, (new_times, new_values)) in zip(wanted, written, strict=True):
        signs = np.sign((new_values * values).sum(1))[:, None] if key[2] == "rotation" else 1
        assert new_times == pytest.approx(times, abs=1e-5)
        assert new_values * signs == pytest.approx(values, abs=2e-3), key
    assert validator_errors(tmp_path / "out.glb") == []


def rigged_and_morphing(tmp_path):
    (worm,) = import_model("rigged_worm.glb", tmp_path)
    worm.shape_key_add()
    key = worm.shape_key_add(name="Lift")
    for point in key.data:
        point.co.z += 1
    key.value = 0.5
    ops.add(factor=2)
    return worm


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_a_rig_and_shape_keys_survive_together(suffix, tmp_path):
    worm = rigged_and_morphing(tmp_path)
    bpy.context.scene.frame_set(POSED_FRAME)
    select(worm, worm.parent)
    count = faces(worm)
    ops.export(filepath=str(target := tmp_path / f"out{suffix}"))
    files.load(target)
    (worm,) = (each for each in bpy.data.objects if each.type == "MESH")
    basis, lift = (np.array([p.co for p in each.data]) for each in worm.data.shape_keys.key_blocks)
    assert [each.name for each in bpy.data.armatures[0].bones] == ["Back", "Front"]
    assert (len(worm.data.polygons), len(worm.vertex_groups)) == (count, 2)
    assert np.linalg.norm(lift - basis, axis=1) == pytest.approx(1, abs=1e-4)
    assert sorted(np.ptp(basis, axis=0)) == pytest.approx([0.8, 0.8, 4], abs=1e-3)
    assert worm.data.shape_keys.key_blocks["Lift"].value == pytest.approx(0.5)
    assert suffix != ".glb" or validator_errors(target) == []


def test_shape_keys_that_cannot_be_kept_are_named_and_the_file_is_valid(tmp_path):
    obj = primitive("plane")
    obj.shape_key_add()
    key = obj.shape_key_add(name="Pinch")
    key.data[0].co, key.value = key.data[1].co, 0
    key.keyframe_insert("value", frame=1)
    key.keyframe_insert("value", frame=2)
    obj.modifiers.new("Weld", "WELD")
    ops.add(factor=2)
    with pytest.raises(RuntimeError, match="'Pinch' changes the number of vertices"):
        ops.apply()
    assert (obj.show_only_shape_key, len(obj.modifiers), faces(obj)) == (False, 2, 8)
    (warning,) = files.save(tmp_path / "out.glb")
    assert "shape keys are left out" in warning and validator_errors(tmp_path / "out.glb") == []


@pytest.mark.parametrize("is_shared", [False, True])
def test_apply_keeps_shape_keys_with_their_animation(is_shared, tmp_path):
    (ball,) = import_model("morphing_ball.glb", tmp_path)
    ball.data.materials.append(bpy.data.materials.new("Skin"))
    ball.vertex_groups.new(name="All").add(range(len(ball.data.vertices)), 1, "REPLACE")
    twins = [ball.copy()] if is_shared else []
    ops.add(factor=3, height=image(shapes.hills()).name, strength=0.1, phong=0.5)
    expected = {}
    for frame in (1, POSED_FRAME, 8):
        bpy.context.scene.frame_set(frame)
        expected[frame] = points(ball).copy()
    ops.apply()
    assert not ball.modifiers and all(len(each.data.polygons) == 80 for each in twins)
    assert (ball.data.materials[0].name, ball.data.vertices[-1].groups[0].weight) == (
        "Skin displaced",
        1,
    )
    for frame, wanted in expected.items():
        bpy.context.scene.frame_set(frame)
        assert points(ball) == pytest.approx(wanted, abs=1e-4)


def test_an_export_leaves_the_object_as_it_was(tmp_path):
    obj = primitive("plane")
    obj.data.materials.append(None)
    obj.material_slots[0].link = "OBJECT"
    obj.material_slots[0].material = bpy.data.materials.new("Own")
    sculpt = obj.modifiers.new("Sculpt", "MULTIRES")
    for _ in range(2):
        bpy.ops.object.multires_subdivide(modifier=sculpt.name)
    sculpt.levels = 1
    ops.add(factor=2)
    bpy.ops.object.mode_set(mode="EDIT")
    ops.export(filepath=str(tmp_path / "out.glb"))
    glb = Glb(tmp_path / "out.glb")
    assert len(glb.array(glb.primitive("Plane")["indices"])) == 3 * 4 * 8
    assert (glb["materials"][0]["name"], glb["meshes"][0]["name"]) == ("Own", "Plane")
    assert (obj.mode, obj.data.name, obj.material_slots[0].name) == ("EDIT", "Plane", "Own")
    assert (sculpt.levels, sculpt.render_levels, sculpt.total_levels) == (1, 2, 2)
    assert all(each.show_viewport and each.show_render for each in obj.modifiers)


def test_obj_gets_the_maps_of_a_glb_file(tmp_path):
    source = write_model("rigged_worm.glb", tmp_path)
    glb = Glb(source)
    glb["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] = [1, 0.5, 0.5, 1]
    (tmp_path / "a.bin").write_bytes(glb._buffer)
    glb["buffers"][0]["uri"] = "a.bin"
    (tmp_path / "tinted.gltf").write_text(json.dumps(glb))
    tessellate(tmp_path / "tinted.gltf", "-o", tmp_path / "out/worm.obj", "--factor", 2)
    (name,) = (
        line[7:]
        for line in (tmp_path / "out/worm.mtl").read_text().splitlines()
        if "map_Kd" in line
    )
    assert {each.name for each in (tmp_path / "out").iterdir()} == {"worm.obj", "worm.mtl", name}
    assert (tmp_path / "out" / name).read_bytes() in glb._buffer
    # A file that has its maps beside it gives them on too.
    tessellate(tmp_path / "out/worm.obj", "-o", tmp_path / "next/b.obj", "--factor", 1)
    assert [each.read_bytes() in glb._buffer for each in (tmp_path / "next").glob("*.png")] == [
        True
    ]


@pytest.mark.parametrize("suffix", ["gltf", "obj", "usdc"])
def test_models_in_one_folder_keep_their_own_maps(suffix, tmp_path):
    need_format(f".{suffix}")
    for name, shade in (("dark", 0.25), ("light", 0.75)):
        (tmp_path / name).mkdir()
        write_png(tmp_path / name / "paint.png", np.full((2, 2), shade), depth=8)
        (tmp_path / name / "m.mtl").write_text("newmtl Paint\nmap_Kd paint.png\n")
        lines = "mtllib m.mtl", "v 0 0 0", "v 1 0 0", "v 0 1 0", "vt 0 0", "usemtl Paint"
        (tmp_path / name / f"{name}.obj").write_text("\n".join([*lines, "f 1/1 2/1 3/1\n"]))
    # The maps of these two are packed.
    tessellate(
        tmp_path / "dark",
        tmp_path / "light",
        "-o",
        tmp_path / "glb",
        "--format",
        "glb",
        "--factor",
        1,
    )
    for inputs in (["dark", "light"], ["glb"]):
        out = tmp_path / f"from {inputs[0]}"
        tessellate(
            *(tmp_path / each for each in inputs), "-o", out, "--format", suffix, "--factor", 1
        )
        for name, shade in (("dark", 0.25), ("light", 0.75)):
            files.load(out / f"{name}.{suffix}")
            assert bpy.data.images[0].pixels[0] == pytest.approx(shade, abs=0.01)


def test_obj_gets_a_map_that_was_never_saved(tmp_path):
    obj, picture = primitive("plane"), bpy.data.images.new("Paint", 2, 2)
    picture.pixels = [0.2, 0.4, 0.6, 1] * 4
    obj.data.materials.append(material := compat.new_node_material("Painted"))
    nodes = material.node_tree.nodes
    (node := nodes.new("ShaderNodeTexImage")).image = picture
    material.node_tree.links.new(node.outputs[0], nodes["Principled BSDF"].inputs["Base Color"])
    ops.add(factor=2)
    ops.export(filepath=str(tmp_path / "a.obj"))
    assert pixels_of(tmp_path / "a_Paint.png")[0, 0] == pytest.approx((0.2, 0.4, 0.6, 1), abs=0.01)
    assert (picture.filepath, picture.source, picture.is_dirty) == ("", "GENERATED", True)


def plate(path):
    """In centimetres: a red part, and an assembly of the same part and its mirror image."""
    resources = (
        '<basematerials id="9"><base name="Red" displaycolor="#CC3311"/></basematerials>'
        f'<object id="1" name="Tip" pid="9" pindex="0">{model_files.mesh_xml()}</object>'
        '<object id="2" name="Pair"><components><component objectid="1"/>'
        '<component objectid="1" transform="-1 0 0 0 1 0 0 0 1 -1 0 0"/></components></object>'
    )
    build = (
        '<item objectid="1" transform="0 1 0 -1 0 0 0 0 1 50 0 0"/>'
        '<item objectid="2" transform="1 0 0 0 1 0 0 0 1 0 30 0"/>'
    )
    return model_files.write_package(
        path, model_files.model_xml(resources, build, 'unit="centimeter"')
    )


def boxes(path):
    items, _ = read_3mf.read(path)
    found = {}
    for item in items:
        for part in item.parts:
            world = part.shape.vertices @ part.matrix[:3, :3].T + part.matrix[:3, 3]
            volume = model_files.volume_of(world[part.shape.triangles])
            key = len(item.parts), *world.min(0).round(2), *world.max(0).round(2)
            found[key] = pytest.approx(volume, rel=1e-5), part.shape.materials[0].colour[:7]
    return found


@pytest.mark.parametrize("way", ["command", "panel"])
def test_3mf_keeps_units_parts_places_and_colours(way, tmp_path):
    source, target = plate(tmp_path / "in.3mf"), tmp_path / "out.3mf"
    if way == "command":
        assert tessellate(source, "-o", target, "--factor", 2)["triangles"] == 3 * 4 * 6
    else:
        ops.import_model(filepath=str(source))
        ops.add(factor=2)
        ops.export(filepath=str(target))
    solid = 1000 * model_files.VOLUME, "#CC3311"
    assert boxes(target) == {
        (1, 297.5, 0, 0, 500, 105, 55): solid,
        (2, 0, 300, 0, 105, 502.5, 55): solid,
        (2, -115, 300, 0, -10, 502.5, 55): solid,
    }
    assert {len(p.shape.triangles) for each in read_3mf.read(target)[0] for p in each.parts} == {24}


def test_lengths_stay_true_between_3mf_and_other_formats(tmp_path):
    model_files.write_package(tmp_path / "a.3mf", model_files.model_xml())
    (tmp_path / "a.stl").write_bytes(model_files.stl())
    for middle, size in ((".glb", 0.02025), (".fbx", 0.02025), (".stl", 20.25)):
        tessellate(tmp_path / "a.3mf", "-o", tmp_path / f"b{middle}", "--factor", 1)
        tessellate(tmp_path / f"b{middle}", "-o", tmp_path / "c.3mf", "--factor", 1)
        assert max(bpy.context.scene.objects[0].dimensions) == pytest.approx(size, rel=1e-4)
        (part,) = read_3mf.read(tmp_path / "c.3mf")[0][0].parts
        assert model_files.volume_of(part.shape.vertices[part.shape.triangles]) == pytest.approx(
            model_files.VOLUME, rel=1e-4
        )
