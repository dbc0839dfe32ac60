"""Levels of detail in exported files."""

import bpy
import numpy as np
import pytest

from microtess.command.usage import UsageError
from microtess.game.options import Options
from microtess.progress import finish
from microtess_addon.actions import exporting, files
from microtess_addon.modifier import modifiers
from support import shapes
from support.engine import Z_UP, Engine
from support.gltf import validator_errors
from support.jobs import summary_of, tessellate
from support.models import SWELLING, worm_weights, write_model
from support.scenes import (
    animate,
    faces,
    image,
    need_format,
    primitive,
    select,
    unit_square,
    write_png,
)

ops = bpy.ops.microtess


def rough_ball(name="Rock", **place):
    obj = primitive("uv_sphere", smooth=True, segments=16, ring_count=8, **place)
    obj.name = name
    ops.add(height=image(shapes.hills(32)).name, factor=4, phong=0.5)
    return obj


def child_names(engine, name):
    return sorted(engine["nodes"][each]["name"] for each in engine.named("nodes", name)["children"])


def scene_state():
    bpy.context.view_layer.update()
    blocks = bpy.data.meshes, bpy.data.materials, bpy.data.images, bpy.data.scenes
    return [each.keys() for each in blocks], [
        (
            obj.name,
            obj.data,
            obj.parent,
            obj.select_get(),
            np.array([obj.matrix_world, obj.matrix_parent_inverse]).tolist(),
            [(each.name, each.show_viewport, each.show_render) for each in obj.modifiers],
            [(each.link, each.material) for each in obj.material_slots],
        )
        for obj in bpy.context.scene.objects
    ]


def test_levels_are_named_and_grouped_and_the_scene_stays_as_it_was(tmp_path):
    in_the_way = primitive("cube")
    in_the_way.name = "Rock_LOD1"
    base = primitive("ico_sphere", subdivisions=3, location=(0, 0, 5))
    rock = rough_ball(location=(1, 2, 3), rotation=(0.3, 0, 0))
    rock.parent, rock.matrix_parent_inverse = base, base.matrix_world.inverted()
    rock.data.materials.append(None)
    rock.material_slots[0].link = "OBJECT"
    rock.material_slots[0].material = bpy.data.materials.new("Moss")
    bird = rough_ball("Bird")
    bird.parent = rock
    animate(bird, "location", {1: (0, 0, 0), 5: (0, 0, 4)})
    select(base, rock, bird)
    before, full = scene_state(), faces(rock)
    ops.export(filepath=str(tmp_path / "out.glb"), lods=3, normal_map=32)
    assert scene_state() == before and faces(rock) == full

    engine = Engine(tmp_path / "out.glb")
    assert child_names(engine, "Rock") == ["Bird", "Rock_LOD0", "Rock_LOD1", "Rock_LOD2"]
    assert np.allclose(Z_UP @ engine.named("nodes", "Rock")["translation"], (1, 2, -2))
    assert engine.named("nodes", "Rock_LOD2").keys() == {"name", "mesh"}
    for name, count in (("Rock", full), ("Bird", full), ("Icosphere", 320)):
        counts = [engine.triangles(f"{name}_LOD{level}") for level in range(3)]
        assert counts[0] == count and np.allclose(counts, count / 4 ** np.arange(3), atol=4)
    assert engine["materials"][engine.primitive("Rock_LOD2")["material"]]["name"] == "Moss"
    assert {key[1] for key in engine.channels()} == {f"Bird_LOD{level}" for level in range(3)}
    assert [each["name"] for each in engine["animations"]] == ["BirdAction"]
    assert not validator_errors(tmp_path / "out.glb")


def test_a_cancelled_export_leaves_nothing_behind(tmp_path):
    ours = [modifiers.main_modifier(rough_ball())]
    before = scene_state()
    request = exporting.Request(tmp_path / "out.glb", game=Options(3, 32))
    work = exporting.export(ours, request)
    for _ in work:
        if bpy.data.objects["Rock"].data != before[1][0][1]:
            break
    assert scene_state() != before
    work.close()
    assert scene_state() == before and not list(tmp_path.iterdir())


def test_each_level_keeps_the_rig(tmp_path):
    source, output = write_model("rigged_worm.glb", tmp_path), tmp_path / "out.glb"
    height = write_png(tmp_path / "height.png", shapes.hills(32))
    flags = "--factor", 6, "--height", height, "--strength", 0.03, "--lods", 4, "--normal-map", 32
    summary = tessellate(source, "-o", output, *flags)
    engine = Engine(output)
    counts = [engine.triangles(f"Cylinder_LOD{level}") for level in range(4)]
    assert summary["files"][0]["lod_triangles"] == counts and not summary["warnings"]
    # The last has fewer than the cage.
    assert counts[3] <= counts[0] / 64 < 140
    for level in range(4):
        node = engine.named("nodes", f"Cylinder_LOD{level}")
        names = [engine["nodes"][each]["name"] for each in engine["skins"][node["skin"]]["joints"]]
        values = engine.primitive(node["name"])["attributes"]
        points, joints, weights = (
            engine.array(values[k]) for k in ("POSITION", "JOINTS_0", "WEIGHTS_0")
        )
        front = (weights * (joints == names.index("Front"))).sum(axis=1)
        assert np.abs(front - worm_weights(points)).max() < 0.05
        assert (np.abs(points[:, 0]) < 0.7).any(), "it has no vertices left to bend by"
    assert len(engine["animations"]) == 1 and not validator_errors(output)


@pytest.mark.parametrize("name", ["morphing_ball.glb", "morphing_sheet.glb"])
def test_each_level_keeps_the_morphs_and_their_animation(tmp_path, name):
    output = tmp_path / "out.glb"
    tessellate(write_model(name, tmp_path), "-o", output, "--factor", 6, "--lods", 3)
    engine = Engine(output)
    nodes = [each["name"] for each in engine["nodes"] if "mesh" in each]
    assert len(nodes) == 3 and {key[1] for key in engine.channels()} == set(nodes)
    for part in (part for node in nodes for part in engine.primitives(node)):
        points = engine.array(part["attributes"]["POSITION"])
        assert np.allclose(
            engine.array(part["targets"][0]["POSITION"]), SWELLING * points, atol=0.01
        )
    assert len(engine["animations"]) == 1 and not validator_errors(output)


def test_instances_share_their_levels(tmp_path):
    first = primitive("ico_sphere", subdivisions=2)
    second = first.copy()
    second.location.x = 3
    bpy.context.scene.collection.objects.link(second)
    files.save(tmp_path / "in.glb")
    summary = tessellate(
        tmp_path / "in.glb", "-o", tmp_path / "out.glb", "--factor", 2, "--lods", 2
    )
    engine = Engine(tmp_path / "out.glb")
    assert len(engine["meshes"]) == 2 and len(engine["nodes"]) == 6
    assert summary["files"][0]["lod_triangles"] == [960, 240]


def test_instanced_collections_and_frozen_results_get_levels(tmp_path):
    rock, kit = rough_ball(), bpy.data.collections.new("Kit")
    full = faces(rock)
    ops.freeze()
    rock.users_collection[0].objects.unlink(rock)
    kit.objects.link(rock)
    bpy.ops.object.collection_instance_add(collection="Kit")
    request = exporting.Request(tmp_path / "out.glb", game=Options(2, 32))
    outcome = finish(exporting.export([modifiers.main_modifier(rock)], request))
    assert "frozen" in outcome.warnings[0]
    engine = Engine(tmp_path / "out.glb")
    assert [engine.triangles(f"Rock_LOD{level}") for level in range(2)] == [full, full // 4]


@pytest.mark.parametrize("kind", ["fbx", "obj", "usdc", "abc"])
def test_other_formats_have_the_levels_in_their_place(tmp_path, kind):
    need_format(kind)
    full, path = faces(rough_ball(location=(5, 0, 0))), tmp_path / f"out.{kind}"
    ops.export(filepath=str(path), lods=2)
    bpy.data.batch_remove(bpy.data.objects)
    found = {each.name: each for each in files.add(path) if each.type == "MESH"}
    assert {name: faces(each) for name, each in found.items()} == {
        "Rock_LOD0": full,
        "Rock_LOD1": full // 4,
    }
    for each in found.values():
        centre = np.mean([each.matrix_world @ vertex.co for vertex in each.data.vertices], axis=0)
        assert np.allclose(centre, (5, 0, 0), atol=0.3)
    assert kind != "fbx" or b"LodGroup" in path.read_bytes()


def test_what_cannot_be_written_is_refused_by_cause(tmp_path):
    unit_square()
    files.save(source := tmp_path / "in.obj")
    for output, flags, cause in (
        ("out.stl", ("--lods", 2), "gets no levels of detail"),
        ("out.blend", ("--normal-map", 64), "gets no normal maps"),
    ):
        assert cause in summary_of(source, "-o", tmp_path / output, *flags)["errors"][0]
    for flags in (
        ("--lods", 0),
        ("--lods", 9),
        ("--normal-map", 99999),
        ("--lods", 2, "--frames", 1),
    ):
        with pytest.raises(UsageError):
            summary_of(source, "-o", tmp_path / "out.glb", *flags)
    summary = tessellate(source, "-o", tmp_path / "out.glb", "--factor", 2, "--normal-map", 64)
    assert "Nothing displaces it" in summary["warnings"][0]
