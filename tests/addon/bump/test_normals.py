"""The mesh's own normals, which Solid shading, modifiers below and exporters get."""

import json
import math

import bpy
import numpy as np
import pytest

from support import consumers, scenes, shapes

ops = bpy.ops.microtess


def degrees_between(a, b):
    return np.degrees(np.arccos(np.sum(a * b, axis=1).clip(-1, 1)))


@scenes.needs_free_normals
@pytest.mark.parametrize("height", [0.03, -0.03])
@pytest.mark.parametrize("factor", [4, 16])
def test_an_even_height_leaves_a_bevel_s_shading_as_it_is(height, factor):
    obj = scenes.primitive("cube", smooth=True)
    bevel = obj.modifiers.new("Bevel", "BEVEL")
    bevel.width, bevel.segments = 0.02, 2
    ops.add(factor=factor)
    plain = scenes.corner_normals(scenes.result(obj))
    ops.set(height=scenes.image(np.ones((2, 2))).name, midlevel=0, strength=height)
    assert np.percentile(degrees_between(scenes.corner_normals(scenes.result(obj)), plain), 99) < 1


@scenes.needs_free_normals
@pytest.mark.parametrize("custom", [False, True])
def test_the_cage_s_normals_turn_with_a_deformer_below(custom):
    obj = scenes.primitive("cylinder", vertices=6, end_fill_type="NOTHING", smooth=True)
    if custom:
        obj.data.normals_split_custom_set([(0.6, 0, 0.8)] * len(obj.data.loops))
    ops.add(factor=6)
    before = scenes.corner_normals(scenes.result(obj))
    hook = obj.modifiers.new("Hook", "HOOK")
    hook.object = bpy.data.objects.new("Handle", None)
    obj.vertex_groups.new(name="All").add(range(12), 1, "REPLACE")
    hook.vertex_group, hook.falloff_type = "All", "NONE"
    bpy.context.scene.collection.objects.link(hook.object)
    with consumers.dragging():
        hook.object.rotation_euler.x = math.radians(50)
        bpy.context.view_layer.update()
    bpy.context.scene.frame_set(2)
    turned = before @ np.array(hook.object.matrix_world.to_3x3()).T
    assert degrees_between(scenes.corner_normals(scenes.result(obj)), turned).max() < 1


@pytest.mark.parametrize("density", [{"factor": 32}, {"tolerance": 0.002}])
@pytest.mark.parametrize("kind", ["plane", "grid"])
def test_relief_on_a_flat_cage_shades_smooth_and_exports_unsplit(tmp_path, kind, density):
    obj = scenes.primitive(kind)
    ops.add(height=scenes.image(shapes.hills(64)).name, **density)
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "out.glb"), export_apply=True)
    data = (tmp_path / "out.glb").read_bytes()
    document = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    positions = document["meshes"][0]["primitives"][0]["attributes"]["POSITION"]
    assert document["accessors"][positions]["count"] < 1.1 * len(scenes.points(obj))


def test_a_flat_cube_keeps_its_edges_sharp():
    obj = scenes.primitive("cube")
    ops.add(height=scenes.image(np.ones((2, 2))).name, factor=8)
    assert np.abs(scenes.corner_normals(scenes.result(obj))).max(axis=1).min() > 0.9999
